"""Learning a model from data."""

import codecs
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bnx.analysis.learn.data import read_data
from bnx.analysis.learn.fitting import Learned, Options, Report, fit
from bnx.formats import editable
from bnx.named_files import Folders
from bnx.tensor.plan import Budget

__all__ = ["Learned", "learn"]


def learn(
    model: str | os.PathLike[str],
    data: str | os.PathLike[str],
    *,
    prior_weight: float | None = None,
    only: Iterable[str] = (),
    fix: Iterable[str] = (),
    ignore: Sequence[str] = (),
    weight: str | None = None,
    max_iterations: int = 2000,
    max_memory: float = Budget().memory,
    allow_files: Folders = (),
    report: Report = lambda *_: None,
) -> Learned:
    """`report` hears each iteration's number and log likelihood."""
    budget, folder = Budget(max_memory), Path(model).parent
    options = Options(
        prior_weight, tuple(only), tuple(fix), max_iterations, budget, report, folder, allow_files
    )
    network, source = editable(model, allow_files)
    learned = fit(network, source, read_data(network, data, ignore, max_memory, weight), options)
    return replace(learned, text=_as_saved(learned.text, model))


def _as_saved(text: str, model: str | os.PathLike[str]) -> str:
    """With the file's own line ends and byte order mark."""
    first = b""
    if os.path.isfile(model):
        with open(model, "rb") as file:
            first = file.readline(1 << 16)
    mark = "\ufeff" * first.startswith(codecs.BOM_UTF8)
    return mark + (text.replace("\n", "\r\n") if first.endswith(b"\r\n") else text)
