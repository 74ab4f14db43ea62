"""What is known of a number before any method runs."""

import pytest

import bnx
from bnx.inference import pose
from bnx.inference.rewriting.definitions import Definitions
from bnx.inference.simulation import survey

MODEL = """variables:
  X: {normal: {mean: 0, sd: 1}}
  K: {normal: {mean: 0, sd: 1}}
  N: {poisson: {mean: 2}}
  Y: %s
"""


@pytest.mark.parametrize(
    ("form", "evidence", "has_density", "has_point_mass"),
    [
        ("{gamma: {shape: 2, rate: 1}}", None, True, False),
        ("{poisson: {mean: exp(X)}}", None, False, True),
        ("{equation: X + N}", None, True, False),
        ("{equation: X * N}", None, True, True),
        ("{equation: 'max(X, 0)'}", None, True, True),
        ("{equation: floor(X)}", None, False, True),
        ("{equation: X * K}", "K=2", True, False),
        ("{equation: X * K}", "K=0", True, True),
    ],
)
def test_densities_and_point_masses(form, evidence, has_density, has_point_mass):
    known = Definitions(pose(bnx.loads(MODEL % form), evidence))
    assert ("Y" in known.continuous, "Y" not in known.atomless) == (has_density, has_point_mass)


def test_a_prior_that_needs_no_rewriting_is_surveyed_once(monkeypatch):
    draw, calls = survey.draw_widely, []
    monkeypatch.setattr(
        survey, "draw_widely", lambda *arguments: calls.append(1) or draw(*arguments)
    )
    bnx.infer(bnx.loads(MODEL % "{gamma: {shape: 2, rate: 1}}"), query="Y", method="mte")
    assert len(calls) == 1
