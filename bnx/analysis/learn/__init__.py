"""Learning a model from data."""

import codecs
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bnx.analysis.learn.data import read_data
from bnx.analysis.learn.fitting import Learned, Options, Report, fit
from bnx.arguments import public
from bnx.formats import ModelLike, as_yaml, loads
from bnx.formats.table import Cases
from bnx.named_files import Folders
from bnx.tensor.plan import Budget

__all__ = ["Learned", "learn"]


@public
def learn(
    model: ModelLike,
    data: Cases,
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
    budget, (name, source, folder, allow_files) = Budget(max_memory), as_yaml(model, allow_files)
    options = Options(
        prior_weight, tuple(only), tuple(fix), max_iterations, budget, report, folder, allow_files
    )
    network = loads(source, name=name, folder=folder, allow_files=allow_files)
    learned = fit(network, source, read_data(network, data, ignore, max_memory, weight), options)
    return replace(learned, text=_as_saved(learned.text, model))


def _as_saved(text: str, model: ModelLike) -> str:
    """With the file's own line ends and byte order mark."""
    first = b""
    if isinstance(model, str | os.PathLike) and os.path.isfile(model):
        with open(model, "rb") as file:
            first = file.readline(1 << 16)
    mark = "\ufeff" * first.startswith(codecs.BOM_UTF8)
    return mark + (text.replace("\n", "\r\n") if first.endswith(b"\r\n") else text)
