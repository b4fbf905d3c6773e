"""What a result is told of each claim, and of each test that went wrong. The plugin loads this, so it stays light."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NotRequired, TypedDict

from esseen.results.records import ClaimRecord, FigureData, Location, Problem

if TYPE_CHECKING:
    from esseen.checks.judging.finding import Finding


class Rerun(TypedDict):
    """The arguments that pick one test on a command line, and whether that command is plain pytest."""

    arguments: list[str]
    by_pytest: bool


class Context(TypedDict):
    """What depends on the test that reports a claim, and so is kept out of the claim.

    `about` is that test's docstring after the first paragraph.
    """

    file: str
    line: int
    selection: Rerun
    built_in: bool
    about: str


class Entry(TypedDict):
    """A claim, with the place that made its study, and the subject's messages, which no file may hold."""

    claim: ClaimRecord
    figure: FigureData | None
    origin: str
    messages: list[str]
    context: Context | None


class Trouble(Problem):
    """Why a test broke or was skipped.

    Files get `message`. Only the terminal gets `words`, which replace it there, and the traceback in `detail`.
    """

    words: str
    detail: str
    selection: NotRequired[Rerun]


def entry_of(finding: "Finding", location: Location, origin: str = "", context: Context | None = None) -> Entry:
    figure = finding.figure_data.to_json() if finding.figure_data else None
    claim: ClaimRecord = {**finding.to_json(), **location}
    return {"claim": claim, "figure": figure, "origin": origin, "messages": list(finding.messages), "context": context}


def entries_by_topic(findings: Sequence[tuple[str, "Finding"]], suite: str = "") -> list[Entry]:
    """The entries of findings that no test made. Each finding comes with the topic under which it is to stand."""
    lines: dict[str, int] = {}
    entries: dict[str, Entry] = {}
    for order, (topic, finding) in enumerate(findings):
        # Outside pytest, two lambdas have one name, and so may their claims.
        while finding.id in entries:
            finding = replace(finding, label=f"{finding.label} ({order + 1})")
        line = lines.setdefault(topic, len(lines))
        location = Location(suite=suite, test=f"cell:{topic}", topic=topic, position=[line, order])
        entries[finding.id] = entry_of(finding, location)
    return list(entries.values())
