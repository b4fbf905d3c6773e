"""Finds the rows that people add to a table, such as totals and means, which must not count as data."""

import re
from typing import Any

import numpy as np
import pandas as pd

from esseen.arguments import Floats
from esseen.files.numerals import MISSING

_WORDS = re.compile(
    r"(?:.* )?(?:sub)?totals?(?: .*)?|sum|overall|mean|average|avg|median|sd|std|st(?:d|andard)?\W*dev(?:iation)?"
    r"|variance|min(?:imum)?|max(?:imum)?|count"
)
_FEWEST_ROWS = 10
_FEWEST_OF_A_LEVEL = 20
_FOOTER = 4


def marked_row(frame: Any, first_value: int) -> tuple[int, int, str] | None:
    """The row, the column and the evidence of a row that is marked as no data.

    The mark is a word such as "Total" in any column. In any language, it is a cell with no digit in the column that
    numbers or dates the rows, left of the values. A text that fills many rows is a label, as a method "mean" is.
    """
    numbered = False
    for place, (_, column) in enumerate(frame.items()):
        if pd.api.types.is_numeric_dtype(column):
            if numbered or place >= first_value:
                continue
            digits = column.notna()
        else:
            column = column.astype("string")
            digits = column.str.contains(r"\d").fillna(False).astype(bool)
        numbering = not numbered and place < first_value and _numbers_rows(column[digits], len(column))
        numbered |= numbering
        words = column[~digits].astype("string").fillna("").str.strip()
        counts = words.value_counts()
        keys = counts.index.str.lower()
        unnumbered = numbering & np.where(keys == "", place == 0, ~keys.isin(MISSING))
        suspects = counts[unnumbered | np.array([bool(_WORDS.fullmatch(key.strip(".:*= "))) for key in keys], bool)]
        if len(suspects):
            # There is at most a summary for each group, and there are fewer groups than replicates.
            level = min(_FEWEST_OF_A_LEVEL, column.value_counts(dropna=False).max() / 4)
            rare = suspects[suspects < max(2, column[digits].nunique(), level)]
            for row, word in words[words.isin(rare.index)].head(1).items():
                return row, place, f"it has {word!r}" if word else "it is empty where the other rows are numbered"
    return None


def _numbers_rows(cells: Any, rows: int) -> bool:
    """Most rows have a whole number, a date or an id such as `run12`, and many differ."""
    top = cells.head(100_000)
    if pd.api.types.is_numeric_dtype(top):
        fractions = top != top.round()
    else:
        fractions = top.str.fullmatch(r"\s*[-+]?\d*[.,]\d*[1-9]\d*(?:[eE][-+]?\d+)?\s*")
    return bool(len(cells) >= 0.8 * rows and not fractions.any() and top.nunique() >= _FEWEST_ROWS)


def computed_row(values: Floats) -> tuple[int, str] | None:
    """The place and the evidence of a value, first or among the last, that is a statistic of the others.

    Data match one by chance about once in a million. Rounded data would do so often, so of them only a sum far outside
    their range counts.
    """
    places = np.flatnonzero(np.isfinite(values))
    if len(places) < _FEWEST_ROWS + _FOOTER:
        return None
    values = values[places]
    with np.errstate(all="ignore"):
        rounded = np.allclose(values, values.round(4), rtol=1e-13, atol=0)
        for at in [*range(-_FOOTER, 0), 0]:
            value = values[at]
            others = values[:at] if at else values[1:]
            low = others.min()
            high = others.max()
            total = others.sum()
            spread = others.std(ddof=1)
            chance = 0 if rounded or low == high else 1e-7 * spread
            for name, statistic, within in [
                ("sum", total, max(chance, 1e-3 * (max(value - high, low - value) - (high - low)))),
                ("mean", total / len(others), chance),
                ("standard deviation", spread, chance),
            ]:
                if abs(value - statistic) < within and value not in others:
                    return int(places[at]), f"it is the {name} of the rows {'above' if at else 'below'}"
    return None
