"""`sample` for discrete networks: importance sampling of a cutset, with the rest summed exactly."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from bnx.errors import LimitError
from bnx.inference import exact
from bnx.inference.answer import Answer, chances
from bnx.inference.problem import SAMPLED_AIM, Problem
from bnx.inference.result import Estimate
from bnx.inference.sample.discrete.cutset import Cutset
from bnx.inference.sample.discrete.proposal import mixing_cost
from bnx.inference.sample.discrete.run import block_size, sampled
from bnx.inference.sample.discrete.settings import Meter, Settings
from bnx.inference.sample.discrete.tally import Tally
from bnx.inference.sample.replicates import SCRAMBLES, SEARCHES

_DEFAULT = Settings()
_ROUNDING = 1e-12
_FEW_RARE = 8
_SEARCH_PASSES = 30  # about, over the draws of one round


def solve(problem: Problem, settings: Settings = _DEFAULT) -> Answer:
    with suppress(LimitError):
        result = exact.solve(_if_cheap(problem, settings)).result
        error = _ROUNDING * (1 if problem.query.needed else max(1, abs(result.log_evidence)))
        return Answer(replace(result, method="sample", error=error))
    result, _ = sampled(problem, settings, np.random.default_rng(problem.seed))
    rare = [chance for chance in chances(problem, result) if chance.value < result.doubt / 10]
    if len(rare) > _FEW_RARE:
        rare = [chance for chance in rare if chance.state is None or not chance.value]
    return Answer(result, rare)


def estimate(problem: Problem) -> Estimate:
    with suppress(LimitError):
        return replace(exact.estimate(_if_cheap(problem, _DEFAULT)), method="sample")
    cutset = Cutset(problem, _DEFAULT, Meter(problem.budget))
    cost = cutset.cost.plus(mixing_cost(cutset, 1), Tally(cutset).cost)
    block = SCRAMBLES * block_size(cutset, cost)
    # With perfect weights, and the variance of a probability of one in ten.
    draws = (1.2 / (problem.tolerance or SAMPLED_AIM)) ** 2
    work = SEARCHES * _SEARCH_PASSES * cutset.cost.of(_DEFAULT.draws) + cost.of(block) * draws / block
    steps = len(cutset.sizes) + len(cutset.buckets)
    return Estimate("sample", steps, min(work, problem.budget.work), block * cost.memory, 1)


def _if_cheap(problem: Problem, settings: Settings) -> Problem:
    """With a budget that allows summing everything only if sampling would take longer."""
    work = settings.exact_share * replace(problem, tolerance=None).effort
    return replace(problem, budget=problem.budget._replace(work=work))
