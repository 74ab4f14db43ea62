"""Quasi-random points: Sobol's sequence, scrambled anew for each replicate."""

import numpy as np
from numpy.random import Generator

from bnx.tensor.factor import Array

_BITS = 30
_MAX_DIMENSIONS = 1024  # past these the sequence is no more even than chance, and is slow to set up


class Points:
    """Each run of 2^k points that starts at a multiple of 2^k fills the cube evenly."""

    def __init__(self, dimensions: int, random: Generator) -> None:
        from scipy.stats.qmc import Sobol

        even = min(max(dimensions, 1), _MAX_DIMENSIONS)
        self._sobol, self._random = Sobol(even, bits=_BITS, seed=random), random
        self._dimensions = dimensions

    def take(self, count: int) -> Array:
        """The next points, (dimensions, count), strictly within the unit cube."""
        points = self._sobol.random(count).T[: self._dimensions]
        if (rest := self._dimensions - len(points)) > 0:
            points = np.vstack(
                [points, self._random.integers(2**_BITS, size=(rest, count)) / 2**_BITS]
            )
        return np.add(points, 0.5 / 2**_BITS, order="C")
