"""Replacing a file whole or not at all, and one of the run's inputs only if the run succeeds."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from bnx.cli.messages import tell
from bnx.errors import BnxError
from bnx.named_files import files_named

# The parameters, of any command, that can name a file to read.
_INPUTS = (
    *("model", "models", "old", "new"),
    *("cases", "data", "checks", "evidence", "statements", "do"),
)


def replace(output: str, chunks: Iterable[bytes]) -> None:
    # click's atomic files are moved into place even when writing fails.
    ctx, path = click.get_current_context(), os.path.realpath(output)
    partial = os.path.join(os.path.dirname(path), f".bnx-{os.urandom(6).hex()}.tmp")
    ctx.meta["partial_files"].append(partial)
    with open(partial, "xb") as file:
        with suppress(FileNotFoundError):
            os.chmod(partial, os.stat(path).st_mode)
        file.writelines(chunks)
    if _is_input(ctx, path):
        ctx.meta["pending_files"][partial] = output
    else:
        os.replace(partial, path)


@contextmanager
def replacing_files(ctx: click.Context) -> Iterator[None]:
    """Around a whole command, since some write their output and then exit with a failure."""
    pending: dict[str, str] = {}  # by temporary file, the input that it is to replace
    partials: list[str] = []
    ctx.meta.update(pending_files=pending, partial_files=partials)
    files_named.set([])
    try:
        yield
    except click.exceptions.Exit as end:
        if end.exit_code:
            reason = "it is an input, and the run failed"
            tell(f"{output} is left as it was: {reason}" for output in pending.values())
        else:
            _move(pending)
        raise
    else:
        _move(pending)
    finally:
        for partial in partials:
            with suppress(OSError):
                os.remove(partial)


def _move(pending: dict[str, str]) -> None:
    for partial, output in pending.items():
        try:
            os.replace(partial, os.path.realpath(output))
        except OSError as error:
            raise BnxError(f"cannot write {output}: {error.strerror}") from None


def _is_input(ctx: click.Context, path: str) -> bool:
    inputs: list[str | Path] = [*files_named.get([])]
    for value in filter(None, map(ctx.params.get, _INPUTS)):
        inputs += [value] if isinstance(value, str) else value
    for each in inputs:
        with suppress(OSError):  # it is a statement, or the output is new
            if os.path.samestat(os.stat(0 if each == "-" else each), os.stat(path)):
                return True
    return False
