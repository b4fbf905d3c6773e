"""Numbers and intervals as a reader wants them. In evidence, a missing or infinite number is None."""

import math
import re
from collections.abc import Mapping
from typing import Any

MINUS, INFINITY = "\N{MINUS SIGN}", "\N{INFINITY}"
_LONG_LABEL = 28
# pytest joins parameters with a hyphen, which is a sign only where no value ends before it.
_NUMBER = re.compile(r"((?:(?<![\w.)\]])-)?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
_BLOCK = re.compile(r"</(?:p|li|h3)>")
_CHARACTERS_A_LINE = 110


def number(value: float | None, digits: int = 3, trailing_zeros: bool = False) -> str:
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    if value == round(value) and abs(value) < 1e9:
        return f"{round(value):,}".replace("-", MINUS)
    text = f"{value:{'#' * trailing_zeros}.{digits}g}".removesuffix(".")
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e").replace("-", MINUS)


def digits_apart(width: float, size: float) -> int:
    """Enough significant digits to tell apart two numbers of this size that lie `width` apart."""
    if not (0 < width < math.inf and 0 < size < math.inf):
        return 4
    return min(max(3, math.ceil(math.log10(size) - math.log10(width)) + 2), 15)


def with_error(value: float, error: float | None) -> str:
    """To five digits, or as many more as show its standard error to two. In ASCII, for a terminal too."""
    return f"{value:.{max(digits_apart(error or 0, abs(value)), 5)}g}"


def _digits(measure: Mapping[str, Any]) -> int:
    """Enough for the ends of the interval, and those of the allowed range."""
    ranges = [(measure["lower"], measure["upper"]), (measure["at_least"], measure["at_most"])]
    finite = [(low, high) for low, high in ranges if low is not None and high is not None and high > low]
    return max((digits_apart(high - low, max(abs(low), abs(high))) for low, high in finite), default=3)


def interval(measure: Mapping[str, Any]) -> str:
    digits = _digits(measure)
    estimate, lower, upper = (
        number(measure[key], digits, trailing_zeros=True) for key in ("estimate", "lower", "upper")
    )
    if measure["lower"] is None and measure["upper"] is None:
        return f"{estimate}, no interval"
    if measure["lower"] == measure["upper"]:
        return estimate
    lower, upper = (
        MINUS + INFINITY if measure["lower"] is None else lower,
        INFINITY if measure["upper"] is None else upper,
    )
    return f"{estimate} [{lower}, {upper}]"


def allowed(measure: Mapping[str, Any]) -> str:
    low, high = (number(measure[key], max(_digits(measure), 4)) for key in ("at_least", "at_most"))
    if measure["at_least"] is None:
        return f"\N{LESS-THAN OR EQUAL TO} {high}"
    return f"\N{GREATER-THAN OR EQUAL TO} {low}" if measure["at_most"] is None else f"{low} to {high}"


def is_numeric(cell: object) -> bool:
    """Whether a table's cell is a number, perhaps with its error, and so must not break across lines."""
    return not isinstance(cell, str) or bool(re.fullmatch(r"[-+\d.,e%() ]+", cell))


def lifted(table: Mapping[str, Any]) -> int:
    """How many leading columns of labels become headings above their rows, since one is too long for a column."""
    columns = range(table.get("labels", 0))
    return max(
        (index + 1 for index in columns if any(len(row[index]) > _LONG_LABEL for row in table["rows"])), default=0
    )


def by_value(text: str) -> list[str | float]:
    """A key that sorts the numbers in texts as numbers: n=20 before n=100."""
    return [float(part) if index % 2 else part for index, part in enumerate(_NUMBER.split(text))]


def printed_lines(markup: str) -> int:
    """About how many lines these paragraphs, headings and items take on the cover."""
    blocks = [re.sub(r"<[^>]*>", "", block).strip() for block in _BLOCK.split(markup)]
    kept = sum(block.count("\n") for block in re.findall(r'<p class="lines">.*?</p>', markup, re.DOTALL))
    return kept + sum(math.ceil(len(block) / _CHARACTERS_A_LINE) for block in blocks)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
