"""Does the subject break no more often than stated?"""

from typing import Unpack

from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.stats.measure import Look
from esseen.studies.sample import Sample
from esseen.studies.screens import screening
from esseen.studies.study import Study


@check()
def failure_rate(study: Study, **options: Unpack[Options]) -> Claim:
    """Claim that at most the study's `failure_rate` of replicates give NaN or inf or raise. Exact.

    Every other check on the study holds it to that rate as well. Here exceeding it is a refutation, not a break.
    """
    stated = study.failure_rate
    if not stated:
        raise UsageError("failure_rate judges the rate that the study states. Give the study failure_rate=.")

    def look(level: float, sample: Sample) -> Look:
        remark = f"{screening.breakage(study, sample)}." if sample.failed else ""
        return Look([screening.failure_measure(sample, stated, level)], remark=remark, bounds=2)

    claim = f"at most {stated:g} of the replicates fail"
    return Claim(study, "failure_rate", claim, look, 0.0, options, joint=True, counts_failures=True)
