"""All that follows in closed form from the values of a hierarchy's hyperparameters."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from bnx.inference.gaussian.hierarchical.marginals import moments
from bnx.inference.gaussian.hierarchical.rows import Conditioned, Rows
from bnx.inference.gaussian.hierarchical.structure import Structure
from bnx.inference.problem import Problem, UnsuitedError
from bnx.model.distributions.families import Normal
from bnx.model.forms.derived import leaf_key
from bnx.model.forms.numeric import Parametric
from bnx.model.layout import Given
from bnx.model.region import Region

# In table entries moved: for each case, a row's entry and a distribution; for each block, a step.
_ENTRY_COST, _LAW_COST, _CALL_COST = 1.2, 15.0, 2500.0


class ClosedForms:
    def __init__(self, problem: Problem, structure: Structure, most_work: float) -> None:
        """`most_work` is for one case."""
        self._structure, names = structure, problem.network.names
        regions = {
            names[v]: x for v, x in problem.regions.items() if names[v] not in structure.priors
        }
        self.asked = [names[v] for v in problem.query.needed if names[v] in problem.unknown]
        self._intervals = {name: own for name, own in regions.items() if own.point is None}
        # Only with nothing asked is an interval on another variable just one more factor.
        if len(self._intervals) > (not self.asked) or self._intervals.keys() & structure.derived:
            raise UnsuitedError("an interval is observed")
        self._wanted = [n for n in (*self.asked, *self._intervals) if n in structure.latents]
        self._factors = _distinct_factors(structure.others, regions)
        self._log_states = _log_states(problem, structure.given)
        kinds, normals = (structure.latents, self._wanted, structure.exact), structure.normals
        self._rows = Rows([*normals.values()], *kinds, structure.given, most_work / _ENTRY_COST)
        self.held = self._rows.plan.held + 2 * len(self.asked) + 20
        """About how many numbers a case keeps at once."""
        plan, laws = self._rows.plan, len(self._factors) + len(self.asked) - len(self._wanted) + 2
        self.case_work = _ENTRY_COST * plan.entries + _LAW_COST * laws
        self.block_work = _CALL_COST * (plan.calls + 4 * (laws + self._rows.varying))

    def at(self, given: Given, count: int, random: Generator | None = None) -> Conditioned:
        """The likelihood, and a mean and an sd for each asked variable; or else a joint draw."""
        structure = self._structure
        logs, means, sds, rounding = self._rows.at(given, count, random)
        logs += self._log_states
        for leaf, region, copies in self._factors:
            logs += copies * leaf.log_prob(region, given).log
        if self._wanted and not self.asked:
            law, [region] = Normal(means[0], sds[0]), self._intervals.values()
            logs += np.logaddexp.reduce([law.log_mass(*own[:2]) for own in region.intervals])
        found, normals = np.zeros((2, len(self.asked), count)), zip(means, sds)
        for place, name in enumerate(self.asked):
            if name in structure.derived:
                found[0, place] = structure.derived[name].value_at(given)
            elif name in structure.others and random:
                z = random.standard_normal((count,))
                found[0, place] = structure.others[name].law(given).at_score(z)
            elif name in structure.others:
                found[0, place], found[1, place] = moments(structure.others[name].law(given))
            else:
                found[:, place] = next(normals)
        return Conditioned(logs, found[0], found[1], rounding)


def _distinct_factors(
    leaves: Mapping[str, Parametric], regions: Mapping[str, Region]
) -> list[tuple[Parametric, Region, int]]:
    """Each likelihood once, with how many are like it."""
    keys = {
        name: (leaf_key(x), regions[name].point) for name, x in leaves.items() if name in regions
    }
    counts, one_of = Counter(keys.values()), {key: name for name, key in keys.items()}
    return [(leaves[name], regions[name], counts[key]) for key, name in one_of.items()]


def _log_states(problem: Problem, given: Given) -> float:
    """The log probability of the discrete evidence, which no unknown affects."""
    network, total = problem.network, 0.0
    for variable in (v for v in problem.relevant if network.sizes[v]):
        total += float(
            network.discrete_form(variable).log_prob(given[network.names[variable]], given).log
        )
    states = problem.fixed()
    return total + float(sum(np.log(weights[states[v]]) for v, weights, _ in problem.findings))
