"""Does a sampler have the stated law?"""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from esseen import intervals
from esseen.arguments import Floats, fraction
from esseen.checks._distances import gap_figure, gaps_between, gaps_to_law
from esseen.checks._shared import distance_measure
from esseen.checks.judging.finding import Finding
from esseen.checks.judging.judge import judge
from esseen.checks.judging.options import LARGE_CAP, Options
from esseen.errors import UsageError
from esseen.stats.measure import Look
from esseen.stats.planning import usually
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_NOT_A_STEP_FUNCTION = (
    "The law matches at every value drawn, and differs only just left of them. A discrete law's CDF must stay flat "
    "up to each atom: give the scipy law itself, which has a pmf."
)


def distribution(study: Study, law: Any, *, tolerance: float = 0.005, **options: Unpack[Options]) -> Finding:
    """Claim that the Kolmogorov distance from the estimate's law to `law` is at most `tolerance`. Exact for any law.

    `law` is a frozen scipy.stats law, a CDF that takes an array, or another study. For a vector estimate the claim is
    about each marginal, and `law` may be a list with one for each.
    """
    tolerance = fraction("tolerance", tolerance)

    def to_law(level: float, sample: Sample) -> Look:
        if isinstance(law, list | tuple) and len(law) != sample.dimension:
            raise UsageError(f"law lists {len(law)} laws for {sample.dimension} components. Give one for each.")
        marginal = law[sample.component or 0] if isinstance(law, list | tuple) else law
        points, gaps, left_gaps = gaps_to_law(sample.estimate, marginal)
        margin = intervals.dkw_margin(sample.replicates, level, sample.failed)
        look = _look(points, np.where(np.abs(left_gaps) > np.abs(gaps), left_gaps, gaps), margin, tolerance)
        only_between = np.abs(gaps).max() <= margin and look.measures[0].verdict == "fail"
        return replace(look, remark=_NOT_A_STEP_FUNCTION) if only_between else look

    def to_study(level: float, *samples: Sample) -> Look:
        margins = [intervals.dkw_margin(sample.replicates, level / 2, sample.failed) for sample in samples]
        look = _look(*gaps_between(*(sample.estimate for sample in samples)), sum(margins), tolerance)
        # Once one side is this much the larger, the other is finished results, and they alone set the precision.
        if min(margins) < max(margins) / 8:
            return replace(look, advice="The finished results are too few for this tolerance.", hopeless=True)
        return look

    near = f"the CDF is everywhere within {tolerance:g} of that of"
    if isinstance(law, Study):
        claim, usual = f"{near} {law.name}", usually("distribution", tolerance / 2)
        return judge(
            study,
            "distribution",
            claim,
            to_study,
            tolerance=tolerance,
            against=law,
            cap=LARGE_CAP,
            usual=usual,
            **options,
        )
    claim, usual = f"{near} {_name_of(law)}", usually("distribution", tolerance)
    return judge(study, "distribution", claim, to_law, tolerance=tolerance, usual=usual, **options)


def _look(points: Floats, gaps: Floats, margin: float, tolerance: float) -> Look:
    measure = distance_measure(intervals.dkw(float(np.abs(gaps).max()), margin), tolerance)
    return Look([measure], lambda: gap_figure(points, gaps, margin, tolerance, "estimate"))


def _name_of(law: Any) -> str:
    if not hasattr(law, "dist"):
        return "the stated law"
    arguments = [*map(_short, law.args), *(f"{name}={_short(value)}" for name, value in law.kwds.items())]
    return f"{law.dist.name}({', '.join(arguments)})"


def _short(value: Any) -> str:
    return f"{value:.6g}" if np.ndim(value) == 0 else "..."
