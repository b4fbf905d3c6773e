"""Cuts the line into cells of small probability under a law. The CDF is evaluated there, and at no draw."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import Floats
from esseen.checks.laws.law import Law
from esseen.errors import UsageError
from esseen.stats.precision import Precision

_LONGEST_WALK = 400
_MOST_ROUNDS = 200
_MOST_PIECES = 32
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
    line, cuts = _explored(_Line(law, precision, law.support), start)
    cuts, values = _refined(line, cuts, step)
    singles = line.single(cuts[:-1], cuts[1:])
    jumps = singles & (cuts[:-1] * cuts[1:] > 0)
    if jumps.any():
        jumps &= (np.diff(angle(values)) > step) & ~precision.is_coarse(cuts[1:])
    if law.may_jump and jumps.any():
        central = cuts.take(values.searchsorted([0.01, 0.99]), mode="clip")
        cuts, singles = _clear_of(line, cuts, cuts[1:][jumps], _JUMP_SLACK * np.abs(central).max())
        values = np.maximum.accumulate(line.cdf(cuts).clip(0, 1))
    elif law.lattice is None and jumps.any():
        cuts, values = _with_cuts_beside(line, cuts, values, jumps)
        singles = line.single(cuts[:-1], cuts[1:])
    low, high = _within_slack(line, cuts, values)
    overflow = np.abs(cuts[[0, -1]]) >= precision.largest
    return Grid(
        np.r_[-np.inf, cuts, np.inf],
        np.r_[0, values, 1],
        np.r_[0, low, 1],
        np.r_[0, high, 1],
        np.r_[overflow[0], singles, overflow[1]],
        law.error,
    )


@dataclass(frozen=True)
class _Line:
    """A law at one precision. Its CDF is called only within `support`, and is 0 or 1 beyond."""

    law: Law
    precision: Precision
    support: tuple[float, float]

    def cdf(self, x: Floats) -> Floats:
        low, high = self.support
        values = (x >= high).astype(float)
        inside = (low <= x) & (x < high)
        if inside.any():
            values[inside] = self.law.cdf(x[inside])
        return values

    def cdf_at(self, x: float) -> float:
        """The CDF at one point, with none of the cost of picking from an array."""
        low, high = self.support
        if low <= x < high:
            return float(self.law.cdf(np.array([x]))[0])
        return float(x >= high)

    def cuts_near(self, x: Floats) -> Floats:
        """The nearest places that lie between two possible draws."""
        x = self.precision.cuts_near(x)
        lattice = self.law.lattice
        if lattice is None:
            return x
        moves_outcomes = self.precision.is_coarse(x) & (self.precision.unit(x) >= 0.5)
        return np.where(moves_outcomes, x, np.floor(x - lattice) + lattice + 0.5)

    def single(self, left: Floats, right: Floats) -> NDArray[np.bool_]:
        """Whether each cell between these cuts holds one value only."""
        one_value = self.precision.holds_one_value(left, right)
        lattice = self.law.lattice
        if lattice is None:
            return one_value
        return np.asarray(one_value | (np.floor(right - lattice) - np.floor(left - lattice) <= 1))


def _explored(line: _Line, start: float) -> tuple[_Line, Floats]:
    """The line with its support narrowed to where the CDF moves, and first cuts that reach into both tails."""
    precision = line.precision
    start = float(np.clip(start, *np.clip(line.support, -precision.largest, precision.largest)))
    at_start = line.cdf_at(start)
    if not -_FALL <= at_start <= 1 + _FALL:
        raise _not_a_cdf(line.law, f"is {at_start:.6g} at x = {start:.9g}")
    points = []
    for side in (-1, 1):
        walked, tail = _walk(line, start, side)
        last = walked[-1]
        if tail <= 0:
            low, high = line.support
            line = replace(line, support=(last, high) if side < 0 else (low, last))
        # The last value, or all those that underflow, may hold much of the law, and need a cut beyond.
        beyond = last + side * 2 * float(precision.unit(np.array(last)))
        points += [*walked, side * 0.0 if abs(last) <= precision.tiny else beyond]
    return line, np.unique(line.cuts_near(np.array(points)))


def _refined(line: _Line, cuts: Floats, step: float) -> tuple[Floats, Floats]:
    """The cuts once no cell that can be split spans more than `step`, and the CDF at each."""
    values = line.cdf(cuts).clip(0, 1)
    for _ in range(_MOST_ROUNDS):
        _require_rising(line.law, cuts, values)
        pieces = np.ceil(np.diff(angle(values)) / step * _fineness(values))
        wide = np.flatnonzero(pieces > 1)
        wide = wide[~line.single(cuts[wide], cuts[wide + 1])]
        more = _new_among(line.cuts_near(_splits(cuts[wide], cuts[wide + 1], pieces[wide])), cuts)
        if not more.size:
            break
        cuts, values = _without_flat_runs(*_with_more(line, cuts, values, more))
    return cuts, np.maximum.accumulate(values)


def _new_among(points: Floats, cuts: Floats) -> Floats:
    """The distinct points that are not among the sorted cuts, in order."""
    points = np.unique(points)
    return np.asarray(points[cuts.take(cuts.searchsorted(points), mode="clip") != points])


def _with_more(line: _Line, cuts: Floats, values: Floats, more: Floats) -> tuple[Floats, Floats]:
    """All the cuts in order, and the CDF at each."""
    cuts = np.concatenate([cuts, more])
    values = np.concatenate([values, line.cdf(more).clip(0, 1)])
    # A stable sort merges two sorted runs in one pass.
    order = cuts.argsort(kind="stable")
    return cuts[order], values[order]


def _within_slack(line: _Line, cuts: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The least and the most that the CDF is within the slack of each cut."""
    slack = line.precision.slack(cuts)
    if line.law.lattice is not None:
        # An outcome that the dtype holds exactly has no rounding.
        slack = np.where(line.precision.unit(cuts) <= 1, np.minimum(slack, 0.25), slack)
    low = values.copy()
    high = values.copy()
    widths = np.diff(cuts)
    # The CDF is called only where the cells beside a cut show that it may move within the slack.
    slopes = np.where(widths > 2 * np.maximum(slack[1:], slack[:-1]), np.diff(values) / widths, np.inf)
    near = slack * np.maximum(np.r_[np.inf, slopes], np.r_[slopes, np.inf]) > line.law.error / 100
    low[near] = np.fmin(line.cdf(cuts[near] - slack[near]), values[near]).clip(0)
    high[near] = np.fmax(line.cdf(cuts[near] + slack[near]), values[near]).clip(max=1)
    return np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)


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
    left = grid.cuts[:-1]
    right = grid.cuts[1:]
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


def _walk(line: _Line, start: float, side: int) -> tuple[list[float], float]:
    """Points toward one end of the law, each with about half the tail of the one before; and the tail that is left.

    Short steps keep a formula such as x**2, which is a CDF on [0, 1] only, from being read where it is not.
    """
    law = line.law
    end = law.support[side > 0] + side * (law.lattice is not None)
    end = float(np.clip(end, -line.precision.largest, line.precision.largest))

    def tail(x: float) -> float:
        try:
            value = line.cdf_at(x)
        except UsageError:
            return math.nan
        return 1 - value if side > 0 else value

    points = [start]
    x = refused = start
    left = tail(start)
    stride = abs(start) * 2**-12 if start else 2**-20
    for steps in range(_LONGEST_WALK):
        if left <= law.error / 2 or x == end or x + side * stride == x:
            break
        trial = min(x + stride, end) if side > 0 else max(x - stride, end)
        if x * trial < 0:
            trial = 0.0
        after = tail(trial)
        if not after <= left + law.error:
            stride /= 4
            refused = trial
            continue
        # A tail that is slow to fall, as a power's is, gets longer and longer strides.
        stride *= min(max(after, 0) / 2 / max(left - after, 1e-300), 8.0 * 2 ** max(steps // 8 - 4, 0))
        stride = max(stride, abs(trial - x) / 4)
        x = trial
        left = after
        points.append(x)
    if left > max(_FALL, law.error) and x != end:
        fault = f"gets no {'higher' if side > 0 else 'lower'} than {1 - left if side > 0 else left:.6g}, at x = {x:.9g}"
        raise _not_a_cdf(law, f"{fault}, and is nan just beyond" if math.isnan(tail(refused)) else fault)
    return points, left


def _splits(left: Floats, right: Floats, pieces: Floats) -> Floats:
    """Points that split each cell into its pieces: evenly, or by ratio where the ends differ by orders of size."""
    about_zero = [-0.0, 0.0] if ((left < 0) & (right > 0)).any() else []
    far_apart = (np.sign(left) == np.sign(right)) & ((left / right > 8) | (right / left > 8))
    counts = np.minimum(pieces, _MOST_PIECES).astype(int)
    cells = np.repeat(np.arange(len(counts)), counts - 1)
    shares = (np.arange(len(cells)) - (np.cumsum(counts - 1) - counts)[cells]) / counts[cells]
    points = left[cells] * (1 - shares) + right[cells] * shares
    if far_apart.any():
        logs = np.log(np.abs(left))[cells] * (1 - shares) + np.log(np.abs(right))[cells] * shares
        points = np.where(far_apart[cells], np.sign(left)[cells] * np.exp(logs), points)
    return np.concatenate([points, about_zero])


def _without_flat_runs(cuts: Floats, values: Floats) -> tuple[Floats, Floats]:
    rises = values[1:] != values[:-1]
    kept = np.ones(len(cuts), bool)
    kept[1:-1] = rises[1:] | rises[:-1]
    return cuts[kept], values[kept]


def _with_cuts_beside(line: _Line, cuts: Floats, values: Floats, jumps: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """A cut beyond the slack on each side of a run of `jumps`, so that a wide cell beside it gets none of its mass."""
    precision = line.precision
    firsts = cuts[:-1][jumps & ~np.r_[False, jumps[:-1]]]
    lasts = cuts[1:][jumps & ~np.r_[jumps[1:], False]]
    more = np.r_[firsts - 1.5 * precision.slack(firsts), lasts + 1.5 * precision.slack(lasts)]
    cuts, values = _with_more(line, cuts, values, _new_among(precision.cuts_near(more), cuts))
    return cuts, np.maximum.accumulate(values)


def _clear_of(line: _Line, cuts: Floats, jumps: Floats, room: float) -> tuple[Floats, NDArray[np.bool_]]:
    """The cuts with some room about each jump, and which cells then hold one value."""
    rooms = np.maximum(room, 4 * line.precision.slack(jumps))
    lefts = line.precision.cuts_near(jumps - rooms)
    rights = line.precision.cuts_near(jumps + rooms)
    cuts = np.unique(np.r_[cuts, lefts, rights])
    cuts = cuts[np.sort(lefts).searchsorted(cuts) == np.sort(rights).searchsorted(cuts, "right")]
    return cuts, line.single(cuts[:-1], cuts[1:]) | np.isin(cuts[:-1], lefts)
