"""Wide gates over a cutset. Each is a chain, and each draw carries every chain's running state."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnx.inference.sample.discrete.passes import Cavities, Guide, Scores, positive
from bnx.inference.sample.discrete.settings import Cost
from bnx.tensor.factor import Array, Factor
from bnx.tensor.prune import States


class Gate(NamedTuple):
    """The number `start · link · link ⋯ end`, where each link has one variable."""

    start: Array
    links: list[Factor]
    end: Array


class _Links(NamedTuple):
    """All those of one variable."""

    gates: States
    matrices: Array
    """(gates, states, width, width)."""
    closing: int
    """So many first gates have no later variable."""
    active: list[int]
    """The states whose matrices are not the identity, as those of an absent cause are."""


class Gates:
    def __init__(self, gates: Sequence[Gate], sizes: Sequence[int]) -> None:
        """Of one width, each with its links in the order of their variables."""
        self._starts, self._ends = (np.array([gate[at] for gate in gates]) for at in (0, 2))
        width = self._starts.shape[1]
        found: list[list[tuple[bool, int, Array]]] = [[] for _ in sizes]
        for number, gate in enumerate(gates):
            for link in gate.links:
                found[link.axes[0]].append((link is not gate.links[-1], number, link.values))
        self._links = []
        for own, size in zip(found, sizes):
            own.sort(key=lambda link: link[:2])
            matrices = np.reshape([link[2] for link in own], (-1, size, width, width))
            active = np.flatnonzero((matrices != np.eye(width)).any((0, 2, 3))).tolist()
            numbers = np.array([link[1] for link in own], np.intp)
            self._links.append(_Links(numbers, matrices, sum(not x[0] for x in own), active))
        self.degrees = list(map(len, found))
        met = sum(map(bool, self.degrees))
        volume = width * float(np.dot(self.degrees, sizes))
        self.cost = Cost(5000 * met, 0.3 * volume * (1 + width / 16), 8 * volume)
        self.propagation_work = 6000 * len(sizes) + volume * width

    def propagate(self, cavities: Cavities, guide: Guide) -> Iterator[Array]:
        running, before = self._starts.copy(), []
        for (gates, matrices, *_), cavity in zip(self._links, cavities):
            before.append(running[gates])
            running[gates] = _rescaled(np.einsum("gv,gs,gsvw->gw", before[-1], cavity, matrices))
        running = self._ends.copy()
        for variable in reversed(range(len(self._links))):
            gates, matrices, *_ = self._links[variable]
            after = np.einsum("gsvw,gw->gsv", matrices, running[gates])
            yield np.einsum("gv,gsv->gs", before.pop(), after)
            guide[variable] = [after]
            running[gates] = _rescaled(np.einsum("gs,gsv->gv", cavities[variable], after))

    def ahead(self, guide: Guide, states: States, blind: Container[int]) -> Iterator[Scores]:
        running = self._starts[:, :, None].repeat(states.shape[1], 2)
        for variable, (links, [after], drawn) in enumerate(zip(self._links, guide, states)):
            stop = links.closing if variable in blind else None
            values = after[:stop] @ running[links.gates[:stop]]
            yield _log_product(values[: links.closing]), _log_product(values[links.closing :])
            _advance(running, links, drawn, links.matrices.mT)

    def around(self, states: States, wanted: Container[int]) -> Iterator[list[Array]]:
        before, after = (
            v[:, :, None].repeat(states.shape[1], 2) for v in (self._starts, self._ends)
        )
        backwards = zip(reversed(self._links), states[::-1])
        undone = [_advance(after, links, drawn, links.matrices) for links, drawn in backwards]
        for variable, links in enumerate(self._links):
            for places, values in undone.pop():
                after.ravel()[places] = values
            if variable in wanted and len(links.gates):
                rest = links.matrices @ after[links.gates, None]
                yield _log_product(np.einsum("gsvn,gvn->gsn", rest, before[links.gates]))
            else:
                yield []
            _advance(before, links, states[variable], links.matrices.mT)


def _advance(
    running: Array, links: _Links, drawn: States, matrices: Array
) -> list[tuple[States, Array]]:
    """Take (gates, width, draws) through the links. Returns the places changed, as they were."""
    changed, (_, width, count) = [], running.shape
    for state in links.active:
        if len(draws := (drawn == state).nonzero()[0]):
            places = (links.gates[:, None] * width + np.arange(width))[..., None] * count + draws
            changed.append((places, values := running.take(places)))
            running.ravel()[places] = matrices[:, state] @ values
    return changed


def _rescaled(vectors: Array) -> Array:
    return positive(vectors / np.maximum(vectors.max(1, keepdims=True), 1e-300))


def _log_product(values: Array) -> list[Array]:
    if not len(values):
        return []
    product = values.prod(0)
    return [np.log(product) if product.min() > 1e-290 else np.log(values).sum(0)]
