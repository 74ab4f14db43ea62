"""A table that is read once, looked over, and then handed on as if it were still a file."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from bnx.errors import LimitError
from bnx.formats.table import Chunk, TableFile
from bnx.formats.table.rows import Encoded, Rows, as_cell

_TEXT_BYTES = 70  # of a distinct cell, as a Python string


class HeldTable(TableFile):
    def __init__(self, file: TableFile, size: int, memory: float) -> None:
        """It is read in chunks of `size` rows."""
        self.name, self.headings, self.header_line = file.name, file.headings, file.header_line
        self.parts: deque[Rows] = deque()
        held = count = 0
        for chunk in file.chunks(size):
            rows = chunk.rows()
            columns = {key: _compact(own, rows.is_text) for key, own in rows.columns.items()}
            held += sum(own.codes.nbytes + _TEXT_BYTES * len(own.values) for own in columns.values())
            if held > memory:
                fits = f"about {count:,} cases fit in {memory / 1e9:.3g} GB"
                raise LimitError(f"{file.name}: only {fits}; raise --max-memory")
            count += len(rows.lines)
            self.parts.append(rows._replace(columns=columns))

    def close(self) -> None:
        self.parts.clear()

    def chunks(self, size: int) -> Iterator[Chunk]:
        """As they were read, whatever the size. Each is let go as it is handed on."""
        while self.parts:
            rows = self.parts.popleft()
            columns = {
                heading: Encoded(codes.astype(np.intp), values)
                if rows.is_text
                else Encoded.of_objects(Encoded(codes, values).tolist())
                for heading, (codes, values) in rows.columns.items()
            }
            parsed = rows._replace(columns=columns)
            yield Chunk(0, None, is_last=rows.is_last, spellings=rows.spellings, parsed=parsed)


def _compact(cells: Encoded, is_text: bool) -> Encoded:
    if not is_text:  # None is no cell at all, which a key that names no variable may have
        own = Encoded.of_text([None if cell is None else as_cell(cell) for cell in cells.values])
        cells = Encoded(own.codes[cells.codes], own.values)
    return cells._replace(codes=cells.codes.astype(np.min_scalar_type(len(cells.values))))
