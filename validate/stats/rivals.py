"""Compares the law of one share in each row with that of its rivals, which may depend on it and on each other.

Rows are independent. For any f with values in [0, 1], d = f(share) - mean f(rivals) lies in [-1, 1], and has mean 0 if
the laws are the same. So the product of 1 + b d over the rows is a martingale for each bet b in (-1, 1), and an average
of such products is an e-process. The features f are tails, stretches, and Hermite polynomials of the normal score.

The intervals rest on exp(b d - psi(b) d^2) <= 1 + b d, psi(b) = -log(1 - b) - b (Fan, Grama and Liu 2015). By it a mean
of M values is on one side within (log(1 / level) + psi(b) sum d^2) / (b M) of its expectation, for b fixed beforehand.

A failed row counts as d = -1 for every bet, and at its worst for each limit.
"""

import functools
import math

import numpy as np
from scipy import special

from esseen.arguments import Floats
from esseen.intervals import Interval
from esseen.stats.cells import SHAPES, log_mean_exp

_TAILS = 2.0 ** np.arange(-12, -4)
CUTS = np.r_[0, _TAILS, np.arange(1, 16) / 16, 1 - _TAILS[::-1], 1]
_CELLS = len(CUTS) - 1
_INNER = np.arange(1, _CELLS)
# Each event runs from one cut to another: the lower tails, which come first; the central bands; the cells.
_FIRST = np.r_[0 * _INNER, _INNER[: _CELLS // 2 - 1], _INNER]
_END = np.r_[_INNER, _CELLS - _INNER[: _CELLS // 2 - 1], _INNER + 1]
_SIZES = np.r_[0.95, 0.75, 2.0 ** -np.arange(1, 7)]
_BETS = np.r_[_SIZES, -_SIZES]
_LARGEST_SCORE = 2.0
# A shape is named only if it alone has this much log evidence.
_TELLING = 7.0


def _smooth_features() -> Floats:
    """By cell, and by entry of `SHAPES`."""
    scores = special.ndtri((CUTS[1:] + CUTS[:-1]) / 2).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
    features = np.column_stack([special.eval_hermitenorm(degree, scores) for degree in (1, 2, 3, 4)])
    return np.asarray(features / np.ptp(features, axis=0))


_SMOOTH = _smooth_features()


class Rivalry:
    """`shares` has shape (M,), and `rivals` (M, k). If `one_sided`, only too many small shares count."""

    def __init__(self, shares: Floats, rivals: Floats, failed: int, one_sided: bool) -> None:
        self._values = np.column_stack([shares, rivals])
        self._failed = failed
        self._one_sided = one_sided
        self._rivals = rivals.shape[1]
        # In units of one rival, so that every sum is a whole number.
        self._weights = np.r_[self._rivals, np.full(self._rivals, -1)]
        rows = len(shares)
        cells = CUTS[1:-1].searchsorted(self._values) + _CELLS * np.arange(rows)[:, None]
        in_cells = np.bincount(cells.ravel(), np.tile(self._weights, rows), rows * _CELLS).reshape(rows, _CELLS)
        self._smooth = in_cells @ _SMOOTH / self._rivals
        below = np.pad(in_cells.cumsum(axis=1).astype(np.int16), ((0, 0), (1, 0)))
        # How many rows have each possible d, by event.
        events = (below[:, _END] - below[:, _FIRST] + self._rivals).T
        self._tallies = np.array([np.bincount(event, minlength=2 * self._rivals + 1) for event in events])
        self._differences = np.arange(-self._rivals, self._rivals + 1) / self._rivals

    @functools.cached_property
    def _sweep(self) -> tuple[Floats, Floats, float]:
        """All values in order, the gap between the two CDFs at each, and the largest sum of d^2 at any."""
        order = self._values.argsort(axis=1)
        steps = self._weights[order]
        square_steps = np.diff(np.square(steps.cumsum(axis=1)), axis=1, prepend=0)
        values = np.take_along_axis(self._values, order, axis=1).ravel()
        order = values.argsort()
        values = values[order]
        last_of_ties = np.r_[values[1:] > values[:-1], True]
        gaps = steps.ravel()[order].cumsum()[last_of_ties] / self._rivals / len(self._values)
        squares = square_steps.ravel()[order].cumsum()[last_of_ties] / self._rivals**2
        return values[last_of_ties], gaps, float(squares.max())

    @property
    def gaps(self) -> tuple[Floats, Floats]:
        """Some points, and at each the CDF of the shares less that of the rivals."""
        return self._sweep[:2]

    def distance(self, level: float) -> Interval:
        """For the Kolmogorov distance. Each limit misses with probability at most `level`.

        The upper limit is wrong only if it is wrong at the one point where the true gap is largest. The lower one is
        the largest of those at the cuts, which divide the level.
        """
        _, gaps, squares = self._sweep
        rows = len(self._values)
        estimate = float(self._size(gaps).max())
        upper = self._limit(estimate * rows, squares, level, side=1)
        tails = self._tallies[: len(_INNER)]
        at_cuts = zip(self._size(tails @ self._differences), tails @ np.square(self._differences), strict=True)
        lower = max(self._limit(total, square, level / (2 * len(tails)), side=-1) for total, square in at_cuts)
        return Interval(estimate, max(lower, 0.0), min(upper, 1.0), "empirical Bernstein")

    def _size(self, gaps: Floats) -> Floats:
        return gaps if self._one_sided else np.abs(gaps)

    def _limit(self, total: float, squares: float, level: float, side: int) -> float:
        count = len(self._values) + self._failed
        # The best bet for the variance at the median of independent draws, which is a quarter.
        best = math.sqrt(-8 * math.log(level) / count)
        bet = best / (1 + best)
        reach = (-math.log(level) + (-math.log1p(-bet) - bet) * (squares + self._failed)) / bet
        return float(total + side * (self._failed + reach)) / count

    @functools.cached_property
    def _log_wealth(self) -> tuple[Floats, Floats]:
        """Of the events and of the smooth features, each by bet."""
        lost = self._failed * np.log1p(-np.abs(_BETS))
        events = self._tallies @ np.log1p(np.outer(self._differences, _BETS)) + lost
        smooth = np.column_stack([np.log1p(bet * self._smooth).sum(axis=0) for bet in _BETS]) + lost
        if self._one_sided:
            return events[: len(_INNER), _BETS > 0], smooth[:0]
        return events, smooth

    def log_evidence(self) -> float:
        """Against equal laws."""
        return log_mean_exp(np.array([log_mean_exp(each) for each in self._log_wealth if each.size]))

    def shape(self) -> str:
        """How the shares differ from their rivals: one of `SHAPES`, or empty."""
        events, smooth = self._log_wealth
        if smooth.max(initial=0) <= max(_TELLING, events.max() / 2):
            return ""
        degree, bet = np.unravel_index(smooth.argmax(), smooth.shape)
        return SHAPES[degree][int(_BETS[bet] < 0)]

    def most_telling(self) -> tuple[float, float]:
        """The ends of the stretch whose count gives the most evidence."""
        event = self._log_wealth[0].max(axis=1).argmax()
        return float(CUTS[_FIRST[event]]), float(CUTS[_END[event]])
