"""How an event's probability depends on each number of a discrete model, as it was written."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bnx.analysis.terms import Slot, Varier, entry_label, slots
from bnx.inference.exact.compiled import row_gradients
from bnx.inference.problem import Problem
from bnx.model.forms.base import DiscreteForm, RowsForm
from bnx.model.forms.table import Table
from bnx.model.reading import Path
from bnx.model.tables import cpt
from bnx.tensor.factor import Array

_MAX_TABULATED = 1 << 14
NUDGE = 0.1
"""Numbers are compared by the effect of raising a probability's odds, or a coefficient, by this."""


class Sensitivity(NamedTuple):
    variable: str
    number: str
    value: float
    slope: float
    """Of the event's probability by the number. The rest of a row keeps its proportions."""
    effect: float
    """The slope times the nudge."""


def sensitivities(
    problem: Problem, with_event: Problem, chance: float, top: int
) -> tuple[list[Sensitivity], list[str]]:
    """The `top` largest, and the variables whose numbers were left out as too many to tabulate."""
    network = problem.network
    forms: dict[int, DiscreteForm] = {v: network.discrete_form(v) for v in with_event.relevant}
    varied, skipped = {}, []
    for variable, form in forms.items():
        name = network.names[variable]
        if isinstance(form, RowsForm) and not (
            getattr(form, "includes_leak", False) and network.sizes[variable] > 2
        ):
            continue
        spec = network.document["variables"].get(name, {})  # an event's indicator has none
        if own := list(_slots(spec, ("variables", name))):
            if cpt(network, network.variables[variable]).size > _MAX_TABULATED:
                skipped.append(name)
            else:
                varied[variable], forms[variable] = own, _tabulated(problem, variable, form)
    # P(event | evidence) = Z(event, evidence) / Z(evidence), and gradients are of logarithms.
    slopes = {v: chance * g for v, g in row_gradients(with_event, forms).items()}
    for variable, gradient in row_gradients(problem.given(problem.evidence), forms).items():
        slopes[variable] -= chance * gradient
    found: list[Sensitivity] = []
    varier = Varier(network) if varied else None
    for variable, slope in slopes.items():
        if varier and variable in varied:
            found += _of_slots(problem, varier, variable, varied[variable], slope)
        elif isinstance(form := forms[variable], RowsForm):
            least = abs(found[-1].effect) if len(found) >= top else 1e-13 * chance
            found += _of_rows(problem, variable, form, slope, least, top)
        found = sorted(found, key=lambda each: -float(f"{abs(each.effect):.9e}"))[:top]
    return [each for each in found if abs(each.effect) > 1e-13 * chance], skipped


def _tabulated(problem: Problem, variable: int, form: DiscreteForm) -> Table:
    network = problem.network
    shape = [network.sizes[network.number[parent]] for parent in form.parents]
    rows = form.probabilities(dict(zip(form.parents, np.indices(shape, sparse=True))))
    rows = np.broadcast_to(rows, [*shape, network.sizes[variable]])
    return Table(form.name, form.parents, np.nan_to_num(rows, nan=1 / rows.shape[-1]), 0)


def _of_rows(
    problem: Problem, variable: int, form: RowsForm, by_row: Array, least: float, top: int
) -> Iterator[Sensitivity]:
    rows, places, source = form.written
    if not len(rows) or NUDGE * float(np.abs(by_row).sum()) < least:
        return
    gradient = np.zeros((len(rows) + 1, rows.shape[1]))
    np.add.at(gradient, source, by_row)
    gradient = gradient[:-1]
    others = rows @ (1 - np.eye(rows.shape[1]))
    # The row's mean gradient without this entry, which a sum of the others keeps precise.
    slopes = gradient - np.divide(
        (rows * gradient) @ (1 - np.eye(rows.shape[1])),
        others,
        where=others > 0,
        out=gradient.copy(),
    )
    domain = problem.network.variables[variable].domain
    if getattr(form, "includes_leak", False) and source[0] >= 0:
        rows, slopes = _with_leak(rows, slopes, domain.present or 0)
    effects = NUDGE * rows * (1 - rows) * slopes
    if rows.shape[1] == 2:
        effects[:, domain.absent or 0] = 0
    for flat in np.argsort(-np.abs(effects), axis=None, kind="stable")[:top].tolist():
        row, state = divmod(flat, rows.shape[1])
        if abs(effects[row, state]) > least:
            label = entry_label(places[row][1], domain.states[state], form.is_gate, rows.shape[1])
            yield Sensitivity(
                domain.name, label, *(float(each[row, state]) for each in (rows, slopes, effects))
            )


def _with_leak(rows: Array, slopes: Array, present: int) -> tuple[Array, Array]:
    """A noisy-OR's strengths and slopes as Henrion's convention gives them. Row 0 is the leak."""
    leak, strengths = rows[0, present], rows[1:, present]
    rows, slopes = rows.copy(), slopes.copy()
    slopes[0, present] -= slopes[1:, present] @ (1 - strengths) / (1 - leak)
    slopes[1:, present] /= 1 - leak
    rows[1:, present] = leak + strengths * (1 - leak)
    return rows, slopes


def _slots(spec: Any, path: Path) -> Iterator[Slot]:
    """Not those of a condition, which has no slope."""
    if isinstance(spec, str):
        yield from (slot for slot in slots(spec, path) if not slot.is_implied)
    elif isinstance(spec, dict):
        for key, value in spec.items():
            if (len(path) > 2 and key != "when") or key in (
                "probability",
                "logistic",
                "cases",
                "noisy_max",
            ):
                yield from (
                    _slots(value, (*path, key)) if key not in ("parents", "table_file") else ()
                )
    else:
        yield from (
            slot for place, item in enumerate(spec) for slot in _slots(item, (*path, place))
        )


def _of_slots(
    problem: Problem, varier: Varier, variable: int, own: list[Slot], by_row: Array
) -> Iterator[Sensitivity]:
    name = problem.network.names[variable]
    for slot in own:
        is_chance = "logistic" not in slot.path and not slot.label and 0 <= slot.value <= 1
        scale = slot.value * (1 - slot.value) if is_chance else abs(slot.value)
        step = 1e-6 * scale
        ends = (
            [varier.form(name, _moved(own, slot, sign * step)) for sign in (1, -1)] if step else []
        )
        tables = [
            _tabulated(problem, variable, form).rows
            for form in ends
            if isinstance(form, DiscreteForm)
        ]
        if len(tables) == 2:
            slope = float(((tables[0] - tables[1]) * by_row).sum()) / (2 * step)
            yield Sensitivity(name, slot.title, slot.value, slope, NUDGE * scale * slope)


def _moved(own: list[Slot], slot: Slot, step: float) -> list[tuple[Slot, float]]:
    """The rest of a row makes room in proportion."""
    is_row = isinstance(slot.path[-1], int) or "table" in slot.path[-2:-1]
    rest = [
        other for other in own if is_row and other is not slot and other.path[:-1] == slot.path[:-1]
    ]
    return [
        (slot, slot.value + step),
        *((other, other.value * (1 - step / (1 - slot.value))) for other in rest),
    ]
