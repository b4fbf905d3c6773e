"""Puts measures into plain words."""

import decimal
import math
import numbers
from collections.abc import Sequence

from esseen.intervals import E_PROCESS
from esseen.reports.formats import digits_apart
from esseen.stats.measure import Measure


def sized(size: float, name: str = "") -> str:
    return f"{name} = {size:g}" if name else f"size {size:g}"


def at_size(size: float | None, name: str = "") -> str:
    return "" if size is None else f" at {sized(size, name)}"


def in_unit(words: str, unit: str) -> str:
    """For words that end in a number."""
    return f"{words} {unit}" if unit else words


def measured_in(name: str, unit: str) -> str:
    return f"{name} in {unit}" if unit else name


def limits(at_least: float, at_most: float, digits: int = 6, unit: str = "") -> str:
    if math.isfinite(width := at_most - at_least) and width > 0:
        digits = max(digits, digits_apart(width, max(abs(at_least), abs(at_most))))
    low, high = (f"{limit:.{digits}g}{unit}" for limit in (at_least, at_most))
    if math.isinf(at_least):
        return f"at most {high}"
    return f"at least {low}" if math.isinf(at_most) else f"between {low} and {high}"


def limits_of_all(measures: Sequence[Measure], most: int = 3) -> str:
    """A claim from measures alone, for a check that cannot word its own at wider limits."""
    # Rounded outwards, since no more than these limits is proved.
    down, up = (decimal.Context(4, way).create_decimal for way in (decimal.ROUND_FLOOR, decimal.ROUND_CEILING))
    measures = [each for each in measures if not each.excludes_nothing]
    named = []
    for each in measures[:most]:
        at_least, at_most = each.limits
        named.append(f"{each.name} is {limits(float(down(f'{at_least:.12g}')), float(up(f'{at_most:.12g}')))}")
    more = len(measures) - len(named)
    others = "one more measure lies" if more == 1 else f"{more:,} more measures lie"
    return ", and ".join(named + ([f"{others} within widened limits too"] if more > 0 else []))


def percent_limits(at_least: float, at_most: float) -> str:
    """For a probability. A limit that every probability meets is left out."""
    if at_least <= 0 and at_most >= 1:
        return "between 0% and 100%"
    return limits(100 * at_least if at_least > 0 else -math.inf, 100 * at_most if at_most < 1 else math.inf, unit="%")


def with_freedom(df: object) -> str:
    """Follows the word for intervals that are built with Student's quantile."""
    if df is None:
        return ""
    return f" (df = {df:g})" if isinstance(df, numbers.Real) else " (with the given df)"


def percent(share: float, digits: int = 6) -> str:
    return f"{float(f'{100 * share:.{digits}g}'):,.15g}%"


_OPENINGS = {
    "pass": "Certified that",
    "fail": "Refuted that",
    "inconclusive": "Undecided whether",
    "broken": "Untested whether",
}


def headline(outcome: str, claim: str, difference: str = "") -> str:
    return f"{_OPENINGS[outcome]} {claim}{difference and f', though {difference}'}"


def difference(measures: Sequence[Measure]) -> str:
    """The first measure that is proved to differ from what was stated, within the tolerance as it may be."""
    for measure in measures:
        (low, high), interval = measure.stated, measure.interval
        if interval.lower > high or interval.upper < low:
            side, stated = ("above", high) if interval.lower > high else ("below", low)
            digits = digits_apart(abs(interval.estimate - stated), abs(interval.estimate))
            return f"{measure.name}, about {interval.estimate:.{digits}g}, is proved to be {side} {stated:.10g}"
    return ""


def measured(measures: Sequence[Measure], drawn: str) -> str:
    """The measure that settled the claim, which comes first. `drawn` is such as "1,024 replicates"."""
    measure = measures[0]
    interval = measure.interval
    if measure.told:
        pvalue = f" (p = {interval.estimate:.1g} over all looks)" if interval.method == E_PROCESS else ""
        return f"in {drawn}, {measure.told}{pvalue}"
    digits = digits_apart(interval.upper - interval.lower, abs(interval.estimate))
    # An end that only just clears a limit must not read as equal to it.
    pairs = [(end, limit) for end in (interval.lower, interval.upper) for limit in (measure.at_least, measure.at_most)]
    while digits < 10 and any(end != limit and f"{end:.{digits}g}" == f"{limit:.{digits}g}" for end, limit in pairs):
        digits += 1
    span = "with no interval" if interval.withheld else f"in [{interval.lower:.{digits}g}, {interval.upper:.{digits}g}]"
    among = f" (the deciding one of {len(measures)} measures)" if len(measures) > 1 else ""
    must = "" if measure.excludes_nothing else f", and must be {limits(*measure.limits, max(digits, 4))}"
    return f"{measure.name}{among} is {interval.estimate:.{digits}g}, {span}{must}, from {drawn}"


def expected(count: float) -> str:
    return f"{count:,.0f} are expected" if count > 20 else f"{count:.2g} are expected"


def rarest_seen(probability: float) -> str:
    """The end of a verdict that an unseen event could overturn."""
    return f", which would have shown any event of probability {rounded_up(probability):g} or more"


def outlook(needed: str, certified: float | None) -> str:
    """The end of an inconclusive finding's sentence."""
    certifies = "no tolerance" if certified is None else f"tolerance={certified:g}"
    decides = f"about {needed} would decide it, or more if the true value is near a limit"
    return f", which certify {certifies}; {decides if needed else 'more may not decide it'}"


def duration(seconds: float) -> str:
    for unit, length in [("days", 86400), ("hours", 3600), ("minutes", 60)]:
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def rounded_up(number: float, digits: int = 2) -> float:
    if not number:
        return 0.0
    unit = 10.0 ** (math.floor(math.log10(abs(number))) - digits + 1)
    return float(f"{math.ceil(number / unit) * unit:.{digits + 1}g}")
