"""Does a tail bound hold?"""

import math
from collections.abc import Callable, Sequence
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from esseen.arguments import Floats, finite_array, not_negative
from esseen.checks._shared import Scaling, errors_beyond, proportion, scale_factor
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.intervals import Interval, clopper_pearson
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure
from esseen.stats.needed import replicates_to_pass
from esseen.stats.planning import Cost, Plan
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_DEFAULT_LEVELS = np.geomspace(0.5, 0.001, 10)
_SEARCH_RANGE = (1e-100, 1e100)
_VACUOUS = "The bound allows any probability at every threshold, so it says nothing there. Give larger thresholds=."
_OUT_OF_REACH = "A threshold where the bound is below about 20 / max_replicates can refute the claim but never pass."


@check(Plan(lambda reach: reach.relative(reach.p or 0.001)))
def deviation(
    study: Study,
    bound: Callable[[float], float],
    *,
    thresholds: ArrayLike | None = None,
    scaling: Scaling = 1.0,
    tolerance: float = 0.1,
    between: bool = False,
    **options: Unpack[Options],
) -> Claim:
    """Claim that P(scaling |error| > x) <= (1 + tolerance) bound(x) at each threshold x. Exact.

    Args:
        bound: A decreasing function of x.
        thresholds: By default ten, where the bound falls from 0.5 to 0.001.
        scaling: A number or a function of the size. By default the errors are taken as they are.
        between: Cover every x from the first threshold to the last, by holding each to the bound at the next.
    """
    tolerance = not_negative("tolerance", tolerance)
    if not callable(bound):
        raise UsageError(
            f"bound must be a function of the threshold, such as lambda x: 2*np.exp(-x**2/2), not {bound!r}."
        )
    points = _default_thresholds(bound) if thresholds is None else np.unique(finite_array("thresholds", thresholds))
    bounds = np.array([_bound_at(bound, x) for x in points])
    held_to = np.append(bounds[1:], bounds[-1:]) if between else bounds
    counted = np.flatnonzero(held_to * (1 + tolerance) < 1)

    def measures_of(tails: Sequence[Interval]) -> list[Measure]:
        return [
            Measure(
                f"the tail beyond {points[j]:.6g} over its bound",
                _ratio(tail, bounds[j], held_to[j]),
                at_most=1 + tolerance,
                stated=(0, 1),
                per_tolerance=1,
            )
            for j, tail in zip(counted, tails, strict=True)
        ]

    def foreseen(tails: Sequence[Interval], drawn: int, level: float) -> float | None:
        """Few bounds are tight, so the tails are taken to stay as they are unless one is above its bound."""
        seen = np.array([tail.estimate for tail in tails])
        limits = bounds[counted]
        # One or two events where the bound allows hardly any say little.
        shares = np.where(seen * drawn < 3, np.minimum(seen, limits / 2), seen)
        if (shares > limits).any():
            return None

        def measures_at(count: int) -> list[Measure]:
            return measures_of([clopper_pearson(round(share * count), count, level) for share in shares])

        return replicates_to_pass(measures_at, drawn)

    def look(whole_level: float, sample: Sample) -> Look:
        factor = scale_factor(sample, scaling)
        if not counted.size:
            return Look([], advice=_VACUOUS, hopeless=True)
        level = whole_level / counted.size
        tails = [proportion(sample, errors_beyond(sample, points[j] / factor), level) for j in counted]
        table = {"threshold": points[counted], "tail": [t.estimate for t in tails], "lower": [t.lower for t in tails]}
        columns = {**table, "upper": [t.upper for t in tails], "bound": bounds[counted]}
        advice = _OUT_OF_REACH if held_to.min() * sample.replicates < 20 else ""
        return Look(
            measures_of(tails),
            lambda: Figure("tail", columns),
            advice=advice,
            bounds=2 * counted.size,
            foresee=lambda: foreseen(tails, sample.replicates, level),
        )

    def claim(slack: float) -> str:
        words = f"the probability of a larger error is at most {f'{1 + slack:g} times ' if slack > 0 else ''}its bound"
        if counted.size == 1:
            return f"{words} at the threshold {points[counted[0]]:.6g}"
        which = "every threshold" if between else f"{counted.size} thresholds"
        return (
            f"{words} at {which} from {points[counted[0]]:.6g} to {points[counted[-1]]:.6g}" if counted.size else words
        )

    # A pass must leave the furthest tail well short of certain.
    smallest = float(held_to[counted].min()) if counted.size else 0.0
    cost = Cost(loosest=(1 + smallest) / (2 * smallest) - 1 if smallest else math.inf)
    return Claim(study, "deviation", claim, look, tolerance, options, cost)


def _ratio(tail: Interval, bound: float, held_to: float) -> Interval:
    def over(probability: float, limit: float) -> float:
        return probability / float(limit) if limit else (math.inf if probability else 0.0)

    ends = over(tail.lower, bound), over(tail.upper, held_to)
    return Interval(over(tail.estimate, bound), *ends, tail.method, possible=(0, over(1, held_to)))


def _bound_at(bound: Callable[[float], float], x: float) -> float:
    with np.errstate(all="ignore"):
        value = float(bound(np.float64(x)))
    if not value >= 0:
        raise UsageError(
            f"bound({x:g}) is {value}, which is no probability. Mend it, or give thresholds= that avoid it."
        )
    return value


def _default_thresholds(bound: Callable[[float], float]) -> Floats:
    """Where the bound crosses each default level. The search starts at 1, so it visits no needlessly extreme x."""
    found = []
    for level in _DEFAULT_LEVELS:
        low = high = 1.0
        while _bound_at(bound, high) > level and high < _SEARCH_RANGE[1]:
            low = high
            high = 2 * high
        while _bound_at(bound, low) <= level and low > _SEARCH_RANGE[0]:
            low, high = low / 2, low
        if _bound_at(bound, high) <= level:
            # Bisection rather than a root finder, to end on the low side of a bound that jumps.
            for _ in range(40):
                middle = (low + high) / 2
                low, high = (middle, high) if _bound_at(bound, middle) > level else (low, middle)
            found.append(high)
    return np.unique(np.array(found, dtype=np.float64))
