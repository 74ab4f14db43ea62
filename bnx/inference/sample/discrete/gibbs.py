"""The search for modes: Gibbs chains, some annealed and some held for a while in a rare state."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from bnx.inference.sample.discrete.cutset import Cutset, Lookahead
from bnx.inference.sample.discrete.elimination import log_sum
from bnx.inference.sample.discrete.metropolis import redraw
from bnx.inference.sample.discrete.proposal import Draws, density, untilted, weights_of
from bnx.inference.sample.discrete.settings import Settings
from bnx.inference.sample.replicates import SEARCHES
from bnx.tensor.drawing import pick
from bnx.tensor.factor import Array
from bnx.tensor.prune import States

_HOTTEST = 0.03  # the least power to which the distribution is raised
_WARM = 0.1  # the same for a held chain, where zeros call for redraws
_HELD_SWEEPS, _REDRAWS = 3, 4  # the second for each sweep
_MOST_CHAINS = 4096  # each is compared with every other


def modes(
    cutset: Cutset, lookahead: Lookahead, settings: Settings, random: Generator, most: int
) -> list[Draws]:
    """For each search, where its own annealed chains end, and the held chains that all share.

    There are at most so many chains. `log_proposal` is of how many would end in that state.
    """
    most = min(most, _MOST_CHAINS, int(np.sqrt(cutset.problem.budget.memory / 64)))
    beliefs = enumerate(lookahead.beliefs)
    rare = [(variable, state) for variable, own in beliefs for state in np.argsort(own)[:-1]]
    annealed = SEARCHES * min(settings.chains, most // 2 // SEARCHES)
    held = random.permutation(np.reshape(rare, (-1, 2)))[: most - annealed]
    holds, held_at = np.vstack([held, np.full((annealed, 2), -1)]).astype(np.intp).T
    powers = np.append(np.ones(len(held)), _HOTTEST ** random.random(annealed))
    owners = np.append(np.full(len(held), -1), np.arange(annealed) % SEARCHES)
    states = np.zeros((len(cutset.sizes), len(holds)), np.intp)

    def move(variable: int, logs: Array, is_holding: bool) -> Array:
        rows = weights_of(logs)
        states[variable] = pick(rows, random.random(len(holds)))
        if is_holding:
            own = np.flatnonzero(holds == variable)
            own = own[rows[held_at[own], own] > 0]
            states[variable, own] = held_at[own]
        return rows

    has_zeros = False
    for variable, (exact, expected) in enumerate(cutset.ahead(lookahead, states)):
        logs = exact if expected is None else exact + expected
        has_zeros |= not move(variable, logs * powers, True).all()
    if has_zeros:
        log_target = density(cutset, untilted(cutset, lookahead), states).log_target
        warm = np.where(holds < 0, _HOTTEST, _WARM) * (1 + 2 * random.random(len(holds)))
        for stage in np.linspace(0, 1.3, _REDRAWS * settings.sweeps):
            kept = np.where(stage < 1, holds, -1)
            redraw(cutset, lookahead, states, log_target, warm ** max(0, 1 - stage), kept, random)
        holds[:] = -1
        powers[random.random(len(holds)) < 0.5] = 1  # heat would undo what the redraws found
    for sweep in range(settings.sweeps):
        cooled = powers ** max(0, 1 - sweep / (settings.sweeps - 2))
        around = cutset.around(states, range(len(states)))
        kernels = [move(v, logs * cooled, sweep < _HELD_SWEEPS) for v, logs in around]
    ends = density(cutset, untilted(cutset, lookahead), states)
    # Each chain's last sweep stands for a distribution of independent variables about it.
    chances = np.vstack([np.empty((0, len(holds))), *(rows / rows.sum(0) for rows in kernels)])
    logs, found = np.log(np.fmax(chances, 1e-300)), []
    for search in range(SEARCHES):
        chains = np.flatnonzero(np.isin(owners, (-1, search)) & (ends.log_target > -np.inf))
        cutset.meter.spend(len(chains) ** 2 * (1 + len(logs) / 100))
        counts = log_sum(logs[:, chains].T @ indicators(states[:, chains], cutset.sizes))
        found.append(ends.only(chains)._replace(log_proposal=counts))
    return found


def indicators(states: States, sizes: Sequence[int]) -> Array:
    """(states of all variables, draws), with 1 where a draw has that state."""
    ones = np.zeros((sum(sizes), states.shape[1]))
    np.put_along_axis(ones, states + np.cumsum([0, *sizes])[:-1, None], 1, 0)
    return ones
