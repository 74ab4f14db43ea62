"""Weighted cases summed into posteriors, with four standard errors of each number."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bnx.inference.answer import LEVELS, unit
from bnx.inference.marginal import Marginal
from bnx.inference.moments import Moments, existing_moments
from bnx.inference.problem import Problem
from bnx.inference.result import Result
from bnx.inference.simulation.proposal import Weighted, without_illegal
from bnx.model.layout import Mask
from bnx.model.region import Region
from bnx.model.statement import Statement
from bnx.mte.univariate import tail_sums
from bnx.tensor.factor import Array

_ERRORS = 4
_UNSEEN = 8  # cases' worth of weight that an outcome could have and yet not show


class Empirical(Marginal):
    """Weighted numbers. The weights sum to 1."""

    def __init__(
        self, values: Array, weights: Array, moments: Moments, has_density: bool = False
    ) -> None:
        self._has_density = has_density
        order = np.argsort(values)
        self.values, self.weights = values[order], weights[order]
        self._below, self._above = tail_sums(self.weights)
        index = self._tail_index() if not moments.is_proved else math.inf
        centre = float(self.values[np.searchsorted(self._below, 0.5).clip(1) - 1])
        mean = centre + float(self.weights @ (self.values - centre))
        seen = Moments(min(moments.known, (index > 1.1) + (index > 2.15)), moments.absent)
        sd = math.sqrt(self.weights @ (self.values - mean) ** 2)
        self.mean, self.sd = seen.reported(mean, sd)

    def _tail_index(self) -> float:
        """Hill's estimate of the power at which moments stop existing."""
        size = np.abs(self.values - self.quantiles([0.5])[0])
        order = np.argsort(-size)
        outer = order[: max(1, np.searchsorted(self.weights[order].cumsum(), 0.003))]
        excess = self.weights[outer] @ np.log(size[outer] / size[outer[-1]])
        return float(self.weights[outer].sum() / excess) if excess > 0 else math.inf

    @cached_property
    def atoms(self) -> Array:  # type: ignore[override]
        return np.unique(self.values[1:][np.diff(self.values) == 0])

    def inside(self, region: Region) -> Mask:
        return region.contains(self.values, ties=not self._has_density)

    def probability(self, region: Region) -> float:
        """By counting, since a rare point mass may have been drawn only once."""
        return min(1.0, float(self.weights @ self.inside(region)))

    def tail(self, x: Array, upper: bool) -> Array:
        return (self._above if upper else self._below)[np.searchsorted(self.values, x, "right")]

    def brackets(self, levels: Array) -> tuple[Array, Array]:
        places = (np.searchsorted(self._below, levels) - 1).clip(0, len(self.values) - 1)
        return self.values[places], self.values[places]

    def quantiles(self, levels: Sequence[float]) -> list[float]:
        return list(map(float, self.brackets(np.array(levels))[0]))

    def error(self, posterior: dict[str, Any], levels: Sequence[float], slack: float) -> float:
        squares, errors = self.weights**2, [0.0]
        if self.mean is not None and not math.isnan(self.mean):
            centred = (self.values - self.mean) ** 2
            errors.append(_ERRORS * math.sqrt(squares @ centred))
            if self.sd and not math.isnan(self.sd):
                fourth = squares @ (centred - self.sd**2) ** 2
                errors.append(_ERRORS * math.sqrt(fourth) / (2 * self.sd))
        for level, value in zip(levels, self.quantiles(levels)):
            below = float(squares[: np.searchsorted(self.values, value, "right")].sum())
            reach = _spread(level, below, float(squares.sum())) + slack
            errors += [abs(end - value) for end in self.quantiles([level - reach, level + reach])]
            errors += [math.inf] * (not reach < level < 1 - reach)
        return max(errors) / unit(posterior)


def _spread(chance: Any, squares_inside: Any, squares: float) -> Any:
    variance = squares_inside * (1 - chance) ** 2 + (squares - squares_inside) * chance**2
    return _ERRORS * np.sqrt(np.maximum(variance, 0))


class Tally:
    def __init__(self, problem: Problem) -> None:
        self._problem, network = problem, problem.network
        needed = [v for v in problem.query.needed if v not in problem.values]
        self._sums = {v: np.zeros((2, network.sizes[v])) for v in needed if network.sizes[v]}
        """By state, the sum of weights and of their squares."""
        self._numbers: dict[int, list[Array]] = {v: [] for v in needed if not network.sizes[v]}
        self._log_weights: list[Array] = []
        self._moments = existing_moments(problem) if self._numbers else {}
        self._top = -math.inf
        self.count = 0
        self.bytes_a_case = 8 * (6 + 5 * len(self._numbers))

    def add(self, batch: Weighted) -> None:
        names = self._problem.network.names
        self.count += len(batch.log_weights)
        log_weights = without_illegal(self._problem, batch)
        kept = log_weights > -np.inf
        if not kept.any():
            return
        log_weights = log_weights[kept]
        if (top := float(log_weights.max())) > self._top:
            for sums in self._sums.values():
                sums *= np.exp([[self._top - top], [2 * (self._top - top)]])
            self._top = top
        weights = np.exp(log_weights - self._top)
        self._log_weights.append(log_weights)
        for variable, sums in self._sums.items():
            if (rows := batch.cases.rows.get(variable)) is not None:  # Rao-Blackwellised
                rows = np.broadcast_to(rows, (len(kept), rows.shape[-1]))
                sums += np.array([weights, weights**2]) @ rows[kept]
                continue
            states = np.broadcast_to(batch.cases.values[names[variable]], kept.shape)[kept]
            sums += [np.bincount(states, each, sums.shape[1]) for each in (weights, weights**2)]
        for variable, parts in self._numbers.items():
            parts.append(np.broadcast_to(batch.cases.values[names[variable]], kept.shape)[kept])

    @property
    def is_empty(self) -> bool:
        return not self._log_weights

    def _weights(self) -> Array:
        return np.exp(np.concatenate(self._log_weights) - self._top)

    def posteriors(self) -> tuple[float, dict[int, Array | Marginal]]:
        weights = self._weights()
        total = weights.sum()
        marginals: dict[int, Any] = {v: own[0] / own[0].sum() for v, own in self._sums.items()}
        for variable, parts in self._numbers.items():
            has_density = self._problem.network.numeric_form(variable).has_density
            values, moments = np.concatenate(parts), self._moments.get(variable, Moments(0, 3))
            marginals[variable] = Empirical(values, weights / total, moments, has_density)
        return self._top + math.log(total / self.count), marginals

    def error(self, result: Result, marginals: dict[int, Array | Marginal]) -> float:
        """Infinite if a few cases carry the answer, since their spread then says nothing."""
        query, weights = self._problem.query, self._weights()
        total = weights.sum()
        squares = float(weights @ weights / total**2)
        if squares > 1 / 200 or weights.max() / total > 0.02:
            return math.inf
        slack = _UNSEEN * max(squares, float(weights.max() / total) / 4)
        errors = [0.0 if query.needed else _ERRORS * math.sqrt(max(squares - 1 / self.count, 0))]
        for variable in query.variables:
            marginal = marginals.get(variable)
            if isinstance(marginal, Empirical):
                levels = [*LEVELS, *query.levels.get(variable, ())]
                posterior = result.posteriors[self._problem.network.names[variable]]
                errors.append(marginal.error(posterior, levels, slack / _UNSEEN))
            elif marginal is not None:
                errors.append(_spread(marginal, self._sums[variable][1] / total**2, squares).max())
        for event in query.events:
            marginal = marginals.get(event.variable)
            if isinstance(event, Statement):
                inside = self._sums[event.variable][1] @ event.weights / total**2
            elif isinstance(marginal, Empirical):
                inside = marginal.weights**2 @ marginal.inside(event.region)
            else:
                continue
            errors.append(_spread(result.events[event.text], inside, squares))
        return float(max(errors)) + slack
