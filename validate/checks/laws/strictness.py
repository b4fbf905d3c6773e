"""What a claim about a law holds the draws to, and the measures that refute one outright."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import fraction
from esseen.checks.judging.options import Options
from esseen.checks.laws.outcomes import shown
from esseen.intervals import COUNT, E_PROCESS, Interval
from esseen.stats import sentences
from esseen.stats.measure import Measure
from esseen.stats.planning import DISTANCE, Cost, Plan
from esseen.stats.stopping import ALPHA, SMALL_FIRST_LOOK
from esseen.studies.replicates.streams import generator, stream_words
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class Strictness:
    """If `strict`, half of alpha goes to refuting the exact law, and half to the intervals.

    With a stated failure rate the intervals get a quarter, and the last quarter is for the lower limit of that rate.
    """

    tolerance: float
    strict: bool
    alpha: float
    by_default: bool

    @classmethod
    def of(
        cls, tolerance: float | None, default: float, strict: bool | None, options: Options, study: Study
    ) -> "Strictness":
        """More runs do not lessen the small bias of each, so a claim on runs is strict only if asked."""
        may_be_exact = study.kind.chains is not None or not study.kind.gives_runs
        return cls(
            default if tolerance is None else fraction("tolerance", tolerance),
            tolerance is None and may_be_exact if strict is None else bool(strict),
            fraction("alpha", options.get("alpha", ALPHA)),
            tolerance is None,
        )

    @property
    def shares(self) -> int:
        """The intervals get one of so many of each level."""
        return 1 + self.strict

    def cost(self, plan: Plan = DISTANCE, factor: float = 1.0) -> Cost:
        """The cost of the claim. An e-process pays nothing for a look, so the looks start early."""
        return Cost(plan, self.tolerance, factor=factor, loosest=0.5, first_look=SMALL_FIRST_LOOK)

    def pvalue(self, log_evidence: float, shares: int = 1) -> Measure:
        """Of one of `shares` tests of the exact claim. One over an e-process is a p-value that holds over all looks."""
        pvalue = math.exp(-min(max(log_evidence - math.log(shares), 0), 690))
        interval = Interval(pvalue, pvalue, pvalue, E_PROCESS)
        return Measure("the p-value over all looks", interval, at_least=self.alpha / 2)


def private_generator(study: Study) -> np.random.Generator:
    """For a check's own choices among rows, which must be random even if the rows are sorted.

    It depends on the seed alone, so that the same results give the same finding under any name.
    """
    return generator(stream_words(study.seed, "(order of rows)", None, 0, 1)[0])


def rounding_detail(precision: str, added: float) -> str:
    """What a pass leaves open, to follow its claim."""
    if added < _NEGLIGIBLE:
        return ""
    return f"but for rounding to {precision}, which may add {sentences.rounded_up(min(added, 1)):g}"


def size_of_fault(measure: Measure) -> str:
    interval = measure.interval
    return f"{measure.name} is {interval.estimate:.2g}, in [{interval.lower:.2g}, {interval.upper:.2g}]"


def violations(sample: Sample, wrong: NDArray[np.bool_], what: str) -> Measure:
    """The count of the intact replicates that no right subject gives. One refutes a claim, at no cost in alpha."""
    count = int(np.count_nonzero(wrong))
    told = ""
    if count:
        first = int(wrong.argmax())
        number = int(np.flatnonzero(sample.intact)[first // sample.rows_each])
        told = f"{count:,} {'does' if count == 1 else 'do'} not; the first, number {number}, is {shown(sample, first)}"
        if sample.runs:
            told = f"not all do; one of replicate {number} is {shown(sample, first)}"
    return Measure(what, Interval(count, count, count, COUNT), at_most=0, told=told)
