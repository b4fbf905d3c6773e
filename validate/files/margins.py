"""Tells a table's rows from what stands around them in a text file or a sheet: a row of units, and further tables."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from esseen.files.grid import RawCells, Wanted
from esseen.files.numerals import MISSING

_NUMBER = re.compile(r"\W*(?:\d[\d\We]*|inf|infinity)", re.IGNORECASE)
# The digits that a unit may hold: a power, as in m3/s or s^-1, or the width of a column in an RDB file, as in 14n.
_DIGITS_OF_A_UNIT = re.compile(r"(?<=[^\W\d])\^?-?\d(?![.,]?\d)|^\d+[sdn]$", re.IGNORECASE)
_ROWS_COMPARED = 100_000


def end_of_table(
    rows: Iterable[Any], cells_of: Callable[[Any], Sequence[object]], wanted: Wanted, places: dict[str, int]
) -> int | None:
    """Count the rows of the first table, if an empty row, any titles and the header again follow them.

    `rows` start under the header, and an empty one is None. A title has no value, not even a missing one that is
    written out, in any column of numbers.
    """
    gap = None
    for count, row in enumerate(rows):
        if row is None:
            gap = count if gap is None else gap
        elif gap is not None:
            cells = cells_of(row)
            if wanted.find(cells):
                return gap
            if not _is_title(cells, [places[name] for name in wanted.numeric]):
                gap = None
    return None


def _is_title(cells: Sequence[object], numeric: Sequence[int]) -> bool:
    texts = [_text(cells[place]) for place in numeric if place < len(cells)]
    return not any(_NUMBER.fullmatch(text) or text.lower() in MISSING for text in texts if text)


def further_tables(first_row: int) -> str:
    return f"Left out: row {first_row} and all below it, where another table starts."


def without_units(grid: RawCells, wanted: Wanted) -> RawCells:
    """Leave out the first row if it gives units or widths.

    Such a row has text in a column of numbers, and no number or date anywhere. None of its cells recurs in its column,
    even with other digits, as a label, an id or a word for a failure would.
    """
    frame = grid.frame
    if len(frame) < 2:
        return grid
    texts = [_text(cell) for cell in frame.iloc[0]]
    # A dash stands for no unit. In a table of nothing but numbers, it may as well be a failed replicate.
    missing = MISSING if wanted.are_all(grid.header) else MISSING - {"-"}
    if all(texts[grid.places[name]].lower() in missing for name in wanted.numeric) or any(map(_is_value, texts)):
        return grid
    for place, text in enumerate(texts):
        below = frame.iloc[1:_ROWS_COMPARED, place].dropna().unique()
        if text and _outline(text) in {_outline(_text(cell)) for cell in below}:
            return grid
    shown = ", ".join(repr(texts[grid.places[name]][:20]) for name in wanted.numeric)
    note = f"Left out: row {frame.index[0]}, which has {shown} and no number, as a row of units."
    return replace(grid, frame=frame.iloc[1:].infer_objects(), notes=(note, *grid.notes))


def _is_value(text: str) -> bool:
    rest = _DIGITS_OF_A_UNIT.sub("", text)
    return bool(_NUMBER.fullmatch(rest) or re.search(r"\d", rest))


def _outline(text: str) -> str:
    return re.sub(r"\d+", "0", text)


def _text(cell: object) -> str:
    return "" if pd.isna(cell) else str(cell).strip()
