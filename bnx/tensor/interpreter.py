"""Running a tape: by NumPy until loading the native code would pay, then natively.

Both do the same operations in the same order, so the bytes do not depend on which one ran.
"""

from typing import TYPE_CHECKING

import numpy as np

from bnx.tensor.factor import Array
from bnx.tensor.instructions import Operation, Tape
from bnx.tensor.plan import STEP_COST

if TYPE_CHECKING:
    from bnx.tensor.native import NativeTape

_TERM_COST = 4  # for NumPy, of a term in one case
_LOADING_COST = 6e6  # half of it, since a job that has come so far is likely to go on


class Interpreter:
    _spent = 0.0  # by NumPy, on all tapes

    def __init__(self, tape: Tape) -> None:
        self._tape: Tape | NativeTape = tape

    def run(self, inputs: Array) -> Array:
        """Both have a column for each case."""
        if isinstance(tape := self._tape, Tape):
            Interpreter._spent += STEP_COST * len(tape.instructions)
            Interpreter._spent += _TERM_COST * tape.terms * inputs.shape[1]
            if Interpreter._spent < _LOADING_COST:
                return interpreted(tape, inputs)
            from bnx.tensor import native

            self._tape = tape = native.NativeTape(tape)
        return tape.run(inputs)


def interpreted(tape: Tape, inputs: Array) -> Array:
    rows = np.zeros((tape.rows, inputs.shape[1]))
    rows[: tape.inputs] = inputs
    for operation, start, size, out, a, b, weights in tape.instructions:
        target, terms = rows[start : start + size], weights[:, None] * rows[a]
        if operation == Operation.QUOTIENT:
            np.divide(terms, rows[b], out=target, where=rows[b] > 0)
            continue
        target[:] = 0
        np.add.at(target, out, terms * rows[b] if operation == Operation.PRODUCTS else terms)
    return rows[tape.outputs :]
