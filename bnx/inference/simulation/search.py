"""Finding a proposal close to the posterior, however unlikely the evidence."""

import numpy as np

from bnx.inference.simulation.crossing import cross
from bnx.inference.simulation.fitting import fit
from bnx.inference.simulation.modes import find_modes
from bnx.inference.simulation.proposal import Component, Mixture
from bnx.inference.simulation.target import Particles, Target

ALLOWANCE = 2.4e7
"""The work of a first search, about a sixth of a second."""

_DEPTH = 1e-9  # the share below which a mode is dropped, unless hard evidence may favour it


def search(target: Target, allowance: float, known: Mixture = ()) -> list[Component]:
    """A mixture fitted to all that it finds, and to what is known. Empty if it finds nothing."""
    simulator, relaxed = target.simulator, target.relaxed()
    about = known[0] if known and target.emphasis else Component()
    modes = find_modes(relaxed, allowance / 2, about)
    whole = [(about, np.full(len(target.sizes), -1))] * bool(not modes or target.smooth_scores)
    reached = cross(target, [*modes[:1], *whole, *modes[1:]])
    if reached and target.smooth_scores:  # the likelihood beyond a threshold has modes of its own
        starts = Particles.joined([cloud for _, cloud in reached])
        modes += find_modes(relaxed, allowance / 4, about, starts)
    least = 0 if simulator.hard or target.condition else _DEPTH
    found = [component for component, _ in modes if component.share >= least]
    found += [component for component, _ in reached]
    return fit(target, [*known, *found] or [about], allowance / 2)
