"""Do confidence intervals cover as often as they say?"""

from typing import Unpack

import numpy as np
from scipy import special

from esseen.arguments import Floats, fraction, number
from esseen.checks._shared import around, near_nominal, positive_value, proportion
from esseen.errors import UsageError
from esseen.studies.sample import PerSize, Sample
from esseen.studies.study import Study
from esseen.verdicts import sentences
from esseen.verdicts.finding import Finding
from esseen.verdicts.judging import judge
from esseen.verdicts.measure import Figure, Look
from esseen.verdicts.options import Options
from esseen.verdicts.planning import usually

_SHOWN = 100


def coverage(
    study: Study,
    level: float = 0.95,
    *,
    tolerance: float = 0.25,
    conservative: bool = False,
    df: PerSize | None = None,
    **options: Unpack[Options],
) -> Finding:
    """Claim that the intervals miss the truth at the rate 1 - level, within a fraction `tolerance` of it. Exact.

    The intervals are the subject's `lower` and `upper` (one of them for a one-sided interval), or else estimate
    +/- q se, with q from the normal law or from Student's with `df` degrees of freedom.

    Args:
        conservative: Missing less often than nominal is allowed.
    """
    nominal, tolerance = 1 - fraction("level", level), number("tolerance", tolerance, above=0)

    def limits(sample: Sample) -> tuple[Floats, Floats]:
        if "lower" in sample or "upper" in sample:
            lower, upper = np.broadcast_arrays(sample.fields.get("lower", -np.inf), sample.fields.get("upper", np.inf))
            return lower, upper
        if "se" not in sample:
            raise UsageError(
                "coverage needs intervals. Return a mapping with 'lower' and 'upper', or 'estimate' and 'se'."
            )
        q = special.ndtri(nominal / 2) if df is None else special.stdtrit(positive_value(sample, "df", df), nominal / 2)
        return sample.estimate + q * sample["se"], sample.estimate - q * sample["se"]

    def look(look_level: float, sample: Sample) -> Look:
        (lower, upper), truth = limits(sample), float(sample.truth)
        misses = proportion(sample, (lower > truth) | (upper < truth), look_level)
        width = float((upper - lower).mean())

        def figure() -> Figure:
            with np.errstate(all="ignore"):
                # One-sided intervals have no width, and are ranked by how far they clear the truth.
                reach = np.maximum(lower - truth, truth - upper) / np.where(
                    np.isfinite(upper - lower), upper - lower, 1
                )
            shown = np.argsort(reach)[np.linspace(0, len(reach) - 1, min(_SHOWN, len(reach))).astype(int)]
            return Figure("intervals", {"lower": lower[shown], "upper": upper[shown]}, {"truth": truth})

        return Look(
            [near_nominal("the miss rate", misses, nominal, tolerance, conservative)],
            figure,
            remark=f"Of the intervals drawn, {1 - misses.estimate:.2%} cover. Their mean width is {width:.4g}.",
        )

    fewest, most = around(nominal, tolerance, conservative)
    claim = f"the intervals cover the truth {sentences.percent_limits(1 - most, 1 - fewest)} of the time"
    usual = usually("coverage", tolerance, level)
    return judge(study, "coverage", claim, look, tolerance=tolerance, usual=usual, **options)
