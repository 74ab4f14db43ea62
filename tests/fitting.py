"""For tests of learning. In a model's text, each <truth|start> is one number that is fitted."""

import re

import numpy as np
import pytest

import bnx

NUMBER = re.compile(r"<([-+0-9.e]+)\|([-+0-9.e]+)>")


def drawn(text, count, seed=0):
    truth = NUMBER.sub(r"\1", text)
    return dict(bnx.sample(bnx.loads(truth), count, seed=seed))


def fitted(text, columns, start=r"\2", **options):
    """What was learned, and the fitted numbers in the order of the text."""
    learned = bnx.learn(bnx.loads(NUMBER.sub(start, text)), columns, **options)
    pieces = (re.escape(piece.removesuffix("+ ")) for piece in NUMBER.split(text)[::3])
    found = re.fullmatch(r"((?:[-+] ?)*[0-9.]+(?:e[-+][0-9]+)?)".join(pieces), learned.text)
    return learned, np.array(
        [float(own.replace(" ", "").replace("+-", "-")) for own in found.groups()]
    )


def blanked(column, where):
    return (
        np.where(where, np.nan, column)
        if column.dtype.kind in "fi"
        else np.where(where, "", column)
    )


def assert_maximum(log_likelihood, learned, numbers, within=0.003):
    """Newton's step from the numbers, on this independent likelihood, is under so many standard errors."""

    def at(step):
        return log_likelihood(*(numbers + step))

    centre = at(0)
    assert learned.log_likelihood[1] == pytest.approx(centre, abs=10 * within)
    steps = np.diag(1e-3 * np.maximum(np.abs(numbers), 0.1))
    up, down = (np.array([at(sign * step) for step in steps]) for sign in (1, -1))
    curvature = np.diag(2 * centre - up - down)
    for i, j in zip(*np.triu_indices(len(steps), 1)):
        both = 2 * centre - at(steps[i] + steps[j]) - at(-steps[i] - steps[j])
        curvature[i, j] = curvature[j, i] = (both - curvature[i, i] - curvature[j, j]) / 2
    slope = (up - down) / 2
    assert 0 <= slope @ np.linalg.solve(curvature, slope) < within**2
