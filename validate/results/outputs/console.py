"""What a run prints at its end."""

import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from esseen.reports import words
from esseen.results import records
from esseen.results.gathering.building import Result
from esseen.results.outputs import changes

_STANDINGS = {"certified": "green", "control": "blue", "known": "yellow", "inconclusive": "yellow", "failed": "red"}
_HEADINGS = {"control": "controls", "known": "known bugs"}
_MOST_HEADLINES = 20
_PROBLEMS = {"usage": "BAD INPUT", "broken": "BROKEN TEST", "crash": "CRASH", "skipped": "SKIPPED"}
_COLOURS = {"pass": "green", "fail": "red", "usage": "red", "inconclusive": "yellow"}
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


def error_rate(summary: records.Summary) -> str:
    opening = "The" if summary["seed"] is None else f"Seed {summary['seed']}; the"
    return f"{opening} chance of any wrong verdict is at most {summary['alpha']['total']:.2g}."


def print_result(
    console: Console, result: Result, report: Path | None, details: bool = True, headlines: bool = True
) -> None:
    """Print the table of claims and the report's path. Without `details`, pytest has shown what went wrong."""
    summary = result.summary
    certified = [claim for claim in summary["claims"] if headlines and claim["standing"] == "certified"]
    lines = [plain(f"{each['test']}\n{each['detail']}\n") for each in result.troubles if details and each["detail"]]
    lines += [plain(f"{claim['id']}: {claim['headline']}.") for claim in certified if len(certified) <= _MOST_HEADLINES]
    for line in [*lines, *_remarks(result, details)]:
        console.print(line, soft_wrap=True)
    if summary["claims"]:
        console.print(_table(summary["claims"]))
    changed = changes.table(summary, with_passes=False)
    if changed:
        console.print(_changes(changed))
    for caution in summary["cautions"]:
        console.print(plain(caution, "yellow"), soft_wrap=True)
    conclusion = words.conclusion(summary)
    colour = _COLOURS[summary["status"]]
    if summary["status"] == "pass" and words.reservations(summary["claims"]):
        colour = "yellow"
    if summary["claims"]:
        conclusion += f" {error_rate(summary)}"
    console.print(plain(conclusion, f"bold {colour}"), soft_wrap=True)
    if summary["baseline"]["pinned"]:
        counts = ", ".join(f"{len(summary['baseline'][key])} {key}" for key in ("added", "accepted", "dropped"))
        console.print(f"The baseline is pinned: {counts}.")
    if report:
        console.print(plain(f"Report: {report}"), soft_wrap=True)


def print_table(console: Console, table: records.StoredTable) -> None:
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, title=plain(table["title"], "bold"), title_justify="left")
    for name in table["columns"]:
        shown.add_column(plain(name), overflow="fold")
    for row in table["rows"]:
        shown.add_row(
            *(plain(cell if isinstance(cell, str) else "-" if cell is None else f"{cell:.5g}") for cell in row)
        )
    console.print(shown)
    console.print(plain(table["note"], "dim"), soft_wrap=True)


def _remarks(result: Result, details: bool) -> Iterator[Text]:
    """What went wrong, and the messages of other code, which no file holds."""
    said: dict[str, str] = {}
    for claim in result.summary["claims"]:
        messages = result.messages[claim["id"]]
        if claim["standing"] == "known":
            yield plain(f"KNOWN BUG ({claim['known']}) {claim['id']}: {claim['headline']}.", _STANDINGS["known"])
        if claim["as_expected"]:
            said |= {message: claim["study"] for message in messages if message not in said}
        elif details:
            expected = "" if claim["expected"] == "pass" else f" (expected {claim['expected']})"
            if claim["known"]:
                expected = f" (known bug: {claim['known']})"
            yield plain(f"{claim['verdict'].upper()}{expected} {claim['id']}", _STANDINGS[claim["standing"]])
            yield from (plain(f"  {text}") for text in [claim["sentence"], *claim["notes"], *messages])
            if words.outcome(claim) == "mended":
                yield plain(f"  {words.next_step(claim)}")
    yield from (plain(f"{study}: {message}", "dim") for message, study in said.items())
    for each in result.troubles:
        is_skip = each["kind"] == "skipped"
        if each["kind"] == "usage" or (details and (each["words"] != each["message"] or not is_skip)):
            yield plain(f"{_PROBLEMS[each['kind']]} {each['test']}: {each['words']}", "dim" if is_skip else "red")


def _table(claims: list[records.ClaimRecord]) -> Table:
    table = Table("suite", box=box.SIMPLE_HEAD, pad_edge=False)
    colours = dict(_STANDINGS)
    if not any(claim["standing"] == "known" for claim in claims):
        del colours["known"]
    for standing in colours:
        table.add_column(_HEADINGS.get(standing, standing), justify="right")
    counts = Counter((claim["suite"], claim["standing"]) for claim in claims)
    for suite in sorted({suite for suite, _ in counts}):
        cells = (
            Text(str(n := counts[suite, standing]), colour if n else "dim") for standing, colour in colours.items()
        )
        table.add_row(plain(suite), *cells)
    return table


def _changes(rows: list[changes.Row]) -> Group:
    """A table for each study and size. The outcome stands above it, since a fail is not that of every figure."""
    parts: list[Text | Table] = []
    for (study, size, outcome), figures in itertools.groupby(rows, lambda row: (row.study, row.size, row.outcome)):
        table = Table("figure", "old", "new", box=box.SIMPLE_HEAD, pad_edge=False)
        for row in figures:
            table.add_row(*map(plain, (row.figure, row.old, row.new)))
        parts += [plain(f"{study}{f' at size {size}' if size else ''}: {outcome}", "bold"), table]
    return Group(*parts)
