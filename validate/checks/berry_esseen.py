"""Does the distance to the normal law fall as fast as a Berry-Esseen theorem says?"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Unpack

import numpy as np

from esseen import intervals
from esseen.arguments import Floats, not_negative, number
from esseen.checks._distances import distance_to_normal
from esseen.checks._shared import Scaling, sizes_up_to, standardised
from esseen.checks._slopes import weights
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.intervals import Interval
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure
from esseen.stats.needed import replicates_to_pass
from esseen.stats.planning import Cost
from esseen.stats.stopping import LARGE_CAP
from esseen.studies.sample import PerSize, Sample
from esseen.studies.study import Study

# The mean of sqrt(M) times the distance that exactly normal replicates show: sqrt(pi/2) log 2.
_NOISE_FLOOR = math.sqrt(math.pi / 2) * math.log(2)
# Such replicates show more than this once in 1,500 runs.
_CLEAR_OF_NOISE = 2.0
_UNRESOLVED = (
    "The distances are too near the noise of the simulation to show a rate. Use smaller sizes, where they are larger, "
    "or give floor= to certify only that the error is that close to normal."
)


@check()
def berry_esseen(
    study: Study,
    variance: PerSize | None = None,
    *,
    scaling: Scaling | None = None,
    constant: float | None = None,
    tolerance: float | None = None,
    floor: float = 0.0,
    **options: Unpack[Options],
) -> Claim:
    """Claim that D_t, the Kolmogorov distance of Z at size t to the standard normal law, falls as t^(-1/2). Exact.

    Z is as in `normality`. Some constant fits any finite grid, so the claim is that at the top size T,
    D_T <= max(floor, B), with B the largest D_t (t/T)^(1/2 - tolerance) over the lower half of the sizes. Faster decay
    passes. The default tolerance is 0.1.

    With `constant` the claim is D_t <= (1 + tolerance) constant / sqrt(t) at every size, by default with no tolerance.
    """
    sizes = sizes_up_to(study, "berry_esseen", options.get("at"), 3 if constant is None else 1)
    slack = (0.1 if constant is None else 0.0) if tolerance is None else not_negative("tolerance", tolerance)
    floor = not_negative("floor", floor)
    grid = np.array(sizes, dtype=float)
    bounds = None if constant is None else number("constant", constant, above=0) / np.sqrt(grid)

    def measures_of(distances: Sequence[Interval]) -> list[Measure]:
        if bounds is None:
            return [_decay(grid, distances, slack, floor)]
        return [
            Measure(f"the distance at size {size:g}", distance, at_most=limit, per_tolerance=bound, stated=(0, bound))
            for size, distance, limit, bound in zip(sizes, distances, bounds * (1 + slack), bounds, strict=True)
            if limit < 1
        ]

    def look(level: float, *samples: Sample) -> Look:
        if variance is None and "se" not in samples[0]:
            raise UsageError("berry_esseen needs the limit variance. Give variance=, or return 'se' from the subject.")
        distances = [
            intervals.dkw(
                distance_to_normal(standardised(sample, variance, scaling)),
                intervals.dkw_margin(sample.replicates, level / len(samples), sample.failed),
            )
            for sample in samples
        ]
        measures = measures_of(distances)
        remark = _summary(grid, distances)
        if bounds is None:
            line = _envelope(grid, distances, slack, floor)
            if floor and _decay(grid, distances, slack, 0.0).verdict != "pass" and measures[0].verdict == "pass":
                remark = f"The error is within {floor:g} of normal, but no rate is resolved or certified. {remark}"
            advice = _UNRESOLVED if distances[-1].lower == 0 else ""
        else:
            line = bounds * (1 + slack)
            advice = "" if measures else "The bound is 1 or more at every size, so it says nothing. Use larger sizes."
        table = {"size": sizes, "distance": [d.estimate for d in distances], "lower": [d.lower for d in distances]}
        columns = {**table, "upper": [d.upper for d in distances], "limit": line}
        values = {"noise_floor": _NOISE_FLOOR / math.sqrt(samples[0].replicates), "stated": float(bounds is not None)}
        figure = Figure("distances", columns, values)
        limits = 1 if bounds is None else 2 * len(samples)
        foresee = functools.partial(_foreseen, grid, distances, samples[0].replicates, level, measures_of)
        return Look(measures, lambda: figure, remark, advice, hopeless=not measures, bounds=limits, foresee=foresee)

    def claim(allowed: float) -> str:
        size = study.size_name or "size"
        top = sizes[-1]
        if constant is None:
            words = f"falls at least as fast as {size}^{allowed - 0.5:.6g} from the lower half of the sizes to {top:g}"
            words += f", or ends below {floor:g}" if floor else ""
        else:
            words = f"is at most {constant * (1 + allowed):.6g} / sqrt({size}) at each size drawn up to {top:g}"
        return f"the Kolmogorov distance to the normal law {words}"

    cost = Cost(loosest=0.5 if constant is None else math.inf, cap=LARGE_CAP)
    return Claim(study, "berry_esseen", claim, look, slack, options, cost, sizes=sizes)


def _foreseen(
    sizes: Floats,
    seen: Sequence[Interval],
    drawn: int,
    level: float,
    measures_of: Callable[[Sequence[Interval]], Sequence[Measure]],
) -> float | None:
    """The replicates for a pass, if the distances fall from the first as claimed, unless that is ruled out."""
    first = seen[0].estimate if seen[0].estimate > _CLEAR_OF_NOISE / math.sqrt(drawn) else 0.0
    distances = np.minimum([each.estimate for each in seen], first * np.sqrt(sizes[0] / sizes))
    if any(each.lower > distance for each, distance in zip(seen, distances, strict=True)):
        return None

    def measures_at(count: int) -> Sequence[Measure]:
        margin = intervals.dkw_margin(count, level / len(sizes))
        return measures_of([intervals.dkw(each, margin) for each in distances])

    needed = replicates_to_pass(measures_at, drawn)
    # A first distance above its bound may yet refute the claim.
    return None if first and needed == math.inf else needed


def _limit(sizes: Floats, distances: Sequence[float], tolerance: float, floor: float) -> float:
    """What the lower half of the grid allows at the top size."""
    half = len(sizes) // 2
    return max(floor, float((distances[:half] * (sizes[:half] / sizes[-1]) ** (0.5 - tolerance)).max()))


def _envelope(sizes: Floats, distances: Sequence[Interval], tolerance: float, floor: float) -> Floats:
    top = _limit(sizes, [distance.estimate for distance in distances], tolerance, 0.0)
    return np.asarray(np.maximum(top * (sizes[-1] / sizes) ** (0.5 - tolerance), floor))


def _decay(sizes: Floats, distances: Sequence[Interval], tolerance: float, floor: float) -> Measure:
    def ratio(top_end: str, other_end: str) -> float:
        limit = _limit(sizes, [getattr(distance, other_end) for distance in distances], tolerance, floor)
        return float(getattr(distances[-1], top_end)) / limit if limit else math.inf

    interval = Interval(ratio("estimate", "estimate"), ratio("lower", "upper"), ratio("upper", "lower"), "DKW")
    # Raising the tolerance by s divides the ratio by at least (T/t)^s, t the largest size of the lower half.
    per_tolerance = None
    if 1 < interval.upper < math.inf and not floor:
        per_tolerance = (
            (interval.upper - 1) * math.log(sizes[-1] / sizes[len(sizes) // 2 - 1]) / math.log(interval.upper)
        )
    return Measure("the last distance over what that rate allows", interval, at_most=1.0, per_tolerance=per_tolerance)


def _summary(sizes: Floats, distances: Sequence[Interval]) -> str:
    """The best constant, and a slope only where every distance is resolved: noise flattens a slope fitted below it."""
    lower, upper = np.array([(distance.lower, distance.upper) for distance in distances]).T
    low = (lower * np.sqrt(sizes)).max()
    high = (upper * np.sqrt(sizes)).max()
    text = f"The best constant on this grid lies in [{low:.3g}, {high:.3g}]"
    if len(sizes) < 2 or lower.min() == 0:
        return f"{text}."
    w = weights(sizes.tolist())
    least = w @ np.log(np.where(w > 0, lower, upper))
    most = w @ np.log(np.where(w > 0, upper, lower))
    return f"{text}, and the slope of log distance on log size in [{least:.2f}, {most:.2f}]."
