"""A performance object as a report shows it."""

from typing import Any

from esseen.performance.table import NOTE, Performance
from esseen.performance.tables import grid_of
from esseen.results.records import StoredTable
from esseen.stats.measure import finite_or_none

_MEANINGS = {
    "bias": "The mean error, where an error is the estimate less the truth.",
    "rbias": "The mean of the error over the truth.",
    "medbias": "The median error.",
    "mean": "The mean estimate.",
    "empse": "The standard deviation of the errors.",
    "mse": "The mean squared error.",
    "rmse": "The root of the mean squared error.",
    "medae": "The median absolute error.",
    "modelse": "The root mean square of the method's own standard errors.",
    "medse": "The median of the method's own standard errors.",
    "relerror": "The percent by which modelse exceeds empse.",
    "relprec": "The percent gain in precision over the reference method.",
    "cover": "The share of intervals that hold the truth.",
    "becover": "The share of intervals that hold the truth plus the bias: the coverage with the bias taken out.",
    "width": "The mean width of the intervals.",
    "medwidth": "The median width of the intervals.",
    "power": "The share of tests that reject. Without p-values, the share of intervals that leave out 0.",
    "failed": "The share of replicates on which the method failed.",
    "warned": "The share of replicates on which the method warned.",
    "used": "The share of data sets that are measured, because every method worked on them.",
    "seconds": "The time of one call.",
}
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
        {
            "title": title,
            "columns": header,
            "labels": len(factors),
            "rows": list[Any](texts),
            "note": text,
            "meanings": {name: _MEANINGS[name] for name in header[len(factors) :] if name in _MEANINGS},
        }
        for title, (header, texts), text in [
            ("Performance", usual, NOTE + remark),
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
