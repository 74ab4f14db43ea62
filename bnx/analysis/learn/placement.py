"""Where each row's posterior lies among its normal scores, so that a rule can be put there."""

from collections.abc import Callable

import numpy as np

from bnx.analysis.learn.integrals import normalised
from bnx.analysis.learn.rules import Rule, log_normal
from bnx.model.layout import Mask
from bnx.mte.roots import Indices
from bnx.tensor.factor import Array

LogRatio = Callable[[Indices, Array], Array]
"""Of the posterior to the standard normal, for some rows at scores (rows, nodes, axes)."""

_MAX_MOVES = 40
_SETTLED = 0.15  # a change in a posterior's mean or sd, in sds of the rule
_SCAN, _FINE_SCAN = np.linspace(-8, 8, 81), np.linspace(-8, 8, 1601)
_MAX_PEAKS = 8  # in one row; the last window holds any more


def adapt(log_ratio: LogRatio, rule: Rule, count: int) -> tuple[Array, Array]:
    """A mean and a root of the covariance for each row's scores, by matching moments.

    `log_ratio` is of the posterior to the standard normal. A long move is made in tempered steps.
    """
    axes, rows = rule.nodes.shape[1], np.arange(count)
    mean, root = np.zeros((count, axes)), np.tile(np.eye(axes), (count, 1, 1))
    for turn in range(_MAX_MOVES * bool(axes)):
        z = mean[rows, None] + rule.nodes @ root[rows].swapaxes(1, 2)
        logs = log_ratio(rows, z) + log_normal(z) - log_normal(rule.nodes)
        shares = _tempered(logs, rule)
        centre = shares @ rule.nodes
        covariance = (shares[:, None] * rule.nodes.T) @ rule.nodes - centre[:, None] * centre[
            ..., None
        ]
        # The floor keeps a posterior that one node holds from shrinking the rule to nothing.
        factor = np.linalg.cholesky(covariance + 0.03 * np.eye(axes))
        # Where no node is possible, the rule looks farther out.
        factor[shares.sum(1) < 0.5] = np.eye(axes) * (2 if turn < 3 and axes > 1 else 1)
        mean[rows] += (root[rows] @ centre[..., None])[..., 0]
        root[rows] = root[rows] @ factor
        moves = np.maximum(np.abs(centre).max(1), np.abs(factor - np.eye(axes)).max((1, 2)))
        if not len(rows := rows[moves > _SETTLED]):
            break
    if axes > 1:  # the rule may have closed on one peak of several; then it must cover the prior
        is_split = _has_other_peak(log_ratio, mean)
        mean[is_split], root[is_split] = 0, np.eye(axes)
    return mean, root


def _tempered(logs: Array, rule: Rule) -> Array:
    """Shares by the highest power of the ratio, 4^-k, that keeps them near the rule's own."""
    shares, rows = np.zeros(logs.shape), np.arange(len(logs))
    for power in 0.25 ** np.arange(30):
        shares[rows] = own = normalised(rule.log_masses + power * logs[rows])[1]
        divergence = (own * (np.log(np.maximum(own, 1e-300)) - rule.log_masses)).sum(1)
        if not len(rows := rows[divergence > 1.5]):
            break
    return shares


def _has_other_peak(log_ratio: LogRatio, mean: Array) -> Mask:
    """Looks from the mean along each axis, and through the prior's own centre."""
    rows, found = np.arange(len(mean)), np.zeros(len(mean), bool)
    inward = mean / np.maximum(np.linalg.norm(mean, axis=1, keepdims=True), 1e-300)
    for direction in (*np.eye(mean.shape[1]), inward[:, None]):
        z = mean[:, None] + _SCAN[:, None] * direction
        logs = np.maximum(log_ratio(rows, z) + log_normal(z), -1e100)
        for side in (logs[:, len(_SCAN) // 2 :], logs[:, len(_SCAN) // 2 :: -1]):
            a, b, c = side[:, :-2], side[:, 1:-1], side[:, 2:]
            heights = b + (a - c) ** 2 / (8 * (2 * b - a - c))  # of the parabola through the three
            is_peak = (b > a) & (b >= c) & (b > np.minimum.accumulate(a, 1) + 1)
            found |= (is_peak & (heights > side[:, :1] - 10)).any(1)
    return found


def windows(log_ratio: LogRatio, count: int) -> Array | None:
    """On one axis, stretches of scores that each hold one peak of the likelihood, and no zero.

    They are (rows, windows, 2), with empty ones as padding. None if the whole line is one.
    """
    ends = _scanned(log_ratio, rows := np.arange(count), _SCAN)
    if len(lost := rows[(ends[..., 0] == ends[..., 1]).all(1)]):
        ends[lost] = _scanned(log_ratio, lost, _FINE_SCAN)
    ends = ends[:, : max(1, (ends[..., 0] < ends[..., 1]).any(0).sum())]
    return ends if np.isfinite(ends).any() else None


def _scanned(log_ratio: LogRatio, rows: Indices, scan: Array) -> Array:
    logs = log_ratio(rows, np.broadcast_to(scan[:, None], (len(rows), len(scan), 1)))
    padded = np.pad(logs, [(0, 0), (1, 1)], constant_values=-np.inf)
    is_allowed, before, after = logs > -np.inf, padded[:, :-2], padded[:, 2:]
    is_valley = is_allowed & (logs < before - 1e-9) & (after > logs + 1e-9)
    ends = np.zeros((len(rows), _MAX_PEAKS, 2))
    for side, (sign, outer) in enumerate([(-1, before), (1, after)]):
        row, at = np.nonzero(is_valley | (is_allowed & (outer == -np.inf)))
        inside, step = scan[at], sign * (scan[1] - scan[0])
        is_far = np.abs(inside) == scan[-1]
        edges = np.flatnonzero(~is_valley[row, at] & ~(is_far & (inside * sign > 0)))
        for _ in range(35 * bool(len(edges))):  # bisection, for where the likelihood falls to 0
            trial = inside[edges] + (step := step / 2)
            is_inside = log_ratio(rows[row[edges]], trial[:, None, None])[:, 0] > -np.inf
            inside[edges] = np.where(is_inside, trial, inside[edges])
        rank = np.arange(len(row)) - np.searchsorted(row, row)
        kept = (rank < _MAX_PEAKS) | (side == 1)
        inside = np.where(is_far & (inside * sign > 0), sign * np.inf, inside)
        ends[row[kept], np.minimum(rank, _MAX_PEAKS - 1)[kept], side] = inside[kept]
    return ends
