"""The search for modes: Gibbs chains, some annealed and some held for a while in a rare state."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from bnx.inference.sample.discrete.cutset import Cutset, Lookahead
from bnx.inference.sample.discrete.elimination import normalised
from bnx.inference.sample.discrete.proposal import Draws, density, untilted, weights_of
from bnx.inference.sample.discrete.settings import Settings
from bnx.tensor.drawing import pick
from bnx.tensor.factor import Array
from bnx.tensor.prune import States

_HOTTEST = 0.03  # the least power to which the distribution is raised
_HELD_SWEEPS = 3


def modes(
    cutset: Cutset, lookahead: Lookahead, settings: Settings, random: Generator, most: int
) -> Draws:
    """Where at most so many chains end. `log_proposal` is of how many would end in that state."""
    rare = [
        (variable, state)
        for variable, belief in enumerate(lookahead.beliefs)
        for state in np.argsort(belief)[:-1]
    ]
    annealed = min(settings.chains, most // 2)
    held = random.permutation(np.array(rare))[: most - annealed]
    holds, held_at = np.vstack([held, np.full((annealed, 2), -1)]).T
    powers = np.append(np.ones(len(held)), _HOTTEST ** random.random(annealed))
    states = np.zeros((len(cutset.sizes), len(holds)), np.intp)

    def move(variable: int, logs: Array, is_holding: bool) -> Array:
        rows = weights_of(logs)
        states[variable] = pick(rows, random.random(len(holds)))
        if is_holding:
            own = np.flatnonzero(holds == variable)
            own = own[rows[held_at[own], own] > 0]
            states[variable, own] = held_at[own]
        return rows

    for variable, (exact, expected) in enumerate(cutset.ahead(lookahead, states)):
        move(variable, (exact if expected is None else exact + expected) * powers, True)
    for sweep in range(settings.sweeps):
        cooled = powers ** max(0, 1 - sweep / (settings.sweeps - 2))
        around = cutset.around(states, range(len(states)))
        kernels = [move(v, logs * cooled, sweep < _HELD_SWEEPS) for v, logs in around]
    found = density(cutset, untilted(cutset, lookahead), states)
    is_possible = np.flatnonzero(found.log_target > -np.inf)
    if not len(is_possible):
        return found.only(is_possible)
    found, kernels = found.only(is_possible), [rows[:, is_possible] for rows in kernels]
    # Each chain's last sweep stands for a distribution of independent variables about it.
    logs = np.vstack([np.log(np.maximum(rows / rows.sum(0), 1e-300)) for rows in kernels])
    cutset.meter.spend(len(is_possible) ** 2 * (2 + len(logs) / 100))
    _, log_counts = normalised(np.nan_to_num(logs).T @ indicators(found.states, cutset.sizes))
    return found._replace(log_proposal=log_counts)


def indicators(states: States, sizes: Sequence[int]) -> Array:
    """(states of all variables, draws), with 1 where a draw has that state."""
    ones = np.zeros((sum(sizes), states.shape[1]))
    np.put_along_axis(ones, states + np.cumsum([0, *sizes[:-1]])[:, None], 1, 0)
    return ones
