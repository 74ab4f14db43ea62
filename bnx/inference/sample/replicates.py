"""The error of an estimate, from replicates of it that searched and drew independently."""

import numpy as np

from bnx.tensor.factor import Array

SEARCHES, SCRAMBLES = 4, 4
"""Independent searches for a proposal, and independent sets of points under each."""

_STANDARD_ERRORS = 4.0
_DISSENT = 1.5


def replicate_error(estimates: Array) -> Array:
    """Of the mean over the first two axes, (searches, scrambles, ...).

    Four standard errors; or more if one search stands apart, since it alone may be right.
    """
    flat = estimates.reshape(-1, *estimates.shape[2:])
    noise = _STANDARD_ERRORS * flat.std(0, ddof=1) / np.sqrt(len(flat))
    dissent = np.abs(estimates.mean(1) - flat.mean(0)).max(0)
    return np.asarray(np.maximum(noise, _DISSENT * dissent))
