"""Which files a model may name. Otherwise a pull request's model could print secrets in CI."""

import os
from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated

from bnx.errors import BnxError

Folders = Annotated[
    str | os.PathLike[str] | Sequence[str | os.PathLike[str]], "a folder, or a list of folders"
]

files_named: ContextVar[list[Path]] = ContextVar("files_named")
"""If a caller sets it, the files that models read are added, even by a model that fails to load."""


def as_folders(folders: Folders) -> list[str | os.PathLike[str]]:
    return [folders] if isinstance(folders, str | os.PathLike) else list(folders)


def named_file(name: str, folder: Path, allow_files: Folders) -> Path:
    """The path of the file that a model in `folder` calls `name`, if the model may read it."""
    if "\0" in name:
        raise BnxError(f"the path {name!r} holds a NUL, which no file's name can")
    path = folder / name
    more = as_folders(allow_files)
    # A model read from /dev/stdin has no folder of its own.
    own = [] if folder == Path("/dev") else [folder]
    try:
        # Only a strict search is sure to have followed every link.
        real, problem = Path(os.path.realpath(path, strict=True)), None
    except OSError as error:
        real, problem = Path(os.path.realpath(path)), error.strerror
    # This comes first, so that no message tells whether a file outside exists.
    if not any(real.is_relative_to(os.path.realpath(root)) for root in (*own, *more, os.curdir)):
        raise BnxError(
            f"{path} leads outside the model's folder and the working folder; "
            "to read it, name its folder with --allow-files"
        )
    if problem:
        raise BnxError(f"{path}: {problem}")
    if not real.is_file():
        kind = "a folder" if real.is_dir() else "a pipe or a device"
        raise BnxError(f"{path} is {kind}; a model can name only an ordinary file")
    files_named.get([]).append(real)
    return path
