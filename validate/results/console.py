"""What a run prints at its end."""

import io
import itertools
from collections import Counter
from pathlib import Path

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from esseen.results import changes, ledger
from esseen.results.gathering import Claim, Summary

_STANDINGS = {"certified": "green", "control": "blue", "inconclusive": "yellow", "failed": "red"}
_HEADINGS = ("certified", "controls", "inconclusive", "failed")
_MOST_HEADLINES = 20
_PROBLEMS = {"usage": "BAD INPUT", "broken": "BROKEN TEST", "crash": "CRASH"}
CONCLUSIONS = {
    "pass": ("Every claim is as expected.", "green"),
    "fail": ("A claim failed or a test broke.", "red"),
    "usage": ("Some input could not be used.", "red"),
    "inconclusive": ("No finished test failed, but not everything was decided.", "yellow"),
}
# Names and messages come from users' code, and must not steer the terminal.
_CONTROL_CHARACTERS = {
    code: repr(chr(code))[1:-1]
    for code in [*range(32), *range(127, 160), *range(0xD800, 0xE000), 0xFFFE, 0xFFFF]
    if chr(code) not in "\n\t"
}


def printable(text: str) -> str:
    return text.translate(_CONTROL_CHARACTERS)


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def print_closing(console: Console, summary: Summary, report: Path | None, details: bool = True) -> None:
    """The table and the report's path, after what went wrong if `details`."""
    certified = [claim for claim in summary["claims"] if claim["standing"] == "certified"]
    lines = [plain(f"{claim['id']}: {claim['headline']}.") for claim in certified if len(certified) <= _MOST_HEADLINES]
    lines += _unexpected(summary) if details else []
    shown = summary["problems"] if details else [p for p in summary["problems"] if p["kind"] == "usage"]
    lines += [plain(f"{_PROBLEMS[p['kind']]} {p['test']}: {p['message']}", "red") for p in shown]
    for line in lines:
        console.print(line, soft_wrap=True)
    if summary["claims"]:
        console.print(_table(summary["claims"]))
    if changed := changes.table(summary, with_passes=False):
        console.print(_changes(changed))
    for caution in summary["cautions"]:
        console.print(plain(caution, "yellow"), soft_wrap=True)
    conclusion, colour = CONCLUSIONS[summary["status"]]
    if summary["claims"]:
        conclusion += " The" if summary["seed"] is None else f" Seed {summary['seed']}; the"
        conclusion += f" chance of any wrong verdict is at most {summary['alpha']['total']:.2g}."
    console.print(plain(conclusion, f"bold {colour}"), soft_wrap=True)
    if summary["baseline"]["pinned"]:
        counts = ", ".join(f"{len(summary['baseline'][key])} {key}" for key in ("added", "accepted", "dropped"))
        console.print(f"The baseline is pinned: {counts}.")
    if report:
        console.print(plain(f"Report: {report}"), soft_wrap=True)


def closing_text(summary: Summary, report: Path | None) -> str:
    """For pytest's own summary, which has shown the failures already."""
    text = io.StringIO()
    print_closing(Console(file=text, width=100, color_system=None), summary, report, details=False)
    return text.getvalue().rstrip()


def _unexpected(summary: Summary) -> list[Text]:
    lines = []
    for claim in summary["claims"]:
        if not claim["as_expected"]:
            expected = "" if claim["expected"] == "pass" else f" (expected {claim['expected']})"
            heading = plain(f"{claim['verdict'].upper()}{expected} {claim['id']}", _STANDINGS[claim["standing"]])
            lines += [heading, *(plain(f"  {text}") for text in [claim["sentence"], *claim["notes"]])]
    return lines


def _table(claims: list[Claim]) -> Table:
    table = Table("suite", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in _HEADINGS:
        table.add_column(heading, justify="right")
    counts = Counter((claim["suite"], claim["standing"]) for claim in claims)
    for suite in sorted({suite for suite, _ in counts}):
        cells = (
            Text(str(n := counts[suite, standing]), colour if n else "dim") for standing, colour in _STANDINGS.items()
        )
        table.add_row(plain(suite), *cells)
    return table


def _changes(rows: list[changes.Row]) -> Group:
    """A table for each study, under its name, which may be too long for a column."""
    parts: list[Text | Table] = []
    for study, of_study in itertools.groupby(rows, lambda row: row.study):
        table = Table(*changes.Row._fields[1:], box=box.SIMPLE_HEAD, pad_edge=False)
        for row in of_study:
            table.add_row(*map(plain, row[1:]))
        parts += [plain(study, "bold"), table]
    return Group(*parts)


def cautions(summary: Summary) -> list[str]:
    found = []
    if summary["partial"]:
        found.append("The run is partial: it stopped before all tests had run. --resume continues it.")
    if skipped := len(summary["skipped"]):
        found.append(f"Skipped tests, which certify nothing: {skipped}.")
    if lonely := sum(twin is None for twin in summary["twins"].values()):
        found.append(f"Negative controls with no passing twin (same check and tolerance), which show little: {lonely}.")
    if summary["alpha"]["total"] > summary["alpha"]["budget"] * (1 + 1e-9):
        found.append(f"The alphas add up to more than the budget of {summary['alpha']['budget']:g}. Lower alpha=.")
    found += dict.fromkeys(caution for claim in summary["claims"] for caution in claim["cautions"])
    found += ledger.cautions(summary["baseline"])
    return found
