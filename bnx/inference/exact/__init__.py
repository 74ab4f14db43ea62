"""`exact`: discrete networks, with noisy gates never expanded."""

from bnx.inference.answer import Answer, report
from bnx.inference.exact.job import Extras
from bnx.inference.exact.jobs import cost, posteriors
from bnx.inference.problem import Problem, UnsuitedError
from bnx.inference.result import Estimate


def solve(problem: Problem) -> Answer:
    _require_discrete(problem)
    found = posteriors(problem, problem.query.needed, Extras(proves_zeros=True))
    return Answer(report(problem, "exact", 0.0, found.log_evidence, found.marginals))


def estimate(problem: Problem) -> Estimate:
    _require_discrete(problem)
    return cost("exact", problem, problem.query.needed, Extras())


def _require_discrete(problem: Problem) -> None:
    if not problem.is_discrete:
        numeric = next(v for v in problem.relevant if not problem.network.sizes[v])
        raise UnsuitedError(f"{problem.name(numeric)} is numeric")
