"""A quick look at the prior, with the evidence clamped and the tails exaggerated."""

from weakref import WeakKeyDictionary

import numpy as np

from bnx.inference.overflow import overflowing_cases
from bnx.inference.problem import Problem
from bnx.inference.simulation.proposal import draw, prior, without_illegal
from bnx.inference.simulation.sampler import Sampler
from bnx.model.layout import Given
from bnx.tensor.factor import Array

_CASES = 1500
_SURVEYS: WeakKeyDictionary[Problem, Given] = WeakKeyDictionary()


def survey(problem: Problem) -> Given:
    """Cases of every variable, drawn once. Raises if a parameter is illegal with real mass."""
    if problem in _SURVEYS:
        return _SURVEYS[problem]
    sampler = Sampler(problem, steer_all=True)
    proposal = [prior(sampler, 0.5), prior(sampler, 0.5, scale=2.5)]
    count = int(np.clip(sampler.most_cases, 100, _CASES))
    with np.errstate(all="ignore"):
        batch = draw(sampler, proposal, np.random.default_rng(0), count)
        is_lost = overflowing_cases(problem, batch.cases.values, batch.cases.illegal)
        likelihood = np.where(is_lost, -np.inf, batch.cases.log_likelihood)
        # Of the evidence, only what it rules out counts here.
        without_illegal(problem, batch, np.where(likelihood > -np.inf, batch.log_ratios, -np.inf))
    return _SURVEYS.setdefault(problem, batch.cases.values)


def defined(values: Array) -> Array:
    """Without NaN; or one NaN, of which `np.nanmedian` would warn on the user's terminal."""
    return kept if (kept := np.extract(~np.isnan(values), values)).size else np.full(1, np.nan)
