"""Steps that maximise a function, whatever the scales of its arguments."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from bnx.tensor.factor import Array

Objective = Callable[[Array], float]


def newton(gradient: Array, curvature: Array) -> Array:
    scales = np.sqrt(np.diag(curvature))
    scales[scales == 0] = 1
    balanced = np.nan_to_num(curvature / np.outer(scales, scales))
    return np.asarray(np.linalg.lstsq(balanced, gradient / scales, rcond=1e-11)[0] / scales)


def line_search(
    objective: Objective, start: Array, before: float, direction: Array
) -> tuple[float, Array]:
    """The best value and point among steps of 2**power. `before` is the value at the start."""
    at = cache(lambda power: objective(start + 2.0**power * direction))
    powers = (*range(0, -12, -2), *range(-12, -200, -12))
    power = next((power for power in powers if at(power) > before), None)
    if power is None:
        return before, start
    for way in (1, -1):
        while abs(power) < 200 and at(power + way) > at(power):
            power += way
    return at(power), start + 2.0**power * direction


def nelder_mead(objective: Objective, start: Array, scale: float) -> Array:
    from scipy.optimize import minimize

    def loss(point: Array) -> float:
        return -objective(start + scale * (point - 1))

    options: Any = {"xatol": 1e-7, "fatol": 1e-4}
    best = minimize(loss, np.ones(len(start)), method="Nelder-Mead", options=options)
    return np.asarray(start + scale * (best.x - 1))
