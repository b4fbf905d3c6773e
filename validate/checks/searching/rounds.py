"""Runs the probes of a search, here or on other cores, and keeps count of what they have cost."""

import contextlib
import functools
import itertools
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from esseen.backends.packing import Packed
from esseen.backends.pools import Pool, Unavailable
from esseen.checks.searching.probing import Probe, Task, probe
from esseen.checks.searching.request import Request
from esseen.stats.sentences import duration
from esseen.studies.replicates.watchdog import interrupting_after
from esseen.studies.waiting import Wait

# The least work that repays other processes, and the work of one of their tasks.
_SECONDS_FOR_PROCESSES = 0.5
_CHUNK_SECONDS = 0.2
_PROBES_FOR_A_PACE = 4
_LATEST_PROBES = 32
_DIFFERS_ELSEWHERE = "it gave other values in another process"


class Prober:
    """Probes points for one search. `expected` is the replicates that the whole search takes if its claim is true."""

    def __init__(self, request: Request, name: str, expected: int, time_limit: float) -> None:
        self.spent = 0
        self.deadline = time.monotonic() + time_limit
        self._study = request.study
        self._request = request.with_studies(lambda study: study.portable())
        self._name = name
        self._expected = expected
        self._wait = Wait(request.study.run.recorder)
        self._stays_here = False

    def one(self, task: Task) -> Probe | None:
        """Probe a point in this process. None if the time is up."""
        seconds = self.deadline - time.monotonic()
        if seconds <= 0:
            return None
        with interrupting_after(seconds):
            found = probe(self._request, task, self.deadline)
        self.spent += task.replicates
        return found

    def all(self, tasks: Sequence[Task], deadline: float) -> list[Probe]:
        """Probe the points in order, until the deadline. No result depends on where a point is probed."""
        probes: list[Probe] = []
        times = [time.monotonic()]
        while len(probes) < len(tasks) and time.monotonic() < deadline:
            for found in self._some(tasks[len(probes) :], _pace(times), deadline):
                if found is None:
                    return probes
                probes.append(found)
                times.append(time.monotonic())
                self._tell(len(probes), len(tasks), _pace(times) / found.task.replicates, found.task.replicates)
        return probes

    def _some(self, tasks: Sequence[Task], pace: float, deadline: float) -> Iterator[Probe | None]:
        """The probes of some of the tasks, from the first on."""
        is_worth_it = pace * len(tasks) > _SECONDS_FOR_PROCESSES and not self._stays_here
        try:
            pool = self._study.other_processes() if is_worth_it else None
            self._stays_here |= is_worth_it and pool is None
            yield from self._elsewhere(pool, tasks, pace, deadline) if pool else [self.one(tasks[0])]
        except Unavailable as obstacle:
            self._stays_here = True
            self._study.run.recorder.notify(f"{self._name} is searched in one process, because {obstacle}.")

    def _elsewhere(self, pool: Pool, tasks: Sequence[Task], pace: float, deadline: float) -> Iterator[Probe]:
        """The first probe is repeated here, since a subject may need a patch or a file that is not there."""
        length = max(1, min(math.ceil(_CHUNK_SECONDS / pace), len(tasks) // (2 * pool.width)))
        chunks = [tasks[first : first + length] for first in range(0, len(tasks), length)]
        results = pool.map(Packed(functools.partial(_probe_each, self._request)), chunks, deadline)
        with contextlib.closing(results):
            for chunk, probes in zip(chunks, results, strict=False):
                if chunk is chunks[0] and _figures(probes[0]) != _figures(probe(self._request, chunk[0])):
                    raise Unavailable(_DIFFERS_ELSEWHERE)
                for task, found in zip(chunk, probes, strict=True):
                    self.spent += task.replicates
                    # With this process's own task, whose values are the very objects of the user's lists.
                    yield replace(found, task=task)

    def _tell(self, done: int, total: int, seconds_a_replicate: float, replicates: int) -> None:
        self._study.run.recorder.on_look(f"{self._name}, point {done} of {total}", self.spent)
        self._wait.announce(
            (total - done) * replicates * seconds_a_replicate,
            lambda: max(self._expected - self.spent, 0) * seconds_a_replicate,
            lambda seconds: (
                f"{self._name} may search for about {duration(seconds)}. replicates= sets the budget of the whole "
                "search, and parallel=True on the study spreads its points over the cores."
            ),
        )
        if self._wait.is_line_due:
            self._wait.report(
                f"{self._name} has probed {done} of {total} points, after {duration(self._wait.elapsed)}."
            )


def _pace(times: Sequence[float]) -> float:
    """The seconds between the latest probes, or 0 if they are too few. The slowest may have imported or compiled."""
    gaps = sorted(later - earlier for earlier, later in itertools.pairwise(times[-_LATEST_PROBES:]))
    return statistics.fmean(gaps[:-2]) if len(gaps) >= _PROBES_FOR_A_PACE else 0.0


def _probe_each(request: Request, tasks: Sequence[Task]) -> list[Probe]:
    return [found for task in tasks if (found := probe(request, task))]


def _figures(found: Probe | None) -> tuple[float, float]:
    return (found.score, found.tolerance) if found else (math.nan, math.nan)
