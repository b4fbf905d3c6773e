"""The kinds of guard: which numbers each reads, what a pass of it proves, and the interval for its change.

A moment has an asymptotic interval, from `aspects`. The others count replicates, and are exact: a law on a grid, the
share of an event, and the share of a rare one, such as a value far in a tail or beyond all of the baseline's.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from esseen import intervals
from esseen.arguments import Floats
from esseen.baselines.moments import ASPECTS, repeat
from esseen.baselines.pins import Guard, SizePin, figure_name, series_name
from esseen.baselines.series import Series, Values
from esseen.intervals import Interval
from esseen.stats.clipping import CLIPPED, CLIPPED_SHARE, least_mean, least_variance
from esseen.stats.measure import Measure

BASELINE_SHARE = 0.25
"""The share of alpha that the baseline's own intervals spend, once."""

_SERIES = {"coverage": "misses", "pvalues": "pvalues", "small": "pvalues", "failures": "failures"}
_SERIES |= dict.fromkeys(("width", "wide", "widest", "narrowest"), "widths")
_RARE = ("below", "above", "low", "high", "error", "small", "widest", "narrowest", "failures")
_RARE_RATIO = 1.25


def names_read(guard: Guard) -> list[str]:
    if guard.kind == "stayed":
        return [series_name(name, guard.components[0]) for name in ("starts", "ends")]
    return [series_name(guard.prefix + _SERIES.get(guard.kind, "values"), index) for index in guard.components]


def observed(guard: Guard, series: Series) -> Values:
    """For each replicate, the value that a moment or a law is taken of, or whether the event happened."""
    first, *second = (series[name] for name in names_read(guard))
    match guard.kind:
        case "correlation":
            return np.column_stack([first, *second])
        case "dependence":
            return np.asarray((first > guard.points[0]) == (second[0] > guard.points[1]))
        case "stayed":
            return np.asarray(is_inside(guard, first) == is_inside(guard, second[0]))
        case "below" | "low" | "small" | "narrowest":
            return first < guard.points[0]
        case "above" | "high" | "wide" | "widest":
            return first > guard.points[0]
        case "error":
            return np.abs(first) > guard.points[0]
        case "varied":
            return np.asarray(first[:-1:2] != first[1::2])
    if guard.kind not in ASPECTS:
        return first
    return np.asarray((np.clip(first, guard.points[0], guard.points[1]) if guard.points else first) / guard.unit)


def is_inside(guard: Guard, values: Floats) -> Values:
    """Whether each lies above the guard's one point, or between its two."""
    return np.asarray(np.searchsorted(guard.points, values) == 1)


def share(events: Values, level: float) -> Interval:
    return intervals.clopper_pearson(int(np.count_nonzero(events)), len(events), level)


def shares_up_to(grid: Sequence[float], values: Floats) -> Floats:
    return np.asarray(np.sort(values).searchsorted(grid, "right") / len(values))


def measure(guard: Guard, series: Series, pairs: tuple[Series, Series], pin: SizePin, level: float) -> Measure:
    """The change since the baseline. A paired and an unpaired interval each spend half the level, and must agree."""
    values = observed(guard, series)
    name = f"{_name(guard)} (from se)" if guard.prefix else _name(guard)
    if guard.kind != "failures":
        name = figure_name(name, guard.components, pin.dimension, pin.names)
    if guard.kind == "varied":
        # Only a constant fails, which has no interval for any moment. An improvement may well vary less often.
        return Measure(name, share(values, level), -math.inf if values.any() else guard.lower, per_tolerance=None)
    if guard.kind in _RARE:
        return _rare_share(guard, name, share(values, level))
    stored = all(key in pairs[1] for key in names_read(guard))
    new, old = (observed(guard, side) if stored else values[:0] for side in pairs)
    change = _moment_change if guard.kind in ASPECTS else _law_change if guard.shares else _share_change
    interval, lowest, highest = change(guard, values, new, old, level / 2)
    return Measure(name, interval, lowest, highest, per_tolerance=None)


def _rare_share(guard: Guard, name: str, interval: Interval) -> Measure:
    """A proved change by `_RARE_RATIO` fails within the tolerance too: a rare wild value is a bug, however rare."""

    def within(lowest: float, highest: float) -> Measure:
        return Measure(name, interval, lowest if guard.two_sided else -math.inf, highest, per_tolerance=None)

    strict = within(guard.lower / _RARE_RATIO, guard.upper * _RARE_RATIO)
    loose = within(guard.estimate - guard.tolerance, guard.estimate + guard.tolerance)
    return strict if strict.verdict == "fail" else loose


Change = tuple[Interval, float, float]
"""An interval, and the limits that the guard sets it."""


def _moment_change(guard: Guard, values: Floats, new: Floats, old: Floats, level: float) -> Change:
    aspect, tolerance = ASPECTS[guard.kind], guard.tolerance
    paired = aspect.paired(new, old, guard.upper, level) if len(old) > 1 else (-math.inf, math.inf)
    change = _difference(aspect.interval(values, level * (1 - CLIPPED_SHARE)), guard, paired)
    # Replicates that repeat the stored ones need no interval of their own, unless those after them have run wild.
    if change.withheld and repeat(new, old) and abs(change.estimate) <= tolerance and math.isfinite(paired[1]):
        change = Interval(sum(paired) / 2, *paired, "repeated replicates", exact=False)
    if aspect.ratio:
        change = change.map(lambda log: math.exp(min(log, 700)))
    if change.withheld and guard.kind in ("rmse", "variance"):
        least = _least_over_limit(guard, values, level * CLIPPED_SHARE)
        if least > 1:
            change = Interval(change.estimate, (1 + tolerance) * least, math.inf, CLIPPED)
    lowest = 1 / (1 + tolerance) if aspect.ratio else -tolerance
    return change, -math.inf if aspect.only_worse and not guard.two_sided else lowest, aspect.ratio + tolerance


def _least_over_limit(guard: Guard, values: Floats, level: float) -> float:
    """A lower limit for the RMSE or variance over the most that its guard allows, however heavy the tails are."""
    limit = math.exp(guard.upper) * (1 + guard.tolerance)
    if guard.kind == "variance":
        return least_variance(values / math.sqrt(limit), level)
    with np.errstate(over="ignore"):
        return math.sqrt(least_mean(np.square(values / limit), level))


def _share_change(guard: Guard, events: Values, new: Values, old: Values, level: float) -> Change:
    gained, lost = share(new & ~old, level / 2), share(old & ~new, level / 2)
    change = _difference(share(events, level), guard, (gained.lower - lost.upper, gained.upper - lost.lower))
    return change, -guard.tolerance if guard.two_sided else -math.inf, guard.tolerance


def _law_change(guard: Guard, values: Floats, new: Floats, old: Floats, level: float) -> Change:
    grid = np.array(guard.points)
    gap = float(np.abs(shares_up_to(guard.points, values) - guard.shares).max())
    crossings = int(((new[:, None] <= grid) != (old[:, None] <= grid)).sum(axis=0).max())
    paired = intervals.clopper_pearson(crossings, len(new), level / len(grid)).upper
    interval = intervals.dkw(gap, guard.upper + intervals.dkw_margin(len(values), level))
    return _within(interval, (0.0, paired)), -math.inf, guard.tolerance


def _difference(new: Interval, old: Guard, paired: tuple[float, float]) -> Interval:
    estimate, lower, upper = new.estimate - old.estimate, new.lower - old.upper, new.upper - old.lower
    return _within(replace(new, estimate=estimate, lower=lower, upper=upper), paired)


def _within(interval: Interval, paired: tuple[float, float]) -> Interval:
    lower, upper = max(interval.lower, paired[0]), min(interval.upper, paired[1])
    if interval.withheld or lower > upper:
        return replace(interval, rough=None)
    return replace(interval, estimate=min(max(interval.estimate, lower), upper), lower=lower, upper=upper)


def _name(guard: Guard) -> str:
    match guard.kind:
        case "law":
            return "the distance to the baseline's law"
        case "pvalues":
            return "the distance to the baseline's law of p-values"
        case "coverage":
            return "the loss of coverage"
        case "below" | "above":
            return f"the share of values {guard.kind} the baseline's range (it ends at {guard.points[0]:.6g})"
        case "low" | "high" | "small" | "error":
            side = {"low": "values below", "high": "values above", "small": "p-values below", "error": "|errors| above"}
            return f"the share of {side[guard.kind]} {guard.points[0]:.6g} (it was {guard.estimate:.3g})"
        case "failures":
            return f"the failure rate (it was {guard.estimate:.3g})"
        case "varied":
            return "the share of pairs of replicates that differ"
        case "narrowest":
            return f"the share of intervals of width below {guard.points[0]:.4g}"
        case "wide":
            return f"the growth in the share of intervals of width above {guard.points[0]:.4g}"
        case "widest":
            return f"the share of intervals of width above {guard.points[0]:.4g}"
        case "stayed":
            ends = " and ".join(f"{point:.4g}" for point in guard.points)
            where = f"on their side of {ends}" if len(guard.points) == 1 else f"between {ends} or outside"
            return f"the loss of mixing (the growth in the share of chains that stay {where})"
        case "dependence":
            return "the change in the dependence (the share on one side of their medians)"
    clipped = " (clipped at {:.4g} and {:.4g})".format(*guard.points) if guard.points else ""
    return ASPECTS[guard.kind].name + clipped


def promise(guards: Sequence[Guard]) -> str:
    """What a pass proves, with the widest limit that any component has."""
    by_kind: dict[str, list[Guard]] = {}
    alike = {"above": "below", "high": "low", "small": "low"}
    for guard in guards:
        if guard.kind != "varied" and (guard.kind != "failures" or guard.estimate):
            by_kind.setdefault(alike.get(guard.kind, guard.kind), []).append(guard)
    *others, last = (_promise(kind, of_kind) for kind, of_kind in by_kind.items())
    return f"{', '.join(others)} and {last}" if others else last


def _promise(kind: str, guards: Sequence[Guard]) -> str:
    most, amount = max(guard.tolerance for guard in guards), max(guard.tolerance * guard.unit for guard in guards)
    percent, clipped = f"{100 * most:.3g}", any(guard.points for guard in guards)
    both = all(guard.two_sided for guard in guards)
    return {
        "rmse": f"the RMSE{' of the clipped errors' * clipped} is at most {percent}% larger",
        "bias": f"|bias| is at most {amount:.3g} larger",
        "mean": f"the mean is within {amount:.3g}",
        "variance": f"the variance{' of the clipped values' * clipped} is within {percent}%",
        "law": f"the distribution function is within {most:.3g} at each percentile",
        "pvalues": f"the p-values' distribution function is within {most:.3g} at each percentile",
        "below": f"at most {percent}% of values lie beyond each end of the range",
        "low": f"the shares in the tails are within {percent} points",
        "error": f"the shares of large errors are at most {percent} points higher",
        "failures": f"the failure rate is at most {percent} points higher",
        "coverage": f"coverage is at most {percent} points lower",
        "width": f"the mean width is {f'within {percent}%' if both else f'at most {percent}% larger'}",
        "wide": f"the share of wide intervals is at most {percent} points higher{' or lower' * both}",
        "widest": f"at most {percent}% of intervals are over 5% wider than the widest",
        "narrowest": f"at most {percent}% are over 5% narrower than the narrowest",
        "stayed": f"the shares of chains that stay in a part of the target are at most {percent} points higher",
        "correlation": f"correlations are within {most:.3g}",
        "dependence": f"pairs of components are on one side of their medians as often to within {percent} points",
    }[kind]
