"""A fixed effort follows evidence that points outside the asked limits, and passes only what it has proved."""

import numpy as np
import pytest
from scipy import special, stats

from esseen import Look, Measure, RunSettings, Study, checks, intervals, judge

SEEDS = range(100)


def normal(seed, mean=0.0, sd=1.0, **options):
    def draw(rng, count):
        z = rng.normal(mean, sd, count)
        return {"estimate": z, "se": np.ones(count), "pvalue": 2 * special.ndtr(-np.abs(z))}

    return Study.batched(draw, truth=0.0, seed=seed, block=25, **options)


def sd_that_misses(share):
    return special.ndtri(0.975) / special.ndtri(1 - share / 2)


FAULTS = {
    "a bias of 0.3 sd": (checks.bias, 200, {"mean": 0.3}),
    "a variance 25% high": (lambda study, **o: checks.variance(study, 1, **o), 1000, {"sd": 1.25**0.5}),
    "a coverage of 80%": (checks.coverage, 100, {"sd": sd_that_misses(0.2)}),
    "a size of 15%": (checks.rejection_rate, 200, {"sd": sd_that_misses(0.15)}),
}


@pytest.mark.slow
@pytest.mark.parametrize(("check", "effort", "fault"), FAULTS.values(), ids=FAULTS)
def test_a_fault_that_the_effort_cannot_refute_is_followed_until_it_is(check, effort, fault):
    wrong = [check(normal(seed, **fault), replicates=effort) for seed in SEEDS]
    assert sum(finding.verdict == "fail" for finding in wrong) >= 90
    right = [check(normal(seed), replicates=effort) for seed in SEEDS]
    assert all(right)
    assert np.mean([finding.replicates for finding in right]) < 1.2 * effort


def test_the_effort_of_a_run_follows_a_lead_too():
    finding = checks.bias(normal(0, mean=0.3, run=RunSettings(replicates=200)))
    assert finding.verdict == "fail"
    assert finding.replicates > 200
    assert "pointed outside the asked limits" in finding.notes[0]


def test_evidence_against_an_exact_law_is_a_lead():
    findings = [checks.distribution(normal(seed, sd=1.2), stats.norm(), replicates=500) for seed in range(10)]
    assert sum(finding.verdict == "fail" for finding in findings) >= 9


def test_a_lead_that_the_limit_on_replicates_cuts_short_is_no_pass():
    study = Study.batched(lambda rng, count: rng.permutation(count) % 5 == 0, block=25, run=RunSettings(replicates=100))
    finding = checks.probability(study, at_most=0.1, max_replicates=100, first_look=100)
    assert (finding.verdict, finding.limit) == ("inconclusive", "max_replicates")


@pytest.mark.parametrize(("misses", "verdict"), [(15, "inconclusive"), (7, "pass")])
def test_finished_rows_that_point_outside_are_inconclusive(misses, verdict):
    errors = np.random.default_rng(0).permutation(np.r_[np.full(misses, 3.0), np.linspace(-1, 1, 100 - misses)])
    study = Study.from_results({"estimate": errors, "se": np.ones(100)}, truth=0)
    assert checks.coverage(study, replicates=100).verdict == verdict


def tail_bound(x):
    return 2 * special.ndtr(-x)


def test_two_replicates_certify_nothing():
    broken = Study(lambda rng: np.nan, failure_rate=0.01)
    assert checks.failure_rate(broken, replicates=2).verdict == "fail"
    assert checks.consistency(normal(0, mean=9), within=1, probability=0.9, replicates=2).verdict == "fail"
    assert checks.deviation(normal(0, mean=9), tail_bound, replicates=2).verdict == "fail"
    sound = [
        checks.failure_rate(normal(0, failure_rate=0.01), replicates=2),
        checks.consistency(normal(0), within=3, probability=0.9, replicates=2),
        checks.deviation(normal(0), tail_bound, replicates=2),
    ]
    assert all(sound)
    assert all(finding.replicates > 10 for finding in sound)


def test_a_claim_whose_limits_exclude_nothing_never_passes():
    coin = Study.batched(lambda rng, count: rng.random(count) < 0.5)
    assert checks.probability(coin, at_most=0.9, tolerance=0.2).verdict == "inconclusive"
    assert checks.mean(coin, at_most=2, support=(0, 1)).verdict == "inconclusive"
    assert checks.probability(coin, at_most=0.9, tolerance=0.05)


def test_no_limit_is_shown_beyond_the_range_of_its_quantity():
    for finding in (checks.coverage(normal(0), replicates=60), checks.variance(normal(0), 1, tolerance=2)):
        assert finding
        assert finding.to_json()["measures"][0]["at_least"] is None
        assert "must be at most" in finding.sentence


def shares_with_limits_of_their_own(study, **options):
    def look(level, sample):
        share = intervals.clopper_pearson(int((np.abs(sample.error) <= 1).sum()), sample.replicates, level)
        return Look([Measure("the share", share, at_least=0.69, per_tolerance=None)], bounds=2)

    return judge(study, "shares", "each share is at least 0.69", look, tolerance=0, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "check",
    [lambda study, **o: checks.consistency(study, within=1, probability=0.69, **o), shares_with_limits_of_their_own],
    ids=["consistency", "a check of the user"],
)
def test_widened_limits_on_many_components_hold_alpha(check):
    true_share, alpha, runs = 1 - tail_bound(1), 0.05, 200
    passes = false_passes = 0
    for seed in range(runs):
        study = Study.batched(lambda rng, count: rng.normal(size=(count, 10)), truth=0, block=50, seed=seed)
        finding = check(study, replicates=400, alpha=alpha, first_look=400)
        passes += bool(finding)
        false_passes += bool(finding) and any(measure.at_least > true_share for measure in finding.measures)
    assert passes > 0.9 * runs
    assert false_passes <= stats.binom.isf(1e-3, runs, alpha)
