"""How often a claim is wrong whose truth is itself the mean of a simulation."""

import math

import numpy as np
import pytest

from esseen import Study, checks, unrecorded
from esseen.suites.calibration.rates import ALPHA, RIGHT, WRONG_FAIL, claim_rates, mistake

_TRUTH_DRAWS = 100_000
_AVERAGED = 400
_REPLICATES = 2048


def _study(rng: np.random.Generator, is_told: bool, bias: float = 0.0) -> Study:
    """Each estimate is the mean of 400 exponential draws, so that together they know the mean better than the truth."""
    truth = rng.gamma(_TRUTH_DRAWS) / _TRUTH_DRAWS
    estimates = rng.gamma(_AVERAGED, size=_REPLICATES) / _AVERAGED + bias
    truth_se = truth / math.sqrt(_TRUTH_DRAWS) if is_told else None
    return Study.from_results(estimates, truth=truth, truth_se=truth_se, independent=True)


@pytest.mark.parametrize(("is_told", "expect"), [(True, "pass"), (False, "fail")], ids=["truth_se", "no truth_se"])
def test_an_unbiased_mean(is_told: bool, expect: str) -> None:
    """Without `truth_se`, the error of the truth is taken for a bias."""

    def run(rng: np.random.Generator) -> int:
        with unrecorded():
            return (
                WRONG_FAIL if checks.bias(_study(rng, is_told), strict=True, alpha=ALPHA).verdict == "fail" else RIGHT
            )

    about = f"an unbiased mean against a truth from 100,000 draws, {'with' if is_told else 'without'} truth_se"
    assert all(claim_rates(run, about, expect=expect, verdicts=["fail"]))


def test_a_bias_on_the_edge() -> None:
    def run(rng: np.random.Generator) -> int:
        with unrecorded():
            study = _study(rng, is_told=True, bias=0.02)
        return mistake(lambda limit: checks.bias(study, tolerance=limit, absolute=True, alpha=ALPHA).verdict, 0.02)

    assert all(claim_rates(run, "bias, with a simulated truth"))
