"""The distributions that rewrites make, against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from bnx.model.distributions import families as laws
from bnx.model.distributions.derived import Affine, Extreme, Listed
from bnx.model.distributions.numerical.interpolation import TooRoughError, slack
from bnx.model.distributions.numerical.measure import Measure, add, greatest, mixture, of_density
from bnx.model.distributions.predictive import BetaBinomial, BetaPrime, NegativeBinomial


@pytest.fixture(autouse=True)
def _infinities_are_ordinary():
    with np.errstate(all="ignore"):
        yield


def law(family, *parameters):
    return family(*map(np.asarray, map(float, parameters)))


def table(family, *parameters):
    return of_density(law(family, *parameters))


def assert_alike(own, other, reach, tolerance):
    z = np.linspace(-reach, reach, 141)
    x, density = own.at_score(z), other.logpmf if own.is_count else other.logpdf
    found = own.log_density(x), own.log_tail(x, False), own.log_tail(x, True)
    for logs, truth in zip(found, (density(x), other.logcdf(x), other.logsf(x))):
        assert np.all((logs == truth) | (np.abs(logs - truth) <= tolerance * slack(truth)))
    if own.is_count:
        assert np.array_equal(x, other.ppf(stats.norm.cdf(z)))
        assert np.array_equal(x[::10], own.at_score(z[::10]))
    else:
        assert own.score(x) == pytest.approx(z, abs=1e-7)


@pytest.mark.parametrize(
    ("make", "other", "reach"),
    [
        (lambda: law(NegativeBinomial, 2.5, 30), stats.nbinom(2.5, 1 / 31), 5),
        (lambda: law(NegativeBinomial, 0.1, 300), stats.nbinom(0.1, 1 / 301), 5),
        (lambda: law(NegativeBinomial, 4e4, 3), stats.nbinom(4e4, 1 / 4), 5),
        (lambda: law(BetaBinomial, 40, 0.7, 2), stats.betabinom(40, 0.7, 2), 3),
        (lambda: law(BetaBinomial, 40, 7e3, 9e3), stats.betabinom(40, 7e3, 9e3), 2),
        (lambda: law(BetaPrime, 2, 3, 5), stats.betaprime(2, 3, scale=5), 20),
        (lambda: Listed(stats.binom.logpmf(range(9), 8, 0.3)), stats.binom(8, 0.3), 5),
        (lambda: Affine(law(laws.Gumbel, 0, 1), -2, np.ones(())), stats.gumbel_l(1, 2), 20),
        (lambda: Extreme([(law(laws.Gumbel, 0, 1), 9)], True), stats.gumbel_r(np.log(9)), 30),
        (
            lambda: Extreme([(law(laws.Weibull, 2, 1), 3), (law(laws.Weibull, 2, 2), 4)], False),
            stats.weibull_min(2, scale=0.5),
            30,
        ),
    ],
)
def test_closed_forms(make, other, reach):
    assert_alike(make(), other, reach, 1e-8)


@pytest.mark.parametrize(
    ("one", "factor", "other", "total", "reach"),
    [
        ((laws.Gamma, 0.3, 2), 1, (laws.Gamma, 0.4, 2), stats.gamma(0.7, scale=2), 25),
        ((laws.Gamma, 800, 1e-9), 1, (laws.Gamma, 3, 1e-9), stats.gamma(803, scale=1e-9), 30),
        ((laws.Normal, 1, 3), -4, (laws.Normal, 1, 1), stats.norm(-3, 5), 100),
        ((laws.StudentT, 1, 0, 2), 1, (laws.StudentT, 1, 1, 0.01), stats.cauchy(1, 2.01), 20),
        ((laws.Gumbel, 0, 1), -1, (laws.Gumbel, 0, 1), stats.logistic(), 30),
        ((laws.Gamma, 1, 1), -1, (laws.Gamma, 1, 1), stats.laplace(), 30),
        ((laws.Uniform, 0, 1), -3, (laws.Uniform, -1, 0), stats.trapezoid(0.25, 0.75, 0, 4), 4),
    ],
)
def test_a_convolution_is_within_its_error_in_both_tails(one, factor, other, total, reach):
    found = add(table(*one), table(*other).affine(factor))
    moved = Affine(found.table, 1, np.asarray(found.table.warp.origin))
    assert found.error < 1e-9
    assert_alike(moved, total, reach, found.error + found.table.log_odds.error + 1e-11)


def test_the_greater_of_a_number_and_a_constant_has_a_point_mass():
    found = greatest([(table(laws.Normal, 0, 1), 1), (Measure.at(0.0), 1)])
    assert (found.atoms.tolist(), np.exp(found.logs)) == ([0], pytest.approx([0.5]))
    assert_alike(found.table, stats.halfnorm(), 4, 1e-9)


def test_a_rare_narrow_peak_survives_a_sum():
    parts = [(0.0, table(laws.Normal, 0, 10)), (-25.0, table(laws.Normal, 93, 0.05))]
    found = add(*[mixture(parts)] * 2).table
    x = np.array([186.0, 186.1, 150])
    logs = [(0, 0, 200), (np.log(2) - 25, 93, 100.0025), (-50, 186, 0.005)]
    truth = np.logaddexp.reduce([w + stats.norm.logpdf(x, m, v**0.5) for w, m, v in logs])
    assert found.log_density(x - found.warp.origin) == pytest.approx(truth, abs=1e-7)


def test_a_density_with_a_pole_inside_is_refused():
    with pytest.raises(TooRoughError):
        add(table(laws.Gamma, 0.4, 1), table(laws.Gamma, 0.4, 1).affine(-1))
