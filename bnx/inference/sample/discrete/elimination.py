"""Summing out the axes that are cheap to sum, once for all draws. The rest are the cutset.

Tables are logarithms here, so nothing underflows.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np

from bnx.tensor.drawing import flat_index, pick
from bnx.tensor.factor import Array, Axes, Factor
from bnx.tensor.order import interaction_graph
from bnx.tensor.prune import States
from bnx.tensor.tree import entries
from bnx.tensor.underflow import einsum


class Bucket(NamedTuple):
    axis: int
    given: Axes
    """Axes that are summed out later, or never."""
    rows: Array
    """P(axis | given, evidence): (states, entries of `given`)."""
    parent: int | None
    """The first of `given` to be summed out, whose bucket holds all the others."""


def log_product(factors: Iterable[Factor], axes: Axes, sizes: Sequence[int]) -> Array:
    total = np.zeros([sizes[axis] for axis in axes])
    for own, logs in factors:
        in_order = logs.transpose([own.index(axis) for axis in axes if axis in own])
        total += in_order.reshape([sizes[axis] if axis in own else 1 for axis in axes])
    return total


def log_sum(logs: Array) -> Array:
    """Along the first dimension."""
    top = logs.max(0, initial=-1e300)
    return np.asarray(top + np.log(np.exp(logs - top).sum(0)))


def normalised(logs: Array) -> Array:
    """Probabilities along the first dimension; all 0 if none is possible."""
    rows = np.exp(logs - logs.max(0, initial=-1e300))
    return np.asarray(rows / np.maximum(rows.sum(0), 1))


def eliminate(
    factors: Sequence[Factor], sizes: Sequence[int], kept: Collection[int], clique: int, room: float
) -> tuple[list[Factor], list[Bucket]]:
    """The factors that are left, and the buckets in order. All cliques together fit in `room`."""
    live, graph = dict(enumerate(factors)), interaction_graph(axes for axes, _ in factors)
    holders = defaultdict(list)
    for number, (axes, _) in live.items():
        for axis in axes:
            holders[axis].append(number)

    def size(axis: int) -> int:
        is_wide = len(graph[axis]) > clique.bit_length()
        return clique + 1 if is_wide else sizes[axis] * entries(graph[axis], sizes)

    heap = [(size(axis), axis) for axis in graph if axis not in kept]
    heapify(heap)
    buckets: list[Bucket] = []
    while heap:
        listed, axis = heappop(heap)
        if axis not in graph or listed != size(axis):
            continue
        if listed > clique or (room := room - listed) < 0:
            break
        given = tuple(sorted(graph.pop(axis)))
        own = [live.pop(number) for number in holders.pop(axis) if number in live]
        logs = log_product(own, (axis, *given), sizes)
        live[number := len(factors) + len(buckets)] = Factor(given, log_sum(logs))
        buckets.append(Bucket(axis, given, normalised(logs).reshape(sizes[axis], -1), None))
        for other in given:
            holders[other].append(number)
            graph[other] = graph[other].union(given) - {axis, other}
            if other not in kept:
                heappush(heap, (size(other), other))
    turn = {bucket.axis: at for at, bucket in enumerate(buckets)}
    for at, bucket in enumerate(buckets):
        later = [axis for axis in bucket.given if axis in turn]
        buckets[at] = bucket._replace(parent=min(later, key=turn.__getitem__, default=None))
    return list(live.values()), buckets


def needed_for(buckets: Sequence[Bucket], axes: Iterable[int]) -> list[Bucket]:
    """The buckets of these axes, and all that they depend on."""
    wanted, found = set(axes), []
    for bucket in buckets:
        if bucket.axis in wanted:
            found.append(bucket)
            wanted.update(bucket.given)
    return found


def draw_backward(
    buckets: Sequence[Bucket],
    sizes: Sequence[int],
    states: dict[int, States],
    uniforms: Iterator[Array],
) -> None:
    """Add the buckets' axes to `states`, which holds the cutset."""
    for (axis, given, rows, _), uniform in zip(reversed(buckets), uniforms):
        states[axis] = pick(rows.take(flat_index(given, sizes, states, len(uniform)), 1), uniform)


def masses(
    buckets: Sequence[Bucket], sizes: Sequence[int], of_roots: Mapping[int, Array]
) -> Iterator[tuple[int, Array]]:
    """Each axis's masses (replicates, states), from those of what each root bucket is given."""
    above, children = dict(of_roots), defaultdict(list)
    for bucket in buckets:
        children[bucket.parent].append(bucket)
    for axis, given, rows, _ in reversed(buckets):
        joint = above.pop(axis)[:, None] * rows
        yield axis, joint.sum(2)
        axes = (-1, axis, *given)
        joint = joint.reshape(-1, *(sizes[each] for each in axes[1:]))
        for child in children[axis]:
            own = einsum(joint, list(range(len(axes))), [0, *map(axes.index, child.given)])
            above[child.axis] = own.reshape(len(joint), -1)
