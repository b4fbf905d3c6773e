"""Lets the error of a simulated truth enter every interval of a claim, whatever the check.

Half of a look's level bounds the truth, by its standard error and the normal law. The check then looks with the other
half at truths across that range, and each interval is the least one that holds all of those.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from esseen.checks.judging.claim import Claim
from esseen.errors import UsageError
from esseen.intervals import Blind, Interval
from esseen.stats.measure import Look, Measure, at_tolerance
from esseen.studies.sample import Sample

# A measure such as a coverage need not be at its worst at an end of the range.
_PLACES = [place for place in np.linspace(-1, 1, 9) if place]
_CAUSE = "The truth is too uncertain to decide this claim. Simulate it more precisely, or give a wider tolerance."


def allowing_for_the_truth(claim: Claim) -> Claim:
    """The claim, with `truth_se` in its intervals if one of its studies has that."""
    if all(study.truth_se is None for study in (claim.study, claim.against) if study):
        return claim

    def look(level: float, *samples: Sample) -> Look:
        found = claim.look(level / 2, *samples)
        if all(sample.stated_truth is None for sample in samples):
            return found
        reach = -float(special.ndtri(level / 2 / max(found.bounds, 2)))
        others = [
            claim.look(level / 2, *(replace(each, truth_shift=place * reach) for each in samples)) for place in _PLACES
        ]
        if all(_intervals(other) == _intervals(found) for other in others):
            return found
        if len({(each.nominal_truth.tobytes(), each.truth_se.tobytes()) for each in samples}) > 1:
            raise UsageError(
                "With truth_se=, all that one claim compares must have the same truth and truth_se. Judge each size or "
                "study by itself."
            )
        return _joined(found, others, float(samples[0].truth_se.max()))

    return replace(claim, look=look, glance=None)


def _intervals(look: Look) -> str:
    """As a text, in which NaN equals itself."""
    return repr([each.interval for each in [*look.measures, *look.side_claims.values()]])


def _joined(found: Look, others: Sequence[Look], se: float) -> Look:
    def joined(measure: Measure, twins: Sequence[Measure | None]) -> Measure:
        unknown = replace(measure.interval, lower=-math.inf, upper=math.inf, withheld=_CAUSE, needs=math.inf)
        intervals = [measure.interval, *(twin.interval if twin else unknown for twin in twins)]
        hull = replace(measure, interval=_hull(intervals))
        return hull if hull.verdict == "fail" else replace(hull, told="")

    by_name = [{each.name: each for each in other.measures} for other in others]
    allowance = f"allowing for a standard error of {se:.3g} in the truth"
    return replace(
        found,
        measures=[joined(each, [named.get(each.name) for named in by_name]) for each in found.measures],
        side_claims={
            words: joined(side, [other.side_claims.get(words) for other in others])
            for words, side in found.side_claims.items()
        },
        detail=lambda most: ", ".join(filter(None, [at_tolerance(found.detail, most), allowance])),
        premature=all(each.premature for each in [found, *others]),
        obstacle=next((each.obstacle for each in [found, *others] if each.obstacle), ""),
        bounds=max(found.bounds, 2),
    )


def _hull(intervals: Sequence[Interval]) -> Interval:
    """The first interval, grown to hold all the others."""
    estimates, lowers, uppers = np.array([(each.estimate, each.lower, each.upper) for each in intervals]).T.tolist()
    withheld = next((each for each in intervals if each.withheld), intervals[0])
    blind = Blind((min(estimates), max(estimates)), (min(uppers), max(lowers)), _CAUSE)
    return replace(withheld, estimate=estimates[0], lower=min(lowers), upper=max(uppers), rough=None, blind=blind)
