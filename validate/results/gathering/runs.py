"""Collects the events of a run of tests, as the parts from which its result is built."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from esseen.baselines import ledger
from esseen.errors import duplicate_name
from esseen.options import RunOptions
from esseen.paths import relative
from esseen.results.gathering.building import AgainstBaseline, Result, RunOfTests, build_result
from esseen.results.gathering.entries import Entry, Trouble
from esseen.results.gathering.events import Event, Module, trouble, without_folder
from esseen.results.gathering.rerunning import rerun_command
from esseen.results.outputs.theorems import contents, theorems_of
from esseen.results.provenance import Circumstances, provenance
from esseen.results.records import ClaimRecord, Command, Front, SourceLine
from esseen.stats.budget import PlannedClaim


class Run:
    """What has been heard so far of a run of tests."""

    def __init__(self, options: RunOptions, started: float, folder: Path = Path()) -> None:
        """`folder` is the one in which the run was started."""
        self.options = options
        self.started = started
        self.provenance = provenance(options.out)
        self.ledger = ledger.Ledger(options, folder)
        self.entries: dict[str, Entry] = {}
        self.planned: list[tuple[PlannedClaim, float]] = []
        self.troubles: list[Trouble] = []
        self.names: defaultdict[str, set[str]] = defaultdict(set)
        self.interrupted = False
        self.resumed = False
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
        claim = entry["claim"]
        origin = entry["origin"]
        study = claim["study"]
        key = claim["id"]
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
        """The result of the events so far. Asking for it changes nothing."""
        tests = self._tests()
        partial = self.interrupted or bool(tests["unfinished"])
        troubles = [self._with_rerun(each) for each in self.troubles]
        if not (partial or self.problems):
            troubles += [trouble("usage", "--accept", message) for message in self.ledger.unmet_accepts()]
        built_in = [claim for claim in self.claims if self._is_built_in(claim)]
        run = RunOfTests(
            seed=self.options.seed,
            profile=self.options.profile,
            command=self._command(),
            partial=partial,
            resumed=self.resumed,
            troubles=troubles,
            tests=tests,
            seconds=self._seconds,
            places=dict(self._places()),
            theorems=theorems_of(built_in) if built_in else [],
            baseline=AgainstBaseline.of(self.ledger, partial, is_pinning=bool(self.options.pin)),
        )
        imported = dict(sorted(each for module in self._modules for each in module["versions"].items()))
        circumstances = Circumstances.of(self.provenance, self.started, imported)
        front = self._front({claim["suite"] for claim in built_in})
        return build_result(circumstances, self.entries.values(), front=front, run=run)

    def _is_built_in(self, claim: ClaimRecord) -> bool:
        context = self.entries[claim["id"]]["context"]
        return bool(context and context["built_in"])

    def _front(self, built_in: set[str]) -> Front:
        modules: dict[str, dict[str, str]] = {}
        for module in sorted(self._modules, key=lambda each: (each["suite"], each["stem"])):
            if module["about"]:
                modules.setdefault(module["suite"], {})[module["stem"]] = module["about"]
        about = {(each["claim"]["test"], each["context"]["about"]) for each in self.entries.values() if each["context"]}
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
            context = self.entries[key]["context"]
            if context:
                place: SourceLine = {"file": context["file"], "line": context["line"]}
                if not self.entries[key]["claim"]["as_expected"]:
                    place["rerun"] = rerun_command(context["selection"], self.options)
                yield key, place

    def _with_rerun(self, trouble: Trouble) -> Trouble:
        """The trouble with the command that runs its test again, if it names a way to select that test."""
        if "selection" not in trouble:
            return trouble
        return {**trouble, "rerun": rerun_command(trouble["selection"], self.options)}

    def _tests(self) -> dict[str, list[str]]:
        """The tests by what became of them. Those that are only listed lose their parameters, which may be anything."""
        names = self.names
        listed = {"deselected": names["deselected"], "unfinished": names["collected"] - names["finished"]}
        found = {state: [re.sub(r"\[.*", "[...]", test) for test in tests] for state, tests in listed.items()}
        found |= {state: list(names[state]) for state in ("claimed", "stopped", "rerun")}
        found["under_way"] = list(names["started"] - names["finished"])
        return {state: sorted(map(without_folder, tests)) for state, tests in found.items()}

    def _command(self) -> Command:
        """The options as they turned out: with the baseline that was compared with, and the filters that pytest had."""
        options = self.options
        compared = options.pin if self.ledger.baselines.written else options.baseline
        targets = [relative(each) if os.path.isabs(each) else each for each in options.targets]
        return replace(options, targets=targets, baseline=compared, filters=sorted(self.names["filters"])).to_json()
