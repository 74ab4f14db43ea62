"""Full tables, streamed a block of rows at a time."""

import itertools
import json
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from bnx.formats.numerals import row_texts
from bnx.model.tables import Cpt
from bnx.render.style import csv_line, pad, width
from bnx.tensor.factor import Array


def _blocks(
    table: Cpt, labels: list[list[str]], numbers: Callable[[Array], Iterable[str]]
) -> Iterator[tuple[str, Iterable[str]]]:
    """For each block, the text that all its rows start with, and the rest of each row."""
    fast = list(map("".join, itertools.product(*labels[table.slow :])))
    for lead, rows in table.blocks():
        start = "".join(states[place] for states, place in zip(labels, lead))
        yield start, map(operator.add, fast, numbers(rows))


def _headings(table: Cpt) -> list[str]:
    return [f"{table.variable.name}={state}" for state in table.variable.states]


def as_csv(table: Cpt) -> Iterator[str]:
    yield csv_line([*table.variable.parents, *_headings(table)]) + "\n"
    labels = [[csv_line([state]) + "," for state in parent.states] for parent in table.parents]
    for start, rows in _blocks(table, labels, row_texts):
        yield start + f"\n{start}".join(rows) + "\n"


def as_json(tables: Iterable[Cpt]) -> Iterator[str]:
    quoted = partial(json.dumps, ensure_ascii=False)

    def numbers(rows: Array) -> Iterable[str]:
        return map('], "p": [{}]}}'.format, row_texts(rows, ", "))

    yield '{"tables": {'
    for number, table in enumerate(tables):
        variable = table.variable
        yield f"{',' * bool(number)}\n  {quoted(variable.name)}: "
        yield f'{{"parents": {quoted(variable.parents)}, '
        yield f'"states": {quoted(variable.states)}, "rows": ['
        labels = [
            [", " * bool(place) + quoted(state) for state in parent.states]
            for place, parent in enumerate(table.parents)
        ]
        for block, (start, rows) in enumerate(_blocks(table, labels, numbers)):
            opening = f'\n    {{"given": [{start}'
            yield "," * bool(block) + opening + f",{opening}".join(rows)
        yield "\n  ]}"
    yield "\n}}\n"


def as_text(tables: Iterable[Cpt]) -> Iterator[str]:
    for number, table in enumerate(tables):
        yield from _one_as_text(table, "\n" * bool(number))


def _one_as_text(table: Cpt, gap: str) -> Iterator[str]:
    columns = [[parent.name, *parent.states] for parent in table.parents]
    columns = [[pad(cell, max(map(width, cells)) + 2) for cell in cells] for cells in columns]
    widths = [max(12, width(heading) + 1) + 1 for heading in _headings(table)]
    headings = "".join(map(pad, _headings(table), widths))
    yield gap + ("".join(cells[0] for cells in columns) + headings).rstrip() + "\n"
    layout = "".join(f"%-{size}.6g" for size in widths[:-1]) + "%.6g"

    def numbers(rows: Array) -> Iterable[str]:
        return map(layout.__mod__, map(tuple, rows.tolist()))

    for start, rows in _blocks(table, [cells[1:] for cells in columns], numbers):
        yield start + f"\n{start}".join(rows) + "\n"
