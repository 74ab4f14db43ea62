"""Cases drawn from a model, given any evidence."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from bnx.arguments import Texts, public
from bnx.errors import BnxError, ImpossibleEvidenceError, LimitError
from bnx.formats import ModelLike, as_network
from bnx.inference import Settings, methods, pose
from bnx.inference.exact.draws import Draw
from bnx.inference.exact.draws import draws as exact_draws
from bnx.inference.exact.job import Extras
from bnx.inference.problem import WORST, Problem
from bnx.inference.rewriting import prepared_for_samples
from bnx.inference.rewriting.centring import Origins
from bnx.inference.sample.importance import ImportanceSampler
from bnx.inference.sample.rejection import accepted, log_bound
from bnx.inference.simulation.proposal import Component, draw, effective_size
from bnx.inference.simulation.simulator import Simulator
from bnx.model.evidence import Evidence
from bnx.model.network import Network

Columns = dict[str, NDArray[Any]]

_BLOCK, _PILOT = 1 << 14, 1 << 12  # cases
_QUICK = 1e9  # work
_PILOT_BLOCKS = 4


def sample_blocks(
    model: Network,
    count: int,
    evidence: Evidence = None,
    query: Iterable[str] | str | None = None,
    **settings: Unpack[Settings],
) -> tuple[list[str], Iterator[Columns]]:
    """The names, and blocks of cases in which a state is given by its place."""
    problem = pose(model, evidence, query, **settings)
    if count < 0 or problem.query.events or problem.query.statistics:
        raise BnxError("sample takes a count of 0 or more, and variables, not events or statistics")
    variables = problem.query.variables if query else list(range(len(model.names)))
    problem = replace(problem, query=problem.query._replace(variables=variables))
    names = [model.names[variable] for variable in variables]
    if problem.is_discrete:
        return names, _discrete_blocks(problem, count)
    if problem.evidence:
        with suppress(LimitError):  # only to learn whether it is impossible
            quick = problem.budget._replace(work=min(problem.budget.work, _QUICK))
            rough = replace(problem.given(problem.evidence), tolerance=WORST, budget=quick)
            methods.solve(rough, "auto")
    with np.errstate(all="ignore"):
        blocks = _Rejection(*prepared_for_samples(problem, keeps_joint=True), count).blocks()
    return names, blocks


def _discrete_blocks(problem: Problem, count: int) -> Iterator[Columns]:
    try:
        take = _discrete_draws(problem)
    except ImpossibleEvidenceError:
        methods.solve(problem.given(problem.evidence), "exact")  # which names the conflict
        raise
    network, width = problem.network, len(problem.relevant) or 1
    case_bytes = 32 * (width + max(network.sizes))
    size = int(np.clip(min(problem.budget.memory / case_bytes, 4e6 / width + 500), 1, _BLOCK))
    if any(network.variables[v].form.may_be_undefined for v in problem.relevant):
        for _ in range(0, _PILOT, size):  # so that a small count does not hide the fault
            take(min(size, _PILOT))

    def blocks() -> Iterator[Columns]:
        for start in range(0, count, size):
            states = take(min(size, count - start))
            yield {network.names[v]: states.pop(v) for v in problem.query.variables}

    return blocks()


def _discrete_draws(problem: Problem) -> Draw:
    """Exact if that is quick, or if the sampler fails."""
    random = np.random.default_rng(problem.seed)
    quick = problem.budget._replace(work=min(problem.budget.work, _QUICK))
    with suppress(LimitError):
        return exact_draws(replace(problem, budget=quick), Extras(), random)
    from bnx.inference.sample import discrete

    try:
        return discrete.draws(problem, random)
    except LimitError:
        with suppress(LimitError):
            return exact_draws(problem, Extras(), random)
        raise


class _Rejection:
    """Unweighted cases from the importance sampler."""

    def __init__(self, problem: Problem, origins: Origins, count: int) -> None:
        self._origins = {problem.network.names[v]: origin for v, origin in origins.items()}
        self._problem, self._count = problem, count
        self._sampler = Simulator(problem, draws_all=True)
        self._random = np.random.default_rng(problem.seed)
        fastest = int(np.clip(2e6 / max(len(problem.relevant), 1), 500, 1 << 14))
        self._size = int(np.clip(self._sampler.most_cases, 1, fastest))
        self._proposal = [Component()]
        if problem.evidence:
            searching = Simulator(problem.given(problem.evidence), draws_all=True)
            self._proposal = ImportanceSampler(searching, {}).proposal()
            self._sampler.fewest_densities = searching.fewest_densities
        self._densities = self._sampler.fewest_densities
        pilot = fastest * (_PILOT_BLOCKS if problem.evidence else 1)
        logs = np.concatenate([self._draw()[1] for _ in range(0, pilot, self._size)])
        if effective_size(logs) < 50:
            raise LimitError("the evidence is too unlikely to draw cases for, or is impossible")
        self._log_bound = log_bound(logs)

    def _draw(self) -> tuple[Columns, NDArray[Any]]:
        batch = draw(self._sampler, self._sampler.whole, self._proposal, self._random, self._size)
        if self._sampler.fewest_densities < self._densities:
            raise LimitError("the sampler missed a point mass at first; try another --seed")
        values = batch.cases.values
        values = values | {name: values[name] + origin for name, origin in self._origins.items()}
        return values, self._sampler.without_illegal(batch.cases, batch.log_weights)

    def blocks(self) -> Iterator[Columns]:
        names = [self._problem.network.names[v] for v in self._problem.query.variables]
        left = self._count
        while left:
            with np.errstate(all="ignore"):
                values, logs = self._draw()
            kept = accepted(logs - self._log_bound, self._count, self._random)[:left]
            left -= len(kept)
            if len(kept):  # each column is freed as it is copied
                yield {name: np.broadcast_to(values.pop(name), len(logs))[kept] for name in names}
            del values


@public
def sample(
    model: ModelLike,
    count: int,
    evidence: Evidence = None,
    query: Texts | None = None,
    **settings: Unpack[Settings],
) -> Columns:
    """By variable, an array of `count` states or numbers."""
    model = as_network(model)
    names, blocks = sample_blocks(model, count, evidence, query, **settings)
    drawn = list(blocks)
    columns = {}
    for name in names:
        values = np.concatenate([block[name] for block in drawn] or [np.empty(0, int)])
        columns[name] = np.array(model[name].states)[values] if model[name].states else values
    return columns
