"""The plugin's half in pytest's main process: it turns reports from all workers into the events of one run."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from esseen.errors import FullDisk, UsageError
from esseen.results.checkpoint import Checkpoint
from esseen.results.events import Event, EventLog
from esseen.results.settings import Settings


class Controller:
    """Passes events to `esseen run` through `log`. Under plain pytest it keeps them, and publishes the run itself."""

    def __init__(self, config: pytest.Config, settings: Settings, log: EventLog | None, checkpoint: Checkpoint) -> None:
        self.config, self.settings, self.log, self.checkpoint = config, settings, log, checkpoint
        self.started = time.time()
        self.events: list[Event] = []
        self.collected = self.finished = 0
        self.closing_text = ""
        self._session = repr(settings.targets)
        self.earlier = checkpoint.finished_tests(self._session) if checkpoint.resumed else {}
        self._running: dict[str, list[Event]] = {}
        self._unsaved: set[str] = set()
        self._stopped = False
        option = config.option
        if not log and (option.esseen_out or option.esseen_baseline or option.esseen_scheduler or settings.pin):
            from esseen.results.publishing import prepare

            prepare(settings)

    def pytest_sessionstart(self) -> None:
        if self.earlier:
            counts = [{"event": kind, "count": len(self.earlier)} for kind in ("collected", "finished")]
            for event in [*(event for events in self.earlier.values() for event in events), *counts]:
                self._emit(event | {"earlier": True})

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest raises subclasses for its own stops, as after errors in collection.
        self._stopped = excinfo.type is KeyboardInterrupt

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._collected(session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._collected(ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self.expect(json.loads(getattr(node, "workeroutput", {}).get("esseen_due", "[]")))
        if error and not self.collected:
            message = "A worker process died while it imported the test files."
            self._emit({"event": "problem", "kind": "crash", "test": "collection", "message": message, "detail": ""})

    def expect(self, due: list[str]) -> None:
        """Take the names of pinned studies that this run should make."""
        if due:
            self._emit({"event": "due", "studies": due})

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note_trouble(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        try:
            if message := getattr(report, "esseen_full_disk", None):
                raise FullDisk(message)
            self._take(report)
        except FullDisk as full:
            pytest.exit(str(full), FullDisk.PYTEST_STATUS)

    def _take(self, report: pytest.TestReport) -> None:
        test, events = report.nodeid, []
        if claims := getattr(report, "esseen_claims", None):
            events.append({"event": "claims", "claims": json.loads(claims), "seconds": report.duration})
        if studies := getattr(report, "esseen_studies", None):
            events.append({"event": "studies", "studies": json.loads(studies)})
        for event in events:
            self._emit(event)
        self._note_trouble(report)
        self._running.setdefault(test, []).extend(events)
        if not report.passed:
            # It runs again after a resume, so that pytest shows its failure again.
            self._unsaved.add(test)
        if report.when == "teardown" or _worker_died(report):
            events = self._running.pop(test)
            if test not in self._unsaved and (name := getattr(report, "esseen_save_as", None)):
                self.checkpoint.save_test(self._session, test, name, events)
            self.finished += 1
            if self.log:
                self.log.write({"event": "finished", "count": 1})

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        has_news = self.settings.accept or any(event["event"] in ("claims", "studies", "due") for event in self.events)
        if self.earlier and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK
        if self.log or session.exitstatus == FullDisk.PYTEST_STATUS:
            return
        if not (has_news or (self.config.option.esseen_out and (self.events or self._stopped))):
            if self.checkpoint.folder.exists():
                self.checkpoint.close(complete=False)
            return
        # Only a run that made a claim pays for these imports.
        from esseen.results.console import closing_text
        from esseen.results.gathering import Run
        from esseen.results.publishing import publish_run

        counts = [{"event": "collected", "count": self.collected}, {"event": "finished", "count": self.finished}]
        try:
            run = Run(self.settings, self.started, self.config.invocation_params.dir)
            run.interrupted = self._stopped
            for event in [*self.events, *counts]:
                run.add(event)
            summary, report = publish_run(run, self.checkpoint)
            self.closing_text = closing_text(summary, report)
            good = summary["status"] == "pass"
        except UsageError as error:
            self.closing_text, good = f"No report was written. {error}", False
        if not good and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.closing_text:
            terminalreporter.section("esseen")
            terminalreporter.line(self.closing_text)

    def _collected(self, tests: Sequence[Any]) -> None:
        """Every worker collects the same tests."""
        if len(tests) > self.collected:
            if self.log:
                self.log.write({"event": "collected", "count": len(tests) - self.collected})
            self.collected = len(tests)

    def _note_trouble(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if report.passed or getattr(report, "esseen_cause", "") == "claim":
            return
        file, _, rest = report.nodeid.partition("::")
        test = "::".join(filter(None, [Path(file).name, rest])) or "collection"
        if report.skipped:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
            self._emit({"event": "skipped", "test": test, "reason": reason.removeprefix("Skipped: ")})
            return
        # A traceback can show any local value, so only the terminal gets it. The report gets the error's first line.
        kind, detail = getattr(report, "esseen_cause", "broken"), report.longreprtext
        if kind == "usage":
            message, detail = str(report.longrepr), ""
        elif _worker_died(report):
            kind, message, detail = "crash", "The worker process died while it ran this test.", ""
        elif crash := getattr(report.longrepr, "reprcrash", None):
            message = f"{Path(crash.path).name}:{crash.lineno}: {crash.message.partition(chr(10))[0]}"
        else:
            message = detail.strip().rpartition("\n")[2].removeprefix("E").strip()
        self._emit({"event": "problem", "kind": kind, "test": test, "message": message, "detail": detail})

    def _emit(self, event: Event) -> None:
        if self.log:
            self.log.write(event)
        else:
            self.events.append(event)


def _worker_died(report: pytest.TestReport | pytest.CollectReport) -> bool:
    """xdist makes up this report, and cannot know the phase."""
    return str(report.when) == "???"
