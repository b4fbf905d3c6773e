"""What the claims of a run cost in time, and the fixed effort that fits a budget."""

import math
from collections.abc import Sequence
from typing import TypedDict


class Draws(TypedDict):
    """`seconds` is for one replicate. They are drawn in whole blocks, and at least `fewest` are."""

    seconds: float
    block: int
    fewest: int


class PlannedClaim(TypedDict):
    """A claim that was timed, and not judged.

    Attributes:
        draws: By study and size, and by claim unless the study has `reuse`. Claims that share a key share replicates.
        arithmetic: The check's own seconds for each replicate.
        usual: The replicates that it takes if it is true, or None if that depends on the subject.
        most: Where it ends at the latest.
        least: The smallest fixed effort that certifies anything, or None if the run's effort does not apply to it.
    """

    claim: str
    draws: dict[str, Draws]
    arithmetic: float
    usual: int | None
    most: int
    least: int | None


UNKNOWN_REPLICATES = 2**14
"""What is assumed of a claim whose cost depends on the subject, where no fixed effort bounds it."""


def replicates_of(claim: PlannedClaim, effort: int | None) -> int:
    limit = effort if claim["least"] is not None else None
    return min(claim["usual"] or limit or UNKNOWN_REPLICATES, limit or claim["most"], claim["most"])


def seconds_of(claims: Sequence[PlannedClaim], effort: int | None) -> float:
    drawing: dict[str, float] = {}
    for claim in claims:
        for key, draws in claim["draws"].items():
            drawn = math.ceil(max(replicates_of(claim, effort), draws["fewest"]) / draws["block"]) * draws["block"]
            drawing[key] = max(drawing.get(key, 0.0), drawn * draws["seconds"])
    return sum(drawing.values()) + sum(claim["arithmetic"] * replicates_of(claim, effort) for claim in claims)


def least_effort(claims: Sequence[PlannedClaim]) -> int:
    return max((claim["least"] or 2 for claim in claims), default=2)


def effort_that_fits(claims: Sequence[PlannedClaim], seconds: float) -> int | None:
    """The largest of two digits, if there is one that is enough for every claim."""
    efforts = (digits * 10**power for power in range(7, -1, -1) for digits in range(99, 9, -1))
    effort = next((each for each in efforts if seconds_of(claims, each) <= seconds), 0)
    return effort if effort >= least_effort(claims) else None
