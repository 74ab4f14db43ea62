"""The E step: posteriors over what each case leaves out, on the batched engine.

Variables that every case observes cut the network into groups that are summed apart.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, cast

import numpy as np

from bnx.analysis.learn.data import Data
from bnx.analysis.learn.likelihood import Likelihood
from bnx.errors import LimitError
from bnx.inference.exact.compiled import CompiledQuery
from bnx.inference.problem import Problem
from bnx.model.forms.base import Form, RowsForm
from bnx.model.layout import Mask
from bnx.model.network import Network
from bnx.model.partition import Partition
from bnx.model.query import Query
from bnx.mte.roots import Indices
from bnx.tensor.batch import Batch
from bnx.tensor.factor import Array
from bnx.tensor.plan import Budget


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
        self._problem = Problem(network, [], Query([], []), budget)
        self._plain = [v for v in members if v not in by_case]
        families = ((*network.parents[v], v) for v in members)
        self._around = list(dict.fromkeys(chain.from_iterable(families)))
        serves = [data.serves[v] for v in members]
        self._cases, self._repeats = _distinct(data, self._around, serves)
        self.families = [
            Likelihood(network, v, data, certain, self._cases) for v in members if v in by_case
        ]
        if 40 * sum(math.prod(family.shape) for family in self.families) > budget.memory:
            largest = max(self.families, key=lambda family: math.prod(family.shape))
            name = network.names[largest.variable]
            raise LimitError(f"{name} has too many parents with missing cells; raise --max-memory")
        seen = {v for member in self._plain for v in (*network.parents[member], member)}
        seen = seen.union(*(family.axes for family in self.families))
        evidence = {v: data.states[v] for v in sorted(seen) if data.states[v].codes.any()}
        query = self._query()
        scopes = [*(family.axes for family in self.families), *zip(evidence)]
        varying = [query.layout.free(network.names[v] for v in own) for own in scopes]
        count = len(self._cases)
        self._batch = Batch(query.graph, varying, budget, len(self.families), True, count)
        rows = self._batch.rows[len(self.families) :]
        self._evidence = [(at, own.weights, own.codes) for at, own in zip(rows, evidence.values())]

    def _query(self, forms: Mapping[int, Form] | None = None) -> CompiledQuery:
        query = CompiledQuery(self._problem, has_gradients=True, among=self._around)
        return query.add(self._plain, forms)

    def expect(self, forms: Mapping[int, Form]) -> Expected:
        batch, query = self._batch, self._query(forms)
        batch.bind(query.graph)
        found = [family.log_prob(forms[family.variable]) for family in self.families]
        weights = [np.empty(family.shape) for family in self.families]
        totals, gradient = np.empty(len(self._cases)), np.zeros(())
        for some, block in batch.blocks(self._evidence, self._cases):
            for factor, (logs, densities) in enumerate(found):
                if np.ndim(densities):
                    densities = np.broadcast_to(densities, logs.shape)[..., some]
                block.set_logs(factor, logs[..., some], densities)
            sums = batch.run(block, repeats := self._repeats[some])
            totals[some], gradient = sums.log_totals, gradient + sums.gradient
            for rows, whole in zip(batch.rows, weights):
                whole[..., some] = (sums.joints[rows] * repeats).reshape(*whole.shape[:-1], -1)
        gradients = sums._replace(gradient=gradient).gradients
        by_row = query.row_gradients(batch.arrangement.places, gradients)
        impossible = self._cases[totals == -np.inf]
        return Expected(
            float(totals @ self._repeats),
            int(impossible.min()) if len(impossible) else None,
            {v: cast(RowsForm, forms[v]).rows * own for v, own in by_row.items()},
            {family.variable: own * family.serves for family, own in zip(self.families, weights)},
        )


def _distinct(data: Data, variables: list[int], flags: list[Mask]) -> tuple[Indices, Array]:
    """One case for each distinct view of these variables, and how often it occurs."""
    if not data.numbers.keys().isdisjoint(variables):
        return np.arange(len(data.lines)), data.weights
    keys = np.zeros(len(data.lines), np.int64)
    columns = [data.states[v].codes for v in variables] + [own for own in flags if not own.all()]
    for codes in columns:
        if keys.max() > 1 << 40:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * (int(codes.max()) + 1) + codes
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    order = first.argsort()  # the codes, unlike the sum, may depend on where chunks ended
    return first[order], np.bincount(places, data.weights)[order]


def make_groups(network: Network, data: Data, varied: set[int], budget: Budget) -> list[Group]:
    """`varied` names the variables whose expressions are to be fitted."""
    certain = {variable for variable, own in data.states.items() if (own.state >= 0).all()}
    observed = [v for v, own in data.states.items() if own.codes.any()]
    observed += [v for v in data.numbers if data.serves[v].any()]
    relevant = network.ancestors(observed) - {v for v in data.numbers if not data.serves[v].any()}
    by_case = {v for v in relevant if not data.numbers.keys().isdisjoint((*network.parents[v], v))}
    by_case.update(varied)
    parts = Partition()
    for variable in relevant:
        for parent in network.parents[variable]:
            if parent in data.states and parent not in certain:
                parts.join(parent, variable)
    members = defaultdict(list)
    for variable in (v for v in network.order if v in relevant):
        members[parts.find(variable)].append(variable)
    return [Group(network, own, data, certain, by_case, budget) for own in members.values()]
