"""An exercise policy, and the bounds on the price that any policy gives, however badly it was fitted."""

import abc
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esseen.kernels.american.option import Contract, Option
from esseen.kernels.american.paths import NOISE_LANES, Rule, block_lanes, follow, new_memory, weigh
from esseen.kernels.arguments import path_count, whole_number
from esseen.kernels.errors import InputError
from esseen.kernels.lanes import Floats, lanes_for
from esseen.kernels.noise import new_bits, noise_part
from esseen.kernels.philox import draw_key

FEWEST_INNER, _MOST_INNER = 16, 2**20
_PATHS_IN_A_CALL = 2**17
# The trials take these shares of the inner paths. A state that lies this many standard errors from a tie is settled.
_TRIALS, _CLEAR = (1 / 64, 1 / 16, 1 / 4), 5


class Policy(abc.ABC):
    """Exercises when the payoff is positive and at least its estimate of the value of going on."""

    rule: Rule
    projection: Floats | None = None
    """The matrix that projects z, for a rule that has a hedge."""

    def __init__(self, option: Option, steps_between_dates: int = 1, with_prices: bool = False) -> None:
        self.option, self.with_prices, self._stride = option, with_prices, steps_between_dates
        places = np.arange(option.dates * steps_between_dates + 1) / steps_between_dates
        self.times = np.interp(places, np.arange(option.dates + 1), option.times)
        self.deviations = np.sqrt(np.append(np.diff(option.clock(self.times)), 0))
        self._grid = np.column_stack(
            [option.when(self.times), option.discount(self.times), self.deviations, places % 1 == 0]
        )

    @property
    @abc.abstractmethod
    def _decide(self) -> Any:
        """The compiled `RuleFunction`."""

    def exercises(self, date: int, z: Floats) -> NDArray[np.bool_]:
        """Whether the policy stops at each row of z, on a date that is counted from 1."""
        return self._weigh(date, z)[1]

    def payoffs(self, rng: np.random.Generator, count: int) -> Floats:
        """The discounted payoff on each fresh path, less a hedge if there is one. Their mean is a lower bound."""
        return self._follow(rng, 0, np.zeros((1, self.option.assets)), path_count(count, 2))[0, :]

    def gaps(self, rng: np.random.Generator, count: int, inner: int = 1024) -> Floats:
        """A value for each fresh path, whose mean added to that of `payoffs` is an upper bound.

        This is the bound of Andersen and Broadie (2004). With the discounted payoff h, and the value Q of following the
        policy from the next date on, the gap is the largest over the dates of h - Q (or 0 on exercise) plus the sum of
        Q - h over earlier exercises. Dates that pay nothing are skipped, as no best policy stops there. Up to `inner`
        paths estimate each Q without bias, so their noise can only raise the mean.
        """
        option, inner = self.option, whole_number("inner", inner, _MOST_INNER)
        z = np.zeros((path_count(count, option.assets), option.assets))
        forgone, gap = np.zeros(len(z)), np.full(len(z), -np.inf)
        for date, variance in enumerate(np.diff(option.clock(option.times[:-1])), 1):
            z += option.normals(rng, len(z)) * np.sqrt(variance)
            payoff, stops = self._weigh(date, z)
            paying = np.flatnonzero(payoff > 0)
            payoff, stops = payoff[paying] * option.discount(option.times[date]), stops[paying]
            gain = payoff - self._onward(rng, date, z[paying], payoff, inner)
            gap[paying] = np.maximum(gap[paying], forgone[paying] + ~stops * gain)
            forgone[paying] -= stops * gain
        return np.asarray(np.maximum(gap, forgone))

    def _onward(self, rng: np.random.Generator, date: int, z: Floats, payoff: Floats, inner: int) -> Floats:
        """Q at each row of z. Its noise matters only near the payoff, so trials find the states that need fewer paths.

        The estimate is always from fresh paths, since the trial that chose their number would be biased.
        """
        onward, unsettled = np.empty(len(z)), np.arange(len(z))
        for paths in (size for share in _TRIALS if (size := int(share * inner)) >= FEWEST_INNER):
            mean, deviation = self._moments(rng, date, z[unsettled], paths)
            clear = np.abs(mean - payoff[unsettled]) * paths**0.5 > _CLEAR * deviation
            onward[unsettled[clear]] = self._moments(rng, date, z[unsettled[clear]], paths)[0]
            unsettled = unsettled[~clear]
        onward[unsettled] = self._moments(rng, date, z[unsettled], inner)[0]
        return onward

    def _moments(self, rng: np.random.Generator, date: int, z: Floats, paths: int) -> Floats:
        moments, states = np.empty((2, len(z))), max(_PATHS_IN_A_CALL // paths, 1)
        for first in range(0, len(z), states):
            values = self._follow(rng, date, z[first : first + states], paths)[0].reshape(-1, paths)
            moments[:, first : first + states] = values.mean(axis=1), values.std(axis=1)
        return moments

    def _follow(self, rng: np.random.Generator, date: int, z: Floats, paths: int, to_the_end: bool = False) -> Floats:
        out = np.empty((2, len(z) * paths))
        lanes = block_lanes(out.shape[1], self.option.assets, self.rule[2], self._projections)
        scratch = self._new_memory(lanes), new_bits(NOISE_LANES), np.empty(lanes, np.uint64)
        follow(*self._parts, noise_part(), draw_key(rng), self._grid, date * self._stride, z, to_the_end, scratch, out)
        self.option.require_defined(out[0])
        return out

    def _weigh(self, date: int, z: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        option, z = self.option, np.ascontiguousarray(z, float)
        if z.ndim != 2 or z.shape[1] != option.assets:
            raise InputError(f"z needs a column for each of the {option.assets} assets, but has the shape {z.shape}.")
        step, out = whole_number("date", date, option.dates) * self._stride, np.empty((2, len(z)))
        weigh(*self._parts, option.when(self.times[step]), step, z, self._new_memory(lanes_for(len(z))), out)
        payoff, onward = out
        return payoff, (payoff > 0) & ~(payoff < onward) | (date == option.dates)

    @property
    def _projections(self) -> int:
        return 0 if self.projection is None else len(self.projection)

    def _new_memory(self, lanes: int) -> Floats:
        option = self.option
        return new_memory(option.assets, option.assets + self._projections, self.rule[2] + option.quote_rows, lanes)

    @property
    def _parts(self) -> tuple[Any, Any, Contract, Any, Rule, Floats | None]:
        return *self.option.quoting(self.with_prices), self._decide, self.rule, self.projection
