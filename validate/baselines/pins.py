"""What a baseline records of a study. The plugin reads these in any pytest run, so they use the standard library."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

Figures = Mapping[str, float]
"""Numbers for people to read, such as the RMSE, by name. No verdict rests on them."""
MOST_DIGITS = 15
"""The significant digits that a figure may have."""


@dataclass(frozen=True)
class Place:
    """Where a study was made, and a test that needs it. Files are named from the project's root."""

    file: str
    test_file: str
    test: str
    markers: tuple[str, ...] = ()
    profile: str | None = None
    """That of the run that pinned it, if its code asked for the profile."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "markers": tuple(stored["markers"])})

    def has_test_of(self, other: "Place") -> bool:
        return self.test_file == other.test_file and self.test == other.test


@dataclass(frozen=True)
class Guard:
    """One quantity that a study is held to: the baseline's interval for it, and how far it may move.

    Attributes:
        components: The one that it concerns, or the two whose dependence it measures.
        unit: What values are divided by before a moment is taken.
        points: The thresholds of a share, the grid of a law, or where values are clipped before a moment is taken.
            For a chain, the ends of a set that it should enter and leave.
        shares: A law's distribution function on its grid, which is true to within `upper`.
        two_sided: A fall counts too, in a width or a share that could otherwise only be too large.
        prefix: Of the series that it reads: "se " for the intervals from an `se` that stands beside others.
    """

    kind: str
    components: tuple[int, ...]
    estimate: float
    lower: float
    upper: float
    tolerance: float
    unit: float = 1.0
    points: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()
    two_sided: bool = False
    prefix: str = ""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, **{key: tuple(stored[key]) for key in ("components", "points", "shares")}})


@dataclass(frozen=True)
class SizePin:
    """A study at one size. `fields`, `truth`, `names` and `open_ends` are None where the file did not record them.

    Attributes:
        estimator: It has an estimate and a truth, so that it may become better.
        stored: The first replicates of each series, packed.
        names: Those of the components, in the order of their numbers here. There are none for a plain vector.
        open_ends: The ends that its intervals did not have, such as "upper 0" for the first component.
        steps: For a chain, the steps over which its mixing was measured.
    """

    size: float | None
    replicates: int
    figures: Figures
    dimension: int
    estimator: bool
    fields: tuple[str, ...] | None
    truth: tuple[float, ...] | None
    guards: tuple[Guard, ...]
    stored: Mapping[str, str]
    names: tuple[str, ...] | None = None
    steps: int | None = None
    open_ends: tuple[str, ...] | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        lists = ("fields", "truth", "names", "open_ends")
        listed = {key: tuple(stored[key]) for key in lists if stored.get(key) is not None}
        return cls(**{**stored, **listed, "guards": tuple(map(Guard.from_json, stored["guards"]))})


@dataclass(frozen=True)
class Pin:
    """A study at each of its sizes, the largest last.

    Attributes:
        streams: The name under which the stored replicates were drawn, and a comparison draws. A rename keeps it.
        unpinned: Why it could not be pinned, at some size or at all.
        excused: The user has accepted that.
    """

    streams: str
    seed: int | None = None
    place: Place | None = None
    unpinned: str = ""
    excused: bool = False
    sizes: tuple[SizePin, ...] = ()

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        place = stored["place"] and Place.from_json(stored["place"])
        return cls(**{**stored, "place": place, "sizes": tuple(map(SizePin.from_json, stored["sizes"]))})

    @property
    def figures(self) -> tuple["SizeFigures", ...]:
        return tuple(SizeFigures(each.size, each.replicates, each.figures) for each in self.sizes)


@dataclass(frozen=True)
class SizeFigures:
    """The figures of a study at one size, and the verdict of its comparison there, if it had one."""

    size: float | None
    replicates: int
    figures: Figures
    verdict: str = ""


@dataclass(frozen=True)
class PinStatus:
    """What a run found out about one of its studies and that study's pin.

    Attributes:
        pinned_as: The name of its pin, if it has one. It is the study's own, unless that has changed.
        obstacle: Why it could not be compared with that pin.
        lacks: What that pin does not guard.
        seen: The figures of the replicates that were compared with that pin.
        has_other_replicates: It does not give those stored in that pin, which may be another study's. Only a run that
            pins finds this out.
        fresh: A pin of the study as it is now, if the run is to store one.
        promise: What the fresh pin guards, if it has fewer replicates than usual.
    """

    place: Place
    pinned_as: str = ""
    obstacle: str = ""
    lacks: tuple[str, ...] = ()
    seen: tuple[SizeFigures, ...] = ()
    has_other_replicates: bool = False
    fresh: Pin | None = None
    promise: str = ""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, sent: Mapping[str, Any]) -> Self:
        return replace(
            cls(**sent),
            place=Place.from_json(sent["place"]),
            lacks=tuple(sent["lacks"]),
            seen=tuple(SizeFigures(**each) for each in sent["seen"]),
            fresh=sent["fresh"] and Pin.from_json(sent["fresh"]),
        )


def figure_name(name: str, components: tuple[int, ...], dimension: int, names: Sequence[str] | None = None) -> str:
    if names:
        return f"{name} of {' and '.join(names[index] for index in components)}"
    if len(components) == 2:
        return f"{name} of components {components[0]} and {components[1]}"
    return f"{name} of component {components[0]}" if dimension > 1 else name


def series_name(series: str, component: int) -> str:
    """The key of a series among the stored replicates."""
    return f"{series} {component}"


def readable(number: float, spread: float = math.inf) -> float:
    """The number to 6 digits, or to as many more as show a thousandth of the `spread` of the values that it lies in."""
    digits = 6
    while digits < MOST_DIGITS and abs(number) > spread * 10 ** (digits - 4):
        digits += 1
    return float(f"{number:.{digits}g}")
