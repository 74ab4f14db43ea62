"""A posterior held as masses on a grid."""

import math

import numpy as np

from bnx.inference.marginal import Marginal
from bnx.inference.moments import Moments
from bnx.inference.mte.axis import Axis
from bnx.mte.grid import Grid
from bnx.mte.univariate import tail_sums
from bnx.tensor.factor import Array


class Piecewise(Marginal):
    def __init__(self, grid: Grid, masses: Array, axis: Axis, moments: Moments) -> None:
        self.kinks = np.intersect1d(axis.breakpoints, grid.edges)
        masses = masses / masses.sum()
        self.grid, self._heights = grid, grid.by_piece(masses) / grid.rule.weights
        held = masses[grid.spread :] > 0
        self.atoms, self.atom_masses = grid.atoms[held], masses[grid.spread :][held]
        self._sums = tail_sums(grid.by_piece(masses).sum(1)), tail_sums(self.atom_masses)
        is_fine = grid.pieces and grid.order > 1
        sides = [side for side in (0, 1) if is_fine and grid.edges[-side] in axis.limits]

        def integral(terms: Array) -> float:
            signs = np.sign(terms[[0, grid.spread - 1]])
            beyond = (signs[side] * grid.continuations(terms, side, True)[1] for side in sides)
            return float(terms.sum() + sum(beyond))

        centre = grid.points[masses.argmax()]
        mean = centre + integral(masses * (grid.points - centre))
        variance = integral(masses * (grid.points - mean) * (grid.points - mean))
        if grid.order == 1:  # a cell's mass is spread over it
            variance += float(masses[: grid.spread] @ np.diff(grid.edges) ** 2) / 12
        known = (math.isfinite(mean), 0 <= variance < math.inf)[: moments.known]
        self.is_sound = all(known)
        """False if the grid is so poor that a moment overflows, or the variance is negative."""
        self.mean, self.sd = moments.reported(float(mean), math.sqrt(abs(variance)))

    def tail(self, x: Array, upper: bool) -> Array:
        grid, (pieces, atoms) = self.grid, self._sums
        total = atoms[upper][np.searchsorted(self.atoms, x, "right")]
        if grid.pieces:
            piece = grid.piece_at(x)
            local, heights = grid.local(piece, x), self._heights[piece]
            shares = grid.rule.basis_integral(-local if upper else local)
            inside = (shares * heights[:, :: -1 if upper else 1]).sum(1)
            total = total + pieces[upper][piece + upper] + inside
        return total

    def density(self, x: Array) -> Array:
        """Of the part that is not point masses."""
        grid = self.grid
        piece = grid.piece_at(x)
        local = grid.local(piece, x)
        heights = (grid.rule.basis(local) * self._heights[piece]).sum(-1)
        is_inside = (x >= grid.edges[0]) & (x <= grid.edges[-1])
        return np.where(is_inside, heights / grid.stretch(piece, local, x), 0)

    def interpolation_error(self, x: Array) -> Array:
        """How far interpolation may move P(X ≤ x). Two orders can agree at a point by chance."""
        grid = self.grid
        if not grid.pieces:
            return np.zeros(len(x))
        is_inside = (x > grid.edges[0]) & (x < grid.edges[-1])
        roughness = grid.rule.roughness(self._heights[grid.piece_at(x)]) / grid.order
        return np.where(is_inside & ~np.isin(x, (*grid.edges, *self.atoms)), roughness, 0)

    def distance(self, other: Marginal) -> float:
        """The total variation between the densities."""
        x, weights = self.grid.nodes.ravel(), self.grid.weights.ravel()
        return float(weights @ np.abs(self.density(x) - other.density(x))) / 2 if len(x) else 0.0

    def brackets(self, levels: Array) -> tuple[Array, Array]:
        marks = np.union1d(self.grid.edges, self.atoms)
        reached = np.maximum.accumulate(self.tail(marks, False))
        above = np.searchsorted(reached, levels).clip(0, len(marks) - 1)
        return marks[np.maximum(above - 1, 0)], marks[above]
