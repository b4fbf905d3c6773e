"""The confidence intervals behind every verdict. Each misses with probability at most `level`, half on each side."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from esseen.arguments import Floats
from esseen.errors import UsageError

EFFECTIVE_REPLICATES = 100
"""At a default look, the widened Student interval is withheld until replicates / kurtosis reaches this."""

_WHOLE_LINE = (-math.inf, math.inf)
_HEAVY_KURTOSIS = 20
_LIGHTEST_REFUSED_TAIL = 2.5
_HOPELESS_TAIL = 1.3
# Neighbouring batches of a chain are a little correlated, so their spread understates the standard error.
_BATCH_INFLATION = 1.05

CONSTANT = (
    "Every replicate gave the same value, which may hide a rare event. Compare a deterministic result with close, and "
    "return a standard error in a mapping, not as a component."
)
TOO_FEW = "There are too few replicates to trust an interval for a mean of these values."
CLOPPER_PEARSON = "Clopper-Pearson"
E_PROCESS = "e-process"
COUNT = "count"
BATCH_MEANS = "batch means"
HEAVY_TAILS = (
    "The tails are heavy: a few replicates dominate. More replicates help only if the moments that this check needs "
    "are finite. Otherwise use checks that need none (quantile, consistency, distribution, normality with "
    "spread='iqr'), or give a bounded mean its support=."
)


_FAILURES = (
    "Each failed replicate may lie on either side, and they are too many for any number of replicates to decide this "
    "claim. Give limits that leave room for them, or let the subject fall back on something."
)


class Blind(NamedTuple):
    """The range that an interval would keep with endless replicates: `likely` as estimated, and `surely` at least."""

    likely: tuple[float, float]
    surely: tuple[float, float]
    cause: str


@dataclass(frozen=True)
class Interval:
    """An estimate and its limits. A withheld interval is the whole line, with why, and the replicates it needs."""

    estimate: float
    lower: float
    upper: float
    method: str
    exact: bool = True
    withheld: str = ""
    needs: float = 0.0
    rough: "Interval | None" = None
    """For an asymptotic one, the plain normal interval. It serves forecasts, and no verdict."""
    possible: tuple[float, float] = _WHOLE_LINE
    """The values that the quantity can have at all. A limit beyond them excludes nothing."""
    blind: Blind | None = None
    """If failed replicates or an uncertain truth keep it from narrowing to a point, how far."""

    def map(self, increasing: Callable[[float], float]) -> "Interval":
        """The interval for an increasing function of the quantity."""
        rough = self.rough and self.rough.map(increasing)
        mapped = replace(self, estimate=increasing(self.estimate), rough=rough, possible=_WHOLE_LINE, blind=None)
        return mapped if self.withheld else replace(mapped, lower=increasing(self.lower), upper=increasing(self.upper))

    def absolute(self) -> "Interval":
        """The interval for the size of the quantity."""
        lower = max(self.lower, -self.upper, 0.0)
        upper = max(self.upper, -self.lower)
        ends = replace(self, lower=lower, upper=upper, rough=None, blind=None)
        return replace(ends, estimate=abs(self.estimate), possible=(0, math.inf))

    def widened(self, margin: float) -> "Interval":
        return replace(self, lower=self.lower - margin, upper=self.upper + margin)


def withhold(estimate: float, reason: str, needs: float = math.inf, rough: Interval | None = None) -> Interval:
    return Interval(float(estimate), -math.inf, math.inf, "widened Student", False, reason, needs, rough)


def clopper_pearson(hits: int, trials: int, level: float, unknown: int = 0) -> Interval:
    """For a proportion, exactly (Clopper and Pearson 1934). `unknown` trials count against each limit in turn."""
    most = hits + unknown
    lower = special.betaincinv(hits, trials - hits + 1, level / 2) if hits else 0.0
    upper = special.betainccinv(most + 1, trials - most, level / 2) if most < trials else 1.0
    interval = Interval(hits / max(trials - unknown, 1), float(lower), float(upper), CLOPPER_PEARSON, possible=(0, 1))
    if not unknown:
        return interval
    surely = clopper_pearson(hits, trials, level).upper, clopper_pearson(most, trials, level).lower
    return replace(interval, blind=Blind((hits / trials, most / trials), surely, _FAILURES))


def order_statistics(values: Floats, p: float, level: float, unknown: int = 0) -> Interval:
    """For the p-quantile of any law, exactly. `unknown` further values count as -inf, then as +inf."""
    count = len(values)
    total = count + unknown
    low = int(scipy.stats.binom.ppf(level / 2, total, p)) - 1 - unknown
    high = int(scipy.stats.binom.isf(level / 2, total, p))
    middle = min(math.ceil(p * count) - 1, count - 1)
    ordered = np.sort(values)
    lower = float(ordered[low]) if low >= 0 else -math.inf
    upper = float(ordered[high]) if high < count else math.inf
    return Interval(float(ordered[middle]), lower, upper, "order statistics")


def dkw_margin(replicates: int, level: float, unknown: int = 0) -> float:
    """sqrt(log(2 / level) / 2M), which bounds the error of an empirical CDF of any law (Massart 1990)."""
    return math.sqrt(math.log(2 / level) / (2 * replicates)) + unknown / replicates


def dkw(distance: float, margin: float) -> Interval:
    """For a true Kolmogorov distance, exactly, from the observed one and its `dkw_margin`."""
    return Interval(distance, max(distance - margin, 0.0), min(distance + margin, 1.0), "DKW", possible=(0, 1))


def empirical_bernstein(values: Floats, support: tuple[float, float], level: float, unknown: int = 0) -> Interval:
    """For the mean of bounded values, exactly: s sqrt(2L/M) + 7 R L / (3 (M - 1)), L = log(4 / level), R the range.

    `unknown` further values count as the lowest of the support, and then as the highest. Maurer and Pontil 2009,
    Theorem 4.
    """
    low, high = support
    if values.min() < low or values.max() > high:
        raise UsageError(
            f"support=({low:g}, {high:g}) must hold all values, but they span {values.min():g} to {values.max():g}."
        )
    count = len(values) + unknown
    logarithm = math.log(4 / level)

    def limit(worst: float, sign: int) -> float:
        if count < 2:
            return worst
        filled = np.append(values, np.full(unknown, worst))
        half_width = filled.std(ddof=1) * math.sqrt(2 * logarithm / count)
        half_width += 7 * (high - low) * logarithm / (3 * count - 3)
        return float(np.clip(filled.mean() + sign * half_width, low, high))

    return Interval(float(values.mean()), limit(low, -1), limit(high, 1), "empirical Bernstein", possible=(low, high))


def widened_student(values: Floats, level: float, estimate: float | None = None) -> Interval:
    """For a mean, or for a smooth function of means with this `estimate` and these influence values. Asymptotic.

    With standard deviation s, skewness G, kurtosis K and Student quantile q, the half-width is
    (q + (2 q^2 + 1) / (6 sqrt(M/K)) + G^2 q^3 / M) s / sqrt(M). The second term is the Edgeworth correction for the
    largest skewness that K allows. The third has the form of the next correction. Its size, set on lognormal data,
    allows for a sample that has missed the far tail and so understates G and K. The interval is withheld while M/K is
    below `effective_replicates`, and where the tails look too heavy for a variance.
    """
    count = len(values)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = float(values.mean())
        estimate = mean if estimate is None else estimate
        if values.min() == values.max():
            return withhold(estimate, CONSTANT)
        centred = values - mean
    deviations = np.abs(centred)
    largest = float(deviations.max())
    if not (math.isfinite(largest) and math.isfinite(estimate)):
        return withhold(estimate, HEAVY_TAILS)
    # Scaled so that fourth powers neither overflow nor vanish, whatever the units.
    squares = np.square(deviations / largest)
    second = float(squares.mean())
    kurtosis = float(np.square(squares).mean()) / second**2
    error = largest * math.sqrt(second / (count - 1))
    reach = -float(special.ndtri(level / 2)) * error
    rough = Interval(estimate, estimate - reach, estimate + reach, "normal", exact=False)
    needs = effective_replicates(level) * kurtosis
    if kurtosis > _HEAVY_KURTOSIS and (tail := _tail_index(deviations)) < _LIGHTEST_REFUSED_TAIL:
        # The squares of skewed values look like this until there are many, so a forecast is still worth having.
        return withhold(estimate, HEAVY_TAILS, *((needs, rough) if tail > _HOPELESS_TAIL else ()))
    if count < needs:
        return withhold(estimate, HEAVY_TAILS if kurtosis > 10 * _HEAVY_KURTOSIS else TOO_FEW, needs, rough)
    skewness = float((squares * (centred / largest)).mean()) / second**1.5
    half_width = float(widened_quantile(count, kurtosis, level, skewness)) * error
    return Interval(estimate, estimate - half_width, estimate + half_width, "widened Student", False, rough=rough)


def batch_reach(batches: Floats, miss: float, span: float, worth: float) -> Floats:
    """How far the mean of each column of batch means errs on one side, but for a probability `miss`. Asymptotic.

    It is Student's half-width plus the term of Bernstein's inequality, span log(1 / miss) / n, where `span` is that of
    single draws and the chains are worth n independent ones. That term allows for skewness, and for long stays in a
    tail that have not happened yet.
    """
    count = len(batches)
    errors = _BATCH_INFLATION * batches.std(axis=0, ddof=1) / math.sqrt(count)
    return np.asarray(-special.stdtrit(count - 1, miss) * errors - span * math.log(miss) / (count * worth))


def effective_replicates(level: float) -> float:
    """The Edgeworth terms left out grow as a high power of the normal quantile, so a milder level needs fewer.

    The power and the floor are set by the calibration suite.
    """
    share = float(special.ndtri(level / 2) / special.ndtri(1e-6 / 32)) ** 5
    return EFFECTIVE_REPLICATES * min(max(share, 0.25), 1.0)


def widened_quantile(count: int, kurtosis: float | Floats, level: float, skewness: float | Floats = 0.0) -> Floats:
    """The half-width of the widened Student interval, in standard errors."""
    q = -special.stdtrit(count - 1, level / 2)
    return np.asarray(q + (2 * q * q + 1) / (6 * np.sqrt(count / kurtosis)) + skewness**2 * q**3 / count)


def _tail_index(sizes: Floats) -> float:
    """Hill's (1975) estimate of a in P(size > x) ~ x^-a. The variance is finite only if a > 2.

    Kurtosis alone misses laws near a = 2, whose samples often look tame.
    """
    top = max(min(256, len(sizes) // 32), 2)
    largest = np.partition(sizes, -top - 1)[-top - 1 :]
    if largest[0] == 0:
        return 0.0
    spread = float(np.log(largest[1:] / largest[0]).mean())
    return 1 / spread if spread > 0 else math.inf
