"""The protocol by which a study gets its replicates. Only modules of `studies` use it."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Protocol

from esseen.stats.precision import StatedPrecision
from esseen.studies.replicates.store import Store
from esseen.studies.sample import Size
from esseen.studies.settings import RunSettings


@dataclass(frozen=True)
class Setup:
    """The settings of a study that its source needs. They mean what they do in `Study`."""

    sizes: Sequence[Size]
    seed: int
    name: str
    run: RunSettings
    parallel: bool | Executor | None
    reuse: bool
    precision: StatedPrecision = None
    streams: str = ""
    """The name that decides the random streams, if that is not the study's own."""


@dataclass(frozen=True)
class Pace:
    """What drawing at one size has cost so far. It serves notices and plans, and no verdict rests on it.

    Attributes:
        drawn: The replicates at hand.
        dropped: Those that an earlier check had drawn, and that `reuse` would have kept.
        seconds: A forecast for one more replicate, on the cores in use.
        seconds_a_call: The mean so far, without the making of a data set.
        could_be_parallel: It is drawn on one core, and nobody has asked for that.
        is_shared: Later checks use these replicates too.
    """

    drawn: int
    bytes_a_replicate: int
    bytes_a_data_set: int = 0
    dropped: int = 0
    seconds: float = 0.0
    seconds_a_call: float = math.nan
    could_be_parallel: bool = False
    is_shared: bool = True

    def seconds_to_reach(self, replicates: float) -> float:
        return max(replicates - self.drawn, 0) * self.seconds


class Source(Protocol):
    """Holds replicates by size, and draws more if it can."""

    stores: Mapping[Size, Store]
    streams: frozenset[tuple[int, str]]
    """The seed and the name of each family of random streams that the replicates come from."""
    hung: bool
    """A call of the subject was interrupted, long after the time limit."""

    def in_use(self, sizes: Sequence[Size]) -> contextlib.AbstractContextManager[None]:
        """Surrounds a check, or other work that draws at these sizes.

        Without `reuse` it starts from no replicates, since the subject may have changed. A use within another one
        goes on with what that has drawn.
        """

    def reach(self, size: Size, count: int, deadline: float) -> bool:
        """Draw until there are `count` replicates. False if the monotonic clock passes the deadline first."""

    def pace(self, size: Size) -> Pace: ...

    def replay(self, size: Size, index: int) -> Any:
        """What the subject returns for one replicate when it is called again."""

    def cautions(self, size: Size) -> list[str]:
        """Why no seed would give these replicates again, if that is so. It calls the subject a few times to see."""

    def ignores_its_stream(self, size: Size) -> bool:
        """Whether the subject reseeds a global generator, or draws no random numbers."""
