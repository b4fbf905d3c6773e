"""`esseen fit`, and the series that it reads."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata
from scipy import linalg, stats
from statsmodels.datasets import macrodata

import esseen
from esseen.command.main import main
from esseen.files.series import read_series
from esseen.kernels.fitting import FITTERS, formula_fitter

REFERENCE = Path(__file__).parents[3] / "shared/reference"
needs_reference = pytest.mark.skipif(not REFERENCE.exists(), reason="these data are not distributed with esseen")


@needs_reference
def test_the_nile_minima(command):
    result = command("fit", REFERENCE / "nile_minima.csv", "--column=level", "--model=fgn")
    assert result["estimates"]["hurst"]["value"] == pytest.approx(0.837, abs=0.005)


def test_the_speed_of_the_treasury_bill_rate_is_overstated(command, tmp_path):
    data = macrodata.load_pandas().data
    data.assign(
        date=[f"{year:.0f}Q{quarter:.0f}" for year, quarter in zip(data.year, data.quarter, strict=True)]
    ).to_csv(tmp_path / "t.csv")
    result = command(
        "fit",
        tmp_path / "t.csv",
        "--column=tbilrate",
        "--time=date",
        "--model=ou",
        "--validate",
        "--out",
        tmp_path / "out",
    )
    kept = np.polyfit(data.tbilrate[:-1], data.tbilrate[1:], 1)[0]
    assert result["estimates"]["speed"]["value"] == pytest.approx(-4 * np.log(kept))
    assert 0.4 < result["validation"]["estimates"]["speed"]["relative_bias"] < 0.65
    assert (tmp_path / "out/report.html").read_text().count("<figure>") == 3


@pytest.mark.parametrize(
    ("fitter", "at"),
    [
        (FITTERS["ou"], {"speed": 2, "mean": 50, "sigma": 3}),
        (FITTERS["ou"], {"speed": 0, "mean": np.nan, "sigma": 3}),
        (FITTERS["cir"], {"speed": 2, "mean": 3, "sigma": 0.2}),
        (FITTERS["cir"], {"speed": 0, "mean": np.nan, "sigma": 0.001}),
        (FITTERS["fgn"], {"hurst": 0.3, "mean": 50, "sigma": 3}),
        (FITTERS["fou"], {"hurst": 0.6, "speed": 2, "mean": 50, "sigma": 3}),
        (FITTERS["fou"], {"hurst": 0.6, "speed": 0, "mean": np.nan, "sigma": 3}),
        (formula_fitter("a - b*x"), {"a": 1, "b": 0.3, "sigma": 0.5}),
        (formula_fitter("-b*x"), {"b": 2, "sigma": 0.5}),
        (formula_fitter("a - b*x", "s*x^g"), {"a": 6, "b": 2, "s": 0.5, "g": 0.8}),
    ],
)
def test_every_fitters_own_series_have_standard_residuals(fitter, at):
    x = fitter.simulate(np.random.default_rng(), 1, np.full(10_000, 3.0), 0.1, at)[0]
    residuals = fitter.residuals(x, 0.1, at)
    assert (residuals.std(), np.corrcoef(residuals[1:], residuals[:-1])[0, 1]) == pytest.approx((1, 0), abs=0.08)


LEVELS = 10 + np.sin(np.arange(60) / 2)
TRADING = pd.bdate_range("2024-01-02", periods=61).delete(9)
MONTHS = pd.date_range("1966-01-01", periods=60, freq="MS")
QUARTERS = pd.period_range("1970Q1", periods=60, freq="Q")
HOURS = pd.date_range("2024-10-26", periods=60, freq="h", tz="Europe/Berlin")
DAYS = pd.date_range("2024-03-01", periods=60, tz="Europe/Berlin")


def serials(dates):
    return (dates - pd.Timestamp("1899-12-30")).days


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (TRADING, 1 / 252),
        (TRADING.strftime("%d.%m.%Y"), 1 / 252),
        (TRADING.strftime("%m/%d/%y"), 1 / 252),
        (TRADING.strftime("%d %b %Y"), 1 / 252),
        (TRADING.strftime("%Y%m%d"), 1 / 252),
        (pd.date_range("2000-01-01", periods=60, freq="MS").strftime("%d/%m/%Y"), 1 / 12),
        (pd.date_range("2000-01-01", periods=60, freq="QE"), 1 / 4),
        (pd.date_range("2000-01-01", periods=60, freq="W"), 7 / 365.25),
        (MONTHS.strftime("%b-%y"), 1 / 12),
        ([f"{date.year}m{date.month}" for date in MONTHS], 1 / 12),
        (MONTHS.strftime("%YM%m"), 1 / 12),
        (MONTHS.strftime("%Y%m"), 1 / 12),
        (MONTHS.strftime("%B %Y"), 1 / 12),
        (QUARTERS.strftime("%Y Q%q"), 1 / 4),
        (QUARTERS.strftime("%Yq%q"), 1 / 4),
        (QUARTERS.strftime("Q%q %Y"), 1 / 4),
        (serials(MONTHS), 1 / 12),
        (serials(TRADING), 1 / 252),
        (pd.date_range("2000-01-01", periods=60, freq="YS"), 1),
        (pd.date_range("2000-01-01", periods=60, freq="28D"), 28 / 365.25),
        (HOURS, 1 / 24 / 365.25),
        (HOURS.strftime("%Y-%m-%dT%H:%M:%S.000%z"), 1 / 24 / 365.25),
        (HOURS.strftime("%d/%m/%Y %H:%M %z"), 1 / 24 / 365.25),
        (DAYS, 1 / 365.25),
        (MONTHS.where(MONTHS.year < 1967), "row 14, column 't': the time is missing"),
        (np.round(2000 + np.arange(60) / 12, 3), 1 / 12),
        (np.delete(np.arange(61), 30), 1),
        (pd.date_range("2000-01-01", periods=61, freq="MS").delete(5), 1 / 12),
        (pd.date_range("2000-01-01", periods=61, freq="MS").delete(5).strftime("%d/%m/%Y"), 1 / 12),
        ([*TRADING[:30], *(TRADING[30:] + pd.Timedelta(weeks=4))], 1 / 252),
        (np.arange(60) + 0.5 * (np.arange(60) >= 30), "row 32, column 't': the step is 1.5"),
        (np.r_[0:30, 29:59], "row 32, column 't': the step is 0"),
        (np.r_[0:59, 10**9], "row 61, column 't': with this gap"),
        (["soon", *TRADING[1:].strftime("%F")], "row 2, column 't'"),
    ],
)
def test_the_step_comes_from_the_times(command, tmp_path, times, expected):
    frame, arguments = (
        pd.DataFrame({"t": times, "x": LEVELS}),
        ["fit", tmp_path / "t.csv", "--column=x", "--time=t", "--model=ou"],
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    result = command(*arguments)
    if isinstance(expected, str):
        assert expected in result
        return
    assert result["dt"] == pytest.approx(expected, rel=1e-4)
    frame[::-1].to_csv(tmp_path / "t.csv", index=False)
    assert command(*arguments)["estimates"] == result["estimates"]


@pytest.mark.parametrize(("times", "days"), [(HOURS, 1 / 24), (DAYS, 1)])
def test_stored_times_are_even_across_a_change_of_the_clocks(tmp_path, times, days):
    pd.DataFrame({"t": times, "x": LEVELS}).to_parquet(tmp_path / "t.parquet")
    assert read_series(tmp_path / "t.parquet", "x", "t", None).dt == pytest.approx(days / 365.25)


@pytest.mark.parametrize("kind", ["date32[pyarrow]", "timestamp[us][pyarrow]", "category", object])
def test_dates_of_any_type_in_a_data_frame(kind):
    frame = pd.DataFrame({"t": pd.Series(MONTHS.date).astype(kind), "x": LEVELS})
    assert read_series(frame, "x", "t", None).dt == pytest.approx(1 / 12)


@pytest.mark.parametrize(
    ("counts", "attributes", "dt"),
    [
        ((MONTHS - pd.Timestamp(0)).days.astype(float), {"class": ["Date"]}, 1 / 12),
        ((MONTHS - pd.Timestamp(0)).days.astype("int32"), {"class": ["IDate", "Date"]}, 1 / 12),
        ([day.timestamp() for day in DAYS], {"class": ["POSIXct", "POSIXt"], "tzone": ["Europe/Berlin"]}, 1 / 365.25),
        ([hour.timestamp() for hour in HOURS], {"class": ["POSIXct", "POSIXt"]}, 1 / 24 / 365.25),
    ],
)
def test_the_dates_of_r(tmp_path, counts, attributes, dt):
    converter = rdata.conversion.ConverterFromPythonToR()
    stored = rdata.conversion.convert_python_to_r_data(pd.DataFrame({"t": counts, "x": LEVELS}))
    times = stored.object.value[0]
    times.attributes = converter.convert_to_r_attributes({key: np.array(each) for key, each in attributes.items()})
    times.info.attributes = times.info.object = True
    rdata.unparser.unparse_file(tmp_path / "t.rds", stored)
    assert read_series(tmp_path / "t.rds", "x", "t", None).dt == pytest.approx(dt)


def test_the_dates_of_stata(tmp_path):
    pd.DataFrame({"t": MONTHS, "x": LEVELS}).to_stata(tmp_path / "t.dta", convert_dates={"t": "tm"})
    assert read_series(tmp_path / "t.dta", "x", "t", None).dt == pytest.approx(1 / 12)


def test_times_with_two_readings_are_named():
    def read(times):
        return read_series(pd.DataFrame({"t": times, "x": LEVELS[:24]}), "x", "t", None)

    with pytest.raises(esseen.UsageError, match=r"two ways, giving a step of 12 months or a step of 1 days"):
        read([f"Jan-{i:02}" for i in range(1, 25)])
    weekly = read(45_000 + 7 * np.arange(24))
    assert (weekly.dt, "in days if it holds a spreadsheet's dates" in weekly.spacing) == (7, True)


@pytest.mark.parametrize("mark", [".", "null", ""])
def test_holidays_are_left_out_and_named(command, tmp_path, capsys, mark):
    frame = pd.DataFrame({"t": pd.bdate_range("2024-01-01", periods=60), "x": LEVELS})
    frame.drop(index=[0, 10]).to_csv(tmp_path / "without.csv", index=False)
    frame.assign(x=frame.x.drop(index=[0, 10])).to_csv(tmp_path / "t.csv", index=False, na_rep=mark)
    arguments = "--column=x", "--time=t", "--model=ou"
    expected = command("fit", tmp_path / "without.csv", *arguments) | {"left_out": [2, 12]}
    assert command("fit", tmp_path / "t.csv", *arguments) == expected
    main(["fit", str(tmp_path / "t.csv"), *arguments])
    assert "trading days, 252 to a year. Left out: rows 2, 12, with no value." in capsys.readouterr().out


@pytest.mark.parametrize("order", [1, -1])
def test_a_missing_month_is_no_holiday(order):
    series = pd.Series(LEVELS, MONTHS)
    blank = esseen.fit(series.mask(np.arange(60) == 7).iloc[::order]).figures
    absent = esseen.fit(series.drop(MONTHS[7])).figures
    assert (blank["values"], blank["missing"], absent["missing"]) == (59, 1, 1)
    assert blank["estimates"] == absent["estimates"]


@pytest.mark.parametrize(("step", "days"), [("W-MON", 4), ("W-FRI", 6), ("MS", 14), ("ME", 14)])
@pytest.mark.parametrize(("order", "row"), [(1, 60), (-1, 1)])
def test_a_last_part_of_a_step_is_left_out(step, days, order, row):
    dates = pd.date_range("2020-01-01", periods=59, freq=step)
    frame = pd.DataFrame({"t": [*dates, dates[-1] + pd.Timedelta(days=days)], "x": LEVELS})
    series = read_series(frame[::order], "x", "t", None)
    assert series.values.tolist() == LEVELS[:-1].tolist()
    assert series.description.endswith(f"Left out: row {row}, which ends only part of a step.")


def test_the_function_gives_what_the_command_does(command, tmp_path):
    frame = pd.DataFrame({"t": MONTHS, "x": LEVELS})
    frame.to_parquet(path := tmp_path / "t.parquet")
    expected = command("fit", path, "--column=x", "--time=t", "--model=ou")
    fitted = esseen.fit(str(path), column="x", time="t", out=str(tmp_path / "out"))
    assert fitted.figures == esseen.fit(frame, time="t").figures == expected
    for series in (frame.set_index("t").x, pd.Series(LEVELS, MONTHS.to_period())):
        assert esseen.fit(series).figures == expected
    for values in (LEVELS, list(LEVELS), frame.x):
        assert esseen.fit(values, dt=1 / 12).figures["estimates"] == expected["estimates"]
    assert all(text in str(fitted) for text in ["Estimates", f"{expected['aic']:.2f}", "Residuals", "report.html"])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((30, 2)), {}, "one dimension"),
        (pd.DataFrame({"a": LEVELS, "b": LEVELS}), {}, "Give the column"),
        ("t.csv", {}, "Give the column"),
        (LEVELS, {"model": "vasicek"}, "model must be"),
        (LEVELS, {"seed": -1}, "seed must be"),
        (LEVELS + 1j, {}, "is not a number"),
        (LEVELS, {"model": "ou", "drift": "-a*x"}, "not both"),
        (LEVELS, {"decimal": ";"}, "decimal mark"),
        ([*LEVELS, np.inf], {}, "row 61, column 'value': the value is infinite"),
    ],
)
def test_the_function_refuses_bad_arguments(data, options, message):
    with pytest.raises(esseen.UsageError, match=message):
        esseen.fit(data, **options)


def noise_covariance(hurst, n):
    lags = np.arange(n)
    return linalg.toeplitz((lags + 1) ** (2 * hurst) - 2 * lags ** (2 * hurst) + abs(lags - 1) ** (2 * hurst)) / 2


def ou_density(x, dt, speed, mean, sigma):
    kept = np.exp(-speed * dt)
    return stats.norm.logpdf(x[1:], mean + kept * (x[:-1] - mean), sigma * np.sqrt((1 - kept**2) / (2 * speed))).sum()


def cir_density(x, dt, speed, mean, sigma):
    kept = np.exp(-speed * dt)
    variance = sigma**2 / speed * (1 - kept) * (x[:-1] * kept + mean * (1 - kept) / 2)
    return stats.norm.logpdf(x[1:], mean + kept * (x[:-1] - mean), np.sqrt(variance)).sum()


def fgn_density(x, dt, hurst, mean, sigma):
    joint = stats.multivariate_normal.logpdf(x - mean, cov=sigma**2 * noise_covariance(hurst, len(x)))
    return joint - stats.norm.logpdf(x[0], mean, sigma)


def fou_density(x, dt, hurst, speed, mean, sigma):
    kept = np.exp(-speed * dt)
    covariance = sigma**2 * dt ** (2 * hurst) * kept * noise_covariance(hurst, len(x) - 1)
    return stats.multivariate_normal.logpdf(x[1:] - mean - kept * (x[:-1] - mean), cov=covariance)


def gbm_density(x, dt, a, sigma):
    mean = x[:-1] * np.exp(a * dt)
    return stats.norm.logpdf(x[1:], mean, mean * np.sqrt(np.expm1(sigma**2 * dt))).sum()


@pytest.mark.parametrize(
    ("options", "density"),
    [
        ({"model": "ou"}, ou_density),
        ({"drift": "speed*(mean - x)"}, ou_density),
        ({"model": "cir"}, cir_density),
        ({"model": "fgn"}, fgn_density),
        ({"model": "fou"}, fou_density),
        ({"drift": "speed*(mean - x)", "diffusion": "sigma*sqrt(x)"}, cir_density),
        ({"drift": "a*x", "diffusion": "sigma*x"}, gbm_density),
    ],
)
def test_the_likelihood_is_the_density_given_the_first_value(options, density):
    at = {"speed": 8 if density is fgn_density else 2, "mean": 5, "sigma": 1}
    x = FITTERS["ou"].simulate(np.random.default_rng(0), 1, np.full(300, 5.0), 0.1, at)[0]
    figures = esseen.fit(x, dt=0.1, **options).figures
    estimates = {name: each["value"] for name, each in figures["estimates"].items()}
    expected = density(x, 0.1, **estimates)
    assert (figures["log_likelihood"], figures["aic"]) == pytest.approx((expected, 2 * len(estimates) - 2 * expected))


@pytest.mark.parametrize(
    ("values", "model", "message"),
    [
        ([*LEVELS[:9], "", *LEVELS], "--model=fgn", "no gap"),
        (LEVELS - 10, "--model=cir", "values from 0 up"),
        (1.1 ** np.arange(60) + LEVELS, "--model=ou", "does not revert"),
        (LEVELS + 3 * (-1) ** np.arange(60), "--model=ou", "too fast for this step"),
        (LEVELS[:5], "--model=ou", "at least 20"),
        (LEVELS, "--drift=a*b*x", "cannot tell the parameters a and b apart"),
        (LEVELS, "--drift=a*x+c*(x<0)", "says nothing of the parameter c"),
        (LEVELS - 10, "--drift=a*log(x)", "drift is not a finite number at x = 0"),
        (LEVELS - 10, "--drift=a --diffusion=s*x", "diffusion is not positive at x = "),
        (LEVELS, "--drift=a*x --diffusion=s*r", "cannot tell the parameters s and r apart"),
        (LEVELS, "--model=ou --diffusion=s", "not both"),
        (LEVELS, "--drift=a*foo(x)", "unknown function"),
    ],
)
def test_a_series_that_cannot_be_fitted_says_why(command, tmp_path, values, model, message):
    (tmp_path / "t.csv").write_text("\n".join(map(str, ["x", *values])))
    assert message in command("fit", tmp_path / "t.csv", "--column=x", *model.split())
