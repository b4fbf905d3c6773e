"""`esseen price`: bounds on the price of an American or Bermudan option."""

import argparse
import dataclasses
import json
import re
import sys
from pathlib import Path
from typing import Any

from esseen.command.options import refuse_repeats

_EACH = "one number, or one for each asset, separated by commas"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    refuse_repeats(parser)
    # Before Python 3.14, argparse takes -0.01,0.02 for the name of an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    add = parser.add_argument
    add("--model", help="black-scholes (default) or bachelier")
    add(
        "--payoff",
        required=True,
        help="put, call, geometric-put, geometric-call, arithmetic-put, arithmetic-call, max-call, or a formula in the "
        "prices such as 'max(x1 - x2 - strike, 0)'",
    )
    add("--assets", type=int, help="default: as many as the lists, the matrix or the formula have")
    add("--spot", type=_numbers, required=True, help=_EACH)
    add("--strike", type=float)
    add("--rate", type=float, help="yearly and continuous, such as 0.05 (default: 0)")
    add("--dividend", type=_numbers, help=f"the yield: {_EACH} (default: 0)")
    add(
        "--volatility",
        type=_numbers,
        required=True,
        help=f"yearly, such as 0.2, or under bachelier in units of the price: {_EACH}",
    )
    add(
        "--correlation",
        type=_number_or_file,
        metavar="NUMBER or FILE",
        help="between every two assets (default: 0), or a text file or spreadsheet with the matrix",
    )
    add("--weights", type=_numbers, help="of a basket, separated by commas, with sum 1 (default: equal)")
    add("--maturity", type=float, help="in years (default: the last of a list of dates)")
    add(
        "--dates",
        type=_dates,
        help="how many evenly spaced exercise dates (default: 50), or their times in years, separated by commas",
    )
    add("--method", help="sgdct, lsm, galerkin or printed (default: whichever of the first two suits the option)")
    add("--basis", help="for lsm: payoff, linear, quadratic, polynomial or ranked, or several joined by +")
    add("--steps", type=int, help="of training; for lsm and printed, the paths to fit on")
    add("--paths", type=int, help="fresh paths for the lower bound; more narrow the bracket")
    add("--out", type=Path, metavar="DIR", help="write a report there")
    add("--json", dest="as_json", action="store_true", help="print JSON alone")


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"give numbers separated by commas, not {text!r}") from None


def _dates(text: str) -> int | list[float]:
    return int(text) if text.isdecimal() else _numbers(text)


def _number_or_file(text: str) -> float | Path:
    try:
        return float(text)
    except ValueError:
        return Path(text)


def price(payoff: str, seed: int, as_json: bool, out: Path | None = None, **terms: Any) -> int:
    from rich.console import Console
    from rich.progress import Progress

    from esseen.kernels import american

    if isinstance(terms.get("correlation"), Path):
        from esseen.files.matrices import read_correlations

        terms["correlation"] = read_correlations(terms["correlation"])
    effort = {name: terms.pop(name, None) for name in ("method", "paths", "steps", "basis")}
    option = american.Option(payoff, **terms)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=as_json or not console.is_terminal) as bar:
        task = bar.add_task("starting")

        def show(stage: str, share: float) -> None:
            bar.update(task, description=stage, completed=99.9 * share)

        result = american.price(option, rng=seed, progress=show, **effort)
    print(json.dumps(dataclasses.asdict(result) | {"seed": seed}, indent=1) if as_json else result)
    if out:
        from esseen.reporting import report

        page = report(
            dataclasses.replace(result, settings=result.settings | {"seed": str(seed)}), out, title="Option price"
        )
        print(f"Report: {page}", file=sys.stderr if as_json else sys.stdout)
    return 0
