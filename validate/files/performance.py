"""Performance measures of a simulation study, with Monte Carlo standard errors (Morris, White and Crowther 2019)."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import special

from esseen.arguments import Floats

Measures = dict[str, tuple[float, float]]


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


def limits(columns: Mapping[str, Floats], level: float) -> tuple[Floats, Floats] | None:
    """The stated ones, or else the normal interval."""
    if "lower" in columns:
        return columns["lower"], columns["upper"]
    if "se" not in columns:
        return None
    reach = special.ndtri((1 + level) / 2) * columns["se"]
    return columns["estimate"] - reach, columns["estimate"] + reach


def performance(columns: Mapping[str, Floats], level: float, reference: Floats | None = None) -> Measures:
    """Each measure uses the rows that have what it needs. `reference` holds the errors of another method."""
    errors = columns["estimate"] - columns["truth"]
    count, bias = int(np.isfinite(errors).sum()), _mean(errors)
    with np.errstate(all="ignore"):
        spread, freedom = np.float64(bias[1] * math.sqrt(count)), np.float64(count - 1)
        found = {"bias": bias, "empse": (spread, spread / np.sqrt(2 * freedom)), "mse": _mean(errors**2)}
        if "se" in columns:
            variance, variance_error = _mean(columns["se"] ** 2)
            model = np.sqrt(variance)
            found["modelse"] = model, variance_error / (2 * model)
            relative = np.sqrt((variance_error / (2 * model**2)) ** 2 + 1 / (2 * freedom))
            found["relerror"] = 100 * (model / spread - 1), 100 * model / spread * relative
        if reference is not None:
            gain, both = (_mean(reference)[1] / spread) ** 2 * np.isfinite(reference).sum(), np.zeros(0, dtype=bool)
            if len(reference) == len(errors):
                both = np.isfinite(errors + reference)
            correlation = np.corrcoef(errors[both], reference[both])[0, 1] if both.sum() > 2 else 0.0
            same = np.array_equal(errors, reference, equal_nan=True)
            found["relprec"] = (
                (0.0, 0.0) if same else (100 * (gain - 1), 200 * gain * np.sqrt((1 - correlation**2) / freedom))
            )
    if ends := limits(columns, level):
        known = ~np.isnan(ends[0]) & ~np.isnan(ends[1])
        lower, upper, truth = ends[0][known], ends[1][known], columns["truth"][known]
        found |= {
            "cover": _share((lower <= truth) & (truth <= upper)),
            "power": _share((lower > 0) | (upper < 0)),
        }
    return {name: (float(value), float(error)) for name, (value, error) in found.items()}
