"""The widened Student interval at the level that checks use, which a raised alpha says nothing about."""

import math
from typing import Any

import numpy as np
import pytest
from scipy import special, stats

from esseen import Study, checks, intervals
from esseen.suites.calibration.oracles import Floats
from esseen.suites.calibration.rare_misses import MissRatio, discretised

LEVEL = 1.5e-7
"""That of the interval behind a pass, at a look near the usual cost. The pass is wrong if one side of it misses."""
NEAR_THE_LIMIT = {"tolerance": 0.25, "reason": "The ratio tends to 1 as M grows, so no run could certify 1 itself."}

LAWS: dict[str, tuple[Any, ...]] = {
    "normal": (stats.norm(),),
    "exponential": (stats.expon(),),
    "Poisson": (stats.poisson(1),),
    "squared-normal": (stats.chi2(1),),
    "lognormal": (stats.lognorm(1),),
    "squared-exponential-error": (stats.expon(-1), np.square),
}
# Below these sizes the interval is nearly always withheld, which leaves no miss rate to measure.
FEWEST = {"squared-normal": 4096, "lognormal": 32768, "squared-exponential-error": 262144}
SMALL_CELLS = [(law, rows) for law in ("normal", "Poisson", "exponential", "lognormal") for rows in (300, 1000)]
QUICK = {("exponential", 4096)}


def _widened(values: Floats, level: float) -> tuple[float, float]:
    interval = intervals.widened_student(values, level)
    return interval.lower, interval.upper


def _student(values: Floats, level: float) -> tuple[float, float]:
    half_width = -special.stdtrit(len(values) - 1, level / 2) * values.std(ddof=1) / math.sqrt(len(values))
    return values.mean() - half_width, values.mean() + half_width


@pytest.mark.parametrize(
    ("law", "replicates"),
    [
        pytest.param(law, replicates, marks=[] if (law, replicates) in QUICK else [pytest.mark.esseen_thorough])
        for law in LAWS
        for replicates in (1024, 4096, 32768, 262144)
        if replicates >= FEWEST.get(law, 0)
    ],
)
def test_widened_student(law: str, replicates: int) -> None:
    """Each side of the widened Student interval misses no more often than half of its level of 1.5e-7."""
    study = Study(MissRatio(discretised(*LAWS[law]), replicates, LEVEL, _widened))
    room: dict[str, Any] = NEAR_THE_LIMIT if replicates > 4096 else {}
    assert checks.mean(study, at_most=1, title=f"Each side keeps to its level: {law} data, M = {replicates:,}", **room)


def test_plain_student() -> None:
    """The plain Student interval does miss too often at that level, which is why checks widen it."""
    study = Study(MissRatio(discretised(*LAWS["exponential"]), 1024, LEVEL, _student))
    assert checks.mean(
        study, at_most=1, expect="fail", title="Plain Student's misses are within its level: exponential data"
    )


@pytest.mark.parametrize(
    ("law", "rows"),
    [("normal", 100), *(pytest.param(*case, marks=pytest.mark.esseen_thorough) for case in SMALL_CELLS)],
)
def test_small_cells(law: str, rows: int) -> None:
    """At the level that `esseen assess` gives one of 24 claims, the lower guard still keeps the misses within it."""
    sides = MissRatio(discretised(*LAWS[law]), rows, 1e-3 / 24, _widened)
    # On skewed data one side misses too rarely for an interval of its own.
    study = Study(lambda rng: sides(rng).sum())
    assert checks.mean(study, at_most=1, title=f"Both sides together keep to one side's level: {law} data, {rows} rows")
