"""Builds a result from its parts, and decides its status. Nothing here reads the clock or the disk."""

import math
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from esseen.baselines import ledger
from esseen.options import RunOptions
from esseen.reports.reading import plot_key
from esseen.results.gathering.entries import Entry, Trouble
from esseen.results.provenance import Circumstances
from esseen.results.records import (
    FORMAT,
    ClaimRecord,
    Command,
    FigureData,
    Front,
    Problem,
    Section,
    SourceLine,
    Status,
    StoredTable,
    Summary,
    Theorem,
)
from esseen.stats.figure import Figure

ERROR_BUDGET = 1e-3
_TEST_STATES = ("deselected", "unfinished", "claimed", "stopped", "rerun", "under_way")


@dataclass(frozen=True)
class Result:
    """What a run or a script found. Files hold the summary, figures and plots; the rest is for the terminal alone."""

    summary: Summary
    figures: Mapping[str, FigureData]
    plots: Mapping[str, FigureData]
    messages: Mapping[str, Sequence[str]]
    troubles: Sequence[Trouble]


@dataclass(frozen=True)
class Exhibit:
    """Tables and plots that claim nothing, such as those of a fit. A report gives them a section."""

    title: str
    lead: str = ""
    tables: Sequence[StoredTable] = ()
    plots: Mapping[str, Figure] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class AgainstBaseline:
    """How the studies of a run stand to its baseline.

    Attributes:
        account: The key `baseline` of the summary, but for whether the file is written.
        has_studies: Some study met the baseline, or should have.
        is_unsettled: Some study is not guarded as the file says, and needs a decision.
        is_pinning: The file is to be written if the run passes.
    """

    account: Mapping[str, Any]
    has_studies: bool
    is_unsettled: bool
    is_pinning: bool

    @classmethod
    def of(cls, kept: ledger.Ledger, partial: bool, is_pinning: bool) -> Self:
        account = kept.account(partial)
        return cls(account, bool(kept.studies or kept.absent()), kept.is_unsettled(account), is_pinning)

    @classmethod
    def none(cls) -> Self:
        """The standing of a result that has no baseline."""
        return cls.of(ledger.Ledger(RunOptions(), Path()), partial=False, is_pinning=False)


@dataclass(frozen=True, kw_only=True)
class RunOfTests:
    """The parts of a result that only a run of tests has. The defaults are what a script's summary holds instead.

    Attributes:
        tests: The names of the tests, by what became of them.
        seconds: The time of each test that made a claim.
    """

    seed: int | None = None
    profile: str = RunOptions.profile
    command: Command | None = None
    partial: bool = False
    resumed: bool = False
    troubles: Sequence[Trouble] = ()
    tests: Mapping[str, list[str]] = field(default_factory=dict)
    seconds: Mapping[str, float] = field(default_factory=dict)
    places: Mapping[str, SourceLine] = field(default_factory=dict)
    theorems: Sequence[Theorem] = ()
    baseline: AgainstBaseline = field(default_factory=AgainstBaseline.none)


def front_of(title: str = "", author: str = "", signoff: Sequence[str] = (), scope: str = "") -> Front:
    """The author's words on the cover, with none on suites, modules or tests."""
    return Front(title=title, author=author, signoff=list(signoff), scope=scope, suites={}, modules={}, tests={})


def build_result(
    circumstances: Circumstances,
    entries: Iterable[Entry] = (),
    *,
    front: Front | None = None,
    tables: Sequence[StoredTable] = (),
    exhibits: Sequence[Exhibit] = (),
    cautions: Iterable[str] = (),
    run: RunOfTests | None = None,
) -> Result:
    """The result of these claims, whose ids must differ. `cautions` follow those that the claims and the run give."""
    run = run or RunOfTests()
    by_id = {entry["claim"]["id"]: entry for entry in entries}
    claims = [by_id[key]["claim"] for key in sorted(by_id)]
    troubles = sorted(run.troubles, key=lambda each: (each["test"], each["message"]))
    problems = [_as_stored(each) for each in troubles if each["kind"] != "skipped"]
    skipped = [each for each in troubles if each["kind"] == "skipped"]
    twins = _twins(claims)
    alpha = _alpha(claims)

    status = _status(claims, problems, run)
    is_pinned = (status == "pass" and run.baseline.has_studies) if run.baseline.is_pinning else None
    baseline = {**run.baseline.account, "pinned": is_pinned}
    # A study that cannot be pinned does not keep the others from the file.
    if status == "pass" and baseline["unpinned"]:
        status = "inconclusive"

    tests = {state: run.tests.get(state, []) for state in _TEST_STATES}
    all_cautions = [
        *_cautions_on_tests(run, tests, skipped),
        *_cautions_on_claims(claims, twins, alpha["total"]),
        *ledger.cautions(baseline),
        *cautions,
    ]
    summary: Summary = {
        "format": FORMAT,
        "generator": "esseen",
        "seed": run.seed,
        "profile": run.profile,
        "status": status,
        "partial": run.partial,
        "resumed": run.resumed,
        "counts": dict(Counter(claim["standing"] for claim in claims)),
        "alpha": alpha,
        "claims": claims,
        "twins": twins,
        "problems": problems,
        "skipped": [{"test": each["test"], "reason": each["message"]} for each in skipped],
        "tests": tests,
        "baseline": baseline,
        "command": run.command,
        "provenance": circumstances.provenance,
        "versions": circumstances.versions,
        "tables": list(tables),
        "timings": {
            "started": circumstances.started,
            "seconds": circumstances.seconds,
            "tests": dict(sorted(run.seconds.items())),
        },
        "cautions": all_cautions,
        "front": front or front_of(),
        "places": dict(run.places),
        "theorems": list(run.theorems),
        "sections": [_section(exhibit) for exhibit in exhibits],
    }
    figures = {key: entry["figure"] for key, entry in by_id.items() if entry["figure"]}
    messages = {key: entry["messages"] for key, entry in by_id.items()}
    return Result(summary, figures, _plots(exhibits), messages, troubles)


def _status(claims: Sequence[ClaimRecord], problems: Sequence[Problem], run: RunOfTests) -> Status:
    standings = {claim["standing"] for claim in claims}
    kinds = {problem["kind"] for problem in problems}
    if "failed" in standings or kinds - {"usage"}:
        return "fail"
    if kinds:
        return "usage"
    if "inconclusive" in standings or run.partial or run.baseline.is_unsettled:
        return "inconclusive"
    # Tests are run for their claims, while a script may have only tables to show.
    if run.command and not (claims or run.baseline.has_studies):
        return "usage"
    return "pass"


def _alpha(claims: Sequence[ClaimRecord]) -> dict[str, float]:
    total = math.fsum(claim["alpha"] for claim in claims)
    asymptotic = math.fsum(claim["alpha_asymptotic"] for claim in claims)
    return {"total": total, "exact": total - asymptotic, "asymptotic": asymptotic, "budget": ERROR_BUDGET}


def _as_stored(trouble: Trouble) -> Problem:
    """The trouble without the words that are for the terminal alone."""
    problem: Problem = {"kind": trouble["kind"], "test": trouble["test"], "message": trouble["message"]}
    if "rerun" in trouble:
        problem["rerun"] = trouble["rerun"]
    return problem


def _section(exhibit: Exhibit) -> Section:
    return {
        "title": exhibit.title,
        "lead": exhibit.lead,
        "settings": dict(exhibit.settings),
        "tables": list(exhibit.tables),
        "plots": list(exhibit.plots),
    }


def _plots(exhibits: Sequence[Exhibit]) -> dict[str, FigureData]:
    return {
        plot_key(section, number): figure.to_json()
        for section, exhibit in enumerate(exhibits)
        for number, figure in enumerate(exhibit.plots.values())
    }


def _cautions_on_tests(run: RunOfTests, tests: Mapping[str, list[str]], skipped: Sized) -> Iterator[str]:
    if not run.command:
        return
    if run.partial:
        yield "The run is partial: it stopped before all tests had run. --resume continues it."
    if tests["under_way"]:
        yield f"Under way when it stopped: {', '.join(tests['under_way'])}."
    if run.resumed:
        yield "The run was resumed: its tests could read back the replicates that they had saved."
    if run.command["filters"]:
        yield f"The tests were selected with {shlex.join(run.command['filters'])}."
    named = [each for each in run.command["targets"] if "::" in each]
    if named:
        yield f"Of their files, only these tests were run: {shlex.join(named)}."
    counted: dict[str, Sized] = {
        "Deselected tests, which certify nothing": tests["deselected"],
        "Skipped tests, which certify nothing": skipped,
        "Tests that stopped at a claim, so that any later claims of theirs were not made": tests["stopped"],
        "Tests that were run again, whose claims count as their worst try": tests["rerun"],
    }
    yield from (f"{what}: {len(which)}." for what, which in counted.items() if which)


def _cautions_on_claims(claims: Sequence[ClaimRecord], twins: Mapping[str, str | None], alpha: float) -> Iterator[str]:
    lonely = sum(twin is None for twin in twins.values())
    if lonely:
        yield f"Negative controls with no passing twin (same check and tolerance), which show little: {lonely}."
    if alpha > ERROR_BUDGET * (1 + 1e-9):
        yield f"The alphas add up to more than the budget of {ERROR_BUDGET:g}. Lower alpha=."
    yield from dict.fromkeys(
        caution for claim in claims if claim["standing"] != "control" for caution in claim["cautions"]
    )


def _twins(claims: Sequence[ClaimRecord]) -> dict[str, str | None]:
    """For each negative control, a passing claim with the same check and tolerance, which shows that it could pass."""
    passing: dict[tuple[str, str, float], list[ClaimRecord]] = {}
    for claim in claims:
        if claim["standing"] == "certified":
            asked = claim["tolerance"] if claim["asked"] is None else claim["asked"]
            passing.setdefault((claim["suite"], claim["check"], asked), []).append(claim)

    def twin(control: ClaimRecord) -> str | None:
        def remoteness(other: ClaimRecord) -> tuple[bool, bool, int]:
            apart = abs(other["position"][1] - control["position"][1])
            return other["test"] != control["test"], other["study"] != control["study"], apart

        candidates = passing.get((control["suite"], control["check"], control["tolerance"]))
        return min(candidates, key=remoteness)["id"] if candidates else None

    return {claim["id"]: twin(claim) for claim in claims if claim["expected"] == "fail" and not claim["known"]}
