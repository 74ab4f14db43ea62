"""What a tape is: instructions that each fill some rows, of one number for each case."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnx.tensor.factor import Array

Indices = NDArray[np.intp]

LANES = 16
"""The cases that native code takes at once, as one vector."""


class Operation(IntEnum):
    SUM = 0
    """Σ w·a"""
    PRODUCTS = 1
    """Σ w·a·b"""
    QUOTIENT = 2
    """a / b, or 0 where b is 0"""


class Instruction(NamedTuple):
    """Fills `size` rows from `start`. Each array has an element for each term."""

    operation: Operation
    start: int
    size: int
    out: Indices
    """The term's row, counted from `start`."""
    a: Indices
    b: Indices
    weights: Array


class Tape(NamedTuple):
    instructions: Sequence[Instruction]
    parameters: int
    """So many first rows are the same in every case. Their gradients are as many next rows."""
    inputs: int
    """So many rows after those are given for each case."""
    outputs: int
    """The rows from here on are the result."""
    rows: int
    terms: int
