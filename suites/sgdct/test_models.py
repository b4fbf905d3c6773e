"""SGDCT beyond the base setting: wrong and non-convex models, several parameters, other rates, and the volatility."""

import math
from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator
from scipy import stats

from esseen import Study, checks
from esseen.kernels import SGDCT, Euler, Model, models
from esseen.kernels.sgdct import ExactCIR, PositiveCIR, Volatility
from esseen.suites.profiles import sampled
from esseen.suites.sgdct import subjects
from esseen.suites.sgdct.oracles import OrnsteinUhlenbeck, WrongModel

FINITE_TIME = "The default, plus terms of order 1/t and dt."


@pytest.mark.parametrize("name", sampled(["linear", "cubic"], "linear"))
def test_a_wrong_model(name: str) -> None:
    """Fitted to data of another drift, the estimate has a variance with the Poisson term, in its corrected sign."""
    cases: dict[str, Any] = {
        "linear": ("1 - x", lambda x: 1 - x, 4 / 3, 0.02),
        "cubic": ("-x^3", lambda x: -(x**3), 4.0, 0.01),
    }
    formula, drift, c_alpha, dt = cases[name]
    oracle, t, c_0 = WrongModel.of(drift), 400, 10
    estimator = SGDCT(
        Model("-theta*x"), data=Euler(Model(formula), dt=dt), theta0=oracle.theta, c_alpha=c_alpha, c_0=c_0
    )
    theory = estimator.theory(continuous=True)
    expected = [oracle.theta, oracle.curvature, oracle.limit_variance(c_alpha)]
    assert checks.close(
        [theory.theta, theory.hessian, theory.variance],
        expected,
        1e-3,
        relative=True,
        title="theory() gives the limit, the curvature and the limit variance",
    )
    study = Study.batched(estimator, [t / 4, t], oracle.theta, reuse=True)
    assert checks.consistency(study, title="The estimate tends to the best wrong value", source="Bishwal, (3.2)")
    for sign, expect, title in [
        (1, "pass", "the corrected sign"),
        (0, "fail", "no Poisson term"),
        (-1, "fail", "the printed sign"),
    ]:
        assert checks.variance(
            study,
            oracle.limit_variance(c_alpha, sign) / (c_0 + t),
            tolerance=0.15,
            expect=expect,
            title=f"The limit variance is {oracle.limit_variance(c_alpha, sign):.3f}, as with {title}",
            statement=r"\(\bar h = E\, \sigma^2 (f_\theta / \sigma^2 + v_x)^2\), where \(L v = g_\theta\).",
            source="Bishwal, Theorem 5.1 and Proposition 3.1",
            reason=FINITE_TIME,
        )


def test_a_non_convex_loss() -> None:
    """With two minima the CLT survives and the L^p rate does not, because a few runs linger between them."""
    estimator = SGDCT(
        Model("theta^2 - x"), theta=1, theta0=lambda rng, count: rng.uniform(-2, 2, count), c_alpha=0.5, c_0=10, dt=0.1
    )
    signs = Study.batched(estimator, [100])
    assert checks.probability(
        signs, at_least=0.48, at_most=0.52, event=lambda x: x > 0, title="Each minimum gets half of the runs"
    )

    def size(rng: Generator, count: int, times: Any) -> Any:
        return np.abs(estimator(rng, count, times))

    study = Study.batched(size, [1600], 1.0, settings=estimator.describe())
    reason = "The default, plus the 0.035 that the lingering runs and the bias leave at this t."
    assert checks.normality(
        study, 1 / 3, spread="iqr", tolerance=0.08, title="About its minimum, the error is normal", reason=reason
    )
    early = Study.batched(size, [25, 100], 1.0, settings=estimator.describe())
    title = r"The \(L^4\) error falls as \(t^{-1/2}\) without convexity"
    assert checks.rate(early, -0.5, 4, expect="fail", title=title, source="Bishwal, (3.11)")


CIR_FIT = Model("theta1 + 2*theta2*(1 - x)", "0.5*sqrt(x)", positive=True)
CIR_CASES: dict[str, Any] = {
    "weighted": (None, 1.0, np.array([[96, -8], [-8, 112]]) / 167),
    "unweighted": ("1", 4.0, np.array([[4 / 7, -1 / 5], [-1 / 5, 5 / 6]])),
}


@pytest.mark.parametrize("name", sampled(CIR_CASES, "unweighted"))
def test_two_parameters_of_cir(name: str) -> None:
    """With state-dependent noise and two parameters, the covariance solves a Lyapunov equation."""
    weight, c_alpha, covariance = CIR_CASES[name]
    estimator = SGDCT(
        CIR_FIT, data=PositiveCIR(1, 1, 0.5, dt=0.04), theta0=[0, 0.5], c_alpha=c_alpha, c_0=20, weight=weight
    )
    statement = r"\((C_\alpha H - I/2)\, J + J\, (C_\alpha H - I/2) = C_\alpha^2 \bar h\)."
    assert checks.close(
        estimator.theory().variance, covariance, 1e-6, title="theory() gives the closed form", statement=statement
    )
    study = Study.batched(estimator, [1000], [0, 0.5], reuse=True)
    assert checks.covariance(study, covariance / 1020, tolerance=0.15, statement=statement, reason=FINITE_TIME)
    if weight:
        assert checks.covariance(
            study,
            np.diag([4 / 7, 5 / 6]) / 1020,
            tolerance=0.15,
            expect="fail",
            title="The two errors are uncorrelated",
        )


def test_the_cir_samplers() -> None:
    """The exact sampler has the transition law of CIR. The positive scheme nears it as the step shrinks."""
    unit = 0.25 * -math.expm1(-0.5) / 4
    law = stats.ncx2(16, 0.2 * math.exp(-0.5) / unit, scale=unit)
    exact = Study.batched(ExactCIR(1, 1, 0.5, x0=0.2), [0.1, 0.5], block=4096)
    assert checks.distribution(exact, law, tolerance=0.01, title="Two exact steps have the transition law")
    for dt, expect in [(0.002, "pass"), (0.25, "fail")]:
        study = Study.batched(PositiveCIR(1, 1, 0.5, dt=dt, x0=0.2), [0.5], block=4096)
        assert checks.distribution(
            study, law, tolerance=0.01, expect=expect, title=f"The positive scheme has the transition law at dt = {dt}"
        )


def _last(estimator: SGDCT, rng: Generator, count: int, times: Any) -> Any:
    return estimator(rng, count, times)[..., -1]


@pytest.mark.parametrize("name", ["ou", "cir"])
def test_volatility(name: str) -> None:
    """The noise level is learnt along with the drift, with an error that vanishes with the step."""
    if name == "ou":
        dt, limit, rule = 0.05, 1.0, Volatility(1.0)
        estimator = SGDCT(models.ornstein_uhlenbeck(), theta=1, theta0=1, c_alpha=4, c_0=10, dt=dt, volatility=rule)
    else:
        dt, rule = 0.02, Volatility(0.25, "x")
        limit = 0.25 * (1 - dt) + 0.25**2 * dt / 7
        estimator = SGDCT(
            CIR_FIT, data=PositiveCIR(1, 1, 0.5, dt=dt), theta0=[0, 0.5], c_alpha=1, c_0=20, volatility=rule
        )
    t, settings = 400, estimator.describe()
    study = Study.batched(partial(_last, estimator), [t], limit, settings=settings, reuse=True)
    about: dict[str, Any] = {"tolerance": 0.005 * limit, "reason": "The fitted drift leaves a bias of order 1/t."}
    assert checks.mean(study, at_least=limit, at_most=limit, title=f"The learnt variance tends to {limit:.5g}", **about)
    other = limit * 2 / (2 - dt) if name == "ou" else 0.25
    title = "The limit is the raw increments' variance" if name == "ou" else "The limit is the diffusion's own 0.25"
    assert checks.mean(study, at_least=other, at_most=other, expect="fail", title=title, **about)
    variance = 2 * limit**2 * dt * rule.c_q**2 / (2 * rule.c_q - 1) / (rule.c_0 + t)
    assert checks.variance(study, variance, tolerance=0.15, reason=FINITE_TIME, source="Derived in this project")


def test_a_slower_learning_rate() -> None:
    """With a general learning rate, the error is of the order of its root."""
    estimator = SGDCT(models.location(), theta=0, theta0=0, rate="1/(1 + t)^0.75", dt=0.25)
    study, statement = (
        Study.batched(estimator, [256, 1024], 0.0, reuse=True),
        r"\(E|\theta_t - \theta^*|^p \leq K \alpha_t^{p/2}\).",
    )
    title = r"With a learning rate of order \(t^{-3/4}\), the error falls as "
    assert checks.rate(study, -0.375, title=title + r"\(t^{-3/8}\)", statement=statement, source="Bishwal, (3.9)")
    assert checks.rate(study, -0.5, expect="fail", title=title + r"\(t^{-1/2}\)")


@pytest.mark.esseen_thorough
def test_moments_converge() -> None:
    """The absolute moments of the scaled error tend to those of the normal law (OU model)."""
    base, t, powers = OrnsteinUhlenbeck(), 1600, np.array([1, 2, 4, 6])
    estimator, limits = subjects.on_ou(base), np.array([math.sqrt(2 / math.pi), 1, 3, 15])

    def ratios(rng: Generator, count: int) -> Any:
        return np.abs((estimator(rng, count, [t]) - base.theta) * math.sqrt(t / base.limit_variance)) ** powers / limits

    study = Study.batched(ratios, settings=estimator.describe())
    assert checks.mean(
        study,
        at_least=1,
        at_most=1,
        tolerance=0.15,
        title="The moments of orders 1, 2, 4 and 6 are normal",
        reason=FINITE_TIME,
    )
