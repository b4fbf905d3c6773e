"""Files of R, Stata and Parquet give the columns that were named, whatever else they hold."""

import numpy as np
import pandas as pd
import pytest
import rdata
from pyarrow import parquet

import esseen
from esseen.errors import UsageError
from esseen.files.table import read_table

X = [1.5, 2.5, 4.0]
FRAME = pd.DataFrame({"x": X, "y": [7.0, 8.0, 9.0]})
SERIES = pd.DataFrame({"x": np.random.default_rng(0).normal(size=30)})


def numbers(path, name="x"):
    return read_table(path, [name], []).numbers(name).tolist()


def in_r(value, attributes=None):
    """Builds an object of R. Each gets its own converter, which would otherwise refer back to earlier symbols."""
    node = rdata.conversion.ConverterFromPythonToR().convert_to_r_object(value)
    if attributes:
        arrays = {key: np.array(each) for key, each in attributes.items()}
        node.attributes = rdata.conversion.ConverterFromPythonToR().convert_to_r_attributes(arrays)
        node.info.attributes = True
        node.info.object = "class" in attributes
    return node


@pytest.fixture
def frame_of_r(tmp_path):
    def save(*columns):
        stored = rdata.conversion.convert_python_to_r_data([])
        names = [name for name, _ in columns]
        stored.object = in_r([], {"names": names, "class": ["data.frame"], "row.names": np.int32([1, 2, 3])})
        stored.object.value = [column for _, column in columns]
        rdata.unparser.unparse_file(tmp_path / "t.rds", stored)
        return tmp_path / "t.rds"

    return save


def factor_with_a_missing_level():
    return in_r(np.int32([1, 3, 2]), {"levels": ["u", "v", None], "class": ["factor"]})


def test_a_doubled_name_is_refused_only_if_it_is_asked_for(frame_of_r):
    path = frame_of_r(("b", in_r(np.ones(3))), ("x", in_r(np.array(X))), ("b", in_r(np.zeros(3))))
    with pytest.raises(UsageError, match="Columns 1 and 3 are both named 'b'"):
        numbers(path, "b")
    assert numbers(path) == X


def test_integer64_is_read_as_whole_numbers(frame_of_r):
    def bits(*whole):
        return in_r(np.array(whole, np.int64).view(np.float64), {"class": ["integer64"]})

    table = read_table(frame_of_r(("x", bits(-1, -(2**63), 3)), ("id", bits(2**60, 2**60 + 1, -5))), ["x"], ["id"])
    np.testing.assert_array_equal(table.numbers("x"), [-1, np.nan, 3])
    assert table.labels("id")[1] == [str(2**60), str(2**60 + 1), "-5"]


@pytest.mark.parametrize(
    "other",
    [
        factor_with_a_missing_level,
        lambda: in_r([1.0, np.ones(2), "a"]),
        lambda: in_r(np.ones((3, 2))),
        lambda: in_r(np.array([1, np.inf, 1e9]), {"class": ["Date"]}),
    ],
)
def test_no_unused_column_of_r_is_in_the_way(frame_of_r, other):
    assert numbers(frame_of_r(("other", other()), ("x", in_r(np.array(X))))) == X


@pytest.mark.parametrize("attributes", [{"tsp": [2000, 2002.0, 1], "class": ["ts"]}, {"dim": np.int32([3, 1])}])
def test_a_time_series_or_a_scaled_column_is_its_values(frame_of_r, attributes):
    assert numbers(frame_of_r(("x", in_r(np.array(X), attributes)))) == X


def test_a_used_column_of_r_is_refused_by_name(frame_of_r):
    path = frame_of_r(("m", factor_with_a_missing_level()), ("x", in_r(np.ones((3, 2)))))
    with pytest.raises(UsageError, match="row 2, column 'm': the label is empty"):
        read_table(path, [], ["m"]).labels("m")
    with pytest.raises(UsageError, match="column 'x': it is a list or a matrix"):
        numbers(path)


@pytest.mark.parametrize("stored", [[FRAME], [FRAME[["y"]], FRAME], {"seed": 1, "out": {"results": FRAME}}])
def test_the_data_frame_in_a_list_is_found(tmp_path, stored):
    rdata.write_rds(tmp_path / "t.rds", stored)
    rdata.write_rda(tmp_path / "t.rda", {"saved": stored})
    assert numbers(tmp_path / "t.rds") == numbers(tmp_path / "t.rda") == X


def test_a_list_without_names_is_stacked_for_replicates_but_not_for_a_series(tmp_path):
    rdata.write_rds(tmp_path / "t.rds", [SERIES, SERIES + 1])
    measured = esseen.assess(tmp_path / "t.rds", estimate="x", truth=0)
    assert measured.cells[0].columns["estimate"].tolist() == [*SERIES.x, *(SERIES.x + 1)]
    assert "2 data frames in the list are read as one table" in measured.cautions[0]
    with pytest.raises(UsageError, match="all have those columns"):
        esseen.fit(tmp_path / "t.rds", column="x")


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"ols": FRAME, "iv": FRAME}, r"\['ols', 'iv'\] .* all have those columns"),
        ({"ols": [FRAME], "iv": [FRAME]}, "all have those columns"),
        ([FRAME, FRAME[["x"]]], "differ in their columns"),
        ([FRAME, FRAME, FRAME[["y"]]], "differ in their columns"),
        ([FRAME, FRAME, None], "Item 3 .* is no data frame"),
        ([FRAME, "Error in lm", FRAME], "Item 2 .* is no data frame"),
    ],
)
def test_data_frames_that_may_not_be_one_whole_table_are_not_stacked(tmp_path, stored, message):
    rdata.write_rds(tmp_path / "t.rds", stored)
    with pytest.raises(UsageError, match=message):
        read_table(tmp_path / "t.rds", ["x"], [], stacks=True)


def test_repeated_value_labels_matter_only_in_a_used_column(tmp_path):
    labels = {"region": {1: "north", 2: "other", 3: "other"}, "m": {1: "ols", 2: "iv"}}
    FRAME.assign(region=[1, 2, 3], m=[2, 1, 2]).to_stata(tmp_path / "t.dta", value_labels=labels)
    table = read_table(tmp_path / "t.dta", ["x"], ["m"])
    assert (table.numbers("x").tolist(), table.labels("m")[1]) == (X, ["iv", "ols"])
    with pytest.raises(UsageError, match=r"'region'.* have the same label"):
        read_table(tmp_path / "t.dta", ["x"], ["region"])


def test_a_named_range_in_parquet_is_a_column(tmp_path):
    SERIES.set_axis(pd.RangeIndex(1900, 2050, 5, name="year")).to_parquet(tmp_path / "t.parquet")
    assert numbers(tmp_path / "t.parquet", "year") == list(range(1900, 2050, 5))
    assert esseen.fit(tmp_path / "t.parquet", column="x", time="year").figures["dt"] == 5


def test_a_range_that_no_longer_fits_the_rows_is_no_column(tmp_path):
    SERIES.rename_axis("step").to_parquet(tmp_path / "t.parquet")
    parquet.write_table(parquet.read_table(tmp_path / "t.parquet").slice(10), tmp_path / "cut.parquet")
    assert numbers(tmp_path / "cut.parquet") == SERIES.x[10:].tolist()
    with pytest.raises(UsageError, match="has no column 'step'"):
        numbers(tmp_path / "cut.parquet", "step")
