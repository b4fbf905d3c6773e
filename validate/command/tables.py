"""What `assess` and `fit` share: options for reading a file, and printing tables."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console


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
    parser.add_argument("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    parser.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, where a file leaves doubt"
    )
    parser.add_argument("--encoding", default="utf-8-sig", help="of a text file (default: UTF-8)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write a report there")
    parser.add_argument("--json", action="store_true", help="print JSON alone")


def print_table(console: "Console", table: Mapping[str, Any]) -> None:
    from rich import box
    from rich.table import Table

    from esseen.results.console import plain

    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, title=plain(table["title"], "bold"), title_justify="left")
    for name in table["columns"]:
        shown.add_column(plain(name), overflow="fold")
    for row in table["rows"]:
        shown.add_row(
            *(plain(cell if isinstance(cell, str) else "-" if cell is None else f"{cell:.5g}") for cell in row)
        )
    console.print(shown)
    console.print(plain(table["note"], "dim"), soft_wrap=True)
