"""The plugin's half where the tests run: it names their studies and sends their findings to the controller."""

import contextlib
import json
import time
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from esseen.plugin.broken_tests import attach_trouble
from esseen.plugin.describing import Describer
from esseen.plugin.naming import scope_of_fixture, scope_of_test
from esseen.plugin.start import Start
from esseen.plugin.state import Scope
from esseen.results.gathering.events import Event
from esseen.results.resuming.checkpoint import Checkpoint

if TYPE_CHECKING:
    from esseen.plugin.baseline import BaselineHooks


class Worker:
    def __init__(
        self, start: Start, checkpoint: Checkpoint, baseline: "BaselineHooks | None", outbox: list[Event]
    ) -> None:
        self.project = start.project
        self.state = start.recorder
        self.checkpoint = checkpoint
        self.baseline = baseline
        self.outbox = outbox
        """Events wait here for the next report that is logged, since plugins that rerun tests hold some back."""
        self._pin_statuses: dict[str, dict[str, Any]] = {}
        self._parameters: dict[str, dict[str, str]] = {}
        self._tries = 0
        self._describer = Describer(start.project, start.config.invocation_params.dir, by_pytest=start.log is None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self.checkpoint.test_started = time.monotonic()
        self._tries = 0
        with self._inside(scope_of_test(self.project, item)):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        """Each try at a test numbers its studies from 1, so that a rerun repeats their streams."""
        self._tries += 1
        self.state.scope().ordinals.clear()
        # The studies of a try that was skipped or broke halfway must not pass for those of the next.
        if self.state.studies:
            self.state.studies[:] = [(study, scope) for study, scope in self.state.studies if scope.shared]
        return (yield)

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
        attach_trouble(report, call and call.excinfo, self.project)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """Studies are held to their pins even after a failed assert, which is just when the comparison helps most."""
        try:
            yield
        except AssertionError:
            self._hold_to_baseline(item)
            raise
        self._hold_to_baseline(item)

    def _hold_to_baseline(self, item: pytest.Item) -> None:
        state = self.state
        if not (self.baseline and state.studies):
            return
        for study, scope in list(state.studies):
            if self.baseline.waits_for_another_test(scope, item):
                continue
            state.studies.remove((study, scope))
            if study.hung:
                continue
            by_profile = any(each.asked_for_profile for each in (scope, state.scope(), state.top_level(item.path)))
            # The study's own scope, so that the claim is the same whichever test comes to make it.
            with self._inside(scope):
                self._pin_statuses[study.name] = self.baseline.hold(study, scope, item, by_profile).to_json()

    # Outermost, so that neither skip nor xfail can hide a false finding.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        attach_trouble(report, call.excinfo, self.project, self._describer.selection(item) if report.failed else None)
        false = [made.finding for made in self.state.findings if not made.finding.as_expected]
        # An assert that stopped on a finding is no broken test.
        stopped = call.excinfo and call.excinfo.errisinstance(AssertionError) and self.state.asserted
        if false and (not report.failed or stopped):
            report.outcome = "failed"
            report.longrepr = "\n".join(map(repr, false))
            report.__dict__.pop("wasxfail", None)
            report.__dict__["esseen_trouble"] = None
        elif false:
            report.sections.append(("esseen findings", "\n".join(map(repr, false))))
        if stopped:
            self.outbox.append({"event": "stopped", "names": [item.nodeid]})
        self._send_findings(item, report.duration)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.outbox:
            report.__dict__["esseen_events"] = json.dumps(self.outbox)
            self.outbox.clear()

    def _send_findings(self, item: pytest.Item, seconds: float) -> None:
        findings = self.state.findings
        is_rerun = self._tries > 1
        if self._pin_statuses or findings:
            self.outbox.append({"event": "claimed", "names": [item.nodeid]})
        if self._pin_statuses:
            self.outbox.append({"event": "studies", "studies": self._pin_statuses})
        if findings:
            entries = [self._describer.entry(item, made) for made in findings]
            self.outbox += self._describer.modules(item, findings)
            self.outbox.append(
                {"event": "repeated claims" if is_rerun else "claims", "claims": entries, "seconds": seconds}
            )
            if is_rerun:
                self.outbox.append({"event": "rerun", "names": [item.nodeid]})
        self._pin_statuses = {}
        findings.clear()
        self.state.asserted.clear()

    @contextlib.contextmanager
    def _inside(self, scope: Scope) -> Iterator[None]:
        self.state.scopes.append(scope)
        try:
            yield
        finally:
            self.state.scopes.pop()
