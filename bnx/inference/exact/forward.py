"""Variables with no evidence below them, each drawn given its parents."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from bnx.inference.problem import Problem, undefined
from bnx.tensor.drawing import pick
from bnx.tensor.factor import Array
from bnx.tensor.prune import States


def draw_forward(
    problem: Problem,
    variables: Iterable[int],
    states: dict[int, States],
    uniforms: Iterator[Array],
    points: Mapping[int, Array],
) -> Iterator[tuple[int, Array]]:
    """Add each variable to `states`, and yield the rows that it came from: (states, draws or 1).

    A numeric parent's state is a place among its `points`. Every draw must be possible.
    """
    network = problem.network
    for variable in variables:
        form, parents = network.discrete_form(variable), network.parents[variable]
        given = {
            network.names[v]: points[v][states[v]] if v in points else states[v] for v in parents
        }
        rows = form.probabilities(given).reshape(-1, network.sizes[variable]).T
        if form.may_be_undefined and (illegal := np.isnan(rows).any(0)).any():
            at = illegal.argmax()
            raise undefined(network, variable, {name: own[at] for name, own in given.items()})
        states[variable] = pick(rows, next(uniforms))
        yield variable, rows
