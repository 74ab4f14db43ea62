"""How a column spells its numbers.

Most numerals speak for themselves: 0.5, 950,5 and 1.200,5 can each be read only one way. Only those
such as 1,200 and 1.200 are in doubt, and the rest of their column decides them.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any

from bnx.model.numbers import to_numbers
from bnx.tensor.factor import Array

AMBIGUOUS = re.compile(r"[.,][0-9]{3}(?![0-9])")
"""Text without a match holds no numeral that is in doubt."""

_SPACES = " \u00a0\u202f'\u2019"  # what else may part thousands
_NUMERAL = re.compile(
    rf"[0-9]+(?:[{_SPACES}][0-9]{{3}}(?![0-9]))*(?:[.,][0-9]+)*(?:[eE][-+]?[0-9]+)?|,[0-9]+"
)
_GROUPED = re.compile(rf"[1-9][0-9]{{0,2}}([.,{_SPACES}])[0-9]{{3}}(\1[0-9]{{3}})*([.,][0-9]+)?")
_DECIMAL = re.compile(r"[0-9]*([.,])[0-9]+(?:[eE][-+]?[0-9]+)?")
_TWO_POINTS = re.compile(r"\.[0-9]{3}\.[0-9]")
_OTHER = {".": ",", ",": "."}
_EITHER = "?"


class DoubtError(ValueError):
    """A numeral could be read in two ways."""


def _decimal_mark(numeral: str) -> str:
    """The one that the numeral shows; `_EITHER` if it is in doubt, and "" if it shows none."""
    if (grouped := _GROUPED.fullmatch(numeral)) and grouped[1] != (grouped[3] or " ")[0]:
        thousands, more, decimals = grouped.groups()
        if decimals or thousands in _SPACES:
            return (decimals or "")[:1]
        return _OTHER[thousands] if more else _EITHER
    return decimal[1] if (decimal := _DECIMAL.fullmatch(numeral)) else ""


def _is_plain(text: str) -> bool:
    """Whether a point is the only mark in its numerals. Quicker than finding them."""
    return not any(mark in text for mark in f",\u2212{_SPACES}") and not _TWO_POINTS.search(text)


def is_ambiguous(cell: str) -> bool:
    return bool(AMBIGUOUS.search(cell)) and _EITHER in map(_decimal_mark, _NUMERAL.findall(cell))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Those that the cells show beyond doubt."""
    text = "\n".join(cells)
    if _is_plain(text):  # then only a point can show, and the first will do
        numerals = (match[0] for match in _NUMERAL.finditer(text if "." in text else ""))
        return {"."} if "." in map(_decimal_mark, numerals) else set()
    return set(map(_decimal_mark, _NUMERAL.findall(text))) & _OTHER.keys()


class Spelling(Enum):
    """What the marks in 1.200 and in 1,200 stand for: decimals, thousands, or None if unknown."""

    POINT = ".", ""
    COMMA = "", "."
    LIKELY_POINT = ".", None
    UNKNOWN = None, None

    @staticmethod
    def of(marks: set[str], suggests_commas: bool) -> "Spelling":
        """`suggests_commas` if the file has semicolons, or decimal commas in another column."""
        if len(marks) == 1:
            return Spelling.POINT if "." in marks else Spelling.COMMA
        return Spelling.UNKNOWN if marks or suggests_commas else Spelling.LIKELY_POINT

    def numbers(self, cells: Sequence[Any]) -> Array:
        """NaN for a cell that is not one number, or is in doubt."""

        def plain(cell: str) -> str:
            with suppress(DoubtError):
                return self.plain(cell)
            return ""

        text = "\n".join(cell for cell in cells if isinstance(cell, str))
        is_plain = (self.value[0] == "." or not AMBIGUOUS.search(text)) and _is_plain(text)
        respell = str if is_plain else plain
        return to_numbers([respell(c) if isinstance(c, str) else repr(c) for c in cells])

    def plain(self, cell: str) -> str:
        """With each numeral as Python writes it."""

        def respelled(match: re.Match[str]) -> str:
            numeral, mark = match[0], _decimal_mark(match[0])
            if mark == _EITHER:
                own = numeral[-4]
                if (meaning := self.value[own == ","]) is None:
                    raise DoubtError(
                        f"the {own!r} in {cell!r} could mark decimals or thousands; write "
                        f"{numeral.replace(own, '')} or {numeral.replace(own, '.')}0"
                    )
                return numeral.replace(own, meaning)
            if not mark and not _GROUPED.fullmatch(numeral.replace(",", "?").replace(".", "?")):
                return numeral
            dropped = _SPACES + _OTHER.get(mark, "")
            return numeral.translate(str.maketrans("", "", dropped)).replace(",", ".")

        return _NUMERAL.sub(respelled, cell.replace("\u2212", "-"))
