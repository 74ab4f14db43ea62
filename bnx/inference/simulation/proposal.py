"""Proposals: mixtures that are fitted to weighted cases (Cappé and others 2008).

Each component is a Student t over the scores, whose tails outlast any posterior's, and a tilt for
each discrete variable. Two more components are never fitted, so that no region is left unvisited:
a broadened copy of the fit, and the prior.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bnx.inference.problem import REAL_MASS, Problem
from bnx.inference.simulation.sampler import Sampler, Samples
from bnx.model.distributions.families import LOG_ROOT_TWO_PI
from bnx.model.expression.switches import select
from bnx.mte.roots import Indices
from bnx.tensor.factor import Array

_FULL_COVARIANCE = 120  # scores, above which each is fitted alone
_MAX_TILT = 1e250


class Component(NamedTuple):
    share: float
    mean: Array
    root: Array
    """The scale matrix's Cholesky factor, or its diagonal."""
    tilts: dict[int, Array]
    is_heavy: bool = True

    @property
    def _df(self) -> float:
        return max(6.0, float(len(self.mean)))

    def draw(self, random: Generator, count: int) -> Array:
        noise = random.standard_normal((len(self.mean), count))
        if self.is_heavy and len(self.mean):
            noise *= np.sqrt(self._df / random.chisquare(self._df, count))
        spread = self.root @ noise if self.root.ndim == 2 else self.root[:, None] * noise
        return np.asarray(self.mean[:, None] + spread)

    def log_density(self, scores: Array) -> Array:
        size, df, centred = len(self.mean), self._df, scores - self.mean[:, None]
        if self.root.ndim == 2:
            noise, diagonal = np.linalg.inv(self.root) @ centred, np.diag(self.root)
        else:
            noise, diagonal = centred / self.root[:, None], self.root
        square = np.einsum("ij,ij->j", noise, noise)
        if not self.is_heavy:
            return np.asarray(-square / 2 - size * LOG_ROOT_TWO_PI - np.log(diagonal).sum())
        constant = math.lgamma((df + size) / 2) - math.lgamma(df / 2)
        constant = constant - size / 2 * math.log(df * math.pi) - np.log(diagonal).sum()
        return np.asarray(constant - (df + size) / 2 * np.log1p(square / df))


class Weighted(NamedTuple):
    cases: Samples
    scores: Array
    log_weights: Array
    log_shares: Array
    """For each component, the log chance that a case came from it."""
    log_ratios: Array
    """Of the prior to the proposal: the weights without the likelihood."""


def draw(
    sampler: Sampler,
    proposal: Sequence[Component],
    random: Generator,
    count: int,
    keep_rows: bool = False,
) -> Weighted:
    shares = np.array([component.share for component in proposal])
    counts = random.multinomial(count, shares / shares.sum())
    scores = np.hstack([component.draw(random, own) for component, own in zip(proposal, counts)])
    tilts = {v: np.array([component.tilts[v] for component in proposal]) for v in sampler.tilted}
    cases = sampler.run(random, scores, tilts, np.arange(len(proposal)).repeat(counts), keep_rows)
    logs = np.array([component.log_density(scores) for component in proposal]) + cases.log_tilts
    logs += np.log(shares / shares.sum())[:, None]
    top = logs.max(0)
    log_proposal = top + np.log(np.exp(logs - top).sum(0))
    log_prior = -np.einsum("ij,ij->j", scores, scores) / 2 - len(scores) * LOG_ROOT_TWO_PI
    log_weights = cases.log_likelihood + log_prior - log_proposal
    log_weights = np.nan_to_num(log_weights, nan=-np.inf, neginf=-np.inf)
    return Weighted(cases, scores, log_weights, logs - log_proposal, log_prior - log_proposal)


def prior(
    sampler: Sampler, share: float = 1.0, scale: float = 1, typical: dict[int, Array] | None = None
) -> Component:
    """With `scale`, scores spread that much wider and `typical` rows are flattened to match."""
    size = len(sampler.scored)
    tilts = {v: np.ones(sampler.problem.network.sizes[v]) for v in sampler.tilted}
    for variable, row in (typical or {}).items():
        tilts[variable] = np.where(row > 0, np.maximum(row, 1 / _MAX_TILT) ** (scale**-2 - 1), 1)
    root = scale * (np.eye(size) if size <= _FULL_COVARIANCE else np.ones(size))
    return Component(share, np.zeros(size), root, tilts, is_heavy=False)


def defensive(sampler: Sampler, fitted: Sequence[Component]) -> list[Component]:
    """The fit mixed with a broader copy and the prior, to bound the weights (Hesterberg 1995)."""
    shares = np.array([component.share for component in fitted])
    shares /= shares.sum()
    mean = shares @ np.array([component.mean for component in fitted])
    if fitted[0].root.ndim == 2:
        moments = (c.root @ c.root.T + np.outer(c.mean - mean, c.mean - mean) for c in fitted)
        cov = sum(share * own for share, own in zip(shares, moments))
        variances, axes = np.linalg.eigh(cov)
        root = np.linalg.cholesky(axes * np.maximum(variances, 1) @ axes.T)
    else:
        root = np.maximum(fitted[0].root, 1)
    tilts = {v: np.sqrt(shares @ np.array([c.tilts[v] for c in fitted])) for v in sampler.tilted}
    own = [component._replace(share=0.88 * share) for component, share in zip(fitted, shares)]
    return [*own, Component(0.08, mean, root, tilts), prior(sampler, 0.04)]


def refit(component: Component, batch: Weighted, weights: Array, share: float) -> Component:
    """The component moved towards the weighted cases, as far as their number warrants."""
    if not weights.sum() > 0:
        return component._replace(share=0.02)
    weights = weights / weights.sum()
    effective = 1 / (weights @ weights)
    size = len(component.mean)
    pull = effective / (effective + 2)
    mean = component.mean + pull * (batch.scores @ weights - component.mean)
    centred = batch.scores - mean[:, None]
    if component.root.ndim == 2:
        pull = effective / (effective + 3 * size + 3)
        cov = pull * (centred * weights) @ centred.T
        cov += (1 - pull) * component.root @ component.root.T
        root = np.linalg.cholesky(cov + np.diag(1e-12 * np.diag(cov) + 1e-28))
    else:
        root = np.sqrt(pull * centred**2 @ weights + (1 - pull) * component.root**2)
    least = min(1e-3, 0.15 / (len(batch.cases.draws) + 1))
    tilts = {
        variable: _retilt(component.tilts[variable], rows, states, weights, effective, least)
        for variable, (rows, states) in batch.cases.draws.items()
    }
    return Component(max(share, 0.02), mean, root, tilts)


def _retilt(
    tilt: Array, rows: Array, states: Indices, weights: Array, effective: float, least: float
) -> Array:
    """The tilt under which each state is drawn as often as the weighted cases have it."""

    def frequencies(tilt: Array) -> Array:
        untilted = rows / (rows @ tilt) if rows.ndim == 1 else weights / (rows @ tilt) @ rows
        return np.asarray(tilt * untilted)

    untilted, seen = frequencies(np.ones(len(tilt))), np.bincount(states, weights, len(tilt))
    target = (effective * seen + 2 * frequencies(tilt)) / (effective + 2)
    # Over thousands of variables, fitting noise would add up to a useless proposal.
    noise = np.sqrt((untilted * (1 - untilted) + seen * (1 - seen)) / effective)
    if (np.abs(target - untilted) <= 1.5 * noise).all():
        target = untilted
    # A state that is rare, or that the evidence all but rules out, must still be tried.
    target = np.maximum(target, np.clip(untilted, least, 0.01) * (untilted > 0))
    for _ in range(1 if rows.ndim == 1 else 3):
        now = frequencies(tilt)
        tilt = tilt * np.where(now > 0, target / np.where(now > 0, now, 1), 1)
        tilt = np.maximum(tilt / tilt.max(), 1 / _MAX_TILT)
    return tilt


def without_illegal(problem: Problem, batch: Weighted, log_weights: Array | None = None) -> Array:
    """The log weights, with none for a case that met an illegal parameter. Many are a fault."""
    log_weights = batch.log_weights if log_weights is None else log_weights
    if not batch.cases.illegal or log_weights.max() == -np.inf:
        return log_weights
    weights = np.exp(log_weights - log_weights.max())
    sound = np.ones(len(weights), bool)
    for variable, illegal in batch.cases.illegal.items():
        own = weights * (illegal & sound)
        is_repeated = own.sum() > 1e-3 * weights.sum() or np.count_nonzero(own) > 2
        if own.sum() > REAL_MASS * weights.sum() and is_repeated:
            raise problem.undefined(variable, select(batch.cases.values, own.argmax()))
        sound &= ~illegal
    return np.where(sound, log_weights, -np.inf)
