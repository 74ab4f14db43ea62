"""One variable's likelihood in each case of the data."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from bnx.analysis.learn.data import Data
from bnx.errors import BnxError
from bnx.model.forms.base import DiscreteForm, Form
from bnx.model.forms.numeric import Numeric
from bnx.model.layout import Given, Mask
from bnx.model.log_prob import LogProb
from bnx.model.network import Network
from bnx.model.parameter import Gradient, Parameter
from bnx.model.region import Interval
from bnx.mte.roots import Indices
from bnx.tensor.factor import Array


class Likelihood:
    """One variable's log likelihood, over the states that a case leaves open, then the cases."""

    def __init__(
        self, network: Network, variable: int, data: Data, certain: Collection[int], cases: Indices
    ) -> None:
        self.variable, self.states = variable, network.sizes[variable]
        members = (*network.parents[variable], variable)
        self.axes = tuple(v for v in members if v in data.states and v not in certain)
        self.shape = (*(network.sizes[v] for v in self.axes), len(cases))
        places = dict(zip(self.axes, np.indices(self.shape, sparse=True)))
        self.given: Given = {
            network.names[v]: places[v] if v in places else data.values(v)[cases] for v in members
        }
        self.bounds = [end[cases] for end in data.numbers.get(variable, ())]
        self.serves: Mask | np.bool = data.serves[variable][cases]

    def _observed(self, form: Form) -> Any:
        """Each case's interval, or its state."""
        return Interval(*self.bounds) if isinstance(form, Numeric) else self.given[form.name]

    def log_prob(self, form: Form) -> LogProb:
        assert isinstance(form, Numeric | DiscreteForm)
        found = form.log_prob(self._observed(form), self.given)
        logs = np.where(self.serves, np.where(np.isnan(found.log), -np.inf, found.log), 0)
        densities = found.densities * self.serves if np.ndim(found.densities) else 0
        return LogProb(np.broadcast_to(logs, self.shape), densities)

    def gradient(self, form: Form) -> Gradient:
        assert isinstance(form, Numeric | DiscreteForm)
        return form.log_prob_gradient(self._observed(form), self.given)


class Sample:
    """Weighted cases of some variables, end to end. Those of no weight are left out."""

    def __init__(self, parts: Iterable[tuple[Likelihood, Array]]) -> None:
        self.parts = list(parts)
        self.weights = np.concatenate([[], *(weights[weights > 0] for _, weights in self.parts)])

    def log_likelihood(self, forms: Mapping[int, Form]) -> float:
        total = 0.0
        for cases, weights in self.parts:
            form, kept = forms[cases.variable], weights > 0
            logs = cases.log_prob(form).log
            if (is_pole := (logs == np.inf) & kept).any():
                value = np.broadcast_to(cases.bounds[0], kept.shape)[is_pole][0]
                problem = "is at the very end of its law's range, where no fit is best"
                advice = "write it as an interval, such as <0.01"
                raise BnxError(f"{form.name}={value:g} {problem}; {advice}")
            total += float(weights[kept] @ logs[kept])
        return total

    def scores(self, forms: Mapping[int, Form], index: Mapping[Parameter, int]) -> Array:
        """Derivatives of each case's log likelihood, (k, cases). `index` gives their rows."""
        scores, start = np.zeros((max(index.values()) + 1, len(self.weights))), 0
        for cases, weights in self.parts:
            kept = weights > 0
            own = slice(start, start := start + int(kept.sum()))
            for parameter, term in cases.gradient(forms[cases.variable]):
                if parameter in index:
                    scores[index[parameter], own] += np.broadcast_to(term, kept.shape)[kept]
        return np.where(np.isfinite(scores), scores, 0)
