"""Rewrites that leave a query's answer as it is, and let grids and samples find it."""

from bnx.errors import ImpossibleEvidenceError
from bnx.inference.problem import Problem
from bnx.inference.rewriting.centring import Origins, centred, prior_origins
from bnx.inference.rewriting.conditioning import conditioned
from bnx.inference.rewriting.conjugacy import with_arcs_reversed
from bnx.inference.rewriting.noise import with_noise_apart
from bnx.inference.rewriting.reflection import with_betas_reflected
from bnx.inference.rewriting.ties import with_certain_normals, with_ties_resolved


def prepared(
    problem: Problem, must_resolve_ties: bool = True, keeps_joint: bool = False
) -> Problem:
    """With closed forms integrated, observed equations solved, and ties in normal form.

    The queried variables keep their marginals, and with `keeps_joint` their joint distribution.
    """
    from bnx.inference.rewriting.collapsing import collapsed  # it needs moments, which needs this

    problem = collapsed(with_arcs_reversed(with_certain_normals(problem)), keeps_joint)
    problem = with_betas_reflected(problem)
    problem = with_ties_resolved(problem, must_resolve_ties)
    solved = with_noise_apart(conditioned(problem))
    is_same = solved.network is problem.network
    return solved if is_same else with_ties_resolved(solved, must_resolve_ties)


def prepared_for_samples(problem: Problem, keeps_joint: bool) -> tuple[Problem, Origins]:
    """Samples show a tie by themselves, to within rounding, so one that is too long may stay."""
    if problem.is_discrete:
        return problem, {}
    problem = prepared(problem, must_resolve_ties=False, keeps_joint=keeps_joint)
    if problem.is_plainly_impossible:
        raise ImpossibleEvidenceError
    origins = prior_origins(problem)
    return centred(problem, origins), origins
