"""Closing rows that sum up a table, and are no part of its data."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from bnx.formats.table.rows import Rows, as_cell

LABEL = re.compile(
    r"\b(?:(?:grand |sub-?)?tota+l[set]?|sum|summe|gesamt(?:ergebnis)?|average|mean)\b", re.I
)
SUMMARY_ROWS = 3
_ADVICE = "delete it, or move it up if it is data"
UNLABELLED = f"this row is the sum of those above, so it looks like a total; {_ADVICE}"
_ROUNDING = 1e-4  # a sheet sums digits that it does not show


def labelled(rows: Rows, heading: str) -> Iterator[tuple[int, str]]:
    """The closing rows that this column of labels calls a total, each with a message."""
    codes, values = rows.columns[heading]
    for row in reversed(range(len(codes))[-SUMMARY_ROWS:] if rows.is_last else ()):
        label = str(values[codes[row]]).strip()
        if not LABEL.fullmatch(label.removesuffix(":")) or _is_repeated(rows, heading, row):
            return
        yield row, f"{label!r} looks like a summary row; {_ADVICE}"


def ends_in_sum(last: Rows, whole: Iterable[Rows], holds_numbers: Callable[[str], bool]) -> bool:
    """Whether every number of the closing row is the sum of its column, with no telling label."""
    totals, is_full = {}, True
    for heading, (codes, values) in last.columns.items() if len(last.lines) else ():
        if not str(as_cell(values[codes[-1]])).strip():
            is_full = False
        elif holds_numbers(heading):
            numbers = last.numbers(heading)
            totals[heading] = numbers[-1]
            if (numbers > numbers[-1]).any() and not (numbers < 0).any():
                return False  # which spares nearly every file a second reading
        elif _is_repeated(last, heading, -1) or any(labelled(last, heading)):
            return False
    if not totals or np.isnan(list(totals.values())).any():
        return False
    sums, terms = dict.fromkeys(totals, 0.0), Counter[str]()
    for rows in whole:
        for heading in totals:
            numbers = np.nan_to_num(rows.numbers(heading))
            sums[heading] += numbers.sum()
            terms[heading] += int(np.count_nonzero(numbers))
    # 1, 2, 3 is likelier data than a total, unless the row lacks something that data has.
    if max(terms.values()) <= 2 + is_full:
        return False
    return all(abs(sums[key] - 2 * own) <= _ROUNDING * abs(own) for key, own in totals.items())


def _is_repeated(rows: Rows, heading: str, row: int) -> bool:
    codes, _ = rows.columns[heading] if rows.is_text else rows.columns[heading].as_cells()
    return bool(np.count_nonzero(codes == codes[row]) > 1)
