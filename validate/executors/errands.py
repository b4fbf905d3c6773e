"""What a copy of the subject does in another process, while it watches for what would set it apart."""

import itertools
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from esseen.executors.interface import Unavailable
from esseen.executors.packing import state_of
from esseen.runs.code import files_of, is_installed
from esseen.studies import witnesses
from esseen.studies.calls import Caller, Chunk, Span
from esseen.studies.sample import Size
from esseen.studies.store import Rows

_states: dict[str, bytes] = {}


class Testimony(NamedTuple):
    rows: list[Rows]
    seconds_to_watch: float


@dataclass(frozen=True)
class Errand:
    """`copy` names one copying of the subject, whose data must then stay as they are. None if they may change."""

    copy: str | None

    def testify(self, caller: Caller, size: Size, streams: Sequence[int], constant: bool) -> Testimony:
        """Equal values match whatever their source, so a subject that has given no others must be seen to use rng."""
        self._watch(caller, before=True)
        rows = witnesses.testify(caller, size, streams)
        started = time.process_time()
        self._watch(caller)
        seconds = time.process_time() - started
        if constant and caller.ignores_its_stream(size):
            raise Unavailable("it does not draw from rng")
        return Testimony(rows, seconds)

    def draw(self, caller: Caller, span: Span) -> Chunk:
        self._watch(caller, before=True)
        known = len(sys.modules)
        chunk = caller.draw(span)
        # Reading the old entries would make a fork copy every page that holds one.
        new = list(itertools.islice(reversed(sys.modules.values()), max(len(sys.modules) - known, 0)))
        imported = [path for path in files_of(new) if not is_installed(path)]
        self._watch(caller)
        return replace(chunk, imported=imported)

    def _watch(self, caller: Caller, before: bool = False) -> None:
        if self.copy is None or (before and self.copy in _states):
            return
        state = state_of(caller.subject)
        if _states.setdefault(self.copy, state) != state:
            raise Unavailable("it changes its own data from call to call")
