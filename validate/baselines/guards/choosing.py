"""Chooses the guards of a pin at one size, and sets each tolerance to what the replicates support."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from esseen import intervals
from esseen.arguments import Floats
from esseen.baselines.guards import kinds, moments
from esseen.baselines.guards.changes import share, shares_up_to
from esseen.baselines.guards.cuts import Groups, Rounding, moved
from esseen.baselines.pins import Guard, series_name
from esseen.baselines.series import SeriesByName, Values
from esseen.intervals import Interval
from esseen.stats import sentences

LESSER_EFFORT = 2**16
"""The replicates at each smaller size that takes calls of its own, and for the mixing of a chain."""
_MOST_CORRELATED = 10
_PERCENTILES = np.linspace(0.01, 0.99, 99)
_TAILS = np.array([0.02, 0.005, 0.001])
_CLIPPED_SHARES = (0.01, 0.05, 0.2)
# The parts of its target that a chain should enter and leave, by their quantiles. One that jumps to its mirror image
# crosses the median, but stays in the middle half or outside it.
_PARTS = ((0.5,), (0.25, 0.75), (0.05, 0.95))

_SHARE_TOLERANCE = 0.02
_MISS_TOLERANCE = 0.25
_RANGE_TOLERANCE = 0.0015
_WIDEST_TOLERANCE = 0.01
_RARE_TOLERANCE = 0.0025
_MIXING_TOLERANCE = 0.1

# With fewer replicates it is luck whether squares, or values of greater kurtosis, give an interval on another seed.
_STEADY_TAILS = 2**14
_MILD_KURTOSIS = 10


@dataclass(frozen=True)
class Chooser:
    """Chooses the guards of one size. A tolerance is the default, or `room` times the reach of the guard's interval.

    Attributes:
        roundings: One for each component.
    """

    series: SeriesByName
    roundings: Sequence[Rounding]
    level: float
    room: float

    def all(self, estimator: bool) -> Iterator[Guard]:
        for index in range(len(self.roundings)):
            if series_name("values", index) in self.series:
                yield from self._of_errors(index) if estimator else self._of_values(index)
            for prefix in ("", "se "):
                if series_name(f"{prefix}widths", index) in self.series:
                    yield from self._of_intervals(index, prefix)
            if series_name("pvalues", index) in self.series:
                yield from self._of_pvalues(index)
            if series_name("starts", index) in self.series:
                yield from self._of_mixing(index)
        if len(self.roundings) > 1 and series_name("values", 0) in self.series:
            yield from self._of_pairs()
        yield self._rare(_blank("failures", 0))

    def _of_errors(self, index: int) -> Iterator[Guard]:
        """The guards of a component that has a truth, and so may become better."""
        errors = self.series[series_name("values", index)]
        rounding = self.roundings[index]
        groups = Groups.of(errors, rounding)
        sizes = np.abs(errors)
        groups_of_sizes = Groups.of(sizes, rounding)
        unit = _root_mean_square(errors)

        rmse = self._spread(_blank("rmse", index, unit=unit), _clipped_rmses(index, errors, groups_of_sizes))
        bias = self._centre(_blank("bias", index, unit=unit))
        yield from filter(None, (rmse, bias))
        # Where moments cannot be trusted, the law stands in for them.
        if not (rmse and bias):
            yield self._law(_blank("law", index), groups)

        # By Markov's inequality, an RMSE that is no larger keeps the share beyond this within the tolerance.
        far = rounding.above(unit / math.sqrt(_RANGE_TOLERANCE))
        yield self._edge(_blank("error", index), max(groups_of_sizes.upper_edge, far))
        if not rmse or rmse.points:
            cuts = _tail_cuts(sizes, groups_of_sizes)
            # Nearer in, a better estimator with a law of another shape could have more errors.
            nearest = rounding.above(3 * _root_mean_square(np.minimum(_pilot(sizes), cuts[0])))
            for cut in np.unique(np.maximum(cuts, nearest)).tolist():
                yield self._rare(_blank("error", index, points=(cut,)))
        yield from self._variation(index, groups)

    def _of_values(self, index: int) -> Iterator[Guard]:
        """The guards of a component that has no truth, and so must stay as it is."""
        values = self.series[series_name("values", index)]
        groups = Groups.of(values, self.roundings[index])
        unit = _deviation(values)

        mean = self._centre(_blank("mean", index, unit=unit))
        variance = self._spread(_blank("variance", index, unit=unit), _clipped_variances(index, values, groups))
        yield from filter(None, (mean, variance))
        yield self._law(_blank("law", index), groups)
        yield self._edge(_blank("below", index), groups.lower_edge)
        yield self._edge(_blank("above", index), groups.upper_edge)
        yield from self._tails(_blank("low", index), -_tail_cuts(-values, groups.negated()))
        yield from self._tails(_blank("high", index), _tail_cuts(values, groups))
        yield from self._variation(index, groups)

    def _of_pvalues(self, index: int) -> Iterator[Guard]:
        pvalues = self.series[series_name("pvalues", index)]
        groups = Groups.of(pvalues, replace(self.roundings[index], offset=0.0))
        yield self._law(_blank("pvalues", index), groups)
        yield from self._tails(_blank("small", index), -_tail_cuts(-pvalues, groups.negated()))

    def _of_intervals(self, index: int, prefix: str) -> Iterator[Guard]:
        """With no truth, no loss of coverage would show that they have become too narrow, so widths may not fall."""
        widths = self.series[series_name(f"{prefix}widths", index)]
        misses = self.series.get(series_name(f"{prefix}misses", index))
        width = replace(_blank("width", index), prefix=prefix)
        slack = moments.WIDTH.tolerance
        if misses is None:
            width = replace(width, two_sided=True)
        else:
            interval = share(misses, self.level)
            tolerance = _MISS_TOLERANCE * max(interval.estimate, 0.01)
            yield self._fitted(replace(width, kind="coverage"), interval, tolerance)

        mean = self._moment(width) if widths.min() >= 0 else None
        if mean:
            yield mean
        else:
            quantiles = np.unique(np.quantile(_pilot(widths), [0.5, 0.9], method="lower"))
            for quantile in quantiles[np.isfinite(quantiles)].tolist() or [np.finfo(float).max / 2]:
                cut = self.roundings[index].above(moved(quantile, slack))
                yield self._share(replace(width, kind="wide", points=(cut,)))

        if math.isfinite(widths.max()):
            yield self._edge(replace(width, kind="widest"), moved(widths.max(), slack), _WIDEST_TOLERANCE)
        if misses is None and math.isfinite(widths.min()):
            yield self._edge(replace(width, kind="narrowest"), moved(widths.min(), -slack), _WIDEST_TOLERANCE)

    def _of_mixing(self, index: int) -> Iterator[Guard]:
        """The share of chains that end in the part of the target where they started must not grow."""
        starts = self.series[series_name("starts", index)]
        pilot = _pilot(starts)
        groups = Groups.of(starts, self.roundings[index]).holding(pilot)
        # No cut lies beyond the largest value, which would leave a mostly 1 indicator on one side of them all.
        highest_cut = groups.cuts[max(len(groups) - 2, 0)]
        parts = [np.unique(np.minimum(_cuts_above(pilot, groups, part), highest_cut)) for part in _PARTS]
        for points in dict.fromkeys(tuple(part.tolist()) for part in parts):
            guard = _blank("stayed", index, points=points)
            interval = share(_after_pilot(kinds.observed(guard, self.series)), self.level)
            inside = float(kinds.is_inside(guard, pilot).mean())
            crossed = 1 - interval.estimate
            # A kernel that overshoots moves more often than independent draws do, and those are no loss.
            overshoot = max(crossed - 2 * inside * (1 - inside), 0.0)
            guard = self._fitted(guard, interval, _MIXING_TOLERANCE * crossed)
            yield replace(guard, tolerance=sentences.rounded_up(guard.tolerance + overshoot))

    def _of_pairs(self) -> Iterator[Guard]:
        dimension = len(self.roundings)
        medians = [self._halving_cut(index) for index in range(dimension)]
        for i, j in itertools.combinations(range(dimension), 2):
            correlation = self._moment(_blank("correlation", i, j)) if dimension <= _MOST_CORRELATED else None
            dependence = replace(_blank("dependence", i, j, points=(medians[i], medians[j])), two_sided=True)
            yield correlation or self._share(dependence)

    def _halving_cut(self, index: int) -> float:
        values = self.series[series_name("values", index)]
        pilot = _pilot(values)
        cuts = Groups.of(values, self.roundings[index]).holding(pilot).cuts
        return float(cuts[np.abs(shares_up_to(cuts.tolist(), pilot) - 0.5).argmin()])

    def _centre(self, guard: Guard) -> Guard | None:
        """The guard on a mean or a bias, if the tails allow one."""
        values = kinds.observed(guard, self.series)
        centre = self._moment(guard, in_halves=len(values) < LESSER_EFFORT)
        if centre and len(values) < LESSER_EFFORT and _is_heavy(values):
            return None
        return centre

    def _spread(self, whole: Guard, clipped: Iterator[Guard]) -> Guard | None:
        """The guard on the spread of the values as they are, or else the first clipped one that has an interval."""
        count = len(self.series[kinds.names_read(whole)[0]])
        in_halves = count < LESSER_EFFORT
        spread = self._moment(whole, in_halves) if count >= _STEADY_TAILS else None
        if spread:
            return spread
        for guard in clipped:
            spread = self._moment(guard, in_halves)
            if spread:
                _, influence = _moment_of(spread).of(kinds.observed(spread, self.series))
                if not _is_heavy(influence):
                    return spread
        return None

    def _moment(self, guard: Guard, in_halves: bool = False) -> Guard | None:
        """None unless each quarter of the replicates gives an interval too, since another seed must give one as well.

        Halves are enough where the replicates are few, and nothing as sharp could stand in.
        """
        moment = _moment_of(guard)
        values = kinds.observed(guard, self.series)
        parts = [values, *np.array_split(values, 2 if in_halves else 4)]
        if len(values) < 4 or any(moment.interval(part, self.level).withheld for part in parts):
            return None
        return self._fitted(guard, moment.interval(values, self.level), moment.tolerance, moment.ratio)

    def _law(self, guard: Guard, groups: Groups) -> Guard:
        values = kinds.observed(guard, self.series)
        grid = (groups.lower_edge, *np.unique(_cuts_above(values, groups, _PERCENTILES)).tolist())
        law = replace(guard, points=grid, shares=tuple(shares_up_to(grid, values).tolist()))
        return self._fitted(law, intervals.dkw(0.0, intervals.dkw_margin(len(values), self.level)), _SHARE_TOLERANCE)

    def _tails(self, guard: Guard, cuts: Floats) -> Iterator[Guard]:
        """The shares beyond a few far cuts, which the law's grid and clipped moments do not see."""
        for cut in dict.fromkeys(cuts.tolist()):
            yield self._rare(replace(guard, points=(cut,), two_sided=True))

    def _variation(self, index: int, groups: Groups) -> Iterator[Guard]:
        """The guard that the values have not become a constant, if as many replicates of one could refute it."""
        guard = _blank("varied", index)
        name = series_name("values", index)
        differ = kinds.observed(guard, {name: groups.with_one_spelling(self.series[name])})
        interval = share(differ, self.level)
        of_constant = share(np.zeros_like(differ), self.level)
        if interval.lower > 2 * of_constant.upper:
            yield self._fitted(guard, interval, 0.0)

    def _share(self, guard: Guard) -> Guard:
        events = _after_pilot(kinds.observed(guard, self.series))
        return self._fitted(guard, share(events, self.level), _SHARE_TOLERANCE)

    def _rare(self, guard: Guard) -> Guard:
        events = kinds.observed(guard, self.series)
        interval = share(_after_pilot(events) if guard.points else events, self.level)
        return self._fitted(guard, interval, sentences.rounded_up(interval.estimate / 2 + _RARE_TOLERANCE))

    def _edge(self, guard: Guard, edge: float, tolerance: float = _RANGE_TOLERANCE) -> Guard:
        """The share beyond the extreme of M values is at most Beta(1, M), as for an event that never happened."""
        guard = replace(guard, points=(edge,), two_sided=False)
        return self._fitted(guard, share(kinds.observed(guard, self.series), self.level), tolerance)

    def _fitted(self, guard: Guard, interval: Interval, default: float, ratio: bool = False) -> Guard:
        """The guard with this interval, and with the default tolerance or the wider one that the interval needs."""
        needed = self.room * max(interval.upper - interval.estimate, interval.estimate - interval.lower)
        if ratio:
            needed = math.expm1(min(needed, 700))
        return replace(
            guard,
            estimate=float(interval.estimate),
            lower=float(interval.lower),
            upper=float(interval.upper),
            tolerance=default if needed <= default else sentences.rounded_up(needed),
        )


def _blank(kind: str, *components: int, unit: float = 1.0, points: tuple[float, ...] = ()) -> Guard:
    """A guard that has no interval and no tolerance yet."""
    return Guard(kind, components, 0.0, 0.0, 0.0, 0.0, unit, points)


def _moment_of(guard: Guard) -> moments.Moment:
    moment = kinds.KINDS[guard.kind].change
    assert isinstance(moment, moments.Moment)
    return moment


def _clipped_rmses(index: int, errors: Floats, groups_of_sizes: Groups) -> Iterator[Guard]:
    """Blank guards on the RMSE that clip more and more, as long as more than rounding is left."""
    for clipped_share in _CLIPPED_SHARES:
        cap = float(np.quantile(np.abs(errors), 1 - clipped_share))
        if cap > groups_of_sizes.highest[0]:
            unit = _root_mean_square(np.clip(errors, -cap, cap))
            yield _blank("rmse", index, unit=unit, points=(-cap, cap))


def _clipped_variances(index: int, values: Floats, groups: Groups) -> Iterator[Guard]:
    """Blank guards on the variance that clip more and more, as long as more than rounding is left."""
    for clipped_share in _CLIPPED_SHARES:
        low, high = np.quantile(values, [clipped_share / 2, 1 - clipped_share / 2]).tolist()
        if groups.numbers(low) != groups.numbers(high):
            yield _blank("variance", index, unit=_deviation(np.clip(values, low, high)), points=(low, high))


def _cuts_above(values: Floats, groups: Groups, shares: Floats | Sequence[float]) -> Floats:
    """The cut that follows each of these quantiles of the values."""
    return groups.cuts[groups.numbers(np.quantile(values, shares, method="lower"))]


def _tail_cuts(values: Floats, groups: Groups) -> Floats:
    """Cuts in the upper tail, from the innermost outward. The pilot chooses them."""
    pilot = _pilot(values)
    return _cuts_above(pilot, groups.holding(pilot), 1 - _TAILS)


def _pilot(values: Values) -> Values:
    """The first replicates, which choose the cuts of a share."""
    return values[: len(values) // 8 + 1]


def _after_pilot(values: Values) -> Values:
    """The replicates on which a share is counted, since they had no say in its cuts."""
    return values[len(_pilot(values)) :]


def _is_heavy(values: Floats) -> bool:
    squares = np.square(values - values.mean())
    return bool(np.mean(squares**2) > _MILD_KURTOSIS * squares.mean() ** 2)


@np.errstate(over="ignore", invalid="ignore")
def _root_mean_square(values: Floats) -> float:
    """The root mean square as a unit for the values, so 1 if it is 0 or infinite."""
    # The norm scales as it sums, so that no square overflows or vanishes.
    size = float(scipy.linalg.norm(values, check_finite=False)) / math.sqrt(len(values))
    return size if 0 < size < math.inf else 1.0


@np.errstate(over="ignore", invalid="ignore")
def _deviation(values: Floats) -> float:
    return _root_mean_square(values - values.mean())
