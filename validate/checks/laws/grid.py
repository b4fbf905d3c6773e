"""Cuts the line into cells of small probability under a law. The CDF is evaluated there, and at no draw."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import Floats
from esseen.checks.laws.law import Law
from esseen.errors import UsageError
from esseen.stats.precision import Precision

_LONGEST_WALK, _MOST_ROUNDS, _MOST_PIECES = 400, 200, 32
# How far a CDF may fall by its own rounding, and how much of the law a walk may fail to reach.
_FALL = 1e-5
_FAR_TAIL = 1e-3
# Of the law's range: how far the rounding within a CDF, as in floor(x - loc), may move a jump.
_JUMP_SLACK = 1e-12


@dataclass(frozen=True)
class Grid:
    """The cuts run from -inf to inf.

    Attributes:
        values: The law's CDF at each cut.
        low, high: The probability that a right draw is at most each cut lies between these, give or take `error`.
        single: For each cell, whether it holds one value only, so that no CDF can stray within it.
    """

    cuts: Floats
    values: Floats
    low: Floats
    high: Floats
    single: NDArray[np.bool_]
    error: float


def angle(probabilities: Floats) -> Floats:
    """asin sqrt(p), on which the noise of a share of M draws is 1 / (2 sqrt(M)) whatever p is."""
    return np.asarray(np.arcsin(np.sqrt(np.clip(probabilities, 0, 1))))


def grid_of_outcomes(probabilities: Floats, error: float) -> Grid:
    """For outcomes 0, 1, 2..."""
    below = np.r_[0, np.cumsum(probabilities[:-1]).clip(max=1), 1]
    cuts = np.r_[-np.inf, 0.5 : len(probabilities) - 1, np.inf]
    return Grid(cuts, below, below, below, np.ones(len(probabilities), bool), error)


@np.errstate(all="ignore")
def grid_of(law: Law, precision: Precision, start: float, step: float) -> Grid:
    """Cells that span at most `step` in `angle`, or hold one value. `start` is where the search for the law begins."""
    support = list(law.support)

    def cuts_near(x: Floats) -> Floats:
        x = precision.cuts_near(x)
        if law.lattice is None:
            return x
        moves_outcomes = precision.is_coarse(x) & (precision.unit(x) >= 0.5)
        return np.where(moves_outcomes, x, np.floor(x - law.lattice) + law.lattice + 0.5)

    def cdf(x: Floats) -> Floats:
        values, inside = (x >= support[1]).astype(float), (support[0] <= x) & (x < support[1])
        values[inside] = law.cdf(x[inside]) if inside.any() else ()
        return values

    def single(x: Floats) -> NDArray[np.bool_]:
        one_outcome = np.diff(np.floor(x - law.lattice)) <= 1 if law.lattice is not None else False
        return np.asarray(precision.holds_one_value(x[:-1], x[1:]) | one_outcome)

    start = float(np.clip(start, *np.clip(law.support, -precision.largest, precision.largest)))
    at_start = cdf(np.array([start]))[0]
    if not -_FALL <= at_start <= 1 + _FALL:
        raise _not_a_cdf(law, f"is {at_start:.6g} at x = {start:.9g}")
    points = []
    for index, side in enumerate((-1, 1)):
        walked, tail = _walk(cdf, law, precision, start, side)
        last = walked[-1]
        support[index] = last if tail <= 0 else support[index]
        # The last value, or all those that underflow, may hold much of the law, and need a cut beyond.
        beyond = last + side * 2 * float(precision.unit(np.array(last)))
        points += [*walked, side * 0.0 if abs(last) <= precision.tiny else beyond]
    cuts = np.unique(cuts_near(np.array(points)))
    values = cdf(cuts).clip(0, 1)
    for _ in range(_MOST_ROUNDS):
        pieces = np.where(single(cuts), 1, np.ceil(np.diff(angle(values)) / step * _fineness(values)))
        _require_rising(law, cuts, values)
        if not len(more := np.setdiff1d(cuts_near(_splits(cuts, pieces)), cuts)):
            break
        order = (cuts := np.r_[cuts, more]).argsort()
        cuts, values = _without_flat_runs(cuts[order], np.r_[values, cdf(more).clip(0, 1)][order])

    values, singles, slack = np.maximum.accumulate(values), single(cuts), precision.slack(cuts)
    jumps = singles & (np.diff(angle(values)) > step) & (cuts[:-1] * cuts[1:] > 0) & ~precision.is_coarse(cuts[1:])
    if law.may_jump and jumps.any():
        central = cuts.take(values.searchsorted([0.01, 0.99]), mode="clip")
        cuts, singles = _clear_of(cuts, cuts[1:][jumps], _JUMP_SLACK * np.abs(central).max(), precision, single)
        values, slack = np.maximum.accumulate(cdf(cuts).clip(0, 1)), precision.slack(cuts)
    elif law.lattice is None and jumps.any():
        cuts, values = _with_cuts_beside(cuts, values, jumps, precision, cdf)
        singles, slack = single(cuts), precision.slack(cuts)
    if law.lattice is not None:
        # An outcome that the dtype holds exactly has no rounding.
        slack = np.where(precision.unit(cuts) <= 1, np.minimum(slack, 0.25), slack)
    low, high, widths = values.copy(), values.copy(), np.diff(cuts)
    # The most that the CDF may move within the slack of a cut, from the cells beside it.
    moves = np.where(widths > 2 * np.maximum(slack[1:], slack[:-1]), np.diff(values) / widths, np.inf)
    if (near := slack * np.maximum(np.r_[np.inf, moves], np.r_[moves, np.inf]) > law.error / 100).any():
        low[near] = np.fmin(cdf(cuts[near] - slack[near]), values[near]).clip(0)
        high[near] = np.fmax(cdf(cuts[near] + slack[near]), values[near]).clip(max=1)
    low, high = np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)
    overflow = np.abs(cuts[[0, -1]]) >= precision.largest
    return Grid(
        np.r_[-np.inf, cuts, np.inf],
        np.r_[0, values, 1],
        np.r_[0, low, 1],
        np.r_[0, high, 1],
        np.r_[overflow[0], singles, overflow[1]],
        law.error,
    )


def _require_rising(law: Law, cuts: Floats, values: Floats) -> None:
    if np.isnan(values).any():
        raise _not_a_cdf(law, f"is nan at x = {cuts[np.isnan(values)][0]:.9g}")
    falls = -np.diff(values)
    if falls.max(initial=0) > _FALL:
        at = int(falls.argmax())
        before, after = (f"{values[index]:.6g} at x = {cuts[index]:.9g}" for index in (at, at + 1))
        raise _not_a_cdf(law, f"falls from {before} to {after}")


def _not_a_cdf(law: Law, fault: str) -> UsageError:
    if law.log_density and law.lattice is None:
        advice = "Check its parameters. If they are right, give its log density as logpdf= in its place."
    elif law.log_density:
        advice = "Check its parameters. If they are right, give its probabilities as a mapping in its place."
    else:
        advice = "A density will not do. If the formula holds only in some range, give that as support=(low, high)."
    return UsageError(f"The law's CDF must rise from 0 to 1, but it {fault}. {advice}")


def rounding_of(law: Law, precision: Precision, grid: Grid) -> float:
    """The most that rounding adds to the Kolmogorov distance between the draws and the law, beyond that at the cuts.

    It is the mass of a cell in which no two values can be told apart, unless that mass is an atom of the law.
    """
    left, right = grid.cuts[:-1], grid.cuts[1:]
    masses = (grid.high[1:] - grid.low[:-1]) * grid.single
    if law.lattice is not None:
        masses *= np.diff(np.floor(grid.cuts - law.lattice)) > 1
    elif law.may_jump:
        is_coarse = precision.is_coarse(right.clip(-precision.largest, precision.largest))
        about_zero = (left < 0) & (right > 0)
        if masses[about_zero].any():
            # A formula may not hold below the lowest value.
            below = law.cdf(np.array([-np.finfo(np.float64).tiny]))[0] if grid.values[:-1][about_zero].any() else 0
            masses[about_zero] -= np.nan_to_num(law.cdf(np.zeros(1))[0] - below)
        masses *= is_coarse | about_zero | np.isinf(left) | np.isinf(right)
    return float(max(masses.max(), (grid.high - grid.low).max()))


def _fineness(values: Floats) -> Floats:
    """Cells are narrower in the far tails, where the limit on the arcsine distance is hardest to meet."""
    return np.where(np.minimum(values[:-1], 1 - values[1:]) < _FAR_TAIL, 4.0, 1.0)


def _walk(
    cdf: Callable[[Floats], Floats], law: Law, precision: Precision, start: float, side: int
) -> tuple[list[float], float]:
    """Points toward one end of the law, each with about half the tail of the one before; and the tail that is left.

    Short steps keep a formula such as x**2, which is a CDF on [0, 1] only, from being read where it is not.
    """
    end = float(
        np.clip(law.support[side > 0] + side * (law.lattice is not None), -precision.largest, precision.largest)
    )

    def tail(x: float) -> float:
        try:
            value = float(cdf(np.array([x]))[0])
        except UsageError:
            return math.nan
        return 1 - value if side > 0 else value

    points, x, left, stride = [start], start, tail(start), max(abs(start) * 2**-12, 2**-20 if not start else 0)
    refused = x
    for steps in range(_LONGEST_WALK):
        if left <= law.error / 2 or x == end or x + side * stride == x:
            break
        trial = (min if side > 0 else max)(x + side * stride, end)
        trial = 0.0 if x * trial < 0 else trial
        if not (after := tail(trial)) <= left + law.error:
            stride /= 4
            refused = trial
            continue
        # A tail that is slow to fall, as a power's is, gets longer and longer strides.
        stride *= min(max(after, 0) / 2 / max(left - after, 1e-300), 8.0 * 2 ** max(steps // 8 - 4, 0))
        x, left, stride = trial, after, max(stride, abs(trial - x) / 4)
        points.append(x)
    if left > max(_FALL, law.error) and x != end:
        fault = f"gets no {'higher' if side > 0 else 'lower'} than {1 - left if side > 0 else left:.6g}, at x = {x:.9g}"
        raise _not_a_cdf(law, f"{fault}, and is nan just beyond" if math.isnan(tail(refused)) else fault)
    return points, left


def _splits(cuts: Floats, pieces: Floats) -> Floats:
    """Points that split each cell into its pieces: evenly, or by ratio where the ends differ by orders of size."""
    wide = np.flatnonzero(pieces > 1)
    counts = np.minimum(pieces[wide], _MOST_PIECES).astype(int)
    cells = np.repeat(wide, counts - 1)
    shares = (np.arange(len(cells)) - np.repeat(np.cumsum(counts - 1) - counts, counts - 1)) / np.repeat(
        counts, counts - 1
    )
    left, right = cuts[cells], cuts[cells + 1]
    even = left * (1 - shares) + right * shares
    by_ratio = np.sign(left) * np.exp(np.log(np.abs(left)) * (1 - shares) + np.log(np.abs(right)) * shares)
    far_apart = (np.sign(left) == np.sign(right)) & ((left / right > 8) | (right / left > 8))
    about_zero = [-0.0, 0.0] * bool(((cuts[wide] < 0) & (cuts[wide + 1] > 0)).any())
    return np.asarray(np.r_[np.where(far_apart, by_ratio, even), about_zero])


def _without_flat_runs(cuts: Floats, values: Floats) -> tuple[Floats, Floats]:
    rises = np.diff(values) != 0
    kept = np.r_[True, rises] | np.r_[rises, True]
    return cuts[kept], values[kept]


def _with_cuts_beside(
    cuts: Floats, values: Floats, jumps: NDArray[np.bool_], precision: Precision, cdf: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """A cut beyond the slack on each side of a run of `jumps`, so that a wide cell beside it gets none of its mass."""
    firsts = cuts[:-1][jumps & ~np.r_[False, jumps[:-1]]]
    lasts = cuts[1:][jumps & ~np.r_[jumps[1:], False]]
    more = np.r_[firsts - 1.5 * precision.slack(firsts), lasts + 1.5 * precision.slack(lasts)]
    more = np.setdiff1d(precision.cuts_near(more), cuts)
    order = np.r_[cuts, more].argsort()
    return np.r_[cuts, more][order], np.maximum.accumulate(np.r_[values, cdf(more).clip(0, 1)][order])


def _clear_of(
    cuts: Floats, jumps: Floats, room: float, precision: Precision, single: Callable[[Floats], NDArray[np.bool_]]
) -> tuple[Floats, NDArray[np.bool_]]:
    """The cuts with some room about each jump, and which cells then hold one value."""
    rooms = np.maximum(room, 4 * precision.slack(jumps))
    lefts, rights = precision.cuts_near(jumps - rooms), precision.cuts_near(jumps + rooms)
    cuts = np.unique(np.r_[cuts, lefts, rights])
    cuts = cuts[np.sort(lefts).searchsorted(cuts) == np.sort(rights).searchsorted(cuts, "right")]
    return cuts, single(cuts) | np.isin(cuts[:-1], lefts)
