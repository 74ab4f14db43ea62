"""The named families, and `equation`. A new family is an entry here and one in the schema."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bnx.model.distributions import families as laws
from bnx.model.distributions import tails
from bnx.model.expression import Expression, read_expression
from bnx.model.expression.analysis import difference
from bnx.model.expression.nodes import Constant, call
from bnx.model.forms.numeric import Equation, Family, Numeric, Parametric
from bnx.model.names import listing
from bnx.model.parameter import Role
from bnx.model.reading import AbandonedError, Path, Reading
from bnx.tensor.factor import Array

Arguments = dict[str, Expression]
Parameterisation = Callable[..., Arguments]
"""From the parameters as written to the arguments of the distribution."""

_ONE = Constant(1.0)
_PERCENTILE = re.compile(r"p([0-9]+(?:\.[0-9]+)?)")


class NamedFamily(NamedTuple):
    family: Family
    ways: Mapping[str, Parameterisation]
    """By the keys, separated by spaces."""
    percentiles: Callable[[Expression], Expression] | None = None
    """The function that makes the variable normal, if two percentiles can define it."""


def _lognormal_from_moments(mean: Expression, sd: Expression) -> Arguments:
    ratio = call("/", sd, mean)
    variance = call("log1p", call("*", ratio, ratio))
    # The last factor keeps a negative sd illegal.
    sigma = call("*", call("sqrt", variance), call("/", sd, call("abs", sd)))
    return {"mu": difference(call("log", mean), call("/", variance, Constant(2.0))), "sigma": sigma}


def _exponential(rate: Array) -> laws.Weibull:
    return laws.Weibull(np.ones(()), 1 / rate)


_ORDERED = "it needs low ≤ mode ≤ high, with low below high"
FAMILIES = {
    "normal": NamedFamily(
        Family(
            laws.Normal,
            "its sd or variance must not be negative",
            location="mean",
            is_normal=True,
            tails=tails.normal,
        ),
        {
            "mean sd": dict,
            "mean variance": lambda mean, variance: {"mean": mean, "sd": call("sqrt", variance)},
        },
        percentiles=lambda x: x,
    ),
    "lognormal": NamedFamily(
        Family(
            laws.LogNormal,
            "its sigma, mean, sd and percentiles must be above 0",
            low=0,
            tails=tails.lognormal,
        ),
        {"mu sigma": dict, "mean sd": _lognormal_from_moments},
        percentiles=partial(call, "log"),
    ),
    "gamma": NamedFamily(
        Family(
            laws.Gamma,
            "its shape, and its scale or rate, must be above 0",
            low=0,
            tails=tails.gamma,
        ),
        {
            "shape scale": dict,
            "shape rate": lambda shape, rate: {"shape": shape, "scale": call("/", _ONE, rate)},
        },
    ),
    "exponential": NamedFamily(
        Family(
            _exponential,
            "its rate must be above 0",
            low=0,
            tails=tails.exponential,
        ),
        {"rate": dict},
    ),
    "weibull": NamedFamily(
        Family(laws.Weibull, "its shape and scale must be above 0", low=0, tails=tails.weibull),
        {"shape scale": dict},
    ),
    "beta": NamedFamily(
        Family(laws.Beta, "its a and b must be above 0", 0, 1, tails=tails.beta), {"a b": dict}
    ),
    "uniform": NamedFamily(
        Family(laws.Uniform, "its low must be below its high", "low", "high", tails=tails.between),
        {"low high": dict},
    ),
    "triangular": NamedFamily(
        Family(laws.Triangular, _ORDERED, "low", "high", kink="mode", tails=tails.between),
        {"low mode high": dict},
    ),
    "pert": NamedFamily(
        Family(laws.pert, _ORDERED, "low", "high", tails=tails.between), {"low mode high": dict}
    ),
    "student_t": NamedFamily(
        Family(
            laws.StudentT, "its df and scale must be above 0", location="loc", tails=tails.student_t
        ),
        {"df loc scale": dict},
    ),
    "gumbel": NamedFamily(
        Family(laws.Gumbel, "its scale must be above 0", location="loc", tails=tails.gumbel),
        {"loc scale": dict},
    ),
    "poisson": NamedFamily(
        Family(
            laws.Poisson, "its mean must not be negative", low=0, is_count=True, tails=tails.poisson
        ),
        {"mean": dict},
    ),
    "binomial": NamedFamily(
        Family(
            laws.Binomial,
            "its n must be a count, and its p between 0 and 1",
            0,
            "n",
            is_count=True,
            chance="p",
            tails=tails.binomial,
        ),
        {"n p": dict},
    ),
}


def read_family(reading: Reading, spec: dict[str, Any], path: Path) -> Numeric:
    name = str(path[-1])
    family, ways, to_normal = FAMILIES[name]
    written = {}
    for key, text in spec.items():
        with suppress(AbandonedError):
            written[key] = read_expression(reading, text, (*path, key), _role(family, key))
    if len(written) < len(spec):
        raise AbandonedError
    levels = {float(m[1]): written[key] for key in spec if (m := _PERCENTILE.fullmatch(key))}
    way = next((way for keys, way in ways.items() if set(keys.split()) == spec.keys()), None)
    if way:
        parameters = way(**written)
    elif to_normal and len(levels) == len(spec) == 2:
        keys = next(iter(ways)).split()
        parameters = dict(zip(keys, _from_percentiles(reading, levels, to_normal, path)))
    else:
        options = [listing(keys.split()) for keys in ways]
        options += ["two percentiles, such as p10 and p90"] * bool(to_normal)
        found = listing(list(spec)) or "nothing"
        raise reading.fault(path, f"{name} needs {'; or '.join(options)}; but it has {found}")
    numbers = sum(expression.numbers for expression in written.values())
    spread = parameters.get("sd")
    if family.is_normal and isinstance(spread, Constant) and spread.value == 0:
        return Numeric.of(reading.domain.name, Equation(parameters["mean"]), numbers)
    return Numeric.of(reading.domain.name, Parametric(family, parameters), numbers)


def _role(family: Family, key: str) -> Role | None:
    roles: dict[str | None, Role | None] = {
        family.location: "predictor",
        "mu": "predictor",
        family.chance: "probability",
        "low": "low",
        "high": "high",
        "n": None,  # a whole number
    }
    return roles.get(key, "other")


def _from_percentiles(
    reading: Reading,
    levels: dict[float, Expression],
    to_normal: Callable[[Expression], Expression],
    path: Path,
) -> tuple[Expression, Expression]:
    from statistics import NormalDist

    (first, low), (second, high) = sorted(levels.items())
    if not 0 < first < second < 100:
        raise reading.fault(path, "a percentile must lie strictly between p0 and p100")
    if isinstance(low, Constant) and isinstance(high, Constant) and low.value >= high.value:
        raise reading.fault(path, f"p{first:g} must be below p{second:g}")
    z_low, z_high = (NormalDist().inv_cdf(level / 100) for level in (first, second))
    sd = call("/", difference(to_normal(high), to_normal(low)), Constant(z_high - z_low))
    return difference(to_normal(low), call("*", sd, Constant(z_low))), sd


def read_equation(reading: Reading, spec: str, path: Path) -> Numeric:
    expression = read_expression(reading, spec, path)
    return Numeric.of(reading.domain.name, Equation(expression), expression.numbers)
