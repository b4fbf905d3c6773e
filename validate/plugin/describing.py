"""What a report tells of a claim beside its finding: its place, its author's words, and what its file imports."""

import inspect
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

import pytest

from esseen.paths import relative
from esseen.plugin.naming import short_name, within_file
from esseen.plugin.project import Project
from esseen.plugin.state import Made, Scope
from esseen.results.gathering.entries import Context, Entry, Rerun, entry_of
from esseen.results.gathering.events import Module
from esseen.results.records import Location


class Describer:
    def __init__(self, project: Project, start: Path, by_pytest: bool) -> None:
        """`start` is the folder in which the run began, and `by_pytest` says that plain pytest began it."""
        self._project = project
        self._start = start
        self._by_pytest = by_pytest
        self._last_sent: Module | None = None

    def entry(self, item: pytest.Item, made: Made) -> Entry:
        scope = made.scope
        # Which test first uses a shared fixture depends on the selection, so its claims take nothing from that test.
        own = (scope.short_name, scope.path) == (short_name(item), item.path)
        words = (inspect.getdoc(item.function) or "") if own and hasattr(item, "function") else ""
        topic, _, about = words.partition("\n\n")
        line = (item.location[1] or 0) if own else 0
        location: Location = {
            "suite": self._suite(scope),
            "test": scope.name,
            "topic": " ".join(topic.split()),
            "position": [line, scope.next_ordinal("claim")],
        }
        built_in = self._is_built_in(scope.path) and self._is_built_in(item.path)
        context: Context = {
            "file": f"esseen/suites/{scope.path.parent.name}/{scope.path.name}" if built_in else self._way(scope.path),
            "line": made.line or line + 1,
            "selection": self.selection(item),
            "built_in": built_in,
            "about": about.strip("\n"),
        }
        return entry_of(made.finding, location, made.identity.origin, context)

    def selection(self, item: pytest.Item) -> Rerun:
        if self._is_built_in(item.path):
            return {"arguments": [item.path.parent.name, "-k", item.name.partition("[")[0]], "by_pytest": False}
        return {"arguments": ["::".join([self._way(item.path), *within_file(item)])], "by_pytest": self._by_pytest}

    def modules(self, item: pytest.Item, findings: Sequence[Made]) -> Iterator[Module]:
        """The test's file, if there is news of it. A later test may import more than the first."""
        from esseen.results.packages import imported_by

        if not isinstance(module := getattr(item, "module", None), ModuleType):
            return
        scope = next((made.scope for made in findings if made.scope.path == item.path), Scope("", item.path))
        conftests = [each for each in item.config.pluginmanager.get_plugins() if _is_conftest_of(each, item.path)]
        event: Module = {
            "event": "module",
            "suite": self._suite(scope),
            "stem": scope.prefix + item.path.stem,
            "about": inspect.cleandoc(module.__doc__ or ""),
            "versions": {name: version for each in [*conftests, module] for name, version in imported_by(each).items()},
        }
        if event != self._last_sent:
            self._last_sent = event
            yield event

    def _is_built_in(self, path: Path) -> bool:
        return self._project.suites == path.resolve().parent.parent

    def _suite(self, scope: Scope) -> str:
        return scope.path.parent.name if self._is_built_in(scope.path) else scope.prefix + scope.path.stem

    def _way(self, path: Path) -> str:
        return Path(relative(path, self._start)).as_posix()


def _is_conftest_of(plugin: object, path: Path) -> bool:
    file = Path(vars(plugin).get("__file__") or "") if isinstance(plugin, ModuleType) else Path()
    return file.name == "conftest.py" and file.parent in path.parents
