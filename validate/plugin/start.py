"""The part of a run that exists before any conftest.py is imported, since one may make studies and read files."""

import contextlib
import functools
import json
import math
import os
import sys
from pathlib import Path
from typing import Any

import pytest

from esseen.backends.reads import noting
from esseen.options import RunOptions, Use, options_for
from esseen.plugin.project import Project
from esseen.plugin.state import PytestRecorder, settings_now
from esseen.results.gathering.events import EventLog
from esseen.results.resuming.checkpoint import Checkpoint
from esseen.studies.settings import RunSettings, supplying

# xdist imports conftest.py before it hands over `workerinput`, so what a study needs comes by the environment.
_FOR_WORKERS = "ESSEEN_XDIST_RUN"


class Start:
    """Supplies the settings of studies. They are worked out when the first is made, or else when pytest is configured.

    Attributes:
        parsed: The arguments that pytest has parsed so far.
        variables: The environment, before the user's code could change it.
    """

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.parsed = config.known_args_namespace
        self._from_controller = json.loads(os.environ.pop(_FOR_WORKERS, "{}"))
        self.variables = dict(os.environ)
        self.journal = _LateJournal()
        stack = contextlib.ExitStack()
        self.reads = stack.enter_context(noting())
        stack.enter_context(supplying(lambda: settings_now(self.settings)))
        config.add_cleanup(stack.close)

    def for_workers(self, count: int) -> dict[str, str]:
        """The variables by which the workers of xdist get this seed, which may have been drawn at random."""
        return {_FOR_WORKERS: json.dumps({"seed": self.options.seed, "workers": count})}

    @functools.cached_property
    def log(self) -> EventLog | None:
        return EventLog(self.parsed.esseen_events) if self.parsed.esseen_events else None

    @functools.cached_property
    def options(self) -> RunOptions:
        """The options of the run, but for the selection of tests, which is known only later."""
        given = {name: getattr(self.parsed, f"esseen_{name}") for name in options_for(Use.PYTEST)}
        if not self.log:
            # Without the command that gathers the plan, unjudged claims would look like passing tests.
            del given["plan"]
        if self._from_controller:
            given["seed"] = self._from_controller["seed"]
        # `esseen run` has read [tool.esseen] already.
        return RunOptions.of(given, None if self.log else self.config.invocation_params.dir)

    @functools.cached_property
    def project(self) -> Project:
        here = self.config.invocation_params.dir
        files = [file for file in (self.options.pin, self.options.baseline) if file]
        folders = [Path(os.path.abspath(here / file)).parent for file in files]
        # Of the baseline's folder and the working folder, the outer one is more likely to hold the whole project.
        return Project([*(folder for folder in folders if folder in here.parents), here, *folders])

    @functools.cached_property
    def recorder(self) -> PytestRecorder:
        return PytestRecorder(
            self._notify,
            self._show_look,
            self._send_plan,
            self.project.prefix,
            studies=[] if self.options.pin or self.options.baseline else None,
            expendable=bool(self._from_controller),
        )

    @functools.cached_property
    def settings(self) -> RunSettings:
        """What each study of this process knows of the run."""
        return RunSettings(
            **self.options.values(Use.STUDIES),
            cores=self.options.workers,
            neighbours=self._from_controller.get("workers", 1),
            journal=None if self.options.plan else self.journal,
            recorder=self.recorder,
        )

    def _show_look(self, claim: str, replicates: int) -> None:
        if self.log:
            self.log.write({"event": "look", "worker": os.getpid(), "text": f"{claim}: {replicates:,} replicates"})

    def _send_plan(self, claim: Any, seconds: float) -> None:
        if self.log:
            self.log.write({"event": "plan", "claim": claim, "seconds": seconds})

    def _notify(self, notice: str) -> None:
        if self.log:
            self.log.write({"event": "notice", "worker": os.getpid(), "text": notice})
            return
        capture = self.config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            print(f"\nesseen: {notice}", file=sys.stderr, flush=True)


class _LateJournal:
    """Stands for the checkpoint, which is chosen once the targets are known. Until then nothing is saved."""

    checkpoint: Checkpoint | None = None

    @property
    def resumed(self) -> bool:
        return bool(self.checkpoint and self.checkpoint.resumed)

    @property
    def test_started(self) -> float:
        return self.checkpoint.test_started if self.checkpoint else math.inf

    def replicates(self, name: Path) -> Path:
        return self.checkpoint.replicates(name) if self.checkpoint else Path(os.devnull)

    def save(self, name: Path, content: bytes) -> None:
        if self.checkpoint:
            self.checkpoint.save(name, content)

    def discard(self, name: Path) -> None:
        if self.checkpoint:
            self.checkpoint.discard(name)
