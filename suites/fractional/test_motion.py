"""The properties of fractional Brownian motion (Bishwal, section 1.1), and the samplers."""

import math
from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator
from scipy import stats

from esseen import Study, checks
from esseen.kernels import Model, fractional
from esseen.suites.fractional import oracles
from esseen.suites.fractional.problems import BOTH_SIDES

METHODS = ("circulant", "cholesky", "levinson")


@pytest.mark.parametrize("hurst", BOTH_SIDES)
def test_covariance(hurst: float) -> None:
    """Each of the three samplers gives the covariance of fractional Brownian motion, on a horizon other than 1."""
    steps, horizon = np.array([1, 7, 20, 50]), 10.0
    statement = r"\(E\, W_s W_t = (s^{2H} + t^{2H} - |t - s|^{2H}) / 2\)."

    def sample(method: str, rng: Generator, count: int) -> Any:
        return fractional.fbm(rng, count, 50, hurst, horizon=horizon, method=method)[:, steps]

    studies = {
        method: Study.batched(partial(sample, method), block=4096, settings={"H": hurst}, reuse=True)
        for method in METHODS
    }
    for method, study in studies.items():
        covariance = oracles.fbm_covariance(steps * horizon / 50, hurst)
        assert checks.covariance(
            study,
            covariance,
            title=f"The {method} sampler has the covariance of fractional Brownian motion",
            statement=statement,
        )
    brownian = oracles.fbm_covariance(steps * horizon / 50, 0.5)
    assert checks.covariance(
        study, brownian, expect="fail", title="The paths have the covariance of ordinary Brownian motion"
    )
    for method in METHODS[1:]:
        title = f"The circulant and {method} samplers agree in law"
        assert checks.distribution(
            studies["circulant"], studies[method], tolerance=0.03, title=title, reason="A cross-check."
        )


@pytest.mark.parametrize("hurst", BOTH_SIDES)
def test_increments_and_scaling(hurst: float) -> None:
    """Increments are stationary, and the process is self-similar."""
    paths = Study.batched(
        lambda rng, count: np.diff(fractional.fbm(rng, count, 16, hurst, horizon=8)[:, [0, 3, 12, 15]])[:, ::2],
        block=4096,
        reuse=True,
    )
    title = "An early and a late increment have one law"
    assert checks.distribution(paths, stats.norm(scale=1.5**hurst), tolerance=0.01, title=title, source="Bishwal, (P1)")
    title = "The increments have the law of ordinary Brownian motion's"
    assert checks.distribution(paths, stats.norm(scale=1.5**0.5), tolerance=0.01, expect="fail", title=title)
    study = Study.batched(
        lambda rng, count, t: fractional.fbm(rng, count, 64, hurst, horizon=64)[:, t], [4, 16, 64], 0.0, reuse=True
    )
    statement = r"\(W_{at}\) has the law of \(a^H W_t\)."
    assert checks.rate(
        study,
        hurst,
        title=f"The size of the path grows as t to the power {hurst}",
        statement=statement,
        source="Bishwal, (P4)",
    )
    assert checks.rate(study, 0.5, expect="fail", title="The size of the path grows as the root of t")


@pytest.mark.parametrize("hurst", BOTH_SIDES)
def test_memory(hurst: float) -> None:
    """Increments are correlated negatively below H = 1/2, and above it positively, as a power of the lag."""
    study = Study.batched(lambda rng, count: fractional.fgn(rng, count, 256, hurst), truth=0.0, reuse=True)
    exact, about = oracles.fgn_autocovariance(33, hurst), "It is below the autocovariance at the last lag, for H = 0.7."
    statement = r"\(r(n) \sim H (2H - 1)\, n^{2H - 2}\)."
    assert checks.autocovariance(
        study,
        exact,
        tolerance=0.015,
        title="The correlations of increments fade as a power of the lag",
        statement=statement,
        source="Bishwal, (P5) and (P6)",
        reason=about,
    )
    short = exact[1] ** np.arange(33)
    assert checks.autocovariance(
        study,
        short,
        tolerance=0.015,
        expect="fail",
        title="The correlations of increments fade geometrically, as in an AR(1)",
    )


@pytest.mark.parametrize("hurst", BOTH_SIDES)
def test_variation(hurst: float) -> None:
    """The variation of order 1/H is finite and not zero."""
    horizon = 2.0

    def variation(power: float, rng: Generator, count: int, sizes: Any) -> Any:
        path = fractional.fbm(rng, count, sizes[-1], hurst, horizon=horizon)
        return np.column_stack([(np.abs(np.diff(path[:, :: sizes[-1] // n])) ** power).sum(axis=1) for n in sizes])

    limit = horizon * oracles.absolute_moment(1 / hurst)
    for power, expect in [(1 / hurst, "pass"), (2, "fail")]:
        assert checks.consistency(
            Study.batched(partial(variation, power), [128, 512], limit),
            expect=expect,
            title=f"The variation of order {power:.3g} tends to {limit:.4f}",
            statement=r"\(\sum |\Delta W|^{1/H} \to T\, E|N|^{1/H}\).",
            source="Bishwal, (P8)",
        )


@pytest.mark.parametrize("hurst", BOTH_SIDES)
def test_quadratic_variation(hurst: float) -> None:
    """The quadratic variation vanishes above H = 1/2 and explodes below it, where Brownian motion's does neither."""

    def squares(rng: Generator, count: int, sizes: Any) -> Any:
        path = fractional.fbm(rng, count, sizes[-1], hurst)
        return np.column_stack([(np.diff(path[:, :: sizes[-1] // n]) ** 2).sum(axis=1) for n in sizes])

    study, exponent = Study.batched(squares, [32, 128, 512], 0.0, reuse=True), 1 - 2 * hurst
    title = f"The quadratic variation over n steps is of the order of n to the power {exponent:.1f}"
    assert checks.rate(study, exponent, title=title, source="Bishwal, (P15)")
    assert checks.rate(
        study,
        0.0,
        expect="fail",
        title="The quadratic variation settles as the steps shrink, as Brownian motion's does",
    )


def test_one_half_is_brownian() -> None:
    """At H = 1/2 the increments are uncorrelated, and so, being Gaussian, independent."""
    for hurst, expect in [(0.5, "pass"), (0.6, "fail")]:
        study = Study.batched(partial(fractional.fgn, n=64, hurst=hurst), truth=0.0)
        title = f"At H = {hurst} the increments are white noise"
        assert checks.autocovariance(study, np.eye(9)[0], expect=expect, title=title, source="Bishwal, (P3)")


@pytest.mark.parametrize("hurst", BOTH_SIDES)
def test_iterated_logarithm(hurst: float) -> None:
    """The constant of the iterated logarithm is the root of 2. No run decides a limsup: this tests one far window."""
    times = np.arange(2048, 4096, 0.5)
    covariance = oracles.lamperti_autocovariance(np.arange(len(times) + 1) * 0.5, hurst)

    def largest(rng: Generator, count: int) -> Any:
        return (fractional.stationary(rng, count, covariance)[:, 1:] / np.sqrt(np.log(times))).max(axis=1)

    study = Study.batched(largest, settings={"H": hurst, "log t": "from 2048 to 4096"}, reuse=True)
    for constant, expect, title in [(math.sqrt(2), "pass", "the root of 2"), (1.0, "fail", "1")]:
        assert checks.probability(
            study,
            at_most=0.1,
            event=partial(np.less, 1.1 * constant),
            expect=expect,
            title=f"Far out, the path over t^H sqrt(log log t) seldom passes {title} by more than a tenth",
            statement=r"\(\limsup W_t \,/\, (t^H \sqrt{\log \log t}) = \sqrt{2}\), where \(W_1\) has variance 1.",
            source="Bishwal, (P9), corrected",
        )
    title = "Far out, the path over t^H sqrt(log log t) nearly always passes 0.75 times the root of 2"
    assert checks.probability(study, at_least=0.9, event=lambda x: x > 0.75 * math.sqrt(2), title=title)


@pytest.mark.parametrize("hurst", BOTH_SIDES)
def test_exact_fou(hurst: float) -> None:
    """The fractional OU sampler is exact even at a long step, where Euler's scheme is not."""
    steps, dt, theta = np.array([1, 2, 12]), 0.5, -1.0
    covariance = oracles.fou_covariance(steps * dt, hurst, theta)
    exact = Study.batched(
        lambda rng, count: fractional.fou(rng, count, 12, hurst, theta=theta, dt=dt)[:, steps], block=4096
    )
    assert checks.covariance(exact, covariance, title="The exact sampler has the covariance of fractional OU")
    model = Model("-x")
    rough = Study.batched(
        lambda rng, count: fractional.euler(rng, count, 12, hurst, model=model, dt=dt)[:, steps], block=4096
    )
    assert checks.covariance(
        rough, covariance, expect="fail", title="Euler's scheme at a long step has the covariance of fractional OU"
    )
