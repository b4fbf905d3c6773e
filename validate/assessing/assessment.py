"""Judges a table of simulation results, cell by cell, in the units of the table."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from esseen import checks
from esseen.arguments import Floats, number, true_or_false
from esseen.assessing.cells import Layout, read_cells
from esseen.checks.judging.finding import Finding
from esseen.errors import UsageError
from esseen.options import DEFAULT_FOLDER
from esseen.performance.exhibits import tables_of
from esseen.performance.measures import Cell, group_name
from esseen.performance.table import Performance
from esseen.performance.tables import TextRows
from esseen.reports.words import counted, listed
from esseen.results.gathering.building import ERROR_BUDGET, Result, build_result, front_of
from esseen.results.gathering.entries import entries_by_topic
from esseen.results.outputs.folder import require_writable
from esseen.results.outputs.publishing import publish
from esseen.results.provenance import Circumstances, provenance
from esseen.results.records import ClaimRecord, Front
from esseen.stats.coverage import limits_of
from esseen.stats.sentences import rounded_up
from esseen.studies import kinds
from esseen.studies.screens.screening import is_sorted
from esseen.studies.settings import RunSettings
from esseen.studies.study import Study

_SHIFTED = "The truth varies by row, so each row's own is subtracted: in the figure, 0 stands for the truth."
_UNPAIRED = (
    "relprec has no MCSE unless you say which rows come from the same data set. "
    "Give --replicate with the column that names it."
)


@dataclass(frozen=True)
class Assessment:
    """The measures of each group of rows, the column that paired those, the claims, and where they were written."""

    performance: Performance
    replicate: str | None
    result: Result
    report: Path | None

    def grid(self) -> TextRows:
        """The usual measures of each cell, and the limits that were certified for its bias and its coverage."""
        header, rows = self.performance.grid()
        claims = {(claim["study"], claim["check"]): claim for claim in self.result.summary["claims"]}
        for check in ("bias", "coverage"):
            if (self.performance.cells[0].name, check) in claims:
                header.append(f"{check} claim")
                for cell, row in zip(self.performance.cells, rows, strict=True):
                    row.append(_outcome(claims[cell.name, check]))
        return header, rows


def _outcome(claim: ClaimRecord) -> str:
    if claim["verdict"] != "pass":
        return "BROKEN" if claim["broken"] else claim["verdict"].upper()
    least, most = (claim["measures"][0][side] or 0.0 for side in ("at_least", "at_most"))
    if claim["check"] == "bias":
        return f"within {most:.4g}"
    return f"{max(1 - most, 0):.4g} to {min(1 - least, 1):.4g}"


def assess(table: Any, **options: Any) -> Performance:
    """Measure and judge the results of a simulation study: a data frame or a file, with a row for each replicate.

    The options are those of `esseen assess`, such as estimate="b", se="se", truth=0.5, by=["scenario", "method"].
    A wide table has lists: estimate=["b_ols", "b_iv"], se=["se_ols", "se_iv"]. The claims are in `findings`.
    """
    known = [
        *Layout.__annotations__,
        "bias_tolerance",
        "coverage_tolerance",
        "failure_rate",
        "independent",
        "common",
        "out",
    ]
    unknown = [name for name in options if name not in known]
    if unknown:
        raise UsageError(f"assess has no option {unknown[0]!r}. It takes {', '.join(known)}.")
    options |= {"out": Path(options["out"])} if options.get("out") else {}
    return assessed(table if hasattr(table, "columns") else Path(table), **options).performance


def assessed(
    table: Any,
    *,
    bias_tolerance: float = 0.05,
    coverage_tolerance: float = 0.25,
    failure_rate: float | None = None,
    independent: bool = False,
    common: bool = False,
    out: Path | None = None,
    **columns: Any,
) -> Assessment:
    """As `assess`, with the run that its claims make. `columns` are the fields of `Layout`."""
    if out:
        require_writable(out)
    started = time.time()
    layout = Layout(**columns)
    reading = read_cells(table, layout)
    cells = reading.cells
    pairing = reading.pairing
    in_deviations = number("--bias-tolerance", bias_tolerance, above=0)
    of_misses = number("--coverage-tolerance", coverage_tolerance, above=0)
    independent = true_or_false("independent", independent)
    claims: list[Callable[..., Finding]] = []
    for cell in cells:
        fields = {"estimate": cell.columns["estimate"]}
        is_in_any_order = independent or _is_sorted(cell)
        results = _Results(cell.name, fields, cell.columns["truth"], cell.truth_se, failure_rate, is_in_any_order)
        claims.append(functools.partial(_bias, results, in_deviations, cell.measures["empse"][0]))
        ends = limits_of(cell.columns, layout.level, cell.columns.get("df"))
        if ends:
            intervals = replace(results, fields={"lower": ends[0], "upper": ends[1]})
            claims.append(functools.partial(intervals.judge, checks.coverage, layout.level, tolerance=of_misses))
    for results in _across_sizes(cells, layout.size, failure_rate, independent) if layout.size else ():
        claims.append(functools.partial(results.judge, checks.consistency))
        claims.append(functools.partial(results.judge, checks.rate, -0.5))

    findings = [claim(claims_in_run=len(claims)) for claim in claims]
    cautions = list(reading.notes)
    if any(
        cell.data_sets is None and "relprec" in cell.measures and cell.measures["relprec"] != (0, 0) for cell in cells
    ):
        cautions.append(_UNPAIRED)
    measured = Performance(_methods_together(cells), layout.level, findings, cautions, cautions, reading.reference)
    if true_or_false("common", common):
        measured = measured.common()
    file = table.name if isinstance(table, Path) else None
    result = build_result(
        Circumstances.of(provenance(out or DEFAULT_FOLDER), started),
        entries_by_topic([(finding.study, finding) for finding in findings], suite=file or "data frame"),
        front=_front(file, len(cells), findings),
        tables=tables_of(measured, f" Rows are paired by {pairing.column!r}." if pairing.column else ""),
        cautions=measured.stored_cautions,
    )
    return Assessment(measured, pairing.column, result, publish(result, out) if out else None)


def _front(file: str | None, groups: int, findings: Sequence[Finding]) -> Front:
    judged = listed(list(dict.fromkeys(finding.check for finding in findings)))
    return front_of(
        title=f"Assessment of {file or 'a simulation study'}",
        scope=f"Finished simulation results, in {counted(groups, 'group')}, judged for {judged}.",
    )


def _is_sorted(cell: Cell) -> bool:
    """Whether its rows are sorted by some result. A claim sees only the columns that it judges, and so cannot tell."""
    return is_sorted(values for role, values in cell.columns.items() if role not in ("truth", "df", "warned"))


def _are_in_step(first: Cell, second: Cell) -> bool:
    """Whether they hold the same data sets, in the same order."""
    return first.data_sets is not None and np.array_equal(first.data_sets, second.data_sets)  # type: ignore[arg-type]


def _methods_together(cells: Sequence[Cell]) -> list[Cell]:
    """Sorted by each factor in turn, with its levels in the order of the file."""
    places: dict[tuple[str, Any], int] = {}
    return sorted(cells, key=lambda cell: [places.setdefault(level, len(places)) for level in cell.group.items()])


@dataclass(frozen=True)
class _Results:
    """Fields of replicates, with the truth of each. A study has one truth, so one that varies is subtracted."""

    name: str
    fields: Mapping[str, Floats]
    truth: Floats
    truth_se: float
    failure_rate: float | None
    independent: bool
    sizes: list[float] | None = None
    sizes_are_paired: bool = False

    def judge(self, check: Callable[..., Finding], *arguments: float, claims_in_run: int, **options: Any) -> Finding:
        low = self.truth.min()
        high = self.truth.max()
        fields = self.fields if low == high else {key: values - self.truth for key, values in self.fields.items()}
        truth = low if low == high else 0.0
        kind = kinds.finished(fields, self.independent)
        kind = replace(kind, claims_in_run=claims_in_run, sizes_are_paired=self.sizes_are_paired)
        # The rows are nobody's test, whichever one is running.
        run = RunSettings().unheard()
        study = Study(
            kind,
            self.sizes,
            truth,
            truth_se=self.truth_se or None,
            name=self.name,
            failure_rate=self.failure_rate,
            run=run,
        )
        alpha = ERROR_BUDGET / claims_in_run
        finding = check(study, *arguments, replicates=max(len(self.truth), 2), alpha=alpha, **options)
        if low == high:
            return finding
        settings = {**finding.settings, "truth": f"varies by row, from {low:.8g} to {high:.8g}"}
        return replace(finding, settings=settings, notes=(*finding.notes, _SHIFTED))


def _bias(results: _Results, in_deviations: float, spread: float, claims_in_run: int) -> Finding:
    """The tolerance comes from the standard deviation as measured.

    Its own noise is a twentieth of the interval's, and taking it in would add so much kurtosis that a small cell got
    no interval.
    """
    judge = functools.partial(results.judge, checks.bias, absolute=True, claims_in_run=claims_in_run)
    if not 0 < spread < np.inf:
        reason = "The errors have no finite standard deviation above 0, so this is --bias-tolerance itself."
        return judge(tolerance=in_deviations, reason=reason)
    reason = f"{in_deviations:g} (--bias-tolerance) times the measured standard deviation of the errors, {spread:.4g}."
    finding = judge(tolerance=in_deviations * spread, reason=reason)
    if finding.asked is None:
        return finding
    option = (
        f"The rows prove only the wider tolerance {finding.tolerance:.4g}. "
        f"In measured standard deviations, that is --bias-tolerance {rounded_up(finding.tolerance / spread):g}."
    )
    return replace(finding, notes=(option, *finding.notes))


def _across_sizes(cells: list[Cell], size: str, rate: float | None, independent: bool) -> list[_Results]:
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
        estimate = np.column_stack([cell.columns["estimate"] for cell in family])
        truth = np.column_stack([cell.columns["truth"] for cell in family])
        sizes = [float(cell.group[size]) for cell in family]
        are_paired = all(_are_in_step(family[0], cell) for cell in family)
        is_in_any_order = independent or all(map(_is_sorted, family))
        truth_se = max(cell.truth_se for cell in family)
        found.append(_Results(name, {"estimate": estimate}, truth, truth_se, rate, is_in_any_order, sizes, are_paired))
    return found
