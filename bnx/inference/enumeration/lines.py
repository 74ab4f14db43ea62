"""Means and log-odds that are linear in numeric parents, tabulated by the discrete ones."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bnx.model.expression import Expression
from bnx.model.expression.analysis import linear, uses
from bnx.model.forms.numeric import EVERYWHERE, Parametric
from bnx.model.layout import Given, Mask
from bnx.model.network import Network
from bnx.mte.roots import Indices
from bnx.tensor.factor import Array

_MAX_CONFIGURATIONS = 100_000


class Lines(NamedTuple):
    """Each array is (configurations, lines). A normal has two lines: its mean and its sd."""

    strides: dict[str, int]
    constants: Array
    slopes: dict[str, Array]

    def configuration(self, given: Given, rows: Indices | slice = slice(None)) -> Indices:
        terms = (given[name][rows] * stride for name, stride in self.strides.items())
        return sum(terms, np.zeros(1, np.intp))


@np.errstate(all="ignore")
def normal_lines(network: Network, variable: int) -> Lines | None:
    """If it is normal on every branch, with a spread above 0 that no number moves."""
    form, (strides, grid, numeric) = network.numeric_form(variable), _grid(network, variable)
    for leaf in form.leaves:
        if not (
            isinstance(leaf, Parametric) and leaf.family.is_normal and leaf.range == EVERYWHERE
        ):
            return None
        if uses(leaf.parameters["sd"], numeric):
            return None
    if grid is None:
        return None
    parameters = [(own.applies(grid), own.leaf.parameters) for own in form.branches]
    cases = ((here, [own["mean"], own["sd"]]) for here, own in parameters)
    lines = _tabulated(strides, grid, numeric, cases, 2)
    return lines if lines and (lines.constants[:, 1] > 0).all() else None


@np.errstate(all="ignore")
def score_lines(network: Network, variable: int) -> Lines | None:
    """If it has a numeric parent, and is a logistic whatever its discrete ones are."""
    if all(network.sizes[parent] for parent in network.parents[variable]):
        return None
    strides, grid, numeric = _grid(network, variable)
    if grid is None:
        return None
    cases = ((here, own.scores) for here, own in network.discrete_form(variable).by_case(grid))
    return _tabulated(strides, grid, numeric, cases, network.sizes[variable])


def _grid(network: Network, variable: int) -> tuple[dict[str, int], Given | None, list[str]]:
    """The discrete parents' strides; their configurations, unless too many; the other parents."""
    sizes = {network.names[parent]: network.sizes[parent] for parent in network.parents[variable]}
    strides, count = {}, 1
    for name in filter(sizes.get, sizes):
        strides[name], count = count, count * sizes[name]
    numeric = [name for name in sizes if not sizes[name]]
    if count > _MAX_CONFIGURATIONS:
        return strides, None, numeric
    return strides, {n: np.arange(count) // own % sizes[n] for n, own in strides.items()}, numeric


def _tabulated(
    strides: dict[str, int],
    grid: Given,
    numeric: Sequence[str],
    cases: Iterable[tuple[Mask, Sequence[Expression] | None]],
    width: int,
) -> Lines | None:
    shape = max(map(len, grid.values()), default=1), width
    constants, slopes = np.full(shape, math.nan), {name: np.zeros(shape) for name in numeric}
    for here, expressions in cases:
        if expressions is None:
            return None
        for place, expression in enumerate(expressions):
            if (line := linear(expression, numeric, grid)) is None:
                return None
            np.copyto(constants[:, place], line.constant, where=here)
            for name, slope in line.slopes.items():
                np.copyto(slopes[name][:, place], slope, where=here)
    is_defined = all(np.isfinite(own).all() for own in (constants, *slopes.values()))
    return Lines(strides, constants, slopes) if is_defined else None
