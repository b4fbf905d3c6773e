"""What a pin holds a study to, and what it lets pass."""

import numpy as np
import pytest

from esseen import RunSettings, Study
from esseen.baselines import comparing
from esseen.baselines.comparing import gives_stored_replicates, lacks, mismatch
from esseen.baselines.pinning import pin


def study(draw, seed=0, name="a", **options):
    return Study.batched(draw, name=name, seed=seed, block=1024, parallel=False, **options)


def compare(made, baseline):
    return [each.finding for each in comparing.compare(made, baseline)]


def against(old, new, seed=0, **options):
    [finding] = compare(study(new, seed, **options), pin(study(old, **options)))
    return finding


def refuted(finding):
    """The name of the measure that failed most clearly."""
    assert finding.verdict == "fail", finding
    return finding.measures[0].name


def mean_of(used=20, order=1, shift=0.0, inflate=1.0):
    def subject(rng, count):
        values = rng.standard_normal(20 * count)[::order].reshape(count, 20)[:, :used]
        return {"estimate": values.mean(axis=1) + shift, "se": np.full(count, inflate * used**-0.5)}

    return subject


def with_intervals(half_width):
    def subject(rng, count):
        estimate, reach = rng.standard_normal(count), half_width(rng, count)
        return {"estimate": estimate, "lower": estimate - reach, "upper": estimate + reach}

    return subject


def correlated(correlation, dimension=2, noise=lambda rng, shape: rng.standard_normal(shape)):
    """The first and the last component."""

    def subject(rng, count):
        values = noise(rng, (count, dimension))
        values[:, -1] = correlation * values[:, 0] + np.sqrt(1 - correlation**2) * values[:, -1]
        return values

    return subject


def gamma(negative=0.0):
    return lambda rng, count: rng.gamma(2, size=count) * np.where(rng.random(count) < negative, -0.01, 1)


HALF_WIDTHS = {
    "constant": lambda rng, count: np.full(count, 1.96),
    "student": lambda rng, count: 2 * np.sqrt(rng.chisquare(9, count) / 9),
    "discrete": lambda rng, count: 1.0 + rng.integers(0, 2, count),
    "heavy": lambda rng, count: 1 + np.abs(rng.standard_cauchy(count)),
    "unbounded": lambda rng, count: np.where(rng.random(count) < 0.2, np.inf, 2),
}


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_mean_against_its_baseline(seed):
    baseline = pin(study(mean_of(), seed, truth=0))
    [same], [reordered], [wasteful] = (
        compare(study(draw, seed, truth=0), baseline)
        for draw in (mean_of(), mean_of(order=-1), mean_of(18, inflate=0.9**0.5))
    )
    assert (same.verdict, reordered.verdict, wasteful.verdict) == ("pass", "pass", "fail")
    assert same.replicates <= 2**14
    [rmse] = [measure.interval for measure in wasteful.measures if "RMSE over" in measure.name]
    assert rmse.lower < (20 / 18) ** 0.5 < rmse.upper
    for limit in ("RMSE is at most 2.5% larger", "mean width is at most 5% larger", "points lower"):
        assert limit in same.claim


def test_only_worse_fails():
    assert against(mean_of(15), mean_of(), truth=0)
    assert "|bias|" in refuted(against(mean_of(15), mean_of(shift=0.04, inflate=1.1), truth=0))
    assert "loss of coverage" in refuted(against(mean_of(15), mean_of(15, inflate=0.9), truth=0))


@pytest.mark.parametrize("half_width", HALF_WIDTHS.values(), ids=HALF_WIDTHS)
def test_intervals_ten_times_as_wide_fail_by_name(half_width):
    old, wide = with_intervals(half_width), with_intervals(lambda rng, count: 10 * half_width(rng, count))
    assert "width" in refuted(against(old, wide, truth=0))
    assert against(old, old, truth=0).replicates <= 2**14
    assert against(old, old, seed=1, truth=0)


def test_a_one_sided_interval_has_a_width_too():
    def bound(reach):
        return lambda rng, count: {"estimate": (z := rng.standard_normal(count)), "lower": z - reach}

    assert "width" in refuted(against(bound(1.64), bound(16.4), truth=0))
    assert against(bound(1.64), bound(1.64), seed=1, truth=0)


@pytest.mark.parametrize("truth", [None, 0])
@pytest.mark.parametrize("new", [-0.8, 1.0])
def test_a_changed_correlation_fails_by_name(new, truth):
    finding = against(correlated(0.8), correlated(new), truth=truth)
    assert "correlation of components 0 and 1" in refuted(finding)
    assert finding.measures[0].interval.lower < new - 0.8 < finding.measures[0].interval.upper
    assert against(correlated(0.8), correlated(0.8), seed=1, truth=truth)


@pytest.mark.parametrize("form", [{"noise": lambda rng, shape: rng.standard_cauchy(shape)}, {"dimension": 12}])
def test_dependence_is_guarded_without_moments_and_in_many_dimensions(form):
    baseline = pin(study(correlated(0.8, **form)))
    assert "dependence" in refuted(*compare(study(correlated(-0.8, **form)), baseline))
    assert all(compare(study(correlated(0.8, **form), seed=1), baseline))


@pytest.mark.parametrize("seed", range(3))
def test_a_few_impossible_draws_fail_by_name(seed):
    """Two in a thousand, so that the bug shows on any seed."""
    assert "below the baseline's range" in refuted(against(gamma(), gamma(0.002), seed))
    assert against(gamma(), gamma(), seed)


def test_one_negative_draw_in_a_thousand_is_refuted():
    def every_thousandth(rng, count):
        values = rng.gamma(2, size=count)
        values[rng.choice(count, count // 1000, replace=False)] = -0.01
        return values

    assert "below the baseline's range" in refuted(against(gamma(), every_thousandth))


def test_changed_pvalues_beside_an_estimate_fail_by_name():
    def testing(power):
        return lambda rng, count: {"estimate": rng.standard_normal(count), "pvalue": rng.random(count) ** power}

    assert "p-values" in refuted(against(testing(4), testing(2), truth=0))
    assert against(testing(4), testing(4), seed=1, truth=0)


def test_every_size_is_guarded_within_one_alpha():
    def sized(at_smallest, seed=0):
        def draw(rng, count, sizes):
            return rng.standard_normal((count, 3)) / np.sqrt(sizes) * [at_smallest, 1, 1]

        return study(draw, seed, sizes=[16, 64, 256], truth=0)

    baseline = pin(sized(1))
    worse = compare(sized(10), baseline)
    assert [finding.verdict for finding in worse] == ["fail", "pass", "pass"]
    assert ("size 16" in worse[0].claim, "|errors|" in refuted(worse[0])) == (True, True)
    assert sum(finding.alpha for finding in worse) == pytest.approx(1e-6)
    assert all(compare(sized(1, seed=1), baseline))


@pytest.mark.parametrize(
    ("draw", "verdict"),
    [
        (lambda rng, count: rng.poisson(2, count) + rng.poisson(2, count), "pass"),
        (lambda rng, count: rng.poisson(4, count) * (1 + 1e-15), "pass"),
        (lambda rng, count: rng.binomial(20, 0.2, count), "fail"),
        (lambda rng, count: rng.normal(4, 2, count), "fail"),
    ],
)
def test_a_sampler_must_keep_its_law(draw, verdict):
    assert against(lambda rng, count: rng.poisson(4, count), draw).verdict == verdict


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, count: rng.integers(0, 2, count),
        lambda rng, count: rng.poisson(4, count),
        lambda rng, count: rng.pareto(1.5, count),
        lambda rng, count: rng.multinomial(5, [0.4, 0.6], count),
        lambda rng, count: 101325 + 1e-3 * rng.standard_normal(count),
    ],
)
def test_an_unchanged_sampler_passes_cheaply_and_on_another_seed(draw):
    baseline = pin(study(draw))
    [same], [reseeded] = (compare(study(draw, seed), baseline) for seed in (0, 1))
    assert (same.verdict, reseeded.verdict, same.replicates <= 2**15) == ("pass", "pass", True)


def test_heavy_tails_are_guarded():
    def cauchy(scale):
        return lambda rng, count: scale * rng.standard_cauchy(count)

    assert against(cauchy(1), cauchy(1), seed=1, truth=0)
    assert against(cauchy(1), cauchy(1.5), truth=0).verdict == "fail"


@pytest.mark.parametrize(("truth", "word"), [(0, "RMSE"), (None, "variance")])
def test_a_larger_spread_is_refuted_though_its_tails_allow_no_interval(truth, word):
    baseline = pin(study(normal, truth=truth))

    def spread(scale):
        rows = scale * np.random.default_rng(0).standard_normal(20_000)
        rows[7] = 1000
        [finding] = compare(Study.from_results(rows, truth=truth), baseline)
        return next(measure.verdict for measure in finding.measures if f"the {word} over" in measure.name)

    assert (spread(1.5), spread(1)) == ("fail", "inconclusive")


def rare(rate, size=1.0, of=1):
    return lambda rng, count: size * (rng.random((count, of)) < rate).mean(axis=1)


def spoilt(draw, share=0.0, value=0.0):
    return lambda rng, count: np.where(rng.random(count) < share, value, draw(rng, count))


def lognormal_mean(rng, count):
    return rng.lognormal(0, 1.5, (count, 10)).mean(axis=1)


def student(rng, count):
    return rng.standard_t(2, count)


def normal(rng, count):
    return rng.standard_normal(count)


def with_se(se, **ends):
    def subject(rng, count):
        estimate, spread = rng.standard_normal(count), np.sqrt(rng.chisquare(99, count) / 99)
        return {"estimate": estimate, "se": se * spread} | {end: estimate + reach for end, reach in ends.items()}

    return subject


def pvalues(change=lambda p: p, beside=False):
    return lambda rng, count: (
        {"pvalue": change(rng.random(count))} | ({"estimate": rng.random(count)} if beside else {})
    )


def too_small(p):
    return np.where(p < 0.018, p / 20 + 1e-5, p)


def floored(p):
    return np.maximum(p, 0.01)


ENDS = {"lower": -2, "upper": 2}
# The pinned subject, its options, and each loss with a word of the measure that refutes it.
LOSSES = {
    "rare event": (rare(0.002), {"truth": 0.002}, [(rare(0.002, 1000), "|errors|"), (rare(0.012), "|errors|")]),
    "rarer event": (rare(1e-4, of=10), {"truth": 1e-4}, [(rare(1e-3, of=10), "|errors|"), (rare(0), "differ")]),
    "constant": (rare(0.01), {}, [(rare(0), "share")]),
    "constant estimate": (rare(0.01), {"truth": 0.01}, [(rare(0), "differ")]),
    "skewed": (lognormal_mean, {"truth": np.exp(1.125)}, [(spoilt(lognormal_mean, 0.002, 1e6), "|errors|")]),
    "no variance": (student, {"truth": 0}, [(spoilt(student, 0.004, -999), "|errors|")]),
    "se": (with_se(1), {}, [(with_se(0.1), "width"), (with_se(0.9), "width"), (with_se(0), "width below")]),
    "se beside ends": (with_se(1, **ENDS), {"truth": 0}, [(with_se(k, **ENDS), "from se") for k in (0.1, 10)]),
    "p-values": (pvalues(), {}, [(pvalues(too_small), "below"), (pvalues(floored), "below")]),
    "p-values beside": (pvalues(beside=True), {}, [(pvalues(f, True), "p-values") for f in (too_small, floored)]),
    "failures": (
        spoilt(normal, 0.002, np.nan),
        {"truth": 0, "failure_rate": 0.05},
        [(spoilt(normal, 0.04, np.nan), "failure rate")],
    ),
}


@pytest.mark.parametrize(("old", "options", "losses"), LOSSES.values(), ids=LOSSES)
def test_a_loss_that_the_bulk_does_not_show_fails_by_name(old, options, losses):
    baseline = pin(study(old, **options))
    for new, word in losses:
        assert word in refuted(*compare(study(new, **options), baseline))
    for seed in (0, 1):
        assert all(compare(study(old, seed, **options), baseline))


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        (lambda rng, count: rng.uniform(-2, 2, count), normal, {"truth": 0}),
        (rare(1e-4, of=10), rare(1e-4, of=40), {"truth": 1e-4}),
        (spoilt(normal, 0.02, np.nan), normal, {"truth": 0, "failure_rate": 0.05}),
    ],
)
def test_an_improvement_with_other_tails_passes(old, new, options):
    assert against(old, new, **options)


def test_a_bias_with_no_interval_still_grows_by_its_size():
    old = study(normal, truth=0, run=RunSettings(replicates=8192))
    new = Study.from_results(spoilt(normal, 0.003, -999)(np.random.default_rng(0), 8192), truth=0)
    [finding] = compare(new, pin(old))
    [growth] = [measure.interval.estimate for measure in finding.measures if "|bias|" in measure.name]
    assert (finding.verdict != "pass", growth > 0) == (True, True)


def test_a_pin_at_a_fixed_effort_records_the_tolerance_that_it_supports():
    def capped(seed):
        return study(mean_of(), seed, truth=0, run=RunSettings(replicates=4096))

    baseline = pin(capped(0))
    [size] = baseline.sizes
    assert (size.replicates, size.guards[0].kind) == (4096, "rmse")
    assert 0.1 < size.guards[0].tolerance < 0.3
    findings = [finding for seed in range(20) for finding in compare(capped(seed), baseline)]
    assert all(findings)
    assert {finding.asked for finding in findings} == {None}
    assert np.mean([finding.replicates for finding in findings]) < 1.2 * 4096


def test_what_cannot_be_pinned_or_compared_says_why():
    assert "broke" in pin(study(lambda rng, count: np.full(count, np.nan))).unpinned
    baseline = pin(study(mean_of(), truth=0))
    assert "from 0 to none" in mismatch(study(mean_of()), baseline)
    assert "from 0 to 0.1" in mismatch(study(mean_of(shift=0.1), truth=0.1), baseline)
    assert "no longer returns se" in mismatch(study(gamma(), truth=0), baseline)
    assert "from 1 to 2" in mismatch(study(correlated(0), truth=0), baseline)
    assert "sizes have changed" in mismatch(study(lambda rng, count, sizes: rng.random(count), sizes=[4]), baseline)
    assert mismatch(study(mean_of(), truth=1e-12), baseline) == ""


def test_a_pin_says_what_a_study_has_gained():
    baseline = pin(study(gamma(), truth=0))
    assert lacks(study(gamma(), truth=0), baseline) == ()
    assert lacks(study(mean_of(), truth=0), baseline) == ("the coverage", "the intervals' width")


def test_a_pin_tells_whether_a_study_still_gives_its_replicates():
    baseline = pin(study(mean_of(), seed=3, truth=0))
    assert gives_stored_replicates(study(mean_of(), name="b", truth=0), baseline)
    assert not gives_stored_replicates(study(mean_of(19), name="b", truth=0), baseline)
    assert not gives_stored_replicates(study(mean_of(inflate=2), name="b", truth=0), baseline)
