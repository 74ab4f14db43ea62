"""Running a tape: by NumPy until loading the native code would pay, then natively.

Both do the same operations in the same order, so the bytes do not depend on which one ran.
"""

from typing import TYPE_CHECKING

import numpy as np

from bnx.tensor.factor import Array
from bnx.tensor.instructions import LANES, Operation, Tape
from bnx.tensor.plan import STEP_COST

if TYPE_CHECKING:
    from bnx.tensor.native import NativeTape

_TERM_COST = 4  # for NumPy, of a term in one case
_LOADING_COST = 6e6  # half of it, since a job that has come so far is likely to go on


class Interpreter:
    _spent = 0.0  # by NumPy, on all tapes

    def __init__(self, tape: Tape) -> None:
        self._tape: Tape | NativeTape = tape

    def run(self, parameters: Array, inputs: Array) -> tuple[Array, Array]:
        """The outputs, with a column for each case like the inputs; and the summed gradients."""
        if isinstance(tape := self._tape, Tape):
            Interpreter._spent += STEP_COST * len(tape.instructions)
            Interpreter._spent += _TERM_COST * tape.terms * inputs.shape[1]
            if Interpreter._spent < _LOADING_COST:
                return interpreted(tape, parameters, inputs)
            from bnx.tensor import native

            self._tape = tape = native.NativeTape(tape)
        return tape.run(parameters, inputs)


def interpreted(tape: Tape, parameters: Array, inputs: Array) -> tuple[Array, Array]:
    rows, shared = np.zeros((tape.rows, inputs.shape[1])), tape.parameters
    rows[:shared], rows[2 * shared :][: tape.inputs] = parameters[:, None], inputs
    for operation, start, size, out, a, b, weights in tape.instructions:
        target, terms = rows[start : start + size], weights[:, None] * rows[a]
        if operation == Operation.QUOTIENT:
            np.divide(terms, rows[b], out=target, where=rows[b] > 0)
            continue
        target[:] = 0
        np.add.at(target, out, terms * rows[b] if operation == Operation.PRODUCTS else terms)
    gradients = np.zeros((shared, LANES))
    for start in range(0, inputs.shape[1] if shared else 0, LANES):
        lanes = rows[shared : 2 * shared, start : start + LANES]
        gradients[:, : lanes.shape[1]] += lanes
    return rows[tape.outputs :], gradients.sum(1)
