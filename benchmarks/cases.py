"""Many cases with 20% of cells missing: beside compiled-knowledge, and file to file beside pyAgrum.

compiled-knowledge needs Python 3.12; on 3.11 only the other tables are printed.
"""

import argparse
import csv
import ctypes
import statistics
import sys
import tempfile
from pathlib import Path

from measure import BNX, header, process, row, seconds

# isort: split
import numpy as np

import bnx
from bnx.inference import pose
from bnx.inference.batch_query import BatchQuery

NETWORKS = ["alarm", "hepar2", "win95pts", "andes", "pathfinder"]

AGRUM_LOOP = """
import csv, sys, pyagrum
pyagrum.setNumberOfThreads(1)
network = pyagrum.loadBN(sys.argv[1])
inference = getattr(pyagrum, sys.argv[3])(network)
inference.setNumberOfThreads(1)
writer, names = csv.writer(sys.stdout), sorted(network.names())
for case in csv.DictReader(open(sys.argv[2])):
    inference.setEvidence({name: state for name, state in case.items() if state})
    writer.writerow([p for name in names for p in inference.posterior(name).tolist()])
"""


def random_cases(model, count, random):
    """The place of each state, or -1 where it is missing; no two rows are alike."""
    columns = bnx.sample(model, count, seed=int(random.integers(1 << 30)))
    states = np.array([(columns[v.name][:, None] == v.states).argmax(1) for v in model.variables]).T
    return random.permutation(
        np.unique(np.where(random.random(states.shape) < 0.2, -1, states), axis=0)
    )


def write_cases(path, model, cases, repeats=1):
    labels = [np.array([*variable.states, ""], object) for variable in model.variables]
    text = "".join(
        ",".join(cells) + "\n" for cells in zip(*(own[c] for own, c in zip(labels, cases.T)))
    )
    with open(path, "w") as file:
        csv.writer(file).writerow(model.names)
        file.writelines([text] * repeats)


def engine_rate(model, cases):
    query = BatchQuery(pose(model), range(len(model.sizes)), ())
    tables = [np.c_[np.eye(size), np.ones(size)] for size in model.sizes]

    def answer(codes):
        block = query.block(codes.shape[1])
        for variable, table in enumerate(tables):
            query.observe(block, variable, table, codes[variable])
        return query.answer(block, {}).states

    columns = np.ascontiguousarray(cases.T)
    blocks = [columns[:, at : at + query.width] for at in range(0, len(cases), query.width)]
    first = np.hstack([answer(block) for block in blocks[:3]])[
        :, 0
    ]  # which also loads the native code
    return len(cases) / seconds(lambda: [answer(block).size for block in blocks]), first


def compiled_rates(model, cases, expected, with_llvm):
    """Cases a second for `MarginalsProgram`, and for its LLVM program fed in bulk."""
    from ck.circuit_compiler import NamedCircuitCompiler
    from ck.pgm import PGM
    from ck.pgm_circuit.marginals_program import MarginalsProgram
    from ck.pgm_circuit.support.compile_circuit import compile_results
    from ck.pgm_compiler import NamedPGMCompiler

    pgm = PGM()
    rvs = [pgm.new_rv(variable.name, variable.states) for variable in model.variables]
    for rv, variable, parents in zip(rvs, model.variables, model.parents):
        table = np.moveaxis(variable.form.table, -1, 0)
        pgm.new_factor(rv, *(rvs[p] for p in parents)).set_dense().set_flat(*table.ravel().tolist())
    circuit = NamedPGMCompiler.FE_MIN_WEIGHTED_FILL.compiler(pgm)
    program = MarginalsProgram(circuit)

    def answer(case):
        program.set_condition(*(rv[state] for rv, state in zip(rvs, case) if state >= 0))
        program.compute()
        return program.result_marginals

    np.testing.assert_allclose(np.concatenate(answer(cases[0].tolist())), expected, atol=1e-9)
    some = cases[:500].tolist()
    plain = len(some) / seconds(lambda: [answer(case) for case in some])
    if not with_llvm:
        return plain, np.nan
    top = circuit.circuit_top
    indicators = top.circuit.vars[: circuit.number_of_indicators]
    results = [*top.circuit.partial_derivatives(top, indicators, self_multiply=True), top]
    raw = compile_results(circuit, results, True, NamedCircuitCompiler.LLVM_STACK.compiler)
    inputs = np.hstack(
        [
            np.r_[np.eye(size), np.ones((1, size))][c]
            for size, c in zip(model.sizes, cases[:20_000].T)
        ]
    )
    inputs = np.ascontiguousarray(inputs[:, list(raw.var_indices)])
    outputs, scratch = (
        np.empty((len(inputs), raw.number_of_results)),
        np.empty(raw.number_of_tmps + 1),
    )

    def bulk():
        function = ctypes.cast(raw.function, ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3))
        starts = (
            range(a.ctypes.data, a.ctypes.data + a.nbytes, a.strides[0]) for a in (inputs, outputs)
        )
        for source, target in zip(*starts):
            function(source, scratch.ctypes.data, target)
        return outputs[:, :-1] / outputs[:, -1:]

    np.testing.assert_allclose(bulk()[0], expected, atol=1e-9)
    return plain, len(inputs) / seconds(bulk)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.bif for each network")
    parser.add_argument("--tables", nargs="*", default=["engine", "files", "memory"])
    options = parser.parse_args()
    random = np.random.default_rng()
    paths = {name: options.folder / f"{name}.bif" for name in NETWORKS}
    models = {name: bnx.load(path) for name, path in paths.items()}
    cases = {
        n: random_cases(m, 20_000 if n == "andes" else 100_000, random) for n, m in models.items()
    }

    if "engine" in options.tables and sys.version_info >= (3, 12):
        header("Cases a second", "bnx", "MarginalsProgram", "ratio", "through LLVM", "ratio")
        ratios = []
        for name, model in models.items():
            ours, expected = engine_rate(model, cases[name])
            plain, llvm = compiled_rates(model, cases[name], expected, with_llvm=name != "andes")
            ratios.append((ours / plain, ours / llvm))
            row(
                name,
                f"{ours:,.0f}",
                f"{plain:,.0f}",
                f"{ours / plain:.1f}x",
                *([f"{llvm:,.0f}", f"{ours / llvm:.2f}x"] if llvm > 0 else ["not run", ""]),
            )
        plain, llvm = (statistics.geometric_mean(x for x in own if x > 0) for own in zip(*ratios))
        row("geometric mean", "", "", f"{plain:.1f}x", "", f"{llvm:.2f}x")

    with tempfile.TemporaryDirectory() as folder:
        file, few = Path(folder, "cases.csv"), Path(folder, "few.csv")
        if "files" in options.tables:
            header("File to file, cases a second", "bnx", "pyAgrum loop", "ratio")
            for name, model in models.items():
                write_cases(file, model, cases[name])
                write_cases(few, model, cases[name][:400])
                ours = len(cases[name]) / process(BNX, "infer", paths[name], "--cases", file)[0]
                engines = ("LazyPropagation", "ShaferShenoyInference")
                theirs = 400 / min(
                    process(sys.executable, "-c", AGRUM_LOOP, paths[name], few, e)[0]
                    for e in engines
                )
                row(name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.0f}x")
        if "memory" in options.tables:
            header("Rows of alarm", "seconds", "peak memory (MB)")
            for repeats in (10, 100):
                write_cases(file, models["alarm"], cases["alarm"], repeats)
                time, memory = process(
                    BNX, "infer", paths["alarm"], "--cases", file, "-q", "HYPOVOLEMIA"
                )
                row(f"{repeats * len(cases['alarm']):,}", f"{time:.0f}", f"{memory / 1e6:.0f}")


if __name__ == "__main__":
    main()
