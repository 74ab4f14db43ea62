"""Structure search beside pyAgrum's hill climbing, tabu search and MIIC.

    structure.py FOLDER [--networks alarm,child] [--rows 5000,100000] [--seed 1] [--limit 10]

FOLDER holds BIF files. Each side is a whole process that reads the same CSV, on one thread; bnx
also fits the numbers. All links are scored by `bic` here, which shares no code with either. MIIC
is stopped after `--limit` seconds, which it passes at 100,000 rows; raise that to see its score.
Exits 1 if pyAgrum scores higher, or if at 100,000 rows or more its best is not twice as slow.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BNX, header, row

# isort: split
import numpy as np

import bnx

ALGORITHMS = {
    "hill climbing": "useGreedyHillClimbing",
    "tabu": "useLocalSearchWithTabuList",
    "MIIC": "useMIIC",
}
AGRUM = """
import json, sys, pyagrum
pyagrum.setNumberOfThreads(1)
learner = pyagrum.BNLearner(sys.argv[1])
learner.setNumberOfThreads(1)
getattr(learner, sys.argv[2])()
if sys.argv[2] != "useMIIC":
    learner.useScoreBIC()
    learner.useNoPrior()
links = [[learner.nameFromId(end) for end in arc] for arc in learner.learnDAG().arcs()]
json.dump({"links": links}, sys.stdout)
"""
TIE = 0.01


def draw(network, rows, seed):
    """Each variable's states as 0, 1, ..., in shuffled columns, so that their order is no hint."""
    random, drawn = np.random.default_rng(seed), {}
    for variable in (network.variables[v] for v in network.order):
        edges = variable.form.table.cumsum(-1)[tuple(drawn[p] for p in variable.parents)]
        drawn[variable.name] = (random.random((rows, 1)) * edges[..., -1:] >= edges).sum(-1)
    names = random.permutation(list(drawn)).tolist()
    return {name: np.unique(drawn[name], return_inverse=True)[1] for name in names}


def save(columns, path):
    words = np.array([f"s{code}" for code in range(1 + max(map(np.max, columns.values())))], object)
    rows = zip(*(words[codes] for codes in columns.values()))
    path.write_text("".join(",".join(cells) + "\n" for cells in (columns, *rows)))


def bic(columns, links):
    def n_log_n(names):
        keys = np.zeros(count, np.int64)
        for name in names:
            keys = keys * sizes[name] + columns[name]
        counts = np.unique(keys, return_counts=True)[1]
        return counts @ np.log(counts)

    sizes = {name: int(codes.max()) + 1 for name, codes in columns.items()}
    count, total = len(next(iter(columns.values()))), 0.0
    for child in columns:
        parents = [parent for parent, other in links if other == child]
        free = (sizes[child] - 1) * np.prod([sizes[parent] for parent in parents])
        total += n_log_n([*parents, child]) - n_log_n(parents) - free / 2 * np.log(count)
    return total


def run(command, limit):
    """The links, or None if it was stopped; and processor seconds, which others do not stretch."""

    def set_limit():
        resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))

    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=set_limit)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    if done.returncode > 0:
        sys.exit(done.stderr)
    return None if done.returncode else json.loads(done.stdout)["links"], seconds


def compare(network, name, rows, options, path):
    """Whether bnx met both targets."""
    save(columns := draw(network, rows, options.seed), path)
    truth = bic(columns, [(p, v.name) for v in network.variables for p in v.parents])
    commands = [(BNX, "learn", path, "--format", "json")]
    commands += [(sys.executable, "-c", AGRUM, path, method) for method in ALGORITHMS.values()]
    runs = (run(command, options.limit if "useMIIC" in command else 3600) for command in commands)
    results = [(-np.inf if own is None else bic(columns, own) - truth, t) for own, t in runs]
    own, *others = results
    best = max(others, key=lambda result: (round(result[0], 2), -result[1]))
    fastest = min(seconds for score, seconds in others if score > -np.inf)
    cells = (f"{s:+z,.0f} in {t:.2f} s" if s > -np.inf else f"over {t:.0f} s" for s, t in results)
    row(name, f"{rows:,}", *cells, f"{best[1] / own[1]:.1f}x", f"{fastest / own[1]:.1f}x")
    return own[0] >= best[0] - TIE and (rows < 100_000 or best[1] >= 2 * own[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--networks", default="child,insurance,alarm,hailfinder,hepar2")
    parser.add_argument("--rows", default="5000,100000")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--limit", type=int, default=10)
    options, met = parser.parse_args(), []
    print("BIC, less that of the true links, and seconds")
    header("Network", "Rows", "bnx", *ALGORITHMS, "Speed against the best", "Against the fastest")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.networks.split(","):
            network = bnx.load(options.folder / f"{name}.bif")
            for rows in map(int, options.rows.split(",")):
                met.append(compare(network, name, rows, options, Path(folder, "cases.csv")))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
