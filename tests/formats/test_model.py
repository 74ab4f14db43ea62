"""Models that are built and edited in code."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import bnx
from bnx.bundled import examples

WET = {
    "parents": ["Rain"],
    "table": {"no": [0.9, 0.1], "yes": [0.2, 0.8]},
    "states": ["dry", "wet"],
}
MAPPING = {
    "name": "lawn",
    "variables": {"Rain": {"probability": 0.25}, "Grass": WET},
    "checks": [{"evidence": {"Grass": "wet", "Rain": None}, "expect": {"Rain=yes": 8 / 11}}],
}


def chance(model):
    return bnx.infer(model, "Grass=wet", "Rain=yes").events["Rain=yes"]


def test_a_mapping_comes_back_as_it_was_given_and_is_not_shared():
    given = copy.deepcopy(MAPPING)
    model = bnx.Model(given)
    given["variables"]["Rain"]["probability"] = 1
    model.to_dict()["variables"].clear()
    assert model.to_dict() == MAPPING
    assert isinstance(model, bnx.Network)
    assert chance(pickle.loads(pickle.dumps(model))) == pytest.approx(8 / 11)


def test_numpy_values_tuples_and_booleans():
    table = {False: np.array([0.9, 0.1]), True: (0.2, np.float64(0.8))}
    grass = {"states": np.array(["dry", "wet"]), "parents": ("Rain",), "table": table}
    assert chance({"variables": {"Rain": {"probability": "1/4"}, "Grass": grass}}) == pytest.approx(
        8 / 11
    )


@pytest.mark.parametrize("name", ["sprinkler", "clinic", "crop"])
def test_a_loaded_model_survives_its_mapping(name):
    model = bnx.load(examples()[name])
    assert bnx.infer(bnx.Model(model.to_dict())).to_dict() == bnx.infer(model).to_dict()


def test_a_files_numerals_are_numbers_unless_they_are_names():
    model = bnx.loads("variables: {name: {states: [1.10, 2], table: [0.25, 75%]}}")
    assert model.to_dict() == {
        "variables": {"name": {"states": ["1.10", "2"], "table": [0.25, "75%"]}}
    }


def test_another_formats_tables_are_keyed_by_state():
    model = bnx.loads(bnx.convert(MAPPING, "bif").text)
    assert model.to_dict()["variables"]["Grass"] == WET
    assert chance(model.replace(Rain={"probability": 0.5})) == pytest.approx(8 / 9)


def test_replace_and_add_give_copies():
    model = bnx.Model(MAPPING)
    assert chance(model.replace(rain={"probability": 0.5})) == pytest.approx(8 / 9)
    grown = model.add(Slip={"probability": "0.5 * Rain"})
    assert grown.names == ("Rain", "Grass", "Slip")
    assert grown.replace(Slip=None).to_dict() == model.to_dict() == MAPPING


def test_an_edit_finds_the_models_files_from_any_folder(tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/a.csv").write_text("A=no,A=yes\n0.3,0.7\n")
    monkeypatch.chdir(tmp_path)
    model = bnx.Model({"variables": {"A": {"states": ["no", "yes"], "table_file": Path("a.csv")}}}, folder="own")  # fmt: skip
    monkeypatch.chdir(Path(__file__).parent)
    assert bnx.infer(model.add(B={"when": "A"})).posteriors["B"]["yes"] == pytest.approx(0.7)


def test_ties_come_from_a_files_aliases_and_outlast_an_edit():
    data = {"A": [1.0, 3.0], "B": [7.0, 5.0]}
    spec = {"normal": {"mean": 0, "sd": 1}}
    tied = bnx.loads("variables: {A: &same {normal: {mean: 0, sd: 1}}, B: *same}")

    def means(model):
        fitted = bnx.learn(model, data, prior_weight=0).model
        return [bnx.infer(fitted).posteriors[name]["mean"] for name in "AB"]

    assert means({"variables": {"A": spec, "B": spec}}) == pytest.approx([2, 6], abs=1e-3)
    assert means(tied) == means(tied.add(C={"probability": 0.5})) == pytest.approx([4, 4], abs=1e-3)


@pytest.mark.parametrize("build", [dict, bnx.Model])
def test_checks_run_from_a_mapping(build):
    assert [own.status for own in bnx.run_checks(build(MAPPING))] == ["passed"]
    [outcome] = bnx.run_checks(build(MAPPING), [{"expect": {"Rain=yes": 0.5}}])
    assert (outcome.status, outcome.actual) == ("failed", 0.25)


LOOP = {}
LOOP["meta"] = LOOP


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda m: m.replace(Rain={"probability": 2}), r"^<mapping>\['variables'\]\['Rain'\]\['probability'\]: Rain: "),
        (lambda m: m.replace(Rain={"probabilty": 0.1}), "did you mean 'probability'"),
        (lambda m: m.replace(Rain={"probability": None}), r"\['Rain'\]\['probability'\]: .*not None"),
        (lambda m: m.replace(Rain={"probability": float("nan")}), "nan"),
        (lambda m: m.replace(Rain=0.3), "`Rain` must be a mapping"),
        (lambda m: m.replace(Rian={"probability": 0.3}), r"did you mean 'Rain'\? \(`add` adds one"),
        (lambda m: m.replace(Rain=None), "Grass: there is no variable 'Rain'"),
        (lambda m: m.replace(Rain={"when": 'Grass == "wet"'}), "cycle"),
        (lambda m: m.replace(Grass={**WET, "table": {("no",): [1, 0]}}), "nest one mapping"),
        (lambda m: m.replace(Grass={**WET, "table": {1: [1, 0], "1": [1, 0]}}), "'1' is repeated"),
        (lambda m: m.add(Rain={"probability": 0.3}), "already"),
        (lambda m: bnx.Model({"Rain": {}}), "needs `variables`"),
        (lambda m: bnx.Model({}), "needs `variables`"),
        (lambda m: bnx.Model(LOOP), "contains itself"),
        (lambda m: bnx.Model("lawn.yaml"), "Model: `mapping` must be a mapping"),
        (lambda m: bnx.infer("variables:\n  A: {probability: 0.1}"), "`bnx.loads` reads text"),
    ],
)  # fmt: skip
def test_faults(make, message):
    with pytest.raises(bnx.BnxError, match=message):
        make(bnx.Model(MAPPING))
