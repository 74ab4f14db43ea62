"""The numbers that a Gaussian is conditioned in: doubles, or decimals where those cancel."""

from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from bnx.tensor.factor import Array

EPSILON = 2.0**-52


class Doubles:
    noise: Any = 1e-13
    """A spread this far below its terms is rounding, and stands for 0."""
    tie: Any = 1e-12
    """Likewise for the gap between two point masses."""

    def of(self, values: Any) -> Any:
        return values

    def zeros(self, shape: tuple[int, ...]) -> Any:
        return np.zeros(shape)

    def uncertainty(self, values: Array) -> Any:
        """How far each may be from the number that was meant, beyond the rounding of a step."""
        return 0.0

    def norm(self, rows: Any) -> Any:
        return np.sqrt((rows * rows).sum(-1) + self.zeros(()))

    def basis(self, rows: Any) -> Any:
        """Orthonormal columns whose span holds the rows, for each configuration."""
        return np.linalg.qr(rows.mT)[0]

    def least_basis(self, rows: Any) -> Any:
        """As few columns as that takes, by Gram-Schmidt with the longest row first."""
        count, height, width = rows.shape
        floor, columns = self.noise * self.norm(rows), self.zeros((count, width, 0))
        for _ in range(min(height, width)):
            lengths = self.norm(rows)
            lengths = np.where(lengths > floor, lengths, 0)
            if not (lengths > 0).any():
                break
            longest = np.arange(count), lengths.argmax(1)
            column = rows[longest][:, :, None] * (lengths[longest] > 0)[:, None, None]
            if columns.size:  # one reorthogonalisation is enough (Kahan, in Parlett 1980)
                column = column - columns @ (columns.mT @ column)
            length = self.norm(column.mT)[:, None]
            column = column / np.where(length > 0, length, 1)
            rows = rows - rows @ column * column.mT
            columns = np.concatenate([columns, column], 2)
        return columns


class Decimals(Doubles):
    """For use in a decimal context with this many digits."""

    def __init__(self, digits: int) -> None:
        self.noise = self.tie = Decimal(10) ** (15 - digits)

    def of(self, values: Any) -> Any:
        distinct, which = np.unique(values, return_inverse=True)
        meant = [_meant(float(value)) for value in distinct]
        if not all(is_short for _, is_short in meant):
            self.tie = Decimal(4 * EPSILON)
        return np.asarray(np.array([number for number, _ in meant], object)[which], object)

    def zeros(self, shape: tuple[int, ...]) -> Any:
        return np.full(shape, Decimal(0), object)

    def uncertainty(self, values: Array) -> Any:
        is_short = np.vectorize(lambda value: _meant(value)[1], [bool])(values)
        return np.where(is_short, 0, np.spacing(np.abs(values)) / 2)

    def basis(self, rows: Any) -> Any:
        return self.least_basis(rows)


def _meant(value: float) -> tuple[Decimal, bool]:
    """The short decimal or the fraction that rounds to this double, and whether there is one."""
    if not np.isfinite(value) or float(f"{value:.15g}") == value:
        return Decimal(f"{value:.15g}"), True
    if abs(value) < 1e6 and float(ratio := Fraction(value).limit_denominator(1000)) == value:
        return Decimal(ratio.numerator) / ratio.denominator, True
    return Decimal(repr(float(value))), False
