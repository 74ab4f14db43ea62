"""Reaching rare regions by subset simulation (Au and Beck 2001), with a group of cases for each.

A group keeps the cases that miss its inequalities by least, and moves them by Metropolis steps
that keep that bound, until none misses. It only finds the region; it estimates nothing.
"""

from collections import ChainMap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bnx.inference.simulation.modes import tilted
from bnx.inference.simulation.proposal import Component, spanning
from bnx.inference.simulation.target import Particles, Target
from bnx.inference.simulation.thresholds import Margin, Part, Thresholds
from bnx.model.expression.analysis import signature
from bnx.model.layout import Given
from bnx.mte.roots import Indices
from bnx.tensor.factor import Array

_PILOT = 512
_COMMON = 0.03  # the share of the pilot from which a region needs no search
_GROUPS = 8, 72
_SIZE, _KEPT, _MOVES = 24, 5, 3
_MOST_LEVELS, _OPTIONAL_LEVELS, _STALLS, _SETTLING = 150, 30, 6, 5
_COOL_LEVELS = 8  # after which the walk heats up, to cross a far tail sooner
_OFF_SUPPORT = -1e6  # stands for the log likelihood of a case outside a support
_PROBES = 6
_ALIKE = 0.2  # a cosine
_NEAR = 1.5  # sds, within which an inequality shapes the component


class Goal(NamedTuple):
    part: Part
    base: Component
    states: Indices
    is_required: bool


class _Cloud(NamedTuple):
    goal: Goal
    noise: Array
    """(scores, cases), which the goal's base turns into scores."""
    states: Indices


class Crossing:
    def __init__(self, target: Target, thresholds: Thresholds) -> None:
        self._target, self._walked, self._thresholds = target, target.relaxed(), thresholds
        self._scales: dict[int, float] = {}
        network, random = target.simulator.problem.network, target.random
        summed = sorted(target.simulator.summed)
        self._guesses = {
            network.names[v]: np.asarray(random.integers(network.sizes[v])) for v in summed
        }

    def _value(self, margin: Margin, values: Given, cases: slice = slice(None)) -> Array:
        given: Any = ChainMap(values, self._guesses)  # type: ignore[arg-type]
        own = {name: given[name] for name in margin.expression.names}
        self._target.simulator.work += 1500 + 300 * margin.expression.operations
        return margin.expression.value_at({n: x[cases] if x.ndim else x for n, x in own.items()})

    def _miss(self, part: Part, values: Given, cases: slice = slice(None)) -> Array:
        """The sum of the shortfalls, each in its own spread."""
        total = np.zeros(())
        for margin in part:
            value = self._value(margin, values, cases)
            if id(margin) not in self._scales:
                spread = np.median(np.abs(value - np.median(value))) or np.abs(value).max()
                self._scales[id(margin)] = float(spread) if 0 < spread < np.inf else 1.0
            short = np.maximum(-value / self._scales[id(margin)], 1e-300 * margin.is_strict)
            total = total + np.where(value > 0, 0, np.fmin(short, 1e300))
        return total

    def _evidence_miss(self, values: Given) -> Array:
        misses = ((self._miss(part, values) for part in own) for own in self._thresholds.required)
        return np.asarray(sum(np.min(np.broadcast_arrays(*own), 0) for own in misses))

    def goals(self, bases: Sequence[tuple[Component, Indices]]) -> list[Goal]:
        """The regions that draws from each base seldom reach."""
        target, found, own = self._walked, [], self._thresholds
        needed = [part for union in own.required if len(union) > 1 for part in union]
        needed += [()] * bool(own.required and (not needed or len(own.required) > 1))
        for base, states in bases if needed or own.optional else ():
            noise = target.random.standard_normal((target.scope.scores, _PILOT))
            values = target.run(target.plain(base.scores(noise), states))[1].values
            evidence = self._evidence_miss(values)
            for at, part in enumerate(needed + own.optional):
                miss = self._miss(part, values) + (evidence if at < len(needed) else 0)
                is_known = at >= len(needed) and any(_are_alike(part, other) for other in needed)
                if np.mean(miss == 0) < _COMMON and not is_known:
                    found.append(Goal(part, base, states, at < len(needed)))
            if len(found) > 2 * _GROUPS[1]:
                break
        found = [found[at] for at in target.random.permutation(len(found))]
        found = sorted(
            found, key=lambda goal: (not goal.is_required, -round(np.log(goal.base.share) / 10))
        )
        # One inequality may hold in several places, so a few goals are each sought many times.
        return (found * max(1, _GROUPS[0] // max(len(found), 1)))[: _GROUPS[1]]

    def _run(
        self, goals: Sequence[Goal], noise: Array, states: Indices
    ) -> tuple[Array, Array, Given]:
        """For noise of (scores, goals, cases): the log ratio of target to base, and the miss."""
        size = noise.shape[2]
        scores = np.hstack([goal.base.scores(noise[:, at]) for at, goal in enumerate(goals)])
        flat = states.reshape(len(states), scores.shape[1])
        logs, cases = self._walked.run(Particles(scores, flat, np.full(scores.shape[1], -1)))
        logs = logs + (noise * noise).sum(0).ravel() / 2
        misses = np.zeros((len(goals), size))
        for at, goal in enumerate(goals):
            misses[at] = self._miss(goal.part, cases.values, slice(at * size, (at + 1) * size))
        misses += np.broadcast_to(self._evidence_miss(cases.values), logs.shape).reshape(
            misses.shape
        )
        return (
            np.where(logs > -np.inf, logs, _OFF_SUPPORT).reshape(misses.shape),
            misses,
            cases.values,
        )

    def reach(self, goals: Sequence[Goal]) -> list[tuple[Component, Particles]]:
        """A component, and a few cases, for each goal that is reached."""
        random, sizes, found = self._target.random, self._target.sizes, []
        noise = random.standard_normal((self._target.scope.scores, len(goals), _SIZE))
        states = np.array([goal.states for goal in goals]).T[:, :, None].repeat(_SIZE, 2)
        logs, misses, _ = self._run(goals, noise, states)
        steps, bounds = np.full(len(goals), 0.6), np.full(len(goals), np.inf)
        stalls, settled = np.zeros((2, len(goals)))
        for level in range(_MOST_LEVELS):
            # Once inside, the fittest go on, which brings a heated group back to the boundary.
            ranks = np.lexsort(((noise * noise).sum(0) / 2 - logs, misses), axis=1)
            kept = np.where(
                (settled > 0)[:, None],
                ranks[:, np.arange(_SIZE) % (_SIZE * 3 // 4)],
                ranks[:, np.arange(_SIZE) % _KEPT],
            )
            kept = np.where((settled > _SETTLING - 3)[:, None], ranks, kept)
            rows = np.arange(len(goals))[:, None]
            noise, states, logs, misses = (
                x[..., rows, kept] for x in (noise, states, logs, misses)
            )
            stalls = np.where(misses.max(1) < bounds, 0, stalls + 1)
            bounds = misses.max(1)
            settled += bounds == 0
            heat = np.where(settled > 0, 1, 1 + max(level - _COOL_LEVELS, 0) / 4)[:, None]
            for _ in range(_MOVES):
                step = np.minimum(steps[:, None] * np.exp(random.normal(0, 0.7, logs.shape)), 1)
                moved = np.sqrt(1 - step**2) * noise + heat * step * random.standard_normal(
                    noise.shape
                )
                changed = random.random(states.shape) < 0.3 / max(len(states), 1)
                others = np.where(
                    changed, random.integers(sizes[:, None, None], size=states.shape), states
                )
                others = np.ascontiguousarray(others)
                new_logs, new_misses, _ = self._run(goals, moved, others)
                is_taken = (new_logs - logs) / heat**2 > -random.exponential(size=logs.shape)
                is_taken |= changed.any(0) & (
                    new_misses < misses - 0.5
                )  # however rare that state is
                is_taken &= new_misses <= bounds[:, None]
                pairs = (moved, noise), (others, states), (new_logs, logs), (new_misses, misses)
                noise, states, logs, misses = (np.where(is_taken, *pair) for pair in pairs)
                steps = np.minimum(steps * np.exp(2 * (is_taken.mean(1) - 0.35)), 1)
            is_done = settled >= _SETTLING
            found += [
                _Cloud(goals[at], noise[:, at], states[:, at]) for at in np.flatnonzero(is_done)
            ]
            is_needed = np.array([goal.is_required for goal in goals]) | (level < _OPTIONAL_LEVELS)
            going = np.flatnonzero(~is_done & ((settled > 0) | (stalls < _STALLS) & is_needed))
            if not len(going):
                break
            goals = [goals[at] for at in going]
            noise, states, logs, misses = (x[..., going, :] for x in (noise, states, logs, misses))
            steps, bounds, stalls, settled = (x[going] for x in (steps, bounds, stalls, settled))
        return self._pooled(found)

    def _pooled(self, clouds: list[_Cloud]) -> list[tuple[Component, Particles]]:
        """In many dimensions, a goal's clouds that lie the same way are one, and its noise."""
        found = [self._component(*cloud) for cloud in clouds]
        if self._target.scope.scores <= _PROBES:
            return found
        ways = [c.goal.base.whitened(own.mean[:, None])[:, 0] for c, (own, _) in zip(clouds, found)]
        groups: dict[int, list[_Cloud]] = {}
        for at, (cloud, way) in enumerate(zip(clouds, ways)):
            rivals = (first for first in groups if clouds[first].goal is cloud.goal)
            alike = (first for first in rivals if ways[first] @ way > _ALIKE * (way @ way))
            groups.setdefault(next(alike, at), []).append(cloud)
        return [
            self._component(own[0].goal, *map(np.hstack, list(zip(*own))[1:]))
            if own[1:]
            else found[at]
            for at, own in groups.items()
        ]

    def _component(self, goal: Goal, noise: Array, states: Indices) -> tuple[Component, Particles]:
        """The base, moved and narrowed along the normals of the inequalities that bind."""
        (size, count), base = noise.shape, goal.base.padded(len(noise))
        chosen = np.arange(0, count, _SIZE // _PROBES)
        cloud = Particles(base.scores(noise), states.copy(), np.full(count, -1))
        probes = cloud.take(chosen.repeat(size + 1))
        offsets = np.hstack([np.zeros((size, 1)), 0.1 * np.eye(size)])
        probes.scores[:] += np.tile(base.stretched(offsets, base.sds[:, None]), len(chosen))
        runs, normals = [cases.values for _, cases in self._walked.runs(probes)], [np.zeros(size)]
        unions = self._thresholds.required
        held = (min(own, key=lambda part: self._miss(part, runs[0]).flat[0]) for own in unions)
        for margin in (*goal.part, *(margin for part in held for margin in part)):
            own = np.concatenate([np.atleast_1d(self._value(margin, values)) for values in runs])
            own = np.nan_to_num(np.resize(own, (len(chosen), size + 1)))
            slopes = (own[:, 1:] - own[:, :1]) / 0.1
            lengths = np.maximum(np.linalg.norm(slopes, axis=1), 1e-300)
            if np.min(own[:, 0] / lengths) < _NEAR:
                normals.append((slopes / lengths[:, None]).sum(0))
        span = spanning([np.array(normals).T]) if size > 3 else np.eye(size)
        along = span.T @ noise
        narrow = np.eye(len(along))
        if 0 < len(along) <= _PROBES:
            axes, sds, _ = np.linalg.svd((along.T - along.mean(1)).T / np.sqrt(count), False)
            narrow = axes * np.clip(2 * sds, 1e-13, 1) @ axes.T
        whole = spanning([base.basis, span])
        inner = whole + span @ (narrow - np.eye(len(narrow))) @ (span.T @ whole)
        mean = base.scores((span @ along.mean(1))[:, None])[:, 0]
        own_base = Component(base.share, mean).shaped(
            whole, whole.T @ base.stretched(inner, base.sds[:, None])
        )
        return tilted(self._target, own_base, cloud.take([0])), cloud


def _are_alike(one: Part, other: Part) -> bool:
    return [signature(m.expression) for m in one] == [signature(m.expression) for m in other]
