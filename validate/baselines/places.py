"""The places of pinned studies among a run's tests: which studies the run must make, and where each is recorded."""

from dataclasses import replace
from typing import Protocol

from esseen.baselines.held import Baselines
from esseen.baselines.pins import Place


class Tests(Protocol):
    """What a run has seen of the project's tests. The pytest plugin knows that."""

    def is_due(self, name: str, place: Place | None) -> bool:
        """Whether the run's selection takes in the test that made this pinned study, even if that test is gone."""

    def is_gone(self, place: Place) -> bool:
        """Whether the test no longer exists, as far as this run can see."""

    def has_chosen(self, place: Place) -> bool:
        """Whether the test exists, and this run runs it."""

    def has_file(self, file: str) -> bool:
        """Whether the project has this file."""


def due_studies(baselines: Baselines, tests: Tests, is_pinning: bool) -> list[str]:
    """The names of the pinned studies that this run should make.

    A run that pins answers for every test that is gone, or renaming a test and selecting it would escape its pin.
    """
    return [
        name
        for name, pin in baselines.pins.items()
        if tests.is_due(name, pin.place) or (is_pinning and pin.place and tests.is_gone(pin.place))
    ]


def is_of_another_file(old: Place, new: Place, tests: Tests, has_default_name: bool) -> bool:
    """Whether the pin is that of a study in another file, which is still there.

    Two files that never run together could otherwise share one pin.
    """
    if old.file == new.file:
        return False
    # If both tests run and make it, the run itself reports two studies of one name.
    if tests.has_chosen(old) and not has_default_name:
        return False
    return tests.has_file(old.file) and not tests.is_gone(old)


def lasting_place(old: Place, new: Place, tests: Tests) -> Place:
    """The place to record for a pin that is kept.

    Which test comes first to a shared study varies, and should not show in the file.
    """
    if old.file == new.file and not old.has_test_of(new) and not tests.is_gone(old):
        return old
    return replace(new, profile=old.profile)
