"""How often a search over a range is wrong, at a raised alpha and with a small budget."""

import numpy as np
import pytest

from esseen import Finding, Range, Study, checks, unrecorded
from esseen.suites.calibration.rates import ALPHA, HAIR, RIGHT, WRONG_FAIL, WRONG_PASS, claim_rates
from esseen.suites.profiles import by_profile

pytestmark = pytest.mark.esseen_long

_OVER = {"a": Range(3, 4), "b": Range(3, 4)}


def searched(rng: np.random.Generator, usual: float, faulty_share: float) -> Finding:
    """The claim is a probability of at most a half. It is 1 on an inner share of `b`, which has no strata."""

    def subject(rng: np.random.Generator, count: int, a: float, b: float) -> np.ndarray:
        return rng.random(count) < (1.0 if 3.3 <= b < 3.3 + faulty_share else usual)

    with unrecorded():
        study = Study.batched(subject, over=_OVER, seed=int(rng.integers(2**53)), name="searched")
        return checks.probability(study, at_most=0.5, alpha=ALPHA, replicates=by_profile(quick=300, thorough=1200))


def test_a_fault_just_over_the_share_left_open() -> None:
    """A pass that speaks of a share of the range is wrong if the fault covers more than the rest."""
    stated = searched(np.random.default_rng(0), 0.1, 0.0).holds_on
    assert stated

    def run(rng: np.random.Generator, faulty_share: float) -> int:
        return WRONG_PASS if searched(rng, 0.1, faulty_share).verdict == "pass" else RIGHT

    about = f"a search that speaks of {stated:.0%} of the range"
    assert all(claim_rates(lambda rng: run(rng, 1 - stated + HAIR), about, verdicts=["pass"]))
    # The control reads a pass as if it spoke of 99% of the range.
    assert all(claim_rates(lambda rng: run(rng, 0.01), f"{about}, read as 99%", expect="fail", verdicts=["pass"]))


@pytest.mark.esseen_thorough
def test_a_subject_on_the_edge_everywhere() -> None:
    """The most suspect of many points must not be refuted for having been chosen."""

    def run(rng: np.random.Generator) -> int:
        return WRONG_FAIL if searched(rng, 0.5, 0.0).verdict == "fail" else RIGHT

    assert all(claim_rates(run, "a search", verdicts=["fail"]))
