"""`esseen fit`: a diffusion fitted to an observed series."""

import argparse
import json
from pathlib import Path
from typing import Any

from esseen.command.options import add_file_arguments, refuse_repeats
from esseen.options import OPTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    refuse_repeats(parser)
    parser.add_argument("data", type=Path, metavar="SERIES", help="text, xlsx, Parquet, NetCDF, Stata or R")
    parser.add_argument("--column", required=True, metavar="NAME", help="the values")
    model = parser.add_mutually_exclusive_group(required=True)
    model.add_argument("--model", choices=["fgn", "ou", "fou", "cir"])
    model.add_argument("--drift", metavar="FORMULA", help="in x, t and parameters, such as --drift='a - b*x'")
    parser.add_argument(
        "--diffusion", metavar="FORMULA", help="beside --drift, such as 'sigma*x^gamma' (default: sigma)"
    )
    parser.add_argument("--dt", type=float, help="the time between values (default: 1)")
    parser.add_argument("--time", "--date", metavar="NAME", help="a column of times, or of dates, which count in years")
    parser.add_argument(
        "--validate", action="store_true", help="simulate at the fitted values to measure bias and coverage"
    )
    parser.add_argument("--seed", **OPTIONS["seed"].parsing())
    add_file_arguments(parser)
    parser.set_defaults(_command=_fit)


def _fit(as_json: bool, **options: Any) -> int:
    from rich.console import Console

    from esseen.fitting import fit

    fitted = fit(**options)
    if as_json:
        print(json.dumps(fitted.figures, indent=1))
    else:
        fitted.show(Console(highlight=False))
    return 0
