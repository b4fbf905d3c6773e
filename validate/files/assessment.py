"""Judges a table of simulation results, cell by cell."""

import argparse
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from esseen import checks
from esseen.arguments import Floats, fraction, number
from esseen.errors import UsageError
from esseen.files.performance import Measures, limits, performance
from esseen.files.table import Table, read_table
from esseen.runs.gathering import ERROR_BUDGET
from esseen.studies.study import Study
from esseen.verdicts.finding import Finding

_MOST_CELLS = 500


@dataclass(frozen=True)
class Cell:
    group: dict[str, Any]
    columns: Mapping[str, Floats]
    measures: Measures

    @property
    def name(self) -> str:
        return _name(self.group)

    @property
    def rows(self) -> int:
        return len(self.columns["estimate"])

    @property
    def missing(self) -> int:
        return int(np.isnan(np.stack(list(self.columns.values()))).any(axis=0).sum())


def _name(group: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in group.items()) or "all rows"


def read_cells(options: argparse.Namespace) -> list[Cell]:
    if (options.lower is None) != (options.upper is None):
        raise UsageError("Give --lower and --upper together.")
    fraction("--level", options.level)
    roles = {role: name for role in ("estimate", "se", "lower", "upper") if (name := getattr(options, role))}
    try:
        truth = number("--truth", float(options.truth))
    except ValueError:
        roles["truth"], truth = options.truth, math.nan
    by = list(dict.fromkeys([*filter(None, [options.size]), *options.by]))
    table = read_table(options.table, list(roles.values()), by, encoding=options.encoding, decimal=options.decimal)
    columns = {"truth": np.full(len(table.frame), truth)} | {role: table.numbers(name) for role, name in roles.items()}
    _refuse_impossible(table, roles, columns)

    groups = (
        pd.DataFrame({name: table.labels(name).to_numpy() for name in by}).groupby(by, sort=False).indices
        if by
        else {(): np.arange(len(table.frame))}
    )
    if len(groups) > _MOST_CELLS:
        raise UsageError(
            f"--by gives {len(groups):,} groups, and the limit is {_MOST_CELLS}. Is one of them the replicate's number?"
        )
    keys = {
        tuple(np.asarray(part).item() for part in (key if isinstance(key, tuple) else [key])): rows
        for key, rows in groups.items()
    }
    keys = dict(sorted(keys.items(), key=lambda item: item[1][0]))
    # The last --by is the method. Each is compared with one of them, within the same values of the others.
    methods = {str(key[-1]): key[-1] for key in keys} if options.by else {}
    if options.reference is not None and options.reference not in methods:
        raise UsageError(
            f"--reference {options.reference!r} is not among the values of the last --by, {list(methods)}."
        )
    chosen, cells = methods.get(options.reference, next(iter(methods.values()), None)), []
    for key, rows in keys.items():
        own = {role: values[rows] for role, values in columns.items()}
        against = keys.get((*key[:-1], chosen)) if methods else None
        reference = None if against is None else columns["estimate"][against] - columns["truth"][against]
        cells.append(Cell(dict(zip(by, key, strict=True)), own, performance(own, options.level, reference)))
    return cells


def _refuse_impossible(table: Table, roles: Mapping[str, str], columns: dict[str, Floats]) -> None:
    problems = [("truth", ~np.isfinite(columns["truth"]), "the true value is missing.")]
    problems += [("se", columns["se"] < 0, "a standard error cannot be negative.")] if "se" in columns else []
    problems += (
        [("lower", columns["lower"] > columns["upper"], "it is above the upper limit.")] if "lower" in columns else []
    )
    for role, bad, problem in problems:
        if bad.any():
            raise table.refusal(roles[role], table.frame.index[bad][0], problem)
    for role in {"estimate", "se"} & columns.keys():
        columns[role] = np.where(np.isfinite(columns[role]), columns[role], np.nan)


def judge_cells(cells: list[Cell], options: argparse.Namespace) -> list[Finding]:
    """The claims that the columns allow, which share the run's budget equally."""
    claims: list[Callable[..., Finding]] = []
    rate = options.failure_rate
    for cell in cells:
        errors, spread = cell.columns["estimate"] - cell.columns["truth"], cell.measures["empse"][0]
        # In standard deviations as measured. Their own noise is a twentieth of the interval's, and taking it in would
        # add so much kurtosis that a small cell got no interval.
        study = Study.from_results(errors / (spread if spread > 0 else 1), truth=0.0, name=cell.name, failure_rate=rate)
        reason = "In units of the measured standard deviation of the estimates."
        claims.append(
            functools.partial(checks.bias, study, absolute=True, tolerance=options.bias_tolerance, reason=reason)
        )
        if ends := limits(cell.columns, options.level):
            shifted = {"lower": ends[0] - cell.columns["truth"], "upper": ends[1] - cell.columns["truth"]}
            study = Study.from_results(shifted, truth=0.0, name=cell.name, failure_rate=rate)
            claims.append(
                functools.partial(checks.coverage, study, options.level, tolerance=options.coverage_tolerance)
            )
    for study in _across_sizes(cells, options.size, rate) if options.size else ():
        claims += [functools.partial(checks.consistency, study), functools.partial(checks.rate, study, -0.5)]
    return [claim(alpha=ERROR_BUDGET / len(claims)) for claim in claims]


def _across_sizes(cells: list[Cell], size: str, rate: float | None) -> list[Study]:
    families: dict[str, list[Cell]] = {}
    for cell in cells:
        number(f"Each value of {size!r}", cell.group[size], above=0)
        families.setdefault(_name({name: value for name, value in cell.group.items() if name != size}), []).append(cell)
    studies = []
    for name, family in families.items():
        if len({cell.rows for cell in family}) > 1:
            raise UsageError(
                f"--size needs as many rows at each size, and {name} has not. Use --by {size} in its place."
            )
        if len(family) > 1:
            errors = np.column_stack([cell.columns["estimate"] - cell.columns["truth"] for cell in family])
            studies.append(
                Study.from_results(errors, [cell.group[size] for cell in family], 0.0, name=name, failure_rate=rate)
            )
    return studies
