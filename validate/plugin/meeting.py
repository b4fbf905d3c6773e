"""Brings each study of a pytest process together with its pin: compares it, or pins it if it is new or accepted."""

import functools
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from esseen.baselines.held import Baselines
from esseen.baselines.pins import Pin, Place, Standing
from esseen.errors import UsageError
from esseen.options import RunOptions
from esseen.plugin.selection import Selection
from esseen.plugin.state import Scope

if TYPE_CHECKING:
    from esseen.studies.study import Study


class Meetings:
    def __init__(self, settings: RunOptions, selection: Selection, announce: Callable[[list[str]], None]) -> None:
        """`announce` takes the names of the studies that are due to the process that gathers the run."""
        self._announce = announce
        self.settings, self.selection, self.project = settings, selection, selection.project
        self._met: set[str] = set()

    @functools.cached_property
    def baselines(self) -> Baselines:
        return Baselines.of(self.settings, self.selection.config.invocation_params.dir)

    def pytest_collection_finish(self) -> None:
        options = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
        if not any(self.selection.config.getoption(name, False) for name in options):
            self._announce(self._due())

    def _due(self) -> list[str]:
        """The pinned studies that this run should make.

        A run that pins answers for every test that is gone, or renaming a test and selecting it would escape its pin.
        """
        try:
            pins = self.baselines.pins
        except UsageError:
            # A configured baseline that cannot be read is reported by the first study, and stops no other tests.
            return []
        return [
            name
            for name, pin in pins.items()
            if self.selection.is_due(name, pin.place)
            or (self.settings.pin and pin.place and self.selection.is_gone(pin.place))
        ]

    def meet(self, study: "Study", scope: Scope, place: Place, waiting: Collection[str]) -> Standing:
        """`waiting` are the names of the studies whose turn is still to come."""
        from esseen.baselines import comparing, pinning, renaming

        self._met.add(study.name)
        # All of this shares one set of replicates.
        with study.in_use():
            name, renamed = self._find(study, scope, place, waiting)
            old = self.baselines.pins.get(name)
            standing = Standing(self._lasting(place, old), name, renamed)
            if old and old.place and self._is_of_another_file(name, old.place, scope, place):
                raise UsageError(
                    f"{name!r} is pinned for {old.place.file}, and {place.file} makes a study of that name too. "
                    "Give each its own name=. If it has only moved, run the tests of both files with --pin."
                )
            if self.settings.pin and old and old.sizes:
                standing = replace(standing, strayed=not renaming.repeats(study, old))
            if not (old and old.sizes) or self.baselines.accepts(name):
                if not self.settings.pin:
                    return replace(standing, place=place)
                fresh = replace(pinning.pin(study), place=place)
                if old and fresh.unpinned:
                    fresh = replace(fresh, excused=old.excused or self.baselines.accepts(name))
                return replace(standing, place=place, fresh=fresh, promise=pinning.lesser_promise(fresh))

            pins = [self._in_this_profile(study, pin) for pin in self.baselines.holding(name)]
            if obstacle := next(filter(None, (comparing.mismatch(study, pin) for pin in pins)), ""):
                return replace(standing, obstacle=obstacle)
            comparisons, *_ = [comparing.compare(study, pin, str(label)) for label, pin in enumerate(pins, 1)]
            lacks = comparing.lacks(study, pins[0]) if comparisons else ("the sizes of this profile",)
            return replace(standing, readings=tuple(each.reading for each in comparisons), lacks=lacks)

    def _find(self, study: "Study", scope: Scope, place: Place, waiting: Collection[str]) -> tuple[str, bool]:
        """The name of the study's pin, if it has one, and whether only its replicates show that."""
        from esseen.baselines.renaming import repeats

        pins = self.baselines.pins
        if study.name in pins:
            return study.name, False
        others = {name: pin for name, pin in pins.items() if name not in self._met and name not in waiting}
        # A default name gains or loses its folder as a file of the same name comes or goes.
        short, folder = study.name.removeprefix(scope.prefix), place.file.rpartition("/")[0]
        for name in (short, f"{folder}/{short}") if study.name.startswith(f"{scope.name}:") else ():
            if name in others and (known := others[name].place) and known.file == place.file:
                return name, False
        for name, pin in others.items():
            if self._may_have_become(name, pin.place, place, short) and repeats(study, pin):
                return name, name != short
        return "", False

    def _may_have_become(self, name: str, old: Place | None, new: Place, short: str) -> bool:
        """Two tests may well share a subject, so a study whose own test is still there has not been renamed."""
        if old is None:
            return name == short or (self.selection.is_due(name, None) and not self.selection.owners(name))
        return (old.test_file, old.test) == (new.test_file, new.test) or self.selection.is_gone(old)

    def _is_of_another_file(self, name: str, old: Place, scope: Scope, new: Place) -> bool:
        """Two files that never run together could otherwise share one pin."""
        if old.file == new.file:
            return False
        # If both tests run and make it, the run itself reports two studies of one name.
        if self.selection.has_chosen(old) and not name.startswith(f"{scope.name}:"):
            return False
        return self.project.locate(old.file, scope.path.absolute()).exists() and not self.selection.is_gone(old)

    def _lasting(self, new: Place, pin: Pin | None) -> Place:
        """Which test comes first to a shared study varies, and should not show in the file."""
        if not (pin and (old := pin.place)):
            return new
        same_test = (old.test_file, old.test) == (new.test_file, new.test)
        if old.file == new.file and not same_test and not self.selection.is_gone(old):
            return old
        return replace(new, profile=old.profile)

    def _in_this_profile(self, study: "Study", pin: Pin) -> Pin:
        """A test that asks for the profile may have fewer sizes in another."""
        if not pin.place or pin.place.profile in (None, self.settings.profile):
            return pin
        return replace(pin, sizes=tuple(each for each in pin.sizes if each.size in (study.sizes or (None,))))
