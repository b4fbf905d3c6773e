"""The looks that compare the draws of a study with those of another: each marginal, and the joint law."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from esseen import intervals
from esseen.arguments import Floats
from esseen.checks._distances import gaps_between
from esseen.checks._shared import distance_measure
from esseen.checks.laws.alike import Column, columns_of
from esseen.checks.laws.figures import covariance_figure, gap_figure, shape_beside
from esseen.checks.laws.hints import ties
from esseen.checks.laws.strictness import Strictness, private_generator, rounding_detail, size_of_fault
from esseen.stats.bands import parting
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure, by_weight
from esseen.stats.pairs import SUMMARIES, PairEvidence
from esseen.studies.sample import Sample
from esseen.studies.study import Study

# These rows of the reference place the cuts for joint probabilities, and are left out of the counts.
_PLACING_ROWS = 32
_FEWEST_TIES = 8
_MOST_FOR_QUARTILES = 16
_CHUNK_VALUES = 2**18
_ROUNDED_TWICE = (
    "The two studies were rounded to different grids, and values that are rounded again do not have the law of those "
    "rounded once. So only a distance beyond the tolerance could refute the claim."
)
_EITHER_SAMPLER = (
    "The draws were compared with those of the law's own sampler, so either sampler may be at fault. To tell which, "
    "check each against a list of the marginal laws."
)


@dataclass(frozen=True)
class _Test:
    """A measure that can refute the exact claim, and if it does, the columns in which the fault shows."""

    measure: Measure
    columns: tuple[int, ...] = ()


@dataclass
class TwoSamples:
    """`exactly` is the claim that a strict check refutes. A private reference draws from a law's own sampler."""

    study: Study
    reference: Study
    strictness: Strictness
    exactly: str
    reference_is_private: bool = False
    _evidence: PairEvidence | None = field(default=None, init=False)

    @property
    def _may_share_noise(self) -> bool:
        """Then a replicate of one may depend on some of the other."""
        return self.study.may_share_noise(self.reference) and not self.reference_is_private

    @property
    def _can_be_paired(self) -> bool:
        """Finished rows may be in any order, so nothing tells which rows of the other they depend on."""
        return not (self._may_share_noise and (self.study.kind.is_finished or self.reference.kind.is_finished))

    def look(self, level: float, *samples: Sample) -> Look:
        names = samples[0].names
        columns = columns_of(samples[0], samples[1])
        first, second = (self._rows(columns, side) for side in (0, 1))
        level /= (shares := self.strictness.shares * (len(names) + (len(names) > 1)))
        reaches = [intervals.dkw_margin(sample.replicates, level / 4, sample.failed) for sample in samples]
        measures = []
        for index, name in enumerate(names):
            _, gaps, most = gaps_between(first[:, index], second[:, index])
            # The upper limit is wrong only if it is wrong at the one point where the true gap is largest.
            upper = min(most + self._margin_at_one_point(level / 2, samples), 1.0)
            interval = intervals.dkw(float(np.abs(gaps).max()), sum(reaches) + columns[index].doubt)
            of = f" of {name}" if len(names) > 1 else ""
            distance = replace(interval, upper=upper)
            measures.append(distance_measure(distance, self.strictness.tolerance, f"the Kolmogorov distance{of}"))
        doubt = max(column.doubt for column in columns)
        levels = (0.25, 0.5, 0.75) if len(names) <= _MOST_FOR_QUARTILES else (0.5,)
        if len(names) > 1:
            measures.append(self._corners(level, first, second, levels, samples, doubt))

        shown = measures.index(by_weight(measures)[0])
        sides = {}
        is_refuted = measures[shown].verdict == "fail"
        if self.strictness.strict and not doubt:
            if self._can_be_paired:
                test = self._by_pairs(first, second, samples, measures)
            else:
                test = self._by_bands(level, first, second, samples, measures)
            sides = {self.exactly: test.measure}
            if test.measure.verdict == "fail":
                is_refuted = True
                shown = test.columns[0] if len(test.columns) == 1 else len(names)
        remark = _ROUNDED_TWICE if doubt and self.strictness.strict else ""
        if is_refuted and shown < len(names):
            remark = columns[shown].hint() or remark
        if is_refuted and self.reference_is_private:
            remark = f"{_EITHER_SAMPLER} {remark}".strip()

        def detail(tolerance: float) -> str:
            cuts = "quartiles" if len(levels) > 1 else "medians"
            parts = [f"for each component, and for each two jointly near their {cuts}"] if len(names) > 1 else []
            added, column = max(((column.rounding(), column) for column in columns), key=lambda pair: pair[0])
            parts.append(rounding_detail(column.precision.name, added))
            if any(column.has_merged_values() for column in columns):
                parts.append("values that differ only in their last bits count as one")
            return "; ".join(filter(None, parts))

        def figure() -> Figure:
            if shown >= len(names):
                return covariance_figure(first, second)
            name = names[shown] if len(names) > 1 else "estimate"
            mine = first[:, shown]
            theirs = second[:, shown]
            if self.strictness.strict:
                return shape_beside(mine, theirs, name)
            return gap_figure(*gaps_between(mine, theirs)[:2], sum(reaches), self.strictness.tolerance, name)

        look = Look(measures, figure, remark=remark, detail=detail, side_claims=sides, bounds=2 * shares)
        # Once one side is this much the larger, the other is finished results, and they alone set the precision.
        if min(reaches) < max(reaches) / 8 and (self.study, self.reference)[reaches[1] > reaches[0]].kind.is_finished:
            return replace(look, advice="The finished results are too few for this tolerance.", hopeless=True)
        return look

    def _rows(self, columns: list[Column], side: int) -> Floats:
        """Those of the study, or on side 1 of the reference. Finished ones may be sorted, and so are shuffled."""
        return self._in_random_order(np.array([column.compared[side] for column in columns]).T, side)

    def _in_random_order(self, rows: NDArray[Any], side: int) -> NDArray[Any]:
        if not (self.study, self.reference)[side].kind.is_finished:
            return rows
        return private_generator(self.study).spawn(2)[side].permutation(rows)

    def _by_pairs(self, first: Floats, second: Floats, samples: tuple[Sample, ...], measures: list[Measure]) -> _Test:
        self._evidence = self._evidence or PairEvidence(first.shape[1])
        exact = self.strictness.pvalue(self._evidence.log_evidence(*self._paired(first, second, samples)))
        if exact.verdict != "fail":
            return _Test(exact)
        columns, words = self._evidence.difference()
        told = f"{_told(columns, words, samples[0])}; {_size(columns, first, second, samples[0], measures)}"
        return _Test(replace(exact, told=told), columns)

    def _by_bands(
        self, level: float, first: Floats, second: Floats, samples: tuple[Sample, ...], measures: list[Measure]
    ) -> _Test:
        """By limits that hold for each sample alone. `level` is for each component, as much as its distance has."""
        failed = (samples[0].failed, samples[1].failed)
        partings = [parting(mine, theirs, failed) for mine, theirs in zip(first.T, second.T, strict=True)]
        index = int(np.argmin([each.pvalue for each in partings]))
        place, counts, pvalue = partings[index]
        if pvalue < level and not samples[0].form.texts:
            side = "at most"
            if counts[0] / len(first) + counts[1] / len(second) > 1:
                side = "above"
                counts = (len(first) - counts[0], len(second) - counts[1])
            name = samples[0].names[index] if len(partings) > 1 else "the draw"
            told = (
                f"{name} is {side} {place:.6g} in {counts[0]:,} of {len(first):,} rows, against {counts[1]:,} of the "
                f"other's {len(second):,}; {_size((index,), first, second, samples[0], measures)}"
            )
            interval = intervals.Interval(pvalue, pvalue, pvalue, "Chernoff")
            return _Test(Measure("the p-value", interval, level, told=told), (index,))
        index = int(np.argmax([each.interval.lower for each in measures]))
        above_zero = replace(measures[index], at_most=0, per_tolerance=None, told=size_of_fault(measures[index]))
        return _Test(above_zero, (index,))

    def _margin_at_one_point(self, level: float, samples: tuple[Sample, ...], left_out: int = 0) -> float:
        """For the difference of two shares, on one side, by Hoeffding's inequality."""
        counts = [max(sample.replicates - left_out, 1) for sample in samples]
        unknown = sum(sample.failed / count for sample, count in zip(samples, counts, strict=True))
        if self._may_share_noise:
            # As many rows of the study as were left out of the reference may depend on those.
            return sum(intervals.dkw_margin(count, level) for count in counts) + unknown + left_out / counts[0]
        return math.sqrt(-math.log(level) / 2 * sum(1 / count for count in counts)) + unknown

    def _corners(
        self,
        level: float,
        first: Floats,
        second: Floats,
        levels: tuple[float, ...],
        samples: tuple[Sample, ...],
        doubt: float,
    ) -> Measure:
        """The largest gap in the probability that two components are both at most their cuts."""
        placing = min(_PLACING_ROWS, len(first) // 2, len(second) // 2)
        cuts = np.quantile(second[: placing or 1], levels, axis=0, method="lower").T
        component = np.repeat(np.arange(len(cuts)), len(levels))
        gaps = np.abs(_joint_shares(first[placing:], cuts) - _joint_shares(second[placing:], cuts))
        gaps = np.where(component[:, None] < component, gaps, -1)
        pair = [samples[0].names[component[place]] for place in np.unravel_index(gaps.argmax(), gaps.shape)]
        above, under = (self._margin_at_one_point(level / tests, samples, placing) for tests in (2, 2 * gaps.size))
        gap = float(gaps.max())
        interval = intervals.Interval(gap, max(gap - under - 2 * doubt, 0.0), min(gap + above, 1.0), "Hoeffding")
        return distance_measure(interval, self.strictness.tolerance, f"the joint gap of {pair[0]} and {pair[1]}")

    def _paired(self, first: Floats, second: Floats, samples: tuple[Sample, ...]) -> tuple[Floats, Floats]:
        """Independent rows: if the two may share their noise, one takes the even streams and the other the odd ones.

        The pairs end at the first failed replicate, since those that fail may be of one kind.
        """
        sides = []
        for parity, (study, rows, sample) in enumerate(
            zip((self.study, self.reference), (first, second), samples, strict=True)
        ):
            intact = self._in_random_order(sample.intact, parity)
            rows = rows[: np.argmin(intact)] if sample.failed else rows
            sides.append(
                rows[np.arange(len(rows)) // study.kind.stride % 2 == parity] if self._may_share_noise else rows
            )
        return sides[0], sides[1]


def _joint_shares(rows: Floats, cuts: Floats) -> Floats:
    """Of the rows that are at most each two cuts. `cuts` has a row for each component."""
    counts = np.zeros((cuts.size, cuts.size))
    for chunk in np.array_split(rows, -(-len(rows) * cuts.size // _CHUNK_VALUES)):
        below = (np.ascontiguousarray(chunk.T)[:, None] <= cuts[:, :, None]).reshape(cuts.size, -1).astype(np.float32)
        counts += below @ below.T
    return counts / len(rows)


def _size(columns: tuple[int, ...], first: Floats, second: Floats, sample: Sample, measures: list[Measure]) -> str:
    """How large the fault is in these columns: the distance of one, or the rank correlation of two."""
    if len(columns) == 2:
        with np.errstate(all="ignore"):
            mine, theirs = (
                np.corrcoef(scipy.stats.rankdata(rows[:, columns], axis=0).T)[0, 1] for rows in (first, second)
            )
        return f"their rank correlation is {mine:.3f}, against {theirs:.3f}; {size_of_fault(measures[-1])}"
    index = columns[0]
    if index >= first.shape[1]:
        return size_of_fault(max(measures, key=lambda each: each.interval.estimate))
    rows = min(len(first), len(second))
    mine = first[:rows, index]
    theirs = second[:rows, index]
    repeats = [rows - len(np.unique(values)) for values in (mine, theirs)]
    if not sample.form.texts and repeats[0] > 2 * repeats[1] + _FEWEST_TIES:
        return f"{ties(mine)}; {size_of_fault(measures[index])}"
    return size_of_fault(measures[index])


def _told(columns: tuple[int, ...], words: str, sample: Sample) -> str:
    if sample.form.texts and sample.dimension == 1:
        return "some outcomes come more often, and others less often"
    names = [*sample.names, *SUMMARIES] if sample.dimension > 1 or sample.form.is_named else ["the draw"]
    return f"{' and '.join(names[index] for index in columns)} {words}"
