"""A comparison of two models, in the manner of a patch."""

import itertools
import re
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import click

from bnx.analysis.diff import Diff, MoveRow
from bnx.escapes import Styled, escape
from bnx.model.query import STATISTIC
from bnx.render.style import aligned

_MAX_CHANGES = 8  # for one variable
_MAX_MOVES = 20
_COLOURS = {"+": "green", "-": "red", "!": "yellow"}
_VERDICTS = {
    "within": "Within the limits.",
    "exceeded": "Past the limits:",
    "undecided": "Undecided:",
}


def as_text(diff: Diff, colour: bool) -> Iterator[str]:
    for line in map(escape, _lines(diff)):
        if colour and line[:1] in _COLOURS:
            yield Styled(click.style(line, fg=_COLOURS[line[0]]) + "\n")
        else:
            yield line + "\n"


def as_markdown(diff: Diff) -> Iterator[str]:
    """One fenced block, which a code host colours, and in which every name stays text."""
    text = "".join(as_text(diff, colour=False))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    yield f"{fence}diff\n{text}{fence}\n"


def _show(value: Any, digits: int = 6) -> str:
    if value is None:
        return "none"
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def _lines(diff: Diff) -> Iterator[str]:
    yield "Model" if diff.changes else "The model is unchanged."
    for name, group in itertools.groupby(diff.changes, lambda change: change["variable"]):
        changes = list(group)
        for what, old, new in map(itemgetter("what", "old", "new"), changes[:_MAX_CHANGES]):
            what = "" if what == "variable" else f"{what} "
            if old is None or new is None:
                sign, shown = ("+", new) if old is None else ("-", old)
                yield f"{sign} {name}: {what}{_show(shown)}"
            else:
                yield f"! {name}: {what}{_show(old)} -> {_show(new)}"
        if len(changes) > _MAX_CHANGES:
            yield f"! {name}: and {len(changes) - _MAX_CHANGES:,} more; --format json lists them"
    yield ""
    yield "Posteriors" if diff.moves or diff.gone else "No posterior moved."
    yield from (f"- {item}" for item in diff.gone)
    yield from ("! " + line[:-1] for line in aligned(list(map(_cells, diff.moves[:_MAX_MOVES]))))
    if len(diff.moves) > _MAX_MOVES:
        yield f"  and {len(diff.moves) - _MAX_MOVES:,} smaller moves"
    if diff.verdict:
        yield ""
        yield _VERDICTS[diff.verdict]
        yield from (f"  {reason}" for reason in diff.reasons[:_MAX_MOVES])


def _cells(move: MoveRow) -> list[str]:
    old, new = move["old"], move["new"]
    cells = [move["key"], _show(old, 4), "->", _show(new, 4)]
    if move["change"] is None or old is None or new is None:
        return [*cells, "", ""]
    sign = "+" if new > old else "-"
    is_probability = move["ratio"] is not None or not STATISTIC.fullmatch(move["key"])
    factor = f"{'x' if new > old else '/'}{move['ratio']:.3g}" if move["ratio"] else ""
    return [*cells, f"{sign}{move['change']:.2g}{'' if is_probability else ' sd'}", factor]
