"""Choosing a model's links, and writing the forms that go with them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bnx.analysis.learn.data import Data
from bnx.analysis.structure.forms import by_state, can_be_term, is_linear, starting_form
from bnx.analysis.structure.imputation import with_gaps_drawn
from bnx.analysis.structure.request import Request
from bnx.analysis.structure.rules import read_rules
from bnx.analysis.structure.sample import Parents, Sample, make_sample
from bnx.analysis.structure.scores import Scores
from bnx.analysis.structure.search import search
from bnx.analysis.structure.sketch import Sketch, Starter
from bnx.analysis.structure.tree import naive, tree_augmented
from bnx.errors import BnxError
from bnx.model.names import listing
from bnx.model.network import Network
from bnx.model.numbers import to_number

_SPREAD_ROWS = 3  # distinct values that a class needs for an sd of its own


class LinkFinder:
    def __init__(
        self, sketch: Sketch, network: Network, data: Data, request: Request, fixed: Collection[int]
    ) -> None:
        """`network` is the sketch's, with the links to start from."""
        self._sketch, self._network, self._structure = sketch, network, request.structure
        self._hidden = {v for v in range(len(network.names)) if not data.is_known(v).any()}
        reasons = ((v, self._why_kept(v, fixed)) for v in range(len(network.names)))
        self._kept = {variable: why for variable, why in reasons if why}
        self._target = -1 if request.target is None else network.require(request.target)
        if self._target in self._hidden:
            raise BnxError(f"the data has no value of the target, {network.names[self._target]}")
        rules = read_rules(network, request, self._kept)
        allowed, is_numeric = rules.allowed.copy(), np.array(network.sizes) == 0
        for variable, own in enumerate(network.variables):
            is_unspeakable = is_numeric.any() and not can_be_term(own.domain)
            if variable in self._hidden or len(own.states) == 1 or is_unspeakable:
                allowed[:, variable] = False
            if len(own.states) == 1:
                allowed[variable, is_numeric] = False
        self._rules = replace(rules, allowed=allowed)
        self._logistic = {
            v for v, own in enumerate(network.variables) if own.form_key == "logistic"
        }

    def _why_kept(self, variable: int, fixed: Collection[int]) -> str | None:
        name, key = self._network.names[variable], self._network.variables[variable].form_key
        if variable in fixed:
            return "--fix or --only holds the numbers"
        if self._hidden & {variable, *self._network.parents[variable]}:
            return "the data does not show the variable, or one of its parents"
        if not _is_plain(key, self._network.document["variables"][name]):
            return "the form is neither a table nor a linear normal or logistic"
        return "an alias shares the form" if self._sketch.is_shared(name) else None

    def notes(self) -> Iterable[str]:
        for why in dict.fromkeys(self._kept.values()) if self._sketch.file.text else ():
            names = [self._network.names[v] for v, own in self._kept.items() if own == why]
            yield f"the parents of {listing(names)} are kept, as {why}"

    def rewritten(self, data: Data, start: Starter) -> dict[str, dict[str, Any]]:
        """The `parents` and the starting form of each variable whose parents change."""
        network, entries = self._network, {}
        for child, parents in enumerate(self._parents(data)):
            if set(parents) != set(network.parents[child]):
                try:
                    entries[network.names[child]] = self._entries(child, parents, data, start)
                except BnxError as error:
                    raise BnxError(f"{network.names[child]}: {error}") from None
        return entries

    def _parents(self, data: Data) -> list[Parents]:
        network, rules = self._network, self._rules
        if self._structure == "naive":
            return naive(rules, self._target)
        # A hidden variable is in no family that is scored.
        sizes = [1 if v in self._hidden else size for v, size in enumerate(network.sizes)]
        constant = np.zeros(len(data.weights), np.int8)
        columns = (constant if v in self._hidden else data.values(v) for v in range(len(sizes)))
        given = rules.following((p, v) for v, own in enumerate(network.parents) for p in own)

        def find(
            sample: Sample, start: Sequence[Parents], cost: float, is_thorough: bool
        ) -> list[Parents]:
            if self._structure == "tan":
                return tree_augmented(sample, rules, self._target)
            return search(Scores(sample, cost, self._logistic), rules, start, given, is_thorough)

        return with_gaps_drawn(make_sample(columns, sizes, data.weights), find, given)

    def _entries(self, child: int, parents: Parents, data: Data, start: Starter) -> dict[str, Any]:
        network, target = self._network, self._target
        ordered = sorted(parents, key=lambda parent: parent != target)
        own, *given = (network.variables[variable].domain for variable in (child, *ordered))
        names = {"parents": [parent.name for parent in given]}
        if not own.is_numeric:
            is_table = child not in self._logistic and not any(p.is_numeric for p in given)
            key = "table" if is_table or not given else "logistic"
            return names | starting_form(key, start([own.name], own, given))
        if self._structure != "search" and target in parents and self._varies(child, ordered, data):
            form = starting_form("normal", start([own.name], own, given[1:]))
            return names | by_state(given[0], form)
        return names | starting_form("normal", start([own.name], own, given))

    def _varies(self, child: int, parents: Sequence[int], data: Data) -> bool:
        """Whether each state of the target, the first parent, can have its own regression."""
        target, *others = parents
        sizes = self._network.sizes
        if not sizes[target]:
            return False
        columns = {v: data.values(v) for v in (child, *others)}
        is_seen = [own >= 0 if sizes[v] else ~np.isnan(own) for v, own in columns.items()]
        classes = np.where(np.all(is_seen, 0) & (data.weights > 0), data.values(target), -1)
        terms = sum(max(sizes[other] - 1, 1) for other in others)
        least = {child: _SPREAD_ROWS + terms, **{other: sizes[other] or 2 for other in others}}
        for rows in (np.flatnonzero(classes == state) for state in range(sizes[target])):
            if not all(_has_distinct(own[rows], least[v]) for v, own in columns.items()):
                return False
        return True


def _has_distinct(values: Any, count: int) -> bool:
    return any(len(np.unique(some)) >= count for some in (values[: 20 * count], values))


def _is_plain(key: str, spec: Mapping[str, Any]) -> bool:
    """Whether the scores model this form, so that another set of parents can take its place."""
    form = spec[key]
    if key == "normal" and "range" not in spec and "mean" in form:
        return (
            is_linear(form["mean"]) and to_number(form.get("sd", form.get("variance"))) is not None
        )
    if key == "probability":
        return to_number(form) is not None
    return key == "table" or (key == "logistic" and is_linear(form))
