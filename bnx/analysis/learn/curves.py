"""The M step for coefficients and parameters, by Fisher scoring on the form as it is read again."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bnx.analysis.learn.likelihood import Likelihood
from bnx.analysis.learn.optimize import advance, newton, scores, search
from bnx.analysis.learn.pseudo_data import PseudoData
from bnx.analysis.learn.rows import DIGITS
from bnx.analysis.learn.text import ModelText
from bnx.analysis.learn.unknowns import Unknown
from bnx.analysis.terms import Slot, Varier
from bnx.errors import BnxError
from bnx.model.forms.base import Form
from bnx.model.network import Network
from bnx.tensor.factor import Array

_FIRST_STEPS, _STEPS = 30, 4  # in one M step
_TRUST = 4.0  # a divergence per number, past which the prior gives way to the data
_ENDS = ("low", "high")


class CurveFit:
    """For the variables that share one form, through an alias."""

    def __init__(
        self, network: Network, varier: Varier, unknowns: Mapping[int, list[Unknown]], weight: float
    ) -> None:
        self._network, self._varier, self.unknowns, self._weight = network, varier, unknowns, weight
        self._first = next(iter(unknowns.values()))
        self._original = self.parameters = np.array([x for each in self._first for x in each.start])
        self._imagined: PseudoData | None = None
        self._steps = 1e-6 * np.where(self.parameters == 0, 1, np.abs(self.parameters))
        self._moves_support = any(each.slots[0].path[-1] in _ENDS for each in self._first)

    def _filled(self, own: Sequence[Unknown], parameters: Array) -> list[tuple[Slot, float]]:
        parts = np.split(parameters, np.cumsum([len(each.start) for each in own])[:-1])
        return [
            pair for each, part in zip(own, parts) for pair in zip(each.slots, each.values(part))
        ]

    def forms(self, parameters: Array | None = None) -> dict[int, Form]:
        """Empty if the parameters are not legal."""
        names, parameters = (
            self._network.names,
            self.parameters if parameters is None else parameters,
        )
        read = {
            v: self._varier.form(names[v], self._filled(own, parameters))
            for v, own in self.unknowns.items()
        }
        return {v: form for v, form in read.items() if form} if all(read.values()) else {}

    def cover(self, families: Mapping[int, Likelihood]) -> None:
        """Widen a bounded law to hold all its data, so that the likelihood can guide the rest."""
        seen = np.concatenate(
            [
                [],
                *(
                    end[families[v].serves]
                    for v in self.unknowns
                    if v in families
                    for end in families[v].bounds
                ),
            ]
        )
        if len(seen := seen[np.isfinite(seen)]):
            keys = np.array(
                [each.slots[0].path[-1] for each in self._first for _ in each.start], object
            )
            low, high = seen.min() - 1e-3 * np.ptp(seen), seen.max() + 1e-3 * np.ptp(seen)
            widened = np.where(keys == "low", np.minimum(self.parameters, low), self.parameters)
            self.parameters = np.where(keys == "high", np.maximum(widened, high), widened)

    def _imagine(
        self, families: Mapping[int, Likelihood], weights: Mapping[int, Array]
    ) -> PseudoData:
        forms = self.forms()
        return PseudoData({v: (families[v], forms[v], weights[v]) for v in forms if v in weights})

    def _log_prior(self, forms: Mapping[int, Form]) -> float:
        divergence = self._imagined.divergence(forms) if self._imagined else 0.0
        if divergence > (trust := _TRUST * len(self.parameters)):
            divergence = trust * (1 + math.log(divergence / trust))
        return -self._weight * divergence

    def log_prior(self) -> float:
        return self._log_prior(self.forms())

    def update(self, families: Mapping[int, Likelihood], weights: Mapping[int, Array]) -> None:
        kept = {v: weights[v] > 0 for v in self.unknowns if v in weights}
        counts = np.concatenate([[], *(weights[v][own] for v, own in kept.items())])
        if not len(counts):
            return
        is_first, has_prior = self._imagined is None, self._weight and not self._moves_support
        self._imagined = self._imagined or self._imagine(families, weights if has_prior else {})

        every = np.append(counts, 1)

        def logs(parameters: Array) -> Array:
            """Of each case, and last of the prior."""
            if not np.isfinite(parameters).all() or not (forms := self.forms(parameters)):
                return np.full(len(every), -np.inf)
            own = [families[v].logs(forms[v])[mask] for v, mask in kept.items()]
            if any((each == np.inf).any() for each in own):
                raise self._on_edge(families, forms)
            return np.concatenate([*own, [self._log_prior(forms)]])

        def objective(parameters: Array) -> float:
            return float(value) if np.isfinite(value := every @ logs(parameters)) else -math.inf

        def climb(steps: int) -> tuple[float, Array]:
            value, total = objective(self.parameters), counts.sum()
            for _ in range(steps):
                found = scores(logs, self.parameters, every, self._steps)
                gradient = found @ every
                directions = [newton(gradient, (found * every) @ found.T)]
                # The cases' own scores tell the curvature only if they are many and nearly fitted.
                if gradient @ directions[0] > len(gradient) or total < 100 * (1 + self._weight):
                    information = self._information(self._imagine(families, weights))
                    directions.append(newton(gradient, total * information))
                ends = [advance(objective, self.parameters, each) for each in directions]
                before, (value, at) = value, max((objective(end), n) for n, end in enumerate(ends))
                self.parameters = ends[at]
                if not value > before + 1e-5:
                    break
            return value, self.parameters

        if self._moves_support:
            self.parameters = search(objective, self.parameters, np.ptp(self.parameters) or 1.0)
            return
        best = climb(_FIRST_STEPS if is_first else _STEPS)
        # In a * (X + b), a cannot change sign without b passing through infinity.
        labels = [each.slots[0].label for each in self._first for _ in each.start]
        for at in (at for at, label in enumerate(labels) if is_first and label.startswith("(")):
            self.parameters = np.where(np.arange(len(labels)) == at, -1, 1) * self._original
            if (
                objective(self.parameters) > -math.inf
                and (other := climb(_FIRST_STEPS))[0] > best[0] + 1e-2
            ):
                best = other
        self.parameters = best[1]

    def _information(self, expected: PseudoData) -> Array:
        """Fisher's, of one case."""
        if not len(expected.shares):
            return np.zeros((len(self.parameters),) * 2)
        found = scores(
            lambda at: expected.logs(self.forms(at)),
            self.parameters,
            expected.shares,
            self._steps.copy(),
        )
        return np.asarray((found * expected.shares) @ found.T)

    def _on_edge(self, families: Mapping[int, Likelihood], forms: Mapping[int, Form]) -> BnxError:
        for v in forms.keys() & families:
            *_, cases = np.nonzero(families[v].logs(forms[v]) == np.inf)
            if len(cases):
                cell = f"{self._network.names[v]}={families[v].bounds[0][cases[0]]:g}"
                return BnxError(
                    f"{cell} is at the very end of its law's range, where no fit is best; "
                    "write it as an interval, such as <0.01"
                )
        return BnxError(f"the fit of {self._network.names[next(iter(forms))]} has no best value")

    def write(self, text: ModelText) -> Iterator[tuple[str, str, float, float, float]]:
        """Yields each variable, number, old value, new value and size of the move."""
        name = self._network.names[next(iter(self.unknowns))]
        # A number is written to well within its standard error; an end must not be rounded inwards.
        finest = self._steps.min() * 1e3
        for slot, value in self._filled(self._first, self.parameters):
            if abs(value - slot.value) > 1e-12 * abs(value):
                digits = int(np.clip(np.log10(abs(value) / finest + 1) + 2, DIGITS, 17))
                value += 1e-10 * abs(value) * {"low": -1, "high": 1}.get(str(slot.path[-1]), 0)
                text.replace(
                    slot.path,
                    slot.start,
                    slot.stop,
                    slot.text(value, 12 if slot.path[-1] in _ENDS else digits),
                )
                yield (
                    name,
                    slot.title,
                    slot.value,
                    value,
                    abs(value - slot.value) / (abs(value) + abs(slot.value)),
                )
