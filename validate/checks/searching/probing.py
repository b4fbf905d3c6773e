"""Probes one point with a few replicates: how suspect it is, and how far off it can be at most.

A probe spends no alpha. It only chooses the points to judge, and they are judged on streams of their own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from scipy import special

from esseen.checks.judging import components
from esseen.checks.judging.claim import Allowances, Claim
from esseen.checks.judging.state import State
from esseen.checks.judging.step import advance, default_error_handling
from esseen.checks.searching.request import Request
from esseen.errors import is_bad_input
from esseen.intervals import COUNT, E_PROCESS
from esseen.stats.measure import Look, Measure
from esseen.stats.stopping import doublings
from esseen.studies.ranges import Point
from esseen.studies.sample import Sample

LEVEL = 0.1
"""The limit that a probe gives for its point misses with at most this probability."""
# A closer look must see a law's own fault before it takes the sampler for wrong, and a score needs no mild level.
_CLOSE_LEVEL = 1e-4
_HIGHEST_SCORE = 99.0
_UNMEASURED = 5.0
_LARGEST_BLOCK = 2**13


class Task(NamedTuple):
    """A point to probe. `streams` names its random streams, and a close probe uses the check's own look."""

    point: Point
    replicates: int
    streams: str
    is_close: bool = False


@dataclass(frozen=True)
class Probe:
    """What a few replicates at one point showed.

    Attributes:
        score: How far the estimate lies beyond what is claimed, in standard errors; negative if it is inside. It is
            inf where a replicate broke, or was one that no right subject gives.
        tolerance: The claim holds at this tolerance, with probability 1 - LEVEL. It is inf if none can be given.
        measure: The claim's measure, if it has just one, with the same limits for each component. It is that of
            the component which reaches furthest.
        has_broken: Replicates broke.
        is_constant: All replicates were the same, as they may rightly be at a probability of 0.
        trouble: Why the point cannot be judged, where that is no fault of the subject.
    """

    task: Task
    score: float = -math.inf
    tolerance: float = math.inf
    measure: Measure | None = None
    has_broken: bool = False
    is_constant: bool = False
    trouble: str = ""


@dataclass(frozen=True)
class _ConstantsAdmitted:
    """The allowances of a claim, and that of a subject that draws nothing at this point."""

    others: Allowances | None

    def admits_overflow(self, sample: Sample) -> bool:
        return self.others is not None and self.others.admits_overflow(sample)

    def admits_constant(self, sample: Sample) -> bool:
        return _is_constant(sample)


def admitting_constants(claim: Claim) -> Claim:
    """The claim about a subject that varies at other points. Where it is constant, it has not just reseeded itself."""
    return replace(claim, allowances=_ConstantsAdmitted(claim.allowances))


def _is_constant(sample: Sample) -> bool:
    return all((values == values[:1]).all() for values in sample.fields.values())


def on_probe_streams(request: Request, task: Task) -> Request:
    """The request at the task's point, with studies that draw on the task's streams."""
    placed = request.at(task.point.values)
    # For a quick subject, a call costs more than its draws.
    block = math.ceil(task.replicates / math.ceil(task.replicates / _LARGEST_BLOCK))
    return placed.with_studies(lambda study: study.on_streams(f"{study.name} ({task.streams})", study.seed, block))


def probe(request: Request, task: Task, deadline: float = math.inf) -> Probe | None:
    """Probe the task's point. None if the deadline came first."""
    try:
        claim = admitting_constants(on_probe_streams(request, task).claim())
        schedule = doublings(task.replicates, task.replicates)
        drawing = claim.only_drawing(schedule)
        with drawing.in_use():
            state = advance(drawing, State(), deadline)
            if state.is_out_of_time:
                return None
            if state.stop in ("broken", "dependent"):
                return Probe(task, math.inf if state.breakage else _HIGHEST_SCORE, has_broken=bool(state.breakage))
            return _measured(claim, state.samples, task)
    except Exception as error:
        # What the subject raises only breaks its replicates. This comes from the law, or from another stated value.
        if not is_bad_input(error):
            raise
        return Probe(task, trouble=str(error))


def _measured(claim: Claim, samples: Sequence[Sample], task: Task) -> Probe:
    level = _CLOSE_LEVEL if task.is_close else LEVEL
    if claim.glance and not task.is_close:
        claim = replace(claim, look=claim.glance)
    with default_error_handling():
        looks = components.of_each(claim, samples, level)
    for look in looks:
        if look.blames_reference:
            return Probe(task, trouble=look.obstacle)
    scores = [
        _score(each, level / look.bounds) for look in looks for each in [*look.measures, *look.side_claims.values()]
    ]
    measures = [measure for look in looks for measure in look.measures]
    is_limited = measures and not any(look.obstacle for look in looks)
    return Probe(
        task,
        score=max(scores, default=-math.inf),
        tolerance=claim.tolerance + max(map(_widening, measures)) if is_limited else math.inf,
        measure=_common_measure(looks) if is_limited else None,
        is_constant=_is_constant(samples[0]),
    )


def _common_measure(looks: Sequence[Look]) -> Measure | None:
    if any(len(look.measures) != 1 for look in looks):
        return None
    if len({(look.measures[0].limits, look.measures[0].per_tolerance) for look in looks}) > 1:
        return None
    if len(looks) == 1:
        return looks[0].measures[0]
    furthest = max(looks, key=lambda look: look.measures[0].overshoot)
    measure = furthest.measures[0]
    return replace(measure, name=measure.name.removesuffix(furthest.component) + "each component")


def _score(measure: Measure, miss: float) -> float:
    """The standard errors by which a measure lies beyond its limits, if each end of its interval misses so often."""
    interval = measure.interval
    if interval.method == COUNT:
        return math.inf if measure.verdict == "fail" else -math.inf
    if interval.method == E_PROCESS:
        return math.sqrt(-2 * math.log(interval.estimate)) if interval.estimate < 1 else -math.inf
    ratio = replace(measure, interval=interval.rough if interval.withheld and interval.rough else interval).width_ratio
    if ratio == math.inf:
        # With no interval, or an endless one, only the side is known. A point on the wrong side must stay a suspect.
        return (_HIGHEST_SCORE if measure.verdict == "fail" else _UNMEASURED) if measure.leans_to_fail else 0.0
    size = min(-float(special.ndtri(miss)) / ratio, _HIGHEST_SCORE) if ratio else _HIGHEST_SCORE
    return size if measure.leans_to_fail else -size


def _widening(measure: Measure) -> float:
    """How much the tolerance must grow for a measure to pass."""
    if measure.verdict == "pass":
        return 0.0
    return measure.overshoot / measure.per_tolerance if measure.per_tolerance and measure.overshoot > 0 else math.inf
