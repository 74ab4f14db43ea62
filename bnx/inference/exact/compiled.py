"""A network as a factor graph, from which every exact question is planned."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from bnx.inference.problem import Problem
from bnx.model.forms.base import DiscreteForm, Gradients, RowsForm
from bnx.model.layout import Layout
from bnx.tensor.factor import Array, FactorGraph, scaled


class CompiledQuery:
    """The evidence that all cases share, and the forms that have been added."""

    def __init__(
        self,
        problem: Problem,
        points: Mapping[int, Array] | None = None,
        has_gradients: bool = False,
        among: Sequence[int] | None = None,
    ) -> None:
        """`points` gives the numbers along numeric axes.

        A variable's axis is its number; or, for a part without evidence, its place in `among`.
        """
        self._network = network = problem.network
        if among:
            graph = FactorGraph([network.sizes[variable] for variable in among], {})
            axis = {network.names[variable]: place for place, variable in enumerate(among)}
            self.layout = Layout(graph, axis, problem.budget)
        else:
            self.layout = problem.layout(points or {})
        self.graph = graph = self.layout.graph
        graph.merges = not has_gradients
        if 1 in graph.sizes:
            graph.fixed.update({v: 0 for v, size in enumerate(graph.sizes) if size == 1})
        for variable, weights, _ in problem.findings:
            top = max(listed := weights.tolist()) or 1.0
            if top > 1 and weights[weights > 0].min() / top < 1e-300:
                with np.errstate(divide="ignore"):
                    graph.add_scaled(scaled((variable,), 1, np.log(weights)))
                continue
            graph.log_scale += math.log(top)
            if min(listed) < top:
                graph.add((variable,), weights if top == 1 else weights / top)
        self._added: dict[int, tuple[DiscreteForm, slice, slice]] = {}

    def add(self, variables: Iterable[int], forms: Mapping[int, object] | None = None) -> Self:
        """Their forms in the network, or these others."""
        graph, network, axis = self.graph, self._network, self.layout.axis
        for variable in variables:
            form: Any = forms[variable] if forms else network.variables[variable].form
            factors, chains = len(graph.factors), len(graph.chains)
            form.decompose(self.layout, axis[form.name])
            if not graph.merges:
                added = slice(factors, len(graph.factors)), slice(chains, len(graph.chains))
                self._added[variable] = form, *added
        return self

    def row_gradients(
        self, places: Sequence[list[int]], by_node: Sequence[Array]
    ) -> dict[int, Array]:
        """By the `rows` of each form that has them, from those by an arrangement's factors."""
        found = {}
        for variable, (form, factors, chains) in self._added.items():
            if isinstance(form, RowsForm):
                links = [[by_node[n] for n in own] for own in places[chains]]
                own = Gradients(list(by_node[factors]), links)
                found[variable] = form.pull_back(self.layout, self.layout.axis[form.name], own)
        return found


def row_gradients(problem: Problem, forms: Mapping[int, DiscreteForm]) -> dict[int, Array]:
    """Of log P(evidence), which must be finite, with these forms in place of the network's."""
    from bnx.tensor.batch import Batch

    query = CompiledQuery(problem, has_gradients=True).add(problem.relevant, forms)
    batch = Batch(query.graph, [], problem.budget, has_gradients=True, cases=1)
    return query.row_gradients(batch.arrangement.places, batch.run(batch.block(1)).gradients)
