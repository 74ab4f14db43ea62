"""The distribution of a cutset: the variables that are left once the cheap ones are summed out.

A variable is numbered here by its place in the order of drawing, which has parents first.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnx.inference.problem import Problem, undefined
from bnx.inference.sample.discrete.decomposition import decompose
from bnx.inference.sample.discrete.elimination import eliminate, log_product, normalised
from bnx.inference.sample.discrete.formulas import Formulas
from bnx.inference.sample.discrete.gates import Gate, Gates
from bnx.inference.sample.discrete.passes import LEAST_CAVITY, Cavities, Factors, Guide
from bnx.inference.sample.discrete.settings import Cost, Meter, Settings
from bnx.inference.sample.discrete.tables import Tables
from bnx.tensor.factor import Array, Axes, Factor
from bnx.tensor.prune import States

_UNSEEN = 1e-4  # a probability that the draws of a fit would not show
_BLIND_SAVING = 0.6  # of a variable's share in a pass
_BYTES_AN_ENTRY = 1000  # of a clique: its tables, each proposal's guide, and 16 replicates' masses


class Lookahead(NamedTuple):
    """What belief propagation expects of the variables that are not yet drawn."""

    cavities: list[Cavities]
    guides: list[Guide]
    """These two by kind of factor."""
    beliefs: list[Array]


class Cutset:
    def __init__(self, problem: Problem, settings: Settings, meter: Meter) -> None:
        self.problem, self.meter, network = problem, meter, problem.network
        parts = decompose(problem, settings.gate_table)
        self.layout, graph = parts.layout, parts.layout.graph
        kept = {axis for gate in parts.gates for link in gate.links for axis in link.axes}
        kept.update(*(suspect.axes for suspect in self.layout.suspects))
        kept.update(*(self.layout.free([*form.parents, form.name]) for form in parts.formulas))
        room = min(problem.budget.memory / _BYTES_AN_ENTRY, problem.budget.work / 1000)
        left, self.buckets = eliminate(parts.tables, graph.sizes, kept, settings.clique, room)
        meter.spend(sum(10_000 + 3 * bucket.rows.size for bucket in self.buckets))
        self.axes = sorted(kept.union(*(axes for axes, _ in left)), key=parts.turns.__getitem__)
        self.sizes = sizes = self.layout.shape(self.axes)
        self.places = place = {axis: at for at, axis in enumerate(self.axes)}

        def renumbered(factors: Sequence[Factor]) -> list[Factor]:
            return [Factor(tuple(map(place.__getitem__, axes)), own) for axes, own in factors]

        self.log_scale = graph.log_scale + sum(float(logs) for axes, logs in left if not axes)
        self._priors = [np.zeros((size, 1)) for size in sizes]
        for [variable], logs in renumbered([each for each in left if len(each.axes) == 1]):
            self._priors[variable] += logs[:, None]
        tables = _merged(renumbered([each for each in left if len(each.axes) > 1]), sizes)
        self._kinds: list[Factors] = [Tables(tables, sizes)]
        for width in sorted({len(gate.start) for gate in parts.gates}):
            gates = [
                Gate(start, sorted(renumbered(links), key=lambda link: link.axes), end)
                for start, links, end in parts.gates
                if len(start) == width
            ]
            self._kinds.append(Gates(gates, sizes))
        named = {name: place[v] for v, name in enumerate(network.names) if v in place}
        fixed = {name: graph.fixed[v] for v, name in enumerate(network.names) if v in graph.fixed}
        self.formulas = Formulas(parts.formulas, named, fixed, sizes)
        self._kinds += [self.formulas] if parts.formulas else []
        own = Cost(5000 * len(sizes), 1.5 * sum(sizes), 24 * sum(sizes))
        self.cost = own.plus(*(kind.cost for kind in self._kinds))
        """Of one pass."""

    def lookahead(
        self, sweeps: int, start: Lookahead | None = None, marginals: Sequence[Array] = ()
    ) -> Lookahead:
        """By belief propagation; or, given marginals, by scaling each factor to agree with them."""
        sizes, kinds = self.sizes, self._kinds
        cavities = [list(own) for own in start.cavities] if start else []
        for kind in kinds[len(cavities) :]:
            cavities.append([np.full((d, size), 1 / size) for d, size in zip(kind.degrees, sizes)])
        guides: list[Guide] = [[[] for _ in sizes] for _ in kinds]
        beliefs = [np.zeros(size) for size in sizes]
        for _ in range(sweeps):
            self.meter.spend(sum(kind.propagation_work + 4000 * len(sizes) for kind in kinds))
            earlier = np.concatenate([[], *beliefs])
            passes = [kind.propagate(own, g) for kind, own, g in zip(kinds, cavities, guides)]
            for variable, *messages in zip(reversed(range(len(sizes))), *passes):
                logs = np.log(np.maximum(np.concatenate(messages), 1e-300))
                total = self._priors[variable][:, 0] + logs.sum(0)
                beliefs[variable] = normalised(total)
                if marginals:  # a state too rare to have been seen keeps its belief
                    unseen = np.clip(beliefs[variable], 1e-300, _UNSEEN)
                    total = np.log(np.maximum(marginals[variable], unseen))
                without = np.maximum(normalised((total - logs).T).T, LEAST_CAVITY)
                for own, message in zip(cavities, messages):
                    own[variable], without = without[: len(message)], without[len(message) :]
            for each in passes:
                next(each, None)  # the first variable's guide
            if np.allclose(np.concatenate([[], *beliefs]), earlier, rtol=0.03, atol=1e-4):
                break
        return Lookahead(cavities, guides, beliefs)

    def ahead(
        self, lookahead: Lookahead, states: States, blind: Collection[int] = ()
    ) -> Iterator[tuple[Array, Array | None]]:
        """For each variable in turn, as `passes` has it, two logarithms (states, draws or 1).

        One is of the factors that it completes, and one of what the others are expected to give.
        A blind variable goes without the second.
        """
        saved = _BLIND_SAVING * len(blind) / max(len(states), 1)
        self.meter.spend(self.cost.of(states.shape[1] * (1 - saved)))
        passes = [
            kind.ahead(own, states, blind) for kind, own in zip(self._kinds, lookahead.guides)
        ]
        for prior, *scores in zip(self._priors, *passes):
            expected = [logs for _, own in scores for logs in own]
            exact = sum((logs for own, _ in scores for logs in own), prior)
            yield exact, sum(expected[1:], expected[0]) if expected else None

    def around(self, states: States, wanted: Collection[int]) -> Iterator[tuple[int, Array]]:
        """For each wanted variable in turn, the logarithm of the product at each of its states."""
        if not wanted:
            return
        self.meter.spend(self.cost_around(wanted).of(states.shape[1]))
        passes = [kind.around(states, wanted) for kind in self._kinds]
        for variable, (prior, *parts) in enumerate(zip(self._priors, *passes)):
            if variable in wanted:
                logs = sum((logs for own in parts for logs in own), prior)
                yield variable, np.broadcast_to(logs, (len(prior), states.shape[1]))

    def cost_around(self, wanted: Collection[int]) -> Cost:
        share = 0.3 + 1.2 * len(wanted) / len(self.sizes) if wanted else 0
        own = Cost(share * self.cost.fixed, share * self.cost.each)
        return own.plus(*(self.formulas.costs_around[variable] for variable in wanted))

    def require_defined(self, states: States) -> None:
        """Raise if a form is undefined in any of these draws, which are all possible."""
        network, known = self.problem.network, self.layout.graph.fixed
        faults = [
            (name, illegal[tuple(states[self.places[axis]] for axis in axes)])
            for name, axes, illegal in self.layout.suspects
        ]
        for form in (form for form in self.formulas.forms if form.may_be_undefined):
            rows = form.probabilities(self.formulas.given(form, states))
            faults.append((form.name, np.isnan(rows).any(-1)))
        for name, illegal in faults if states.shape[1] else ():
            if illegal.any():
                case = known | dict(zip(self.axes, states[:, illegal.argmax()]))
                parents = network.parents[variable := network.number[name]]
                given = {network.names[v]: np.asarray(case[v]) for v in parents if v in case}
                raise undefined(network, variable, given)


def _merged(tables: Sequence[Factor], sizes: Sequence[int]) -> list[Factor]:
    """With axes in order, and each table multiplied into any that holds all its variables."""
    groups: dict[Axes, list[Factor]] = {}
    holders: list[list[Axes]] = [[] for _ in sizes]
    for table in sorted(tables, key=lambda table: -len(table.axes)):
        own = tuple(sorted(table.axes))
        scope = next((axes for axes in holders[own[-1]] if {*own} <= {*axes}), own)
        for variable in () if scope in groups else scope:
            holders[variable].append(scope)
        groups.setdefault(scope, []).append(table)
    return [Factor(axes, log_product(group, axes, sizes)) for axes, group in groups.items()]
