"""The options and exit statuses that commands share."""

import argparse
from pathlib import Path
from typing import Any

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141
EXIT_STATUS = {"pass": 0, "fail": 1, "usage": BAD_INPUT, "inconclusive": 3}


class _Once(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, option: str | None = None
    ) -> None:
        first = vars(namespace).setdefault("_given", {}).setdefault(self.dest, value)
        if first is not value and first != value:
            problem = f"it takes one value, but got {first} and {value}. Run the command once for each."
            raise argparse.ArgumentError(self, problem)
        setattr(namespace, self.dest, value)


def refuse_repeats(parser: argparse.ArgumentParser) -> None:
    """Make each option that is added from now on refuse a second value, where argparse would keep the last."""
    parser.register("action", None, _Once)


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--level", type=float, help="of the intervals (default: 0.95)")
    parser.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, where a file leaves doubt"
    )
    parser.add_argument("--encoding", help="of a text file (default: UTF-8, UTF-16 or Windows-1252, as found)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write a report there")
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON alone")
