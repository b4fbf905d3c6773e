"""Numbers as people type them, with either decimal mark and with thousands marks."""

from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd

from esseen.arguments import Floats

MISSING = {"", ".", "-", "na", "n/a", "nan", "null", "none", "#n/a", "#num!", "#div/0!", "#value!"}
MISSING |= {f".{letter}" for letter in ascii_lowercase}  # Stata's
_GAP = "[ '\u00a0\u2009\u202f\u2019]"
_NO_NUMBER = "is not a number like the others. Mend it, or leave it empty. If another table starts here, delete that."
_OTHER = {".": ",", ",": "."}


class Unreadable(Exception):
    """Its arguments are the row, and what is wrong with the cell, worded to follow it."""


def _grouped(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+"


def tidy(cells: Any) -> Any:
    """The filled cells as text. A space between digits goes only where it groups thousands, so `1 0.5` is no 10.5."""
    text = cells.astype("string").str.strip().str.removeprefix("'").str.replace("\u2212", "-").dropna()
    text = text[~text.str.lower().isin(MISSING)]
    spaced = text[text.str.contains(_GAP)].str.replace(f"^([-+]){_GAP}", r"\1", regex=True)
    grouped = spaced.str.fullmatch(_grouped(_GAP) + r"(?:[.,]\d*)?")
    text.loc[spaced.index] = spaced.mask(grouped, spaced.str.replace(_GAP, "", regex=True))
    return text


def _with_two_marks(point: str) -> str:
    """A number that shows which mark is which, such as `1,234.5` or `1,234,567` for a decimal point."""
    thousands = f"[{_OTHER[point]}]"
    return _grouped(thousands) + rf"(?:[{point}]\d*|{thousands}\d{{3}})"


def decimal_marks(text: Any) -> str:
    """The marks that stand in some number where they cannot be grouping thousands."""

    def shows(mark: str) -> bool:
        marked = text[text.str.fullmatch(rf"[-+]?\d*[{mark}]\d*(?:[eE][-+]?\d+)?|{_with_two_marks(mark)}")]
        return not marked.str.fullmatch(_grouped(f"[{mark}]")).all()

    return "".join(filter(shows, ",."))


def decimal_mark(text: Any, doubted: str) -> str:
    """The mark that the cells settle. `doubted` holds the marks that may be either kind in this file.

    `1.101` beside `1,25` is as likely a slip as 1101, unless some cell has two marks.
    """
    shown = decimal_marks(text)
    if shown:
        if len(shown) > 1 or text.str.fullmatch(_with_two_marks(shown)).any():
            return shown[0]
        doubted = _OTHER[shown]
    if len(doubtful := text[text.str.fullmatch(_grouped(f"[{doubted}]"))]):
        raise Unreadable(
            doubtful.index[0], "may have a decimal mark or a thousands mark. Give --decimal . or --decimal ,"
        )
    return shown or "."


def decimal_mark_of_counts(text: Any, in_file: str) -> str | None:
    """In a column of counts `1,000` and `1.000` are a thousand, unless every cell has the file's decimal mark."""
    for mark, other in _OTHER.items():
        grouped = text.str.fullmatch(_grouped(f"[{mark}]"))
        if (grouped | text.str.fullmatch(r"\d+")).all():
            return mark if mark in in_file and grouped.all() else other
    return None


def parse(text: Any, point: str) -> Floats:
    other = _OTHER[point]
    marked = text[text.str.contains(other, regex=False)]
    stray = marked.index[~marked.str.fullmatch(_grouped(f"[{other}]") + rf"(?:[{point}]\d*)?")]
    plain = text.str.replace(other, "", regex=False).str.replace(",", ".", regex=False)
    values = np.asarray(pd.to_numeric(plain, errors="coerce").to_numpy(dtype=float, na_value=np.nan))
    if len(bad := stray.union(text.index[np.isnan(values)])):
        if text[bad.min()].endswith("%"):
            raise Unreadable(bad.min(), "has a percent sign. Save the column as plain numbers, such as 0.05 for 5%.")
        raise Unreadable(bad.min(), _NO_NUMBER)
    return values


def typed_number(typed: str, decimal: str | None) -> float | None:
    """A number on the command line, or None for other text. A point is decimal there, whatever the file has."""
    text = tidy(pd.Series([typed]))
    if not text.str.fullmatch(r"[-+]?[\d.,]*\d[.,]?(?:[eE][-+]?\d+)?").any():
        return None
    if decimal == "," and text.str.fullmatch(_grouped("[.]")).all():
        raise Unreadable(0, "may have a decimal mark or a thousands mark. Write it with a decimal comma, or no mark.")
    return float(parse(text, decimal_marks(text) or decimal or decimal_mark(text, ","))[0])
