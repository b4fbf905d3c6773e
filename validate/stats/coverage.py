"""The confidence intervals that a subject gives, and whether they miss."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import special

from esseen.arguments import Floats
from esseen.stats.precision import DOUBLE, Precision

Limits = tuple[Floats, Floats]


def limits_of(fields: Mapping[str, Floats], level: float, df: float | Floats | None = None) -> Limits | None:
    """`lower` and `upper`, of which one may be open; or else estimate +/- q se, with a normal or a Student q."""
    if "lower" in fields or "upper" in fields:
        lower, upper = np.broadcast_arrays(fields.get("lower", -np.inf), fields.get("upper", np.inf))
        return lower, upper
    if "se" not in fields or "estimate" not in fields:
        return None
    q = special.ndtri((1 - level) / 2) if df is None else special.stdtrit(df, (1 - level) / 2)
    return fields["estimate"] + q * fields["se"], fields["estimate"] - q * fields["se"]


def misses(limits: Limits, value: float | Floats, rounding: Precision = DOUBLE) -> NDArray[np.bool_]:
    """Which intervals leave out the value. An end that equals it but for rounding holds it."""
    lower, upper = limits
    # An end is computed from numbers as large as the other.
    size = np.maximum(*(np.abs(np.where(np.isfinite(end), end, value)) for end in limits))
    return np.asarray((rounding.excess(lower, value, size) > 0) | (rounding.excess(upper, value, size) < 0))


def at_most(pvalues: Floats, level: float, rounding: Precision = DOUBLE) -> NDArray[np.bool_]:
    """Which p-values reject at this level. One that was taken from 1 has the rounding of 1."""
    return np.asarray(rounding.excess(pvalues, level, 1.0) <= 0)


def rejections(
    fields: Mapping[str, Floats], level: float, df: float | Floats | None = None, rounding: Precision = DOUBLE
) -> NDArray[np.bool_] | None:
    """By the p-value at 1 - level, or else by whether the interval leaves out 0."""
    if "pvalue" in fields:
        return at_most(fields["pvalue"], float(f"{1 - level:.12g}"), rounding)
    return None if (limits := limits_of(fields, level, df)) is None else misses(limits, 0, rounding)
