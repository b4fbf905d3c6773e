"""Times the subjects of a claim briefly, in place of judging it, for `esseen plan`."""

import math
import time
from collections.abc import Sequence

from esseen.checks.judging.trial import Target, fewest_for_a_verdict, largest_block
from esseen.stats.budget import Draws, PlannedClaim
from esseen.stats.planning import Cost
from esseen.stats.stopping import Schedule

_SECONDS, _FEWEST_CALLS, _MOST_REPLICATES = 0.3, 3, 2**16
# A check's own arithmetic, for each replicate and component; and that of comparing two samples.
_ARITHMETIC, _PAIRED_ARITHMETIC = 2e-7, 1e-6


def planned(
    name: str, targets: Sequence[Target], schedule: Schedule, cost: Cost, follows_run: bool
) -> tuple[PlannedClaim, float]:
    """The plan, and the seconds that timing it took. `follows_run` if the run's fixed effort would apply to it."""
    draws, components, spent = {}, 0, 0.0
    for study, size in targets:
        source = study.source
        source.extend(size, _FEWEST_CALLS * source.stride)
        started = time.monotonic()
        # An earlier claim may have timed it already.
        source.extend(
            size, _MOST_REPLICATES, started + _SECONDS - source.seconds_a_replicate(size) * source.stores[size].count
        )
        spent += time.monotonic() - started
        components += study.sample(1, size).dimension
        key = f"{study.name} {source.stream_size(size)}" + ("" if source.reuse else f" for {name}")
        draws[key] = Draws(
            seconds=source.seconds_a_replicate(size),
            block=source.stride,
            fewest=schedule.fewest_to_screen(largest_block([(study, size)])),
        )
    usual = cost.usual(schedule.alpha)
    waits = fewest_for_a_verdict(targets, schedule, [])
    if usual and cost.is_asymptotic:
        usual = max(usual, schedule.fewest_for_a_verdict(0, asymptotic=True))
    paired = len({study for study, _ in targets}) > 1
    claim = PlannedClaim(
        claim=name,
        draws=draws,
        arithmetic=components * (_PAIRED_ARITHMETIC if paired else _ARITHMETIC),
        usual=None if usual is None else math.ceil(max(usual, waits)),
        most=schedule.effort or max(schedule.levels),
        least=cost.least_effort(schedule.alpha) if follows_run else None,
    )
    return claim, spent
