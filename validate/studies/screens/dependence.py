"""Tests whether replicates are independent, exactly and for any law."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from esseen.arguments import Floats

_SMALL_GROUPS = (8, 64)
_USUAL_GROUP = 512
# A test that takes only some rows takes the latest, so that a chance alarm does not come again at every look.
_MOST_PAIRS = 256
_TIED_ROWS = 4096
_MOST_TIES = 64
_MOST_IN_RUNS = 2**15


class Dependence(NamedTuple):
    """A bound on the p-value of independence, and what the rows do if it is small."""

    pvalue: float
    symptom: str = ""


NONE = Dependence(1.0)


def dependence(values: Floats, intact: NDArray[np.bool_], block: int) -> Dependence:
    """The strongest sign that one number of each intact replicate depends on those of the replicates near it."""
    scores = _scores(values)
    if scores is None:
        return NONE
    tests = [_in_runs(scores[:, -_MOST_IN_RUNS:])]
    if len(values) < len(intact):
        scores, of_intact = np.zeros((2, len(intact)), np.float32), scores
        scores[:, intact] = of_intact
    tests += [_between_groups(scores, group) for group in _SMALL_GROUPS]
    group = block if block > 1 else _USUAL_GROUP
    while 2 * group <= len(intact):
        tests.append(_between_groups(scores, group, len(intact) // scores.shape[1]))
        width = group * scores.shape[1] // len(intact)
        if width >= 64 and width % 2 == 0 and scores.shape[1] % 2 == 0:
            # Sums of neighbours serve as well as rows, and make the larger groups cheap.
            scores = scores[:, ::2] + scores[:, 1::2]
        group *= 2
    tests.append(_ties_within_blocks(values, intact, block))
    strongest = min(tests)
    return strongest._replace(pvalue=min(strongest.pvalue * len(tests), 1.0))


def _scores(values: Floats) -> NDArray[np.float32] | None:
    """Each value's distance from the median, with its sign and without, capped so that no wild one dominates.

    The median and the cap do not depend on the order of the values.
    """
    middle = len(values) // 2
    centre = np.partition(values, middle)[middle]
    if not math.isfinite(centre):
        return None
    with np.errstate(over="ignore"):
        deviations = values - centre
    sizes = np.abs(deviations)
    place = len(values) * 9 // 10
    sizes.partition(place)
    cap = min(sizes[place] or sizes[place:].max(), 1e300)
    if not cap:
        return None
    scores = np.empty((2, len(values)), np.float32)
    np.divide(deviations.clip(-cap, cap, out=deviations), cap, out=scores[0], casting="same_kind")
    np.abs(scores[0], out=scores[1])
    return scores


def _in_runs(scores: NDArray[np.float32]) -> Dependence:
    """Whether neighbours lie on the same side of the median more often than chance allows, or less often.

    With a rows on one side and b on the other, the stretches of the first number k with the hypergeometric probability
    C(a - 1, k - 1) C(b + 1, k) / C(a + b, a) (Wald and Wolfowitz 1940). That is log-concave in k, so a geometric series
    bounds each tail. The sides are those of the level, and then of the spread.
    """
    tests = []
    for aspect, sides in [("level", scores[0] > 0), ("spread", scores[1] > scores[1].mean())]:
        # Where the median is also the largest value, as it may be for a coin, nothing lies above it.
        sides = sides if sides.any() else scores[0] < 0
        a = int(np.count_nonzero(sides))
        b = len(sides) - a
        if not (a and b):
            continue
        k = int(sides[0]) + int(np.count_nonzero(sides[1:] > sides[:-1]))
        probability = math.exp(_log_choose(a - 1, k - 1) + _log_choose(b + 1, k) - _log_choose(a + b, a))
        ratios = {
            "alike": k * (k - 1) / ((a - k + 1) * (b + 2 - k)),
            "unlike": (a - k) * (b + 1 - k) / (k * (k + 1)),
        }
        tests += [
            Dependence(4 * probability / (1 - ratio), f"neighbours are too {word} in their {aspect}")
            for word, ratio in ratios.items()
            if ratio < 1
        ]
    return min(tests, default=NONE)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _between_groups(scores: NDArray[np.float32], group: int, rows_a_score: int = 1) -> Dependence:
    """Whether neighbouring groups of rows differ more than chance allows, in level or in spread.

    Pair each row of a group with its like in the next, and let d = sum(differences) / sqrt(sum(differences^2)). The
    signs of the differences are fair coins, so the d of B pairs of groups are independent and 1-sub-Gaussian. With
    t = mean(d^2) > 1, Chernoff's bound on the p-value is exp(-B (t - 1 - log t) / 2).
    """
    width = group // rows_a_score
    pairs = scores.shape[1] // (2 * width)
    if not pairs:
        return NONE
    halves = scores[:, : 2 * width * pairs].reshape(2, pairs, 2, width)[:, -_MOST_PAIRS:]
    differences = halves[:, :, 0] - halves[:, :, 1]
    squares = np.einsum("spw,spw->sp", differences, differences)
    totals = (np.square(np.einsum("spw->sp", differences)) / np.maximum(squares, 1e-30)).sum(axis=1)
    exponents = [
        (total - count - count * math.log(total / count)) / 2 if total > count > 0 else 0.0
        for total, count in zip(totals.tolist(), np.count_nonzero(squares, axis=1).tolist(), strict=True)
    ]
    aspect = "mean" if exponents[0] >= exponents[1] else "spread"
    return Dependence(2 * math.exp(-max(exponents)), f"stretches of {group:,} differ too much in their {aspect}")


def _ties_within_blocks(values: Floats, intact: NDArray[np.bool_], block: int) -> Dependence:
    """Whether equal or opposite values lie in one block more often than chance allows, as reused draws do.

    Independent rows are in a random order, whatever their ties. So of two tied rows the second lies in the block of
    the first with at most that block's share of the rows not yet placed, which bounds the count by a binomial one.
    """
    if block == 1 or len(sizes := np.abs(values[-_TIED_ROWS:])) < 2 * max(block, 2 * _MOST_TIES):
        return NONE
    ordered = np.sort(sizes)
    if (ordered[1:] != ordered[:-1]).all():
        return NONE
    rows = np.flatnonzero(intact)[-_TIED_ROWS:]
    # A shuffle, so that the choice among tied rows does not follow their order.
    order = np.random.default_rng(len(intact)).permutation(len(sizes))
    order = order[np.argsort(sizes[order], kind="stable")]
    first = order[:-1:2]
    second = order[1::2]
    tied = np.flatnonzero(sizes[first] == sizes[second])
    tied = tied[:: max(len(tied) // _MOST_TIES, 1)][:_MOST_TIES]
    together = int(np.count_nonzero(rows[first[tied]] // block == rows[second[tied]] // block))
    if not together:
        return NONE
    pvalue = float(special.bdtrc(together - 1, len(tied), block / (len(rows) - 2 * len(tied))))
    return Dependence(pvalue, "rows of one block repeat each other, or are each other's negatives")
