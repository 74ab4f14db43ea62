"""Densities as small pictures."""

import numpy as np

from bnx.inference.marginal import Marginal
from bnx.render.digits import is_count_range
from bnx.tensor.factor import Array

_BLOCKS = " ▁▂▃▄▅▆▇█"


def columns_picture(heights: Array, rows: int) -> list[str]:
    eighths = np.round(np.maximum(heights, 0) / (heights.max() or 1) * 8 * rows).astype(int)
    levels = ((eighths - 8 * row).clip(0, 8) for row in reversed(range(rows)))
    return ["".join(_BLOCKS[level] for level in line) for line in levels]


@np.errstate(all="ignore")  # as in inference: a tail may divide by an sd of 0
def sparkline(marginal: Marginal, columns: int) -> tuple[float, str, float]:
    """The middle 99% as one line of blocks, between its two ends."""
    low, high = marginal.quantiles([0.005, 0.995])
    if low == high:
        return low, "█", high
    edges = np.linspace(low, high, columns + 1)
    if is_count_range(low, high) and {low, high} <= set(marginal.atoms.tolist()):
        step = np.ceil((high - low + 1) / columns)  # counts get whole columns
        edges = np.arange(low - 0.5, high + step, step)
    edges[0] = np.nextafter(edges[0], -np.inf)
    return low, columns_picture(np.diff(marginal.tail(edges, False)), 1)[0], high
