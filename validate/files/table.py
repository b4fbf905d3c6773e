"""Reads named columns from a table as people save it. What is ambiguous is refused, with its row and column."""

import csv
import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from esseen.arguments import Floats
from esseen.errors import UsageError

MOST_ROWS, MOST_BYTES = 20_000_000, 4 * 2**30
_HEADER_WITHIN = 50
_SEPARATORS = ";\t,|"
_MISSING = {"", ".", "-", "na", "n/a", "nan", "null", "none", "#n/a", "#num!", "#div/0!", "#value!"}
_MISSING_AS_WRITTEN = ["", ".", "NA", "NaN", "nan"]
_THOUSANDS = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"


def _key(name: object) -> str:
    return " ".join(str(name).split()).casefold()


@dataclass(frozen=True)
class Table:
    """The columns, under the names that were asked for. The index is the row's number as a spreadsheet shows it."""

    path: Path
    frame: Any
    separator: str
    decimal: str | None

    def refusal(self, name: str, row: Any, problem: str) -> UsageError:
        return UsageError(f"{self.path}, row {row}, column {name!r}: {problem}")

    def labels(self, name: str) -> Any:
        """Text, or numbers if all are."""
        codes, distinct = pd.factorize(self.frame[name])
        texts = pd.Series([" ".join(str(each).split()) for each in distinct], dtype=object)
        if (blank := (codes < 0) | np.isin(codes, np.flatnonzero(texts == ""))).any():
            raise self.refusal(name, self.frame.index[blank][0], "the label is empty. Fill it in, in every row.")
        numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
        if np.isfinite(numbers).all() and numbers.nunique() == texts.nunique():
            texts = numbers.astype("int64") if (numbers % 1 == 0).all() else numbers
        return pd.Series(texts.to_numpy()[codes], self.frame.index)

    def numbers(self, name: str) -> Floats:
        """NaN where a value is missing."""
        column = self.frame[name]
        if pd.api.types.is_numeric_dtype(column):
            return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))
        text = (
            column.astype("string")
            .fillna("")
            .str.replace(r"^'|\s|\u00a0|\u202f", "", regex=True)
            .str.replace("\u2212", "-")
        )
        text = text.mask(text.str.casefold().isin(_MISSING))
        point = self.decimal or self._decimal_mark(name, text.dropna())
        other = "." if point == "," else ","
        grouped = text.str.fullmatch(_THOUSANDS.format("\\" + other) + rf"(?:\{point}\d*)?").fillna(False)
        stray = text.str.contains(other, regex=False).fillna(False) & ~grouped
        values = pd.to_numeric(
            text.str.replace(other, "", regex=False).str.replace(",", ".", regex=False), errors="coerce"
        )
        if (bad := (values.isna() & text.notna()) | stray).any():
            row = text.index[bad][0]
            raise self.refusal(
                name, row, f"{column[row]!r} is not a number like the others. Mend it, or leave it empty."
            )
        return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))

    def _decimal_mark(self, name: str, text: Any) -> str:
        """A mark that could not be grouping thousands settles it."""
        for mark in ",.":
            marked = text[text.str.contains(rf"\{mark}[^.,]*$")]
            if not marked.str.fullmatch(_THOUSANDS.format("\\" + mark)).all():
                return mark
        doubtful = text[text.str.contains("[.,]" if self.separator == ";" else ",")]
        if len(doubtful):
            problem = (
                f"{doubtful.iloc[0]!r} may have a decimal mark or a thousands mark. Give --decimal . or --decimal ,"
            )
            raise self.refusal(name, doubtful.index[0], problem)
        return "."


def read_table(
    path: Path, numeric: Sequence[str], other: Sequence[str], *, encoding: str = "utf-8-sig", decimal: str | None = None
) -> Table:
    names, suffix, separator = list(dict.fromkeys([*numeric, *other])), path.suffix.lower(), ""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise UsageError(f"{path} is above the limit of 4 GiB. Keep only the columns needed, or use Parquet.")
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            frame = _read_sheets(path, names)
        elif suffix in (".parquet", ".pq"):
            frame = _read_parquet(path, names)
        elif suffix in (".nc", ".nc4", ".cdf"):
            frame = _read_netcdf(path, names)
        else:
            frame, separator = _read_text(path, names, set(other), encoding, decimal)
    except UsageError:
        raise
    except UnicodeError:
        raise UsageError(
            f"{path} is not in {encoding.removesuffix('-sig')}. Save it as UTF-8, "
            "or give --encoding, such as cp1252 or utf-16."
        ) from None
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        raise UsageError(f"Cannot read {path}: {getattr(error, 'strerror', None) or str(error).strip()}") from None
    if frame.empty:
        raise UsageError(f"{path} has no rows of data.")
    return Table(path, frame, separator, decimal)


def _find(cells: Sequence[object], names: Sequence[str]) -> list[int] | None:
    """The place of each name in a row, whatever its case and spaces."""
    places = []
    for name in names:
        matches = [i for i, cell in enumerate(cells) if cell == name] or [
            i for i, cell in enumerate(cells) if _key(cell) == _key(name)
        ]
        if len(matches) > 1:
            raise UsageError(f"Columns {matches[0] + 1} and {matches[1] + 1} are both named {name!r}. Rename one.")
        places += matches
    return places if len(places) == len(names) else None


def _no_header(path: Path, rows: Sequence[Sequence[object]], names: Sequence[str]) -> UsageError:
    keys = set(map(_key, names))
    likeliest = max(rows, key=lambda row: (len(keys & set(map(_key, row))), len(row)), default=[])
    absent = [name for name in names if _key(name) not in map(_key, likeliest)]
    return UsageError(
        f"{path} has no column {absent[0]!r}. Its columns seem to be {[str(cell)[:40] for cell in likeliest][:20]}."
    )


def _require_rows(path: Path, rows: int) -> None:
    if rows > MOST_ROWS:
        raise UsageError(f"{path} has more rows than the limit of {MOST_ROWS:,}. Split it by group.")


def _select(frame: Any, places: list[int], names: Sequence[str], first_row: int) -> Any:
    """An empty row is no data; but between the values of a table of one column it is a missing value."""
    frame = frame.set_axis(range(first_row, first_row + len(frame)))
    filled = np.zeros(len(frame), dtype=bool)
    for _, column in frame.items():
        filled |= (
            column.notna()
            if pd.api.types.is_numeric_dtype(column)
            else column.astype("string").fillna("").str.strip() != ""
        )
    if frame.shape[1] == 1:
        filled = np.maximum.accumulate(filled) & np.maximum.accumulate(filled[::-1])[::-1]
    return frame.iloc[np.asarray(filled), places].set_axis(names, axis=1)


def _screen_text(path: Path, encoding: str) -> None:
    rows = 0
    with path.open(encoding=encoding) as file:
        while block := file.read(2**24):
            # pandas would cut the cell short there, without a word.
            if (place := block.find("\0")) >= 0:
                row = rows + block.count("\n", 0, place) + 1
                raise UsageError(
                    f"{path}, row {row}: a NUL character. If the file is in UTF-16, give --encoding utf-16-le; "
                    "if not, it is damaged: save it again."
                )
            rows += block.count("\n")
            _require_rows(path, rows - _HEADER_WITHIN)


def _read_text(
    path: Path, names: Sequence[str], as_text: set[str], encoding: str, decimal: str | None
) -> tuple[Any, str]:
    _screen_text(path, encoding)
    with path.open(encoding=encoding) as lines:
        top = list(itertools.islice(lines, _HEADER_WITHIN))
    # The header is the first line that holds every name asked for, which also tells the separator.
    readings = [
        (row, sep, next(csv.reader([line], delimiter=sep, skipinitialspace=True), []))
        for row, line in enumerate(top)
        for sep in _SEPARATORS
    ]
    headers = ((*reading, places) for reading in readings if (places := _find(reading[2], names)))
    if (header := next(headers, None)) is None:
        raise _no_header(path, [cells for _, _, cells in readings], names)
    row, separator, cells, places = header
    # Numbers are parsed at once only where no other mark can be meant.
    direct = (
        []
        if separator == ";" or decimal == ","
        else [place for place, name in zip(places, names, strict=True) if name not in as_text]
    )
    kinds = {place: "string" for place in places if place not in direct}
    with (
        warnings.catch_warnings(action="error", category=pd.errors.ParserWarning),
        path.open(encoding=encoding) as lines,
    ):
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        for _ in range(row + 1):
            lines.readline()
        try:
            frame = pd.read_csv(
                lines,
                sep=separator,
                names=range(len(cells)),
                index_col=False,
                dtype=kinds,
                na_values={place: [""] if place in kinds else _MISSING_AS_WRITTEN for place in range(len(cells))},
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
        except (pd.errors.ParserWarning, pd.errors.ParserError) as error:
            raise UsageError(
                f"{path} has rows that do not fit the {len(cells)} columns of its header, in row {row + 1} (below it: "
                f"{str(error).rpartition('error: ')[2].strip()}). "
                f"Name every column, and quote any value that holds {separator!r}."
            ) from None
    return _select(frame, places, names, row + 2), separator


def _read_sheets(path: Path, names: Sequence[str]) -> Any:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False, engine="calamine")
    tops = {title: sheet.head(_HEADER_WITHIN).to_numpy().tolist() for title, sheet in sheets.items()}
    found = {
        title: (row, places)
        for title, top in tops.items()
        for row, cells in reversed(list(enumerate(top)))
        if (places := _find(cells, names))
    }
    if len(found) > 1:
        raise UsageError(f"The sheets {list(found)} of {path} all have those columns. Keep one of them.")
    if not found:
        raise _no_header(path, [cells for top in tops.values() for cells in top], names)
    [(title, (row, places))] = found.items()
    return _select(sheets[title].iloc[row + 1 :], places, names, row + 2).infer_objects()


def _read_parquet(path: Path, names: Sequence[str]) -> Any:
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    _require_rows(path, file.metadata.num_rows)
    columns = _named(path, file.schema_arrow.names, names)
    return _renamed(file.read(columns=list(set(columns))).to_pandas(ignore_metadata=True), columns, names)


def _read_netcdf(path: Path, names: Sequence[str]) -> Any:
    import xarray as xr

    with xr.open_dataset(path) as dataset:
        columns = _named(path, [str(name) for name in dataset.variables], names)
        wanted = dataset[columns]
        _require_rows(path, int(np.prod(list(wanted.sizes.values()), dtype=float)))
        return _renamed(wanted.to_dataframe().reset_index(), columns, names)


def _named(path: Path, available: list[str], names: Sequence[str]) -> list[str]:
    if (places := _find(available, names)) is None:
        raise _no_header(path, [available], names)
    return [available[place] for place in places]


def _renamed(frame: Any, columns: list[str], names: Sequence[str]) -> Any:
    return frame[columns].set_axis(names, axis=1).set_axis(range(1, len(frame) + 1))
