"""Random discrete networks that are hard to sample: rare branches, zeros and several modes."""

import numpy as np
from oracle import RandomNetwork, model

from bnx.inference.sample.discrete.settings import Settings

FORMS = ("table", "noisy_or", "noisy_max", "when", "logistic", "cases")
FORCED = Settings(exact_share=0, clique=4, gate_table=2, chains=32, draws=512)
"""So that even a small network has a cutset and gates."""


def mixed(random):
    """Every form, with zeros, and evidence of every kind."""
    network = RandomNetwork(random, 12, FORMS, 4)
    possible = (e for e in iter(network.random_evidence, None) if network.joint(e[1]).any())
    return network.model, next(possible)[0]


def rare_branches(random):
    """Faults of prior down to 1e-9, each of which alone could explain many findings."""
    faults = {f"R{n}": {"probability": 10 ** random.uniform(-9, -5)} for n in range(3)}
    common = {f"C{n}": {"probability": random.uniform(0.01, 0.2)} for n in range(8)}
    findings = {}
    for number in range(random.integers(6, 12)):
        causes = {name: random.uniform(0.6, 1) for name in faults if random.random() < 0.9}
        causes |= {name: random.uniform(0, 0.15) for name in random.choice(list(common), 4)}
        findings[f"F{number}"] = {
            "noisy_or": {"leak": 10 ** random.uniform(-3, -1), "causes": causes}
        }
    return model(faults | common | findings), dict.fromkeys(list(findings)[1:], "yes")


def fault_tree(random):
    """Gates that share their basic events, some of which are very rare."""
    variables = {f"E{n}": {"probability": 10 ** random.uniform(-9, -1)} for n in range(10)}
    below = list(variables)
    for layer, word, count in (("O", " or ", 6), ("A", " and ", 4)):
        gates = (
            word.join(random.choice(below, random.integers(2, 4), False)) for _ in range(count)
        )
        variables |= {f"{layer}{n}": {"when": text} for n, text in enumerate(gates)}
        below = list(variables)[-count:]
    return model(variables | {"Top": {"when": " or ".join(below)}}), {"Top": "yes"}


def couplings(random):
    """Pairs that are observed to agree or to differ, so strongly that there are distant modes."""
    variables = {f"X{n}": {"probability": random.uniform(0.3, 0.7)} for n in range(12)}
    variables["X0"] = {"probability": 10 ** random.uniform(-9, 0)}
    evidence = {}
    for number in range(24):
        a, b = random.choice(12, 2, replace=False)
        noise, sign = 10 ** random.uniform(-5, -1), "==" if random.random() < 0.85 else "!="
        variables[f"P{number}"] = {"probability": f"{noise} + {1 - 2 * noise} * (X{a} {sign} X{b})"}
        evidence[f"P{number}"] = "yes"
    return model(variables), evidence


KINDS = mixed, rare_branches, fault_tree, couplings


def case(seed):
    return KINDS[seed % len(KINDS)](np.random.default_rng(seed))
