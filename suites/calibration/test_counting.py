"""Checks that count events, at the default alpha: their error rates follow exactly from the counts that decide."""

import bisect
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from scipy import stats

from esseen import Finding, Study, checks, profile, unrecorded
from esseen.suites.calibration.oracles import verdict_probabilities
from esseen.suites.profiles import sampled

ALPHA = 1e-6
RATE, EDGES = 0.05, (0.0375, 0.0625)

Check = Callable[..., Finding]
CHECKS: dict[str, tuple[Callable[[Any], Any], Check]] = {
    "probability": (
        np.asarray,
        lambda study, **options: checks.probability(study, at_least=RATE, at_most=RATE, tolerance=0.0125, **options),
    ),
    "coverage": (lambda misses: {"lower": misses}, checks.coverage),
    "rejection_rate": (lambda rejects: {"pvalue": 1.0 - rejects}, checks.rejection_rate),
}
"""What the subject returns for an array of events, and the check."""


def _drawn(name: str, rate: float, most: int) -> Finding:
    outcomes, check = CHECKS[name]
    with unrecorded():
        study = Study.batched(lambda rng, count: outcomes(rng.random(count) < rate), truth=0.5, block=128)
        return check(study, max_replicates=most)


def _levels(name: str, most: int) -> dict[int, float]:
    """The level of each look, read back from the upper limits of a claim on the edge, which takes all its looks."""
    figure = _drawn(name, EDGES[1], most).figure
    assert figure is not None
    looks = figure["replicates"].values.astype(int)
    levels = stats.binom.cdf(np.rint(figure["estimate"].values * looks), looks, figure["upper"].values)
    return dict(zip(looks.tolist(), levels.tolist(), strict=True))


def _band(name: str, replicates: int, level: float) -> tuple[int, int, int, int]:
    """Ask the check itself which counts pass and fail. Finished results give a pass half of alpha, and a fail all."""
    outcomes, check = CHECKS[name]

    def first_count(start: float, end: float, alpha: float, verdict: str, wanted: bool) -> int:
        def has_turned(count: int) -> bool:
            with unrecorded():
                study = Study.from_results(outcomes(np.arange(replicates) < count), truth=0.5)
                return (check(study, alpha=alpha).verdict == verdict) == wanted

        return bisect.bisect_left(range(round(end * replicates)), True, lo=round(start * replicates), key=has_turned)

    # The counts that pass, if there are any, reach from below the claimed rate to about this.
    middle = 0.0485
    return (
        first_count(0, middle, level, "fail", False),
        first_count(0, middle, 2 * level, "pass", True),
        first_count(middle, 0.25, 2 * level, "pass", False) - 1,
        first_count(middle, 0.25, level, "fail", True) - 1,
    )


@pytest.mark.parametrize("name", sampled(CHECKS, "probability"))
def test_exact_error_rates(name: str) -> None:
    """The probability of a wrong verdict at the default alpha, summed exactly over the looks."""
    most = 2**21 if profile() == "thorough" else 2**16
    # The figure of coverage shows intervals, not looks. It has those of rejection_rate, as the first claim confirms.
    levels = _levels("rejection_rate" if name == "coverage" else name, most)
    spent = _drawn(name, RATE, most)
    hits = round(spent.measures[0].interval.estimate * spent.replicates)
    level = stats.binom.cdf(hits, spent.replicates, spent.measures[0].interval.upper)
    title = f"The look that decides a true claim has the level that was read back: {name}"
    assert checks.close(level, levels[spent.replicates], 1e-6, relative=True, label="level", title=title)

    looks, bands = list(levels), [_band(name, replicates, level) for replicates, level in levels.items()]
    for edge in EDGES:
        for verdict, rate in zip(("pass", "fail"), verdict_probabilities(edge, looks, bands), strict=True):
            title = f"A wrong {verdict} is rarer than 1e-6: {name}, at a true rate of {edge}"
            assert checks.close(rate, 0, ALPHA, label=f"wrong-{verdict}-{edge}", title=title)
    passes, _ = verdict_probabilities(RATE, looks, bands)
    assert checks.close(
        passes, 1, ALPHA, label="right-pass", title=f"A true claim passes all but 1e-6 of the time: {name}"
    )
