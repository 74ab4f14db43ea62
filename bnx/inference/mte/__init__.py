"""`mte`: Shenoy-Shafer propagation on piecewise bases that are fitted on the fly.

One loop solves on the current grids, estimates where the error is, marks those pieces and refines
them. It starts on cells of one node, which find the mass, and goes on to pieces of many nodes. It
ends when two orders of basis agree, and samples do not contradict them.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnx.errors import ImpossibleEvidenceError, LimitError
from bnx.inference.answer import Answer, distance
from bnx.inference.expectations import MomentPlan
from bnx.inference.mte.accuracy import Marginals, compared, marginals, moment_gap
from bnx.inference.mte.audit import contradictions, far_misses
from bnx.inference.mte.axis import NumericAxes, make_grids
from bnx.inference.mte.cells import around, first_pieces, refined_cells, widened
from bnx.inference.mte.importance import bulk, measures
from bnx.inference.mte.outline import first_axes
from bnx.inference.mte.pieces import Indicators, halved, indicators, refined_pieces
from bnx.inference.mte.potentials import GridSolution, Potentials
from bnx.inference.mte.settings import Tuning
from bnx.inference.problem import AIM, WORST, Problem
from bnx.inference.result import Estimate
from bnx.inference.rewriting import prepared
from bnx.inference.rewriting.centring import Origins, centred, far_origins, prior_origins, restored
from bnx.inference.rewriting.narrowing import narrowed
from bnx.inference.supports import is_impossible
from bnx.mte.grid import Grid
from bnx.tensor.factor import Array
from bnx.tensor.plan import OverBudgetError

DEFAULTS = Tuning()


class _Candidate(NamedTuple):
    answer: Answer
    solution: GridSolution
    marginals: Marginals
    unsettled: Collection[int]
    """The variables whose highest moment is far from converging."""


def solve(problem: Problem, settings: Tuning = DEFAULTS) -> Answer:
    refinement = Refinement(problem, settings)
    refinement.cost()
    refinement.moments.set_aside_long_tails()
    answer, share = refinement.run(), settings.ratio_share
    closer = settings._replace(aim_share=share, share_for_aim=share * settings.share_for_aim)
    result = refinement.moments.completed(answer.result, lambda own: solve(own, closer).result)
    return answer._replace(result=result)


def estimate(problem: Problem) -> Estimate:
    return Refinement(problem, DEFAULTS).cost()


class Refinement:
    """The state of the loop."""

    def __init__(self, problem: Problem, settings: Tuning) -> None:
        self._original, self._prepared, self._settings = problem, prepared(problem), settings
        if self._prepared.is_plainly_impossible:
            raise ImpossibleEvidenceError
        self._restarts = 0
        self._start(prior_origins(self._prepared))
        self.moments = MomentPlan(self._prepared)

    def _start(self, origins: Origins) -> None:
        self.origins, self.problem = origins, narrowed(centred(self._prepared, origins))
        self.potentials = Potentials(self.problem)
        self._first_axes = first_axes(self.potentials)
        self._on_cells(self._first_axes)

    def _on_cells(self, axes: NumericAxes) -> None:
        self.axes, self._cells, self.order = axes, axes, 1
        self._restarts, self._round, self._retries = self._restarts + 1, 0, 0
        self._best: _Candidate | None = None

    @property
    def _aim(self) -> float:
        settings, wanted = self._settings, min(self.problem.tolerance or AIM, self.moments.loosest)
        share = settings.ratio_share if self.moments.as_ratios else settings.aim_share
        return max(share * wanted, 1.5 * settings.rounding)

    def cost(self) -> Estimate:
        """From grids of a typical size. Raises if the method would not get far on the budget."""
        settings, budget = self._settings, self.problem.budget
        edges = np.arange(settings.typical_pieces + 1.0)
        axes = {v: replace(axis, edges=edges[: len(axis.edges)]) for v, axis in self.axes.items()}
        one = self.potentials.cost("mte", make_grids(self.problem, axes, settings.order + 2))
        work = settings.typical_passes * one.work
        if work > settings.share_for_tolerance * budget.work:
            raise OverBudgetError(work / settings.share_for_tolerance, one.memory, budget)
        return replace(one, work=work)

    def run(self) -> Answer:
        while True:
            try:
                is_done = not self.step()
            except LimitError:
                if not (is_done := self._best is not None):
                    raise
            if is_done and (answer := self._audited()):
                return answer

    def step(self) -> bool:
        """One round. False once the answer is good enough, or no better one is to be had."""
        self._round, self._work = self._round + 1, self.potentials.work
        self.solution = solution = self._solve(self.order)
        grids = {v: solution.grids[self.problem.network.names[v]] for v in self.axes}
        if solution.log_evidence == -math.inf:
            return self._retry(grids)
        weighted = measures(self.potentials, solution, self.moments.on_grid, self._settings)
        return (self._refine_cells if self.order == 1 else self._refine_pieces)(grids, weighted)

    def _solve(self, order: int) -> GridSolution:
        return self.potentials.solve(make_grids(self.problem, self.axes, order))

    def _retry(self, grids: Mapping[int, Grid]) -> bool:
        """After a solution that does not show where to refine."""
        self._retries += 1
        if self.order > 1:  # negative entries can cancel on too coarse a grid
            self.axes = {v: halved(axis, grids[v]) for v, axis in self.axes.items()}
            return self._retries <= self._settings.most_retries
        marks = {v: (axis.breakpoints, axis.edges) for v, axis in self.axes.items()}
        if self._retries == 1 and is_impossible(self.problem, marks):
            raise ImpossibleEvidenceError
        if self._retries > self._settings.most_retries:
            raise LimitError("it finds no values that meet the evidence, but cannot rule them out")
        self.axes = {variable: widened(axis) for variable, axis in self.axes.items()}
        return True

    def _refine_cells(self, grids: Mapping[int, Grid], weighted: Mapping[int, Array]) -> bool:
        settings, problem, aim = self._settings, self.problem, self._aim
        bulks, cells = {}, {}
        for v, grid in grids.items():
            rows = weighted[v]  # a moment needs its tail only as far as the aim
            rows[1:] *= np.fmin(
                1, rows[1:] * settings.negligible / (settings.moment_share * aim) ** 2
            )
            if rows[0, : grid.spread].sum() > aim:
                bulks[v] = bulk(grid, rows[0], with_atoms=False)
            # A source must reach further than what it feeds, or its end would show in the tail.
            reach = settings.farthest ** (0.7 if problem.unknown_parents(v) else 1)
            cells[v] = refined_cells(self.axes[v], grid, rows, reach, settings)
        origins, self._cells = far_origins(self._prepared, self.origins, bulks), cells
        has_grown = any(cells[v].size > axis.size for v, axis in self.axes.items())
        if origins != self.origins and self._restarts < settings.most_restarts / 2:
            self._start(origins)
        elif has_grown and self._round < settings.most_cell_rounds:
            self.axes = cells
        else:
            solved = {v: replace(cells[v], counts=axis.counts) for v, axis in self.axes.items()}
            self.axes = {v: first_pieces(solved[v], grids[v], weighted[v], settings) for v in grids}
            self.order = settings.order if aim > settings.fine_aim else settings.fine_order
            share = settings.share_for_tolerance if problem.tolerance else settings.share_for_aim
            self._allowance = share * problem.budget.work + 10 * self.potentials.work
            self._round, self._threshold = 0, settings.slack * aim
            self._stalls, self._least_error, self._least_roughness = 0.0, math.inf, math.inf
        return True

    def _refine_pieces(self, grids: Mapping[int, Grid], weighted: Mapping[int, Array]) -> bool:
        settings, axes, found = self._settings, self.axes, {}
        for v, axis in axes.items():
            is_asked, name = v in self.problem.query.needed, self.problem.network.names[v]
            found[v] = indicators(axis, self.solution, name, weighted[v], is_asked, settings)
        worst = max((each.roughness.max(initial=0) for each in found.values()), default=0)
        floor, work, limit = 0.0, self.potentials.work, self._threshold
        is_costly = work - self._work > 3 * settings.costly_round
        is_last = work > self._allowance or self._round >= settings.most_piece_rounds
        if worst < settings.slack * limit or self._round > 3 or is_last or is_costly:
            error = self._compare(self.solution, found)
            floor = settings.unseen_weight * sum(each.unseen for each in found.values())
            # A cheap round may fail many times, as it must while it closes in on a narrow peak.
            stall = min(1, (self.potentials.work - self._work) / settings.costly_round + 0.1)
            stall *= 1 if worst > self._least_roughness / 2 else 0.4
            self._stalls = 0 if error < self._least_error / 2 else self._stalls + stall
            self._least_error = min(self._least_error, error)
            self._least_roughness = min(self._least_roughness, worst)
            if is_last or error <= self._aim or self._stalls >= settings.most_stalls:
                return False
            limit = min(limit, max(worst * self._aim / error / 2, worst / 300, limit / 30))
        # An error that no piece accounts for is spread over all of them.
        self._threshold, may_improve = limit, self._least_error > 2 * floor
        to_all = may_improve and self._stalls > settings.most_stalls / 2
        self.axes = {v: refined_pieces(axes[v], grids[v], found[v], limit, to_all) for v in axes}
        return may_improve or any(self.axes[v].size > axis.size for v, axis in axes.items())

    def _compare(self, coarse: GridSolution, estimates: Mapping[int, Indicators]) -> float:
        """Solves at the higher order too, keeps the answer if it is best, and gives its error."""
        try:
            fine = self._solve(self.order + 2)
        except OverBudgetError:
            coarse, fine = self._solve(self.order - 2), coarse
        if -math.inf in (coarse.log_evidence, fine.log_evidence):
            return math.inf
        if fine.fault and math.isclose(coarse.illegal_mass, fine.illegal_mass, rel_tol=0.5):
            raise fine.fault
        moments, unseen = self.moments.on_grid, sum(each.unseen for each in estimates.values())
        rough, found = (marginals(self.problem, self.axes, moments, s) for s in (coarse, fine))
        answer = compared(self.problem, (coarse, fine), (rough, found), unseen, self._settings)
        error, best = answer.result.doubt, self._best and self._best.answer.result
        # A finer grid that disagrees with a coarser one's claim outranks it.
        if not best or error < best.doubt or distance(answer.result, best) > best.doubt + error:
            gaps = {v: max(estimates[v].unseen, moment_gap(rough[v], found[v])) for v in moments}
            unsettled = [v for v in gaps if gaps[v] * self._settings.unseen_weight > WORST]
            self._best = _Candidate(answer, fine, found, unsettled)
        return error

    def _audited(self) -> Answer | None:
        """The best answer; or None, having started again with what is wrong with it put right."""
        if self._best is None:
            raise LimitError("its grids did not settle")
        answer, solution, found, unsettled = self._best
        may_restart, error = self._restarts < self._settings.most_restarts, answer.result.doubt
        if error > self.moments.loosest:
            if may_restart and self.moments.give_up(unsettled):
                self._on_cells(self._first_axes)
                return None
            if error > WORST:
                return answer  # to be refused for its error
            raise LimitError("a moment does not converge")
        cases = contradictions(self.problem, solution, error, self.potentials.work, self._settings)
        if far := far_misses(self.problem, self.axes, solution, answer, self._settings):
            cases = far.cases
            if may_restart and self.moments.doubt_tails(far.moments):
                self._on_cells(self._first_axes)
                return None
        if cases is None:
            return restored(self._original, self.origins, answer, found, self.problem)
        if not may_restart:
            raise LimitError("samples contradict its answer")
        names = self.problem.network.names
        self._on_cells({v: around(axis, cases[names[v]]) for v, axis in self._cells.items()})
        return None
