"""Weighted sums over the draws of each replicate, and the answer that they give."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bnx.inference.answer import report
from bnx.inference.result import Result
from bnx.inference.sample.discrete.completion import Completion
from bnx.inference.sample.discrete.cutset import Cutset
from bnx.inference.sample.discrete.elimination import masses, needed_for, normalised
from bnx.inference.sample.discrete.settings import Cost
from bnx.inference.sample.replicates import (
    REPLICATES,
    SCRAMBLES,
    SEARCHES,
    ratio_error,
    replicate_error,
)
from bnx.model.statement import Statement
from bnx.tensor.drawing import flat_index
from bnx.tensor.factor import Array
from bnx.tensor.prune import States

_UNSEEN = 5  # effective draws: the mass of what no replicate may have met


class Tally:
    def __init__(self, cutset: Cutset) -> None:
        self._cutset, self._problem = cutset, cutset.problem
        query, self._sizes = self._problem.query, cutset.layout.graph.sizes
        self._listed, self._events = set(query.variables), defaultdict(list)
        for event in query.events:
            if isinstance(event, Statement):
                self._events[event.variable].append(event.weights)
        self._masses: dict[int, Array] = {}
        """By variable, (replicates, states)."""
        self._of_roots: dict[int, Array] = {}
        """By the axis of a bucket that is given only the cutset, (replicates, entries given)."""
        self._totals, self._squares = np.zeros(REPLICATES), 0.0
        self._log_unit, self.count = -math.inf, 0
        fixed = cutset.layout.graph.fixed
        certain = fixed.keys() & query.needed
        self._marginals = {v: np.eye(1, self._sizes[v], fixed[v])[0] for v in certain}
        self._errors: dict[int, float] = {}
        self._follow([variable for variable in query.needed if variable not in certain])

    def _follow(self, variables: Collection[int]) -> None:
        cutset, self._open = self._cutset, variables
        self.completion = Completion(cutset, set(variables) - self._problem.evidence_ancestors)
        self._buckets = needed_for(cutset.buckets, variables)
        self._roots = [bucket for bucket in self._buckets if bucket.parent is None]
        drawn = [cutset.places[v] for v in variables if v in cutset.places]
        # A formula would be evaluated again for each of its variables, which costs too much.
        self._counted = [at for at in drawn if cutset.formulas.costs_around[at].each]
        self._averaged = set(drawn).difference(self._counted)
        for variable in set(variables).difference(bucket.axis for bucket in self._buckets):
            self._masses.setdefault(variable, np.zeros((REPLICATES, self._sizes[variable])))
        for axis, _, rows, _ in self._roots:
            self._of_roots.setdefault(axis, np.zeros((REPLICATES, rows.shape[1])))
        widths = sum(len(bucket.given) + 3 for bucket in self._roots) + 2 * len(variables)
        self._own_cost = Cost(1000 * widths, 0.25 * widths)
        self.cost = self._own_cost.plus(cutset.cost_around(self._averaged), self.completion.cost)

    def settle(self, error: float) -> None:
        """Spend no more on the variables that the last result had within this error."""
        self._follow([variable for variable in self._open if self._errors[variable] > error])

    def add(self, states: States, log_weights: Array, points: Array, replicates: slice) -> None:
        """Draws of these replicates, as many of each, one replicate after another."""
        cutset, each = self._cutset, len(log_weights) // (replicates.stop - replicates.start)
        self.count += len(log_weights)
        if (top := float(log_weights.max())) == -math.inf:
            return
        cutset.meter.spend(self._own_cost.of(len(log_weights)))
        if top > self._log_unit:
            self._rescale(top)
        # An impossible draw has no weight, and a possible one stands in for it.
        if not (is_possible := log_weights > -np.inf).all():
            states[:, ~is_possible] = states[:, [is_possible.argmax()]]
        cutset.require_defined(states)
        flat = np.exp(log_weights - self._log_unit)
        weights, owners = flat.reshape(-1, each), np.arange(len(flat)) // each
        self._totals[replicates] += weights.sum(1)
        self._squares += float(flat @ flat)

        def average(variable: int, rows: Array) -> None:
            rows = np.broadcast_to(rows, (len(rows), len(flat))).reshape(len(rows), -1, each)
            self._masses[variable][replicates] += np.einsum("srn,rn->rs", rows, weights)

        def count(sums: Array, index: States) -> None:
            own = sums[replicates]
            own += np.bincount(owners * own.shape[1] + index, flat, own.size).reshape(own.shape)

        for place, logs in cutset.around(states, self._averaged):
            average(cutset.axes[place], normalised(logs))
        for place in self._counted:
            count(self._masses[cutset.axes[place]], states[place])
        by_axis = dict(zip(cutset.axes, states))
        for axis, given, *_ in self._roots:
            count(self._of_roots[axis], flat_index(given, self._sizes, by_axis, len(flat)))
        for variable, rows in self.completion.rows(by_axis, len(flat), iter(points)):
            if variable in self._masses:
                average(variable, rows)

    def _rescale(self, log_unit: float) -> None:
        factor, self._log_unit = math.exp(self._log_unit - log_unit), log_unit
        self._squares *= factor**2
        for sums in (self._totals, *self._masses.values(), *self._of_roots.values()):
            sums *= factor

    @property
    def effective_size(self) -> float:
        return float(self._totals.sum() ** 2 / self._squares) if self._squares else 0.0

    @property
    def log_evidence(self) -> float:
        return math.log(self._totals.sum() / self.count) + self._log_unit

    def result(self, missed: float) -> Result:
        """Once some draw is possible. `missed` is a share of the mass that the draws pass by."""
        totals, unseen = self._totals, missed + _UNSEEN / self.effective_size
        work = sum(5000 + 10 * bucket.rows.size for bucket in self._buckets)
        self._cutset.meter.spend(work + 20_000 * len(self._open))
        sums = self._masses | dict(masses(self._buckets, self._sizes, self._of_roots))
        for variable in self._open:
            own = sums[variable]
            reported = [own @ weights for weights in self._events[variable]]
            reported += [own] if variable in self._listed else []
            self._marginals[variable] = own.sum(0) / own.sum()
            self._errors[variable] = _error_of_ratios(np.column_stack(reported), totals) + unseen
        error = max(self._errors.values(), default=unseen)
        if not self._errors:
            error = -float(np.log1p(-min(1.0, _error(totals / totals.mean()) + unseen)))
        result = report(self._problem, "sample", None, self.log_evidence, self._marginals)
        return replace(result, error=error)


def _error(estimates: Array) -> float:
    return float(replicate_error(estimates.reshape(SEARCHES, SCRAMBLES, -1)).max())


def _error_of_ratios(sums: Array, totals: Array) -> float:
    """Each replicate's own ratio counts too: if one draw outweighs all, the pooled looks sure."""
    if not totals.all():
        return math.inf
    return max(float(ratio_error(sums, totals).max()), _error(sums / totals[:, None]))
