"""The reader that `assess` and `fit` share gives the values that a person sees in the file, or refuses it."""

from decimal import Decimal

import h5netcdf.legacyapi
import numpy as np
import pandas as pd
import pytest
import rdata
import xarray as xr
from scipy.io import netcdf_file

from esseen.errors import UsageError
from esseen.files.table import read_table


def numbers(path, name="x", **options):
    return read_table(path, [name], [], **options).numbers(name).tolist()


def labels(path, name="m"):
    codes, distinct = read_table(path, [], [name]).labels(name)
    return [distinct[code] for code in codes]


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"x"\n"1" 0.51\n"2" -3\n"7" 234.5\n', [0.51, -3, 234.5]),
        ('"x"\n"1" 0,51\n"2" 4\n', [0.51, 4]),
        ('"x"\n"1",5\n"2",6\n', [5, 6]),
        ('"x"\n"a b"\t0.51\n"c"\t4\n', [0.51, 4]),
        ('"m"\t"x"\n"1"\t"a"\t0.51\n"7"\t"b"\t4\n', [0.51, 4]),
        ("x\ty\n0\t0.5\t7\n1\t4\t\n2\t3\t7\n", [0.5, 4, 3]),
        ("x\n1 233.5\n2 234.5\n3 235.5\n", [233.5, 234.5, 235.5]),
        ("x\n1 233.5\n1\u00a0234.5\n12'235.5\n- 4\n", [1233.5, 1234.5, 12235.5, -4]),
        ('"m" "x"\n"1" "a b" 0.51\n"7" "c" 4\n', [0.51, 4]),
        ("m x\n1 a 0.51\n2 b 4\n3 c 5\n", [0.51, 4, 5]),
        ("# x\nt,x\n1,5\n", [5]),
        ("x\n1,5\n2,5\n3,5\n", [1.5, 2.5, 3.5]),
        ("x\n1.101\n1,25\n1.000,5\n", [1101, 1.25, 1000.5]),
        ("x\n1.234.567\n1.101\n5\n", [1234567, 1101, 5]),
        ("x\n1,234,567\n1,101\n5\n", [1234567, 1101, 5]),
        ("x\ty\n1.101\t0.5\n2.202\t0.25\n", [1.101, 2.202]),
    ],
)
def test_row_names_and_marks(written, text, expected):
    assert numbers(written(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x\n0.4\n7 0.51\n", "row 3, column 'x': '7 0.51' is not a number"),
        ("x,y\n1 2,1\n", "'1 2' is not a number"),
        ('x,y\n1.101,1\n"1,25",1\n', "row 2, column 'x': '1.101' may have a decimal mark"),
        ("x\ty\n250\t0,5\n1.101\t0,25\n", "row 3, column 'x': '1.101' may have a decimal mark"),
    ],
)
def test_digits_are_never_joined_on_a_guess(written, text, message):
    with pytest.raises(UsageError, match=message):
        numbers(written(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,y\nNA,NA\n1,1\n\n2,1\nNA,NA\n\n", [np.nan, 1, 2, np.nan]),
        ("x,y\n1,1\n,\n2,1\n,\n", [1, np.nan, 2]),
        ("x,y\n-,-\n1,1\n", [np.nan, 1]),
        ("id,x,y\n1,1,1\n,,\n2,2,1\n", [1, 2]),
    ],
)
def test_a_replicate_with_no_values_is_missing_and_an_empty_row_is_not(written, text, expected):
    np.testing.assert_array_equal(read_table(written(text), ["x", "y"], []).numbers("x"), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\n" + "".join(f"{i},0.5\n" for i in range(30)) + "id,x\n30,1\n", "row 32, .* header is repeated"),
        ("x,y\n5.0000%,1\n", "row 2, .* percent sign"),
        ("y,x\n1,0,5\n2,0,5\n3,1,5\n", "row 2 has more. Name every column"),
        ("x\ty\n0\t7\t\n1\t7\t\n2\t7\t\n", "row 2 has more"),
        ("y,x\n1,0\n2,0,5\n", "row 3 has more. Name every column"),
    ],
)
def test_a_refusal_names_its_cause(written, text, message):
    with pytest.raises(UsageError, match=message):
        numbers(written(text))


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
@pytest.mark.parametrize("names", ["x", "xy", "yx"])
def test_the_header_of_savetxt(tmp_path, delimiter, names):
    values = VALUES.reshape(-1, len(names))
    np.savetxt(tmp_path / "t.txt", values, delimiter=delimiter, header=delimiter.join(names))
    assert numbers(tmp_path / "t.txt") == pytest.approx(values[:, names.index("x")])


def test_a_lone_missing_value_counts_at_either_end(written):
    text = pd.DataFrame({"x": [None, 1, 2, None]}).to_csv(index=False)
    np.testing.assert_array_equal(numbers(written(text + "  \n\n")), [np.nan, 1, 2, np.nan])


def test_the_missing_values_of_stata_and_sizes_with_a_space(written):
    table = read_table(written("n,x\n500,.a\n1 000,.5\n10\u202f000,.z\n"), ["x"], ["n"])
    np.testing.assert_array_equal(table.numbers("x"), [np.nan, 0.5, np.nan])
    assert table.numbers("n", counts=True).tolist() == [500, 1000, 10_000]


@pytest.mark.parametrize("rows", [0, 3, 20_000])
@pytest.mark.parametrize(
    ("encoding", "label", "named"),
    [
        *(("cp1252", label, "Windows-1252") for label in ["M\xe9thode", "\xb5 \u2013 2\u20ac", "Gr\xf6\xdfe"]),
        *(("utf-8", label, "") for label in ["\xe9", "\u03b8\u0302", "\xb1\xb5\xb2", "a\u2264b", "\u5408", "\xd7"]),
        ("utf-16", "\u03b8", "UTF-16"),
    ],
)
def test_the_encoding_is_found_and_named(tmp_path, capsys, encoding, label, named, rows):
    (tmp_path / "t.csv").write_text("m,x\n" + "a,-0.5\n" * rows + f"{label},1\n", encoding=encoding)
    assert labels(tmp_path / "t.csv")[-1] == label
    notice = capsys.readouterr().err
    assert f"as {named}" in notice if named else not notice


def test_a_given_encoding_is_used(tmp_path):
    (tmp_path / "t.csv").write_text("\u0436\n1\n", encoding="cp1251")
    assert numbers(tmp_path / "t.csv", "\u0436", encoding="cp1251") == [1]
    with pytest.raises(UsageError, match="is not in utf-8"):
        numbers(tmp_path / "t.csv", encoding="utf-8")


@pytest.mark.parametrize(
    ("objects", "message"),
    [({"x": np.ones(3)}, "holds no data frame"), (dict.fromkeys("ab", pd.DataFrame({"x": [1.0]})), "all have those")],
)
def test_a_file_of_r_needs_one_data_frame_with_the_columns(tmp_path, objects, message):
    rdata.write_rda(tmp_path / "t.rda", objects)
    with pytest.raises(UsageError, match=message):
        numbers(tmp_path / "t.rda")


@pytest.mark.parametrize("name", ["t.dta", "t.rds"])
def test_a_damaged_file_is_refused(tmp_path, name):
    (tmp_path / name).write_text("x\n1\n")
    with pytest.raises(UsageError, match=r"Cannot read .*: \w"):
        numbers(tmp_path / name)


def test_a_data_frame_is_read_as_its_parquet_file(tmp_path):
    frame = pd.DataFrame({"m": ["a", "b", "a"], " X": pd.array([1.101, None, 3]), "n": pd.Categorical([5, 5, 7])})
    frame = frame.set_index("m")
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet"):
        np.testing.assert_array_equal(numbers(source), [1.101, np.nan, 3])
        assert (labels(source), numbers(source, "n")) == (["a", "b", "a"], [5, 5, 7])
    assert list(frame) == [" X", "n"]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"x": [1, "oops"]}, index=[7, 7]), "the data frame, row 2, column 'x'"),
        (pd.DataFrame({0: [1]}), "the data frame has no column 'x'"),
        (pd.DataFrame({"x": []}), "the data frame has no rows"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "both named 'x'"),
    ],
)
def test_a_data_frame_is_refused_as_such(frame, message):
    with pytest.raises(UsageError, match=message):
        numbers(frame)


def test_merged_cells_are_named_as_a_cause(tmp_path):
    frame = pd.DataFrame({"m": np.repeat(["a", "b"], 30), "id": np.tile(range(30), 2), "x": VALUES})
    frame.set_index(["m", "id"]).to_excel(tmp_path / "t.xlsx")
    with pytest.raises(UsageError, match=r"row 3, column 'm': .* merged"):
        read_table(tmp_path / "t.xlsx", ["x"], ["m"]).labels("m")


def test_a_long_file_is_read_by_one_rule(written):
    path = written("x,y\n" + "1.101,1\n" * 300_000 + '"1,25",1\n')
    with pytest.raises(UsageError, match="row 2, column 'x'"):
        numbers(path)


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("last", ["1,25", 1.25])
def test_a_numeric_cell_is_not_parsed_again(tmp_path, last, decimal):
    pd.DataFrame({"x": [1.101, 2, last]}).to_excel(tmp_path / "t.xlsx")
    pd.DataFrame({"x": [Decimal("1.101"), Decimal("2.000")]}).to_parquet(tmp_path / "t.parquet")
    assert numbers(tmp_path / "t.xlsx", decimal=decimal) == [1.101, 2, 1.25]
    assert numbers(tmp_path / "t.parquet", decimal=decimal) == [1.101, 2]


VALUES = np.random.default_rng(0).normal(0.5, 0.2, 60)
ROWS = [f"{i // 2 + 1},{'AB'[i % 2]},{value}" for i, value in enumerate(VALUES)]


@pytest.mark.parametrize("place", [0, 30, 60])
@pytest.mark.parametrize(
    "row", ["Total,,30.1", "Mean:,A,0.5", "SD,,0.2", "31,A total,15", "Mittelwert,A,0.5", "合計,,30.1", ",,0.5"]
)
def test_a_marked_summary_is_refused_wherever_it_stands(written, row, place):
    with pytest.raises(UsageError, match=rf"row {place + 2}, column '\w+': this row seems to be a summary"):
        numbers(written("\n".join(["id,m,x", *ROWS[:place], row, *ROWS[place:]])))


def test_a_summary_under_each_of_many_groups_is_refused(written):
    rows = [f"{group},{i},0.5" for group in range(30) for i in [*range(50), "Mean"]]
    with pytest.raises(UsageError, match="row 52, column 'id'"):
        numbers(written("\n".join(["group,id,x", *rows])))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*VALUES, VALUES.mean(), VALUES.std(ddof=1)], r"row 62, .* the mean of the rows above"),
        ([*VALUES, VALUES.std(ddof=1)], r"row 62, .* the standard deviation of the rows above"),
        ([*VALUES.round(3), VALUES.sum().round(3)], r"row 62, .* the sum of the rows above"),
        ([VALUES.mean(), *VALUES], r"row 2, .* the mean of the rows below"),
    ],
)
def test_an_unmarked_summary_is_refused(tmp_path, values, message):
    pd.DataFrame({"x": values}).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(UsageError, match=message):
        numbers(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    "columns",
    [
        {"m": ["mean", "median", "max"] * 20, "x": VALUES},
        {"m": ["mean", *"abcdefghijklmnopqrs"] * 3, "x": VALUES},
        {"m": ["mean"] * 60, "x": VALUES},
        {"id": range(60), "x": VALUES, "steps": [*range(59), "failed"]},
        {"a": [None, *VALUES[1:]], "x": VALUES},
        {"penalty": [1, 2, 3, 4, "auto"] * 12, "x": VALUES},
        {"x": [*range(10), *range(11, 21), 10]},
        {"x": [0] * 58 + [1, 1]},
        {"x": [*VALUES, 1000]},
    ],
)
def test_data_that_resemble_a_summary_are_read(tmp_path, columns):
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
    assert numbers(tmp_path / "t.csv") == pytest.approx(list(columns["x"]))


def test_fit_refuses_a_summary_too(command, written):
    rows = [f"{2000 + i},{10 + np.sin(i / 2):.2f}" for i in range(60)]
    arguments = "--column=x", "--model=ou"
    assert "estimates" in command("fit", written("\n".join(["year,x", *rows])), *arguments)
    assert "row 62, column 'year'" in command("fit", written("\n".join(["year,x", *rows, "Moyenne,10"])), *arguments)


@pytest.mark.parametrize("opener", [netcdf_file, h5netcdf.legacyapi.Dataset])
@pytest.mark.parametrize(
    ("kind", "unwritten"), [("f", 9.969209968386869e36), ("d", 9.969209968386869e36), ("h", -32767)]
)
def test_a_netcdf_value_never_written_is_missing(tmp_path, opener, kind, unwritten):
    with opener(tmp_path / "t.nc", "w") as file:
        file.createDimension("i", 3)
        variable = file.createVariable("x", np.dtype(kind), ("i",))
        variable[:] = np.array([2, unwritten, 6], kind)
        variable.scale_factor = 0.5
    np.testing.assert_array_equal(numbers(tmp_path / "t.nc"), [1, np.nan, 3])


def test_a_declared_netcdf_mark_is_missing(tmp_path):
    xr.Dataset({"x": ("i", [2, np.nan, 6])}).to_netcdf(tmp_path / "t.nc", encoding={"x": {"_FillValue": -999}})
    np.testing.assert_array_equal(numbers(tmp_path / "t.nc"), [2, np.nan, 6])


@pytest.mark.parametrize(
    "typed",
    [
        ["1.10", "1.2"],
        ["1e20", "1e30"],
        ["12345678901234567890", "12345678901234567891"],
        ["007", "8"],
        ["1,000", "4,000"],
        ["1", "1.0"],
        ["1_0", "2"],
        ["9" * 400, "2"],
        [1, 0.5, -20],
    ],
)
def test_labels_stay_as_typed(written, typed):
    assert repr(labels(written("\n".join(["m;x", *(f"{label};1" for label in typed)])))) == repr(typed)


def test_labels_that_look_the_same_are_the_same(written):
    assert labels(written("m,x\n\u00e9 a,1\ne\u0301\u00a0a ,1")) == ["\u00e9 a"] * 2


LONG = [2**60, 2**60 + 1]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (np.array(LONG), list(map(str, LONG))),
        (np.array([1.0, 2.0]), [1, 2]),
        (np.array([0.1, 0.2], "float32"), [0.1, 0.2]),
        (np.array([b"CC", b"MI"]), ["CC", "MI"]),
    ],
)
def test_stored_labels_read_as_they_are_shown(tmp_path, stored, expected):
    pd.DataFrame({"m": stored}).to_parquet(tmp_path / "t.parquet")
    encoding = {"m": {"_FillValue": -1}} if stored.dtype.kind == "i" else {}
    xr.Dataset({"m": ("i", stored)}).to_netcdf(tmp_path / "t.nc", encoding=encoding, engine="h5netcdf")
    assert repr(labels(tmp_path / "t.parquet")) == repr(labels(tmp_path / "t.nc")) == repr(expected)
