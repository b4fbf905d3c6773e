"""Kinds of fault that estimators have had in real libraries, each re-created beside its repair."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from esseen import Finding, Study, checks
from esseen.suites.faults.pairs import Floats, caught


def _mean_with_se(values: Floats) -> dict[str, Floats]:
    return {"estimate": values.mean(axis=1), "se": values.std(axis=1, ddof=1) / math.sqrt(values.shape[1])}


def test_workers_repeat_one_stream() -> None:
    """Four workers draw the same 25 numbers, which then count as 100."""

    def claim(copies: int, **options: Any) -> Finding:
        def pooled(rng: Generator, count: int) -> dict[str, Floats]:
            return _mean_with_se(np.tile(rng.standard_normal((count, 100 // copies)), copies))

        return checks.coverage(Study.batched(pooled, truth=0.0), df=99, **options)

    assert caught(claim, 4, 1, "one stream for all, the interval covers near its level")


def test_an_interval_lacks_its_critical_value() -> None:
    """An interval is the estimate plus or minus one standard error."""

    def claim(critical: float, **options: Any) -> Finding:
        def interval(rng: Generator, count: int) -> dict[str, Floats]:
            estimate, se = _mean_with_se(rng.standard_normal((count, 30))).values()
            return {"lower": estimate - critical * se, "upper": estimate + critical * se}

        return checks.coverage(Study.batched(interval, truth=0.0), **options)

    assert caught(claim, 1.0, special.stdtrit(29, 0.975), "no critical value, the interval covers near its level")


def _rescaled_range(noise: Floats) -> Floats:
    windows, ranges = 2 ** np.arange(3, 10), []
    for window in windows:
        pieces = noise.reshape(len(noise), -1, window)
        walks = (pieces - pieces.mean(axis=2, keepdims=True)).cumsum(axis=2)
        ranges.append((np.ptp(walks, axis=2) / pieces.std(axis=2)).mean(axis=1))
    return np.asarray(np.polyfit(np.log(windows), np.log(ranges), 1)[0])


def _quadratic_variations(noise: Floats) -> Floats:
    pairs = noise[:, 1:] + noise[:, :-1]
    return np.asarray(np.log2(np.square(pairs).mean(axis=1) / np.square(noise).mean(axis=1)) / 2)


def test_bias_at_small_sizes() -> None:
    """The rescaled range overstates the Hurst index of 1024 values of white noise. Quadratic variations do not."""

    def claim(hurst: Callable[[Floats], Floats], **options: Any) -> Finding:
        return checks.bias(
            Study.batched(lambda rng, count: hurst(rng.standard_normal((count, 1024))), truth=0.5), **options
        )

    assert caught(claim, _rescaled_range, _quadratic_variations, "the rescaled range, the bias is small")


STRIKE, VOLATILITY, DATES, PATHS_A_PRICE = 100.0, 0.2, 10, 48


def _prices(rng: Generator, count: int) -> Floats:
    step = VOLATILITY / math.sqrt(DATES)
    return np.asarray(STRIKE * np.exp(rng.normal(-(step**2) / 2, step, (count, DATES)).cumsum(axis=1)))


def _european_call(spot: Any, dates_left: int) -> Any:
    spread = VOLATILITY * math.sqrt(dates_left / DATES)
    moneyness = np.log(spot / STRIKE) / spread
    return spot * special.ndtr(moneyness + spread / 2) - STRIKE * special.ndtr(moneyness - spread / 2)


def _cash_flows(paths: Floats, lines: dict[int, Floats], floored: bool) -> Floats:
    """Longstaff-Schwartz at a zero rate. A date with no line yet gets one, fitted over all paths."""
    cash = np.maximum(paths[:, -1] - STRIKE, 0)
    for date in reversed(range(DATES - 1)):
        spot = paths[:, date]
        if date not in lines:
            lines[date] = np.polyfit(spot, cash, 1)
        stops = np.flatnonzero(spot - STRIKE > np.maximum(np.polyval(lines[date], spot), 0))
        if floored:
            stops = stops[spot[stops] - STRIKE > _european_call(spot[stops], DATES - 1 - date)]
        cash[stops] = spot[stops] - STRIKE
    return cash


def test_american_below_european() -> None:
    """One line fitted over all paths exercises a call too early. The repair never stops below the European value."""
    training = Study.batched(_prices).draw(2**16).estimate

    def claim(floored: bool, **options: Any) -> Finding:
        lines: dict[int, Floats] = {}
        _cash_flows(training, lines, floored)

        def price(rng: Generator, count: int) -> Floats:
            return np.asarray(
                _cash_flows(_prices(rng, count * PATHS_A_PRICE), lines, floored).reshape(count, -1).mean(axis=1)
            )

        # At a zero rate, the American call is worth just the European one.
        return checks.bias(Study.batched(price, truth=_european_call(STRIKE, DATES)), **options)

    assert caught(claim, False, True, "the bare line, the price is the European 7.97")
