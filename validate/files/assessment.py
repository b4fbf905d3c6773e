"""Judges a table of simulation results, cell by cell, in the units of the table."""

import functools
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from esseen import checks
from esseen.arguments import Floats, number
from esseen.checks.judging.finding import Finding
from esseen.errors import UsageError
from esseen.files.cells import Cell, Layout, group_name, read_cells
from esseen.files.pairing import Pairing
from esseen.results.events import entry_of
from esseen.results.folder import require_writable
from esseen.results.publishing import publish
from esseen.results.records import Location, Table
from esseen.results.runs import ERROR_BUDGET, Result, Run
from esseen.results.settings import DEFAULT_FOLDER, Settings
from esseen.stats.coverage import limits_of
from esseen.stats.measure import finite_or_none
from esseen.stats.sentences import rounded_up
from esseen.studies.study import Study

_SHIFTED = "The truth varies by row, so each row's own is subtracted: in the figure, 0 stands for the truth."
_NOTE = "MCSE: Monte Carlo standard error. relerror and relprec are in percent. power is for a test of 0."
_UNPAIRED = (
    "relprec has no MCSE where the file does not show which rows come from the same data set. "
    "Give --replicate with the column that does."
)


@dataclass(frozen=True)
class Assessment:
    """The measures of each group of rows, the column that paired those, the claims, and where they were written."""

    cells: list[Cell]
    replicate: str | None
    result: Result
    report: Path | None


def assess(
    table: Path,
    *,
    bias_tolerance: float = 0.05,
    coverage_tolerance: float = 0.25,
    failure_rate: float | None = None,
    out: Path | None = None,
    **columns: Any,
) -> Assessment:
    """Measure and judge a table. The arguments are those of `esseen assess`; `columns` are the fields of `Layout`."""
    if out:
        require_writable(out)
    run, layout = Run(Settings(out=out or DEFAULT_FOLDER), time.time()), Layout(**columns)
    cells, pairing = read_cells(table, layout)
    in_deviations = number("--bias-tolerance", bias_tolerance, above=0)
    of_misses = number("--coverage-tolerance", coverage_tolerance, above=0)
    claims: list[Callable[..., Finding]] = []
    for cell in cells:
        results = _Results(cell.name, {"estimate": cell.columns["estimate"]}, cell.columns["truth"], failure_rate)
        claims.append(functools.partial(_bias, results, in_deviations, cell.measures["empse"][0]))
        if ends := limits_of(cell.columns, layout.level):
            intervals = replace(results, fields={"lower": ends[0], "upper": ends[1]})
            claims.append(functools.partial(intervals.judge, checks.coverage, layout.level, tolerance=of_misses))
    for results in _across_sizes(cells, pairing, layout.size, failure_rate) if layout.size else ():
        claims.append(functools.partial(results.judge, checks.consistency))
        claims.append(functools.partial(results.judge, checks.rate, -0.5))

    lines: dict[str, int] = {}
    for order, claim in enumerate(claims):
        finding = claim(alpha=ERROR_BUDGET / len(claims))
        position = [lines.setdefault(finding.study, len(lines)), order]
        location = Location(suite=table.name, test=f"cell:{finding.study}", topic=finding.study, position=position)
        run.add({"event": "claims", "claims": [entry_of(finding, location)], "seconds": 0})
    result, note = run.result(), _NOTE + f" Rows are paired by {pairing.column!r}." * bool(pairing.column)
    result.summary.update({"seed": None, "command": None, "tables": _tables(cells, layout.level, note)})
    result.summary["cautions"] += [_UNPAIRED] * any(cell.unpaired for cell in cells)
    return Assessment(cells, pairing.column, result, publish(result, out) if out else None)


@dataclass(frozen=True)
class _Results:
    """Fields of replicates, with the truth of each. A study has one truth, so one that varies is subtracted."""

    name: str
    fields: Mapping[str, Floats]
    truth: Floats
    failure_rate: float | None
    sizes: list[float] | None = None

    def judge(self, check: Callable[..., Finding], *arguments: float, **options: Any) -> Finding:
        low, high = self.truth.min(), self.truth.max()
        fields = self.fields if low == high else {key: values - self.truth for key, values in self.fields.items()}
        truth = low if low == high else 0.0
        study = Study.from_results(fields, self.sizes, truth, name=self.name, failure_rate=self.failure_rate)
        finding = check(study, *arguments, **options)
        if low == high:
            return finding
        settings = {**finding.settings, "truth": f"varies by row, from {low:.8g} to {high:.8g}"}
        return replace(finding, settings=settings, notes=(*finding.notes, _SHIFTED))


def _bias(results: _Results, in_deviations: float, spread: float, alpha: float) -> Finding:
    """The tolerance comes from the standard deviation as measured.

    Its own noise is a twentieth of the interval's, and taking it in would add so much kurtosis that a small cell got
    no interval.
    """
    if not 0 < spread < np.inf:
        reason = "The errors have no finite standard deviation above 0, so this is --bias-tolerance itself."
        return results.judge(checks.bias, absolute=True, tolerance=in_deviations, reason=reason, alpha=alpha)
    reason = f"{in_deviations:g} (--bias-tolerance) times the measured standard deviation of the errors, {spread:.4g}."
    finding = results.judge(checks.bias, absolute=True, tolerance=in_deviations * spread, reason=reason, alpha=alpha)
    if finding.certified is None:
        return finding
    option = f"In measured standard deviations, that is --bias-tolerance {rounded_up(finding.certified / spread):g}."
    return replace(finding, notes=(option, *finding.notes))


def _across_sizes(cells: list[Cell], pairing: Pairing, size: str, rate: float | None) -> list[_Results]:
    families: dict[str, list[Cell]] = {}
    for cell in cells:
        others = {name: value for name, value in cell.group.items() if name != size}
        families.setdefault(group_name(others), []).append(cell)
    found = []
    for name, family in families.items():
        if len({cell.rows for cell in family}) > 1:
            raise UsageError(
                f"--size needs as many rows at each size, and {name} has not. Use --by {size} in its place."
            )
        if len(family) == 1:
            continue
        family.sort(key=lambda cell: float(cell.group[size]))
        # `rate` allows for correlation between the sizes of a replicate, which rows that were sorted would feign.
        # Rows that are not known to belong together are mixed, always in the same way, and so count as independent.
        mixer, first = np.random.default_rng(0), family[0]
        orders = [
            np.arange(cell.rows) if pairing.pairs(first.places, cell.places) else mixer.permutation(cell.rows)
            for cell in family
        ]
        estimate, truth = (
            np.column_stack([cell.columns[role][order] for cell, order in zip(family, orders, strict=True)])
            for role in ("estimate", "truth")
        )
        found.append(_Results(name, {"estimate": estimate}, truth, rate, [float(cell.group[size]) for cell in family]))
    return found


def _tables(cells: list[Cell], level: float, note: str) -> list[Table]:
    """The measures of all cells, and forest plots of bias and coverage."""

    def shown(value: float, error: float) -> str:
        if not math.isfinite(value):
            return "-"
        return f"{value:.4g} ({error:.2g})" if math.isfinite(error) else f"{value:.4g} (-)"

    names = list(dict.fromkeys(name for cell in cells for name in cell.measures))
    rows: list[list[Any]] = [
        [c.heading, *(shown(*c.measures.get(name, (math.nan, math.nan))) for name in names)] for c in cells
    ]
    forests: list[Table] = [
        {
            "title": title,
            "target": target,
            "rows": [[", ".join(map(str, c.group.values())), *map(finite_or_none, c.measures[name])] for c in cells],
        }
        for name, title, target in [("bias", "Bias", 0.0), ("cover", "Coverage", level)]
        if name in cells[0].measures
    ]
    return [{"title": "Performance (MCSE)", "columns": ["group", *names], "rows": rows, "note": note}, *forests]
