"""Priors with mass beyond the range of doubles."""

import numpy as np
import pytest
from scipy import special, stats

import bnx

VAGUE = "{gamma: {shape: 0.001, rate: 0.001}}"
WIDE = "{normal: {mean: 0, sd: 1000}}"


def ask(variables, evidence, query):
    return bnx.infer(bnx.loads(f"variables: {{{variables}}}"), evidence, query, method="mte")


def assert_moments(result, name, x, weights):
    mean = x @ weights / weights.sum()
    sd, found = np.sqrt((x - mean) ** 2 @ weights / weights.sum()), result.posteriors[name]
    assert result.error < 1e-4
    assert (found["mean"], found["sd"]) == pytest.approx((mean, sd), abs=(result.error + 1e-8) * sd)


def test_a_precision_behind_a_named_sd():
    y, logs = np.array([0.4, -1.2, 2.0, 0.1, -0.7, 1.1]), np.linspace(-30, 8, 4001)
    readings = ", ".join(f"Y{i}: {{student_t: {{df: 5, loc: 0, scale: S}}}}" for i in range(6))
    evidence = {f"Y{i}": value for i, value in enumerate(y)}
    result = ask(f"T: {VAGUE}, S: {{equation: 1 / sqrt(T)}}, {readings}", evidence, ["T", "S"])
    weights = stats.t.pdf(y[:, None], 5, 0, np.exp(-logs / 2)).prod(0)
    weights *= np.exp(0.001 * logs - 0.001 * np.exp(logs))
    assert_moments(result, "T", np.exp(logs), weights)
    assert_moments(result, "S", np.exp(-logs / 2), weights)


def test_a_shape():
    y, logs = np.array([1.2, 0.7, 2.5, 1.9]), np.linspace(-15, 5, 2001)
    lives = ", ".join(f"Y{i}: {{weibull: {{shape: K, scale: 1.5}}}}" for i in range(4))
    result = ask(f"K: {VAGUE}, {lives}", {f"Y{i}": value for i, value in enumerate(y)}, "K")
    weights = np.exp(stats.weibull_min.logpdf(y[:, None], np.exp(logs), scale=1.5).sum(0))
    assert_moments(result, "K", np.exp(logs), weights * np.exp(0.001 * logs - 0.001 * np.exp(logs)))


def test_a_log_rate():
    result, x = (
        ask(f"B: {WIDE}, K: {{poisson: {{mean: exp(B)}}}}", "K=7", "B"),
        np.linspace(-8, 6, 1401),
    )
    assert_moments(result, "B", x, stats.norm.pdf(x, 0, 1000) * stats.poisson.pmf(7, np.exp(x)))


def test_a_poisson_regression():
    doses, counts = np.array([-1.0, 0, 1, 2]), np.array([3, 6, 11, 25])
    rows = ", ".join(f"K{i}: {{poisson: {{mean: exp(A + {x} * B)}}}}" for i, x in enumerate(doses))
    result = ask(f"A: {WIDE}, B: {WIDE}, {rows}", {f"K{i}": k for i, k in enumerate(counts)}, "B")
    a, b = np.linspace(-1, 4, 201)[:, None], np.linspace(-1, 3, 201)
    logs = sum(k * (a + x * b) - np.exp(a + x * b) for x, k in zip(doses, counts))
    assert_moments(result, "B", b, special.softmax(logs - (a**2 + b**2) / 2e6).sum(0))


@pytest.mark.parametrize(
    ("variables", "evidence", "query"),
    [
        (f"B: {WIDE}, K: {{poisson: {{mean: exp(B)}}}}", "K>5", "B"),
        (f"T: {VAGUE}, Y: {{student_t: {{df: 5, loc: 0, scale: 1 / sqrt(T)}}}}", "Y>5", "T"),
        (f"T: {VAGUE}, Y: {{gumbel: {{loc: 0, scale: T ** -0.001}}}}", "Y=1", "T"),
    ],
)
def test_a_posterior_with_mass_out_there_is_refused(variables, evidence, query):
    with pytest.raises(bnx.BnxError, match="must not overflow"):
        ask(variables, evidence, query)
