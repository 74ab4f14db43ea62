"""A proposal for the cutset: its variables drawn in turn, each with a look at the factors ahead.

Each component of a mixture tilts every variable's states in its own way. And some draws take a few
variables uniformly, so that every branch is tried however unlikely it looks.
"""

from typing import NamedTuple

import numpy as np

from bnx.inference.sample.discrete.cutset import Cutset, Lookahead
from bnx.inference.sample.discrete.elimination import log_sum
from bnx.inference.sample.discrete.settings import Cost
from bnx.tensor.drawing import pick
from bnx.tensor.factor import Array
from bnx.tensor.prune import States

LEAST_LOG = -200.0
"""Of a tilt beside the largest, so that no chance can underflow."""
EXTRA_DIMENSIONS = 2
"""Of a point, before the variables' own: the component, and whether it is defensive."""
_LEAST_WEIGHT = -80.0  # the logarithm of about the least number in single precision
_DEFENSIVE = 0.1  # the share of the draws that take some variables uniformly
_DEPARTURES = 2  # about how many: one alone would not find two faults that only matter together


class Proposal(NamedTuple):
    lookahead: Lookahead
    shares: Array
    """Of the components."""
    tilts: list[Array]
    """For each variable, (components, states)."""
    powers: list[float]
    """For each variable, that to which its lookahead is raised."""


class Draws(NamedTuple):
    states: States
    """(variables, draws)."""
    log_target: Array
    log_proposal: Array

    @property
    def log_weights(self) -> Array:
        return np.where(self.log_target > -np.inf, self.log_target - self.log_proposal, -np.inf)

    def only(self, which: States | slice) -> "Draws":
        return Draws(self.states[:, which], self.log_target[which], self.log_proposal[which])


def untilted(cutset: Cutset, lookahead: Lookahead) -> Proposal:
    tilts = [np.ones((1, size)) for size in cutset.sizes]
    return Proposal(lookahead, np.ones(1), tilts, [1.0] * len(tilts))


def weights_of(logs: Array) -> Array:
    """Over the states, the last dimension but one. A weight is 0 only if it is impossible."""
    below_top = logs - logs.max(-2, keepdims=True, initial=-1e300)
    # Single precision is quicker, and any weights will do as long as they are the ones divided by.
    weights = np.exp(np.maximum(below_top.astype(np.float32), _LEAST_WEIGHT))
    return np.asarray(weights * (logs > -np.inf), float)


def mixing_cost(cutset: Cutset, components: int) -> Cost:
    """Of a draw, beyond the cutset's pass."""
    variables = len(cutset.sizes)
    return Cost(4000 * variables, (1.5 + 1.5 * components) * variables, 8 * variables)


def draw(cutset: Cutset, proposal: Proposal, points: Array) -> Draws:
    states = np.zeros((len(cutset.sizes), points.shape[1]), np.intp)
    return _walk(cutset, proposal, states, points)


def density(cutset: Cutset, proposal: Proposal, states: States) -> Draws:
    return _walk(cutset, proposal, states, None)


def _walk(cutset: Cutset, proposal: Proposal, states: States, points: Array | None) -> Draws:
    (variables, count), components = states.shape, len(proposal.shares)
    cutset.meter.spend(mixing_cost(cutset, components).of(count))
    rate = _DEPARTURES / (variables + 2 * _DEPARTURES)
    log_target, columns = np.full(count, cutset.log_scale), np.arange(count)
    plain = np.log(proposal.shares)[:, None].repeat(count, 1)
    defensive = plain.copy()
    if points is not None:
        component = pick(proposal.shares[:, None], points[0]) if components > 1 else [0]
        defenders = np.flatnonzero(points[1] < _DEFENSIVE)
    blind = {variable for variable, power in enumerate(proposal.powers) if not power}
    passes = zip(cutset.ahead(proposal.lookahead, states, blind), proposal.tilts, proposal.powers)
    for variable, ((exact, expected), tilts, power) in enumerate(passes):
        weights = weights_of(exact if expected is None else exact + power * expected)
        weights = np.broadcast_to(weights, (len(weights), count))
        is_possible = weights > 0
        uniform = rate / (len(weights) if is_possible.all() else is_possible.sum(0))
        if points is not None:
            rows = weights * tilts.T.take(component, 1)
            own, even = rows.take(defenders, 1), is_possible.take(defenders, 1)
            rows[:, defenders] = own + even * (own.sum(0) / even.sum(0) * (rate / (1 - rate)))
            states[variable] = pick(rows, points[EXTRA_DIMENSIONS + variable])
        drawn = states[variable]
        places = drawn * count + columns
        log_target += exact.take(places if exact.shape[1] > 1 else drawn)
        chances = tilts.take(drawn, 1) * weights.take(places) / (tilts @ weights)
        plain += np.log(chances)
        defensive += np.log((1 - rate) * chances + uniform)
    logs = np.vstack([plain + np.log1p(-_DEFENSIVE), defensive + np.log(_DEFENSIVE)])
    return Draws(states, log_target, log_sum(logs))
