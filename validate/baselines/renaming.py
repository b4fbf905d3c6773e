"""Recognises a renamed study: on the random streams of its old name, it gives the replicates that were stored."""

import numpy as np

from esseen.baselines.comparing import changed_form, mismatch
from esseen.baselines.pins import Pin, SizePin
from esseen.baselines.series import paired, series_of
from esseen.studies.sample import Sample
from esseen.studies.study import Study

# Most other studies differ in the first replicate. Discrete ones take more to tell apart.
_TRIED = (1, 32)
_ROUNDING = 1e-6


def repeats(study: Study, pin: Pin) -> bool:
    if not pin.sizes or not pin.sizes[-1].stored or mismatch(study, pin):
        return False
    old = pin.sizes[-1]
    twin = study.on_streams(pin.streams, study.seed if pin.seed is None else pin.seed)
    with twin.in_use([old.size]):
        return all(_gives_stored(study, twin.sample(count, old.size), old) for count in _TRIED)


def _gives_stored(study: Study, sample: Sample, old: SizePin) -> bool:
    if sample.failed or changed_form(study, sample, old):
        return False
    new, stored = paired(series_of(study, sample, old), old.stored)
    return all(np.allclose(new[name], stored[name], rtol=_ROUNDING, atol=0) for name in stored)
