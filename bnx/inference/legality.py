"""Finding forms that are undefined at values which their parents really take."""

from contextlib import suppress
from dataclasses import replace

from bnx.errors import UndefinedError
from bnx.inference import exact, pose
from bnx.model.layout import Layout
from bnx.model.network import Network
from bnx.model.query import Query
from bnx.tensor.factor import FactorGraph
from bnx.tensor.plan import OverBudgetError

_MAX_FAULTS = 10
_QUICK = 1e8  # what takes more work than this is still checked by each query that meets it


def undefined_forms(model: Network, max_memory: float) -> dict[str, str]:
    """By variable, what is wrong."""
    problem = pose(model, max_memory=max_memory, max_work=_QUICK)
    network = problem.network
    found: dict[str, str] = {}
    hybrid, suspects = set(network.numeric), []
    for number in network.order:
        if hybrid and not hybrid.isdisjoint(network.parents[number]):
            hybrid.add(number)
        if number not in hybrid and network.variables[number].form.may_be_undefined:
            layout = Layout(FactorGraph(network.sizes, {}), network.number, problem.budget)
            with suppress(OverBudgetError):
                network.discrete_form(number).decompose(layout, number)
                suspects += [number] * bool(layout.suspects)
    while suspects and len(found) < _MAX_FAULTS:
        try:
            with suppress(OverBudgetError):
                exact.solve(replace(problem, query=Query(suspects, [])))
            break
        except UndefinedError as error:
            found[error.variable] = str(error)
            below = {network.number[error.variable]}
            for number in network.order:
                if not below.isdisjoint(network.parents[number]):
                    below.add(number)
            suspects = [number for number in suspects if number not in below]
    if hybrid:
        from bnx.inference.simulation.survey import survey

        try:
            survey(replace(problem, query=Query(sorted(hybrid), [])))
        except UndefinedError as error:
            found[error.variable] = str(error)
    return found
