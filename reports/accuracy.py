"""Follows the spread, RMSE and width of each study across runs, and finds the runs in which they moved."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Record = Mapping[str, Any]

STANDARD_ERRORS = 5
"""A history makes thousands of comparisons, and chance goes this far in under one of a million."""
_LEAST_CHANGE = 0.01


@dataclass(frozen=True)
class Move:
    """A measure differs between the run of index `since` and that of index `run`."""

    trend: "Trend"
    since: int
    run: int

    @property
    def before(self) -> float:
        return float(self.trend.points[self.since]["estimate"])

    @property
    def after(self) -> float:
        return float(self.trend.points[self.run]["estimate"])

    @property
    def change(self) -> float:
        return self.after / self.before - 1

    @property
    def is_clear(self) -> bool:
        noise = math.hypot(*(self.trend.points[index]["se"] for index in (self.since, self.run)))
        return abs(self.after - self.before) > STANDARD_ERRORS * noise and abs(self.change) >= _LEAST_CHANGE


@dataclass(frozen=True)
class Trend:
    """One measure of one study. `points` go by the index of each run that has it."""

    study: str
    name: str
    unit: str
    points: dict[int, Record] = field(default_factory=dict)

    def moves(self) -> list[Move]:
        """A run is compared with the one before, and with that of the last move, so that small losses add up."""
        found: list[Move] = []
        runs = list(self.points)
        for previous, run in itertools.pairwise(runs):
            tried = (Move(self, since, run) for since in (previous, found[-1].run if found else runs[0]))
            found += [move for move in tried if move.is_clear][:1]
        return found


def trends_of(runs: Sequence[Record]) -> list[Trend]:
    """Of the claims that a run makes on one study, that with the most replicates speaks for it."""
    trends: dict[tuple[str, str, str], Trend] = {}
    for index, run in enumerate(runs):
        for claim in sorted(run["claims"], key=lambda claim: claim["replicates"]):
            for point in claim["accuracy"]:
                key = claim["study"], point["name"], claim["settings"].get("unit", "")
                trends.setdefault(key, Trend(*key)).points[index] = point
    return list(trends.values())
