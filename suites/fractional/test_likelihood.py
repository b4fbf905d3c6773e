"""The maximum likelihood estimator (Bishwal, Theorems 2.1 and 2.5), with H known and unknown."""

from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator
from scipy import special

from esseen import Study, checks, profile
from esseen.kernels import Model, fractional
from esseen.suites.fractional import oracles
from esseen.suites.fractional.problems import BOTH_SIDES, LEVEL, PROBLEMS, SMALL_BLOCK, cases
from esseen.suites.profiles import by_profile, sampled

FOU, EXP, TANH = PROBLEMS.values()
THEOREM = "Bishwal, Theorem 2.1, with the information corrected"
CLT = r"\(I_t^{1/2} (\theta_t - \theta_0) \to N(0, 1)\), with \(I_t = \int (\partial_\theta Q)^2\, dv\)."
LOOSE = "The quick profile's, since every replicate is a whole fit."


def _by_horizon(likelihood: fractional.Likelihood, paths: Any, horizons: Any, **options: Any) -> dict[str, Any]:
    fits = [likelihood.mle(paths[:, : round(t / likelihood.dt) + 1], **options) for t in horizons]
    return {"estimate": np.column_stack([fit.value for fit in fits]), "se": np.column_stack([fit.se for fit in fits])}


@cases(("fOU", 0.3), models=("fOU", "EXP"))
def test_consistency_and_normality(name: str, hurst: float) -> None:
    """The MLE is consistent at the rate of the root of t, and normal, with an honest interval."""
    problem, thorough = PROBLEMS[name], profile() == "thorough"
    horizons, dt = [102.4, 409.6], 0.1 if thorough else 0.4
    likelihood = problem.likelihood(hurst, dt)

    def estimates(rng: Generator, count: int, sizes: Any) -> Any:
        if problem is FOU:
            return _by_horizon(
                likelihood, fractional.fou(rng, count, round(sizes[-1] / dt), hurst, theta=FOU.theta, dt=dt), sizes
            )
        return _by_horizon(likelihood, problem.paths(rng, count, hurst, sizes[-1], dt), sizes, debias=False)

    study = Study.batched(estimates, horizons, problem.theta, settings=problem.settings(hurst, dt=dt), reuse=True)
    assert checks.consistency(study, title="The MLE is consistent", source=THEOREM)
    assert checks.rate(
        study,
        -0.5,
        tolerance=0.1,
        title="The error of the MLE falls as one over the root of t",
        reason="Terms of order 1/t steepen the slope at these t.",
        source=THEOREM,
    )
    reason = "The Wald statistic has a mean near -0.05 at this t. " + LOOSE * (not thorough)
    assert checks.normality(
        study,
        tolerance=0.045 if thorough else 0.07,
        title="The error of the MLE, over its standard error, is standard normal",
        statement=CLT,
        source=THEOREM,
        reason=reason,
    )
    assert checks.coverage(
        study,
        tolerance=0.25 if thorough else 0.5,
        title="The 95% interval of the MLE covers",
        source=THEOREM,
        reason=LOOSE * (not thorough),
    )
    if problem is FOU and hurst < 0.5:
        title = "With rough noise, the error of the speed of reversion falls as fast as that of a constant drift"
        assert checks.rate(
            study, hurst - 1, tolerance=0.1, expect="fail", title=title, source="Bishwal, remark in section 3"
        )


@pytest.mark.parametrize("hurst", [pytest.param(0.3, marks=pytest.mark.esseen_thorough), 0.7])
@pytest.mark.esseen_long
def test_a_drift_that_does_not_separate(hurst: float) -> None:
    """For the drift -tanh(theta x), the likelihood ratio is chi-square."""
    dt, horizon = 0.8, 409.6
    likelihood = TANH.likelihood(hurst, dt)

    def ratio(theta: float, rng: Generator, count: int) -> Any:
        return likelihood.likelihood_ratio(TANH.paths(rng, count, hurst, horizon, dt), theta)

    def pvalue(theta: float, rng: Generator, count: int) -> Any:
        # Rounding may leave the statistic a little below 0.
        return {"pvalue": special.chdtrc(1, np.maximum(ratio(theta, rng, count), 0))}

    terms: dict[str, Any] = {"failure_rate": 0.03, "settings": TANH.settings(hurst, dt=dt, t=horizon)}
    for theta, expect in [(TANH.theta, "pass"), (1.25, "fail")]:
        about: dict[str, Any] = {"expect": expect, "source": THEOREM, "reason": LOOSE}
        if profile() == "thorough":
            study = Study.batched(partial(ratio, theta), block=256, **terms)
            title = f"The likelihood ratio statistic at theta = {theta:g} has mean 1"
            assert checks.mean(study, at_least=1, at_most=1, tolerance=0.15, title=title, **about)
        else:
            # A count has an exact interval, and so need not wait for rare events as a mean does.
            study = Study.batched(partial(pvalue, theta), block=SMALL_BLOCK, **terms)
            title = f"The likelihood ratio statistic at theta = {theta:g} passes the chi-square median half of the time"
            assert checks.rejection_rate(study, 0.5, tolerance=0.15, title=title, **about)


@pytest.mark.esseen_thorough
def test_second_order_bias() -> None:
    """For ordinary OU, t times the bias tends to -2."""
    horizon, likelihood = 102.4, FOU.likelihood(0.5, 0.1)
    study = Study.batched(
        lambda rng, count: (
            horizon * (likelihood.mle(FOU.paths(rng, count, 0.5, horizon, 0.1), debias=False).value - FOU.theta)
        )
    )
    assert checks.mean(
        study,
        at_least=-2,
        at_most=-2,
        tolerance=0.4,
        title="The bias of the MLE is -2/t",
        reason="The step and the next order move it by a tenth.",
    )


def test_the_printed_likelihood() -> None:
    """A likelihood and information that ignore the memory of the noise, as printed, are right only at H = 1/2."""
    hurst, horizon, dt = 0.7, 204.8, 0.2
    likelihood, times = FOU.likelihood(hurst, dt), np.linspace(0, horizon, round(horizon / dt) + 1)

    def estimates(printed: str, rng: Generator, count: int) -> Any:
        x = fractional.fou(rng, count, len(times) - 1, hurst, theta=FOU.theta, dt=dt)
        if printed == "likelihood":
            return (x[:, :-1] * np.diff(x)).sum(axis=1) / (x[:, :-1] ** 2 @ np.diff(times ** (2 * hurst)))
        fit = likelihood.mle(x)
        return {"estimate": fit.value, "se": (np.square(x).sum(axis=1) * dt) ** -0.5 if printed else fit.se}

    right, wrong_estimate, wrong_se = (
        Study.batched(partial(estimates, what), truth=FOU.theta, block=SMALL_BLOCK, reuse=True)
        for what in ("", "likelihood", "se")
    )
    near: dict[str, Any] = {"within": 0.25, "probability": 0.9}
    assert checks.consistency(
        right, title="The MLE that allows for the memory of the noise is near the truth", source=THEOREM, **near
    )
    assert checks.consistency(
        wrong_estimate,
        expect="fail",
        title="The MLE that treats the increments of the noise as independent is near the truth",
        source="Bishwal, (2.3)",
        **near,
    )
    assert checks.coverage(
        right,
        tolerance=0.6,
        title="Intervals whose information allows for the memory of the noise cover near their level",
        reason=LOOSE,
    )
    assert checks.coverage(
        wrong_se,
        tolerance=0.6,
        expect="fail",
        title="Intervals whose information is that of Brownian noise cover near their level",
        source="Bishwal, (2.5)",
    )


def test_berry_esseen() -> None:
    """The studentised MLE nears the normal law as one over the root of t."""
    hurst, likelihood = 0.7, FOU.likelihood(0.7, 1.0)

    def estimates(rng: Generator, count: int, sizes: Any) -> Any:
        return _by_horizon(likelihood, FOU.paths(rng, count, hurst, sizes[-1], 1.0), sizes, debias=False)

    for shift, expect, title in [(0.0, "pass", "about the truth"), (0.05, "fail", "about a value 0.05 away")]:
        study = Study.batched(
            estimates, [8, 32, 128], FOU.theta + shift, block=1024, settings=FOU.settings(hurst, dt=1)
        )
        assert checks.berry_esseen(
            study,
            tolerance=0.2,
            expect=expect,
            title=f"Standardised {title}, the MLE nears the normal law as one over the root of t",
            reason=LOOSE,
        )


@pytest.mark.parametrize("hurst", sampled(BOTH_SIDES, 0.3))
def test_a_level(hurst: float) -> None:
    """A constant drift is estimated at the rate t to the power H - 1, with an exactly normal error."""
    likelihood = fractional.Likelihood(Model("theta"), hurst, 1.0)

    def estimates(rng: Generator, count: int, sizes: Any) -> Any:
        paths = fractional.fbm(rng, count, sizes[-1], hurst, horizon=sizes[-1]) + 2 * np.arange(sizes[-1] + 1)
        return _by_horizon(likelihood, paths, sizes)

    study = Study.batched(estimates, [8, 128], 2.0, block=2048, settings={"H": hurst}, reuse=True)
    assert checks.rate(
        study,
        hurst - 1,
        title=f"The error of a constant drift falls as t to the power {hurst - 1:.1f}",
        source="Bishwal, remark in section 3",
    )
    assert checks.rate(
        study, -0.5, expect="fail", title="The error of a constant drift falls as one over the root of t"
    )
    assert checks.normality(
        study,
        1 / oracles.martingale_variance(128, hurst),
        scaling=1,
        title="The error of a constant drift is normal, with the variance that theory gives",
    )


@pytest.mark.parametrize("hurst", sampled(BOTH_SIDES, 0.7))
@pytest.mark.esseen_long
def test_speed_and_level(hurst: float) -> None:
    """Both parameters of the drift theta1 (theta2 - x) have honest intervals, on exact paths from 0."""
    # The level's error goes as one over the speed's estimate, so its coverage falls short by a term in 1/t.
    n, dt, truth = 2048, 0.25, LEVEL.theta
    tolerance, reason = by_profile(quick=(0.6, LOOSE), thorough=(0.25, ""))

    def estimates(assumed: float, rng: Generator, count: int) -> Any:
        x = truth[1] + fractional.fou(rng, count, n, hurst, theta=-truth[0], dt=dt, x0=-truth[1])
        return fractional.Likelihood(LEVEL.model, assumed, dt).mle(x).for_study()

    for assumed, expect, title in [
        (hurst, "pass", "The 95% intervals of the speed and the level cover"),
        (0.5, "fail", "The 95% intervals cover if the noise is taken for Brownian motion"),
    ]:
        study = Study.batched(
            partial(estimates, assumed), truth=truth, block=SMALL_BLOCK, settings=LEVEL.settings(hurst, dt=dt, n=n)
        )
        assert checks.coverage(study, tolerance=tolerance, expect=expect, title=title, source=THEOREM, reason=reason)


@pytest.mark.parametrize("hurst", [0.3, pytest.param(0.7, marks=pytest.mark.esseen_thorough)])
def test_information_matrix(hurst: float) -> None:
    """The information matrix of the drift theta1 - theta2 x gives the joint law of two correlated estimates."""
    n, dt, truth = 512, 0.5, np.array([2.0, 1.0])
    model = Model("theta1 - theta2*x")
    likelihood = fractional.Likelihood(model, hurst, dt)

    def standardised(kept: Any, rng: Generator, count: int) -> Any:
        fit = likelihood.mle(fractional.euler(rng, count, n, hurst, model=model, theta=truth, dt=dt), debias=False)
        return np.einsum("pij,pi->pj", np.linalg.cholesky(np.linalg.inv(kept * fit.covariance)), fit.value - truth)

    for kept, expect, title in [
        (np.ones((2, 2)), "pass", "Scaled by the information matrix, the errors are uncorrelated with variance 1"),
        (np.eye(2), "fail", "Scaled by their standard errors alone, the errors are uncorrelated with variance 1"),
    ]:
        study = Study.batched(partial(standardised, kept), settings={"drift": model.drift[0], "H": hurst, "dt": dt})
        assert checks.covariance(
            study, np.eye(2), tolerance=0.1, expect=expect, title=title, source=THEOREM, reason=LOOSE
        )


@pytest.mark.parametrize("hurst", sampled(BOTH_SIDES, 0.7))
def test_a_finite_mle(hurst: float) -> None:
    """With the drift -exp(theta) x, a short path may have no finite MLE. A long one has."""

    def missing(horizon: float, rng: Generator, count: int) -> Any:
        paths = EXP.paths(rng, count, hurst, horizon, horizon / 128)
        return EXP.likelihood(hurst, horizon / 128).mle(paths, debias=False).outcome != "ok"

    short, long = (
        Study.batched(partial(missing, t), settings=EXP.settings(hurst, t=t), reuse=True) for t in (1.0, 25.6)
    )
    source, statement = (
        "Bishwal, Theorem 2.5",
        r"\(\sup_{t \geq t_0} |\theta_t| < \infty\) needs the likelihood to fall at both ends.",
    )
    assert checks.probability(
        long, at_most=0.02, title="By t = 25.6 the MLE is all but surely finite", statement=statement, source=source
    )
    assert checks.probability(
        short, at_most=0.02, expect="fail", title="By t = 1 the MLE is all but surely finite", source=source
    )
    if hurst > 0.5:
        assert checks.probability(
            short, at_least=0.1, at_most=0.16, title="At t = 1 about one path in eight has no finite MLE"
        )


@pytest.mark.parametrize("hurst", sampled(BOTH_SIDES, 0.7))
def test_step_bias(hurst: float) -> None:
    """On a path sampled from continuous time, the default estimate is free of the bias of the step."""
    # The bias of about 2/t is 0.013 on the shorter path, and that of the step is ten times as much.
    n, dt, theta = by_profile(quick=512, thorough=2048), 0.3, -1.0
    likelihood = FOU.likelihood(hurst, dt)

    def estimate(debias: bool, rng: Generator, count: int) -> Any:
        return likelihood.mle(fractional.fou(rng, count, n, hurst, theta=theta, dt=dt), debias=debias).value

    for debias, expect in [(True, "pass"), (False, "fail")]:
        study, title = (
            Study.batched(partial(estimate, debias), truth=theta),
            f"{'With' if debias else 'Without'} the correction for the step, the estimate has a small bias",
        )
        assert checks.bias(
            study, absolute=True, tolerance=0.03, expect=expect, title=title, reason="The bias of order 1/t stays."
        )


@pytest.mark.parametrize("hurst", [0.7, pytest.param(0.4, marks=pytest.mark.esseen_thorough)])
def test_step_bias_of_a_curved_drift(hurst: float) -> None:
    """On a double well that is sampled from nearly continuous time, the default interval covers."""
    model, dt, n, substeps = Model("theta*(x - x**3)"), 0.1, 1024, 16
    likelihood = fractional.Likelihood(model, hurst, dt)

    def estimate(debias: bool, rng: Generator, count: int) -> Any:
        x = fractional.euler(rng, count, n * substeps, hurst, model=model, theta=1.0, dt=dt / substeps)
        return likelihood.mle(x[:, ::substeps], debias=debias).for_study()

    for debias, expect in [(True, "pass"), (False, "fail")]:
        study = Study.batched(partial(estimate, debias), truth=1.0, block=128, settings={"H": hurst, "dt": dt, "n": n})
        title = f"{'With' if debias else 'Without'} the correction for the step, a 95% interval covers at least 90%"
        reason = "What is left of the bias widens the interval, so it may cover more than 95%."
        assert checks.coverage(study, at_least=0.9, expect=expect, title=title, reason=reason)


@pytest.mark.parametrize("hurst", sampled(BOTH_SIDES, 0.7))
def test_hurst_estimators(hurst: float) -> None:
    """Whittle's estimate and quadratic variations have honest errors, and only the latter bears a drift."""
    n = 1024
    estimators = {
        "Whittle's estimate": lambda x: fractional.whittle(np.diff(x)),
        "Quadratic variations": fractional.quadratic_variations,
    }
    for name, estimator in estimators.items():

        def estimate(theta: float, rng: Generator, count: int, estimator: Any = estimator) -> Any:
            return estimator(fractional.fou(rng, count, n, hurst, theta=theta, dt=0.1)).for_study()

        plain, drifting = (Study.batched(partial(estimate, theta), truth=hurst, reuse=True) for theta in (0.0, -1.0))
        assert checks.coverage(plain, title=f"{name}: without a drift, the interval for H covers")
        expect = "fail" if name.startswith("Whittle") else "pass"
        assert checks.bias(
            drifting,
            absolute=True,
            tolerance=0.03,
            expect=expect,
            title=f"{name}: a drift biases the estimate of H little",
        )
        if name.startswith("Whittle"):
            assert checks.variance(
                plain,
                oracles.whittle_variance(hurst) / n,
                tolerance=0.12,
                title=f"{name}: the estimate of H has the variance that theory gives",
                reason="The default, plus terms in log(n)/n.",
            )


@pytest.mark.parametrize("method", ["variations", pytest.param("joint", marks=pytest.mark.esseen_thorough)])
def test_unknown_hurst(method: str) -> None:
    """With H and the noise scale unknown, the interval for theta covers only if it includes the uncertainty in H."""
    n, dt, tolerance = (4096, 0.025, 0.6) if profile() == "thorough" else (1024, 0.05, 1.0)

    def estimate(field: str, rng: Generator, count: int) -> Any:
        x = fractional.fou(rng, count, n, 0.7, theta=-1.0, dt=dt, sigma=3.0)
        return getattr(fractional.fit(FOU.model, x, dt, method=method), field).for_study()

    for field, expect in [("theta", "pass"), ("theta_given_hurst", "fail")]:
        study = Study.batched(
            partial(estimate, field),
            truth=-1.0,
            block=SMALL_BLOCK,
            settings={"H": 0.7, "dt": dt, "n": n, "method": method},
        )
        title = f"The interval that {'includes' if expect == 'pass' else 'ignores'} the uncertainty in H covers"
        assert checks.coverage(
            study, tolerance=tolerance, expect=expect, title=title, reason="Every replicate is five fits."
        )
