"""Checks that count events, at the default alpha: their error rates follow exactly from the counts that decide."""

import bisect
import functools
from collections.abc import Callable

import numpy as np
import pytest

from esseen import Finding, Study, checks, profile, unrecorded
from esseen.suites.calibration.oracles import verdict_probabilities

ALPHA = 1e-6
EDGES = (0.0375, 0.0625)

CHECKS: dict[str, Callable[..., Finding]] = {
    "probability": lambda events, **options: checks.probability(
        Study.from_results(events), at_least=EDGES[0], at_most=EDGES[1], **options
    ),
    "coverage": lambda misses, **options: checks.coverage(Study.from_results({"lower": misses}, truth=0.5), **options),
    "rejection_rate": lambda rejects, **options: checks.rejection_rate(
        Study.from_results({"pvalue": 1.0 - rejects}), **options
    ),
}


def _band(check: Callable[..., Finding], replicates: int) -> tuple[int, int, int, int]:
    """Ask the check itself which counts pass and fail at one look."""

    @functools.cache
    def ends(count: int) -> tuple[bool, bool, bool, bool]:
        with unrecorded():
            measure = check(np.arange(replicates) < count, alpha=ALPHA / 16).measures[0]
        interval, low, high = measure.interval, measure.at_least, measure.at_most
        return interval.upper >= low, interval.lower >= low, interval.upper > high, interval.lower > high

    def first_count_where(condition: int) -> int:
        return bisect.bisect_left(range(replicates // 4), True, key=lambda count: ends(count)[condition])

    a, b, c, d = map(first_count_where, range(4))
    return a, b, c - 1, d - 1


@pytest.mark.parametrize("name", CHECKS)
def test_exact_error_rates(name: str) -> None:
    """The probability of a wrong verdict at the default alpha, summed exactly over the looks."""
    looks = [2**power for power in range(10, 22 if profile() == "thorough" else 17)]
    bands = [_band(CHECKS[name], replicates) for replicates in looks]
    for edge in EDGES:
        for verdict, rate in zip(("pass", "fail"), verdict_probabilities(edge, looks, bands), strict=True):
            title = f"A wrong {verdict} is rarer than 1e-6: {name}, at a true rate of {edge}"
            assert checks.close(rate, 0, ALPHA, label=f"wrong-{verdict}-{edge}", title=title)
    passes, _ = verdict_probabilities(0.05, looks, bands)
    assert checks.close(
        passes, 1, ALPHA, label="right-pass", title=f"A true claim passes all but 1e-6 of the time: {name}"
    )
