"""The intervals of `esseen fit`, on series from the coverage benchmark, whose samplers share no code with esseen."""

import itertools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, signal, stats
from statsmodels.datasets import macrodata
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa.tsatools import add_trend

from esseen.command.main import main
from esseen.kernels import forecast
from esseen.kernels.fitting import FITTERS, critical, formula_fitter

bench = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/fit_coverage.py")))
BILLS = macrodata.load_pandas().data.tbilrate.to_numpy()
WAVES = np.sin(np.arange(120) ** 2)


@pytest.fixture
def fit(command, tmp_path):
    def run(values, *arguments):
        pd.DataFrame({"x": values}).to_csv(tmp_path / "x.csv")
        return command("fit", tmp_path / "x.csv", "--column=x", "--dt=0.25", *arguments)

    return run


def dickey_fuller(x, trend):
    return OLS(np.diff(x), add_trend(x[:-1, None], trend)).fit().tvalues[0]


@pytest.mark.parametrize("setting", bench.SETTINGS)
@pytest.mark.parametrize("case", ["ou", "cir", "k*(m-x)", "a - b*x"])
def test_intervals_cover_at_slow_speeds_and_fast(case, setting, seed, least_share):
    shares = bench.measure_case(bench.CASES[case], bench.SETTINGS[setting], 1000, seed)
    above, _ = shares.pop("above"), shares.pop("failed")
    assert min(shares.values()) >= least_share(0.93, 1000)
    assert 1 - above >= least_share(0.965, 1000)


@pytest.mark.parametrize(("case", "count"), [("fou 0.7", 500), ("trend", 40)])
def test_other_models_cover_at_a_slow_speed(case, count, seed, least_share):
    shares = bench.measure_case(bench.CASES[case], bench.SETTINGS["10 years monthly"], count, seed)
    del shares["above"], shares["failed"]
    assert min(shares.values()) >= least_share(0.93, count)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_the_test_of_the_speed_has_its_level_and_is_not_merely_wide(level, seed):
    x = bench.ou(np.random.default_rng([seed, 1]), 4000, bench.Setting(1, 120, 1 / 12, 8), 1)
    above = (FITTERS["ou"].fit(x, 1 / 12, level, seed)["speed"].lower > 1).mean()
    assert above == pytest.approx((1 - level) / 2, abs=0.04)


@pytest.mark.parametrize("model", ["k*(m-x)", "k*(m-x) + s*sin(t)"])
def test_a_long_series_has_the_textbook_intervals(model, seed):
    """The speed's variance is 2 speed / T, the mean's sigma^2 / (speed^2 T), and sigma's sigma^2 / 2n."""
    x = bench.ou(np.random.default_rng([seed, 1]), 1, bench.Setting(1, 100_000, 0.02, None), 1)
    found = formula_fitter(model).fit(x, 0.02, 0.95, seed)
    for name, variance in {"k": 2 / 2000, "m": 1 / 2000, "sigma": 1 / 200_000}.items():
        assert found[name].se[0] == pytest.approx(variance**0.5, rel=0.25)
        assert (found[name].upper - found[name].lower)[0] == pytest.approx(3.92 * found[name].se[0], rel=0.06)


@pytest.mark.parametrize(("statistic", "reverts"), [(-2.3, False), (-6, True)])
def test_reversion_to_a_trend_takes_more_than_the_normal_critical_value(fit, seed, statistic, reverts):
    """With a trend, the 2.5% point of the Dickey-Fuller statistic is -3.7, not -1.96."""
    shocks = np.random.default_rng(seed).standard_normal(200)

    def series(root):
        return signal.lfilter([1], [1, -root], shocks)

    root = optimize.brentq(lambda root: dickey_fuller(series(root), "ct") - statistic, 0, 1.05)
    assert (fit(series(root), "--drift=a + c*t - b*x")["estimates"]["b"]["lower"] > 0) == reverts


def test_a_general_drift_does_not_understate_sigma_at_a_long_step(seed):
    x = bench.ou(np.random.default_rng([seed, 1]), 1, bench.Setting(1, 20_000, 0.25, None), 1) - bench.MEAN
    assert formula_fitter("-k*x").fit(x, 0.25, 0.95, seed)["sigma"].value[0] == pytest.approx(1, abs=0.035)


def test_ou_and_its_formulas_agree_on_the_treasury_bill_rate(fit):
    ou, formula = (fit(BILLS, model)["estimates"] for model in ("--model=ou", "--drift=k*(m-x)"))
    assert formula["sigma"] == pytest.approx(ou["sigma"])
    assert formula["m"] == pytest.approx(ou["mean"])
    assert formula["k"] | {"lower": 0} == pytest.approx(ou["speed"])
    errors = BILLS[1:] - np.polyval(np.polyfit(BILLS[:-1], BILLS[1:], 1), BILLS[:-1])
    expected = np.sqrt((stats.kurtosis(errors, fisher=False) - 1) / (4 * len(errors)))
    for model in ["--model=ou", "--drift=a - b*x"]:
        sigma = fit(BILLS, model)["estimates"]["sigma"]
        assert sigma["se"] / sigma["value"] == pytest.approx(expected, rel=0.06)
    # The sandwich adds what sigma inherits from the speed, whose own error these uneven shocks raise.
    sigma = fit(BILLS, "--drift=k*(m-x) + c*t")["estimates"]["sigma"]
    assert expected < sigma["se"] / sigma["value"] < 1.2 * expected


@pytest.mark.parametrize("model", ["ou", "cir", "fou"])
def test_limits_stay_in_range_and_the_mean_of_what_may_be_a_walk_is_unbounded(fit, model):
    assert dickey_fuller(BILLS, "c") > -2
    found = fit(BILLS, f"--model={model}")["estimates"]
    assert found["speed"]["lower"] == 0 < found["sigma"]["lower"]
    assert (found["mean"]["lower"], found["mean"]["upper"]) == (0 if model == "cir" else None, None)


@pytest.mark.parametrize("model", ["ou", "cir"])
def test_a_series_that_plainly_reverts_has_a_bounded_mean(fit, model, seed):
    x = bench.cir(np.random.default_rng(seed), 1, bench.Setting(2, 2000, 0.25, None), 0.4)[0]
    mean = fit(x, f"--model={model}")["estimates"]["mean"]
    assert 4.8 < mean["lower"] < mean["value"] < mean["upper"] < 5.2


def test_a_formulas_limits_stay_in_its_domain(fit):
    assert fit(BILLS - 5, "--drift=-sqrt(k)*x/10")["estimates"]["k"]["lower"] >= 0


def test_a_speed_that_the_step_cannot_resolve_has_no_upper_limit(fit):
    x = np.convolve(WAVES, [1, 0.1 - np.corrcoef(WAVES[1:], WAVES[:-1])[0, 1]], "valid")
    found = fit(x, "--model=ou")["estimates"]
    assert found["speed"]["upper"] is found["sigma"]["upper"] is None
    assert -1 < found["mean"]["lower"] < found["mean"]["upper"] < 1


@pytest.mark.parametrize("model", ["ou", "cir"])
def test_a_series_with_no_reversion_is_fitted_and_validated(fit, model):
    x = 100 + np.cumsum(WAVES + 0.2 + np.arange(120) / 400)
    assert np.polyfit(x[:-1], x[1:], 1)[0] > 1
    result = fit(x, f"--model={model}", "--validate")
    speed, mean = result["estimates"]["speed"], result["estimates"]["mean"]
    assert (speed["value"], speed["lower"], mean["value"], mean["upper"]) == (0, 0, None, None)
    assert result["validation"]["estimates"]["speed"]["coverage"] > 0.93
    assert result["validation"]["estimates"]["mean"]["coverage"] is None


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_validation_measures_the_printed_intervals(fit, level, seed):
    measured = fit(BILLS, "--model=ou", "--validate", f"--level={level}", f"--seed={seed}")["validation"]["estimates"]
    assert level - 0.05 < measured["speed"]["coverage"] < level + 0.15
    assert measured["mean"]["coverage"] > level - 0.05
    assert measured["mean"]["unbounded"] > 0.5 > measured["sigma"]["unbounded"]


@pytest.mark.parametrize("arguments", [["--model=cir", "--validate"], ["--drift=a + c*t - b*x"]])
def test_the_seed_decides_the_result(fit, arguments):
    first, other, again = (fit(BILLS, *arguments, f"--seed={seed}") for seed in (1, 2, 1))
    assert first == again
    assert first["estimates"] != other["estimates"]


def test_the_table_and_the_page_say_unbounded(capsys, tmp_path):
    pd.DataFrame({"x": BILLS}).to_csv(tmp_path / "x.csv")
    assert main(["fit", str(tmp_path / "x.csv"), "--column=x", "--model=ou", f"--out={tmp_path / 'out'}"]) == 0
    (row,) = (line.split() for line in capsys.readouterr().out.splitlines() if line.strip().startswith("mean"))
    assert row[-2:] == ["unbounded", "unbounded"]
    assert (tmp_path / "out/report.html").read_text().count("<td>unbounded</td>") == 2


def test_a_simulated_series_that_diverged_keeps_its_place():
    shocks = np.random.default_rng(0).standard_normal((2, 5, 50))
    slopes = shocks[1, :, :, None].copy()
    slopes[1, 30:], slopes[3, 30:] = np.inf, np.nan
    with np.errstate(all="ignore"):
        assert np.isnan(critical.t_scores(slopes, shocks[0], 0)).tolist() == [False, True, False, True, False]


def test_failed_series_count_as_extreme_and_widen_both_limits(monkeypatch):
    def limits(failures):
        def failing(slopes, *others):
            slopes[:failures] = np.nan
            return scores(slopes, *others)

        monkeypatch.setattr(critical, "t_scores", failing)
        found = formula_fitter("-k*tanh(x)").fit(x[None], 0.1, 0.95, 0)["k"]
        return found.lower[0], found.upper[0]

    scores, x = critical.t_scores, signal.lfilter([0.3], [1, -0.9], np.random.default_rng(1).standard_normal(200))
    none, few, many, every = map(limits, (0, 10, 25, 500))
    assert many[0] < few[0] <= none[0] < none[1] < few[1] < many[1]
    # Once they fill a tail of 2.5%, the critical value is the widest.
    assert many == every


def test_the_diagnostics_are_those_of_ljung_and_box(fit):
    result = fit(BILLS, "--model=ou")
    at = {name: each["value"] for name, each in result["estimates"].items()}
    residuals = FITTERS["ou"].residuals(BILLS, result["dt"], at)
    expected = [acorr_ljungbox(each, [10])["lb_pvalue"].iloc[0] for each in (residuals, residuals**2)]
    assert list(result["diagnostics"].values())[:2] == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_slow_validation_is_forecast_once(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(forecast, "_clock", itertools.count(0, 20).__next__)
    pd.DataFrame({"x": BILLS}).to_csv(tmp_path / "x.csv")
    assert main(["fit", str(tmp_path / "x.csv"), "--column=x", "--model=ou", "--validate"]) == 0
    assert capsys.readouterr().err == "esseen: validating on 2,048 series will take about 3 min.\n"
