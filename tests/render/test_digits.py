"""Text shows the digits that hold."""

import math
from decimal import Decimal

import pytest
from scipy import stats

import bnx
from bnx.render import digits


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [
        (0, 0, "0"),
        (1, 0, "1"),
        (0.70793, 0, "0.7079"),
        (0.00117058, 0, "0.00117"),
        (1.2345e-9, 1e-14, "1.23e-09"),
        (1.2345e-9, 2e-11, "1.2e-09"),
        (0.31234, 0.009, "0.31"),
        (0.003, 0.009, "<0.02"),
        (0.999999, 0, ">0.9999"),
        (0.999, 0.008, ">0.991"),
        (1, 1e-9, ">0.9999"),
    ],
)
def test_probability(value, error, shown):
    assert digits.probability(value, error) == shown


def shown(form, method="auto"):
    result = bnx.infer(bnx.loads(f"variables: {{X: {form}}}"), method=method)
    found = digits.statistics(result, "X")
    return [found["mean"], found["sd"], found["median"], *found["90%"].split(" to ")]


def agree(texts, law):
    """Each is right to within its stated error, or else to 2 in its last digit."""
    for text, truth in zip(texts, (law.mean(), law.std(), *law.ppf([0.5, 0.05, 0.95]))):
        number, _, error = text.partition(" ± ")
        step = (
            10.0
            ** (Decimal(number).normalize() if number.isdigit() else Decimal(number))
            .as_tuple()
            .exponent
        )
        assert abs(float(number) - truth) <= (float(error) + step / 2 if error else 2.5 * step)


@pytest.mark.parametrize("method", ["auto", "sample"])
@pytest.mark.parametrize("scale", [10.0**power for power in range(-12, 13, 4)])
def test_every_scale(scale, method):
    texts = shown(f"{{gamma: {{shape: 3, scale: {scale}}}}}", method)
    agree(texts, stats.gamma(3, scale=scale))
    assert float(texts[0]) == pytest.approx(3 * scale, rel=0.04 if method == "sample" else 2e-3)


def test_a_far_origin_keeps_the_spread():
    texts = shown("{normal: {mean: 1.7e9, sd: 1e-3}}")
    agree(texts, stats.norm(1.7e9, 1e-3))
    assert texts[3] == "1699999999.99836"


@pytest.mark.parametrize("sigma", [3, 6])
def test_a_heavy_tail_hides_nothing(sigma):
    texts = shown(f"{{lognormal: {{mu: 0, sigma: {sigma}}}}}")
    agree(texts, stats.lognorm(sigma))
    assert float(texts[0].split()[0]) == pytest.approx(math.exp(sigma**2 / 2), rel=0.02)
    assert texts[2] == "1.00"


def test_a_small_exact_mean_beside_a_huge_sd():
    assert shown("{normal: {mean: 63675296, sd: 1e13}}")[0] == "63675296"


def test_counts_and_points_are_whole():
    assert shown("{poisson: {mean: 3}}")[2:] == ["3", "1", "6"]
    assert shown("{equation: 1700000000.125}")[:2] == ["1700000000.125", "0"]


def test_a_sampled_answer_shows_its_own_error(run):
    query = "-q", "Price>10", "-q", "mean(Price)"
    lines = run("infer", "crop.yaml", *query, "--method", "sample", "--tolerance", "0.02")
    assert lines.stdout.count("±") == 2
