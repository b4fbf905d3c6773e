"""Are p-values, or the ranks of simulation-based calibration, uniform?"""

from dataclasses import dataclass, field, replace
from typing import Unpack

import numpy as np

from esseen import intervals
from esseen.arguments import Floats, whole_number
from esseen.checks._distances import Band
from esseen.checks._posteriors import Calibration, posterior_with_ranks
from esseen.checks._shared import around, distance_measure, near_nominal, proportion, pvalues_of
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.checks.laws.figures import gap_figure
from esseen.checks.laws.grid import grid_of, grid_of_outcomes
from esseen.checks.laws.law import DOUBLE_ERROR, Law
from esseen.checks.laws.marginals import places_between
from esseen.checks.laws.one_sample import CountedLaw, Wording, grid_step
from esseen.checks.laws.strictness import Strictness
from esseen.errors import UsageError
from esseen.stats import sentences
from esseen.stats.cells import Events, log_mean_exp
from esseen.stats.coverage import at_most
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import DISTANCE, LARGE_PROBE, Plan
from esseen.stats.precision import Precision
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_DEFAULT_TOLERANCE = 0.02
_TEST_SIZES = (0.05, 0.01)
_TAIL_TILTS = np.r_[2.0 ** np.arange(-3, 4), 12:33:4]
_UNIFORM = Law(lambda x: x, (0.0, 1.0))
# The relative tolerance of the test sizes, over the tolerance for the distance.
_SIZE_RATIO = 12.5
_PLAN = Plan(
    lambda reach: max(reach.distance(), reach.relative(_TEST_SIZES[-1]) / _SIZE_RATIO), first_probe=LARGE_PROBE
)


@check(_PLAN)
def uniformity(
    study: Study,
    *,
    ranks: int | None = None,
    tolerance: float | None = None,
    conservative: bool = False,
    strict: bool | None = None,
    **options: Unpack[Options],
) -> Claim:
    """Claim that the Kolmogorov distance to the uniform law is at most `tolerance` (0.02). Exact.

    The distance is nearly blind to small p-values. So the sizes at 0.05 and 0.01 must also be right, within a fraction
    12.5 `tolerance` of them, and a proved excess of more than that fraction at any smaller level refutes the claim.

    The ranks of a `Study.posterior` are compared with those that the draws of a second fit get. Those are uniform if
    the draws of a fit are independent, and are the right ones to compare with if they are not.

    Args:
        ranks: The subject returns the rank, from 0 to `ranks`, of the true value among that many independent
            posterior draws. `Study.posterior` needs none.
        conservative: Only too many small values count against the claim, as suits discrete p-values.
        strict: Any proved difference refutes the claim, however small. The default for ranks without a `tolerance`.
    """
    if study.kind.posterior:
        if ranks is not None:
            raise UsageError("A study from Study.posterior knows its own ranks. Leave out ranks=.")
        strictness = Strictness.of(tolerance, _DEFAULT_TOLERANCE, strict, options, study)
        calibration = Calibration(study.kind.posterior, strictness, conservative)
        cost = strictness.cost()
        return Claim(study, "uniformity", calibration.claim, calibration.look, strictness.tolerance, options, cost)
    draws = None if ranks is None else whole_number("ranks", ranks)
    of_ranks = bool(draws)
    strictness = Strictness.of(tolerance, _DEFAULT_TOLERANCE, strict if of_ranks else bool(strict), options, study)
    uniform = _Uniform(strictness, draws, conservative, study.failure_rate or 0.0)

    def look(level: float, sample: Sample) -> Look:
        return uniform.look(level, sample, _ranks_of(sample, draws) if draws else pvalues_of(sample, "uniformity"))

    cost = strictness.cost(DISTANCE if of_ranks else _PLAN)
    return Claim(study, "uniformity", uniform.claim, look, strictness.tolerance, options, cost)


@dataclass
class _Uniform:
    """Ranks are whole numbers up to `draws` if that is given. Otherwise the values are p-values."""

    strictness: Strictness
    draws: int | None
    conservative: bool
    failure_rate: float
    _counted: dict[Precision, CountedLaw] = field(default_factory=dict)

    @property
    def of_ranks(self) -> bool:
        return self.draws is not None

    @property
    def _name(self) -> str:
        return "rank" if self.of_ranks else "p-value"

    @property
    def _sizes(self) -> tuple[float, ...]:
        return () if self.of_ranks else _TEST_SIZES

    @property
    def _slack(self) -> float:
        return _SIZE_RATIO * self.strictness.tolerance

    def claim(self, tolerance: float) -> str:
        nearness = f"at most {tolerance:g} above" if self.conservative else f"within {tolerance:g} of"
        claim = f"the CDF of the {self._name}s is everywhere {nearness} the uniform one"
        for size in self._sizes:
            shares = sentences.percent_limits(*around(size, _SIZE_RATIO * tolerance, self.conservative))
            claim += f", and {shares} of them are {size:g} or less"
        return claim

    def look(self, level: float, sample: Sample, values: Floats) -> Look:
        precision = Precision.of(sample.dtype, None if self.of_ranks else sample.precision)
        if self.of_ranks and not self.conservative:
            return self._in_cells(precision).look(level, values, sample, sample.dimension)
        ordered = (np.sort(values) + 1) / (self.draws + 1) if self.draws else np.sort(values)
        if self.strictness.strict and not self.conservative:
            sides = self._in_cells(precision).look(min(level, 1), values, sample, sample.dimension).side_claims
        else:
            sides = self._excess(ordered, precision, sample.dimension) if self.strictness.strict or self._sizes else {}
        shares = (1 + bool(sides)) * (1 + len(self._sizes))
        level /= shares
        steps = Band.of_steps(len(ordered))
        gaps = steps.floor - ordered
        margin = intervals.dkw_margin(sample.replicates, level, sample.failed)
        distance = gaps.max() if self.conservative else steps.distance(ordered)
        kind = "the excess of small values" if self.conservative else "the Kolmogorov distance"
        measures = [distance_measure(intervals.dkw(float(distance), margin), self.strictness.tolerance, kind)]
        for size in self._sizes:
            share = proportion(sample, at_most(values, size, sample.rounding), level)
            measure = near_nominal(f"the size at {size:g}", share, size, self._slack, self.conservative)
            measures.append(replace(measure, per_tolerance=_SIZE_RATIO * size))
        return Look(
            measures,
            lambda: gap_figure(ordered, gaps, margin, self.strictness.tolerance, self._name),
            side_claims=sides,
            bounds=2 * shares,
        )

    def _in_cells(self, precision: Precision) -> CountedLaw:
        if precision not in self._counted:
            if self.draws:
                grid = grid_of_outcomes(np.full(self.draws + 1, 1 / (self.draws + 1)), DOUBLE_ERROR)
            else:
                grid = grid_of(_UNIFORM, precision, 0.5, grid_step(self.strictness))

            def shape(words: str) -> str:
                return posterior_with_ranks(words) if self.of_ranks else f"they are {words}"

            place = places_between(grid.cuts, 0 if self.draws else None)
            things = f"{self._name}s"
            wording = Wording(f"the {things} are uniform", self._name, place, shape, things)
            self._counted[precision] = CountedLaw(grid, self.strictness, wording, self.failure_rate, in_tails=False)
        return self._counted[precision]

    def _excess(self, ordered: Floats, precision: Precision, tests: int) -> dict[str, Measure]:
        """Against P(p <= t) <= factor t, at each t down to where 1 - t rounds to 1."""
        factor, top = (1.0, 0.5) if self.strictness.strict else (1 + self._slack, _TEST_SIZES[-1])
        levels = top * 2.0 ** np.arange(-precision.bits, 1, dtype=np.float64)
        # A p-value that was computed as 1 - CDF, or printed, is known only so well.
        most = np.r_[0, factor * (levels + precision.reach(np.array(0.5))) / (1 - self.failure_rate), 1].clip(max=1)
        below = np.r_[0, ordered.searchsorted(levels, "right"), len(ordered)].astype(float)
        ends = np.arange(1, len(levels) + 1)
        ratios = Events(0 * ends, ends, 0 * most, most, _TAIL_TILTS).log_ratios(below)
        worst = int(ratios.max(axis=0).argmax())
        count = int(below[worst + 1])
        level = levels[worst]
        told = f"{count:,} of the {self._name}s {'is' if count == 1 else 'are'} "
        if ordered[count - 1] == 0:
            told += "0"
        else:
            told += f"{level:.2g} or less, where {sentences.expected(len(ordered) * level)}"
        share = "t" if self.strictness.strict else f"{factor:g} t"
        claim = f"at most a share {share} of the {self._name}s are t or less, for every t up to {top:g}"
        return {claim: replace(self.strictness.pvalue(log_mean_exp(ratios), tests), told=told)}


def _ranks_of(sample: Sample, draws: int) -> Floats:
    values = sample.estimate
    if values.min() < 0 or values.max() > draws or (values % 1).any():
        raise UsageError(
            f"ranks={draws} means whole numbers from 0 to {draws}, but the subject's values run from {values.min():g} "
            f"to {values.max():g}. Return the count of posterior draws below the true value."
        )
    return values
