"""A move for networks with zeros, where no variable can change unless its effects do too."""

import numpy as np
from numpy.random import Generator

from bnx.inference.sample.discrete.cutset import Cutset, Lookahead
from bnx.inference.sample.discrete.proposal import weights_of
from bnx.tensor.drawing import pick
from bnx.tensor.factor import Array
from bnx.tensor.prune import States

_REDRAWN = 0.1, 0.5  # the least and the greatest share of the variables


def redraw(
    cutset: Cutset,
    lookahead: Lookahead,
    states: States,
    log_target: Array,
    powers: Array,
    holds: States,
    random: Generator,
) -> None:
    """Draw some variables again given the earlier ones, with any that this makes impossible.

    Each chain accepts by its power of the target, and keeps the variable that it holds if it can.
    Changes `states` and `log_target`.
    """
    count = len(powers)
    new, columns, shares = states.copy(), np.arange(count), random.uniform(*_REDRAWN, count)
    log_new, log_odds = np.full(count, cutset.log_scale), np.zeros(count)
    for variable, (exact, expected) in enumerate(cutset.ahead(lookahead, new)):
        # Only the lookahead's zeros count, since its weights are what may have hidden a mode.
        logs = exact if expected is None else np.where(expected > -np.inf, exact, -np.inf)
        logs, old = np.broadcast_to(logs, (len(logs), count)), states[variable]
        is_forced = (before := logs[old, columns]) == -np.inf
        is_chosen = (random.random(count) < shares) & (holds != variable) & ~is_forced
        drawn = pick(weights_of(logs * powers), random.random(count))
        new[variable] = np.where(is_chosen | is_forced, drawn, old)
        log_new += (after := logs[new[variable], columns])
        log_odds += np.where(is_chosen, after - before, 0)
    gain = powers * (log_new - log_target - log_odds)
    is_accepted = (gain > np.log(random.random(count))) | (log_target == -np.inf)
    states[:, is_accepted], log_target[is_accepted] = new[:, is_accepted], log_new[is_accepted]
