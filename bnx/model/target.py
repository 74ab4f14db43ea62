"""A numeric form without parents, as a density to fit."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np

from bnx.model.distributions.base import Distribution
from bnx.model.forms.mixture import Choice
from bnx.model.forms.numeric import EVERYWHERE, Conditional, Mixture, Numeric, Range
from bnx.model.forms.ranges import narrowed
from bnx.mte.univariate import Univariate, smaller_tail
from bnx.tensor.factor import Array


class MixtureDistribution(Univariate):
    def __init__(self, laws: Sequence[tuple[float, Distribution]]) -> None:
        self._laws = laws
        marks = np.array([float(x) for _, law in laws for x in (law.low, law.high, *law.kinks)])
        self.kinks = np.unique(marks[np.isfinite(marks)])

    def density(self, x: Array) -> Array:
        return np.asarray(sum(weight * np.exp(law.log_density(x)) for weight, law in self._laws))

    def tail(self, x: Array, upper: bool) -> Array:
        terms = (weight * np.exp(law.log_tail(x, upper)) for weight, law in self._laws)
        return np.asarray(sum(terms))

    def brackets(self, levels: Array) -> tuple[Array, Array]:
        shares, is_upper = smaller_tail(levels)
        scores = np.array([NormalDist().inv_cdf(share) for share in shares.tolist()])
        signed = np.where(is_upper, -scores, scores)
        each = np.array([law.at_score(signed) for _, law in self._laws])
        return each.min(0), each.max(0)


def as_target(form: Numeric, bounds: Range = EVERYWHERE) -> MixtureDistribution | None:
    """None if the form has parents, or is not wholly a density."""
    if form.parents:
        return None
    found = list(_laws(form, 1.0, bounds))
    laws = [(weight, law) for weight, law in found if law and not law.is_count]
    is_density = len(laws) == len(found) and all(law.legal for _, law in laws)
    return MixtureDistribution(laws) if is_density else None


def _laws(
    form: Numeric, weight: float, bounds: Range
) -> Iterator[tuple[float, Distribution | None]]:
    leaf = narrowed(form.branches[0].leaf, bounds)
    if not isinstance(leaf, Mixture):
        yield weight, leaf.law({}) if isinstance(leaf, Conditional) else None
        return
    shares = Choice(form.name, leaf).probabilities({}).tolist()
    for share, component in zip(shares, leaf.components):
        if share:
            yield from _laws(component, weight * share, leaf.range)
