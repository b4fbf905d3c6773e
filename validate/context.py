"""What studies and checks need to know of the pytest run around them: seed, profile, names, where findings go.

The plugin imports this in every pytest run, so it uses the standard library alone.
"""

import functools
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from esseen.errors import UsageError

if TYPE_CHECKING:
    from esseen.runs.checkpoint import Checkpoint
    from esseen.studies.study import Study
    from esseen.verdicts.finding import Finding

DEFAULT_SEED = 0
PROFILES = ("quick", "thorough")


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


@dataclass(frozen=True)
class Identity:
    """A study's name, which decides its random streams, and the place that made it, which exposes duplicates."""

    name: str
    scope: str = ""
    origin: str = ""
    uses: Counter[str] = field(default_factory=Counter, compare=False)


@dataclass
class Context:
    """The state of one pytest process."""

    seed: int = DEFAULT_SEED
    profile: str = PROFILES[0]
    time_limit: float | None = None
    workers: int | None = None
    """The cores that a study may use, if not all."""
    idle_cores: Path | None = None
    """Under xdist, the folder in which workers that have finished leave their cores."""
    scheduler: str | None = None
    patching: bool = False
    """The test under way may have changed modules or the environment, in this process alone."""
    checkpoint: "Checkpoint | None" = None
    on_look: Callable[[str, int], None] | None = None
    on_notice: Callable[[str], None] | None = None
    prefix_of_module: Callable[[Path], str] = lambda path: ""
    scopes: list[Scope] = field(default_factory=list)
    findings: list[tuple["Finding", Identity, Scope]] = field(default_factory=list)
    studies: list[tuple["Study", Scope]] | None = None
    """Those that have yet to meet the baseline, if the run has one."""
    asserted_false: bool = False
    _origins: dict[str, str] = field(default_factory=dict)
    _modules: dict[Path, Scope] = field(default_factory=dict)

    def scope(self) -> Scope:
        if inside := _subject_scope.get():
            return inside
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

    def identify(self, name: str | None) -> Identity:
        scope = self.scope()
        default = f"{scope.name}:{scope.next_ordinal('study')}"
        identity = Identity(name or default, scope.name, f"{default} in {scope.path}")
        if _recording.get() and self._origins.setdefault(identity.name, identity.origin) != identity.origin:
            raise UsageError(duplicate_name(identity.name, self._origins[identity.name], identity.origin))
        return identity


def duplicate_name(name: str, first: str, second: str) -> str:
    return (
        f"Two studies are named {name!r} ({first}, and {second}), and would share their random numbers. "
        "Give each its own name=, or share one study through a fixture."
    )


# A stack, because a test can run pytest inside pytest.
contexts: list[Context] = []
_recording = ContextVar("esseen_recording", default=True)
_subject_scope: ContextVar[Scope | None] = ContextVar("esseen_subject_scope", default=None)


def current() -> Context:
    return contexts[-1] if contexts else Context()


def identify(name: str | None, name_outside_pytest: str) -> Identity:
    if name is not None and not (isinstance(name, str) and name):
        raise UsageError(f"name must be some text, not {name!r}.")
    return contexts[-1].identify(name) if contexts else Identity(name or name_outside_pytest)


@contextmanager
def inside_subject(scope: Scope) -> Iterator[None]:
    """Studies that a subject makes count apart, or later names would depend on how many calls ran in this process."""
    token = _subject_scope.set(scope)
    try:
        yield
    finally:
        _subject_scope.reset(token)


def is_inside_subject() -> bool:
    return _subject_scope.get() is not None


def checkpoint() -> "Checkpoint | None":
    """Where a study that is made now may save its replicates. Only recorded studies are sure to differ in name."""
    return current().checkpoint if _recording.get() and not is_inside_subject() else None


def notify(notice: str) -> None:
    if on_notice := current().on_notice:
        on_notice(notice)
    else:
        print(f"esseen: {notice}", file=sys.stderr, flush=True)


def enrol(study: "Study") -> None:
    if contexts and contexts[-1].studies is not None and _recording.get() and not is_inside_subject():
        contexts[-1].studies.append((study, contexts[-1].scope()))


def identify_scope() -> Identity:
    """For a claim that has no study, and goes by the name of its test."""
    name = contexts[-1].scope().name if contexts else "values"
    return Identity(name, name)


def default_label(identity: Identity, check: str) -> str:
    """Counts the uses of a check on a study. A shared study adds the test's name, so selection changes no label."""
    if not contexts:
        identity.uses[check] += 1
        return str(identity.uses[check])
    scope = contexts[-1].scope()
    ordinal = scope.next_ordinal((identity.name, check))
    return str(ordinal) if scope.name == identity.scope else f"{scope.name}:{ordinal}"


def record(finding: "Finding", identity: Identity) -> "Finding":
    if contexts and _recording.get():
        context = contexts[-1]
        if any(finding.id == earlier.id for earlier, _, _ in context.findings):
            raise UsageError(f"Two claims have the id {finding.id!r}. Give each its own label=.")
        context.findings.append((finding, identity, context.scope()))
    return finding


def note_asserted_false(finding: "Finding") -> None:
    """Lets the plugin tell an assert that stopped on a finding from a test that broke for another reason."""
    if contexts and any(finding is recorded for recorded, _, _ in contexts[-1].findings):
        contexts[-1].asserted_false = True


@contextmanager
def unrecorded() -> Iterator[None]:
    """Inside this block findings are only returned: they reach no report and fail no test."""
    token = _recording.set(False)
    try:
        yield
    finally:
        _recording.reset(token)


def profile() -> str:
    """The profile of this run: "quick" or "thorough"."""
    current().scope().asked_for_profile = True
    return current().profile
