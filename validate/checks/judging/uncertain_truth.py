"""Lets the error of a simulated truth enter every interval of a claim, whatever the check.

Half of a look's level bounds the truth, by its standard error and the normal law. The check then looks with the other
half at truths across that range, and each interval is the least one that holds all of those. A bias is at its worst at
the ends of the range. Other measures may turn within it, so the truths tried must lie close beside the spread of the
estimates, and each interval also grows by as much as it changes from one of them to the next.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from esseen.arguments import Floats
from esseen.checks.judging.claim import Claim
from esseen.errors import UsageError
from esseen.intervals import Blind, Interval
from esseen.stats.measure import Look, Measure, at_tolerance
from esseen.studies.sample import Sample, TruthShift

_STEPS_A_SIDE = 8
# Of the quartile range of the estimates, the most that may lie between two truths that are tried.
_WIDEST_STEP = 0.25
_CAUSE = "The truth is too uncertain to decide this claim. Simulate it more precisely, or give a wider tolerance."
_TOO_ROUGH = "the truth is too uncertain beside the spread of the estimates. Simulate it more precisely"


def allowing_for_the_truth(claim: Claim) -> Claim:
    """The claim, with `truth_se` in its intervals if one of its studies has that."""
    if all(study.truth_se is None for study in (claim.study, claim.against) if study):
        return claim
    steps = 1 if claim.is_monotone_in_truth else _STEPS_A_SIDE

    def look(level: float, *samples: Sample) -> Look:
        def at(shift: TruthShift) -> Look:
            return claim.look(level / 2, *(replace(each, truth_shift=shift) for each in samples))

        none = TruthShift(0.0)
        found = at(none)
        se = max(float(each.truth_se.max()) for each in samples)
        if not (none.is_read and se):
            return found
        if len({(each.nominal_truth.tobytes(), each.truth_se.tobytes()) for each in samples}) > 1:
            raise UsageError(
                "With truth_se=, all that one claim compares must have the same truth and truth_se. Judge each size or "
                "study by itself."
            )
        step = -float(special.ndtri(level / 2 / max(found.bounds, 2))) / steps
        if steps > 1 and step * se > _WIDEST_STEP * min(map(_spread, samples)):
            return Look([], obstacle=_TOO_ROUGH, hopeless=True)
        return _joined([at(TruthShift(step * place)) if place else found for place in range(-steps, steps + 1)], se)

    return replace(claim, look=look, glance=None)


def _spread(sample: Sample) -> float:
    """The least quartile range of its estimates, or else of the finite ends of its intervals."""
    ends = (sample[key] for key in ("estimate", "lower", "upper") if key in sample and np.isfinite(sample[key]).all())
    return float(np.ptp(np.quantile(next(ends, np.zeros(1)), [0.25, 0.75], axis=0), axis=0).min())


def _joined(looks: Sequence[Look], se: float) -> Look:
    """The look at the stated truth, which is the middle one, with intervals that hold at all truths."""
    found = looks[len(looks) // 2]

    def joined(measure: Measure, twins: Sequence[Measure | None]) -> Measure:
        unknown = replace(measure.interval, lower=-math.inf, upper=math.inf, withheld=_CAUSE, needs=math.inf)
        hull = replace(measure, interval=_hull([twin.interval if twin else unknown for twin in twins]))
        return hull if hull.verdict == "fail" else replace(hull, told="")

    by_name = [{each.name: each for each in look.measures} for look in looks]
    allowance = f"allowing for a standard error of {se:.3g} in the truth"
    return replace(
        found,
        measures=[joined(each, [named.get(each.name) for named in by_name]) for each in found.measures],
        side_claims={
            words: joined(side, [look.side_claims.get(words) for look in looks])
            for words, side in found.side_claims.items()
        },
        detail=lambda most: ", ".join(filter(None, [at_tolerance(found.detail, most), allowance])),
        premature=all(look.premature for look in looks),
        bounds=max(found.bounds, 2),
    )


@np.errstate(invalid="ignore")
def _hull(intervals: Sequence[Interval]) -> Interval:
    """The middle interval, grown to hold all the others."""
    middle = intervals[len(intervals) // 2]
    estimates, lowers, uppers = np.array([(each.estimate, each.lower, each.upper) for each in intervals]).T
    below, above = _lowest(estimates), -_lowest(-estimates)
    surely = float(uppers.min() + below - estimates.min()), float(lowers.max() + above - estimates.max())
    return replace(
        next((each for each in intervals if each.withheld), middle),
        estimate=middle.estimate,
        lower=max(min(_lowest(lowers), below), middle.possible[0]),
        upper=min(max(-_lowest(-uppers), above), middle.possible[1]),
        rough=None,
        blind=Blind((below, above), surely, _CAUSE),
    )


@np.errstate(invalid="ignore")
def _lowest(values: Floats) -> float:
    """The least that a measure may be between the truths tried. Three values are those of a monotone one."""
    place = int(values.argmin())
    changes = np.abs(np.diff(values[max(place - 2, 0) : place + 3]))
    return float(values[place] - (np.nan_to_num(changes, nan=0.0, posinf=math.inf).max() if len(values) > 3 else 0))
