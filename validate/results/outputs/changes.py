"""The table of old beside new figures, as text for the terminal and for Markdown."""

from typing import NamedTuple

from esseen.baselines.pins import MOST_DIGITS
from esseen.results.records import Summary

_ORDER = ("fail", "inconclusive", "accepted", "dropped", "pass")


class Row(NamedTuple):
    study: str
    size: str
    figure: str
    old: str
    new: str
    outcome: str


def table(summary: Summary, with_passes: bool) -> list[Row]:
    """What needs a look comes first. The outcome is that of the study at that size, not of the one figure."""
    baseline = summary["baseline"]
    shown = [row for row in baseline["figures"] if with_passes or row["outcome"] != "pass"]
    rows = []
    for row in sorted(shown, key=lambda row: _ORDER.index(row["outcome"])):
        outcome = row["outcome"]
        if outcome in ("accepted", "dropped") and not baseline["pinned"]:
            outcome += " (not written)"
        size = _number(row["size"], digits=6)
        rows.append(Row(row["study"], size, row["figure"], _number(row["old"]), _number(row["new"]), outcome))
    return rows


def _number(value: float | None, digits: int = MOST_DIGITS) -> str:
    """A figure was rounded to suit its study when it was taken, and is shown with all the digits that it kept."""
    if value is None:
        return ""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.{digits}g}"
