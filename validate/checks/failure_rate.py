"""Does the subject break no more often than stated?"""

from typing import Unpack

from esseen.checks.judging.claim import Claim, require_study
from esseen.checks.judging.finding import Finding
from esseen.checks.judging.judge import decide
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.stats.measure import Look
from esseen.studies.sample import Sample
from esseen.studies.screens import screening
from esseen.studies.study import Study


def failure_rate(study: Study, **options: Unpack[Options]) -> Finding:
    """Claim that at most the study's `failure_rate` of replicates give NaN or inf or raise. Exact.

    Every other check on the study holds it to that rate as well. Here exceeding it is a refutation, not a break.
    """
    require_study(study, "failure_rate")
    if not (stated := study.failure_rate):
        raise UsageError("failure_rate judges the rate that the study states. Give the study failure_rate=.")

    def look(level: float, sample: Sample) -> Look:
        remark = f"{screening.breakage(study, sample)}." if sample.failed else ""
        return Look([screening.failure_measure(sample, stated, level)], remark=remark, bounds=2)

    claim = f"at most {stated:g} of the replicates fail"
    return decide(Claim(study, "failure_rate", claim, look, 0.0, options, joint=True, counts_failures=True))
