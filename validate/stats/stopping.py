"""When a check looks at its replicates, what each look may spend, and how many replicates a verdict needs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

ALPHA = 1e-6
FIRST_LOOK = 2**10
SMALL_FIRST_LOOK = 2**6
CAP = 2**21
LARGE_CAP = 2**23
LAST_SHARE = 1 / 16
"""The share of alpha for the last look."""
EFFORT_SHARE = 1 / 2
"""The share of alpha for the look at a fixed effort."""
LEAD_LEVEL = 0.1
"""A fixed effort goes on while an interval at this level lies wholly outside the asked limits."""
FINISHED_LEAD_LEVEL = 0.01
"""That level for finished results. They end as inconclusive, and so all claims of a run share it."""
RARE_EVENT = 1e-3
"""An asymptotic interval decides nothing until an event of this probability has surely shown."""
RARE_RUN = 1e-2
"""That probability for runs, each of which holds many draws."""
FEWEST_BLOCKS = 8
"""Fewer could hide that the rows of a block depend on each other."""

WINDOW = (0.75, 1.9)
"""Where true claims pass, in multiples of their median replicates."""
NARROW_WINDOW = (0.75, 1.4)
"""That window for a distance. The largest of many gaps varies less than one gap does."""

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
    grid = [(eighths << power >> 3, eighths) for power in range(last.bit_length()) for eighths in range(8, 16)]
    grid = [(count, eighths) for count, eighths in [(first, 8), *grid] if first <= count < last]
    near = {count for count, _ in grid if usual and window[0] <= count / usual <= window[1]}

    def is_on_coarse_grid(count: int, eighths: int) -> bool:
        is_likely = not near or min(near) < count < 4 * max(near)
        return eighths % (2 if is_likely else 4) == 0

    others = {count for count, eighths in grid if is_on_coarse_grid(count, eighths)} - near
    rest = alpha * (1 - last_share)
    share = _WINDOW_SHARE if near and others else float(bool(near))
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
        rare_event: An asymptotic verdict waits until an event of this probability has surely shown.
    """

    alpha: float
    levels: Mapping[int, float]
    time_limit: float = math.inf
    patient: bool = False
    effort: int | None = None
    pass_share: float = 1.0
    lead_level: float = LEAD_LEVEL
    rare_event: float = RARE_EVENT

    @property
    def last(self) -> int:
        """The replicates of the last look."""
        return max(self.levels)

    def fewest_for_a_verdict(self, block: int, asymptotic: bool) -> float:
        """`block` replicates come from one call of the subject. Waiting costs no alpha."""
        fewest: float = self.fewest_to_screen(block)
        if asymptotic and self.patient:
            fewest = max(fewest, math.log(self.alpha) / math.log1p(-self.rare_event))
        return min(fewest, self.effort or math.inf)

    def fewest_to_screen(self, block: int) -> int:
        """The replicates that show whether the rows of a block depend on each other."""
        return FEWEST_BLOCKS * block if self.patient else 0

    def rarest_event(self, replicates: int) -> float:
        """The least probability of an event that shows in so many replicates, in all but a share alpha of runs."""
        return -math.expm1(math.log(self.alpha) / replicates)


def doublings(first: int, last: int) -> Schedule:
    """Looks at `first`, twice that and so on up to `last`, for work that only draws and screens."""
    counts = [first << power for power in range(last.bit_length()) if first << power < last]
    return Schedule(ALPHA, dict.fromkeys([*counts, last], ALPHA / (len(counts) + 1)))
