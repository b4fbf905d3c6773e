"""The 95% intervals of `esseen fit` cover, over ranges of the model's parameters and of the length of the series."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator

from esseen import Finding, Range, Study, checks
from esseen.kernels.fitting import FITTERS
from esseen.suites.intervals import oracles
from esseen.suites.intervals.oracles import Floats
from esseen.suites.profiles import by_profile

pytestmark = pytest.mark.esseen_long

Limits = dict[str, dict[str, Floats]]

SPEEDS = Range(0.01, 1, "log")
_REASON = "Some of these intervals are approximate, and the series may be shorter than one reversion time."


def limits(model: str, series: Floats, truth: Mapping[str, float], is_plain: bool = False) -> Limits:
    """The intervals, less each true value. Plain ones are the estimate give or take 1.96 standard errors.

    A series that cannot be fitted gets an interval that misses.
    """
    found = FITTERS[model].fit(series, 1.0, 0.95, 0)
    lowers = {}
    uppers = {}
    for name, true in truth.items():
        each = found[name]
        lower = each.value - 1.96 * each.se if is_plain else each.lower
        upper = each.value + 1.96 * each.se if is_plain else each.upper
        has_failed = np.isnan(lower) | np.isnan(upper)
        lowers[name] = np.where(has_failed, 1.0, lower - true)
        uppers[name] = np.where(has_failed, 2.0, upper - true)
    return {"lower": lowers, "upper": uppers}


def _lengths() -> list[int]:
    """The intervals are least exact on the shortest series, which both profiles take."""
    return by_profile(quick=[60, 120], thorough=[60, 120, 250])


def covers(study: Study, **options: Any) -> Finding:
    budget = by_profile(quick=40_000, thorough=None)
    return checks.coverage(study, at_least=0.9, replicates=budget, reason=_REASON, **options)


@pytest.mark.parametrize("is_plain", [False, True], ids=["ours", "plain"])
def test_ornstein_uhlenbeck(is_plain: bool) -> None:
    """The intervals of `ou` cover from any start, where the estimate give or take two standard errors does not."""

    def fitted(rng: Generator, count: int, length: int, speed: float, start: float) -> Limits:
        series = oracles.ornstein_uhlenbeck(rng, count, length, speed, start)
        return limits("ou", series, {"speed": speed, "mean": 0, "sigma": 1}, is_plain)

    study = Study.batched(fitted, truth=0, over={"speed": SPEEDS, "start": Range(0, 5), "length": _lengths()})
    assert covers(study, expect="fail" if is_plain else "pass")


def test_cox_ingersoll_ross() -> None:
    """The intervals of `cir` cover where Feller's condition holds: the ratio 2 speed mean / sigma^2 is at least 1."""

    def fitted(rng: Generator, count: int, length: int, speed: float, feller: float) -> Limits:
        sigma = (2 * speed / feller) ** 0.5
        series = oracles.cox_ingersoll_ross(rng, count, length, speed, sigma)
        return limits("cir", series, {"speed": speed, "mean": 1, "sigma": sigma})

    over = {"speed": SPEEDS, "feller": Range(1, 100, "log"), "length": _lengths()}
    assert covers(Study.batched(fitted, truth=0, over=over))


def test_fractional_noise() -> None:
    """The intervals of `fgn` cover, from rough noise to long memory."""

    def fitted(rng: Generator, count: int, length: int, hurst: float) -> Limits:
        series = oracles.fractional_noise(rng, count, length, hurst)
        return limits("fgn", series, {"hurst": hurst, "mean": 0, "sigma": 1})

    assert covers(Study.batched(fitted, truth=0, over={"hurst": Range(0.05, 0.95), "length": _lengths()}))
