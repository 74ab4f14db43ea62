"""Weighted sums over the draws of each replicate, and the answer that they give."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bnx.inference.answer import report
from bnx.inference.exact.forward import draw_forward
from bnx.inference.result import Result
from bnx.inference.sample.discrete.cutset import Cutset
from bnx.inference.sample.discrete.elimination import draw_backward, masses, needed_for, normalised
from bnx.inference.sample.discrete.formulas import form_cost
from bnx.inference.sample.discrete.settings import Cost
from bnx.inference.sample.replicates import SCRAMBLES, SEARCHES, replicate_error
from bnx.model.statement import Statement
from bnx.tensor.drawing import flat_index
from bnx.tensor.factor import Array
from bnx.tensor.prune import States

REPLICATES = SEARCHES * SCRAMBLES
_UNSEEN = 5  # effective draws: the mass of what no replicate may have met


class Completion:
    """Draws of the other variables, given the cutset's."""

    def __init__(self, cutset: Cutset, wanted: Sequence[int]) -> None:
        self._cutset, problem, network = cutset, cutset.problem, cutset.problem.network
        self._barren = [v for v in problem.relevant if v not in problem.evidence_ancestors]
        parents = (parent for v in self._barren for parent in network.parents[v])
        self._buckets = needed_for(cutset.buckets, [*wanted, *parents])
        self.dimensions = len(self._buckets) + len(self._barren)
        widths = sum(len(bucket.given) + 2 * len(bucket.rows) for bucket in self._buckets)
        widths += 2 * sum(network.sizes[v] for v in self._barren)
        own = Cost(2000 * self.dimensions, 0.3 * widths, 16 * self.dimensions)
        self.cost = own.plus(*(form_cost(network.discrete_form(v)) for v in self._barren))

    def rows(
        self, states: dict[int, States], count: int, uniforms: Iterator[Array]
    ) -> Iterator[tuple[int, Array]]:
        """Adds to `states` by axis, and yields the rows of each variable with no evidence below."""
        cutset, graph = self._cutset, self._cutset.layout.graph
        cutset.meter.spend(self.cost.of(count))
        states.update({axis: np.broadcast_to(at, count) for axis, at in graph.fixed.items()})
        draw_backward(self._buckets, graph.sizes, states, uniforms)
        return draw_forward(cutset.problem, self._barren, states, uniforms, {})

    def add(self, states: dict[int, States], count: int, uniforms: Iterator[Array]) -> None:
        deque(self.rows(states, count, uniforms), 0)


class Tally:
    def __init__(self, cutset: Cutset) -> None:
        self._cutset, self._problem = cutset, cutset.problem
        needed, self._sizes = self._problem.query.needed, cutset.layout.graph.sizes
        self.completion = Completion(cutset, ())
        self._buckets = needed_for(cutset.buckets, needed)
        self._roots = [bucket for bucket in self._buckets if bucket.parent is None]
        drawn = [cutset.places[v] for v in needed if v in cutset.places]
        # A formula would be evaluated again for each of its variables, which costs too much.
        self._counted = [at for at in drawn if cutset.formulas.costs_around[at].each]
        self._averaged = set(drawn).difference(self._counted)
        summed = {bucket.axis for bucket in self._buckets}
        self._masses = {v: np.zeros((REPLICATES, self._sizes[v])) for v in needed if v not in summed}
        self._of_roots = {b.axis: np.zeros((REPLICATES, b.rows.shape[1])) for b in self._roots}
        self._totals, self._squares = np.zeros(REPLICATES), 0.0
        self._log_unit, self.count = -math.inf, 0
        widths = sum(len(bucket.given) + 3 for bucket in self._roots) + 2 * len(self._masses)
        self._own_cost = Cost(1000 * widths, 0.25 * widths)
        self.cost = self._own_cost.plus(cutset.cost_around(self._averaged), self.completion.cost)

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
            average(cutset.axes[place], normalised(logs)[0])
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

    def result(self) -> Result:
        """Once some draw is possible."""
        problem, totals, fixed = self._problem, self._totals, self._cutset.layout.graph.fixed
        self._cutset.meter.spend(sum(5000 + 10 * bucket.rows.size for bucket in self._buckets))
        sums = self._masses | dict(masses(self._buckets, self._sizes, self._of_roots))
        for variable in fixed.keys() & sums.keys():
            sums[variable] = totals[:, None] * np.eye(1, self._sizes[variable], fixed[variable])
        marginals = {v: sums[v].sum(0) / sums[v].sum() for v in problem.query.needed}
        log_evidence = math.log(totals.sum() / self.count) + self._log_unit
        result = report(problem, "sample", None, log_evidence, marginals)
        reported = [sums[variable] for variable in problem.query.variables]
        events = (event for event in problem.query.events if isinstance(event, Statement))
        reported += [sums[event.variable] @ event.weights[:, None] for event in events]
        if reported:
            noise = _error_of_ratios(np.hstack(reported), totals[:, None])
        else:
            noise = -float(np.log1p(-min(1.0, _error(totals / totals.mean()))))
        return replace(result, error=noise + _UNSEEN / self.effective_size)


def _error(estimates: Array) -> float:
    return float(replicate_error(estimates.reshape(SEARCHES, SCRAMBLES, -1)).max())


def _error_of_ratios(sums: Array, totals: Array) -> float:
    """Each replicate's own ratio shows a mode that it lacks, and the linear form a heavy draw."""
    pooled = sums.sum(0) / totals.sum()
    linear = _error((sums - pooled * totals) / totals.mean())
    return max(linear, _error(sums / totals)) if totals.all() else math.inf
