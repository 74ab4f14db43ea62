import numpy as np
import pytest

from bnx.tensor.factor import Factor
from bnx.tensor.plan import Budget, plan, quick_order
from bnx.tensor.runner import Runner, Wanted


def ladder(random, rungs, size):
    scopes = [(n, n + 1, n + 2) for n in range(rungs)] + [(0,), (rungs + 1,)]
    return [Factor(axes, random.random([size] * len(axes)) / size) for axes in scopes]


@pytest.mark.parametrize("scale", [1, 1e-200])
@pytest.mark.parametrize(
    ("memory", "recomputes", "slices"), [(1e9, 0, 0), (2e4, 1, 0), (6e3, 1, 1)]
)
def test_any_budget_gives_the_sums_that_einsum_gives(memory, recomputes, slices, scale):
    factors = ladder(np.random.default_rng(0), 40, 8)
    if slices:
        factors = ladder(np.random.default_rng(0), 3, 16)
    scopes = [factor.axes for factor in factors]
    sizes = [factors[0].values.shape[0]] * len(factors)
    program = plan(scopes, sizes, quick_order(scopes, sizes), Budget(memory))
    assert program.memory <= memory
    assert (
        program.runs > 1 if slices else (len(program.breaks) > 1, program.runs) == (recomputes, 1)
    )

    scaled = [Factor(axes, values * scale) for axes, values in factors]
    sums = Runner(program, Budget(memory * (1 if scale == 1 else 6)), Wanted([2])).solve(scaled)
    operands = [part for axes, values in factors for part in (values, list(axes))]
    expected = np.einsum(*operands, [2], optimize="greedy")
    np.testing.assert_allclose(sums.marginals[2], expected / expected.sum(), 1e-12)
    log_total = np.log(expected.sum()) + len(factors) * np.log(scale)
    assert sums.log_total == pytest.approx(log_total, 1e-12)


@pytest.mark.parametrize("against", [1e-1, 1e-4])
def test_a_long_chain_keeps_a_state_that_underflows_halfway(against):
    """The first half of the readings all but rule out state 1, and the second half restore it."""
    steps = 300
    readings = [[0.01, 0.01 * against]] * (steps // 2) + [[0.01 * against, 0.01]] * (steps // 2)
    factors = [Factor((n, n + 1), np.diag(own)) for n, own in enumerate(readings)]
    factors.append(Factor((0,), np.array([0.25, 0.75])))
    scopes, sizes = [factor.axes for factor in factors], [2] * (steps + 1)
    program = plan(scopes, sizes, quick_order(scopes, sizes), Budget())
    sums = Runner(program, Budget(), Wanted([0, 150, steps])).solve(factors)
    np.testing.assert_allclose(list(sums.marginals.values()), [[0.25, 0.75]] * 3, 1e-12)
    assert sums.log_total == pytest.approx(steps * np.log(0.01 * against**0.5), 1e-12)
