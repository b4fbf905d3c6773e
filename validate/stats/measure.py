"""What a check hands back from one look at the replicates."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from esseen.intervals import Interval
from esseen.stats.figure import Figure

Verdict = Literal["pass", "fail", "inconclusive"]
Words = str | Callable[[float], str]
"""A text, or a function that gives it for any tolerance, so that a fixed effort can state the one that it certifies."""


@dataclass(frozen=True)
class Measure:
    """An interval, and the values from `at_least` to `at_most` that the claim allows.

    `per_tolerance` is how far those limits move when the check's tolerance grows by 1: it is 1 for value +/- tolerance,
    and value for value (1 +/- tolerance). Without it no other tolerance is offered, and a fixed effort states limits.
    `stated` is the range with no tolerance added. A pass whose interval lies outside it says so.
    `told` says in plain words what was found, for a measure whose number alone would not.
    """

    name: str
    interval: Interval
    at_least: float = -math.inf
    at_most: float = math.inf
    per_tolerance: float | None = None
    stated: tuple[float, float] = (-math.inf, math.inf)
    told: str = ""

    @property
    def verdict(self) -> Verdict:
        interval = self.interval
        if interval.lower > self.at_most or interval.upper < self.at_least:
            return "fail"
        return "pass" if self.at_least <= interval.lower and interval.upper <= self.at_most else "inconclusive"

    @property
    def limits(self) -> tuple[float, float]:
        """`at_least` and `at_most` as they are shown: one that every possible value meets is infinite."""
        lowest, highest = self.interval.possible
        at_least = self.at_least if self.at_least > lowest else -math.inf
        at_most = self.at_most if self.at_most < highest else math.inf
        return at_least, at_most

    @property
    def excludes_nothing(self) -> bool:
        return self.limits == (-math.inf, math.inf)

    @property
    def overshoot(self) -> float:
        """How far the interval reaches past the limits; negative if it is inside."""
        return max((reach - room for room, reach in self.sides()), default=-math.inf)

    @property
    def width_ratio(self) -> float:
        """The interval's reach over the room that the estimate leaves: at most 1 once the measure is decided."""
        sides = self.sides()
        interval = self.interval
        if interval.estimate > self.at_most:
            sides = [(interval.estimate - self.at_most, interval.estimate - interval.lower)]
        elif interval.estimate < self.at_least:
            sides = [(self.at_least - interval.estimate, interval.upper - interval.estimate)]
        ratios = [float(reach) / float(room) if room else (math.inf if reach else 0.0) for room, reach in sides]
        return max((math.inf if math.isnan(ratio) else ratio for ratio in ratios), default=0.0)

    @property
    def leans_to_fail(self) -> bool:
        return self.interval.estimate < self.at_least or self.interval.estimate > self.at_most

    def is_blinded(self, surely: bool) -> bool:
        """Whether one of its limits lies within what the interval would keep with endless replicates."""
        blind = self.interval.blind
        if blind is None:
            return False
        low, high = blind.surely if surely else blind.likely
        return low < self.at_least < high or low < self.at_most < high

    def to_json(self) -> dict[str, Any]:
        interval = self.interval
        numbers = {"estimate": interval.estimate, "lower": interval.lower, "upper": interval.upper}
        numbers["at_least"], numbers["at_most"] = self.limits
        described = {"name": self.name, "verdict": self.verdict, "method": interval.method, "exact": interval.exact}
        return described | {key: finite_or_none(value) for key, value in numbers.items()}

    def sides(self) -> list[tuple[float, float]]:
        """For each side that has a limit: the room from the estimate to that, and how far the interval reaches."""
        interval = self.interval
        if not math.isfinite(interval.estimate):
            return [(0.0, math.inf)]
        below = (interval.estimate - self.at_least, interval.estimate - interval.lower)
        above = (self.at_most - interval.estimate, interval.upper - interval.estimate)
        return [side for side in (below, above) if math.isfinite(side[0])]


@dataclass(frozen=True)
class Look:
    """The measures of one look.

    Attributes:
        figure: A `Figure`, or a function that makes one and is called only for the last look. Without one, the
            card shows the interval at each look.
        remark: A further result, for the finding's notes.
        advice: For the notes, if the check ends undecided.
        hopeless: No number of replicates can decide the claim, so the check ends as inconclusive now.
        detail: What the claim's limits come to in the user's units, where only the sample tells. It follows the claim.
        side_claims: Measures that can refute but need not pass, each under the claim that it would refute.
        premature: A pass should wait for a later look, if there is one.
        obstacle: Why the claim cannot pass, whatever the measures. It can still be refuted.
        blames_reference: That obstacle is a fault of what the subject is compared with.
        bounds: Each limit of each measure misses with probability at most the level over this: 2 for one interval
            with equal tails, and 2 k for k of those that share the level. A pass then needs fewer replicates.
        foresee: Gives the replicates that would decide it, where the intervals do not narrow as one over their root.
            It returns inf if that cannot be told, and None to leave it to the usual rule.
        component: The name of the component, which `judge` fills in.
    """

    measures: Sequence[Measure]
    figure: Figure | Callable[[], Figure] | None = None
    remark: str = ""
    advice: str = ""
    hopeless: bool = False
    detail: Words = ""
    side_claims: Mapping[str, Measure] = field(default_factory=dict)
    premature: bool = False
    obstacle: str = ""
    bounds: int = 1
    foresee: Callable[[], float | None] = lambda: None
    component: str = ""
    blames_reference: bool = False


def at_tolerance(words: Words, tolerance: float) -> str:
    return words(tolerance) if callable(words) else words


def verdict_of(measures: Sequence[Measure]) -> Verdict:
    verdicts = {measure.verdict for measure in measures}
    return "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"


def rests_on_approximation(measures: Sequence[Measure]) -> bool:
    """A pass rests on all its intervals, and a refutation on any one."""
    failed = [measure for measure in measures if measure.verdict == "fail"]
    if failed:
        return not any(measure.interval.exact for measure in failed)
    return not all(measure.interval.exact for measure in measures)


def by_weight(measures: Sequence[Measure]) -> list[Measure]:
    """The measure that settles the verdict first: the clearest failure, else the one furthest from passing.

    An exact refutation comes before an asymptotic one, which may not have had enough replicates yet.
    """
    failed = sorted(
        (m for m in measures if m.verdict == "fail"),
        key=lambda m: (not m.interval.exact, m.width_ratio, m.interval.estimate if m.told else 0),
    )
    return failed + sorted(
        (m for m in measures if m.verdict != "fail"), key=lambda m: (m.verdict == "pass", -m.width_ratio)
    )


def finite_or_none(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
