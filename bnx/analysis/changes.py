"""What differs between two versions of a model: their structure and their numbers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bnx.model.forms import FORMS
from bnx.model.names import listing
from bnx.model.network import Network, Variable
from bnx.model.numbers import to_number
from bnx.tensor.factor import Array

_NOT_MEANING = ("description", "meta", "states", "parents")
_MAX_ENTRIES = 1000  # listed for one table


class Change(NamedTuple):
    variable: str
    what: str
    old: Any = None
    """None for something added."""
    new: Any = None


def changes(old: Network, new: Network) -> Iterator[Change]:
    for variable in old.variables:
        if variable.name not in new.number:
            yield Change(variable.name, "variable", old=_describe(old, variable))
        else:
            yield from _variable_changes(old, new, variable.name)
    for variable in new.variables:
        if variable.name not in old.number:
            yield Change(variable.name, "variable", new=_describe(new, variable))


def _form(network: Network, variable: Variable) -> str:
    key = next(key for key in network.document["variables"][variable.name] if key in FORMS)
    return "table" if key == "table_file" else str(key)


def _describe(network: Network, variable: Variable) -> str:
    form = _form(network, variable)
    return f"{form} of {listing(variable.parents)}" if variable.parents else form


def _variable_changes(old: Network, new: Network, name: str) -> Iterator[Change]:
    one, other = old[name], new[name]
    lists = {"state": (one.states, other.states), "parent": (one.parents, other.parents)}
    for what, (before, after) in lists.items():
        yield from (Change(name, what, old=item) for item in before if item not in after)
        yield from (Change(name, what, new=item) for item in after if item not in before)
    has_tables = one.form.table is not None and other.form.table is not None
    if _form(old, one) != _form(new, other):
        yield Change(name, "form", _form(old, one), _form(new, other))
    elif not has_tables:
        if one.states != other.states and set(one.states) == set(other.states):
            yield Change(name, "order of states", ", ".join(one.states), ", ".join(other.states))
        was, now = (dict(_leaves(each.document["variables"][name], ())) for each in (old, new))
        for path in was | now:
            if _value(was.get(path)) != _value(now.get(path)):
                yield Change(name, " ".join(path), was.get(path), now.get(path))
    if has_tables and set(one.parents) == set(other.parents):
        yield from _entry_changes(old, new, one, other)


def _leaves(spec: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(spec, np.ndarray):  # a table with too many parents to compare by state
        spec = spec.astype(str).tolist()
    if isinstance(spec, dict):
        for key, value in spec.items():
            if path or key not in _NOT_MEANING:
                yield from _leaves(value, (*path, key))
    elif isinstance(spec, list) and not all(isinstance(item, str) for item in spec):
        for at, item in enumerate(spec, 1):
            yield from _leaves(item, (*path, str(at)))
    elif isinstance(spec, list):
        yield path, f"[{', '.join(spec)}]"
    else:
        yield path, " ".join(str(spec).split())


def _value(text: str | None) -> Any:
    """So that 25% and 0.25 are the same."""
    if text is None:
        return None
    items = text.strip("[]").split(",")
    return [item.replace(" ", "") if (n := to_number(item)) is None else n for item in items]


def _entry_changes(old: Network, new: Network, one: Variable, other: Variable) -> Iterator[Change]:
    """Entries are matched by state names, so reordering a table changes nothing. Largest first."""
    family = (*one.parents, one.name)
    shared = [[s for s in old[name].states if s in new[name].states] for name in family]

    def aligned(network: Network, variable: Variable) -> Array:
        assert variable.form.table is not None
        axes = [(*variable.parents, variable.name).index(name) for name in family]
        places = [list(map(network[name].states.index, own)) for name, own in zip(family, shared)]
        return variable.form.table.transpose(axes)[np.ix_(*places)]

    before, after = aligned(old, one), aligned(new, other)
    moved = np.abs(after - before) * (np.abs(after - before) > 1e-12 * np.maximum(before, after))
    if len(one.states) == len(other.states) == len(shared[-1]) == 2:  # the other entry follows
        moved[..., one.domain.absent or 0] = 0
    largest_first = np.argsort(-moved, axis=None, kind="stable")
    for flat in largest_first[: min(np.count_nonzero(moved), _MAX_ENTRIES)]:
        place = np.unravel_index(flat, moved.shape)
        *given, state = (own[at] for own, at in zip(shared, place))
        condition = ", ".join(map("=".join, zip(one.parents, given)))
        label = f"P({state} | {condition})" if given else f"P({state})"
        yield Change(one.name, label, float(before[place]), float(after[place]))
