"""The value function Q(s, z): one hidden layer whose units narrow toward expiry, so that they can form a payoff's kink.

With tau = 1 - s, unit j has the width h = sqrt(e_j + tau), a = (w_j . z + u_j tau + b_j) / h, and the output
h softplus(a). D = T (d/dt + L - r) Q = Q_s + k' Laplacian(Q) / 2 - r T Q is in closed form, and costs O(units d).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from esseen.kernels.american.option import Option
from esseen.kernels.lanes import Floats

Parameters = dict[str, Any]

_PILOT = 4000


class Network:
    """Q and the payoff are measured in `unit`, the spread of the payoff at expiry, so no currency scale matters."""

    def __init__(self, option: Option, rng: np.random.Generator, units: int, dtype: Any = np.float32) -> None:
        self.option, self.dtype, d = option, dtype, option.assets
        payoffs = option.payoff(1.0, option.normals(rng, _PILOT) * np.sqrt(option.clock(1.0)))
        # Far out of the money few draws pay. Then the spread of the assets themselves sets the scale.
        self.unit, self.mean_payoff = max(float(payoffs.std()), 0.02 * option.spread), float(payoffs.mean())
        drawn = {
            "w": rng.normal(0, 0.3 / d**0.5, (d, units)),
            "b": rng.normal(size=units),
            "c": rng.normal(0, 0.1 / units**0.5, units),
        }
        self.parameters: Parameters = {
            name: value.astype(dtype) for name, value in (drawn | {"u": np.zeros(units), "c0": np.zeros(())}).items()
        }
        self.floors = np.geomspace(1e-3, 1, units).astype(dtype)

    def at(self, s: Any, z: Floats) -> "Evaluation":
        """At one time, or at one for each row of z."""
        p, column = self.parameters, np.reshape(s, (-1, 1))
        tau, speed = (1 - column).astype(self.dtype), np.asarray(self.option.clock_speed(column), self.dtype)
        points, width = z.astype(self.dtype), np.sqrt(self.floors + tau)
        a = (points @ p["w"] + (p["u"] * tau + p["b"])) / width
        small = np.exp(-np.abs(a))
        # Flushed, because subnormal numbers are very slow and change nothing here.
        small[small < 1e-12] = 0
        soft, share = np.maximum(a, 0) + np.log1p(small), 1 / (1 + small)
        slope, bend = np.where(a > 0, share, small * share), small * share * share / width
        reach, interest = speed * np.square(p["w"]).sum(axis=0), self.option.rate * self.option.maturity
        output = width * soft
        generated = reach * bend / 2 - p["u"] * slope + (a * slope - soft) / (2 * width) - interest * output
        value, residual = p["c0"] + output @ p["c"], generated @ p["c"] - interest * p["c0"]
        return Evaluation(self, points, tau, speed, width, a, slope, bend, reach, output, generated, value, residual)

    @property
    def value(self) -> float:
        """Q(0, x0), in currency. It is an estimate of the American price, and no bound."""
        return self.unit * float(self.at(0.0, np.zeros((1, self.option.assets))).value[0])


@dataclass(frozen=True)
class Evaluation:
    """`value` is Q and `residual` is D at each point. The rest is by point and unit; `bend` is sigmoid'(a) / h."""

    network: Network
    points: Any
    tau: Any
    speed: Any
    width: Any
    a: Any
    slope: Any
    bend: Any
    reach: Any
    output: Any
    generated: Any
    value: Any
    residual: Any

    def gradient(self, of_value: Any, of_residual: Any) -> Parameters:
        """Of the sum over the points of of_value Q + of_residual D."""
        network, p = self.network, self.network.parameters
        of_value, y = of_value.astype(network.dtype), of_residual.astype(network.dtype)
        net = of_value - network.option.rate * network.option.maturity * y
        curve = self.bend * ((self.reach * (1 - 2 * self.slope) + self.a) / (2 * self.width) - p["u"])
        inner = p["c"] * (net[:, None] * self.slope + y[:, None] * curve)
        return {
            "c0": net.sum(),
            "c": of_value @ self.output + y @ self.generated,
            "b": inner.sum(axis=0),
            "u": (self.tau * inner).sum(axis=0) - p["c"] * (y @ self.slope),
            "w": self.points.T @ inner + p["c"] * ((y * self.speed[:, 0]) @ self.bend) * p["w"],
        }
