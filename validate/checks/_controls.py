"""Control variates: numbers of known mean 0 that come with each replicate, and take noise out of its mean.

The regression needs 30 replicates for each control. None is used with `support=` or after a failed replicate, and nor
is one with heavy tails, missing values or an exact fit.
"""

from dataclasses import dataclass

import numpy as np

from esseen import intervals
from esseen.arguments import Floats
from esseen.errors import UsageError
from esseen.studies.sample import Sample

# Far below any alpha, since a refusal of a sound control would make a test flaky.
_FALSE_REFUSAL = 1e-9
# A control whose own mean has no interval even at this level is too heavy in the tails, or has hardly varied.
_MILD_LEVEL = 1e-3
_ROWS_A_CONTROL = 30
_ROUNDING = 1e-9
ASSUMPTION = "if the control has a mean of 0"
_UNUSED = (
    "The control was not used. That takes 30 replicates for each, no failed replicate or missing control, and tails "
    "light enough for an interval."
)


@dataclass(frozen=True)
class Controlled:
    """The mean of some values, and its influence values. `worth` is the factor by which their variance has shrunk."""

    mean: float
    influence: Floats
    worth: float


def controlled_mean(sample: Sample, values: Floats, level: float) -> Controlled | None:
    """The intercept of the regression of the values on the controls. None if there is none that gives an interval.

    The influence values are the leave-one-out residuals, weighted as in the intercept (HC3; MacKinnon and White 1985).
    Fitting the slopes on the same replicates biases the intercept by about their covariance with the leverages, which
    is taken off.
    """
    control = sample.control
    count = len(values)
    # Among the replicates that did not fail, a control need not have mean 0.
    if control is None or sample.failed or count < _ROWS_A_CONTROL * control.shape[1] or not np.isfinite(control).all():
        return None
    _require_mean_zero(control)
    control = control[:, [not intervals.widened_student(column, _MILD_LEVEL).withheld for column in control.T]]
    if not control.size:
        return None
    means = control.mean(axis=0)
    scales = np.ptp(control, axis=0)
    basis, sizes, axes = np.linalg.svd((control - means) / scales, full_matrices=False)
    kept = sizes > 1e-8 * sizes[0]
    basis = basis[:, kept]
    offset = axes[kept] @ (means / scales) / sizes[kept]
    deviations = values - values.mean()
    slopes = basis.T @ deviations
    leverages = np.square(basis).sum(axis=1)
    residuals = (deviations - basis @ slopes) / np.maximum(1 - 1 / count - leverages, 1e-6)
    influence = residuals * (1 - count * (basis @ offset))
    # An exact fit may hide a rare event in which it fails.
    if np.ptp(residuals) <= _ROUNDING * np.ptp(values) or intervals.widened_student(influence, level).withheld:
        return None
    mean = values.mean() - offset @ slopes + leverages @ residuals / count
    return Controlled(float(mean), influence, float(values.var() / influence.var()))


def remark_on(sample: Sample, controlled: Controlled | None) -> str:
    if controlled:
        return f"The control makes each replicate worth {controlled.worth:.3g}."
    return "" if sample.control is None else _UNUSED


def _require_mean_zero(control: Floats) -> None:
    for index, column in enumerate(control.T):
        interval = intervals.widened_student(column, _FALSE_REFUSAL / control.shape[1])
        if interval.lower > 0 or interval.upper < 0:
            raise UsageError(
                f"A control must have mean 0, but that of control{f' {index}' if control.shape[1] > 1 else ''} is "
                f"{interval.estimate:.3g} in {len(column):,} replicates, which is no chance. Subtract its true mean."
            )
