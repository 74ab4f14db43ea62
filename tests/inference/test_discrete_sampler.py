"""`sample` on discrete networks, against enumeration, closed forms and `exact`."""

import math
import tracemalloc

import numpy as np
import pytest
from oracle import RandomNetwork, model
from scipy.special import expit
from scipy.stats import binom
from wide_networks import FORCED, FORMS, case

import bnx
from bnx.inference import pose
from bnx.inference.answer import distance
from bnx.inference.progress import listening
from bnx.inference.sample import discrete
from bnx.inference.sample.discrete.cutset import Cutset
from bnx.inference.sample.discrete.proposal import EXTRA_DIMENSIONS, density, draw, untilted
from bnx.inference.sample.discrete.search import Trial
from bnx.inference.sample.discrete.settings import Meter

pytestmark = pytest.mark.usefixtures("quiet_numpy")


@pytest.fixture
def quiet_numpy():
    with np.errstate(all="ignore"):  # as `methods.solve` has it
        yield


def solve(network, evidence=None, query=None, settings=FORCED, **options):
    return discrete.solve(pose(network, evidence, query, **options), settings).result


def two_kinds(rare, findings, causes=12):
    """Many weak causes together explain the findings, and so does any one rare cause."""
    variables = {f"A{n}": {"probability": 0.05} for n in range(causes)}
    variables |= {f"B{n}": {"probability": rare} for n in range(causes)}
    strengths = {name: 0.1 if name < "B" else 0.95 for name in variables}
    variables |= {
        f"F{n}": {"noisy_or": {"leak": 0.01, "causes": strengths}} for n in range(findings)
    }
    a, b = np.ogrid[: causes + 1, : causes + 1]
    joint = binom.pmf(a, causes, 0.05) * binom.pmf(b, causes, rare)
    joint *= (1 - 0.99 * 0.9**a * 0.05**b) ** findings
    means = [(joint * count).sum() / joint.sum() / causes for count in (a, b)]
    return model(variables), {f"F{n}": "yes" for n in range(findings)}, means, joint.sum()


# In the last two, belief propagation settles on one cut set of a fault tree and hides another.
@pytest.mark.parametrize("seed", [*range(20), 1118, 1130])
def test_the_error_covers_the_truth(seed):
    network, evidence = case(seed)
    found = solve(network, evidence, seed=seed, tolerance=0.01)
    assert distance(bnx.infer(network, evidence, method="exact"), found) < found.error <= 0.01


@pytest.mark.parametrize("seed", range(8))
def test_with_no_query_the_error_covers_log_evidence(seed):
    problem = pose(*case(seed), seed=seed, tolerance=0.01)
    found = discrete.solve(problem.given(problem.evidence), FORCED).result
    truth = bnx.infer(*case(seed), method="exact").log_evidence
    assert abs(found.log_evidence - truth) < found.error <= 0.01


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("clique", [1, 12])
def test_the_proposal_is_a_distribution_and_the_weights_sum_to_the_evidence(seed, clique):
    random = np.random.default_rng(seed)
    network = RandomNetwork(random, 7, FORMS, 4)
    evidence, weights = next(
        e for e in iter(network.random_evidence, None) if e[0] and network.joint(e[1]).any()
    )
    problem = pose(network.model, evidence)
    cutset = Cutset(problem, FORCED._replace(clique=clique), Meter(problem.budget))
    tilts = [random.random((2, size)) for size in cutset.sizes]
    proposal = untilted(cutset, cutset.lookahead(3))
    proposal = proposal._replace(shares=np.array([0.3, 0.7]), tilts=tilts)
    count = math.prod(cutset.sizes)
    every = density(cutset, proposal, np.indices(cutset.sizes).reshape(len(tilts), count))
    is_possible = every.log_target > -np.inf
    assert np.exp(every.log_target).sum() == pytest.approx(network.joint(weights).sum(), rel=1e-12)
    drawn = draw(cutset, proposal, random.random((EXTRA_DIMENSIONS + len(tilts), 20_000)))
    counts = np.bincount(np.ravel(np.ravel_multi_index(drawn.states, cutset.sizes)), None, count)
    expected = np.exp(every.log_proposal[is_possible]) * counts.sum()
    assert expected.min() > 0
    assert (abs(counts[is_possible] - expected) < 5 * np.sqrt(expected) + 3).all()


def test_modes_of_unlike_kinds_are_weighed():
    network, evidence, means, total = two_kinds(1e-12, 20)
    assert 0.2 < 12 * means[1] < 0.8
    found = solve(network, evidence, ["A0=yes", "B0=yes"], tolerance=0.01)
    assert list(found.events.values()) == pytest.approx(means, abs=found.error)
    assert found.log_evidence == pytest.approx(math.log(total), abs=0.05)


def test_a_rare_event_is_found_to_two_percent():
    network, evidence, means, _ = two_kinds(1e-9, 3, causes=10)
    found = bnx.infer(network, evidence, "B0=yes", method="sample")
    assert found.events["B0=yes"] == pytest.approx(means[1], rel=0.02)
    assert found.method == "sample"
    assert 0 < found.error < 1e-9  # it was small enough to sum


def test_a_logistic_of_many_parents_is_never_tabulated():
    slopes = np.random.default_rng(0).normal(0, 0.5, 17)
    variables = {f"X{n}": {"probability": 0.3} for n in range(len(slopes))}
    variables["Y"] = {"logistic": " + ".join(f"{w} * X{n}" for n, w in enumerate(slopes)) + " - 4"}
    states = np.indices([2] * len(slopes), np.int8).reshape(len(slopes), -1)
    joint = np.where(states, 0.3, 0.7).prod(0) * expit(slopes @ states - 4)
    found = solve(model(variables), "Y=yes", tolerance=0.02)
    posteriors = [posterior["yes"] for posterior in found.posteriors.values()]
    assert posteriors == pytest.approx(states @ joint / joint.sum(), abs=found.error)


@pytest.mark.parametrize("evidence", ["Y=yes", None])
def test_a_form_that_is_undefined_where_it_is_reached_is_an_error(evidence):
    variables = {name: {"probability": 0.1} for name in "ABC"}
    variables["Y"] = {"probability": "0.4 * (A + B + C)"}
    with pytest.raises(bnx.BnxError, match=r"Y.*when A=yes, B=yes, C=yes"):
        solve(model(variables), evidence)
    variables["C"] = {"when": "not A"}
    assert solve(model(variables), evidence).error < 0.02


def test_it_repeats_for_a_seed_and_announces_its_error():
    heard = []
    with listening(lambda *news: heard.append(news)):
        first = solve(*case(1), tolerance=0.02)
    assert heard[-1] == ("sample", first.error)
    assert first == solve(*case(1), tolerance=0.02) != solve(*case(1), tolerance=0.02, seed=1)


def test_mass_that_the_draws_would_pass_by_is_counted():
    masses, chances = np.log([0.9, 0.07, 0.03]), np.log([0.99, 1e-2, 1e-7])
    trial = Trial(None, None, [(masses, chances)])
    assert [trial.missed(count, 0) for count in (100, 1e4, 1e9)] == pytest.approx([0.1, 0.03, 0])


def test_a_hopeless_tolerance_is_given_up_and_a_tiny_budget_refused():
    assert solve(*case(1), tolerance=1e-9).error > 1e-9
    with pytest.raises(bnx.LimitError, match="--max-work"):
        solve(*case(1), max_work=1e5)
    with pytest.raises(bnx.LimitError, match="--max-memory"):
        solve(*case(1), max_memory=1e4)


def test_impossible_evidence_gets_no_answer():
    variables = {"A": {"probability": 0.5}, "B": {"probability": 0.5}}
    variables |= {"Same": {"when": "A == B"}, "Other": {"when": "A != B"}}
    with pytest.raises(bnx.LimitError, match="may be impossible"):
        solve(model(variables), "Same=yes,Other=yes", settings=FORCED._replace(clique=0))


def test_it_keeps_within_its_memory():
    network, evidence, *_ = two_kinds(0.3, 30, causes=4)

    def peak(memory):
        tracemalloc.start()
        try:
            solve(network, evidence, "B0", tolerance=0.02, max_memory=memory)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2e9) > 3e6 > peak(3e6)


def test_a_wide_network_is_planned():
    network, evidence, *_ = two_kinds(1e-3, 40, causes=30)
    estimate = bnx.plan(network, evidence, method="sample")
    assert (estimate.method, estimate.steps) == ("sample", 60)
    assert 1e7 < estimate.work < 5e10
