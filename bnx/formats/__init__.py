"""Reading models from files. Every reader makes the same kind of document, checked in one place."""

import os
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from bnx.formats.source import Source, read_text
from bnx.model.build import build
from bnx.model.network import Network
from bnx.model.reading import Sheet
from bnx.named_files import Folders, named_file


class Format(NamedTuple):
    """`NAME.py` has `read_NAME`, which fills a `Draft`; `NAME_writer.py` has `write_NAME`."""

    extensions: tuple[str, ...]
    opening: str
    """A pattern for how such a file starts. An extension can lie, and standard input has none."""
    is_writable: bool = True


_C_COMMENTS = r"(?:\s|//.*|/\*(?s:.*?)\*/)*+"

# The first whose opening matches is read.
FORMATS = {
    "bif": Format((".bif",), _C_COMMENTS + r'(?:network|variable)\b\s*+(?:"[^"]*"\s*|[^:{"]*)\{'),
    "xdsl": Format((".xdsl",), r"\s*+(?:<[?!](?s:.*?))?<smile\b"),
    "xmlbif": Format((".xmlbif", ".bifxml", ".xml"), r"\s*+<(?!<)"),
    "net": Format(
        (".net", ".oobn"),
        r"(?:\s|%.*)*+(?:net|(?:class|(?:discrete |continuous )?node)\s+\w+)(?:\s|%.*)*+\{",
    ),
    "dne": Format((".dne", ".dnet"), _C_COMMENTS + r"bnet\s+\w+\s*\{", is_writable=False),
    "uai": Format((".uai",), r"(?:\s|#.*)*+(?:BAYES|MARKOV)\s+[0-9#]", is_writable=False),
    "yaml": Format((".yaml", ".yml"), r"""(?s:.*?)\bvariables["']?\s*:"""),
}
WRITABLE = [name for name, each in FORMATS.items() if each.is_writable]


def format_of(path: str) -> str | None:
    """The format that a file's extension names."""
    path = path.lower().removesuffix(".gz")
    return next((name for name, each in FORMATS.items() if path.endswith(each.extensions)), None)


def load(path: str | os.PathLike[str], *, allow_files: Folders = ()) -> Network:
    """The model in a file of any of the `FORMATS`, gzipped or not; `-` is standard input.

    Files that it names must lie under its folder, the working folder or one of `allow_files`.
    """
    name, text = read_text(path)
    return loads(text, name=name, folder=Path(path).parent, allow_files=allow_files)


def loads(
    text: str,
    *,
    name: str = "<text>",
    folder: str | os.PathLike[str] = ".",
    allow_files: Folders = (),
) -> Network:
    """The model in `text`. Messages call it `name`, and its paths start from `folder`."""
    return build_source(parse(name, text), Path(folder), allow_files)


def editable(path: str | os.PathLike[str], allow_files: Folders = ()) -> tuple[Network, str]:
    """The model and its YAML text: the file's own, or else what converting it gives."""
    name, text = read_text(path)
    if _format(name, text) != "yaml":
        from bnx.formats.yaml_writer import yaml_text

        text = "".join(yaml_text(loads(text, name=name), {}))
    return loads(text, name=name, folder=Path(path).parent, allow_files=allow_files), text


def build_source(source: Source, folder: Path, allow_files: Folders = ()) -> Network:
    def read_sheet(path: str, headings: Sequence[str]) -> Sheet:
        from bnx.formats.sheet import read_sheet

        return read_sheet(named_file(path, folder, allow_files), headings)

    malformed = {path[1] for path, *_ in source.problems if path[:1] == ("variables",) and path[1:]}
    built = build(source.document, read_sheet, malformed) if source.document else []
    if isinstance(built, Network) and not source.problems:
        built.notes, built.unread = source.notes, source.unread
        return built
    raise source.error(built if isinstance(built, list) else [])


def _format(name: str, text: str) -> str:
    fits = (key for key, each in FORMATS.items() if re.match(each.opening, text, re.I))
    # A file whose opening is damaged goes to the reader that can best say what is wrong.
    return next(fits, None) or format_of(name) or "yaml"


def parse(name: str, text: str) -> Source:
    form = _format(name, text)
    if form == "yaml":
        from bnx.formats.native import read_native

        return read_native(name, text)
    from bnx.formats.draft import Draft

    draft = Draft(name, text)
    with draft.stage():
        getattr(import_module(f"{__name__}.{form}"), f"read_{form}")(draft, text)
    return draft.source()
