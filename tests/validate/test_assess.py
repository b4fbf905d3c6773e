"""`esseen assess` judges what the options name, in the table's units, and pairs rows only as it is told."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from esseen.command.main import main
from esseen.performance.measures import relative_precision

COUNT = 400
SHARED, OWN = np.random.default_rng(0).standard_normal((2, COUNT))
FIRST, SECOND = 100 + 4 * SHARED, 100 + 3 * SHARED + OWN
TURNS = pd.DataFrame(
    {"k": np.repeat(range(COUNT), 2), "m": ["A", "B"] * COUNT, "b": np.column_stack([FIRST, SECOND]).ravel(), "se": 4}
)


@pytest.fixture
def assess(command, tmp_path):
    def run(frame, *arguments, **saving):
        frame.to_csv(tmp_path / "t.csv", index=False, **saving)
        return command("assess", tmp_path / "t.csv", "--estimate=b", *arguments)

    return run


def measure(result, name):
    """That of the group whose label sorts last."""
    last = max((each for each in result["measures"] if each["measure"] == name), key=lambda e: [*e["group"].values()])
    return last["value"], last["mcse"]


@pytest.mark.parametrize("truth", ["100", "true"])
def test_claims_cards_and_plots_are_in_the_tables_units(assess, tmp_path, truth):
    frame = pd.DataFrame({"b": FIRST, "se": 4, "true": 100})
    bias, coverage = assess(frame, "--se=se", "--truth", truth, "--out", tmp_path / "out")["claims"]
    assert bias["measures"][0]["estimate"] == pytest.approx(FIRST.mean() - 100)
    assert bias["asked"] == pytest.approx(0.05 * FIRST.std(ddof=1))
    assert f"{FIRST.std(ddof=1):.4g}" in bias["reason"]
    assert bias["settings"]["truth"] == coverage["settings"]["truth"] == "100"
    zipped = xr.load_dataset(tmp_path / "out/evidence.nc", group="figures/intervals")
    assert np.isin(((zipped["lower"] + zipped["upper"]) / 2).values.round(6), FIRST.round(6)).all()
    assert json.loads((tmp_path / "out/summary.json").read_text())["seed"] is None
    assert "seed" not in (tmp_path / "out/report.html").read_text().partition("<body")[2].partition("<main>")[0]


def test_a_truth_that_varies_is_shown_as_such(assess):
    truth = np.arange(COUNT) + 1
    bias, coverage = assess(pd.DataFrame({"b": truth + OWN, "se": 1, "t": truth}), "--se=se", "--truth=t")["claims"]
    assert bias["measures"][0]["estimate"] == pytest.approx(OWN.mean())
    assert coverage["measures"][0]["estimate"] == pytest.approx(np.mean(abs(OWN) > 1.959964))
    assert bias["settings"]["truth"] == coverage["settings"]["truth"] == "varies by row, from 1 to 400"


@pytest.mark.parametrize("values", [[1, 1, 1], [1e200, -1e200, 3]])
def test_errors_with_no_standard_deviation_are_undecided(assess, values):
    assert assess(pd.DataFrame({"b": values}), "--truth=1")["status"] == "inconclusive"


def test_a_tolerance_that_the_rows_cannot_certify_is_widened_to_one_that_they_do(assess):
    frame = pd.DataFrame({"b": FIRST})
    [claim] = assess(frame, "--truth=100", "--bias-tolerance=0.01")["claims"]
    assert (claim["verdict"], claim["asked"]) == ("pass", pytest.approx(0.01 * FIRST.std(ddof=1)))
    assert claim["tolerance"] > abs(FIRST.mean() - 100) + 3 * FIRST.std() / len(FIRST) ** 0.5


@pytest.mark.parametrize(
    ("typed", "saving", "sizes"),
    [
        (["250", "1000", "4000"], {}, [250, 1000, 4000]),
        (["250", "1,000", "4,000"], {}, [250, 1000, 4000]),
        (["250", "1.000", "4.000"], {}, [250, 1000, 4000]),
        (["250", "1.000", "4.000"], {"sep": ";", "decimal": ","}, [250, 1000, 4000]),
        (["1.000", "4.000", "16.000"], {"sep": "\t", "decimal": ","}, [1000, 4000, 16000]),
        (["1,000", "4,000", "16,000"], {}, [1000, 4000, 16000]),
        (["10.000", "40.000", "160.000"], {}, [10, 40, 160]),
        (["0,5", "2", "8"], {"sep": ";", "decimal": ","}, [0.5, 2, 8]),
    ],
)
def test_sizes_with_thousands_marks(assess, typed, saving, sizes):
    frame = pd.DataFrame({"n": typed * COUNT, "b": np.outer(OWN, np.power(sizes, -0.5)).ravel()})
    result = assess(frame, "--truth=0", "--size=n", **saving)
    assert [group["group"]["n"] for group in result["groups"]] == sizes
    [rate] = [claim for claim in result["claims"] if claim["check"] == "rate"]
    assert rate["measures"][0]["estimate"] == pytest.approx(-0.5)


def test_sorted_rows_feign_no_correlation_between_sizes(assess):
    def width(first, second):
        frame = pd.DataFrame({"n": np.repeat([1, 16], COUNT), "b": np.concatenate([first, second / 4])})
        [rate] = [c for c in assess(frame, "--truth=0", "--size=n")["claims"] if c["check"] == "rate"]
        return rate["measures"][0]["upper"] - rate["measures"][0]["lower"]

    first, second = np.random.default_rng(1).uniform(-1, 1, (2, COUNT))
    assert width(np.sort(first), np.sort(second)) == pytest.approx(width(first, second), rel=0.3)


@pytest.mark.parametrize("option", ["--level=0.9"])
def test_a_second_value_of_an_option_is_refused(capsys, option):
    with pytest.raises(SystemExit, match="2"):
        main(["assess", "t.csv", "--estimate=b", "--truth=0", "--se=se", "--level=0.95", option])
    assert f"{option.partition('=')[0]}: it takes one value" in capsys.readouterr().err


def test_a_column_has_one_role(assess):
    assert "both name the column 'b'" in assess(TURNS, "--truth=100", "--se=b")
    assert "claims" in assess(TURNS, "--truth=100", "--se=se", "--se=se")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--truth=0,5"], 0.5),
        (["--truth=-1,5e-1"], -0.15),
        (["--truth=1.250"], 1.25),
        (["--truth=1,250.5"], 1250.5),
        (["--truth=1,250", "--decimal=."], 1250),
        (["--truth=1,250"], "may have a decimal mark"),
        (["--truth=1.250", "--decimal=,"], "may have a decimal mark"),
        (["--truth=1.2.3"], "is not a number"),
        (["--truth=2"], "both a number and a column"),
        (["--truth=2.0"], 2),
        (["--truth-column=2"], 7),
        (["--truth=inf"], 9),
    ],
)
def test_the_truth_as_it_is_typed(assess, arguments, expected):
    result = assess(pd.DataFrame({"b": FIRST, "2": 7, "inf": 9}), *arguments)
    if isinstance(expected, str):
        assert expected in result
    else:
        assert measure(result, "bias")[0] == pytest.approx(FIRST.mean() - expected)


def test_the_reference_is_named_as_typed(assess):
    frame = TURNS.replace({"m": {"A": "1.1", "B": "1.10"}})
    assert measure(assess(frame, "--truth=100", "--by=m", "--reference=1.10"), "relprec") == (0, 0)
    assert "['1.1', '1.10']" in assess(frame, "--truth=100", "--by=m", "--reference=1.100")


def test_a_group_of_one_row_is_refused(assess):
    frame = pd.concat([TURNS, pd.DataFrame({"m": ["Gesamt"], "b": 100})])[["m", "b"]]
    assert "row 802 is the only one with 'm=Gesamt'" in assess(frame, "--truth=100", "--by=m")


GAIN = FIRST.var() / SECOND.var()
# Morris, White and Crowther (2019), table 6.
PUBLISHED = 100 * (GAIN - 1), 200 * GAIN * np.sqrt((1 - np.corrcoef(FIRST, SECOND)[0, 1] ** 2) / (COUNT - 1))
ORDERS = {
    "in turns": TURNS,
    "shuffled": TURNS.sample(frac=1, random_state=0),
    "sorted": TURNS.sort_values(["m", "b"]),
    "one dropped": TURNS.drop(index=np.argmin(abs(SHARED)) * 2),
    "one of each dropped": TURNS.drop(index=np.argsort(abs(SHARED) + abs(OWN))[:2] * 2 + [0, 1]),
}


@pytest.mark.parametrize("name", ORDERS)
def test_rows_are_paired_by_their_replicate_or_not_at_all(assess, name):
    frame, arguments = ORDERS[name], ["--truth=100", "--by=m", "--reference=A"]
    stated = measure(assess(frame, *arguments, "--replicate=k"), "relprec")
    assert stated == pytest.approx(PUBLISHED, rel=0.05 if "dropped" in name else 1e-9)
    unsure = assess(frame.rename(columns={"k": "replicate"}), *arguments)
    assert measure(unsure, "relprec") == (pytest.approx(stated[0]), None)
    assert "--replicate" in str(unsure["cautions"])


def test_a_replicate_that_comes_twice_is_refused(assess):
    result = assess(pd.concat([TURNS, TURNS[:1]]), "--truth=100", "--by=m", "--replicate=k")
    assert "row 802, column 'k': '0' comes a second time in 'm=A'" in result


def test_a_netcdf_dimension_pairs_the_rows(command, tmp_path):
    arrays = {"b": (("m", "replicate"), [FIRST, SECOND]), "seed": ("chain", [1, 2, 3])}
    xr.Dataset(arrays, {"m": ["A", "B"]}).to_netcdf(tmp_path / "t.nc")
    result = command("assess", tmp_path / "t.nc", "--estimate=b", "--truth=100", "--by=m", "--replicate=replicate")
    assert measure(result, "relprec") == pytest.approx(PUBLISHED)


def test_the_error_of_relprec_where_half_the_rows_are_paired():
    shared, own = np.random.default_rng(2).standard_normal((2, 2000, 600))
    pairs = np.arange(200, 400), np.arange(200)
    found = np.array([relative_precision(a[:400], (a + b / 3)[200:], pairs) for a, b in zip(shared, own, strict=True)])
    assert found[:, 1].mean() == pytest.approx(found[:, 0].std(), rel=0.1)


def test_the_terminal_has_a_row_for_each_cell_with_what_was_certified(assess, tmp_path, capsys):
    frame = pd.DataFrame({"m": ["right", "off"] * COUNT, "b": np.c_[FIRST, FIRST + 50].ravel(), "se": FIRST.std()})
    *_, bias, coverage = assess(frame, "--truth=100", "--by=m", "--se=se")["claims"]
    frame.to_csv(tmp_path / "two.csv")
    main(["assess", str(tmp_path / "two.csv"), "--estimate=b", "--truth=100", "--by=m", "--se=se"])
    _, right, off, *_ = capsys.readouterr().out.splitlines()
    assert f"within {bias['tolerance']:g}" in right
    assert f"{0.95 - 0.05 * coverage['tolerance']:.4g} to " in right
    assert off.split()[-2:] == ["FAIL", "FAIL"]


def test_the_terminal_says_what_was_certified_across_sizes(tmp_path, capsys):
    sizes = np.repeat([16, 64, 256], 4000)
    errors = np.random.default_rng(0).normal(size=len(sizes)) / np.sqrt(sizes)
    pd.DataFrame({"n": sizes, "b": errors}).to_csv(tmp_path / "sizes.csv")
    main(["assess", str(tmp_path / "sizes.csv"), "--estimate=b", "--truth=0", "--size=n"])
    printed = capsys.readouterr().out
    assert all(f"/{check}/1: Certified" in printed for check in ("consistency", "rate"))
