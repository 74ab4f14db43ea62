"""The errors that bnx reports to its users. Each class has its exit status."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

FRAME = "<frame>"
"""What messages call a table in memory. Its rows count from 0, and its header is -1."""
MAPPING = "<mapping>"
"""What messages call a model in memory. A fault's place in it is a path of keys, with line 0."""


def place(name: str, line: int) -> str:
    """A line of a file, or a row of a frame, as a message names it."""
    if name != FRAME:
        return f"{name}:{line}"
    return name if line < 0 else f"{name} row {line} (counting from 0)"


class BnxError(Exception):
    """Bad usage, or a bad model, evidence or file."""

    exit_status = 2
    _text = ""
    """The message, once it has been changed."""

    def __str__(self) -> str:
        return self._text or self._message()

    def _message(self) -> str:
        return super().__str__()

    def at(self, where: str) -> Self:
        """A copy with its place before its message."""
        placed = copy.copy(self)
        placed._text = f"{where}: {self}"
        return placed

    def reword(self, change: Callable[[str], str]) -> None:
        """Passes its message and its notes through `change`."""
        self._text = change(str(self))
        self.args = tuple(change(own) if isinstance(own, str) else own for own in self.args)
        if hasattr(self, "__notes__"):
            self.__notes__ = list(map(change, self.__notes__))


class Fault(NamedTuple):
    """One thing wrong with a file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    message: str

    def __str__(self) -> str:
        if self.file == FRAME:
            return f"{place(self.file, self.line)}: {self.message}"
        position = "" if self.file.startswith(MAPPING) else f":{self.line}:{self.column}"
        return f"{self.file}{position}: {self.message}"


class ModelError(BnxError):
    """A file with faults; `faults` holds all that were found."""

    def __init__(self, faults: Sequence[Fault]) -> None:
        super().__init__(faults)
        self.faults = tuple(sorted(set(faults)))

    def _message(self) -> str:
        return "\n".join(map(str, self.faults))

    def reword(self, change: Callable[[str], str]) -> None:
        self.faults = tuple(each._replace(message=change(each.message)) for each in self.faults)
        self.args = (self.faults,)
        super().reword(change)


class UndefinedError(BnxError):
    """A form is undefined at values that its parents can take."""

    def __init__(self, variable: str, problem: str) -> None:
        super().__init__(variable, problem)
        self.variable, self.problem = variable, problem

    def _message(self) -> str:
        return f"{self.variable}: {self.problem}"


class ImpossibleEvidenceError(BnxError):
    """Evidence of probability zero; `conflict` holds findings that cannot all be true."""

    exit_status = 3

    def __init__(self, conflict: Sequence[str] = (), actions: Sequence[str] = ()) -> None:
        super().__init__(conflict, actions)
        self.conflict, self.actions = tuple(conflict), tuple(actions)

    def _message(self) -> str:
        after = f" after --do {', '.join(self.actions)}" if self.actions else ""
        message = f"the evidence is impossible{after}"
        if not self.conflict:
            return message
        *others, last = self.conflict
        if not others:
            return f"{message}: {last} has probability 0"
        quantity = "both" if len(others) == 1 else "all"
        return f"{message}: {', '.join(others)} and {last} cannot {quantity} hold"


class LimitError(BnxError):
    """The job is past a limit of time, memory or size."""

    exit_status = 4
