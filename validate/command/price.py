"""`esseen price`: bounds on the price of an American or Bermudan option."""

import argparse
import dataclasses
import json

from esseen.command.tables import refuse_repeats

_OPTION = (
    "spot",
    "strike",
    "volatility",
    "maturity",
    "rate",
    "dividend",
    "model",
    "assets",
    "correlation",
    "weights",
    "dates",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    refuse_repeats(parser)
    add = parser.add_argument
    add("--model", default="black-scholes", help="black-scholes (default) or bachelier")
    add(
        "--payoff",
        required=True,
        help="put, call, geometric-put, geometric-call, arithmetic-put, arithmetic-call or max-call",
    )
    add("--assets", type=int, default=1, help="default: 1")
    add("--spot", type=_numbers, required=True, help="one price, or one for each asset, separated by commas")
    add("--strike", type=float, required=True)
    add("--rate", type=float, default=0.0, help="yearly and continuous, such as 0.05 (default: 0)")
    add("--dividend", type=float, default=0.0, help="the yield (default: 0)")
    add("--volatility", type=float, required=True, help="yearly, such as 0.2; under bachelier in units of the price")
    add("--correlation", type=float, default=0.0, help="between every two assets (default: 0)")
    add("--weights", type=_numbers, help="of a basket, separated by commas, with sum 1 (default: equal)")
    add("--maturity", type=float, required=True, help="in years")
    add("--dates", type=int, default=50, help="evenly spaced exercise dates, the last at maturity (default: 50)")
    add("--method", default="sgdct", help="sgdct (default), lsm, galerkin or printed")
    add("--basis", help="for lsm: payoff, linear, linear+payoff, quadratic or ranked")
    add("--steps", type=int, help="of training; for lsm and printed, the paths to fit on")
    add("--paths", type=int, help="fresh paths on which the bounds are valued")
    add("--json", action="store_true", help="print JSON alone")


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"give numbers separated by commas, not {text!r}") from None


def price(options: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.progress import Progress

    from esseen.kernels import american

    option = american.Option(options.payoff, **{name: getattr(options, name) for name in _OPTION})
    console, stages = Console(stderr=True, quiet=options.json), set()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting")

        def show(stage: str, share: float) -> None:
            if stage not in stages and not console.is_terminal:
                console.print(f"{stage}...")
            stages.add(stage)
            bar.update(task, description=stage, completed=99.9 * share)

        settings = {name: getattr(options, name) for name in ("paths", "steps", "basis")}
        result = american.price(option, options.method, rng=options.seed, progress=show, **settings)
    print(json.dumps(dataclasses.asdict(result) | {"seed": options.seed}, indent=1) if options.json else result)
    return 0
