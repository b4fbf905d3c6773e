"""A row of units and further tables are left out and named, and no row of data goes with them."""

import csv

import numpy as np
import pandas as pd
import pytest

import esseen
from esseen.errors import UsageError
from esseen.files.table import read_table

VALUES = np.random.default_rng(0).normal(0.5, 2, 36).round(2).tolist()
HEADER = ["date", "x", "y"]
MONTHLY = [
    [int(month), x, 1.5]
    for month, x in zip(pd.period_range("2000-01", periods=36, freq="M").strftime("%Y%m"), VALUES, strict=True)
]
YEARLY = [[2000, 11.5, 1], [2001, -7.25, 2], [2002, 3.5, 3]]


@pytest.fixture(params=["csv", "tsv", "xlsx"])
def saved(request, tmp_path):
    def save(rows):
        path = tmp_path / f"t.{request.param}"
        if request.param == "xlsx":
            pd.DataFrame([[*row, *[None] * (4 - len(row))] for row in rows], dtype=object).to_excel(
                path, header=False, index=False
            )
        else:
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file, delimiter="," if request.param == "csv" else "\t").writerows(rows)
        return path

    return save


@pytest.mark.parametrize(
    "rest",
    [
        [["Annual factors: January-December"], HEADER, *YEARLY, [], ["Copyright 2024"]],
        [HEADER, *YEARLY],
        [[], ["Annual", "in percent", "since 2000", "or so"], [], ["X", "note", "y", "Date"], [1, "a", 2, 2000]],
    ],
)
def test_only_the_first_table_is_read(saved, rest):
    table = read_table(saved([["Monthly"], HEADER, *MONTHLY, [], *rest]), ["x"], ["date"])
    assert table.numbers("x").tolist() == VALUES
    assert table.notes == ("Left out: row 39 and all below it, where another table starts.",)


@pytest.mark.parametrize("time", [None, "date"])
def test_a_fit_names_the_table_that_it_left_out(saved, time):
    alone = esseen.fit(saved([HEADER, *MONTHLY]), column="x", time=time)
    first = esseen.fit(saved([HEADER, *MONTHLY, [], ["Annual"], HEADER, *YEARLY]), column="x", time=time)
    [note] = first.figures["notes"]
    assert first.figures | {"notes": []} == alone.figures
    assert note in first.exhibit.lead


def test_an_assessment_names_the_table_that_it_left_out(saved):
    measured = esseen.assess(saved([HEADER, *MONTHLY, [], HEADER, *YEARLY]), estimate="x", truth=0.5)
    assert measured.cells[0].columns["estimate"].tolist() == VALUES
    assert "Left out: row 38 and all below it" in measured.cautions[0]


def test_an_empty_row_alone_ends_no_table(saved):
    table = read_table(saved([HEADER, *MONTHLY[:9], [], [1, "NA", 1], [], *MONTHLY[9:], []]), ["x"], [])
    np.testing.assert_array_equal(table.numbers("x"), [*VALUES[:9], np.nan, *VALUES[9:]])
    assert table.notes == ()


@pytest.mark.parametrize("between", [[], [[], [1, "NA", 1]], [[], [1, 0.5, 1]]])
def test_a_header_right_under_data_is_refused_with_both_readings(saved, between):
    with pytest.raises(UsageError, match=r"header is repeated.* another table .* the same table"):
        read_table(saved([HEADER, *MONTHLY, *between, HEADER, *YEARLY]), ["x"], [])


@pytest.mark.parametrize("units", [["20d", "14n", "10s"], ["", "m3/s", "kg m^-2"], ["month", "%", ""], ["", "-", "-"]])
def test_a_row_of_units_is_left_out(saved, units):
    table = read_table(saved([HEADER, units, *MONTHLY]), ["x"], ["date"])
    assert table.numbers("x").tolist() == VALUES
    [note] = table.notes
    assert note.startswith("Left out: row 2,")


def test_a_daily_series_in_an_rdb_file(tmp_path):
    days = pd.date_range("2024-01-01", periods=36).strftime("%Y-%m-%d")
    rows = [f"USGS\t{day}\t{x}" for day, x in zip(days, VALUES, strict=True)]
    (tmp_path / "t.rdb").write_text("\n".join(["# A gauge", "agency\tday\tflow", "15s\t20d\t14n", *rows]))
    figures = esseen.fit(tmp_path / "t.rdb", column="flow", time="day").figures
    assert (figures["values"], figures["dt"]) == (36, pytest.approx(1 / 365.25))


@pytest.mark.parametrize(
    "rows",
    [
        [["ols", "failed"], ["ols", 1.5]],
        [["run1", "failed"], ["run2", 1.5]],
        [[1, "failed"], [2, 1.5]],
        [["2024-01-01", "ice"], ["2024-01-02", 1.5]],
        [["", "failed"], ["", 1.5], ["", "failed"]],
        [["", "about 1.25"], ["", 1.5]],
    ],
)
def test_a_first_row_of_data_is_not_taken_for_units(saved, rows):
    with pytest.raises(UsageError, match=r"row 2, column 'x': .* is not a number"):
        read_table(saved([["id", "x"], *rows]), ["x"], []).numbers("x")
