"""Reads the command line. Each command imports what it needs only when it runs, so that --help answers at once."""

import argparse
import importlib.metadata
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from esseen.command import assess, fit, price
from esseen.command.options import BAD_INPUT, INTERRUPTED, PIPE_CLOSED
from esseen.errors import is_bad_input
from esseen.options import OPTIONS, RunOptions, Targets, Use, options_for, read_seconds, spelling
from esseen.studies.settings import DEFAULT_SEED

_STATUSES = """\
exit status:
  0  every claim is as expected
  1  a claim failed or a test broke
  2  bad usage or input, or no claim was made
  3  nothing failed, but something is inconclusive, or the studies are not those of the baseline"""


def main(arguments: Sequence[str] | None = None) -> int:
    # What was not given is not passed on, so each default stands once: in the function that does the work.
    parsed = vars(_parser().parse_args(arguments))
    options = {name: value for name, value in parsed.items() if value is not None and not name.startswith("_")}
    # A label that the terminal cannot show must not cost the result.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = int(parsed["_command"](**options))
        print(end="", flush=True)
        return status
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would flush again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        print(f"esseen: This needs the package {package}. Install it with: pip install {package}", file=sys.stderr)
        return BAD_INPUT
    except ValueError as error:
        if not is_bad_input(error):
            raise
        print(f"esseen: {error}", file=sys.stderr)
        return BAD_INPUT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="esseen",
        description="Decide, with a known error rate, whether an estimator or sampler does what is claimed of it.",
    )
    parser.add_argument("--version", action="version", version=f"esseen {importlib.metadata.version('esseen')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser(
        "run",
        help="run built-in suites or your own test files, and write the report",
        description="Run built-in suites or your own test files, and write the report.",
        epilog=_STATUSES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    _add_run_options(run, Use.RUN)
    run.set_defaults(_command=_run)

    plan = commands.add_parser(
        "plan", help="time the claims of some tests, and find the --replicates that fits a budget"
    )
    plan.add_argument("--budget", type=read_seconds, metavar="SECONDS", help="the time for the whole run, on one core")
    _add_run_options(plan, Use.RUN | Use.PLAN)
    plan.set_defaults(_command=_plan)

    report = commands.add_parser("report", help="rebuild a run's report from its evidence, or plot several runs")
    report.add_argument("folders", nargs="*", type=Path, metavar="DIR")
    report.add_argument("--out", type=Path, metavar="DIR", help="where history.html goes (default: the last DIR)")
    report.set_defaults(_command=_report)

    verify = commands.add_parser("verify", help="check a run's files against its certificate")
    verify.add_argument("folder", type=Path, metavar="DIR")
    verify.add_argument("--replay", action="store_true", help="also run its tests again, which runs their code")
    verify.set_defaults(_command=_verify)

    assess.add_arguments(commands.add_parser("assess", help="judge a table of simulation results from any program"))
    fit.add_arguments(commands.add_parser("fit", help="fit a diffusion to an observed series"))

    pricing = commands.add_parser("price", help="bound the price of an American or Bermudan option")
    price.add_arguments(pricing)
    pricing.add_argument("--seed", default=DEFAULT_SEED, **OPTIONS["seed"].parsing())
    pricing.set_defaults(_command=price.price)
    return parser


def _add_run_options(parser: argparse.ArgumentParser, use: Use) -> None:
    for name, option in options_for(use).items():
        if isinstance(option, Targets):
            parser.add_argument(name, **option.parsing())
        else:
            flags = option.flags or [f"--{spelling(name)}"]
            parser.add_argument(*flags, dest=name, **option.parsing())


def _run(**given: Any) -> int:
    from esseen.command.run import run

    return run(RunOptions.of(given, Path.cwd()))


def _plan(budget: float | None = None, **given: Any) -> int:
    from esseen.command.plan import plan

    return plan(RunOptions.of(given, Path.cwd()), budget)


def _report(folders: list[Path], out: Path | None = None) -> int:
    from esseen.results.outputs.folder import EVIDENCE
    from esseen.results.outputs.publishing import rebuild_report, write_history

    folders = [path.parent if path.name == EVIDENCE else path for path in folders]
    folders = folders or [RunOptions.of({}, Path.cwd()).out]
    if len(folders) == 1 and not out:
        print(f"Report: {rebuild_report(folders[0])}")
    else:
        print(f"History: {write_history(folders, out or folders[-1])}")
    return 0


def _verify(folder: Path, replay: bool) -> int:
    from esseen.command.verify import verify

    return verify(folder, replay)
