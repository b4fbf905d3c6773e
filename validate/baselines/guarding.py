"""Holds one study of a run to its pin: compares the two, or pins the study if it is new or accepted."""

from dataclasses import dataclass, replace

from esseen.baselines import comparing, pinning, places
from esseen.baselines.held import Baselines
from esseen.baselines.pins import Pin, PinStatus, Place
from esseen.errors import UsageError
from esseen.options import RunOptions
from esseen.studies.study import Study


@dataclass(frozen=True)
class Guarding:
    baselines: Baselines
    tests: places.Tests
    options: RunOptions

    def hold(self, study: Study, place: Place, short_name: str | None) -> PinStatus:
        """Compare or pin the study that was made at this place.

        Args:
            short_name: Its name without a folder, if the name is a default one.
        """
        name = self.baselines.name_of_pin(study.name, place.file, short_name)
        old = self.baselines.pins.get(name)
        is_carried_over = name in self.baselines.accepted.new_names
        if old and old.place and not is_carried_over:
            self._require_own_pin(name, old.place, place, has_default_name=short_name is not None)

        status = PinStatus(place, name)
        # All of this shares one set of replicates.
        with study.in_use():
            if self.options.pin and old and old.sizes and not is_carried_over:
                status = replace(status, has_other_replicates=not comparing.gives_stored_replicates(study, old))
            if not (old and old.sizes) or self.baselines.accepted.renews(name):
                return self._pinned(study, status, old) if self.options.pin else status
            if old.place and is_carried_over:
                status = replace(status, place=replace(place, profile=old.place.profile))
            elif old.place:
                status = replace(status, place=places.lasting_place(old.place, place, self.tests))
            return self._compared(study, status)

    def _require_own_pin(self, name: str, old: Place, new: Place, has_default_name: bool) -> None:
        if places.is_of_another_file(old, new, self.tests, has_default_name):
            raise UsageError(
                f"{name!r} is pinned for {old.file}, and {new.file} makes a study of that name too. "
                "Give each its own name=. If it has only moved, run the tests of both files with --pin."
            )

    def _pinned(self, study: Study, status: PinStatus, old: Pin | None) -> PinStatus:
        fresh = replace(pinning.pin(study), place=status.place)
        if old and fresh.unpinned:
            fresh = replace(fresh, excused=old.excused or self.baselines.accepted.renews(status.pinned_as))
        return replace(status, fresh=fresh, promise=pinning.lesser_promise(fresh))

    def _compared(self, study: Study, status: PinStatus) -> PinStatus:
        """Compare the study with its pin in each file. The status has the figures of the first comparison."""
        pins = [self._in_this_profile(study, pin) for pin in self.baselines.holding(status.pinned_as)]
        for pin in pins:
            obstacle = comparing.mismatch(study, pin)
            if obstacle:
                return replace(status, obstacle=obstacle)
        comparisons = [
            comparing.compare(study.with_streams_of(pin.streams), pin, str(label)) for label, pin in enumerate(pins, 1)
        ]
        lacks = comparing.lacks(study, pins[0]) if pins[0].sizes else ("the sizes of this profile",)
        return replace(status, seen=tuple(each.seen for each in comparisons[0]), lacks=lacks)

    def _in_this_profile(self, study: Study, pin: Pin) -> Pin:
        """The pin without the sizes that the study lacks, if its test asks for the profile and that is another now."""
        if not pin.place or pin.place.profile in (None, self.options.profile):
            return pin
        return replace(pin, sizes=tuple(each for each in pin.sizes if each.size in study.all_sizes))
