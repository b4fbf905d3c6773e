"""Does the probability of an event lie within limits?"""

from collections.abc import Callable
from typing import Any, Unpack

from numpy.typing import ArrayLike

from esseen.checks._runs import about_draws
from esseen.checks._shared import one_bool_each, proportion, stated_limits, within
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.stats import sentences
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import PROBABILITY, Cost
from esseen.studies.sample import Sample
from esseen.studies.study import Study


@check(PROBABILITY)
def probability(
    study: Study,
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    tolerance: float = 0.0,
    event: Callable[[Any], ArrayLike] | None = None,
    **options: Unpack[Options],
) -> Claim:
    """Claim that the probability of True lies within the limits, each widened by `tolerance`. Exact.

    The subject returns True or False, or `event` maps the array of all estimates to one of those for each.
    """
    allowed, stated = stated_limits("probability", at_least, at_most, tolerance)
    if any(limit is not None and not 0 <= limit <= 1 for limit in (at_least, at_most)):
        raise UsageError(
            f"A probability lies in [0, 1], so it cannot be claimed {sentences.limits(*stated)}. Give 95% as 0.95."
        )

    def look(level: float, sample: Sample) -> Look:
        sample = sample.pooled()
        happened = one_bool_each("probability", sample, event)
        return Look(
            [Measure("the probability", proportion(sample, happened, level), *allowed, stated=stated, per_tolerance=1)],
            bounds=2,
        )

    def claim(slack: float) -> str:
        return f"the probability is {sentences.percent_limits(*within(stated, slack))}"

    is_a_point = stated[0] == stated[1] and 0 < stated[0] < 1
    cost = Cost(PROBABILITY, tolerance, stated[0], loosest=0.5) if is_a_point else Cost(PROBABILITY, loosest=0.5)
    whole = event is not None
    plain = Claim(study, "probability", claim, look, float(tolerance), options, cost, joint=whole, reads_texts=whole)
    return about_draws(plain, cost.tolerance)
