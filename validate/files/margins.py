"""Tells a table's rows from what stands around them in a text file or a sheet: a row of units, and further tables."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from esseen.files.grid import Grid, Wanted
from esseen.files.numerals import MISSING

# A digit before any letter, or an infinity.
_VALUE = re.compile(r"[\W_]*(?:\d|inf(?:inity)?$)", re.IGNORECASE)
_NUMBER = re.compile(r"\W*(?:\d[\d\We]*|inf|infinity)", re.IGNORECASE)
# The width and type of a column in an RDB file, such as 14n.
_WIDTH = re.compile(r"\d+[sdn]", re.IGNORECASE)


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


def without_units(grid: Grid, wanted: Wanted) -> Grid:
    """Leave out the first row if it gives units or widths.

    Such a row has text in a column of numbers, and no number or date anywhere. None of its cells recurs in its column,
    as a label or a word for a failure would.
    """
    frame = grid.frame
    if len(frame) < 2:
        return grid
    texts = [_text(cell) for cell in frame.iloc[0]]
    if all(texts[grid.places[name]].lower() in MISSING for name in wanted.numeric):
        return grid
    if any(_VALUE.match(text) and not _WIDTH.fullmatch(text) for text in texts):
        return grid
    for place, text in enumerate(texts):
        if text and frame.iloc[1:, place].isin([frame.iloc[0, place]]).any():
            return grid
    shown = ", ".join(repr(texts[grid.places[name]][:20]) for name in wanted.numeric)
    note = f"Left out: row {frame.index[0]}, which has {shown} and no number, as a row of units."
    return replace(grid, frame=frame.iloc[1:].infer_objects(), notes=(note, *grid.notes))


def _text(cell: object) -> str:
    return "" if pd.isna(cell) else str(cell).strip()
