"""What a tolerance costs in replicates, and what a number of replicates can certify, before anything is drawn.

The plan is for a claim that is exactly true. It passes once the tolerance covers the interval's half-width plus the
estimate's own error, taken at the quantile `power`. A claim that is off by half the tolerance costs four times as much.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from esseen import intervals
from esseen.arguments import finite_array, fraction, number, one_of, whole_number
from esseen.errors import UsageError
from esseen.stats.measure import Measure
from esseen.stats.sentences import rounded_up
from esseen.stats.stopping import ALPHA, LOOKS

POWER = 1 - 1e-6
SIZE_TOLERANCE_RATIO = 12.5
"""The relative tolerance of uniformity's test sizes, over its tolerance for the distance."""
VARIANCE_TOLERANCE_RATIO = 2.5
"""normality's tolerance for the variance, over its tolerance for the distance."""

_SQUARED_NORMAL_KURTOSIS = 15.0
_MOST, _MOST_AFFORDABLE = 2**50, 2**40


@dataclass(frozen=True)
class _Plan:
    """The tolerance that `replicates` certify, for each kind of interval."""

    replicates: int
    level: float
    power: float
    p: float | None
    kurtosis: float
    sizes: Sequence[float]

    def mean(self, variance: float, kurtosis: float, share: int = 1) -> float:
        if self.replicates < intervals.effective_replicates(self.level / share) * kurtosis:
            return math.inf
        reach = intervals.widened_quantile(self.replicates, kurtosis, self.level / share)
        return float(reach + special.ndtri((1 + self.power) / 2)) * math.sqrt(variance / self.replicates)

    def variance(self, share: int = 1) -> float:
        # Exact for normal data. For others it is a guess, which matters only to the guard and the widening.
        kurtosis_of_squares = _SQUARED_NORMAL_KURTOSIS * max(self.kurtosis / 3, 1) ** 3
        return self.mean(self.kurtosis - 1, kurtosis_of_squares, share)

    def proportion(self, p: float, share: int = 1) -> float:
        few, many = stats.binom.interval(self.power, self.replicates, p)
        lower = intervals.clopper_pearson(int(few), self.replicates, self.level / share).lower
        upper = intervals.clopper_pearson(int(many), self.replicates, self.level / share).upper
        return max(p - lower, upper - p)

    def relative(self, p: float, share: int = 1) -> float:
        return self.proportion(p, share) / p

    def distance(self, share: int = 1) -> float:
        own_error = intervals.dkw_margin(self.replicates, 1 - self.power)
        return intervals.dkw_margin(self.replicates, self.level / share) + own_error

    def slope(self) -> float:
        """For p = 2 and independent sizes, where log RMSE has variance (kurtosis - 1) / 4M at each."""
        logs = np.log(self.sizes)
        return self.variance() / 2 / math.sqrt(float(np.square(logs - logs.mean()).sum()))


_PLANS: dict[str, Callable[[_Plan], float]] = {
    "bias": lambda plan: plan.mean(1.0, plan.kurtosis),
    "mean": lambda plan: plan.mean(1.0, plan.kurtosis),
    "variance": lambda plan: plan.variance(),
    "covariance": lambda plan: plan.variance(),
    "rate": lambda plan: plan.slope(),
    "probability": lambda plan: plan.proportion(plan.p or 0.5),
    "quantile": lambda plan: plan.proportion(plan.p or 0.5, share=2),
    "coverage": lambda plan: plan.relative(1 - (plan.p or 0.95)),
    "rejection_rate": lambda plan: plan.relative(plan.p or 0.05),
    "deviation": lambda plan: plan.relative(plan.p or 0.001, share=10),
    "distribution": lambda plan: plan.distance(),
    "uniformity": lambda plan: max(plan.distance(3), plan.relative(0.01, 3) / SIZE_TOLERANCE_RATIO),
    "normality": lambda plan: max(plan.distance(2), plan.variance(2) / VARIANCE_TOLERANCE_RATIO),
}


def tolerance_reached(
    check: str | Callable[..., object],
    replicates: int,
    *,
    p: float | None = None,
    kurtosis: float = 3.0,
    sizes: Sequence[float] = (1, 4, 16),
    dimension: int = 1,
    alpha: float = ALPHA,
    power: float = POWER,
) -> float:
    """The smallest tolerance at which a true claim passes with probability `power`; inf if there is none.

    Args:
        check: A check, or its name. The tolerance is in that check's units; for `mean`, in standard deviations.
        p: The probability, the quantile's level, the nominal level of an interval or test, or the smallest tail bound.
        kurtosis: Of the estimate, for the checks that use moments.
        sizes: For `rate`, the sizes that it fits.
        dimension: The components of a vector estimate.
    """
    name = str(getattr(check, "__name__", check))
    if name in ("consistency", "berry_esseen", "order", "autocovariance"):
        raise UsageError(
            f"What {name} costs depends on the subject. Run it with a small max_replicates=, and read finding.needed."
        )
    one_of("check", name, tuple(_PLANS))
    if len(set(sizes)) < 2 or finite_array("sizes", sizes).min() <= 0:
        raise UsageError(f"sizes must hold two or more positive sizes, not {sizes!r}.")
    count = whole_number("dimension", dimension)
    count = count * (count + 1) // 2 if name == "covariance" else count
    plan = _Plan(
        whole_number("replicates", replicates, 2),
        fraction("alpha", alpha) / LOOKS / count,
        1 - (1 - fraction("power", power)) / count,
        None if p is None else fraction("p", p),
        number("kurtosis", kurtosis, above=1),
        sizes,
    )
    return _PLANS[name](plan)


def replicates_needed(
    check: str | Callable[..., object],
    tolerance: float,
    *,
    p: float | None = None,
    kurtosis: float = 3.0,
    sizes: Sequence[float] = (1, 4, 16),
    dimension: int = 1,
    alpha: float = ALPHA,
    power: float = POWER,
) -> int:
    """The `max_replicates` at which a true claim passes with probability `power`. See `tolerance_reached`.

    With power=0.5 it is the usual cost, less the rounding up to the next look.
    """
    number("tolerance", tolerance, above=0)

    def enough(replicates: int) -> bool:
        reached = tolerance_reached(
            check, replicates, p=p, kurtosis=kurtosis, sizes=sizes, dimension=dimension, alpha=alpha, power=power
        )
        return reached <= tolerance

    ceiling = 4
    while not enough(ceiling):
        ceiling *= 4
        if ceiling > _MOST:
            raise UsageError(f"tolerance={tolerance:g} needs more than 2^50 replicates. Choose a larger one.")
    return bisect.bisect_left(range(ceiling), True, lo=2, key=enough)


def replicates_to_decide(measures: Sequence[Measure], drawn: int) -> int | None:
    """About how many would decide, if the estimates stay. One measure can refute a claim, but all must certify it."""
    undecided = [measure for measure in measures if measure.verdict == "inconclusive"]
    refuting = [measure.replicates_to_decide(drawn) for measure in undecided if measure.leans_to_fail]
    needed = (
        min(refuting) if refuting else max((each.replicates_to_decide(drawn) for each in undecided), default=math.inf)
    )
    return None if needed > _MOST_AFFORDABLE else int(rounded_up(max(needed, drawn + 1)))


def tolerance_certified(measures: Sequence[Measure], tolerance: float) -> float | None:
    """The tolerance at which these undecided measures would pass, if there is one."""
    widening = max(
        measure.overshoot / measure.per_tolerance if measure.per_tolerance else math.inf
        for measure in measures
        if measure.verdict != "pass"
    )
    return rounded_up(tolerance + widening) if widening < math.inf else None


def usually(check: str, tolerance: float, p: float | None = None) -> Callable[[], float]:
    """The usual cost, put off until a forecast asks for it."""
    return lambda: replicates_needed(check, tolerance, p=p, power=0.5) if tolerance > 1e-5 else math.inf
