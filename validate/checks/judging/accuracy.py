"""How large a study's errors are, in the user's units. No verdict rests on it: a history follows it from run to run."""

import contextlib
import math

import numpy as np

from esseen.arguments import Floats
from esseen.errors import UsageError
from esseen.stats.coverage import limits_of
from esseen.stats.judgement import Accuracy
from esseen.studies.sample import Sample

_MOST_APART = 6
"""More components than these are pooled."""
_FEWEST = 30
"""Fewer replicates give no usable standard error."""
_MOST_VALUES = 2**20
"""These tell a change of under 1%, and keep a large sample cheap."""


@np.errstate(all="ignore")
def accuracy_of(sample: Sample, where: str) -> tuple[Accuracy, ...]:
    """The spread, the RMSE and the mean width, as far as the sample has them. `where` ends their names."""
    count = min(sample.replicates - sample.failed, max(_MOST_VALUES // sample.dimension, _FEWEST))
    if count < _FEWEST or sample.form.texts:
        return ()
    found: list[Accuracy] = []
    for name, (terms, power) in _terms(sample, count).items():
        columns = terms.reshape(count, -1)
        if columns.shape[1] > _MOST_APART:
            parts = {f" over {columns.shape[1]:,} components": columns.mean(axis=1)}
        elif columns.shape[1] > 1:
            parts = {f" of {part}": column for part, column in zip(sample.names, columns.T, strict=True)}
        else:
            parts = {"": columns[:, 0]}
        for part, column in parts.items():
            mean = float(column.mean())
            if not 0 < mean < math.inf:
                continue
            size = mean**power
            error = size * power * float((column / mean).std()) / math.sqrt(count)
            found.append({"name": f"{name}{part}{where}", "estimate": _short(size), "se": _short(error)})
    return tuple(found)


def _terms(sample: Sample, count: int) -> dict[str, tuple[Floats, float]]:
    """Each measure is a power of the mean of its terms, which has one for each replicate and component."""
    fields = {key: array[:count] for key, array in sample.fields.items()}
    terms = {}
    if "estimate" in fields:
        values = fields["estimate"]
        of = " of a run's mean" if sample.runs else ""
        # Many studies have no truth, and a check that needs none must not fail on one that does not fit.
        with contextlib.suppress(UsageError):
            values = values - fields.get("truth", sample.nominal_truth)
            terms[f"RMSE{of}"] = np.square(values), 0.5
        terms[f"spread{of}"] = np.square(values - values.mean(axis=0)), 0.5
    limits = limits_of(fields, 0.95, None)
    if limits:
        terms["mean width" if "lower" in fields else "mean width at 95%"] = limits[1] - limits[0], 1.0
    return terms


def _short(value: float) -> float:
    return float(f"{value:.6g}")
