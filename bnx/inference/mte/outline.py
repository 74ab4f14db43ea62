"""First axes, with cells that cover all that the prior allows and every breakpoint."""

from collections.abc import Iterator

import numpy as np

from bnx.inference.leaves import is_count, spreads
from bnx.inference.mte.axis import Axis, NumericAxes
from bnx.inference.mte.breakpoints import with_breakpoints
from bnx.inference.mte.potentials import Potentials
from bnx.inference.simulation.survey import survey
from bnx.model.expression.switches import Arguments
from bnx.model.forms.numeric import Equation
from bnx.mte.cuts import FAR
from bnx.mte.grid import ROUNDING, distinct
from bnx.tensor.factor import Array

_LEVELS = np.array([0.004, 0.03, 0.1, 0.17, 0.25, 0.33, 0.41, 0.5])
_LEVELS = np.append(_LEVELS, 1 - _LEVELS[-2::-1])
_FAR_SCORES = np.array([-8.0, 8.0])
_FIRST_COUNTS = 300
_OUTER_CELLS = 8  # at most, on each side


def first_axes(potentials: Potentials) -> NumericAxes:
    problem, cases = potentials.problem, survey(potentials.problem)
    marks: dict[str, Array] = {}  # each number's least value, median and greatest value
    axes: NumericAxes = {}
    spread: set[str] = set()
    for variable in potentials.gridded:
        form, region = problem.network.numeric_form(variable), problem.regions.get(variable)
        seen = np.ravel(cases[form.name])
        seen = seen[np.abs(seen) < FAR]
        typical = np.quantile(seen, _LEVELS, method="nearest") if len(seen) else np.zeros(1)
        axis = Axis(breakpoints=np.array(region.ends if region else []))
        extremes = np.concatenate([typical, *_reach(potentials, variable, marks)]).clip(-FAR, FAR)
        marks[form.name] = np.array([extremes.min(), np.median(typical), extremes.max()])
        if any(map(is_count, form.leaves)):
            axis = axis.with_counts(np.append(typical, _counts(typical, extremes.max())))
        if any(spreads(leaf, spread) for leaf in form.leaves):
            spread.add(form.name)
            axis = axis.with_edges(_graded(distinct(typical), extremes))
        axes[variable] = axis
    return {v: _covering(axis) for v, axis in with_breakpoints(potentials, axes).items()}


def _reach(potentials: Potentials, variable: int, marks: dict[str, Array]) -> Iterator[Array]:
    """Far quantiles of every branch, with each parent at its least, median and greatest value."""
    count, contexts = potentials.contexts(variable)
    for branch in potentials.problem.network.numeric_form(variable).branches:
        leaf, rows = branch.leaf, np.flatnonzero(np.broadcast_to(branch.applies(contexts), count))
        if not len(rows):
            continue
        names = [name for name in leaf.parents if name in marks]
        row, *places = np.indices((len(rows), *[3] * len(names), 1), sparse=True)
        at = [marks[name][place] for name, place in zip(names, places)]
        given = Arguments(contexts, names).given(rows[row], at)
        if isinstance(leaf, Equation):
            values = np.ravel(leaf.expression.value_at(given))
        else:
            law = leaf.law(given)
            values = np.where(law.legal, law.near_score(_FAR_SCORES), np.nan).ravel()
        yield values[~np.isnan(values)]


def _counts(typical: Array, most: float) -> Array:
    """All, if they are few; else by equal ratios, and by equal shares of a Poisson's sd."""
    if most < _FIRST_COUNTS:
        return np.arange(most + 10)
    by_sd = np.linspace(0, 2 * typical[-1] ** 0.5, _FIRST_COUNTS // 2) ** 2
    return np.append(by_sd, np.geomspace(1, most, _FIRST_COUNTS // 4))


def _graded(inner: Array, extremes: Array) -> Array:
    """The inner edges, and cells that grow from them to just past the extremes."""
    scale = float(np.ptp(inner)) / 4 or float(np.ptp(extremes)) / 100 or abs(inner[0]) or 1.0
    scale = max(scale, 100 * ROUNDING * np.abs(inner).max())
    edges = [inner]
    for end, limit, sign in ((inner[0], extremes.min(), -1), (inner[-1], extremes.max(), 1)):
        distance = max(sign * (limit - end), scale)
        steps = int(min(np.log(distance / scale) + 2, _OUTER_CELLS))
        edges.append(end + sign * np.geomspace(scale / 2, 1.5 * distance, steps))
    return np.concatenate(edges)


def _covering(axis: Axis) -> Axis:
    """The axis with a cell, or a count, on both sides of each breakpoint."""
    points = axis.breakpoints
    if len(axis.counts):
        axis = axis.with_counts(np.concatenate([points - 1, points, points + 1, 2 * points]))
    if not len(axis.edges):
        return axis
    outside = points[(points <= axis.edges[0]) | (points >= axis.edges[-1])]
    more = _graded(axis.edges, np.append(outside, axis.edges)) if len(outside) else outside
    return axis.with_edges(more)
