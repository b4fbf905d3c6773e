"""What pytest has collected, and what its options leave out, for the tests that a baseline names."""

import fnmatch
import functools
import os
from collections.abc import Generator
from pathlib import Path, PurePosixPath

import pytest

from esseen.baselines.pins import Place
from esseen.options import THOROUGH
from esseen.paths import relative
from esseen.plugin.naming import short_name, within_file
from esseen.plugin.project import Project


class CollectedTests:
    """Watches the collection, and is the `Tests` of `esseen.baselines.places`.

    A test that pytest never saw is put to the same options that pytest would apply.
    """

    def __init__(self, config: pytest.Config, project: Project, profile: str) -> None:
        self.config = config
        self.project = project
        self.profile = profile
        self._items: list[pytest.Item] = []
        self._chosen: set[pytest.Item] = set()
        self._ignored: set[Path] = set()
        self.imported: dict[Path, bool] = {}
        """For each test file that pytest opened, whether it could be imported without a skip or an error."""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.File):
            self.imported[collector.path] = report.passed
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, bool | None, bool | None]:
        """Plugins such as testmon leave out whole files this way."""
        is_ignored = yield
        if is_ignored:
            self._ignored.add(collection_path)
        return is_ignored

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._chosen = set(session.items)

    def place(self, made_in: Path, item: pytest.Item, profile: str | None) -> Place:
        markers = tuple(sorted({marker.name for marker in item.iter_markers()}))
        return Place(str(self.project.portable(made_in.absolute())), *self._key(item), markers, profile)

    def _has_collected(self, place: Place) -> bool:
        return (place.test_file, place.test) in self._tests

    def has_chosen(self, place: Place) -> bool:
        return self._tests.get((place.test_file, place.test), False)

    def has_file(self, file: str) -> bool:
        return self._locate(file).exists()

    def is_due(self, name: str, place: Place | None) -> bool:
        if place is None:
            return self._is_due_by_name(name)
        if place.profile not in (None, self.profile):
            return False
        if self._has_collected(place):
            return self.has_chosen(place)
        return self._is_targeted(place.test_file, place.test) and self._passes_filters(place)

    def is_gone(self, place: Place) -> bool:
        path = self._locate(place.test_file)
        if self._has_collected(place) or place.profile not in (None, self.profile):
            return False
        if not path.exists():
            return self.project.is_built_in(path) == self._is_of_suites
        return self.imported.get(path, False) and self._is_targeted(place.test_file) and not self._last_failed

    def _key(self, item: pytest.Item) -> tuple[str, str]:
        return str(self.project.portable(item.path)), "::".join(within_file(item))

    @functools.cached_property
    def _tests(self) -> dict[tuple[str, str], bool]:
        """For the file and the name of each collected test, whether it was chosen."""
        return {self._key(item): item in self._chosen for item in self._items}

    @functools.cached_property
    def _targets(self) -> list[tuple[Path, str]]:
        """Each target as a path and the test within it. A module of --pyargs stands for the files that it led to."""
        named = [argument.partition("::") for argument in self.config.args]
        paths = [(self._absolute(path), test) for path, _, test in named]
        found = [(path, test) for path, test in paths if path.exists()]
        return found or [(path, paths[0][1] if paths else "") for path in self.imported]

    @property
    def _is_of_suites(self) -> bool:
        return all(self.project.is_built_in(path) for path, _ in self._targets)

    @property
    def _last_failed(self) -> bool:
        return bool(self.config.getoption("lf", False))

    def _absolute(self, path: str) -> Path:
        return Path(os.path.abspath(self.config.invocation_params.dir / path))

    def _locate(self, file: str) -> Path:
        return self.project.locate(file, self._targets[0][0] if self._targets else self.config.rootpath)

    def _is_targeted(self, file: str, test: str = "") -> bool:
        """Whether the targets take in this test, or with no `test` the whole file, and nothing ignores it."""
        option = self.config.option
        path = self._locate(file)
        if not self._ignored.isdisjoint((path, *path.parents)):
            return False
        for each in map(str, (path, *path.parents)):
            if any(each == str(self._absolute(ignored)) for ignored in option.ignore or ()):
                return False
            if any(fnmatch.fnmatch(each, str(self._absolute(glob))) for glob in option.ignore_glob or ()):
                return False
        return any(
            PurePosixPath(file).is_relative_to(self.project.portable(target))
            and (not within or test == within or test.startswith((f"{within}::", f"{within}[")))
            for target, within in self._targets
        )

    def _passes_filters(self, place: Place) -> bool:
        option = self.config.option
        path = self._locate(place.test_file)
        node_id = f"{Path(relative(path, self.config.rootpath)).as_posix()}::{place.test}"
        keywords = [name.lower() for name in (*node_id.replace("/", "::").split("::"), *place.markers)]
        return (
            not self._last_failed
            and (self.profile == "thorough" or THOROUGH not in place.markers)
            and not node_id.startswith(tuple(option.deselect or ()))
            and _holds(option.keyword, lambda word, **_: any(word.lower() in name for name in keywords))
            and _holds(option.markexpr, lambda word, **_: word in place.markers)
        )

    def _is_due_by_name(self, name: str) -> bool:
        """Format 1 did not record places. Such a study is due once every test that might make it is."""
        owners = [item for item in self._items if name.startswith(f"{short_name(item)}:")]
        if owners:
            return all(item in self._chosen for item in owners)
        option = self.config.option
        homes = self._possible_homes(name)
        return (
            bool(homes)
            and not (option.keyword or option.markexpr or option.deselect or self._last_failed)
            and all(self._is_targeted(str(self.project.portable(home))) for home in homes)
            and all(item in self._chosen for item in self._items if item.path in homes)
        )

    def _possible_homes(self, name: str) -> set[Path]:
        """Where a study of this name may be made: the test files with its stem, else all of them, else the root."""
        stem = name.partition(":")[0]
        project = self.project
        built_in = set(project.files(project.suites).get(f"{stem}.py", []))
        if self._is_of_suites:
            return built_in
        root = self._locate(".")
        tests = {
            path
            for file, paths in project.files(root).items()
            if any(fnmatch.fnmatch(file, pattern) for pattern in self.config.getini("python_files"))
            for path in paths
        } | self.imported.keys()
        return {path for path in tests if path.stem == stem} or built_in or tests or {root}


def _holds(expression: str | None, matcher: object) -> bool:
    """Whether an expression of -k or -m holds. pytest has no public way to evaluate one without a test."""
    from _pytest.mark.expression import Expression

    return not (expression or "").strip() or Expression.compile(expression or "").evaluate(matcher)  # type: ignore[arg-type]
