"""Only the terms of the lowest order count. The oracle enumerates every term."""

import numpy as np
import pytest
from scipy.special import logsumexp

from bnx.tensor.contraction import Contraction
from bnx.tensor.factor import FactorGraph, scaled
from bnx.tensor.plan import Budget


def spread(axes, array, count):
    shape = [array.shape[axes.index(a)] if a in axes else 1 for a in range(count)]
    return array.transpose(np.argsort(axes)).reshape(shape)


@pytest.mark.parametrize("memory", [1e9, 2e4])
@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed, memory):
    random = np.random.default_rng(seed)
    count, size = 7, 4
    graph = FactorGraph([size] * count, {})
    logs, orders = np.zeros([size] * count), np.zeros([size] * count, int)
    for first in [*range(count), 0]:
        others = random.permutation([a for a in range(count) if a != first])[:2]
        axes = (first, *map(int, others))
        own = -random.exponential([1, 500][seed % 2], [size] * 3)
        own[random.random(own.shape) < 0.3] = -np.inf
        order = random.integers(0, 3, own.shape) * (first % 3 > 0)
        graph.add_scaled(scaled(axes, 1, own, order))
        logs, orders = logs + spread(axes, own, count), orders + spread(axes, order, count)
    logs[orders > orders[logs > -np.inf].min()] = -np.inf
    found = Contraction(graph, [(a,) for a in range(count)], Budget(memory, 1e12)).solve()
    assert found.log_total == pytest.approx(logsumexp(logs), rel=1e-11)
    for axis in range(count):
        wanted = np.exp(logs - logsumexp(logs)).sum(tuple(set(range(count)) - {axis}))
        assert found.marginals[axis,] == pytest.approx(wanted, abs=1e-10)


@pytest.mark.parametrize("log", [-1e3, -1e9, -1e20])
def test_the_lower_order_wins_however_small(log):
    graph = FactorGraph([2], {})
    graph.add((0,), np.array([0.5, 0.5]))
    graph.add_scaled(scaled((0,), 1, np.array([log, 0.0]), np.array([0, 1])))
    found = Contraction(graph, [(0,)], Budget(1e9, 1e9)).solve()
    assert found.log_total == pytest.approx(log + np.log(0.5), rel=1e-14)
    assert found.marginals[0,].tolist() == [1, 0]


def test_equal_orders_cost_nothing():
    assert scaled((0,), 1, np.array([0, -1, -np.inf]), np.array([2, 2, 0])).whole is None
