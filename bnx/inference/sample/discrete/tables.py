"""The tables over a cutset, as a pass over its variables meets them."""

import math
from collections.abc import Container, Iterator, Sequence

import numpy as np

from bnx.inference.sample.discrete.passes import Cavities, Guide, Scores, positive
from bnx.inference.sample.discrete.settings import Cost
from bnx.tensor.drawing import flat_index
from bnx.tensor.factor import Array, Factor
from bnx.tensor.prune import States


class Tables:
    def __init__(self, tables: Sequence[Factor], sizes: Sequence[int]) -> None:
        """Of logarithms, each over two variables or more, in rising order."""
        self._sizes, self._scopes = sizes, [axes for axes, _ in tables]
        self._logs = [logs.ravel() for _, logs in tables]
        self._last = [np.ascontiguousarray(t.reshape(-1, t.shape[-1]).T) for _, t in tables]
        self._plain = [positive(np.exp(t - t.max()), t > -np.inf) for t in self._logs]
        self._members: list[list[tuple[int, int]]] = [[] for _ in sizes]
        """For each variable, the tables that hold it, each with its stride there."""
        for number, (axes, logs) in enumerate(tables):
            for place, variable in enumerate(axes):
                self._members[variable].append((number, math.prod(logs.shape[place + 1 :])))
        self.degrees = list(map(len, self._members))
        states = sum(degree * size for degree, size in zip(self.degrees, sizes))
        self.cost = Cost(1200 * sum(self.degrees), 0.35 * states, 8 * len(tables))
        self.propagation_work = 4e3 * sum(self.degrees) + 3 * sum(map(len, self._logs))

    def propagate(self, cavities: Cavities, guide: Guide) -> Iterator[Array]:
        before: list[list[Array]] = [[np.ones(1)] for _ in self._scopes]
        for members, own in zip(self._members, cavities):
            for (number, stride), cavity in zip(members, own):
                if stride > 1:
                    before[number].append(np.outer(before[number][-1], cavity).ravel())
        after = list(self._plain)
        for variable in reversed(range(len(self._sizes))):
            size, numbers = self._sizes[variable], [n for n, _ in self._members[variable]]
            rows = [after[number].reshape(-1, size) for number in numbers]
            yield np.reshape([before[n].pop() @ own for n, own in zip(numbers, rows)], (-1, size))
            guide[variable] = [
                self._last[number] if stride == 1 else np.log(own.T, order="C")
                for (number, stride), own in zip(self._members[variable], rows)
            ]
            for number, own, cavity in zip(numbers, rows, cavities[variable]):
                after[number] = positive(own @ cavity)

    def ahead(self, guide: Guide, states: States, blind: Container[int]) -> Iterator[Scores]:
        indices: dict[int, States] = {}
        for variable, (members, size, drawn) in enumerate(zip(self._members, self._sizes, states)):
            closed, still_open = [], []
            for (number, stride), logs in zip(members, guide[variable]):
                if stride == 1:
                    closed.append(logs.take(indices[number], 1))
                elif variable not in blind:
                    still_open.append(logs.take(indices[number], 1) if number in indices else logs)
            yield closed, still_open
            for number, stride in members:
                if stride == 1:
                    del indices[number]
                else:
                    indices[number] = indices[number] * size + drawn if number in indices else drawn

    def around(self, states: States, wanted: Container[int]) -> Iterator[list[Array]]:
        indices = {
            number: flat_index(axes, self._sizes, states, states.shape[1])
            for number, axes in enumerate(self._scopes)
            if any(variable in wanted for variable in axes)
        }
        for variable, members in enumerate(self._members):
            if variable not in wanted:
                yield []
                continue
            old = states[variable].copy()
            moves = np.arange(self._sizes[variable])[:, None] - old
            yield [self._logs[n].take(indices[n] + moves * stride) for n, stride in members]
            if (moved := states[variable] - old).any():
                for number, stride in members:
                    indices[number] += moved * stride
