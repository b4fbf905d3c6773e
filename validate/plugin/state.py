"""The state of one pytest process: which test is running, and the studies and findings that it has made."""

import contextlib
import faulthandler
import functools
import inspect
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from esseen.errors import UsageError, duplicate_name
from esseen.studies.settings import Identity, Recorder, RunSettings, is_inside_subject

if TYPE_CHECKING:
    from esseen.checks.judging.finding import Finding
    from esseen.studies.study import Study

# Well after the watchdog, which cannot interrupt compiled code.
_SECONDS_TO_GIVE_UP = 30.0
_recording = ContextVar("esseen_recording", default=True)
# While an example of Hypothesis runs, the most that its test has. Otherwise 0.
_examples = ContextVar("esseen_examples", default=0)


@dataclass
class Scope:
    """A test, a fixture or the top level of a module, while it runs. Its name is the same in every invocation.

    Attributes:
        find_prefix: Gives the folder that tells it from a namesake, if it has one. That takes a search of the project.
        shared: Its studies may serve several tests.
    """

    short_name: str
    path: Path
    find_prefix: Callable[[], str] = str
    shared: bool = False
    asked_for_profile: bool = False
    ordinals: Counter[object] = field(default_factory=Counter)

    @functools.cached_property
    def prefix(self) -> str:
        return self.find_prefix()

    @property
    def name(self) -> str:
        return self.prefix + self.short_name

    def next_ordinal(self, kind: object) -> int:
        self.ordinals[kind] += 1
        return self.ordinals[kind]


class Made(NamedTuple):
    """A finding, and where it was made. `line` is in the file of the scope, or 0 if no call came from there."""

    finding: "Finding"
    identity: Identity
    scope: Scope
    line: int


@dataclass
class PytestRecorder(Recorder):
    """Names studies after the test or fixture that makes them, and keeps findings until the test is reported.

    Attributes:
        studies: Those that have yet to be held to the baseline, if the run has one.
        asserted: The false findings of the running test whose truth it has asked for.
        expendable: This is a worker, whose death pytest reports and survives.
    """

    show_notice: Callable[[str], None]
    show_look: Callable[[str, int], None] | None
    send_plan: Callable[[Any, float], None]
    prefix_of_module: Callable[[Path], str]
    studies: list[tuple["Study", Scope]] | None
    expendable: bool
    scopes: list[Scope] = field(default_factory=list)
    findings: list["Made"] = field(default_factory=list)
    asserted: list["Finding"] = field(default_factory=list)
    _origins: dict[str, str] = field(default_factory=dict)
    _modules: dict[Path, Scope] = field(default_factory=dict)

    def scope(self) -> Scope:
        if self.scopes:
            return self.scopes[-1]
        # During collection, the module being run names the study, whichever test file happened to import it first.
        frame = inspect.currentframe()
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        path = Path(frame.f_code.co_filename if frame else "thread")
        # Cached code remembers where it was compiled, even after its project has moved.
        file = Path(frame.f_globals.get("__file__") or path) if frame else path
        return self.top_level(file if file.name == path.name else path)

    def top_level(self, path: Path) -> Scope:
        prefix = functools.partial(self.prefix_of_module, path)
        return self._modules.setdefault(path, Scope(path.stem, path, prefix, shared=True))

    def identify(self, name: str | None, name_of_subject: str) -> Identity:
        scope = self.scope()
        default = f"{scope.name}:{scope.next_ordinal('study')}"
        identity = Identity(name or default, scope.name, f"{default} in {scope.path}")
        if _recording.get() and self._origins.setdefault(identity.name, identity.origin) != identity.origin:
            raise UsageError(duplicate_name(identity.name, self._origins[identity.name], identity.origin))
        return identity

    def identify_test(self) -> Identity:
        return Identity(self.scope().name, self.scope().name)

    def label(self, identity: Identity, check: str) -> str:
        """Counts the uses of a check on a study. A shared study adds the test's name, so selection changes no label."""
        scope = self.scope()
        ordinal = scope.next_ordinal((identity.name, check))
        return str(ordinal) if scope.name == identity.scope else f"{scope.name}:{ordinal}"

    def for_subject(self, name: str) -> Recorder:
        """Studies that a subject makes count apart, or later names would depend on how many calls ran here."""
        scope = Scope(f"{name}:inside", self.scope().path)
        return replace(self, scopes=[scope], studies=None, show_look=None, expendable=False)

    @contextlib.contextmanager
    def checking(self, time_limit: float) -> Iterator[None]:
        """A worker ends itself if a check is stuck far beyond its time limit, so that the test is named."""
        with contextlib.ExitStack() as stack:
            if self.expendable and math.isfinite(time_limit) and sys.__stderr__:
                faulthandler.dump_traceback_later(2 * time_limit + _SECONDS_TO_GIVE_UP, file=sys.__stderr__, exit=True)
                stack.callback(faulthandler.cancel_dump_traceback_later)
            yield

    @contextlib.contextmanager
    def example(self, most: int) -> Iterator[Callable[[], list[Made]]]:
        """Surrounds one of at `most` so many examples of a test. It gives their findings, which are not kept here."""
        ordinals = self.scope().ordinals.copy()
        earlier = len(self.findings)
        token = _examples.set(most)
        try:
            yield lambda: self.findings[earlier:]
        finally:
            _examples.reset(token)
            self.scope().ordinals = ordinals
            del self.findings[earlier:]

    def examples(self) -> int:
        is_own = _recording.get() and not is_inside_subject()
        return max(_examples.get(), 1) if is_own else 1

    def notify(self, notice: str) -> None:
        self.show_notice(notice)

    def on_study(self, study: "Study") -> None:
        if self.studies is not None and _recording.get() and not _examples.get():
            self.studies += [(each, self.scope()) for each in study.pinnable()]

    def on_look(self, claim: str, replicates: int) -> None:
        if self.show_look:
            self.show_look(claim, replicates)

    def on_finding(self, finding: "Finding", identity: Identity) -> None:
        if _recording.get():
            if any(finding.id == earlier.finding.id for earlier in self.findings):
                raise UsageError(f"Two claims have the id {finding.id!r}. Give each its own label=.")
            scope = self.scope()
            frame = inspect.currentframe()
            while frame and frame.f_globals.get("__file__") != str(scope.path):
                frame = frame.f_back
            self.findings.append(Made(finding, identity, scope, frame.f_lineno if frame else 0))

    def on_false_assert(self, finding: "Finding") -> None:
        if any(finding is made.finding for made in self.findings):
            self.asserted.append(finding)

    def on_plan(self, claim: Any, seconds: float) -> None:
        self.send_plan(claim, seconds)

    def on_profile_asked(self) -> None:
        self.scope().asked_for_profile = True


def settings_now(settings: RunSettings) -> RunSettings:
    """Only recorded studies outside `@given` are sure to differ in name, so only they may save their replicates."""
    return settings if _recording.get() and not _examples.get() else replace(settings, journal=None)


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Inside this block findings are only returned: they reach no report and fail no test."""
    token = _recording.set(False)
    try:
        yield
    finally:
        _recording.reset(token)
