"""`sample`: adaptive importance sampling, for any model."""

import math
from dataclasses import replace

import numpy as np

from bnx.errors import LimitError
from bnx.inference.answer import Answer, chances, report
from bnx.inference.problem import WORST, Problem
from bnx.inference.result import Estimate
from bnx.inference.rewriting import prepared_for_samples
from bnx.inference.rewriting.centring import restored
from bnx.inference.sample import discrete
from bnx.inference.sample.tally import Tally
from bnx.inference.simulation.adaptation import adapt
from bnx.inference.simulation.proposal import draw
from bnx.inference.simulation.sampler import DRAW_COST, Sampler

_AIM = 0.01
_EXTRA_SHARE = 0.05  # the share of the budget spent on improving an answer that is within `WORST`
_FIRST_CASES = 40_000
_FEW_RARE = 8


def solve(original: Problem) -> Answer:
    if original.is_discrete:
        return discrete.solve(original)
    problem, origins = prepared_for_samples(original)
    sampler, tally = Sampler(problem), Tally(problem)
    random = np.random.default_rng(problem.seed)
    work = problem.budget.work / DRAW_COST / 2
    most = min(work / sampler.cost, problem.budget.memory / tally.bytes_a_case)
    if most < 2000:
        raise LimitError(f"its budget allows only {most:.0f} samples")
    extra = _EXTRA_SHARE * work
    proposal = adapt(sampler, random, extra)
    aim = min(problem.tolerance or _AIM, WORST)
    block = int(np.clip(problem.budget.memory / 100 / len(sampler.order or [0]), 500, 1 << 14))
    goal, densities = min(_FIRST_CASES, most), sampler.fewest_densities
    while True:
        while tally.count < goal:
            tally.add(draw(sampler, proposal, random, min(block, math.ceil(goal - tally.count))))
            if sampler.fewest_densities < densities:  # a point mass, which outweighs all so far
                proposal, tally = adapt(sampler, random, extra), Tally(problem)
                densities = sampler.fewest_densities
        if tally.is_empty:
            raise LimitError("no sample agrees with the evidence, which may be impossible")
        log_evidence, marginals = tally.posteriors()
        result = report(problem, "sample", None, log_evidence, marginals)
        error = tally.error(result, marginals)
        allowed = problem.tolerance is None and error <= WORST
        needed = tally.count * (error / min(problem.tolerance or WORST, WORST)) ** 2
        ceiling = max(tally.count, min(most, extra / sampler.cost)) if allowed else most
        hopeless = tally.count > _EXTRA_SHARE * most / 4 and needed > 4 * most
        if error <= aim or tally.count >= ceiling or hopeless:
            break
        goal = min(ceiling, tally.count * float(np.clip(1.1 * (error / aim) ** 2, 1.3, 6)))
    rare = [chance for chance in chances(problem, result) if chance.value < error / 10]
    if len(rare) > _FEW_RARE:
        rare = [chance for chance in rare if chance.state is None or not chance.value]
    answer = Answer(replace(result, error=error), rare)
    return restored(original, origins, answer, marginals, problem)


def estimate(problem: Problem) -> Estimate:
    if problem.is_discrete:
        return discrete.estimate(problem)
    sampler, tally = Sampler(problem), Tally(problem)
    # With perfect weights, and at the rate of a 5% quantile or of a probability of one half.
    spread = 8.5 if problem.unknown else 2
    cases = (spread / (problem.tolerance or _AIM)) ** 2
    work = min(cases * sampler.cost * DRAW_COST, problem.budget.work)
    memory = min(cases * tally.bytes_a_case, problem.budget.memory)
    return Estimate("sample", len(sampler.order), work, memory, 1)
