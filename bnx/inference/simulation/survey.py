"""A quick look at the prior, with the evidence clamped and the tails exaggerated."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.random import Generator

from bnx.inference.problem import Problem
from bnx.inference.simulation.proposal import Weighted, pick_at
from bnx.inference.simulation.simulator import Simulator
from bnx.model.layout import Given
from bnx.tensor.factor import Array

_CASES = 1500
_WIDE = 2.5  # in sds
_SURVEYS: WeakKeyDictionary[Problem, Given] = WeakKeyDictionary()


def survey(problem: Problem) -> Given:
    """Cases of every variable, drawn once. Raises if a parameter is illegal with real mass."""
    if problem in _SURVEYS:
        return _SURVEYS[problem]
    with np.errstate(all="ignore"):
        simulator = Simulator(problem, draws_all=True)
        count = int(np.clip(simulator.most_cases, 100, _CASES))
        batch = draw(simulator, np.random.default_rng(0), count, 0.5)
        likelihood = batch.cases.log_likelihood
        # Of the evidence, only what it rules out counts here.
        simulator.without_illegal(
            batch.cases, np.where(likelihood > -np.inf, batch.log_ratios, -np.inf)
        )
    return _SURVEYS.setdefault(problem, batch.cases.values)


def draw(simulator: Simulator, random: Generator, count: int, wide_share: float) -> Weighted:
    """From the prior, with a share of the cases spread wider."""
    scores = random.standard_normal((simulator.whole.scores, count))
    scores[:, random.random(count) < wide_share] *= _WIDE
    cases = simulator.run(
        simulator.whole, scores, lambda _, rows: pick_at(rows, random.random(count))
    )
    wide = (scores * scores).sum(0) * (1 - _WIDE**-2) / 2 - len(scores) * np.log(_WIDE)
    log_ratios = -np.logaddexp(np.log1p(-wide_share), np.log(wide_share) + wide)
    return Weighted(cases, scores, log_ratios, np.zeros((1, count)))


def defined(values: Array) -> Array:
    """Without NaN; or one NaN, of which `np.nanmedian` would warn on the user's terminal."""
    return kept if (kept := np.extract(~np.isnan(values), values)).size else np.full(1, np.nan)
