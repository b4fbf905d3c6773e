"""Reads delimited text: its encoding, its separator and its header row."""

import contextlib
import csv
import io
import itertools
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer
import numpy as np
import pandas as pd

from esseen.errors import UsageError
from esseen.files import numerals
from esseen.files.grid import (
    HEADER_WITHIN,
    RawCells,
    Wanted,
    data_rows,
    filled_cells,
    require_rows,
)
from esseen.files.margins import end_of_table, further_tables, without_units
from esseen.studies.settings import Recorder

_SEPARATORS = ";\t,|"
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
_MISSING_AS_WRITTEN = ["", ".", "NA", "NaN", "nan"]


def encoding_of(path: Path) -> str:
    """The first that fits. The library's own ranking is for prose, and can take a table in UTF-8 for another."""
    matches = charset_normalizer.from_path(
        path, cp_isolation=list(_ENCODINGS), threshold=np.inf, preemptive_behaviour=False
    )
    encoding = min((match.encoding for match in matches), key=list(_ENCODINGS).index, default=None)
    if encoding is None:
        raise UsageError(
            f"{path} is not text in {' or '.join(_ENCODINGS.values())}. Give its --encoding, or if it is no text file, "
            "the ending of its format, such as .xlsx."
        )
    if encoding != "utf_8":
        Recorder().notify(f"reading {path} as {_ENCODINGS[encoding]}. If it is not, give --encoding.")
    return encoding


def _screen_text(path: Path, encoding: str) -> None:
    rows = 0
    with path.open(encoding=encoding) as file:
        while block := file.read(2**24):
            # pandas would cut the cell short there, without a word.
            place = block.find("\0")
            if place >= 0:
                row = rows + block.count("\n", 0, place) + 1
                raise UsageError(
                    f"{path}, row {row}: a NUL character. If the file is in UTF-16, give --encoding utf-16-le; "
                    "if not, it is damaged: save it again."
                )
            rows += block.count("\n")
            require_rows(path, rows - HEADER_WITHIN)


def split_line(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _after_row_names(lines: Sequence[str], columns: int, separators: str) -> str | None:
    """The separator, if each line starts with a row's name that has no header, as R's `write.table` puts it."""
    lines = [line.strip(" \n" if columns > 1 else None) for line in lines if line.strip()]
    quoted = all(line.startswith('"') for line in lines)
    for separator in separators:
        rows = [split_line(line, separator) for line in lines]
        if {len(row) for row in rows} == {columns + 1} and (all if columns == 1 else any)(row[-1] for row in rows):
            names = [row[0] for row in rows]
            counting = len(rows) > 2 and any(names == [str(i + first) for i in range(len(rows))] for first in (0, 1))
            if quoted or (counting and separator != ","):
                return separator
    return None


def _header(path: Path, top: Sequence[str], wanted: Wanted) -> tuple[int, str, list[str], dict[str, int]]:
    """The first line that holds every name asked for: its row, its separator, its cells and the names' places.

    A title may hold the names too. So a comment, as NumPy writes its header, comes second, and spaces come last.
    """
    seen = []
    for comment, separators in [("", _SEPARATORS), ("#", _SEPARATORS), ("#", " ")]:
        for (row, line), separator in itertools.product(enumerate(top[:HEADER_WITHIN]), separators):
            cells = split_line(line.removeprefix(comment), separator)
            if separator == " " and len(split_line(next(filter(str.strip, top[row + 1 :]), ""), " ")) < len(cells):
                continue
            places = wanted.find(cells)
            if places:
                return row, separator, cells, places
            seen.append(cells)
    raise wanted.absent(path, seen)


@dataclass(frozen=True)
class _Body:
    """The lines under a header: as many as `rows`, or else all."""

    path: Path
    encoding: str
    separator: str
    header_row: int
    rows: int | None = None

    @contextlib.contextmanager
    def lines(self) -> Iterator[TextIO]:
        with self.path.open(encoding=self.encoding) as file:
            for _ in range(self.header_row + 1):
                file.readline()
            yield file if self.rows is None else io.StringIO("".join(itertools.islice(file, self.rows)))

    def cells(self, line: str) -> list[str]:
        return split_line(line, self.separator)

    def of_first_table(self, wanted: Wanted, places: dict[str, int]) -> "_Body":
        blank = f' \t\n"{self.separator}'
        with self.lines() as lines:
            rows = (line if line.strip(blank) else None for line in lines)
            return replace(self, rows=end_of_table(rows, self.cells, wanted, places))

    def first_row_of_width(self, is_wrong: Callable[[int], bool]) -> int | None:
        with self.lines() as lines:
            numbered = enumerate(lines, self.header_row + 2)
            return next((row for row, line in numbered if is_wrong(len(self.cells(line)))), None)

    def misfit(self, columns: int) -> UsageError:
        """Word the refusal of rows that do not fit the header, with the first that has too many cells."""
        long = self.first_row_of_width(lambda width: width > columns)
        return UsageError(
            f"{self.path} has rows that do not fit the {columns} columns of its header, in row {self.header_row + 1}"
            f"{f': row {long} has more' if long else ''}. Name every column, that of any row names too, "
            f"close every quote, and quote any value that holds {self.separator!r}."
        )

    def parsed(self, columns: int, as_text: Collection[int]) -> Any:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning), self.lines() as lines:
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            try:
                return pd.read_csv(
                    lines,
                    sep=r"\s+" if self.separator == " " else self.separator,
                    names=range(columns),
                    index_col=False,
                    dtype=dict.fromkeys(as_text, "string"),
                    na_values={place: [""] if place in as_text else _MISSING_AS_WRITTEN for place in range(columns)},
                    keep_default_na=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                )
            except (pd.errors.ParserWarning, pd.errors.ParserError):
                raise self.misfit(columns) from None


def read_text(path: Path, wanted: Wanted, encoding: str, decimal: str | None) -> RawCells:
    _screen_text(path, encoding)
    with path.open(encoding=encoding) as lines:
        top = [line.removeprefix("\ufeff") for line in itertools.islice(lines, 2 * HEADER_WITHIN)]
    row, separator, cells, places = _header(path, top, wanted)
    body = _Body(path, encoding, separator, row).of_first_table(wanted, places)
    first_lines = top[row + 1 :][: body.rows]
    after_names = _after_row_names(first_lines, len(cells), separator if cells[1:] else " " + _SEPARATORS)
    if after_names:
        body = replace(body, separator=after_names)
        cells = ["", *cells]
        places = {name: place + 1 for name, place in places.items()}
    sample = pd.Series([cell for line in first_lines for cell in body.cells(line)], dtype=object)
    marks = numerals.decimal_marks(numerals.tidy(sample))
    doubted = ",." if body.separator == ";" or marks == "," else ","

    # Some versions of pandas drop an empty last cell unsaid, though it may follow a row's name.
    if any(len(body.cells(line)) > len(cells) for line in first_lines[:1]):
        raise body.misfit(len(cells))

    # Numbers are parsed at once only where no other mark can be meant.
    direct = set() if "." in doubted or decimal == "," else set(wanted.numeric) - set(wanted.other)
    as_text = {place for name, place in places.items() if name not in direct}
    frame = body.parsed(len(cells), as_text)
    # pandas parses a long file in parts, and would leave a column with some text half parsed.
    mixed = {place for place in places.values() if frame[place].dtype == object}
    if mixed:
        frame = body.parsed(len(cells), as_text | mixed)
    # Between spaces an empty cell leaves no trace, and those after it would move left.
    may_be_short = body.separator == " " and frame.iloc[:, -1].isna().any()
    if may_be_short and (short := body.first_row_of_width(lambda width: 0 < width < len(cells))):
        raise UsageError(f"{path}, row {short} has fewer cells than the header. Write NA for a missing value.")
    filled = filled_cells(frame)
    separated = np.full(len(frame), len(cells) == 1)
    if not filled.all():
        # To pandas an empty line, `,` and `NA,NA` are all the same.
        with body.lines() as lines:
            records = csv.reader(lines, delimiter=body.separator, skipinitialspace=len(cells) > 1)
            for place, record in zip(np.flatnonzero(~filled), itertools.compress(records, ~filled), strict=False):
                # A missing value that is alone in its row is written as "".
                filled[place] = any(map(str.strip, record)) or (len(cells) == 1 and record == [""])
                separated[place] |= len(record) > 1
    frame = data_rows(frame, row + 2, filled, separated & wanted.are_all(cells))
    notes = () if body.rows is None else (further_tables(row + 2 + body.rows),)
    return without_units(RawCells(frame, cells, places, marks, doubted, notes), wanted)
