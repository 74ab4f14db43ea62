"""One program for many cases: on a tape, or if its steps are large, along an axis of cases."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bnx.tensor.chain import arrange
from bnx.tensor.factor import Array, Axes, Factor, FactorGraph, Scaled, by_case, ones
from bnx.tensor.instructions import LANES
from bnx.tensor.interpreter import Interpreter
from bnx.tensor.plan import STEP_COST, Budget, over_cases, plan
from bnx.tensor.runner import Runner, Wanted
from bnx.tensor.tape import make_tape
from bnx.tensor.tree import entries, grow, polish
from bnx.tensor.underflow import SAFE_TOTAL, UnderflowWatch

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
        self.lossy: dict[int, Scaled] = {}

    def set_logs(self, factor: int, logs: Array, orders: Any = 0) -> None:
        """A factor `exp(logs) * ε**orders`, with the cases last."""
        own, log_units = by_case(logs, orders)
        self.values[self.rows[factor]] = own.values.reshape(-1, logs.shape[-1])
        self.log_scale = self.log_scale + log_units
        if own.whole:
            self.lossy[factor] = own


class CaseSums(NamedTuple):
    log_totals: Array
    """For each case; minus infinity if its product is zero everywhere."""
    joints: Array
    """The posteriors of the first varying factors, laid out as in a `Block`."""
    gradients: list[Array]
    """Of Σ weight · log total, by each of the arrangement's factors."""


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
        self._most = min(cases, width)
        others = [*varying, *(each.axes for each in graph.scaled)]
        self.arrangement = fixed, sizes, order, _ = arrange(graph, others, budget)
        # A factor without axes makes the root vary, whatever else does.
        self._varying, self._budget = [*varying, ()], budget
        self._fixed: list[Factor | Scaled] = [*fixed, *graph.scaled]
        scopes = [*self._varying, *(each.axes for each in self._fixed)]
        self._single = plan(scopes, sizes, order, budget, int(min(cases, _SEARCH_AS_IF)))
        live = range(len(self._varying), len(self._varying) + len(fixed) * has_gradients)
        self._wanted = Wanted((), range(joints), live, proves_zeros=not has_gradients)
        ends = [0, *itertools.accumulate(entries(axes, sizes) for axes in scopes[: live.stop])]
        rows = list(itertools.starmap(slice, itertools.pairwise(ends)))
        self.rows, self._joint_rows, self._live_rows = (
            rows[: live.start],
            ends[joints],
            rows[live.start :],
        )
        self._spare = ends[-1] - ends[live.start] + 1
        self._log_scale, self.work = graph.log_scale, self._single.work
        """For each case."""
        self._interpreter, self._log_unit = (
            self._flattened() if cases > 1 and not graph.scaled else (None, 0.0)
        )
        volume = sum(entries(scope, sizes) for scope in self._single.tree.scopes)
        # Wide enough to hide Python's cost for each step, and narrow enough to stay in cache.
        wanted = max(_CACHE_ENTRIES / volume, 8 * STEP_COST * len(scopes) / max(self.work, 1))
        self._dense_width = self.width = _width(
            min(wanted, budget.memory / 200 / volume), self._most
        )
        """The most cases in a block."""
        if self._interpreter:
            self.work = self._interpreter.tape.terms / _TERMS_AN_ENTRY
            self.width = _width(min(budget.memory / 100, 8 * _CACHE_ENTRIES) / ends[-1], self._most)

    def _flattened(self) -> tuple[Interpreter | None, float]:
        scopes, sizes, order, *_ = self._single
        most = _TAPE_WORK[0] + _TAPE_WORK[1] * len(scopes)
        if order.work < min(most, self._budget.memory / _TAPE_BYTES):
            _, joints, live, _ = self._wanted
            given = [
                *self._fixed,
                *(ones(a, sizes) for a in scopes[len(self._varying) + len(self._fixed) :]),
            ]
            values: list[Array | None] = [None] * (len(self._varying) + len(live))
            values += [each.values for each in given[len(live) :]]
            tree = polish(grow(scopes, order.axes, sizes), sizes, 0)
            with suppress(FloatingPointError):
                tape, log_unit = make_tape(tree, scopes, sizes, values, list(joints), list(live))
                if tape.terms < _TERMS_AN_ENTRY * (
                    self.work + STEP_COST * len(scopes) / min(LANES, self._most)
                ):
                    return Interpreter(tape), log_unit
        return None, 0.0

    @cached_property
    def _dense(self) -> Runner:
        single, case = self._single, len(self._single.sizes)
        scopes = [*((*axes, case) for axes in self._varying), *(each.axes for each in self._fixed)]
        budget = self._budget._replace(work=self._budget.work * self._dense_width)
        program = over_cases(single, scopes, [*single.sizes, self._dense_width], budget)
        return Runner(program, budget, self._wanted)

    def bind(self, graph: FactorGraph) -> None:
        """Take the values of a graph that differs from the planned one in nothing else."""
        values = {node: each.values for node, each in enumerate(graph.factors)}
        for chain, places in zip(graph.chains, self.arrangement.places):
            values.update(zip(places, (chain.start, *(link.values for link in chain.links))))
        for node, own in values.items():
            self._fixed[node] = Factor(self._fixed[node].axes, own)

    def block(self, cases: int) -> Block:
        return Block(self.rows, cases, self._spare)

    def run(self, block: Block, weights: Array | None = None) -> CaseSums:
        """In doubles, and again for the cases in which underflow could have mattered."""
        sums, is_safe, has_underflowed = self._in_doubles(block, weights)
        if has_underflowed or not is_safe.all():
            sums = self._repaired(block, weights, sums, is_safe, has_underflowed)
        return CaseSums(sums.log_totals + (self._log_scale + block.log_scale), *sums[1:])

    def _repaired(
        self, block: Block, weights: Array | None, sums: CaseSums, is_safe: Any, has_lost: bool
    ) -> CaseSums:
        is_wrong = ~is_safe | (has_lost & (sums.log_totals == -np.inf))
        is_doubted = is_wrong.copy()
        if has_lost and self._wanted.proves_zeros:
            is_doubted |= ((sums.joints == 0) & (block.values[: self._joint_rows] > 0)).any(0)
        if sums.gradients and is_wrong.any():
            others = ~is_wrong * (1.0 if weights is None else weights)
            sums.gradients[:] = self._in_doubles(block, others)[0].gradients
        doubted = np.flatnonzero(is_doubted)
        for start in range(0, len(doubted), self._dense_width):
            cases = doubted[start : start + self._dense_width]
            again = self._run_dense(block, weights, cases, is_extended=True)[0]
            # A case keeps its first digits if they were right, whatever its neighbours did.
            differs = is_wrong[cases] | ((again.joints > 0) != (sums.joints[:, cases] > 0)).any(0)
            sums.log_totals[cases[differs]] = again.log_totals[differs]
            sums.joints[:, cases[differs]] = again.joints[:, differs]
            sums.gradients[:] = map(np.add, sums.gradients, again.gradients)
        return sums

    def _in_doubles(self, block: Block, weights: Array | None) -> tuple[CaseSums, Any, bool]:
        """Also for each case whether its digits are safe, and whether anything underflowed."""
        inputs, first = block.matrix, len(block.values)
        if not self._interpreter:
            return self._run_dense(block, weights, np.arange(inputs.shape[1]), is_extended=False)
        live, gradients = [each.values for each in self._fixed[: len(self._live_rows)]], []
        inputs[-1] = 1 if weights is None else weights
        if live:
            inputs[first:-1] = np.concatenate(live, None)[:, None]
        stop = self._joint_rows + self._spare - 1
        with UnderflowWatch() as watch:
            outputs = self._interpreter.run(inputs)
            watch.poll()
            log_totals = np.log(outputs[stop:-1]).sum(0) + self._log_unit
        if live:
            flat = np.append(np.zeros(first), outputs[self._joint_rows : stop].sum(1))
            gradients = [flat[rows].reshape(np.shape(v)) for rows, v in zip(self._live_rows, live)]
        sums = CaseSums(log_totals, outputs[: self._joint_rows], gradients)
        return sums, outputs[-1] < 1 / SAFE_TOTAL, watch.has_seen or bool(block.lossy)

    def _run_dense(
        self, block: Block, weights: Array | None, cases: Any, is_extended: bool
    ) -> tuple[CaseSums, Any, bool]:
        # Always a full block, so that a case's last digits do not depend on its neighbours.
        filled, count = np.resize(cases, self._dense_width), len(cases)
        seeds: Any = (np.arange(len(filled)) < count) * (
            1.0 if weights is None else weights[filled]
        )
        values, sizes = block.values.take(filled, 1), self._single.sizes
        inputs: list[Factor | Scaled] = [
            Factor(axes, values[rows].reshape(*(sizes[axis] for axis in axes), -1))
            for axes, rows in zip(self._varying, self.rows)
        ]
        for node, each in block.lossy.items():
            assert each.whole
            whole = each.whole[0][..., filled], each.whole[1][..., filled]
            orders = None if each.orders is None else each.orders[..., filled]
            inputs[node] = Scaled(*inputs[node][:2], 0.0, whole, orders)
        sums = self._dense.run([*inputs, *self._fixed], is_extended, seeds)
        joints = np.empty((self._joint_rows, count))
        for rows, joint in zip(self.rows, sums.joints.values()):
            own = joint.reshape(-1, len(filled))[:, :count]
            joints[rows] = own / np.maximum(own.sum(0), 1e-300)
        found = CaseSums(sums.log_total[:count], joints, list(sums.gradients.values()))
        return found, sums.total[:count] >= SAFE_TOTAL, sums.has_underflowed


def _width(wanted: float, cases: float) -> int:
    return int(min(np.clip(wanted, LANES, _WIDEST) // LANES * LANES, cases))
