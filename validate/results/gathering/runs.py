"""Assembles the events of a run into its result, and decides its status."""

import datetime
import math
import os
import re
import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from pathlib import Path

from esseen.baselines import ledger
from esseen.errors import duplicate_name
from esseen.options import RunOptions
from esseen.paths import relative
from esseen.results.gathering.events import Entry, Event, Module, Trouble, trouble, without_folder
from esseen.results.gathering.rerunning import rerun_command
from esseen.results.outputs.theorems import contents, theorems_of
from esseen.results.provenance import provenance, versions
from esseen.results.records import FORMAT, ClaimRecord, Command, FigureData, Front, Problem, SourceLine, Status, Summary
from esseen.stats.budget import PlannedClaim

ERROR_BUDGET = 1e-3


@dataclass(frozen=True)
class Result:
    """A run that has ended. Its files hold the summary, figures and plots; the rest is for the terminal alone."""

    summary: Summary
    figures: Mapping[str, FigureData]
    messages: Mapping[str, Sequence[str]]
    troubles: Sequence[Trouble]
    plots: Mapping[str, FigureData] = field(default_factory=dict)


class Run:
    def __init__(self, options: RunOptions, started: float, folder: Path = Path()) -> None:
        """`folder` is the one in which the run was started."""
        self.options, self.started = options, started
        self.provenance = provenance(options.out)
        self.ledger = ledger.Ledger(options, folder)
        self.entries: dict[str, Entry] = {}
        self.planned: list[tuple[PlannedClaim, float]] = []
        self.troubles: list[Trouble] = []
        self.names: defaultdict[str, set[str]] = defaultdict(set)
        self.interrupted = self.resumed = False
        self._seconds: dict[str, float] = {}
        self._origins: dict[str, str] = {}
        self._modules: list[Module] = []

    @property
    def claims(self) -> list[ClaimRecord]:
        return [self.entries[key]["claim"] for key in sorted(self.entries)]

    @property
    def problems(self) -> list[Trouble]:
        return [each for each in self.troubles if each["kind"] != "skipped"]

    def add(self, event: Event) -> None:
        match event["event"]:
            case "studies":
                self.ledger.add(event["studies"])
            case "plan":
                self.planned.append((event["claim"], event["seconds"]))
            case "module":
                self._modules.append(event)
            case "due":
                self.ledger.due.update(event["names"])
            case "trouble":
                if event not in self.troubles:
                    self.troubles.append(event)
            case "claims" | "repeated claims":
                for entry in event["claims"]:
                    self._add_claim(entry, is_rerun=event["event"] != "claims")
                test = event["claims"][-1]["claim"]["test"]
                self._seconds[test] = round(self._seconds.get(test, 0.0) + event["seconds"], 3)
            case "started":
                self.names["started"].update(event["names"])
                self.names["finished"].difference_update(event["names"])
            case "collected" | "deselected" | "finished" | "claimed" | "stopped" | "rerun" | "filters":
                self.names[event["event"]].update(event["names"])

    def _add_claim(self, entry: Entry, is_rerun: bool) -> None:
        """Reruns, and workers that share a fixture, report a claim again. Anything else under its name is a clash."""
        claim, origin = entry["claim"], entry["origin"]
        study, key = claim["study"], claim["id"]
        if origin and self._origins.setdefault(study, origin) != origin:
            words = duplicate_name(study, self._origins[study], origin)
            self.add(trouble("usage", claim["test"], f"Two studies are named {study!r}.", words))
        elif self.entries.get(key, entry)["claim"] != claim and not is_rerun:
            message = f"Two different claims have the id {key!r}. Give each its own label=."
            self.add(trouble("usage", claim["test"], message))
        # Of two claims with one id, one that went wrong must not be hidden by one that went well.
        if key not in self.entries or not claim["as_expected"]:
            self.entries[key] = entry

    def result(self) -> Result:
        claims, options, tests = self.claims, self.options, self._tests()
        partial = self.interrupted or bool(tests["unfinished"])
        for message in () if partial or self.problems else list(self.ledger.unmet_accepts()):
            self.add(trouble("usage", "--accept", message))
        self.troubles.sort(key=lambda each: (each["test"], each["message"]))
        total = math.fsum(claim["alpha"] for claim in claims)
        asymptotic = math.fsum(claim["alpha_asymptotic"] for claim in claims)
        baseline, has_studies = self.ledger.account(partial), bool(self.ledger.studies or self.ledger.absent())
        status = _status(claims, self.problems, partial or self.ledger.is_unsettled(baseline), has_studies)
        baseline["pinned"] = (status == "pass" and has_studies) if options.pin else None
        if status == "pass" and baseline["unpinned"]:
            status = "inconclusive"
        built_in = [claim for claim in claims if (made := self.entries[claim["id"]]["context"]) and made["built_in"]]
        imported = sorted(each for module in self._modules for each in module["versions"].items())
        summary: Summary = {
            "format": FORMAT,
            "generator": "esseen",
            "seed": options.seed,
            "profile": options.profile,
            "status": status,
            "partial": partial,
            "resumed": self.resumed,
            "counts": dict(Counter(claim["standing"] for claim in claims)),
            "alpha": {"total": total, "exact": total - asymptotic, "asymptotic": asymptotic, "budget": ERROR_BUDGET},
            "claims": claims,
            "twins": _twins(claims),
            "problems": [self._as_stored(each) for each in self.problems],
            "skipped": [{"test": s["test"], "reason": s["message"]} for s in self.troubles if s["kind"] == "skipped"],
            "tests": tests,
            "baseline": baseline,
            "command": self._command(),
            "provenance": self.provenance,
            "versions": dict(imported) | versions(),
            "tables": [],
            "timings": {
                "started": datetime.datetime.fromtimestamp(self.started, datetime.UTC).isoformat(timespec="seconds"),
                "seconds": round(time.time() - self.started, 3),
                "tests": dict(sorted(self._seconds.items())),
            },
            "cautions": [],
            "front": self._front({claim["suite"] for claim in built_in}),
            "places": dict(self._places()),
            "theorems": theorems_of(built_in) if built_in else [],
            "sections": [],
        }
        summary["cautions"] += [*_cautions_on_tests(summary), *_cautions_on_claims(summary)]
        figures = {key: entry["figure"] for key, entry in self.entries.items() if entry["figure"]}
        return Result(summary, figures, {key: entry["messages"] for key, entry in self.entries.items()}, self.troubles)

    def _front(self, built_in: set[str]) -> Front:
        modules: dict[str, dict[str, str]] = {}
        for module in sorted(self._modules, key=lambda each: (each["suite"], each["stem"])):
            if module["about"]:
                modules.setdefault(module["suite"], {})[module["stem"]] = module["about"]
        about = {(each["claim"]["test"], made["about"]) for each in self.entries.values() if (made := each["context"])}
        return {
            "title": self.options.title,
            "author": self.options.author,
            "signoff": list(self.options.signoff),
            "scope": "",
            "suites": {suite: contents()["suites"].get(suite, "") for suite in sorted(built_in)},
            "modules": modules,
            "tests": {test: words for test, words in sorted(about) if words},
        }

    def _places(self) -> Iterator[tuple[str, SourceLine]]:
        for key in sorted(self.entries):
            if context := self.entries[key]["context"]:
                place: SourceLine = {"file": context["file"], "line": context["line"]}
                if not self.entries[key]["claim"]["as_expected"]:
                    place["rerun"] = rerun_command(context["selection"], self.options)
                yield key, place

    def _as_stored(self, trouble: Trouble) -> Problem:
        problem: Problem = {"kind": trouble["kind"], "test": trouble["test"], "message": trouble["message"]}
        if "selection" in trouble:
            problem["rerun"] = rerun_command(trouble["selection"], self.options)
        return problem

    def _tests(self) -> dict[str, list[str]]:
        """The tests by what became of them. Those that are only listed lose their parameters, which may be anything."""
        names = self.names
        listed = {"deselected": names["deselected"], "unfinished": names["collected"] - names["finished"]}
        found = {state: [re.sub(r"\[.*", "[...]", test) for test in tests] for state, tests in listed.items()}
        found |= {state: list(names[state]) for state in ("claimed", "stopped", "rerun")}
        found["under_way"] = list(names["started"] - names["finished"])
        return {state: sorted(map(without_folder, tests)) for state, tests in found.items()}

    def _command(self) -> Command:
        options = self.options
        compared = options.pin if self.ledger.baselines.written else options.baseline
        targets = [relative(each) if os.path.isabs(each) else each for each in options.targets]
        return replace(options, targets=targets, baseline=compared, filters=sorted(self.names["filters"])).to_json()


def _status(claims: Sequence[ClaimRecord], problems: Sequence[Trouble], partial: bool, has_studies: bool) -> Status:
    standings, kinds = {claim["standing"] for claim in claims}, {problem["kind"] for problem in problems}
    if "failed" in standings or kinds - {"usage"}:
        return "fail"
    if kinds or not (claims or partial or has_studies):
        return "usage"
    return "inconclusive" if partial or "inconclusive" in standings else "pass"


def _cautions_on_tests(summary: Summary) -> Iterator[str]:
    tests, filters = summary["tests"], summary["command"] and summary["command"]["filters"]
    if summary["partial"]:
        yield "The run is partial: it stopped before all tests had run. --resume continues it."
    if tests["under_way"]:
        yield f"Under way when it stopped: {', '.join(tests['under_way'])}."
    if summary["resumed"]:
        yield "The run was resumed: its tests could read back the replicates that they had saved."
    if filters:
        yield f"The tests were selected with {shlex.join(filters)}."
    if named := [each for each in (summary["command"]["targets"] if summary["command"] else []) if "::" in each]:
        yield f"Of their files, only these tests were run: {shlex.join(named)}."
    counted: dict[str, Sized] = {
        "Deselected tests, which certify nothing": tests["deselected"],
        "Skipped tests, which certify nothing": summary["skipped"],
        "Tests that stopped at a claim, so that any later claims of theirs were not made": tests["stopped"],
        "Tests that were run again, whose claims count as their worst try": tests["rerun"],
    }
    yield from (f"{what}: {len(which)}." for what, which in counted.items() if which)


def _cautions_on_claims(summary: Summary) -> Iterator[str]:
    if lonely := sum(twin is None for twin in summary["twins"].values()):
        yield f"Negative controls with no passing twin (same check and tolerance), which show little: {lonely}."
    if summary["alpha"]["total"] > ERROR_BUDGET * (1 + 1e-9):
        yield f"The alphas add up to more than the budget of {ERROR_BUDGET:g}. Lower alpha=."
    yield from dict.fromkeys(
        caution for claim in summary["claims"] if claim["standing"] != "control" for caution in claim["cautions"]
    )
    yield from ledger.cautions(summary["baseline"])


def _twins(claims: Sequence[ClaimRecord]) -> dict[str, str | None]:
    """For each negative control, a passing claim with the same check and tolerance, which shows that it could pass."""
    passing: dict[tuple[str, float], list[ClaimRecord]] = {}
    for claim in claims:
        if claim["standing"] == "certified":
            asked = claim["tolerance"] if claim["asked"] is None else claim["asked"]
            passing.setdefault((claim["check"], asked), []).append(claim)

    def twin(control: ClaimRecord) -> str | None:
        def remoteness(other: ClaimRecord) -> tuple[bool, bool, int]:
            apart = abs(other["position"][1] - control["position"][1])
            return other["test"] != control["test"], other["study"] != control["study"], apart

        candidates = [
            c for c in passing.get((control["check"], control["tolerance"]), []) if c["suite"] == control["suite"]
        ]
        return min(candidates, key=remoteness)["id"] if candidates else None

    return {claim["id"]: twin(claim) for claim in claims if claim["expected"] == "fail" and not claim["known"]}
