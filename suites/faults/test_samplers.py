"""Kinds of fault that samplers and SDE schemes have had in real libraries, each re-created beside its repair."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import linalg

from esseen import Finding, Study, checks
from esseen.suites.faults.pairs import Floats, caught


def test_noise_scaled_by_a_variance() -> None:
    """A Langevin step scales its noise by the variance, not by its root."""
    h = 0.01

    def claim(noise: float, **options: Any) -> Finding:
        def chain(rng: Generator, count: int) -> Floats:
            x = np.zeros(count)
            for _ in range(400):
                x += -h * x + noise * rng.standard_normal(count)
            return x

        return checks.variance(Study.batched(chain), 1.0, **options)

    assert caught(claim, 2 * h, math.sqrt(2 * h), "noise 2h in place of its root, the stationary variance is 1")


def test_right_only_at_the_default_horizon() -> None:
    """Fractional noise is scaled as if the horizon were always 1."""
    hurst, horizon, n = 0.7, 10.0, 16
    k = np.arange(n)
    root = linalg.cholesky(
        linalg.toeplitz((k + 1) ** (2 * hurst) / 2 - k ** (2 * hurst) + abs(k - 1) ** (2 * hurst) / 2)
    )

    def claim(step: float, **options: Any) -> Finding:
        study = Study.batched(lambda rng, count: step**hurst * (rng.standard_normal((count, n)) @ root).sum(axis=1))
        return checks.variance(study, horizon ** (2 * hurst), **options)

    assert caught(claim, 1 / n, horizon / n, "a step of 1/n in place of T/n, the end point has variance T^2H")


def test_an_entry_point_ignores_its_parameters() -> None:
    """A second way to sample Brownian motion drops the drift and scale, which their defaults of 0 and 1 hide."""
    drift, scale, times = 0.5, 2.0, np.array([0.3, 1.0, 2.0])

    def claim(used: tuple[float, float], **options: Any) -> Finding:
        def at_times(rng: Generator, count: int) -> Floats:
            noise = rng.standard_normal((count, len(times))) * np.sqrt(np.diff(times, prepend=0))
            return np.asarray(used[0] * times + used[1] * noise.cumsum(axis=1))

        return checks.bias(Study.batched(at_times, truth=drift * times), **options)

    assert caught(claim, (0.0, 1.0), (drift, scale), "its parameters dropped, the mean is drift times t")


def test_a_factor_missing_from_the_drift() -> None:
    """The drift of geometric Brownian motion lacks its factor x."""
    mu, sigma, steps = 0.03, 0.2, 50

    def claim(proportional: bool, **options: Any) -> Finding:
        def price(rng: Generator, count: int) -> Floats:
            x = np.full(count, 100.0)
            for _ in range(steps):
                x += mu * (x if proportional else 1) / steps + sigma * x * rng.standard_normal(count) / math.sqrt(steps)
            return x

        return checks.bias(Study.batched(price, truth=100 * math.exp(mu)), **options)

    assert caught(claim, False, True, "drift mu in place of mu x, the mean is 100 exp(mu T)")


MU, SIGMA = 0.05, 0.5


def _exact(dw: Floats, dt: float) -> Floats:
    return np.asarray(np.exp((MU - SIGMA**2 / 2) * dt * dw.shape[1] + SIGMA * dw.sum(axis=1)))


def _milstein(coefficient: float, dw: Floats, dt: float) -> Floats:
    return np.asarray((1 + MU * dt + SIGMA * dw + coefficient * SIGMA**2 * (dw**2 - dt)).prod(axis=1))


def test_a_scheme_of_lower_order_than_claimed() -> None:
    """A Milstein scheme has 0.45 in place of 0.5, which leaves it with the strong order of Euler's."""

    def claim(coefficient: float, **options: Any) -> Finding:
        study = Study.coupled(partial(_milstein, coefficient), [32, 64, 128, 256, 512], exact=_exact)
        return checks.order(study, 1.0, **options)

    assert caught(claim, 0.45, 0.5, "the coefficient 0.45, the strong order is 1")


def test_an_order_fitted_inside_the_noise() -> None:
    """A bare slope through noisy errors makes a flaky test of a right scheme. An interval does not."""
    steps = np.array([4, 8, 16, 32])

    def errors(rng: Generator, count: int, steps: Floats) -> Floats:
        return np.asarray(np.abs(steps**-2.0 + steps[-1] ** -2.0 * rng.standard_normal((count, len(steps)))))

    def bare_test_fails(rng: Generator, count: int) -> Any:
        return np.abs(np.polyfit(-np.log(steps), np.log(errors(rng, count, steps)).T, 1)[0] - 2) > 0.3

    flaky = "A bare slope with tolerance 0.3 rejects the right scheme in over a quarter of runs"
    assert checks.probability(Study.batched(bare_test_fails), at_least=0.25, title=flaky)
    study = Study.batched(errors, steps, 0.0)
    assert checks.order(study, 2.0, tolerance=0.3, title="The check certifies order 2 at that tolerance")
    assert checks.order(study, 1.5, tolerance=0.3, expect="fail", title="The same errors have order 1.5")


def test_components_reseeded_alike() -> None:
    """Two vectors that should be independent come from one seed. Each has the right law by itself."""

    def claim(offset: int, **options: Any) -> Finding:
        def pair(rng: Generator, count: int) -> Floats:
            seed = int(rng.integers(2**62))
            return np.column_stack(
                [np.random.default_rng(seed + shift).standard_normal(count) for shift in (0, offset)]
            )

        return checks.covariance(Study.batched(pair), np.eye(2), **options)

    assert caught(claim, 0, 1, "one seed for both, the covariance is the identity")


def test_a_sampler_breaks_at_an_edge() -> None:
    """Euler's scheme for CIR takes a bare square root, where Feller's condition fails and paths cross zero."""
    speed, level, xi, steps = 1.0, 0.04, 0.4, 100

    def claim(floor: float, **options: Any) -> Finding:
        def variance(rng: Generator, count: int) -> Floats:
            v = np.full(count, level)
            for _ in range(steps):
                v += speed * (level - v) / steps + xi * np.sqrt(np.maximum(v, floor) / steps) * rng.standard_normal(
                    count
                )
            return v

        return checks.bias(Study.batched(variance, truth=level), **options)

    assert caught(claim, -math.inf, 0.0, "a bare square root, the mean stays at its level", expect="broken")


def test_rare_nan() -> None:
    """A sampler gives NaN in its far tail, and nanmean hides it."""

    def draws(cut: float, rng: Generator, *shape: int) -> Floats:
        x = rng.standard_normal(shape)
        return np.where(x < cut, np.nan, x)

    def unbiased(cut: float, **options: Any) -> Finding:
        return checks.bias(Study.batched(lambda rng, count: draws(cut, rng, count), truth=0.0), **options)

    def seldom_fails(cut: float, **options: Any) -> Finding:
        return checks.failure_rate(
            Study.batched(lambda rng, count: draws(cut, rng, count), failure_rate=0.001), **options
        )

    def hidden(cut: float, **options: Any) -> Finding:
        study = Study.batched(lambda rng, count: np.nanmean(draws(cut, rng, count, 100), axis=1), truth=0.0)
        return checks.bias(study, **options)

    assert caught(unbiased, -2.39, -math.inf, "0.84% NaN, the bias of the draws is small", expect="broken")
    assert caught(seldom_fails, -2.39, -math.inf, "0.84% NaN, at most 0.1% fail")
    assert caught(hidden, -2.39, -math.inf, "the NaN hidden inside nanmean, the bias of a mean of 100 is small")
