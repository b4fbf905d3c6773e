"""Lets a claim judge the draws of runs or of stored chains, in place of single replicates."""

import math
from dataclasses import replace

from esseen.checks.judging.claim import Claim
from esseen.stats.measure import Look
from esseen.stats.planning import Cost, Plan
from esseen.stats.stopping import SMALL_FIRST_LOOK
from esseen.studies.sample import Sample

_CAP = 2**16
_FIRST_PROBE = 64
BETTING = Plan(lambda reach: -math.log(reach.level / 2) / reach.replicates, first_probe=_FIRST_PROBE)
"""For a share of the draws. However little it varies from run to run, an exact limit nears it only as 1 / runs."""


def about_draws(claim: Claim, share: float | None = None) -> Claim:
    """The claim, which for a study of runs is about one draw of a run. `share` is a tolerance on a share."""
    kind = claim.study.kind
    if not kind.gives_runs:
        return claim
    obstacle = kind.chains.obstacle if kind.chains else ""

    def look(level: float, sample: Sample) -> Look:
        return Look([], obstacle=obstacle, hopeless=True) if obstacle else claim.look(level, sample)

    plan = BETTING if share and not kind.chains else None
    cost = Cost(plan, share, loosest=claim.cost.loosest, first_look=SMALL_FIRST_LOOK, cap=_CAP)
    return replace(claim, look=look, cost=cost, reads_runs=True, allowances=None, glance=None)
