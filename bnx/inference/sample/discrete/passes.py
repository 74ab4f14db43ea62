"""What each kind of factor gives to a pass over the variables of a cutset.

A pass is a generator with an item for each variable. Between items, its caller writes that
variable's row of `states` (variables, draws), or its cavities, and the pass reads it.
"""

from collections.abc import Container, Iterator
from typing import Any, Protocol

import numpy as np

from bnx.inference.sample.discrete.settings import Cost
from bnx.tensor.factor import Array
from bnx.tensor.prune import States

Cavities = list[Array]
"""For each variable, its distribution without each factor that holds it: (factors, states)."""
Guide = list[list[Array]]
"""For each variable, its factors summed over the later variables, weighted by their cavities."""
Scores = tuple[list[Array], list[Array]]
"""Logarithms (states, draws or 1): of the factors that a variable completes, and of the others."""

LEAST_CAVITY = 1e-60
_LEAST_ENTRY = 1e-150


class Factors(Protocol):
    degrees: list[int]
    """For each variable, how many of these factors send it a message."""
    cost: Cost
    propagation_work: float

    def propagate(self, cavities: Cavities, guide: Guide) -> Iterator[Array]:
        """The messages to each variable from the last: (factors, states). Fills `guide`."""

    def ahead(self, guide: Guide, states: States, blind: Container[int]) -> Iterator[Scores]:
        """Given the earlier variables, and for a blind one only what it completes."""

    def around(self, states: States, wanted: Container[int]) -> Iterator[list[Array]]:
        """The logarithms given all other variables, for the wanted ones. No other may change."""


def positive(values: Array, is_possible: Any = None) -> Array:
    """Raised so that the next product cannot underflow, since a 0 rules a state out."""
    is_possible = values > 0 if is_possible is None else is_possible
    return np.where(is_possible, np.maximum(values, _LEAST_ENTRY), 0)
