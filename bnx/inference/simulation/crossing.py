"""Components for the regions beyond thresholds, which no climb can see into."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from bnx.inference.simulation.misses import Misses
from bnx.inference.simulation.modes import tilted
from bnx.inference.simulation.proposal import Component, spanning
from bnx.inference.simulation.subsets import Cloud, Goal, SubsetSimulation
from bnx.inference.simulation.target import Particles, Target
from bnx.inference.simulation.thresholds import Part
from bnx.model.expression.analysis import signature
from bnx.mte.roots import Indices
from bnx.tensor.factor import Array

_PILOT = 512
_COMMON = 0.03  # the share of the pilot from which a region needs no search
_GROUPS = 8, 72
_PROBE_STRIDE, _PROBE_STEP = 4, 0.1  # among a cloud's cases, and in sds
_NEAR = 1.5  # sds, within which an inequality shapes the component
_FEW_SCORES = 6
_ALIKE = 0.2  # a cosine


class Crossed(NamedTuple):
    component: Component
    cloud: Particles


def cross(target: Target, bases: Sequence[tuple[Component, Indices]]) -> list[Crossed]:
    """What lies beyond each threshold that draws from a base, with its states, seldom cross."""
    misses = Misses(target)
    goals = _goals(target.relaxed(), misses, bases)
    clouds = SubsetSimulation(target, misses).reach(goals) if goals else []
    found = [_crossed(target, misses, cloud) for cloud in clouds]
    if target.scope.scores <= _FEW_SCORES:
        return found
    # In many dimensions, a goal's clouds that lie the same way differ only by noise.
    ways = [c.goal.base.whitened(own.mean[:, None])[:, 0] for c, (own, _) in zip(clouds, found)]
    groups: dict[int, list[Cloud]] = {}
    for at, (cloud, way) in enumerate(zip(clouds, ways)):
        rivals = (first for first in groups if clouds[first].goal is cloud.goal)
        alike = (first for first in rivals if ways[first] @ way > _ALIKE * (way @ way))
        groups.setdefault(next(alike, at), []).append(cloud)
    return [
        _crossed(target, misses, _joined(own)) if own[1:] else found[at]
        for at, own in groups.items()
    ]


def _joined(clouds: Sequence[Cloud]) -> Cloud:
    goals, noises, states = zip(*clouds)
    return Cloud(goals[0], np.hstack(noises), np.hstack(states))


def _key(part: Part) -> Hashable:
    return tuple(signature(margin.expression) for margin in part)


def _goals(
    target: Target, misses: Misses, bases: Sequence[tuple[Component, Indices]]
) -> list[Goal]:
    required, found = misses.thresholds.required, list[Goal]()
    needed = [part for union in required if len(union) > 1 for part in union]
    needed += [()] * bool(required and (not needed or len(required) > 1))
    keys = set(map(_key, needed))
    optional = {key: own for own in misses.thresholds.optional if (key := _key(own)) not in keys}
    for base, states in bases if needed or optional else ():
        noise = target.random.standard_normal((target.scope.scores, _PILOT))
        values = target.run(target.plain(base.scores(noise), states))[1].values
        evidence = misses.of_evidence(values)
        for at, part in enumerate([*needed, *optional.values()]):
            miss = misses.of_part(part, values) + (evidence if at < len(needed) else 0)
            if np.mean(miss == 0) < _COMMON:
                found.append(Goal(part, base, states, at < len(needed)))
        if len(found) > 2 * _GROUPS[1]:
            break
    found = [found[at] for at in target.random.permutation(len(found))]
    found.sort(key=lambda goal: (not goal.is_required, -round(np.log(goal.base.share) / 10)))
    # One inequality may hold in several places, so a few goals are each sought many times.
    return (found * max(1, _GROUPS[0] // max(len(found), 1)))[: _GROUPS[1]]


def _crossed(target: Target, misses: Misses, cloud: Cloud) -> Crossed:
    """The base, moved and narrowed along the normals of the inequalities that bind."""
    (size, count), base = cloud.noise.shape, cloud.goal.base.padded(len(cloud.noise))
    particles = Particles(base.scores(cloud.noise), cloud.states.copy(), np.full(count, -1))
    span = (
        _normals(target, misses, cloud.goal._replace(base=base), particles)
        if size > 3
        else np.eye(size)
    )
    along, narrow = span.T @ cloud.noise, np.eye(span.shape[1])
    if 0 < len(along) <= _FEW_SCORES:
        axes, sds, _ = np.linalg.svd((along.T - along.mean(1)).T / np.sqrt(count), False)
        narrow = axes * np.clip(2 * sds, 1e-13, 1) @ axes.T
    moved = base._replace(mean=base.scores((span @ along.mean(1))[:, None])[:, 0], tilts={})
    return Crossed(tilted(target, moved.restretched(span, narrow), particles.take([0])), particles)


def _normals(target: Target, misses: Misses, goal: Goal, cloud: Particles) -> Array:
    """Orthonormal columns that span their mean gradients, in the base's noise."""
    size, chosen = len(cloud.scores), np.arange(0, len(cloud.clamps), _PROBE_STRIDE)
    probes, offsets = cloud.take(chosen.repeat(size + 1)), _PROBE_STEP * np.eye(size, size + 1, 1)
    probes.scores[:] += np.tile(goal.base.stretched(offsets, goal.base.sds[:, None]), len(chosen))
    runs, normals = [cases.values for _, cases in target.relaxed().runs(probes)], [np.zeros(size)]
    for margin in (*goal.part, *misses.nearest_margins(runs[0])):
        own = np.concatenate([np.atleast_1d(misses.value(margin, values)) for values in runs])
        own = np.nan_to_num(np.resize(own, (len(chosen), size + 1)))
        slopes = (own[:, 1:] - own[:, :1]) / _PROBE_STEP
        lengths = np.maximum(np.linalg.norm(slopes, axis=1), 1e-300)
        if np.min(own[:, 0] / lengths) < _NEAR:
            normals.append((slopes / lengths[:, None]).sum(0))
    return spanning([np.array(normals).T])
