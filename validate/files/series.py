"""An observed series: its values in order of time, and the step between them."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from esseen.arguments import Floats, number
from esseen.errors import UsageError
from esseen.files.table import Table, read_table

FEWEST_VALUES = 20
_TRADING_DAYS, _LONGEST_CLOSURE = 252, 7


@dataclass(frozen=True)
class Series:
    values: Floats
    dt: float
    spacing: str


def read_series(path: Path, name: str, clock: str | None, dt: float | None, **reading: Any) -> Series:
    """Read the column `name`, spaced by `dt` or by the times in the column `clock`. `reading` is for `read_table`."""
    if clock and dt:
        raise UsageError("Give --dt or --time, not both.")
    table = read_table(path, [name], [clock] if clock else [], **reading)
    values = table.numbers(name)
    if (missing := ~np.isfinite(values)).any():
        problem = f"the value is missing or infinite ({missing.sum()} of {len(values)} are). "
        problem += "Remove rows for days without trading; otherwise fit a stretch with no gap."
        raise table.refusal(name, table.frame.index[missing][0], problem)
    if len(values) < FEWEST_VALUES or values.min() == values.max():
        raise UsageError(f"A fit needs at least {FEWEST_VALUES} values that vary, and {name!r} has {len(values)}.")
    if not clock:
        step = 1.0 if dt is None else number("--dt", dt, above=0)
        return Series(values, step, f"dt = {step:g}" if dt else "time is counted in rows")

    readings, refusals = [], []
    for times in _readings(table, clock):
        order = slice(None, None, -1 if times.iloc[0] > times.iloc[-1] else 1)
        try:
            readings.append(Series(values[order], *_spacing(table, clock, times.iloc[order])))
        except UsageError as refusal:
            refusals.append(refusal)
    if len({(each.dt, each.values[0]) for each in readings}) > 1:
        raise table.refusal(
            clock, table.frame.index[0], "the day or the month may come first. Write dates as 2024-01-31."
        )
    if not readings:
        raise refusals[0]
    return readings[0]


def _readings(table: Table, name: str) -> list[Any]:
    """The times as numbers, or as dates in each order of day and month that fits all rows."""
    column = table.frame[name]
    if pd.api.types.is_datetime64_any_dtype(column):
        return [column]
    text = column.astype("string").str.strip()
    if not text.str.fullmatch(r"(?:19|20)\d\d[01]\d[0-3]\d").all():
        try:
            return [pd.Series(table.numbers(name), column.index)]
        except UsageError:
            pass
    with warnings.catch_warnings(action="ignore"):
        # Local clock times, since a change to summer time moves no observation to another day.
        local = text.str.replace(r"(?<=:\d\d)\s*(?:Z|[+-]\d\d:?\d\d)$", "", regex=True)
        readings = [pd.to_datetime(local, errors="coerce", dayfirst=first) for first in (False, True)]
    if whole := [times for times in readings if times.notna().all()]:
        return whole
    times = max(readings, key=lambda each: each.notna().sum())
    row = times.index[times.isna()][0]
    raise table.refusal(name, row, f"{column[row]!r} is no date like the others. Write dates as 2024-01-31.")


def _spacing(table: Table, name: str, times: Any) -> tuple[float, str]:
    """Dates are in years. Trading days count as evenly spaced, since little happens while a market is closed."""
    if pd.api.types.is_numeric_dtype(times):
        gaps, unit, units = times.diff().iloc[1:], 1.0, f"in {name!r}"
    else:
        gaps, unit, units = times.diff().iloc[1:] / pd.Timedelta(days=1), 1 / 365.25, "days"
        if gaps.median() >= 27:
            gaps, unit, units = (12 * times.dt.year + times.dt.month).diff().iloc[1:], 1 / 12, "months"
        elif (
            gaps.median() == 1
            and gaps.max() > 1
            and times.dt.day_of_week.nunique() == 5
            and gaps.between(1, _LONGEST_CLOSURE).all()
        ):
            return 1 / _TRADING_DAYS, f"trading days, {_TRADING_DAYS} to a year"
    usual = float(gaps.median())
    # Times are often rounded when written, as with thirds of a year.
    uneven = ~np.isclose(gaps, usual, rtol=0.02) | (gaps <= 0)
    if uneven.any():
        row = gaps.index[uneven][0]
        problem = f"the step is {gaps[row]:g} {units}, where it is usually {usual:g}. "
        problem += "A fit needs even spacing: use a stretch with no gap or repeat."
        raise table.refusal(name, row, problem)
    return float(gaps.mean()) * unit, f"a step of {gaps.mean():g} {units}{'' if unit == 1 else '; time is in years'}"
