"""Answering one chunk of cases."""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnx.analysis.cases.cells import Cells, Column, chunk_rows
from bnx.analysis.cases.outputs import Outputs
from bnx.errors import BnxError, ImpossibleEvidenceError, LimitError
from bnx.formats.table import Chunk
from bnx.formats.table.rows import Rows
from bnx.inference import Settings, methods, pose
from bnx.inference.batch_query import BatchQuery, planner
from bnx.inference.statistics import left_out
from bnx.model.evidence import settled
from bnx.model.layout import Mask
from bnx.model.network import Network
from bnx.model.statement import Finding
from bnx.mte.roots import Indices
from bnx.tensor.factor import Array

_MAX_REMEMBERED = 2000
_CONFLICTS_NAMED = 20  # in a chunk; finding each takes many queries


class Task(NamedTuple):
    """All that a worker needs, besides the cases."""

    model: Network
    evidence: list[Finding]
    query: Sequence[str]
    method: str
    settings: Settings
    keep: Sequence[str]
    columns: list[int] | None
    """The variables that the cases can speak of; None for any."""
    as_objects: bool


class Alone(NamedTuple):
    """The answer to a case that no shared plan covers."""

    numbers: list[Any]
    json: dict[str, Any]
    left_out: str
    """A note of the moments that it lacks, if any."""


class Scores(NamedTuple):
    rows: Rows
    numbers: Array
    """A row for each case, and NaN where there is no number."""
    methods: NDArray[np.object_]
    """None for a case that was not answered."""
    skipped: Mask
    """For each case and queried variable: whether the default query would leave it out."""
    failures: dict[int, BnxError]
    alone: dict[int, Alone]


class Scorer:
    def __init__(self, task: Task) -> None:
        self.task, self.lock = task, threading.Lock()
        self._problem = pose(task.model, task.evidence, task.query, **task.settings)
        self.cells = Cells(task.model, task.keep)
        columns = range(len(task.model.sizes)) if task.columns is None else task.columns
        self._discrete = [variable for variable in columns if task.model.sizes[variable]]
        self._numeric = tuple(sorted(v for v in task.columns or () if not task.model.sizes[v]))
        self._plan = planner(self._problem, self._discrete, task.method)
        self._answered: dict[tuple[str, ...], Alone | BnxError] = {}
        self.outputs = Outputs(self._problem, task.as_objects, self._is_sampled())

    def _is_sampled(self) -> bool:
        """As far as can be told before any case is read, since the header comes first."""
        task, query = self.task, self._problem.query
        has_errors = not task.as_objects and (query.events or query.statistics)
        if task.method == "auto" and has_errors and not self._plan(self._numeric):
            with suppress(BnxError):
                return methods.estimate(self._problem, "auto").method == "sample"
        return task.method == "sample"

    def chunk_size(self) -> int:
        plan = self._plan(self._numeric)
        if plan is None:
            return 256 if self.task.columns is None else 32
        numbers = len(self.outputs.headings) + len(self._discrete) + len(self._numeric)
        rows, width = chunk_rows(numbers, self._problem.budget.memory), plan.batch.width
        return max(1, round(rows / width)) * width

    def score(self, chunk: Chunk) -> Scores:
        rows = chunk.rows()
        count, faults = len(rows.lines), dict(rows.faults)
        columns = self.cells.columns(rows, faults)
        numbers = np.full((count, len(self.outputs.headings)), np.nan)
        failures: dict[int, BnxError] = {row: BnxError(fault) for row, fault in faults.items()}
        skipped = self._skipped(columns, count)
        scores = Scores(rows, numbers, np.empty(count, object), skipped, failures, {})
        sound = np.ones(count, bool)
        sound[list(faults)] = False
        with np.errstate(all="ignore"):
            for numeric, members in _patterns(columns, sound):
                if plan := self._plan(numeric):
                    with suppress(LimitError):  # those without numbers are answered alone
                        self._score_batch(plan, columns, members, scores)
        log_evidence = numbers[:, self.outputs.log_evidence]
        impossible = log_evidence == -math.inf
        for row in np.flatnonzero(impossible)[_CONFLICTS_NAMED:].tolist():
            failures[row], sound[row] = ImpossibleEvidenceError(), False
        for row in np.flatnonzero(sound & ~np.isfinite(log_evidence)).tolist():
            answer = self._score_alone(columns, row)
            if isinstance(answer, BnxError):
                failures[row] = answer
            else:
                scores.methods[row], numbers[row] = answer.json["method"], answer.numbers
                scores.alone[row] = answer
        for row in failures:
            scores.methods[row], numbers[row] = None, np.nan
        return scores

    def _skipped(self, columns: Sequence[Column], count: int) -> Mask:
        skipped = np.zeros((count, len(self.outputs.groups)), bool)
        place = {group.variable: at for at, group in enumerate(self.outputs.groups)}
        for column in columns if self.task.as_objects and not self.task.query else ():
            if column.variable in place:
                one_value = np.array([bool(own and settled([own])) for own in column.findings])
                numbers = column.numbers is not None and ~np.isnan(column.numbers)
                skipped[:, place[column.variable]] |= one_value[column.codes] | numbers
        return skipped

    def _score_batch(
        self, plan: BatchQuery, columns: Sequence[Column], members: Indices, scores: Scores
    ) -> None:
        sizes, discrete = self.task.model.sizes, [c for c in columns if c.numbers is None]
        tables = [(c.variable, c.weights(sizes[c.variable]), c.codes) for c in discrete]
        values = {c.variable: c.numbers for c in columns if c.numbers is not None}
        for rows, block in plan.blocks(tables, members):
            answers = plan.answer(block, {v: values[v][rows] for v in plan.numeric})
            scores.numbers[rows] = self.outputs.of_answers(answers, plan.rows)
            scores.methods[rows] = plan.method

    def _score_alone(self, columns: Sequence[Column], row: int) -> Alone | BnxError:
        names, problem = self.task.model.names, self._problem
        own = [found for c in columns if (found := c.finding(row, names[c.variable]))]
        key = tuple(f"{f.text}{getattr(f, 'weights', np.empty(0)).tolist()}" for f in own)
        if key not in self._answered:
            if len(self._answered) > _MAX_REMEMBERED:
                self._answered.clear()
            try:
                case = replace(problem, evidence=[*problem.evidence, *own])
                result = methods.solve(case, self.task.method)
                numbers = self.outputs.of_result(result)
                self._answered[key] = Alone(numbers, result.to_dict(), left_out(result))
            except BnxError as error:
                self._answered[key] = error.with_traceback(None)
        return self._answered[key]


def _patterns(columns: Sequence[Column], sound: Mask) -> list[tuple[tuple[int, ...], Indices]]:
    """The rows whose numeric cells are single values or empty, by which variables have values."""
    numeric = sorted((c for c in columns if c.numbers is not None), key=lambda c: c.variable)
    plain = sound.copy()
    for column in numeric:
        plain &= np.array([found is None for found in column.findings], bool)[column.codes]
    members = np.flatnonzero(plain)
    if not numeric or not len(members):
        return [((), members)] if len(members) else []
    given = ~np.isnan(np.array([column.numbers for column in numeric], float)[:, members].T)
    patterns, which = np.unique(given, axis=0, return_inverse=True)
    seen = (tuple(c.variable for c, has in zip(numeric, pattern) if has) for pattern in patterns)
    return [(own, members[which.ravel() == at]) for at, own in enumerate(seen)]
