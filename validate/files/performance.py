"""Performance measures of a simulation study, with Monte Carlo standard errors (Morris, White and Crowther 2019)."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import Floats
from esseen.stats.coverage import limits_of, misses

Measures = dict[str, tuple[float, float]]
MEASURES = ("bias", "empse", "mse", "modelse", "relerror", "relprec", "cover", "power")


def _mean(values: Floats) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    return (
        (float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values)))
        if len(values) > 1
        else (math.nan, math.nan)
    )


def _share(events: NDArray[np.bool_]) -> tuple[float, float]:
    share = float(events.mean()) if len(events) else math.nan
    return share, math.sqrt(share * (1 - share) / max(len(events), 1))


def performance(columns: Mapping[str, Floats], level: float) -> Measures:
    """Each measure uses the rows that have what it needs."""
    errors = columns["estimate"] - columns["truth"]
    with np.errstate(all="ignore"):
        count, bias = int(np.isfinite(errors).sum()), _mean(errors)
        spread, freedom = np.float64(bias[1] * math.sqrt(count)), np.float64(count - 1)
        found = {"bias": bias, "empse": (spread, spread / np.sqrt(2 * freedom)), "mse": _mean(errors**2)}
        if "se" in columns:
            variance, variance_error = _mean(columns["se"] ** 2)
            model = np.sqrt(variance)
            found["modelse"] = model, variance_error / (2 * model)
            relative = np.sqrt((variance_error / (2 * model**2)) ** 2 + 1 / (2 * freedom))
            found["relerror"] = 100 * (model / spread - 1), 100 * model / spread * relative
    if ends := limits_of(columns, level):
        known = ~np.isnan(ends[0]) & ~np.isnan(ends[1])
        limits = ends[0][known], ends[1][known]
        found |= {
            "cover": _share(~misses(limits, columns["truth"][known])),
            "power": _share(misses(limits, 0)),
        }
    return {name: (float(value), float(error)) for name, (value, error) in found.items()}


def relative_precision(
    errors: Floats, reference: Floats, pairs: tuple[NDArray[np.intp], NDArray[np.intp]] | None
) -> tuple[float, float]:
    """The gain in precision over another method, in percent. Without `pairs` it has no standard error.

    For normal errors with f and g degrees of freedom, of which m pairs have correlation r, the log of the ratio of
    variances has variance 2/f + 2/g - 4 r^2 (m - 1) / (f g). With every row paired, that is the published formula.
    """
    own, other = errors[np.isfinite(errors)], reference[np.isfinite(reference)]
    if min(len(own), len(other)) < 2:
        return math.nan, math.nan
    if np.array_equal(errors, reference, equal_nan=True):
        return 0.0, 0.0
    with np.errstate(all="ignore"):
        gain, error = other.var(ddof=1) / own.var(ddof=1), math.nan
        if pairs is not None:
            paired = np.stack([errors[pairs[0]], reference[pairs[1]]])
            paired = paired[:, np.isfinite(paired).all(axis=0)]
            f, g, m = len(own) - 1, len(other) - 1, paired.shape[1]
            shared = np.corrcoef(*paired)[0, 1] ** 2 * (m - 1) if m > 2 else 0.0
            error = gain * np.sqrt(np.maximum(2 / f + 2 / g - 4 * shared / (f * g), 0))
        return float(100 * (gain - 1)), float(100 * error)
