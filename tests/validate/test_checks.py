"""Each check passes a true claim and refutes a false one, within a ceiling on the replicates."""

import math

import numpy as np
import pytest
from scipy import stats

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


# The claim, its verdict, and log2 of the most replicates that it may take.
CASES = {
    "bias of the unbiased variance": (lambda: checks.bias(sample_variance(1)), "pass", 17),
    "bias with ddof 0": (lambda: checks.bias(sample_variance(0)), "fail", 13),
    "bias in own units": (lambda: checks.bias(gaussian(0.5, 100), tolerance=5, absolute=True), "pass", 17),
    "bias on a support": (lambda: checks.bias(coin(0.1), tolerance=0.05, absolute=True, support=(0, 1)), "fail", 14),
    "mean inside": (lambda: checks.mean(gaussian(1), at_least=0.9, at_most=1.1), "pass", 15),
    "mean with slack": (lambda: checks.mean(gaussian(1), at_least=1, at_most=1, tolerance=0.1), "pass", 15),
    "mean outside": (lambda: checks.mean(gaussian(1), at_most=0.8), "fail", 13),
    "mean of a rare event": (lambda: checks.mean(coin(1e-9), at_most=0.01, support=(0, 1)), "pass", 13),
    "probability inside": (lambda: checks.probability(coin(0.3), at_least=0.25, at_most=0.35), "pass", 14),
    "probability outside": (lambda: checks.probability(coin(0.3), at_least=0.4), "fail", 12),
    "probability of an event": (lambda: checks.probability(gaussian(), at_most=0.1, event=lambda x: x > 2), "pass", 11),
    "variance right": (lambda: checks.variance(gaussian(5, 2), 4), "pass", 17),
    "variance of skewed data": (lambda: checks.variance(exponential_mean([1]), 1), "pass", 20),
    "variance with 5% in scale": (lambda: checks.variance(gaussian(0, 1.05), 1), "fail", 17),
    "consistency of a mean": (lambda: checks.consistency(exponential_mean(WIDE)), "pass", 14),
    "consistency at rate 1/3": (lambda: checks.consistency(at_rate(-1 / 3)), "pass", 15),
    "consistency of Cauchy means": (lambda: checks.consistency(cauchy()), "fail", 14),
    "consistency of a scaled mean": (lambda: checks.consistency(exponential_mean(WIDE, 1.05)), "fail", 16),
    "consistency on distant sizes": (lambda: checks.consistency(at_rate(-0.1, sizes=[1, 10**4])), "fail", 12),
    "consistency within": (lambda: checks.consistency(at_rate(-0.5), within=0.1, probability=0.95), "pass", 11),
    "consistency not within": (lambda: checks.consistency(at_rate(-0.5), within=0.03, probability=0.95), "fail", 10),
    "rate 1/2": (lambda: checks.rate(exponential_mean(WIDE), -0.5), "pass", 14),
    "rate 1/3 as 1/2": (lambda: checks.rate(at_rate(-1 / 3), -0.5), "fail", 12),
    "rate 1 as 1/2": (lambda: checks.rate(at_rate(-1.0), -0.5), "fail", 12),
    "rate 1 as at least 1/2": (lambda: checks.rate(at_rate(-1.0), -0.5, at_least=True), "pass", 12),
    "rate 1/3 as at least 1/2": (lambda: checks.rate(at_rate(-1 / 3), -0.5, at_least=True), "fail", 12),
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
    "deviation, scaled": (lambda: checks.deviation(at_rate(-0.5, 2), chernoff, scaling=np.sqrt), "fail", 11),
    "deviation, power tail": (lambda: checks.deviation(sampler(lambda r, c: r.standard_t(4, c)), chernoff), "fail", 13),
    "deviation, vacuous": (lambda: checks.deviation(gaussian(), lambda x: 2.0), "inconclusive", 10),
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
    ],
)
def test_bad_input_names_its_cause(act, message):
    with pytest.raises(UsageError, match=message):
        act()
