"""Where an answer is wrong beyond its stated error. Each function yields one line for each miss."""

import numpy as np

MOMENTS = {"mean": 1, "sd": 2}
STANDARD_ERRORS = 5
LEAST_EFFECTIVE_SIZE = 200
# The tail index above which a sample's standard error for the moment can be trusted.
RELIABLE = {"mean": 2.9, "sd": 6}


def error_unit(posterior):
    """What `error` is measured in, as the manual defines it."""
    quantiles = posterior["quantiles"]
    width = (quantiles["0.95"] - quantiles["0.05"]) / 3.29
    return (width if posterior.get("sd") is None else posterior["sd"]) or 1.0


def _reach(posterior, error, rounding):
    size = 1 + abs(posterior["quantiles"]["0.5"])
    return (error + rounding) * error_unit(posterior) + rounding * size


def against_tails(answer, tails):
    for name, posterior in answer.posteriors.items():
        for key in sorted(MOMENTS.keys() & posterior.keys()):
            exists = tails[name].exists(MOMENTS[key])
            if exists is not None and exists == (posterior[key] is None):
                truth = "exists" if exists else "does not exist"
                yield f"{key}({name}) is {posterior[key]}, but it {truth}"
            elif not np.isfinite(posterior[key] or 0):
                yield f"{key}({name}) is {posterior[key]}"


def against_closed_forms(answer, laws, rounding):
    """Unlike a sample, these test a heavy tail's moments, and to every digit."""
    for name, law in laws.items():
        posterior = answer.posteriors[name]
        pairs = {
            f"the {p} quantile": (x, law.ppf(float(p))) for p, x in posterior["quantiles"].items()
        }
        pairs |= {
            "the mean": (posterior.get("mean"), law.mean()),
            "the sd": (posterior.get("sd"), law.std()),
        }
        reach = _reach(posterior, answer.error, rounding)
        for what, (claimed, true) in pairs.items():
            if claimed is not None and np.isfinite(true) and not abs(claimed - true) <= reach:
                yield f"{what} of {name} is {claimed}, not {true}, with {reach:.1e} allowed"


def _estimates(name, posterior, x, index, error, rounding):
    """What is claimed, the terms whose mean estimates it, and the bounds that the claim sets."""
    if "yes" in posterior:
        yield f"P({name})", x, posterior["yes"] - error, posterior["yes"] + error
        return
    reach = _reach(posterior, error, rounding)
    for level, quantile in posterior["quantiles"].items():
        yield f"P({name} <= its {level} quantile)", x <= quantile + reach, float(level), 1
        yield f"P({name} < its {level} quantile)", x < quantile - reach, 0, float(level)
    mean, sd = posterior.get("mean"), posterior.get("sd")
    if mean is not None and index.low > RELIABLE["mean"]:
        yield f"mean({name})", x, mean - reach, mean + reach
    if mean is not None and sd is not None:
        squares, most = (x - mean) ** 2, (sd + 2 * reach) ** 2
        if index.low > RELIABLE["sd"]:
            yield f"variance({name})", squares, max(sd - reach, 0) ** 2, most
        # Whatever the tail, capped squares have a lower mean than the variance.
        capped = np.minimum(squares, np.quantile(squares, 0.99))
        yield f"capped variance({name})", capped, 0, most


def against_sample(answer, sample, tails, rounding):
    if sample.effective_size < LEAST_EFFECTIVE_SIZE:
        return
    shares = sample.shares
    # The weight that a region with no sample in it might still hold.
    unseen = 3 * max(shares @ shares, shares.max())
    for name, posterior in answer.posteriors.items():
        x = sample.values[name]
        for what, terms, low, high in _estimates(
            name, posterior, x, tails[name], answer.error, rounding
        ):
            mean = shares @ terms
            # A sample of one value cannot say how far off the rest is; plain units are near 1.
            size = 1 if what.startswith("P(") or not np.ptp(x) else np.abs(terms - mean).max()
            noise = np.sqrt(shares**2 @ (terms - mean) ** 2) + unseen * size + 1e-12 * abs(mean)
            if not low - STANDARD_ERRORS * noise <= mean <= high + STANDARD_ERRORS * noise:
                yield f"{what} is {low:.6g} to {high:.6g}, but simulated {mean:.6g} ± {noise:.1g}"
    noise = np.sqrt(max(shares @ shares - 1 / sample.drawn, 0)) + unseen
    if (
        not abs(answer.log_evidence - sample.log_evidence)
        <= 3 * answer.error + STANDARD_ERRORS * noise
    ):
        yield f"log_evidence is {answer.log_evidence:.6g}, but simulated {sample.log_evidence:.6g} ± {noise:.1g}"


def _is_gap(sample, name, level, ends, reach):
    """Whether the distribution function is flat at this level, so that rounding picks the end."""
    (low, high), x = sorted(ends), sample.values[name]
    is_empty = not ((low + reach < x) & (x < high - reach)).any()
    below = sample.shares @ (x <= low + reach)
    is_level = (below - level) ** 2 * sample.effective_size < STANDARD_ERRORS**2 / 4
    return high - low > 0.01 and is_empty and is_level


def against_answer(one, other, rounding=1e-9, sample=None):
    """Two answers to one question must agree within the sum of their errors."""
    errors = one.error + other.error + rounding
    # `error` does not speak for log_evidence, so this allows it the default tolerance too.
    pairs = [("log_evidence", one.log_evidence, other.log_evidence, 3 * errors + 1e-6)]
    for name, first in one.posteriors.items():
        second = other.posteriors[name]
        if "quantiles" not in first:
            pairs += [
                (f"P({name}={state})", first[state], second[state], errors) for state in first
            ]
            continue
        reach = _reach(first, one.error, rounding) + _reach(second, other.error, 0)
        for key in MOMENTS.keys() & first.keys() & second.keys():
            pairs.append((f"{key}({name})", first[key], second[key], reach))
        for level, quantile in first["quantiles"].items():
            ends = quantile, second["quantiles"][level]
            if not (sample and _is_gap(sample, name, float(level), ends, reach)):
                pairs.append((f"the {level} quantile of {name}", *ends, reach))
    for what, a, b, allowed in sorted(pairs, key=lambda pair: pair[0]):
        if a != b and (None in (a, b) or not abs(a - b) <= allowed):
            yield f"{what} is {a} against {b}, with {allowed:.1e} allowed"
