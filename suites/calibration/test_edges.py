"""How often each check is wrong on the edge of its tolerance, where it is wrong most often.

Alpha is raised so that wrong verdicts can be counted. An interval misses on either side with probability alpha / 2.
"""

import itertools
from typing import Any

import numpy as np
import pytest

from esseen import Look, Measure, Study, intervals, judge, unrecorded
from esseen.suites.calibration import edges
from esseen.suites.calibration.oracles import DATA
from esseen.suites.calibration.rates import ALPHA, RIGHT, WRONG_PASS, claim_rates, mistake
from esseen.suites.profiles import by_profile

# One check or more for each kind of interval: of a mean, a variance, a count, a quantile, a slope and a distance.
QUICK = {
    "normal": ["distribution", "berry_esseen", "rate"],
    "skewed": ["bias", "variance", "coverage", "better_in_median_error"],
    "discrete": ["mean", "quantile", "consistency"],
}


def _cases() -> list[Any]:
    cases = []
    for (check, side), data in itertools.product(edges.CASES, DATA):
        marks = [] if side == "upper" and check in QUICK[data] else [pytest.mark.esseen_thorough]
        cases.append(pytest.param(check, data, side, marks=marks))
    return cases


@pytest.mark.parametrize(("check", "data", "side"), _cases())
def test_edge(check: str, data: str, side: str) -> None:
    """Wrong verdicts on the edge of the tolerance, in one look that spends all of alpha."""
    edge = edges.CASES[check, side](DATA[data])

    def run(rng: np.random.Generator) -> int:
        results = edge.draw(rng, edge.replicates)
        return mistake(lambda tolerance: edge.judge(results, tolerance, ALPHA).verdict, edge.discrepancy)

    assert all(claim_rates(run, f"{check.replace('_', ' ')}, {data} data"))


@pytest.mark.parametrize(
    "check",
    [
        "probability",
        *(pytest.param(name, marks=pytest.mark.esseen_thorough) for name in ("bias", "coverage", "variance")),
    ],
)
def test_all_looks(check: str) -> None:
    """Wrong verdicts on the edge of the tolerance, when the check may stop at any of its looks."""
    edge = edges.CASES[check, "upper"](DATA["skewed"])
    most = by_profile(quick=2**9, thorough=2**16)

    def run(rng: np.random.Generator) -> int:
        def verdict_at(tolerance: float) -> str:
            study = Study.batched(edge.draw, truth=0.0, block=min(most, 8192), name="inner", seed=seed)
            return edge.check(study, tolerance=tolerance, alpha=ALPHA, first_look=2, max_replicates=most).verdict

        seed = int(rng.integers(2**53))
        return mistake(verdict_at, edge.discrepancy)

    assert all(claim_rates(run, f"{check}, skewed data, looking again and again"))


@pytest.mark.parametrize(
    "check", ["coverage", *(pytest.param(name, marks=pytest.mark.esseen_thorough) for name in ("bias", "distribution"))]
)
def test_fixed_effort(check: str) -> None:
    """How often a fixed effort certifies a tolerance that is below the true discrepancy."""
    edge = edges.CASES[check, "upper"](DATA["skewed"])

    def run(rng: np.random.Generator) -> int:
        with unrecorded():
            study = Study.batched(edge.draw, truth=0.0, name="inner", seed=int(rng.integers(2**53)))
            finding = edge.check(study, tolerance=0.9 * edge.discrepancy, alpha=ALPHA, replicates=2048)
        return WRONG_PASS if finding and finding.tolerance < edge.discrepancy else RIGHT

    assert all(claim_rates(run, f"{check} at a fixed effort, skewed data", verdicts=["pass"]))


def test_a_miscalibrated_check_is_caught() -> None:
    """The calibration can fail: here is a check that takes draws for independent when each comes ten times."""

    def verdict(study: Study, tolerance: float) -> str:
        def look(level: float, sample: Any) -> Look:
            interval = intervals.widened_student(np.repeat(sample.estimate, 10), level)
            return Look([Measure("the mean", interval, at_most=tolerance)])

        return judge(study, "overconfident", "the mean is small", look, tolerance=tolerance, alpha=ALPHA).verdict

    def run(rng: np.random.Generator) -> int:
        results = rng.normal(edges.GAP, size=400)
        return mistake(lambda tolerance: verdict(Study.from_results(results), tolerance), edges.GAP)

    assert all(claim_rates(run, "a check that overcounts its replicates", expect="fail"))
