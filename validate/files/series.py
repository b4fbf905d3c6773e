"""An observed series: its values in order of time, and the step between them."""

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
_MOST_STEPS = 20_000_000
_TRADING_DAYS = 252
_LONGEST_CLOSURE = 7
# Above 6 days of a week, and below February's share of January.
_PART_OF_A_STEP = 0.86
_ROWS_NAMED = 10
_NO_VALUE = "with no value"
_PART = "which ends only part of a step"


@dataclass(frozen=True)
class Series:
    """Evenly spaced values, with NaN in each gap.

    `left_out` holds the rows that are not among the values, under the reason. `notes` are the table's.
    """

    values: Floats
    dt: float
    spacing: str
    left_out: dict[str, list[int]]
    notes: tuple[str, ...] = ()

    @property
    def missing(self) -> int:
        """The values that its gaps lack."""
        return int(np.isnan(self.values).sum())

    @property
    def description(self) -> str:
        text = f"{len(self.values) - self.missing:,} values; {self.spacing}."
        if self.missing:
            text += f" Gaps lack {self.missing:,} more, and are fitted as longer steps."
        for reason, rows in self.left_out.items():
            more = f" and {len(rows) - _ROWS_NAMED:,} more" if len(rows) > _ROWS_NAMED else ""
            noun = "rows" if len(rows) > 1 else "row"
            text += f" Left out: {noun} {', '.join(map(str, rows[:_ROWS_NAMED]))}{more}, {reason}."
        return " ".join([text, *self.notes])


def read_series(path: Path | pd.DataFrame, name: str, clock: str | None, dt: float | None, **reading: Any) -> Series:
    """Read the column `name`, spaced by `dt` or by the times in the column `clock`. `reading` is for `read_table`."""
    if clock and dt is not None:
        raise UsageError("Give --dt or --time, not both.")
    table = read_table(path, [name], [clock] if clock else [], **reading)
    values = pd.Series(table.numbers(name), table.frame.index, name=name)
    infinite = np.isinf(values)
    if infinite.any():
        raise table.refusal(name, infinite.idxmax(), "the value is infinite. Mend it, or fit a stretch without it.")
    _require_enough(values)
    if clock:
        return replace(_timed(table, clock, values), notes=table.notes)
    step = 1.0 if dt is None else number("--dt", dt, above=0)
    spacing = f"dt = {step:g}" if dt else "time is counted in rows"
    within = values.loc[values.first_valid_index() : values.last_valid_index()]
    return Series(within.to_numpy(copy=True), step, spacing, _without_a_value(values), table.notes)


def _without_a_value(values: Any) -> dict[str, list[int]]:
    rows = values.index[values.isna()].tolist()
    return {_NO_VALUE: rows} if rows else {}


def _require_enough(values: Any) -> None:
    if values.count() < FEWEST_VALUES or values.min() == values.max():
        raise UsageError(
            f"A fit needs at least {FEWEST_VALUES} values that vary, and {values.name!r} has {values.count()}."
        )


def _timed(table: Table, clock: str, values: Any) -> Series:
    """By the one reading of the times that spaces the values evenly, with the fewest missing."""
    found = []
    refusals = []
    for times in readings(table, clock):
        dates = serial_dates(times)
        doubt = "" if dates is None else ", which is in days if it holds a spreadsheet's dates"
        wordings = [(times, "", doubt), (dates, f"{clock!r} is read as a spreadsheet's dates; ", "")]
        spaced = []
        for reading, opening, ending in wordings[: 1 if dates is None else 2]:
            try:
                series = _spaced(table, clock, values, reading)
                spaced.append(replace(series, spacing=f"{opening}{series.spacing}{ending}"))
            except UsageError as refusal:
                refusals.append(refusal)
        found += sorted(spaced, key=lambda each: each.missing)[:1]
    if not found:
        raise refusals[0]
    fewest = min(each.missing for each in found)
    found = [each for each in found if each.missing == fewest]
    if len({(each.dt, each.values[0]) for each in found}) > 1:
        problem = f"the day, month and year may be read in two ways, giving {found[0].spacing.partition(';')[0]} or "
        raise table.refusal(clock, values.index[0], f"{problem}{found[1].spacing.partition(';')[0]}. {AS_ISO}")
    return found[0]


def _spaced(table: Table, clock: str, values: Any, times: Any) -> Series:
    left_out = _without_a_value(values)
    times = times[values.notna()].iloc[:: -1 if times.iloc[0] > times.iloc[-1] else 1]
    if not pd.api.types.is_numeric_dtype(times):
        days = _days(times)
        if days.median() >= 7 and 0 < days.iloc[-1] < _PART_OF_A_STEP * days.median():
            left_out[_PART], times = [int(times.index[-1])], times.iloc[:-1]
    gaps, unit, units = _steps(times, clock)
    usual = float(gaps.quantile(0.5, interpolation="lower"))
    multiples = (gaps / usual).round()
    # Times are often rounded when written, as with thirds of a year.
    uneven = ~np.isclose(gaps, multiples * usual, rtol=0.02, atol=0) | (gaps <= 0)
    if uneven.any():
        row = uneven.idxmax()
        problem = f"the step is {gaps[row]:g} {units}, where it is usually {usual:g}. "
        raise table.refusal(clock, row, problem + "Times must rise by that step, or across a gap by a multiple of it.")
    if multiples.sum() > _MOST_STEPS:
        raise table.refusal(
            clock, gaps.idxmax(), f"with this gap the series spans over {_MOST_STEPS:,} steps. Mend it."
        )
    _require_enough(values := values.loc[times.index])
    filled = np.full(int(multiples.sum()) + 1, np.nan)
    filled[np.append(0, multiples.cumsum()).astype(int)] = values
    step = float(gaps.sum() / multiples.sum())
    spacing = f"a step of {step:g} {units}{'' if unit == 1 else '; time is in years'}"
    if unit == 1 / _TRADING_DAYS:
        spacing = f"trading days, {_TRADING_DAYS} to a year"
    return Series(filled, step * unit, spacing, left_out)


def _days(dates: Any) -> Any:
    return dates.diff().iloc[1:] / pd.Timedelta(days=1)


def _steps(times: Any, clock: str) -> tuple[Any, float, str]:
    """The steps, the length of their unit, and its name. Dates are in years.

    Trading days count as evenly spaced, since little happens while a market is closed. A longer gap than any closure
    counts five days to a week.
    """
    if pd.api.types.is_numeric_dtype(times):
        return times.diff().iloc[1:], 1.0, f"in {clock!r}"
    days = _days(times)
    usual = days.median()
    # Months, quarters and years vary in length, as steps of 4 or 13 weeks do not.
    if usual >= 27 and (days == usual).mean() < 0.88:
        return (12 * times.dt.year + times.dt.month).diff().iloc[1:], 1 / 12, "months"
    if usual == 1 and times.dt.day_of_week.nunique() == 5:
        trading = days.clip(upper=1).where(days <= _LONGEST_CLOSURE, (days * 5 / 7).round())
        return trading, 1 / _TRADING_DAYS, "trading days"
    return days, 1 / 365.25, "days"
