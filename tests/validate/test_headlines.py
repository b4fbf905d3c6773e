"""A headline states what was proved, with its limits in the user's units."""

import re

import numpy as np
import pytest
from scipy import stats

from esseen import Study, UsageError, checks
from esseen.suites.faults.test_hidden import PRICING_FAULTS, black_scholes, call_payoff


def normal(mean=0.0, sd=1.0, truth=0.0):
    def draw(rng, count):
        return {"estimate": rng.normal(mean, sd, count), "se": np.full(count, sd), "pvalue": rng.random(count)}

    return Study.batched(draw, truth=truth)


def shrinking():
    return Study.batched(lambda rng, count, n: rng.standard_normal((count, 2)) / np.sqrt(n), [16, 64], 0.0)


HEADLINES = [
    (
        r"the bias is within 0.05 sd \(about 0\.[67]\d*, or 7(\.\d)?% of the truth\)",
        lambda: checks.bias(normal(10, 14, 10)),
    ),
    (
        r"the bias is within 2% of the truth \(within 0.2\)",
        lambda: checks.bias(normal(10, 1, 10), tolerance=0.02, relative=True),
    ),
    (
        r"the bias is within 0.5 \(5% of the truth\)",
        lambda: checks.bias(normal(10, 1, 10), tolerance=0.5, absolute=True),
    ),
    ("the mean is between 0.9 and 1.1", lambda: checks.mean(normal(1), at_least=1, at_most=1, tolerance=0.1)),
    (
        "the probability is at most 60%",
        lambda: checks.probability(normal(), at_most=0.5, tolerance=0.1, event=np.signbit),
    ),
    (r"the variance is within 5% of the stated one \(between 3.8 and 4.2\)", lambda: checks.variance(normal(sd=2), 4)),
    (
        r"the stated value lies between the 0.45 and 0.55 quantiles \(that value is 3\)",
        lambda: checks.quantile(normal(3), 0.5, 3, tolerance=0.05),
    ),
    (
        r"the CDF is everywhere within 0.05 of that of norm\(\)",
        lambda: checks.distribution(normal(), stats.norm(), tolerance=0.05),
    ),
    (r"each covariance is within 0.05 sd_i sd_j of the stated one \(0.2\)", lambda: checks.covariance(normal(sd=2), 4)),
    (
        "each autocovariance about the truth, up to lag 0, is within 0.2 of the stated one",
        lambda: checks.autocovariance(normal(sd=2), [4]),
    ),
    (
        "the intervals cover the truth between 90.5% and 99.5% of the time",
        lambda: checks.coverage(normal(), tolerance=0.9),
    ),
    ("the intervals cover the truth at least 93.75% of the time", lambda: checks.coverage(normal(), conservative=True)),
    ("the test at level 0.05 rejects between 3.75% and 6.25% of the time", lambda: checks.rejection_rate(normal())),
    (
        "the CDF of the p-values is everywhere within 0.02 of the uniform one, and between 3.75% and 6.25% .*",
        lambda: checks.uniformity(normal()),
    ),
    (
        r"the CDF of Z is everywhere within 0.02 .* variance of Z is between 0.95 and 1.05\)",
        lambda: checks.normality(normal()),
    ),
    (
        "the probability of a larger error is at most 1.1 times its bound at the threshold 2",
        lambda: checks.deviation(normal(), lambda x: x**-2, thresholds=2),
    ),
    ("from size 16 to 64 the typical error shrinks to 75% or less.*", lambda: checks.consistency(shrinking())),
    (
        "from size 16 to 64 the fitted exponent of the L2 error is between -0.55 and -0.45",
        lambda: checks.rate(shrinking(), -0.5),
    ),
    (
        "from 16 to 64 steps the fitted strong order is at least 0.4",
        lambda: checks.order(shrinking(), 0.5, at_least=True),
    ),
    (
        r".* normal law is at most 0.44 / sqrt\(size\) .*",
        lambda: checks.berry_esseen(shrinking(), 1, constant=0.4, tolerance=0.1),
    ),
    ("the value is within 1% of 3", lambda: checks.close(3.01, 3, 0.01, relative=True)),
]


@pytest.mark.parametrize(("claim", "check"), HEADLINES, ids=range(len(HEADLINES)))
def test_a_pass_states_its_limits(claim, check):
    finding = check()
    assert re.fullmatch(f"Certified that {claim}", finding.headline)
    assert finding.sentence.startswith(finding.headline)
    assert finding.to_json()["title"] == finding.headline


def test_a_pass_that_has_proved_a_difference_says_so():
    def powered(power):
        return Study.batched(lambda rng, count: {"pvalue": rng.random(count) * 0.05 / power})

    claim = "Certified that the test at level 0.05 has power at least 0.78"
    assert checks.rejection_rate(powered(0.8), power=0.8).headline == claim
    short = checks.rejection_rate(powered(0.789), power=0.8, first_look=2**19)
    assert re.fullmatch(
        rf"{claim}, though the rejection rate, about 0\.7[89]\d*, is proved to be below 0.8", short.headline
    )
    assert "is proved to be above 0" in checks.bias(normal(0.2), tolerance=1).headline


@pytest.mark.parametrize(("strike", "mistakes"), PRICING_FAULTS.values(), ids=PRICING_FAULTS)
def test_a_bias_above_one_percent_refutes_unless_a_tolerance_is_given(strike, mistakes):
    def study(**changes):
        return Study.batched(
            lambda rng, n: call_payoff(rng, n, strike, **changes), truth=black_scholes(strike), block=4096
        )

    assert checks.bias(study(**mistakes)).headline.startswith("Refuted that the bias is within 1% of the truth")
    assert checks.bias(study(**mistakes), tolerance=0.1)
    assert checks.bias(study())


def test_a_relative_tolerance():
    assert checks.bias(normal(-100.5, 5, -100), relative=True)
    assert checks.bias(normal(-102, 5, -100), relative=True, expect="fail")
    with pytest.raises(UsageError, match="truth of 0"):
        checks.bias(normal(), relative=True)
    with pytest.raises(UsageError, match="either absolute or relative"):
        checks.bias(normal(), relative=True, absolute=True)


def test_the_component_that_is_refuted_is_named():
    study = Study.batched(lambda rng, count: rng.normal([0, 1.04], 1, (count, 2)), truth=[0, 1])
    assert (
        checks.bias(study).headline == "Refuted that the bias is within 1% of the truth, or within 0.01 in component 1"
    )


@pytest.mark.parametrize(
    ("errors", "verdict"),
    [
        (lambda rng, shape, n: 1.1 / 32 + rng.standard_normal(shape) / np.sqrt(n), "fail"),
        (lambda rng, shape, n: -0.5 / 32 + rng.standard_normal(shape) / np.sqrt(n), "fail"),
        (
            lambda rng, shape, n: np.where(rng.random(shape) < 0.08, 100, rng.standard_normal(shape) / np.sqrt(n)),
            "fail",
        ),
        (lambda rng, shape, n: np.where(rng.random(shape) < 0.02, 1, rng.standard_normal(shape) / np.sqrt(n)), "fail"),
        (
            lambda rng, shape, n: np.where(rng.random(shape) < 20 / n, 100, rng.standard_normal(shape) / np.sqrt(n)),
            "pass",
        ),
        (lambda rng, shape, n: rng.gamma(n, 1 / n, shape) - 1, "pass"),
        (lambda rng, shape, n: 1 / rng.gamma(n, 1 / n, shape) - 1, "pass"),
        (lambda rng, shape, n: stats.norm.ppf(rng.beta((n + 1) / 2, (n + 1) / 2, shape)), "pass"),
        (lambda rng, shape, n: rng.beta(n, 1, shape) - 1, "pass"),
        (lambda rng, shape, n: rng.binomial(n, 0.251, shape) / n - 0.251, "pass"),
        (lambda rng, shape, n: np.maximum(rng.standard_normal(shape), 0) / np.sqrt(n), "pass"),
        (lambda rng, shape, n: rng.choice([-1, 1], shape) / np.sqrt(n), "pass"),
    ],
)
def test_consistency_sees_what_does_not_shrink(errors, verdict):
    study = Study.batched(lambda rng, count, n: errors(rng, (count, 3), n), [64, 256, 1024], 0.0)
    assert checks.consistency(study).verdict == verdict


def test_a_factor_that_is_just_the_one_allowed_is_not_refuted_by_rounding():
    assert checks.consistency(Study.batched(lambda rng, m, n: rng.binomial(n, 0.01, (m, 2)) / n, [100, 400], 0.01))


def test_a_slow_rate_is_refuted_with_the_way_to_state_it():
    study = Study.batched(lambda rng, count, n: rng.standard_normal((count, 2)) * n**-0.1, [64, 256], 0.0)
    assert "does shrink" in checks.consistency(study, first_look=2**16).notes[0]
    assert checks.consistency(study, tolerance=0.95)
