"""Tells the user how a check is getting on, and once what a long wait is for. Nothing recorded depends on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from esseen.checks.judging.trial import Outcome, Target, fewest_for_a_verdict
from esseen.stats.planning import replicates_to_decide
from esseen.stats.sentences import duration
from esseen.stats.stopping import Schedule
from esseen.studies.settings import Recorder

_LONG_WAIT_SECONDS = 30.0
_WAYS_TO_SHORTEN = "Doubling the tolerance takes a quarter of that; time_limit= and max_replicates= stop it sooner."


@dataclass
class Forecast:
    name: str
    targets: Sequence[Target]
    schedule: Schedule
    usual: Callable[[], float] | None
    recorder: Recorder
    announced: bool = False

    def before_look(self, next_look: int, so_far: Outcome) -> None:
        self.recorder.on_look(self.name, next_look)
        looks, limit = list(self.schedule.levels), self.schedule.time_limit
        if self.announced or self._seconds_to_reach(looks[-1]) < _LONG_WAIT_SECONDS:
            return
        expected = max(next_look, fewest_for_a_verdict(self.targets, self.schedule, so_far.measures))
        if not so_far.history and self.usual:
            expected = max(expected, self.usual())
        elif self._seconds_to_reach(next_look) > _LONG_WAIT_SECONDS / 10:
            # Earlier than this, a forecast would rest on needlessly few replicates.
            expected = max(expected, replicates_to_decide(so_far.measures, so_far.replicates) or 0)
        planned = next((look for look in looks if look >= expected), looks[-1])
        if (seconds := self._seconds_to_reach(planned)) < _LONG_WAIT_SECONDS:
            return
        self.announced = True
        notice = f"{self.name} may need about {planned:,} replicates, or {duration(seconds)}. "
        if (cores := self.targets[0][0].source.cores_unasked()) > 1:
            notice += f"With parallel=True on the study, {cores} cores would take about {duration(seconds / cores)}. "
        self.recorder.notify(
            notice + (f"It stops at its time limit of {limit:g} s." if limit < seconds else _WAYS_TO_SHORTEN)
        )

    def _seconds_to_reach(self, replicates: float) -> float:
        sizes = {study: [size for each, size in self.targets if each is study] for study, _ in self.targets}
        return sum(study.source.seconds_to_reach(sizes[study], replicates) for study in sizes)
