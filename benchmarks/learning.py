"""`bnx learn` beside scikit-learn, as whole processes that read one CSV and save a model.

The data is made up: 30 columns of numbers with six digits, and what is to be predicted.
"""

import json
import shlex
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from measure import BNX, header, row, side_by_side

# isort: split
import numpy as np
import pyarrow
import pyarrow.csv

import bnx

ROWS = 500, 500_000
NAMES = [f"X{n}" for n in range(30)]
ROOTS = {name: {"normal": {"mean": 0, "sd": 1}} for name in NAMES}
SUM = " + ".join(["0", *(f"0 * {name}" for name in NAMES)])
BY_CLASS = {"cases": {"Y": {state: {"normal": {"mean": 0, "sd": 1}} for state in ("no", "yes")}}}

# The model, and scikit-learn's estimator with the numbers that it saves.
TASKS = {
    "Gaussian naive Bayes": (
        {"Y": {"probability": 0.5}} | dict.fromkeys(NAMES, BY_CLASS),
        "from sklearn.naive_bayes import GaussianNB as E; model = E(var_smoothing=0)",
        "np.stack([model.theta_.T, model.var_.T**0.5], -1)",
    ),
    "Linear regression": (
        ROOTS | {"Y": {"normal": {"mean": SUM, "sd": 1}}},
        "from sklearn.linear_model import LinearRegression as E; model = E()",
        "model.coef_",
    ),
    "Logistic regression": (
        ROOTS | {"Y": {"logistic": SUM}},
        "from sklearn.linear_model import LogisticRegression as E; model = E(C=np.inf)",
        "model.coef_",
    ),
}
PEER = """
import numpy as np, pandas as pd
{}
table = pd.read_csv("data.csv")
model.fit(table.drop(columns="Y"), table["Y"])
np.save("theirs.npy", {})
"""


def write_data(task, rows, random):
    x = random.normal(size=(len(NAMES), rows)).round(5)
    score = random.normal(0, 0.2, len(NAMES)) @ x
    y = np.where(score > random.logistic(size=rows), "yes", "no")
    y = (score + random.normal(size=rows)).round(5) if task == "Linear regression" else y
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pyarrow.table(dict(zip(NAMES, x), Y=y)), "data.csv", options)


def largest_difference(task):
    model = bnx.load("fitted.yaml")
    names = NAMES if "Bayes" in task else ["Y"]
    numbers = (item for name in names for item in model[name].form.parameters.items())
    ours = [value for parameter, value in numbers if parameter.term or "Bayes" in task]
    return np.abs(ours - np.load("theirs.npy").ravel()).max()


def main():
    header("Model", "Rows", "bnx (s)", "MB", "scikit-learn (s)", "MB", "ratio", "numbers differ by")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for task, (variables, *peer) in TASKS.items():
            Path("model.json").write_text(json.dumps({"variables": variables}))
            for rows in ROWS:
                write_data(task, rows, np.random.default_rng(rows))
                learn = f"{shlex.quote(BNX)} learn model.json data.csv -o fitted.yaml 2> log"
                commands = ["sh", "-c", f"exec {learn}"], [sys.executable, "-c", PEER.format(*peer)]
                ours, theirs = side_by_side(commands, repeats=3)
                cells = (f"{own[0]:.2f} | {own[1] / 1e6:.0f}" for own in (ours, theirs))
                ratio, difference = ours[0] / theirs[0], largest_difference(task)
                row(task, f"{rows:,}", *cells, f"{ratio:.2f}", f"{difference:.0e}")


if __name__ == "__main__":
    main()
