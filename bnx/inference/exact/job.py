"""One query as one tensor contraction, with the variables that need no place in it left out."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from bnx.inference.exact.compiled import CompiledQuery
from bnx.inference.exact.gates import OutsideGates
from bnx.inference.problem import Problem, undefined
from bnx.model.layout import Suspect
from bnx.tensor.contraction import Contraction
from bnx.tensor.factor import Array, Axes, Factor, Scaled
from bnx.tensor.plan import OverBudgetError
from bnx.tensor.underflow import UnderflowWatch, never_zero, report_underflow


class Extras(NamedTuple):
    """What a method for numeric variables adds to the discrete part of a network."""

    points: Mapping[int, Array] = MappingProxyType({})
    """For a numeric variable, the numbers along its axis."""
    replaced: Collection[int] = ()
    """The discrete variables whose forms `factors` stand for, as they do for all numeric ones."""
    factors: Sequence[Scaled] = ()
    targets: Sequence[Axes] = ()
    proves_zeros: bool = False
    """Whether a probability may be 0 only if it is impossible."""
    charge: Callable[[float], None] | None = None
    """Is told the work of each job before it runs."""


class Posteriors(NamedTuple):
    log_evidence: float
    """Minus infinity for impossible evidence, and then the rest is empty."""
    marginals: dict[int, Array]
    joints: dict[Axes, Array]
    """For the extra targets."""


class Job:
    """Planned on construction, which raises `OverBudgetError`. A variable's axis is its number."""

    def __init__(
        self, problem: Problem, wanted: Sequence[int], gates_outside: bool, extras: Extras
    ) -> None:
        network, query = problem.network, CompiledQuery(problem, extras.points)
        self._network, self._wanted, self._proves_zeros = network, wanted, extras.proves_zeros
        self._layout = layout = query.layout
        graph, budget = layout.graph, problem.budget
        self._fixed = fixed = graph.fixed

        # Children come first here, so by a variable's turn it is known who needs it and how.
        planned = {finding.variable for finding in problem.findings}
        targets: set[Axes] = {(variable,) for variable in wanted if variable not in fixed}
        for factor in extras.factors:
            graph.add_scaled(factor)
            planned.update(factor.axes)
        self._extra_targets = {t: tuple([a for a in t if a not in fixed]) for t in extras.targets}
        targets.update(filter(None, self._extra_targets.values()))
        self._leaves: list[tuple[int, Factor]] = []
        self._combinations: list[int] = []
        gates, inside = {}, []
        for variable in reversed(network.order):
            form = network.discrete_form(variable)
            if not network.sizes[variable] or variable in extras.replaced:
                continue
            if variable in planned:
                pass
            elif (variable,) not in targets:
                continue
            elif form.table is not None:
                # With no evidence below, its marginal is its parents' times its table.
                targets.remove((variable,))
                table = graph.restrict(network.parents[variable], form.table)
                self._leaves.append((variable, table))
                if table.axes:
                    targets.add(table.axes)
                if len(table.axes) > 1:
                    planned.update(table.axes)
                continue
            elif form.is_combination:
                targets.remove((variable,))
                self._combinations.append(variable)
                self._extra_targets[network.parents[variable]] = own = layout.free(form.parents)
                targets.update([own] if own else [])
                planned.update(own)
                continue
            elif gates_outside and (draws := form.draws()):
                targets.remove((variable,))
                gates[variable] = (tuple(map(network.number.__getitem__, form.parents)), draws)
                causes = layout.free(form.parents)
                targets.update(zip(causes))
                planned.update(causes)
                continue
            planned.update(network.parents[variable])
            inside.append(variable)
        query.add(inside)
        targets.update(suspect.axes for suspect in layout.suspects if suspect.axes)
        self.contraction = Contraction(graph, sorted(targets), budget)
        self._gates = OutsideGates(gates, fixed, self.contraction)
        self.work = self.contraction.program.work * (1 + self._gates.passes)
        if self.work > budget.work:
            raise OverBudgetError(self.work, 0, budget)

    def run(self) -> Posteriors:
        log_total, joints = self.contraction.solve(self._proves_zeros)
        if log_total == -math.inf:
            return Posteriors(log_total, {}, {})
        for suspect in self._layout.suspects:
            self._check(suspect, joints)
        with (watch := UnderflowWatch()).watching():
            gates = self._gates.marginals(joints)
            joints.update(item for item in gates.items() if not watch.has_seen or item[1].all())
            for variable, (axes, table) in reversed(self._leaves):
                if not axes:
                    joints[variable,] = table
                elif axes in joints:
                    above, rows = joints[axes].ravel(), table.reshape(-1, table.shape[-1])
                    joints[variable,] = own = above.dot(rows)
                    report_underflow()
                    if watch.has_seen and self._proves_zeros:
                        joints[variable,] = never_zero(own, (above > 0) @ (rows > 0))
        marginals = {}
        for variable in self._wanted:
            if variable in self._fixed:
                marginals[variable] = self._whole((variable,), 1)
            elif (variable,) in joints:
                marginals[variable] = joints[variable,]
        extra = {t: self._whole(t, joints.get(own, 1)) for t, own in self._extra_targets.items()}
        for variable in self._combinations:
            marginals[variable] = extra[self._network.parents[variable]].ravel()
        return Posteriors(log_total, marginals, extra)

    def _whole(self, axes: Axes, joint: Array | float) -> Array:
        """The joint with a dimension for the fixed axes too."""
        whole = np.zeros(self._layout.shape(axes))
        whole[tuple([self._fixed.get(axis, slice(None)) for axis in axes])] = joint
        return whole

    def _check(self, suspect: Suspect, joints: dict[Axes, Array]) -> None:
        network = self._network
        occurs = suspect.undefined & (joints[suspect.axes] > 0) if suspect.axes else np.True_
        if not occurs.any():
            return
        places = {**self._fixed, **dict(zip(suspect.axes, np.argwhere(occurs)[0]))}
        points, variable = self._layout.points, network.number[suspect.variable]
        given = {
            name: np.asarray(points[name][places[v]] if name in points else places[v])
            for v in network.parents[variable]
            if v in places and (name := network.names[v])
        }
        raise undefined(network, variable, given)
