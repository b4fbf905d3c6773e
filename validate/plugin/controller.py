"""The plugin's half in pytest's main process: it turns reports from all workers into the events of one run."""

import io
import json
import time
from collections.abc import Sequence
from typing import Any

import pytest

from esseen.errors import FullDisk, UsageError
from esseen.options import DEFAULT_FOLDER, RunOptions
from esseen.plugin.previous_run import claimed_tests, is_outdated
from esseen.reports.words import conclusion, reservations
from esseen.results.gathering.events import Event, EventLog, trouble, without_folder
from esseen.results.outputs.folder import put_back, set_aside
from esseen.results.resuming.checkpoint import Checkpoint


class Controller:
    """Passes events to `esseen run` through `log`. Under plain pytest it keeps them, and publishes the run itself."""

    def __init__(
        self, config: pytest.Config, options: RunOptions, log: EventLog | None, checkpoint: Checkpoint
    ) -> None:
        self.config = config
        self.options = options
        self.checkpoint = checkpoint
        self.events: list[Event] = []
        self.emit = log.write if log else self.events.append
        self._publishes = log is None
        self._started = time.time()
        self._closing_text = ""
        self._has_collected = False
        self._interrupted = False
        self._may_set_aside = self._publishes and not config.option.collectonly
        self._has_set_aside = False
        self._failed: set[str] = set()
        self._last_line = ""
        # A test may change the working folder.
        self._out = config.invocation_params.dir / options.out
        self._needs_report = bool(options.pin or config.option.esseen_out or options.out != DEFAULT_FOLDER)
        option = config.option
        if not log and (option.esseen_out or option.esseen_baseline or option.esseen_scheduler or options.pin):
            from esseen.results.outputs.publishing import prepare_tests

            prepare_tests(options, self._needs_report)
        self.emit({"event": "filters", "names": list(options.filters)})

    def pytest_sessionstart(self) -> None:
        if self.config.option.esseen_out or self.options.pin:
            self._set_earlier_run_aside()

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest raises subclasses for its own stops, as after errors in collection.
        self._interrupted = excinfo.type is KeyboardInterrupt

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.pytest_xdist_node_collection_finished([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._has_collected = True
        self.emit({"event": "collected", "names": list(ids)})
        claimed = claimed_tests(self._out) if self._may_set_aside else set()
        if claimed and not claimed.isdisjoint(map(without_folder, ids)):
            self._set_earlier_run_aside()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._pass_on(getattr(node, "workeroutput", {}).get("esseen_events"))
        if error and not self._has_collected:
            self.emit(trouble("crash", "collection", "A worker process died while it imported the test files."))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note_trouble(report)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.emit({"event": "started", "names": [nodeid]})

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        try:
            message = getattr(report, "esseen_full_disk", None)
            if message:
                raise FullDisk(message)
            self._pass_on(getattr(report, "esseen_events", None))
            self._note_trouble(report)
            if report.when == "teardown" or _worker_died(report):
                self.emit({"event": "finished", "names": [report.nodeid]})
        except FullDisk as full:
            pytest.exit(str(full), FullDisk.PYTEST_STATUS)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._publishes or session.exitstatus == FullDisk.PYTEST_STATUS:
            return
        if self._has_news():
            has_passed = session.exitstatus == pytest.ExitCode.OK
            if not self._publish(details=has_passed) and has_passed:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
            return
        if self._has_set_aside and session.exitstatus != pytest.ExitCode.INTERNAL_ERROR:
            put_back(self._out)
        if self.checkpoint.folder.exists():
            self.checkpoint.close(complete=False)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._closing_text:
            terminalreporter.section("esseen")
            terminalreporter.line(self._closing_text)

    def pytest_unconfigure(self) -> None:
        """pytest's own last line counts a known bug and a widened pass as passed tests, so ours follows it."""
        reporter = self.config.pluginmanager.get_plugin("terminalreporter")
        if reporter and self._last_line:
            reporter.write_line(f"esseen: {self._last_line}", yellow=True)

    def _set_earlier_run_aside(self) -> None:
        """Call it as soon as this run is known to bear on the folder. Most pytest runs do not."""
        if self._may_set_aside:
            self._may_set_aside = False
            self._has_set_aside = set_aside(self._out)

    def _has_news(self) -> bool:
        kinds = {event["event"] for event in self.events}
        option = self.config.option
        if self.options.accept or kinds & {"claimed", "due"}:
            return True
        if option.esseen_out:
            return self._interrupted or "trouble" in kinds
        return not option.collectonly and is_outdated(self.options.out, self.events, self._interrupted)

    def _publish(self, details: bool) -> bool:
        """Write the run's files, and tell whether all is well. Only a run with news pays for these imports."""
        from rich.console import Console

        from esseen.results.gathering.runs import Run
        from esseen.results.outputs.console import print_result
        from esseen.results.outputs.publishing import conclude_tests, settle_tests

        text = io.StringIO()
        result = None
        report = None
        refusal = ""
        try:
            run = Run(self.options, self._started, self.config.invocation_params.dir)
            run.interrupted = self._interrupted
            run.resumed = self.checkpoint.resumed
            for event in self.events:
                run.add(event)
            result = settle_tests(run)
            report = conclude_tests(run, result, self.checkpoint)
            if self._has_set_aside and not report:
                put_back(self._out)
        except UsageError as error:
            refusal = f"No report was written. {error}"
        is_complete = not (refusal and self._needs_report)
        if result and is_complete:
            print_result(Console(file=text, width=100, color_system=None), result, report, details)
            if reservations(result.summary["claims"]):
                self._last_line = conclusion(result.summary)
        self._closing_text = (text.getvalue() + refusal).rstrip()
        return bool(result and is_complete and result.summary["status"] == "pass")

    def _pass_on(self, sent: str | None) -> None:
        for event in json.loads(sent or "[]"):
            if event["event"] == "claimed":
                self._set_earlier_run_aside()
            self.emit(event)

    def _note_trouble(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        """A try that is to be run again has neither failed nor been skipped."""
        if not (report.failed or report.skipped):
            return
        test = without_folder(report.nodeid)
        if hasattr(report, "esseen_trouble"):
            self._pass_on(report.esseen_trouble)
        elif _worker_died(report):
            self.emit(trouble("crash", test, "The worker process died while it ran this test."))
        elif report.skipped:
            self.emit(trouble("skipped", test, "expected to fail"))
        # pytest fails a test once more if a subtest of it has failed.
        elif report.nodeid not in self._failed:
            self.emit(trouble("broken", test, "pytest reported a failure.", detail=report.longreprtext))
        if report.failed:
            self._failed.add(report.nodeid)


def _worker_died(report: pytest.TestReport | pytest.CollectReport) -> bool:
    """xdist makes up this report, and cannot know the phase."""
    return str(report.when) == "???"
