"""Chooses the guards of a pin at one size, and sets each tolerance to what the replicates support."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from esseen import intervals
from esseen.arguments import Floats
from esseen.baselines.guards import changes, kinds, moments
from esseen.baselines.pins import Guard, series_name
from esseen.baselines.series import (
    SeriesByName,
)
from esseen.intervals import Interval
from esseen.stats import sentences

LESSER_EFFORT = 2**16
"""The replicates at each smaller size that takes calls of its own, and for the mixing of a chain."""
_MOST_CORRELATED = 10
_PERCENTILES = np.linspace(0.01, 0.99, 99)
_SHARE_TOLERANCE, _MISS_TOLERANCE, _RANGE_TOLERANCE, _WIDEST_TOLERANCE = 0.02, 0.25, 0.0015, 0.01
_TAILS, _RARE_TOLERANCE = (0.02, 0.005, 0.001), 0.0025
# The parts of its target that a chain should enter and leave, by their quantiles. One that jumps to its mirror image
# crosses the median, but stays in the middle half or outside it.
_PARTS = ((0.5,), (0.25, 0.75), (0.05, 0.95))
_MIXING_TOLERANCE = 0.1
_LAST_BITS = 1e-9
# With fewer replicates it is luck whether squares, or values of greater kurtosis, give an interval on another seed.
_STEADY_TAILS, _MILD_KURTOSIS = 2**14, 10
_CLIPPED = (0.01, 0.05, 0.2)


@dataclass(frozen=True)
class Chooser:
    """Chooses the guards of one size. A tolerance is the default, or `room` times the reach of the guard's interval."""

    series: SeriesByName
    level: float
    room: float

    def all(self, dimension: int, estimator: bool) -> Iterator[Guard]:
        for index in range(dimension):
            if series_name("values", index) in self.series:
                yield from self._of_values(index, estimator)
            for prefix in ("", "se "):
                if series_name(f"{prefix}widths", index) in self.series:
                    yield from self._of_intervals(replace(_blank("width", index), prefix=prefix))
            if series_name("pvalues", index) in self.series:
                yield self._law("pvalues", index)
                yield from self._tails("small", index)
            if series_name("starts", index) in self.series:
                yield from self._of_mixing(index)
        if dimension > 1 and series_name("values", 0) in self.series:
            yield from self._of_pairs(dimension)
        yield self._rare(_blank("failures", 0))

    def _of_values(self, index: int, estimator: bool) -> Iterator[Guard]:
        values = self.series[series_name("values", index)]
        spread = self._spread("rmse" if estimator else "variance", index)
        centre = self._moment(_blank("bias" if estimator else "mean", index, unit=_unit(values, estimator)))
        if centre and len(values) < LESSER_EFFORT and _is_heavy(values / centre.unit):
            centre = None
        yield from filter(None, (spread, centre) if estimator else (centre, spread))
        # Where moments cannot be trusted, the law stands in for them.
        if not (estimator and spread and centre):
            yield self._law("law", index)
        if estimator:
            # By Markov's inequality, an RMSE that is no larger keeps the share beyond this within the tolerance.
            far = max(np.abs(values).max(), _unit(values, estimator) / math.sqrt(_RANGE_TOLERANCE))
            yield self._edge(_blank("error", index), _beyond(far, _LAST_BITS))
            if not spread or spread.points:
                yield from self._tails("error", index)
        else:
            yield self._edge(_blank("below", index), _beyond(values.min(), -_LAST_BITS))
            yield self._edge(_blank("above", index), _beyond(values.max(), _LAST_BITS))
            yield from (*self._tails("low", index), *self._tails("high", index))
        varied = _blank("varied", index)
        differ = kinds.observed(varied, self.series)
        interval = changes.share(differ, self.level)
        # Only if as many replicates of a constant could refute it.
        if interval.lower > 2 * changes.share(differ & False, self.level).upper:
            yield self._set(varied, interval, 0.0)

    def _tails(self, kind: str, index: int) -> Iterator[Guard]:
        """The shares beyond a few far quantiles of the pilot, which the law's grid and clipped moments do not see."""
        guard, sign = replace(_blank(kind, index), two_sided=kind != "error"), -1 if kind in ("low", "small") else 1
        pilot = _pilot(self.series[kinds.names_read(guard)[0]])
        pilot = np.abs(pilot) if kind == "error" else sign * pilot
        distinct, cuts = _cuts(pilot)
        points = cuts[distinct.searchsorted(np.quantile(pilot, 1 - np.array(_TAILS), method="lower"))]
        if kind == "error":
            # Nearer in, a better estimator with a law of another shape could have more errors.
            points = np.maximum(points, 3 * _unit(np.minimum(pilot, points[0]), estimator=True))
        for point in np.unique(points).tolist():
            yield self._rare(replace(guard, points=(sign * point,)))

    def _spread(self, kind: str, index: int) -> Guard | None:
        """Of the values as they are, or else clipped as little as gives an interval."""
        values, estimator = self.series[series_name("values", index)], kind == "rmse"
        if len(values) >= _STEADY_TAILS and (whole := self._moment(_blank(kind, index, unit=_unit(values, estimator)))):
            return whole
        for share in _CLIPPED:
            cap = float(np.quantile(np.abs(values), 1 - share))
            ends = (-cap, cap) if estimator else tuple(np.quantile(values, [share / 2, 1 - share / 2]).tolist())
            unit = _unit(np.clip(values, ends[0], ends[1]), estimator)
            clipped = self._moment(_blank(kind, index, unit=unit, points=ends))
            if clipped and not _is_heavy(_moment_of(kind).of(kinds.observed(clipped, self.series))[1]):
                return clipped
        return None

    def _of_intervals(self, guard: Guard) -> Iterator[Guard]:
        """With no truth, no loss of coverage would show that they have become too narrow."""
        [name], coverage = kinds.names_read(guard), replace(guard, kind="coverage")
        widths, slack = self.series[name], moments.WIDTH.tolerance
        if (misses := self.series.get(kinds.names_read(coverage)[0])) is not None:
            interval = changes.share(misses, self.level)
            yield self._set(coverage, interval, _MISS_TOLERANCE * max(interval.estimate, 0.01))
        guard = replace(guard, two_sided=misses is None)
        if mean := widths.min() >= 0 and self._moment(guard):
            yield mean
        else:
            quantiles = np.unique(np.quantile(_pilot(widths), [0.5, 0.9], method="lower"))
            finite = quantiles[np.isfinite(quantiles)].tolist() or [np.finfo(float).max / 2]
            yield from (self._share(replace(guard, kind="wide", points=(_beyond(each, slack),))) for each in finite)
        if math.isfinite(widest := widths.max()):
            yield self._edge(replace(guard, kind="widest"), _beyond(widest, slack), _WIDEST_TOLERANCE)
        if misses is None and math.isfinite(narrowest := widths.min()):
            yield self._edge(replace(guard, kind="narrowest"), _beyond(narrowest, -slack), _WIDEST_TOLERANCE)

    def _of_mixing(self, index: int) -> Iterator[Guard]:
        """The share of chains that end in the part of the target where they started must not grow."""
        pilot = _pilot(self.series[series_name("starts", index)])
        distinct, cuts = _cuts(pilot)
        # No cut lies beyond the largest value, which would leave a mostly 1 indicator on one side of them all.
        cuts = np.minimum(cuts, cuts[max(len(cuts) - 2, 0)])
        ends = (cuts[distinct.searchsorted(np.quantile(pilot, part, method="lower"))] for part in _PARTS)
        for points in dict.fromkeys(tuple(np.unique(each).tolist()) for each in ends):
            guard = _blank("stayed", index, points=points)
            interval = changes.share(kinds.observed(guard, self.series)[len(pilot) :], self.level)
            inside = float(kinds.is_inside(guard, pilot).mean())
            moved = 1 - interval.estimate
            # A kernel that overshoots moves more often than independent draws do, and those are no loss.
            overshoot = max(moved - 2 * inside * (1 - inside), 0.0)
            guard = self._set(guard, interval, _MIXING_TOLERANCE * moved)
            yield replace(guard, tolerance=sentences.rounded_up(guard.tolerance + overshoot))

    def _of_pairs(self, dimension: int) -> Iterator[Guard]:
        medians = [_halving_point(_pilot(self.series[series_name("values", index)])) for index in range(dimension)]
        for i, j in itertools.combinations(range(dimension), 2):
            correlation = dimension <= _MOST_CORRELATED and self._moment(_blank("correlation", i, j))
            dependence = replace(_blank("dependence", i, j, points=(medians[i], medians[j])), two_sided=True)
            yield correlation or self._share(dependence)

    def _moment(self, guard: Guard) -> Guard | None:
        """None unless each part of the replicates gives an interval too, since another seed must give one as well."""
        aspect, values = _moment_of(guard.kind), kinds.observed(guard, self.series)
        # Halves only where the replicates are few, and nothing as sharp could stand in.
        scarce = len(values) < LESSER_EFFORT and guard.kind not in ("width", "correlation")
        parts = [values, *np.array_split(values, 2 if scarce else 4)]
        if len(values) < 4 or any(aspect.interval(part, self.level).withheld for part in parts):
            return None
        return self._set(guard, aspect.interval(values, self.level), aspect.tolerance, aspect.ratio)

    def _law(self, kind: str, index: int) -> Guard:
        values = kinds.observed(_blank(kind, index), self.series)
        distinct, cuts = _cuts(values)
        places = np.unique(distinct.searchsorted(np.quantile(values, _PERCENTILES, method="lower")))
        grid = (_beyond(distinct[0], -_LAST_BITS), *cuts[places].tolist())
        law = replace(_blank(kind, index, points=grid), shares=tuple(changes.shares_up_to(grid, values).tolist()))
        return self._set(law, intervals.dkw(0.0, intervals.dkw_margin(len(values), self.level)), _SHARE_TOLERANCE)

    def _share(self, guard: Guard) -> Guard:
        """Counted on other replicates than those that chose its thresholds."""
        events = kinds.observed(guard, self.series)
        return self._set(guard, changes.share(events[len(_pilot(events)) :], self.level), _SHARE_TOLERANCE)

    def _rare(self, guard: Guard) -> Guard:
        events = kinds.observed(guard, self.series)
        interval = changes.share(events[len(_pilot(events)) * bool(guard.points) :], self.level)
        return self._set(guard, interval, sentences.rounded_up(interval.estimate / 2 + _RARE_TOLERANCE))

    def _edge(self, guard: Guard, edge: float, tolerance: float = _RANGE_TOLERANCE) -> Guard:
        """The share beyond the extreme of M values is at most Beta(1, M), as for an event that never happened."""
        guard = replace(guard, points=(edge,), two_sided=False)
        return self._set(guard, changes.share(kinds.observed(guard, self.series), self.level), tolerance)

    def _set(self, guard: Guard, interval: Interval, default: float, ratio: bool = False) -> Guard:
        needed = self.room * max(interval.upper - interval.estimate, interval.estimate - interval.lower)
        needed = math.expm1(min(needed, 700)) if ratio else needed
        tolerance = default if needed <= default else sentences.rounded_up(needed)
        limits = {key: float(getattr(interval, key)) for key in ("estimate", "lower", "upper")}
        return replace(guard, tolerance=tolerance, **limits)  # type: ignore[arg-type]


def _blank(kind: str, *components: int, unit: float = 1.0, points: tuple[float, ...] = ()) -> Guard:
    return Guard(kind, components, 0.0, 0.0, 0.0, 0.0, unit, points)


def _is_heavy(values: Floats) -> bool:
    squares = np.square(values - values.mean())
    return bool(np.mean(squares**2) > _MILD_KURTOSIS * squares.mean() ** 2)


def _unit(values: Floats, estimator: bool) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        # The norm scales as it sums, so that no square overflows or vanishes.
        spread = float(linalg.norm(values if estimator else values - values.mean(), check_finite=False))
        spread /= math.sqrt(len(values))
    return spread if 0 < spread < math.inf else 1.0


def _pilot(values: Floats) -> Floats:
    return values[: len(values) // 8 + 1]


def _beyond(value: float, share: float) -> float:
    return float(value + share * (abs(value) or _LAST_BITS))


def _cuts(values: Floats) -> tuple[Floats, Floats]:
    """The distinct values, and the point halfway to the next, of which an atom stays on one side in its last bits."""
    distinct = np.unique(values)
    return distinct, np.append(distinct[:-1] / 2 + distinct[1:] / 2, _beyond(distinct[-1], _LAST_BITS))


def _halving_point(values: Floats) -> float:
    cuts = _cuts(values)[1]
    return float(cuts[np.abs(changes.shares_up_to(cuts.tolist(), values) - 0.5).argmin()])


def _moment_of(kind: str) -> moments.Moment:
    moment = kinds.KINDS[kind].change
    assert isinstance(moment, moments.Moment)
    return moment
