"""The intervals of fractional fits, on series from the coverage benchmark, whose samplers share no code with esseen."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import linalg, optimize

import esseen
from esseen.kernels import InputError, Model, fractional
from esseen.suites.fractional import oracles

bench = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/fit_coverage.py")))
LEVEL, TOO_FAST = Model("theta1*(theta2 - x)"), "reverts too fast for this dt"


@pytest.mark.parametrize(("speed", "hurst"), [(0.2, 0.5), (4, 0.5), (0.126, 0.1), (4, 0.1)])
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_both_ways_to_fit_fractional_ou_give_the_same_intervals(speed, hurst, level):
    x = bench.line(speed, hurst).paths(1, 0)[0]
    fit = fractional.fit(LEVEL, x, 1 / 252)
    shown = esseen.fit(x, model="fou", dt=1 / 252, level=level).figures["estimates"]
    speeds, means = np.transpose(fit.theta.interval(level))
    expected = {
        "speed": speeds.clip(0),
        "mean": means,
        "hurst": fit.hurst.interval(level),
        "sigma": fit.sigma.interval(level),
    }
    for name, limits in expected.items():
        assert [shown[name]["lower"], shown[name]["upper"]] == [each if np.isfinite(each) else None for each in limits]


@pytest.mark.parametrize(("speed", "hurst"), [(1, 0.5), (1, 0.1)])
def test_a_path_of_two_reversion_times_is_fitted_and_covered(speed, hurst, seed, least_share):
    drift = bench.line(speed, hurst, years=2)
    for shares in bench.measure_drift(drift, drift.paths(200, seed)).values():
        assert shares.pop("refused") < 0.05
        assert min(shares.values()) >= least_share(0.94, 200)


def test_a_rough_path_is_not_taken_for_a_smooth_one_that_reverts_fast():
    x = bench.line(1, 0.1, years=2).paths(100, 0)
    beyond_the_range = x[fractional.quadratic_variations(x).outcome != "ok"]
    assert len(beyond_the_range)
    assert (fractional.fit(LEVEL, beyond_the_range, 1 / 252).hurst.value < 0.2).all()


def test_a_level_is_unbounded_only_while_the_speed_may_be_0():
    slow, fast = (fractional.Likelihood(LEVEL, 0.5, 1 / 252).mle(bench.line(k, 0.5).paths(1, 0)[0]) for k in (0, 20))
    assert (slow.lower[0] < 0, slow.lower[1], slow.upper[1]) == (True, -np.inf, np.inf)
    # The level's variance is 1 / (speed^2 T).
    assert fast.upper[1] - fast.lower[1] == pytest.approx(2 * 1.96 / (20 * 10**0.5), rel=0.35)


def test_a_short_path_of_any_drift_in_x_has_a_wider_interval_than_the_normal_law(seed, least_share):
    x = bench.line(0.2, 0.5, years=2).paths(200, seed)
    fit = fractional.Likelihood(Model("theta1*(theta2 - x) + 0.01*sin(t)"), 0.5, 1 / 252).mle(x)
    assert fit.covers(0.2)[:, 0].mean() >= least_share(0.95, 200)
    constant = fractional.Likelihood(Model("theta"), 0.5, 1 / 252).mle(x[0])
    assert constant.upper - constant.value == pytest.approx(1.96 / 2**0.5, rel=0.01)


@pytest.mark.parametrize(("hurst", "sigma"), [(0.3, 0.7), (0.5, 0.9)])
def test_what_a_long_step_leaves_of_its_bias_is_in_the_interval(hurst, sigma, seed, least_share):
    drift = bench.double_well(hurst, sigma, steps=2000)
    x = drift.paths(100, seed)
    likelihood = fractional.Likelihood(Model(drift.formula, sigma), hurst, drift.record.dt)
    fit = likelihood.mle(x)
    fitted = fit.outcome == "ok"
    assert fitted.mean() > 0.7
    assert fit.covers(1)[fitted].mean(axis=0).min() >= least_share(0.95, fitted.sum())
    assert likelihood.mle(x, debias=False).covers(1).mean() < 0.5


@pytest.mark.parametrize(("hurst", "dt"), [(0.1, 0.05), (0.2, 0.2), (0.3, 0.4), (0.5, 0.4)])
def test_a_step_that_hides_the_shape_of_the_drift_is_refused(hurst, dt):
    drift = bench.double_well(hurst, 1, steps=1500, dt=dt)
    x = drift.paths(2, 0)
    assert fractional.Likelihood(Model(drift.formula), hurst, dt).mle(x).counts == {TOO_FAST: 2}
    assert fractional.fit(Model(drift.formula), x, dt).hurst.counts == {TOO_FAST: 2}


def test_a_drift_that_jumps_is_covered_at_a_short_step_and_refused_at_a_long_one(seed, least_share):
    x = bench.continuous(np.random.default_rng(seed), 100, lambda x: -np.sign(x), bench.Record(2000, 0.05, 1, 0.0), 0.3)
    model = Model("-theta*sign(x)")
    assert fractional.Likelihood(model, 0.3, 0.05).mle(x).covers(1).mean() >= least_share(0.95, 100)
    assert fractional.Likelihood(model, 0.3, 0.4).mle(x[:, ::8]).counts == {TOO_FAST: 100}


@pytest.mark.parametrize("hurst", [0.1, 0.9])
def test_short_noise_is_fitted_and_covered_near_the_ends_of_the_range(hurst, seed, least_share):
    x = 5 + bench.fgn(np.random.default_rng(seed), 2000, 120, hurst)
    shares = bench.measure("fgn", x, 1, {"hurst": hurst, "mean": 5, "sigma": 1}, seed)
    assert shares.pop("failed") < 0.01
    del shares["above"]
    assert min(shares.values()) >= least_share(0.94, 2000)


def test_the_hurst_index_of_noise_maximises_the_likelihood_of_its_differences():
    x = 5 + bench.fgn(np.random.default_rng(0), 1, 150, 0.8)[0]
    differencing = np.diff(np.eye(150), axis=0)

    def deviance(hurst):
        covariance = differencing @ linalg.toeplitz(oracles.fgn_autocovariance(150, hurst)) @ differencing.T
        return 149 * np.log(np.diff(x) @ np.linalg.solve(covariance, np.diff(x))) + np.linalg.slogdet(covariance)[1]

    best = optimize.minimize_scalar(deviance, bounds=(0.05, 0.99), options={"xatol": 1e-7}).x
    assert fractional.fit_noise(x)["hurst"].value == pytest.approx(best, abs=1e-4)


def test_a_random_walk_is_no_noise():
    with pytest.raises(InputError, match="H is not within"):
        esseen.fit(np.random.default_rng(0).standard_normal(1000).cumsum(), model="fgn")
