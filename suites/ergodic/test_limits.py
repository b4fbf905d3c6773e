"""Convergence, the central limit theorem, and the three regimes of the step exponent."""

import math
from functools import partial

import numpy as np
import pytest
from numpy.typing import NDArray

from esseen import Study, checks, profile
from esseen.kernels.ergodic import ErgodicMean, Steps
from esseen.kernels.sgdct import exact_ou
from esseen.suites.ergodic import oracles
from esseen.suites.ergodic.problems import LINE, OU, PAPER, Scaled

SOURCE = f"Lamberton and Pagès, as stated by {PAPER}"
EXACT = "An exact recursion on the moments, derived in this project"


def _squares(first: float, exponent: float) -> ErgodicMean:
    return ErgodicMean(OU, "x^2", Steps(first, exponent), x0=1.0)


def test_stability() -> None:
    """The time average of the diffusion itself, from a far start, tends to the mean under its one invariant law."""
    dt = 0.25
    paths = exact_ou(1.0, dt=dt, x0=4.0)

    def averages(rng: np.random.Generator, count: int, times: NDArray[np.int64]) -> NDArray[np.float64]:
        values = np.cos(paths(rng, count, np.arange(0, times[-1], dt)))
        return np.column_stack([values[:, : round(t / dt)].mean(axis=1) for t in times])

    # The invariant law is normal with variance 1/2, and the mean of cos under N(0, v) is exp(-v / 2).
    for variance, expect in [(0.5, "pass"), (1.0, "fail")]:
        assert checks.consistency(
            Study.batched(averages, [128, 512], math.exp(-variance / 2), settings=paths.describe()),
            expect=expect,
            title=f"The time average of cos tends to its mean under N(0, {variance:g})",
            statement=r"\(\frac{1}{t} \int_0^t f(X_s)\, ds \to \nu(f)\).",
            source=f"{PAPER}, stability theorem",
        )


def test_convergence() -> None:
    """With decreasing steps the weighted mean converges to the long-run mean. With a constant step it does not."""
    statement = r"If \(\gamma_n \downarrow 0\) and \(\Gamma_n \to \infty\), then \(\nu_n(f) \to \nu(f)\)."
    for exponent, expect in [(1 / 3, "pass"), (0.0, "fail")]:
        study = Study.batched(_squares(0.5, exponent), [1024, 4096], 1.0)
        title = f"The time average tends to the long-run mean with {'decreasing steps' if exponent else 'a fixed step'}"
        assert checks.consistency(study, expect=expect, title=title, statement=statement, source=SOURCE)


def test_central_limit_theorem() -> None:
    """With fast decreasing steps, the mean obeys Bhattacharya's CLT for the diffusion itself."""
    variance, printed = oracles.line_variances()
    statement = r"\(\sqrt{\Gamma_n}\,(\nu_n(f) - \nu(f)) \to N(0, \nu(|\sigma^T \nabla\varphi|^2))\), "
    statement += r"where \(f - \nu(f) = -L\varphi\)."
    # From 0.8 the start term phi(x0) - nu(phi) is all but zero.
    study = Study.batched(Scaled(ErgodicMean(LINE.model, LINE.f, Steps(0.25, 0.5), x0=0.8)), [4096], 0.0, reuse=True)
    reason = "At Gamma = 32, the bias and the skewness, both of order Gamma^-1/2, leave a distance of a few hundredths."
    for value, expect, title in [
        (variance, "pass", "the gradient of the Poisson solution"),
        (printed, "fail", "the Poisson solution itself"),
    ]:
        assert checks.normality(
            study,
            value,
            scaling=1,
            tolerance=0.07,
            expect=expect,
            title=f"The scaled error of the time average is normal, with a variance from {title}",
            statement=statement,
            source=f"Bhattacharya, as stated by {PAPER}",
            reason=reason,
        )


@pytest.mark.parametrize("exponent", [0.5, 1 / 3, 0.2], ids=["fast", "critical", "slow"])
def test_exact_moments(exponent: float) -> None:
    """In each regime, Z has its exact mean and variance at a finite n."""
    n = 10_000 if profile() == "thorough" else 1000
    mean, variance = oracles.ou_square(0.5, exponent, n)
    study = Study.batched(Scaled(_squares(0.5, exponent), 1.0), [n], mean, reuse=True)
    title = f"With steps that fall as k^-{exponent:.3g}, the scaled error of the time average has its exact"
    assert checks.bias(study, title=f"{title} mean, {mean:.4f}", source=EXACT)
    assert checks.variance(study, variance, title=f"{title} variance, {variance:.4f}", source=EXACT)


def test_the_step_of_the_noise() -> None:
    """Drift and noise take the same step. The slides give the noise the previous one."""
    for lagged, expect in [(False, "pass"), (True, "fail")]:
        mean = oracles.ou_square(0.5, 0.5, 100, lagged_noise=lagged)[0]
        study = Study.batched(Scaled(_squares(0.5, 0.5), 1.0), [100], mean)
        title = (
            f"The scaled error has mean {mean:.4f}, as if the noise took the {'previous' if lagged else 'same'} step"
        )
        assert checks.bias(study, expect=expect, title=title, source=f"{PAPER}, the scheme with decreasing step")


def test_critical_bias() -> None:
    """At the exponent 1/3 a bias stays in the limit, with the sign that f - nu(f) = -L phi gives."""
    n, tolerance = (100_000, 0.03) if profile() == "thorough" else (4096, 0.06)
    limit = math.sqrt(6) * 0.5**1.5 * 0.5
    for centre, expect, title in [
        (limit, "pass", "the predicted bias"),
        (0.0, "fail", "no bias"),
        (-limit, "fail", "a bias of the opposite sign"),
    ]:
        assert checks.normality(
            Study.batched(Scaled(_squares(0.5, 1 / 3), 1.0), [n], centre),
            2.0,
            scaling=1,
            tolerance=tolerance,
            expect=expect,
            title=f"With steps that fall as k^-1/3, the scaled error of the time average is normal with {title}",
            statement=r"\(Z \to N(\tilde\gamma\, m_f, s_f^2)\), with \(\tilde\gamma = \sqrt{6}\,\gamma_1^{3/2}\).",
            source=SOURCE,
            reason="Z has a skewness of about 4.4 / sqrt(Gamma), which adds a fifteenth of itself to the default.",
        )


def test_slow_limit() -> None:
    """Below the exponent 1/3 the bias leads, and the scaled error tends to a constant."""
    n, first, exponent = 4096, 0.5, 0.2
    limit, scale = first * 0.5 * (1 - exponent) / (1 - 2 * exponent), n**exponent
    gap = abs(oracles.ou_square(first, exponent, n)[0] / math.sqrt(oracles.time(first, exponent, n)) * scale - limit)
    for value, expect, title in [(limit, "pass", "1/3"), (0.5, "fail", "1/2, the bias per unit of step")]:
        assert checks.bias(
            Study.batched(_squares(first, exponent), [n], 1 + value / scale),
            absolute=True,
            tolerance=(gap + 0.03) / scale,
            expect=expect,
            title=f"With steps that fall as k^-0.2, the error of the time average times n^0.2 tends to {title}",
            statement=r"\(n^\theta (\nu_n(f) - \nu(f)) \to \gamma_1 m_f\, (1 - \theta) / (1 - 2\theta)\).",
            source=SOURCE,
            reason=f"On the scaled error it is 0.03, plus the {gap:.3f} that the exact recursion leaves at this n.",
        )


def _exact_error(exponent: float, n: float) -> float:
    mean, variance = oracles.ou_square(1.0, exponent, int(n))
    return math.sqrt((mean**2 + variance) / oracles.time(1.0, exponent, n))


def test_rate_against_exponent() -> None:
    """The error falls as n to the power -min(theta, (1 - theta)/2), which is fastest at theta = 1/3."""
    exponents, sizes = [0.1, 0.2, 1 / 3, 0.5, 0.75], [256, 4096]
    limits = [min(exponent, (1 - exponent) / 2) for exponent in exponents]
    measured, gaps, proved = [], [], []
    for exponent, limit in zip(exponents, limits, strict=True):
        study, exact = Study.batched(_squares(1.0, exponent), sizes, 1.0, reuse=True), partial(_exact_error, exponent)
        finding = checks.rate(
            study,
            exact,
            tolerance=0.03,
            title=f"With steps that fall as k^-{exponent:.3g}, the error falls at its exact rate",
            source=EXACT,
        )
        assert finding
        proved.append(finding.tolerance)
        measured.append(-finding.measures[0].interval.estimate)
        gaps.append(abs(math.log(exact(sizes[0]) / exact(sizes[1]), sizes[1] / sizes[0]) - limit))
    assert checks.rate(
        study,
        -0.5,
        tolerance=0.03,
        expect="fail",
        title="With steps that fall as k^-0.75, the error falls as fast as for independent draws",
    )
    # The rates are estimates, but this follows from the claims above by the triangle inequality.
    assert checks.close(
        measured,
        limits,
        max(gaps) + max(proved),
        along=("exponent of the steps", exponents),
        title="The error falls at the rates that theory predicts, fastest for steps that fall as k^-1/3",
        statement=r"\(\|\nu_n(f) - \nu(f)\|_2\) is of order \(n^{-\min(\theta, (1 - \theta)/2)}\).",
        source=SOURCE,
        reason=f"The tolerance of the rates above, plus the {max(gaps):.3f} by which the exact ones miss the limit.",
    )
