"""`esseen assess` and `esseen fit`, and the files that they read."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.datasets import macrodata

from esseen import Study, checks
from esseen.command.main import main
from esseen.kernels.fitting import FITTERS, Formula

REFERENCE = Path(__file__).parents[3] / "shared/reference"
needs_reference = pytest.mark.skipif(not REFERENCE.exists(), reason="these data are not distributed with esseen")


@pytest.fixture
def command(capsys):
    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        return printed.err if status == 2 else json.loads(printed.out)

    return run


@needs_reference
@pytest.mark.parametrize(
    ("name", "arguments", "by"),
    [
        ("misim", "--estimate b --se se --truth 0.5", ["method"]),
        ("relhaz", "--estimate theta --se se --truth -0.5", ["n", "baseline", "model"]),
        ("ttest", "--estimate diff --lower conf.low --upper conf.high --truth -1", ["dgm", "method"]),
    ],
)
def test_the_published_measures(command, name, arguments, by):
    result = command("assess", REFERENCE / f"{name}.csv", *arguments.split(), *(f"--by={column}" for column in by))
    ours = {(*each["group"].values(), each["measure"]): each for each in result["measures"]}
    for row in pd.read_csv(REFERENCE / f"{name}_published.csv").to_dict("records"):
        measure = ours[(*(row[column] for column in by), row.get("stat", "cover"))]
        assert measure["value"] == pytest.approx(row.get("est", row.get("cover")), abs=1e-5)
        # The two published programs differ slightly on relprec, and the t tests are given to four places.
        within = {"rel": 0.006} if row.get("stat") == "relprec" else {"abs": 1e-6 if "stat" in row else 5e-5}
        assert measure["mcse"] == pytest.approx(row["mcse"], **within)
    verdicts = {claim["id"]: claim["verdict"] for claim in result["claims"]}
    assert sum(claim["alpha"] for claim in result["claims"]) == pytest.approx(0.001)
    if name == "relhaz":
        assert verdicts["n=250, baseline=Weibull, model=Exp/bias/1"] == "fail"
        assert "fail" not in {verdict for key, verdict in verdicts.items() if "Cox" in key}


RESULTS = pd.DataFrame(
    {"method": ["NA", "<b>"] * 150, "b": np.random.default_rng(0).normal(0.5, 0.2, 300).round(6), "se": 0.2}
)
ASSESS = ["--estimate", "b", "--se", "se", "--truth", "0.5", "--by", "method"]
CSV = RESULTS.to_csv(index=False)

SAVED = {
    "semicolons.csv": lambda path: RESULTS.to_csv(path, index=False, sep=";", decimal=","),
    "quoted-commas.csv": lambda path: RESULTS.to_csv(path, index=False, decimal=","),
    "tabs.tsv": lambda path: RESULTS.to_csv(path, sep="\t"),
    "windows.csv": lambda path: path.write_bytes(b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").encode()),
    "old-mac.csv": lambda path: path.write_bytes(CSV.replace("\n", "\r").encode()),
    "titled.csv": lambda path: path.write_text(
        'Run 7, "final\n\n' + CSV.replace("method,b,se", " Method , B,SE ").replace("\nNA", "\n,,\n\nNA")
    ),
    "sheet.xlsx": lambda path: RESULTS.to_excel(path, startrow=2, startcol=1, index=False),
    "columns.parquet": lambda path: RESULTS.to_parquet(path),
    "arrays.nc": lambda path: RESULTS.astype({"method": object}).to_xarray().to_netcdf(path),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(command, tmp_path, name):
    SAVED[name](tmp_path / name)
    result = command("assess", tmp_path / name, *ASSESS)
    assert result["groups"] == [{"group": {"method": label}, "rows": 150, "missing": 0} for label in ("NA", "<b>")]
    assert result["measures"][0]["value"] == pytest.approx(RESULTS["b"][::2].mean() - 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method,beta,se\na,1,1", "has no column 'b'"),
        ("method,b,se\n", "no rows"),
        ("method,b,B ,b,se\na,1,1,1,1", "both named 'b'"),
        ("method,b,se\na,1,1\na,oops,1", "row 3, column 'b': 'oops' is not a number"),
        ("method\tb\tse\na\t1,234\t1", "row 2, column 'b': '1,234' may have a decimal mark"),
        ("method;b;se\na;0,5;1\na;0.5;1", "row 3, column 'b'"),
        ("method,b,se\na,0,5,1\na,0,6,1", "do not fit the 3 columns"),
        ("method,b,se\na,1,1\n,1,1", "row 3, column 'method': the label is empty"),
        ("method,b,se\na,1,-1", "cannot be negative"),
        ("method,b,se\na,1,1\na,1\x005,1", "row 3: a NUL character"),
        ("m\xe9thode,b,se", "--encoding"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_place(command, tmp_path, text, message):
    (tmp_path / "t.csv").write_bytes(text.encode("latin-1"))
    assert message in command("assess", tmp_path / "t.csv", *ASSESS)


def test_too_many_rows_are_refused_before_parsing(command, tmp_path):
    (tmp_path / "t.csv").write_bytes(b"\n" * 21_000_000)
    assert "limit of 20,000,000" in command("assess", tmp_path / "t.csv", *ASSESS)


def test_missing_values_are_counted_and_the_report_keeps_labels_as_text(command, tmp_path):
    RESULTS.assign(b=RESULTS["b"].mask(RESULTS.index == 1)).to_csv(tmp_path / "t.csv", na_rep="NA")
    result = command("assess", tmp_path / "t.csv", *ASSESS, "--out", tmp_path / "out")
    assert [group["missing"] for group in result["groups"]] == [0, 1]
    assert [claim["broken"] for claim in result["claims"]] == [True, True, False, False]
    page = (tmp_path / "out/report.html").read_text()
    assert (
        "Forest plot" in page,
        "Zip plot" in page,
        "=&lt;b&gt; (150 rows, 1 with missing" in page,
        "=<b>" in page,
    ) == (True, True, True, False)
    assert not any(
        claim["broken"] for claim in command("assess", tmp_path / "t.csv", *ASSESS, "--failure-rate=0.2")["claims"]
    )


def test_sizes_and_a_column_of_truths(command, tmp_path):
    rng, n = np.random.default_rng(1), np.tile([25, 100, 400], 30_000)
    truth = rng.random(len(n))
    pd.DataFrame({"n": n, "true": truth, "b": truth + rng.standard_normal(len(n)) / np.sqrt(n)}).to_parquet(
        tmp_path / "t.parquet"
    )
    result = command("assess", tmp_path / "t.parquet", "--estimate=b", "--truth=true", "--size=n")
    assert (result["status"], sorted({claim["check"] for claim in result["claims"]})) == (
        "pass",
        ["bias", "consistency", "rate"],
    )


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
        (FITTERS["cir"], {"speed": 2, "mean": 0.05, "sigma": 0.2}),
        (FITTERS["fgn"], {"hurst": 0.3, "mean": 50, "sigma": 3}),
        (FITTERS["fou"], {"hurst": 0.6, "speed": 2, "mean": 50, "sigma": 3}),
        (Formula("a - b*x"), {"a": 1, "b": 0.3, "sigma": 0.5}),
    ],
    ids=["ou", "cir", "fgn", "fou", "formula"],
)
def test_every_fitters_intervals_cover(fitter, at):
    like, dt = np.full(1000, at.get("mean", 3.0)), 0.1 if "a" not in at else 0.05

    def refit(rng, count):
        found = fitter.fit(fitter.simulate(rng, count, like, dt, at), dt)
        return {key: np.column_stack([found[name][i] for name in at]) for i, key in enumerate(("estimate", "se"))}

    assert checks.coverage(Study.batched(refit, truth=list(at.values())), 0.6, tolerance=0.35, max_replicates=8192)
    residuals = fitter.residuals(fitter.simulate(np.random.default_rng(0), 1, like, dt, at)[0], dt, at)
    assert (residuals.std(), np.corrcoef(residuals[1:], residuals[:-1])[0, 1]) == pytest.approx((1, 0), abs=0.13)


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
        (LEVELS[:5], "--model=ou", "at least 20"),
        (LEVELS, "--drift=a*b*x", "no single maximum"),
        (LEVELS, "--drift=a*foo(x)", "unknown function"),
    ],
)
def test_a_series_that_cannot_be_fitted_says_why(command, tmp_path, values, model, message):
    (tmp_path / "t.csv").write_text("\n".join(map(str, ["x", *values])))
    assert message in command("fit", tmp_path / "t.csv", "--column=x", model)
