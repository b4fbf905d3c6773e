"""The types of what a run stores. docs/running.md says what each key holds."""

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
