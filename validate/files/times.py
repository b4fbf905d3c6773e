"""A column of times or dates, as people write them."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from esseen.errors import UsageError
from esseen.files.table import Table

AS_ISO = "Write dates as 2024-01-31."
_DAY_OF_SERIAL_0 = "1899-12-30"
_SERIALS = (10_000, 80_000)
_MONTH = "(?:0[1-9]|1[0-2])"
_DAY = r"[0-3]\d"
# Dates in digits alone, which no evenly spaced numbers resemble.
_COMPACT = {rf"(?:1[89]|20)\d\d{_MONTH}{_DAY}": "%Y%m%d", rf"(?:1[89]|20)\d\d{_MONTH}": "%Y%m"}
# Each spelling that pandas does not know, and one that it does.
_RESPELLED = {
    r"^(\d{4})[ :-]?[mM](\d\d?)$": r"\1-\2",
    r"^(\d{4})[ :-]?[qQ]([1-4])$": r"\1Q\2",
    r"^[qQ]([1-4])[ /-]?(\d{4})$": r"\2Q\1",
}
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d(?::?\d\d)?)$"


def readings(table: Table, name: str) -> list[Any]:
    """The times as numbers, or as dates in each reading that fits all rows."""
    column = table.frame[name]
    found = _readings(table, name)
    whole = [times for times in found if times.notna().all()]
    if whole:
        return whole
    row = min(found, key=lambda times: times.isna().sum()).isna().idxmax()
    if pd.isna(column[row]):
        raise table.refusal(name, row, "the time is missing. Fill it in.")
    raise table.refusal(name, row, f"{str(column[row])!r} is no date like the others. {AS_ISO}")


def serial_dates(times: Any) -> Any | None:
    """The dates, if these numbers may be a spreadsheet's count of days."""
    if pd.api.types.is_numeric_dtype(times) and (times.between(*_SERIALS) & (times % 1 == 0)).all():
        return pd.to_datetime(times, unit="D", origin=_DAY_OF_SERIAL_0)
    return None


def _readings(table: Table, name: str) -> list[Any]:
    column = table.frame[name]
    if isinstance(column.dtype, pd.PeriodDtype):
        return [column.dt.to_timestamp()]
    if pd.api.types.is_datetime64_dtype(column.dtype):
        return [column]
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return [_steadier(column.dt.tz_localize(None), column.dt.tz_convert(None))]
    text = column.astype("string").str.strip().fillna("")
    for pattern, spelling in _COMPACT.items():
        digits = text.str.removesuffix(".0")
        if digits.str.fullmatch(pattern).all():
            return [pd.to_datetime(digits, format=spelling, errors="coerce")]
    if text.str.match(r"\d{4}-\d\d-\d\d").all():
        return [_dates(text, format="ISO8601")]
    if text.str.fullmatch(r"[A-Za-z]{3}[ -]\d\d").all():
        return _named_months(text.str.replace(" ", "-"))
    try:
        return [pd.Series(table.numbers(name), column.index)]
    except UsageError:
        for pattern, spelling in _RESPELLED.items():
            text = text.str.replace(pattern, spelling, regex=True)
        # After a year, the month comes first.
        orders = [False] if text.str.match(r"\d{4}").all() else [False, True]
        return [_dates(text, dayfirst=first) for first in orders]


def _dates(text: Any, **spelling: Any) -> Any:
    def parse(cells: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return pd.to_datetime(cells, errors="coerce", utc=True, **spelling)

    local = text.str.replace(_OFFSET, r"\1", regex=True)
    return parse(text) if local.equals(text) else _steadier(parse(local), parse(text))


def _steadier(local: Any, universal: Any) -> Any:
    """Across a change of the clocks, days are even in local time, and hours in universal time."""
    return min(local, universal, key=lambda times: (times.isna().sum(), times.diff().nunique()))


def _named_months(text: Any) -> list[Any]:
    """`Jan-05` is a month of a year in any century, or a day."""
    months = pd.to_datetime(text, format="%b-%y", errors="coerce")
    if months.notna().all():
        years = np.unwrap(months.dt.year, period=100)
        months = pd.to_datetime(pd.DataFrame({"year": years, "month": months.dt.month, "day": 1}), errors="coerce")
    return [months, pd.to_datetime("2001-" + text, format="%Y-%b-%d", errors="coerce")]
