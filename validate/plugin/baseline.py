"""The plugin's part in baselines, where the tests run: it tells `esseen.baselines` where each study was made."""

import functools
from typing import TYPE_CHECKING

import pytest

from esseen.baselines.held import Baselines
from esseen.baselines.pins import PinStatus
from esseen.baselines.places import due_studies
from esseen.errors import UsageError
from esseen.options import RunOptions
from esseen.plugin.collected import CollectedTests
from esseen.plugin.state import Scope
from esseen.results.gathering.events import Event

if TYPE_CHECKING:
    from esseen.studies.study import Study

_OPTIONS_THAT_RUN_NO_TEST = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")


class BaselineHooks:
    def __init__(self, options: RunOptions, tests: CollectedTests, outbox: list[Event]) -> None:
        """`outbox` takes events to the process that gathers the run."""
        self._options = options
        self._tests = tests
        self._outbox = outbox

    @functools.cached_property
    def _baselines(self) -> Baselines:
        return Baselines.of(self._options, self._tests.config.invocation_params.dir)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if any(session.config.getoption(name, False) for name in _OPTIONS_THAT_RUN_NO_TEST):
            return
        try:
            due = due_studies(self._baselines, self._tests, is_pinning=bool(self._options.pin))
        except UsageError:
            # A configured baseline that cannot be read is reported by the first study, and stops no other tests.
            return
        if due:
            self._outbox.append({"event": "due", "names": due})

    def waits_for_another_test(self, scope: Scope, item: pytest.Item) -> bool:
        """What a test file made for its own tests waits for one of them, and is left out with them."""
        return scope.path != item.path and scope.path in self._tests.imported

    def hold(self, study: "Study", scope: Scope, item: pytest.Item, asked_for_profile: bool) -> PinStatus:
        """Compare or pin a study that was made in this scope, for this test."""
        from esseen.baselines.guarding import Guarding  # It needs NumPy, which only a run with studies should import.

        place = self._tests.place(scope.path, item, self._options.profile if asked_for_profile else None)
        has_default_name = study.name.startswith(f"{scope.name}:")
        short_name = study.name.removeprefix(scope.prefix) if has_default_name else None
        return Guarding(self._baselines, self._tests, self._options).hold(study, place, short_name)
