"""Parquet, in batches."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow
import pyarrow.parquet

from bnx.errors import BnxError
from bnx.formats.table.rows import Rows
from bnx.formats.table.typed import encode

_BUFFER = 1 << 18


class Parquet:
    def __init__(self, name: str, file: BinaryIO) -> None:
        self._name, self._done = name, 0
        try:
            self._file = pyarrow.parquet.ParquetFile(file, buffer_size=_BUFFER, pre_buffer=False)
        except (pyarrow.ArrowException, OSError) as error:
            raise BnxError(f"{name}: the Parquet file is damaged: {error}") from None
        self.headings: list[str] = self._file.schema_arrow.names
        self.text_headings = [f.name for f in self._file.schema_arrow if "string" in str(f.type)]

    @property
    def progress(self) -> float:
        return float(self._done / max(self._file.metadata.num_rows, 1))

    def batches(self, size: int) -> Iterator[tuple[int, Any]]:
        """Each with the number of its first row."""
        try:
            for batch in self._file.iter_batches(size, use_threads=False):
                yield self._done + 1, batch
                self._done += len(batch)
        except (pyarrow.ArrowException, OSError) as error:
            raise BnxError(f"{self._name}: the Parquet file is damaged: {error}") from None


def parse(batch: Any, first: int) -> Rows:
    columns = {name: encode(batch[name]) for name in batch.schema.names}
    return Rows(range(first, first + len(batch)), columns, {}, arrow=batch)
