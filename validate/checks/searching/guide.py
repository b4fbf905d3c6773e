"""After a refutation: the simplest point that seems to fail too, and the stretch of each range that does.

All of this rests on probes. It guides the reader, and only a judged point has the error rate.
"""

import math

from esseen.checks.searching.probing import Task
from esseen.checks.searching.record import Judged
from esseen.checks.searching.rounds import Prober
from esseen.studies.ranges import Point, Range, Space

# A right subject's probe scores this about once in a hundred, at the most.
_FAILS = 4.0
_SHOWS = 5.0
_CLEAR = 8.0
_BISECTIONS = 5
_FIRST_STEP = 1 / 32


class Guide:
    """Probes around a refuted point, with about as many replicates as it took to refute that."""

    def __init__(self, space: Space, prober: Prober, refuted: Judged, seen_in: int, budget: int | None) -> None:
        self._space = space
        self._prober = prober
        self._start = refuted.point
        self._is_broken = refuted.finding.broken
        self._replicates = max(seen_in, refuted.finding.replicates)
        self._budget = budget or math.inf
        self._is_exhausted = False
        self._at_start = self._score(self._start)
        if self._at_start < _SHOWS:
            self._replicates *= 4
            self._at_start = self._score(self._start)

    def simplest(self) -> Point:
        """Move each parameter in turn to the simplest value at which the fault stays."""
        point = self._start
        # A point where the fault only just shows is no help to the reader, and may not be refuted.
        clear = max(_FAILS, min(0.75 * self._at_start, _CLEAR))
        for name, axis in self._space.steerable.items():
            candidates = (self._space.moved(point, name, value) for value in axis.simpler(point.values[name]))
            point = next((each for each in candidates if self._score(each) > clear), point)
        return point

    def stretches(self, point: Point) -> dict[str, tuple[float, float]]:
        """For each range, the last values that fail on either side of the point, while the other parameters stay."""
        found: dict[str, tuple[float, float]] = {}
        # Probes that do not see the fault at its own point cannot tell where it ends.
        if self._at_start < _SHOWS:
            return found
        for name, axis in self._space.steerable.items():
            if isinstance(axis, Range):
                edges = self._edge(point, name, axis, axis.low), self._edge(point, name, axis, axis.high)
                if not self._is_exhausted:
                    found[name] = edges
        return found

    def _edge(self, point: Point, name: str, axis: Range, end: float) -> float:
        """Step toward the end, twice as far each time, until the fault is gone. Then bisect."""
        failing: float = point.values[name]
        direction = 1 if end == axis.high else -1
        step = _FIRST_STEP
        while failing != end:
            place = axis.place_of(failing) + direction * step
            trial = axis.at(place) if 0 < place < 1 else axis.landmarks()[direction > 0]
            if trial != failing and self._score(self._space.moved(point, name, trial)) <= _FAILS:
                return self._bisected(point, name, axis, failing, trial)
            failing = trial
            step *= 2
        return failing

    def _bisected(self, point: Point, name: str, axis: Range, failing: float, holding: float) -> float:
        for _ in range(_BISECTIONS):
            middle = axis.at((axis.place_of(failing) + axis.place_of(holding)) / 2)
            if middle in (failing, holding):
                break
            if self._score(self._space.moved(point, name, middle)) > _FAILS:
                failing = middle
            else:
                holding = middle
        return failing

    def _score(self, point: Point) -> float:
        """How clearly a probe shows the fault. Broken replicates stand only for broken ones."""
        found = None
        if self._prober.spent + self._replicates <= self._budget:
            found = self._prober.one(Task(point, self._replicates, "guide"))
        self._is_exhausted |= found is None
        return found.score if found and found.has_broken == self._is_broken else -math.inf
