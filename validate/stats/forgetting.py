"""Measures how much of their start some independent chains remember at their end.

The memory of a set of states is |P(it ends in the set | it starts in it) - P(it ends in the set | it starts outside)|.
That is 0 for a fresh draw, and 1 for a set that is never left or entered, or left and entered at every step.

The sets are the bands between two of the 64-quantiles of a view of the state. The views are each component; each
component with its cells in the order that is best remembered; and the combination of all components and their squares
that is best remembered. The last two may read the end otherwise than the start, and so see a chain that goes round.

The first quarter of the chains chooses views and quantiles, and the others are counted. Given where those start,
Hoeffding's inequality bounds the memory of a set with m starts inside and n outside, within sqrt(L (1/m + 1/n) / 2).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from esseen.arguments import Floats
from esseen.intervals import Interval, clopper_pearson

FEWEST_CHAINS = 64
_CELLS = 64
_FIRST_CELL, _END_CELL = np.triu_indices(_CELLS + 1, 1)
_MOST_CHOOSING = 4096
# A band is bounded once it holds about this many chains, and has an estimate from the second number on.
_CHAINS_TO_BOUND = 256
_CHAINS_TO_ESTIMATE = 16
_WIDEST_LEFT_OUT = 1 / 4
# In standard deviations. It keeps a few far draws from deciding a fit.
_CLIP = 5.0


@dataclass(frozen=True)
class Band:
    """Of the chains that start in it a share `stay` end in it, and of the others a share `enter`."""

    words: str
    stay: float
    enter: float

    def __str__(self) -> str:
        return f"{self.stay:.0%} of the chains that start with {self.words}, against {self.enter:.0%} of the others"


@dataclass(frozen=True)
class _View:
    """By band: the starts inside and outside, the memory, and the lesser share of the target inside or outside."""

    inside: Floats
    outside: Floats
    memory: Floats
    share: Floats
    worst: Band

    def margins(self, level: float) -> Floats:
        return np.asarray(np.sqrt(-math.log(level) / 2 * (1 / self.inside + 1 / self.outside)))

    @property
    def estimate(self) -> float:
        return abs(self.worst.stay - self.worst.enter)


class Memory:
    """Of at least `FEWEST_CHAINS` chains, each a row of `starts` and of `ends`. `names` are those of the columns."""

    def __init__(self, starts: Floats, ends: Floats, names: Sequence[str]) -> None:
        choosing = min(len(starts) // 4, _MOST_CHOOSING)
        self.chains = len(starts) - choosing
        self.narrowest = float(np.clip(_CHAINS_TO_BOUND / self.chains, 1 / _CELLS, _WIDEST_LEFT_OUT))
        """The upper limit covers the bands that hold this share of the first starts, and leave out as much."""
        self._views = list(_views(starts, ends, names, choosing))
        self._unmoved = _count_unmoved(starts, ends, choosing)

    @property
    def estimate(self) -> float:
        """The largest memory of a band with enough chains on both sides. NaN if there is none."""
        return max((view.estimate for view in self._views), default=math.nan)

    @property
    def worst(self) -> Band:
        """The band of the estimate. One of a component is preferred if it is nearly as bad, as the easier to act on."""
        return next(view.worst for view in self._views if view.estimate >= 0.9 * self.estimate)

    def upper(self, level: float) -> float:
        """It is wrong only if the limit of the one worst band is, so the bands do not divide the level."""
        limits = [(view.memory + view.margins(level))[view.share >= self.narrowest] for view in self._views]
        largest = max((float(each.max()) for each in limits if each.size), default=math.inf)
        return max(largest, self.estimate)

    def lower(self, level: float) -> float:
        """Of the largest memory of any band."""
        sides = 2 * sum(len(view.memory) for view in self._views)
        return max(
            (float((view.memory - view.margins(level / sides)).max(initial=0)) for view in self._views), default=0
        )

    def unmoved(self, level: float) -> Interval:
        """The share of the chains that are exactly where they started, in a state that chance would not repeat."""
        return clopper_pearson(self._unmoved, self.chains, level)


def _count_unmoved(starts: Floats, ends: Floats, choosing: int) -> int:
    unmoved = starts[choosing:][(starts == ends).all(axis=1)[choosing:]]
    seen = {row.tobytes() for row in starts[:choosing]}
    return sum(row.tobytes() not in seen for row in unmoved)


def _views(starts: Floats, ends: Floats, names: Sequence[str], choosing: int) -> Iterator[_View]:
    """Those of the components come first."""
    fitted = []
    for start, end, name in zip(starts.T, ends.T, names, strict=True):
        ordered = np.sort(start[:choosing])
        start_cells = _cells(start, ordered)
        end_cells = _cells(end, ordered)
        yield from _counted(start_cells, end_cells, choosing, name, ordered)
        start_scores, end_scores = _best_order(start_cells[:choosing], end_cells[:choosing])
        fitted.append(
            (start_scores[start_cells], end_scores[end_cells], f"{name} in one set of values end with it in a like set")
        )
    # Fitted to fewer chains than it has terms, the combination would be an arbitrary one.
    if 1 < len(names) < choosing / 2:
        words = "a combination of the components in one range end with such a combination in a like range"
        fitted.append((*_best_combination(starts, ends, choosing), words))
    for start, end, words in fitted:
        start_cells = _cells(start, np.sort(start[:choosing]))
        end_cells = _cells(end, np.sort(end[:choosing]))
        yield from _counted(start_cells, end_cells, choosing, words, None)


def _cuts(ordered: Floats) -> Floats:
    return ordered[np.arange(1, _CELLS) * len(ordered) // _CELLS - 1]


def _cells(values: Floats, ordered: Floats) -> NDArray[np.intp]:
    """Between the quantiles of the `ordered` values. Equal values share a cell, so some cells may stay empty."""
    return _cuts(ordered).searchsorted(values)


def _table(start_cells: NDArray[np.intp], end_cells: NDArray[np.intp]) -> Floats:
    return np.bincount(start_cells * _CELLS + end_cells, minlength=_CELLS**2).reshape(_CELLS, _CELLS).astype(float)


def _counted(
    start_cells: NDArray[np.intp], end_cells: NDArray[np.intp], choosing: int, words: str, ordered: Floats | None
) -> Iterator[_View]:
    """The view, unless nearly all chains start in one cell. With `ordered` values, `words` is a component's name."""
    below = np.pad(_table(start_cells[choosing:], end_cells[choosing:]).cumsum(axis=0).cumsum(axis=1), (1, 0))
    inside = below[_END_CELL, -1] - below[_FIRST_CELL, -1]
    kept = np.minimum(inside, below[-1, -1] - inside) >= _CHAINS_TO_ESTIMATE
    if not kept.any():
        return
    first = _FIRST_CELL[kept]
    end = _END_CELL[kept]
    inside = inside[kept]
    outside = below[-1, -1] - inside
    stayed = below[end, end] - below[first, end] - below[end, first] + below[first, first]
    stay = stayed / inside
    enter = (below[-1, end] - below[-1, first] - stayed) / outside
    memory = np.abs(stay - enter)
    shares = np.r_[0, np.bincount(start_cells[:choosing], minlength=_CELLS).cumsum()] / choosing
    share = shares[end] - shares[first]

    worst = int(memory.argmax())
    if ordered is not None:
        words = f"{words} {_range(_cuts(ordered), first[worst], end[worst])} end there"
    band = Band(words, float(stay[worst]), float(enter[worst]))
    yield _View(inside, outside, memory, np.minimum(share, 1 - share), band)


def _range(cuts: Floats, first: int, end: int) -> str:
    if first == 0:
        return f"at most {cuts[end - 1]:.4g}"
    if end == _CELLS:
        return f"above {cuts[first - 1]:.4g}"
    return f"above {cuts[first - 1]:.4g} and at most {cuts[end - 1]:.4g}"


def _best_order(start_cells: NDArray[np.intp], end_cells: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """The scores of the cells of the start and of the end that correlate most (correspondence analysis)."""
    table = _table(start_cells, end_cells)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    rows = np.sqrt(table.sum(axis=1).clip(1))
    columns = np.sqrt(table.sum(axis=0).clip(1))
    left, right = _first_singular_vectors((table - expected) / np.outer(rows, columns))
    return left / rows, right / columns


def _best_combination(starts: Floats, ends: Floats, choosing: int) -> tuple[Floats, Floats]:
    """The first canonical variates of the whitened components and their squares, at the start and at the end."""
    first = starts[:choosing]
    centre = np.median(first, axis=0)
    spread = np.quantile(np.abs(first - centre), 0.9, axis=0)

    @np.errstate(over="ignore")
    def scaled(rows: Floats) -> Floats:
        return np.asarray(((rows - centre) / np.where(spread > 0, spread, 1)).clip(-_CLIP, _CLIP))

    whitening = _whitening(scaled(first))

    def features(rows: Floats) -> Floats:
        white = (scaled(rows) @ whitening).clip(-_CLIP, _CLIP)
        return np.hstack([white, np.square(white)])

    def variate(rows: Floats, weights: Floats) -> Floats:
        # In pieces, since the features of all chains could fill the memory.
        pieces = np.array_split(rows, math.ceil(len(rows) / _MOST_CHOOSING))
        return np.concatenate([features(piece) @ weights for piece in pieces])

    start = features(first)
    end = features(ends[:choosing])
    of_start = _whitening(start)
    of_end = _whitening(end)
    left, right = _first_singular_vectors(of_start.T @ (start - start.mean(axis=0)).T @ end @ of_end)
    return variate(starts, of_start @ left), variate(ends, of_end @ right)


def _first_singular_vectors(matrix: Floats) -> tuple[Floats, Floats]:
    """Up to their lengths, in a fraction of the time that all of them take."""
    left = np.linalg.eigh(matrix @ matrix.T)[1][:, -1]
    return left, matrix.T @ left


def _whitening(rows: Floats) -> Floats:
    """The matrix that gives them unit variance in each direction in which they vary, and 0 in any other."""
    variances, axes = scipy.linalg.eigh(np.cov(rows.T))
    varies = variances > 1e-12 * variances[-1]
    return np.asarray(axes * varies / np.sqrt(np.where(varies, variances, 1)))
