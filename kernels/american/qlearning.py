"""Learns V(x) = E integral exp(-discount t) reward(x + W_t) dt by Q-learning (Bishwal, (4.4)) or by SGDCT (4.5)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from esseen.kernels.arguments import Start, positive, require_choice, starting_points, steps_at
from esseen.kernels.lanes import Floats

_FORMS = ("expected", "sampled", "continuous")


class QLearning:
    """Descends on the squared Bellman residual of `value`, a formula in x and theta. Call it as `SGDCT` is called.

    "expected" is the first (4.4), which takes the mean over the next state (here by Gauss-Hermite quadrature).
    "sampled" is the second, which puts the next state in its place, and so is biased, wholly so as dt falls.
    "continuous" is (4.5), their limit by Ito's formula.
    """

    def __init__(
        self,
        form: str,
        *,
        reward: str,
        value: str,
        discount: float,
        dt: float,
        rate: str,
        theta0: Start = 0.0,
        x0: Start = 0.0,
    ) -> None:
        # These bring SymPy, which is slow to import, and which pricing an option does without.
        import sympy

        from esseen.kernels.euler import Euler, Simulation
        from esseen.kernels.formula import symbol
        from esseen.kernels.model import Model
        from esseen.kernels.recursion import recursion
        from esseen.kernels.sgdct.rates import read_rate
        from esseen.kernels.stepping import DT, increments_of

        require_choice("form", form, _FORMS)
        self.model, self.theta0 = Model([value]), theta0
        x, q, gamma = symbol("x"), self.model.drift[0], sympy.Symbol("<discount>", positive=True)
        if form == "continuous":
            residual = self.model.parse(reward) + q.diff(x, 2) / 2 - gamma * q
        else:
            nodes, weights = np.polynomial.hermite_e.hermegauss(5)
            expected = sum(
                w * q.subs(x, x + node * sympy.sqrt(DT))
                for node, w in zip(nodes, weights / math.sqrt(2 * math.pi), strict=True)
            )
            following = expected if form == "expected" else q.subs(x, x + increments_of(self.model)[0])
            residual = self.model.parse(reward) + (sympy.exp(-gamma * DT) * following - q) / DT
        theta = [symbol(name) for name in self.model.parameters]
        changes = [-read_rate(rate) * DT * residual * residual.diff(each) for each in theta]
        riders = recursion(self.model, theta, changes, {gamma: positive("discount", discount)})
        self._simulation = Simulation(Euler(Model("0"), dt=dt, x0=x0), riders)

    def __call__(self, rng: np.random.Generator, count: int, times: ArrayLike) -> Floats:
        stops = steps_at(times, self._simulation.data.dt)
        key, x0 = self._simulation.draw_key_and_starts(rng, count, stops)
        starts = starting_points("theta0", self.theta0, self.model.parameters, rng, count)
        out = self._simulation.run(key, x0, starts, stops).riders
        return out[..., 0] if out.shape[2] == 1 else out
