import numpy as np
import pytest
from scipy import stats

from bnx.mte.lattice import Lattice, sum_rule

SIZES = np.array([*range(120), 1000, 12345.0])


@pytest.mark.parametrize("order", [3, 8, 13, 18])
@pytest.mark.parametrize("is_whole", [False, True])
def test_a_rule_sums_polynomials(order, is_whole):
    nodes, weights = sum_rule(np.full(len(SIZES), 5.0), SIZES, order, is_whole)
    degree = order - 1 if is_whole else 2 * order - 1
    expected = [(((5 + np.arange(size)) / (5 + size)) ** degree).sum() for size in SIZES]
    found = ((nodes / (5 + SIZES[:, None])) ** degree * weights).sum(1)
    np.testing.assert_allclose(found, expected, 1e-9)
    assert (nodes == nodes.round()).all() if is_whole else (weights >= 0).all()


def test_a_probability_reaches_the_nodes_with_its_digits():
    grid = Lattice(np.array([-0.5, 4.5, 700.5, 900.5, 950.5, 1000.5, 1050.5, 1100.5]), (), 10)
    logs = stats.poisson.logpmf(grid.samples.ravel(), 1000)
    grid.to_nodes(values := np.ones(len(logs)), logs, 0)
    masses = (grid.by_piece(values * np.exp(logs)) * grid.weights).sum(1)
    np.testing.assert_allclose(masses[3:], np.diff(stats.poisson.cdf(grid.edges[3:], 1000)), 1e-10)


def test_a_segment_takes_each_whole_number_once():
    grid, ends = Lattice(np.array([-0.5, 999.5]), (), 8), np.array([-0.5, 3, 3.2, 3.9, 500, 999.5])
    x, weights = grid.quadrature(np.zeros(5, int), ends[:-1], ends[1:])
    np.testing.assert_allclose((x * weights).sum(1), [6, 0, 0, 125244, 374250])
