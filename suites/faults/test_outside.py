"""Other libraries as subjects: what they do right is certified, and a known flaw is shown."""

import math
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator
from scipy import signal, special, stats

from esseen import Finding, Study, checks
from esseen.suites.faults.pairs import Floats, caught

LAWS = {
    "gamma": (stats.gamma(2.5), stats.gamma(2.5, scale=1.03)),
    "beta": (stats.beta(0.5, 2), stats.beta(0.52, 2)),
    "weibull": (stats.weibull_min(1.5), stats.weibull_min(1.6)),
    "poisson": (stats.poisson(4), stats.poisson(4.1)),
}
SLOPE = 0.7


@pytest.mark.parametrize("name", LAWS)
def test_scipy_sampler(name: str) -> None:
    """A scipy.stats sampler has its own law, and not one with a parameter a few percent off."""
    law, nearby = LAWS[name]
    study = Study.batched(lambda rng, count: law.rvs(count, random_state=rng), block=2**14, reuse=True)
    assert checks.distribution(study, law)
    assert checks.distribution(study, nearby, expect="fail")


def test_scipy_multivariate_normal() -> None:
    """scipy's multivariate normal has the covariance that it is given."""
    matrix = np.array([[4.0, 1.2, -0.3], [1.2, 1.0, 0.1], [-0.3, 0.1, 0.25]])
    study = Study.batched(lambda rng, count: stats.multivariate_normal(cov=matrix).rvs(count, random_state=rng))
    root = np.linalg.cholesky(matrix)
    assert checks.covariance(study, matrix)
    assert checks.covariance(study, root.T @ root, expect="fail", title="It has that of the transposed Cholesky factor")


def test_scipy_t_test() -> None:
    """With unequal variances and sizes, Welch's test has uniform p-values and the pooled test does not."""
    for pooled, expect in [(False, "pass"), (True, "fail")]:

        def pvalue(rng: Generator, count: int, pooled: bool = pooled) -> dict[str, Floats]:
            groups = rng.normal(0, 2, (count, 15)), rng.normal(0, 1, (count, 30))
            return {"pvalue": stats.ttest_ind(*groups, axis=1, equal_var=pooled).pvalue}

        study, name = Study.batched(pvalue, block=2048, reuse=True), "The pooled test" if pooled else "Welch's test"
        assert checks.uniformity(study, expect=expect, title=f"{name} has uniform p-values")
        assert checks.rejection_rate(study, expect=expect, title=f"{name} has size 0.05")


def _slope(fit: Any) -> dict[str, float]:
    lower, upper = fit.conf_int()[1]
    return {"estimate": fit.params[1], "lower": lower, "upper": upper}


def _design(rng: Generator, n: int) -> Floats:
    return np.column_stack([np.ones(n), rng.standard_normal(n)])


@pytest.mark.esseen_long
def test_statsmodels_ols() -> None:
    """statsmodels' least-squares intervals cover at their level, even with 12 observations."""
    from statsmodels.regression.linear_model import OLS  # It takes a second to import, in every worker.

    def fit(rng: Generator, n: int) -> dict[str, float]:
        design = _design(rng, n)
        return _slope(OLS(design @ [1, SLOPE] + rng.standard_normal(n), design, hasconst=True).fit())

    study = Study(fit, [12], SLOPE, reuse=True)
    assert checks.coverage(study, 0.95)
    assert checks.coverage(study, 0.9, expect="fail")


@pytest.mark.esseen_thorough
def test_statsmodels_logit() -> None:
    """statsmodels' logistic regression is consistent at the usual rate, and its intervals cover."""
    from statsmodels.discrete.discrete_model import Logit

    def fit(rng: Generator, n: int) -> dict[str, float]:
        design = _design(rng, n)
        return _slope(Logit(rng.random(n) < special.expit(design @ [0.2, SLOPE]), design).fit(disp=False))

    _certify_asymptotics(Study(fit, [250, 1000, 4000], SLOPE, reuse=True))


@pytest.mark.esseen_thorough
def test_statsmodels_autoreg() -> None:
    """statsmodels' autoregression is consistent at the usual rate, and its intervals cover."""
    from statsmodels.tsa.ar_model import AutoReg

    _certify_asymptotics(
        Study(lambda rng, n: _slope(AutoReg(_ar1(rng, 1, n)[0], lags=1).fit()), [250, 1000, 4000], SLOPE, reuse=True)
    )


def _certify_asymptotics(study: Study) -> None:
    assert checks.consistency(study)
    assert checks.rate(study, -0.5)
    assert checks.coverage(study, 0.95, at=1000)
    assert checks.coverage(study, 0.9, at=1000, expect="fail")


def _ar1(rng: Generator, count: int, n: int) -> Floats:
    shocks = rng.standard_normal((count, n))
    shocks[:, 0] /= math.sqrt(1 - SLOPE**2)
    return np.asarray(signal.lfilter([1], [1, -SLOPE], shocks))


def test_small_sample_bias_of_ar1() -> None:
    """Least squares understates an AR(1) coefficient by about 2 phi / n. Correcting for that leaves no bias to see."""
    n = 60

    def claim(factor: float, **options: Any) -> Finding:
        def coefficient(rng: Generator, count: int) -> Floats:
            x = _ar1(rng, count, n + 1)
            return np.asarray(factor * (x[:, 1:] * x[:, :-1]).sum(axis=1) / np.square(x[:, :-1]).sum(axis=1))

        return checks.bias(Study.batched(coefficient, truth=SLOPE), **options)

    assert caught(claim, 1.0, n / (n - 2), f"plain least squares on {n} steps, the bias of the coefficient is small")
