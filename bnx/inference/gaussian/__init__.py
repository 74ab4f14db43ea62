"""`gaussian`: conditional linear Gaussian networks, with their other factors integrated."""

from collections.abc import Iterator
from contextlib import contextmanager

from bnx.inference.answer import Answer, chances
from bnx.inference.gaussian.mixture import GaussianMixture
from bnx.inference.gaussian.quadrature import Quadrature
from bnx.inference.gaussian.queries import estimate_with, solve_with
from bnx.inference.problem import Problem, UnsuitedError
from bnx.inference.result import Estimate


def solve(problem: Problem) -> Answer:
    try:
        result = solve_with(problem, "gaussian", Quadrature)
    except UnsuitedError as error:
        with _as_hierarchy(problem, error):
            from bnx.inference.gaussian import hierarchical

            result = hierarchical.solve(problem)
    if not result.error:
        return Answer(result)
    mixtures = (own for own in result.marginals.values() if isinstance(own, GaussianMixture))
    if problem.needs_density and any(own.has_profile for own in mixtures):
        raise UnsuitedError("it gives no density after a quadrature")
    # States are integrated one by one, to a relative error; an event is a tail of a quadrature.
    events = (chance for chance in chances(problem, result) if chance.state is None)
    numeric = [chance for chance in events if not problem.network.sizes[chance.finding.variable]]
    return Answer(result, [chance for chance in numeric if chance.value < 1e4 * result.error])


def estimate(problem: Problem) -> Estimate:
    try:
        return estimate_with(problem, "gaussian", Quadrature)
    except UnsuitedError as error:
        with _as_hierarchy(problem, error):
            from bnx.inference.gaussian import hierarchical

            return hierarchical.estimate(problem)


@contextmanager
def _as_hierarchy(problem: Problem, reason: UnsuitedError) -> Iterator[None]:
    """If that does not apply either, the first reason stands, as it names a variable."""
    if problem.needs_density or not problem.values or len(problem.unknown) < 2:
        raise reason
    try:
        yield
    except UnsuitedError:
        raise reason from None
