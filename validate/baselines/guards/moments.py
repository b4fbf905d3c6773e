"""The moments that a baseline holds a study to, each with a paired and an unpaired interval for its change."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from esseen import intervals
from esseen.arguments import Floats
from esseen.checks._shared import centring_error
from esseen.intervals import Interval
from esseen.stats.clipping import least_mean, least_variance

NO_LIMITS = (-math.inf, math.inf)
_ROUNDING = 1e-6


def _mean(values: Floats) -> tuple[float, Floats]:
    return float(values.mean()), values - values.mean()


def _log_mean(values: Floats) -> tuple[float, Floats]:
    mean = float(values.mean())
    return (math.log(mean), values / mean) if mean > 0 else (-math.inf, values)


def _log_rms(values: Floats) -> tuple[float, Floats]:
    log_square, influence = _log_mean(np.square(values))
    return log_square / 2, influence / 2


def _log_variance(values: Floats) -> tuple[float, Floats]:
    return _log_mean(np.square(values - values.mean()))


def _correlation(values: Floats) -> tuple[float, Floats]:
    """With x and y standardised, a replicate's influence on the correlation r is xy - r (x^2 + y^2) / 2."""
    x, y = ((column - column.mean()) / column.std() for column in values.T)
    correlation = float(np.mean(x * y))
    return correlation, x * y - correlation * (x * x + y * y) / 2


def _least_rms_over(values: Floats, limit: float, level: float) -> float:
    with np.errstate(over="ignore"):
        return math.sqrt(least_mean(np.square(values / limit), level))


def _least_variance_over(values: Floats, limit: float, level: float) -> float:
    return least_variance(values / math.sqrt(limit), level)


@dataclass(frozen=True)
class Moment:
    """A smooth function of the means of some values, which are in the unit of their guard.

    Attributes:
        of: From the values, with a row for each replicate, to the moment and each replicate's influence on it.
        tolerance: The default for its guards.
        ratio: It is a logarithm, so its change is shown and limited as a ratio.
        only_worse: A fall is no loss.
        absolute: Only its size counts.
        centred: It is taken about the sample's mean.
        may_be_fixed: A sound subject can give every replicate the same influence: a fair coin on its variance, an
            interval of fixed width, two components that add up to a constant.
        least_over: From the values, a limit and a level, to a lower bound on the moment over that limit. The bound
            holds however heavy the tails are.
    """

    of: Callable[[Floats], tuple[float, Floats]]
    tolerance: float
    ratio: bool = False
    only_worse: bool = False
    absolute: bool = False
    centred: bool = False
    may_be_fixed: bool = False
    least_over: Callable[[Floats, float, float], float] | None = None

    def interval(self, values: Floats, level: float) -> Interval:
        with np.errstate(all="ignore"):
            estimate, influence = self.of(values)
            fixed = self.may_be_fixed and math.isfinite(estimate) and np.ptp(influence) < _ROUNDING
        if fixed:
            return Interval(estimate, estimate, estimate, "no variation", False).widened(_unseen(len(values), level))
        interval = intervals.widened_student(influence, level, estimate)
        if self.centred:
            interval = interval.widened(centring_error(len(values), level))
        return interval.absolute() if self.absolute else interval

    def paired(self, new: Floats, old: Floats, at_most: float, level: float) -> tuple[float, float]:
        """Limits on the change, from replicates paired by index. It is valid even where the streams have diverged.

        The guard against heavy tails applies to each side, since the differences may be sparse, unless there are none.
        For the same reason `_unseen` is added, in units of the larger side's spread.

        A size is compared through the change d in its signed value. If it was `at_most` b, it has grown by at most |d|,
        and by at least -|d| and |d| - 2 b.
        """
        count = len(new)
        if count < 2:
            return NO_LIMITS
        if not are_repeated(new, old) and any(self.interval(side, level).withheld for side in (new, old)):
            return NO_LIMITS
        with np.errstate(all="ignore"):
            after, new_influence = self.of(new)
            before, old_influence = self.of(old)
        change = after - before
        if not math.isfinite(change):
            return NO_LIMITS
        reach = intervals.widened_quantile(count, count / intervals.EFFECTIVE_REPLICATES, level)
        margin = float(reach * np.std(new_influence - old_influence, ddof=1)) / math.sqrt(count)
        spread = float(max(new_influence.std(), old_influence.std()))
        margin += _unseen(count, level) * (spread if spread > _ROUNDING else 1)
        if not self.absolute:
            return change - margin, change + margin
        return max(-abs(change) - margin, abs(change) - margin - 2 * at_most), abs(change) + margin


def are_repeated(new: Floats, old: Floats) -> bool:
    """Whether the new values are the old ones but for rounding, both by their own size and in their unit."""
    return bool(np.allclose(new, old, rtol=_ROUNDING, atol=0) and np.allclose(new, old, rtol=0, atol=1e-3))


def _unseen(count: int, level: float) -> float:
    """3 log(2 / level) / M: a heuristic for replicates that differ, but have not shown yet."""
    return 3 * math.log(2 / level) / count


RMSE = Moment(_log_rms, 0.025, ratio=True, only_worse=True, least_over=_least_rms_over)
BIAS = Moment(_mean, 0.05, only_worse=True, absolute=True)
MEAN = Moment(_mean, 0.05)
VARIANCE = Moment(_log_variance, 0.05, ratio=True, centred=True, may_be_fixed=True, least_over=_least_variance_over)
WIDTH = Moment(_log_mean, 0.05, ratio=True, only_worse=True, may_be_fixed=True)
CORRELATION = Moment(_correlation, 0.05, centred=True, may_be_fixed=True)
