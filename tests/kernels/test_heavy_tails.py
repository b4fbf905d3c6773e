"""A long-run mean is refused where a few extreme values carry it, and covers where it is given."""

import numpy as np
import pytest
from scipy import stats

from esseen.kernels import InputError, Model, long_run_mean
from esseen.kernels.ergodic import ErgodicInterval, Steps, estimate

OU = Model("-x", "sqrt(2)")
SURE = 1 - 1e-7


def proportional(sigma):
    """Its law has a power tail of index 1 + 2 / sigma^2, and x^2 has the mean 2 / (2 - sigma^2)."""
    return Model("1 - x", "sigma*x", constants={"sigma": sigma})


@pytest.mark.parametrize(
    ("model", "f"),
    [
        (proportional(1.5), "x^2"),
        (proportional(1.2), "x^2"),
        (Model("-x", "sqrt(1 + 2*x^2)"), "x^3"),
        (OU, "exp(0.45*x^2)"),
        (OU, "x > 4"),
        (OU, "x < 4"),
    ],
    ids=["infinite mean", "infinite variance", "both tails", "a steep f", "a rare event", "a nearly sure event"],
)
def test_a_mean_that_rests_on_a_few_values_is_refused(model, f):
    with pytest.raises(InputError, match="few extreme values"):
        long_run_mean(model, f, n=100_000, rng=0)


@pytest.mark.parametrize(
    ("model", "f", "truth"),
    [(proportional(0.5), "x^2", 8 / 7), (proportional(1.5), "x > 1", stats.gamma.cdf(8 / 9, 17 / 9))],
    ids=["a mild power tail", "a bounded f"],
)
def test_other_means_under_a_power_tail_are_not(model, f, truth):
    result = long_run_mean(model, f, level=SURE, rng=0)
    assert result.lower < truth < result.upper


def test_without_n_the_run_is_lengthened_until_a_rare_event_is_common_enough(monkeypatch):
    monkeypatch.setattr(estimate, "_DEFAULT_STEPS", 10_000)
    result = long_run_mean(OU, "x > 3", level=SURE, rng=0)
    assert result.n > 10_000
    assert result.lower < stats.norm.sf(3) < result.upper


def test_an_event_that_only_the_start_meets_is_refused():
    with pytest.raises(InputError, match=r"carried by 0 of|one value on all paths"):
        long_run_mean(Model("-x"), "x > 4", x0=5, rng=0)


def test_the_far_starts_of_the_trial_are_no_heavy_tail():
    result = long_run_mean(Model("-x"), "exp(x)", level=SURE, rng=0)
    assert result.n == 100_000
    assert result.lower < np.exp(0.25) < result.upper


def test_few_paths_are_told_how_many_it_takes():
    with pytest.raises(InputError, match=r"Give paths=\d+"):
        long_run_mean(OU, "x > 2.5", n=30_000, paths=8, rng=0)
    assert long_run_mean(OU, "x > 2.5", n=30_000, rng=0).lower > 0


def test_the_interval_covers_just_short_of_refusal():
    rng, count, truth = np.random.default_rng(0), 200, stats.norm.sf(2.5)
    procedure = ErgodicInterval(OU, "x > 2.5", steps=Steps(0.1, 1 / 3), paths=64)
    with pytest.raises(InputError, match="few extreme values"):
        procedure(rng, 1, [2000])
    result = procedure(rng, count, [10_000])
    assert ((result["lower"] > truth) | (result["upper"] < truth)).sum() <= stats.binom.isf(1e-4, count, 0.05)


def test_the_limits_of_a_probability_lie_between_0_and_1():
    settings = {"n": 10_000, "paths": 64, "level": 1 - 1e-15, "rng": 0}
    assert long_run_mean(OU, "x > 2.5", **settings).lower == 0
    assert long_run_mean(OU, "x < 2.5", **settings).upper == 1
    assert long_run_mean(OU, "x", **settings).lower < 0
