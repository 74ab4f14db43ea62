"""Searches and draws, for as long as the aim and the effort call for them."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from bnx.errors import LimitError
from bnx.inference.problem import SAMPLED_AIM, WORST, Problem
from bnx.inference.progress import announce
from bnx.inference.result import Result
from bnx.inference.sample.discrete.cutset import Cutset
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
        self._tally = tally = Tally(cutset)
        mixing = mixing_cost(cutset, settings.components[-1])
        self._block = block_size(cutset, cutset.cost.plus(mixing, tally.cost))
        most = int(max(problem.budget.memory / 4 / (cutset.cost.memory + 1), SCRAMBLES * _FEWEST))
        lookahead = cutset.lookahead(_PROPAGATION_SWEEPS)
        self.found = []
        for own in random.spawn(SEARCHES):
            announce("sample")
            self.found.append(search(cutset, lookahead, settings, own, most))
        self.search_work = meter.spent - start
        self._split = EXTRA_DIMENSIONS + len(cutset.sizes)
        dimensions = self._split + tally.completion.dimensions
        self._points = [Points(dimensions, own) for own in random.spawn(REPLICATES)]
        self.count, self.draw_work = 0, 0.0
        """The draws of each replicate, and the work of them all."""

    @property
    def efficiency(self) -> float:
        return self._tally.effective_size / self._tally.count

    def extend(self, goal: float) -> Result:
        """The answer from at least so many draws of each replicate."""
        cutset, tally, start = self.cutset, self._tally, self.cutset.meter.spent
        while self.count < goal:
            size = min(self._block, self.count or _FIRST)
            for number, found in enumerate(self.found):
                own = slice(number * SCRAMBLES, (number + 1) * SCRAMBLES)
                points = np.hstack([each.take(size) for each in self._points[own]])
                cutset.meter.spend(10_000 + points.size + 10 * points.shape[1])
                draws = draw(cutset, found.proposal, points)
                tally.add(draws.states, draws.log_weights, points[self._split :], own)
            self.count += size
        if not tally.effective_size:
            raise LimitError("no sample agrees with the evidence, which may be impossible")
        result = tally.result()
        self.draw_work += cutset.meter.spent - start
        missed = max(each.missed(SCRAMBLES * self.count, result.log_evidence) for each in self.found)
        return replace(result, error=result.doubt + missed)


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
        left, each = ceiling - meter.spent, run.draw_work / run.count
        needed = run.draw_work * (min(error, 1) / target) ** 2
        may_search = attempt + 1 < _ATTEMPTS and error > aim and 5 * run.search_work < left
        if may_search and run.efficiency < _INEFFICIENT and needed > 10 * run.search_work:
            # A second search that leaves a handful of effective draws will not be saved by a third.
            return result, attempt > 0 and run.efficiency < 1e-3
        is_hopeless = error > limit and needed > 4 * left and run.draw_work > run.search_work
        if error <= target or is_hopeless or left < 1.2 * each * min(run.count, _BLOCK):
            return result, True
        more = run.count * float(np.clip(1.1 * (error / target) ** 2 - 1, 0.25, 3))
        goal = run.count + max(1, min(more, left / each / 1.2 - _BLOCK))
