"""The likelihoods of linear regressions on standardised columns, for scoring links."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bnx.analysis.structure.sample import Parents, Sample
from bnx.mte.roots import Indices
from bnx.tensor.factor import Array

MAX_STATES = 200
"""Of a variable that gets a term for each."""
_MAX_TERMS = 3000  # of all variables together, whose products are held
_COLLINEAR = 1e-9  # a term that keeps less of its variance, given the others, adds nothing
LEAST_VARIANCE = 1e-10
"""What is left below this is rounding, and would make an exact sum infinitely likely."""
_BLOCK = 1 << 20  # numbers of the design at a time


def terms(sample: Sample, variables: Sequence[int]) -> Array:
    """(terms, rows): 1, each number, and for each state but the first whether the row has it."""
    parts = [np.ones((1, len(sample.weights)), bool)]
    for variable in variables:
        column, size = sample.columns[variable], sample.sizes[variable]
        parts.append(column == np.arange(1, size)[:, None] if size else column[None])
    return np.concatenate(parts, dtype=float)


def width(size: int) -> int:
    """How many terms a variable of so many states takes."""
    return size - 1 if size else 1


class Correlations:
    """Those of all terms, from which any linear regression follows without a pass over the rows."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self.total = sample, float(sample.weights.sum())
        self.places: dict[int, Indices] = {}
        """For each variable that can be a term, where its own stand."""
        count = 0
        for size, variable in sorted((size, v) for v, size in enumerate(sample.sizes)):
            if not size or (1 < size <= MAX_STATES and count + size <= _MAX_TERMS):
                self.places[variable] = np.arange(count, count := count + width(size))
        by_width = defaultdict(list)
        for variable, own in self.places.items():
            by_width[len(own)].append(variable)
        self._alike = [(own, np.array([self.places[v] for v in own])) for own in by_width.values()]
        self._count = count

    @cached_property
    def _matrix(self) -> Array:
        sample, step = self._sample, _BLOCK // (self._count + 1) + 1
        products = np.zeros((self._count + 1,) * 2)
        for start in range(0, len(sample.weights), step):
            part = sample.take(slice(start, start + step))
            design = terms(part, list(self.places)) * np.sqrt(part.weights / self.total)
            products += design @ design.T
        covariance = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:])
        # A state that no row has is a term without variance. It explains nothing, and costs 1.
        is_flat = covariance.diagonal() <= 1e-12 * products.diagonal()[1:]
        scales = np.where(is_flat, 0, 1 / np.sqrt(np.where(is_flat, 1, covariance.diagonal())))
        matrix: Array = covariance * scales * scales[:, None]
        np.fill_diagonal(matrix, 1)
        return matrix

    def log_variances(self, child: int, parents: Parents) -> tuple[float, Array]:
        """The log determinant of the child's residual covariance; and that with each one added.

        Infinite where the terms are collinear.
        """
        matrix, added = self._matrix, np.full(len(self._sample.sizes), np.inf)
        if not self.places.keys() >= {child, *parents}:
            return math.inf, added
        own = self.places[child]
        given = np.concatenate([own[:0], *(self.places[parent] for parent in parents)])
        values, vectors = np.linalg.eigh(matrix[np.ix_(given, given)])
        if values.min(initial=1) < _COLLINEAR / 10:
            return math.inf, added
        explained = (vectors / np.sqrt(values)).T @ matrix[given]  # (given, terms)
        across = matrix[own] - explained[:, own].T @ explained  # (own, terms), given the parents
        for variables, places in self._alike:
            part = explained[:, places].transpose(1, 0, 2)  # (variables, given, width)
            within = matrix[places[:, :, None], places[:, None]] - part.mT @ part
            values, vectors = np.linalg.eigh(within)
            scaled = vectors / np.sqrt(np.maximum(values, _COLLINEAR))[:, None]
            more = across[:, places].transpose(1, 0, 2) @ scaled  # (variables, own, width)
            left = _log_determinant(across[:, own] - more @ more.mT)
            added[variables] = np.where(values[:, 0] > _COLLINEAR, left, np.inf)
        return float(_log_determinant(across[:, own])), added


def _log_determinant(matrices: Array) -> Array:
    return np.asarray(np.log(np.maximum(np.linalg.eigvalsh(matrices), LEAST_VARIANCE)).sum(-1))
