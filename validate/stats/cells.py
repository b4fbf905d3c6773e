"""Evidence that counts in cells do not come from a stated law, valid however often it is looked at.

It is an average of likelihood ratios, each against the law that suits the counts best among those allowed. So it is an
e-process, and by Ville's inequality it ever reaches 1 / alpha with probability at most alpha. The alternatives are:

- exponential tilts of each tail, of both together, and of every stretch of 1, 2, 4... cells;
- exponential tilts by the first four Hermite polynomials of the normal score;
- Dirichlet mixtures on the cells, pooled by 1, 2, 4...
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from esseen.arguments import Floats

Indices = NDArray[np.intp]

_TAILS = 2.0 ** -np.arange(1, 27, 0.5)
_SIGNS = np.array([[1], [-1]])
_TAIL_TILTS, _STRETCH_TILTS = (_SIGNS * 2.0 ** np.arange(-6, 5)).ravel(), (_SIGNS * 4.0 ** np.arange(-1.5, 2)).ravel()
_SMOOTH_TILTS = (_SIGNS * 2.0 ** np.arange(-8, 1)).ravel()
_PRIOR_COUNTS = 4.0 ** np.arange(-1, 9)[:, None]
_LARGEST_SCORE = 4.5
SHAPES = (
    ("shifted up", "shifted down"),
    ("too wide", "too narrow"),
    ("skewed to the right", "skewed to the left"),
    ("too heavy in the tails", "too light in the tails"),
)
# A shape is named only if it alone has this much log evidence.
_TELLING = 7.0


class Sign(NamedTuple):
    """The cells from `first` up to `end` hold the most surprising count. `shape` is one of `SHAPES`, or empty.

    Attributes:
        scatter: If the evidence lies in no one place or shape but in the unevenness of all counts: the number of
            cells, and the variance of their counts over that which chance gives.
    """

    first: int
    end: int
    shape: str
    scatter: tuple[int, float] | None


class Events:
    """Tilts of the events "in the cells from `first` up to `end`": exp(t n) / (1 + p (e^t - 1))^M for n of M draws."""

    def __init__(self, first: Indices, end: Indices, low: Floats, high: Floats, tilts: Floats) -> None:
        self.first, self.end, self._tilts = first, end, tilts[:, None]
        likeliest = np.where(self._tilts > 0, high[end] - low[first], low[end] - high[first]).clip(0, 1)
        self._log_means = np.log1p(likeliest * np.expm1(self._tilts))

    def log_ratios(self, below: Floats) -> Floats:
        return np.asarray(self._tilts * (below[self.end] - below[self.first]) - below[-1] * self._log_means)


class CellEvidence:
    """Against the laws whose CDF at the cuts between the cells lies from `low` to `high`. Both run from 0 to 1."""

    def __init__(self, low: Floats, high: Floats) -> None:
        cells, middle = len(low) - 1, (low + high) / 2
        lower, upper = (np.abs(middle[:, None] - ends).argmin(axis=0) for ends in (_TAILS, 1 - _TAILS))
        tails = np.unique(
            np.column_stack([np.r_[0 * lower, upper, lower], np.r_[lower, 0 * upper + cells, upper]]), axis=0
        )
        self._tails = Events(tails[:, 0], tails[:, 1], low, high, _TAIL_TILTS)
        self._poolings = [np.r_[0 : cells : 2**power, cells] for power in range(max((cells - 1).bit_length(), 1))]
        first, end = (np.concatenate([cuts[part] for cuts in self._poolings]) for part in (slice(-1), slice(1, None)))
        self._stretches = Events(first, end, low, high, _STRETCH_TILTS)
        self._fewest, self._most = (low[end] - high[first]).clip(0), (high[end] - low[first]).clip(1e-300)
        self._starts = np.cumsum([0, *(len(cuts) - 1 for cuts in self._poolings[:-1])])
        widths = np.repeat([len(cuts) - 1 for cuts in self._poolings], [len(cuts) - 1 for cuts in self._poolings])
        self._priors = _PRIOR_COUNTS * widths * (self._fewest + self._most) / 2
        self._log_priors, self._totals = special.gammaln(self._priors), np.add.reduceat(self._priors, self._starts, 1)

        scores = special.ndtri((middle[1:] + middle[:-1]) / 2).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        self._scores = np.array([special.eval_hermitenorm(n, scores) / math.factorial(n) ** 0.5 for n in (1, 2, 3, 4)])
        weights = np.exp(_SMOOTH_TILTS[:, None, None] * self._scores)
        # Summation by parts bounds the mean of the weights under every allowed law.
        self._log_means = np.log(weights @ np.diff(middle) + np.abs(np.diff(weights)) @ (high - middle)[1:-1])

    def log_evidence(self, below: Floats) -> float:
        """`below` counts the draws up to each cut, from 0 to all."""
        families = [self._tails.log_ratios(below), self._stretches.log_ratios(below), self._smooth(below)]
        return log_mean_exp(np.array([log_mean_exp(ratios) for ratios in [*families, self._dirichlet(below)]]))

    def sign(self, below: Floats) -> Sign:
        """Where the evidence comes from."""
        ratios = [(events, events.log_ratios(below).max(axis=0)) for events in (self._tails, self._stretches)]
        events, best = max(ratios, key=lambda pair: pair[1].max() - math.log(len(pair[1])))
        smooth = self._smooth(below)
        tilt, degree = np.unravel_index(smooth.argmax(), smooth.shape)
        telling = smooth.max() > max(_TELLING, best.max() / 2)
        shape = SHAPES[degree][int(_SMOOTH_TILTS[tilt] < 0)] if telling else ""
        dirichlet = self._dirichlet(below).max(axis=0)
        is_scattered = dirichlet.max() > 2 * max(best.max(), smooth.max())
        scatter = self._scatter(below, int(dirichlet.argmax())) if is_scattered else None
        return Sign(int(events.first[best.argmax()]), int(events.end[best.argmax()]), shape, scatter)

    def _scatter(self, below: Floats, pooling: int) -> tuple[int, float]:
        counts = np.diff(below[self._poolings[pooling]])
        shares = ((self._fewest + self._most) / 2)[self._starts[pooling] :][: len(counts)]
        variance = below[-1] * shares @ (1 - shares)
        return len(counts), float(np.square(counts - below[-1] * shares).sum() / variance)

    def _smooth(self, below: Floats) -> Floats:
        return np.asarray(_SMOOTH_TILTS[:, None] * (self._scores @ np.diff(below)) - below[-1] * self._log_means)

    def _dirichlet(self, below: Floats) -> Floats:
        total, counts = below[-1], below[self._stretches.end] - below[self._stretches.first]
        # With the constraint that they sum to 1 taken into a Lagrangian, each probability is fitted by itself.
        fitted = np.clip(counts / max(total, 1), self._fewest, self._most)
        terms = np.tile(total * fitted - special.xlogy(counts, fitted), (len(_PRIOR_COUNTS), 1))
        seen = np.flatnonzero(counts)
        terms[:, seen] += special.gammaln(self._priors[:, seen] + counts[seen]) - self._log_priors[:, seen]
        scaling = special.gammaln(self._totals) - special.gammaln(self._totals + total)
        return np.asarray(np.add.reduceat(terms, self._starts, axis=1) - total + scaling)


def log_mean_exp(logs: Floats) -> float:
    """As scipy's logsumexp less the log of the count, at a tenth of its cost."""
    top = float(logs.max())
    return top + math.log(float(np.exp(logs[logs > top - 40] - top).sum()) / logs.size)
