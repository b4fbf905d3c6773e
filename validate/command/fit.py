"""`esseen fit`: a diffusion fitted to an observed series."""

import argparse
from pathlib import Path

from esseen.command.tables import add_file_arguments, refuse_repeats
from esseen.results.settings import OPTIONS
from esseen.studies.settings import DEFAULT_SEED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    refuse_repeats(parser)
    parser.add_argument("series", type=Path, metavar="SERIES", help="CSV, TSV, xlsx, Parquet or NetCDF")
    parser.add_argument("--column", required=True, metavar="NAME", help="the values")
    model = parser.add_mutually_exclusive_group(required=True)
    model.add_argument("--model", choices=["fgn", "ou", "fou", "cir"])
    model.add_argument("--drift", metavar="FORMULA", help="in x, t and parameters, such as --drift='a - b*x'")
    parser.add_argument("--dt", type=float, help="the time between values (default: 1)")
    parser.add_argument("--time", "--date", metavar="NAME", help="a column of times, or of dates, which count in years")
    parser.add_argument(
        "--validate", action="store_true", help="simulate at the fitted values to measure bias and coverage"
    )
    parser.add_argument("--seed", default=DEFAULT_SEED, **OPTIONS["seed"])
    add_file_arguments(parser)
    parser.set_defaults(command=_fit)


def _fit(options: argparse.Namespace) -> int:
    from esseen.command.fitted import fit

    return fit(options)
