"""What is known of where an unknown number lies: the state that the method refines."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bnx.errors import LimitError
from bnx.inference.leaves import equations_in
from bnx.inference.problem import Problem
from bnx.model.expression.atoms import has_floor, images, is_spread
from bnx.model.expression.enclosure import Bounds
from bnx.mte.cuts import FAR
from bnx.mte.grid import ROUNDING, Grid, distinct
from bnx.tensor.factor import Array

MAX_ATOMS = 5000
NONE: Array = np.empty(0)


@dataclass(frozen=True)
class Axis:
    edges: Array = field(default_factory=lambda: NONE)
    """Empty for a variable with point masses only."""
    breakpoints: Array = field(default_factory=lambda: NONE)
    """Where its density, or the likelihood of what lies below it, jumps or kinks."""
    log_origins: tuple[float, ...] = ()
    """Points about which wide pieces are logarithmic."""
    counts: Array = field(default_factory=lambda: NONE)
    """The integers that it may take as a count. Among cells, each stands for those nearest it."""
    limits: tuple[float, float] = (-FAR, FAR)
    """Where it must end. A moment's share of what lies beyond is extrapolated."""

    def with_edges(self, more: Array) -> Self:
        """A breakpoint wins over another edge within rounding of it."""
        edges = distinct(np.append(self.edges, np.clip(more, *self.limits)))
        slack = 2 * ROUNDING * np.abs(points := self.breakpoints)
        inside = points[(points + slack >= edges[0]) & (points - slack <= edges[-1])]
        if len(inside):
            near = np.abs(edges[:, None] - inside) <= 2 * ROUNDING * np.abs(inside)
            edges = distinct(np.append(edges[~near.any(1)], inside), 0)
        return replace(self, edges=edges)

    def with_counts(self, more: Array) -> Self:
        return replace(self, counts=np.union1d(self.counts, np.clip(more, 0, 2.0**52).round()))

    @property
    def size(self) -> int:
        return len(self.edges) + len(self.counts)


NumericAxes = dict[int, Axis]


def make_grids(problem: Problem, axes: NumericAxes, order: int) -> dict[str, Grid]:
    """By name. The atoms of an equation follow from those of its parents."""
    network = problem.network
    atoms = problem.points_by_name()
    grids = {}
    spans = {network.names[v]: Bounds(*a.edges[[0, -1]]) for v, a in axes.items() if len(a.edges)}
    for variable, axis in axes.items():
        form = network.numeric_form(variable)
        equations = equations_in(form)
        if any(has_floor(each, spans) and is_spread(each, spans) for each in equations):
            # Jumps that are not among the breakpoints make the error look smaller than it is.
            raise LimitError(f"the density of {problem.name(variable)} may jump at a floor's steps")
        found = (images(each, atoms, MAX_ATOMS, spans) for each in equations)
        own = [each for each in found if each is not None]
        if len(axis.counts) > MAX_ATOMS or len(own) < len(equations):
            raise LimitError(f"{problem.name(variable)} takes over {MAX_ATOMS:,} separate values")
        atoms[form.name] = distinct(np.concatenate([axis.counts, *own]))
        if not len(axis.edges) + len(atoms[form.name]):
            atoms[form.name] = np.zeros(1)  # it is nowhere defined, which its factor will show
        grids[form.name] = Grid(axis.edges, atoms[form.name], axis.log_origins, order)
    return grids
