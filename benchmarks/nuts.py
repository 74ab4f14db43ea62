"""Five posteriors from made-up data, beside NumPyro's NUTS. Both sides are whole processes."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import BNX, header, row

# isort: split
import numpy as np

LEVELS = (0.05, 0.5, 0.95)
BATCHES = 16


def normal(mean, sd):
    return {"normal": {"mean": mean, "sd": sd}}


def line(coefficients):
    return " + ".join(f"{c} * W{at}" for at, c in enumerate(coefficients))


def regression(random):
    x = random.normal(size=(100, 10)).round(2)
    y = (x @ random.normal(size=10) + random.normal(0, 0.5, 100)).round(2)
    variables = {f"W{at}": normal(0, 10) for at in range(10)}
    variables["S"] = {"lognormal": {"mu": 0, "sigma": 1}}
    variables |= {f"Y{at}": normal(line(own), "S") for at, own in enumerate(x)}

    def model(sample, laws):
        w = sample("W", laws.Normal(0, 10).expand([10]))
        sample("Y", laws.Normal(x @ w, sample("S", laws.LogNormal(0, 1))), obs=y)
        return w[0]

    return variables, y, "W0", model


def logistic(random):
    x = random.normal(size=(100, 6)).round(2)
    y = random.logistic(x @ random.normal(size=6)) > 0
    variables = {f"W{at}": normal(0, 2.5) for at in range(6)}
    variables |= {f"Y{at}": {"logistic": line(own)} for at, own in enumerate(x)}

    def model(sample, laws):
        w = sample("W", laws.Normal(0, 2.5).expand([6]))
        sample("Y", laws.BernoulliLogits(x @ w), obs=y)
        return w[0]

    return variables, np.where(y, "yes", "no"), "W0", model


def hierarchical(random):
    sds = random.uniform(8, 18, 12).round()
    y = random.normal(random.normal(5, 6, 12), sds).round(1)
    variables = {"Mu": normal(0, 10), "Tau": {"exponential": {"rate": 0.2}}}
    for at, sd in enumerate(sds):
        variables |= {f"T{at}": normal("Mu", "Tau"), f"Y{at}": normal(f"T{at}", sd)}

    def model(sample, laws):
        mu, tau = sample("Mu", laws.Normal(0, 10)), sample("Tau", laws.Exponential(0.2))
        sample("Y", laws.Normal(mu + tau * sample("Z", laws.Normal().expand([12])), sds), obs=y)
        return tau

    return variables, y, "Tau", model


def mixture(random):
    centres = np.array([-4.0, 0, 4])
    y = random.normal(random.choice(centres, 60) + 0.5).round(2)
    variables = {f"M{at}": normal(centre, 1) for at, centre in enumerate(centres)}
    variables["S"] = {"lognormal": {"mu": 0, "sigma": 0.5}}
    parts = [{"weight": "1/3", **normal(f"M{at}", "S")} for at in range(3)]
    variables |= {f"Y{at}": {"mixture": parts} for at in range(60)}

    def model(sample, laws):
        means, sd = sample("M", laws.Normal(centres, 1)), sample("S", laws.LogNormal(0, 0.5))
        choice = laws.Categorical(np.full(3, 1 / 3))
        sample("Y", laws.MixtureSameFamily(choice, laws.Normal(means, sd)), obs=y)
        return means[1]

    return variables, y, "M1", model


def state_space(random):
    y = random.normal(random.normal(0, 0.5, 100).cumsum()).round(2)
    variables = {name: {"lognormal": {"mu": 0, "sigma": 1}} for name in "QR"}
    for at in range(100):
        variables[f"X{at}"] = normal(f"X{at - 1}" if at else 0, "Q")
        variables[f"Y{at}"] = normal(f"X{at}", "R")

    def model(sample, laws):
        q, r = (sample(name, laws.LogNormal(0, 1)) for name in "QR")
        x = sample("X", laws.GaussianRandomWalk(q, 100))
        sample("Y", laws.Normal(x, r), obs=y)
        return x[-1]

    return variables, y, "X99", model


POSTERIORS = {
    each.__name__: each for each in (regression, logistic, hierarchical, mixture, state_space)
}


def numbers(draws):
    return np.array([draws.mean(), draws.std(), *np.quantile(draws, LEVELS)])


def run_nuts(name, seed, draws):
    """Prints the five numbers, and four standard errors of the worst by batch means, in sds."""
    import jax
    import numpyro

    model = POSTERIORS[name](np.random.default_rng(seed))[3]

    def traced():
        numpyro.deterministic("query", model(numpyro.sample, numpyro.distributions))

    chain = numpyro.infer.MCMC(
        numpyro.infer.NUTS(traced), num_warmup=1000, num_samples=draws, progress_bar=False
    )
    chain.run(jax.random.PRNGKey(seed))
    found = np.array(chain.get_samples()["query"], float)
    batches = np.array([numbers(own) for own in np.array_split(found, BATCHES)])
    error = 4 * batches.std(0, ddof=1).max() / BATCHES**0.5 / found.std()
    print(json.dumps([numbers(found).tolist(), error]))


def timed(*command):
    """Its wall seconds, and the JSON that it prints."""
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return time.perf_counter() - start, json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=100_000)
    parser.add_argument("--python", default=sys.executable, help="one that has NumPyro")
    parser.add_argument("--nuts", choices=POSTERIORS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.nuts:
        run_nuts(options.nuts, options.seed, options.draws)
        return
    header(
        "Posterior",
        "method",
        "bnx (s)",
        "its error",
        "NUTS (s)",
        "its error",
        "time",
        "error",
        "gap",
    )
    with tempfile.TemporaryDirectory() as folder:
        path, evidence = Path(folder, "model.yaml"), Path(folder, "evidence.json")
        for name, posterior in POSTERIORS.items():
            variables, y, query, _ = posterior(np.random.default_rng(options.seed))
            path.write_text(json.dumps({"variables": variables}))
            evidence.write_text(json.dumps({f"Y{at}": str(own) for at, own in enumerate(y)}))
            ours, answer = timed(
                BNX, "infer", path, "-e", evidence, "-q", query, "--format", "json"
            )
            shared = "--seed", options.seed, "--draws", options.draws
            theirs, (sampled, error) = timed(options.python, __file__, "--nuts", name, *shared)
            own = answer["posteriors"][query]
            gap = (
                np.abs(
                    np.array([own["mean"], own["sd"], *own["quantiles"].values()]) - sampled
                ).max()
                / own["sd"]
            )
            sides = f"{ours:.1f}", f"{answer['error']:.1e}", f"{theirs:.1f}", f"{error:.1e}"
            ratios = f"{theirs / ours:.1f}x", f"{error / answer['error']:.2g}x"
            row(name.replace("_", " "), answer["method"], *sides, *ratios, f"{gap:.1e}")


if __name__ == "__main__":
    main()
