"""How a search shares its replicates among its points, and what its points prove of the whole range."""

import math
from dataclasses import dataclass

from scipy import special

from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import effort_of
from esseen.checks.searching.probing import LEVEL
from esseen.errors import UsageError
from esseen.stats.budget import UNKNOWN_REPLICATES
from esseen.stats.sentences import rounded_up

SUSPECTS = 3
"""The points that are judged in full, unless one is refuted first."""
MOST_JUDGED = 16
"""With those that stand in for a point at which the law is at fault, and the simplest failing one."""
NARROWING = 4
"""Each round keeps one in so many points, and gives each so many times the replicates."""
# With these, a pass at the default alpha speaks of 95% of the range.
_POINTS = 336
_FEWEST_POINTS = 8
_FEWEST_A_POINT = 16


@dataclass(frozen=True)
class Effort:
    """The plan of one search.

    Attributes:
        points: The independent points of the first round.
        first: The replicates for each of them.
        judging: The fixed effort for each judged point, if the search has a budget.
        total: The replicates that the search takes if its claim is true.
        budget: The user's, for the whole search.
    """

    points: int
    first: int
    judging: int | None
    total: int
    budget: int | None

    @property
    def for_rounds(self) -> float:
        """The most replicates that all probes may take before any point is judged."""
        return self.budget / 2 if self.budget else math.inf


def effort_for(claim: Claim, alpha: float) -> Effort:
    """The effort of a search, from its claim at some point. A budget goes half to the rounds, and half to judging."""
    block = max(1 if study.kind.has_free_block else study.kind.stride for study, _ in claim.targets)
    budget = effort_of(claim.options, claim.study.run)
    usual = _rounds(_POINTS) * _POINTS * claim.cost.first_probe
    if budget is None:
        first = max(claim.cost.first_probe, block)
        judged = claim.cost.usual(alpha_a_point(alpha)) or UNKNOWN_REPLICATES
        return Effort(_POINTS, first, None, math.ceil(_rounds(_POINTS) * _POINTS * first + SUSPECTS * judged), None)
    least = least_budget(claim, alpha)
    if budget < least:
        raise UsageError(
            f"A budget of {budget:,} replicates is too small for this check to search. Give it {least:,} or more."
        )
    # The points and the replicates of each shrink or grow alike.
    first = max(math.ceil(claim.cost.first_probe * math.sqrt(budget / 2 / usual)), _FEWEST_A_POINT, block)
    affordable = budget / 2 / first
    points = max(int(affordable / _rounds(affordable / 2)), _FEWEST_POINTS)
    return Effort(points, first, budget // (2 * SUSPECTS), budget, budget)


def least_budget(claim: Claim, alpha: float) -> int:
    for_judging = SUSPECTS * claim.cost.least_effort(alpha_a_point(alpha))
    return int(rounded_up(2 * max(for_judging, _FEWEST_POINTS * _FEWEST_A_POINT)))


def _rounds(points: float) -> int:
    """How many rounds it takes to narrow so many points down to the suspects."""
    return max(math.ceil(math.log(max(points, 1) / SUSPECTS, NARROWING)), 1)


def alpha_a_point(alpha: float) -> float:
    """The error rate for each judged point. They share half of alpha, and the statement on the range has the rest."""
    return alpha / 2 / MOST_JUDGED


def share_left_open(points: int, unlimited: int, alpha: float) -> float:
    """The share q of the range on which the largest limit of the probes may not hold (Wilks 1941).

    Suppose that the claim is false at a tolerance t on a share q of the range. Each of K independent points then gives
    a limit beyond t with probability at least q (1 - LEVEL). So if r points gave no limit, all others stay within t
    with at most the probability of r or fewer such successes in K. That also holds for one point from each of K equal
    strata (Hoeffding 1956). Since r is not known beforehand, it gets the part 1 / ((r + 1)(r + 2)) of half of alpha.
    """
    if unlimited >= points:
        return 1.0
    miss = alpha / 2 / ((unlimited + 1) * (unlimited + 2))
    return min(float(special.betainccinv(unlimited + 1, points - unlimited, miss)) / (1 - LEVEL), 1.0)
