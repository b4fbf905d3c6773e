"""Times the subjects of a claim briefly, for `esseen plan`."""

import time
from dataclasses import replace

from esseen.checks.judging import policy
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import follows_the_run
from esseen.checks.judging.progress import PILOT_CALLS
from esseen.checks.judging.state import State
from esseen.checks.judging.step import advance
from esseen.stats.budget import Draws, PlannedClaim
from esseen.stats.stopping import doublings

_SECONDS = 0.3
_MOST_REPLICATES = 2**16
# A check's own seconds for each replicate and component; and those of comparing two samples.
_ARITHMETIC = 2e-7
_PAIRED_ARITHMETIC = 1e-6


def planned(claim: Claim, name: str) -> tuple[PlannedClaim, float]:
    """What a claim that is in use would cost, and the seconds that it took to find that out."""
    state, spent = _timed(claim)
    schedule = claim.schedule
    draws = {}
    for study, size in claim.drawings:
        pace = study.pace(size)
        stream = f"{study.name} {study.kind.stream_size(size)}"
        draws[stream if pace.is_shared else f"{stream} for {name}"] = Draws(
            seconds=pace.seconds,
            block=study.kind.stride,
            fewest=schedule.fewest_to_screen(policy.screened_block(study)),
        )
    components = sum(sample.dimension for sample in state.samples)
    is_paired = claim.against not in (None, claim.study)
    follows_run = follows_the_run(claim.options) and not claim.is_finished
    plan = PlannedClaim(
        claim=name,
        draws=draws,
        arithmetic=components * (_PAIRED_ARITHMETIC if is_paired else _ARITHMETIC),
        usual=policy.needed(claim, State()),
        most=schedule.effort or schedule.last,
        least=claim.cost.least_effort(schedule.alpha) if follows_run else None,
    )
    return plan, spent


def _timed(claim: Claim) -> tuple[State, float]:
    """Draw for a moment, with looks that measure nothing. The first calls may compile, so their time is left out."""
    first = PILOT_CALLS * min(study.kind.stride for study, _ in claim.targets)
    schedule = doublings(first, first if claim.is_finished else max(_MOST_REPLICATES, first))
    drawing = replace(claim.only_drawing(schedule), counts_failures=True)
    for study, size in claim.targets:
        study.reach(PILOT_CALLS * study.kind.stride, size)
    state = advance(drawing, State())
    started = time.monotonic()
    # With `reuse`, an earlier claim may have timed the subject already.
    paces = [study.pace(size) for study, size in claim.drawings]
    deadline = started + sum(max(_SECONDS - pace.drawn * pace.seconds, 0) for pace in paces)
    while not state.stop and time.monotonic() < deadline:
        state = advance(drawing, state, deadline)
    return state, time.monotonic() - started
