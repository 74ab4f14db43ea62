"""The M step for rows of probabilities: tables, and the strengths and leaks of gates."""

from collections.abc import Iterator, Mapping

import numpy as np

from bnx.analysis.learn.text import ModelText, Move
from bnx.model.forms.base import Form, RowsForm
from bnx.model.network import Network
from bnx.mte.roots import Indices
from bnx.tensor.factor import Array


class RowFit:
    """All written rows of one width. A row that several variables share is fitted to them all."""

    def __init__(
        self, network: Network, forms: Mapping[int, RowsForm], text: ModelText, weight: float
    ) -> None:
        self._network, self._forms, self._weight = network, forms, weight
        known: dict[object, int] = {}
        self._pooled: dict[int, Indices] = {}  # for each written row, its place in `rows`
        for variable, form in forms.items():
            keys = (text.identity(place.path) for place in form.written.places)
            self._pooled[variable] = np.array([known.setdefault(key, len(known)) for key in keys])
        self._original = np.empty((len(known), next(iter(forms.values())).rows.shape[1]))
        for variable, form in forms.items():
            self._original[self._pooled[variable]] = form.written.rows[:, self._order(variable)]
        self.rows = self._original
        self.free = self.rows.size - len(self.rows)

    def _order(self, variable: int) -> slice:
        """A noisy-OR's number is for the present state, wherever that stands."""
        own = self._network.variables[variable]
        return slice(None, None, -1 if own.form_key == "noisy_or" and own.domain.absent else 1)

    def _fitted(self, variable: int) -> Array:
        return self.rows[self._pooled[variable]][:, self._order(variable)]

    def perturb(self, share: float, random: np.random.Generator | None = None) -> None:
        """Move the start towards even rows, or with `random` shake it; zeros then stay."""
        rows = self.rows + share
        if random:
            rows = self.rows * np.exp(share * random.standard_normal(self.rows.shape))
        self.rows = rows / rows.sum(1, keepdims=True)

    def forms(self) -> dict[int, Form]:
        return {v: form.with_written_rows(self._fitted(v)) for v, form in self._forms.items()}

    def log_prior(self) -> float:
        held = self._original > 0
        old, new = self._original[held], self.rows[held]
        return self._weight and self._weight * float(old @ np.log(new / old))

    def update(self, counts: Mapping[int, Array]) -> None:
        pooled = np.zeros(self.rows.shape)
        for variable in self._forms.keys() & counts.keys():
            source = self._forms[variable].written.source
            own = counts[variable][source >= 0][:, self._order(variable)]
            np.add.at(pooled, self._pooled[variable][source[source >= 0]], own)
        seen = pooled.sum(1, keepdims=True)
        estimates = (pooled + self._weight * self._original) / (seen + self._weight)
        self.rows = np.where(seen > 1e-9, estimates, self._original)

    def write(self, text: ModelText) -> Iterator[Move]:
        for variable, form in self._forms.items():
            domain = self._network.variables[variable].domain
            old, new = form.with_leak(form.written.rows), form.with_leak(self._fitted(variable))
            moves = np.abs(new - old)
            for row in np.flatnonzero((moves > 1e-7 * np.minimum(old, 1 - old)).any(1)).tolist():
                text.write_row(form.written.places[row], new[row].tolist())
                state = int(moves[row].argmax()) if domain.present is None else domain.present
                label = form.entry_label(row, domain.states[state])
                yield Move(domain.name, label, old[row, state], new[row, state], moves[row, state])
