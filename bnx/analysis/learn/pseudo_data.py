"""The prior for coefficients and parameters: cases that the model itself expects to see."""

import copy
import math
from collections.abc import Iterator, Mapping

import numpy as np

from bnx.analysis.learn.likelihood import Likelihood, Sample
from bnx.model.forms.base import Form
from bnx.model.forms.mixture import Choice
from bnx.model.forms.numeric import EVERYWHERE, Equation, Mixture, Numeric, Range
from bnx.model.forms.ranges import narrowed
from bnx.model.layout import Given
from bnx.tensor.factor import Array

_MAX_SETTINGS = 128  # of the parents, for each branch of a numeric form
_SCORES = np.linspace(-5, 5, 21)[:, None]
_GOLDEN = (math.sqrt(5) - 1) / 2


def pseudo_data(data: Sample, forms: Mapping[int, Form]) -> Sample:
    """What these forms expect, at the data's values of the parents. The weights sum to 1."""
    parts = []
    for real, counts in data.parts:
        form = forms[real.variable]
        for cases, weights in _expected(real, form, counts):
            is_kept = np.isfinite(cases.log_prob(form).log) & (weights > 0)
            parts.append((cases, np.where(is_kept, weights, 0)))
    total = sum(weights.sum() for _, weights in parts)
    return Sample((cases, weights / total) for cases, weights in parts)


def _expected(family: Likelihood, form: Form, weights: Array) -> Iterator[tuple[Likelihood, Array]]:
    kept = (weights > 0) & family.serves
    given = {name: np.broadcast_to(own, kept.shape)[kept] for name, own in family.given.items()}
    if isinstance(form, Numeric):
        for values, at, shares in _values(form, given, weights[kept], EVERYWHERE):
            yield _cases(family, at, values), shares
    else:
        states = np.arange(family.states)[:, None]
        own = _cases(family, {**given, form.name: states}, np.zeros((len(states), kept.sum())))
        yield own, weights[kept] * np.exp(own.log_prob(form).log)


def _cases(family: Likelihood, given: Given, values: Array) -> Likelihood:
    own = copy.copy(family)
    own.given, own.bounds, own.shape, own.serves = given, [values] * 2, values.shape, np.True_
    return own


def _values(
    form: Numeric, given: Given, weights: Array, bounds: Range
) -> Iterator[tuple[Array, Given, Array]]:
    for branch in form.branches:
        rows = np.flatnonzero(np.broadcast_to(branch.applies(given), weights.shape))
        leaf = narrowed(branch.leaf, bounds)
        if not len(rows) or isinstance(leaf, Equation):
            continue
        starts = np.arange(0, len(rows), -(-len(rows) // _MAX_SETTINGS))
        shares = np.add.reduceat(weights[rows], starts)
        at = {name: own[rows[starts]] for name, own in given.items()}
        if isinstance(leaf, Mixture):
            parts = np.moveaxis(Choice(form.name, leaf).probabilities(at), -1, 0)
            for part, component in zip(parts, leaf.components):
                yield from _values(component, at, shares * part, leaf.range)
        else:
            # Each setting has its own offset, so that together they resolve a count's steps.
            z = _SCORES + (np.arange(len(starts)) * _GOLDEN % 1 - 0.5) / 2
            heights = np.exp(-(z**2) / 2)
            values = np.broadcast_to(leaf.law(at).at_score(z), z.shape)
            yield values, at, shares * heights / heights.sum(0)
