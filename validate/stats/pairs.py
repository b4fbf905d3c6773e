"""Evidence that two sequences of independent vectors have different laws, valid however often it is looked at.

If the laws are the same, d = f(X) - f(Y) is symmetric for any feature f that depends only on earlier pairs. So with
S = sum(d) and V = sum(d^2), exp(b S - b^2 V / 2) is a supermartingale for every b, as cosh x <= exp(x^2 / 2).
Mixed over a normal b of variance 1 / c, it is exp(S^2 / 2 (V + c)) / sqrt(1 + V / c). The evidence averages that over:

- of each column, its normal score g, |g|, g^2 and g |g|; its tails; and where the two histograms have differed so far;
- of each two columns, the products of g and |g|.

The columns are the components, and `SUMMARIES` of the whole vector. The features are fitted anew at each doubling.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from esseen.arguments import Floats
from esseen.stats.cells import SHAPES, Indices, log_mean_exp

SUMMARIES = (
    "the average of the components",
    "the distance from the centre",
    "the distance from the centre, given the correlations,",
    "the whole outcome",
)
_FIRST_FIT = 16
_MOST_FITTED = 2**15
_CHUNK_VALUES = 2**16
_MIXING = 8.0
_MOST_CELLS = 2048
_FEW_CELLS = 16
_TAILS = (2**-6, 2**-9)
_RIDGE = 1e-6
_UNEVEN = ("more often in some places, and less often in others",) * 2
_SPOTS = (
    *(
        (f"too often in its {side} tail", f"too seldom in its {side} tail")
        for _ in _TAILS
        for side in ("lower", "upper")
    ),
    ("beyond the range that it should have",) * 2,
    ("within a narrower range than it should",) * 2,
    _UNEVEN,
    _UNEVEN,
)


class Difference(NamedTuple):
    """How the first law differs from the second, in one column or between two."""

    columns: tuple[int, ...]
    words: str


class _Column:
    """The features of one column, as tables over cells that are finer in the tails."""

    def __init__(self, values: Floats) -> None:
        """`values` has a row for each of the two sequences."""
        pooled = np.sort(values, axis=None)
        places = np.square(np.sin(np.linspace(0, np.pi / 2, min(_MOST_CELLS, 2 * len(pooled))))) * (len(pooled) - 1)
        lowest = values.min(axis=1)
        highest = values.max(axis=1)
        self._cuts = np.unique(np.r_[pooled[places.round().astype(int)], np.nextafter(lowest, -np.inf), highest])
        counts = np.array(
            [np.diff(np.sort(each).searchsorted(np.r_[-np.inf, self._cuts, np.inf], "right")) for each in values]
        )
        both = counts.sum(axis=0)
        shares = (np.cumsum(both) - both / 2 + 0.5) / (len(pooled) + 1)
        tops = np.r_[self._cuts, np.inf]
        bottoms = np.r_[-np.inf, self._cuts]
        coarse = (shares * _FEW_CELLS).astype(int)
        self.scores = special.ndtri(shares)
        self.spots = np.array(
            [
                *(side < tail for tail in _TAILS for side in (shares, 1 - shares)),
                *((tops < lowest[index]) | (bottoms >= highest[index]) for index in (1, 0)),
                _contrast(counts),
                _contrast(np.array([np.bincount(coarse, each) for each in counts]))[coarse],
            ]
        ).T.copy()

    def cells(self, values: Floats) -> Indices:
        """By sorting, which takes a third as long as a search for each value."""
        flat = values.ravel()
        cells = np.empty(values.size, np.intp)
        order = flat.argsort()
        counts = np.diff(flat.take(order).searchsorted(self._cuts, "right"), prepend=0, append=len(flat))
        cells[order] = np.repeat(np.arange(len(counts)), counts)
        return cells.reshape(values.shape)


class _Features:
    def __init__(self, rows: Floats) -> None:
        """`rows` has shape (2, pairs, components)."""
        self._columns = [_Column(rows[..., index]) for index in range(rows.shape[2])]
        if rows.shape[2] > 1:
            self._centre = np.median(rows[1], axis=0)
            spread = np.quantile(np.abs(rows[1] - self._centre), 0.9, axis=0)
            self._spread = np.where(spread > 0, spread, np.maximum(np.abs(self._centre), 1))
            reference = self._scaled(rows[1])
            variances, axes = np.linalg.eigh(reference.T @ reference / len(reference))
            self._whitening = axes / np.sqrt(variances.clip(0) + _RIDGE)
            summaries = self._summaries(rows, self._looked_up(self._columns, rows)[0])
            self._of_summaries = [_Column(summaries[..., index]) for index in range(len(SUMMARIES))]

    def of(self, rows: Floats) -> tuple[Floats, Floats]:
        """The normal scores, with shape (2, pairs, columns), and the sums of d and d^2 of each column's spots."""
        scores, sums = self._looked_up(self._columns, rows)
        if rows.shape[2] == 1:
            return scores, sums
        more_scores, more_sums = self._looked_up(self._of_summaries, self._summaries(rows, scores))
        return np.concatenate([scores, more_scores], axis=2), np.concatenate([sums, more_sums], axis=1)

    @staticmethod
    def _looked_up(columns: list[_Column], rows: Floats) -> tuple[Floats, Floats]:
        scores = np.empty(rows.shape)
        sums = np.empty((2, len(columns), len(_SPOTS)))
        for index, column in enumerate(columns):
            cells = column.cells(rows[..., index])
            scores[..., index] = column.scores.take(cells)
            d = column.spots.take(cells[0], axis=0) - column.spots.take(cells[1], axis=0)
            sums[:, index] = np.ones(len(d)) @ d, np.einsum("ij,ij->j", d, d)
        return scores, sums

    def _scaled(self, rows: Floats) -> Floats:
        return np.asarray(np.nan_to_num((rows - self._centre) / self._spread).clip(-1e6, 1e6))

    def _summaries(self, rows: Floats, scores: Floats) -> Floats:
        scaled = self._scaled(rows)
        white = scaled @ self._whitening
        ones = np.ones(rows.shape[2])
        # A projection with irrational weights tells the outcomes of a discrete vector apart.
        projection = scaled @ (1 / np.sqrt(np.pi + np.arange(rows.shape[2])))
        totals = [scores @ ones, np.square(scores) @ ones, np.square(white) @ ones, projection]
        # Single precision, so that the last bits of a sum, which may depend on the row's place, tell nothing.
        return np.stack(totals, axis=2).astype(np.float32).astype(np.float64)


class PairEvidence:
    def __init__(self, components: int) -> None:
        self._components = components
        self._used = 0
        self._columns = components + len(SUMMARIES) * (components > 1)
        self._products = np.zeros((2, 2 * self._columns + 1, 2 * self._columns + 1))
        self._spots = np.zeros((2, self._columns, len(_SPOTS)))
        self._features: _Features | None = None
        self._column_of = np.r_[-1, 0 : self._columns, 0 : self._columns]
        rows, columns = np.triu_indices(len(self._column_of))
        first = self._column_of[rows]
        second = self._column_of[columns]
        alone = ((first == -1) | (first == second)) & (second >= 0)
        summary = (first >= components) | (second >= components)
        groups = [alone & ~summary, alone & summary, ~alone & ~summary & (second >= 0)]
        self._groups = [(rows[group], columns[group]) for group in groups if group.any()]

    @np.errstate(all="ignore")
    def log_evidence(self, first: Floats, second: Floats) -> float:
        """From all pairs so far, of shape (pairs, components), of which only the new ones are read."""
        pairs = min(len(first), len(second))
        chunk = max(_CHUNK_VALUES // self._columns, 2048)
        self._used = max(self._used, _FIRST_FIT)
        while (used := self._used) < pairs:
            if used & (used - 1) == 0 and (used <= _MOST_FITTED or self._features is None):
                self._features = _Features(np.stack([first[:used], second[:used]]))
            self._used = min(pairs, used + chunk, 1 << used.bit_length())
            if self._features:
                self._add(*self._features.of(np.stack([first[used : self._used], second[used : self._used]])))
        products = _log_mixture(self._products)
        groups = [*(products[group] for group in self._groups), _log_mixture(self._spots)]
        return log_mean_exp(np.array([log_mean_exp(group) for group in groups]))

    def _add(self, scores: Floats, spots: Floats) -> None:
        x, y = np.concatenate(
            [np.ones((*scores.shape[:2], 1)), scores, np.abs(scores) - math.sqrt(2 / math.pi)], axis=2
        )
        self._spots += spots
        self._products[0] += x.T @ x - y.T @ y
        self._products[1] += sum(sign * (z.T @ z) for sign, z in [(1, x * x), (1, y * y), (-2, x * y)])

    def difference(self) -> Difference:
        """The feature with the most evidence. One of a single component is preferred, as the easier to act on."""
        products = _log_mixture(self._products)
        spots = _log_mixture(self._spots)
        found = []
        for rows, columns in self._groups:
            best = products[rows, columns].argmax()
            row = int(rows[best])
            column = int(columns[best])
            found.append((products[row, column], self._of_product(row, column)))
        for part in np.split(np.arange(self._columns), [self._components])[: 1 + (self._components > 1)]:
            place, spot = np.unravel_index(spots[part].argmax(), spots[part].shape)
            words = _SPOTS[spot][int(self._spots[0, part[place], spot] < 0)]
            found.append((spots[part].max(), Difference((int(part[place]),), f"lies {words}")))
        return max(found, key=lambda pair: pair[0] / (3 if pair[1].columns[0] >= self._components else 1))[1]

    def _of_product(self, row: int, column: int) -> Difference:
        less = int(self._products[0, row, column] < 0)
        first = int(self._column_of[row])
        second = int(self._column_of[column])
        folded = sum(index > self._columns for index in (row, column))
        if first in (-1, second):
            shape = folded if first == -1 else (1, 0, 3)[folded]
            return Difference((second,), f"is {SHAPES[shape][less]}")
        words = (f"have too {('high', 'low')[less]} a correlation", "depend on each other in the wrong way")[folded > 0]
        return Difference(tuple(sorted((first, second))), words)


def _log_mixture(sums: Floats) -> Floats:
    total = sums[0]
    squares = sums[1].clip(0)
    return np.asarray(np.square(total) / (2 * (squares + _MIXING)) - np.log1p(squares / _MIXING) / 2)


def _contrast(counts: Floats) -> Floats:
    """How much more often the first sequence has been in each cell, shrunk, and scaled to a mean square of 1."""
    both = counts.sum(axis=0)
    contrast = (counts[0] - counts[1]) / (both + 4)
    return np.asarray(contrast / (math.sqrt(np.square(contrast) @ both / both.sum()) or 1))
