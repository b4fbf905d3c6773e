"""For every check, a subject whose true discrepancy is known, so that a tolerance can be put exactly on it."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from esseen import Finding, Study, checks
from esseen.suites.calibration.oracles import Data, Floats, distance_to

Draw = Callable[[np.random.Generator, int], Any]

GAP = 0.2
"""The discrepancy, where one is free to choose."""
SIZES = np.array([1, 4, 16])


@dataclass(frozen=True)
class Edge:
    """`check(study, tolerance=discrepancy)` is on the edge: any less makes the claim false."""

    discrepancy: float
    draw: Draw
    check: Callable[..., Finding]
    sizes: Any = None
    replicates: int = 4096

    def judge(self, results: Any, tolerance: float, alpha: float) -> Finding:
        """One look that spends all of alpha, which leaves no slack in the budget to hide a wrong interval."""
        return self.check(
            Study.from_results(results, self.sizes, 0.0, independent=True), tolerance=tolerance, alpha=alpha
        )


def _bind(check: Callable[..., Finding], *arguments: Any, **settings: Any) -> Callable[..., Finding]:
    return lambda study, **options: check(study, *arguments, **settings, **options)


def bias(data: Data, side: int) -> Edge:
    return Edge(GAP, lambda rng, count: data.draw(rng, count) + side * GAP, checks.bias)


def mean(data: Data, side: int) -> Edge:
    return Edge(GAP, lambda rng, count: data.draw(rng, count) + side * GAP, _bind(checks.mean, at_least=0, at_most=0))


def bias_with_a_control(data: Data, side: int) -> Edge:
    def draw(rng: np.random.Generator, count: int) -> dict[str, Floats]:
        first, second, noise = data.draw(rng, 3, count)
        return {"estimate": 0.9 * first + math.sqrt(0.19) * noise + side * GAP, "control": np.c_[first, second**2 - 1]}

    return Edge(GAP, draw, checks.bias)


def mean_on_a_support(data: Data, side: int) -> Edge:
    stated = float(np.tanh(data.population).mean()) - side * GAP
    check = _bind(checks.mean, at_least=stated, at_most=stated, support=(-1, 1))
    return Edge(GAP, lambda rng, count: np.tanh(data.draw(rng, count)), check)


def probability(data: Data, side: int) -> Edge:
    stated = float(np.mean(data.population > 0.5)) - side * GAP
    return Edge(GAP, data.draw, _bind(checks.probability, at_least=stated, at_most=stated, event=lambda x: x > 0.5))


def variance(data: Data, side: int) -> Edge:
    return Edge(GAP, data.draw, _bind(checks.variance, 1 / (1 + side * GAP)), replicates=data.replicates_for_squares)


def quantile(data: Data, side: int) -> Edge:
    value = float(np.median(data.population))
    share = np.mean(data.population < value) if side > 0 else np.mean(data.population <= value)
    return Edge(GAP, data.draw, _bind(checks.quantile, share - side * GAP, value))


def _distance_to_neighbour(data: Data) -> float:
    return float(np.abs(data.law.cdf(data.raw_population) - data.neighbour.cdf(data.raw_population)).max())


def distribution(data: Data) -> Edge:
    return Edge(_distance_to_neighbour(data), data.raw, _bind(checks.distribution, data.neighbour))


def distribution_of_two_samples(data: Data) -> Edge:
    def draw(rng: np.random.Generator, count: int) -> Floats:
        return np.column_stack([data.raw(rng, count), data.neighbour.rvs(count, random_state=rng)])

    def check(study: Study, **options: Any) -> Finding:
        first, second = (Study.from_results(column) for column in study.draw(1).estimate.T)
        return checks.distribution(first, second, **options)

    return Edge(_distance_to_neighbour(data), draw, check)


def covariance(data: Data, side: int) -> Edge:
    mixing, stated = np.array([[1, 0.6], [0, 0.8]]), 0.6 - side * GAP
    check = _bind(checks.covariance, [[1, stated], [stated, 1]])
    return Edge(
        GAP, lambda rng, count: data.draw(rng, count, 2) @ mixing, check, replicates=data.replicates_for_squares
    )


def autocovariance(data: Data, side: int) -> Edge:
    def moving_average(rng: np.random.Generator, count: int) -> Floats:
        noise = data.draw(rng, count, 9)
        return (noise[:, 1:] + noise[:, :-1]) / math.sqrt(2)

    return Edge(GAP, moving_average, _bind(checks.autocovariance, [1, 0.5 - side * GAP]))


def coverage(data: Data, side: int) -> Edge:
    def intervals(rng: np.random.Generator, count: int) -> dict[str, Floats]:
        centres = data.draw(rng, count)
        return {"lower": centres - 1.5, "upper": centres + 1.5}

    misses = float(np.mean(np.abs(data.population) > 1.5))
    return Edge(GAP, intervals, _bind(checks.coverage, 1 - misses / (1 + side * GAP)))


def _pvalues(values: Floats) -> Floats:
    """Of a z test whose statistic is a little off centre."""
    return np.asarray(special.ndtr(values - 0.2))


def _of_pvalues(data: Data) -> Draw:
    return lambda rng, count: {"pvalue": _pvalues(data.draw(rng, count))}


def rejection_rate(data: Data) -> Edge:
    rate = float(np.mean(_pvalues(data.population) <= 0.15))
    return Edge(abs(rate / 0.15 - 1), _of_pvalues(data), _bind(checks.rejection_rate, 0.15))


def power(data: Data) -> Edge:
    rate = float(np.mean(_pvalues(data.population) <= 0.15))
    return Edge(GAP, _of_pvalues(data), _bind(checks.rejection_rate, 0.15, power=rate + GAP))


def uniformity(data: Data) -> Edge:
    pvalues = _pvalues(data.population)
    sizes = [abs(np.mean(pvalues <= size) / size - 1) / 12.5 for size in (0.05, 0.01)]
    return Edge(max(distance_to(pvalues, lambda u: u), *sizes), _of_pvalues(data), checks.uniformity)


def uniformity_of_ranks(data: Data) -> Edge:
    def ranks(values: Floats) -> Floats:
        return np.floor(10 * _pvalues(values)).clip(max=9)

    gap = max(abs(np.mean(ranks(data.population) <= rank) - (rank + 1) / 10) for rank in range(10))
    return Edge(gap, lambda rng, count: ranks(data.draw(rng, count)), _bind(checks.uniformity, ranks=9))


def _off_centre(data: Data, check: Callable[..., Finding]) -> Edge:
    gap = distance_to(data.population + GAP, special.ndtr)
    return Edge(gap, lambda rng, count: data.draw(rng, count) + GAP, check, replicates=data.replicates_for_squares)


def normality(data: Data) -> Edge:
    return _off_centre(data, _bind(checks.normality, 1.0, variance_tolerance=0.5))


def normality_of_unknown_scale(data: Data) -> Edge:
    return _off_centre(data, checks.normality)


def normality_by_quartiles(data: Data, side: int) -> Edge:
    low, high = np.quantile(data.population, [0.25, 0.75])
    stated = ((high - low) / (2 * special.ndtri(0.75))) ** 2 / (1 + side * GAP)

    def check(study: Study, tolerance: float, **options: Any) -> Finding:
        return checks.normality(study, stated, spread="iqr", tolerance=0.5, variance_tolerance=tolerance, **options)

    return Edge(GAP, data.draw, check)


def deviation(data: Data) -> Edge:
    tails = {x: float(np.mean(np.abs(data.population) > x)) / (1 + GAP) for x in (1.0, 1.5)}
    return Edge(GAP, data.draw, _bind(checks.deviation, tails.get, thresholds=list(tails)))


def failure_rate(data: Data) -> Edge:
    def draw(rng: np.random.Generator, count: int) -> Floats:
        values = data.draw(rng, count)
        return np.where(values > 1, np.nan, values)

    def check(study: Study, tolerance: float, **options: Any) -> Finding:
        results = np.where(study.draw(1).intact, 0.0, np.nan)
        return checks.failure_rate(Study.from_results(results, failure_rate=tolerance), **options)

    return Edge(float(np.mean(data.population > 1)), draw, check)


def _compared(measure: str, gap: float, draw: Draw, fields: Callable[[Floats], Any], replicates: int = 4096) -> Edge:
    """The first column is worse than the second by `gap`."""

    def check(study: Study, tolerance: float, **options: Any) -> Finding:
        first, second = (Study.from_results(fields(column), truth=0.0) for column in study.draw(1).estimate.T)
        return checks.better(first, second, measure, margin=tolerance, paired=True, **options)

    return Edge(gap, draw, check, replicates=replicates)


def _pairs(data: Data, scale: float = 1.0, shifts: tuple[float, float] = (0.0, 0.0)) -> Draw:
    return lambda rng, count: data.draw(rng, count, 2) @ np.array([[scale, 0.8], [0, 0.6]]) + shifts


def better_in_rmse(data: Data) -> Edge:
    return _compared("rmse", GAP, _pairs(data, 1 + GAP), np.asarray, data.replicates_for_squares)


def better_in_median_error(data: Data) -> Edge:
    return _compared("medae", GAP, lambda rng, count: data.draw(rng, count, 2) * [1 + GAP, 1], np.asarray)


def better_in_closeness(data: Data) -> Edge:
    """The second method's error has one size throughout."""
    gap = 0.5 - float(np.mean(np.abs(data.population) < 0.4))
    return _compared("pitman", gap, lambda rng, count: np.c_[data.draw(rng, count), np.full(count, 0.4)], np.asarray)


def better_in_bias(data: Data) -> Edge:
    return _compared("bias", GAP, _pairs(data, shifts=(2 * GAP, -GAP)), np.asarray)


def better_in_coverage(data: Data) -> Edge:
    scales = np.array([1.6, 0.9])
    first, second = (abs(np.mean(np.abs(data.population * scale) <= 2) - 0.95) for scale in scales)
    return _compared(
        "coverage",
        float(first - second),
        lambda rng, count: data.draw(rng, count, 1) * scales,
        lambda centres: {"lower": centres - 2, "upper": centres + 2},
    )


def better_in_width(data: Data) -> Edge:
    mixing = np.array([[1 + GAP, 1], [1 + GAP, 0], [0, 1]])
    return _compared(
        "width",
        GAP,
        lambda rng, count: np.abs(data.draw(rng, count, 3)) @ mixing,
        lambda widths: {"lower": -widths / 2, "upper": widths / 2},
    )


def better_in_power(data: Data) -> Edge:
    """Each test rejects on some data sets where the other does not."""
    signs, critical = np.array([-1, 1]), np.array([1, -0.5])
    first, second = np.mean(np.multiply.outer(data.population, signs) > critical, axis=0)
    return _compared(
        "power",
        float(second - first),
        lambda rng, count: data.draw(rng, count, 1) * signs - critical,
        lambda excesses: {"estimate": excesses, "pvalue": np.where(excesses > 0, 0.01, 0.5)},
    )


def _along_paths(data: Data, exponent: float, shift: float = 0.0) -> Draw:
    """Errors that are correlated from size to size, as those read from one path are."""

    def draw(rng: np.random.Generator, count: int) -> Floats:
        noise = data.draw(rng, count, len(SIZES) + 1)
        return np.asarray(((noise[:, :1] + noise[:, 1:]) / math.sqrt(2) + shift) * SIZES**exponent)

    return draw


def consistency(data: Data) -> Edge:
    return Edge(0.5, _along_paths(data, -0.5), checks.consistency, SIZES)


def rate(data: Data, side: int) -> Edge:
    return Edge(
        GAP,
        _along_paths(data, -0.5 + side * GAP),
        _bind(checks.rate, -0.5),
        SIZES,
        replicates=data.replicates_for_squares,
    )


def strong_order(data: Data, side: int) -> Edge:
    return Edge(GAP, _along_paths(data, -1 - side * GAP), _bind(checks.order, 1), SIZES)


def weak_order(data: Data, side: int) -> Edge:
    return Edge(GAP, _along_paths(data, -1 - side * GAP, shift=1), _bind(checks.order, 1, "weak"), SIZES)


def _nearing_normal(data: Data) -> tuple[Draw, Floats]:
    shifts = np.array([1.2, 0.9, 0.6])
    distances = np.array([distance_to(data.population + shift, special.ndtr) for shift in shifts])
    return lambda rng, count: (data.draw(rng, count, 3) + shifts) / np.sqrt(SIZES), distances


def berry_esseen(data: Data) -> Edge:
    draw, distances = _nearing_normal(data)
    return Edge(0.5 + math.log(distances[-1] / distances[0], 16), draw, _bind(checks.berry_esseen, 1.0), SIZES)


def berry_esseen_constant(data: Data) -> Edge:
    draw, distances = _nearing_normal(data)
    constant = (distances * np.sqrt(SIZES)).max() / (1 + GAP)
    return Edge(GAP, draw, _bind(checks.berry_esseen, 1.0, constant=constant), SIZES)


TWO_SIDED = [bias, mean, mean_on_a_support, probability, variance, quantile, covariance, autocovariance, coverage]
TWO_SIDED += [bias_with_a_control, normality_by_quartiles, rate, strong_order, weak_order]
ONE_SIDED = [
    distribution,
    distribution_of_two_samples,
    rejection_rate,
    power,
    uniformity,
    uniformity_of_ranks,
    normality,
]
ONE_SIDED += [normality_of_unknown_scale, deviation, failure_rate, consistency, berry_esseen, berry_esseen_constant]
ONE_SIDED += [better_in_rmse, better_in_bias, better_in_coverage, better_in_width, better_in_power]
ONE_SIDED += [better_in_median_error, better_in_closeness]

CASES: dict[tuple[str, str], Callable[[Data], Edge]] = {
    **{(case.__name__, "upper"): functools.partial(case, side=1) for case in TWO_SIDED},
    **{(case.__name__, "lower"): functools.partial(case, side=-1) for case in TWO_SIDED},
    **{(case.__name__, "upper"): case for case in ONE_SIDED},
}
"""By check, and the edge of the tolerance."""
