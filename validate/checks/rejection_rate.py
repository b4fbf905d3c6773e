"""Does a hypothesis test have its stated size, or its stated power?"""

from typing import Unpack

from esseen.arguments import fraction, number
from esseen.checks._shared import around, near_nominal, proportion, pvalues_of, strictly
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.stats import sentences
from esseen.stats.coverage import at_most
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import PROBABILITY, Cost, Plan
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_SIZE_PLAN = Plan(lambda reach: reach.relative(reach.p or 0.05))


@check(_SIZE_PLAN)
def rejection_rate(
    study: Study,
    level: float = 0.05,
    *,
    power: float | None = None,
    tolerance: float | None = None,
    conservative: bool = False,
    strict: bool = False,
    **options: Unpack[Options],
) -> Claim:
    """Claim how often the subject's p-value is at most `level`. Exact.

    Without `power` the claim is the size: the rate is `level`, within a fraction `tolerance` (0.25) of it, or not above
    that if `conservative`. With `power` it is that the rate is at least `power` - `tolerance` (0.02).
    With `strict`, a rate that is proved to need the tolerance refutes the claim.
    """
    nominal = fraction("level", level)
    slack = (0.25 if power is None else 0.02) if tolerance is None else number("tolerance", tolerance, above=0)

    def look(look_level: float, sample: Sample) -> Look:
        rejected = at_most(pvalues_of(sample, "rejection_rate"), nominal, sample.rounding)
        rejections = proportion(sample, rejected, look_level)
        if power is None:
            return Look([near_nominal("the rejection rate", rejections, nominal, slack, conservative)], bounds=2)
        return Look(
            [Measure("the rejection rate", rejections, at_least=power - slack, stated=(power, 1), per_tolerance=1)],
            bounds=2,
        )

    def claim(allowed: float) -> str:
        if power is not None:
            return f"the test at level {nominal:g} has power at least {max(power - allowed, 0):.6g}"
        rates = sentences.percent_limits(*around(nominal, allowed, conservative))
        return f"the test at level {nominal:g} rejects {rates} of the time"

    if power is None:
        rate = f"{'at most ' if conservative else ''}{sentences.percent(nominal)}"
        exactly = f"the test at level {nominal:g} rejects {rate} of the time"
        cost = Cost(_SIZE_PLAN, slack, nominal, loosest=0.5 / nominal)
    else:
        exactly = claim(0)
        cost = Cost(PROBABILITY, slack, fraction("power", power), loosest=power)
    return Claim(study, "rejection_rate", claim, strictly(look, strict, exactly), slack, options, cost)
