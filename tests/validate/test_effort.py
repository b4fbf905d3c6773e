"""A fixed effort, control variates, forecasts of the replicates needed, and `esseen plan`."""

import re

import numpy as np
import pytest
from scipy import special, stats

from esseen import Look, Measure, RunSettings, Study, UsageError, checks, intervals, judge


def normal(seed=0, shift=0.0, **options):
    def draw(rng, count):
        z = rng.normal(shift, 1, count)
        return {"estimate": z, "se": np.ones(count), "pvalue": special.ndtr(z)}

    return Study.batched(draw, truth=0.0, seed=seed, block=100, name="normal", **options)


def shrinking(seed=0):
    return Study.batched(lambda rng, count, n: rng.normal(size=(count, 2)) / np.sqrt(n), [16, 256], 0.0, seed=seed)


def pairs(seed=0):
    return Study.batched(lambda rng, count: rng.normal(size=(count, 2)), truth=0.0, seed=seed)


def chain(seed=0):
    return Study.chain(
        lambda rng, x: rng.normal(size=x.shape), lambda rng, n: rng.normal(size=n), batched=True, seed=seed
    )


TRUE_CLAIMS = {
    "bias": (normal, checks.bias),
    "mean": (
        normal,
        lambda study, tolerance=0.05, **o: checks.mean(study, at_least=0, at_most=0, tolerance=tolerance, **o),
    ),
    "variance": (normal, lambda study, **o: checks.variance(study, 1, **o)),
    "covariance": (pairs, lambda study, **o: checks.covariance(study, np.eye(2), **o)),
    "autocovariance": (pairs, lambda study, **o: checks.autocovariance(study, [1, 0], **o)),
    "quantile": (normal, lambda study, **o: checks.quantile(study, 0.5, 0, **o)),
    "probability": (normal, lambda study, **o: checks.probability(study, at_most=0.5, event=np.signbit, **o)),
    "coverage": (normal, checks.coverage),
    "rejection_rate": (normal, checks.rejection_rate),
    "normality": (normal, checks.normality),
    "uniformity": (normal, checks.uniformity),
    "distribution": (normal, lambda study, **o: checks.distribution(study, stats.norm(), strict=False, **o)),
    "joint law": (pairs, lambda study, **o: checks.distribution(study, stats.multivariate_normal([0, 0]), **o)),
    "invariance": (chain, checks.invariance),
    "always": (normal, lambda study, **o: checks.always(study, np.isfinite, **o)),
    "deviation": (
        normal,
        lambda study, **o: checks.deviation(study, lambda x: 2 * special.ndtr(-x), thresholds=[2, 2.5], **o),
    ),
    "rate": (shrinking, lambda study, **o: checks.rate(study, -0.5, **o)),
    "order": (shrinking, lambda study, tolerance=0.02, **o: checks.order(study, 0.5, tolerance=tolerance, **o)),
}


@pytest.mark.parametrize(("make", "check"), TRUE_CLAIMS.values(), ids=TRUE_CLAIMS)
def test_a_true_claim_passes_on_every_seed_and_states_the_tolerance_certified(make, check):
    findings = [check(make(seed), replicates=1000) for seed in range(20)]
    assert all(findings)
    assert np.median([finding.replicates for finding in findings]) <= 2000
    first = findings[0]
    assert first.tolerance > first.asked
    assert all(measure.verdict == "pass" for measure in first.measures)
    plain = check(make(), tolerance=first.tolerance, max_replicates=first.replicates).claim
    assert first.claim == f"{plain}, at a fixed effort of {first.replicates:,} replicates"


def test_it_refutes_at_the_tolerance_asked_for():
    finding = checks.bias(normal(shift=0.4), replicates=1000)
    assert (finding.verdict, finding.tolerance, finding.asked) == ("fail", 0.05, None)


def test_it_ends_early_if_the_tolerance_asked_for_is_certified():
    finding = checks.bias(normal(), replicates=10**6)
    assert (finding.verdict, finding.tolerance, finding.asked) == ("pass", 0.05, None)
    assert finding.replicates < 40_000


def test_it_goes_on_where_its_replicates_allow_no_interval():
    skewed = Study.batched(lambda rng, count: rng.chisquare(1, count), truth=1.0, block=100)
    finding = checks.bias(skewed, replicates=300)
    assert finding
    assert 300 < finding.replicates <= 4800
    assert "more were drawn" in finding.notes[0]
    cauchy = Study.batched(lambda rng, count: rng.standard_cauchy(count), truth=0.0)
    assert checks.bias(cauchy, replicates=300, expect="inconclusive")
    assert checks.variance(Study.batched(lambda rng, count: rng.gamma(10, size=count)), 10, replicates=1000)


def test_a_draw_that_a_block_shares_is_still_seen():
    for seed in range(10):
        shared = Study.batched(lambda rng, count: rng.normal(size=count) + rng.normal(), truth=0.0, seed=seed)
        assert "depend on each other" in checks.bias(shared, replicates=1000).sentence


def test_an_error_that_may_not_shrink_is_not_certified():
    still = Study.batched(lambda rng, count, n: rng.normal(size=(count, 2)), [16, 64], 0.0)
    assert not checks.consistency(still, replicates=100)


def test_a_users_check_and_a_failure_rate_are_worded_from_their_measures():
    def look(level, sample):
        return Look(
            [
                Measure(
                    "the third moment",
                    intervals.empirical_bernstein(np.tanh(sample.error), (-1, 1), level),
                    -0.01,
                    0.01,
                    per_tolerance=1,
                )
            ]
        )

    finding = judge(normal(), "third", "the third moment is within 0.01 of 0", look, tolerance=0.01, replicates=1000)
    assert f"third moment is between -{finding.tolerance} and {finding.tolerance}, at a fixed" in finding.headline
    assert "the failure rate is at most 0.0" in checks.bias(normal(failure_rate=0.001), replicates=1000).headline


def test_the_effort_of_a_run_spares_controls_and_yields_to_a_checks_own():
    run = RunSettings(replicates=500)
    assert checks.bias(normal(run=run)).replicates == 500
    assert checks.bias(normal(run=run), replicates=700).replicates == 700
    assert checks.bias(normal(run=run), max_replicates=400).replicates == 400
    assert checks.bias(Study(lambda rng: rng.standard_cauchy(), truth=0, run=run), max_replicates=600).replicates == 600
    assert checks.bias(normal(shift=0.1, run=run), expect="fail")


def test_finished_results_are_a_fixed_effort_only_if_asked():
    study = Study.from_results(np.random.default_rng(0).normal(size=1000), truth=0)
    assert (checks.bias(study).verdict, checks.bias(study, replicates=1000).verdict) == ("inconclusive", "pass")


@pytest.mark.parametrize("name", ["bias", "variance", "coverage", "distribution", "order"])
def test_an_effort_that_certifies_nothing_is_refused_before_any_call(name):
    study = TRUE_CLAIMS[name][0]()
    with pytest.raises(UsageError, match="too small") as refusal:
        TRUE_CLAIMS[name][1](study, replicates=10)
    assert not any(store.count for store in study.source.stores.values())
    enough = int(re.search(r"Give it ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    assert TRUE_CLAIMS[name][1](study, replicates=enough)


def test_coverage_takes_its_limit_in_the_users_terms():
    assert checks.coverage(normal(), at_least=0.92).claim == "the intervals cover the truth at least 92% of the time"
    assert checks.coverage(normal(shift=0.8), at_least=0.92, expect="fail")
    wide = Study.from_results({"estimate": np.r_[np.zeros(992), np.full(8, 9)], "se": np.ones(1000)}, truth=0)
    assert re.search(r"at least 9[67]", checks.coverage(wide, at_least=0.985, replicates=1000).claim)
    with pytest.raises(UsageError, match="one of the two"):
        checks.coverage(normal(), at_least=0.92, tolerance=0.5)


def test_a_gross_bias_shows_early():
    for shift in (100, -100):
        finding = checks.bias(Study(lambda rng, shift=shift: rng.normal(shift), truth=0), first_look=64)
        assert finding.verdict == "fail"
        assert finding.replicates <= 512


def huber(shift=0.0, control=lambda errors: errors, seed=0):
    """The slope of a line through 50 points, by Huber's weights, with the error of least squares beside it."""

    def draw(rng, count):
        x, noise = rng.normal(size=(2, count, 50))
        y = 2 * x + noise
        slope = squares = (x * y).sum(axis=1) / (x * x).sum(axis=1)
        for _ in range(10):
            weights = 1.345 / np.maximum(np.abs(y - slope[:, None] * x), 1.345)
            slope = (weights * x * y).sum(axis=1) / (weights * x * x).sum(axis=1)
        return {"estimate": slope + shift, "control": control(squares - 2)}

    return Study.batched(draw, truth=2.0, seed=seed, block=250)


def test_a_control_certifies_a_huber_fit_in_2000_replicates():
    for seed in range(10):
        finding = checks.bias(huber(seed=seed), replicates=2000)
        assert (finding.verdict, finding.tolerance, finding.replicates) == ("pass", 0.05, 2000)
    assert "if the control has a mean of 0" in finding.headline
    assert checks.bias(huber(shift=0.015), replicates=2000, expect="fail")
    assert checks.mean(huber(), at_least=1.993, at_most=2.007, max_replicates=2000)


def test_controls_may_be_many_idle_or_repeated():
    study = huber(control=lambda errors: np.c_[errors, 2 * errors, 0 * errors, errors[::-1] * 0 + np.sign(errors)])
    assert checks.bias(study, replicates=2000).tolerance == 0.05
    assert study.replay(3)["control"].shape == (4,)
    assert study.data["control"].dims == ("replicate", "which_control")


def test_a_plain_vector_subject_shares_its_control():
    def subject(rng):
        z = rng.normal()
        return {"estimate": z + 0.1 * rng.normal(size=2), "control": z}

    assert checks.bias(Study(subject, truth=0), replicates=1000).tolerance == 0.05


def test_a_control_whose_mean_is_not_zero_is_refused():
    with pytest.raises(UsageError, match="must have mean 0"):
        checks.bias(huber(control=lambda errors: errors + 0.1), replicates=2000)


@pytest.mark.parametrize(
    ("outcome", "truth"),
    [
        (
            lambda z: {"estimate": np.where(z > 2, np.nan, z + np.sin(9 * z) / 9), "control": z},
            stats.truncnorm(-9, 2).mean(),
        ),
        (lambda z: {"estimate": z, "control": (z > 3.5) - special.ndtr(-3.5)}, 0),
        (lambda z: {"estimate": z, "control": z}, 0),
        (lambda z: {"estimate": z, "control": np.where(z > 2, np.nan, z)}, 0),
    ],
    ids=["failures", "a rare event", "an exact fit", "missing"],
)
def test_a_control_that_cannot_be_trusted_is_left_out(outcome, truth):
    study = Study.batched(lambda rng, count: outcome(rng.normal(size=count)), truth=truth, failure_rate=0.05)
    finding = checks.bias(study, tolerance=0.05, strict=True, replicates=1000)
    assert finding
    assert "not used" in finding.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize(("width", "verdict"), [(0.7, "fail"), (1.0, "pass")])
def test_1000_fits_tell_a_narrow_posterior_from_a_right_one_on_200_seeds(width, verdict):
    def fit(rng, y):
        return rng.normal(y[:, None] / 2, width * 0.5**0.5, (len(y), 99))

    for seed in range(200):
        study = Study.posterior(
            lambda rng, n: rng.normal(size=n), lambda rng, mu: rng.normal(mu), fit, batched=True, block=125, seed=seed
        )
        assert checks.uniformity(study, replicates=1000).verdict == verdict


NEEDS = {name: TRUE_CLAIMS[name] for name in ("bias", "mean", "variance", "coverage", "quantile", "normality", "rate")}
NEEDS["distribution"] = (normal, lambda study, **o: checks.distribution(study, stats.norm(), tolerance=0.02, **o))
NEEDS["always"] = (normal, lambda study, **o: checks.always(study, np.isfinite, **o))
NEEDS["a rare event"] = (normal, lambda study, **o: checks.probability(study, at_most=1e-3, event=np.isinf, **o))
NEEDS["a loose bound"] = (normal, lambda study, **o: checks.deviation(study, lambda x: 2 * np.exp(-x * x / 8), **o))


def skewed_means(sizes):
    def subject(rng, count, sizes):
        return rng.gamma(sizes, size=(count, len(sizes))) / sizes - 1

    return lambda seed: Study.batched(subject, sizes=sizes, truth=0, seed=seed)


NEEDS["consistency"] = (skewed_means([25, 100]), checks.consistency)


@pytest.mark.slow
@pytest.mark.parametrize(("make", "check"), NEEDS.values(), ids=NEEDS)
def test_the_replicates_foreseen_for_a_true_claim_are_within_a_factor_two(make, check):
    real = np.mean([check(make(seed)).replicates for seed in range(10)])
    for cap in (200, 1000, 5000):
        for finding in (check(make(seed), max_replicates=cap) for seed in range(20)):
            assert finding or real / 2 < finding.needed < 2 * real


def cauchy_errors(seed):
    def subject(rng, count, sizes):
        return rng.standard_cauchy((count, 2)) / np.sqrt(sizes)

    return Study.batched(subject, sizes=[25, 100], truth=0, seed=seed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "check"),
    [
        (cauchy_errors, checks.consistency),
        (skewed_means([1, 4, 16, 64]), lambda study, **o: checks.berry_esseen(study, 1, **o)),
    ],
)
def test_a_cost_that_depends_on_the_subject_is_foreseen_from_its_shape(make, check):
    real = np.mean([check(make(seed)).replicates for seed in range(10)])
    for cap in (1000, 5000):
        assert real / 2 < np.median([check(make(seed), max_replicates=cap).needed for seed in range(11)]) < 2 * real


def test_no_replicates_are_foreseen_where_the_room_is_lost_in_noise():
    values = np.random.default_rng(0).standard_normal(1000)
    study = Study.from_results(values - values.mean())
    assert checks.mean(study, at_most=0.01).needed is None
    assert checks.mean(study, at_most=0.04).needed == pytest.approx((5.3 / 0.04) ** 2, rel=0.3)


def test_the_replicates_foreseen_follow_the_spread_of_skewed_data():
    def judged(seed, **options):
        return checks.variance(Study.batched(lambda rng, count: rng.gamma(4, size=count), seed=seed), 4, **options)

    real = np.mean([judged(seed).replicates for seed in range(10)])
    assert real / 1.5 < np.median([judged(seed, max_replicates=10_000).needed for seed in range(10)]) < 1.5 * real


SLOW_TESTS = """
import time
def slow(rng):
    time.sleep(0.002)
    return rng.normal()
def test_slow():
    study = Study(slow, truth=0)
    assert checks.bias(study)
    assert checks.quantile(study, 0.5, 0)
def test_quick():
    assert checks.bias(Study.batched(normal, truth=0))
    assert checks.bias(Study.batched(normal, truth=1), expect="fail")
"""


def test_a_run_at_a_fixed_effort_lists_its_claims_apart_and_replays(project):
    project.write("test_it.py", SLOW_TESTS)
    done = project.esseen("run", "test_it.py", "--replicates", "300")
    assert done.returncode == 0, done.stdout
    summary = project.summary()
    assert [claim["asked"] for claim in summary["claims"]] == [0.05, None, 0.05, 0.01]
    assert None not in summary["twins"].values()
    assert "Certified at a fixed effort" in project.page()
    assert project.esseen("verify", "esseen-report", "--replay").returncode == 0


def test_plan_times_the_claims_and_judges_none(project):
    project.write(
        "test_it.py", SLOW_TESTS.replace("truth=0)\n    assert checks.bias", "truth=9)\n    assert checks.bias")
    )
    done = project.esseen("plan", "test_it.py", "--budget", "120")
    assert done.returncode == 0, done.stdout
    # No call is quicker than its sleep, and no machine is as slow as the lower limit.
    assert 200 < int(re.search(r"With --replicates (\d+)", done.stdout)[1]) < 60_000
    assert "quantile" in done.stdout
    assert not (project.path / "esseen-report").exists()
    assert project.esseen("plan", "test_it.py", "--budget", "0.1").returncode == 1
    assert project.pytest("test_it.py", "--esseen-plan", "--esseen-replicates=300").returncode == 1


@pytest.mark.parametrize("per_tolerance", [None, 0.01])
def test_an_own_check_with_a_relative_tolerance_claims_no_more_than_its_limits(per_tolerance):
    """The mean is 8% above the stated 0.01, which 1,000 replicates cannot show."""

    def look(level, sample):
        interval = intervals.widened_student(sample.estimate, level)
        extra = {"per_tolerance": per_tolerance} if per_tolerance else {}
        return Look([Measure("the mean", interval, 0.0095, 0.0105, **extra)], bounds=2)

    study = Study.batched(lambda rng, count: rng.normal(0.0108, 0.02, count))
    finding = judge(
        study, "own", lambda most: f"the mean is within {most} of it", look, tolerance=0.05, replicates=1000
    )
    assert finding.verdict == "pass"
    assert finding.claim.startswith("the mean is within" if per_tolerance else "the mean is between")
    assert finding.tolerance > 0.08 if per_tolerance else finding.tolerance == 0.05
