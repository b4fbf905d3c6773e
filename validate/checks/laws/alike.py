"""Puts two samples into one form: the same components in the same order, at the coarser of their precisions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from esseen.arguments import Floats
from esseen.checks.laws.hints import rounding_hint
from esseen.errors import UsageError
from esseen.stats.cells import Indices
from esseen.stats.precision import DOUBLE, Precision
from esseen.studies.sample import Sample
from esseen.studies.values.flattening import TEXT, places_in

# Rows of each sample in which values that differ only in their last bits are looked for.
_MOST_SEARCHED = 2**15
# The versions of one outcome span at most this part of the range of all draws. A law that is merely narrow does not.
_SPAN_OF_AN_OUTCOME = 1e-4
# A note speaks of sums if this share of the distinct values are versions of others.
_TELLING_SHARE = 0.05
_SUMS = (
    "Some draws differ from each other only by what rounding adds to a long sum in {}. If they stand for outcomes on "
    "a grid, give the study its step as precision=."
)


@dataclass(frozen=True)
class Column:
    """One component of both samples: as it was `drawn`, and at which `precisions`.

    Attributes:
        rounded: The draws at the coarser of the two precisions.
        compared: Those, with values that differ only in their last bits made one.
        doubt: How far rounding a second time may have moved an empirical CDF from that of values rounded once.
    """

    drawn: Sequence[Floats]
    precisions: Sequence[Precision]
    rounded: Sequence[Floats]
    compared: Sequence[Floats]
    doubt: float = 0.0

    @property
    def precision(self) -> Precision:
        return self.precisions[0].joined(self.precisions[1])

    def rounding(self) -> float:
        """The most by which the distance between the samples as drawn can exceed that between those rounded."""
        pairs = zip(self.drawn, self.rounded, strict=True)
        return min(sum(_largest_share(rounded[drawn != rounded], len(drawn)) for drawn, rounded in pairs), 1.0)

    def has_merged_values(self) -> bool:
        return not all(map(np.array_equal, self.rounded, self.compared))

    def hint(self) -> str:
        """A note on how rounding may explain a refutation, or nothing."""
        if not any((values % 1).any() for values in self.drawn):
            return ""
        outcomes = _count_distinct(_with_sums_merged(self.compared, self.precision))
        if outcomes < (1 - _TELLING_SHARE) * _count_distinct(self.compared):
            return _SUMS.format(self.precision.name)
        return next(filter(None, map(rounding_hint, self.drawn, self.precisions)), "")


def columns_of(first: Sample, second: Sample) -> list[Column]:
    """Each component, in the order of the first sample."""
    if first.dimension != second.dimension or bool(first.form.texts) != bool(second.form.texts):
        raise UsageError(
            "The estimates must have as many components in each study compared, and be texts in both or neither, but "
            f"one has {first.dimension} and the other {second.dimension}."
        )
    order = list(range(first.dimension))
    if set(first.names) == set(second.names) and len(set(first.names)) == first.dimension:
        order = places_in(second.names, first.names)
    elif first.dimension > 1 and all(each.form.labels or any(dict(each.form.parts or ())) for each in (first, second)):
        raise UsageError(
            f"One side has the components {', '.join(first.names[:6])}, and the other {', '.join(second.names[:6])}. "
            "Give both the same names, or return arrays from both."
        )
    rows = [sample.estimate.reshape(-1, sample.dimension) for sample in (first, second)]
    columns = []
    for mine, theirs in enumerate(order):
        drawn = [rows[0][:, mine], rows[1][:, theirs]]
        dtypes = [first.form.dtype(mine), second.form.dtype(theirs)]
        if TEXT in dtypes:
            columns.append(Column(drawn, [DOUBLE, DOUBLE], drawn, drawn))
        else:
            precisions = [Precision.of(dtypes[0], first.precision), Precision.of(dtypes[1], second.precision)]
            columns.append(_at_one_precision(drawn, precisions))
    return columns


def _at_one_precision(drawn: list[Floats], precisions: list[Precision]) -> Column:
    common = precisions[0].joined(precisions[1])
    rounded = drawn if common == DOUBLE else [common.rounded(values) for values in drawn]
    doubt = sum(_doubt(values, own, common) for values, own in zip(drawn, precisions, strict=True) if own != common)
    return Column(drawn, precisions, rounded, _without_last_bits(rounded, common), doubt)


def _doubt(values: Floats, own: Precision, common: Precision) -> float:
    """The largest share of one value that stands for numbers on both sides of a cut, as 0.25 does for tenths."""
    coarse = values[own.is_coarse(values)]
    room = 0.49 * own.unit(coarse)
    # The unit shrinks below a power of two or ten, so a value that both grids hold is left out by its unit.
    is_finer = own.unit(coarse) < common.unit(coarse)
    straddles = is_finer & (common.rounded(coarse - room) != common.rounded(coarse + room))
    return _largest_share(coarse[straddles], len(values))


def _without_last_bits(samples: Sequence[Floats], precision: Precision) -> Sequence[Floats]:
    """Values that a sampler's arithmetic could have made of one number become one, as 3 / 10 and 3 * 0.1 do.

    Each is within twice the slack of the next. A longer run of such values is a continuous law, and is left as it is.
    """
    searched = np.concatenate([values[:: len(values) // _MOST_SEARCHED + 1] for values in samples])
    distinct = np.unique(searched)
    has_repeated_fractions = len(distinct) < len(searched) and (distinct % 1).any()
    slack = precision.slack(distinct)
    firsts, lasts = _runs(distinct, 2 * slack)
    lows = distinct[firsts]
    highs = distinct[lasts]
    is_one = highs - lows <= 4 * slack[firsts]
    # Whole numbers that the dtype holds exactly are different outcomes, however large.
    is_one &= (highs - lows < 1) | (precision.spacing(lows) > 1)
    # In a narrower dtype, the error of a sum is as wide as a narrow continuous law may well be.
    if has_repeated_fractions and precision.bits == DOUBLE.bits:
        samples = _with_sums_merged(samples, precision)
    return _merged(samples, lows[is_one], highs[is_one])


def _with_sums_merged(samples: Sequence[Floats], precision: Precision) -> Sequence[Floats]:
    """The versions that long sums give of one outcome become one. An outcome is what comes up more than once."""
    distinct, counts = np.unique(np.concatenate(samples), return_counts=True)
    slack = precision.slack_of_a_sum(distinct)
    firsts, lasts = _runs(distinct, slack)
    lows = distinct[firsts]
    highs = distinct[lasts]
    repeats = np.r_[0, np.cumsum(counts - 1)]
    is_one = repeats[lasts + 1] > repeats[firsts]
    is_one &= highs - lows <= 2 * slack[firsts]
    is_one &= highs - lows <= _SPAN_OF_AN_OUTCOME * distinct[-1] - _SPAN_OF_AN_OUTCOME * distinct[0]
    return _merged(samples, lows[is_one], highs[is_one])


def _runs(distinct: Floats, reach: Floats) -> tuple[Indices, Indices]:
    """The first and last places of each run of two or more sorted values, each within its reach of the one before."""
    # Halved, since a difference may overflow.
    firsts = np.flatnonzero(np.r_[True, np.diff(distinct / 2) > reach[1:] / 2])
    lasts = np.r_[firsts[1:], len(distinct)] - 1
    return firsts[firsts < lasts], lasts[firsts < lasts]


def _merged(samples: Sequence[Floats], lows: Floats, highs: Floats) -> Sequence[Floats]:
    """The samples, with each value that lies from one of the lows to its high moved to that low."""
    if not lows.size:
        return samples
    merged = []
    for values in samples:
        run = (lows.searchsorted(values, "right") - 1).clip(0)
        merged.append(np.where((lows[run] <= values) & (values <= highs[run]), lows[run], values))
    return merged


def _count_distinct(samples: Sequence[Floats]) -> int:
    return len(np.unique(np.concatenate(samples)))


def _largest_share(values: Floats, total: int) -> float:
    return float(np.unique(values, return_counts=True)[1].max(initial=0) / total)
