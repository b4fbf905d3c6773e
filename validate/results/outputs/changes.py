"""The table of old beside new figures, as text for the terminal and for Markdown."""

from typing import NamedTuple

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
    return [
        Row(
            row["study"],
            _number(row["size"]),
            row["figure"],
            _number(row["old"]),
            _number(row["new"]),
            row["outcome"] + " (not written)" * (row["outcome"] in ("accepted", "dropped") and not baseline["pinned"]),
        )
        for row in sorted(shown, key=lambda row: _ORDER.index(row["outcome"]))
    ]


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
