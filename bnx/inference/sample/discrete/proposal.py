"""A proposal for the cutset: its variables drawn in turn, each with a look at the factors ahead.

Each component of a mixture tilts every variable's states in its own way. And some draws take one
variable uniformly, so that every branch is tried however unlikely it looks.
"""

from typing import NamedTuple

import numpy as np

from bnx.inference.sample.discrete.cutset import Cutset, Lookahead
from bnx.inference.sample.discrete.settings import Cost
from bnx.tensor.drawing import pick
from bnx.tensor.factor import Array
from bnx.tensor.prune import States

LEAST_LOG = -200.0
"""Of a weight or a tilt beside the largest, so that their product cannot underflow."""
EXTRA_DIMENSIONS = 2
"""Of a point, before the variables' own: the component, and the variable taken uniformly."""
_UNIFORM_SHARE = 0.125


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
    below_top = logs - np.maximum(logs.max(-2, keepdims=True), -1e300)
    return np.asarray(np.exp(np.maximum(below_top, LEAST_LOG)) * (below_top > -np.inf))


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
    log_target, columns = np.full(count, cutset.log_scale), np.arange(count)
    logs = np.log(proposal.shares)[:, None].repeat(count, 1)
    # For each component, the sum over variables of the uniform chance over the component's own.
    ratios = np.full(logs.shape, 0.0 if variables else 1.0)
    if points is not None:
        component = pick(proposal.shares[:, None], points[0])
        uniform = (points[1] * (variables / _UNIFORM_SHARE)).astype(np.intp)
    blind = {variable for variable, power in enumerate(proposal.powers) if not power}
    passes = zip(cutset.ahead(proposal.lookahead, states, blind), proposal.tilts, proposal.powers)
    for variable, ((exact, expected), tilts, power) in enumerate(passes):
        weights = weights_of(exact if expected is None else exact + power * expected)
        is_possible = weights > 0
        if points is not None:
            rows = weights * tilts.T.take(component, 1)
            np.copyto(rows, is_possible, where=uniform == variable)
            states[variable] = pick(rows, points[EXTRA_DIMENSIONS + variable])
        drawn = states[variable]
        places = drawn * count + columns
        log_target += exact.take(places if exact.shape[1] > 1 else drawn)
        own = weights.take(places if weights.shape[1] > 1 else drawn)
        chances = tilts.take(drawn, 1) * own / (tilts @ weights)
        logs += np.log(chances)
        ratios += 1 / (chances * (len(weights) if is_possible.all() else is_possible.sum(0)))
    logs += np.log(1 - _UNIFORM_SHARE + _UNIFORM_SHARE * ratios / max(variables, 1))
    return Draws(states, log_target, np.logaddexp.reduce(logs))
