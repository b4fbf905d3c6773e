"""Performance measures of a simulation study, with Monte Carlo standard errors (Morris, White and Crowther 2019)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import Floats
from esseen.stats.coverage import limits_of, misses, rejections

Label = str | int | float
Measures = dict[str, tuple[float, float]]
MEASURES = (
    *("bias", "rbias", "medbias", "mean", "empse", "mse", "rmse", "medae", "modelse", "medse", "relerror", "relprec"),
    *("cover", "becover", "width", "medwidth", "power", "failed", "warned", "used", "seconds"),
)
Places = NDArray[np.intp]
_ROLES = ("estimate", "truth", "se", "lower", "upper", "pvalue", "df")


@dataclass(frozen=True)
class Cell:
    """One method in one condition. Each column has a value for every replicate, or NaN.

    Attributes:
        data_sets: The number of each row's data set, if that is known.
        truth_se: The standard error of the truth.
    """

    group: dict[str, Label]
    columns: Mapping[str, Floats]
    measures: Measures = field(default_factory=dict)
    data_sets: Places | None = None
    truth_se: float = 0.0

    def pairs_with(self, other: "Cell") -> tuple[Places, Places] | None:
        """The places in each of the data sets that both have, or None if those are not known."""
        if self.data_sets is None or other.data_sets is None:
            return None
        return np.intersect1d(self.data_sets, other.data_sets, assume_unique=True, return_indices=True)[1:]

    @property
    def name(self) -> str:
        return group_name(self.group)

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def missing(self) -> int:
        return int(incomplete(self.columns).sum())


def group_name(group: Mapping[str, Label]) -> str:
    return ", ".join(f"{name}={value}" for name, value in group.items()) or "all rows"


def incomplete(columns: Mapping[str, Floats]) -> NDArray[np.bool_]:
    """The rows on which the method failed, in any of its fields."""
    return np.asarray(np.isnan(np.stack([values for role, values in columns.items() if role in _ROLES])).any(axis=0))


def _median(values: Floats) -> tuple[float, float]:
    """Its error is from the order statistics that hold it at 95% (McKean and Schrader 1984)."""
    ordered = np.sort(values[~np.isnan(values)])
    count = len(ordered)
    if count < 2:
        return math.nan, math.nan
    low = max(round((count + 1) / 2 - 1.96 * math.sqrt(count) / 2), 1) - 1
    middle = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    return float(middle), float(ordered[-1 - low] - ordered[low]) / (2 * 1.96)


def _mean(values: Floats) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    return (
        (float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values)))
        if len(values) > 1
        else (math.nan, math.nan)
    )


def _variance_of_squares(errors: Floats) -> float:
    """Of the standardised errors: 2 as for normal ones, unless their kurtosis is 4 standard errors above the normal 3.

    The published formulas take normal errors, and are several times too small for skewed ones.
    """
    errors = errors[np.isfinite(errors)]
    squares = np.square((errors - errors.mean()) / errors.std()) if len(errors) > 1 else np.ones(1)
    return float(squares.var()) if squares.var() > 2 + 4 * math.sqrt(24 / len(squares)) else 2.0


def share(events: NDArray[np.bool_]) -> tuple[float, float]:
    share = float(events.mean()) if len(events) else math.nan
    return share, math.sqrt(share * (1 - share) / max(len(events), 1))


@np.errstate(all="ignore")
def measures_of(columns: Mapping[str, Floats], level: float) -> Measures:
    """Each measure uses the rows that have what it needs. A column that has no role gets its mean."""
    found = _of_estimates(columns) if "estimate" in columns else {}
    limits = limits_of(columns, level, columns.get("df"))
    if limits:
        known = ~np.isnan(limits[0]) & ~np.isnan(limits[1])
        # One-sided intervals have no width to speak of.
        if np.isfinite(widths := (limits[1] - limits[0])[known]).any():
            found |= {"width": _mean(widths), "medwidth": _median(widths)}
        judged = known & ~np.isnan(columns.get("truth", 0))
        if "truth" in columns:
            found["cover"] = share(~misses(limits, columns["truth"])[judged])
        if "bias" in found:
            bias = _mean((columns["estimate"] - columns["truth"])[judged])[0]
            found["becover"] = share(~misses(limits, columns["truth"] + bias)[judged])
    rejected = rejections(columns, level, columns.get("df"))
    if rejected is not None:
        found["power"] = share(rejected[~np.isnan(columns["pvalue"]) if "pvalue" in columns else known])
    found["failed"] = share(incomplete(columns))
    if "warned" in columns:
        found["warned"] = share(columns["warned"] > 0)
    found |= {f"mean {name}": _mean(values) for name, values in columns.items() if name not in (*_ROLES, "warned")}
    # A constant has an error of rounding alone.
    return {
        name: (float(value), 0.0 if error < 1e-14 * abs(value) else float(error))
        for name, (value, error) in found.items()
    }


def _of_estimates(columns: Mapping[str, Floats]) -> dict[str, Any]:
    errors = columns["estimate"] - columns.get("truth", 0)
    centre = _mean(errors)
    spread, of_log_spread = _spread(errors)
    found: dict[str, Any] = {"empse": (spread, spread * np.sqrt(of_log_spread))}
    if "truth" in columns:
        mse, mse_error = _mean(errors**2)
        found |= {"bias": centre, "medbias": _median(errors), "medae": _median(np.abs(errors)), "mse": (mse, mse_error)}
        found["rmse"] = np.sqrt(mse), mse_error / (2 * np.sqrt(mse))
        found["rbias"] = _mean(errors / columns["truth"]) if columns["truth"].all() else (math.nan, math.nan)
    else:
        found["mean"] = centre
    if "se" in columns:
        variance, variance_error = _mean(columns["se"] ** 2)
        model = np.sqrt(variance)
        found |= {"modelse": (model, variance_error / (2 * model)), "medse": _median(columns["se"])}
        found["relerror"] = _relative_error(errors, columns["se"])
    return found


def _spread(errors: Floats) -> tuple[Any, Any]:
    """The standard deviation, and the variance of its logarithm."""
    count = int(np.isfinite(errors).sum())
    return np.float64(_mean(errors)[1] * math.sqrt(count)), _variance_of_squares(errors) / np.float64(4 * (count - 1))


def _relative_error(errors: Floats, se: Floats) -> tuple[float, float]:
    """Both of its parts use the same rows."""
    both = ~np.isnan(errors + se)
    spread, of_log_spread = _spread(errors[both])
    variance, variance_error = np.array(_mean(se[both] ** 2))
    ratio = np.sqrt(variance) / spread
    return 100 * (ratio - 1), 100 * ratio * np.sqrt((variance_error / (2 * variance)) ** 2 + of_log_spread)


def relative_precision(
    errors: Floats, reference: Floats, pairs: tuple[NDArray[np.intp], NDArray[np.intp]] | None
) -> tuple[float, float]:
    """The gain in precision over another method, in percent. Without `pairs` it has no standard error.

    For normal errors with f and g degrees of freedom, of which m pairs have correlation r, the log of the ratio of
    variances has variance 2/f + 2/g - 4 r^2 (m - 1) / (f g). With every row paired, that is the published formula.
    For heavier tails, the variances and the covariance of the squared errors take the place of 2 and 2 r^2.
    """
    own = errors[np.isfinite(errors)]
    other = reference[np.isfinite(reference)]
    if min(len(own), len(other)) < 2:
        return math.nan, math.nan
    if np.array_equal(errors, reference, equal_nan=True):
        return 0.0, 0.0
    with np.errstate(all="ignore"):
        gain = other.var(ddof=1) / own.var(ddof=1)
        error = math.nan
        if pairs is not None:
            paired = np.stack([errors[pairs[0]], reference[pairs[1]]])
            paired = paired[:, np.isfinite(paired).all(axis=0)]
            f = len(own) - 1
            g = len(other) - 1
            m = paired.shape[1]
            a = _variance_of_squares(own)
            b = _variance_of_squares(other)
            together = 0.0
            if m > 2:
                squares = np.square(paired - paired.mean(axis=1, keepdims=True))
                together = np.corrcoef(*paired)[0, 1] ** 2 if a == b == 2 else np.corrcoef(*squares)[0, 1]
            error = gain * np.sqrt(np.maximum(a / f + b / g - 2 * np.sqrt(a * b) * together * (m - 1) / (f * g), 0))
        return float(100 * (gain - 1)), float(100 * error)
