"""A model in another format."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module

from bnx.arguments import public
from bnx.errors import BnxError
from bnx.formats import WRITABLE, ModelLike, as_network
from bnx.formats.export import Export
from bnx.formats.losses import losses
from bnx.model.names import listing
from bnx.model.tables import MAX_ROWS
from bnx.tensor.plan import Budget


@dataclass(frozen=True)
class Conversion:
    notes: tuple[str, ...]
    """What had to change, such as names, and what was left out."""
    pieces: Iterator[str] = field(repr=False)
    """The file, made as it is read, so that a large one is never held whole. Use this or `text`."""

    @cached_property
    def text(self) -> str:
        return "".join(self.pieces)


@public
def convert(
    model: ModelLike,
    to: str,
    *,
    bins: int | None = None,
    max_rows: int = MAX_ROWS,
    max_memory: float = Budget().memory,
) -> Conversion:
    """The model in the format `to`. With `bins`, numeric variables get at most that many states."""
    if to not in WRITABLE:
        raise BnxError(f"bnx writes {listing(WRITABLE)}, not {to}")
    model = as_network(model)
    notes: list[str] = []
    unread = model.unread
    if bins is not None:
        from bnx.analysis.binning import discretised

        model, notes = discretised(model, bins, max_memory)
    export = Export(model, max_rows)
    pieces = getattr(import_module(f"bnx.formats.{to}_writer"), f"write_{to}")(export)
    notes += [*export.notes, *losses(model, to)]
    if unread:
        notes.append(f"left out, as bnx does not read them: {', '.join(unread)}")
    return Conversion(tuple(notes), pieces)
