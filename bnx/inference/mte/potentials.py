"""The network's factors as tensors over grids, summed by the discrete engine."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnx.errors import BnxError
from bnx.inference.exact.job import Extras
from bnx.inference.exact.jobs import cost, posteriors
from bnx.inference.likelihood import log_likelihood
from bnx.inference.mte.kernels import discrete_kernel, evidence_kernel, smooth_parents, value_kernel
from bnx.inference.problem import REAL_MASS, Problem
from bnx.inference.result import Estimate
from bnx.model.expression.effort import Allowance
from bnx.model.expression.switches import Arguments, select
from bnx.model.forms.numeric import Conditional, Equation, Numeric
from bnx.model.layout import Given, Mask
from bnx.mte.cubature import Kernel, project
from bnx.mte.grid import Grid
from bnx.tensor.factor import Array, Axes, Scaled, scaled
from bnx.tensor.plan import OverBudgetError

ENTRY_COST = 25
"""The work of computing one entry of a potential, in table entries moved."""
_ENTRY_BYTES = 50
_SEARCH_SHARES = 0.1, 0.2  # of the work budget for one factor, without a tolerance and with one

Grids = Mapping[str, Grid]


class Potential(NamedTuple):
    factor: Scaled
    illegal: Mask
    """Over the factor's axes but the variable's own."""
    densities: NDArray[np.int64]
    """Over its discrete parents, 1 where it is a density; or one number for all."""
    unresolved: dict[str, Array]
    """For each piece of a parent, the share on which the cubature gave up."""
    poles: dict[str, Array]
    """For a density, its `end_powers` along each parent."""


class GridSolution(NamedTuple):
    log_evidence: float
    masses: dict[int, Array]
    """By variable, the posterior mass at each state or node."""
    grids: Grids
    illegal_mass: float = 0.0
    fault: BnxError | None = None
    """If that mass is real, and the grids can be trusted, this is the model's fault."""
    densities: int = 0
    """How many factors of the evidence are densities."""
    unresolved: Mapping[str, Array] = MappingProxyType({})
    poles: Mapping[str, Array] = MappingProxyType({})


class _Branch(NamedTuple):
    applies: Mask
    parents: Sequence[str]
    kernel: Callable[[Arguments], Kernel]
    smooth: Collection[str] = ()
    """The parents whose nodes serve as they are."""
    is_density: bool = False


class Potentials:
    def __init__(self, problem: Problem, takes_peaks: bool = True) -> None:
        self.problem, network = problem, problem.network
        needed = {*problem.query.needed, *(p for v in problem.relevant for p in network.parents[v])}
        self.gridded = [variable for variable in problem.unknown.values() if variable in needed]
        """The unknown numbers with an axis. One that only carries evidence needs none."""
        self._children = problem.discrete_children
        self._queried = [variable for variable in problem.query.needed if network.sizes[variable]]
        self._owners = [*dict.fromkeys([*self.gridded, *problem.regions]), *self._children]
        self._has_axis, self._fixed = {*self.gridded, *self._children}, problem.fixed()
        self._cache: dict[int, tuple[object, Potential]] = {}
        work = problem.budget.work * _SEARCH_SHARES[bool(problem.tolerance)]
        self._allowances = {
            v: Allowance(work, f"the expression of {problem.name(v)} is too slow to follow")
            for v in self._owners
        }
        self.takes_peaks = takes_peaks
        """Whether a cell holds a likelihood's largest value, so no narrow peak is underrated."""
        leaves = (leaf for v in network.numeric for leaf in network.numeric_form(v).leaves)
        self._has_roots = any(isinstance(leaf, Equation) and leaf.is_partial for leaf in leaves)
        """Whether an expression may be undefined merely because it holds a root that is."""
        self.work = 0.0
        """So far."""

    def _axes(self, variable: int) -> tuple[Axes, Axes, Axes]:
        """Those of the free discrete parents, of the unknown ones, and of the variable itself."""
        network = self.problem.network
        parents = [p for p in network.parents[variable] if p not in self._fixed]
        discrete = tuple(p for p in parents if network.sizes[p])
        unknown = tuple(p for p in parents if not network.sizes[p])
        return discrete, unknown, (variable,) if variable in self._has_axis else ()

    def _points(self, grids: Grids) -> dict[int, Array]:
        nodes = {self.problem.unknown[name]: grid.points for name, grid in grids.items()}
        return self.problem.points() | nodes

    def cost(self, method: str, grids: Grids) -> Estimate:
        """From the sizes alone. Raises if one solution on these grids is over the budget."""
        budget, points = self.problem.budget, self._points(grids)
        sizes = self.problem.layout(points).graph.sizes
        scopes = [sum(self._axes(variable), ()) for variable in self._owners]
        shapes = [[sizes[axis] for axis in axes] for axes in scopes]
        entries = float(min(sum(map(math.prod, shapes)), 10**100))
        work, memory = ENTRY_COST * entries, _ENTRY_BYTES * entries
        if memory > budget.memory or work > budget.work:
            raise OverBudgetError(work, memory, budget)
        factors = [Scaled(axes, np.ones(shape)) for axes, shape in zip(scopes, shapes)]
        extras = Extras(points, set(self._children), factors, list(zip(self.gridded)))
        own = cost(method, self.problem, self._queried, extras)
        return replace(own, work=own.work + work, memory=own.memory + memory)

    def solve(self, grids: Grids, tilt: Scaled | None = None) -> GridSolution:
        """With `tilt`, one more likelihood."""
        potentials = {variable: self._potential(variable, grids) for variable in self._owners}
        factors = [each.factor for each in potentials.values()] + ([tilt] if tilt else [])
        suspects = {v: own.factor.axes[:-1] for v, own in potentials.items() if own.illegal.any()}
        mixed = {v: self._axes(v)[0] for v, each in potentials.items() if each.densities.ndim}
        targets = [*zip(self.gridded), *suspects.values(), *mixed.values()]
        extras = Extras(self._points(grids), set(self._children), factors, targets)
        found = posteriors(self.problem, self._queried, extras)
        if found.log_evidence == -math.inf:
            return GridSolution(-math.inf, {}, grids)
        illegal_mass, fault = 0.0, None
        for variable, axes in suspects.items():
            masses = found.joints[axes] * potentials[variable].illegal
            illegal_mass += abs(float(masses.sum()))
            if masses.sum() > REAL_MASS and not self._has_roots:
                given = self._values_at(grids, variable, axes, masses)
                fault = fault or self.problem.undefined(variable, given)
        marginals = found.marginals | {v: found.joints[v,] for v in self.gridded}
        densities, unresolved = 0.0, {name: np.zeros(grid.pieces) for name, grid in grids.items()}
        poles = {name: np.zeros((grid.pieces, 2)) for name, grid in grids.items()}
        for v, own in potentials.items():
            poles |= {name: np.maximum(poles[name], each) for name, each in own.poles.items()}
            densities += (own.densities * (found.joints[mixed[v]] if v in mixed else 1)).sum()
            for name, shares in own.unresolved.items():
                unresolved[name] += shares
        checks = illegal_mass, fault, round(densities), unresolved, poles
        return GridSolution(found.log_evidence, marginals, grids, *checks)

    def _values_at(self, grids: Grids, variable: int, axes: Axes, masses: Array) -> Given:
        layout = self.problem.layout(self._points(grids))
        places = np.unravel_index(masses.argmax(), masses.shape)
        layout.graph.fixed.update(zip(axes, map(int, places)))
        return layout.grid(self.problem.network.variables[variable].parents)[1]

    def contexts(self, variable: int) -> tuple[int, Given]:
        """Every combination of the states of the free discrete parents, with the known parents."""
        network, discrete = self.problem.network, self._axes(variable)[0]
        shape = [network.sizes[parent] for parent in discrete]
        if math.prod(shape) * _ENTRY_BYTES > self.problem.budget.memory / 100:
            size = float(min(math.prod(shape), 10**100)) * 100
            raise OverBudgetError(ENTRY_COST * size, _ENTRY_BYTES * size, self.problem.budget)
        given = {network.names[p]: each.ravel() for p, each in zip(discrete, np.indices(shape))}
        for p in self._fixed.keys() & network.parents[variable]:
            given[network.names[p]] = np.asarray(self.problem.values.get(p, self._fixed[p]))
        return math.prod(shape), given

    def _potential(self, variable: int, grids: Grids) -> Potential:
        names = self.problem.network.names
        _, unknown, own = self._axes(variable)
        key = [grids[names[axis]].key for axis in (*unknown, *own) if names[axis] in grids]
        if variable not in self._cache or self._cache[variable][0] != key:
            self._cache.pop(variable, None)
            with self._allowances[variable].in_force():
                self._cache[variable] = key, self._build(variable, grids)
        return self._cache[variable][1]

    def _build(self, variable: int, grids: Grids) -> Potential:
        problem, network = self.problem, self.problem.network
        discrete, unknown, own = self._axes(variable)
        names = [network.names[parent] for parent in unknown]
        grid = grids.get(network.names[variable])
        columns = len(grid) if grid is not None else network.sizes[variable] or 1
        count, contexts = self.contexts(variable)
        shape = [len(grids[name]) for name in names]
        entries = count * math.prod(shape) * columns
        self.work += ENTRY_COST * entries + 5e5
        leaves = () if grid is None else network.numeric_form(variable).leaves
        has_logs = grid is None or not all(isinstance(leaf, Equation) for leaf in leaves)
        if (memory := _ENTRY_BYTES * float(entries) / (2 - has_logs)) > problem.budget.memory:
            raise OverBudgetError(ENTRY_COST * float(entries), memory, problem.budget)
        poles: dict[str, Array] = {}
        values = logs = np.zeros(0)
        densities, unresolved = np.zeros(count, int), {n: np.zeros(grids[n].pieces) for n in names}
        for branch in self._branches(variable, grids, contexts):
            if not len(rows := np.flatnonzero(np.broadcast_to(branch.applies, count))):
                continue
            some = select(contexts, rows)
            used = {name: grids[name] for name in names if name in branch.parents}
            sizes = [size if name in used else 1 for name, size in zip(names, shape)]
            projected, work = _project(branch, len(rows), some, used, unresolved)
            self.work += work
            part = [each.reshape(len(rows), *sizes, -1) for each in projected]
            densities[rows] = branch.is_density
            for name, parent in used.items() if branch.is_density else ():
                if parent.pieces and parent.order > 1:
                    heights = np.moveaxis(np.log(part[0]) + part[1], 1 + names.index(name), -1)
                    powers = parent.end_powers(heights[..., : parent.spread])
                    poles[name] = np.maximum(poles.get(name, 0), powers)
            if part[0].size == entries:
                values, logs = part
                continue
            if not values.size:
                values = np.zeros((count, *shape, columns))
                logs = np.zeros((count, *shape, columns if has_logs else 1))
            values[rows], logs[rows] = part
        whole = [*(network.sizes[parent] for parent in discrete), *shape, -1]
        values, logs = values.reshape(whole), logs.reshape(whole)
        illegal = np.asarray(np.isnan(values @ np.ones(columns) + logs.max(-1)))
        # An illegal row keeps its mass, to be reported, but away from the tails and their moments.
        middle = np.abs(np.linspace(-1, 1, columns)) <= (1 if grid is None or columns < 6 else 0.4)
        values[illegal], logs[illegal] = middle / middle.sum(), 0
        if grid is not None and (region := problem.regions.get(variable)):
            inside = np.append(region.contains(grid.nodes, ties=False), region.contains(grid.atoms))
            values[..., ~inside] = 0
            if logs.shape == values.shape:
                logs[..., ~inside] = -np.inf
        if not own:
            values, logs = values[..., 0], logs[..., 0]
        densities = densities.reshape(whole[: len(discrete)]) if np.ptp(densities) else densities[0]
        orders = np.broadcast_to(densities.T, logs.T.shape).T if densities.ndim else 0
        axes = (*discrete, *unknown, *own)
        has_logs = logs.shape == values.shape
        factor = scaled(axes, values, logs, orders) if has_logs else Scaled(axes, values)
        return Potential(factor, illegal, densities, unresolved, poles)

    def _branches(self, variable: int, grids: Grids, contexts: Given) -> Iterator[_Branch]:
        problem, network = self.problem, self.problem.network
        peaks = self.takes_peaks and all(grid.order == 1 for grid in grids.values())
        if size := network.sizes[variable]:
            for applies, case in network.discrete_form(variable).by_case(contexts):
                kernel = partial(discrete_kernel, case, size, peaks and variable in self._fixed)
                yield _Branch(applies, case.parents, kernel)
            return
        form = network.numeric_form(variable)
        for branch in form.branches:
            leaf, applies = branch.leaf, branch.applies(contexts)
            if form.name in grids:
                kernel = partial(value_kernel, leaf, grids[form.name])
                yield _Branch(applies, leaf.parents, kernel, smooth_parents(leaf, problem.unknown))
                continue
            region = problem.regions[variable]
            is_point = region.point is not None
            if is_point and problem.unknown.keys().isdisjoint(leaf.parents):  # refuses an infinity
                log_likelihood(Numeric(form.name, [branch], 0), np.asarray(region.point), contexts)
            is_density = is_point and isinstance(leaf, Conditional) and not leaf.family.is_count
            kernel = partial(evidence_kernel, leaf, region, peaks)
            yield _Branch(applies, leaf.parents, kernel, (), is_density)


def _project(
    branch: _Branch, count: int, contexts: Given, grids: Grids, unresolved: dict[str, Array]
) -> tuple[Sequence[Array], int]:
    """Values and logarithms, over pieces and atoms alike, and the work. Adds to `unresolved`.

    To the kernel, a parent at one node is part of the context.
    """
    shape = (count, *map(len, grids.values()))
    whole, stretches, cut_entries = None, [], 0
    for name, grid in grids.items():  # a slice without a start is of pieces, and varies
        apart = [slice(grid.spread)] * bool(grid.spread)
        apart += [slice(grid.spread, None)] * bool(len(grid.atoms))
        stretches.append([slice(0, None)] if name in branch.smooth else apart)
    for index in itertools.product(*stretches):
        held = {n: grids[n].points[own] for n, own in zip(grids, index) if own.start is not None}
        varying = [name for name in grids if name not in held]
        sizes = [count, *map(len, held.values())]
        row, *places = (each.ravel() for each in np.indices(sizes))
        given = select(contexts, row) | {name: held[name][at] for name, at in zip(held, places)}
        kernel = branch.kernel(Arguments(given, varying))
        *part, shares, entries = project(kernel, len(row), [grids[name] for name in varying])
        cut_entries += sum(entries)
        if shares.any():  # a cell's mass is at most that of either of its pieces
            unresolved[varying[0]] += shares.max((0, *range(2, shares.ndim)))
        if not held and part[0].shape[:-1] == shape:
            return part, cut_entries
        whole = whole or [np.zeros((*shape, each.shape[-1])) for each in part]
        order = [0, *(1 + [*held, *varying].index(name) for name in grids), -1]
        for target, source in zip(whole, part):
            source = source.reshape(*sizes, *source.shape[1:])
            target[(slice(None), *index)] = source.transpose(order)
    assert whole is not None
    return whole, cut_entries
