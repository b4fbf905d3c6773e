"""The pins that a run is held to, and which of them belongs to a study."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from esseen.baselines.accepting import Accepted
from esseen.baselines.file import read_baseline
from esseen.baselines.pins import Pin
from esseen.options import RunOptions


@dataclass(frozen=True)
class Baselines:
    """Usually one file is both compared with and pinned to. If there are two, a study is held to its pin in each.

    Attributes:
        pins: Those of the file that is pinned to, over those of the one that is only compared with.
        compared: Those of the file that is only compared with.
        written: Those of the file that is pinned to, as it was when the run began.
    """

    pins: Mapping[str, Pin]
    compared: Mapping[str, Pin]
    written: Mapping[str, Pin]
    accepted: Accepted

    @classmethod
    def of(cls, settings: RunOptions, folder: Path = Path()) -> Self:
        """Read the run's baselines. Relative paths start from `folder`."""
        pinned_to = settings.pin and (folder / settings.pin).resolve()
        written = read_baseline(folder / settings.pin) if settings.pin and (folder / settings.pin).exists() else {}
        compared = {}
        # The first --pin of a project finds its baseline configured, and not yet there.
        if settings.baseline and (folder / settings.baseline).resolve() != pinned_to:
            compared = read_baseline(folder / settings.baseline)
        pins = compared | written
        return cls(pins, compared, written, Accepted.of(settings.accept, pins))

    def name_of_pin(self, name: str, file: str, short_name: str | None) -> str:
        """The name of the pin that belongs to the study of this name, which this file made. Empty if it has none.

        Args:
            short_name: For a default name, the same without a folder. Such a name gains or loses its folder as
                another file of the same name comes or goes, and that is no renaming.
        """
        if name in self.accepted.old_names:
            return self.accepted.old_names[name]
        if name in self.accepted.new_names:
            return ""
        if name in self.pins:
            return name
        if short_name is None:
            return ""
        folder = file.rpartition("/")[0]
        for other in (short_name, f"{folder}/{short_name}"):
            pin = self.pins.get(other)
            # Format 1 did not record places.
            if pin and (pin.place is None or pin.place.file == file) and other not in self.accepted.new_names:
                return other
        return ""

    def holding(self, name: str) -> list[Pin]:
        """The pin of this name, and that in the other file if it differs."""
        first = self.pins[name]
        second = self.compared.get(name)
        if second and second.sizes and second.sizes != first.sizes:
            return [first, second]
        return [first]
