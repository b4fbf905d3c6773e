"""Corrects the estimate of any drift for the step, on a path that was sampled from continuous time.

Over a step the drift f adds up to about the mean of its two ends, where Euler's scheme takes the first alone. The later
end holds that step's own noise, so least squares would be biased. The drift's slopes h at the start of the step do not,
so the residuals are made orthogonal to those, as instrumental variables do.

Rough noise also has swings within a step, which the mean of the ends misses and which look like reversion. They add
K dt sum(dh df) to the equation. K is known for a straight line in x, whose estimate is then free of the step.

What is left for other drifts is measured by fitting every second value too. A bias of at least first order in the step
is at most the distance between the two fits. That distance is stretched for a drift that jumps, whose bias is of lower
order, and where it is a large share of the drift, since a bias that has taken most of the drift can grow little more.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import special

from esseen.kernels.fractional.drift import Drift
from esseen.kernels.fractional.precision import Precision
from esseen.kernels.lanes import Floats
from esseen.kernels.stacks import matvec, transposed, vecdot

TOO_FAST = "reverts too fast for this dt"

_ALIASES = 24
# Past this share beyond the logarithm, the residuals have long memory: the limit comes slowly, and se is wrong.
_LARGEST_CORRECTION = 0.1
# The most that the distance to the fit of every second value is taken to be, as a share of the drift.
_LARGEST_CHANGE = 0.4
# Measured on a double well and on sign(x): the pulls up to which that distance bounds the bias, and a jump's order.
_FASTEST_IF_CURVED, _FASTEST_AT_A_JUMP, _ORDER_AT_A_JUMP = 0.7, 0.25, 0.4
# In squared standard errors. It is added to the size of the drift, so that a share of a drift near 0 is not just noise.
_FAINT_DRIFT = 10
_MOST_STEPS = 30
_NUDGE = 0.01
# The last step, in standard errors.
_SETTLED = 1e-2


@dataclass(frozen=True)
class Corrected:
    """For each path.

    Attributes:
        theta: The estimate, or NaN where its equation has no root near Euler's estimate.
        covariance: For steps whose noise has variance 1.
        leftover: The size of the bias that is left in `theta`, with either sign.
        stretch: What the distance to the fit of every second value was multiplied by, to give that.
        drift: What the drift at `theta` would add in a step, at each value of the path.
        pull: The share by which the drift shrinks in a step. For a straight line it is near the speed times dt.
        excess: Above 1, the step is too long.
        thinned_shocks: The residuals of Euler's fit of `every_second` value, if there was one.
    """

    theta: Floats
    covariance: Floats
    leftover: Floats
    stretch: Floats
    drift: Floats
    pull: Floats
    excess: Floats
    thinned_shocks: Floats | None = None

    def covariance_for(self, variance: Floats) -> Floats:
        """For steps whose noise has this variance, with the leftover bias counted as one more error."""
        leftover = self.leftover[:, :, None] * self.leftover[:, None]
        return np.asarray(variance[:, None, None] * self.covariance + leftover)


def correct(drift: Drift, paths: Floats, dt: float, hurst: float, euler: Floats, precision: Precision) -> Corrected:
    """From Euler's estimate for the path in each row. `precision` is that of its steps."""
    changes = np.diff(paths)
    noise = np.sqrt(np.mean(changes**2, axis=1, keepdims=True))
    theta, moving = euler.copy(), np.arange(len(paths))
    along = drift.along(theta, paths, dt)
    equation = _Equation(paths, along, hurst, precision)
    for _ in range(_MOST_STEPS):
        step, back = equation.newton_step(along)
        errors = noise * np.sqrt(np.diagonal(back @ equation.variance @ transposed(back), axis1=1, axis2=2))
        theta[moving] += step[moving]
        moving = moving[(np.abs(step) > _SETTLED * errors).any(axis=1)[moving]]
        if not moving.size:
            break
        along[moving] = drift.along(theta[moving], paths[moving], dt)
    theta[moving] = np.nan
    covariance = back @ (equation.variance + equation.aliased_variance(along)) @ transposed(back)
    # K moves with the pull, and so with the estimate's own error.
    nudged, share = (_swing_share(each * equation.pull, hurst, changes.shape[1]) for each in (1 + _NUDGE, 1))
    covariance *= (1 + 2 * equation.pull * (nudged - share) / _NUDGE)[:, None, None] ** 2
    halves = every_second(paths)
    coarse = 2 * every_second(along)
    thinned = _Equation(halves, coarse, hurst, Precision(hurst, halves.shape[-1] - 1))
    distance = thinned.newton_step(coarse)[0].mean(axis=0)
    excess = _excess(drift, np.maximum(equation.fastest_pull(), equation.pull), hurst, changes.shape[1])
    size = equation.size + _FAINT_DRIFT * noise[:, 0] ** 2
    stretch = _stretch(drift, np.sqrt(vecdot(distance, matvec(equation.variance, distance)) / size), excess)
    # A fixed straight line has no bias left, so there the distance is only noise.
    leftover = np.zeros_like(theta) if drift.is_straight and not drift.has_time else stretch[:, None] * distance
    return Corrected(
        theta,
        covariance,
        leftover,
        stretch,
        along[:, 0],
        equation.pull,
        excess,
        thinned.euler_shocks(coarse),
    )


def _stretch(drift: Drift, change: Floats, excess: Floats) -> Floats:
    """The bias over the distance to the fit of every second value. `change` is that distance over the drift."""
    # This is right if 1 / theta grows in proportion to the step.
    stretch = 1 / (1 - 2 * np.minimum(change, _LARGEST_CHANGE))
    if not drift.is_straight:
        # Near the longest step, the bias of a curved drift is up to twice as large again.
        stretch *= 1 + np.minimum(excess, 1) ** 2
    if drift.jumps:
        stretch /= 2**_ORDER_AT_A_JUMP - 1
    return np.asarray(stretch)


def _excess(drift: Drift, pull: Floats, hurst: float, n: int) -> Floats:
    """The pull over the most that can be corrected. A straight line, whose bias is known, has the benefit of doubt."""
    most = _line_limits(hurst)[0][-1]
    if drift.is_straight:
        return np.asarray(np.maximum(least_pull(pull, n) / most, pull))
    return np.asarray(pull / min(most, _FASTEST_AT_A_JUMP if drift.jumps else _FASTEST_IF_CURVED))


def uncorrected(theta: Floats, covariance: Floats, drift: Floats, precision: Precision) -> Corrected:
    """For paths from Euler's scheme, whose estimate has no such bias."""
    none = np.zeros(len(theta))
    pull = _pull(drift, precision.solve(drift[:, :-1]))
    return Corrected(theta, covariance, np.zeros_like(theta), none, drift, pull, none)


def every_second(values: Floats) -> Floats:
    """The even and the odd places of the last axis, equally many, on a new first axis."""
    count = values.shape[-1] // 2
    return np.stack([values[..., 0 : 2 * count : 2], values[..., 1 : 2 * count : 2]])


def shocks(paths: Floats, drift: Floats) -> Floats:
    """The change over each step, less the mean of the drift at its ends."""
    return np.asarray(np.diff(paths) - (drift[..., 1:] + drift[..., :-1]) / 2)


class _Equation:
    """The estimating equation, with its instruments fixed. `along` is what `Drift.along` gives."""

    def __init__(self, paths: Floats, along: Floats, hurst: float, precision: Precision) -> None:
        solved, changes = precision.solve(along[..., :-1]), np.diff(along)
        self._hurst = hurst
        self._steps = np.diff(paths)
        self._instruments = solved[..., 1:, :]
        self.size = vecdot(solved[..., 0, :], along[..., 0, :-1])
        self.pull = _pull(along[..., 0, :], solved[..., 0, :])
        self.variance = self._instruments @ transposed(along[..., 1:, :-1])
        self._shrinking = -self._instruments @ transposed(changes[..., 1:, :])
        swings = _swing_share(self.pull, hurst, self._steps.shape[-1])[..., None, None] * changes[..., 1:, :]
        # The weight of the drift at each value.
        self._weights = np.zeros_like(along[..., 1:, :])
        self._weights[..., :-1] = self._instruments / 2 + swings
        self._weights[..., 1:] += self._instruments / 2 - swings

    def newton_step(self, along: Floats) -> tuple[Floats, Floats]:
        """The step toward the root, and the inverse of the equation's slopes."""
        weighted = self._weights @ transposed(along)
        back = _inverse(weighted[..., 1:])
        return matvec(back, matvec(self._instruments, self._steps) - weighted[..., 0]), back

    def euler_shocks(self, along: Floats) -> Floats:
        """The residuals of Euler's scheme, after one step of Gauss and Newton toward the top of its likelihood."""
        residuals = self._steps - along[..., 0, :-1]
        step = matvec(_inverse(self.variance), matvec(self._instruments, residuals))
        return np.asarray(residuals - matvec(transposed(along[..., 1:, :-1]), step))

    def fastest_pull(self) -> Floats:
        """The largest pull of any mix of the drift's slopes. A bias that shrinks the estimate does not shrink this."""
        pulls = _inverse(self.variance) @ (self._shrinking + transposed(self._shrinking)) / 2
        return np.asarray(np.linalg.eigvals(np.nan_to_num(pulls, posinf=0, neginf=0)).real.max(axis=-1))

    def aliased_variance(self, along: Floats) -> Floats:
        """What sampling adds to `variance`. It matters most for a level below H = 1/2.

        Swings as fast as the step look constant, so they add white noise to the path: the sum of its spectrum over the
        multiples of 2 pi. That enters the residuals times the drift's slope in x.
        """
        power = 2 * self._hurst + 1
        white = 2 * special.gamma(power) * np.sin(np.pi * self._hurst) * special.zeta(power) / (2 * np.pi) ** power
        squared_slope = np.sum(np.diff(along[:, 0]) ** 2, axis=1) / np.sum(self._steps**2, axis=1)
        return np.asarray(white * squared_slope[:, None, None] * (self._instruments @ transposed(self._instruments)))


def _pull(drift: Floats, solved: Floats) -> Floats:
    """The share by which the drift shrinks in a step. `solved` is the precision times the drift at each start."""
    return np.asarray(np.nan_to_num(-vecdot(solved, np.diff(drift)) / vecdot(solved, drift[..., :-1])))


def least_pull(pull: Floats, n: int) -> Floats:
    """The slowest that is plausible after n steps. It is four standard errors down, since a fit overstates a pull."""
    return np.asarray((pull - 4 * np.sqrt(2 * pull.clip(0) / n)).clip(0, 1))


def _swing_share(pull: Floats, hurst: float, n: int) -> Floats:
    """K. It comes from swings that are slower than the reversion, so those slower than the whole path are left out."""
    pulls, shares = _line_limits(hurst)
    slowest = 2 / n
    return np.asarray(np.interp(np.maximum(pull, slowest), pulls, shares) - np.interp(slowest, pulls, shares))


@functools.lru_cache(maxsize=128)
def _line_limits(hurst: float) -> tuple[Floats, Floats]:
    """For fractional OU at rising speeds, as far as they are trusted: the limit of the pull, and K.

    The pull regresses whitened increments on whitened levels, so its limit is the mean of 1 - cos(w) under the ratio of
    the sampled path's spectrum to that of fractional noise. For H = 1/2 that is 1 - exp(-speed dt).
    """
    nodes, weights = special.roots_sh_legendre(8)
    frequencies = np.pi * np.exp(-np.arange(40)[:, None] - nodes).ravel()
    weights = np.tile(weights, 40) * frequencies
    decays = np.geomspace(1e-7, 4, 229)
    power, turns = 2 * hurst + 1, frequencies / (2 * np.pi)
    far = (special.zeta(power, _ALIASES + turns) + special.zeta(power, _ALIASES + 1 - turns)) / (2 * np.pi) ** power
    path, motion = np.tile(far, (len(decays), 1)), far.copy()
    for alias in range(-_ALIASES, _ALIASES):
        w = np.abs(frequencies + 2 * np.pi * alias)
        path += w ** (1 - 2 * hurst) / (decays[:, None] ** 2 + w**2)
        motion += w**-power
    differencing = 4 * np.sin(frequencies / 2) ** 2
    whitened_levels = path / (motion * differencing) @ weights
    pulls = path / motion @ weights / (2 * whitened_levels)
    changes = special.gamma(power) * np.sin(np.pi * hurst) * (path * differencing) @ weights
    shares = whitened_levels / changes * (1 - pulls / 2 - pulls / decays)
    trusted = np.cumprod(np.abs(pulls / -np.expm1(-decays) - 1) < _LARGEST_CORRECTION).astype(bool)
    return pulls[trusted], shares[trusted]


def _inverse(matrices: Floats) -> Floats:
    """NaN where there is none."""
    regular = (np.abs(np.linalg.det(matrices)) > 0)[..., None, None]
    return np.where(regular, np.linalg.inv(np.where(regular, matrices, np.eye(matrices.shape[-1]))), np.nan)
