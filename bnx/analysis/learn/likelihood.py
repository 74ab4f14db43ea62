"""One variable's likelihood in each case of the data."""

from collections.abc import Collection

import numpy as np

from bnx.analysis.learn.data import Data
from bnx.model.forms.base import DiscreteForm, Form
from bnx.model.forms.numeric import Numeric
from bnx.model.layout import Given, Mask
from bnx.model.log_prob import LogProb
from bnx.model.network import Network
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
            network.names[v]: places[v]
            if v in places
            else (data.states[v].state if v in data.states else data.numbers[v].value)[cases]
            for v in members
        }
        self.bounds = [end[cases] for end in data.numbers.get(variable, ())]
        self.serves: Mask | np.bool = data.serves[variable][cases]

    def log_prob(self, form: Form) -> LogProb:
        if isinstance(form, Numeric):
            found = form.log_prob(Interval(*self.bounds), self.given)
        else:
            assert isinstance(form, DiscreteForm)
            found = form.log_prob(self.given[form.name], self.given)
        logs = np.where(self.serves, np.where(np.isnan(found.log), -np.inf, found.log), 0)
        densities = found.densities * self.serves if np.ndim(found.densities) else 0
        return LogProb(np.broadcast_to(logs, self.shape), densities)

    def logs(self, form: Form) -> Array:
        return self.log_prob(form).log
