"""The cases to learn from, and which of them can serve each variable without bias."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from bnx.analysis.cases.cells import Cells, Column, chunk_rows
from bnx.errors import BnxError, Fault, LimitError, ModelError
from bnx.formats.table import Cases, HeldTable
from bnx.formats.table.rows import Rows
from bnx.model.layout import Mask
from bnx.model.network import Network
from bnx.model.statement import NumericStatement, Statement
from bnx.mte.roots import Indices
from bnx.tensor.factor import Array

_MAX_FAULTS = 20
_STATE_BYTES, _NUMBER_BYTES = 5, 150  # for a cell; a line number takes as much as a number


class States(NamedTuple):
    codes: Indices
    """For each case, its column of `weights`. Column 0 is all ones: nothing was observed."""
    weights: Array

    @property
    def state(self) -> Indices:
        """For each case, the one state that it allows; else -1."""
        is_single = np.count_nonzero(self.weights, 0) == 1
        return np.where(is_single, self.weights.argmax(0), -1)[self.codes]


class Numbers(NamedTuple):
    """The fields of each case's `Interval`, with equal ends for a value. NaN if unobserved."""

    low: Array
    high: Array
    low_open: Mask
    high_open: Mask

    @property
    def value(self) -> Array:
        return np.where(self.low == self.high, self.low, np.nan)


class Data(NamedTuple):
    """Cases, by variable number. They serve any network with the same variables and states."""

    name: str
    lines: Indices
    weights: Array
    """How many times each case counts."""
    states: dict[int, States]
    numbers: dict[int, Numbers]
    serves: dict[int, Mask]
    """By variable, the cases in which its form takes part."""
    skipped: Sequence[int] = ()
    """The places among the table's rows of those that are no case. Folds count them too."""

    def values(self, variable: int) -> Any:
        """For each case, the number or the one state; else NaN or -1."""
        own = self.states.get(variable)
        return own.state if own else self.numbers[variable].value

    def subset(self, cases: Indices | Mask) -> "Data":
        states = {v: own._replace(codes=own.codes[cases]) for v, own in self.states.items()}
        numbers = {v: Numbers(*(part[cases] for part in own)) for v, own in self.numbers.items()}
        return Data(self.name, self.lines[cases], self.weights[cases], states, numbers, {})


def read_data(
    network: Network,
    path: Cases | HeldTable,
    ignored: Sequence[str],
    memory: float,
    weight: str | None = None,
) -> Data:
    """`weight` names the column that says how many times each row counts."""
    cells, sizes = (
        Cells(network, [*ignored, weight] if weight else ignored, "--ignore"),
        network.sizes,
    )
    weights, skipped = [], list[int]()
    known, lines, codes = [{(1.0,) * size: 0} for size in sizes], list[int](), []
    ends: dict[int, list[Array]] = {variable: [] for variable in network.numeric}
    with closing(cells.headings.open(path)) as file:
        cells.headings.check(file)
        for chunk in file.chunks(chunk_rows(len(sizes), memory)):
            rows = chunk.rows()
            faults = dict(rows.faults)
            columns = {column.variable: column for column in cells.columns(rows, faults)}
            if faults:
                shown = sorted(faults)[:_MAX_FAULTS]
                raise ModelError([Fault(file.name, rows.lines[at], 1, faults[at]) for at in shown])
            kept = np.delete(np.arange(count := len(rows.lines)), empty := rows.empty())
            skipped += [len(lines) + len(skipped) + row for row in empty]
            weights.append(_weights(rows, weight)[kept])
            lines += map(rows.lines.__getitem__, kept.tolist())
            if bytes_held(network, len(lines)) > memory:
                fits = f"{memory // bytes_held(network, 1):,.0f} cases fit in {memory / 1e9:.3g} GB"
                raise LimitError(f"{file.name}: only {fits}; raise --max-memory")
            codes.append(_codes(columns.values(), known, count).take(kept, 1))
            for variable, parts in ends.items():
                parts.append(_ends(columns.get(variable), count)[kept])
    if not lines:
        raise BnxError(f"{file.name}: there are no cases")
    whole = np.hstack(codes)
    states = {v: States(whole[v], np.array(list(known[v])).T) for v, n in enumerate(sizes) if n}
    numbers = {}
    for variable in network.numeric:
        low, high, *is_open = np.vstack(ends.pop(variable)).T
        numbers[variable] = Numbers(low, high, *((low < high) & (end == 1) for end in is_open))
    return Data(file.name, np.array(lines), np.concatenate(weights), states, numbers, {}, skipped)


def _weights(rows: Rows, heading: str | None) -> Array:
    if heading is None:
        return np.ones(len(rows.lines))
    return rows.numbers(heading)


def bytes_held(network: Network, cases: int) -> int:
    """By so many cases while they are learned from, copies included."""
    return cases * (_STATE_BYTES * len(network.sizes) + _NUMBER_BYTES * (1 + len(network.numeric)))


def _codes(columns: Iterable[Column], known: list[dict[Any, int]], count: int) -> Indices:
    """(variables, cases): places among each variable's `known` weights, to which it adds."""
    codes = np.zeros((len(known), count), np.uint32)
    for variable, cells, findings, _ in (own for own in columns if own.numbers is None):
        own = known[variable]
        keys = (_scaled(f.weights.tolist()) if isinstance(f, Statement) else () for f in findings)
        places = [own.setdefault(key, len(own)) if key else 0 for key in keys]
        codes[variable] = np.array(places)[cells]
    return codes.astype(np.min_scalar_type(codes.max(initial=0)))


def _scaled(weights: list[float]) -> tuple[float, ...]:
    top = max(weights) or 1
    return tuple([weight / top for weight in weights])


def _ends(column: Column | None, count: int) -> Array:
    """(cases, fields of an `Interval`)."""
    if column is None or column.numbers is None:
        return np.full((count, 4), np.nan)
    bounds = np.full((len(column.findings), 4), np.nan)
    for place, found in enumerate(column.findings):
        if isinstance(found, NumericStatement):
            if len(found.region.intervals) != 1:
                raise BnxError(f"learning takes a number or one interval, not {found.text}")
            [bounds[place]] = found.region.intervals
    points = column.numbers[:, None]
    return np.where(np.isnan(points), bounds[column.codes], points)


def _check_equation(name: str, computed: Array, written: Array, data: Data) -> None:
    """The data may be rounded."""
    if (both := np.isfinite(computed + written)).any():
        slack = 0.05 * (np.abs(computed) + np.abs(computed[both]).mean()) + 0.5 * (written % 1 == 0)
        for case in np.flatnonzero(np.abs(computed - written) > slack)[:1]:
            place = f"{data.name}:{data.lines[case]}"
            found = f"{name} is {written[case]:g}, but its equation gives {computed[case]:g}"
            raise BnxError(f"{place}: {found}; pass the column over with --ignore")


def usable(network: Network, data: Data) -> Data:
    """Below a missing number, a variable counts only where its own parents are all observed.

    Elsewhere its evidence is set aside. What is left is a product of true conditional likelihoods.
    """
    count = len(data.lines)
    data = data.subset(np.arange(count))
    if not data.numbers:
        return data._replace(serves=dict.fromkeys(data.states, np.ones(count, bool)))
    seen: dict[int, Mask] = {}
    below_gap: dict[int, Mask] = {}
    for variable in network.order:
        parents = network.parents[variable]
        after_gap, complete = np.zeros(count, bool), np.ones(count, bool)
        for parent in parents:
            after_gap, complete = after_gap | below_gap[parent], complete & seen[parent]
        serves = ~after_gap | complete
        if variable in data.numbers:
            if equation := network.numeric_form(variable).equation:
                given = {network.names[parent]: data.values(parent) for parent in parents}
                own = np.where(complete, equation.evaluate(given), data.numbers[variable].value)
                _check_equation(network.names[variable], own, data.numbers[variable].value, data)
                serves = np.zeros(count, bool)
                data.numbers[variable] = Numbers(own, own, serves, serves)
            serves = serves & ~np.isnan(data.numbers[variable].low)
            seen[variable] = ~np.isnan(data.numbers[variable].value)
            after_gap = after_gap | ~seen[variable]
        else:
            # Its table cannot be left out of one case.
            if all(map(network.sizes.__getitem__, parents)):
                data.states[variable].codes[~serves] = 0
            seen[variable] = data.states[variable].state >= 0
        below_gap[variable], data.serves[variable] = after_gap, serves
    return data
