"""An observed series: its values in order of time, and the step between them."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from esseen.arguments import Floats, number
from esseen.errors import UsageError
from esseen.files.table import Table, read_table
from esseen.files.times import AS_ISO, readings, serial_dates

FEWEST_VALUES = 20
_TRADING_DAYS, _LONGEST_CLOSURE = 252, 7
# Above 6 days of a week, and below February's share of January.
_PART_OF_A_STEP = 0.86
_ROWS_NAMED = 10
_NO_VALUE, _PART = "with no value", "which ends only part of a step"


@dataclass(frozen=True)
class Series:
    """`left_out` holds the rows that are not among the values, under the reason. `notes` are the table's."""

    values: Floats
    dt: float
    spacing: str
    left_out: dict[str, list[int]]
    notes: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        text = f"{len(self.values):,} values; {self.spacing}."
        for reason, rows in self.left_out.items():
            more = f" and {len(rows) - _ROWS_NAMED:,} more" * (len(rows) > _ROWS_NAMED)
            text += f" Left out: row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:_ROWS_NAMED]))}{more}, {reason}."
        return " ".join([text, *self.notes])


def read_series(path: Path | pd.DataFrame, name: str, clock: str | None, dt: float | None, **reading: Any) -> Series:
    """Read the column `name`, spaced by `dt` or by the times in the column `clock`. `reading` is for `read_table`."""
    if clock and dt is not None:
        raise UsageError("Give --dt or --time, not both.")
    table = read_table(path, [name], [clock] if clock else [], **reading)
    values = pd.Series(table.numbers(name), table.frame.index, name=name)
    if (infinite := np.isinf(values)).any():
        raise table.refusal(name, infinite.idxmax(), "the value is infinite. Mend it, or fit a stretch without it.")
    _require_enough(values)
    if clock:
        return replace(_timed(table, clock, values), notes=table.notes)
    if (missing := values.isna()).any():
        raise _gap(table, values, missing.idxmax())
    step = 1.0 if dt is None else number("--dt", dt, above=0)
    spacing = f"dt = {step:g}" if dt else "time is counted in rows"
    return Series(values.to_numpy(copy=True), step, spacing, {}, table.notes)


def _require_enough(values: Any) -> None:
    if values.count() < FEWEST_VALUES or values.min() == values.max():
        raise UsageError(
            f"A fit needs at least {FEWEST_VALUES} values that vary, and {values.name!r} has {values.count()}."
        )


def _gap(table: Table, values: Any, row: int) -> UsageError:
    problem = f"the value is missing ({values.isna().sum()} of {len(values)} are). Fit a stretch with no gap. "
    return table.refusal(values.name, row, problem + "Holidays are left out only where --time gives trading days.")


def _timed(table: Table, clock: str, values: Any) -> Series:
    """By the one reading of the times that spaces the values evenly."""
    found, refusals = [], []
    for times in readings(table, clock):
        dates = serial_dates(times)
        try:
            series = _spaced(table, clock, values, times)
            doubt = ", which is in days if it holds a spreadsheet's dates" * (dates is not None)
            found.append(replace(series, spacing=series.spacing + doubt))
        except UsageError as refusal:
            refusals.append(refusal)
            if dates is not None:
                with contextlib.suppress(UsageError):
                    series = _spaced(table, clock, values, dates)
                    return replace(series, spacing=f"{clock!r} is read as a spreadsheet's dates; {series.spacing}")
    if not found:
        raise refusals[0]
    if len({(each.dt, each.values[0]) for each in found}) > 1:
        problem = f"the day, month and year may be read in two ways, giving {found[0].spacing.partition(';')[0]} or "
        raise table.refusal(clock, values.index[0], f"{problem}{found[1].spacing.partition(';')[0]}. {AS_ISO}")
    return found[0]


def _spaced(table: Table, clock: str, values: Any, times: Any) -> Series:
    missing = values.isna()
    left_out = {_NO_VALUE: values.index[missing].tolist()} if missing.any() else {}
    times = times[~missing].iloc[:: -1 if times.iloc[0] > times.iloc[-1] else 1]
    if not pd.api.types.is_numeric_dtype(times):
        days = _days(times)
        if days.median() >= 7 and 0 < days.iloc[-1] < _PART_OF_A_STEP * days.median():
            left_out[_PART], times = [int(times.index[-1])], times.iloc[:-1]
    gaps, unit, units = _steps(times, clock)
    usual = float(gaps.median())
    # Times are often rounded when written, as with thirds of a year.
    if (uneven := ~np.isclose(gaps, usual, rtol=0.02, atol=0) | (gaps <= 0)).any():
        row = uneven.idxmax()
        first, last = sorted([row, times.index[times.index.get_loc(row) - 1]])
        if (between := missing.loc[first:last]).any():
            raise _gap(table, values, between.idxmax())
        problem = f"the step is {gaps[row]:g} {units}, where it is usually {usual:g}. "
        raise table.refusal(clock, row, problem + "A fit needs even spacing: use a stretch with no gap or repeat.")
    _require_enough(values := values.loc[times.index])
    spacing = f"a step of {gaps.mean():g} {units}{'' if unit == 1 else '; time is in years'}"
    if unit == 1 / _TRADING_DAYS:
        spacing = f"trading days, {_TRADING_DAYS} to a year"
    return Series(values.to_numpy(copy=True), float(gaps.mean()) * unit, spacing, left_out)


def _days(dates: Any) -> Any:
    return dates.diff().iloc[1:] / pd.Timedelta(days=1)


def _steps(times: Any, clock: str) -> tuple[Any, float, str]:
    """The steps, the length of their unit, and its name. Dates are in years.

    Trading days count as evenly spaced, since little happens while a market is closed.
    """
    if pd.api.types.is_numeric_dtype(times):
        return times.diff().iloc[1:], 1.0, f"in {clock!r}"
    days = _days(times)
    usual = days.median()
    # Months, quarters and years vary in length, as steps of 4 or 13 weeks do not.
    if usual >= 27 and (days == usual).mean() < 0.88:
        return (12 * times.dt.year + times.dt.month).diff().iloc[1:], 1 / 12, "months"
    if usual == 1 and times.dt.day_of_week.nunique() == 5 and days.between(1, _LONGEST_CLOSURE).all():
        return days.clip(upper=1), 1 / _TRADING_DAYS, "trading days"
    return days, 1 / 365.25, "days"
