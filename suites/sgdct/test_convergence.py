"""Section 3 of Bishwal on the OU model, and Theorem 5.1, all read from one set of paths."""

import math

import pytest

from esseen import Study, checks
from esseen.suites.sgdct import subjects
from esseen.suites.sgdct.oracles import OrnsteinUhlenbeck

BASE = OrnsteinUhlenbeck()
TIMES = [100, 200, 400, 800, 1600]
CLT = (
    r"\(\sqrt{t}\,(\theta_t - \theta^*) \to N(0, J)\), with \(J = C_\alpha^2 \bar h \,/\, (2 C_\alpha \bar g'' - 1)\)."
)
BERRY_ESSEEN = (
    r"If \(C_\alpha \bar g'' > 1\) (A10), then "
    r"\(\sup_x |P(\sqrt{t/J}\,(\theta_t - \theta^*) \leq x) - \Phi(x)| \leq C\, t^{-1/2}\)."
)


@pytest.mark.esseen_long
def test_ornstein_uhlenbeck() -> None:
    """The estimate converges to the truth, and its scaled error to a normal law (OU model)."""
    study = Study.batched(subjects.on_ou(BASE), TIMES, BASE.theta, size_name="t", reuse=True)
    _consistency_and_rates(study)
    _central_limit(study)
    _distance_to_normal(study)


def _consistency_and_rates(study: Study) -> None:
    statement = r"\(\theta_t \to \theta^*\) as \(t \to \infty\)."
    assert checks.consistency(study, title="SGDCT is consistent", statement=statement, source="Bishwal, (3.2)")
    for p in (1, 2, 4):
        assert checks.rate(
            study,
            -0.5,
            p,
            label=f"L{p}",
            title=rf"The \(L^{p}\) error falls as \(t^{{-1/2}}\)",
            statement=rf"\(E|\theta_t - \theta^*|^p \leq K\,(C_0 + t)^{{-p/2}}\), here for \(p = {p}\).",
            source="Bishwal, (3.11)" + ", and the remark before Proposition 3.1" * (p == 2),
        )
    assert checks.rate(
        study,
        -1.0,
        expect="fail",
        label="one-over-t",
        title=r"The \(L^2\) error falls as \(1/t\)",
        statement=r"With Brownian noise, \(t^{-1/2}\) is the fastest rate there is, so this claim must fail.",
        source="Bishwal, remark before Proposition 3.1",
    )


def _central_limit(study: Study) -> None:
    t, limit, printed = TIMES[-1], BASE.limit_variance, BASE.printed_limit_variance
    gap = BASE.berry_esseen_constant / math.sqrt(t)
    assert checks.normality(
        study,
        limit,
        tolerance=0.02 + gap,
        variance_tolerance=0.05,
        title="The scaled error is normal, with the corrected variance",
        statement=CLT,
        source="Bishwal, (3.12), with (3.6) corrected",
        reason=f"The default of 0.02, plus the {gap:.4f} that the Edgeworth series predicts at this t.",
    )
    assert checks.variance(
        study,
        limit / t,
        label="corrected",
        title=f"The limit variance is the corrected one, {limit:.3f}",
        statement=r"\(J = C_\alpha^2 \int_0^\infty e^{-2s(C_\alpha \bar g'' - 1/2)}\, \bar h\, ds\).",
        source="Bishwal, (3.6), corrected",
    )
    assert checks.variance(
        study,
        printed / t,
        expect="fail",
        label="printed",
        title=f"The limit variance is the printed one, {printed:.3f}",
        statement=r"\(J = C_\alpha^2 \int_0^\infty e^{-2s(C_\alpha \bar g'' - 1)}\, \bar h\, ds\).",
        source="Bishwal, (3.6), reading the curvature for the loss, without which J is infinite",
    )
    assert checks.variance(
        study,
        limit / (BASE.c_0 + t),
        label="corrected-3.10",
        title="The error over the root of the learning rate has the corrected variance",
        statement=r"\(\alpha_t^{-1/2} (\theta_t - \theta^*) \to N(0, J / C_\alpha)\).",
        source="Bishwal, (3.10), corrected",
    )
    assert checks.variance(
        study,
        limit * BASE.c_alpha / (BASE.c_0 + t),
        expect="fail",
        label="printed-3.10",
        title="The error over the root of the learning rate has the printed variance",
        statement=r"\(\alpha_t^{-1/2} (\theta_t - \theta^*) \to N(0, J)\). The right variance is \(J / C_\alpha\).",
        source="Bishwal, (3.10)",
    )


def _distance_to_normal(study: Study) -> None:
    constant, limit = BASE.berry_esseen_constant, BASE.limit_variance
    title = r"The distance to the normal law falls as \(t^{-1/2}\)"
    assert checks.berry_esseen(
        study, limit, label="rate", title=title, statement=BERRY_ESSEEN, source="Bishwal, Theorem 5.1"
    )

    slow = OrnsteinUhlenbeck(c_alpha=1.425, c_0=2.0, theta0=1.5)
    assert checks.berry_esseen(
        Study.batched(subjects.on_ou(slow), TIMES, slow.theta, size_name="t"),
        slow.limit_variance,
        expect="fail",
        label="without-A10",
        title="The distance falls that fast with too small a learning rate too",
        statement=rf"Here \(C_\alpha \bar g'' = {slow.k:g}\). The CLT still holds, "
        r"but the distance falls only as \(t^{-1/4}\).",
        source="Bishwal, Theorem 5.1 without (A10)",
    )
    for share, expect in [(1.0, "pass"), (0.5, "fail")]:
        assert checks.berry_esseen(
            study,
            limit,
            constant=share * constant,
            tolerance=0.3,
            expect=expect,
            label=f"constant-{share:g}",
            title=f"The distance is at most {share * constant:.3f} over the root of t, within 30%",
            statement=rf"The Edgeworth series gives \(\sqrt{{t}}\, D_t \to {constant:.3f}\), "
            r"most of it from a bias of order \(1/t\).",
            source="Derived in this project, for the constant of Bishwal's Theorem 5.1",
            reason="The constant is sharp, so it can pass only with room for the noise at the largest t.",
        )


def test_exact_moments() -> None:
    """At a finite time, the kernel has the mean and variance of an exact recursion (OU model)."""
    t, exact = 10, BASE.moments(10)
    study = Study.batched(subjects.on_ou(BASE), [t], exact.mean, reuse=True)
    source = "A recursion on the moments of the Euler scheme, derived in this project"
    assert checks.bias(study, tolerance=0.01, title=f"The mean at t = {t} is {exact.mean:.5f}", source=source)
    assert checks.variance(
        study, exact.variance, tolerance=0.02, title=f"The variance is {exact.variance:.5f}", source=source
    )


@pytest.mark.esseen_thorough
def test_central_limit_at_default_tolerance() -> None:
    """At a time long enough for the bias to fade, the CLT holds at the default tolerance (OU model)."""
    study = Study.batched(subjects.on_ou(BASE), [25_600], BASE.theta)
    assert checks.normality(study, BASE.limit_variance, statement=CLT, source="Bishwal, (3.12), with (3.6) corrected")
