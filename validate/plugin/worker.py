"""The plugin's half where the tests run: it names their studies and attaches their findings to reports."""

import contextlib
import functools
import inspect
import json
import os
import sys
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from esseen.errors import FullDisk, is_bad_input
from esseen.plugin.naming import scope_of_fixture, scope_of_test, short_name
from esseen.plugin.project import Project
from esseen.plugin.state import PytestRecorder, Scope
from esseen.results.checkpoint import Checkpoint
from esseen.results.events import EventLog
from esseen.studies.settings import Identity

if TYPE_CHECKING:
    from esseen.checks.judging.finding import Finding
    from esseen.plugin.meeting import Meetings


class Worker:
    def __init__(
        self,
        config: pytest.Config,
        project: Project,
        checkpoint: Checkpoint,
        meetings: "Meetings | None",
        log: EventLog | None,
    ) -> None:
        self.config, self.project, self.checkpoint, self.meetings, self.log = config, project, checkpoint, meetings, log
        prefix, is_worker = functools.partial(project.prefix, words=None), hasattr(config, "workerinput")
        self.state = PytestRecorder(self._notify, self._show_look, prefix, [] if meetings else None, is_worker)
        self._standings: dict[str, dict[str, Any]] = {}
        self._parameters: dict[str, dict[str, str]] = {}
        self._worth_saving = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self.checkpoint.test_started = time.monotonic()
        self._worth_saving = self.log is not None
        try:
            with self._inside(scope_of_test(self.project, item)):
                return (yield)
        finally:
            # The studies of a test that was skipped or broke halfway must not pass for those of the next.
            if self.state.studies:
                self.state.studies[:] = [(study, scope) for study, scope in self.state.studies if scope.shared]

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any], request: Any) -> Generator[None, object, object]:
        parameters = {}
        for dependency in fixturedef.argnames:
            parameters.update(self._parameters.get(dependency, {}))
        if hasattr(request, "param"):
            simple = isinstance(request.param, str | int | float | None)
            parameters[fixturedef.argname] = (
                str(request.param) if simple else f"{fixturedef.argname}{request.param_index}"
            )
        self._parameters[fixturedef.argname] = parameters

        # A test's own name already ends in its parameters.
        suffix = f"[{'-'.join(parameters.values())}]" if parameters and fixturedef.scope != "function" else ""
        with self._inside(scope_of_fixture(self.project, fixturedef, request.node, suffix)):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        call = getattr(report, "call", None)
        if call and call.excinfo and is_bad_input(call.excinfo.value):
            _explain_bad_input(report, call.excinfo)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """Studies meet their baseline even after a failed assert, which is just when the comparison helps most."""
        try:
            yield
        except AssertionError:
            self._meet_baselines(item)
            raise
        self._meet_baselines(item)

    def _meet_baselines(self, item: pytest.Item) -> None:
        state, meetings = self.state, self.meetings
        if not (meetings and state.studies):
            return
        for study, scope in list(state.studies):
            # What a test file made for its own tests waits for one of them, and is left out with them.
            if scope.path != item.path and scope.path in meetings.selection.imported:
                continue
            state.studies.remove((study, scope))
            if not hasattr(study, "source") or study.source.hung:
                continue
            by_profile = any(each.asked_for_profile for each in (scope, state.scope(), state.top_level(item.path)))
            place = meetings.selection.place(scope.path, item, meetings.settings.profile if by_profile else None)
            waiting = {getattr(other, "name", "") for other, _ in state.studies}
            # The study's own scope, so that the claim is the same whichever test comes to make it.
            with self._inside(scope):
                self._standings[study.name] = meetings.meet(study, scope, place, waiting).to_json()

    # Outermost, so that neither skip nor xfail can hide a false finding.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        state, error = self.state, call.excinfo
        if error and report.failed and is_bad_input(error.value):
            _explain_bad_input(report, error)
        self._worth_saving |= bool(self._standings or state.findings)
        if call.when == "teardown" and self._worth_saving:
            try:
                self.checkpoint.note_code()
                report.__dict__["esseen_save_as"] = scope_of_test(self.project, item).name
            except FullDisk as full:
                report.__dict__["esseen_full_disk"] = str(full)
        if self._standings:
            report.__dict__["esseen_studies"], self._standings = json.dumps(self._standings), {}
        if not state.findings:
            return report

        report.__dict__["esseen_claims"] = json.dumps(
            [_claim(self.project, item, *recorded) for recorded in state.findings]
        )
        false = [finding for finding, _, _ in state.findings if not finding.as_expected]
        stopped_on_finding = error and error.errisinstance(AssertionError) and any(each.was_asserted for each in false)
        if false and (not report.failed or stopped_on_finding):
            report.outcome, report.longrepr = "failed", "\n".join(map(repr, false))
            report.__dict__.pop("wasxfail", None)
            report.__dict__["esseen_cause"] = "claim"
        elif false:
            report.sections.append(("esseen findings", "\n".join(map(repr, false))))
        state.findings.clear()
        return report

    @contextlib.contextmanager
    def _inside(self, scope: Scope) -> Iterator[None]:
        self.state.scopes.append(scope)
        try:
            yield
        finally:
            self.state.scopes.pop()

    def _show_look(self, claim: str, replicates: int) -> None:
        if self.log:
            self.log.write({"event": "look", "worker": os.getpid(), "claim": claim, "replicates": replicates})

    def _notify(self, notice: str) -> None:
        if self.log:
            self.log.write({"event": "notice", "text": notice})
            return
        capture = self.config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            print(f"\nesseen: {notice}", file=sys.stderr, flush=True)


def _claim(project: Project, item: pytest.Item, finding: "Finding", identity: Identity, scope: Scope) -> dict[str, Any]:
    # Which test first uses a shared fixture depends on the selection, so its claims take nothing from that test.
    own = (scope.short_name, scope.path) == (short_name(item), item.path)
    topic = (inspect.getdoc(getattr(item, "function", None)) or "") if own and hasattr(item, "function") else ""
    place = {
        "suite": _suite_of(project, scope),
        "test": scope.name,
        "topic": " ".join(topic.partition("\n\n")[0].split()),
        "position": [(item.location[1] or 0) if own else 0, scope.next_ordinal("claim")],
    }
    figure = finding.figure_data.to_json() if finding.figure_data else None
    return {"claim": finding.to_json() | place, "figure": figure, "origin": identity.origin}


def _suite_of(project: Project, scope: Scope) -> str:
    in_suite = project.suites == scope.path.resolve().parent.parent
    return scope.path.parent.name if in_suite else scope.prefix + scope.path.stem


def _explain_bad_input(report: pytest.TestReport | pytest.CollectReport, error: pytest.ExceptionInfo[Any]) -> None:
    """One message and the user's line, in place of a traceback through esseen."""
    test_file = Path(report.fspath).name
    lines = [entry.lineno + 1 for entry in error.traceback if Path(entry.path).name == test_file]
    report.longrepr = f"{test_file}:{lines[-1]}: {error.value}" if lines else str(error.value)
    report.__dict__["esseen_cause"] = "usage"
    if isinstance(error.value, FullDisk):
        report.__dict__["esseen_full_disk"] = str(error.value)
