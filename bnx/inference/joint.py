"""A joint table, as the marginal of one more variable whose states are the combinations.

So every method gives it, with its error measured on the table's own entries.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from bnx.errors import BnxError, LimitError
from bnx.inference import methods
from bnx.inference.problem import Problem
from bnx.inference.result import JointRow, Result
from bnx.model.forms.base import DiscreteForm
from bnx.model.layout import Given
from bnx.model.lowering import Rewrite
from bnx.model.names import count
from bnx.tensor.factor import Array

ROW = "joint row"
"""`joint row=0` is the first row, in notes and to `error_of`."""
_MAX_ROWS = 1_000_000
_MAX_SAMPLED_ROWS = 512


class Combination(DiscreteForm):
    is_combination = True
    numbers = 0

    def __init__(self, name: str, parents: tuple[str, ...], shape: list[int]) -> None:
        self.name, self.parents, self._shape = name, parents, shape

    def probabilities(self, given: Given) -> Array:
        if (rows := math.prod(self._shape)) > _MAX_SAMPLED_ROWS:
            raise LimitError(f"it gives a joint table of at most {_MAX_SAMPLED_ROWS} rows")
        row = np.ravel_multi_index([given[parent] for parent in self.parents], self._shape)
        return np.asarray(np.eye(rows)[row])


def with_joint_variable(problem: Problem) -> Problem:
    network, query = problem.network, problem.query
    if numeric := [network.names[v] for v in query.variables if not network.sizes[v]]:
        advice = "choose variables with -q"
        raise BnxError(f"a joint table needs states, but {numeric[0]} is numeric; {advice}")
    if not query.variables:
        raise BnxError("a joint table needs variables; name them with -q")
    shape = [network.sizes[variable] for variable in query.variables]
    if (rows := math.prod(shape)) > _MAX_ROWS or len(shape) > 50:
        size = f"the joint table has {count(rows, 'row')}"
        raise LimitError(f"{size}, and the limit is {_MAX_ROWS:,}; query fewer with -q")
    rewrite = Rewrite(network)
    names = tuple(network.names[variable] for variable in query.variables)
    rewrite.add(Combination(rewrite.new_name("the joint table"), names, shape), rows)
    variables = [*query.variables, len(network.names)]
    return replace(problem, network=rewrite.result(), query=query._replace(variables=variables))


def solve_jointly(problem: Problem, method: str) -> Result:
    wider = with_joint_variable(problem)
    result = methods.solve(wider, method)
    posteriors = dict(result.posteriors)
    chances = posteriors.pop(hidden := wider.network.names[-1]).values()
    rows = (dict(zip(posteriors, states)) for states in itertools.product(*posteriors.values()))
    joint = [JointRow(states=states, probability=p) for states, p in zip(rows, chances)]
    notes = tuple(note.replace(hidden, ROW) for note in result.notes)
    errors = {k.replace(hidden, ROW): error for k, error in result.own_errors.items()}
    return replace(result, posteriors=posteriors, joint=joint, notes=notes, own_errors=errors)
