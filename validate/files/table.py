"""Reads named columns from a table as people save it. What is ambiguous is refused, with its row and column."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from esseen.arguments import Floats
from esseen.errors import UsageError
from esseen.files import numerals, summaries
from esseen.files.formats import read_grid
from esseen.files.grid import FileName, Wanted, as_shown, stored_grid

_WHOLE_FLOATS = 2**53
_NO_DATA = "this row seems to be a summary or a note, since {}. Delete it; if it is data, change that cell."
_FILL = "Fill it in, in every row. If cells are merged, only the first holds it: unmerge them."
_HEADER_AGAIN = (
    "the header is repeated here. If another table starts, put an empty row above it and its title, and only the first "
    "is read. If the same table goes on, delete this row."
)

Label = str | int | float


def _refusal(path: FileName, name: str, row: Any, problem: str) -> UsageError:
    return UsageError(f"{path}, row {row}, column {name!r}: {problem}")


@dataclass(frozen=True)
class Table:
    """The columns, under the names that were asked for. The index is the row's number as a spreadsheet shows it.

    `notes` say what was left out or put together, and belong in whatever is reported of the table.
    """

    path: FileName
    frame: Any
    decimal: str | None
    marks: str
    doubted: str
    notes: tuple[str, ...]

    def refusal(self, name: str, row: Any, problem: str) -> UsageError:
        return _refusal(self.path, name, row, problem)

    def texts(self, name: str) -> tuple[NDArray[np.intp], Any]:
        """Each row's place among the distinct cells, and those as typed, apart from spaces."""
        codes, distinct = pd.factorize(self.frame[name])
        merged, texts = pd.factorize(
            pd.Series([as_shown(_written(cell)) for cell in distinct.to_numpy()], dtype="string")
        )
        blank = (codes < 0) | np.isin(codes, np.flatnonzero((texts == "")[merged]))
        if blank.any():
            raise self.refusal(name, self.frame.index[blank][0], f"the label is empty. {_FILL}")
        return merged[codes], texts

    def labels(self, name: str) -> tuple[NDArray[np.intp], list[Label]]:
        """As `texts`, but numbers if every one of them prints just as it was typed."""
        codes, texts = self.texts(name)
        with contextlib.suppress(ValueError):
            numbers = [float(text) if "." in text else int(text) for text in texts]
            exact = all(abs(number) < _WHOLE_FLOATS for number in numbers) and len(set(numbers)) == len(texts)
            if exact and list(map(str, numbers)) == list(texts):
                return codes, list(numbers)
        return codes, list(texts)

    def numbers(self, name: str, *, counts: bool = False) -> Floats:
        """NaN where a value is missing. With `counts`, they are taken for whole numbers where a mark leaves doubt."""
        column = self.frame[name]
        if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_complex_dtype(column):
            values = np.asarray(column.to_numpy(dtype=float, na_value=np.nan))
        else:
            values = self._parsed(name, counts)
        if not counts and (computed := summaries.computed_row(values)):
            raise self.refusal(name, column.index[computed[0]], _NO_DATA.format(computed[1]))
        return values

    def _parsed(self, name: str, counts: bool) -> Floats:
        """A cell that the file stores as a number is taken as it is. Only text has marks to read."""
        column = self.frame[name]
        values = np.full(len(column), np.nan)
        stored = np.zeros(len(column), dtype=bool)
        if column.dtype in (object, "category"):
            column = column.astype(object)
            stored = column.map(type).isin([int, float, Decimal]).to_numpy()
            values[stored] = column[stored].astype(float)
        text = numerals.tidy(column[~stored])
        try:
            point = self.decimal or (counts and numerals.decimal_mark_of_counts(text, self.marks))
            parsed = numerals.parse(text, point or numerals.decimal_mark(text, self.doubted))
        except numerals.Unreadable as error:
            row, problem = error.args
            raise self.refusal(name, row, f"{str(column[row])!r} {problem}") from None
        values[column.index.get_indexer(text.index)] = parsed
        return values


def _written(cell: object) -> str:
    """A label as text, however the file stores it."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, np.datetime64):
        return str(pd.Timestamp(cell)).removesuffix(" 00:00:00")
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)


def read_table(
    path: Path | pd.DataFrame,
    numeric: Sequence[str],
    other: Sequence[str],
    *,
    optional: Sequence[str] = (),
    stacks: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Table:
    """`other` columns are kept as typed, and so are the `optional` ones that the file has and no other name takes.

    With `stacks`, a list of data frames may be read as one table.
    """
    if decimal not in (None, ".", ","):
        raise UsageError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    wanted = Wanted(numeric, other, optional, stacks)
    source = path if isinstance(path, Path) else "the data frame"
    try:
        if isinstance(path, Path):
            grid = read_grid(path, wanted, encoding, decimal)
        else:
            grid = stored_grid(source, path, wanted)
    except UsageError:
        raise
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        raise UsageError(f"Cannot read {source}: {getattr(error, 'strerror', None) or str(error).strip()}") from None
    if grid.frame.empty:
        raise UsageError(f"{source} has no rows of data.")
    for name in numeric:
        column = grid.frame.iloc[:, grid.places[name]]
        if not pd.api.types.is_numeric_dtype(column) and (again := column.isin([grid.header[grid.places[name]]])).any():
            raise _refusal(source, name, again.idxmax(), _HEADER_AGAIN)
    marked = summaries.marked_row(grid.frame, min((grid.places[name] for name in numeric), default=0))
    if marked:
        row, place, evidence = marked
        raise _refusal(source, str(grid.header[place]).strip(), row, _NO_DATA.format(evidence))
    frame = grid.frame.iloc[:, list(grid.places.values())].set_axis(list(grid.places), axis=1)
    return Table(source, frame, decimal, grid.marks, grid.doubted, grid.notes)
