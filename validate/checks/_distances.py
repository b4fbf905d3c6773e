"""Kolmogorov distances that are right with atoms and ties, where scipy's kstest is not."""

from typing import Any

import numpy as np
from scipy import special

from esseen.arguments import Floats
from esseen.errors import UsageError
from esseen.stats.measure import Figure

_FIGURE_POINTS = 201


def distance_to_normal(values: Floats) -> float:
    cdf = special.ndtr(np.sort(values))
    steps = np.arange(len(cdf) + 1) / len(cdf)
    return float(max((steps[1:] - cdf).max(), (cdf - steps[:-1]).max()))


def gaps_to_law(values: Floats, law: Any) -> tuple[Floats, Floats, Floats]:
    """The distinct values x, and the empirical CDF less the law's at x and just left of x.

    The empirical CDF is flat between its jumps and the law's is monotone, so the extreme gaps are among these.
    """
    points, counts = np.unique(values, return_counts=True)
    at_or_below = np.cumsum(counts) / len(values)
    cdf = _evaluate(law, points)
    left = cdf.copy()
    if hasattr(law, "pmf"):
        left -= law.pmf(points)
    else:
        # An atom that matters shows as a tie. Stepping less than halfway to the previous value keeps the empirical CDF.
        tied = np.flatnonzero(counts > 1)
        if tied.size:
            x, before = points[tied], np.where(tied > 0, points[tied - 1], -np.inf)
            step = np.minimum(1e-11 * np.maximum(np.abs(x), np.ptp(points) or 1.0), (x - before) / 2)
            left[tied] = _evaluate(law, np.minimum(x - step, np.nextafter(x, -np.inf)))
    return points, at_or_below - cdf, at_or_below - counts / len(values) - left


def gaps_between(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The pooled values, and the difference of the two empirical CDFs at each."""
    first, second = np.sort(first), np.sort(second)
    points = np.sort(np.concatenate([first, second]), kind="stable")
    return points, first.searchsorted(points, "right") / len(first) - second.searchsorted(points, "right") / len(second)


def gap_figure(points: Floats, gaps: Floats, margin: float, tolerance: float, name: str) -> Figure:
    """Thinned to a few hundred points, the largest gap among them."""
    shown = np.union1d(np.linspace(0, len(points) - 1, _FIGURE_POINTS).astype(int), [np.abs(gaps).argmax()])
    if len(points) > 10 * _FIGURE_POINTS:
        shown = shown[1:-1]  # The extremes of a heavy tail would squeeze the rest into a line.
    columns = {"value": points[shown], "gap": gaps[shown]}
    return Figure("gap", columns, {"margin": margin, "tolerance": tolerance, "name": name})


def _evaluate(law: Any, points: Floats) -> Floats:
    """The CDF at increasing points."""
    wanted = "law must be a frozen scipy.stats law, a Study, or a CDF that takes an array"
    try:
        cdf = np.asarray(getattr(law, "cdf", law)(points), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{wanted} (np.vectorize makes one), but calling it raised: {error}") from None
    rounding = 1e-6
    if cdf.shape != points.shape or not (np.diff(cdf, prepend=0, append=1) >= -rounding).all():
        raise UsageError(
            f"{wanted}, but its values do not rise from 0 to 1. Check its parameters; a density will not do."
        )
    return cdf
