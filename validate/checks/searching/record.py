"""What a search has found: its probes, and the findings at the points that it has judged."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from esseen.checks.judging.finding import Finding
from esseen.checks.searching.effort import Effort
from esseen.checks.searching.probing import Probe
from esseen.studies.ranges import Point


class Judged(NamedTuple):
    """The finding at one point. It `is_fresh` if it comes from the streams of `study.where` at that point."""

    point: Point
    finding: Finding
    is_fresh: bool


@dataclass
class Record:
    """The record of one search.

    Attributes:
        probes: The latest probe of each point, by its number.
        fair_sample: The first probes of the independent points, if they speak for the whole range.
        stretches: For each `Range`, where the fault seems to begin and to end.
        is_cut_short: The time limit ended a round.
    """

    alpha: float
    effort: Effort
    time_limit: float
    probes: dict[int, Probe] = field(default_factory=dict)
    fair_sample: Sequence[Probe] = ()
    judged: list[Judged] = field(default_factory=list)
    stretches: dict[str, tuple[float, float]] = field(default_factory=dict)
    is_cut_short: bool = False
    replicates: int = 0

    def note(self, probes: Iterable[Probe]) -> None:
        self.probes |= {each.task.point.number: each for each in probes}

    @property
    def varies(self) -> bool:
        """Whether the subject's replicates differ from each other at some point."""
        return any(not (each.is_constant or each.trouble) for each in self.probes.values())

    @property
    def refuted(self) -> Judged | None:
        """The latest point that failed, which is the simplest."""
        return next((each for each in reversed(self.judged) if each.finding.verdict == "fail"), None)

    @property
    def about_the_subject(self) -> list[Judged]:
        """The judged points, less those at which the law is at fault."""
        return [each for each in self.judged if each.finding.cause != "reference"]

    @property
    def set_apart(self) -> list[tuple[Point, str]]:
        """The points that say nothing of the subject, each with the reason."""
        probed = [(each.task.point, each.trouble) for each in self.probes.values() if each.trouble]
        judged = [(each.point, each.finding.sentence) for each in self.judged if each.finding.cause == "reference"]
        return probed + judged
