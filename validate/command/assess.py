"""`esseen assess`: performance measures and verdicts for a table of simulation results."""

import argparse
import json
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from esseen.command.tables import add_file_arguments, print_table, refuse_repeats

if TYPE_CHECKING:
    from esseen.files.cells import Cell

_NOTE = "MCSE: Monte Carlo standard error. relerror and relprec are in percent. power is for a test of 0."
_UNPAIRED = (
    "relprec has no MCSE where the file does not show which rows come from the same data set. "
    "Give --replicate with the column that does."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    refuse_repeats(parser)
    add = parser.add_argument
    add("table", type=Path, metavar="TABLE", help="CSV, TSV, xlsx, Parquet or NetCDF, with a row for each replicate")
    add("--estimate", required=True, metavar="COLUMN")
    truth = parser.add_mutually_exclusive_group(required=True)
    truth.add_argument("--truth", metavar="NUMBER or COLUMN")
    truth.add_argument("--truth-column", metavar="COLUMN", help="for a column whose name is a number")
    for name, about in [("se", "standard errors"), ("lower", "lower limits"), ("upper", "upper limits")]:
        add(f"--{name}", metavar="COLUMN", help=about)
    add(
        "--by", action="append", default=[], metavar="COLUMN", help="group by it; repeat for more, with the method last"
    )
    add("--size", metavar="COLUMN", help="sample sizes: group by them, and claim consistency and the rate n^-1/2")
    add("--replicate", metavar="COLUMN", help="names each data set, and so pairs the rows of the methods and sizes")
    add("--reference", metavar="METHOD", help="the method that relprec compares with (default: the first)")
    add("--bias-tolerance", type=float, default=0.05, metavar="X", help="in standard deviations (default: 0.05)")
    add(
        "--coverage-tolerance",
        type=float,
        default=0.25,
        metavar="X",
        help="as a share of the miss rate (default: 0.25)",
    )
    add(
        "--failure-rate", type=float, metavar="X", help="the share of rows that may have missing values (default: none)"
    )
    add_file_arguments(parser)
    parser.set_defaults(command=assess)


def assess(options: argparse.Namespace) -> int:
    from rich.console import Console

    from esseen.command.main import EXIT_STATUS
    from esseen.files.assessment import judge_cells
    from esseen.files.cells import read_cells
    from esseen.results.console import cautions, print_closing
    from esseen.results.folder import publish, require_writable
    from esseen.results.gathering import Run
    from esseen.results.settings import DEFAULT_FOLDER, Settings
    from esseen.stats.measure import finite_or_none

    if options.out:
        require_writable(options.out)
    run = Run(Settings(out=options.out or DEFAULT_FOLDER), time.time())
    cells, pairing = read_cells(options)
    lines: dict[str, int] = {}
    for order, finding in enumerate(judge_cells(cells, pairing, options)):
        position = [lines.setdefault(finding.study, len(lines)), order]
        place = {
            "suite": options.table.name,
            "test": f"cell:{finding.study}",
            "topic": finding.study,
            "position": position,
        }
        figure = finding.figure_data.to_json() if finding.figure_data else None
        run.add(
            {
                "event": "claims",
                "claims": [{"claim": finding.to_json() | place, "figure": figure, "origin": ""}],
                "seconds": 0,
            }
        )
    note = _NOTE + f" Rows are paired by {pairing.column!r}." * bool(pairing.column)
    tables = _report_tables(cells, options.level, note)
    summary: dict[str, Any] = run.summary() | {"seed": None, "command": None, "tables": tables}
    summary["cautions"] = cautions(summary) + [_UNPAIRED] * any(cell.unpaired for cell in cells)
    report = publish(summary, run.figures, options.out) if options.out else None

    if options.json:
        measures = [
            {"group": cell.group, "measure": name, "value": finite_or_none(value), "mcse": finite_or_none(error)}
            for cell in cells
            for name, (value, error) in cell.measures.items()
        ]
        groups = [{"group": cell.group, "rows": cell.rows, "missing": cell.missing} for cell in cells]
        print(
            json.dumps(
                {
                    "format": 1,
                    "status": summary["status"],
                    "measures": measures,
                    "groups": groups,
                    "replicate": pairing.column,
                    "cautions": summary["cautions"],
                    "claims": summary["claims"],
                },
                indent=1,
            )
        )
    else:
        console = Console(highlight=False)
        if not console.is_terminal:
            console.width = 1000
        print_table(console, _narrow_table(cells, note))
        print_closing(console, summary, report)
    return EXIT_STATUS[summary["status"]]


def _counts(cell: "Cell") -> str:
    return f"{cell.name} ({cell.rows:,} rows{f', {cell.missing:,} with missing values' * bool(cell.missing)})"


def _narrow_table(cells: "list[Cell]", note: str) -> dict[str, Any]:
    """A row for each measure, which fits a terminal."""
    from esseen.stats.measure import finite_or_none

    rows = [
        ["" if i else _counts(cell), name, *map(finite_or_none, pair)]
        for cell in cells
        for i, (name, pair) in enumerate(cell.measures.items())
    ]
    return {"title": "Performance", "columns": ["group", "measure", "value", "MCSE"], "rows": rows, "note": note}


def _report_tables(cells: "list[Cell]", level: float, note: str) -> list[dict[str, Any]]:
    from esseen.stats.measure import finite_or_none

    def shown(value: float, error: float) -> str:
        if not math.isfinite(value):
            return "-"
        return f"{value:.4g} ({error:.2g})" if math.isfinite(error) else f"{value:.4g} (-)"

    names = list(dict.fromkeys(name for cell in cells for name in cell.measures))
    rows = [[_counts(c), *(shown(*c.measures.get(name, (math.nan, math.nan))) for name in names)] for c in cells]
    forests = [
        {
            "title": title,
            "target": target,
            "rows": [[", ".join(map(str, c.group.values())), *map(finite_or_none, c.measures[name])] for c in cells],
        }
        for name, title, target in [("bias", "Bias", 0.0), ("cover", "Coverage", level)]
        if name in cells[0].measures
    ]
    return [{"title": "Performance (MCSE)", "columns": ["group", *names], "rows": rows, "note": note}, *forests]
