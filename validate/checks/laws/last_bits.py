"""The law that a pass is held to, where the last bits of a draw span much of the law.

A refutation allows each draw an error of a few units in its last place. If that allowance holds much of the law's mass,
draws of quite another law would pass within it. So those must also be near the law as it is rounded to their precision.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import Floats
from esseen.checks.laws.grid import Grid, angle, grid_of
from esseen.checks.laws.law import Law
from esseen.stats.precision import Precision

# An allowance that spans no more than this part of the tolerance, on both sides together, needs no second comparison.
_SMALL_PART = 0.5


def law_and_grid(law: Law, precision: Precision, start: float, step: float) -> tuple[Law, Grid]:
    """The law and its grid. A bare CDF that is only steep at this precision is read as continuous, and not as jumps."""
    grid = grid_of(law, precision, start, step)
    may_be_steep = law.may_jump and precision.bits < law.precision.bits and _has_jumps(grid, step)
    if not may_be_steep or _has_jumps(grid_of(law, law.precision, start, step), step):
        return law, grid
    law = replace(law, may_jump=False)
    return law, grid_of(law, precision, start, step)


def _has_jumps(grid: Grid, step: float) -> bool:
    return bool((grid.single & (np.diff(angle(grid.values)) > step)).any())


def is_allowance_small(law: Law, precision: Precision, grid: Grid, tolerance: float) -> bool:
    """Whether the last bits of a draw move the CDF by little beside the tolerance, but for piles at the law's ends."""
    is_large = grid.high - grid.low > _SMALL_PART * tolerance
    return not is_large.any() or bool(_in_piles(law, precision, grid.cuts[is_large]).all())


def grid_as_rounded(law: Law, precision: Precision, start: float, step: float) -> Grid:
    """The grid of the law as it is rounded to this precision. A pile at an end of the law counts as one value."""
    # One unit stays if the CDF cannot be read between two draws, or if a number may lie just midway between two.
    is_rounded_twice = precision.step or precision.digits
    has_atoms = law.may_jump or law.lattice is not None
    keeps_a_unit = law.precision.bits <= precision.bits or is_rounded_twice or has_atoms
    grid = grid_of(law, replace(precision, ulps=1 if keeps_a_unit else 0, cancelled=0.0), start, step)
    kept = np.flatnonzero(~_in_piles(law, precision, grid.cuts))
    single = grid.single[kept[:-1]] | (np.diff(kept) > 1)
    return Grid(grid.cuts[kept], grid.values[kept], grid.low[kept], grid.high[kept], single, grid.error)


@np.errstate(all="ignore")
def _in_piles(law: Law, precision: Precision, cuts: Floats) -> NDArray[np.bool_]:
    """Which cuts lie within the slack of an end of the support at which the law piles its mass.

    It does if the slack holds over twice the mass of the stretch beside it. Samplers often keep such draws off the end.
    """
    piled = np.zeros(len(cuts), bool)
    low, high = law.support
    for end, inward, at_end in [(low, 1, 0.0), (high, -1, 1.0)]:
        if not np.isfinite(end):
            continue
        slack = float(precision.slack(np.array(end)))
        points = np.clip(end + inward * slack * np.array([1.0, 2.0]), low, high)
        within, within_twice = np.abs(law.cdf(points) - at_end)
        if within > 2 * (within_twice - within):
            piled |= np.abs(cuts - end) <= slack
    return piled
