"""Parsed rows, held by column with each distinct cell once."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from bnx.formats.table.spelling import Spelling


class ShortRow(str):
    """The fault of a row that only lacks its last cells."""


class Encoded(NamedTuple):
    codes: NDArray[np.intp]
    """For each row, its place among `values`."""
    values: Sequence[Any]

    @staticmethod
    def of_text(cells: Sequence[Any]) -> "Encoded":
        places: dict[Any, int] = defaultdict(itertools.count().__next__)
        return Encoded(
            np.fromiter(map(places.__getitem__, cells), np.intp, len(cells)), list(places)
        )

    @staticmethod
    def of_objects(cells: Sequence[Any]) -> "Encoded":
        """They may not be hashable, and True would pass for 1."""
        return Encoded(np.arange(len(cells)), cells)

    def rows_of(self, place: int) -> list[int]:
        return np.flatnonzero(self.codes == place).tolist()

    def tolist(self) -> list[Any]:
        return list(map(self.values.__getitem__, self.codes.tolist()))


def as_cell(value: Any) -> Any:
    """A typed value as something hashable: text, a float, or a list or mapping as JSON's bytes."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list | tuple):
        return orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS)
    if value is None or value != value:  # NaN is how a data frame says "missing"
        return ""
    return value if type(value) is float else str(value)


class Rows(NamedTuple):
    lines: Sequence[int]
    columns: dict[str, Encoded]
    """By heading. A typed row has None where it has no cell."""
    faults: dict[int, str]
    """By row, why it could not be read."""
    is_text: bool = False
    arrow: Any = None
    """The rows as Parquet typed them, if they came from there."""
    spellings: Mapping[str, Spelling] = MappingProxyType({})
    is_last: bool = False

    def spelling(self, heading: str) -> Spelling:
        return self.spellings.get(heading, Spelling.LIKELY_POINT)

    def empty(self) -> list[int]:
        """The sound rows with nothing in any cell."""
        rows = np.arange(len(self.lines))
        for codes, values in self.columns.values():
            if not len(rows):
                break
            is_blank = np.array([not str(as_cell(value)).strip() for value in values])
            rows = rows[is_blank[codes[rows]]]
        return [row for row in rows.tolist() if row not in self.faults]
