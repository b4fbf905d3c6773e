"""Compares the draws of one component with a law, by their counts in the cells of a grid."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from esseen import intervals
from esseen.arguments import Floats
from esseen.checks._distances import Band
from esseen.checks._shared import distance_measure
from esseen.checks.laws.figures import gap_figure, shape_figure
from esseen.checks.laws.grid import Grid, angle
from esseen.checks.laws.hints import ties
from esseen.checks.laws.strictness import Strictness, size_of_fault
from esseen.stats import sentences
from esseen.stats.cells import CellEvidence, Sign, log_mean_exp
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure
from esseen.studies.sample import Sample

_FINE_STEP = 3e-4
_FINEST_STEP = 1e-4
_FEWEST_FOR_A_SHAPE = 8


def grid_step(strictness: Strictness) -> float:
    """A cell's width is added to the distance, so it is a small part of the tolerance.

    All usual tolerances share one grid, so that the one which a finding offers does pass.
    """
    return _FINE_STEP if strictness.tolerance >= 16 * _FINE_STEP else _FINEST_STEP


@dataclass(frozen=True)
class Wording:
    """How a finding speaks of the cells.

    Attributes:
        exactly: The claim that a strict check refutes.
        place: Says where the cells from one cut up to another lie, to follow "12 draws".
        shape: Turns one of `SHAPES` into a clause, or into nothing if the order of the cells means nothing.
    """

    exactly: str
    axis: str
    place: Callable[[int, int], str]
    shape: Callable[[str], str]
    things: str = "draws"


@dataclass
class CountedLaw:
    """`failure_rate` of the replicates may be missing, from any cells. `in_tails` judges the arcsine distance."""

    grid: Grid
    strictness: Strictness
    wording: Wording
    failure_rate: float
    in_tails: bool
    is_continuous: bool = False
    _log_evidences: dict[tuple[int | None, int], float] = field(default_factory=dict, init=False)

    @property
    def _counted_on(self) -> Grid:
        return self.grid

    @functools.cached_property
    def _evidence(self) -> CellEvidence:
        grid = self.grid
        room = np.full(len(grid.low), grid.error + self.failure_rate / (1 - self.failure_rate))
        room[[0, -1]] = 0
        return CellEvidence((grid.low - room).clip(0), (grid.high + room).clip(max=1))

    @functools.cached_property
    def _expected(self) -> Floats:
        return (self._counted_on.low + self._counted_on.high) / 2

    @functools.cached_property
    def _at_the_cuts(self) -> Band:
        """The CDFs that the law allows at the cuts."""
        grid = self._counted_on
        return Band(grid.low - grid.error, grid.high + grid.error)

    @functools.cached_property
    def _over_the_cells(self) -> Band:
        """What the CDF at each cut is compared with, so that the comparison covers the cells beside it."""
        grid = self._counted_on
        floor = np.r_[np.where(grid.single, grid.low[:-1], grid.low[1:]), 1] + grid.error
        ceiling = np.r_[0, np.where(grid.single, grid.high[1:], grid.high[:-1])] - grid.error
        return Band(floor.clip(max=1), ceiling.clip(0))

    @functools.cached_property
    def _angles_at_the_cuts(self) -> Band:
        return Band(angle(self._at_the_cuts.floor), angle(self._at_the_cuts.ceiling))

    @functools.cached_property
    def _angles_over_the_cells(self) -> Floats:
        """The least that the law has below each cut, and then above each."""
        floor, ceiling = self._over_the_cells
        return angle(np.r_[ceiling[1:], 1 - floor[:-1]])

    def look(
        self, level: float, values: Floats, sample: Sample, tests: int, more: tuple[float, str] | None = None
    ) -> Look:
        """`tests` of this kind share alpha. `more` is the log of another e-process, and what it has found."""
        below = self._below(values)
        expected = self._expected
        failed = sample.failed
        level /= self.strictness.shares
        margin = intervals.dkw_margin(len(values) + failed, level / (1 + self.in_tails), failed)
        distance = self._arcsine(below, margin, level / 2) if self.in_tails else self._kolmogorov(below, margin)

        def figure() -> Figure:
            if self.strictness.strict or len(expected) < 3:
                return shape_figure(expected, below, self.wording.axis)
            central = np.abs(expected - 0.5) <= np.maximum(0.4995, np.abs(expected - 0.5).min())
            gaps = (below / below[-1] - expected)[central]
            return gap_figure(self.grid.cuts[central], gaps, margin, self.strictness.tolerance, self.wording.axis)

        if not self.strictness.strict:
            return Look([distance], figure, bounds=2)
        # The same draws may be looked at on several levels.
        key = sample.component, len(values)
        if key not in self._log_evidences:
            self._log_evidences[key] = self._evidence.ratios(below).log_evidence()
        own = self._log_evidences[key]
        exact = self.strictness.pvalue(log_mean_exp(np.array([own, more[0]] if more else [own])), tests)
        if exact.verdict == "fail":
            told = more[1] if more and more[0] > own else self._told(values, below)
            exact = replace(exact, told=f"{told}; {size_of_fault(self._kolmogorov(below, margin))}")
        return Look([distance], figure, side_claims={self.wording.exactly: exact}, bounds=4)

    def distance(self, level: float, values: Floats, sample: Sample) -> Measure:
        """The Kolmogorov distance alone, at the share of the level that `look` gives its intervals."""
        margin = intervals.dkw_margin(len(values) + sample.failed, level / self.strictness.shares, sample.failed)
        return self._kolmogorov(self._below(values), margin)

    def _below(self, values: Floats) -> Floats:
        """How many of the values are at most each cut. The fewer of the two are searched for among the others."""
        cuts = self.grid.cuts
        ordered = np.sort(values)
        if len(values) < len(cuts) / 2:
            return np.bincount(cuts.searchsorted(ordered), minlength=len(cuts)).cumsum().astype(float)
        return ordered.searchsorted(cuts, "right").astype(float)

    def _kolmogorov(self, below: Floats, margin: float) -> Measure:
        shares = below / below[-1]
        interval = intervals.dkw(self._at_the_cuts.distance(shares), margin)
        upper = max(self._over_the_cells.distance(shares), interval.estimate) + margin
        return distance_measure(replace(interval, upper=min(upper, 1.0)), self.strictness.tolerance)

    def _arcsine(self, below: Floats, margin: float, level: float) -> Measure:
        """The upper limit is wrong only if the bound at the one worst cut is, so the cuts do not divide the level.

        The lower limit is that of the Kolmogorov distance, which is never the larger.
        """
        total = below[-1]
        upper = _largest_excess(np.r_[below[1:], total - below[:-1]], total, self._angles_over_the_cells, level)
        estimate = self._angles_at_the_cuts.distance(angle(below / total))
        lower = self._at_the_cuts.distance(below / total) - margin
        interval = intervals.Interval(estimate, max(lower, 0.0), max(upper, estimate), "Clopper-Pearson")
        return distance_measure(interval, self.strictness.tolerance, "the arcsine distance")

    def _told(self, values: Floats, below: Floats) -> str:
        """The evidence that decided a refutation."""
        expected = self._expected
        sign = self._evidence.sign(below, self._evidence.ratios(below))
        has_outcomes = self.grid.single[1:-1].all()
        clauses = [self.wording.shape(sign.shape)] if sign.shape and len(below) > _FEWEST_FOR_A_SHAPE else []
        if self.is_continuous and self._is_decided_by_ties(values, below, expected, sign):
            clauses = [ties(values)]
        if sign.scatter:
            cells, ratio = sign.scatter
            clauses.append(f"the counts in {cells:,} cells have {ratio:,.1f} times the variance that chance gives")
        if has_outcomes or not sign.scatter:
            clauses.append(self._count_in(below, expected, sign.first, sign.end))
        if has_outcomes:
            empty = np.count_nonzero(np.diff(below) == 0)
            chance = np.exp(-below[-1] * np.diff(expected)).sum()
            if empty > chance + 5 * math.sqrt(chance + 1):
                clauses.append(f"{empty:,} values never come up, where {sentences.expected(chance)}")
        return "; ".join(filter(None, clauses))

    def _is_decided_by_ties(self, values: Floats, below: Floats, expected: Floats, sign: Sign) -> bool:
        """Whether repeats, beyond those that the precision explains, make up much of what was found."""
        distinct, counts = np.unique(values, return_counts=True)
        cells = self.grid.cuts.searchsorted(distinct) - 1
        due = np.diff(expected) * below[-1]
        repeats = (counts - 1 - np.where(self.grid.single, due, 0)[cells]).clip(0)
        repeats *= ~self.grid.single[cells] | (counts > 2 * due[cells] + 10)
        if sign.scatter:
            return bool(repeats @ counts > (sign.scatter[1] - 1) * below[-1] / 4)
        excess = abs(below[sign.end] - below[sign.first] - due[sign.first : sign.end].sum())
        return bool(repeats.max() > max(excess / 2, 2) or repeats.sum() > below[-1] / 2)

    def _count_in(self, below: Floats, expected: Floats, first: int, end: int) -> str:
        total = below[-1]
        count = below[end] - below[first]
        due = (expected[end] - expected[first]) * total
        where = self.wording.place(first, end)
        if due > total / 2 and 0 < first < end < len(below) - 1:
            count = total - count
            due = total - due
            where = f"{self.wording.place(0, first)} or {self.wording.place(end, len(below) - 1).removeprefix('are ')}"
        elif due > total / 2 and end - first > 1:
            first, end = (end, len(below) - 1) if first == 0 else (0, first)
            count = total - count
            due = total - due
            where = self.wording.place(first, end)
        counted = f"{count:,.0f} {self.wording.things} {where}"
        return f"{counted.replace('s are', ' is', int(count == 1))}, where {sentences.expected(due)}"


def _largest_excess(counts: Floats, total: float, angles: Floats, level: float) -> float:
    """The most by which a one-sided Clopper-Pearson limit exceeds its reference, in `angles`.

    The exact limit is slow, and is computed only where Chernoff's looser one could beat the largest so far.
    """

    def excess(chosen: NDArray[Any]) -> float:
        limits = special.betainccinv(counts[chosen] + 1, (total - counts[chosen]).clip(1e-300), level)
        return float((angle(np.where(counts[chosen] < total, limits, 1)) - angles[chosen]).max(initial=0))

    shares = counts / total
    gaps = angle(shares) - angles
    largest = excess(np.r_[gaps.argmax(), (gaps - (counts > 16)).argmax()])
    # The divergence is at least the squared difference of the angles.
    near = np.flatnonzero(gaps + math.sqrt(-math.log(level) / total) > largest)
    shares = shares[near]
    reached = np.square(np.sin(np.minimum(angles[near] + largest, np.pi / 2)))
    divergence = special.rel_entr(shares, reached) + special.rel_entr(1 - shares, 1 - reached)
    return max(largest, excess(near[(reached < 1) & ((reached <= shares) | (total * divergence < -math.log(level)))]))
