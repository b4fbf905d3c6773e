"""The looks that compare each component of a study with its stated law."""

import functools
import math
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esseen import intervals
from esseen.arguments import Floats
from esseen.checks._shared import distance_measure
from esseen.checks.laws.agreement import disagreement
from esseen.checks.laws.glance import glance
from esseen.checks.laws.grid import Grid, grid_of_outcomes, rounding_of
from esseen.checks.laws.hints import rounding_hint
from esseen.checks.laws.last_bits import grid_as_rounded, is_allowance_small, law_and_grid
from esseen.checks.laws.law import DOUBLE_ERROR, Law
from esseen.checks.laws.one_sample import CountedLaw, Wording, grid_step
from esseen.checks.laws.outcomes import Outcomes
from esseen.checks.laws.over_runs import RunsLaw
from esseen.checks.laws.parity import Parity
from esseen.checks.laws.reading import listed_outcomes, name_of, read_law
from esseen.checks.laws.strictness import Strictness, private_generator, rounding_detail, size_of_fault, violations
from esseen.errors import UsageError
from esseen.reports.formats import digits_apart
from esseen.stats import sentences
from esseen.stats.measure import Look
from esseen.stats.precision import OVERFLOW, Precision, StatedPrecision
from esseen.studies.sample import Sample
from esseen.studies.study import Study
from esseen.studies.values.flattening import TEXT

_NOT_A_STEP_FUNCTION = (
    "Every draw is a whole number, and the law is not discrete. A discrete law has no logpdf, and its CDF must stay "
    "flat up to each atom: give the scipy law itself, or a mapping."
)
_MOST_PEAKS = 100
# About the margin of the CDF at which a true claim passes, over the tolerance.
_PASSING_MARGIN = 0.75


@dataclass
class Marginals:
    """`laws` is one law for all components, a list with one for each, or a mapping from their names."""

    study: Study
    laws: Any
    support: tuple[float, float] | None
    strictness: Strictness
    _read: dict[int, "_OnTheLine | _Listed"] = field(default_factory=dict)
    _roundings: dict[str, float] = field(default_factory=dict)

    @property
    def in_tails(self) -> bool:
        """A failed replicate may have been anywhere, and a few of those would swamp a far tail."""
        is_exact = self.strictness.strict and self.strictness.by_default
        return is_exact and not (self.study.failure_rate or self.study.kind.gives_runs)

    def look(self, level: float, sample: Sample) -> Look:
        sample = sample.pooled()
        marginal = self._marginal(sample)
        found = marginal.look(level, sample, sample.dimension if sample.component is not None else 1)
        if isinstance(marginal, _OnTheLine):
            name, added = marginal.rounding(sample)
            self._roundings[name] = max(added, self._roundings.get(name, 0))
        # It is worded last, and so gives the most that rounding adds in any component.
        return replace(found, detail=lambda _: self._rounding())

    def glance(self, level: float, sample: Sample) -> Look:
        """As `look`, for the probe of a search. It needs no grid."""
        marginal = self._marginal(sample)
        return marginal.glance(level, sample) if isinstance(marginal, _OnTheLine) else self.look(level, sample)

    def _rounding(self) -> str:
        name = max(self._roundings, key=self._roundings.__getitem__, default="")
        return rounding_detail(name, self._roundings.get(name, 0))

    def admits_overflow(self, sample: Sample) -> bool:
        """Whether the law of each component that is infinite in this sample reaches beyond the largest number."""
        return all(
            not (infinite := each.estimate[np.abs(each.estimate) == OVERFLOW]).size
            or (isinstance(marginal := self._marginal(each), _OnTheLine) and marginal.reaches(each, infinite))
            for each in sample.components()
        )

    def admits_constant(self, sample: Sample) -> bool:
        if "estimate" not in sample or (sample.estimate != sample.estimate[0]).any():
            return False
        grids = [self._marginal(each).grid(each) for each in sample.components()]
        return all((grid.high[1:] - grid.low[:-1])[grid.single].max(initial=0) == 1 for grid in grids)

    def _marginal(self, sample: Sample) -> "_OnTheLine | _Listed":
        law = self._law_of(sample)
        if id(law) not in self._read:
            table = listed_outcomes(law)
            self._read[id(law)] = _OnTheLine(self, law, sample) if table is None else _Listed(self, Outcomes(table))
        return self._read[id(law)]

    def _law_of(self, sample: Sample) -> Any:
        laws = self.laws
        if isinstance(laws, Mapping) and listed_outcomes(laws) is None:
            names = [name for name, _ in sample.form.parts or ()] or list(sample.form.labels)
            if set(names) != set(laws):
                raise UsageError(
                    f"law names {', '.join(map(str, laws))}, but the subject returns "
                    f"{', '.join(filter(None, names)) or 'values with no names'}. Use the same names."
                )
            sizes = [math.prod(shape) for _, shape in sample.form.parts or ()] or [1] * len(names)
            listed = [
                laws[name] if isinstance(laws[name], list) else [laws[name]] * n
                for name, n in zip(names, sizes, strict=True)
            ]
            laws = [law for each in listed for law in each]
        if not isinstance(laws, list | tuple):
            return laws
        if len(laws) != sample.dimension:
            raise UsageError(f"law lists {len(laws)} laws for {sample.dimension} components. Give one for each.")
        return laws[sample.component or 0]

    def counted(self, grid: Grid, wording: Wording) -> CountedLaw:
        kind = RunsLaw if self.study.kind.gives_runs else CountedLaw
        return kind(grid, self.strictness, wording, self.study.failure_rate or 0.0, self.in_tails)


class _OnTheLine:
    """One draw tells where to look for the law. Its replicate is not counted, since the grid depends on it."""

    def __init__(self, owner: Marginals, law: Any, sample: Sample) -> None:
        if sample.dtype == TEXT:
            raise UsageError("The subject returns texts. Give their law as a mapping from each to its probability.")
        # Not the first, since finished results may be sorted.
        first = sample.rows_each * int(
            private_generator(owner.study).integers(len(sample.estimate) // sample.rows_each)
        )
        self._left_out = slice(first, first + sample.rows_each)
        self._start = float(sample.estimate[first])
        self._owner, self._name, self._law = owner, name_of(law), read_law(law, self._start, owner.support)
        self._stated = law
        self._peaks = list[float]()
        self._counted: dict[Precision, _Comparison] = {}
        self._parities: dict[int | None, Parity] = {}

    def grid(self, sample: Sample) -> Grid:
        return self._at(self._precision(sample)).counted.grid

    def rounding(self, sample: Sample) -> tuple[str, float]:
        """The name of the precision, and what it adds to the distance."""
        precision = self._precision(sample)
        return precision.name, self._at(precision).rounding

    def reaches(self, sample: Sample, infinite: Floats) -> bool:
        grid = self.grid(sample)
        masses = np.where(infinite < 0, grid.high[1] * grid.single[0], (1 - grid.low[-2]) * grid.single[-1])
        return bool((masses > 0).all())

    def look(self, level: float, sample: Sample, tests: int) -> Look:
        law = self._law
        values = sample.estimate
        precision = self._precision(sample)
        comparison = self._at(precision)
        grid = comparison.counted.grid
        kept = np.delete(values, self._left_out) if len(values) > sample.rows_each else values
        more = self._parity(sample, kept, precision, grid)
        counted = law.fold(kept) if law.fold else kept
        found = comparison.counted.look(level, counted, sample, tests, more)
        outside = violations(sample, _impossible(law, values, precision), "the number of impossible draws")
        if sample.runs and outside.verdict != "fail":
            extremes = sample.pooled(extremes=True)
            outside = violations(extremes, _impossible(law, extremes.estimate, precision), outside.name)
        if outside.verdict == "fail":
            found = replace(found, side_claims={f"every draw lies in the support of {self._name}": outside})
        elif _refutes(found) and comparison.lenient:
            lenient, words = comparison.lenient
            found = lenient.look(level, counted, sample, tests, more)
            if not _refutes(found):
                return self._law_at_fault(found, words, intervals.dkw_margin(len(values), level))
        if not _refutes(found):
            return replace(self._held_to_its_rounding(found, level, sample, counted), remark=law.remark)
        if law.overlooked and len(self._peaks) < _MOST_PEAKS:
            peaks = law.overlooked(values)
            if peaks.size:
                self._peaks += np.unique(np.quantile(peaks, [0, 0.25, 0.5, 0.75, 1], method="lower")).tolist()
                self._law = read_law(self._stated, self._start, self._owner.support, self._peaks)
                self._counted = {}
                return self.look(level, sample, tests)
        return replace(found, remark=" ".join(filter(None, [law.remark, *self._hints(values, precision, grid)])))

    def glance(self, level: float, sample: Sample) -> Look:
        law = self._law
        strictness = self._owner.strictness
        precision = self._precision(sample)
        values = law.fold(sample.estimate) if law.fold else sample.estimate
        interval, score = glance(law, values, sample.failed, precision, level)
        sides = {"support": violations(sample, _impossible(law, sample.estimate, precision), "impossible draws")}
        if strictness.strict:
            sides["law"] = strictness.pvalue(score**2 / 2)
        return Look([distance_measure(interval, strictness.tolerance)], side_claims=sides, bounds=2)

    def _held_to_its_rounding(self, found: Look, level: float, sample: Sample, values: Floats) -> Look:
        """The look with the distance to the law as it is rounded, if a pass needs that. It refutes nothing."""
        precision = self._precision(sample)
        comparison = self._at(precision)
        if comparison.as_rounded is None:
            return found
        distance = comparison.as_rounded.distance(level, values, sample)
        name = f"the Kolmogorov distance to the law as rounded to {precision.name}"
        distance = replace(distance, name=name, stated=(-math.inf, math.inf))
        if distance.verdict != "fail":
            return replace(found, measures=[*found.measures, distance])
        obstacle = (
            f"{size_of_fault(distance)}. Errors in the last bits of the draws could explain that, so it refutes "
            f"nothing. To accept it, give tolerance={sentences.rounded_up(distance.interval.upper):g}. If the draws "
            "were rounded to a coarser grid, give precision= to their study"
        )
        # The check goes on only while the draws lean toward a refutation, and no longer than a pass takes.
        leans_to_fail = comparison.counted.distance(level, values, sample).leans_to_fail
        is_late = self._would_have_passed(intervals.dkw_margin(len(values), level))
        return replace(found, obstacle=obstacle, hopeless=is_late or not leans_to_fail)

    def _would_have_passed(self, margin: float) -> bool:
        """Whether a true claim passes by the time that the CDF is known to within this margin."""
        return margin <= _PASSING_MARGIN * self._owner.strictness.tolerance

    def _parity(self, sample: Sample, kept: Floats, precision: Precision, grid: Grid) -> tuple[float, str] | None:
        """Whether it is used does not depend on the draws, since a mixture that changes its parts is no e-process."""
        law = self._law
        owner = self._owner
        if not (law.log_mass and owner.strictness.strict) or owner.study.failure_rate or sample.runs:
            return None
        if grid.single[1:-1].all():
            return None
        parity = self._parities.setdefault(sample.component, Parity(law.log_mass, law.lattice or 0.0))
        return parity.log_evidence(kept, precision), str(parity)

    def _law_at_fault(self, found: Look, words: str, margin: float) -> Look:
        """A sampler may yet be refuted by more than the law's fault, so the check goes on as long as a pass takes."""
        obstacle = (
            f"the law is at fault, since {self._name} disagrees with itself: {words}. The draws differ from its CDF, "
            "but not by more than that explains. Give a CDF or a logpdf= that you trust, or a Study of right draws"
        )
        return replace(found, obstacle=obstacle, hopeless=self._would_have_passed(margin), blames_reference=True)

    def _hints(self, values: Floats, precision: Precision, grid: Grid) -> list[str]:
        law = self._law
        are_whole = not (values % 1).any()
        has_atoms = law.lattice is not None or (law.may_jump and np.diff(grid.low)[grid.single].sum() >= 0.5)
        # Whole numbers are no sign of rounding if the law has atoms, unless they skip some.
        if has_atoms and are_whole and (values % 2).any():
            return []
        hints = [rounding_hint(values, precision)]
        if are_whole and not has_atoms and (law.may_jump or law.excludes):
            hints.insert(0, _NOT_A_STEP_FUNCTION)
        return hints

    def _precision(self, sample: Sample) -> Precision:
        return _precision_of(sample.dtype, sample.precision, self._law.precision, self._law.shift)

    def _at(self, precision: Precision) -> "_Comparison":
        if precision not in self._counted:
            self._counted[precision] = self._comparison(precision)
        return self._counted[precision]

    def _comparison(self, precision: Precision) -> "_Comparison":
        strictness = self._owner.strictness
        step = grid_step(strictness)
        start = float(self._law.fold(np.array(self._start))) if self._law.fold else self._start
        law, grid = law_and_grid(self._law, precision, start, step)
        exactly = f"the draws follow {self._name}"
        wording = Wording(exactly, "estimate", places_between(grid.cuts, law.lattice), "they are {}".format)
        counted = replace(self._owner.counted(grid, wording), is_continuous=law.lattice is None)
        if is_allowance_small(law, precision, grid, strictness.tolerance):
            return _Comparison(law, counted, rounding_of(law, precision, grid))
        as_rounded = grid_as_rounded(law, precision, start, step)
        return _Comparison(law, counted, rounding_of(law, precision, as_rounded), replace(counted, grid=as_rounded))


@dataclass
class _Comparison:
    """A law at one precision, which adds `rounding` to the distance.

    Attributes:
        counted: The comparison that allows each draw an error in its last bits.
        as_rounded: The one that does not, if a pass needs it.
    """

    law: Law
    counted: CountedLaw
    rounding: float
    as_rounded: CountedLaw | None = None

    @functools.cached_property
    def lenient(self) -> tuple[CountedLaw, str] | None:
        """If the law's CDF and density disagree: the comparison that allows for either, and how they differ."""
        found = disagreement(self.law, self.counted.grid)
        return None if found is None else (replace(self.counted, grid=found.grid), found.words)


@functools.lru_cache(maxsize=64)
def _precision_of(dtype: str, stated: StatedPrecision, of_law: Precision, shift: float) -> Precision:
    """The precision at which draws are compared with a law whose sampler adds `shift` last."""
    precision = Precision.of(dtype, stated).joined(of_law)
    if not shift:
        return precision
    return replace(precision, cancelled=float(precision.slack(np.array(shift))))


def _refutes(look: Look) -> bool:
    return any(each.verdict == "fail" for each in [*look.measures, *look.side_claims.values()])


class _Listed:
    def __init__(self, owner: Marginals, outcomes: Outcomes) -> None:
        names = [reprlib.repr(key.item() if isinstance(key, np.generic) else key) for key in outcomes.keys]

        def place(first: int, end: int) -> str:
            return f"are {names[first]}" if end == first + 1 else f"are among {names[first]} to {names[end - 1]}"

        shape: Callable[[str], str] = "they are {}".format if outcomes.are_ordered else lambda _: ""
        wording = Wording("the outcomes have the stated probabilities", "number of the outcome", place, shape)
        grid = grid_of_outcomes(outcomes.probabilities, DOUBLE_ERROR)
        self._outcomes = outcomes
        self._counted = owner.counted(grid, wording)

    def grid(self, sample: Sample) -> Grid:
        return self._counted.grid

    def look(self, level: float, sample: Sample, tests: int) -> Look:
        numbers = self._outcomes.numbered(sample)
        found = self._counted.look(level, numbers, sample, tests)
        outside = violations(sample, numbers < 0, "the number of impossible draws")
        if outside.verdict == "fail":
            values = sample.estimate.ravel()
            is_fraction = sample.dtype != TEXT and (values % 1).any()
            hint = rounding_hint(values, Precision.of(sample.dtype, sample.precision)) if is_fraction else ""
            return replace(found, side_claims={"every draw has a stated probability above 0": outside}, remark=hint)
        return found


def places_between(cuts: Floats, lattice: float | None = None) -> Callable[[int, int], str]:
    def shown(index: int) -> str:
        """With the digits that tell it from the cuts beside it."""
        nearest = float(np.diff(cuts[max(index - 1, 0) : index + 2]).min(initial=math.inf))
        return f"{cuts[index]:.{max(digits_apart(nearest, abs(cuts[index])) - 1, 3)}g}"

    def place(first: int, end: int) -> str:
        low = cuts[first]
        high = cuts[end]
        if lattice is not None:
            low = np.floor(low - lattice) + lattice + 1
            high = np.floor(high - lattice) + lattice
            if math.isfinite(low - high):
                return f"are {low:.15g}" + (f" to {high:.15g}" if high > low else "")
            return f"are {high:.15g} or less" if math.isinf(low) else f"are {low:.15g} or more"
        if math.isinf(low):
            return f"are at most {shown(end)}"
        if math.isinf(high):
            return f"are above {shown(first)}"
        return (
            f"are about {shown(end)}" if shown(first) == shown(end) else f"are between {shown(first)} and {shown(end)}"
        )

    return place


@np.errstate(all="ignore")
def _impossible(law: Law, values: Floats, precision: Precision) -> NDArray[np.bool_]:
    ends = np.array(law.support)
    reach = np.where(np.isfinite(ends), precision.reach(ends), 0)
    # Underflow may round a value toward zero, and overflow away from it.
    low, high = np.where(
        np.abs(ends) <= precision.tiny,
        0,
        np.where(np.abs(ends) > precision.largest, np.sign(ends) * np.inf, ends + reach * [-1, 1]),
    )
    wrong: NDArray[np.bool_] = (values < low) | (values > high)
    if law.excludes and len(near := np.flatnonzero(law.excludes(values))):
        room = np.maximum(precision.slack(values[near]) + precision.unit(values[near]), precision.tiny * 2)
        wrong[near] |= law.excludes(values[near] - room) & law.excludes(values[near] + room)
    if law.lattice is None:
        return wrong
    distinct = np.unique(values[np.abs(values) < OVERFLOW])
    outcomes = np.rint(distinct - law.lattice) + law.lattice
    room = precision.reach(distinct)
    impossible = np.abs(distinct - outcomes) > room
    if law.log_mass:
        massless = (room < 0.5) & (law.log_mass(outcomes) == -np.inf)
        # The CDF must agree, or the law is at fault.
        massless[massless] = ~(law.cdf(outcomes[massless] + 0.5) - law.cdf(outcomes[massless] - 0.5) > 2 * law.error)
        impossible |= massless
    return wrong | np.isin(values, distinct[impossible]) if impossible.any() else wrong
