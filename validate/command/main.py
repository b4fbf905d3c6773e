"""Reads the command line. Each command imports what it needs only when it runs, so that --help answers at once."""

import argparse
import importlib.metadata
import sys
from collections.abc import Sequence
from pathlib import Path

from esseen.command import price
from esseen.errors import is_bad_input
from esseen.runs import settings

BAD_INPUT, INTERRUPTED = 2, 130
_STATUSES = """\
exit status:
  0  every claim is as expected
  1  a claim failed or a test broke
  2  bad usage or input, or no claim was made
  3  nothing failed, but something is inconclusive"""


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return int(options.command(options))
    except KeyboardInterrupt:
        return INTERRUPTED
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
    run.add_argument("targets", nargs="*", metavar="SUITE or PATH", help="default: all built-in suites")
    for name, details in settings.OPTIONS.items():
        run.add_argument(f"--{name}", **details)
    run.add_argument("--workers", type=_workers, metavar="N", help="processes (default: one for each core, up to 16)")
    run.add_argument("-k", dest="keyword", metavar="EXPRESSION", help="run only the tests that match, as in pytest")
    run.set_defaults(command=_run)

    report = commands.add_parser("report", help="rebuild a run's report from its evidence.nc")
    report.add_argument("folder", nargs="?", type=Path, default=settings.DEFAULT_FOLDER, metavar="DIR")
    report.set_defaults(command=_report)

    pricing = commands.add_parser("price", help="bound the price of an American or Bermudan option")
    price.add_arguments(pricing)
    pricing.add_argument("--seed", **settings.OPTIONS["seed"])
    pricing.set_defaults(command=price.price)
    return parser


def _workers(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 1024):
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to 1024, not {text!r}")
    return int(text)


def _run(options: argparse.Namespace) -> int:
    from esseen.command.run import run

    return run(options)


def _report(options: argparse.Namespace) -> int:
    from esseen.runs.folder import EVIDENCE, rebuild_report

    folder = options.folder.parent if options.folder.name == EVIDENCE else options.folder
    print(f"Report: {rebuild_report(folder)}")
    return 0
