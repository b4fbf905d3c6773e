"""A performance object as a report shows it."""

from typing import Any

from esseen.performance.table import NOTE, Performance
from esseen.performance.tables import grid_of
from esseen.results.records import StoredTable
from esseen.stats.measure import finite_or_none

_NOTE = f"{NOTE} relerror and relprec are in percent. Without p-values, power is for a test of 0."
_OF_INTERVALS = ("becover", "width", "medwidth", "failed", "warned", "used")


def tables_of(measured: Performance, remark: str = "") -> list[StoredTable]:
    """The measures of all cells, in tables that fit a page; and forest plots of bias and coverage."""
    cells = measured.cells
    usual = measured.grid()
    further = [name for name in measured.measures if name not in usual[0]]
    factors = list(measured.factors)
    errors = grid_of(cells, factors, [name for name in further if name not in _OF_INTERVALS], mcse=True)
    more = grid_of(cells, factors, [name for name in further if name in _OF_INTERVALS], mcse=True)
    for cell, row in zip(cells, more[1], strict=True):
        row.append(f"{cell.rows:,}" + (f", {cell.missing:,} with missing values" if cell.missing else ""))
    more[0].append("rows")
    found: list[StoredTable] = [
        {"title": title, "columns": header, "labels": len(factors), "rows": list[Any](texts), "note": text}
        for title, (header, texts), text in [
            ("Performance", usual, _NOTE + remark),
            ("Further measures", errors, ""),
            ("Intervals and failures", more, ""),
        ]
        if len(header) > len(factors)
    ]
    for name, title, target in [("bias", "Bias", 0.0), ("cover", "Coverage", measured.level)]:
        rows: list[Any] = [
            [cell.name, *map(finite_or_none, cell.measures[name])] for cell in cells if name in cell.measures
        ]
        if rows:
            found.append({"title": title, "target": target, "rows": rows})
    return found
