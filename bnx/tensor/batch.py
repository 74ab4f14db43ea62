"""One program for many cases: on a tape, or if its steps are large, along an axis of cases."""

import itertools
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bnx.tensor.chain import arrange
from bnx.tensor.factor import (
    LEAST_PLAIN,
    Array,
    Axes,
    Factor,
    FactorGraph,
    Scaled,
    lowest_order,
    ones,
)
from bnx.tensor.instructions import LANES
from bnx.tensor.interpreter import Interpreter
from bnx.tensor.plan import STEP_COST, Budget, Program, over_cases, plan
from bnx.tensor.runner import Inputs, Runner, Wanted
from bnx.tensor.tape import make_tape
from bnx.tensor.tree import entries, grow, polish
from bnx.tensor.underflow import SAFE_TOTAL, UnderflowWatch, never_zero

_CACHE_ENTRIES = 1 << 20  # in all the tensors of a block
_WIDEST = 1008  # not a power of two, whose rows would share cache lines
_SEARCH_AS_IF = 200  # cases, in choosing how hard to search for an order
_TAPE_WORK = 1.5e6, 300  # the most that is worth flattening: in all, and more for each factor
_TAPE_BYTES = 150  # for each entry of a clique, while a tape is made
_TERMS_AN_ENTRY = 4  # on a tape, that take the time of one entry moved by a dense step


class Block:
    """The varying factors of some cases. `values` has a row for each entry, and starts as ones."""

    def __init__(self, rows: Sequence[slice], cases: int, spare: int) -> None:
        self.matrix = np.empty((rows[-1].stop + spare, cases))
        """With spare rows for the rest of a tape's inputs."""
        self.rows, self.values = rows, self.matrix[: rows[-1].stop]
        self.values.fill(1)
        self.log_scale: Array | float = 0.0
        self.lossy: dict[int, tuple[Array, Any]] = {}
        """The logarithms and orders of the factors whose entries doubles do not all hold."""

    def set_logs(self, factor: int, logs: Array, orders: Any = 0) -> None:
        """A factor `exp(logs) * ε**orders`, with the cases last. A NaN makes the total NaN."""
        states, present = tuple(range(logs.ndim - 1)), logs != -np.inf
        if np.ndim(orders):
            orders = np.where(present, orders - lowest_order(orders, present, states), 0)
        is_leading = orders == 0 if np.ndim(orders) else True
        units = np.maximum(np.where(is_leading, logs, -np.inf).max(states), -1e300)
        logs = np.nan_to_num(logs - units, nan=-np.inf, neginf=-np.inf)
        kept = (logs >= LEAST_PLAIN) & is_leading
        plain = np.exp(logs, where=kept, out=np.zeros(logs.shape))
        self.values[self.rows[factor]] = plain.reshape(-1, logs.shape[-1])
        self.log_scale = self.log_scale + units
        if (present & ~kept).any():
            self.lossy[factor] = logs, np.broadcast_to(orders * ~np.asarray(is_leading), logs.shape)


class CaseSums(NamedTuple):
    log_totals: Array
    """For each case; minus infinity if its product is zero everywhere."""
    joints: Array
    """The posteriors of the first varying factors, laid out as in a `Block`."""
    gradients: list[Array]
    """Of Σ weight · log total, by each of the arrangement's factors."""


class _Attempt(NamedTuple):
    sums: CaseSums
    is_safe: Any
    """For each case, whether underflow can have cost it no digits."""
    has_underflowed: bool


class Batch:
    """The sum of a graph's factors times some that vary from case to case, and are at most 1."""

    def __init__(
        self,
        graph: FactorGraph,
        varying: Sequence[Axes],
        budget: Budget,
        joints: int = 0,
        has_gradients: bool = False,
        cases: float = math.inf,
        width: float = math.inf,
    ) -> None:
        """It gives the joints of so many varying factors, for so many cases, `width` at a time.

        With `has_gradients` the graph's values may change, and a probability may underflow to 0.
        """
        together = [*varying, *(each.axes for each in graph.scaled)]
        self.arrangement = fixed, sizes, order, _ = arrange(graph, together, budget)
        self._fixed: list[Factor | Scaled] = [*fixed, *graph.scaled]
        self._log_scale, self._proves_zeros = graph.log_scale, not has_gradients
        # One more factor, without axes, makes the root vary whatever else does.
        first, scopes = len(varying) + 1, [*varying, (), *(each.axes for each in self._fixed)]
        program = plan(scopes, sizes, order, budget, int(min(cases, _SEARCH_AS_IF)))
        live = range(first, first + len(fixed) * has_gradients)
        wanted, width = Wanted((), range(joints), live, self._proves_zeros), min(cases, width)
        self.rows = consecutive(entries(axes, sizes) for axes in scopes[:first])
        """Of each varying factor, in a block."""
        self._dense = _Dense(program, budget, wanted, first, width)
        self._engine: _Dense | _OnTape = self._dense
        most = min(_TAPE_WORK[0] + _TAPE_WORK[1] * len(scopes), budget.memory / _TAPE_BYTES)
        if cases > 1 and program.order.work < most and not graph.scaled:
            with suppress(FloatingPointError):
                tape = _OnTape(program, budget, wanted, [None] * first + self._fixed, width)
                if tape.work < program.work + STEP_COST * len(scopes) / min(LANES, width):
                    self._engine = tape
        self.work, self.width = self._engine.work, self._engine.width
        """The work for each case, and the most cases in a block."""

    def bind(self, graph: FactorGraph) -> None:
        """Take the values of a graph that differs from the planned one in nothing else."""
        self._fixed[: len(graph.factors)] = graph.factors
        for chain, places in zip(graph.chains, self.arrangement.places):
            for node, values in zip(places, (chain.start, *(link.values for link in chain.links))):
                self._fixed[node] = Factor(self._fixed[node].axes, values)

    def block(self, cases: int) -> Block:
        return Block(self.rows, cases, self._engine.spare_rows)

    def run(self, block: Block, weights: Array | None = None) -> CaseSums:
        """In doubles, and again for the cases in which underflow could have mattered."""
        sums, is_safe, has_underflowed = self._engine.run(block, self._fixed, weights)
        if has_underflowed or not is_safe.all():
            sums = self._repaired(block, weights, sums, is_safe, has_underflowed)
        return CaseSums(sums.log_totals + (self._log_scale + block.log_scale), *sums[1:])

    def _repaired(
        self, block: Block, weights: Array | None, sums: CaseSums, is_safe: Any, has_lost: bool
    ) -> CaseSums:
        is_wrong = ~is_safe | (has_lost & (sums.log_totals == -np.inf))
        is_doubted = is_wrong.copy()
        if has_lost and self._proves_zeros:
            is_doubted |= ((sums.joints == 0) & (block.values[: len(sums.joints)] > 0)).any(0)
        if sums.gradients and is_wrong.any():
            others = ~is_wrong * (1.0 if weights is None else weights)
            sums.gradients[:] = self._engine.run(block, self._fixed, others).sums.gradients
        doubted = np.flatnonzero(is_doubted)
        for start in range(0, len(doubted), self._dense.width):
            cases = doubted[start : start + self._dense.width]
            again = self._dense.run(block, self._fixed, weights, cases).sums
            # A case keeps its first digits if they were right, whatever its neighbours did.
            differs = is_wrong[cases] | ((again.joints > 0) != (sums.joints[:, cases] > 0)).any(0)
            sums.log_totals[cases[differs]] = again.log_totals[differs]
            sums.joints[:, cases[differs]] = again.joints[:, differs]
            sums.gradients[:] = map(np.add, sums.gradients, again.gradients)
        return sums


class _OnTape:
    def __init__(
        self,
        program: Program,
        budget: Budget,
        wanted: Wanted,
        inputs: Sequence[Factor | Scaled | None],
        width: float,
    ) -> None:
        scopes, sizes, order, *_ = program
        inputs = [*inputs, *(ones(axes, sizes) for axes in scopes[len(inputs) :])]
        fixed = [None if not f or n in wanted.gradients else f.values for n, f in enumerate(inputs)]
        tree = polish(grow(scopes, order.axes, sizes), sizes, 0)
        joints, gradients = wanted.joints, wanted.gradients
        tape, self._log_unit = make_tape(tree, scopes, sizes, fixed, joints, gradients)
        self._interpreter, self.work = Interpreter(tape), tape.terms / _TERMS_AN_ENTRY
        self._joints = sum(entries(scopes[node], sizes) for node in wanted.joints)
        self._live = consecutive(entries(scopes[node], sizes) for node in wanted.gradients)
        self.spare_rows = 1 + (self._live[-1].stop if self._live else 0)
        self.width = _width(min(budget.memory / 150, 4 * _CACHE_ENTRIES) / tape.inputs, width)

    def run(self, block: Block, fixed: Inputs, weights: Array | None) -> _Attempt:
        inputs, stop, gradients = block.matrix, self._joints + self.spare_rows - 1, []
        inputs[-1] = 1 if weights is None else weights
        if self._live:
            flat = np.concatenate([factor.values for factor in fixed], None)
            inputs[len(block.values) : -1] = flat[:, None]
        with (watch := UnderflowWatch()).watching():
            outputs = self._interpreter.run(inputs)
            # Not `sum`, whose order of addition depends on the number of cases.
            log_totals = np.log(outputs[stop:-1]).cumsum(0)[-1] + self._log_unit
        if self._live:
            flat = outputs[self._joints : stop].sum(1)
            gradients = [flat[own].reshape(np.shape(f.values)) for own, f in zip(self._live, fixed)]
        sums = CaseSums(log_totals, outputs[: self._joints], gradients)
        return _Attempt(sums, outputs[-1] < 1 / SAFE_TOTAL, watch.has_seen or bool(block.lossy))


class _Dense:
    spare_rows = 0

    def __init__(
        self, program: Program, budget: Budget, wanted: Wanted, varying: int, width: float
    ) -> None:
        self._single, self._budget, self._wanted = program, budget, wanted
        self._scopes, self.work = program.scopes[:varying], program.work
        volume = sum(entries(scope, program.sizes) for scope in program.tree.scopes)
        # Wide enough to hide Python's cost for each step, and narrow enough to stay in cache.
        best = max(_CACHE_ENTRIES / volume, 8 * STEP_COST * len(program.scopes) / max(self.work, 1))
        self.width = _width(best, min(width, max(1, budget.memory / 200 / volume)))

    @cached_property
    def _runner(self) -> Runner:
        single, budget = self._single, self._budget._replace(work=self._budget.work * self.width)
        scopes = [(*axes, len(single.sizes)) for axes in self._scopes]
        scopes += single.scopes[len(scopes) :]
        program = over_cases(single, scopes, [*single.sizes, self.width], budget)
        return Runner(program, budget, self._wanted)

    def run(
        self, block: Block, fixed: Inputs, weights: Array | None, again: Any = None
    ) -> _Attempt:
        """All cases in doubles, or those in `again` with exponents."""
        cases = np.arange(block.values.shape[1]) if again is None else again
        # Always a full block, so that a case's last digits do not depend on its neighbours.
        filled, count, sizes = np.resize(cases, self.width), len(cases), self._single.sizes
        seeds: Any = (np.arange(self.width) < count) * (1.0 if weights is None else weights[filled])
        values = block.values.take(filled, 1)
        inputs: list[Factor | Scaled] = [
            Factor(axes, values[rows].reshape(*(sizes[axis] for axis in axes), -1))
            for axes, rows in zip(self._scopes, block.rows)
        ]
        for node, (logs, orders) in block.lossy.items():
            whole = np.ones(()), logs[..., filled]
            inputs[node] = Scaled(*inputs[node][:2], 0.0, whole, orders[..., filled])
        sums = self._runner.run([*inputs, *fixed], again is not None, seeds)
        joints = [each.reshape(-1, self.width)[:, :count] for each in sums.joints.values()]
        joints = [never_zero(x / np.maximum(x.cumsum(0)[-1], 1e-300), x > 0) for x in joints]
        stacked = np.vstack([np.empty((0, count)), *joints])
        found = CaseSums(sums.log_total[:count], stacked, list(sums.gradients.values()))
        return _Attempt(found, sums.total[:count] >= SAFE_TOTAL, sums.has_underflowed)


def consecutive(lengths: Iterable[int]) -> list[slice]:
    ends = itertools.accumulate(lengths, initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def _width(best: float, most: float) -> int:
    return int(min(np.clip(best, LANES, _WIDEST) // LANES * LANES, most))
