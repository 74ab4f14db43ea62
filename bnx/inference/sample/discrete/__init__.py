"""`sample` for discrete networks: importance sampling of a cutset, with the rest summed exactly."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bnx.errors import LimitError
from bnx.inference import exact
from bnx.inference.answer import Answer
from bnx.inference.problem import SAMPLED_AIM, Problem
from bnx.inference.result import Estimate
from bnx.inference.sample.discrete.cutset import Cutset
from bnx.inference.sample.discrete.effort import best_run
from bnx.inference.sample.discrete.proposal import mixing_cost
from bnx.inference.sample.discrete.resampling import draws
from bnx.inference.sample.discrete.run import block_size
from bnx.inference.sample.discrete.settings import DEFAULT, Meter, Settings
from bnx.inference.sample.discrete.tally import Tally
from bnx.inference.sample.doubtful import with_doubtful
from bnx.inference.sample.replicates import SCRAMBLES, SEARCHES
from bnx.tensor.plan import Budget

__all__ = ["draws", "estimate", "solve"]

_ROUNDING = 1e-12
_EXACT_BYTES = 5e7  # more would let large tables be built before a refusal
_MANY_LINKS = 1000
_SEARCH_PASSES = 12  # about, over the draws of one round


def solve(problem: Problem, settings: Settings = DEFAULT) -> Answer:
    with suppress(LimitError):
        result = exact.solve(_if_cheap(problem, settings)).result
        error = _ROUNDING * (1 if problem.query.needed else max(1, abs(result.log_evidence)))
        return Answer(replace(result, method="sample", error=error))
    result = best_run(problem, settings, np.random.default_rng(problem.seed)).result
    return with_doubtful(problem, result)


def estimate(problem: Problem) -> Estimate:
    with suppress(LimitError):
        return replace(exact.estimate(_if_cheap(problem, DEFAULT)), method="sample")
    cutset = Cutset(problem, DEFAULT, Meter(problem.budget))
    cost = cutset.cost.plus(mixing_cost(cutset, 1), Tally(cutset).cost)
    block = SCRAMBLES * block_size(problem, cost)
    # With perfect weights, and the variance of a probability of one in ten.
    count = (1.2 / (problem.tolerance or SAMPLED_AIM)) ** 2
    searching = SEARCHES * _SEARCH_PASSES * cutset.cost.of(DEFAULT.draws)
    work = searching + cost.of(block) * count / block
    steps = len(cutset.sizes) + len(cutset.buckets)
    return Estimate("sample", steps, min(work, problem.budget.work), block * cost.memory, 1)


def _if_cheap(problem: Problem, settings: Settings) -> Problem:
    """With a budget that allows summing everything only if sampling would take longer."""
    network = problem.network
    gates = (v for v in problem.evidence_ancestors if network.variables[v].form.is_gate)
    effects = Counter(cause for gate in gates for cause in network.parents[gate])
    if sum(count for count in effects.values() if count > 2) > _MANY_LINKS:
        raise LimitError("its gates share so many causes that even a plan is slow to make")
    work = settings.exact_share * replace(problem, tolerance=None).effort
    return replace(problem, budget=Budget(min(problem.budget.memory, _EXACT_BYTES), work))
