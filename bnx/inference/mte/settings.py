"""Every number that steers the method. None has units."""

from typing import NamedTuple


class Tuning(NamedTuple):
    # Cells, which have one node each and find the mass.
    negligible: float = 1e-13
    """The mass below which a cell is neither split nor kept."""
    moment_share: float = 1e-4
    """The same for a cell's share of a moment, as a share of the aim."""
    fullest: float = 0.16
    """The mass above which a cell is split."""
    cliff: float = 1e-5
    """A fall in mass between neighbours that shows them to be too wide."""
    grading: float = 9.0
    """How many times as wide as its neighbour a cell may be."""
    piling: float = 4.0
    """How many times as dense as its neighbour a cell at a breakpoint may be."""
    long_tail: float = 30.0
    """From how far out, in units of the bulk, cells grow by ratios."""
    most_cells: int = 250
    farthest: float = 1e70
    """How far a root's axis may reach, in units of its bulk."""

    # Pieces, which have `order` nodes, or `order + 2` in the answer.
    order: int = 8
    fine_order: int = 11
    """For an aim below `fine_aim`."""
    fine_aim: float = 3e-8
    first_span: float = 1.7
    """Of a first piece, in normal scores."""
    deepest_dip: float = 14.0
    """The most by which the logarithm of the density may change over a first piece."""
    steepest_weight: float = 6.0
    """The most by which the logarithm of a moment's weight may change over a first piece."""
    slack: float = 30.0
    """Roughness overstates the error by about this factor."""
    safety: float = 3.0
    """On the gap between two orders, which err alike near a singularity."""
    poor_gap: float = 1e-4
    """A gap above this counts twice, since convergence has not yet set in."""
    unseen_weight: float = 10.0
    """On what lies off the grid, which moves a moment by more than its own mass."""
    rounding: float = 1e-11
    """The least error that is claimed."""
    aim_share: float = 1.0
    """Of the tolerance, or of the default aim."""
    ratio_share: float = 0.2
    """The same for the runs whose ratio is a moment."""

    # Counts on pieces.
    graded_span: float = 300
    """How many values a count's prior must span."""
    rippling_span: float = 2000
    """The same if a density depends on it, which its steps may ripple."""

    # One axis for many variables.
    fewest_shared: int = 16
    shared_scales: float = 4.0
    """The largest ratio of their bulks."""
    shared_reach: float = 5.0
    """How far apart their centres may be, in units of the bulk."""

    # Effort. Multiples are of `Problem.effort`.
    usual_effort: float = 5e8
    """That for which `costly_round` is set."""
    least_effort: float = 1.5e8
    """What a query gets however small its share of the budget."""
    most_effort: float = 3.0
    """The multiple that it may reach on the way to a first good answer."""
    closing_effort: float = 2.0
    """The same, from a good answer to a `close` one."""
    close: float = 1e-5
    early_effort: float = 0.7
    """The multiple within which it goes on however poor the answer, since gains come in bursts."""
    usual_gain: float = 50.0
    """The factor by which a round is expected to cut the error, until one has."""
    least_gain: float = 1.3
    usual_memory: float = 1e9
    """Bytes for one tensor, unless a tolerance is given."""
    lost: float = 1.0
    """An error above this says nothing of how many rounds are left."""
    growth: float = 1.3
    """Of the work, from one round to the next."""
    cell_effort: float = 1.5
    """The multiple by which the cells must have found the mass."""
    ratio_effort: float = 0.4
    """The multiple for each run, when some moments are ratios."""
    most_cell_rounds: int = 40
    most_piece_rounds: int = 24
    most_stalls: float = 3.0
    """Rounds in which the error does not halve."""
    costly_round: float = 1e8
    """The work from which such a round counts in full."""
    most_retries: int = 4
    """Tries to find evidence that no cell allows."""
    most_restarts: int = 6
    most_tilts: int = 4
    """Long-tailed variables whose moments are traced back to their sources."""
    typical_pieces: int = 10
    typical_passes: int = 5

    # The audit.
    audit_cases: int = 3000
    audit_share: float = 0.1
    """Of the work so far, which it may spend on a better proposal."""
    most_searched: int = 40
    """Axes, beyond which the search for that proposal would cost more than the answer did."""
    audit_errors: float = 6.0
    """Standard errors by which samples must pass the answer to contradict it."""
    audit_ratio: float = 1e6
    """Or the factor; by Markov's inequality that has a chance of at most its reciprocal."""
    far_cases: int = 1500
    far_ratio: float = 100.0
    """The same for what lies off the grid, of which the answer claims none."""


COSTS = {
    "factor": 1e4,
    "solved factor": 1.4e4,
    "projection": 5.5e4,
    "entry": 2.5,
    "equation's entry": 1.0,
    "cut entry": 0.8,
    "contracted entry": 0.6,
    "kernel call": 2.6e4,
    "operation": 0.5,
    "chance": 5.0,
    "basis value": 3.0,
    "density": 9.0,
    "mass": 28.0,
    "special density": 9.0,
    "special mass": 75.0,
    "count's mass": 220.0,
    "special quantile": 300.0,
    "special score": 110.0,
    "spread point": 12.0,
    "special spread point": 30.0,
    "count's spread point": 90.0,
    "cut call": 1.7e4,
    "cut point": 2.0,
    "bounds call": 3e4,
    "bounds point": 1.0,
    "outlined variable": 2e5,
    "refined axis": 1.9e5,
    "weighed axis": 1e4,
    "estimated axis": 8e4,
    "reported variable": 8e5,
    "audited variable": 7e4,
}
"""The work of each thing that the method does, fitted to CPU time at 1.5e8 units a second."""

FORECAST = {
    "projection": 1e5,
    "cuts": 5.0,
    "entry": 25.0,
    "equation's entry": 4.0,
    "special": 2.0,
    "cut node": 100.0,
    "axis": 6e5,
    "swing": 100.0,
    "crossing": 10.0,
    "uncut jumps": 100.0,
    "counts a piece": 100.0,
}
"""The same for what can be told from sizes alone."""
