"""Puts two samples into one form: the same components in the same order, at the coarser of their precisions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from esseen.arguments import Floats
from esseen.checks.laws.hints import rounding_hint
from esseen.errors import UsageError
from esseen.stats.precision import DOUBLE, Precision
from esseen.studies.sample import Sample
from esseen.studies.values.flattening import TEXT, places_in

# Rows of each sample in which values that differ only in their last bits are looked for.
_MOST_SEARCHED = 2**15


@dataclass(frozen=True)
class Column:
    """One component of both samples: as it was `drawn`, at which `precisions`, and as it is `compared`.

    Attributes:
        doubt: How far rounding a second time may have moved an empirical CDF from that of values rounded once.
    """

    drawn: Sequence[Floats]
    precisions: Sequence[Precision]
    compared: Sequence[Floats]
    doubt: float = 0.0

    def rounding(self) -> float:
        """The most by which the distance between the samples as drawn can exceed that between those compared."""
        pairs = zip(self.drawn, self.compared, strict=True)
        return min(sum(_largest_share(compared[drawn != compared], len(drawn)) for drawn, compared in pairs), 1.0)

    def hint(self) -> str:
        if not any((values % 1).any() for values in self.drawn):
            return ""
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
            columns.append(Column(drawn, [DOUBLE, DOUBLE], drawn))
        else:
            precisions = [Precision.of(dtypes[0], first.precision), Precision.of(dtypes[1], second.precision)]
            columns.append(_at_one_precision(drawn, precisions))
    return columns


def _at_one_precision(drawn: list[Floats], precisions: list[Precision]) -> Column:
    common = precisions[0].joined(precisions[1])
    rounded = drawn if common == DOUBLE else [common.rounded(values) for values in drawn]
    doubt = sum(_doubt(values, own, common) for values, own in zip(drawn, precisions, strict=True) if own != common)
    return Column(drawn, precisions, _without_last_bits(rounded, common), doubt)


def _doubt(values: Floats, own: Precision, common: Precision) -> float:
    """The largest share of one value that stands for numbers on both sides of a cut, as 0.25 does for tenths."""
    coarse = values[own.is_coarse(values)]
    room = 0.49 * own.unit(coarse)
    # The unit shrinks below a power of two or ten, so a value that both grids hold is left out by its unit.
    is_finer = own.unit(coarse) < common.unit(coarse)
    straddles = is_finer & (common.rounded(coarse - room) != common.rounded(coarse + room))
    return _largest_share(coarse[straddles], len(values))


def _without_last_bits(samples: list[Floats], precision: Precision) -> list[Floats]:
    """Values that a sampler's arithmetic could have made of one number become one, as 3 / 10 and 3 * 0.1 do.

    Each is within twice the slack of the next. A longer run of such values is a continuous law, and is left as it is.
    """
    distinct = np.unique(np.concatenate([values[:: len(values) // _MOST_SEARCHED + 1] for values in samples]))
    slack = precision.slack(distinct)
    starts = np.flatnonzero(np.r_[True, np.diff(distinct / 2) > slack[1:]])
    lows, highs = distinct[starts], distinct[np.r_[starts[1:], len(distinct)] - 1]
    is_one = (lows < highs) & (highs - lows <= 4 * slack[starts])
    # Whole numbers that the dtype holds exactly are different outcomes, however large.
    is_one &= (highs - lows < 1) | (precision.spacing(lows) > 1)
    if not is_one.any():
        return samples
    lows, highs = lows[is_one], highs[is_one]
    merged = []
    for values in samples:
        run = (lows.searchsorted(values, "right") - 1).clip(0)
        merged.append(np.where((lows[run] <= values) & (values <= highs[run]), lows[run], values))
    return merged


def _largest_share(values: Floats, total: int) -> float:
    return float(np.unique(values, return_counts=True)[1].max(initial=0) / total)
