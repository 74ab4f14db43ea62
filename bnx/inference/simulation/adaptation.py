"""Finding a proposal close to the posterior, however unlikely the evidence."""

import numpy as np
from numpy.random import Generator

from bnx.errors import LimitError
from bnx.inference.simulation.proposal import Component, Weighted, defensive, draw, prior, refit
from bnx.inference.simulation.sampler import Sampler
from bnx.tensor.factor import Array

LEAST_WORK = 8 * 4000
"""The cases that adapting may draw, however little it is allowed."""
_SCALES = (1.0, 1.5, 2.2, 3.2, 5.0, 8.0, 16.0, 50.0)
_FEWEST = 1000  # cases to fit a proposal to
_ENOUGH_HITS = 30
_MAX_ROUNDS = 60
_PATIENCE = 5
_FEW_VARIABLES = 40  # with more, one component is all that can be fitted well


def effective_size(log_weights: Array) -> float:
    if (top := log_weights.max()) == -np.inf:
        return 0.0
    weights = np.exp(log_weights - top)
    return float(weights.sum() ** 2 / (weights @ weights))


def adapt(sampler: Sampler, random: Generator, work: float) -> list[Component]:
    sites = len(sampler.scored) + len(sampler.tilted)
    if not sites:
        draw(sampler, [prior(sampler)], random.spawn(1)[0], 1)  # to count its densities
        return [prior(sampler)]
    if sampler.most_cases < _FEWEST:
        needed = 2.0 * _FEWEST * sampler.case_bytes
        raise LimitError(f"steering samples would need {needed / 1e9:.3g} GB; raise --max-memory")
    count = int(np.clip(min(30 * sites, work / sampler.cost / 20), 4000, 20_000))
    count = int(min(count, sampler.most_cases))
    best, batch = [prior(sampler)], draw(sampler, [prior(sampler)], random, count, keep_rows=True)
    most = effective_size(batch.log_weights)
    if most > 0.5 * count:
        return best
    start, batch = _find_evidence(sampler, random, batch)
    fitted = [start] * (4 if sampler.scored and sites <= _FEW_VARIABLES else 1)
    # To tell the components apart, each starts with the cases on its side of a random direction.
    directions = random.standard_normal((len(fitted), len(sampler.scored)))
    stale = 0
    for turn in range(int(np.clip(work / sampler.cost / count, 8, _MAX_ROUNDS))):
        weights = _tempered(batch.log_weights)
        if turn:
            logs = batch.log_shares[: len(fitted)]
            shares = np.exp(logs - logs.max(0))
        else:
            sides = directions @ (batch.scores - (batch.scores @ weights / weights.sum())[:, None])
            shares = 0.05 + (sides == sides.max(0))
        shares *= weights / weights.sum() / shares.sum(0)
        fitted = [refit(c, batch, own, own.sum()) for c, own in zip(fitted, shares)]
        proposal = defensive(sampler, fitted)
        fresh = draw(sampler, proposal, random, count, keep_rows=True)
        size = effective_size(fresh.log_weights)
        batch = fresh if size else batch._replace(log_shares=batch.log_shares[[0] * len(fitted)])
        stale = 0 if size > 1.1 * most or most < 0.02 * count else stale + 1
        if size > most or most < 0.005 * count:
            best, most = proposal, size
        if stale == _PATIENCE or most > 0.7 * count:
            break
    return best


def _find_evidence(
    sampler: Sampler, random: Generator, batch: Weighted
) -> tuple[Component, Weighted]:
    """Widen the prior until enough cases agree with the evidence at all."""
    count = len(batch.log_weights)
    draws = batch.cases.draws
    typical = {v: rows.reshape(-1, rows.shape[-1]).mean(0) for v, (rows, _) in draws.items()}
    best, most = (prior(sampler), batch), np.isfinite(batch.log_weights).sum()
    for scale in _SCALES[1:] * 3:
        if most >= _ENOUGH_HITS:
            break
        component = prior(sampler, scale=scale, typical=typical)
        batch = draw(sampler, [component], random, count, keep_rows=True)
        if (hits := np.isfinite(batch.log_weights).sum()) > most:
            best, most = (component, batch), hits
    if not most:
        raise LimitError("no sample agrees with the evidence, which may be impossible")
    return best


def _tempered(log_weights: Array) -> Array:
    """The weights raised to the highest power that leaves enough effective cases to fit to."""
    possible = np.isfinite(log_weights)
    logs = log_weights[possible] - log_weights.max()
    wanted = min(0.05 * len(log_weights), 0.4 * len(logs))
    power = 1.0
    while effective_size(power * logs) < wanted and power > 1e-30:
        power *= 0.7
    weights = np.zeros(len(log_weights))
    weights[possible] = np.exp(power * logs)
    return weights
