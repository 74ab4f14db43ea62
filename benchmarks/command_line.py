"""Start-up beside importing the libraries, and `expand-cpt` beside NumPy's `savetxt`."""

import sys
import tempfile
from pathlib import Path

from measure import BNX, header, row, seconds, side_by_side

# isort: split
import numpy as np

import bnx
from bnx.bundled import examples


def ten_parents(random):
    lines = ["variables:"]
    causes = []
    for number in range(10):
        lines.append(f"  D{number}: {{states: [none, low, mid, high], table: [.7, .15, .1, .05]}}")
        low, mid, high = np.sort(random.uniform(0.01, 0.9, 3)).round(3)
        causes.append(f"D{number}: {{low: {low}, mid: {mid}, high: {high}}}")
    lines.append(f"  X: {{noisy_or: {{leak: 0.01, causes: {{{', '.join(causes)}}}}}}}")
    return "\n".join(lines)


def main():
    (ours, _), (imports, _) = side_by_side(
        [
            [BNX, "infer", examples()["sprinkler"], "-e", "Grass=wet"],
            [sys.executable, "-c", "import numpy, click, yaml, jsonschema"],
        ],
        repeats=61,
    )
    header("Small query (ms)", "importing the libraries (ms)", "ratio")
    row(f"{ours * 1e3:.0f}", f"{imports * 1e3:.0f}", f"{ours / imports:.2f}")

    with tempfile.TemporaryDirectory() as folder:
        model, table = Path(folder, "model.yaml"), Path(folder, "table.csv")
        model.write_text(ten_parents(np.random.default_rng()))
        [(ours, memory)] = side_by_side([[BNX, "expand-cpt", model, "X", "-o", table]])
        rows = np.concatenate([rows for _, rows in bnx.expand_cpt(bnx.load(model))["X"].blocks()])
        theirs = min(seconds(np.savetxt, table, rows, delimiter=",") for _ in range(3))
    header("expand-cpt, whole process (s)", "peak memory (MB)", "savetxt alone (s)", "ratio")
    row(f"{ours:.2f}", f"{memory / 1e6:.0f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
