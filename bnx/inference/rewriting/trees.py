"""The order in which the measures of many terms are joined, with each step taken only once."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bnx.inference.rewriting.closed_forms import Term
from bnx.model.distributions.numerical.interpolation import TooRoughError
from bnx.model.distributions.numerical.measure import Measure, add, greatest

MAX_COUNT = 3000
"""Of a sum of counts, whose every pair of values is added."""


class Partial(NamedTuple):
    """Some of the terms, and their joint effect."""

    measure: Measure
    terms: list[Term]


@lru_cache(2048)
def _remembered(operation: Callable[..., Measure], *arguments: Any) -> Measure | None:
    with suppress(TooRoughError):
        return operation(*arguments)
    return None


def once(operation: Callable[..., Measure], *arguments: Any) -> Measure:
    """Each rerun of a query, and each term like another, needs the same tables again."""
    if (found := _remembered(operation, *arguments)) is None:
        raise TooRoughError
    return found


def extreme(symbol: str, *terms: tuple[Measure, int]) -> Measure:
    sign = 1 if symbol == "max" else -1
    return greatest([(measure.affine(sign), count) for measure, count in terms]).affine(sign)


def step_of(measure: Measure) -> float | None:
    """That between its values, if they are all its multiples from 0 to the last."""
    atoms = np.sort(np.abs(measure.atoms))
    if measure.table or len(atoms) < 2 or not np.isfinite(measure.logs).all():
        return None
    is_even = np.allclose(atoms, atoms[1] * np.arange(len(atoms)), 1e-14, 0)
    has_one_sign = not measure.atoms.min() < 0 < measure.atoms.max()
    return math.copysign(atoms[1], measure.atoms.sum()) if is_even and has_one_sign else None


def extremes(symbol: str, groups: Sequence[Partial]) -> Iterator[Partial]:
    """Each group has the measure of one of its like terms."""
    spread = [group for group in groups if group.measure.table]
    terms = [term for group in spread for term in group.terms]
    counted = ((group.measure, len(group.terms)) for group in spread)
    if len(terms) > 1 and (found := _remembered(extreme, symbol, *counted)):
        yield Partial(found, terms)
        groups = [group for group in groups if not group.measure.table]
    yield from (Partial(group.measure, [term]) for group in groups for term in group.terms)


def sums(groups: Sequence[Partial]) -> Iterator[Partial]:
    """Densities with densities, and counts with those of the same step."""
    kinds: dict[float | None, list[Partial]] = {}
    for measure, terms in groups:
        if measure.table or step_of(measure):
            kinds.setdefault(step_of(measure), []).extend(_doubled(measure, terms))
        else:
            yield from (Partial(measure, [term]) for term in terms)
    for partials in kinds.values():
        # Terms alike in support and size make the smoothest sums.
        yield from _paired(sorted(partials, key=_likeness))


def _likeness(partial: Partial) -> tuple[bool, bool, float]:
    if table := partial.measure.table:
        return table.low == 0, table.high < math.inf, table.bulk[1]
    return False, False, len(partial.measure.atoms)


def _sum(one: Measure, other: Measure) -> Measure | None:
    return None if len(one.atoms) + len(other.atoms) > MAX_COUNT else _remembered(add, one, other)


def _doubled(measure: Measure, terms: list[Term]) -> Iterator[Partial]:
    """Like terms, in batches whose sizes are powers of two."""
    size = 1
    while 2 * size <= len(terms) and (twice := _sum(measure, measure)):
        if len(terms) // size % 2:
            yield Partial(measure, terms[:size])
            terms = terms[size:]
        measure, size = twice, 2 * size
    yield from (Partial(measure, terms[at : at + size]) for at in range(0, len(terms), size))


def _paired(partials: list[Partial]) -> list[Partial]:
    """In a balanced tree. Each term of a pair that fails is tried once more, with the total."""
    failed: list[Partial] = []
    while len(partials) > 1:
        waiting, partials = partials, []
        for one, other in zip(waiting[::2], waiting[1::2]):
            if found := _sum(one.measure, other.measure):
                partials.append(Partial(found, one.terms + other.terms))
            else:
                failed += [one, other]
        partials += waiting[len(waiting) // 2 * 2 :]
    for one in failed:
        if partials and (found := _sum(partials[0].measure, one.measure)):
            partials[0] = Partial(found, partials[0].terms + one.terms)
        else:
            partials.append(one)
    return partials
