"""`gaussian`: conditional linear Gaussian networks, with their other factors integrated."""

from bnx.inference.answer import Answer, chances
from bnx.inference.gaussian.mixture import GaussianMixture
from bnx.inference.gaussian.quadrature import Quadrature
from bnx.inference.gaussian.queries import estimate_with, solve_with
from bnx.inference.problem import Problem, UnsuitedError
from bnx.inference.result import Estimate


def solve(problem: Problem) -> Answer:
    result = solve_with(problem, "gaussian", Quadrature)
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
    return estimate_with(problem, "gaussian", Quadrature)
