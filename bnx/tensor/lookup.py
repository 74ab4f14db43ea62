"""Varying factors that take few distinct values, such as the evidence in a column of cases."""

from collections.abc import Sequence

import numpy as np

from bnx.tensor.factor import Array
from bnx.tensor.instructions import Indices


class Lookup:
    """Fills a block with one gather, however many factors there are."""

    def __init__(
        self, rows: int, cases: int, factors: Sequence[tuple[slice, Array, Indices]]
    ) -> None:
        """Each factor's rows in a block, a column for each of its values, and each case's column.

        All other rows are 1.
        """
        self._values = np.concatenate([1, *(table for _, table, _ in factors)], None, dtype=float)
        most = max((table.shape[1] for _, table, _ in factors), default=1)
        self._codes = np.zeros((1 + len(factors), cases), np.min_scalar_type(most))
        self._owners, self._starts = np.zeros((2, rows), np.intp)
        start = 1
        for owner, (own, table, codes) in enumerate(factors, 1):
            self._owners[own], self._codes[owner] = owner, codes
            self._starts[own] = np.arange(start, start := start + table.size, table.shape[1])

    def fill(self, values: Array, cases: slice | Indices) -> None:
        places = self._codes[:, cases].take(self._owners, 0) + self._starts[:, None]
        self._values.take(places, out=values, mode="clip")  # the default mode copies `out`
