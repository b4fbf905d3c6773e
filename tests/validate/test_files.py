"""`esseen assess`, and the tables that it reads."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata

from esseen.files.table import read_table

REFERENCE = Path(__file__).parents[3] / "shared/reference"
needs_reference = pytest.mark.skipif(not REFERENCE.exists(), reason="these data are not distributed with esseen")


@needs_reference
@pytest.mark.parametrize(
    ("name", "arguments", "by"),
    [
        ("misim", "--estimate b --se se --truth 0.5 --replicate dataset", ["method"]),
        ("relhaz", "--estimate theta --se se --truth -0.5 --replicate dataset", ["n", "baseline", "model"]),
        ("ttest", "--estimate diff --lower conf.low --upper conf.high --truth -1 --replicate repno", ["dgm", "method"]),
    ],
)
def test_the_published_measures(command, name, arguments, by):
    result = command("assess", REFERENCE / f"{name}.csv", *arguments.split(), *(f"--by={column}" for column in by))
    assert "--replicate" not in str(result["cautions"])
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


@needs_reference
@pytest.mark.parametrize("disturb", [lambda rows: rows.drop(index=4), lambda rows: rows.sample(frac=1, random_state=0)])
def test_the_published_error_of_relprec_survives_a_change_of_rows(command, tmp_path, disturb):
    disturb(pd.read_csv(REFERENCE / "misim.csv")).to_csv(tmp_path / "t.csv")
    result = command("assess", tmp_path / "t.csv", *ASSESS, "--reference=CC", "--replicate=dataset")
    errors = {each["group"]["method"]: each["mcse"] for each in result["measures"] if each["measure"] == "relprec"}
    assert errors["MI_T"] == pytest.approx(3.8424, rel=0.01)


@needs_reference
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("misim.dta", "--estimate b --truth 0.5 --by method"),
        ("relhaz.rda", "--estimate theta --truth -0.5 --by n --by baseline --by model"),
    ],
)
def test_the_files_of_stata_and_r_give_the_measures_of_their_text(command, name, arguments):
    stored, text = (
        command("assess", path, *arguments.split(), "--se=se", "--replicate=dataset")["measures"]
        for path in (REFERENCE / name, (REFERENCE / name).with_suffix(".csv"))
    )
    for ours, expected in zip(stored, text, strict=True):
        assert (ours.pop("group"), ours.pop("measure")) == (expected.pop("group"), expected.pop("measure"))
        assert ours == pytest.approx(expected, rel=1e-6)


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
    "stata.dta": lambda path: RESULTS.to_stata(path),
    "labelled.dta": lambda path: RESULTS.astype({"method": "category"}).to_stata(path),
    "one.rds": lambda path: rdata.write_rds(path, RESULTS.astype({"method": object})),
    "several.RData": lambda path: rdata.write_rda(
        path, {"seed": 1, "other": RESULTS[["b"]], "results": RESULTS.astype({"method": object})}
    ),
    "write-table.txt": lambda path: RESULTS.rename(index=str).to_csv(path, sep=" ", index_label=False, quoting=2),
    "aligned.txt": lambda path: path.write_text("The method with its b and se\n" + RESULTS.to_string(index=False)),
    "unicode.txt": lambda path: RESULTS.to_csv(path, sep="\t", encoding="utf-16"),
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
        ("m\x81thode,b,se", "--encoding"),
        ("method b se\na 1 1\na  1\n", "row 3 has fewer cells"),
        ("method b se\na 1 1\na 1 000 1\n", "row 3 has more"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_place(command, tmp_path, text, message):
    (tmp_path / "t.csv").write_bytes(text.encode("latin-1"))
    assert message in command("assess", tmp_path / "t.csv", *ASSESS)


def test_a_reader_that_leaves_early_gets_no_traceback(project):
    (project.path / "t.csv").write_text(CSV)
    with project.start("esseen", "assess", "t.csv", *ASSESS, "--json", stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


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
        "=&lt;b&gt;" in page and "150, 1 with missing" in page,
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


def test_only_a_long_read_is_forecast(monkeypatch, tmp_path, capsys):
    (path := tmp_path / "x.csv").write_text("x\n" + "1.5\n2.25\n" * 20)
    read_table(path, ["x"], [])
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("esseen.files.formats._TEXT_BYTES_A_SECOND", 1)
    read_table(path, ["x"], [])
    assert "x.csv will take about 3 minutes" in capsys.readouterr().err
