"""A table as JavaBayes gives it, in BIF and XMLBIF 0.2: whole, by keyed rows, and by a default."""

import numpy as np

from bnx.formats.draft import Draft, FormatError, no_such_state, numbers
from bnx.model.names import count
from bnx.tensor.factor import Array


class Entries:
    def __init__(self, draft: Draft, child: str, parents: list[str], at: int) -> None:
        self._child, self._parents, self._at = child, parents, at
        self._rows = np.zeros(draft.shape(child, parents, at))
        states = [draft.states(parent, at) for parent in parents]
        self._places = [{state: place for place, state in enumerate(own)} for own in states]
        self._shape = list(map(len, states))
        self._keyed: set[int] = set()
        self._default: tuple[Array, int] | None = None
        self.origin = np.full(len(self._rows), -1)
        """The offset of the entry that gave each row."""

    def _numbers(self, cells: list[str], needed: int, at: int) -> Array:
        return numbers(self._child, cells, needed, at, "this entry")

    def add_table(self, cells: list[str], at: int) -> None:
        values = self._numbers(cells, self._rows.size, at)
        if (self.origin >= 0).any():
            raise FormatError(at, f"{self._child}: `table` would overwrite the rows before it")
        self._rows[:] = values.reshape(self._rows.shape[1], -1).T  # the child changes slowest
        self.origin[:] = at

    def add_default(self, cells: list[str], at: int) -> None:
        if self._default:
            raise FormatError(at, f"{self._child}: `default` is repeated")
        self._default = self._numbers(cells, self._rows.shape[1], at), at

    def add_row(self, states: list[str], cells: list[str], at: int) -> None:
        child, key = self._child, ", ".join(states)
        values = self._numbers(cells, self._rows.shape[1], at)
        if len(states) != len(self._parents):
            wanted = count(len(self._parents), "state")
            raise FormatError(at, f"{child}: ({key}) should have {wanted}")
        row = 0
        for parent, state, place, size in zip(self._parents, states, self._places, self._shape):
            if state not in place:
                raise FormatError(at, f"{child}: {no_such_state(parent, state, list(place))}")
            row = row * size + place[state]
        if row in self._keyed:
            raise FormatError(at, f"{child}: the row for ({key}) is repeated")
        self._keyed.add(row)
        self._rows[row], self.origin[row] = values, at

    def rows(self) -> Array:
        """JavaBayes fills a missing row with zeros, but here it is a fault."""
        unset = self.origin < 0
        if self._default:
            self._rows[unset], self.origin[unset] = self._default
        elif unset.any():
            key, row = [], int(unset.argmax())
            for place, size in zip(self._places[::-1], self._shape[::-1]):
                row, at = divmod(row, size)
                key.append(list(place)[min(at, len(place) - 1)])  # a state may be repeated
            problem = f"has no row for ({', '.join(key[::-1])})" if key else "is empty"
            raise FormatError(self._at, f"{self._child}: the table {problem}")
        return self._rows
