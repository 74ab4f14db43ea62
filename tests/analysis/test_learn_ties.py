import json

import numpy as np
import pytest

import bnx

ROOTS = """variables:
  A: {states: [a, b, c], table: [0.4, 0.3, 0.3]}
  B: {states: [x, y], table: [0.5, 0.5]}
"""
RANDOM = np.random.default_rng(0)
A, B = RANDOM.integers(3, size=400), RANDOM.integers(2, size=400)
Y = RANDOM.random(400) < (1 + A + 3 * B) / 8
COLUMNS = {"A": np.array(list("abc"))[A], "B": np.array(list("xy"))[B], "Y": Y}
HEAD = "  Y:\n    states: [no, yes]\n    parents: [A, B]\n"
APART = [[0, 1], [2, 3], [4, 5]]


def learn(text, columns=COLUMNS, **options):
    return bnx.learn(bnx.loads(text), columns, **{"fix": ["A", "B"]} | options)


@pytest.mark.parametrize(
    ("table", "groups"),
    [
        ('    table: {"*": [0.5, 0.5]}  # kept', APART),
        ("    table:\n      # kept\n      '*':\n        '*': {yes: 0.5}", APART),
        (
            "    table:  # kept\n      a:\n      - 0.5\n      - 0.5\n      b: &r [0.5, 0.5]\n      c: *r",
            APART,
        ),
        ("    table: {a: &m {x: &r [0.5, 0.5], y: *r}, b: *m, c: {<<: *m}}  # kept", APART),
        (
            "    table: {a: {x: [&h 0.5, *h], y: {yes: *h}}, b: [*h, *h], c: [*h, *h]}  # kept",
            APART,
        ),
        ('    table: {a: [0.5, 0.5], "*": [0.5, 0.5]}  # kept', [[0, 1], [2, 3], [2, 3]]),
        ('    table: {"*": {x: [0.5, 0.5], "*": [0.5, 0.5]}}  # kept', APART),
    ],
)
def test_starting_values_come_apart_and_a_star_beside_states_stays(table, groups):
    learned = learn(f"{ROOTS}{HEAD}{table}\n")
    group = np.array(groups)[A, B]
    expected = (np.bincount(group, Y) + 0.5) / (np.bincount(group) + 1)
    assert learned.model["Y"].form.table[..., 1] == pytest.approx(expected[groups], abs=1e-6)
    assert learned.free == len(np.unique(groups))
    assert learned.ties == ['Y: A=b and A=c share what is under "*"'] * (groups != APART)
    assert learned.text.startswith(ROOTS + HEAD)
    assert "# kept" in learned.text


def test_json_stays_json():
    states = {
        "A": {"states": list("abc"), "table": [0.4, 0.3, 0.3]},
        "B": {"states": ["x", "y"], "table": [0.5, 0.5]},
    }
    own = {"states": ["no", "yes"], "parents": ["A", "B"], "table": {"*": [0.5, 0.5]}}
    table = json.loads(learn(json.dumps({"variables": states | {"Y": own}})).text)["variables"][
        "Y"
    ]["table"]
    assert table["c"]["y"][1] == pytest.approx(
        (Y[A + B == 3].sum() + 0.5) / ((A + B == 3).sum() + 1), abs=1e-6
    )


def test_a_fixed_variable_keeps_a_row_that_it_lends_or_borrows():
    text = (
        ROOTS.replace("[0.5, 0.5]", "&r [0.5, 0.5]")
        + HEAD
        + '    table: {"*": {x: *r, y: &s [0.5, 0.5]}}\n'
    )
    learned = learn(text + "  Z: {states: [p, q], table: *s}\n", fix=["B", "Z"])
    assert [list(learned.model[name].form.table) for name in "BZ"] == [[0.5, 0.5]] * 2
    assert (learned.free, learned.ties) == (8, [])


NUMBERS = {
    "A": COLUMNS["A"],
    "X": 5 + A + RANDOM.normal(size=400),
    "Z": 7 * RANDOM.normal(size=400),
}


def numbers(learned, name):
    return list(learned.model[name].form.parameters.values())


@pytest.mark.parametrize(
    "pair",
    [
        "  X: &v {normal: {mean: 0, sd: 1}}\n  Z: *v\n",
        "  X: {normal: &f {mean: 0, sd: 1}}\n  Z: {normal: *f}\n",
        "  X: &v {normal: {mean: 0, sd: 1}}\n  Z: {<<: *v, unit: m}\n",
    ],
)
def test_an_alias_of_a_variable_or_a_form_ties(pair):
    learned, both = learn(ROOTS + pair, NUMBERS), np.append(NUMBERS["X"], NUMBERS["Z"])
    assert (
        numbers(learned, "X")
        == numbers(learned, "Z")
        == pytest.approx([both.mean(), both.std()], rel=1e-5)
    )
    assert (learned.free, learned.ties) == (2, ["X and Z share one `normal`"])
    assert "shares its numbers" in learn(ROOTS + pair, NUMBERS, fix="Z").left["X"]
    assert numbers(learn(ROOTS + pair, NUMBERS, fix="Z.sd"), "X") == pytest.approx(
        [both.mean(), 1], rel=1e-5
    )


@pytest.mark.parametrize("other", ["{mean: 0, sd: *sd}", "{<<: *f}"])
def test_an_alias_of_a_number_comes_apart(other):
    learned = learn(
        f"{ROOTS}  X: {{normal: &f {{mean: 0, sd: &sd 1}}}}\n  Z: {{normal: {other}}}\n", NUMBERS
    )
    for name in "XZ":
        assert numbers(learned, name) == pytest.approx(
            [NUMBERS[name].mean(), NUMBERS[name].std()], rel=1e-5
        )


@pytest.mark.parametrize(
    ("cases", "groups", "ties"),
    [
        ('"*": {normal: {mean: 0, sd: 1}}', [0, 1, 2], []),
        (
            'a: {normal: {mean: 0, sd: 1}}, "*": {normal: {mean: 0, sd: 1}}',
            [0, 1, 1],
            ['X: A=b and A=c share what is under "*"'],
        ),
        (
            "a: &f {normal: {mean: 0, sd: 1}}, b: {normal: {mean: 0, sd: 1}}, c: *f",
            [0, 1, 0],
            ["X.A.a and X.A.c share one `normal`"],
        ),
    ],
)
def test_cases_follow_the_same_rules(cases, groups, ties):
    learned = learn(f"{ROOTS}  X: {{cases: {{A: {{{cases}}}}}}}\n", NUMBERS, ignore=["Z"])
    for state, group in zip("abc", groups):
        mean = bnx.infer(learned.model, {"A": state}, "X").posteriors["X"]["mean"]
        assert mean == pytest.approx(NUMBERS["X"][np.take(groups, A) == group].mean(), rel=1e-5)
    assert learned.ties == ties


def test_tied_logistics_may_list_their_states_in_other_orders():
    text = f"{ROOTS}  Y: {{states: [no, yes], logistic: &f 0}}\n  Z: {{states: [yes, no], logistic: *f}}\n"
    share = (Y.mean() + (A > 0).mean()) / 2
    assert numbers(learn(text, {"Y": Y, "Z": A > 0}), "Y") == pytest.approx(
        [np.log(share / (1 - share))], rel=1e-5
    )
