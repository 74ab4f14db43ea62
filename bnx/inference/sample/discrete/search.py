"""One search for a proposal: find modes, then fit and try proposals until one is efficient.

Some draws of every round are kept as witnesses. They show mass that a later proposal lacks, which
its own draws never would. In all `Draws` here, `log_proposal` is of the count expected at a state.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bnx.errors import LimitError
from bnx.inference.sample.discrete.cutset import Cutset, Lookahead
from bnx.inference.sample.discrete.elimination import normalised
from bnx.inference.sample.discrete.fitting import fit
from bnx.inference.sample.discrete.gibbs import modes
from bnx.inference.sample.discrete.proposal import (
    EXTRA_DIMENSIONS,
    Draws,
    Proposal,
    density,
    draw,
    untilted,
)
from bnx.inference.sample.discrete.settings import Settings
from bnx.tensor.factor import Array

EFFICIENT = 0.5
"""The effective share of the draws at which a proposal is left as it is."""
_WITNESSES = 1 / 6  # of a round's draws
_FEW_HITS = 4
_MODE_COMPONENTS = 4


class Found(NamedTuple):
    proposal: Proposal
    efficiency: float
    witnesses: list[tuple[Array, Array]]
    """For each round, the logarithms of its witnesses' masses, and of their chances of a hit."""

    def missed(self, count: int, log_total: float) -> float:
        """The largest share of the mass, by any round, that so many draws would hardly touch."""
        shares = [0.0]
        for log_masses, log_chances in self.witnesses:
            order = np.argsort(log_chances - log_masses)
            is_missed = count * np.exp(log_chances[order]).cumsum() < _FEW_HITS
            shares.append(np.exp(log_masses[order][is_missed] - log_total).sum())
        return min(1.0, max(shares))


class _Trial(NamedTuple):
    proposal: Proposal
    own: Draws
    at_witnesses: list[Array]
    """The proposal's log density, for the rounds that it has been held against."""


def search(
    cutset: Cutset, lookahead: Lookahead, settings: Settings, random: Generator, most: int
) -> Found:
    """With at most so many draws in memory."""
    if not cutset.sizes:
        return Found(untilted(cutset, lookahead), 1.0, [])
    rounds = _Rounds(cutset, min(settings.draws, most // 2), random)
    ends = modes(cutset, lookahead, settings, random, min(settings.draws, most))
    cutset.require_defined(ends.states)
    rounds.keep(ends)
    rounds.attempt(untilted(cutset, lookahead))
    if count := len(ends.log_target):
        # Nearly equal weights, since a chain can be far out about the mass of its mode.
        weights = _tempered(ends.log_weights, count / 2)
        rounds.attempt(fit(cutset, lookahead, ends.states, weights, _MODE_COMPONENTS, random))
    if not rounds.witnesses:
        raise LimitError("no sample agrees with the evidence, which may be impossible")
    for components in settings.components:
        best, *others = rounds.ranked()
        if rounds.efficiency(best) >= EFFICIENT:
            break
        latest = rounds.trials[-1]
        source = best if rounds.efficiency(latest) < rounds.efficiency(best) / 2 else latest
        states = np.hstack([each.states for each in (source.own, *rounds.witnesses)])
        weights = _tempered(rounds.pooled(source), rounds.count / 10)
        kept = np.flatnonzero(weights > 1e-3 / len(weights))
        start = source.proposal.lookahead
        rounds.attempt(fit(cutset, start, states[:, kept], weights[kept], components, random))
    best = rounds.ranked()[0]
    pairs = zip(rounds.witnesses, best.at_witnesses)
    witnesses = [(each.log_weights, logs - each.log_proposal) for each, logs in pairs]
    return Found(best.proposal, rounds.efficiency(best), witnesses)


class _Rounds:
    def __init__(self, cutset: Cutset, count: int, random: Generator) -> None:
        self._cutset, self.count, self._random = cutset, count, random
        self.trials: list[_Trial] = []
        self.witnesses: list[Draws] = []

    def keep(self, draws: Draws) -> None:
        """Some of these, with a bias to the heavy that still leaves room for a light mode."""
        if len(draws.log_target):
            chances = np.minimum(1, _WITNESSES * self.count * normalised(draws.log_weights / 2)[0])
            thinned = draws._replace(log_proposal=draws.log_proposal + np.log(chances))
            self.witnesses.append(thinned.only(np.flatnonzero(self._random.random(len(chances)) < chances)))

    def attempt(self, proposal: Proposal) -> None:
        cutset = self._cutset
        points = self._random.random((EXTRA_DIMENSIONS + len(cutset.sizes), self.count))
        own = draw(cutset, proposal, points)
        own = own._replace(log_proposal=own.log_proposal + math.log(self.count))
        own = own.only(np.flatnonzero(own.log_target > -np.inf))
        cutset.require_defined(own.states)
        self.keep(own)
        self.trials.append(_Trial(proposal, own, []))

    def pooled(self, trial: _Trial) -> Array:
        """The log weights of its draws, then of the witnesses as far as its draws pass them by."""
        if later := self.witnesses[len(trial.at_witnesses) :]:
            states = np.hstack([each.states for each in later])
            logs = density(self._cutset, trial.proposal, states).log_proposal
            ends = np.cumsum([len(each.log_target) for each in later])
            trial.at_witnesses.extend(np.split(logs, ends[:-1]))
        parts = [trial.own.log_weights]
        for each, logs in zip(self.witnesses, trial.at_witnesses):
            ratios = np.logaddexp(0, logs + math.log(self.count) - each.log_proposal)
            parts.append(each.log_weights - 2 * ratios)
        return np.concatenate(parts)

    def efficiency(self, trial: _Trial) -> float:
        """The effective share of its draws, by the second moment that the worst round shows."""
        if not len(trial.own.log_target):
            return 0.0
        self.pooled(trial)
        log_total = float(normalised(trial.own.log_weights)[1])
        own = effective_size(trial.own.log_weights) / self.count
        found = Found(trial.proposal, own, [
            (each.log_weights, logs - each.log_proposal)
            for each, logs in zip(self.witnesses, trial.at_witnesses)
        ])
        return own / (1 + 100 * found.missed(10 * self.count, log_total))

    def ranked(self) -> list[_Trial]:
        return sorted(self.trials, key=self.efficiency, reverse=True)


def effective_size(log_weights: Array) -> float:
    return float(1 / (normalised(log_weights)[0] ** 2).sum())


def _tempered(log_weights: Array, size: float) -> Array:
    """Raised to the largest power, up to 1, that leaves this effective size."""
    power = 1.0
    while power > 1e-4 and effective_size(power * log_weights) < size:
        power *= 0.8
    return normalised(power * log_weights)[0]
