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
_TAIL_TILTS = (_SIGNS * 2.0 ** np.arange(-6, 5)).ravel()
_STRETCH_TILTS = (_SIGNS * 4.0 ** np.arange(-1.5, 2)).ravel()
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
        self.first = first
        self.end = end
        self.least = (low[end] - high[first]).clip(0, 1)
        self.most = (high[end] - low[first]).clip(0, 1)
        self._tilts = tilts[:, None]
        likeliest = np.where(self._tilts > 0, self.most, self.least)
        likeliest *= np.expm1(self._tilts)
        self._log_means = np.log1p(likeliest, out=likeliest)

    def counts(self, below: Floats) -> Floats:
        return below.take(self.end) - below.take(self.first)

    def log_ratios(self, below: Floats) -> Floats:
        """A row for each tilt, and a column for each event."""
        ratios = self._tilts * self.counts(below)
        # Row by row, so that no second array of this size is made.
        for row, log_means in zip(ratios, self._log_means, strict=True):
            row -= below[-1] * log_means
        return ratios


class Ratios(NamedTuple):
    """The log likelihood ratios of each family of alternatives, for the same counts."""

    tails: Floats
    stretches: Floats
    smooth: Floats
    dirichlet: Floats

    def log_evidence(self) -> float:
        return log_mean_exp(np.array([log_mean_exp(family) for family in self]))


class CellEvidence:
    """Against the laws whose CDF at the cuts between the cells lies from `low` to `high`. Both run from 0 to 1."""

    def __init__(self, low: Floats, high: Floats) -> None:
        cells = len(low) - 1
        middle = (low + high) / 2
        self._tails = Events(*_tails_of(middle), low, high, _TAIL_TILTS)

        self._poolings = [np.r_[0 : cells : 2**power, cells] for power in range(max((cells - 1).bit_length(), 1))]
        first = np.concatenate([cuts[:-1] for cuts in self._poolings])
        end = np.concatenate([cuts[1:] for cuts in self._poolings])
        self._stretches = Events(first, end, low, high, _STRETCH_TILTS)

        self._fewest = self._stretches.least
        self._most = self._stretches.most.clip(1e-300)
        sizes = [len(cuts) - 1 for cuts in self._poolings]
        self._starts = np.cumsum([0, *sizes[:-1]])
        # The prior counts are powers of 4, so a row of priors is exactly one of those times these.
        self._weights = np.repeat(sizes, sizes) * (self._fewest + self._most) / 2
        self._totals = _PRIOR_COUNTS * np.add.reduceat(self._weights, self._starts)
        self._log_priors = special.gammaln(_PRIOR_COUNTS * self._weights)

        scores = special.ndtri((middle[1:] + middle[:-1]) / 2).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        self._scores = np.array([special.eval_hermitenorm(n, scores) / math.factorial(n) ** 0.5 for n in (1, 2, 3, 4)])
        masses = np.diff(middle)
        room = (high - middle)[1:-1]
        means = []
        for tilt in _SMOOTH_TILTS:
            weights = np.exp(tilt * self._scores)
            # Summation by parts bounds the mean of the weights under every allowed law.
            means.append(weights @ masses + np.abs(np.diff(weights)) @ room)
        self._log_means = np.log(means)

    def ratios(self, below: Floats) -> Ratios:
        """`below` counts the draws up to each cut, from 0 to all."""
        smooth = _SMOOTH_TILTS[:, None] * (self._scores @ np.diff(below)) - below[-1] * self._log_means
        return Ratios(self._tails.log_ratios(below), self._stretches.log_ratios(below), smooth, self._dirichlet(below))

    def sign(self, below: Floats, ratios: Ratios) -> Sign:
        """Where the evidence of these counts comes from."""
        families = [(self._tails, ratios.tails.max(axis=0)), (self._stretches, ratios.stretches.max(axis=0))]
        events, best = max(families, key=lambda pair: pair[1].max() - math.log(len(pair[1])))
        smooth = ratios.smooth
        tilt, degree = np.unravel_index(smooth.argmax(), smooth.shape)
        telling = smooth.max() > max(_TELLING, best.max() / 2)
        shape = SHAPES[degree][int(_SMOOTH_TILTS[tilt] < 0)] if telling else ""
        dirichlet = ratios.dirichlet.max(axis=0)
        is_scattered = dirichlet.max() > 2 * max(best.max(), smooth.max())
        scatter = self._scatter(below, int(dirichlet.argmax())) if is_scattered else None
        return Sign(int(events.first[best.argmax()]), int(events.end[best.argmax()]), shape, scatter)

    def _scatter(self, below: Floats, pooling: int) -> tuple[int, float]:
        counts = np.diff(below[self._poolings[pooling]])
        shares = ((self._fewest + self._most) / 2)[self._starts[pooling] :][: len(counts)]
        variance = below[-1] * shares @ (1 - shares)
        return len(counts), float(np.square(counts - below[-1] * shares).sum() / variance)

    def _dirichlet(self, below: Floats) -> Floats:
        """A row for each prior count, and a column for each pooling."""
        total = below[-1]
        counts = self._stretches.counts(below)
        # With the constraint that they sum to 1 taken into a Lagrangian, each probability is fitted by itself.
        fitted = np.clip(counts / max(total, 1), self._fewest, self._most)
        terms = total * fitted
        seen = np.flatnonzero(counts > 0)
        counts = counts[seen]
        of_the_law = terms[seen] - special.xlogy(counts, fitted[seen])
        of_priors = special.gammaln(_PRIOR_COUNTS * self._weights[seen] + counts)
        of_priors -= self._log_priors.take(seen, axis=1)
        sums = []
        for of_prior in of_priors:
            terms[seen] = of_the_law + of_prior
            sums.append(np.add.reduceat(terms, self._starts))
        scaling = special.gammaln(self._totals) - special.gammaln(self._totals + total)
        return np.asarray(np.array(sums) - total + scaling)


def _tails_of(cdf: Floats) -> tuple[Indices, Indices]:
    """The first and last cuts of each lower tail, of each upper tail, and of what lies between two equal tails."""
    lower = _nearest(cdf, _TAILS)
    upper = _nearest(cdf, 1 - _TAILS)
    first = np.concatenate([np.zeros_like(lower), upper, lower])
    end = np.concatenate([lower, np.full_like(upper, len(cdf) - 1), upper])
    return np.divmod(np.unique(first * len(cdf) + end), len(cdf))


def _nearest(cdf: Floats, shares: Floats) -> Indices:
    """The first cut at which the CDF is nearest to each share."""
    return np.array([np.abs(cdf - share).argmin() for share in shares])


def log_mean_exp(logs: Floats) -> float:
    """As scipy's logsumexp less the log of the count, at a tenth of its cost."""
    top = float(logs.max())
    terms = logs[logs > top - 40]
    terms -= top
    return top + math.log(float(np.exp(terms, out=terms).sum()) / logs.size)
