"""Which parameters of a form are fitted, and their unconstrained coordinates."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from bnx.analysis.learn.text import ModelText
from bnx.model.forms.base import Form
from bnx.model.parameter import Parameter, Values
from bnx.tensor.factor import Array

Blocks = dict[Hashable, list[Values]]
"""A block is one free number, or the probabilities of a row. Those under one key are tied."""


def fitted_blocks(form: Form, text: ModelText) -> Blocks:
    """Linear predictors and plain numbers. A probability of 0 or 1 is taken to be meant."""
    rows: dict[Hashable, dict[Parameter, float]] = defaultdict(dict)
    for parameter, value in form.parameters.items():
        is_plain = parameter.span is None and parameter.role != "reference"
        if parameter.role == "predictor" or (is_plain and (not parameter.row or 0 < value < 1)):
            rows[parameter.row or parameter][parameter] = value
    blocks: Blocks = defaultdict(list)
    for block in rows.values():
        blocks[tuple((text.identity(each.path), each.span) for each in block)].append(block)
    return blocks


class Unknowns:
    """k numbers. A probability's coordinate is its logarithm, up to a constant for its row."""

    def __init__(self, variables: Sequence[Blocks]) -> None:
        self.parameters: list[Parameter] = []
        """The first use of each number."""
        self.index: dict[Parameter, int] = {}
        """For every use."""
        self._rows: list[tuple[slice, float]] = []  # with the probability that each leaves over
        offsets: dict[Hashable, int] = {}
        values: list[float] = []
        for key, tied in (item for blocks in variables for item in blocks.items()):
            if key not in offsets:
                offsets[key] = len(values)
                self.parameters += tied[0]
                values += tied[0].values()
                if self.parameters[-1].row:
                    rest = 1 - sum(tied[0].values())
                    has_rest = rest > 1e-12 or len(tied[0]) == 1
                    self._rows.append((slice(offsets[key], len(values)), rest * has_rest))
            self.index |= {by: at for block in tied for at, by in enumerate(block, offsets[key])}
        self.original, self.start = np.array(values), np.array(values)
        for row, _ in self._rows:
            self.start[row] = np.log(self.original[row])
        self.free = len(values) - sum(not rest for _, rest in self._rows)
        """The degrees of freedom."""

    def values(self, point: Array) -> Array:
        values = point.copy()
        for row, rest in self._rows:
            values[row] = np.exp(point[row] - np.logaddexp.reduce([*point[row], np.log(rest)]))
        return values

    def by_parameter(self, point: Array) -> Mapping[Parameter, float]:
        values = self.values(point).tolist()
        return {parameter: values[at] for parameter, at in self.index.items()}

    def pull_back(self, point: Array, scores: Array) -> Array:
        """Derivatives by the coordinates, from those by the values. Both are (k, cases)."""
        values, scores = self.values(point), scores.copy()
        for row, _ in self._rows:  # the Jacobian of a softmax is diag(p) - p pᵀ
            scores[row] = values[row, None] * (scores[row] - values[row] @ scores[row])
        return scores
