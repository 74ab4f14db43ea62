"""A proposal fitted to weighted draws.

A variable's target is its distribution given all the others, not the one state that was drawn, so
rare states are fitted too.
"""

import numpy as np
from numpy.random import Generator

from bnx.inference.sample.discrete.cutset import Cutset, Lookahead
from bnx.inference.sample.discrete.elimination import normalised
from bnx.inference.sample.discrete.gibbs import indicators
from bnx.inference.sample.discrete.proposal import LEAST_LOG, Proposal, weights_of
from bnx.tensor.factor import Array
from bnx.tensor.prune import States

# A lookahead counts a shared cause once for each of its effects, so it can be far too sure.
_POWERS = 1.0, 0.3, 0.0
_SCALING_SWEEPS, _CLUSTER_ROUNDS, _TILT_ROUNDS = 3, 8, 3
_EVEN_SHARE = 0.1  # of the draws, which the components share equally


def fit(
    cutset: Cutset,
    start: Lookahead,
    states: States,
    weights: Array,
    components: int,
    random: Generator,
) -> Proposal:
    """To possible draws, whose weights sum to 1."""
    targets = [normalised(logs) for _, logs in cutset.around(states, range(len(states)))]
    lookahead = cutset.lookahead(_SCALING_SWEEPS, start, [rows @ weights for rows in targets])
    members = _clusters(indicators(states, cutset.sizes), weights, components, random)
    cutset.meter.spend(40_000 * len(states) + 5 * members.size * sum(cutset.sizes))
    masses = members.sum(1)
    unseen = (members**2).sum(1) / masses  # the weight of one draw in each
    tilts, powers = [], []
    for (exact, expected), target in zip(cutset.ahead(lookahead, states), targets):
        # A variable that is nearly certain gains nothing from a choice of power.
        has_choice = expected is not None and (target @ weights).max() < 1 - unseen.min()
        tried = _POWERS if has_choice else _POWERS[:1]
        logs = (
            exact + power * expected if power and expected is not None else exact for power in tried
        )
        bases = weights_of(np.array(np.broadcast_arrays(*logs)))
        own, fits = _tilts(bases, target, members, unseen)
        best = int(fits.argmax())
        tilts.append(own[best])
        powers.append(tried[best])
    shares = (1 - _EVEN_SHARE) * masses / masses.sum() + _EVEN_SHARE / len(masses)
    return Proposal(lookahead, shares, tilts, powers)


def _clusters(ones: Array, weights: Array, count: int, random: Generator) -> Array:
    """The weights shared out, (clusters, draws), by k-means from seeds that lie far apart."""
    if count == 1:
        return weights[None]
    length, chances = ones[:, 0].sum(), weights
    seeds: list[Array] = []
    distances = np.full(len(weights), np.inf)
    while len(seeds) < count and chances.any():
        seeds.append(ones[:, random.choice(len(weights), p=chances / chances.sum())])
        distances = np.minimum(distances, length - seeds[-1] @ ones)
        chances = weights * distances**2
    centres = np.array(seeds)
    for _ in range(_CLUSTER_ROUNDS):
        members = normalised(np.log(centres + 1e-3) @ ones) * weights
        members = members[members.sum(1) > 1e-5]
        centres = members @ ones.T / members.sum(1, keepdims=True)
    return np.asarray(members)


def _tilts(bases: Array, target: Array, members: Array, unseen: Array) -> tuple[Array, Array]:
    """For each base (states, draws or 1), tilts (clusters, states) and the log likelihood.

    Each step is Mantel and Haenszel's odds ratio, which is exact where the draws share one base.
    """
    bases = np.broadcast_to(bases, (len(bases), *target.shape))
    seen = members @ target.T
    is_tilted = seen < seen.max(1, keepdims=True)
    is_tilted |= (~is_tilted).cumsum(1) > 1
    # A state too rare to have been drawn keeps the chance that the lookahead gives it.
    expected = members @ (bases[0] / bases[0].sum(0)).T
    floor = np.maximum(np.minimum(expected, unseen[:, None]) - seen, 0) + 1e-14
    hits, misses = (bases * target).mT, (bases * (1 - target)).mT
    tilts = np.ones((len(bases), *seen.shape))
    for _ in range(_TILT_ROUNDS):
        scaled = members / (tilts @ bases)
        under = np.maximum(seen - tilts * (scaled @ hits), 0) + floor
        over = tilts * (scaled @ misses) + 1e-14
        tilts = np.where(is_tilted, tilts * under / over, tilts)
        tilts = np.maximum(tilts / tilts.max(2, keepdims=True), np.exp(LEAST_LOG))
    if len(bases) == 1:
        return tilts, np.zeros(1)
    fits = (seen * np.log(tilts)).sum((1, 2)) - (members * np.log(tilts @ bases)).sum((1, 2))
    return tilts, fits + (target * np.log(np.maximum(bases, 1e-300))).sum(1) @ members.sum(0)
