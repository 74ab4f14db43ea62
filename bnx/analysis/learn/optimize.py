"""Steps uphill on a log likelihood that is known only by its values, at any scale."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from bnx.tensor.factor import Array

Objective = Callable[[Array], float]


def scores(logs: Callable[[Array], Array], at: Array, weights: Array, steps: Array) -> Array:
    """A row for each parameter. Tunes `steps`, in place, to change a typical case by 1e-7."""
    base = logs(at)
    found, noise = np.zeros((len(at), len(base))), 1e-10 * max(1, np.abs(base).mean())
    for which, unit in enumerate(np.eye(len(at))):
        least = 1e-14 * abs(at[which])
        for _ in range(8):
            for step in (steps[which], -steps[which]):
                if np.isfinite(change := logs(at + step * unit) - base).all():
                    break
            change = np.nan_to_num(change, posinf=0, neginf=0)
            size = math.sqrt(weights @ change**2 / weights.sum())
            found[which] = change / ((at[which] + step) - at[which] or step)
            factor = float(np.clip(1e3 * noise / (size or 1e-300), 1e-6, 1e6))
            if 1e-2 < factor < 1e2 or (factor < 1 and steps[which] <= least):
                break
            steps[which] = max(least, steps[which] * factor)
        if not found[which].any():
            steps[which] = 1e-6 * (abs(at[which]) or 1)
    return found


def newton(gradient: Array, curvature: Array) -> Array:
    scales = np.sqrt(np.diag(curvature))
    scales[scales == 0] = 1
    balanced = np.nan_to_num(curvature / np.outer(scales, scales))
    return np.asarray(np.linalg.lstsq(balanced, gradient / scales, rcond=1e-11)[0] / scales)


def advance(objective: Objective, start: Array, direction: Array) -> Array:
    """The best point on a ladder of step lengths."""
    at, before = cache(lambda rung: objective(start + 2.0**rung * direction)), objective(start)
    rung = next(
        (rung for rung in (*range(0, -12, -2), *range(-12, -200, -12)) if at(rung) > before), None
    )
    if rung is None:
        return start
    for way in (1, -1):
        while abs(rung) < 200 and at(rung + way) > at(rung):
            rung += way
    return np.asarray(start + 2.0**rung * direction)


def search(objective: Objective, start: Array, scale: float) -> Array:
    """For a maximum that has no slope to follow."""
    from scipy.optimize import minimize

    def loss(point: Array) -> float:
        return -objective(start + scale * (point - 1))

    options: Any = {"xatol": 1e-7, "fatol": 1e-4}
    best = minimize(loss, np.ones(len(start)), method="Nelder-Mead", options=options)
    return np.asarray(start + scale * (best.x - 1))
