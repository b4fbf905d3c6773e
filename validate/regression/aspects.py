"""The things about a study that a baseline holds it to, each with a paired and an unpaired interval for its change."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from esseen import intervals
from esseen.arguments import Floats
from esseen.checks._shared import centring_error
from esseen.intervals import Interval

Moment = Callable[[Floats], tuple[float, Floats]]
"""From values to a smooth function of their means, and its influence values."""


def _mean(values: Floats) -> tuple[float, Floats]:
    return float(values.mean()), values - values.mean()


def _log_rms(values: Floats) -> tuple[float, Floats]:
    squares = np.square(values)
    mean = float(squares.mean())
    return (math.log(mean) / 2, squares / (2 * mean)) if mean else (-math.inf, squares)


def _log_variance(values: Floats) -> tuple[float, Floats]:
    log_spread, influence = _log_rms(values - values.mean())
    return 2 * log_spread, 2 * influence


@dataclass(frozen=True)
class Aspect:
    """Values are in units of the baseline's RMSE or standard deviation. A ratio is compared on the log scale."""

    name: str
    moment: Moment
    tolerance: float
    ratio: bool = False
    only_worse: bool = False
    absolute: bool = False

    def interval(self, values: Floats, level: float) -> Interval:
        estimate, influence = self.moment(values)
        interval = intervals.widened_student(influence, level, estimate)
        if self.moment is _log_variance:
            interval = interval.widened(centring_error(len(values), level))
        return interval.absolute() if self.absolute and not interval.withheld else interval

    def paired(self, new: Floats, old: Floats, level: float) -> tuple[float, float]:
        """Limits on the change, from replicates paired by index. It is valid even where the streams have diverged.

        The guard applies to each side, since the differences may be sparse. For the same reason 3 s log(2/level) / M is
        added, with s the larger side's spread: a heuristic for changed replicates that have not shown yet.
        """
        if any(self.interval(side, level).withheld for side in (new, old)):
            return -math.inf, math.inf
        (after, new_influence), (before, old_influence), count = self.moment(new), self.moment(old), len(new)
        reach = intervals.widened_quantile(count, count / intervals.EFFECTIVE_REPLICATES, level)
        margin = float(reach * np.std(new_influence - old_influence, ddof=1)) / math.sqrt(count)
        margin += 3 * max(new_influence.std(), old_influence.std()) * math.log(2 / level) / count
        change = after - before
        return (-abs(change) - margin, abs(change) + margin) if self.absolute else (change - margin, change + margin)


OF_ESTIMATORS = {
    "rmse": Aspect("the RMSE over the baseline's", _log_rms, 0.025, ratio=True, only_worse=True),
    "bias": Aspect("the growth of |bias|, in baseline RMSEs", _mean, 0.05, only_worse=True, absolute=True),
}
OF_SAMPLERS = {
    "mean": Aspect("the shift of the mean, in baseline standard deviations", _mean, 0.05),
    "variance": Aspect("the variance over the baseline's", _log_variance, 0.05, ratio=True),
}
ASPECTS = OF_ESTIMATORS | OF_SAMPLERS
