"""The fit of a diffusion by its true steps, against closed forms and series from the coverage benchmark."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, stats

import esseen
from esseen.kernels import Model
from esseen.kernels.fitting import FITTERS, formula_fitter
from esseen.kernels.fitting.backward import BackwardMoments
from esseen.kernels.fitting.closure import ClosureMoments
from esseen.kernels.fitting.equation import Equation
from esseen.kernels.fitting.steps import Steps

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
bench = SimpleNamespace(**runpy.run_path(str(BENCHMARKS / "diffusion_coverage.py")))
exact = SimpleNamespace(**runpy.run_path(str(BENCHMARKS / "fit_coverage.py")))


@pytest.mark.parametrize("dt", [1e-4, 0.01, 0.5, 0.66, 1, 2, 20])
@pytest.mark.parametrize(("diffusion", "sigma"), [("s", 0.3), ("s*sqrt(x)", 0.5), ("s*sqrt(x)", 2.5)])
def test_the_moments_of_ou_and_cir_are_their_closed_forms(diffusion, sigma, dt):
    x = np.random.default_rng(0).gamma(2 / sigma**2, sigma**2 / 2, 500)
    kept, values = np.exp(-dt), np.array([1, 1, sigma])
    shape = (1 + kept) / 2 if diffusion == "s" else x[:-1] * kept + (1 - kept) / 2
    mean, variance = (1 - x[:-1]) * (1 - kept), sigma**2 * (1 - kept) * shape
    equation = Equation(Model("k*(m - x)", diffusion, parameters=["k", "m", "s"]))
    with np.errstate(all="ignore"):
        means, variances = BackwardMoments(equation, Steps.of(x, dt), values)(values[None])
    assert np.abs((means[:, 0] - mean) / np.sqrt(variance)).max() < 1e-4
    assert np.abs(variances[:, 0] / variance - 1).max() < 1e-4


def test_the_moments_of_a_drift_with_a_trend_are_their_closed_forms():
    steps, values = Steps.of(np.random.default_rng(0).normal(size=50), 1.0), np.array([0.5, 2.0])
    equation = Equation(Model("c*t - x", "s", parameters=["c", "s"]))
    means, variances = ClosureMoments(equation, steps, values, 1)(values[None])
    expected = 0.5 * steps.times + (steps.before - 0.5 * (steps.times - 1)) / np.e
    assert steps.before + means[:, 0] == pytest.approx(expected, abs=1e-4)
    assert variances[:, 0] == pytest.approx(2 * (1 - np.exp(-2)), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["double well, dt 0.1", "double well, dt 0.5", "OU about 0", "CKLS"])
def test_intervals_cover_at_a_long_step(name, least_share):
    shares = bench.measure(bench.CASES[name]._replace(finest=0.02), 40, seed=0)
    assert shares.pop("refused") == 0
    assert min(shares.values()) >= least_share(0.93, 40)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_the_fit_needs_no_starting_values_in_any_unit(scale):
    x = bench.simulate(bench.CASES["CKLS"]._replace(values=500, finest=0.05), 1, np.random.default_rng(0))
    fitter = formula_fitter("k*(m - x)", "s*x^g")
    plain, scaled = (fitter.fit(each, 0.25, 0.95, 0) for each in (x, scale * x))
    for name, factor in {"k": 1, "m": scale, "g": 1}.items():
        for field in ("value", "se", "lower", "upper"):
            assert getattr(scaled[name], field) == pytest.approx(factor * getattr(plain[name], field), rel=0.01)


def ou_with_gaps(rng, count):
    x = exact.ou(rng, count, exact.Setting(1, 400, 0.25, None), 1)
    x[:, 1:-1][:, rng.random(399) < 0.3] = np.nan
    x[:, 100:109] = np.nan
    return x


def test_ou_with_gaps_is_fitted_by_its_exact_likelihood():
    (x,) = ou_with_gaps(np.random.default_rng(0), 1)
    places = np.flatnonzero(~np.isnan(x))
    values = x[places]

    def deviance(point):
        speed, mean, sigma = point
        kept = np.exp(-speed * 0.25 * np.diff(places))
        spread = sigma * np.sqrt((1 - kept**2) / (2 * speed))
        return -stats.norm.logpdf(values[1:], mean + kept * (values[:-1] - mean), spread).sum()

    best = optimize.minimize(deviance, [1, 5, 1], method="Nelder-Mead").x
    figures = esseen.fit(x, dt=0.25).figures
    found = [figures["estimates"][name] for name in ("speed", "mean", "sigma")]
    assert all(abs(each["value"] - top) < 0.5 * each["se"] for each, top in zip(found, best, strict=True))
    assert figures["log_likelihood"] == pytest.approx(-deviance([each["value"] for each in found]))


def test_intervals_cover_across_gaps(least_share):
    found = FITTERS["ou"].fit(ou_with_gaps(np.random.default_rng(0), 1000), 0.25, 0.95, 0)
    for name, truth in {"speed": 1, "mean": 5, "sigma": 1}.items():
        assert least_share(0.94, 1000) < found[name].covers(truth).mean() < 0.985


def test_cir_in_other_names_is_cir():
    x = exact.cir(np.random.default_rng(0), 1, exact.Setting(2, 500, 0.25, None), 0.4)[0]
    named = esseen.fit(x, dt=0.25, model="cir").figures
    written = esseen.fit(x, dt=0.25, drift="k*(m - x)", diffusion="s*sqrt(x)").figures
    for first, second in zip(named["estimates"].values(), written["estimates"].values(), strict=True):
        assert first == pytest.approx(second)
    assert named["aic"] == pytest.approx(written["aic"])


@pytest.mark.parametrize("options", [{"model": "cir"}, {"drift": "a - b*x", "diffusion": "sigma*x^g"}])
def test_a_rate_that_was_rounded_to_zero_is_fitted(options):
    x = exact.cir(np.random.default_rng(0), 1, exact.Setting(0.5, 2000, 1 / 12, None), 2.5)[0] / 100
    x = x.round(4)
    assert (x == 0).any()
    sigma = esseen.fit(x, dt=1 / 12, **options).figures["estimates"]["sigma"]
    assert abs(sigma["value"] - 0.25) < 5 * sigma["se"] < 0.1


def rejections(fitter, series, dt):
    found = fitter.fit(series, dt, 0.95, 0)
    pvalues = []
    for row, x in enumerate(series):
        at = {name: each.value[row] for name, each in found.items()}
        pvalues.append(stats.jarque_bera(fitter.residuals(x, dt, at)).pvalue)
    return np.mean(np.array(pvalues) < 0.05)


@pytest.mark.parametrize("sigma", [1.0, 3.0], ids=["within Feller's condition", "beyond it"])
def test_the_residuals_of_cir_are_normal_under_the_model(sigma, least_share):
    series = exact.cir(np.random.default_rng(0), 300, exact.Setting(0.5, 600, 1 / 12, None), sigma)
    assert 1 - rejections(FITTERS["cir"], series, 1 / 12) >= least_share(0.945, 300)


@pytest.mark.slow
def test_the_residuals_of_a_formula_are_normal_under_the_model_and_not_under_another(least_share):
    case = bench.CASES["CKLS"]._replace(values=2000, finest=0.02)
    fitter, series = formula_fitter(*case.formulas), bench.simulate(case, 40, np.random.default_rng(0))
    assert 1 - rejections(fitter, series, case.dt) >= least_share(0.945, 40)
    assert rejections(formula_fitter("a - b*x"), series, case.dt) > 0.9


WELL = bench.CASES["double well, dt 0.1"]._replace(dt=0.3, values=1500, finest=0.02)


@pytest.mark.slow
def test_scattered_gaps_leave_the_residuals_of_a_formula_normal_tails():
    rng = np.random.default_rng(0)
    series, fitter = bench.simulate(WELL, 40, rng), formula_fitter(*WELL.formulas)
    series[rng.random(series.shape) < 0.4] = np.nan
    scores = np.concatenate([fitter.residuals(x, WELL.dt, WELL.truth) for x in series])
    assert np.sum(np.abs(scores) > 4) <= stats.binom.isf(1e-6, len(scores), 2 * stats.norm.sf(4))


def test_the_residual_after_a_long_gap_is_the_score_of_the_invariant_law():
    ends = np.array([-1.4, 0.5, -0.8, 1.3, 0.1])
    x = np.full(2 + 200 * len(ends), np.nan)
    x[:2], x[201::200] = 1, ends
    grid = np.linspace(-3, 3, 6001)
    cdf = np.cumsum(np.exp((grid**2 - grid**4 / 2) / WELL.truth["sigma"] ** 2))
    expected = stats.norm.ppf(np.interp(ends, grid, cdf / cdf[-1]))
    assert formula_fitter(*WELL.formulas).residuals(x, WELL.dt, WELL.truth)[1:] == pytest.approx(expected, abs=0.25)


def test_a_location_far_from_0_is_found():
    x = bench.simulate(WELL, 1, np.random.default_rng(0))
    fitter = formula_fitter("a*(x - m) - b*(x - m)^3")
    near, far = (fitter.fit(x + shift, WELL.dt, 0.95, 0) for shift in (0, 300))
    assert far["m"].value - 300 == pytest.approx(near["m"].value, abs=0.01)
    assert far["b"].value == pytest.approx(near["b"].value, rel=0.01)


def test_values_with_no_memory_are_refused():
    x = 5 + np.random.default_rng(0).normal(size=500)
    with pytest.raises(ValueError, match="over within a step"):
        esseen.fit(x, drift="a - b*x", diffusion="sigma*x^gamma")


def test_a_step_too_long_for_a_curved_model_in_time_is_refused():
    case = bench.CASES["double well, dt 0.5"]._replace(dt=1, values=5000, finest=0.05)
    with pytest.raises(ValueError, match="step is too long"):
        esseen.fit(bench.simulate(case, 1, np.random.default_rng(0))[0], dt=1, drift="a*x - b*x^3 + c*sin(t)")
    short = bench.simulate(case._replace(dt=0.1), 1, np.random.default_rng(0))[0]
    assert esseen.fit(short, dt=0.1, drift="a*x - b*x^3 + c*sin(t)").figures["estimates"]["c"]["se"] < 0.1
