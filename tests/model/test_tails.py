"""The index of a tail is the order from which its moments do not exist."""

import math

import numpy as np
import pytest
from expressions import drawn, parsed, shown
from scipy import stats

from bnx.model.distributions import tails as laws
from bnx.model.expression.precise import signed_log
from bnx.model.expression.tails import Tails, tails

INF = math.inf
SEEDS = range(100)


def law(family, *parameters):
    own = (p if isinstance(p, Tails) else Tails(p, p).within(p, p) for p in parameters)
    return getattr(laws, family)(*own)


def of(text, x, y=None, independent=True):
    known = {"X": x._replace(sources=1), "Y": (y or x)._replace(sources=2 if independent else 1)}
    return tails(parsed(text) if isinstance(text, str) else text, known)


NORMAL, UNIFORM, CAUCHY = law("normal", 0, 1), law("between", 0, 1), law("student_t", 1, 0, 1)
LOGNORMAL, GAMMA = law("lognormal", 0, 1), law("gamma", 4, 1)
PARETO = of("X ** (-1/3)", UNIFORM)


@pytest.mark.parametrize(
    ("found", "index"),
    [
        (of("X / Y", LOGNORMAL), INF),
        (of("1 / X", GAMMA), 4),
        (of("1 / (X + Y)", GAMMA), 8),
        (of("exp(X)", law("exponential", 2.5)), 2.5),
        (of("exp(X)", law("gumbel", 0, 0.4)), 2.5),
        (of("exp(X ** 2 / 6)", NORMAL), 3),
        (of("2 ** X", law("poisson", 3)), INF),
        (law("normal", 0, of("exp(X / 2)", law("normal", 0, 3))), INF),
        (law("exponential", GAMMA), 4),
        (of("X ** (-1/1.1)", UNIFORM), 1.1),
        (of("X * Y", PARETO), 3),
        (of("X * Y", PARETO, independent=False), 1.5),
        (of("X + Y", PARETO, law("student_t", 2.5, 0, 1)), 2.5),
        (of("min(X, Y)", PARETO), 6),
        (of("min(X, Y)", PARETO, independent=False), 3),
        (of("1 / X", law("beta", 3, 2)), 3),
        (of("1 / X", law("weibull", 2.5, 1)), 2.5),
        (of("-log(1 - X)", UNIFORM), INF),
        (of("log(X / (1 - X))", law("beta", 2, 3)), INF),
        (of("log(abs(X - Y))", CAUCHY), INF),
        (of("exp(5 * X / (X + Y))", PARETO), INF),
        (of("X * Y / (X + Y + 1)", GAMMA, PARETO), INF),
        (law("poisson", PARETO), 3),
    ],
)
def test_everyday_tails_are_tight(found, index):
    assert found.size.has_moment(min(0.99 * index, 100))
    assert index == INF or not found.size.has_moment(index)


@pytest.mark.parametrize(
    ("found", "index"),
    [
        (of("log(1 - tanh(X))", CAUCHY), 1),
        (of("log(1 - 1 / (1 + exp(-X)))", CAUCHY), 1),
        (of("log(sin(exp(-abs(X))))", CAUCHY), 1),
        (of("log(max(Y, 0) + exp(X))", CAUCHY), 1),
        (of("log(X)", law("gamma", UNIFORM, 1)), 1),
        (of("log(X)", law("beta", UNIFORM, 1)), 1),
        (of("log(1 - X)", law("beta", 1, UNIFORM)), 1),
        (of("log(abs(X))", law("student_t", UNIFORM, 0, 1)), 1),
        (of("1 / X", law("beta", 5, PARETO)), 3),
        (of("log(X)", law("between", 0, of("exp(-abs(X))", CAUCHY))), 1),
        (of("log(abs(X))", law("normal", of("exp(X)", CAUCHY), law("poisson", 1))), 1),
        (of("exp(X * Y / 2)", NORMAL, independent=False), 1),
        (of("X / (X + Y)", NORMAL), 1),
    ],
)
def test_a_moment_that_does_not_exist_is_never_claimed(found, index):
    assert not found.size.has_moment(index)


@pytest.mark.parametrize(
    ("text", "high"),
    [("X / (X + Y)", 1), ("100 * X / (2 * X + Y + 1)", 50), ("exp(-X) / (1 + exp(-X))", 1)],
)
def test_shares_are_bounded(text, high):
    assert of(text, LOGNORMAL, independent=False)[:2] == (0, high)


FAMILIES = [
    (NORMAL, stats.norm()),
    (UNIFORM, stats.uniform()),
    (LOGNORMAL, stats.lognorm(1)),
    (GAMMA, stats.gamma(4)),
    (law("gamma", 0.5, 2), stats.gamma(0.5, scale=2)),
    (law("weibull", 0.7, 2), stats.weibull_min(0.7, scale=2)),
    (law("beta", 2, 3), stats.beta(2, 3)),
    (law("gumbel", 1, 2), stats.gumbel_r(1, 2)),
    (law("student_t", 3, 0, 1), stats.t(3)),
]


@np.errstate(all="ignore")
def test_random_functions_of_one_variable():
    """At the quantile of level p, |f| is at most about p^(-1 / index)."""
    levels = np.array([1e-40, 1e-80])
    ends = [(own, (exact.ppf(levels), exact.isf(levels))) for own, exact in FAMILIES]
    symbols = ("+", "-", "*", "/", "exp", "log", "sqrt", "abs", "tanh", "power", "min", "max")
    checked = 0
    for seed in SEEDS:
        expression = drawn(seed, names="X", symbols=symbols)
        for own, sides in ends:
            found = of(expression, own)
            for x in sides:
                near, far = signed_log(expression, {"X": x}).log
                if np.isfinite(far) and far > near > 10:
                    index = np.log(levels[0] / levels[1]) / (far - near)
                    # A lighter tail looks like a power at any finite level, but a growing one.
                    if (far - near) / near > 0.9:
                        assert not found.size.has_moment(1.2 * index), shown(expression)
                        checked += 1
    assert checked > len(SEEDS) / 3
