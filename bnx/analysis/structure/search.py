"""The search for the links with the best BIC."""

import random
from collections.abc import Sequence

import numpy as np

from bnx.analysis.structure.candidates import TIE, Candidates
from bnx.analysis.structure.ordering import best_choices
from bnx.analysis.structure.rules import Rules
from bnx.analysis.structure.sample import Parents
from bnx.analysis.structure.scores import Scores

WINDOW = 10
PATIENCE = 2
KICKS = 2
SEED = 0
LOG = False


def search(scores: Scores, rules: Rules, start: Sequence[Parents], given=None) -> list[Parents]:
    state = _Search(scores, rules, start)
    import time

    t = time.process_time()
    for kick in (False, True):
        idle = 0
        while idle < (PATIENCE if kick else 1):
            before = state.total
            seeds = list(range(len(start)))
            state.random.shuffle(seeds)
            for seed in seeds:
                window = state.window(seed)
                if kick and state.parents[seed]:
                    state.settle(window, (state.random.choice(state.parents[seed]), seed), KICKS)
                state.settle(window, None, 99 if kick else 1)
            idle = 0 if state.total > before + 100 * TIE else idle + 1
            if LOG:
                print(
                    kick,
                    round(state.total, 1),
                    round(time.process_time() - t, 2),
                    scores.work // 10**6,
                    sum(map(len, state.candidates.known)),
                )
    return state.parents


class _Search:
    def __init__(self, scores: Scores, rules: Rules, start: Sequence[Parents]) -> None:
        self.candidates = Candidates(scores, rules)
        self.random, self._noise = random.Random(SEED), np.random.default_rng(SEED)
        self.parents: list[Parents] = [()] * len(start)
        self._children: list[list[int]] = [[] for _ in start]
        for child, own in enumerate(start):
            self.candidates.surround(child, own)
            self._set(child, own if own in self.candidates.known[child] else rules.required[child])

    @property
    def total(self) -> float:
        return sum(known[own] for known, own in zip(self.candidates.known, self.parents))

    def _set(self, child: int, parents: Parents) -> None:
        for parent in self.parents[child]:
            self._children[parent].remove(child)
        for parent in parents:
            self._children[parent].append(child)
        self.parents[child] = parents

    def window(self, seed: int) -> list[int]:
        if len(self.parents) <= WINDOW:
            return list(range(len(self.parents)))
        window, near = [], [seed]
        while near and len(window) < WINDOW:
            window.append(variable := self.random.choice(near))
            sets, _, scores = self.candidates.listing(variable)
            near += [
                *self.parents[variable],
                *self._children[variable],
                *sets[(scores + TIE * self._noise.random(len(scores))).argmax()],
            ]
            near = [other for other in near if other not in window]
        return window

    def settle(self, window: Sequence[int], banned: tuple[int, int] | None, most: int) -> None:
        for _ in range(most):
            self.solve(window, banned)
            if not sum([self.candidates.surround(v, self.parents[v]) for v in window]):
                break

    def solve(self, window: Sequence[int], banned: tuple[int, int] | None) -> None:
        above = self._above(window)
        listings = list(map(self.candidates.listing, window))
        needs = [np.bitwise_or.reduce(above[own.members]) for own in listings]
        scores = [own.scores + TIE * self._noise.random(len(own.sets)) for own in listings]
        if banned:
            needs[at := window.index(banned[1])] |= 0
            scores[at][(listings[at].members == banned[0]).any(0)] = -np.inf
        for variable, own, place in zip(window, listings, best_choices(needs, scores) or ()):
            self._set(variable, own.sets[place])

    def _above(self, window: Sequence[int]):
        """By variable, as bits, the window's members that it is or that lead to it from outside."""
        above, inside = [0] * (len(self.parents) + 1), set(window)
        for place, member in enumerate(window):
            above[member], waiting = (bit := 1 << place), [member]
            while waiting:
                for child in self._children[waiting.pop()]:
                    if not above[child] & bit and child not in inside:
                        above[child] |= bit
                        waiting.append(child)
        return np.array(above)
