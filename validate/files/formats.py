"""Finds named columns in a file of any format that is read, and gives their cells as they are stored."""

import importlib.util
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from esseen.errors import UsageError
from esseen.files.grid import (
    HEADER_WITHIN,
    MOST_BYTES,
    RawCells,
    Wanted,
    data_rows,
    filled_cells,
    only_part,
    require_rows,
    stored_grid,
)
from esseen.files.margins import end_of_table, further_tables, without_units
from esseen.files.text import encoding_of, read_text
from esseen.stats.sentences import duration
from esseen.studies.settings import Recorder
from esseen.studies.waiting import Wait

SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
# Text is read at about twice this pace with decimal points, and at two thirds of it with decimal commas.
_TEXT_BYTES_A_SECOND = 15e6
_SHEET_BYTES_A_SECOND = 2.5e6


def read_grid(path: Path, wanted: Wanted, encoding: str | None, decimal: str | None) -> RawCells:
    if path.stat().st_size > MOST_BYTES:
        raise UsageError(f"{path} is above the limit of 4 GiB. Keep only the columns needed, or use Parquet.")
    suffix = path.suffix.lower()
    if suffix in SHEET_SUFFIXES:
        _forecast(path, _SHEET_BYTES_A_SECOND)
        return _read_sheets(path, wanted)
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, wanted)
    if suffix in (".nc", ".nc4", ".cdf"):
        return _read_netcdf(path, wanted)
    if suffix == ".dta":
        return _read_stata(path, wanted)
    if suffix in (".rds", ".rda", ".rdata"):
        from esseen.files.r_objects import read_r

        return read_r(path, wanted)
    _forecast(path, _TEXT_BYTES_A_SECOND)
    encoding = encoding or encoding_of(path)
    try:
        return read_text(path, wanted, encoding, decimal)
    except UnicodeError:
        raise UsageError(f"{path} is not in {encoding}. Save it as UTF-8, or give its --encoding.") from None


def _forecast(path: Path, bytes_a_second: float) -> None:
    """From the size, since pandas reads a file in one call. The limit on rows keeps the binary formats quick."""
    seconds = path.stat().st_size / bytes_a_second
    words = f"reading {path} will take about {duration(seconds)}. Parquet is much quicker to read."
    Wait(Recorder()).announce(seconds, lambda: seconds, lambda _: words)


def _read_sheets(path: Path, wanted: Wanted) -> RawCells:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False, engine="calamine")
    tops = {title: sheet.head(HEADER_WITHIN).to_numpy().tolist() for title, sheet in sheets.items()}
    found = {
        title: (sheets[title], row, places)
        for title, top in tops.items()
        for row, cells in reversed(list(enumerate(top)))
        if (places := wanted.find(cells))
    }
    headers = [cells for top in tops.values() for cells in top]
    sheet, row, places = only_part(path, "sheets", list(found.items()), wanted, headers, "Keep one of them.")
    header = sheet.iloc[row].tolist()
    below = sheet.iloc[row + 1 :]
    filled = filled_cells(below)
    rows = (cells if is_filled else None for cells, is_filled in zip(below.to_numpy(), filled, strict=True))
    end = end_of_table(rows, list, wanted, places)
    frame = data_rows(below.iloc[:end], row + 2, filled[:end], wanted.are_all(header)).infer_objects()
    notes = () if end is None else (further_tables(row + 2 + end),)
    return without_units(RawCells(frame, header, places, notes=notes), wanted)


def _read_stata(path: Path, wanted: Wanted) -> RawCells:
    """Only the wanted columns are decoded, so the labels and dates of the others cannot be in the way."""
    with pd.read_stata(path, iterator=True) as file:
        columns = _named(path, list(file.variable_labels()), wanted)
        label_sets = [list(labels.values()) for labels in file.value_labels().values()]
    try:
        frame = pd.read_stata(path, columns=columns)
    except ValueError:
        if all(len(set(labels)) == len(labels) for labels in label_sets):
            raise
        # The file is damaged if it cannot be read without its labels either.
        pd.read_stata(path, columns=columns, convert_categoricals=False)
        raise UsageError(
            f"{path}: two values in one of the columns {columns} have the same label. In Stata, give each its own, "
            "or detach the labels with `label values`."
        ) from None
    return stored_grid(path, frame, wanted)


def _read_parquet(path: Path, wanted: Wanted) -> RawCells:
    if not importlib.util.find_spec("pyarrow"):
        raise UsageError(f"Reading {path} needs pyarrow. Install that, or esseen with its extra: esseen[parquet].")
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    require_rows(path, file.metadata.num_rows)
    ranges = _named_ranges(file)
    columns = _named(path, [*ranges, *file.schema_arrow.names], wanted)
    frame = file.read(columns=[name for name in columns if name not in ranges]).to_pandas(ignore_metadata=True)
    return stored_grid(path, pd.concat([pd.DataFrame(ranges), frame], axis=1), wanted)


def _named_ranges(file: Any) -> dict[str, Any]:
    """Give a named index of evenly spaced whole numbers, which pandas stores as a description and not as a column."""
    ranges = {}
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *file.schema_arrow.names):
            values = range(index["start"], index["stop"], index["step"])
            # Another program may have dropped rows, and kept the description.
            if len(values) == file.metadata.num_rows:
                ranges[str(index["name"])] = values
    return ranges


def _read_netcdf(path: Path, wanted: Wanted) -> RawCells:
    import xarray as xr

    with xr.open_dataset(path, mask_and_scale=False, decode_times=False, decode_timedelta=False) as dataset:
        names = [str(name) for name in dict.fromkeys([*dataset.variables, *dataset.dims])]
        columns = {name: names[place] for name, place in wanted.among(path, names).items()}
        # An optional column on a further dimension would repeat every row.
        dims = {dim for name in wanted.required for dim in dataset[columns[name]].dims}
        columns = {name: column for name, column in columns.items() if dims.issuperset(dataset[column].dims)}
        stored = dataset[list(dict.fromkeys(columns.values()))]
        require_rows(path, int(np.prod(list(stored.sizes.values()), dtype=float)))
        for variable in stored.load().variables.values():
            _declare_missing(variable)
        with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
            frame = xr.decode_cf(stored).to_dataframe().reset_index()
    return stored_grid(path, frame, wanted)


def _declare_missing(variable: Any) -> None:
    """Declare just the marks for a missing value that occur in a variable.

    xarray does not know NetCDF's default mark for a value never written. And for any mark that is declared it turns
    whole numbers into floats, which merges long ids.
    """
    from h5netcdf.legacyapi import default_fillvals

    kind = variable.dtype
    attributes = variable.attrs
    if kind.kind not in "fiu":
        return
    unwritten = kind.kind == "f" or (kind.itemsize > 1 and "_FillValue" not in attributes)
    marks = [kind.type(default_fillvals[kind.str[1:]])] if unwritten else []
    marks += [mark for name in ("_FillValue", "missing_value") for mark in np.ravel(attributes.pop(name, []))]
    occurring = [mark for mark in marks if (variable.values == mark).any()]
    if occurring:
        attributes["missing_value"] = np.unique(occurring)


def _named(path: Path, available: list[str], wanted: Wanted) -> list[str]:
    """Give the file's own names of the wanted columns, in its order."""
    return [available[place] for place in sorted(set(wanted.among(path, available).values()))]
