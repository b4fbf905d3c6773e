"""The standard error of an online estimate, from a recursion that runs beside it.

An update takes the estimate's error Y to (I + J) Y + noise, where J is the update's Jacobian. So whatever enters the
error is carried on by the same factors, and no limit law is needed. The noise's variance is summed from the updates
themselves, which are called kicks here. There are three biases besides:

- The start: what the factors leave of the first error.
- The step: the error of the rule that integrates the drift.
- The feedback: Y and J depend on the same recent values, so J Y has a mean, which is their covariance. This is the
  bias of order 1/t that any fit of a mean reversion has.
"""

import warnings

import numpy as np
from scipy import linalg

from esseen.kernels.compiling import jitted
from esseen.kernels.lanes import Floats

# A path's errors have a column for each estimate. First come three square blocks: the recent mean of J over the
# learning rate, the covariance of the noise, and the transposed product of the factors. Single rows follow. Updates
# overlap, so a kick is correlated with the two before it.
_STEP, _LAST_KICK, _EARLIER_KICK, _FEEDBACK, _SUMMED_RATE = range(-9, -4)
# Recent means: of the estimate, which is kept as the move since then, and of three squares.
_RECENT_MOVE, _KICK_SQUARE, _REMAINDER_SQUARE, _FEEDBACK_OVER_NOISE = range(-4, 0)
# A recent mean is over about the last quarter of the updates.
_RECENCY = 4
_LARGEST_MEMORY = 0.1
# In sd of the noise. The start's is the least sure, and the other two are as a rule overstated.
_LARGEST_START, _LARGEST_STEP, _LARGEST_FEEDBACK = 1.0, 2.0, 4.0

_BROKEN = "the estimate is NaN or infinite"
_SLOW = (
    "the estimate has not forgotten theta0. Feed more values, raise the learning rate or start nearer; and check that "
    "the data can tell the parameters apart"
)
_COARSE = "the step is too long for this drift. Observe more often"
_SHORT = (
    "the estimate rests on too short a time for how slowly the values revert, which biases it. Feed more values, or "
    "lower the learning rate"
)


def new_errors(paths: int, size: int) -> Floats:
    errors = np.zeros((paths, 3 * size - _STEP, size))
    errors[:, 2 * size : 3 * size] = np.eye(size)
    return errors


@jitted
def watch(
    errors: Floats, done: int, rates: Floats, kick: Floats, remainder: Floats, pull: Floats, feedback: Floats
) -> None:
    """Update one path's recent means, and its feedback, which the mean of J carries on. `feedback` is scratch."""
    size = len(kick)
    share = _RECENCY / (done + _RECENCY)
    for i in range(size):
        feedback[i] = errors[_FEEDBACK, i]
        for j in range(size):
            usual = rates[i] * errors[i, j]
            # The two recent means are correlated too, which hides up to half of the covariance.
            feedback[i] += 2 * (pull[i, j] - usual) * errors[_RECENT_MOVE, j] + usual * errors[_FEEDBACK, j]
            errors[i, j] += share * (pull[i, j] / rates[i] - errors[i, j])
    for i in range(size):
        errors[_FEEDBACK, i] = feedback[i]
        errors[_SUMMED_RATE, i] += rates[i]
        if errors[size + i, i] > 0:
            ratio = feedback[i] ** 2 / errors[size + i, i]
            errors[_FEEDBACK_OVER_NOISE, i] += share * (ratio - errors[_FEEDBACK_OVER_NOISE, i])
        errors[_RECENT_MOVE, i] = (1 - share) * errors[_RECENT_MOVE, i] + kick[i]
        errors[_KICK_SQUARE, i] += share * (kick[i] ** 2 - errors[_KICK_SQUARE, i])
        errors[_REMAINDER_SQUARE, i] += share * (remainder[i] ** 2 - errors[_REMAINDER_SQUARE, i])


@jitted
def carry(errors: Floats, kick: Floats, remainder: Floats, pull: Floats, moved: Floats) -> None:
    """Take one path's errors through an update whose Jacobian is `pull`. `moved` is scratch."""
    size = len(kick)
    for row in range(size, len(errors) + _FEEDBACK):
        for i in range(size):
            total = errors[row, i]
            for j in range(size):
                total += pull[i, j] * errors[row, j]
            moved[row, i] = total
    for i in range(size):
        for j in range(size):
            total = moved[size + i, j] + kick[i] * kick[j]
            total += kick[i] * (moved[_LAST_KICK, j] + moved[_EARLIER_KICK, j])
            total += kick[j] * (moved[_LAST_KICK, i] + moved[_EARLIER_KICK, i])
            for k in range(size):
                total += pull[i, k] * moved[size + k, j]
            errors[size + i, j] = total
            errors[2 * size + i, j] = moved[2 * size + i, j]
        errors[_STEP, i] = moved[_STEP, i] + remainder[i]
        errors[_EARLIER_KICK, i] = moved[_LAST_KICK, i]
        errors[_LAST_KICK, i] = kick[i]


def standard_errors(errors: Floats, moved: Floats, parameters: int) -> Floats:
    """The root mean square error of each path's estimates, which have `moved` so far from their start.

    The biases are known only roughly. So a path gets NaN, and a warning says why, if one of them is too large beside
    the noise, if over a tenth of a first error would be left, or if a step's rule leaves out more than the kick itself.
    That last is asked of the drift's `parameters` only, which come first.
    """
    size = moved.shape[1]
    broken = ~np.asarray(np.isfinite(errors).all(axis=(1, 2)) & np.isfinite(moved).all(axis=1))
    errors = np.where(broken[:, None, None], 0.0, errors)
    memories = _memories(errors)
    with np.errstate(all="ignore"):
        noise = np.sqrt(np.diagonal(errors[:, size : 2 * size], axis1=1, axis2=2))
        start = np.abs(np.einsum("pi,kpij->kpj", moved, memories)).max(axis=0)
        step = np.abs(errors[:, _STEP])
        feedback = np.abs(errors[:, _FEEDBACK])
        out = np.hypot(noise, start + step + feedback)
    rough = errors[:, _REMAINDER_SQUARE] > errors[:, _KICK_SQUARE]
    rough[:, parameters:] = False
    remembered = np.abs(np.linalg.eigvals(memories)).max(axis=0) > _LARGEST_MEMORY
    reasons = {
        _BROKEN: broken[:, None],
        _COARSE: rough | (step > _LARGEST_STEP * noise),
        _SLOW: remembered | (start > _LARGEST_START * noise),
        _SHORT: ~(noise > 0) | (errors[:, _FEEDBACK_OVER_NOISE] > _LARGEST_FEEDBACK**2),
    }
    refused = np.zeros(len(out), dtype=bool)
    for reason, faults in reasons.items():
        new = faults.any(axis=1) & ~refused
        if new.any():
            which = f" for {new.sum()} of {len(out)} paths" if len(out) > 1 else ""
            warnings.warn(f"There is no standard error{which}: {reason}.", RuntimeWarning, stacklevel=3)
        refused |= new
    out[refused] = np.nan
    return np.asarray(out)


def _memories(errors: Floats) -> Floats:
    """The share of a first error that is left, transposed: by J along the way, and if J had always been as it is now.

    Where the drift is not linear in its parameters, the true share lies about between the two.
    """
    size = errors.shape[2]
    with np.errstate(all="ignore"):
        as_now = linalg.expm(errors[:, _SUMMED_RATE, :, None] * errors[:, :size])
    as_now = np.where(np.isfinite(as_now), as_now, 1.0)
    return np.stack([errors[:, 2 * size : 3 * size], as_now.transpose(0, 2, 1)])
