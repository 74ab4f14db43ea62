"""Quasi-random points: Sobol's sequence, scrambled anew for each replicate."""

import numpy as np
from numpy.random import Generator

from bnx.tensor.factor import Array

_BITS = 30
_MAX_DIMENSIONS = 1024  # past these the sequence is no more even than chance, and is slow to set up


class Points:
    """Each run of 2^k points that starts at a multiple of 2^k fills the cube evenly."""

    def __init__(self, dimensions: int, random: Generator, copies: int = 1) -> None:
        """Each copy is the same points under an independent digital shift."""
        from scipy.stats.qmc import Sobol

        even = min(max(dimensions, 1), _MAX_DIMENSIONS)
        self._sobol, self._random = Sobol(even, bits=_BITS, seed=random), random
        self._shifts = random.integers(2**_BITS, size=(dimensions, copies, 1), dtype=np.int32)

    def take(self, count: int) -> Array:
        """The next points of each copy in turn, (dimensions, copies * count), inside the cube."""
        dimensions, copies, _ = self._shifts.shape
        even = (self._sobol.random(count).T[:dimensions] * 2**_BITS).astype(np.int32, "C")
        digits = even[:, None] ^ self._shifts[: len(even)]
        if rest := dimensions - len(even):
            uneven = self._random.integers(2**_BITS, size=(rest, copies, count), dtype=np.int32)
            digits = np.concatenate([digits, uneven])
        return np.asarray((digits.reshape(dimensions, copies * count) + 0.5) / 2**_BITS)
