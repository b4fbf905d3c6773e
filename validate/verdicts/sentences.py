"""Puts measures into plain words."""

import math
from collections.abc import Sequence

from esseen.studies.sample import Size
from esseen.verdicts.measure import Measure, Verdict


def at_size(size: Size) -> str:
    return "" if size is None else f" at size {size:g}"


def value(stated: object) -> str:
    """A stated value inside a claim."""
    if isinstance(stated, int | float):
        return f"{stated:.6g}"
    return "the stated value"


def limits(at_least: float, at_most: float, digits: int = 6) -> str:
    if math.isinf(at_least):
        return f"at most {at_most:.{digits}g}"
    if math.isinf(at_most):
        return f"at least {at_least:.{digits}g}"
    return f"between {at_least:.{digits}g} and {at_most:.{digits}g}"


def measured(claim: str, measures: Sequence[Measure], count: int, replicates: int) -> str:
    """The claim and the measure that settled it, which comes first of `count` in all."""
    measure = measures[0]
    interval, digits = measure.interval, _digits(measure)
    span = "with no interval" if interval.withheld else f"in [{interval.lower:.{digits}g}, {interval.upper:.{digits}g}]"
    among = f" (the deciding one of {count} measures)" if count > 1 else ""
    return (
        f"Claimed that {claim}; {measure.name}{among} is {interval.estimate:.{digits}g}, {span}, and must be "
        f"{limits(measure.at_least, measure.at_most, max(digits, 4))}: {_CONCLUSIONS[measure.verdict]} "
        f"{replicates:,} replicates"
    )


_CONCLUSIONS: dict[Verdict, str] = {"pass": "certified by", "fail": "refuted by", "inconclusive": "undecided after"}


def outlook(needed: int | None, certified: float | None) -> str:
    """The end of an inconclusive finding's sentence."""
    certifies = "no tolerance" if certified is None else f"tolerance={certified:g}"
    decides = "more may not decide it" if needed is None else f"about {needed:,} would decide it"
    return f", which certify {certifies}; {decides}"


def duration(seconds: float) -> str:
    for unit, length in [("days", 86400), ("hours", 3600), ("minutes", 60)]:
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def rounded_up(number: float, digits: int = 2) -> float:
    if number <= 0:
        return 0.0
    unit = 10.0 ** (math.floor(math.log10(number)) - digits + 1)
    return float(f"{math.ceil(number / unit) * unit:.{digits + 1}g}")


def _digits(measure: Measure) -> int:
    """Enough significant digits to tell the ends of the interval apart."""
    interval = measure.interval
    width, size = interval.upper - interval.lower, abs(interval.estimate)
    if not (0 < width < math.inf and 0 < size < math.inf):
        return 4
    return min(max(3, math.ceil(math.log10(size) - math.log10(width)) + 2), 15)
