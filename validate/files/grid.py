"""The columns that are asked of a file, and the cells that a reader of any format gives back."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from esseen.errors import UsageError

MOST_ROWS = 20_000_000
MOST_BYTES = 4 * 2**30
HEADER_WITHIN = 50

Mask = NDArray[np.bool_]
FileName = Path | str
"""What a message calls the table."""
_Part = TypeVar("_Part")


@dataclass(frozen=True)
class Wanted:
    """Names of columns: those of numbers, those kept as typed, and those kept as typed if the file has them.

    With `stacks` the rows are replicates, so the pieces of a table may be put together. Those of a series may not.
    """

    numeric: Sequence[str]
    other: Sequence[str]
    optional: Sequence[str]
    stacks: bool

    @property
    def required(self) -> list[str]:
        return list(dict.fromkeys([*self.numeric, *self.other]))

    def find(self, cells: Sequence[object]) -> dict[str, int] | None:
        """The place of each name in a row, whatever its case and spaces. None if the row is not the header."""
        found = {name: _matches(cells, name) for name in self.required}
        if not all(found.values()):
            return None
        for name, matches in found.items():
            if len(matches) > 1:
                raise UsageError(f"Columns {matches[0] + 1} and {matches[1] + 1} are both named {name!r}. Rename one.")
        places = {name: matches[0] for name, matches in found.items()}
        extra = {name: matches[0] for name in self.optional if len(matches := _matches(cells, name)) == 1}
        return places | {name: place for name, place in extra.items() if place not in places.values()}

    def among(self, path: FileName, header: Sequence[object]) -> dict[str, int]:
        """Find the names in the only header that a file has, or refuse it."""
        places = self.find(header)
        if places is None:
            raise self.absent(path, [header])
        return places

    def are_all(self, header: Sequence[object]) -> bool:
        """Whether the numbers are the whole table, so that a failed replicate leaves nothing in its row."""
        return len(header) == len(set(self.numeric))

    def absent(self, path: FileName, rows: Sequence[Sequence[object]]) -> UsageError:
        keys = set(map(_key, self.required))
        likeliest = max(rows, key=lambda row: (len(keys & set(map(_key, row))), len(row)), default=[])
        name = next(name for name in self.required if not _matches(likeliest, name))
        return UsageError(
            f"{path} has no column {name!r}. Its columns seem to be {[str(cell)[:40] for cell in likeliest][:20]}."
        )


@dataclass(frozen=True)
class RawCells:
    """The cells below a header. The index is the row's number as a spreadsheet shows it.

    Attributes:
        places: The place of each wanted column that was found.
        marks: The decimal marks that the top rows of a text file show beyond doubt.
        doubted: The marks that, in `1,234` or `1.234`, may be either a decimal or a thousands mark.
        notes: Sentences on what was left out or put together.
    """

    frame: Any
    header: Sequence[object]
    places: dict[str, int]
    marks: str = ""
    doubted: str = ","
    notes: tuple[str, ...] = ()


def stored_grid(path: FileName, frame: Any, wanted: Wanted, notes: tuple[str, ...] = ()) -> RawCells:
    """Take the wanted columns of a data frame, and count its rows from 1. An index with a name is a column too."""
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    header = list(map(str, frame.columns))
    places = wanted.among(path, header)
    require_rows(path, len(frame))
    kept = sorted(set(places.values()))
    frame = frame.iloc[:, kept].set_axis(range(1, len(frame) + 1))
    return RawCells(
        frame, [header[at] for at in kept], {name: kept.index(at) for name, at in places.items()}, notes=notes
    )


def only_part(
    path: FileName,
    parts: str,
    found: Sequence[tuple[str, _Part]],
    wanted: Wanted,
    rows: Sequence[Sequence[object]],
    advice: str,
) -> _Part:
    """Give the one titled part of a file that has the columns. `rows` are those that might have been its header."""
    if len(found) > 1:
        titles = [title for title, _ in found[:10]]
        raise UsageError(f"The {parts} {titles} of {path} all have those columns. {advice}")
    if not found:
        raise wanted.absent(path, rows)
    return found[0][1]


def as_shown(text: str) -> str:
    """One spelling for texts that look the same: spaces are single, and accents are joined to their letters."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _key(name: object) -> str:
    return as_shown(str(name)).casefold()


def _matches(cells: Sequence[object], name: str) -> list[int]:
    exact = [i for i, cell in enumerate(cells) if cell == name]
    return exact or [i for i, cell in enumerate(cells) if _key(cell) == _key(name)]


def require_rows(path: FileName, rows: int) -> None:
    if rows > MOST_ROWS:
        raise UsageError(f"{path} has more rows than the limit of {MOST_ROWS:,}. Split it by group.")


def filled_cells(frame: Any) -> Mask:
    filled = np.zeros(len(frame), dtype=bool)
    for _, column in frame.items():
        if filled.all():
            break
        numeric = pd.api.types.is_numeric_dtype(column)
        filled |= np.asarray(column.notna() if numeric else column.astype("string").fillna("").str.strip() != "", bool)
    return filled


def data_rows(frame: Any, first_row: int, filled: Mask, may_be_missing: Mask | bool) -> Any:
    """An empty row is no data, unless it lies among the data and may be a row of missing values."""
    among = np.maximum.accumulate(filled) & np.maximum.accumulate(filled[::-1])[::-1]
    frame = frame.set_axis(range(first_row, first_row + len(frame)))
    kept = filled | (among & may_be_missing)
    return frame if kept.all() else frame[kept]
