"""When a check looks at its replicates, what each look may spend, and how many replicates a verdict needs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

ALPHA = 1e-6
FIRST_LOOK, SMALL_FIRST_LOOK = 2**10, 2**6
LAST_SHARE, EFFORT_SHARE = 1 / 16, 1 / 2
"""Of alpha, for the last look; and for the look at a fixed effort."""
LEAD_LEVEL, FINISHED_LEAD_LEVEL = 0.1, 0.01
"""A fixed effort gives no pass while an interval at this level lies wholly outside the asked limits.

The first only costs more replicates. Finished results end as inconclusive, so all claims of a run share the second.
"""
RARE_EVENT = 1e-3
"""An asymptotic interval decides nothing until an event of this probability has surely shown."""
FEWEST_BLOCKS = 8
"""Fewer could hide that the rows of a block depend on each other."""

WINDOW, NARROW_WINDOW = (0.75, 1.9), (0.75, 1.4)
"""Where true claims pass, in multiples of their median. The largest of many gaps varies less than one gap does."""

# Of what the last look leaves.
_WINDOW_SHARE = 0.87

StoppingRule = Callable[[float, int, int], Mapping[int, float]]
"""From alpha and the first and last number of replicates to the level of each look, by its replicates, in order.

A wrong verdict needs a limit to miss, so its probability is at most the sum of the levels: alpha, or less.
"""


def spaced(
    alpha: float,
    first: int,
    last: int,
    usual: float | None,
    last_share: float = LAST_SHARE,
    window: tuple[float, float] = WINDOW,
) -> dict[int, float]:
    """Looks at 8, 9... 15 times a power of two near the `usual` cost of a true claim, and at 2 or 3 times far from it.

    They are at 4, 5, 6 or 7 times a power of two for two octaves beyond that cost, which skewed data reach, and
    everywhere if it is unknown or out of reach.
    """
    counts = [(eighths << power >> 3, eighths) for power in range(last.bit_length()) for eighths in range(8, 16)]
    counts = [(count, eighths) for count, eighths in [(first, 8), *counts] if first <= count < last]
    near = {count for count, _ in counts if usual and window[0] <= count / usual <= window[1]}
    others = {
        count for count, eighths in counts if eighths % (2 if not near or min(near) < count < 4 * max(near) else 4) == 0
    } - near
    rest, share = alpha * (1 - last_share), (_WINDOW_SHARE if others else 1.0) if near else 0.0
    levels = {count: rest * share / len(near) for count in near}
    levels |= {count: rest * (1 - share) / len(others) for count in others}
    return dict(sorted(levels.items())) | {last: alpha * last_share}


def around_effort(alpha: float, first: int, effort: int, usual: float | None, last: int) -> dict[int, float]:
    """As `spaced`, with half of alpha at the `effort`. Later looks serve if its replicates allow no pass."""
    steps = (effort * halves << power >> 1 for power in range(last.bit_length()) for halves in (3, 4))
    later = sorted({min(count, last) for count in steps if effort < last})
    levels = spaced(alpha * (1 - LAST_SHARE), first, effort, usual, EFFORT_SHARE / (1 - LAST_SHARE))
    return levels | {count: alpha * LAST_SHARE / len(later) for count in later}


@dataclass(frozen=True)
class Schedule:
    """The looks of one check.

    A claim is either true or false, so a wrong pass and a wrong fail may each have the whole level of a look.

    Attributes:
        patient: The user has not asked for early verdicts.
        effort: From this many replicates on, a claim that is not refuted passes at the tolerance that they certify.
        pass_share: Of each level, what a pass may spend.
        lead_level: That of the intervals which tell whether the evidence points outside the asked limits.
    """

    alpha: float
    levels: Mapping[int, float]
    time_limit: float = math.inf
    patient: bool = False
    effort: int | None = None
    pass_share: float = 1.0
    lead_level: float = LEAD_LEVEL

    def fewest_for_a_verdict(self, block: int, asymptotic: bool) -> float:
        """`block` replicates come from one call of the subject. Waiting costs no alpha."""
        rare_event_shown = math.log(self.alpha) / math.log1p(-RARE_EVENT) * self.patient
        return min(max(self.fewest_to_screen(block), rare_event_shown * asymptotic), self.effort or math.inf)

    def fewest_to_screen(self, block: int) -> int:
        return FEWEST_BLOCKS * block * self.patient

    def rarest_event(self, replicates: int) -> float:
        """The least probability of an event that shows in so many replicates, in all but a share alpha of runs."""
        return -math.expm1(math.log(self.alpha) / replicates)
