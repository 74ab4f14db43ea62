"""The E step: posteriors over what each case leaves out, on the batched engine.

Variables that every case observes cut the network into groups that are summed apart.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnx.analysis.learn.data import Data
from bnx.analysis.learn.likelihood import Likelihood
from bnx.errors import LimitError
from bnx.inference.exact.whole import add_forms
from bnx.model.forms.base import Form, RowsForm
from bnx.model.layout import Layout
from bnx.model.log_prob import LogProb
from bnx.model.network import Network
from bnx.model.partition import Partition
from bnx.mte.roots import Indices
from bnx.tensor.batch import Batch
from bnx.tensor.factor import Array, FactorGraph
from bnx.tensor.plan import Budget
from bnx.tensor.step import Tensor
from bnx.tensor.wide import Wide


def _factor(found: LogProb) -> tuple[Tensor, Array]:
    """A family's likelihood, with the cases last, and the logarithm of each case's unit."""
    leading = found.leading(tuple(range(found.log.ndim - 1)))
    top = np.maximum(leading.reshape(-1, leading.shape[-1]).max(0), -1e300)
    if leading is not found.log and (leading != found.log).any():
        return Wide.from_logs(np.ones(()), found.log - top, found.densities), top
    # Never quite 0 unless impossible, so that a poor start still shows the way.
    return np.exp(np.maximum(leading - top, -300)) * (leading > -np.inf), top


class Expected(NamedTuple):
    log_likelihood: float
    impossible: int | None
    """The first case that has probability 0."""
    counts: dict[int, Array]
    """For a form with rows, the expected count of each entry."""
    weights: dict[int, Array]
    """For a family, the expected count at each place of its `logs`."""


class Group:
    def __init__(
        self,
        network: Network,
        members: Sequence[int],
        data: Data,
        certain: Collection[int],
        by_case: Collection[int],
        budget: Budget,
    ) -> None:
        """The forms of the variables in `by_case` are evaluated case by case, not decomposed."""
        self._network, self._budget = network, budget
        self._plain = [v for v in members if v not in by_case]
        around = dict.fromkeys(v for member in members for v in (*network.parents[member], member))
        self._cases, self._repeats = _distinct(data, around, [data.serves[v] for v in members])
        self.families = [
            Likelihood(network, v, data, certain, self._cases) for v in members if v in by_case
        ]
        if 40 * sum(math.prod(family.shape) for family in self.families) > budget.memory:
            name = network.names[
                max(self.families, key=lambda family: math.prod(family.shape)).variable
            ]
            raise LimitError(f"{name} has too many parents with missing cells; raise --max-memory")
        axes = {v for member in self._plain for v in (*network.parents[member], member)}
        axes = axes.union(*(family.axes for family in self.families))
        self._evidence = {v: data.states[v] for v in sorted(axes) if data.states[v].codes.any()}
        self._codes = [own.codes[self._cases] for own in self._evidence.values()]
        layout, _ = self._layout({v: network.variables[v].form for v in self._plain})
        self._batch = Batch(
            layout.graph, [*zip(self._evidence), *(f.axes for f in self.families)], budget
        )

    def _layout(self, forms: Mapping[int, Any]) -> tuple[Layout, Any]:
        layout = Layout(
            FactorGraph(self._network.sizes, {}, merge=False), self._network.number, self._budget
        )
        return layout, add_forms(layout, ((variable, forms[variable]) for variable in self._plain))

    def expect(self, forms: Mapping[int, Form]) -> Expected:
        batch, (layout, added) = self._batch, self._layout(forms)
        batch.replace_values(layout.graph)
        with_rows = {v: form for v in self._plain if isinstance(form := forms[v], RowsForm)}
        gradients = {
            node: np.zeros(()) for v in with_rows for node in added[v].nodes(batch.arrangement)
        }
        factors = [_factor(family.log_prob(forms[family.variable])) for family in self.families]
        weights = [np.empty(family.shape) for family in self.families]
        totals = sum((top for _, top in factors), np.zeros(len(self._cases)))
        first = len(self._evidence)
        for start in range(0, len(self._cases), batch.width):
            block = slice(start, start + batch.width)
            varying = [
                own.weights.take(codes[block], 1)
                for own, codes in zip(self._evidence.values(), self._codes)
            ]
            varying += [factor[..., block] for factor, _ in factors]
            repeats = self._repeats[block]
            sums = batch.run(varying, len(repeats), range(first, len(varying)), gradients, repeats)
            totals[block] += sums.log_totals
            gradients = {node: total + sums.gradients[node] for node, total in gradients.items()}
            for place, own in enumerate(weights, first):
                own[..., block] = sums.joints[place]
        counts = {
            v: form.rows
            * form.pull_back(layout, v, added[v].gradients(batch.arrangement, gradients))
            for v, form in with_rows.items()
        }
        impossible = self._cases[totals == -np.inf]
        by_family = {
            family.variable: own * family.serves for family, own in zip(self.families, weights)
        }
        return Expected(
            float(totals @ self._repeats),
            int(impossible.min()) if len(impossible) else None,
            counts,
            by_family,
        )


def _distinct(
    data: Data, variables: Collection[int], flags: Sequence[Any]
) -> tuple[Indices, Array]:
    """One case for each distinct view of these variables, and how often it occurs."""
    if not data.numbers.keys().isdisjoint(variables):
        return np.arange(len(data.lines)), np.ones(len(data.lines))
    keys = np.zeros(len(data.lines), np.int64)
    for codes in (
        *(data.states[v].codes for v in variables),
        *(own for own in flags if not own.all()),
    ):
        if keys.max() > 1 << 40:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * (int(codes.max()) + 1) + codes
    _, first, repeats = np.unique(keys, return_index=True, return_counts=True)
    return first, repeats.astype(float)


def make_groups(
    network: Network, data: Data, varied: Collection[int], budget: Budget
) -> list[Group]:
    """`varied` names the variables whose expressions are to be fitted."""
    certain = {variable for variable, own in data.states.items() if (own.state >= 0).all()}
    observed = [v for v, own in data.states.items() if own.codes.any()]
    observed += [v for v in data.numbers if data.serves[v].any()]
    relevant = network.ancestors(observed) - {v for v in data.numbers if not data.serves[v].any()}
    by_case = {
        v
        for v in relevant
        if v in varied or not all(network.sizes[u] for u in (*network.parents[v], v))
    }
    parts = Partition()
    for variable in relevant:
        for parent in network.parents[variable]:
            if parent in data.states and parent not in certain:
                parts.join(parent, variable)
    members = defaultdict(list)
    for variable in (v for v in network.order if v in relevant):
        members[parts.find(variable)].append(variable)
    return [Group(network, own, data, certain, by_case, budget) for own in members.values()]
