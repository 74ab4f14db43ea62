"""Searches and draws, for as long as the aim and the effort call for them."""

import math

import numpy as np
from numpy.random import Generator

from bnx.errors import LimitError
from bnx.inference.problem import SAMPLED_AIM, WORST, Problem
from bnx.inference.progress import announce
from bnx.inference.result import Result
from bnx.inference.sample.discrete.cutset import Cutset
from bnx.inference.sample.discrete.gibbs import modes
from bnx.inference.sample.discrete.proposal import EXTRA_DIMENSIONS, draw, mixing_cost
from bnx.inference.sample.discrete.search import search
from bnx.inference.sample.discrete.settings import Cost, Meter, Settings
from bnx.inference.sample.discrete.tally import REPLICATES, Tally
from bnx.inference.sample.points import Points
from bnx.inference.sample.replicates import SCRAMBLES, SEARCHES

_PROPAGATION_SWEEPS = 12
_FIRST, _BLOCK, _FEWEST = 512, 1024, 16  # draws of one replicate
_POLISH, _PERSIST = 0.1, 3  # efforts: to improve on the aim, and to reach it
_POLISHED = 1e-4
_SETTLED = 0.6  # of the aim
_ATTEMPTS = 3
_INEFFICIENT = 0.25


def block_size(cutset: Cutset, cost: Cost) -> int:
    """The most draws of one replicate that fit in memory at once: a power of two."""
    memory = cutset.problem.budget.memory
    most = min(memory / 2, 4e8) / SCRAMBLES / (cost.memory + 200)
    if most < _FEWEST and (most := min(_FEWEST, most * memory / 8e8)) < _FEWEST:
        needed = 2 * SCRAMBLES * _FEWEST * (cost.memory + 200) / 1e9
        raise LimitError(f"it would need {needed:.3g} GB, and --max-memory is {memory / 1e9:.3g} GB")
    return 1 << int(math.log2(min(most, _BLOCK)))


class Run:
    """Independent searches on one cutset, and the draws from what each found."""

    def __init__(self, problem: Problem, settings: Settings, meter: Meter, random: Generator) -> None:
        start = meter.spent
        self.cutset = cutset = Cutset(problem, settings, meter)
        self.tally = tally = Tally(cutset)
        mixing = mixing_cost(cutset, settings.components[-1])
        self._block = block_size(cutset, cutset.cost.plus(mixing, tally.cost))
        most = int(max(problem.budget.memory / 4 / (cutset.cost.memory + 1), SCRAMBLES * _FEWEST))
        lookahead = cutset.lookahead(_PROPAGATION_SWEEPS)
        settings = settings._replace(draws=min(settings.draws, most // 2))
        self.found = []
        for ends in modes(cutset, lookahead, settings, random, most):
            announce("sample")
            self.found.append(search(cutset, lookahead, ends, settings, *random.spawn(1)))
        self.search_work = meter.spent - start
        self._split = EXTRA_DIMENSIONS + len(cutset.sizes)
        dimensions = self._split + tally.completion.dimensions
        self._points = [Points(dimensions, own) for own in random.spawn(REPLICATES)]
        # The first dimensions of the points are the most even, so the least certain take them.
        certainty = [belief.max() for belief in self.found[0].proposal.lookahead.beliefs]
        ranks = np.argsort(np.argsort([*[0] * EXTRA_DIMENSIONS, *certainty], kind="stable"))
        self._dimensions = np.append(ranks, np.arange(self._split, dimensions))
        self.count, self.draw_work = 0, 0.0
        """The draws of each replicate, and the work of one more for each."""

    @property
    def efficiency(self) -> float:
        return self.tally.effective_size / self.tally.count

    def extend(self, goal: float) -> Result:
        """The answer from at least so many draws of each replicate."""
        cutset, tally = self.cutset, self.tally
        while self.count < goal:
            start = cutset.meter.spent
            size = min(self._block, self.count or _FIRST)
            for number, found in enumerate(self.found):
                own = slice(number * SCRAMBLES, (number + 1) * SCRAMBLES)
                points = np.hstack([each.take(size) for each in self._points[own]])[self._dimensions]
                cutset.meter.spend(10_000 + points.size + 10 * points.shape[1])
                draws = draw(cutset, found.proposal, points)
                tally.add(draws.states, draws.log_weights, points[self._split :], own)
            self.count += size
            self.draw_work = (cutset.meter.spent - start) / size
        if not tally.effective_size:
            raise LimitError("no sample agrees with the evidence, which may be impossible")
        count, log_total = REPLICATES * self.count, tally.log_evidence
        return tally.result(min(1.0, max(each.missed(count, log_total) for each in self.found)))


def sampled(problem: Problem, settings: Settings, random: Generator) -> tuple[Result, Run]:
    """The best answer, whose error may be too large to print, and the run that gave it."""
    meter, best = Meter(problem.budget), None
    for attempt in range(_ATTEMPTS):
        try:
            run = Run(problem, settings, meter, random)
            result, is_final = _refined(run, attempt)
        except LimitError:
            if best is None:
                raise
            break
        if best is None or result.doubt <= best[0].doubt:
            best = result, run
        if is_final:
            break
        settings = settings.enlarged()
    assert best is not None
    return best


def _refined(run: Run, attempt: int) -> tuple[Result, bool]:
    """The run's answer, and whether that is the end, or a larger search should be tried."""
    problem, meter = run.cutset.problem, run.cutset.meter
    limit = min(problem.tolerance or WORST, WORST)
    aim, goal = min(problem.tolerance or SAMPLED_AIM, WORST), float(_FIRST)
    while True:
        result = run.extend(goal)
        error = result.doubt
        announce("sample", error if error < math.inf else None)
        if error > limit:
            target, ceiling = limit, problem.budget.work
        elif error > aim:
            target, ceiling = aim, min(_PERSIST * problem.effort, problem.budget.work)
        else:
            target, ceiling = _POLISHED, 0 if problem.tolerance else _POLISH * problem.effort
        left, each = ceiling - meter.spent, run.draw_work
        needed = each * run.count * (min(error, 1) / target) ** 2
        may_search = attempt + 1 < _ATTEMPTS and error > aim and 5 * run.search_work < left
        if may_search and run.efficiency < _INEFFICIENT and needed > 10 * run.search_work:
            # A second search that leaves a handful of effective draws will not be saved by a third.
            return result, attempt > 0 and run.efficiency < 1e-3
        is_hopeless = error > limit and needed > 4 * left and each * run.count > run.search_work
        if error <= target or is_hopeless or left < 1.2 * each * min(run.count, _BLOCK):
            return result, True
        run.tally.settle(_SETTLED * min(target, aim))
        more = run.count * float(np.clip(1.1 * (error / target) ** 2 - 1, 0.25, 3))
        goal = run.count + max(1, min(more, left / each / 1.2 - _BLOCK))
