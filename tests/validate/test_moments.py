"""Claims on moments where the usual interval does not serve: heavy tails, constants, failures and a small truth."""

import numpy as np
import pytest
from scipy import stats

from esseen import Study, checks
from esseen.stats.clipping import least_mean, least_variance


def student(scale, df=3):
    """With variance scale^2, and no fourth moment."""
    return Study.batched(lambda rng, count: scale * rng.standard_t(df, count) / np.sqrt(df / (df - 2)), truth=0)


@pytest.mark.parametrize(
    "check",
    [
        lambda study, **o: checks.variance(study, 1, **o),
        lambda study, **o: checks.covariance(study, [[1]], **o),
        lambda study, **o: checks.better(study, Study.batched(lambda rng, n: rng.normal(size=n), truth=0), **o),
    ],
    ids=["variance", "covariance", "rmse"],
)
def test_heavy_tails_do_not_hide_a_moment_that_is_far_too_large(check):
    assert check(student(500**0.5), max_replicates=2**15).verdict == "fail"
    assert check(student(0.99), max_replicates=2**15).verdict == "inconclusive"


def test_that_refutation_of_a_variance_is_exact():
    finding = checks.variance(Study.batched(lambda rng, count: rng.standard_cauchy(count)), 1)
    assert finding.verdict == "fail"
    assert finding.alpha_asymptotic == 0


@pytest.mark.parametrize("count", [200, 20_000])
def test_the_clipped_limits_hold_where_clipping_takes_nothing_away(count):
    """Values that reach the smallest cap, with a mean or a variance of 1."""
    rng, level, runs = np.random.default_rng(0), 0.2, 500
    means = [least_mean(8.0 * (rng.random(count) < 1 / 8), level) for _ in range(runs)]
    variances = [
        least_variance(np.sort(rng.choice([-2.0, 0, 2], count, p=[1 / 8, 3 / 4, 1 / 8])), level) for _ in means
    ]
    for limits in (np.array(means), np.array(variances)):
        assert (limits > 1).sum() <= stats.binom.isf(1e-3, runs, level)
        assert np.median(limits) > 1 - 15 / np.sqrt(count) - 40 / count


def resampled(weights):
    return lambda rng, count: rng.multinomial(10, weights, count)


def test_a_component_that_is_rightly_constant_passes_after_the_wait_for_rare_events():
    finding = checks.bias(Study.batched(resampled([0.5, 0.5, 0]), truth=[5, 5, 0]))
    assert finding
    assert finding.replicates >= 13_809
    assert checks.mean(Study.batched(resampled([0.5, 0.5, 0])), at_most=6)


def test_a_component_that_is_constant_but_for_rounding_passes():
    def subject(rng, count):
        shares = rng.dirichlet([1, 1, 1], count)
        return np.c_[shares, shares[:, 0] + shares[:, 1] + shares[:, 2]]

    assert checks.bias(Study.batched(subject, truth=[1 / 3, 1 / 3, 1 / 3, 1]))


def test_a_component_that_is_wrongly_constant_fails():
    def lost(rng, count):
        return rng.multinomial(10, [0.5, 0.45, 0.05], count) * [1, 1, 0]

    finding = checks.bias(Study.batched(lost, truth=[5, 4.5, 0.5]))
    assert finding.verdict == "fail"
    assert "component 2" in finding.measures[0].name
    assert checks.variance(Study.batched(lost), [2.5, 2.475, 0.475]).verdict == "fail"


def test_a_component_that_is_only_too_rare_to_show_is_not_refuted():
    weights = np.array([0.5, 0.5 - 1e-9, 1e-9])
    study = Study.batched(resampled(weights), truth=10 * weights)
    assert checks.bias(study, max_replicates=2**15).verdict == "inconclusive"
    assert checks.bias(study, absolute=True, tolerance=0.1)


def test_a_lone_constant_gets_no_verdict():
    study = Study.batched(lambda rng, count: rng.random(count) < 1e-9, truth=1e-9)
    assert checks.bias(study, max_replicates=2**15).verdict == "inconclusive"


@pytest.mark.parametrize(
    "check",
    [
        lambda study, limit: checks.mean(study, at_most=limit, support=(0, 1), max_replicates=2**16),
        lambda study, limit: checks.bias(study, absolute=True, tolerance=limit, support=(0, 1), max_replicates=2**16),
    ],
    ids=["mean", "bias"],
)
def test_a_bounded_mean_takes_each_failure_at_its_worst(check):
    def subject(rng, count):
        values = rng.random(count)
        return np.where(values > 0.8, np.nan, values)

    study = Study.batched(subject, truth=0, failure_rate=0.25)
    # The others have the mean 0.4. With the failures it may be anything from 0.32 to 0.52.
    assert check(study, 0.45).verdict == "inconclusive"
    assert check(study, 0.55)


def gradient(mean, sd):
    return Study.batched(lambda rng, count: rng.normal(mean, sd, count), truth=0.2, block=4096)


def test_a_bias_larger_than_the_truth_never_passes():
    assert checks.bias(gradient(-0.2, 100)).verdict != "pass"
    assert checks.bias(gradient(-0.2, 10)).verdict == "fail"
    right = checks.bias(gradient(0.2, 10))
    assert right
    assert max(each.interval.upper for each in right.measures if "truth" in each.name) <= 1
    assert checks.bias(gradient(0.2, 100), tolerance=0.05)


def test_a_wrong_coverage_gives_the_standard_error_over_the_spread():
    study = Study.batched(lambda rng, n: {"estimate": rng.normal(0, 2, n), "se": np.ones(n)}, truth=0)
    ratio = checks.coverage(study).notes[0].partition(" times the sd")[0].split()[-1]
    assert float(ratio) == pytest.approx(0.5, abs=0.03)


def test_a_comparison_with_failures_says_on_which_data_sets_it_holds():
    def fragile(rng, count):
        z = rng.normal(size=count)
        return np.where(z > 2, np.nan, z / 2)

    rival = Study.batched(lambda rng, count: rng.normal(size=count), truth=0)
    assert "where both succeed" in checks.better(Study.batched(fragile, truth=0, failure_rate=0.05), rival).claim


def test_an_offset_does_not_pass_for_an_autocovariance():
    def study(truth):
        return Study.batched(lambda rng, count: rng.normal(0.6, 0.8, (count, 20)), truth=truth)

    assert checks.autocovariance(study(0), [1, 0.36, 0.36]).verdict == "fail"
    assert checks.autocovariance(study(0.6), [0.64, 0, 0])
