"""The types of what a run stores."""

from typing import Any, Literal, NotRequired, TypedDict

from esseen.stats.judgement import Judgement

FORMAT = 1
"""The version of summary.json and evidence.nc, and of the derivation of random streams."""

Status = Literal["pass", "fail", "usage", "inconclusive"]
ProblemKind = Literal["usage", "broken", "crash", "skipped"]
FigureData = dict[str, Any]
Command = dict[str, Any]
"""The options that `RunOptions` marks for the summary."""


class Location(TypedDict):
    """Where a claim stands in the report. `position` is its test's line, and its number in that test."""

    suite: str
    test: str
    topic: str
    position: list[int]


class ClaimRecord(Judgement, Location): ...


class Problem(TypedDict):
    kind: ProblemKind
    test: str
    message: str
    rerun: NotRequired[str]


class Skip(TypedDict):
    test: str
    reason: str


class StoredTable(TypedDict):
    """One that has a `target` in place of columns is drawn as a forest plot. The first `labels` columns name a row."""

    title: str
    rows: list[list[str | float | None]]
    columns: NotRequired[list[str]]
    labels: NotRequired[int]
    note: NotRequired[str]
    meanings: NotRequired[dict[str, str]]
    target: NotRequired[float]


class Section(TypedDict):
    """Results that claim nothing. `plots` are the titles of its figures."""

    title: str
    lead: str
    settings: dict[str, str]
    tables: list[StoredTable]
    plots: list[str]


class Front(TypedDict):
    """The author's words. `modules` go by suite and stem, and `tests` by the names that claims give them."""

    title: str
    author: str
    signoff: list[str]
    scope: str
    suites: dict[str, str]
    modules: dict[str, dict[str, str]]
    tests: dict[str, str]


class SourceLine(TypedDict):
    """Where a claim was made, from the run's working folder. One that is not as expected has a command too."""

    file: str
    line: int
    rerun: NotRequired[str]


class Theorem(TypedDict):
    """suites/contents.toml explains the texts. `claims` are ids."""

    subject: str
    name: str
    title: str
    correction: str
    consequence: str
    note: str
    untested: str
    claims: list[str]
    printed_form_refuted: bool


class Summary(TypedDict):
    """The keys of summary.json.

    Attributes:
        format: The version of this file, of evidence.nc, and of the derivation of the random streams.
        status: "pass", "fail", "usage" or "inconclusive".
        partial: Whether tests were left unrun.
        resumed: Whether `--resume` continued an earlier try.
        counts: The claims by `standing`: "certified", "control", "known", "inconclusive" or "failed".
        alpha: Its `total`, the `exact` and `asymptotic` parts, and the `budget`.
        claims: Sorted by `id`. Each has `suite`, `check`, `verdict`, `expected`, `as_expected`, `standing`, `known`,
            `replicates`, `alpha`, `tolerance`, `asked`, `cause`, `limit`, `sentence`, `notes`, `settings` and
            `measures`, which mean what they do in a `Finding`. An infinite limit is null.
        twins: For each negative control, the id of its twin, or null.
        problems: Tests that broke, died or had bad input, with the command to `rerun` one that raised an error.
        skipped: Tests that were skipped. The reason is stored only if the file that skips spells it out.
        tests: Those that `claimed` something, `stopped` at a claim, were `rerun` with claims, were `deselected`, or are
            `unfinished`, and of those `under_way`.
        baseline: Studies by how they stand: `uncompared`, `unpinned`, `excused`, `lacks`, `renamed`, `missing` and of
            those `vanished`. It also has the likely `successors` of pins among new studies; `added`, `accepted` and
            `dropped`, if `pinned`; the `promises` of pins at a fixed effort; and the old and new `figures`.
        command: The options that a replay repeats, among them the `targets`, and `filters` such as `-k` and `-m`.
        seed: With `profile` and `provenance`, it says what ran, at which commit and on what.
        versions: They include the packages that the tests import.
        tables: The measures of `assess`.
        timings: All that depends on the clock.
        cautions: Warnings about the run.
        front: The author's words: `title`, `author`, `signoff`, `scope`, and texts on `suites`, `modules` and `tests`.
        places: For each claim's id, its `file` and `line`. If it is not as expected, also the command to `rerun` it.
        theorems: For the built-in suites, each published result with its correction and the ids of its `claims`.
        sections: The tables of the performance objects, fits and prices of `esseen.report`.
    """

    format: int
    generator: str
    seed: int | None
    profile: str
    status: Status
    partial: bool
    resumed: bool
    counts: dict[str, int]
    alpha: dict[str, float]
    claims: list[ClaimRecord]
    twins: dict[str, str | None]
    problems: list[Problem]
    skipped: list[Skip]
    tests: dict[str, list[str]]
    baseline: dict[str, Any]
    command: Command | None
    provenance: dict[str, Any]
    versions: dict[str, str]
    tables: list[StoredTable]
    timings: dict[str, Any]
    cautions: list[str]
    front: Front
    places: dict[str, SourceLine]
    theorems: list[Theorem]
    sections: list[Section]
