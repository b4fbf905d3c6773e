"""The fundamental martingale, stochastic integrals and Girsanov's theorems (Bishwal, sections 1.2 to 1.5 and 2.1)."""

import math
from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator

from esseen import Study, checks
from esseen.kernels import draws, fractional
from esseen.suites.fractional import oracles
from esseen.suites.fractional.problems import BOTH_SIDES, PROBLEMS, SMALL_BLOCK
from esseen.suites.profiles import sampled

FOU = PROBLEMS["fOU"]


@pytest.mark.parametrize("hurst", sampled(BOTH_SIDES, 0.7))
def test_fundamental_martingale(hurst: float) -> None:
    """A linear transform turns fractional Brownian motion into a martingale, and a diffusion into a semimartingale."""
    n, horizon, steps = 128, 4.0, np.array([32, 64, 128])
    fundamental, source = (
        fractional.Fundamental(hurst, horizon / n, n),
        "Norros, Valkeila and Virtamo; Bishwal, section 2.1",
    )

    def martingale(rng: Generator, count: int) -> Any:
        return fundamental.semimartingale(fractional.fbm(rng, count, n, hurst, horizon=horizon))[:, steps]

    study, times = Study.batched(martingale, settings={"H": hurst}, reuse=True), steps * horizon / n
    v = oracles.martingale_variance(times, hurst)
    statement = r"\(E\, M_s M_t = v_{\min(s, t)}\), with \(v_t = t^{2 - 2H} / \lambda_H\)."
    assert checks.covariance(
        study,
        np.minimum.outer(v, v),
        title="The transformed noise is a martingale whose variance grows as t to the power 2 - 2H",
        statement=statement,
        source=source,
    )
    title = "The transformed noise is a martingale with variance t, as Brownian motion is"
    assert checks.covariance(
        study, np.minimum.outer(times, times), expect="fail", title=title, source="Bishwal, Proposition 2.2"
    )

    def gaps(rng: Generator) -> Any:
        x = FOU.paths(rng, 1, hurst, horizon, horizon / n)[0]
        noise = x - FOU.theta * np.append(0, x[:-1].cumsum()) * horizon / n
        z, m = fundamental.semimartingale(x), fundamental.semimartingale(noise)
        return [
            np.abs(np.diff(z - m) - fundamental.q(FOU.theta * x) * np.diff(fundamental.v)).max(),
            np.abs(fundamental.path(z) - x).max(),
        ]

    assert checks.close(
        Study(gaps).draw(8).estimate,
        0,
        1e-11,
        title="The transformed path is a drift plus a martingale, and gives the path back",
        source=source,
    )


def _integral(integrand: str, kind: str, hurst: float, n: int, rng: Generator, count: int) -> Any:
    return fractional.integral(integrand, fractional.fbm(rng, count, n, hurst), hurst, 1 / n, kind)


def test_integrals() -> None:
    """The Wick integral has mean 0. The pathwise one has not, unless its integrand is sure."""
    hurst, n = 0.7, 128
    wick = Study.batched(partial(_integral, "x", "wick", hurst, n), truth=0.0, reuse=True)
    assert checks.bias(wick, title="The Wick integral of W dW has mean 0", source="Bishwal, Proposition 1.1")
    statement = (
        r"The last term of the isometry is \(E \int\int D_s F_t\, D_t F_s\, ds\, dt\), not \(E (\int D_s F_s\, ds)^2\)."
    )
    for variance, expect, title in [(0.5, "pass", "1/2"), (0.609, "fail", "0.609")]:
        about: dict[str, Any] = {
            "statement": statement,
            "source": "Bishwal, Proposition 1.1 (ii)",
            "reason": "The squares are skewed.",
        }
        assert checks.variance(
            wick,
            variance,
            tolerance=0.1,
            expect=expect,
            title=f"The Wick integral of W dW has variance {title}",
            **about,
        )
    pathwise = Study.batched(
        partial(_integral, "x", "pathwise", hurst, n), truth=(1 - n ** (1 - 2 * hurst)) / 2, reuse=True
    )
    assert checks.bias(pathwise, title="The pathwise integral of W dW has the mean (1 - n^(1-2H)) / 2")
    assert checks.mean(pathwise, at_least=0.1, title="The pathwise integral of W dW has a mean above 0")
    sure = Study.batched(partial(_integral, "exp(t)", "pathwise", hurst, n))
    assert checks.mean(
        sure,
        at_least=0.1,
        expect="fail",
        title="The pathwise integral of exp(t) dW, whose integrand is not random, has a mean above 0",
        source="Bishwal, section 1",
    )


@pytest.mark.parametrize("hurst", sampled([0.4, 0.7], 0.7))
def test_ito_formula(hurst: float) -> None:
    """Ito's formula holds with the Wick integral, and the ordinary chain rule with Stratonovich's."""

    def residual(kind: str, corrected: bool, rng: Generator, count: int, sizes: Any) -> Any:
        fine, columns = fractional.fbm(rng, count, sizes[-1], hurst), []
        for n in sizes:
            w, times = fine[:, :: sizes[-1] // n], np.linspace(0, 1, n + 1)
            correction = -np.cos(w[:, :-1]) @ np.diff(times ** (2 * hurst)) / 2
            columns.append(
                np.cos(w[:, -1]) - 1 - fractional.integral("-sin(x)", w, hurst, 1 / n, kind) - corrected * correction
            )
        return np.column_stack(columns)

    statement = r"\(F(W_T) = F(0) + \int F'(W) \diamond dW + H \int F''(W)\, t^{2H - 1} dt\), here for the cosine."
    for kind, corrected, expect in [("wick", True, "pass"), ("stratonovich", False, "pass"), ("wick", False, "fail")]:
        title = f"The chain rule holds for the {kind.title()} integral {'with' if corrected else 'without'} Ito's term"
        study = Study.batched(partial(residual, kind, corrected), [16, 256], 0.0)
        assert checks.consistency(study, expect=expect, title=title, statement=statement, source="Bishwal, section 1")


@pytest.mark.parametrize("hurst", sampled(BOTH_SIDES, 0.7))
def test_girsanov(hurst: float) -> None:
    """Weighted by the likelihood, fractional Brownian motion becomes fractional OU."""
    n, horizon = 64, 2.0
    likelihood, dt = FOU.likelihood(hurst, horizon / n), horizon / n

    def weighted(rng: Generator, count: int) -> Any:
        w = fractional.fbm(rng, count, n, hurst, horizon=horizon)
        density = np.exp(likelihood.log_density(w, FOU.theta))
        return np.column_stack([density, density * w[:, -1] ** 2])

    truth = [1, oracles.euler_fou_variance(n, dt, hurst, FOU.theta)]
    title, statement = (
        "The likelihood ratio has mean 1, and as a weight it gives the noise the variance of fractional OU",
        r"\(L = \exp(\int Q\, dZ - \int Q^2 dv / 2)\).",
    )
    assert checks.bias(
        Study.batched(weighted, truth=truth, block=4096),
        title=title,
        statement=statement,
        source="Bishwal, section 1.4",
    )

    def printed(rng: Generator, count: int) -> Any:
        w = fractional.fbm(rng, count, n, hurst, horizon=horizon)
        drift = FOU.theta * w[:, :-1]
        return np.exp(
            (drift * np.diff(w)).sum(axis=1) - drift**2 @ np.diff(np.linspace(0, horizon, n + 1) ** (2 * hurst)) / 2
        )

    if hurst > 0.5:
        assert checks.bias(
            Study.batched(printed, truth=1.0),
            expect="fail",
            title="The likelihood ratio that treats the increments of the noise as independent has mean 1",
            source="Bishwal, (2.3)",
        )


def test_anticipative_girsanov() -> None:
    """A shift that looks ahead needs the Carleman-Fredholm determinant."""
    slopes = np.array([[0.5, 0.4], [-0.2, 0.3]])
    carleman_fredholm = np.linalg.det(np.eye(2) + slopes) * math.exp(-np.trace(slopes))

    def weighted(factor: float, rng: Generator, count: int) -> Any:
        z = draws(rng, count, 2)
        density = factor * fractional.anticipative_density(z, z @ slopes.T, slopes)
        return np.column_stack([density, density * (z + z @ slopes.T)[:, 0] ** 2])

    for factor, expect, title in [
        (1.0, "pass", "Weighted with the Carleman-Fredholm determinant, the shifted noise has mass and variance 1"),
        (1 / carleman_fredholm, "fail", "Weighted with no determinant, the shifted noise has mass and variance 1"),
        (
            math.exp(np.trace(slopes)),
            "fail",
            "Weighted with the plain determinant, the shifted noise has mass and variance 1",
        ),
    ]:
        study = Study.batched(partial(weighted, factor), truth=1.0, block=4096)
        assert checks.bias(study, expect=expect, title=title, source="Kusuoka; Bishwal, Proposition 1.3")


@pytest.mark.parametrize("hurst", sampled([0.3, 0.5, 0.7], 0.5, 0.7))
def test_martingale_over_bracket(hurst: float) -> None:
    """The ratio of the likelihood's martingale to its bracket fades as theta grows, uniformly in time."""
    n, first = 512, 16
    fundamental = fractional.Fundamental(hurst, 1.0, n)
    source = (
        "Bishwal, Proposition 2.1 and Corollary 2.2" if hurst == 0.5 else "Bishwal, Proposition 2.2 and Corollary 2.3"
    )

    def level(rng: Generator, count: int) -> Any:
        m = fundamental.semimartingale(fractional.fbm(rng, count, n, hurst, horizon=n))
        return (np.abs(m[:, first:]) / fundamental.v[first:]).max(axis=1) * math.sqrt(
            oracles.martingale_variance(first, hurst)
        )

    limit = math.sqrt(math.pi / 2)
    assert checks.mean(
        Study.batched(level),
        at_least=limit - 0.25,
        at_most=limit,
        title="The largest scaled error in estimating a constant drift has a mean a little below the root of pi/2",
        statement=r"\(E \sup_{t \geq t_0} |M_t| / v_t = \sqrt{\pi / 2 v_{t_0}}\), less what the grid misses.",
        source=source,
    )

    def ratio(grows: bool, power: float, rng: Generator, count: int, thetas: Any) -> Any:
        w, columns = fractional.fbm(rng, count, n, hurst, horizon=n), []
        dm = np.diff(fundamental.semimartingale(w))
        for theta in thetas:
            q = fundamental.q((theta if grows else 2) + np.sin(theta * w))
            columns.append(
                (np.abs((q * dm).cumsum(axis=1)) / (q**2 * np.diff(fundamental.v)).cumsum(axis=1))[:, first:].max(
                    axis=1
                )
            )
        return np.column_stack(columns) / thetas**power

    for grows, power, expect, title in [
        (True, 0.0, "pass", "For the drift theta + sin(theta x), {} tends to 0 as theta grows"),
        (False, 0.5, "pass", "For the drift 2 + sin(theta x), {} grows more slowly than the root of theta"),
        (False, 0.0, "fail", "For the drift 2 + sin(theta x), {} tends to 0 as theta grows"),
    ]:
        study = Study.batched(partial(ratio, grows, power), [4, 16], 0.0, block=SMALL_BLOCK, settings={"size": "theta"})
        claim = title.format("the largest ratio of the likelihood's martingale to its variance")
        assert checks.consistency(study, expect=expect, title=claim, source=source)
