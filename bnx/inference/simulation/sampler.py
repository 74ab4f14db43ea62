"""Forward simulation of many cases at once, each with the likelihood of the evidence.

A numeric variable is a function of its parents and a standard normal score, and a discrete one is
drawn from its row times a tilt. A proposal is thus a density of the scores and a set of tilts.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bnx.inference.likelihood import log_likelihood
from bnx.inference.problem import Problem
from bnx.model.distributions.base import Truncated
from bnx.model.distributions.families import Normal
from bnx.model.evidence import single_values
from bnx.model.expression.switches import select
from bnx.model.forms.numeric import Conditional, Equation, Numeric
from bnx.model.layout import Given, Mask
from bnx.model.region import Interval, Region
from bnx.mte.roots import Indices
from bnx.tensor.factor import Array

DRAW_COST = 5
"""One unit of a case's work, in table entries moved."""


class Samples(NamedTuple):
    values: dict[str, NDArray[Any]]
    log_likelihood: Array
    densities: NDArray[np.int64]
    """How many factors of each likelihood are densities."""
    log_tilts: Array
    """For each component of the proposal, the log ratio of its chances to the prior's."""
    draws: dict[int, tuple[Array, NDArray[Any]]]
    """If asked for, each tilted variable's rows before the tilt, and the states drawn."""
    illegal: dict[int, Mask]
    rows: dict[int, Array]
    """For each queried variable with no evidence below, the rows that it was drawn from."""


class Sampler:
    def __init__(self, problem: Problem, steer_all: bool = False) -> None:
        """A proposal steers the variables with evidence below, or with `steer_all` all.

        An observed equation is met only by its point masses, so it must have been solved.
        """
        self.problem, network = problem, problem.network
        self.weights: dict[int, Array] = {}
        for variable, weights, _ in problem.findings:
            self.weights[variable] = weights * self.weights.get(variable, 1)
        self.fixed = single_values(problem.findings)
        self.order = problem.relevant
        self._barren_queries = set(problem.query.needed) - problem.evidence_ancestors
        drawn = [v for v in self.order if steer_all or v in problem.evidence_ancestors]
        unknown = (v for v in drawn if network.names[v] in problem.unknown)
        scored = (v for v in unknown if not network.numeric_form(v).equation)
        self.scored = {variable: place for place, variable in enumerate(scored)}
        """The variables whose scores a proposal sets, each with its place among them."""
        self.tilted = [v for v in drawn if network.sizes[v] > 1 and v not in self.fixed]
        own_costs = (3 + network.sizes[v] if network.sizes[v] else 15 for v in self.order)
        self.cost = sum(own_costs) + sum(len(network.parents[v]) for v in self.order)
        """The work of one case."""
        # A case holds each variable's value and its row of probabilities; a number has a score.
        self.case_bytes = sum(8 * (1 + (network.sizes[v] or 3)) for v in self.order) or 1
        self.most_cases = problem.budget.memory / 2 / self.case_bytes
        """At once, with room for a copy."""
        self.fewest_densities = len(problem.regions)
        """In any possible case so far. A case with more has no weight beside that one."""

    def run(
        self,
        random: Generator,
        scores: Array,
        tilts: Mapping[int, Array],
        component: Indices,
        keep_rows: bool = False,
    ) -> Samples:
        """`scores` has a row for each scored variable, and each tilt a row for each component."""
        problem, network, count = self.problem, self.problem.network, len(component)
        components = max((len(tilt) for tilt in tilts.values()), default=1)
        log_tilts = np.zeros((components, count))
        cases = Samples({}, np.zeros(count), np.zeros(count, int), log_tilts, {}, {}, {})
        for variable in self.order:
            name = network.names[variable]
            if network.sizes[variable]:
                tilt = tilts.get(variable)
                value, logs = self._discrete(variable, cases, random, tilt, component, keep_rows)
            elif variable in problem.values:
                value, logs = np.asarray(problem.values[variable]), np.zeros(())
                if variable in problem.regions:
                    form = network.numeric_form(variable)
                    logs, densities = log_likelihood(form, value, cases.values)
                    cases.densities[:] += densities
            else:
                place = self.scored.get(variable)
                z = random.standard_normal(count) if place is None else scores[place]
                form, region = network.numeric_form(variable), problem.regions.get(variable)
                value, logs = draw(form, region, cases.values, z)
            cases.values[name] = value
            if logs.ndim or logs:
                if (illegal := np.isnan(logs)).any():
                    cases.illegal[variable] = np.broadcast_to(illegal, count)
                    logs = np.where(illegal, 0, logs)
                cases.log_likelihood[:] += logs
        self._drop_outweighed(cases)
        return cases

    def _drop_outweighed(self, cases: Samples) -> None:
        possible = cases.log_likelihood > -np.inf
        for illegal in cases.illegal.values():
            possible &= ~illegal
        fewest = cases.densities.min(initial=self.fewest_densities, where=possible)
        self.fewest_densities = int(fewest)
        cases.log_likelihood[cases.densities > self.fewest_densities] = -np.inf

    def _discrete(
        self,
        variable: int,
        cases: Samples,
        random: Generator,
        tilt: Array | None,
        component: Indices,
        keep_rows: bool,
    ) -> tuple[NDArray[Any], Array]:
        form, weights = self.problem.network.discrete_form(variable), self.weights.get(variable)
        if variable in self.fixed and weights is not None:
            state = self.fixed[variable]
            logs = form.log_probabilities(cases.values)[..., state]
            return np.asarray(state), logs + np.log(weights[state])
        rows, logs = form.probabilities(cases.values), np.zeros(())
        if form.may_be_undefined and (illegal := np.isnan(rows[..., 0])).any():
            rows = np.where(illegal[..., None], 1 / rows.shape[-1], rows)
            logs = np.where(illegal, np.nan, 0)
        if weights is not None:
            kept = rows @ weights
            rows = np.where(kept[..., None] > 0, rows * weights / kept[..., None], rows)
            logs = logs + np.log(kept)
        uniform = random.random(len(component))
        if variable in self._barren_queries:
            cases.rows[variable] = rows
        if tilt is None:
            return _pick(list(np.moveaxis(rows, -1, 0)), uniform), logs
        totals = tilt @ rows.T
        if rows.ndim == 1:
            tilted = rows * tilt / totals[:, None]
            states = _pick([column.take(component) for column in tilted.T], uniform)
            cases.log_tilts[:] += np.log(tilt / totals[:, None]).take(states, 1)
        else:
            columns = [own * factors.take(component) for own, factors in zip(rows.T, tilt.T)]
            states = _pick(columns, uniform * sum(columns))
            cases.log_tilts[:] += np.log(tilt.take(states, 1) / totals)
        if keep_rows:
            cases.draws[variable] = rows, states
        return states, logs


def _pick(columns: list[Array], threshold: Array) -> NDArray[Any]:
    """For each case, the first state at which the running sum passes the threshold."""
    states: NDArray[Any] = np.zeros(len(threshold), np.intp)
    running = np.zeros(())
    for column in columns[:-1]:
        running = running + column
        states += threshold >= running
    return states


def draw(form: Numeric, region: Region | None, given: Given, z: Array) -> tuple[Array, Array]:
    """The value at each score, within the region where that can be; and the log weight of that."""
    values, logs = np.zeros(len(z)), np.zeros(len(z))
    for branch in form.branches:
        leaf, here = branch.leaf, np.broadcast_to(branch.applies(given), z.shape)
        where = slice(None) if here.all() else here
        own = select({name: given[name] for name in leaf.parents}, where)
        if not here.any():
            continue
        if not isinstance(leaf, Conditional):
            values[where] = value = leaf.expression.value_at(own)
            logs[where] = np.where(np.isfinite(value), 0, -np.inf if leaf.is_partial else np.nan)
        else:
            law = leaf.law(own)
            logs[where] = np.where(law.legal, 0, np.nan)
            if region:
                first, last = region.intervals[0], region.intervals[-1]
                hull = Interval(first.low, last.high, first.low_open, last.high_open)
                may_be_certain = isinstance(law, Normal) and not np.all(law.sd)
                low, high = hull.counts() if law.is_count else hull[:2]  # counts are in (low, high]
                law = Truncated(law, low + 1 if law.is_count else low, high)
                logs[where] += leaf.log_mass(hull, own) if may_be_certain else law.log_kept
            values[where] = np.clip(law.at_score(z[where]), -1e300, 1e300)
        if region:
            inside = region.contains(values[where], ties=isinstance(leaf, Equation))
            logs[where] += np.where(inside, 0, -np.inf)
    return values, logs
