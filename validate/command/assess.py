"""`esseen assess`: performance measures and verdicts for a table of simulation results."""

import argparse
import json
from pathlib import Path
from typing import Any

from esseen.command.options import EXIT_STATUS, add_file_arguments, refuse_repeats
from esseen.errors import UsageError

_STATED = "NUMBER or COLUMN"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    refuse_repeats(parser)
    add = parser.add_argument
    add(
        "table",
        type=Path,
        metavar="TABLE",
        help="text, xlsx, Parquet, NetCDF, Stata or R, with a row for each replicate",
    )
    add("--estimate", required=True, action="append", metavar="COLUMN", help="in a wide table, one for each method")
    truth = parser.add_mutually_exclusive_group(required=True)
    truth.add_argument(
        "--truth", action="append", metavar=_STATED, help="or VALUE=NUMBER for each value of the first --by"
    )
    truth.add_argument("--truth-column", metavar="COLUMN", help="for a column whose name is a number")
    add("--truth-se", action="append", metavar=_STATED, help="the standard error of a simulated truth, given likewise")
    roles = {
        "se": "standard errors",
        "lower": "lower limits",
        "upper": "upper limits",
        "pvalue": "p-values, for the power",
        "warned": "1 where the method warned, and otherwise 0",
    }
    for name, about in roles.items():
        add(f"--{name}", action="append", metavar="COLUMN", help=f"{about}; as often as --estimate")
    add("--df", action="append", metavar="NUMBER or COLUMN", help="for Student's intervals from --se (default: normal)")
    add("--by", action="append", metavar="COLUMN", help="group by it; repeat for more, with the method last")
    add("--size", metavar="COLUMN", help="sample sizes: group by them, and claim consistency and the rate n^-1/2")
    add("--replicate", metavar="COLUMN", help="names each data set, and so pairs the rows of the methods and sizes")
    add("--independent", action="store_true", help="your word that the rows are independent, whatever their order")
    add("--common", action="store_true", help="measure only the data sets on which all methods worked")
    add("--reference", metavar="METHOD", help="the method that relprec compares with (default: the first)")
    add("--bias-tolerance", type=float, metavar="X", help="in standard deviations (default: 0.05)")
    add("--coverage-tolerance", type=float, metavar="X", help="as a share of the miss rate (default: 0.25)")
    add(
        "--failure-rate", type=float, metavar="X", help="the share of rows that may have missing values (default: none)"
    )
    add_file_arguments(parser)
    parser.set_defaults(_command=_assess)


def _stated(option: str, given: list[str], decimal: str | None) -> str | dict[str, float]:
    """One number or column, or a number for each scenario."""
    from esseen.assessing.cells import number_or_column

    if len(set(given)) == 1:
        return given[0]
    by_scenario: dict[str, float] = {}
    for each in given:
        scenario, equals, text = each.rpartition("=")
        value = number_or_column(option, text, decimal) if equals else text
        if isinstance(value, str) or by_scenario.setdefault(scenario, value) != value:
            raise UsageError(
                f"{option} takes one value, but got {' and '.join(given)}. For each scenario, give A=0.5 once."
            )
    return by_scenario


def _assess(as_json: bool, **options: Any) -> int:
    from rich.console import Console

    from esseen.assessing.assessment import assessed
    from esseen.performance import tables
    from esseen.performance.table import NOTE
    from esseen.results.outputs.console import plain, print_result
    from esseen.stats.measure import finite_or_none

    for name in options.keys() & {"truth", "truth_se"}:
        options[name] = _stated(f"--{name.replace('_', '-')}", options[name], options.get("decimal"))
    found = assessed(**options)
    cells = found.performance.cells
    summary = found.result.summary
    if as_json:
        measures = [
            {"group": cell.group, "measure": name, "value": finite_or_none(value), "mcse": finite_or_none(error)}
            for cell in cells
            for name, (value, error) in cell.measures.items()
        ]
        printed = {
            "format": 1,
            "status": summary["status"],
            "measures": measures,
            "groups": [{"group": cell.group, "rows": cell.rows, "missing": cell.missing} for cell in cells],
            "replicate": found.replicate,
            "cautions": summary["cautions"],
            "claims": summary["claims"],
        }
        print(json.dumps(printed, indent=1))
    else:
        console = Console(highlight=False)
        if not console.is_terminal:
            console.width = 1000
        console.print(plain(tables.plain(found.grid(), len(found.performance.factors))), soft_wrap=True)
        console.print(plain(f"{NOTE} --json and --out have further measures.\n", "dim"), soft_wrap=True)
        # The table has no row for a claim across sizes.
        for claim in summary["claims"]:
            if claim["standing"] == "certified" and claim["check"] not in ("bias", "coverage"):
                console.print(plain(f"{claim['id']}: {claim['headline']}."), soft_wrap=True)
        print_result(console, found.result, found.report, headlines=False)
    return EXIT_STATUS[summary["status"]]
