"""What a run prints at its end."""

import io
from collections import Counter
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from esseen.runs.gathering import Claim, Summary

_STANDINGS = {"certified": "green", "control": "blue", "inconclusive": "yellow", "failed": "red"}
_HEADINGS = ("certified", "controls", "inconclusive", "failed")
_PROBLEMS = {"usage": "BAD INPUT", "broken": "BROKEN TEST", "crash": "CRASH"}
_CONCLUSIONS = {
    "pass": ("Every claim is as expected.", "green"),
    "fail": ("A claim failed or a test broke.", "red"),
    "usage": ("Some input could not be used.", "red"),
    "inconclusive": ("No finished test failed, but not everything was decided.", "yellow"),
}
# Names and messages come from users' code, and must not steer the terminal.
_CONTROL_CHARACTERS = {
    code: repr(chr(code))[1:-1]
    for code in [*range(32), *range(127, 160), *range(0xD800, 0xE000)]
    if chr(code) not in "\n\t"
}


def plain(text: str, style: str = "") -> Text:
    return Text(text.translate(_CONTROL_CHARACTERS), style)


def print_closing(console: Console, summary: Summary, report: Path | None, details: bool = True) -> None:
    """The table and the report's path, after what went wrong if `details`."""
    lines = [*_unexpected(summary)] if details else []
    shown = summary["problems"] if details else [p for p in summary["problems"] if p["kind"] == "usage"]
    lines += [plain(f"{_PROBLEMS[p['kind']]} {p['test']}: {p['message']}", "red") for p in shown]
    for line in lines:
        console.print(line, soft_wrap=True)
    if summary["claims"]:
        console.print(_table(summary["claims"]))
    for caution in _cautions(summary):
        console.print(plain(caution, "yellow"), soft_wrap=True)
    conclusion, colour = _CONCLUSIONS[summary["status"]]
    if summary["claims"]:
        conclusion += (
            f" Seed {summary['seed']}; the chance of any wrong verdict is at most {summary['alpha']['total']:.2g}."
        )
    console.print(plain(conclusion, f"bold {colour}"), soft_wrap=True)
    if report:
        console.print(plain(f"Report: {report}"), soft_wrap=True)


def closing_text(summary: Summary, report: Path) -> str:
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


def _cautions(summary: Summary) -> list[str]:
    cautions = []
    if summary["partial"]:
        cautions.append("The run is partial: it stopped before all tests had run.")
    if skipped := len(summary["skipped"]):
        cautions.append(f"Skipped tests, which certify nothing: {skipped}.")
    if lonely := sum(twin is None for twin in summary["twins"].values()):
        cautions.append(
            f"Negative controls with no passing twin (same check and tolerance), which show little: {lonely}."
        )
    if summary["alpha"]["total"] > summary["alpha"]["budget"] * (1 + 1e-9):
        cautions.append(f"The alphas add up to more than the budget of {summary['alpha']['budget']:g}. Lower alpha=.")
    return cautions
