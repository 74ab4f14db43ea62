"""Cases from the posterior: the cutset by rejection, and then the rest exactly."""

import itertools
import math
from collections import deque

import numpy as np
from numpy.random import Generator

from bnx.errors import LimitError
from bnx.inference.exact.draws import Draw
from bnx.inference.problem import WORST, Problem
from bnx.inference.sample.discrete.completion import Completion
from bnx.inference.sample.discrete.effort import best_run
from bnx.inference.sample.discrete.proposal import EXTRA_DIMENSIONS, Draws, draw
from bnx.inference.sample.discrete.settings import DEFAULT, Settings
from bnx.inference.sample.rejection import accepted, log_bound
from bnx.inference.sample.replicates import SCRAMBLES
from bnx.tensor.prune import States

_PILOT = 1 << 14


def draws(problem: Problem, random: Generator, settings: Settings = DEFAULT) -> Draw:
    """For the relevant variables. The searches must agree on the evidence's probability."""
    with np.errstate(all="ignore"):
        run = best_run(problem.given(problem.evidence), settings, random)
    if not run.result.doubt <= WORST:
        raise LimitError("the network is too wide to draw cases for this evidence")
    cutset, size = run.cutset, SCRAMBLES * run.block
    cutset.meter.budget = problem.budget._replace(work=math.inf)  # any count may be asked for
    completion = Completion(cutset, problem.relevant)
    proposals = itertools.cycle(found.proposal for found in run.found)

    @np.errstate(all="ignore")
    def propose() -> Draws:
        points = random.random((EXTRA_DIMENSIONS + len(cutset.sizes), size))
        return draw(cutset, next(proposals), points)

    bound = log_bound(np.concatenate([propose().log_weights for _ in range(0, _PILOT, size)]))
    spare, total = np.empty((len(cutset.sizes), 0), np.intp), 0

    @np.errstate(all="ignore")
    def take(count: int) -> dict[int, States]:
        nonlocal spare, total
        kept, total = [spare], total + count
        while sum(each.shape[1] for each in kept) < count:
            own = propose()
            kept.append(own.states[:, accepted(own.log_weights - bound, total, random)])
        taken, spare = np.split(np.hstack(kept), [count], 1)
        cutset.require_defined(taken)
        states = dict(zip(cutset.axes, taken))
        deque(completion.rows(states, count, map(random.random, itertools.repeat(count))), 0)
        return {variable: states[variable] for variable in problem.relevant}

    return take
