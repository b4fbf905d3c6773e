"""Does an MCMC kernel keep its target?"""

import math
from dataclasses import replace
from typing import Unpack

import numpy as np

from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.checks.laws.strictness import Strictness
from esseen.checks.laws.two_samples import TwoSamples
from esseen.errors import UsageError
from esseen.intervals import Interval
from esseen.stats.forgetting import FEWEST_CHAINS, Memory
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import LARGE_PROBE, TWO_SAMPLES, Plan
from esseen.studies import kinds
from esseen.studies.sample import Sample
from esseen.studies.study import Study
from esseen.studies.subjects.chains import MOST_MEMORY, MOST_UNMOVED
from esseen.studies.values.flattening import places_in

_DEFAULT_TOLERANCE = 0.02
# A chain that remembers its start can still be refuted, if it moves some component wrongly.
_TRIED_WHEN_STUCK = 512
# These bound the memory of the narrowest band within about 0.1.
_MOST_MEASURED = 2**16
_MEMORY = "the memory of the start"
_ADVICE = "Tune the kernel, let it move every component, or give more steps="
_PLAN = Plan(lambda reach: reach.distance() * math.sqrt(TWO_SAMPLES), first_probe=LARGE_PROBE)


@check(_PLAN)
def invariance(
    study: Study, *, tolerance: float | None = None, strict: bool | None = None, **options: Unpack[Options]
) -> Claim:
    """Claim that the states of `Study.chain` have the joint law of fresh draws from the target. Exact.

    A pass certifies that the CDF of each component, and some probabilities of each two, are within `tolerance` (0.02)
    of the target's. A chain that stays where it is keeps any law. So a pass also certifies that the start is half
    forgotten: to start in a band of a component changes the chance to end there by at most a half.

    Args:
        strict: Any proved difference refutes the claim, however small. The default without a `tolerance`.
    """
    chain = study.kind.chain
    if chain is None:
        raise UsageError("invariance judges an MCMC kernel. Make the study with Study.chain(step, draw).")
    strictness = Strictness.of(tolerance, _DEFAULT_TOLERANCE, strict, options, study)
    block = study.kind.block
    exact_draws = kinds.called(chain.draw, block)
    target = study.companion(exact_draws)
    comparison = TwoSamples(study, target, strictness, "the kernel keeps its target")
    # A chain begins with a call of `draw`. So on the study's own streams, `draw` alone gives each chain's start.
    forgetting = _Forgetting(study.companion(exact_draws, study.name))

    def steps() -> str:
        return f"{chain.steps:,} step" if chain.steps == 1 else f"{chain.steps:,} steps"

    def look(level: float, *samples: Sample) -> Look:
        # Replicates that were saved, or drawn elsewhere, have not set the steps in this process.
        chain.tune(*[block] if block else [])
        found = comparison.look(level, *samples)
        sides = {f"{claim} over {steps()}": side for claim, side in found.side_claims.items()}
        return forgetting.added_to(replace(found, side_claims=sides), level / found.bounds, samples[0])

    def claim(most: float) -> str:
        after = f"after {steps()} " if chain.steps else ""
        return (
            f"{after}from exact draws, each component has half forgotten its start, and has a CDF within {most:g} "
            "of the target's"
        )

    cost = strictness.cost(_PLAN)
    return Claim(study, "invariance", claim, look, strictness.tolerance, options, cost, against=target, joint=True)


class _Forgetting:
    """The part of the claim that the chains have forgotten their starts. It can keep a pass off, but never refutes.

    A wrong pass needs a miss of the one limit whose part of the claim is false, so the parts do not divide the level.
    """

    def __init__(self, starts: Study) -> None:
        self._starts = starts
        self._measured: dict[int, Memory | None] = {}

    def added_to(self, found: Look, level: float, ends: Sample) -> Look:
        """`level` is that of one limit."""
        count = min(ends.replicates, _MOST_MEASURED)
        if count not in self._measured:
            self._measured = {count: self._memory(ends, count)}
        memory = self._measured[count]
        obstacle = self._obstacle(memory, level, count == _MOST_MEASURED)
        if obstacle:
            return replace(found, obstacle=obstacle, hopeless=ends.replicates >= _TRIED_WHEN_STUCK)
        if not memory or not memory.upper(level) <= MOST_MEMORY:
            return replace(found, measures=[*found.measures, _unproved(memory, count)])
        interval = Interval(memory.estimate, memory.lower(level), memory.upper(level), "Hoeffding")
        measure = Measure(_MEMORY, interval, at_most=MOST_MEMORY)
        remark = (
            f"The memory of the start is at most {interval.upper:.2f}, in each band of a component that holds "
            f"{memory.narrowest:.1%} of the target or more."
        )
        return replace(found, measures=[*found.measures, measure], remark=remark)

    def _memory(self, ends: Sample, count: int) -> Memory | None:
        """Of those among the first chains that did not break. None if they are too few."""
        starts = self._starts.sample(count, None)
        intact = starts.intact & ends.intact[:count]
        if np.count_nonzero(intact) < FEWEST_CHAINS:
            return None
        start_rows = starts.estimate.reshape(-1, starts.dimension)[intact[starts.intact]]
        end_rows = ends.estimate.reshape(-1, ends.dimension)[np.flatnonzero(intact[ends.intact[:count]])]
        if starts.names != ends.names and set(starts.names) == set(ends.names):
            end_rows = end_rows[:, places_in(ends.names, starts.names)]
        names = starts.names if starts.dimension > 1 or starts.form.is_named else ["the state"]
        return Memory(start_rows, end_rows, names)

    def _obstacle(self, memory: Memory | None, level: float, is_last: bool) -> str:
        if self._starts.cautions(None):
            return "draw gave other values on the same random numbers, so the starts are unknown. Let it draw from rng"
        if not memory or math.isnan(memory.estimate):
            return "nearly all chains broke or had one state, so nothing shows that the kernel moves" if is_last else ""
        if memory.lower(level) > MOST_MEMORY:
            return f"the start is remembered: {memory.worst}. {_ADVICE}"
        unmoved = memory.unmoved(level)
        if unmoved.lower > MOST_UNMOVED:
            return f"the start is remembered: {unmoved.estimate:.0%} of the chains have not moved at all. {_ADVICE}"
        if is_last and memory.upper(level) > MOST_MEMORY:
            return f"the start may be remembered: {memory.worst}. {_ADVICE}"
        return ""


def _unproved(memory: Memory | None, count: int) -> Measure:
    """It has no interval, so that a fixed effort goes on, and does not widen this limit."""
    why = f"These chains do not prove that the start is half forgotten. {_ADVICE}."
    estimate = memory.estimate if memory else math.nan
    interval = Interval(estimate, -math.inf, math.inf, "Hoeffding", withheld=why, needs=2 * count)
    return Measure(_MEMORY, interval, at_most=MOST_MEMORY)
