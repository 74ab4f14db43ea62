"""Answering a query from Gaussian parts, with the discrete engine joining them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Generic, Protocol, TypeVar

import numpy as np

from bnx.errors import ImpossibleEvidenceError, LimitError
from bnx.inference.answer import report
from bnx.inference.exact.job import Extras
from bnx.inference.exact.jobs import cost, posteriors
from bnx.inference.gaussian.filtering import NEGLIGIBLE, Belief, Conditioned, condition
from bnx.inference.gaussian.mixture import Components, GaussianMixture
from bnx.inference.gaussian.parts import Part, parts
from bnx.inference.marginal import Marginal
from bnx.inference.problem import AIM, Problem
from bnx.inference.result import Estimate, Result
from bnx.model.expression.switches import select
from bnx.model.log_prob import LogProb
from bnx.model.query import Query
from bnx.model.statement import NumericStatement
from bnx.tensor.factor import Array, scaled


class Integrator(Protocol):
    """Deals with a part's non-Gaussian factors. It refuses, if it must, on construction."""

    work: float
    errors: Array
    """For each configuration."""
    log_missed: Array
    """For a configuration in which it found nothing, a bound on what could be there."""

    def __init__(self, part: Part, conditioned: Conditioned, directions: int) -> None: ...
    def log_weights(self) -> Array: ...
    def components(self, belief: Belief) -> Components: ...


AnyIntegrator = TypeVar("AnyIntegrator", bound=Integrator)


class Run(Generic[AnyIntegrator]):
    """One sub-query. Construction does the linear algebra, and `solve` the rest."""

    def __init__(self, problem: Problem, integrator: type[AnyIntegrator]) -> None:
        self.problem, network = problem, problem.network
        needed = problem.query.needed
        self.discrete = [variable for variable in needed if network.sizes[variable]]
        self._wanted = {network.names[v] for v in needed} & problem.unknown.keys()
        self.parts = []
        self.error = 0.0
        for part in parts(problem):
            conditioned = condition(part, self._wanted)
            directions = len(self._wanted & conditioned.beliefs.keys())
            self.parts.append((part, conditioned, integrator(part, conditioned, directions)))

    def extras(self, weights: list[LogProb]) -> Extras:
        factors, targets = [], []
        for (part, own, _), weight in zip(self.parts, weights):
            tables = (np.broadcast_to(each, part.count).reshape(part.shape) for each in weight)
            factors.append(scaled(part.axes, 1, *tables))
            if own.beliefs or own.rank or own.errors.any() or part.illegal:
                targets.append(part.axes)
        children = set(self.problem.discrete_children)
        return Extras(self.problem.points(), children, factors, targets, proves_zeros=True)

    def cost(self, method: str) -> Estimate:
        """Of joining the parts."""
        weights = [LogProb(np.zeros(part.count)) for part, *_ in self.parts]
        return cost(method, self.problem, self.discrete, self.extras(weights))

    def weights(self) -> list[LogProb]:
        """By part, the probability of its evidence in each configuration."""
        return [own.evidence.times(LogProb(each.log_weights())) for _, own, each in self.parts]

    def solve(self, marginals: dict[int, Array | Marginal]) -> float:
        """Adds its marginals, and returns the logarithm of the evidence."""
        problem, weights = self.problem, self.weights()
        log_evidence, discrete, joints = posteriors(problem, self.discrete, self.extras(weights))
        for (_, conditioned, each), own in zip(self.parts, weights):
            missed = (conditioned.evidence.log + each.log_missed).max()
            if missed > (-math.inf if log_evidence == -math.inf else own.log.max() + math.log(AIM)):
                raise LimitError("the evidence is too narrow or too far from the prior to resolve")
        if log_evidence == -math.inf:
            raise ImpossibleEvidenceError
        marginals.update(discrete)
        for part, conditioned, integrator in self.parts:
            for variable, illegal in part.illegal.items():
                if len(occurs := np.flatnonzero(illegal & (joints[part.axes].ravel() > 0))):
                    given = select(part.given, occurs[0])
                    raise problem.undefined(variable, defaultdict(lambda: np.zeros(()), given))
            for name, belief in conditioned.beliefs.items():
                if name in self._wanted:
                    chances, components = joints[part.axes].ravel(), integrator.components(belief)
                    marginals[problem.unknown[name]] = GaussianMixture(chances, components)
            if (errors := conditioned.errors + integrator.errors).any():
                self.error += errors[joints[part.axes].ravel() > 0].max()
        return log_evidence


def _sub_queries(problem: Problem) -> Iterator[Problem]:
    """The first is the one whose factors are all evidence.

    A discrete child of a Gaussian with no evidence below it adds a dimension to the integral only
    for itself and its descendants, so those are asked apart.
    """
    network, barren = problem.network, set(problem.discrete_children) - problem.evidence_ancestors
    extra: dict[int, frozenset[int]] = {}
    for variable in problem.relevant:
        inherited = [extra[parent] for parent in network.parents[variable] if parent in extra]
        if variable in barren:
            inherited.append(frozenset([variable]))
        if inherited:
            extra[variable] = inherited[0].union(*inherited[1:]) if inherited[1:] else inherited[0]
    groups: dict[frozenset[int], list[int]] = {frozenset(): []}
    for variable in problem.query.needed:
        groups.setdefault(extra.get(variable, frozenset()), []).append(variable)
    for variables in groups.values():
        query = Query(variables, [], problem.query.levels)
        yield replace(problem, query=query) if extra else problem


def solve_with(problem: Problem, method: str, integrator: type[Integrator]) -> Result:
    runs = [Run(each, integrator) for each in _sub_queries(problem)]
    marginals: dict[int, Array | Marginal] = {}
    log_evidence, *_ = (run.solve(marginals) for run in runs)
    error = float(max(run.error for run in runs))
    for event in problem.query.events:
        marginal = marginals.get(event.variable)
        if isinstance(event, NumericStatement) and isinstance(marginal, GaussianMixture):
            rounding = marginal.rounding(event.region)
            error = max(error, rounding if rounding > NEGLIGIBLE else 0)
    return report(problem, method, error, log_evidence, marginals)


def estimate_with(problem: Problem, method: str, integrator: type[Integrator]) -> Estimate:
    runs = [Run(each, integrator) for each in _sub_queries(problem)]
    costs = [run.cost(method) for run in runs]
    every = [(part, each) for run in runs for part, _, each in run.parts]
    held = sum(200.0 * part.count * len(part.nodes) for part, _ in every)
    return Estimate(
        method,
        steps=sum(each.steps for each in costs) + sum(len(part.nodes) for part, _ in every),
        work=sum(each.work for each in costs) + sum(each.work for _, each in every),
        memory=max(each.memory for each in costs) + held,
        slices=max(each.slices for each in costs),
    )
