"""The joint density of the hyperparameters and the evidence, in coordinates where it is smooth."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bnx.errors import LimitError
from bnx.inference.gaussian.hierarchical.marginals import moments
from bnx.inference.gaussian.hierarchical.rows import Conditioned, Rows
from bnx.inference.gaussian.hierarchical.structure import Structure
from bnx.inference.problem import Problem, UnsuitedError
from bnx.model.distributions.base import Distribution, Truncated
from bnx.model.distributions.families import Normal
from bnx.model.distributions.numerical.warp import Warp
from bnx.model.expression.enclosure import Bounds
from bnx.model.forms.derived import leaf_key
from bnx.model.forms.numeric import Parametric
from bnx.model.layout import Given
from bnx.model.region import Region
from bnx.tensor.factor import Array

_EDGES = np.array([-150.0, -30, -6, 0, 6, 30, 150])  # to 1e65 scales, whose 4th power is a double
_BOUNDED_EDGES = np.array([-35.0, -6, 0, 6, 35])
_VAGUE = 1e-20  # a median this far below the bulk of its prior is no scale
# In table entries moved: for each case, a row's entry and a distribution; for each block, a step.
_ENTRY_COST, _LAW_COST, _CALL_COST = 1.2, 15.0, 2500.0
_WORK = 1.2e9  # allowed whatever the effort: no other method comes near the answer for less
_TYPICAL_CASES, _TYPICAL_BLOCKS = (1200, 25_000), 15
_BLOCK, _HELD = 8192, 1.2e7  # cases at once, and numbers kept for them


class Hyperparameter(NamedTuple):
    name: str
    law: Distribution
    """Its prior, within any evidence on it."""
    log_kept: float
    """The prior's log probability of that evidence."""
    warp: Warp
    edges: Array

    def value(self, t: Array) -> Array:
        return self.warp.origin + self.warp.value(t)

    def log_prior(self, t: Array) -> Array:
        return self.law.log_density(self.value(t)) + self.warp.log_slope(t)

    def reach(self, upper: bool) -> float:
        """The prior's mass past the last edge, over its density there."""
        t = self.edges[-upper]
        return float(
            np.fmax(np.exp(self.law.log_tail(self.value(t), upper) - self.log_prior(t)), 10)
        )


def _hyperparameter(name: str, law: Distribution, region: Region | None) -> Hyperparameter:
    log_kept = 0.0
    if region:
        law = Truncated(law, *region.intervals[0][:2])
        log_kept = float(law.log_kept)
    low, centre, high, far = law.near_score(np.array([-1.0, 0, 1, 3])).tolist()
    if not np.all(law.legal) or not math.isfinite(far) or (region and region.intervals[1:]):
        raise UnsuitedError(f"it cannot integrate over {name}")
    centre = far if 0 <= centre - law.low < _VAGUE * (far - law.low) < math.inf else centre
    warp = Warp.over(float(law.low), float(law.high), centre, (high - low) / 2)
    kinks = warp.coordinate(np.array(law.kinks, float) - warp.origin)
    edges = _BOUNDED_EDGES if warp.is_bounded else _EDGES
    return Hyperparameter(name, law, log_kept, warp, np.union1d(edges, kinks[np.abs(kinks) < 30]))


class Posterior:
    def __init__(self, problem: Problem) -> None:
        self.structure = structure = Structure(problem)
        names = problem.network.names
        regions = {names[v]: own for v, own in problem.regions.items()}
        self.axes = [
            _hyperparameter(name, prior.law(structure.given), regions.pop(name, None))
            for name, prior in structure.priors.items()
        ]
        structure.require_gentle({x.name: Bounds(x.law.low, x.law.high) for x in self.axes})
        self.asked = [names[v] for v in problem.query.needed if names[v] in problem.unknown]
        self._intervals = {name: own for name, own in regions.items() if own.point is None}
        # Only with nothing asked is an interval on another variable just one more factor.
        if len(self._intervals) > (not self.asked) or self._intervals.keys() & structure.derived:
            raise UnsuitedError("an interval is observed")
        self.wanted = [n for n in (*self.asked, *self._intervals) if n in structure.latents]
        self._factors = _distinct_factors(structure.others, regions)
        self._log_constant = _log_states(problem, structure.given)
        self._log_constant += sum(axis.log_kept for axis in self.axes)
        self.most_work = min(max(_WORK, problem.effort), problem.budget.work)
        cases, normals = _TYPICAL_CASES[len(self.axes) - 1], list(structure.normals.values())
        kinds = structure.latents, self.wanted, structure.exact
        self._rows = Rows(normals, *kinds, structure.given, self.most_work / cases / _ENTRY_COST)
        self.held = self._rows.plan.held + 2 * len(self.asked) + 20
        self._block = int(np.clip(min(_HELD, problem.budget.memory / 32) / self.held, 16, _BLOCK))
        self.typical_work, self.work = self._cost(cases, _TYPICAL_BLOCKS), 0.0
        if self.typical_work > self.most_work / 1.5:
            raise LimitError("integrating over its scales would take too long")

    def _cost(self, cases: float, blocks: float) -> float:
        plan, laws = self._rows.plan, len(self._factors) + len(self.asked) - len(self.wanted) + 2
        calls = plan.calls + 4 * (laws + self._rows.varying)
        by_case = _ENTRY_COST * plan.entries + _LAW_COST * laws
        return cases * by_case + (blocks + cases / self._block) * _CALL_COST * calls

    def given(self, t: Array) -> Given:
        return {**self.structure.given, **{x.name: x.value(own) for x, own in zip(self.axes, t)}}

    def blocks(self, t: Array) -> list[Array]:
        """The points, a few at a time. Raises once they would pass the work allowed."""
        self.work += self._cost(t.shape[1], 1)
        if self.work > self.most_work:
            raise LimitError("the integral over its scales does not settle within the effort")
        return np.array_split(t, -(-t.shape[1] // self._block), 1)

    def at(self, t: Array, random: Generator | None = None) -> Conditioned:
        """With a mean and an sd for each asked variable; or with `random`, a joint draw."""
        given, structure, count = self.given(t), self.structure, t.shape[1]
        logs, means, sds, rounding = self._rows.at(given, count, random)
        logs += self._log_constant + sum(axis.log_prior(own) for axis, own in zip(self.axes, t))
        for leaf, region, copies in self._factors:
            logs += copies * leaf.log_prob(region, given).log
        if self.wanted and not self.asked:
            law, [region] = Normal(means[0], sds[0]), self._intervals.values()
            logs += np.logaddexp.reduce([law.log_mass(*own[:2]) for own in region.intervals])
        found, normals = np.zeros((2, len(self.asked), count)), zip(means, sds)
        for place, name in enumerate(self.asked):
            if name in structure.derived:
                found[0, place] = structure.derived[name].value_at(given)
            elif name in structure.others and random:
                z = random.standard_normal((count,))
                found[0, place] = structure.others[name].law(given).at_score(z)
            elif name in structure.others:
                found[0, place], found[1, place] = moments(structure.others[name].law(given))
            else:
                found[:, place] = next(normals)
        return Conditioned(logs, found[0], found[1], rounding)


def _distinct_factors(
    leaves: Mapping[str, Parametric], regions: Mapping[str, Region]
) -> list[tuple[Parametric, Region, int]]:
    """Each likelihood once, with how many are like it."""
    keys = {
        name: (leaf_key(x), regions[name].point) for name, x in leaves.items() if name in regions
    }
    counts, one_of = Counter(keys.values()), {key: name for name, key in keys.items()}
    return [(leaves[name], regions[name], counts[key]) for key, name in one_of.items()]


def _log_states(problem: Problem, given: Given) -> float:
    """The log probability of the discrete evidence, which no unknown affects."""
    network, total = problem.network, 0.0
    for variable in (v for v in problem.relevant if network.sizes[v]):
        total += float(
            network.discrete_form(variable).log_prob(given[network.names[variable]], given).log
        )
    states = problem.fixed()
    return total + float(sum(np.log(weights[states[v]]) for v, weights, _ in problem.findings))
