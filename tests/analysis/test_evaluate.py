"""Scores against their definitions, on posteriors that are found by hand."""

import json
import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import special, stats

import bnx

SCREEN = bnx.loads("""
variables:
  Ill: {states: [yes, no], table: [0.3, 0.7]}
  Test: {parents: [Ill], states: [neg, pos, odd], table: {yes: [0.2, 0.8, 0], no: [0.7, 0.2, 0.1]}}
  Level: {normal: {mean: 2 * Ill, sd: 1}}
""")


def auc(scores, is_true):
    """Over every pair."""
    gaps = scores[is_true][:, None] - scores[~is_true]
    return ((gaps > 0) + (gaps == 0) / 2).mean()


def test_two_states_with_ties_and_gaps():
    random = np.random.default_rng(0)
    rows = bnx.sample(SCREEN, 400, seed=1)
    level = np.where(random.random(400) < 0.5, np.nan, rows["Level"].round(1))
    target = np.where(np.arange(400) < 10, "", rows["Ill"])
    found = bnx.evaluate(SCREEN, {**rows, "Level": level, "Ill": target}, "Ill")
    ratio = np.select([rows["Test"] == "neg", rows["Test"] == "pos"], [2 / 7, 4], 0)
    odds = (3 / 7 * ratio * np.exp(np.nan_to_num(2 * level - 2)))[10:]
    chance, is_ill = odds / (1 + odds), target[10:] == "yes"
    assert found.cases == 390
    assert found.accuracy == pytest.approx(((chance >= 0.5) == is_ill).mean())
    assert found.auc == pytest.approx(auc(chance, is_ill))
    assert found.brier == pytest.approx(((chance - is_ill) ** 2).mean())
    assert found.log_loss == pytest.approx(-np.log(np.where(is_ill, chance, 1 - chance)).mean())
    assert found.confusion["yes"]["no"] == (is_ill & (chance < 0.5)).sum()
    assert found.notes == ("skipped 10 rows without Ill",)
    assert np.trapezoid(*found.roc["yes"][:0:-1]) == pytest.approx(found.auc, abs=1e-3)
    predicted, observed, cases = found.calibration["yes"]
    assert [predicted @ cases, observed @ cases] == pytest.approx([chance.sum(), is_ill.sum()])


def test_several_states_and_one_that_the_data_lacks():
    model = bnx.loads("variables: {X: {normal: {mean: 0, sd: 1}}, Y: {states: [a, b, c], logistic: {b: X, c: -X}}}")  # fmt: skip
    x, y = np.linspace(-2, 2, 30), np.array(list("aabab" * 6))
    chances, found = special.softmax([0 * x, x, -x], 0), bnx.evaluate(model, {"X": x, "Y": y}, "Y")
    assert found.brier == pytest.approx(((chances - [y == s for s in "abc"]) ** 2).mean())
    rounded = chances.round(12)
    assert found.auc == pytest.approx((auc(rounded[0], y == "a") + auc(rounded[1], y == "b")) / 2)
    assert found.notes == ("no row has Y=c, so auc is the mean over the other states",)
    alone = bnx.evaluate(model, {"X": x, "Y": ["a"] * 30}, "Y")
    assert math.isnan(alone.auc)
    assert alone.to_dict()["auc"] is None


def test_a_true_state_that_is_ruled_out_costs_infinity(run):
    Path("m.yaml").write_text(bnx.convert(SCREEN, "yaml").text)
    arguments = "evaluate", "m.yaml", "-", "--target", "Ill"
    done = run(*arguments, "--format", "json", stdin="Ill,Test\nno,neg\nyes,odd\n")
    assert json.loads(done.stdout)["log_loss"] is None
    assert "log_loss is infinite" in done.stderr
    assert "first at <stdin>:3" in done.stderr
    assert "log_loss  infinite" in run(*arguments, stdin="Ill,Test\nno,neg\nyes,odd\n").stdout


def test_a_true_state_too_unlikely_for_a_double_costs_all_that_it_should():
    found = bnx.evaluate(SCREEN, {"Ill": ["yes"], "Level": [-999]}, "Ill")
    assert found.log_loss == pytest.approx(2000 - math.log(3 / 7))


def test_probabilities_that_round_to_one_still_rank():
    assert bnx.evaluate(SCREEN, {"Ill": ["yes", "no"], "Level": [40, 30]}, "Ill").auc == 1


@pytest.mark.parametrize("method", ["auto", "mte"])
def test_a_number(method):
    rows = bnx.sample(SCREEN, 200, query=["Ill", "Level"])
    found, gaps = bnx.evaluate(SCREEN, rows, "Level", method=method), rows["Level"] - 2 * (rows["Ill"] == "yes")  # fmt: skip
    wanted = (gaps**2).mean() ** 0.5, abs(gaps).mean(), (abs(gaps) <= stats.norm.ppf(0.95)).mean()
    assert list(found.values()) == pytest.approx([200, *wanted], abs=1e-5)


def test_a_counts_interval_holds_its_ends():
    model = {
        "variables": {"X": {"gamma": {"shape": 2, "scale": 2}}, "Y": {"poisson": {"mean": "X"}}}
    }
    rows = bnx.sample(model, 300)
    low, high = stats.poisson(rows["X"]).interval(0.9)
    wanted = ((low <= rows["Y"]) & (rows["Y"] <= high)).mean()
    assert bnx.evaluate(model, rows, "Y").coverage90 == pytest.approx(wanted)


def test_a_censored_cell_beside_the_target_is_evidence():
    found = bnx.evaluate(SCREEN, {"Ill": ["yes"], "Level": [">2"]}, "Ill")
    assert found.log_loss == pytest.approx(math.log(1 + 0.7 * stats.norm.sf(2) / 0.15))


@pytest.mark.parametrize("target", ["Ill", "Level"])
def test_a_weight_repeats_a_row(target):
    rows, weights = bnx.sample(SCREEN, 40), np.arange(40) % 4
    weighted = bnx.evaluate(SCREEN, {**rows, "n": weights}, target, weight="n").to_dict()
    repeated = bnx.evaluate(SCREEN, {k: own.repeat(weights) for k, own in rows.items()}, target).to_dict()  # fmt: skip
    assert weighted.pop("confusion", None) == repeated.pop("confusion", None)
    assert weighted == pytest.approx(repeated)


def test_folds_learn_from_the_other_rows_and_count_empty_ones():
    random = np.random.default_rng(3)
    x = random.normal(size=60)
    y = 2 + 3 * x + random.normal(size=60)
    x[[4, 20]] = y[[4, 20, 31]] = np.nan
    sketch = {"variables": {"X": {"normal": "learn"}, "Y": {"normal": "learn", "parents": ["X"]}}}
    found = bnx.evaluate(sketch, {"X": x, "Y": y}, "Y", folds=3, prior_weight=0)
    gaps, is_full = [], ~np.isnan(y)
    for fold in range(3):
        is_held = np.arange(60) % 3 == fold
        line = np.polyfit(x[is_full & ~is_held], y[is_full & ~is_held], 1)
        gaps += list((np.polyval(line, x) - y)[is_full & is_held])
    assert [found.cases, found.mae] == pytest.approx([57, np.abs(gaps).mean()], 1e-4)


def test_folds_do_not_see_the_rows_that_they_score():
    """Each key has two rows of one class, and both lie in one fold."""
    rows = {"Key": [f"k{n % 20}" for n in range(40)], "Y": list("aabb" * 10)}
    options = {"structure": "naive", "target": "Y"}
    assert bnx.evaluate(bnx.learn(rows, **options).model, rows, "Y").auc == 1
    assert bnx.evaluate(rows, folds=5, **options).auc == 0.5


def test_the_page_has_its_curves_and_keeps_names_as_text(run):
    name = "<script>x</script>"
    Path("m.json").write_text(json.dumps({"variables": {name: {"states": ["<b>", "&"], "table": [0.5, 0.5]}, "N": {"normal": {"mean": 0, "sd": 1}}}}))  # fmt: skip
    Path("d.csv").write_text(f"{name},N\n<b>,1\n&,2\n")
    for target, titles in {name: ["ROC curve"], "N": ["Predicted and true values"]}.items():
        run("evaluate", "m.json", "d.csv", "--target", target, "-o", "page.html")
        page = Path("page.html").read_text()
        assert "<script" not in page
        assert "<b>" not in page
        charts = [ElementTree.fromstring(f"<svg{own.split('</svg>')[0]}</svg>") for own in page.split("<svg")[1:]]  # fmt: skip
        assert [own[0].text for own in charts] == [*titles, "Calibration curve"]


ROWS = {"Ill": ["yes", "no"], "Test": ["pos", "neg"]}


@pytest.mark.parametrize(
    ("rows", "target", "options", "message"),
    [
        (ROWS, "Il", {}, "did you mean 'Ill'"),
        (ROWS, "Level", {}, "no row gives the target, Level"),
        ({"Level": [1, ">5"]}, "Level", {}, r"row 1 .*Level is not one number in 1 row"),
        ({"Test": ["neg|odd", "pos"]}, "Test", {}, r"row 0 .*Test is not one state in 1 row"),
        ({**ROWS, "id": [1, 2]}, "Ill", {}, "any other column with `ignore`"),
        ({"Level": [1, 2], "Ill": ["no", "yes"], "Test": ["odd"] * 2}, "Level", {}, "row 1 .*Ill=yes and Test=odd cannot both hold"),
        (ROWS, "Ill", {"folds": 1}, "`folds` must be 2 or more"),
        (ROWS, "Ill", {"folds": 3}, "`folds=3` is more than its 2 rows"),
        ({**ROWS, "Ill": ["yes", None]}, "Ill", {"folds": 2}, "no other fold has a row that gives the target"),
        (ROWS, "Ill", {"prior_weight": 0, "structure": "tan"}, "`structure` and `prior_weight` can go only with `folds`"),
    ],
)  # fmt: skip
def test_refusals(rows, target, options, message):
    with pytest.raises(bnx.BnxError, match=message):
        bnx.evaluate(SCREEN, rows, target, **options)


def test_a_target_without_a_mean_has_no_rmse():
    model = {"variables": {"X": {"student_t": {"df": 1, "loc": 0, "scale": 1}}}}
    with pytest.raises(bnx.BnxError, match="X has no mean"):
        bnx.evaluate(model, {"X": [1.5]}, "X")


def test_folds_name_a_variable_that_is_not_refitted():
    model = {"variables": {"X": {"normal": "learn"}, "Count": {"poisson": {"mean": "exp(X)"}}}}
    found = bnx.evaluate(model, {"X": [0.5, 1, 1.5, 2], "Count": [1, 3, 4, 8]}, "Count", folds=2)
    assert found.notes[0] == "no number of Count is fitted; `bnx.learn` says why"
