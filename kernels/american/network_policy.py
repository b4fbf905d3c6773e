"""The exercise policy of a trained network, and the hedge that its derivatives give."""

from typing import Any

import numpy as np

from esseen.kernels import elementary
from esseen.kernels.american.network import Network
from esseen.kernels.american.paths import CEILING, HEDGE, LINEAR, ONWARD, RULE_FUNCTION, fill_row
from esseen.kernels.american.policy import Policy
from esseen.kernels.arguments import path_count
from esseen.kernels.compiling import part
from esseen.kernels.lanes import Floats, Integers, packs_of
from esseen.kernels.packs import fabs, read, where, write

_FEWEST_STEPS = 100
# Over a shorter time, D would say less than the network's own error in Q, and paths deep in the money would go on.
_SHORTEST_OUTLOOK = 0.03
_OUTGROWN = 0.02
"""Where the payoff is above Q by this many of the network's units, Q has lost track of it."""

_A, _EXPONENT, _SMALL, _ONE_PLUS, _LOGARITHM, _ROWS = range(CEILING + 1, CEILING + 7)
# The parameters of a step: so many for all units, and then so many for each.
_SHARED, _OWN = 5, 6


class NetworkPolicy(Policy):
    """Takes Q + D h as the value of going on, where h is the share of the maturity to the next date, or 0.03.

    Its hedge M sums grad Q . dz and the second-order term. Each has conditional mean 0 whatever Q is, so M is an exact
    martingale. It is renewed at least 100 times, between the dates if they are fewer.
    """

    def __init__(self, network: Network) -> None:
        option, between = network.option, -(-_FEWEST_STEPS // network.option.dates)
        super().__init__(option, between)
        self.network = network
        w, b, c, u, c0 = (network.parameters[name].astype(np.float64) for name in ("w", "b", "c", "u", "c0"))
        tau, to_next = (
            1 - self.times[:, None],
            np.append(np.diff(option.times).repeat(between), 0).clip(_SHORTEST_OUTLOOK),
        )
        norms, speed = np.square(w).sum(axis=0), option.clock_speed(self.times)[:, None]
        shared = network.unit * c0, network.unit * _OUTGROWN, option.rate * option.maturity, to_next, self.deviations
        own = np.sqrt(network.floors + tau), u * tau + b, network.unit * c, u, norms, speed * norms
        columns = np.stack(np.broadcast_arrays(*own), axis=-1).reshape(len(tau), -1)
        parameters = np.column_stack([*np.broadcast_arrays(*shared), columns])
        self.rule = parameters, np.empty((0, 0), np.int64), _ROWS
        self.projection = np.ascontiguousarray(w.T)

    @property
    def _decide(self) -> Any:
        return _by_network()

    def bounds(self, rng: np.random.Generator, count: int) -> Floats:
        """For each fresh path, two values whose means lie below and above the price, with no nested simulation.

        The first is the discounted payoff less M at the policy's exercise. The second is the largest such over the
        dates (Rogers; Haugh and Kogan), which no policy can beat.
        """
        return self._follow(rng, 0, np.zeros((1, self.option.assets)), path_count(count, 2), to_the_end=True).T


@part(RULE_FUNCTION.signature)
def _by_network(
    parameters: Floats, _: Integers, state: Floats, draws: Floats, prices: Floats, __: Floats, out: Floats
) -> None:
    """Q and D as `Network.at` has them. Until the end, the row CEILING sums Q, and ONWARD sums D without -r T Q."""
    constant, margin, interest, to_next, deviation = parameters[:_SHARED]
    for row in (ONWARD, HEDGE, LINEAR):
        fill_row(out, row, 0.0)
    fill_row(out, CEILING, constant)
    for unit in range(len(draws) - len(prices)):
        row, first = len(prices) + unit, _SHARED + _OWN * unit
        width, shift, c = parameters[first], parameters[first + 1], parameters[first + 2]
        u, norm, reach, per_width = parameters[first + 3], parameters[first + 4], parameters[first + 5], 1 / width
        for lane in packs_of(out):
            a = (read(state, row, lane) + shift) * per_width
            write(out, _A, lane, a)
            # Subnormal numbers are very slow, and change nothing here.
            write(out, _EXPONENT, lane, where(fabs(a) > 40.0, -40.0, 0.0 - fabs(a)))
        elementary.exp(out, _EXPONENT, out, _SMALL)
        for lane in packs_of(out):
            write(out, _ONE_PLUS, lane, 1.0 + read(out, _SMALL, lane))
        elementary.log(out, _ONE_PLUS, out, _LOGARITHM)
        for lane in packs_of(out):
            a, small, share = read(out, _A, lane), read(out, _SMALL, lane), 1.0 / read(out, _ONE_PLUS, lane)
            soft, slope = where(a > 0.0, a, 0.0) + read(out, _LOGARITHM, lane), where(a > 0.0, share, small * share)
            half_bend, move = small * share * share * (per_width / 2), deviation * read(draws, row, lane)
            generated = reach * half_bend - u * slope + (a * slope - soft) * (per_width / 2)
            even = half_bend * (move * move - norm * deviation * deviation)
            write(out, CEILING, lane, read(out, CEILING, lane) + (c * width) * soft)
            write(out, ONWARD, lane, read(out, ONWARD, lane) + c * generated)
            write(out, LINEAR, lane, read(out, LINEAR, lane) + c * slope * move)
            write(out, HEDGE, lane, read(out, HEDGE, lane) + c * even)
    for lane in packs_of(out):
        value = read(out, CEILING, lane)
        write(out, ONWARD, lane, value + to_next * (read(out, ONWARD, lane) - interest * value))
        write(out, HEDGE, lane, read(out, HEDGE, lane) + read(out, LINEAR, lane))
        write(out, CEILING, lane, value + margin)
