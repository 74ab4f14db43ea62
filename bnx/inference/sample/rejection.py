"""Unweighted cases from weighted ones: each is kept with a chance in proportion to its weight.

The rare case whose weight is past the bound is repeated instead, so that none is under-drawn.
"""

import numpy as np
from numpy.random import Generator

from bnx.errors import LimitError
from bnx.tensor.factor import Array
from bnx.tensor.prune import States

_REPEATED = 1e-3  # the share of cases that may be copies of another
_MOST_COPIES = 30


def log_bound(log_weights: Array) -> float:
    """From the weights of a pilot run."""
    weights = np.sort(np.exp(log_weights - log_weights.max()))[::-1]
    excess = weights.cumsum() - weights * np.arange(1, len(weights) + 1)
    bound = weights[np.searchsorted(excess, _REPEATED * weights.sum(), "right") - 1]
    return float(log_weights.max() + np.log(bound))


def accepted(log_ratios: Array, count: int, random: Generator) -> States:
    """The cases to keep, shuffled, from their weights over the bound. `count` are wanted in all."""
    copies = np.exp(np.minimum(log_ratios, 40)) + random.random(len(log_ratios))
    if copies.max() > max(_MOST_COPIES, count / 100):
        raise LimitError("the sampler missed a part of the posterior; try another --seed")
    return random.permutation(np.arange(len(log_ratios)).repeat(copies.astype(int)))
