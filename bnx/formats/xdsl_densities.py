"""GeNIe's two drawn densities, each as a mixture that equals it exactly."""

import itertools
import math
from typing import Any

from bnx.formats.xdsl_syntax import EquationError

_Part = tuple[float, dict[str, Any]]


def steps(numbers: list[float]) -> dict[str, Any]:
    """n + 1 borders, then the height between each two."""
    if len(numbers) < 3 or len(numbers) % 2 == 0:
        raise EquationError("Steps takes n + 1 borders, then n heights")
    borders, heights = _split("Steps", numbers)
    parts: list[_Part] = []
    for (low, high), height in zip(itertools.pairwise(borders), heights):
        parts.append((height * (high - low), {"uniform": {"low": repr(low), "high": repr(high)}}))
    return _mixture("Steps", parts)


def custom_pdf(numbers: list[float]) -> dict[str, Any]:
    """Every x, then the height at each. The line through them is a sum of a triangle for each."""
    if len(numbers) < 4 or len(numbers) % 2:
        raise EquationError("CustomPDF takes two points or more, then a height for each")
    points, heights = _split("CustomPDF", numbers)
    corners = zip([points[0], *points], points, [*points[1:], points[-1]])
    parts: list[_Part] = []
    for (low, mode, high), height in zip(corners, heights):
        triangle = {"low": repr(low), "mode": repr(mode), "high": repr(high)}
        parts.append((height * (high - low) / 2, {"triangular": triangle}))
    return _mixture("CustomPDF", parts)


def _split(function: str, numbers: list[float]) -> tuple[list[float], list[float]]:
    middle = (len(numbers) + 1) // 2
    points, heights = numbers[:middle], numbers[middle:]
    if points != sorted(points):
        raise EquationError(f"the first {middle} numbers of {function} must rise")
    if min(heights) < 0:
        raise EquationError(f"{function} has the negative height {min(heights):g}")
    return points, heights


def _mixture(function: str, parts: list[_Part]) -> dict[str, Any]:
    total = sum(area for area, _ in parts)
    if not 0 < total < math.inf:
        raise EquationError(f"the area under {function} is {total:g}")
    kept = [{"weight": repr(area / total), **form} for area, form in parts if area]
    return {"mixture": kept} if kept[1:] else next(form for area, form in parts if area)
