"""Tells the user how a check is getting on, and what a long wait is for. Nothing recorded depends on the clock."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from esseen.checks.judging.trial import Outcome, Target, fewest_for_a_verdict
from esseen.stats.planning import replicates_to_decide
from esseen.stats.sentences import duration
from esseen.stats.stopping import Schedule
from esseen.studies.sample import Size
from esseen.studies.settings import Recorder
from esseen.studies.study import Study

_LONG_WAIT_SECONDS = 30.0
# A check that is over within this is never forecast, and by then its pace is known.
_QUIET_SECONDS = 5.0
# Four times the replicates should halve an interval. Small samples are too erratic to hold to that.
_STALLED, _FEWEST_TO_STALL = 0.75, 2**16
_WAYS_TO_SHORTEN = "Doubling the tolerance takes a quarter of that, and replicates= fixes the effort."


@dataclass
class Forecast:
    """`usual` is the number of replicates that a true claim takes, if the planner knows it."""

    name: str
    targets: Sequence[Target]
    schedule: Schedule
    usual: float | None
    recorder: Recorder
    _started: float = field(default_factory=lambda: time.monotonic())
    _announced: bool = False
    _next_word: float = 2 * _QUIET_SECONDS

    def needed(self, so_far: Outcome) -> int | None:
        """About how many replicates would decide the claim, if that can be told."""
        if so_far.hopeless or _has_stalled(so_far):
            return None
        fewest = fewest_for_a_verdict(self.targets, self.schedule, so_far.measures)
        return replicates_to_decide(so_far.measures, so_far.looks, so_far.replicates, self.usual, fewest)

    def before_look(self, next_look: int, so_far: Outcome) -> None:
        self.recorder.on_look(self.name, next_look)
        elapsed = time.monotonic() - self._started
        if not self._announced and elapsed + self._seconds_to_reach(next_look, so_far) > _QUIET_SECONDS:
            expected = (self.needed(so_far) if so_far.history else self.usual) or 0
            planned = max(min(int(expected), self.schedule.effort or max(self.schedule.levels)), next_look)
            if (seconds := elapsed + self._seconds_to_reach(planned, so_far)) > _LONG_WAIT_SECONDS:
                self._announced = True
                return self._say(self._announcement(planned, seconds))
        if elapsed > self._next_word and so_far.history:
            self._say(f"{self.name} is undecided at {so_far.replicates:,} replicates, after {duration(elapsed)}.")

    def _say(self, notice: str) -> None:
        self._next_word = time.monotonic() - self._started + _LONG_WAIT_SECONDS
        self.recorder.notify(notice)

    def _announcement(self, replicates: int, seconds: float) -> str:
        notice = f"{self.name} may need about {float(f'{replicates:.2g}'):,.0f} replicates, or {duration(seconds)}."
        saved = sum(study.source.seconds_saved_by_reuse(sizes, replicates) for study, sizes in self._sizes.items())
        if saved >= _QUIET_SECONDS:
            notice += f" If the subject does not change, reuse=True on the study would save {duration(saved)}."
        if (cores := self.targets[0][0].source.cores_unasked()) > 1:
            notice += f" With parallel=True on the study, {cores} cores would take about {duration(seconds / cores)}."
        if (limit := self.schedule.time_limit) < seconds:
            return f"{notice} It stops at its time limit of {limit:g} s."
        return notice if self.schedule.effort else f"{notice} {_WAYS_TO_SHORTEN}"

    @property
    def _sizes(self) -> dict[Study, list[Size]]:
        return {study: [size for each, size in self.targets if each is study] for study, _ in self.targets}

    def _seconds_to_reach(self, replicates: float, so_far: Outcome) -> float:
        measured = math.fsum(look for look in self.schedule.levels if so_far.replicates < look <= replicates)
        drawing = sum(study.source.seconds_to_reach(sizes, replicates) for study, sizes in self._sizes.items())
        return drawing + measured * so_far.seconds_to_measure


def _has_stalled(so_far: Outcome) -> bool:
    """Whether the deciding interval has stopped narrowing, as it does where most of it is a baseline's own noise."""
    earlier = [count for count in so_far.history if 4 * count <= so_far.replicates]
    if so_far.replicates < _FEWEST_TO_STALL or not earlier or not so_far.measures:
        return False
    name, now = so_far.measures[0].name, so_far.measures[0].interval
    before = (each.interval for each in so_far.history[max(earlier)] if each.name == name)
    return not now.withheld and any(now.upper - now.lower > _STALLED * (each.upper - each.lower) > 0 for each in before)
