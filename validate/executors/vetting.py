"""Decides whether replicates from another process are those that this one would have drawn."""

import os
import uuid
from pathlib import Path

import numpy as np

from esseen import context
from esseen.executors.errands import Errand
from esseen.executors.interface import Executor, NotNow, Unavailable
from esseen.studies import witnesses
from esseen.studies.calls import Caller, Chunk, Span
from esseen.studies.outcomes import agree
from esseen.studies.sample import Size
from esseen.studies.store import Store

_FAILURES_TO_CONFIRM = 8
_THREAD_IO = "/proc/thread-self/io"


class Vetting:
    """With `trusting`, the subject's output, files and data are taken to do no harm, and only its values count."""

    def __init__(self, caller: Caller, trusting: bool) -> None:
        self.caller, self.trusting = caller, trusting
        self.seconds_to_watch = 0.0
        self._admitted = self._records_findings = self._has_scratch_files = False
        self._confirmed_failures = 0

    def draw_here(self, span: Span) -> Chunk:
        state = context.current()
        findings, before = len(state.findings), _reads_and_writes() if state.scheduler else None
        chunk = self.caller.draw(span)
        self._records_findings |= len(state.findings) > findings
        if before and (after := _reads_and_writes()):
            # One read is our own. A fork is stopped at its first write, but a cluster's worker is not ours to stop.
            self._has_scratch_files = after[0] > before[0] + 1 and after[1] > before[1]
        return chunk

    def is_affordable(self, store: Store, calls: int, pace: float) -> bool:
        if self._admitted:
            return pace * calls > 10 * self.seconds_to_watch
        # Choosing them sorts the replicates, and this is asked before every chunk.
        return calls >= 3 * witnesses.MOST_WITNESSES or calls >= 3 * len(witnesses.choose(store, self.caller.stride))

    def require_portable(self) -> None:
        """What the calls here have shown."""
        state = context.current()
        if self._records_findings:
            raise Unavailable("it records findings")
        if state.scheduler and self.caller.draws_from_random:
            raise Unavailable("it draws from the module random, as Dask's own threads do")
        if state.scheduler and state.patching and not self.trusting:
            raise NotNow("its test uses monkeypatch or mocker, whose changes do not travel")
        if self._has_scratch_files and not self.trusting:
            raise NotNow("it writes and reads files")

    def admit(self, executor: Executor, size: Size, store: Store, pace: float) -> Errand:
        errand = Errand(None if self.trusting else uuid.uuid4().hex)
        if not self._admitted:
            streams = witnesses.choose(store, self.caller.stride)
            constant = all((array == array[0]).all() for array in store.fields(store.count).values())
            rows, self.seconds_to_watch = executor.submit(errand.testify, size, streams, constant)(pace * len(streams))
            if not witnesses.confirm(store, streams, rows, _exactly()):
                raise Unavailable("it gives other values in another process")
            self._admitted = True
        return errand

    def accept(self, size: Size, first: int, chunk: Chunk) -> None:
        """A replicate may have broken for want of a file or a module there, so the first few must break here too."""
        if checkpoint := context.current().checkpoint:
            checkpoint.watch.also(*map(Path, chunk.imported))
        for part in chunk.parts if self._confirmed_failures < _FAILURES_TO_CONFIRM else ():
            if (broken := part[size].broken()).any():
                stride = self.caller.stride
                offset = int(np.argmax(broken)) // stride * stride
                here = self.draw_here(Span(size, (first + offset) // stride, 1)).parts[0][size]
                there = {key: array[offset : offset + stride] for key, array in part[size].fields.items()}
                if not agree(here.fields, there, _exactly()):
                    raised = part[size].incidents.first_exception
                    raise Unavailable(f"a replicate broke only in another process{f' ({raised[1]})' if raised else ''}")
                self._confirmed_failures += 1
                return
            first += part[size].count


def _exactly() -> bool:
    """Another machine may round differently. A fork that does so has lost its BLAS threads, and gains nothing."""
    return not context.current().scheduler


def _reads_and_writes() -> tuple[int, int] | None:
    """The system calls of this thread so far, where Linux counts them."""
    if not os.path.exists(_THREAD_IO):
        return None
    with open(_THREAD_IO, "rb", buffering=0) as file:
        counts = dict(line.split(b": ") for line in file.read(4096).splitlines())
    return int(counts[b"syscr"]), int(counts[b"syscw"])
