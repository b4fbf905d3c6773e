"""The kinds of guard, in one table. Baseline files name a kind by its key there, so the keys never change."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from esseen.arguments import Floats
from esseen.baselines.guards import changes, moments
from esseen.baselines.guards.changes import Observations
from esseen.baselines.pins import Figures, Guard, SizePin, figure_name, readable, series_name
from esseen.baselines.series import SeriesByName, Values
from esseen.stats.measure import Measure

BASELINE_SHARE = 0.25
"""The share of alpha that the baseline's own intervals spend, once."""


@dataclass(frozen=True, kw_only=True)
class GuardKind:
    """All that differs between the kinds of guard, once they are chosen.

    Attributes:
        reads: The series that it reads, of each of its components.
        observe: From the guard and those series, to a number or an event for each replicate.
        change: Gives the interval for its change, and the limits on that. A `Moment` stands for `changes.of_moment`.
        name: That of its measure, as a template that is filled from the `guard`.
        name_with_two_points: Takes the place of `name` for a guard that has two points.
        promise: What a pass proves, as a template that is filled with the largest tolerance: as the number `most`, in
            `percent`, and as an `amount` in the unit of the values. Kinds with the same promise share one phrase.
        promise_if_clipped, promise_if_two_sided: Take the place of `promise`, if any of the guards has points, or if
            all of them are two-sided.
        figures: By name, the functions that give its figures from the guard and its series. None is left out.
        is_location: Its figures are places among the values, and need digits enough for their spread.
        is_quiet_at_zero: A pinned estimate of 0 goes without saying, and is not promised.
        is_of_whole_replicate: It concerns no one component, so its measure names none.
        topic: What a pin lacks if it has no guard of any kind with this topic.
    """

    reads: tuple[str, ...] = ("values",)
    observe: Callable[..., Values]
    change: moments.Moment | Callable[[Guard, Observations, float], Measure]
    name: str
    name_with_two_points: str = ""
    promise: str = ""
    promise_if_clipped: str = ""
    promise_if_two_sided: str = ""
    figures: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    is_location: bool = False
    is_quiet_at_zero: bool = False
    is_of_whole_replicate: bool = False
    topic: str = ""


def _as_they_are(guard: Guard, values: Values) -> Values:
    return values


def _in_unit(guard: Guard, values: Floats) -> Values:
    """The values in the guard's unit, clipped at its points if it has any."""
    if guard.points:
        values = np.clip(values, guard.points[0], guard.points[1])
    return values / guard.unit


def _is_below(guard: Guard, values: Floats) -> Values:
    return values < guard.points[0]


def _is_above(guard: Guard, values: Floats) -> Values:
    return values > guard.points[0]


def _are_on_one_side(guard: Guard, first: Floats, second: Floats) -> Values:
    return np.asarray((first > guard.points[0]) == (second > guard.points[1]))


def is_inside(guard: Guard, values: Floats) -> Values:
    """Whether each value lies above the guard's one point, or between its two."""
    return np.asarray(np.searchsorted(guard.points, values) == 1)


def _has_stayed(guard: Guard, starts: Floats, ends: Floats) -> Values:
    return np.asarray(is_inside(guard, starts) == is_inside(guard, ends))


def _share_crossing_median(guard: Guard, starts: Floats, ends: Floats) -> float | None:
    return float(np.mean(~_has_stayed(guard, starts, ends))) if len(guard.points) == 1 else None


_CLIPPED_AT = " (clipped at {guard.points[0]:.4g} and {guard.points[1]:.4g})"
_POINT_AND_SHARE = "{guard.points[0]:.6g} (it was {guard.estimate:.3g})"
_IN_RANGE = "at most {percent}% of values lie beyond each end of the range"
_SAME_TAILS = "the shares in the tails are within {percent} points"
_STAYING = "the loss of mixing (the growth in the share of chains that stay "

KINDS: Mapping[str, GuardKind] = {
    "rmse": GuardKind(
        observe=_in_unit,
        change=moments.RMSE,
        name="the RMSE over the baseline's",
        name_with_two_points="the RMSE over the baseline's" + _CLIPPED_AT,
        promise="the RMSE is at most {percent}% larger",
        promise_if_clipped="the RMSE of the clipped errors is at most {percent}% larger",
        figures={"RMSE": lambda guard, errors: np.sqrt(np.mean(np.square(errors)))},
        topic="the estimate",
    ),
    "bias": GuardKind(
        observe=_in_unit,
        change=moments.BIAS,
        name="the growth of |bias|, in baseline RMSEs",
        promise="|bias| is at most {amount:.3g} larger",
        figures={"absolute bias": lambda guard, errors: abs(errors.mean())},
        topic="the estimate",
    ),
    "error": GuardKind(
        observe=lambda guard, errors: _is_above(guard, np.abs(errors)),
        change=changes.of_rare_share,
        name="the share of |errors| above " + _POINT_AND_SHARE,
        promise="the shares of large errors are at most {percent} points higher",
        figures={"largest absolute error": lambda guard, errors: np.abs(errors).max()},
        topic="the largest errors",
    ),
    "mean": GuardKind(
        observe=_in_unit,
        change=moments.MEAN,
        name="the shift of the mean, in baseline standard deviations",
        promise="the mean is within {amount:.3g}",
        figures={"mean": lambda guard, values: values.mean()},
        is_location=True,
    ),
    "variance": GuardKind(
        observe=_in_unit,
        change=moments.VARIANCE,
        name="the variance over the baseline's",
        name_with_two_points="the variance over the baseline's" + _CLIPPED_AT,
        promise="the variance is within {percent}%",
        promise_if_clipped="the variance of the clipped values is within {percent}%",
        figures={"standard deviation": lambda guard, values: values.std()},
    ),
    "law": GuardKind(
        observe=_as_they_are,
        change=changes.of_law,
        name="the distance to the baseline's law",
        promise="the distribution function is within {most:.3g} at each percentile",
        figures={
            "lower quartile": lambda guard, values: np.quantile(values, 0.25),
            "upper quartile": lambda guard, values: np.quantile(values, 0.75),
        },
        is_location=True,
        topic="the estimate",
    ),
    "below": GuardKind(
        observe=_is_below,
        change=changes.of_rare_share,
        name="the share of values below the baseline's range (it ends at {guard.points[0]:.6g})",
        promise=_IN_RANGE,
        figures={"smallest value": lambda guard, values: values.min()},
        is_location=True,
        topic="the range",
    ),
    "above": GuardKind(
        observe=_is_above,
        change=changes.of_rare_share,
        name="the share of values above the baseline's range (it ends at {guard.points[0]:.6g})",
        promise=_IN_RANGE,
        figures={"largest value": lambda guard, values: values.max()},
        is_location=True,
        topic="the range",
    ),
    "low": GuardKind(
        observe=_is_below,
        change=changes.of_rare_share,
        name="the share of values below " + _POINT_AND_SHARE,
        promise=_SAME_TAILS,
    ),
    "high": GuardKind(
        observe=_is_above,
        change=changes.of_rare_share,
        name="the share of values above " + _POINT_AND_SHARE,
        promise=_SAME_TAILS,
    ),
    # It fails only a constant, which has no interval for any moment. An improvement may well vary less often.
    "varied": GuardKind(
        observe=lambda guard, values: values[:-1:2] != values[1::2],
        change=changes.of_occurrence,
        name="the share of pairs of replicates that differ",
    ),
    "coverage": GuardKind(
        reads=("misses",),
        observe=_as_they_are,
        change=changes.of_share,
        name="the loss of coverage",
        promise="coverage is at most {percent} points lower",
        figures={"coverage": lambda guard, misses: 1 - misses.mean()},
        topic="the coverage",
    ),
    "width": GuardKind(
        reads=("widths",),
        observe=_in_unit,
        change=moments.WIDTH,
        name="the intervals' mean width over the baseline's",
        promise="the mean width is at most {percent}% larger",
        promise_if_two_sided="the mean width is within {percent}%",
        figures={"mean width": lambda guard, widths: widths.mean()},
        topic="the intervals' width",
    ),
    "wide": GuardKind(
        reads=("widths",),
        observe=_is_above,
        change=changes.of_share,
        name="the growth in the share of intervals of width above {guard.points[0]:.4g}",
        promise="the share of wide intervals is at most {percent} points higher",
        promise_if_two_sided="the share of wide intervals is at most {percent} points higher or lower",
        figures={"median width": lambda guard, widths: np.quantile(widths, 0.5, method="lower")},
        topic="the intervals' width",
    ),
    "widest": GuardKind(
        reads=("widths",),
        observe=_is_above,
        change=changes.of_rare_share,
        name="the share of intervals of width above {guard.points[0]:.4g}",
        promise="at most {percent}% of intervals are over 5% wider than the widest",
    ),
    "narrowest": GuardKind(
        reads=("widths",),
        observe=_is_below,
        change=changes.of_rare_share,
        name="the share of intervals of width below {guard.points[0]:.4g}",
        promise="at most {percent}% are over 5% narrower than the narrowest",
    ),
    "pvalues": GuardKind(
        reads=("pvalues",),
        observe=_as_they_are,
        change=changes.of_law,
        name="the distance to the baseline's law of p-values",
        promise="the p-values' distribution function is within {most:.3g} at each percentile",
        figures={"share of p-values up to 0.05": lambda guard, pvalues: np.mean(pvalues <= 0.05)},
        topic="the p-values",
    ),
    "small": GuardKind(
        reads=("pvalues",),
        observe=_is_below,
        change=changes.of_rare_share,
        name="the share of p-values below " + _POINT_AND_SHARE,
        promise=_SAME_TAILS,
    ),
    "correlation": GuardKind(
        observe=lambda guard, first, second: np.column_stack([first, second]),
        change=moments.CORRELATION,
        name="the change in the correlation",
        promise="correlations are within {most:.3g}",
        figures={"correlation": lambda guard, first, second: np.corrcoef(first, second)[0, 1]},
        topic="the dependence between components",
    ),
    "dependence": GuardKind(
        observe=_are_on_one_side,
        change=changes.of_share,
        name="the change in the dependence (the share on one side of their medians)",
        promise="pairs of components are on one side of their medians as often to within {percent} points",
        topic="the dependence between components",
    ),
    "stayed": GuardKind(
        reads=("starts", "ends"),
        observe=_has_stayed,
        change=changes.of_share,
        name=_STAYING + "on their side of {guard.points[0]:.4g})",
        name_with_two_points=_STAYING + "between {guard.points[0]:.4g} and {guard.points[1]:.4g} or outside)",
        promise="the shares of chains that stay in a part of the target are at most {percent} points higher",
        figures={"share of chains that cross the median": _share_crossing_median},
        topic="the mixing",
    ),
    "failures": GuardKind(
        reads=("failures",),
        observe=_as_they_are,
        change=changes.of_rare_share,
        name="the failure rate (it was {guard.estimate:.3g})",
        promise="the failure rate is at most {percent} points higher",
        figures={"failure rate": lambda guard, failed: failed.mean() if guard.estimate or failed.any() else None},
        is_quiet_at_zero=True,
        is_of_whole_replicate=True,
    ),
}


def names_read(guard: Guard) -> list[str]:
    """The names of the series that the guard reads."""
    return [series_name(guard.prefix + name, index) for name in KINDS[guard.kind].reads for index in guard.components]


def observed(guard: Guard, series: SeriesByName) -> Values:
    """For each replicate, the value that a moment or a law is taken of, or whether the event happened."""
    return KINDS[guard.kind].observe(guard, *(series[name] for name in names_read(guard)))


def measure(
    guard: Guard, series: SeriesByName, pairs: tuple[SeriesByName, SeriesByName], pin: SizePin, level: float
) -> Measure:
    """The change since the pin. `pairs` has the first new replicates, and the stored ones that go with them."""
    kind = KINDS[guard.kind]
    values = observed(guard, series)
    new, old = pairs
    if all(name in old for name in names_read(guard)):
        seen = Observations(values, observed(guard, new), observed(guard, old))
    else:
        seen = Observations(values, values[:0], values[:0])
    if isinstance(kind.change, moments.Moment):
        change = changes.of_moment(kind.change, guard, seen, level)
    else:
        change = kind.change(guard, seen, level)
    return replace(change, name=_name_of_measure(guard, pin))


def _name_of_measure(guard: Guard, pin: SizePin) -> str:
    kind = KINDS[guard.kind]
    template = kind.name
    if len(guard.points) == 2 and kind.name_with_two_points:
        template = kind.name_with_two_points
    name = template.format(guard=guard)
    if guard.prefix:
        name += " (from se)"
    if kind.is_of_whole_replicate:
        return name
    return figure_name(name, guard.components, pin.dimension, pin.names)


def promise(guards: Sequence[Guard]) -> str:
    """What a pass of these guards proves, with the widest limit that any component has."""
    by_promise: dict[str, list[Guard]] = {}
    for guard in guards:
        kind = KINDS[guard.kind]
        if kind.promise and (guard.estimate or not kind.is_quiet_at_zero):
            by_promise.setdefault(kind.promise, []).append(guard)
    *others, last = (_shared_promise(alike) for alike in by_promise.values())
    return f"{', '.join(others)} and {last}" if others else last


def _shared_promise(guards: Sequence[Guard]) -> str:
    kind = KINDS[guards[0].kind]
    template = kind.promise
    if kind.promise_if_clipped and any(guard.points for guard in guards):
        template = kind.promise_if_clipped
    if kind.promise_if_two_sided and all(guard.two_sided for guard in guards):
        template = kind.promise_if_two_sided
    most = max(guard.tolerance for guard in guards)
    amount = max(guard.tolerance * guard.unit for guard in guards)
    return template.format(most=most, percent=f"{100 * most:.3g}", amount=amount)


@np.errstate(all="ignore")
def figures_of(series: SeriesByName, guards: Sequence[Guard], dimension: int, names: Sequence[str] | None) -> Figures:
    """The figures that go with these guards, but for any that is infinite."""
    figures = {}
    for guard in guards:
        kind = KINDS[guard.kind]
        columns = [series[name] for name in names_read(guard)]
        spread = float(columns[0].std()) if kind.is_location else math.inf
        for name, figure_of in kind.figures.items():
            value = figure_of(guard, *columns)
            if value is None or not np.isfinite(value):
                continue
            full_name = figure_name(f"{name} from se" if guard.prefix else name, guard.components, dimension, names)
            figures[full_name] = readable(value, spread)
    return figures
