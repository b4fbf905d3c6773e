"""Compares the CDF of a law with its own density or mass, so that a fault of the law is not laid on a sampler.

They disagree if the density's integral over a cell differs from the CDF by over ten times its error. If a scipy law's
density does not add up to 1, while its CDF has the law's stated mean and variance, the CDF is trusted to within 0.001.
"""

from dataclasses import dataclass, replace

import numpy as np

from esseen.arguments import Floats
from esseen.checks.laws.grid import Grid
from esseen.checks.laws.law import Function, Law
from esseen.errors import UsageError

# Simpson's rule is trusted in a cell where the density varies by less than this factor.
_SMOOTH = 1.1
_SIMPSON = np.array([1, 2, 2, 1]) / 6
# The two agree if they differ by no more than so many times the error of the CDF.
_ERRORS = 10
# A density whose total is off by more than this is no law. If the CDF has the stated mean and variance, it wins the
# vote, and is trusted to within as much.
_OUTVOTED = 1e-3


@dataclass(frozen=True)
class Disagreement:
    """`grid` allows every CDF from the law's own to the one that its density gives. `words` say where they differ."""

    grid: Grid
    words: str


@np.errstate(all="ignore")
def disagreement(law: Law, grid: Grid) -> Disagreement | None:
    """None if the two agree in the cells of the grid, or if the law has only one of them."""
    if law.log_density is None or len(grid.cuts) < 4:
        return None
    cuts = grid.cuts[1:-1]
    by_cdf = np.diff(grid.values[1:-1])
    try:
        by_density = _masses(law.log_density, cuts, law.lattice, by_cdf)
    except (UsageError, NotImplementedError):
        return None
    drift = np.r_[0, np.cumsum(by_density - by_cdf)]
    if np.ptp(drift) <= _ERRORS * grid.error:
        return None
    # What the density lacks or has too much of in all may belong anywhere, as in either of the two outer cells.
    net = np.full(len(drift), drift[-1])
    shifts = np.array([drift, drift - net, net, -net])
    if abs(drift[-1]) > _OUTVOTED and _has_its_moments(law, cuts, by_cdf):
        shifts = shifts.clip(-_OUTVOTED, _OUTVOTED)
    low = np.r_[0, grid.low[1:-1] + shifts.min(axis=0), 1].clip(0, 1)
    high = np.r_[0, grid.high[1:-1] + shifts.max(axis=0), 1].clip(0, 1)
    widened = replace(grid, low=np.minimum.accumulate(low[::-1])[::-1], high=np.maximum.accumulate(high))

    first, end = _worst_stretch(by_density - by_cdf, drift)
    digits = 15 if cuts[end] - cuts[first] < 1e-5 * abs(cuts[end]) else 6
    words = (
        f"from {cuts[first]:.{digits}g} to {cuts[end]:.{digits}g} its CDF rises by {by_cdf[first:end].sum():.4g}, but "
        f"its {'density gives' if law.lattice is None else 'probabilities sum to'} {by_density[first:end].sum():.4g}"
    )
    return Disagreement(widened, words)


def _has_its_moments(law: Law, cuts: Floats, masses: Floats) -> bool:
    """Whether the masses between the cuts have the mean and the variance that the law states."""
    if law.moments is None:
        return False
    mean, variance = law.moments()
    scores = (cuts[:-1] / 2 + cuts[1:] / 2 - mean) / np.sqrt(variance)
    return bool(max(abs(masses @ scores), abs(masses @ scores**2 - 1)) < _OUTVOTED)


def _masses(log_density: Function, cuts: Floats, lattice: float | None, by_cdf: Floats) -> Floats:
    """The mass between each two cuts. Where the density is not smooth, as at a pole, it gives only a lower bound."""
    if lattice is None:
        widths = np.diff(cuts)
        at_cuts = np.exp(log_density(cuts))
        at_middles = np.exp(log_density(cuts[:-1] + widths / 2))
        heights = np.array([at_cuts[:-1], at_middles, at_middles, at_cuts[1:]])
    else:
        last = np.floor(cuts - lattice)
        widths = np.diff(last)
        middles = last[:-1] + (widths + 1) / 2
        outcomes = np.array([last[:-1] + 1, np.floor(middles), np.ceil(middles), last[1:]]) + lattice
        heights = np.exp(log_density(outcomes.ravel())).reshape(outcomes.shape)
    lowest = heights.min(axis=0)
    is_smooth = (heights.max(axis=0) <= _SMOOTH * lowest) & ((lowest > 0) | (widths == 1))
    masses = np.where(is_smooth, _SIMPSON @ heights * widths, np.maximum(by_cdf, lowest * widths))
    return np.where(np.isfinite(masses), masses, by_cdf)


def _worst_stretch(excess: Floats, drift: Floats) -> tuple[int, int]:
    """The cuts about the one cell that makes much of the difference, or else those between which it is largest."""
    worst = int(np.abs(excess).argmax())
    if abs(excess[worst]) > np.ptp(drift) / 4:
        return worst, worst + 1
    ends = int(drift.argmin()), int(drift.argmax())
    return min(ends), max(ends)
