"""The likeliest joint state of some variables, with the rest summed out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Unpack

import numpy as np

from bnx.errors import BnxError, LimitError
from bnx.inference import Settings, methods, pose
from bnx.inference.exact.compiled import CompiledQuery
from bnx.inference.joint import solve_jointly
from bnx.inference.problem import Problem
from bnx.inference.result import Record
from bnx.model.evidence import Evidence
from bnx.model.network import Network
from bnx.tensor.maximum import maximise
from bnx.tensor.plan import OverBudgetError


@dataclass(frozen=True, eq=False)
class Explanation(Record):
    states: dict[str, str]
    probability: float
    """Given the evidence."""
    log_probability: float
    """For many variables the probability itself can be below the range of a double."""
    notes: tuple[str, ...] = field(default=(), repr=False)
    error: float = field(default=0.0, repr=False)


def most_probable(
    model: Network,
    evidence: Evidence = None,
    query: Iterable[str] | str | None = None,
    **settings: Unpack[Settings],
) -> Explanation:
    """Of the queried variables, by default of all unobserved ones that have states."""
    problem = pose(model, evidence, query, **settings)
    variables = [v for v in problem.query.variables if model.sizes[v] or query]
    if problem.query.events or not all(model.sizes[v] for v in variables):
        raise BnxError("map takes variables that have states, not numbers or events")
    if not variables:
        raise BnxError("there is no unobserved variable with states to explain")
    problem = replace(problem, query=problem.query._replace(variables=variables))
    if not problem.is_discrete:
        return _from_joint(problem)
    # This also finds impossible evidence, and forms that are undefined where it matters.
    layout = CompiledQuery(problem).add(problem.relevant).layout
    suspects = [problem.network.number[suspect.variable] for suspect in layout.suspects]
    checked = replace(problem, query=problem.query._replace(variables=suspects))
    log_evidence = methods.solve(checked, "exact").log_evidence
    fixed = layout.graph.fixed
    log_joint, states = log_evidence, dict[int, int]()
    try:
        if free := [variable for variable in variables if variable not in fixed]:
            log_joint, states = maximise(layout.graph, free, problem.budget)
    except OverBudgetError as error:
        advice = "name fewer variables with -q"
        raise LimitError(f"for the likeliest state, {error}; {advice}") from None
    states |= fixed
    names = {model.names[v]: model.variables[v].states[states[v]] for v in variables}
    log_probability = min(0.0, log_joint - log_evidence)
    return Explanation(names, math.exp(log_probability), log_probability)


def _from_joint(problem: Problem) -> Explanation:
    """With numbers to integrate out, the whole joint table is found and searched."""
    result = solve_jointly(problem, "auto")
    rows = result.joint or []
    chances = np.array([row["probability"] for row in rows])
    best = rows[int((chances >= chances.max() - 1e-12).argmax())]
    notes = result.notes
    if result.error and (chances >= chances.max() - 2 * result.error).sum() > 1:
        notes += (f"another state is as likely, to within the error of {result.error:.1g}",)
    chance = best["probability"]
    return Explanation(best["states"], chance, math.log(chance), notes, result.error or 0.0)
