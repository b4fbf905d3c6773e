"""Does a condition hold in every replicate?"""

from collections.abc import Callable
from typing import Any, Unpack

from numpy.typing import ArrayLike

from esseen.arguments import fraction
from esseen.checks._shared import one_bool_each, proportion
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.checks.laws.strictness import violations
from esseen.errors import UsageError
from esseen.intervals import clopper_pearson
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import Cost, Plan
from esseen.stats.stopping import SMALL_FIRST_LOOK
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_PLAN = Plan(lambda reach: clopper_pearson(0, reach.replicates, reach.level).upper)


@check(_PLAN)
def always(
    study: Study, condition: Callable[[Any], ArrayLike], *, tolerance: float = 1e-4, **options: Unpack[Options]
) -> Claim:
    """Claim that `condition` is never False. One False refutes it, and a pass bounds their rate by `tolerance`. Exact.

    `condition` maps the array of all estimates, or the mapping of such arrays, to True or False for each replicate.
    """
    tolerance = fraction("tolerance", tolerance)
    if not callable(condition):
        raise UsageError("condition must be a function of all estimates, such as lambda x: x > 0.")

    def look(level: float, sample: Sample) -> Look:
        wrong = ~one_bool_each("always", sample, condition)
        rate = Measure("the rate of violations", proportion(sample, wrong, level), at_most=tolerance, per_tolerance=1)
        count = violations(sample, wrong, "the number of violations")
        return Look([rate], side_claims={"every replicate meets the condition": count}, bounds=2)

    def claim(most: float) -> str:
        return f"the condition fails in at most {most:g} of the replicates, and failed in none drawn"

    cost = Cost(_PLAN, tolerance, loosest=0.5, first_look=SMALL_FIRST_LOOK)
    return Claim(study, "always", claim, look, tolerance, options, cost, joint=True, reads_texts=True)
