"""Gathers events into one run, and decides its status."""

import datetime
import math
import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from esseen.errors import duplicate_name
from esseen.results.events import Event
from esseen.results.ledger import Ledger
from esseen.results.provenance import provenance, versions
from esseen.results.settings import Settings

FORMAT = 1
"""The version of summary.json and evidence.nc, and of the derivation of random streams."""

ERROR_BUDGET = 1e-3

Claim = dict[str, Any]
Summary = dict[str, Any]


class Run:
    def __init__(self, settings: Settings, started: float, folder: Path = Path()) -> None:
        """`folder` is the one in which the run was started."""
        self.settings, self.started = settings, started
        self.provenance = provenance(settings.out)
        self.ledger = Ledger(settings, folder)
        self.claims: dict[str, Claim] = {}
        self.figures: dict[str, Mapping[str, Any]] = {}
        self.problems: list[Event] = []
        self.skipped: list[dict[str, str]] = []
        self.collected = self.finished = 0
        self.interrupted = False
        self._seconds: dict[str, float] = {}
        self._origins: dict[str, str] = {}

    def add(self, event: Event) -> None:
        match event["event"]:
            case "collected":
                self.collected += event["count"]
            case "finished":
                self.finished += event["count"]
            case "studies":
                self.ledger.add(event["studies"])
            case "due":
                self.ledger.due.update(event["studies"])
            case "skipped":
                self.skipped.append({"test": event["test"], "reason": event["reason"]})
            case "problem":
                self.add_problem(event["kind"], event["test"], event["message"], event["detail"])
            case "claims":
                for entry in event["claims"]:
                    self._add_claim(entry["claim"], entry["figure"], entry["origin"])
                test = event["claims"][-1]["claim"]["test"]
                self._seconds[test] = round(self._seconds.get(test, 0.0) + event["seconds"], 3)

    def add_problem(self, kind: str, test: str, message: str, detail: str = "") -> None:
        problem = {"kind": kind, "test": test, "message": message, "detail": detail}
        if problem not in self.problems:
            self.problems.append(problem)

    def _add_claim(self, claim: Claim, figure: Mapping[str, Any] | None, origin: str) -> None:
        """Workers that share a fixture each report its claims. Anything else under a known name is a clash."""
        study, key = claim["study"], claim["id"]
        clash = ""
        if origin and self._origins.setdefault(study, origin) != origin:
            clash = duplicate_name(study, self._origins[study], origin)
        elif self.claims.get(key, claim) != claim:
            clash = f"Two different claims have the id {key!r}. Give each its own label=."
        if clash:
            self.add_problem("usage", claim["test"], clash)
        # Of two claims with one id, one that went wrong must not be hidden by one that went well.
        if key not in self.claims or not claim["as_expected"]:
            self.claims[key] = claim
            self.figures.pop(key, None)
            if figure:
                self.figures[key] = figure

    def summary(self) -> Summary:
        claims = [self.claims[key] for key in sorted(self.claims)]
        partial = self.interrupted or self.finished < self.collected
        for message in () if partial or self.problems else list(self.ledger.unmet_accepts()):
            self.add_problem("usage", "--accept", message)
        problems = sorted(self.problems, key=lambda problem: (problem["test"], problem["message"]))
        total, asymptotic = (math.fsum(claim[key] for claim in claims) for key in ("alpha", "alpha_asymptotic"))
        settings, baseline = self.settings, self.ledger.account(partial)
        has_studies = bool(self.ledger.studies or self.ledger.absent())
        status = _status(claims, problems, partial or self.ledger.is_unsettled(baseline), has_studies)
        baseline["pinned"] = (status == "pass" and has_studies) if settings.pin else None
        # Relative, so that a report does not give away the paths of the machine.
        targets = [os.path.relpath(each) if os.path.isabs(each) else each for each in settings.targets]
        command = {"targets": targets, "keyword": settings.keyword, "time_limit": settings.time_limit}
        compared = settings.pin if self.ledger.baselines.written else settings.baseline
        return {
            "format": FORMAT,
            "generator": "esseen",
            "seed": settings.seed,
            "profile": settings.profile,
            "status": status,
            "partial": partial,
            "counts": dict(Counter(claim["standing"] for claim in claims)),
            "alpha": {"total": total, "exact": total - asymptotic, "asymptotic": asymptotic, "budget": ERROR_BUDGET},
            "claims": claims,
            "twins": _twins(claims),
            "problems": [{key: problem[key] for key in ("kind", "test", "message")} for problem in problems],
            "skipped": sorted(self.skipped, key=lambda skip: skip["test"]),
            "baseline": baseline,
            "command": command | {"baseline": compared and os.path.relpath(compared)},
            "provenance": self.provenance,
            "versions": versions(),
            "tables": [],
            "timings": {
                "started": datetime.datetime.fromtimestamp(self.started, datetime.UTC).isoformat(timespec="seconds"),
                "seconds": round(time.time() - self.started, 3),
                "tests": dict(sorted(self._seconds.items())),
            },
        }


def _status(claims: Sequence[Claim], problems: Sequence[Event], partial: bool, has_studies: bool) -> str:
    standings, kinds = {claim["standing"] for claim in claims}, {problem["kind"] for problem in problems}
    if "failed" in standings or kinds - {"usage"}:
        return "fail"
    if kinds or not (claims or partial or has_studies):
        return "usage"
    return "inconclusive" if partial or "inconclusive" in standings else "pass"


def _twins(claims: Sequence[Claim]) -> dict[str, str | None]:
    """For each negative control, a passing claim with the same check and tolerance, which shows that it could pass."""
    passing: dict[tuple[str, float], list[Claim]] = {}
    for claim in claims:
        if claim["standing"] == "certified":
            passing.setdefault((claim["check"], claim["tolerance"]), []).append(claim)

    def twin(control: Claim) -> str | None:
        def remoteness(other: Claim) -> tuple[bool, bool, int]:
            apart = abs(other["position"][1] - control["position"][1])
            return other["test"] != control["test"], other["study"] != control["study"], apart

        candidates = [
            c for c in passing.get((control["check"], control["tolerance"]), []) if c["suite"] == control["suite"]
        ]
        return min(candidates, key=remoteness)["id"] if candidates else None

    return {claim["id"]: twin(claim) for claim in claims if claim["expected"] == "fail"}
