"""Reads evidence of any release into today's shape."""

import json
from dataclasses import dataclass
from typing import Any

FigureData = dict[str, Any]
"""A `kind`, `columns` and `values`."""


@dataclass
class Evidence:
    """All that a report shows: the text of the summary, each figure by its claim's index, and plots by `plot_key`."""

    summary: str
    figures: dict[int, FigureData]
    plots: dict[str, FigureData]


def summary_of(evidence: Evidence) -> dict[str, Any]:
    """With what earlier releases did not store left empty."""
    front = {"title": "", "author": "", "signoff": [], "scope": "", "suites": {}, "modules": {}, "tests": {}}
    later = {"front": front, "places": {}, "theorems": [], "sections": [], "tests": {}}
    summary: dict[str, Any] = later | json.loads(evidence.summary)
    for claim in summary["claims"]:
        claim.setdefault("headline", claim["title"])
        claim.setdefault("known", "")
        claim.setdefault("accuracy", [])
        claim.setdefault("phrases", {})
    return summary


def plot_key(section: int, number: int) -> str:
    return f"{section}-{number}"
