"""Compares the draws of runs with a law, by the share of each run that lies up to each of many cuts.

Those shares are independent from run to run and lie in [0, 1], however the draws within a run depend on each other.
"""

import functools
import itertools
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import Floats
from esseen.checks._shared import distance_measure
from esseen.checks.laws.figures import gap_figure
from esseen.checks.laws.grid import Grid, angle
from esseen.checks.laws.one_sample import CountedLaw
from esseen.checks.laws.strictness import size_of_fault
from esseen.intervals import batch_reach
from esseen.stats import sentences
from esseen.stats.bounded import Batches, BoundedMeans, bounded_means
from esseen.stats.cells import log_mean_exp
from esseen.stats.measure import Look, Measure
from esseen.studies.sample import Sample

TOLERANCE = 0.02
"""The default. A warm-up and normalised weights leave a small true bias."""

_CELLS_IN_A_TOLERANCE = 12
_TAILS = np.array([0.0005, 0.002, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4])
_ANCHORS = np.r_[_TAILS, 0.5, 1 - _TAILS[::-1]]
_BETS = np.array([0.95, 0.6, 0.3, 0.1, 0.03])[:, None, None]
_VALUES_AT_ONCE = 2**18


def _coarsened(grid: Grid, tolerance: float) -> tuple[Grid, NDArray[np.intp]]:
    """The grid with cells only as fine as the tolerance needs, and the places of its cuts. Atoms keep both ends."""
    bins = np.floor(angle(grid.values) / (min(tolerance, TOLERANCE) / _CELLS_IN_A_TOLERANCE))
    rises = np.diff(bins) > 0
    rises[[0, -1]] = True
    kept = np.flatnonzero(np.r_[True, rises] | np.r_[(rises & grid.single)[:-1], True, True])
    single = grid.single[kept[:-1]] & (np.diff(kept) == 1)
    return Grid(grid.cuts[kept], grid.values[kept], grid.low[kept], grid.high[kept], single, grid.error), kept


@dataclass
class _Tally:
    """What the runs so far hold of one component.

    Attributes:
        at_cuts: Of their shares up to each cut.
        log_wealth: Of independent runs: that of the bets on each event, by direction and size.
        shares: Of batches: all their shares up to each cut.
    """

    at_cuts: BoundedMeans
    log_wealth: Floats | float = 0.0
    shares: list[Floats] = field(default_factory=list)


@dataclass
class RunsLaw(CountedLaw):
    """The `values` of its methods are the kept draws, run after run."""

    _tallies: dict[int | None, _Tally] = field(default_factory=dict, init=False)

    @functools.cached_property
    def _coarse(self) -> tuple[Grid, NDArray[np.intp]]:
        return _coarsened(self.grid, self.strictness.tolerance)

    @property
    def _counted_on(self) -> Grid:
        """Each run is counted at each cut, so there are fewer of those."""
        return self._coarse[0]

    @functools.cached_property
    def _events(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The first and last cuts of some tails, of the central bands that see a wrong spread, and of cells."""
        anchors = np.abs(self._expected[:, None] - _ANCHORS).argmin(axis=0)
        edges = np.unique(np.r_[0, anchors, len(self._expected) - 1])
        pairs = [
            *((0, end) for end in anchors),
            *zip(anchors, anchors[::-1], strict=True),
            *itertools.pairwise(edges),
        ]
        first, end = np.unique([pair for pair in pairs if pair[0] < pair[1]], axis=0).T
        return first, end

    @functools.cached_property
    def _probabilities(self) -> tuple[Floats, Floats]:
        """The least and the most that the law gives to each event."""
        first, end = self._events
        floor, ceiling = self._at_the_cuts
        return (floor[end] - ceiling[first]).clip(0), (ceiling[end] - floor[first]).clip(max=1)

    def look(
        self, level: float, values: Floats, sample: Sample, tests: int, more: tuple[float, str] | None = None
    ) -> Look:
        distance = self.distance(level, values, sample)
        level /= self.strictness.shares
        tally = self._tallies[sample.component]
        worth = sample.runs and sample.runs.worth
        sides = {}
        if self.strictness.strict:
            exact = self._of_batches(tally, level, worth) if worth else self._of_runs(tally, sample.failed, tests)
            sides = {self.wording.exactly: replace(exact, told=f"{exact.told}; {size_of_fault(distance)}")}
        is_refuted = any(each.verdict == "fail" for each in [distance, *sides.values()])
        if is_refuted and worth and (excuse := self._keeps_to_a_part(np.concatenate(tally.shares), level, worth)):
            return Look([], obstacle=excuse, hopeless=True)
        if distance.verdict == "fail":
            where = (
                f"for {sample.names[sample.component]}, "
                if sample.dimension > 1 and sample.component is not None
                else ""
            )
            distance = replace(distance, told=f"{where}{self._largest_gap(tally)}; {size_of_fault(distance)}")
        inner = slice(1, -1) if len(self._expected) > 2 else slice(None)
        gaps = (tally.at_cuts.means - self._expected)[inner]
        margin = distance.interval.upper - distance.interval.estimate
        cuts = np.nan_to_num(self._counted_on.cuts[inner])
        figure = functools.partial(gap_figure, cuts, gaps, margin, self.strictness.tolerance, self.wording.axis)
        return Look([distance], figure, side_claims=sides, bounds=2 * self.strictness.shares)

    def distance(self, level: float, values: Floats, sample: Sample) -> Measure:
        """The upper limit is wrong only if that at the one worst cut is. The cuts share the level of the lower."""
        shares = self._tallied(values, sample).at_cuts
        miss = level / self.strictness.shares / 2
        floor, ceiling = self._at_the_cuts
        low, high = shares.limits(miss / (2 * len(floor)), sample.failed)
        lower = max((floor - high).max(), (low - ceiling).max(), 0)
        estimate = self._at_the_cuts.distance(shares.means)
        floor, ceiling = self._over_the_cells
        low, high = shares.limits(miss, sample.failed)
        # No run has a draw below the first cut, or above the last.
        low[-1], high[0] = 1, 0
        upper = max((floor - low).max(), (high - ceiling).max(), estimate)
        interval = replace(shares.interval(estimate, lower, upper), possible=(0, 1))
        return distance_measure(interval, self.strictness.tolerance)

    def _tallied(self, values: Floats, sample: Sample) -> _Tally:
        """The tally of this component, once the runs that are new have been added."""
        assert sample.runs
        worth = sample.runs.worth
        tally = self._tallies.setdefault(sample.component, _Tally(bounded_means(worth)))
        runs = values.reshape(-1, sample.rows_each)
        step = _VALUES_AT_ONCE // sample.rows_each + 1
        for first in range(tally.at_cuts.count, len(runs), step):
            shares = self._shares(runs[first : first + step])
            tally.at_cuts.add(shares)
            if worth is not None:
                tally.shares.append(shares)
            elif self.strictness.strict:
                tally.log_wealth += self._log_gains(shares)
        return tally

    def _shares(self, runs: Floats) -> Floats:
        """Of each run, up to each cut."""
        cuts = len(self._counted_on.cuts)
        # Sorted values are found several times as fast.
        cells = self._counted_on.cuts.searchsorted(np.sort(runs, axis=1)) + cuts * np.arange(len(runs))[:, None]
        counts = np.bincount(cells.ravel(), minlength=cuts * len(runs)).reshape(len(runs), cuts)
        return np.asarray(counts.cumsum(axis=1) / runs.shape[1])

    def _in_events(self, shares: Floats) -> Floats:
        first, end = self._events
        return shares[..., end] - shares[..., first]

    def _log_gains(self, shares: Floats) -> Floats:
        """Of bets that an event, or its opposite, has more than the law's probability p: 1 + bet (share / p - 1)."""
        least, most = self._probabilities
        inside = self._in_events(shares)
        ratios = np.concatenate([inside / most, (1 - inside) / (1 - least)], axis=1)
        return np.asarray(np.log1p(_BETS * (ratios - 1)).sum(axis=1))

    def _of_runs(self, tally: _Tally, failed: int, tests: int) -> Measure:
        """The mean of all bets' wealths is an e-process. A failed run loses every bet."""
        log_wealth = tally.log_wealth + failed * np.log1p(-_BETS[:, 0])
        event = int(log_wealth.max(axis=0).argmax()) % len(self._events[0])
        return replace(self.strictness.pvalue(log_mean_exp(log_wealth), tests), told=self._told_of(tally, event))

    def _of_batches(self, tally: _Tally, level: float, worth: float) -> Measure:
        """The share of the event that lies furthest from its probability."""
        least, most = self._probabilities
        events = Batches(worth)
        events.add(self._in_events(np.concatenate(tally.shares)))
        low, high = events.limits(level / (2 * len(least)), 0)
        event = int(np.maximum(low - most, least - high).argmax())
        interval = events.interval(events.means[event], low[event], high[event])
        return Measure("the share of draws", interval, least[event], most[event], told=self._told_of(tally, event))

    def _largest_gap(self, tally: _Tally) -> str:
        return self._told_of(tally, int(np.abs(self._in_events(tally.at_cuts.means - self._expected)).argmax()))

    def _told_of(self, tally: _Tally, event: int) -> str:
        first, end = (int(cuts[event]) for cuts in self._events)
        if not first and self._expected[end] > 0.5 and end < len(self._expected) - 1:
            first, end = end, len(self._expected) - 1
        return self._shares_between(tally.at_cuts.means, first, end)

    def _shares_between(self, shares: Floats, first: int, end: int) -> str:
        found, due = (sentences.percent(each[end] - each[first], 3) for each in (shares, self._expected))
        where = self.wording.place(*self._coarse[1][[first, end]])
        return f"{found} of the draws {where}, where the law has {due}"

    def _keeps_to_a_part(self, shares: Floats, level: float, worth: float) -> str:
        """A chain is not blamed for where it has not been, since a right one may not have found a mode or a tail yet.

        So a refutation stands only if the draws also differ from the law within the range that most batches reach.
        """
        first = int(np.flatnonzero(np.median(shares, axis=0) == 0)[-1])
        end = int(np.flatnonzero(np.median(shares, axis=0) == 1)[0])
        below = self._expected[first : end + 1] - self._expected[first]
        if below[-1] <= max(level, 2 * self.grid.error):
            return ""
        inside = shares[:, first : end + 1] - shares[:, first, None]
        gaps = inside - inside[:, -1:] * below / below[-1]
        anchors = np.abs(below[:, None] / below[-1] - _ANCHORS).argmin(axis=0)
        gaps = np.c_[gaps[:, anchors], gaps[:, anchors] - gaps[:, anchors[::-1]]]
        reach = batch_reach(gaps, level / (2 * gaps.shape[1]), 1.0, worth)
        rounding = 2 * (self._at_the_cuts.ceiling - self._at_the_cuts.floor).max() / below[-1]
        if (np.abs(gaps.mean(axis=0)) > reach + rounding).any():
            return ""
        part = self._shares_between(shares.mean(axis=0), first, end)
        if end == first + 1:
            return f"the chains hardly move: {part}"
        return (
            f"the chains keep to a part of the law, and fit it there: {part}. Either they have missed a mode or a "
            "tail, or the sampler is wrong beyond that part. Run them for longer, and from starts that lie far apart"
        )
