"""The sets of parents that have been scored, and may be some variable's best."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from bnx.analysis.structure.rules import Rules
from bnx.analysis.structure.sample import Parents
from bnx.analysis.structure.scores import Scores, joined
from bnx.mte.roots import Indices
from bnx.tensor.factor import Array

TIE = 1e-4
"""Scores that are closer are equal. Rounding, which depends on a column's units, is far less."""
KEPT = 12  # of the parents that could be added to a set, the best
DEPTH = 1


class Listing(NamedTuple):
    sets: list[Parents]
    members: Indices
    """(most parents, sets), padded with -1."""
    scores: Array


class Candidates:
    def __init__(self, scores: Scores, rules: Rules) -> None:
        self.scores, self._rules = scores, rules
        self.known: list[dict[Parents, float]] = [{} for _ in rules.required]
        self._extended: set[tuple[int, Parents]] = set()
        self._surrounded: set[tuple[int, Parents]] = set()
        self._listings = [Listing([], np.zeros((1, 0), np.intp), np.zeros(0))] * len(self.known)
        for child, own in enumerate(rules.required):
            if rules.allowed[child].any():
                self.extend(child, own, len(self.known))
            self.known[child].setdefault(own, 0.0)  # it has no other choice

    def extend(self, child: int, parents: Parents, most: int = 0) -> None:
        """Score these parents, and them with each other variable added."""
        if (child, parents) in self._extended:
            return
        self._extended.add((child, parents))
        own, added = self.scores.extended(child, parents, self._rules.addable(child, parents))
        if own == -math.inf:
            return
        known = self.known[child]
        known.setdefault(parents, own)
        # A set that scores below one of its subsets is never the best.
        [better] = np.nonzero(added > own + TIE)
        if len(better) > (most or KEPT):
            better = np.sort(
                better[np.argsort(-added[better].round(3), kind="stable")[: most or KEPT]]
            )
        for other, score in zip(better.tolist(), added[better].tolist()):
            known.setdefault(joined(parents, other), score)

    def surround(self, child: int, parents: Parents) -> bool:
        """Extend the family, and what its links could be turned into. False if that was done."""
        if (child, parents) in self._surrounded or not self._rules.allowed[child].any():
            return False
        self._surrounded.add((child, parents))
        family = joined(parents, child)
        for size in range(len(family), max(len(family) - DEPTH - 1, 1), -1):
            for members in itertools.combinations(family, size):
                for one in members:
                    self._extend_if_allowed(one, tuple(v for v in members if v != one))
        return True

    def _extend_if_allowed(self, child: int, parents: Parents) -> None:
        rules = self._rules
        more = [v for v in parents if v not in rules.required[child]]
        parents = tuple(sorted((*more, *rules.required[child])))
        if (
            more
            and len(parents) <= rules.max_parents
            and all(rules.allowed[child, v] for v in more)
        ):
            self.extend(child, parents)

    def listing(self, child: int) -> Listing:
        known, (sets, members, scores) = self.known[child], self._listings[child]
        if new := list(itertools.islice(known, len(sets), None)):
            most = max(len(members), *map(len, new))
            grown = np.full((most, len(known)), -1)
            grown[: len(members), : len(sets)] = members
            grown[:, len(sets) :] = np.array([own + (-1,) * (most - len(own)) for own in new]).T
            scores = np.append(scores, [known[own] for own in new])
            self._listings[child] = Listing(sets + new, grown, scores)
        return self._listings[child]
