"""What the fractional estimators take and give."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from esseen.kernels.arguments import floats
from esseen.kernels.errors import InputError
from esseen.kernels.estimate import OK, Estimate, Limits, Outcomes
from esseen.kernels.lanes import Floats

MOST_STEPS = 2**21
_LONGEST = MOST_STEPS + 1


def read_series(name: str, values: ArrayLike, fewest: int) -> Floats:
    """One series, or one in each row, as rows."""
    try:
        series = floats(values)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers.") from None
    if series.ndim not in (1, 2) or not fewest <= series.shape[-1] <= _LONGEST or not series.size:
        raise InputError(
            f"{name} must be a series of {fewest} to {_LONGEST:,} values, or have one in each row, but has shape "
            f"{series.shape}."
        )
    if not np.isfinite(series).all():
        place = np.argwhere(~np.isfinite(series))[0].tolist()
        raise InputError(f"{name} has NaN or inf, first at index {place}. These methods need evenly spaced values.")
    return np.atleast_2d(series)


def estimate_of(
    value: Floats, covariance: Floats, outcome: Outcomes, like: ArrayLike, limits: Callable[[float], Limits]
) -> Estimate:
    """From a value and a variance for each series, or a row and a matrix, shaped for the input `like`.

    `limits` gives those of `value` at a level.
    """
    count = value.size // len(value)

    def shaped(figures: Floats, axes: int = 1) -> Any:
        rows = np.where((outcome == OK)[:, None], figures.reshape(len(outcome), -1), np.nan)
        rows = rows.reshape(len(outcome), *[count] * axes) if count > 1 else rows[:, 0]
        return rows if np.ndim(like) > 1 else rows[0]

    def shaped_limits(level: float) -> Limits:
        with np.errstate(all="ignore"):
            lower, upper = limits(level)
        return shaped(lower), shaped(upper)

    variances = np.diagonal(covariance.reshape(-1, count, count), axis1=1, axis2=2)
    return Estimate(
        shaped(value),
        np.sqrt(shaped(variances)),
        *shaped_limits(0.95),
        matrix=shaped(covariance, 2) if count > 1 else None,
        reasons=outcome if np.ndim(like) > 1 else outcome[0],
        limits=shaped_limits,
    )
