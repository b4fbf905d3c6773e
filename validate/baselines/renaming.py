"""Recognises a renamed study: on the random streams of its old name, it gives the replicates that were stored."""

import copy

import numpy as np

from esseen.baselines.comparing import changed_form, mismatch
from esseen.baselines.pins import Pin
from esseen.baselines.series import paired, series_of
from esseen.studies.replicates.calls import Span
from esseen.studies.replicates.sources import SubjectSource
from esseen.studies.replicates.store import Store
from esseen.studies.replicates.streams import borrowed_globals
from esseen.studies.sample import Sample, Size
from esseen.studies.study import Study

# Most other studies differ in the first replicate. Discrete ones take more to tell apart.
_TRIED = (1, 32)
_ROUNDING = 1e-6


def repeats(study: Study, pin: Pin) -> bool:
    if not pin.sizes or not pin.sizes[-1].stored or mismatch(study, pin):
        return False
    old = pin.sizes[-1]
    for count in _TRIED:
        sample = _on_streams_of(pin, study, old.size, count)
        if sample.failed or changed_form(study, sample, old):
            return False
        new, stored = paired(series_of(study, sample, old), old.stored)
        if not all(np.allclose(new[name], stored[name], rtol=_ROUNDING, atol=0) for name in stored):
            return False
    return True


def _on_streams_of(pin: Pin, study: Study, size: Size, count: int) -> Sample:
    if not isinstance(study.source, SubjectSource):
        return study.sample(count, size)
    caller, store = copy.copy(study.source.caller), Store()
    caller.name, caller.seed = pin.streams, study.seed if pin.seed is None else pin.seed
    with borrowed_globals():
        for part in caller.draw(Span(size, 0, -(-count // caller.stride))).parts:
            store.append(part[size])
    return Sample.of(size, store.fields(count), ~store.broken(count), study.truth, store.form)
