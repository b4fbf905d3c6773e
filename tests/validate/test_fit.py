"""`esseen fit`, and the series that it reads."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.datasets import macrodata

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
    ],
)
def test_every_fitters_own_series_have_standard_residuals(fitter, at):
    x = fitter.simulate(np.random.default_rng(), 1, np.full(10_000, 3.0), 0.1, at)[0]
    residuals = fitter.residuals(x, 0.1, at)
    assert (residuals.std(), np.corrcoef(residuals[1:], residuals[:-1])[0, 1]) == pytest.approx((1, 0), abs=0.08)


LEVELS = 10 + np.sin(np.arange(60) / 2)
TRADING = pd.bdate_range("2024-01-02", periods=61).delete(9)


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
        (np.round(2000 + np.arange(60) / 12, 3), 1 / 12),
        (np.delete(np.arange(61), 30), "row 32, column 't': the step is 2"),
        (pd.date_range("2000-01-01", periods=61, freq="MS").delete(5), "row 7, column 't': the step is 2 months"),
        ([*TRADING[:30], *(TRADING[30:] + pd.Timedelta(weeks=4))], "even spacing"),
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


@pytest.mark.parametrize(
    ("values", "model", "message"),
    [
        ([*LEVELS[:9], "", *LEVELS], "--model=ou", "row 11, column 'x': the value is missing"),
        (LEVELS - 10, "--model=cir", "positive values"),
        (1.1 ** np.arange(60) + LEVELS, "--model=ou", "does not revert"),
        (LEVELS + 3 * (-1) ** np.arange(60), "--model=ou", "too fast for this step"),
        (LEVELS[:5], "--model=ou", "at least 20"),
        (LEVELS, "--drift=a*b*x", "no single maximum"),
        (LEVELS, "--drift=a*foo(x)", "unknown function"),
    ],
)
def test_a_series_that_cannot_be_fitted_says_why(command, tmp_path, values, model, message):
    (tmp_path / "t.csv").write_text("\n".join(map(str, ["x", *values])))
    assert message in command("fit", tmp_path / "t.csv", "--column=x", model)
