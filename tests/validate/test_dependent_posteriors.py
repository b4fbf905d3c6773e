"""`uniformity` of a `Study.posterior` holds its error rate for any dependence and precision of the draws."""

import math

import numpy as np
import pytest
from scipy import signal, special, stats

from esseen import Study, UsageError, checks
from esseen.stats.rivals import Rivalry

DRAWS = 99


def slow_at_times(rng, count):
    fresh = rng.standard_normal((count, DRAWS))
    noise = fresh * np.r_[1, np.full(DRAWS - 1, math.sqrt(1 - 0.99**2))]
    return np.where(rng.random((count, 1)) < 0.05, signal.lfilter([1], [1, -0.99], noise), fresh)


NOISES = {
    "slow at times": slow_at_times,
    "sorted": lambda rng, count: np.sort(rng.standard_normal((count, DRAWS))),
    "antithetic": lambda rng, count: np.kron(rng.standard_normal((count, 2)), [1, -1]),
    "stuck": lambda rng, count: rng.standard_normal((count, 1)).repeat(DRAWS, axis=1),
}


def normal_model(noise, width=1.0, rounded=np.asarray, **options):
    """The posterior is normal, with mean y / 2 and variance 1 / 2."""
    return Study.posterior(
        lambda rng, count: rng.normal(size=count),
        lambda rng, mu: rng.normal(mu),
        lambda rng, y: rounded(y[:, None] / 2 + width * math.sqrt(0.5) * noise(rng, len(y))),
        batched=True,
        **options,
    )


@pytest.mark.parametrize("name", ["slow at times", "sorted"])
def test_dependent_exact_draws_pass_and_narrow_ones_fail(name):
    assert checks.uniformity(normal_model(NOISES[name]), replicates=16_000)
    assert checks.uniformity(normal_model(NOISES[name], width=0.9)).verdict == "fail"


def test_a_stuck_sampler_is_undecided_whether_it_is_right_or_wrong():
    for width in (1.0, 0.7):
        assert checks.uniformity(normal_model(NOISES["stuck"], width)).verdict == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["slow at times", "antithetic"])
def test_alpha_holds_on_100_seeds(name):
    options = {"alpha": 0.1, "max_replicates": 1024, "first_look": 1024}
    verdicts = [checks.uniformity(normal_model(NOISES[name], seed=seed), **options).verdict for seed in range(100)]
    assert verdicts.count("fail") <= 10


def gamma_model(dtype, shape=0.01, **options):
    """Over a third of the posterior lies below the smallest normal float32."""
    return Study.posterior(
        lambda rng, count: rng.gamma(0.01, size=count),
        lambda rng, rate: rng.poisson(rate),
        lambda rng, y: rng.gamma(shape + y[:, None], 0.5, (len(y), 20)).astype(np.float32).astype(dtype),
        lambda rate, y: special.xlogy(y, rate) - rate,
        batched=True,
        **options,
    )


def test_the_true_value_is_rounded_as_the_draws_are():
    assert checks.uniformity(gamma_model(np.float32), replicates=8000)
    assert checks.uniformity(gamma_model(np.float32, shape=0.012), replicates=8000).verdict == "fail"


def test_the_precision_is_stated_and_not_guessed():
    assert checks.uniformity(gamma_model(np.float64), replicates=8000).verdict == "fail"
    assert checks.uniformity(gamma_model(np.float64, precision="float32"), replicates=8000)


def test_a_decimal_grid_is_stated_by_its_step():
    def halves(draws):
        return np.rint(2 * draws) / 2

    noise = NOISES["sorted"]
    assert checks.uniformity(normal_model(noise, rounded=halves, precision=0.5), replicates=8000)
    assert checks.uniformity(normal_model(noise, 0.8, halves, precision=0.5), replicates=8000).verdict == "fail"


def test_a_narrow_dtype_ties_no_more_than_it_must():
    def in_half(draws):
        return draws.astype(np.float16)

    assert checks.uniformity(normal_model(NOISES["sorted"], rounded=in_half), replicates=4000)
    assert checks.uniformity(normal_model(NOISES["sorted"], 0.8, in_half), replicates=4000).verdict == "fail"


def plain_model(fit):
    return Study.posterior(lambda rng: rng.normal(), lambda rng, mu: rng.normal(mu, size=1), fit)


def test_the_second_fit_has_the_data_and_global_random_numbers_of_its_own():
    def fit(rng, y):
        y /= 2
        own = np.random.default_rng(np.random.get_state()[1])
        return own.normal(y[0], math.sqrt(0.5), 20)

    assert checks.uniformity(plain_model(fit), replicates=1000)


def test_a_fit_with_a_fixed_seed_is_refused_and_a_point_estimate_is_refuted():
    with pytest.raises(UsageError, match="same draws twice"):
        checks.uniformity(plain_model(lambda rng, y: np.random.default_rng(0).normal(y[0] / 2, 0.7, 20)))
    assert checks.uniformity(plain_model(lambda rng, y: np.full(20, y[0] / 2))).verdict == "fail"


def test_conservative_counts_only_low_ranks():
    def shifted(by):
        return normal_model(lambda rng, count: rng.normal(by, size=(count, 20)))

    assert checks.uniformity(shifted(-0.5), conservative=True, replicates=1000)
    assert checks.uniformity(shifted(0.5), conservative=True, replicates=1000).verdict == "fail"


def test_the_distance_is_kolmogorovs_and_its_limits_hold_their_level():
    """The shares have the CDF t^2 and the rivals t, which are at most a quarter apart."""
    rng = np.random.default_rng(0)
    too_low = too_high = 0
    for _ in range(200):
        shares = np.sqrt(rng.random(300))
        rivals = rng.random((300, 2)).repeat(8, axis=1)
        interval = Rivalry(shares, rivals, 0, False).distance(0.1)
        assert interval.estimate == pytest.approx(stats.ks_2samp(shares, rivals.ravel(), method="asymp").statistic)
        too_low += interval.upper < 0.25
        too_high += interval.lower > 0.25
    assert max(too_low, too_high) <= 20


def test_failed_replicates_are_taken_at_their_worst():
    """Those whose true value is lowest fail, so the others alone would refute the right fit."""
    rng = np.random.default_rng(0)
    shares = rng.random(20_000)
    kept = shares[shares > 0.05]
    rivals = rng.random((len(kept), 16))
    assert Rivalry(kept, rivals, 0, False).log_evidence() > 20
    counted = Rivalry(kept, rivals, len(shares) - len(kept), False)
    assert counted.log_evidence() < 3
    assert counted.distance(1e-3).lower == 0
