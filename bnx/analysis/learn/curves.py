"""The M step for coefficients and for the parameters of distributions, by Fisher scoring."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from bnx.analysis.learn.likelihood import Likelihood, Sample
from bnx.analysis.learn.optimize import line_search, nelder_mead, newton
from bnx.analysis.learn.pseudo_data import pseudo_data
from bnx.analysis.learn.text import DIGITS, ModelText, Move, probability_digits
from bnx.analysis.learn.unknowns import Blocks, Unknowns
from bnx.model.forms.base import Form
from bnx.model.forms.numeric import Numeric
from bnx.model.forms.ranges import illegal_constants
from bnx.model.network import Network
from bnx.tensor.factor import Array

_FIRST_STEPS, _STEPS = 30, 4  # in one M step
_MAX_DIVERGENCE = 4.0  # for each number; past it, the prior's penalty grows only as a logarithm
_OUTWARD = {"low": -1, "high": 1}


class CurveFit:
    """For variables whose forms share numbers through an alias; most often there is just one."""

    def __init__(self, network: Network, blocks: Mapping[int, Blocks], weight: float) -> None:
        self.variables = {variable: network.variables[variable].form for variable in blocks}
        self._unknowns, self._weight = Unknowns(list(blocks.values())), weight
        self._point, self.free = self._unknowns.start, self._unknowns.free
        self._outward = np.array([_OUTWARD.get(each.role, 0) for each in self._unknowns.parameters])
        self._prior, self._prior_mean = Sample([]), 0.0  # pseudo-data, and its first log likelihood
        self._is_first = True
        self._precision = np.zeros(len(self._point))  # 1 / standard error, given the other numbers

    def forms(self) -> dict[int, Form]:
        return self._forms_at(self._point)

    def _forms_at(self, point: Array) -> dict[int, Form]:
        values = self._unknowns.by_parameter(point)
        return {variable: form.with_parameters(values) for variable, form in self.variables.items()}

    def widen_support(self, families: Mapping[int, Likelihood]) -> None:
        """Widen a bounded support to hold all its data, so that the likelihood is finite."""
        own = (families[variable] for variable in self.variables if variable in families)
        seen = np.concatenate([[], *(end[each.serves] for each in own for end in each.bounds)])
        if len(seen := seen[np.isfinite(seen)]):
            margin = 1e-3 * np.ptp(seen)
            least = np.where(self._outward > 0, seen.max() + margin, -np.inf)
            most = np.where(self._outward < 0, seen.min() - margin, np.inf)
            self._point = np.clip(self._point, least, most)

    def log_prior(self) -> float:
        return self._log_prior(self.forms())[0]

    def _log_prior(self, forms: Mapping[int, Form]) -> tuple[float, float]:
        """The log prior, and its derivative by the pseudo-data's mean log likelihood."""
        divergence = self._prior_mean - self._prior.log_likelihood(forms)  # Kullback-Leibler
        if (ratio := divergence / (_MAX_DIVERGENCE * self._unknowns.free)) > 1:
            worth = self._weight / ratio
            return -worth * divergence * (1 + math.log(ratio)), worth
        return -self._weight * divergence, self._weight

    def _objective(self, data: Sample, point: Array) -> float:
        forms = self._forms_at(point)
        value = data.log_likelihood(forms) + self._log_prior(forms)[0]
        return value if np.isfinite(point).all() and math.isfinite(value) else -math.inf

    def update(self, families: Mapping[int, Likelihood], weights: Mapping[int, Array]) -> None:
        data = Sample((families[v], weights[v]) for v in self.variables if v in weights)
        if not len(data.weights):
            return
        if self._outward.any():
            self._fit_support(data)
        elif self._is_first:
            self._fit_first(data)
        else:
            self._point = self._fisher_scoring(data, self._point, _STEPS)[1]

    def _fit_support(self, data: Sample) -> None:
        """The maximum is where an end meets the data, and has no slope to follow."""

        def objective(point: Array) -> float:
            forms = self._forms_at(point).values()
            if any(isinstance(form, Numeric) and illegal_constants(form) for form in forms):
                return -math.inf  # even in a branch that no case meets
            return self._objective(data, point)

        scale = float(np.ptp(self._point)) or 1.0
        self._point = nelder_mead(objective, self._point, scale)
        self._precision[:] = 100 / scale

    def _fit_first(self, data: Sample) -> None:
        self._is_first = False
        if self._weight:
            self._prior = pseudo_data(data, self.forms())
            self._prior_mean = self._prior.log_likelihood(self.forms())
        best, self._point = self._fisher_scoring(data, self._point, _FIRST_STEPS)
        # In a * (X + b), a cannot change sign without b passing through infinity: start from -a.
        for at, parameter in enumerate(self._unknowns.parameters):
            start = self._unknowns.start.copy()
            start[at] *= -1
            if parameter.term.startswith("(") and self._objective(data, start) > -math.inf:
                value, point = self._fisher_scoring(data, start, _FIRST_STEPS)
                if value > best + 1e-2:
                    best, self._point = value, point

    def _fisher_scoring(self, data: Sample, point: Array, steps: int) -> tuple[float, Array]:
        """The objective and the point after at most this many steps."""
        objective = partial(self._objective, data)
        value = objective(point)
        for _ in range(steps):
            ends = [line_search(objective, point, value, d) for d in self._directions(data, point)]
            before, (value, point) = value, max(ends, key=lambda end: end[0])
            if not value > before + 1e-5:
                break
        return value, point

    def _directions(self, data: Sample, point: Array) -> Iterator[Array]:
        """Newton steps: by the outer product of the scores, and by the Fisher information."""
        forms, index, total = self._forms_at(point), self._unknowns.index, data.weights.sum()
        pull_back = partial(self._unknowns.pull_back, point)
        by_value = data.scores(forms, index)
        self._precision = np.sqrt(by_value**2 @ data.weights)
        scores = pull_back(by_value)
        prior = pull_back(self._prior.scores(forms, index)) @ self._prior.weights
        prior *= self._log_prior(forms)[1]
        gradient = scores @ data.weights + prior
        step = newton(gradient, (scores * data.weights) @ scores.T + np.outer(prior, prior))
        yield step
        # The cases' own scores tell the curvature only if they are many and nearly fitted.
        if gradient @ step > len(gradient) or total < 100 * (1 + self._weight):
            expected = pseudo_data(data, forms)
            scores = pull_back(expected.scores(forms, index))
            yield newton(gradient, total * (scores * expected.weights) @ scores.T)

    def write(self, text: ModelText) -> Iterator[Move]:
        unknowns = self._unknowns
        values = unknowns.values(self._point)
        # A number is written to well within its standard error; an end must not be rounded inwards.
        digits = np.clip(np.log10(np.abs(values) * self._precision + 1) + 3, DIGITS, 17)
        digits = np.where(self._outward, 12, digits).astype(int)
        for at in np.flatnonzero(np.abs(values - unknowns.original) > 1e-12 * np.abs(values)):
            parameter, old = unknowns.parameters[at], unknowns.original[at]
            new = float(values[at] + 1e-10 * abs(values[at]) * self._outward[at])
            text.write(parameter, new, probability_digits(new) if parameter.row else digits[at])
            size = abs(new - old) / (abs(new) + abs(old))
            yield Move(str(parameter.path[1]), parameter.title, old, new, size)
