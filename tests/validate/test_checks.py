"""Each check passes a true claim and refutes a false one, within a ceiling on the replicates."""

import math

import numpy as np
import pytest
from scipy import signal, stats

from esseen import Study, UsageError, checks

WIDE = [64, 128, 256, 512, 1024]


def sampler(draw, truth=0.0):
    return Study.batched(draw, truth=truth)


def estimator(draw, sizes=WIDE, truth=0.0):
    """`draw(rng, shape, sizes)` gives independent estimates at all sizes."""
    return Study.batched(lambda rng, count, n: draw(rng, (count, len(n)), n), sizes, truth)


def gaussian(shift=0.0, scale=1.0):
    return sampler(lambda rng, count: rng.normal(shift, scale, count))


def at_rate(exponent, scale=1.0, shift=0.0, sizes=WIDE):
    return estimator(lambda rng, shape, n: shift + scale * rng.standard_normal(shape) * n**exponent, sizes)


def exponential_mean(sizes, factor=1.0):
    return estimator(lambda rng, shape, n: factor * rng.gamma(n, 1 / n, shape), sizes, 1.0)


def sample_variance(ddof):
    return sampler(lambda rng, count: rng.chisquare(9, count) / (10 - ddof), 1.0)


def coin(p):
    return sampler(lambda rng, count: rng.random(count) < p)


def slowly_normal():
    """Its distance to the normal law falls as n^(-1/4)."""
    return estimator(lambda rng, shape, n: (rng.standard_normal(shape) + 0.3 * n**-0.25) / np.sqrt(n), [4, 16, 64, 256])


def chernoff(x):
    return 2 * math.exp(-x * x / 2)


def cauchy():
    return estimator(lambda rng, shape, n: rng.standard_cauchy(shape))


def law(frozen):
    return sampler(lambda rng, count: frozen.rvs(count, random_state=rng))


def censored(rng, count):
    return np.maximum(rng.standard_normal(count), 0)


def censored_cdf(x):
    return np.where(x < 0, 0, stats.norm.cdf(x))


ROOT = np.array([[2.0, 0, 0], [0.5, 1, 0], [-0.1, 0.2, 0.3]])


def vectors(root=ROOT, shift=0.0):
    return sampler(lambda rng, count: shift + rng.standard_normal((count, 3)) @ root.T)


def chains(phi):
    def draw(rng, count):
        shocks = rng.standard_normal((count, 200))
        shocks[:, 0] /= math.sqrt(1 - phi**2)
        return signal.lfilter([1], [1, -phi], shocks)

    return sampler(draw)


AR_1 = 0.9 ** np.arange(11) / (1 - 0.81)


def mean_and_se(n, inflate=1.0):
    def draw(rng, count):
        se = inflate * np.sqrt(rng.chisquare(n - 1, count) / (n - 1) / n)
        return {"estimate": rng.normal(0, n**-0.5, count), "se": se}

    return sampler(draw)


def upper_limits():
    return sampler(lambda rng, count: {"lower": np.full(count, -np.inf), "upper": rng.normal(1.645, 1, count)})


def z_test(shift=0.0, scale=1.0):
    return sampler(lambda rng, count: {"pvalue": stats.norm.sf(rng.normal(shift, scale, count))})


def sign_test():
    return sampler(lambda rng, count: stats.binom.sf(rng.binomial(10, 0.5, count) - 1, 10, 0.5))


def sbc_ranks(width):
    return sampler(lambda rng, count: rng.binomial(19, stats.norm.cdf(rng.standard_normal(count) / width)))


def euler(dw, dt):
    return (1 + dt + 0.4 * dw).prod(axis=1)


def exact_gbm(dw, dt):
    return np.exp(0.92 + 0.4 * dw.sum(axis=1))


def without_drift(dw, dt):
    return (1 + 0.4 * dw).prod(axis=1)


def area(dw, dt):
    return (dw[..., 0].cumsum(axis=1) * dw[..., 1]).sum(axis=1)


def log_rate(n):
    return np.sqrt(np.log(n) / n)


def with_log():
    return estimator(lambda rng, shape, n: rng.standard_normal(shape) * log_rate(n))


STEPS = [16, 32, 64, 128]

# The claim, its verdict, and log2 of the most replicates that it may take. No verdict comes before eight blocks, 2^12,
# nor an asymptotic one before 2^14.
CASES = {
    "bias of the unbiased variance": (lambda: checks.bias(sample_variance(1)), "pass", 17),
    "bias with ddof 0": (lambda: checks.bias(sample_variance(0)), "fail", 14),
    "bias in own units": (lambda: checks.bias(gaussian(0.5, 100), tolerance=5, absolute=True), "pass", 17),
    "bias on a support": (lambda: checks.bias(coin(0.1), tolerance=0.05, absolute=True, support=(0, 1)), "fail", 14),
    "mean inside": (lambda: checks.mean(gaussian(1), at_least=0.9, at_most=1.1), "pass", 15),
    "mean with slack": (lambda: checks.mean(gaussian(1), at_least=1, at_most=1, tolerance=0.1), "pass", 15),
    "mean outside": (lambda: checks.mean(gaussian(1), at_most=0.8), "fail", 14),
    "mean of a rare event": (lambda: checks.mean(coin(1e-9), at_most=0.01, support=(0, 1)), "pass", 13),
    "probability inside": (lambda: checks.probability(coin(0.3), at_least=0.25, at_most=0.35), "pass", 14),
    "probability outside": (lambda: checks.probability(coin(0.3), at_least=0.4), "fail", 12),
    "probability of an event": (lambda: checks.probability(gaussian(), at_most=0.1, event=lambda x: x > 2), "pass", 12),
    "variance right": (lambda: checks.variance(gaussian(5, 2), 4), "pass", 17),
    "variance of skewed data": (lambda: checks.variance(exponential_mean([1]), 1), "pass", 20),
    "variance with 5% in scale": (lambda: checks.variance(gaussian(0, 1.05), 1), "fail", 17),
    "consistency of a mean": (lambda: checks.consistency(exponential_mean(WIDE)), "pass", 14),
    "consistency at rate 1/3": (lambda: checks.consistency(at_rate(-1 / 3)), "pass", 15),
    "consistency of Cauchy means": (lambda: checks.consistency(cauchy()), "fail", 14),
    "consistency of a scaled mean": (lambda: checks.consistency(exponential_mean(WIDE, 1.05)), "fail", 16),
    "consistency on distant sizes": (lambda: checks.consistency(at_rate(-0.1, sizes=[1, 10**4])), "fail", 12),
    "consistency within": (lambda: checks.consistency(at_rate(-0.5), within=0.1, probability=0.95), "pass", 12),
    "consistency not within": (lambda: checks.consistency(at_rate(-0.5), within=0.03, probability=0.95), "fail", 12),
    "rate 1/2": (lambda: checks.rate(exponential_mean(WIDE), -0.5), "pass", 14),
    "rate 1/3 as 1/2": (lambda: checks.rate(at_rate(-1 / 3), -0.5), "fail", 14),
    "rate 1 as 1/2": (lambda: checks.rate(at_rate(-1.0), -0.5), "fail", 14),
    "rate 1 as at least 1/2": (lambda: checks.rate(at_rate(-1.0), -0.5, at_least=True), "pass", 14),
    "rate 1/3 as at least 1/2": (lambda: checks.rate(at_rate(-1 / 3), -0.5, at_least=True), "fail", 14),
    "rate in L4": (lambda: checks.rate(at_rate(-0.5), -0.5, p=4), "pass", 18),
    "rate of exact answers": (lambda: checks.rate(estimator(lambda r, s, n: r.random(s) * 0), -1), "inconclusive", 10),
    "normality of a mean": (lambda: checks.normality(exponential_mean([1024]), 1), "pass", 19),
    "normality with 5% in scale": (lambda: checks.normality(at_rate(-0.5, 1.05), 1), "fail", 17),
    "normality with a shift": (lambda: checks.normality(gaussian(0.1), 1), "fail", 17),
    "normality of skewed data": (lambda: checks.normality(exponential_mean([4]), 1), "fail", 14),
    "normality at another scaling": (lambda: checks.normality(at_rate(-1.0), 1, scaling=lambda n: n), "pass", 18),
    "normality of any scale": (lambda: checks.normality(gaussian(0, 7)), "pass", 18),
    "normality of no scale": (lambda: checks.normality(sampler(lambda r, c: r.uniform(-1, 1, c))), "fail", 16),
    "normality by quartiles": (lambda: checks.normality(gaussian(0, 2), 4, spread="iqr"), "pass", 20),
    "normality by wrong quartiles": (lambda: checks.normality(gaussian(0, 1.06), 1, spread="iqr"), "fail", 19),
    "Berry-Esseen of a mean": (lambda: checks.berry_esseen(exponential_mean([1, 4, 16, 64]), 1), "pass", 21),
    "Berry-Esseen at rate 1/4": (lambda: checks.berry_esseen(slowly_normal(), 1), "fail", 20),
    "Berry-Esseen constant": (lambda: checks.berry_esseen(exponential_mean([4, 16]), 1, constant=0.2), "pass", 18),
    "Berry-Esseen low constant": (lambda: checks.berry_esseen(exponential_mean([4, 16]), 1, constant=0.07), "fail", 16),
    "Berry-Esseen vacuous": (lambda: checks.berry_esseen(exponential_mean([4]), 1, constant=3), "inconclusive", 10),
    "deviation, Chernoff": (lambda: checks.deviation(gaussian(), chernoff), "pass", 17),
    "deviation, between": (lambda: checks.deviation(gaussian(), chernoff, between=True), "pass", 18),
    "deviation, sharp": (
        lambda: checks.deviation(gaussian(), lambda x: 2 * stats.norm.sf(x), thresholds=2),
        "pass",
        19,
    ),
    "deviation, scaled": (lambda: checks.deviation(at_rate(-0.5, 2), chernoff, scaling=np.sqrt), "fail", 12),
    "deviation, power tail": (lambda: checks.deviation(sampler(lambda r, c: r.standard_t(4, c)), chernoff), "fail", 13),
    "deviation, vacuous": (lambda: checks.deviation(gaussian(), lambda x: 2.0), "inconclusive", 10),
    "quantile right": (lambda: checks.quantile(gaussian(), 0.95, 1.644854), "pass", 19),
    "quantile with 5% in scale": (lambda: checks.quantile(gaussian(0, 1.05), 0.95, 1.644854), "fail", 20),
    "quantile at an atom": (lambda: checks.quantile(law(stats.poisson(3)), 0.5, 3), "pass", 13),
    "quantile at the wrong atom": (lambda: checks.quantile(law(stats.poisson(3)), 0.5, 2), "fail", 14),
    "law, continuous": (lambda: checks.distribution(gaussian(), stats.norm()), "pass", 21),
    "law with 5% in scale": (lambda: checks.distribution(gaussian(0, 1.05), stats.norm()), "fail", 20),
    "law, discrete": (lambda: checks.distribution(law(stats.poisson(3)), stats.poisson(3)), "pass", 21),
    "law, discrete CDF": (lambda: checks.distribution(law(stats.poisson(3, -3)), stats.poisson(3, -3).cdf), "pass", 21),
    "law with an atom": (lambda: checks.distribution(sampler(censored), censored_cdf), "pass", 21),
    "law without its atom": (lambda: checks.distribution(sampler(censored), stats.norm()), "fail", 12),
    "law of two samples": (lambda: checks.distribution(coin(0.3), coin(0.3), tolerance=0.02), "pass", 19),
    "laws of two samples": (lambda: checks.distribution(gaussian(), gaussian(0.1)), "fail", 17),
    "law of marginals": (
        lambda: checks.distribution(vectors(np.eye(3)), [stats.norm()] * 3, tolerance=0.05),
        "pass",
        15,
    ),
    "covariance right": (lambda: checks.covariance(vectors(), ROOT @ ROOT.T), "pass", 18),
    "covariance transposed": (lambda: checks.covariance(vectors(ROOT.T), ROOT @ ROOT.T), "fail", 14),
    "autocovariance right": (lambda: checks.autocovariance(chains(0.9), AR_1), "pass", 14),
    "autocovariance of 0.88": (lambda: checks.autocovariance(chains(0.88), AR_1), "fail", 14),
    "coverage with t": (lambda: checks.coverage(mean_and_se(10), df=9), "pass", 16),
    "coverage with z for t": (lambda: checks.coverage(mean_and_se(10)), "fail", 15),
    "coverage too wide": (lambda: checks.coverage(mean_and_se(99, 1.5)), "fail", 12),
    "coverage, conservative": (lambda: checks.coverage(mean_and_se(99, 1.5), conservative=True), "pass", 12),
    "coverage, one-sided": (lambda: checks.coverage(upper_limits()), "pass", 16),
    "size right": (lambda: checks.rejection_rate(z_test()), "pass", 16),
    "size too large": (lambda: checks.rejection_rate(z_test(scale=1.3)), "fail", 14),
    "power enough": (lambda: checks.rejection_rate(z_test(2.487), power=0.8), "pass", 16),
    "power too low": (lambda: checks.rejection_rate(z_test(2), power=0.8), "fail", 12),
    "uniform p-values": (lambda: checks.uniformity(z_test()), "pass", 19),
    "p-values wrong in the tail": (lambda: checks.uniformity(z_test(scale=1.08)), "fail", 18),
    "discrete p-values": (lambda: checks.uniformity(sign_test()), "fail", 12),
    "discrete p-values, conservative": (lambda: checks.uniformity(sign_test(), conservative=True), "pass", 18),
    "uniform ranks": (lambda: checks.uniformity(sbc_ranks(1.0), ranks=19), "pass", 17),
    "ranks of a narrow posterior": (lambda: checks.uniformity(sbc_ranks(0.8), ranks=19), "fail", 15),
    "normality, studentised": (lambda: checks.normality(mean_and_se(999)), "pass", 18),
    "normality with a small se": (lambda: checks.normality(mean_and_se(999, 0.9)), "fail", 15),
    "rate with a log": (lambda: checks.rate(with_log(), log_rate), "pass", 15),
    "rate without its log": (lambda: checks.rate(with_log(), -0.5), "fail", 15),
    "strong order 1/2": (lambda: checks.order(Study.coupled(euler, [64, 256, 1024], exact=exact_gbm), 0.5), "pass", 14),
    "strong order 1 of Euler": (lambda: checks.order(Study.coupled(euler, STEPS, exact=exact_gbm), 1), "fail", 14),
    "weak order 1": (lambda: checks.order(Study.coupled(euler, STEPS, exact=exact_gbm), 1, "weak"), "pass", 18),
    "weak order 2 of Euler": (lambda: checks.order(Study.coupled(euler, STEPS), 2, "weak"), "fail", 15),
    "order with two noises": (lambda: checks.order(Study.coupled(area, STEPS, noises=2), 0.5), "pass", 14),
    "weak error of zero": (
        lambda: checks.order(Study.coupled(without_drift, STEPS), 1, "weak", max_replicates=2**13),
        "inconclusive",
        13,
    ),
    "bias of a vector": (lambda: checks.bias(vectors()), "pass", 17),
    "bias in one component": (lambda: checks.bias(vectors(shift=[0, 0, 0.1])), "fail", 14),
    "variances of a vector": (lambda: checks.variance(vectors(), np.diag(ROOT @ ROOT.T)), "pass", 18),
    "normality of a vector": (lambda: checks.normality(vectors(), [4, 1.25, 0.2]), "fail", 14),
}


@pytest.mark.parametrize(("claim", "verdict", "log_ceiling"), CASES.values(), ids=CASES)
def test_verdict(claim, verdict, log_ceiling):
    finding = claim()
    assert (finding.verdict, finding.broken) == (verdict, False), finding
    assert finding.replicates <= 2**log_ceiling
    assert ("<figure>" in finding._repr_html_()) == bool(finding.measures)


def test_an_unresolved_berry_esseen_rate_is_no_pass():
    study = at_rate(-0.5, sizes=[4, 16, 64])
    finding = checks.berry_esseen(study, 1, max_replicates=2**15)
    assert finding.verdict == "inconclusive"
    assert "floor=" in " ".join(finding.notes)
    with_floor = checks.berry_esseen(study, 1, floor=0.02)
    assert with_floor
    assert "no rate is resolved or certified" in with_floor.notes[0]


def test_the_berry_esseen_constant_of_an_exponential_mean_is_bracketed():
    figure = checks.berry_esseen(exponential_mean([4, 16, 64]), 1, constant=0.2).figure
    exact = [
        np.abs(stats.gamma(n).cdf(n + np.sqrt(n) * (x := np.linspace(-5, 5, 2001))) - stats.norm.cdf(x)).max()
        for n in (4, 16, 64)
    ]
    assert (figure["lower"] <= exact).all()
    assert (exact <= figure["upper"]).all()


def test_rate_fits_only_the_top_16_fold_range():
    finding = checks.rate(
        estimator(lambda rng, s, n: rng.standard_normal(s) * (n**-0.5 + 9 * (n < 60)), [4, *WIDE]), -0.5
    )
    assert finding
    assert finding.figure["size"].values.tolist() == WIDE


def test_a_threshold_out_of_reach_keeps_a_tail_bound_from_passing():
    finding = checks.deviation(gaussian(), chernoff, thresholds=[2, 8], max_replicates=2**14)
    assert finding.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: checks.berry_esseen(at_rate(-0.5)), "needs the limit variance"),
        (lambda: checks.deviation(gaussian(), 0.05), "must be a function"),
        (lambda: checks.variance(gaussian(), 0), "above 0"),
        (lambda: checks.mean(gaussian(), at_least=1, at_most=1), "give tolerance="),
        (lambda: checks.probability(coin(0.5), at_least=95), "Give 95% as 0.95"),
        (lambda: checks.bias(coin(0.5), support=(0, 1)), "absolute=True"),
        (lambda: checks.consistency(at_rate(-0.5), within=1), "both or neither"),
        (lambda: checks.distribution(gaussian(), stats.norm().pdf), "A density will not do"),
        (lambda: checks.distribution(gaussian(), math.erf), "takes an array"),
        (lambda: checks.distribution(gaussian(), stats.norm(scale=-1)), "Check its parameters"),
        (lambda: checks.distribution(gaussian(), vectors()), "as many components"),
        (lambda: checks.covariance(vectors(), [1, 1, 1]), "must be 3 by 3"),
        (lambda: checks.covariance(vectors(), ROOT), "not symmetric"),
        (lambda: checks.autocovariance(vectors(), AR_1), "longer chains"),
        (lambda: checks.coverage(gaussian()), "needs intervals"),
        (lambda: checks.coverage(mean_and_se(9), 95), "below 1"),
        (lambda: checks.rejection_rate(coin(0.05)), "for decisions use probability"),
        (lambda: checks.uniformity(sbc_ranks(1)), "ranks="),
        (lambda: checks.uniformity(sbc_ranks(1), ranks=9), "from 0 to 9"),
        (lambda: checks.order(at_rate(2, sizes=[0.1, 0.2]), 2), "numbers of steps"),
        (lambda: Study.coupled(euler, STEPS, exact=lambda dw, dt: dw[:, :1]).draw(2), r"\(512,\) and \(512, 1\)"),
        (lambda: Study.coupled(euler, [10, 15]), "divide the largest"),
        (lambda: checks.failure_rate(gaussian()), "Give the study failure_rate="),
    ],
)
def test_bad_input_names_its_cause(act, message):
    with pytest.raises(UsageError, match=message):
        act()


def test_the_variance_of_a_fair_coin_is_inside_its_interval():
    """Its squared deviations do not vary, so all of the error is of second order."""
    for seed in range(60):
        study = Study.batched(lambda rng, count: rng.random(count) < 0.5, seed=seed)
        for finding, truth in [(checks.variance(study, 0.25, tolerance=0.3), 1), (checks.covariance(study, 0.25), 0)]:
            assert finding.measures[0].interval.lower <= truth <= finding.measures[0].interval.upper


def test_a_smooth_cdf_for_a_discrete_law_is_refuted_with_a_hint():
    finding = checks.distribution(law(stats.geom(0.3)), lambda x: 1 - 0.7**x)
    assert finding.verdict == "fail"
    assert "stay flat" in finding.notes[0]


def test_a_short_finished_reference_ends_a_comparison_early():
    finding = checks.distribution(gaussian(), Study.from_results(np.random.default_rng(0).standard_normal(2000)))
    assert (finding.verdict, finding.needed, finding.replicates) == ("inconclusive", None, 2**17)


def test_replicates_needed_are_foreseen_even_while_the_interval_is_withheld():
    values = stats.norm.ppf(np.linspace(0, 1, 102)[1:-1])
    finding = checks.bias(Study.from_results(values, truth=0))
    assert "with no interval" in finding.sentence
    assert finding.needed == pytest.approx(((5.3 + 0.67) / 0.05) ** 2, rel=0.1)


@pytest.mark.parametrize(("sizes", "verdict"), [([100, 400], "fail"), ([100_000, 400_000], "pass")])
def test_a_refutation_of_consistency_says_if_the_errors_lie_on_a_grid(sizes, verdict):
    study = Study.batched(lambda rng, count, sizes: rng.binomial(sizes, 0.001, (count, 2)) / sizes, sizes, 0.001)
    finding = checks.consistency(study)
    assert finding.verdict == verdict
    assert any("grid" in note for note in finding.notes) == (verdict == "fail")


def test_close_refuses_the_first_integer_that_a_double_loses():
    with pytest.raises(UsageError, match="low bits"):
        checks.close(2**53 + 1, 2**53, 0.5)
    assert checks.close(2**53 - 1, 2**53 - 2, 0.5, expect="fail")


@pytest.mark.parametrize(("floor", "verdict"), [(64, "fail"), (256, "pass")])
@pytest.mark.parametrize("kind", ["rate", "strong", "weak"])
def test_a_steep_start_hides_no_floor(kind, floor, verdict):
    def subject(rng, count, sizes):
        return rng.normal(1, 1, (count, len(sizes))) / np.minimum(sizes, floor)

    study = Study.batched(subject, [16, 64, 256], 0.0)
    finding = (
        checks.rate(study, -0.5, at_least=True) if kind == "rate" else checks.order(study, 0.5, kind, at_least=True)
    )
    assert finding.verdict == verdict
