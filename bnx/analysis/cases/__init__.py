"""Answering a file of cases, in order and in constant memory."""

import copy
import itertools
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import lru_cache, partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from bnx.analysis.cases.cells import Headings
from bnx.analysis.cases.scoring import Scorer, Scores, Task
from bnx.analysis.cases.workers import in_order
from bnx.errors import BnxError
from bnx.formats.table import Chunk
from bnx.inference import Settings
from bnx.model.evidence import Evidence, findings
from bnx.model.network import Network
from bnx.model.query import as_items

_KEYS = ("method", "error", "log_evidence", "posteriors", "events", "statistics", "errors")

Encoder = Callable[[Scorer, Scores], Any]
"""Turns a chunk's answers into output. It runs in the worker, so it must be importable."""


class Done(NamedTuple):
    output: Any
    cases: int
    failures: list[tuple[int, str, int]]
    """For each case without an answer: its line, why, and the exit status for that."""
    notes: list[str]
    headings: list[str]
    empty_lines: list[int]


def answer_chunks(
    task: Task,
    chunks: Callable[[int], Iterable[Chunk]],
    encode: Encoder,
    jobs: int = 1,
    scheduler: str | None = None,
) -> tuple[Scorer, Iterator[Done]]:
    if jobs < 1 or (jobs > 1 and scheduler):
        raise BnxError("give --jobs a number from 1 up, or --scheduler, but not both")
    scorer = Scorer(task)
    function: Callable[[Chunk], Done] = partial(_answer, scorer, encode)
    if jobs > 1 or scheduler:
        function = partial(_answer_in_worker, pickle.dumps((task, encode)))

    def answers() -> Iterator[Done]:
        seen: set[str] = set()
        with closing(in_order(function, chunks(scorer.chunk_size()), jobs, scheduler)) as each:  # type: ignore[type-var]
            for done in each:
                seen.update(done.headings)
                yield done
        if seen:  # JSON Lines has no header, so a key may first appear on the last line
            scorer.cells.headings.require_kept(seen)

    return scorer, answers()


@lru_cache(maxsize=2)
def _prepared(job: bytes) -> tuple[Scorer, Encoder]:
    """A worker plans once for all the chunks of a job."""
    task, encode = pickle.loads(job)
    return Scorer(task), encode


def _answer_in_worker(job: bytes, chunk: Chunk) -> Done:
    return _answer(*_prepared(job), chunk)


def _answer(scorer: Scorer, encode: Encoder, chunk: Chunk) -> Done:
    with scorer.lock:  # a Dask worker may have several threads
        scores = scorer.score(chunk)
    lines = scores.rows.lines
    failures = [(lines[row], str(e), e.exit_status) for row, e in sorted(scores.failures.items())]
    notes = sorted({answer.left_out for answer in scores.alone.values() if answer.left_out})
    headings, empty = (
        list(map(str, scores.rows.columns)),
        [lines[row] for row in scores.rows.empty()],
    )
    return Done(encode(scorer, scores), len(lines), failures, notes, headings, empty)


def as_objects(scorer: Scorer, scores: Scores) -> list[dict[str, Any]]:
    """For each case, the JSON of a single query; with `keep`, and with `problem` if it failed."""
    numbers, is_kept = scores.numbers, scorer.cells.headings.is_kept
    if (is_gap := np.isnan(numbers)).any():
        numbers = np.where(is_gap, np.array(None), numbers)
    kept = {h: cells.tolist() for h, cells in scores.rows.columns.items() if is_kept(str(h))}
    rows = numbers.tolist()
    objects = []
    for at, (row, method, skipped) in enumerate(zip(rows, scores.methods, scores.skipped.tolist())):
        if at in scores.alone:
            own = copy.deepcopy(scores.alone[at].json)  # several cases may share it
            for group in itertools.compress(scorer.outputs.groups, skipped):
                del own["posteriors"][group.name]
        elif method:
            own = scorer.outputs.as_object(row, method, skipped)
        else:
            own = dict.fromkeys(_KEYS) | {"problem": str(scores.failures[at])}
        if scorer.task.keep:
            own["keep"] = {heading: cells[at] for heading, cells in kept.items()}
        objects.append(own)
    return objects


def infer_cases(
    model: Network,
    cases: str | os.PathLike[str] | Iterable[Mapping[str, Any]],
    evidence: Evidence = None,
    query: Iterable[str] | str | None = None,
    *,
    keep: Sequence[str] = (),
    method: str = "auto",
    jobs: int = 1,
    scheduler: str | None = None,
    **settings: Unpack[Settings],
) -> Iterator[dict[str, Any]]:
    """For each case of a file, or each mapping of evidence, the object that JSON Lines shows."""
    common = findings(model, evidence)
    task = Task(model, common, as_items(query), method, settings, keep, None, True)
    if not isinstance(cases, str | os.PathLike):
        mappings = map(dict, cases)

        def chunks(size: int) -> Iterator[Chunk]:
            lists = iter(lambda: list(itertools.islice(mappings, size)), [])
            return (Chunk(1 + at * size, own) for at, own in enumerate(lists))

        for done in answer_chunks(task, chunks, as_objects, jobs, scheduler)[1]:
            yield from done.output
        return
    headings = Headings(model, keep)
    with closing(headings.open(cases)) as file:
        task = task._replace(columns=headings.check(file))
        for done in answer_chunks(task, file.chunks, as_objects, jobs, scheduler)[1]:
            yield from done.output
