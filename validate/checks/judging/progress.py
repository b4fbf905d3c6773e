"""Takes a claim to its end, look by look, and tells the user of a long wait."""

import time

from esseen.backends.cores import usable
from esseen.checks.judging import policy
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.state import State
from esseen.checks.judging.step import advance
from esseen.stats.sentences import duration
from esseen.studies import waiting

# Much of what a look costs does not grow with its replicates, so the latest one stands for a few more.
_COSTLY_LOOKS = 8
PILOT_CALLS = 3
"""A first call may import or compile, so it takes a few to know the pace."""


def last_state(claim: Claim, name: str, ways_to_shorten: str) -> State:
    """The state in which a claim that is in use stops. Notices call it `name`, and end with `ways_to_shorten`."""
    wait = waiting.Wait(claim.study.run.recorder)
    deadline = time.monotonic() + claim.schedule.time_limit
    state = State()
    for study, size in claim.targets:
        study.reach(min(PILOT_CALLS * study.kind.stride, policy.next_look(claim, state)), size, deadline)
    while not state.stop:
        _tell(wait, claim, state, name, ways_to_shorten)
        state = advance(claim, state, deadline)
    return state


def _tell(wait: waiting.Wait, claim: Claim, state: State, name: str, ways_to_shorten: str) -> None:
    """Before a look, forecast the whole claim if it will take long, or else say where it stands."""
    next_look = policy.next_look(claim, state)
    claim.study.run.recorder.on_look(name, next_look)

    def likely_replicates() -> int:
        most = claim.schedule.effort or claim.schedule.last
        return max(min(policy.needed(claim, state) or claim.schedule.effort or 0, most), next_look)

    wait.announce(
        surely_left=_seconds_to_reach(claim, state, next_look),
        likely_left=lambda: _seconds_to_reach(claim, state, likely_replicates()),
        words=lambda seconds: _forecast(claim, name, likely_replicates(), seconds, ways_to_shorten),
    )
    if state.history and wait.is_line_due:
        stands = "is undecided at" if state.measures else "has drawn"
        wait.report(f"{name} {stands} {state.replicates:,} replicates, after {duration(wait.elapsed)}.")


def _seconds_to_reach(claim: Claim, state: State, replicates: int) -> float:
    looks = sum(state.replicates < count <= replicates for count in claim.schedule.levels)
    drawing = sum(study.pace(size).seconds_to_reach(replicates) for study, size in claim.drawings)
    return drawing + min(looks, _COSTLY_LOOKS) * state.seconds_to_measure


def _forecast(claim: Claim, name: str, replicates: int, seconds: float, ways_to_shorten: str) -> str:
    """The notice of a long wait, with what would shorten it."""
    paces = [study.pace(size) for study, size in claim.drawings]
    parts = [f"{name} may need about {float(f'{replicates:.2g}'):,.0f} replicates, or {duration(seconds)}."]
    saved = sum(min(replicates, pace.dropped) * pace.seconds for pace in paces)
    if saved >= waiting.QUIET_SECONDS:
        parts.append(f"If the subject does not change, reuse=True on the study would save {duration(saved)}.")
    cores = claim.study.run.cores or usable()
    if paces[0].could_be_parallel and cores > 1:
        parts.append(f"With parallel=True on the study, {cores} cores would take about {duration(seconds / cores)}.")
    if claim.schedule.time_limit < seconds:
        parts.append(f"It stops at its time limit of {claim.schedule.time_limit:g} s.")
    elif ways_to_shorten:
        parts.append(ways_to_shorten)
    return " ".join(parts)
