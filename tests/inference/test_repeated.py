import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import RandomNetwork, model

import bnx
from bnx.bundled import examples

FORMS = "table", "noisy_or", "noisy_max", "when", "logistic", "cases"


def outcome(function, *arguments, **options):
    try:
        return function(*arguments, **options).to_dict()
    except bnx.BnxError as error:
        return {"refusal": str(error)}


def flat(value, path=()):
    if not isinstance(value, dict):
        return {path: value}
    return {k: v for key, own in value.items() for k, v in flat(own, (*path, key)).items()}


def same_as_infer(network, cases, query=None, observed=None, **options):
    compiled = bnx.compile(network, query, observed=observed, **options)
    for case in cases:
        found, expected = (
            outcome(compiled, case),
            outcome(bnx.infer, network, case, query, **options),
        )
        assert list(flat(found)) == list(flat(expected))
        assert flat(found) == pytest.approx(flat(expected), abs=1e-11)


@pytest.mark.parametrize("seed", range(18))
def test_a_compiled_query_gives_what_infer_gives(seed):
    network = RandomNetwork(np.random.default_rng(seed), 9, FORMS[: 1 + seed % 6])
    cases = [None, *(network.random_evidence()[0] for _ in range(8))]
    cases += [f"V1={network.states['V1'][0]}", ["V1!=no", "V1!=yes"], {"V1": "?!"}, {"W": "no"}]
    same_as_infer(network.model, cases)
    same_as_infer(network.model, cases, ["V2", "V5!=no", 'V1 == "no" or V7 == "no"'], "V[0-6]")
    same_as_infer(network.model, cases, do={"V3": network.states["V3"][0]})


@pytest.mark.parametrize("query", [None, "Subsidy", ["Buy=yes", "mean(Crop)"]])
def test_numbers(query):
    cases = [{"Price": 9, "Crop": 4.5}, {"Price": 12}, {"Price": ">9", "Crop": 4}, {"Buy": "no"}]
    same_as_infer(bnx.load(examples()["crop"]), cases, query)


def test_it_plans_once_and_threads_share_it(monkeypatch):
    network = RandomNetwork(np.random.default_rng(1), 12)
    columns = bnx.sample(network.model, 400)
    cases = [
        {name: str(columns[name][row]) for name in list(columns)[row % 3 :: 3]}
        for row in range(400)
    ]
    compiled = bnx.compile(network.model)
    monkeypatch.setattr("bnx.inference.methods.solve", None)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compiled, cases * 3)) == list(map(compiled, cases)) * 3


def test_a_small_job_loads_no_compiler():
    script = (
        f"import sys, bnx; m = bnx.load({str(examples()['sprinkler'])!r}); bnx.infer(m); "
        "list(bnx.infer_cases(m, [{'Grass': 'wet'}] * 50)); bnx.compile(m)({'Grass': 'wet'}); "
        "sys.exit('llvmlite' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def every_way(network, evidence, query):
    yield bnx.infer(network, evidence, query).posteriors
    yield bnx.compile(network, query)(evidence).posteriors
    yield next(bnx.infer_cases(network, [evidence], query=query))["posteriors"]


@pytest.mark.parametrize("likelihood", [0.9, 0.1])
def test_only_what_is_impossible_has_probability_zero(likelihood):
    rows = {"a": [1 - likelihood, likelihood], "b": [0.999, 0.001], "c": [1, 0]}
    signs = {
        f"S{n}": {"states": ["no", "yes"], "parents": ["X"], "table": rows} for n in range(200)
    }
    network = model({"X": {"states": list("abc"), "table": [0.3, 0.3, 0.4]}} | signs)
    for posteriors in every_way(network, dict.fromkeys(signs, "yes"), "X"):
        assert posteriors["X"] == {"a": 1, "b": sys.float_info.min, "c": 0}


def test_nor_does_a_long_run_of_rare_steps():
    steps = {
        f"S{n}": {
            "states": ["no", "yes"],
            "parents": [f"S{n - 1}"],
            "table": {"no": [1, 0], "yes": [1, 1e-30]},
        }
        for n in range(1, 15)
    }
    last = {"Y": {"noisy_or": {"causes": {"S14": 1e-30}}}}
    network = model({"S0": {"probability": 0.5}} | steps | last)
    for posteriors in every_way(network, {}, None):
        assert posteriors["S10"]["yes"] == pytest.approx(0.5e-300, rel=1e-12, abs=0)
        assert all(0 < posteriors[name]["yes"] < 1e-307 for name in ("S11", "S14", "Y"))


def test_nor_a_steep_logistic_under_cases():
    branches = {"yes": {"logistic": -1000}, "no": {"logistic": -900}}
    network = model({"A": {"probability": 0.5}, "B": {"cases": {"A": branches}}})
    for posteriors in every_way(network, {"B": "yes"}, "A"):
        assert posteriors["A"]["yes"] == pytest.approx(np.exp(-100), rel=1e-10, abs=0)


def test_nor_a_far_reading():
    means = {"yes": {"normal": {"mean": 100, "sd": 1}}, "no": {"normal": {"mean": 0, "sd": 1}}}
    pairs = [
        {f"A{n}": {"probability": 0.5}, f"X{n}": {"cases": {f"A{n}": means}}} for n in range(30)
    ]
    network = model({name: spec for pair in pairs for name, spec in pair.items()})
    for posteriors in every_way(network, {f"X{n}": 0 for n in range(30)}, "A*"):
        assert {own["yes"] for own in posteriors.values()} == {sys.float_info.min}


@pytest.mark.parametrize("equation", ["2 * X", "1 / X", "log(X - 1)"])
def test_equations_of_observed_numbers(equation):
    network = model(
        {"X": {"normal": {"mean": 2, "sd": 1}}, "Y": {"equation": equation}, "B": {"logistic": "Y"}}
    )
    same_as_infer(network, [{"X": 2}, {"X": 2, "Y": -5}, {"X": 0}], "B")
    [answer] = bnx.infer_cases(network, [{"X": 4}], {"Y": "<0.1"}, "B")
    assert "impossible" in answer["problem"]


def test_a_likelihood_wider_than_a_double():
    evidence = {"A": {"likelihood": {"yes": 1e200, "no": 1e-200}}}
    for posteriors in every_way(model({"A": {"probability": 0.3}}), evidence, "A"):
        assert posteriors["A"]["no"] == sys.float_info.min
    for posteriors in every_way(model({"A": {"probability": 0}}), evidence, "A"):
        assert posteriors["A"]["no"] == 1


@pytest.mark.parametrize("memory", [1e3, 1e4, 1e5])
def test_a_small_budget_changes_nothing(memory):
    links = {f"X{n}": {"logistic": f"2 * X{n - 1} - 1"} for n in range(1, 30)}
    network = model({"X0": {"probability": 0.5}} | links)
    [answer] = bnx.infer_cases(network, [{"X3": "yes"}], query="X0", max_memory=memory)
    assert answer["posteriors"]["X0"] == pytest.approx(
        bnx.infer(network, "X3=yes").posteriors["X0"]
    )
    assert bnx.most_probable(network, "X29=yes", "X29", max_memory=memory).probability == 1


def test_it_pickles_after_any_use_and_keeps_its_interventions():
    compiled = bnx.compile(bnx.load(examples()["sprinkler"]), do=iter(["Grass=wet"]))
    answers = [compiled("Cloudy=yes") for _ in range(300)]
    assert pickle.loads(pickle.dumps(compiled))("Cloudy=yes") == answers[-1]


def test_a_case_has_the_same_digits_among_others():
    random, states = np.random.default_rng(0), [f"s{n}" for n in range(12)]
    tables = random.dirichlet([1] * 12, (400, 12)).tolist()
    signs = {
        f"S{n}": {"states": states, "parents": ["A"], "table": dict(zip(states, rows))}
        for n, rows in enumerate(tables)
    }
    network = model({"A": {"states": states, "table": tables[0][0]}} | signs)
    cases = [
        {name: str(random.choice(states)) for name in list(signs)[:n]} for n in (1, 2, 3, 400, 399)
    ]
    together = list(bnx.infer_cases(network, cases, query="A!=s0"))
    assert [next(bnx.infer_cases(network, [case], query="A!=s0")) for case in cases] == together
