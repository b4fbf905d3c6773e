"""What theory says of SGDCT on its test models. Nothing here touches a kernel.

Notation: Y = estimate - truth, alpha(t) = c_alpha / (c_0 + t), H = the curvature of the mean loss, k = c_alpha H.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import integrate, optimize, stats


@dataclass(frozen=True)
class Moments:
    mean: float
    variance: float
    skewness: float


@dataclass(frozen=True)
class OrnsteinUhlenbeck:
    """dX = -theta X dt + dW, with Euler data that start from their stationary law, and the Euler update."""

    theta: float = 1.0
    theta0: float = 2.5
    c_alpha: float = 4.0
    c_0: float = 10.0
    dt: float = 0.1

    @property
    def curvature(self) -> float:
        """H = E X^2, under the law of the Euler chain and not of the diffusion: they differ by theta dt / 2."""
        return 1 / (self.theta * (2 - self.theta * self.dt))

    @property
    def k(self) -> float:
        return self.c_alpha * self.curvature

    @property
    def limit_variance(self) -> float:
        """J = c_alpha^2 H integral exp(-2s (k - 1/2)) ds."""
        return self.c_alpha**2 * self.curvature / (2 * self.k - 1)

    @property
    def printed_limit_variance(self) -> float:
        """With the exponent -2s (k - 1) of Bishwal's (3.6), reading the curvature for its loss (or J is infinite)."""
        return self.c_alpha**2 * self.curvature / (2 * self.k - 2)

    @property
    def berry_esseen_constant(self) -> float:
        """The limit of sqrt(t) D_t for k > 1, from the Edgeworth series with mean b/t and skewness G/sqrt(t)."""
        r, k, spread = 1 - self.theta * self.dt, self.k, math.sqrt(self.limit_variance)
        b, g = 2 * r * k**2 / (k - 1), 6 * r * k / ((3 * k - 2) * spread)
        return (b / spread - g / 6) / math.sqrt(2 * math.pi)

    def moments(self, t: float) -> Moments:
        """Of the estimate at time t, exactly."""
        return _exact_moments(self, round(t / self.dt))


@functools.cache
def _exact_moments(setting: OrnsteinUhlenbeck, steps: int) -> Moments:
    """A step is Y' = A Y + B with A = 1 - alpha x^2 dt and B = -alpha x (x' - r x), so E[Y^j; X = x] obeys a recursion.

    The trapezoid rule on this grid integrates the Gaussian transition to rounding.
    """
    dt, spread = setting.dt, math.sqrt(setting.curvature)
    spacing = 0.7 * math.sqrt(dt)
    x = spacing * np.arange(-(nodes := math.ceil(8 * spread / spacing)), nodes + 1)
    shock = x[None, :] - (1 - setting.theta * dt) * x[:, None]
    transition = stats.norm.pdf(shock, scale=math.sqrt(dt)) * spacing
    with_noise = [transition * (-x[:, None] * shock) ** power for power in range(4)]
    q = [stats.norm.pdf(x, scale=spread) * spacing * (setting.theta0 - setting.theta) ** j for j in range(4)]
    for step in range(steps):
        alpha = setting.c_alpha / (setting.c_0 + step * dt)
        carried = [(1 - alpha * dt * x**2) ** i * q[i] for i in range(4)]
        q = [
            sum(math.comb(j, i) * alpha ** (j - i) * carried[i] @ with_noise[j - i] for i in range(j + 1))
            for j in range(4)
        ]
    first, second, third = (float(np.sum(q[j]) / np.sum(q[0])) for j in (1, 2, 3))
    variance = second - first**2
    return Moments(setting.theta + first, variance, (third - 3 * first * variance - first**3) / variance**1.5)


@dataclass(frozen=True)
class Location:
    """dX = (theta - X) dt + sigma dW. X cancels from the update, so the estimate is exactly Gaussian."""

    k: float
    sigma: float = 1.0
    theta: float = 0.0
    theta0: float = 1.0
    c_0: float = 1.0
    dt: float = 0.1

    @property
    def c_alpha(self) -> float:
        return self.k * self.sigma**2

    @property
    def limit_variance(self) -> float:
        return self.c_alpha**2 / (self.sigma**2 * (2 * self.k - 1))

    def moments(self, t: float) -> Moments:
        """Each Euler step multiplies Y by 1 - alpha dt / sigma^2, and adds noise of variance alpha^2 dt / sigma^2."""
        mean, variance = self.theta0 - self.theta, 0.0
        for step in range(round(t / self.dt)):
            alpha = self.c_alpha / (self.c_0 + step * self.dt)
            kept = 1 - alpha * self.dt / self.sigma**2
            mean, variance = kept * mean, kept**2 * variance + alpha**2 * self.dt / self.sigma**2
        return Moments(self.theta + mean, variance, 0.0)

    def continuous_distance(self, t: float) -> float:
        """The Kolmogorov distance of sqrt(t/J) Y to the standard normal law, as dt tends to 0."""
        tau, x = self.c_0 + t, np.linspace(-4, 4, 8001)
        mean = (self.theta0 - self.theta) * (self.c_0 / tau) ** self.k * math.sqrt(t / self.limit_variance)
        spread = math.sqrt(t / tau * (1 - (self.c_0 / tau) ** (2 * self.k - 1)))
        return float(np.abs(stats.norm.cdf(x, mean, spread) - stats.norm.cdf(x)).max())


@dataclass(frozen=True)
class WrongModel:
    """Data with unit noise and another drift, fitted by -theta x. `noise` is hbar by the sign of the Poisson term."""

    theta: float
    curvature: float
    noise: dict[int, float]

    @classmethod
    def of(cls, drift: Callable[[Any], Any]) -> "WrongModel":
        x = np.linspace(-4, 4, 16_001) + optimize.brentq(drift, -5, 5)
        density = np.exp(2 * integrate.cumulative_trapezoid(drift(x), x, initial=0))
        curvature = float(np.average(x**2, weights=density))
        theta = float(np.average(-x * drift(x), weights=density)) / curvature
        flux = 2 * integrate.cumulative_trapezoid(x * (drift(x) + theta * x) * density, x, initial=0)
        slope = np.where(density > 1e-7 * density.max(), flux / density, 0)
        return cls(
            theta, curvature, {sign: float(np.average((sign * slope - x) ** 2, weights=density)) for sign in (1, 0, -1)}
        )

    def limit_variance(self, c_alpha: float, poisson: int = 1) -> float:
        return c_alpha**2 * self.noise[poisson] / (2 * c_alpha * self.curvature - 1)
