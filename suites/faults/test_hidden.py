"""Faults that hide from an interval: in a wide spread, in a rare value, or beside an error that does shrink."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator
from scipy import special

from esseen import Finding, Study, checks
from esseen.suites.faults.pairs import Floats, caught

SPOT, RATE, VOLATILITY = 100.0, 0.05, 0.2
PRICING_FAULTS = {
    "no discount": (100.0, {"discounted": False}),
    "no Ito term": (150.0, {"ito": False}),
    "a doubled payoff": (180.0, {"factor": 2.0}),
}


def black_scholes(strike: float) -> float:
    d = (math.log(SPOT / strike) + RATE) / VOLATILITY + VOLATILITY / 2
    return float(SPOT * special.ndtr(d) - strike * math.exp(-RATE) * special.ndtr(d - VOLATILITY))


def call_payoff(
    rng: Generator, count: int, strike: float, discounted: bool = True, ito: bool = True, factor: float = 1.0
) -> Floats:
    end = SPOT * np.exp(RATE - ito * VOLATILITY**2 / 2 + VOLATILITY * rng.standard_normal(count))
    return np.asarray(factor * math.exp(-RATE * discounted) * np.maximum(end - strike, 0))


@pytest.mark.parametrize("fault", PRICING_FAULTS)
def test_a_wide_spread_hides_a_wrong_price(fault: str) -> None:
    """A call's payoff varies so much that a price 5% to 111% too high is within 0.05 standard deviations."""
    strike, mistakes = PRICING_FAULTS[fault]

    def claim(changes: dict[str, Any], **options: Any) -> Finding:
        study = Study.batched(partial(call_payoff, strike=strike, **changes), truth=black_scholes(strike), block=2048)
        return checks.bias(study, **options)

    assert caught(claim, mistakes, {}, f"{fault}, the mean payoff is near the Black-Scholes price")


def test_a_rare_value_carries_the_mean() -> None:
    """One draw in a thousand is 10,000 too large, which raises the mean from 1 to 11."""

    def claim(spike: float, **options: Any) -> Finding:
        study = Study.batched(lambda rng, count: rng.exponential(size=count) + spike * (rng.random(count) < 0.001))
        return checks.mean(study, at_most=2, **options)

    assert caught(claim, 10_000, 0, "the rare value, the mean is at most 2")


def offset(rng: Generator, errors: Floats) -> Floats:
    return errors + 1.1 / 32


def gross_errors(rng: Generator, errors: Floats) -> Floats:
    return np.where(rng.random(errors.shape) < 0.08, 100.0, errors)


@pytest.mark.parametrize("spoil", [offset, gross_errors])
def test_a_part_of_the_error_stays(spoil: Callable[[Generator, Floats], Floats]) -> None:
    """The typical error shrinks, but an offset or a share of gross errors is the same at every size."""

    def claim(spoiled: bool, **options: Any) -> Finding:
        def estimates(rng: Generator, count: int, sizes: Floats) -> Floats:
            errors = rng.standard_normal((count, len(sizes))) / np.sqrt(sizes)
            return spoil(rng, errors) if spoiled else errors

        return checks.consistency(Study.batched(estimates, [64, 256, 1024], 0.0), **options)

    assert caught(claim, True, False, f"the lasting {spoil.__name__.replace('_', ' ')}, the error shrinks")
