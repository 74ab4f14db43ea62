"""Joint draws of discrete variables, exact and by the sampler, against enumeration."""

import numpy as np
import pytest
from oracle import RandomNetwork, model, random_rows
from wide_networks import FORCED, FORMS

import bnx
from bnx.inference import pose
from bnx.inference.exact.draws import draws
from bnx.inference.exact.job import Extras
from bnx.inference.sample import discrete
from bnx.tensor.drawing import Drawing
from bnx.tensor.factor import FactorGraph, scaled
from bnx.tensor.plan import Budget, OverBudgetError

COUNT = 20_000
WAYS = {
    "exact": lambda problem, random: draws(problem, Extras(), random),
    "sampled": lambda problem, random: discrete.draws(problem, random, FORCED),
}


def follows(columns, joint):
    counts, expected = np.zeros(joint.shape), len(columns[0]) * joint / joint.sum()
    np.add.at(counts, tuple(columns), 1)
    return (abs(counts - expected) <= 5 * np.sqrt(expected) + 3 * (joint > 0)).all()


def everything(network, evidence):
    return pose(network, evidence, list(network.names))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", range(10))
def test_draws_follow_the_joint(way, seed):
    random = np.random.default_rng(seed)
    network = RandomNetwork(random, 8, FORMS, 4)
    evidence, weights = next(
        e for e in iter(network.random_evidence, None) if network.joint(e[1]).any()
    )
    take = WAYS[way](everything(network.model, evidence), random)
    blocks = take(7), take(COUNT)
    order = map(network.model.number.__getitem__, network.states)
    columns = [np.concatenate([block[variable] for block in blocks]) for variable in order]
    assert len(columns[0]) == COUNT + 7
    assert follows(columns, network.joint(weights))


@pytest.mark.parametrize("way", WAYS)
def test_a_mode_of_tiny_prior_is_drawn_where_the_evidence_favours_it(way):
    causes = {"Rare": {"probability": 1e-9}, "A": {"probability": 0.1}, "B": {"probability": 0.1}}
    gate = {"noisy_or": {"leak": 0.01, "causes": {"Rare": 0.9, "A": 0.1, "B": 0.1}}}
    findings = {f"F{n}": gate for n in range(11)}
    problem = everything(model(causes | findings), dict.fromkeys(findings, "yes"))
    rare, a, b = np.indices((2, 2, 2))
    joint = np.where(rare, 1e-9, 1) * (1 / 9) ** (a + b)
    joint *= (1 - 0.99 * 0.1**rare * 0.9 ** (a + b)) ** len(findings)
    assert 0.5 < joint[1].sum() / joint.sum() < 0.9
    states = WAYS[way](problem, np.random.default_rng(0))(COUNT)
    assert follows([states[variable] for variable in range(3)], joint)


def test_evidence_too_unlikely_for_a_double():
    readings = {f"R{n}": {"probability": f"1e-200 * (1 + {n % 2} * A)"} for n in range(4)}
    network = model({"A": {"probability": 0.5}, "B": {"when": "not A"}, **readings})
    cases = bnx.sample(network, COUNT, dict.fromkeys(readings, "yes"))
    columns = [(cases[name] == "yes").astype(int) for name in "AB"]
    assert follows(columns, np.array([[0, 1], [4, 0]]))


def test_a_wide_gate_is_not_expanded():
    causes = {f"C{n}": {"probability": 0.01} for n in range(200)}
    network = model(causes | {"Any": {"noisy_or": {"causes": dict.fromkeys(causes, 1)}}})
    cases = bnx.sample(network, 5000, "Any=yes")
    present = sum((cases[name] == "yes").astype(int) for name in causes)
    assert present.min() == 1
    assert present.mean() == pytest.approx(2 / (1 - 0.99**200), abs=0.08)


def test_a_number_is_drawn_as_a_place_on_its_axis():
    network = model(
        {
            "A": {"probability": 0.3},
            "X": {"normal": {"mean": "A", "sd": 1}},
            "Below": {"when": "X > 0.5"},
        }
    )
    weights = np.array([[3.0, 1, 0], [1, 2, 5]])
    with np.errstate(divide="ignore"):
        extras = Extras({1: np.array([-1.0, 0, 1])}, (), [scaled((0, 1), 1, np.log(weights))])
    states = draws(everything(network, None), extras, np.random.default_rng(0))(COUNT)
    assert follows([states[0], states[1]], weights * [[0.7], [0.3]])
    assert (states[2] == (states[1] == 2)).all()


@pytest.mark.parametrize("memory", [2e9, 1e5])
def test_a_step_that_sums_many_entries(memory):
    random = np.random.default_rng(0)
    graph, joint = FactorGraph([5, 50, 3], {}), np.ones((5, 50, 3))
    for axes, shape in (((0, 1), (5, 50, 1)), ((1, 2), (1, 50, 3)), ((0, 2), (5, 1, 3))):
        rows = random_rows(random, *(size for size in shape if size > 1))
        graph.add(axes, rows)
        joint = joint * rows.reshape(shape)
    states = Drawing(graph, Budget(memory)).draw(range(3), COUNT // 4, random)
    assert follows(list(states.values()), joint)


def test_a_network_too_wide_to_hold_is_drawn_by_the_sampler():
    causes = {f"C{n}": {"probability": 0.1} for n in range(20)}
    gate = {"noisy_or": {"leak": 0.5, "causes": dict.fromkeys(causes, 0.1)}}
    findings = {f"F{n}": gate for n in range(20)}
    network, evidence = model(causes | findings), dict.fromkeys(findings, "yes")
    with pytest.raises(OverBudgetError):
        draws(pose(network, evidence, max_memory=1e7), Extras(), np.random.default_rng(0))
    cases = bnx.sample(network, 3000, evidence, max_memory=1e7, tolerance=0.02)
    counts = np.arange(21)
    ways = np.cumprod(np.append(1, (21 - counts[1:]) / counts[1:]))
    present = sum((cases[name] == "yes").astype(int) for name in causes)
    assert follows([present], ways / 9.0**counts * (1 - 0.5 * 0.9**counts) ** 20)


@pytest.mark.parametrize(("evidence", "prior"), [("Y=yes", 1e-9), (None, 0.1)])
def test_an_undefined_form_is_an_error_before_any_case(evidence, prior):
    network = model({"A": {"probability": prior}, "Y": {"probability": "0.5 + A"}})
    with pytest.raises(bnx.BnxError, match="when A=yes"):
        bnx.sample(network, 1, evidence)
