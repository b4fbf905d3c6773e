"""A lower and an upper bound on the price from a trained network, valid however badly it was trained."""

import numpy as np
from numpy.typing import NDArray

from esseen.kernels.american.network import Evaluation, Network
from esseen.kernels.lanes import Floats

_FEWEST_STEPS = 100
_OUTGROWN = 0.02
"""Where the payoff is above Q by this many of the network's units, Q has lost track of it."""


class NetworkPolicy:
    """Exercises when the payoff is positive and at least Q + D / dates, which estimates the value of going on."""

    def __init__(self, network: Network) -> None:
        self.network, self.option = network, network.option

    def exercises(self, date: int, z: Floats) -> NDArray[np.bool_]:
        s = date / self.option.dates
        return self._decide(self.network.at(s, z), self.option.payoff(s, z), date)

    def _decide(self, at: Evaluation, payoff: Floats, date: int) -> NDArray[np.bool_]:
        onward = self.network.unit * (at.value + at.residual / self.option.dates)
        return np.asarray((payoff > 0) & (onward <= payoff) | (date == self.option.dates))

    def bounds(self, rng: np.random.Generator, count: int) -> Floats:
        """For each fresh path, two values whose means lie below and above the price.

        M sums grad Q . dz and its second-order term, each of conditional mean 0 whatever Q is, so it is an exact
        martingale. The first value is the discounted payoff less M at the policy's exercise. The second is the largest
        such over the dates (Rogers; Haugh and Kogan), which no policy can beat.

        Far in the money Q goes on linearly where a lognormal payoff g does not, which would give that value a heavy
        tail. There (g(z + dz) - g(z - dz)) / 2, of conditional mean 0 too, takes the place of grad Q . dz.
        """
        option, network = self.option, self.network
        w, c = (network.parameters[name].astype(np.float64) for name in "wc")
        between = -(-_FEWEST_STEPS // option.dates)
        times = np.linspace(0, 1, option.dates * between + 1)
        z, martingale = np.zeros((count, option.assets)), np.zeros(count)
        lower, upper, at = np.full(count, np.nan), np.full(count, -np.inf), network.at(0.0, z)
        payoff = option.payoff(0.0, z)
        for step, variance in enumerate(np.diff(option.clock(times)), 1):
            dz = option.normals(rng, count) * np.sqrt(variance)
            moves = dz @ w
            change = (at.slope * moves + at.bend / 2 * (moves**2 - np.square(w).sum(axis=0) * variance)) @ c
            if len(far := np.flatnonzero(payoff > network.unit * (at.value + _OUTGROWN))):
                odd = option.payoff(times[step], z[far] + dz[far]) - option.payoff(times[step], z[far] - dz[far])
                change[far] += odd / (2 * network.unit) - (at.slope[far] * moves[far]) @ c
            martingale += network.unit * option.discount(times[step - 1]) * change
            z += dz
            at, payoff = network.at(times[step], z), option.payoff(times[step], z)
            if step % between == 0:
                hedged = option.discount(times[step]) * payoff - martingale
                np.maximum(upper, hedged, out=upper)
                np.copyto(lower, hedged, where=np.isnan(lower) & self._decide(at, payoff, step // between))
        return np.column_stack([lower, upper])
