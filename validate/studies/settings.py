"""What a study needs to know of the run around it. The plugin loads this, so it uses the standard library alone."""

import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from esseen.errors import UsageError

DEFAULT_SEED = 0
PROFILES = ("quick", "thorough")


@dataclass(frozen=True)
class Identity:
    """A study's name, which decides its random streams, and the place that made it, which exposes duplicates."""

    name: str
    scope: str = ""
    origin: str = ""
    uses: Counter[str] = field(default_factory=Counter, compare=False)


class Recorder:
    """Names studies and claims, and hears what becomes of them. This one, for a script, keeps nothing."""

    def identify(self, name: str | None, name_of_subject: str) -> Identity:
        return Identity(name or name_of_subject)

    def identify_test(self) -> Identity:
        """The identity of a claim that has no study."""
        return Identity("values", "values")

    def label(self, identity: Identity, check: str) -> str:
        """The default label of the next claim of this check."""
        identity.uses[check] += 1
        return str(identity.uses[check])

    def for_subject(self, name: str) -> "Recorder":
        """The recorder of what the subject of this study makes and claims by itself."""
        return self

    def checking(self, time_limit: float) -> contextlib.AbstractContextManager[object]:
        """Surrounds the work of one check."""
        return contextlib.nullcontext()

    def examples(self) -> int:
        """How many examples share the alpha of a claim that is made now. Under `@given` there are many."""
        return 1

    def notify(self, notice: str) -> None:
        print(f"esseen: {notice}", file=sys.stderr, flush=True)

    def on_study(self, study: Any) -> None: ...

    def on_look(self, claim: str, replicates: int) -> None: ...

    def on_finding(self, finding: Any, identity: Identity) -> None: ...

    def on_false_assert(self, finding: Any) -> None:
        """Hears that a finding which is not as expected was asked for its truth, as `assert` does."""

    def on_plan(self, claim: Any, seconds: float) -> None: ...

    def on_profile_asked(self) -> None: ...


class _Unheard(Recorder):
    """Keeps nothing even under pytest, where a plain `Recorder` gives way to that of the running test."""


class JournalFolder(Protocol):
    """Where the replicates of a test are saved, for a run that resumes it."""

    @property
    def resumed(self) -> bool: ...

    @property
    def test_started(self) -> float: ...

    def replicates(self, name: Path) -> Path: ...

    def save(self, name: Path, content: bytes) -> None: ...

    def discard(self, name: Path) -> None: ...


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The settings that all studies of a run share. Under pytest the plugin supplies them.

    Attributes:
        time_limit: Seconds for each check that has no limit of its own.
        replicates: A fixed effort for each claim that is expected to pass, and has none of its own.
        reuse: The checks of a study share its replicates. It is the user's word that no subject changes between them.
        parallel: True draws Python subjects in other processes, and an executor draws them there.
        scheduler: The address of a Dask cluster to draw on.
        cores: The most that one study may use. By default all.
        neighbours: The processes that run tests side by side, and so share the cores.
        plan: Checks only time their subjects, for `esseen plan`.
    """

    seed: int = DEFAULT_SEED
    profile: str = PROFILES[0]
    time_limit: float | None = None
    replicates: int | None = None
    reuse: bool = False
    parallel: bool | Executor = False
    scheduler: str | None = None
    cores: int | None = None
    neighbours: int = 1
    plan: bool = False
    journal: JournalFolder | None = None
    recorder: Recorder = field(default_factory=Recorder)

    def unheard(self) -> "RunSettings":
        """These settings for a study that esseen makes for itself. The run neither records nor saves it."""
        return replace(self, recorder=_Unheard(), journal=None)

    def for_subject(self, name: str) -> "RunSettings":
        """The settings for any study that is made inside the subject of the study of this name."""
        recorder = self.recorder.for_subject(name)
        return RunSettings(
            seed=self.seed,
            profile=self.profile,
            time_limit=self.time_limit,
            reuse=self.reuse,
            cores=1,
            recorder=recorder,
        )


_supplier: Callable[[], RunSettings] | None = None
_of_subject: ContextVar[RunSettings | None] = ContextVar("esseen_subject_settings", default=None)


def supplied() -> RunSettings | None:
    """The default for a study that is made now, if the plugin or a subject's own study supplies one."""
    return _of_subject.get() or (_supplier() if _supplier else None)


def default_settings() -> RunSettings:
    return supplied() or RunSettings()


def stated_run(run: RunSettings | None, parallel: object) -> RunSettings | None:
    """The settings that the user gave to a study or an experiment, if any, once they and `parallel` are checked."""
    if not isinstance(parallel, bool | Executor | None):
        raise UsageError(f"parallel must be True, False or an executor, not {parallel!r}. --workers sets the cores.")
    if not isinstance(run, RunSettings | None):
        raise UsageError(f"run must be an esseen.RunSettings, not {run!r}.")
    if run and type(run.recorder) is Recorder:
        # Settings of its own must not keep a study's findings from the test that makes it.
        return replace(run, recorder=default_settings().recorder)
    return run


def name_of_function(function: object) -> str:
    """The name that a script's study takes from its subject."""
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__qualname__", type(function).__qualname__))


@contextlib.contextmanager
def supplying(supplier: Callable[[], RunSettings] | None) -> Iterator[None]:
    global _supplier
    outer = _supplier
    _supplier = supplier
    try:
        yield
    finally:
        _supplier = outer


@contextlib.contextmanager
def inside_subject(settings: RunSettings) -> Iterator[None]:
    token = _of_subject.set(settings)
    try:
        yield
    finally:
        _of_subject.reset(token)


def is_inside_subject() -> bool:
    return _of_subject.get() is not None


def profile() -> str:
    """The profile of this run: "quick" or "thorough"."""
    settings = default_settings()
    settings.recorder.on_profile_asked()
    return settings.profile
