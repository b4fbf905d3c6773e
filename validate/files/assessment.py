"""Judges a table of simulation results, cell by cell, in the units of the table."""

import argparse
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from esseen import checks
from esseen.arguments import Floats, number
from esseen.checks.judging.finding import Finding
from esseen.errors import UsageError
from esseen.files.cells import Cell, group_name
from esseen.files.pairing import Pairing
from esseen.results.gathering import ERROR_BUDGET
from esseen.stats.coverage import limits_of
from esseen.stats.sentences import rounded_up
from esseen.studies.study import Study

_SHIFTED = "The truth varies by row, so each row's own is subtracted: in the figure, 0 stands for the truth."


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


def judge_cells(cells: list[Cell], pairing: Pairing, options: argparse.Namespace) -> list[Finding]:
    """The claims that the columns allow, which share the run's budget equally."""
    in_deviations = number("--bias-tolerance", options.bias_tolerance, above=0)
    of_misses = number("--coverage-tolerance", options.coverage_tolerance, above=0)
    claims: list[Callable[..., Finding]] = []
    for cell in cells:
        results = _Results(
            cell.name, {"estimate": cell.columns["estimate"]}, cell.columns["truth"], options.failure_rate
        )
        claims.append(functools.partial(_bias, results, in_deviations, cell.measures["empse"][0]))
        if ends := limits_of(cell.columns, options.level):
            intervals = replace(results, fields={"lower": ends[0], "upper": ends[1]})
            claims.append(functools.partial(intervals.judge, checks.coverage, options.level, tolerance=of_misses))
    for results in _across_sizes(cells, pairing, options.size, options.failure_rate) if options.size else ():
        claims.append(functools.partial(results.judge, checks.consistency))
        claims.append(functools.partial(results.judge, checks.rate, -0.5))
    return [claim(alpha=ERROR_BUDGET / len(claims)) for claim in claims]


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
