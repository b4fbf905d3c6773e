"""Is the covariance matrix the stated one?"""

from dataclasses import replace
from typing import Unpack

import numpy as np

from esseen import intervals
from esseen.arguments import Floats, number
from esseen.checks._shared import centring_error, strictly, variance_ratio
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.intervals import Interval
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure, verdict_of
from esseen.stats.planning import VARIANCE, Cost
from esseen.stats.stopping import CAP
from esseen.studies.sample import PerSize, Sample
from esseen.studies.study import Study

# With more entries than this, only those that can decide the claim are measured one by one.
_MOST_MEASURED = 36
_CHUNK_VALUES = 2**22
_MOST_SHOWN = 100


@check(replace(VARIANCE, measures=lambda dimension: dimension * (dimension + 1) // 2))
def covariance(
    study: Study, matrix: PerSize, *, tolerance: float = 0.05, strict: bool = False, **options: Unpack[Options]
) -> Claim:
    """Claim that each covariance is within `tolerance` sd_i sd_j of its entry, with the sds of `matrix`. Asymptotic.

    With `strict`, any proved difference refutes the claim.
    """
    tolerance = number("tolerance", tolerance, above=0)
    entries: list[_Entries] = []
    limits = [
        *map(options.get, ("replicates", "max_replicates", "time_limit")),
        study.run.replicates,
        study.run.time_limit,
    ]
    is_cut_short = any(limits) or study.kind.is_finished

    def look(level: float, sample: Sample) -> Look:
        if not entries:
            entries.append(_Entries(sample.resolve_matrix("matrix", matrix), sample, tolerance))
        return entries[0].look(level, sample, may_end=is_cut_short or sample.replicates >= CAP)

    def claim(most: float) -> str:
        return f"each covariance is within {most:g} sd_i sd_j of the stated one"

    exact = strictly(look, strict, "the covariances are the stated ones")
    return Claim(study, "covariance", claim, exact, tolerance, options, Cost(VARIANCE, tolerance), joint=True)


class _Entries:
    """Those of the upper triangle, in units of the stated standard deviations."""

    def __init__(self, stated: Floats, sample: Sample, tolerance: float) -> None:
        d = sample.dimension
        if stated.shape == (d, d) and (np.diag(stated) <= 0).any():
            raise UsageError("matrix needs a positive diagonal. Leave out any component that is constant.")
        if stated.shape != (d, d):
            raise UsageError(
                f"matrix must be {d} by {d}, as the subject returns {d} components, but it has "
                f"shape {stated.shape}. For variances alone use variance, and for lags autocovariance."
            )
        self._spreads = np.sqrt(np.diag(stated))
        self._tolerance = tolerance
        correlations = stated / np.outer(self._spreads, self._spreads)
        if not np.allclose(correlations, correlations.T, atol=1e-8):
            raise UsageError("matrix is not symmetric, so it is no covariance. For a Cholesky factor L give L @ L.T.")
        self._rows, self._columns = np.triu_indices(d)
        self._stated = correlations[self._rows, self._columns]
        self._names = sample.names if sample.form.is_named else range(d)
        # Running sums about the first mean, so that a look reads only its new replicates.
        self._shift = sample.estimate.reshape(-1, d).mean(axis=0)
        self._read = 0
        self._sums = np.zeros(d)
        self._products = np.zeros((d, d))

    def look(self, level: float, sample: Sample, may_end: bool) -> Look:
        """If the check `may_end` undecided, the tolerance that it then certifies must hold for every entry."""
        values = sample.estimate.reshape(-1, sample.dimension)
        level = level / len(self._rows)
        for chunk in _chunks(values[self._read :]):
            scaled = (chunk - self._shift) / self._spreads
            self._sums = self._sums + scaled.sum(axis=0)
            self._products = self._products + scaled.T @ scaled
        self._read = count = len(values)
        means = self._shift + self._sums / count * self._spreads
        covariances = (self._products - np.outer(self._sums, self._sums) / count) / max(count - 1, 1)
        errors = covariances[self._rows, self._columns] - self._stated
        chosen = _largest(np.abs(errors), _MOST_MEASURED if len(errors) <= _MOST_MEASURED else _MOST_MEASURED // 4)
        measures = [self._measure(entry, sample, means, level) for entry in chosen]
        if len(chosen) < len(errors) and (may_end or verdict_of(measures) == "pass"):
            more = self._hardest(values, means, errors, level) - chosen
            measures += [self._measure(entry, sample, means, level) for entry in more]
        return Look(measures, lambda: self._figure(errors), detail=self._margins, bounds=2 * len(errors))

    def _measure(self, entry: int, sample: Sample, means: Floats, level: float) -> Measure:
        row = self._rows[entry]
        column = self._columns[entry]
        values = sample.estimate.reshape(-1, sample.dimension)
        if row == column:
            interval = self._variance_ratio(sample, row, level).map(lambda ratio: ratio - 1)
        else:
            count = len(values)
            factor = (count / max(count - 1, 1)) ** 0.5
            x, y = ((values[:, i] - means[i]) * (factor / self._spreads[i]) for i in (row, column))
            interval = intervals.widened_student(x * y - self._stated[entry], level)
            interval = interval.widened(centring_error(count, level) * x.std() * y.std())
        name = f"the error of entry ({self._names[row]}, {self._names[column]}) over its standard deviations"
        return Measure(name, interval, -self._tolerance, self._tolerance, stated=(0, 0), per_tolerance=1)

    def _variance_ratio(self, sample: Sample, index: int, level: float) -> Interval:
        values = sample.estimate.reshape(-1, sample.dimension)[:, index]
        component = replace(sample, component=index, whole=sample, fields={"estimate": values})
        return variance_ratio(component, self._spreads[index] ** 2, level, 1 + self._tolerance)

    @np.errstate(all="ignore")
    def _hardest(self, values: Floats, means: Floats, errors: Floats, level: float) -> set[int]:
        """The entries whose intervals reach furthest, and those that may have none, by products of matrices."""
        sums = np.zeros((4, len(means), len(means)))
        for chunk in _chunks(values):
            power = scaled = ((chunk - means) / self._spreads).astype(np.float32)
            for total in sums:
                total += power.T @ power
                power = power * scaled
        m1, m2, m3, m4 = sums[:, self._rows, self._columns] / len(values)
        variance = m2 - m1**2
        kurtosis = np.nan_to_num((m4 - 4 * m3 * m1 + 6 * m2 * m1**2 - 3 * m1**4) / variance**2, nan=np.inf).clip(1)
        skewness = np.nan_to_num((m3 - 3 * m2 * m1 + 2 * m1**3) / variance**1.5)
        reach = intervals.widened_quantile(len(values), kurtosis, level, skewness) * np.sqrt(variance / len(values))
        return set().union(
            *(_largest(each, _MOST_MEASURED // 4) for each in (np.abs(errors) + reach, kurtosis, -variance))
        )

    def _margins(self, most: float) -> str:
        spreads = self._spreads.min(), self._spreads.max()
        return " to ".join(dict.fromkeys(f"{most * spread**2:.4g}" for spread in spreads))

    def _figure(self, errors: Floats) -> Figure:
        """Of a large matrix, the largest errors, so that the evidence stays small."""
        shown = sorted(_largest(np.abs(errors), _MOST_SHOWN**2) | {len(errors) - 1})
        table = {"row": self._rows[shown], "column": self._columns[shown], "error": errors[shown]}
        return Figure("matrix", table, {"tolerance": self._tolerance})


def _chunks(values: Floats) -> list[Floats]:
    return np.array_split(values, values.size // _CHUNK_VALUES + 1)


def _largest(scores: Floats, count: int) -> set[int]:
    count = min(count, len(scores))
    return set(np.argpartition(scores, -count)[-count:].tolist())
