"""What `max_memory` holds, apart from inference."""

import tracemalloc

import numpy as np
import pytest
from oracle import model

import bnx
from bnx.analysis.sampling import sample_blocks

BUDGET = 2e6
NORMAL = {"normal": {"mean": 0, "sd": 1}}


def chain(length, first=None):
    links = {f"X{at}": {"logistic": f"2 * X{at - 1} - 1"} for at in range(1, length)}
    return model({"X0": first or {"probability": 0.5}, **links})


def peak(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("evidence", [None, {"X99": "yes"}])
def test_cases_are_drawn_within_the_budget(evidence):
    network, sizes = chain(100), []

    def draw():
        blocks = sample_blocks(network, 5000, evidence, max_memory=BUDGET)[1]
        sizes.extend(len(block["X0"]) for block in blocks)

    bnx.sample(network, 1)  # so that imports are not counted
    assert peak(draw) < BUDGET
    assert sum(sizes) == 5000


def test_small_blocks_keep_the_distribution():
    cases = bnx.sample(chain(2), 4000, max_memory=2000)
    after_yes = cases["X1"][cases["X0"] == "yes"]
    assert np.mean(after_yes == "yes") == pytest.approx(1 / (1 + np.exp(-1)), abs=0.04)


def test_evidence_that_cannot_be_adapted_to_within_the_budget_is_refused():
    with pytest.raises(bnx.LimitError, match=r"would need 0\.00482 GB; raise --max-memory"):
        bnx.sample(chain(100, NORMAL), 1, {"X99": "yes"}, max_memory=BUDGET)


def test_bins_are_made_within_the_budget_or_refused():
    network = model({"A": NORMAL, "B": NORMAL, "C": {"normal": {"mean": "A + B", "sd": 1}}})
    whole = bnx.convert(network, "bif", bins=15).text
    assert peak(lambda: bnx.convert(network, "bif", bins=15, max_memory=BUDGET)) < BUDGET
    assert bnx.convert(network, "bif", bins=15, max_memory=BUDGET).text == whole
    with pytest.raises(bnx.LimitError, match=r"--max-memory is 0\.002 GB; lower --bins"):
        bnx.convert(network, "bif", bins=100, max_memory=BUDGET)
