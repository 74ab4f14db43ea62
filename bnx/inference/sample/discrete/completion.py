"""Draws of the other variables, given those of the cutset."""

from collections.abc import Collection, Iterator

import numpy as np

from bnx.inference.exact.forward import draw_forward
from bnx.inference.sample.discrete.cutset import Cutset
from bnx.inference.sample.discrete.elimination import draw_backward, needed_for
from bnx.inference.sample.discrete.formulas import form_cost
from bnx.inference.sample.discrete.settings import Cost
from bnx.tensor.factor import Array
from bnx.tensor.prune import States


class Completion:
    def __init__(self, cutset: Cutset, wanted: Collection[int]) -> None:
        self._cutset, problem, network = cutset, cutset.problem, cutset.problem.network
        above = network.ancestors(wanted) - problem.evidence_ancestors
        self._barren = [variable for variable in network.order if variable in above]
        parents = (parent for variable in above for parent in network.parents[variable])
        self._buckets = needed_for(cutset.buckets, [*wanted, *parents])
        self.dimensions = len(self._buckets) + len(self._barren)
        widths = sum(len(bucket.given) + 2 * len(bucket.rows) for bucket in self._buckets)
        widths += 2 * sum(network.sizes[variable] for variable in above)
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
        yield from draw_forward(cutset.problem, self._barren, states, uniforms, {})
