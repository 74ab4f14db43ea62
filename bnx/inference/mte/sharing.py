"""One axis for many variables that are alike, such as the steps of a chain.

Their factors then have the same grids, and are one tensor. A group is the variables that hold the
same `Axis` object. It splits when their posteriors turn out to lie apart.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import copy

import numpy as np

from bnx.inference.mte.axis import Axis, NumericAxes
from bnx.inference.mte.importance import Bulk
from bnx.inference.mte.potentials import Potentials
from bnx.inference.mte.settings import Tuning
from bnx.tensor.factor import Array

Group = Sequence[int]


def groups(axes: NumericAxes) -> list[Group]:
    found = defaultdict(list)
    for variable, axis in axes.items():
        found[id(axis)].append(variable)
    return list(found.values())


def by_group(axes: NumericAxes, new: Callable[[Group], Axis]) -> NumericAxes:
    """A new axis for each group, with the variables still in order."""
    found: NumericAxes = {}
    for group in groups(axes):
        found.update(dict.fromkeys(group, new(group)))
    return {variable: found[variable] for variable in axes}


def shared(
    potentials: Potentials, axes: NumericAxes, bulks: Mapping[int, Bulk], settings: Tuning
) -> NumericAxes:
    """`bulks` are those of the priors."""
    axes = dict(axes)
    for candidates in _candidates(potentials, axes, settings):
        for group in _clusters(candidates, bulks, settings):
            ends = np.concatenate([axes[variable].edges[[0, -1]] for variable in group])
            widest = axes[max(group, key=lambda variable: bulks[variable].scale)]
            axes.update(dict.fromkeys(group, widest.with_edges(np.array([min(ends), max(ends)]))))
    return axes


def _candidates(potentials: Potentials, axes: NumericAxes, settings: Tuning) -> Iterator[Group]:
    """Many of one form; or any number that nothing tells apart, whose posteriors are the same."""
    problem, network = potentials.problem, potentials.problem.network
    parents = [
        (v, [problem.unknown[n] for n in problem.unknown_parents(v)]) for v in problem.relevant
    ]
    has_child = {parent for _, own in parents for parent in own}
    held_jointly = {parent for _, own in parents if own[1:] for parent in own}  # a wider axis costs
    for batch in potentials.batches:
        alike: dict[Hashable, list[int]] = defaultdict(list)
        for v in batch.members:
            if v in axes and v not in held_jointly and network.numeric_form(v).has_density:
                twin = v if v in has_child else (batch.rows[v], network.parents[v])
                is_many = len(batch.members) >= settings.fewest_shared
                alike[axes[v].breakpoints.tobytes(), None if is_many else twin].append(v)
        yield from (own for own in alike.values() if own[1:])


def regrouped(axes: NumericAxes, bulks: Mapping[int, Bulk], settings: Tuning) -> NumericAxes:
    axes = dict(axes)
    for group in (own for own in groups(axes) if own[1:] and bulks.keys() >= set(own)):
        for cluster in _clusters(group, bulks, settings):
            axes.update(dict.fromkeys(cluster, copy(axes[group[0]])))
    return axes


def _clusters(group: Group, bulks: Mapping[int, Bulk], settings: Tuning) -> list[Group]:
    """In bands of scale, and within each by place."""
    centres, scales = np.array([bulks[variable] for variable in group]).T
    bands = np.floor(np.log(scales / scales.min()) / np.log(settings.shared_scales))
    found = defaultdict(list)
    for band in np.unique(bands := np.nan_to_num(bands)):
        [own] = np.nonzero(bands == band)
        reach = settings.shared_reach * np.median(scales[own])
        for at, place in zip(
            own.tolist(), np.nan_to_num((centres[own] - centres[own].min()) // reach)
        ):
            found[band, place].append(group[at])
    return list(found.values())


def envelope(measures: Sequence[Array]) -> Array:
    """One variable's rows for a group: the largest of the posteriors, and of the other rows."""
    if len(measures) == 1:
        return measures[0]
    others = np.concatenate([own[1:] for own in measures])
    posterior = np.max([own[0] for own in measures], 0)
    return np.array([posterior, others.max(0)] if len(others) else [posterior])
