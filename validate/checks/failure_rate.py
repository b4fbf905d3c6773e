"""Does the subject break no more often than stated?"""

from typing import Unpack

from esseen.errors import UsageError
from esseen.studies.sample import Sample
from esseen.studies.study import Study
from esseen.verdicts import screening
from esseen.verdicts.finding import Finding
from esseen.verdicts.judging import judge, require_study
from esseen.verdicts.measure import Look
from esseen.verdicts.options import Options


def failure_rate(study: Study, **options: Unpack[Options]) -> Finding:
    """Claim that at most the study's `failure_rate` of replicates give NaN or inf or raise. Exact.

    Every other check on the study holds it to that rate as well. Here exceeding it is a refutation, not a break.
    """
    require_study(study, "failure_rate")
    if (stated := study.failure_rate) is None:
        raise UsageError("failure_rate judges the rate that the study states. Give the study failure_rate=.")

    def look(level: float, sample: Sample) -> Look:
        remark = f"{screening.breakage(study, sample)}." if sample.failed else ""
        return Look([screening.failure_measure(sample, stated, level)], remark=remark)

    claim = f"at most {stated:g} of the replicates fail"
    return judge(study, "failure_rate", claim, look, tolerance=0.0, joint=True, counts_failures=True, **options)
