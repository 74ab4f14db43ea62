"""Rows of cases as CSV, TSV, JSON Lines or Parquet: answers to them, or samples."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import orjson

from bnx.analysis.cases import Encoder, as_objects
from bnx.analysis.cases.scoring import Scorer, Scores
from bnx.analysis.sampling import Columns
from bnx.errors import BnxError
from bnx.formats.formulas import as_text
from bnx.formats.numerals import row_bytes, row_texts
from bnx.model.network import Network

_SEPARATORS = {"csv": ",", "tsv": "\t"}


def _line(cells: Iterable[Any], separator: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=separator, lineterminator="\n").writerow(cells)
    return line.getvalue()


def _inert(cell: Any) -> Any:
    """A kept cell that has its apostrophe already does not get another."""
    return as_text(cell) if isinstance(cell, str) and not cell.startswith("'") else cell


def header(names: Iterable[str], form: str) -> str:
    return _line(map(as_text, names), _SEPARATORS[form]) if form in _SEPARATORS else ""


def _json_lines(objects: Iterable[Any]) -> bytes:
    return b"".join(
        orjson.dumps(each, default=str, option=orjson.OPT_APPEND_NEWLINE) for each in objects
    )


class Flat:
    """Encodes answers with the kept columns first, and each distinct heading once."""

    def __init__(self, form: str, kept: Sequence[str]) -> None:
        self.form, self.kept = form, kept

    def headings(self, scorer: Scorer) -> list[str]:
        own = list(dict.fromkeys(scorer.outputs.headings))
        if clash := [heading for heading in self.kept if heading in own]:
            raise BnxError(f"the kept column {clash[0]!r} has the name of an output column")
        return [*self.kept, *own]

    def __call__(self, scorer: Scorer, scores: Scores) -> Any:
        places = {heading: at for at, heading in enumerate(scorer.outputs.headings)}
        numbers = (
            scores.numbers
            if len(places) == scores.numbers.shape[1]
            else scores.numbers[:, list(places.values())]
        )
        columns, absent = scores.rows.columns, [None] * len(numbers)
        kept: list[Sequence[Any]] = [
            columns[h].tolist() if h in columns else absent for h in self.kept
        ]
        if not scores.rows.is_text:
            kept = [
                [
                    orjson.dumps(c, default=str).decode() if isinstance(c, dict | list) else c
                    for c in cells
                ]
                for cells in kept
            ]
        if self.form == "parquet":
            return self._arrow(scores, kept, numbers, [*self.kept, *places])
        separator = _SEPARATORS[self.form]
        rows = row_bytes(numbers, separator)
        if kept:
            starts = (_line([*map(_inert, cells), ""], separator)[:-1] for cells in zip(*kept))
            rows = [start.encode(errors="replace") + row for start, row in zip(starts, rows)]
        return b"\n".join([*rows, b""])

    def _arrow(
        self, scores: Scores, kept: list[Sequence[Any]], numbers: Any, names: list[str]
    ) -> Any:
        import pyarrow

        typed = scores.rows.arrow
        own = [
            typed[heading]
            if typed is not None
            else pyarrow.array([c if c is None else str(c) for c in cells], pyarrow.string())
            for heading, cells in zip(self.kept, kept)
        ]
        columns = [
            pyarrow.array(column, from_pandas=True) for column in np.ascontiguousarray(numbers.T)
        ]
        return pyarrow.record_batch(own + columns, names)


def _objects(scorer: Scorer, scores: Scores) -> bytes:
    return _json_lines(as_objects(scorer, scores))


def encoder(form: str, kept: Sequence[str]) -> Encoder:
    return _objects if form == "jsonl" else Flat(form, kept)


class _Sink(io.BytesIO):
    """Hands over what was written, while Parquet's offsets go on counting."""

    _handed = 0

    def tell(self) -> int:
        return self._handed + super().tell()

    def take(self) -> bytes:
        data = self.getvalue()
        self._handed += len(data)
        self.seek(0)
        self.truncate()
        return data


def parquet(batches: Iterable[Any], names: Sequence[str]) -> Iterator[bytes]:
    """Record batches as one file. `names` serve if there is none."""
    import pyarrow
    import pyarrow.parquet

    sink, writer, waiting = _Sink(), None, []
    for batch in batches:
        writer = writer or pyarrow.parquet.ParquetWriter(sink, batch.schema, use_dictionary=False)
        waiting.append(batch)
        # A row group's metadata stays in memory to the end, so groups must not be small.
        if sum(each.nbytes for each in waiting) > 1 << 26:
            writer.write_table(pyarrow.Table.from_batches(waiting))
            waiting.clear()
            yield sink.take()
    writer = writer or pyarrow.parquet.ParquetWriter(
        sink, pyarrow.schema((n, pyarrow.null()) for n in names)
    )
    if waiting:
        writer.write_table(pyarrow.Table.from_batches(waiting))
    writer.close()
    yield sink.take()


def samples(
    network: Network, names: Sequence[str], blocks: Iterable[Columns], form: str
) -> Iterator[str | bytes]:
    counts = {
        n
        for n in names
        if not network[n].states and network.numeric_form(network.number[n]).is_count
    }

    def cells(block: Columns, labels: dict[str, Any]) -> list[Any]:
        return [
            labels[n][block[n]]
            if n in labels
            else block[n].astype(np.int64)
            if n in counts
            else block[n]
            for n in names
        ]

    states = {
        name: np.array(network[name].states, object) for name in names if network[name].states
    }
    if form == "parquet":
        import pyarrow

        yield from parquet(
            (pyarrow.record_batch(cells(block, states), list(names)) for block in blocks), names
        )
    elif form == "jsonl":
        for block in blocks:
            yield _json_lines(
                dict(zip(names, row)) for row in zip(*(c.tolist() for c in cells(block, states)))
            )
    else:
        yield header(names, form)
        quoted = {
            n: np.array([header([s], form)[:-1] for s in own], object) for n, own in states.items()
        }
        for block in blocks:
            texts = (
                c.tolist() if c.dtype == object else row_texts(c[:, None])
                for c in cells(block, quoted)
            )
            yield "\n".join(map(_SEPARATORS[form].join, zip(*texts))) + "\n"
