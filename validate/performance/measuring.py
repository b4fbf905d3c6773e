"""Measures the cells of a simulation study, by one rule for an experiment and for a table of results."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from esseen.arguments import Floats, signature_of
from esseen.errors import UsageError
from esseen.performance.measures import (
    MEASURES,
    Cell,
    Label,
    Measures,
    incomplete,
    measures_of,
    relative_precision,
    share,
)
from esseen.studies.parameters import bound

_RESAMPLES = 200
_OF_ALL_ROWS = ("failed", "warned", "seconds")

OwnMeasure = Callable[..., Any]


def measured(cells: Sequence[Cell], level: float, reference: Label | None) -> list[Cell]:
    """The cells with their measures. Those that a cell has already stay as they are.

    The last entry of a cell's group is its method, unless there is no `reference` method to compare with.
    """
    references = {_setting(cell): cell for cell in cells if _method(cell) == reference} if reference is not None else {}
    found = []
    for cell in cells:
        other = references.get(_setting(cell))
        measures = _with_error_of_truth(cell, other, level) | cell.measures
        in_order = {name: measures[name] for name in MEASURES if name in measures} | measures
        found.append(replace(cell, measures=in_order))
    return found


def _method(cell: Cell) -> Label | None:
    return next(reversed(cell.group.values()), None)


def _setting(cell: Cell) -> tuple[Label, ...]:
    """What the cells whose methods are compared have in common."""
    return tuple(cell.group.values())[:-1]


def _with_error_of_truth(cell: Cell, other: Cell | None, level: float) -> Measures:
    found = _allowing_for_truth(cell, lambda columns: measures_of(columns, level))
    if other and "estimate" in cell.columns and "estimate" in other.columns:
        errors = (each.columns["estimate"] - each.columns.get("truth", 0) for each in (cell, other))
        found["relprec"] = relative_precision(next(errors), next(errors), cell.pairs_with(other))
    return found


def _allowing_for_truth(cell: Cell, measure: Callable[[Mapping[str, Floats]], Measures]) -> Measures:
    """A standard error of the truth adds, in squares, what moving the truth by that much does to each measure."""
    found = measure(cell.columns)
    if not (cell.truth_se and "truth" in cell.columns):
        return found
    moved = [measure({**cell.columns, "truth": cell.columns["truth"] + side * cell.truth_se}) for side in (-1, 1)]
    return {
        name: (value, math.hypot(error, *((each[name][0] - value) / math.sqrt(2) for each in moved)))
        for name, (value, error) in found.items()
    }


def on_common_data_sets(cells: Sequence[Cell], without_warnings: bool) -> list[Cell]:
    """The cells with only the data sets on which all methods worked, and with the measures that speak of all rows."""
    if any(cell.data_sets is None for cell in cells):
        raise UsageError(
            "It is not known which rows come from the same data set. Give replicate= (--replicate) the column that "
            "names it."
        )
    common: dict[tuple[Label, ...], Any] = {}
    for cell in cells:
        assert cell.data_sets is not None
        is_bad = incomplete(cell.columns) | (without_warnings & (cell.columns.get("warned", 0) > 0))
        worked = cell.data_sets[~is_bad]
        common[_setting(cell)] = np.intersect1d(common.get(_setting(cell), worked), worked)
    restricted = []
    for cell in cells:
        assert cell.data_sets is not None
        kept = np.isin(cell.data_sets, common[_setting(cell)])
        measures = {name: cell.measures[name] for name in _OF_ALL_ROWS if name in cell.measures}
        columns = {name: values[kept] for name, values in cell.columns.items()}
        measures["used"] = share(kept)
        restricted.append(replace(cell, columns=columns, measures=measures, data_sets=cell.data_sets[kept]))
    return restricted


class _Rows(Mapping[str, Floats]):
    """The columns of a cell, with `error` too. It notes which of them are read."""

    def __init__(self, columns: Mapping[str, Floats]) -> None:
        has_error = "estimate" in columns and "truth" in columns
        self.columns = {**columns, **({"error": columns["estimate"] - columns["truth"]} if has_error else {})}
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Floats:
        self.read.add(name)
        return self.columns[name].copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)


def with_own_measure(cell: Cell, name: str, function: OwnMeasure) -> Cell:
    """The cell with a measure of the user's, unless it lacks a column that this reads."""
    signature = signature_of(function)
    first = next(iter(signature.parameters), None) if signature else None
    placed = bound(function, {factor: level for factor, level in cell.group.items() if factor != first})
    found = _allowing_for_truth(cell, lambda columns: _own(name, placed, _Rows(columns)))
    return replace(cell, measures=cell.measures | found)


@np.errstate(all="ignore")
def _own(name: str, function: OwnMeasure, whole: _Rows) -> Measures:
    """Of the rows that have what the function reads. The error of a single number is by the bootstrap."""
    try:
        function(whole)
    except KeyError as error:
        if error.args[0] in whole.read - whole.columns.keys():
            return {}
        raise
    except ValueError:
        # It may refuse NaN. If that is not the cause, the next call raises again.
        pass
    read = {key: whole.columns[key] for key in whole.read if key in whole.columns}
    if not read:
        raise UsageError(f"The measure {name!r} reads no column. It gets a mapping with {', '.join(whole)}.")
    complete = np.flatnonzero(~np.isnan(list(read.values())).any(axis=0))
    if len(complete) < 2:
        return {name: (math.nan, math.nan)}

    def of(places: Any) -> Floats:
        return np.asarray(function({key: values[places] for key, values in read.items()}), dtype=np.float64)

    value = of(complete)
    if value.shape == complete.shape:
        return {name: (float(value.mean()), float(value.std(ddof=1)) / math.sqrt(len(value)))}
    if value.ndim:
        raise UsageError(f"The measure {name!r} must give one number, or one for each row, not shape {value.shape}.")
    rng = np.random.default_rng(0)
    resampled = [of(rng.choice(complete, len(complete))) for _ in range(_RESAMPLES)]
    return {name: (float(value), float(np.std(resampled, ddof=1)))}
