"""Many variables of one form, which share grids and tensors, against a filter on a fine grid."""

import numpy as np
import pytest
from oracle import model
from scipy import special, stats

import bnx


def filtered(x, first, step, likelihoods):
    """The last state's mean and sd, and the log evidence, by the trapezoidal rule."""
    weights, log_evidence = first * (x[1] - x[0]), 0.0
    for place, likelihood in enumerate(likelihoods):
        weights = (weights @ step * (x[1] - x[0]) if place else weights) * likelihood
        log_evidence += np.log(weights.sum())
        weights /= weights.sum()
    return x @ weights, np.sqrt((x - x @ weights) ** 2 @ weights), log_evidence


def chain(count, slope, reading):
    specs = {"X0": {"normal": {"mean": 0, "sd": 1}}}
    for t in range(1, count):
        specs[f"X{t}"] = {"normal": {"mean": f"{slope} * X{t - 1}", "sd": 0.4}}
    return model(specs | {f"Y{t}": reading(t) for t in range(count)})


def assert_agrees(result, name, expected):
    mean, sd, log_evidence = expected
    found = result.posteriors[name]
    assert result.error < 1e-5
    assert (found["mean"], found["sd"]) == pytest.approx((mean, sd), abs=result.error * sd + 1e-9)
    assert result.log_evidence == pytest.approx(log_evidence, abs=1e-5)


def test_a_chain_whose_evidence_is_too_small_for_a_double():
    count, x = 250, np.linspace(-9, 9, 361)
    readings = np.random.default_rng(0).normal(0, 4, count).round(2)
    network = chain(count, 0.8, lambda t: {"normal": {"mean": 0, "sd": f"exp(X{t} / 2)"}})
    result = bnx.infer(network, {f"Y{t}": y for t, y in enumerate(readings)}, "X249", method="mte")
    step, seen = (
        stats.norm.pdf(x, 0.8 * x[:, None], 0.4),
        stats.norm.pdf(readings[:, None], 0, np.exp(x / 2)),
    )
    assert_agrees(result, "X249", filtered(x, stats.norm.pdf(x), step, seen))


def test_a_walk_that_wanders_far():
    count, x = 60, np.linspace(-12, 36, 961)
    readings = (np.random.default_rng(1).normal(0.4, 0.4, count).cumsum()).round(2)
    network = chain(count, 1, lambda t: {"student_t": {"df": 4, "loc": f"X{t}", "scale": 0.5}})
    result = bnx.infer(network, {f"Y{t}": y for t, y in enumerate(readings)}, "X59", method="mte")
    step, seen = stats.norm.pdf(x, x[:, None], 0.4), stats.t.pdf(readings[:, None], 4, x, 0.5)
    assert_agrees(result, "X59", filtered(x, stats.norm.pdf(x), step, seen))


def test_readings_that_differ_in_their_constants():
    count, x = 30, np.linspace(-9, 9, 361)
    doses, states = np.linspace(-1, 2, count).round(2), np.arange(count) % 3 > 0
    network = chain(count, 0.9, lambda t: {"logistic": f"{doses[t]} + {1 + t % 2} * X{t}"})
    evidence = {f"Y{t}": "yes" if state else "no" for t, state in enumerate(states)}
    result = bnx.infer(network, evidence, "X29", method="mte")
    odds = doses[:, None] + (1 + np.arange(count) % 2)[:, None] * x
    seen = special.expit(np.where(states[:, None], odds, -odds))
    step = stats.norm.pdf(x, 0.9 * x[:, None], 0.4)
    assert_agrees(result, "X29", filtered(x, stats.norm.pdf(x), step, seen))
