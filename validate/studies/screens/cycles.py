"""Tells a sequence that repeats itself from independent draws, however many ties their law gives."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from esseen.arguments import Floats

_FALSE_ALARM = 1e-15
_WINDOW = 32
_POOLED_ROWS = 4096
_POOLED_TIES = 40


def repeating_lag(rows: Floats) -> int | None:
    """A lag at which the rows repeat far too often to be independent, or None.

    Given the values and their counts, independent draws put them in each of the M! / prod(count!) orders with equal
    probability. With u distinct values, at most u^p C(M - p, r) (u - 1)^r of those orders differ in just r places from
    themselves shifted by p. Summed over r and all lags, that bounds the chance of a false alarm.
    """
    values = rows if rows.ndim == 1 else signatures(rows)
    total = len(values)
    if values.min() == values.max():
        return None
    for lag in {1, _first_recurrence(values)}:
        compared = total - lag
        changes = int(np.count_nonzero(values[lag:] != values[:-lag]))
        if compared < 1 or changes > 0.75 * compared:
            continue
        counts = np.unique(values, return_counts=True)[1]
        distinct = len(counts)
        r = min(changes, math.ceil(compared * (1 - 1 / distinct)))  # The largest term of the sum.
        log_choices = gammaln(compared + 1) - gammaln(r + 1) - gammaln(compared - r + 1)
        log_as_regular = lag * math.log(distinct) + log_choices + r * math.log(distinct - 1) + 2 * math.log(total)
        if log_as_regular - gammaln(total + 1) + gammaln(counts + 1).sum() < math.log(_FALSE_ALARM):
            return lag
    return None


def repeated_blocks(values: Floats, block: int) -> int:
    """How many blocks are copies of an earlier one, or 0 if they are too few to matter or to rule out chance.

    A block of independent values matches another with probability at most one over the number of its orders.
    """
    blocks = values[: len(values) // block * block].reshape(-1, block)
    _, first, counts = np.unique(signatures(blocks), return_index=True, return_counts=True)
    copies = len(blocks) - len(first)
    if copies < max(3, len(blocks) // 20):
        return 0
    orders = gammaln(block + 1) - gammaln(np.unique(blocks[first[counts.argmax()]], return_counts=True)[1] + 1).sum()
    return copies if 2 * math.log(len(blocks)) - orders < math.log(_FALSE_ALARM) else 0


def looks_like_a_pool(values: Floats) -> bool:
    """Whether many values come again and again, though they lie on no grid."""
    distinct, counts = np.unique(values[:_POOLED_ROWS], return_counts=True)
    if np.count_nonzero(counts > 1) < min(_POOLED_TIES, max(len(values) // 8, 2)):
        return False
    gaps = np.diff(distinct)
    return bool(np.quantile(gaps, 0.5) > 10 * np.quantile(gaps, 0.02))


def signatures(rows: Floats) -> NDArray[np.uint64]:
    """A hash of each row. It is of the bits, since a sum of large values would round their differences away."""
    bits = np.asarray(rows, np.float64).view(np.uint64)
    weights = np.random.PCG64(0).random_raw(rows.shape[1]) | np.uint64(1)
    return np.asarray(np.einsum("ij,j->i", bits ^ (bits >> np.uint64(32)), weights))


def _first_recurrence(values: NDArray[Any]) -> int:
    """The first lag at which the opening values come again. The window reaches past any opening run of ties."""
    first_change = int(np.argmax(values != values[0]))
    lags = np.flatnonzero(values[1:] == values[0]) + 1
    for offset in range(first_change, first_change + _WINDOW):
        lags = lags[lags + offset < len(values)]
        if not lags.size:
            return 1
        lags = lags[values[lags + offset] == values[offset]]
    return int(lags[0]) if lags.size else 1
