"""Pieces that several checks use."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from esseen import intervals
from esseen.arguments import Floats, finite_array, not_negative, number
from esseen.checks._constants import constant_of
from esseen.checks._controls import Controlled
from esseen.errors import UsageError
from esseen.intervals import Interval
from esseen.stats.bounded import bounded_means
from esseen.stats.clipping import CLIPPED, CLIPPED_SHARE, least_variance
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure, by_weight
from esseen.studies.sample import PerSize, Sample, at_size
from esseen.studies.study import Study

Scaling = float | Callable[[float], float]
Bounds = tuple[float, float]


def sizes_up_to(study: Study, check: str, at: float | None, fewest: int) -> list[float]:
    """The study's sizes up to `at`, in increasing order."""
    top = study.size_at(at) or 0
    sizes = sorted(size for size in study.sizes or () if size <= top)
    if len(sizes) < fewest:
        raise UsageError(
            f"{check} compares sizes and needs at least {fewest}, but has {sizes or 'none'}. "
            "Give the study more, such as sizes=[64, 256, 1024]."
        )
    return sizes


def stated_limits(check: str, at_least: float | None, at_most: float | None, tolerance: float) -> tuple[Bounds, Bounds]:
    """The limits widened by the tolerance, and as they were stated."""
    if at_least is None and at_most is None:
        raise UsageError(f"{check} needs at_least=, at_most= or both.")
    low = -math.inf if at_least is None else number("at_least", at_least)
    high = math.inf if at_most is None else number("at_most", at_most)
    slack = not_negative("tolerance", tolerance)
    if low > high or (low == high and not slack):
        raise UsageError(
            f"{check} cannot certify a value between {low:g} and {high:g}. Widen them, or give tolerance=."
        )
    return within((low, high), slack), (low, high)


def positive_value(sample: Sample, name: str, value: PerSize) -> float:
    return number(name, float(sample.resolve(name, value)), above=0)


def degrees_of_freedom(sample: Sample, stated: PerSize | None) -> float | Floats | None:
    """Those that a method returns for each replicate, or else the stated ones, if any."""
    if "df" in sample.extras:
        return sample.extras["df"]
    return None if stated is None else positive_value(sample, "df", stated)


def scale_factor(sample: Sample, scaling: Scaling) -> float:
    return number("scaling", at_size("scaling", scaling, sample.size), above=0)


def standardised(sample: Sample, variance: PerSize | None, scaling: Scaling | None) -> Floats:
    """scaling(size) error / sqrt(variance), by default scaled by sqrt(size); or error / se without a variance."""
    if variance is None:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(sample.error == 0, 0.0, sample.error / sample["se"])
    if scaling is None:
        scaling = 1.0 if sample.size is None else math.sqrt
    return sample.error * (scale_factor(sample, scaling) / math.sqrt(positive_value(sample, "variance", variance)))


def student(
    sample: Sample, values: Floats, level: float, of_draws: Callable[[Floats], Floats], estimate: float | None = None
) -> Interval:
    """For the mean of one value from each replicate.

    For batches of stored chains, `of_draws` gives what single draws add to it, from their deviations from the mean.
    """
    if not (sample.runs and sample.runs.worth):
        return intervals.widened_student(values, level, estimate)
    estimate = float(values.mean()) if estimate is None else estimate
    singly = of_draws(sample.pooled().estimate - sample.estimate.mean())
    if intervals.widened_student(singly, level).withheld == intervals.HEAVY_TAILS:
        return intervals.withhold(estimate, intervals.HEAVY_TAILS)
    reach = float(intervals.batch_reach(values, level / 2, float(np.abs(singly).max()), sample.runs.worth))
    if not reach:
        return intervals.withhold(estimate, intervals.CONSTANT)
    return Interval(estimate, estimate - reach, estimate + reach, intervals.BATCH_MEANS, exact=False)


def mean_interval(
    sample: Sample, level: float, support: tuple[float, float] | None, controlled: Controlled | None
) -> Interval:
    """For the mean of the estimate. With a `support` it is exact, and takes each failed replicate at its worst."""
    if controlled:
        return intervals.widened_student(controlled.influence, level, controlled.mean)
    if support is None:
        constant = constant_of(sample, level)
        return constant.mean() if constant else student(sample, sample.estimate, level, np.positive)
    ends = finite_array("support", support)
    if ends.shape != (2,) or ends[0] >= ends[1]:
        raise UsageError(f"support must be (lowest, highest), not {support!r}.")
    if sample.runs:
        raise UsageError("support= is for single replicates. Leave it out, or judge study.map(np.mean).")
    values = sample.estimate
    for end in ends.tolist():
        values = np.where(sample.rounding.excess(values, end) == 0, end, values)
    return intervals.empirical_bernstein(values, (ends[0], ends[1]), level, sample.failed)


def variance_interval(values: Floats, level: float) -> Interval:
    """The influence of a value on the variance is its squared deviation, whatever the law."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.square(values - values.mean()) * (1 + 1 / max(len(values) - 1, 1))
    interval = intervals.widened_student(squares, level)
    if interval.withheld:
        return interval
    interval = interval.widened(interval.estimate * centring_error(len(values), level))
    return replace(interval, possible=(0, math.inf))


def variance_up_to(values: Floats, level: float, at_most: float) -> Interval:
    """As `variance_interval`, for a claim with an upper limit, which tails too heavy for an interval may refute."""
    interval = variance_interval(values, level * (1 - CLIPPED_SHARE))
    if not interval.withheld:
        return interval
    lower = at_most * least_variance(values / math.sqrt(at_most), level * CLIPPED_SHARE / 2)
    return Interval(interval.estimate, lower, math.inf, CLIPPED) if lower > at_most else interval


def variance_ratio(sample: Sample, stated: float, level: float, at_most: float) -> Interval:
    """For the variance of one component over the stated one, which is claimed to be `at_most` so much."""
    constant = constant_of(sample, level)
    if constant:
        return constant.variance().map(lambda variance: variance / stated)
    if sample.runs:
        # The variance of the draws is that within a run, and that of the runs' means.
        count = len(sample.estimate)
        between = np.square(sample.estimate - sample.estimate.mean()) * (count / max(count - 1, 1))
        interval = student(sample, (sample.within + between) / stated, level, lambda deviations: deviations**2 / stated)
        return replace(interval.widened(between.mean() / stated * centring_error(count, level)), possible=(0, math.inf))
    return variance_up_to(sample.estimate / math.sqrt(stated), level, at_most)


def centring_error(count: int, level: float) -> float:
    """What centring at the sample's mean adds to the error of a variance, as a share of it: the mean's squared error.

    It is of second order, but all that there is for a fair coin, whose squared deviations do not vary.
    """
    return (2 * math.log(2 / level) + 1) / count


def proportion(sample: Sample, events: NDArray[np.bool_], level: float) -> Interval:
    """Each failed replicate counts against the claim, whichever way that is. Runs have an event for each draw."""
    if sample.runs:
        shares = bounded_means(sample.runs.worth)
        shares.add(events.reshape(-1, sample.rows_each).mean(axis=1, keepdims=True))
        lower, upper = shares.limits(level / 2, sample.failed)
        return replace(shares.interval(shares.means[0], lower[0], upper[0]), possible=(0, 1))
    return intervals.clopper_pearson(int(np.count_nonzero(events)), sample.replicates, level, sample.failed)


def errors_beyond(sample: Sample, limit: float) -> NDArray[np.bool_]:
    """Which errors are larger in size than the limit, by more than the rounding of the estimate."""
    return np.asarray(sample.rounding.excess(np.abs(sample.error), limit, np.abs(sample.truth) + limit) > 0)


def one_bool_each(check: str, sample: Sample, function: Callable[[Any], ArrayLike] | None) -> NDArray[np.bool_]:
    """What `function` makes of all estimates in the subject's own form, or else the estimates themselves."""
    if function and sample.form.has_objects:
        raise UsageError(f"{check} cannot hand sets or other objects to a function. Judge study.map(function) instead.")
    happened: Any = sample.estimate
    try:
        # In the subject's own dtype, a value that was clipped at 0.1 is at most 0.1.
        happened = function(sample.form.restored(happened, narrow=True)) if function else happened
        # A masked answer is none.
        happened = np.array(None) if np.ma.is_masked(happened) else np.asarray(happened)
    except TypeError as error:
        raise UsageError(
            f"The function given to {check} raised: {error}. Whole numbers reach it as floats, so it may need "
            "x.astype(int)."
        ) from None
    except ValueError as error:
        if "truth value of an array" not in str(error):
            raise
        happened = np.array(None)
    if happened.shape != sample.estimate.shape[:1] or not ((happened == 0) | (happened == 1)).all():
        raise UsageError(
            f"{check} needs one True or False for each replicate, from a function of all estimates such as "
            f"lambda x: (0 < x) & (x < 3), or lambda x: (x > 0).all(axis=1) for vectors"
            f"{'. Give it as event=, or return True or False from the subject' if check == 'probability' else ''}."
        )
    return np.asarray(happened == 1)


def strictly(look: Callable[..., Look], strict: bool, exactly: str) -> Callable[..., Look]:
    """If `strict`, the look also refutes the claim `exactly` once an interval leaves what was stated.

    That takes the same miss of an interval as any wrong verdict, so it costs no alpha.
    """

    def strict_look(level: float, sample: Sample) -> Look:
        found = look(level, sample)
        exact = [replace(each, at_least=each.stated[0], at_most=each.stated[1]) for each in found.measures]
        return replace(found, side_claims={exactly: by_weight(exact)[0], **found.side_claims})

    return strict_look if strict else look


def within(stated: Bounds, tolerance: float) -> Bounds:
    return stated[0] - tolerance, stated[1] + tolerance


def around(nominal: float, tolerance: float, conservative: bool) -> Bounds:
    """The error rates within a fraction `tolerance` of the nominal one, or merely not above that if conservative."""
    return -math.inf if conservative else nominal * (1 - tolerance), nominal * (1 + tolerance)


def near_nominal(name: str, interval: Interval, nominal: float, tolerance: float, conservative: bool) -> Measure:
    allowed = around(nominal, tolerance, conservative)
    stated = around(nominal, 0.0, conservative)
    return Measure(name, interval, *allowed, per_tolerance=nominal, stated=stated)


def distance_measure(interval: Interval, tolerance: float, name: str = "the Kolmogorov distance") -> Measure:
    return Measure(name, interval, at_most=tolerance, stated=(0, 0), per_tolerance=1)


def pvalues_of(sample: Sample, check: str) -> Floats:
    if "pvalue" in sample:
        return sample["pvalue"]
    values = sample.estimate
    # A decision to reject is True, which as a p-value would mean the opposite.
    if values.min() < 0 or values.max() > 1 or np.isin(values, (0, 1)).all():
        raise UsageError(
            f"{check} needs p-values, but the subject's values run from {values.min():g} to {values.max():g}"
            f"{' with none between' if values.min() >= 0 and values.max() <= 1 else ''}. Return {{'pvalue': p}}; "
            "for decisions use probability, and for ranks uniformity(study, ranks=...)."
        )
    return values


def histogram(values: Floats, name: str, **marks: float) -> Figure:
    """The histogram of the central 99.8%, so that one wild value does not flatten the rest."""
    low, high = np.quantile(values, [0.001, 0.999], method="nearest")
    margin = max(1e-9 * max(abs(low), abs(high)), 1e-300) if high > low else 0.5 * max(abs(low), 1)
    counts, edges = np.histogram(values, bins=61, range=(low - margin, high + margin))
    columns = {"value": (edges[1:] + edges[:-1]) / 2, "density": counts / len(values) / np.diff(edges)}
    return Figure("histogram", columns, {"name": name, **marks})
