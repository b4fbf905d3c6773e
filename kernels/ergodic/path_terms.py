"""What bounds A to C read from the paths themselves, in place of bounds on the drift, the diffusion and phi."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy
from numpy.typing import ArrayLike

from esseen.kernels.ergodic.means import ErgodicMean
from esseen.kernels.ergodic.steps import Steps
from esseen.kernels.formula import Expression, symbol
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model
from esseen.kernels.stepping import DT

_FIRST, _EXPONENT = sympy.symbols("<first> <exponent>", real=True)


class Moment(NamedTuple):
    """The mean of |b|^drift |sigma|^(2 square) at the states X_(k-1), with the weights g_k^weight."""

    weight: int
    drift: int
    square: int


def taylor_moments(order: int, weight: int) -> list[Moment]:
    """Those in the remainder of one step that is of this order in g_k."""
    return [Moment(weight, order - square, square) for square in range(order + 1)]


MEAN_SQUARE = Moment(1, 0, 1)
MOMENTS = {
    "A": taylor_moments(2, 2),
    "B": [*taylor_moments(2, 2), MEAN_SQUARE],
    "C": [*taylor_moments(2, 3), *taylor_moments(3, 3)],
}


@dataclass(frozen=True)
class PathMeans:
    """Each has one value for each group of paths, which is the mean over that group.

    Attributes:
        distance: |X_n - x0|.
        excursion: The mean of |X_k - x0| with the weights g_k - g_(k+1), and g_n for the last. For bound C only.
    """

    moments: Mapping[Moment, Floats]
    distance: Floats
    excursion: Floats

    @classmethod
    def within(cls, name: str, drift: float, diffusion: float, distance: float) -> "PathMeans":
        """The largest means that paths can have, if |b|, |sigma| and the distance from x0 stay within these bounds."""
        moments = {each: np.array([largest(each, drift, diffusion)]) for each in MOMENTS[name]}
        return cls(moments, np.array([distance]), np.array([distance]))


def largest(moment: Moment, drift: float, diffusion: float) -> float:
    """Its value at these sizes. A factor of 0 wins over an unbounded one."""
    first, second = drift**moment.drift, diffusion ** (2 * moment.square)
    return first and second and first * second


class WatchedMean(ErgodicMean):
    """nu_n(f), and from the same pass the `PathMeans` that bound `name` reads."""

    def __init__(
        self,
        name: str,
        model: Model,
        f: Expression,
        steps: Steps,
        *,
        theta: ArrayLike | Mapping[str, float] | None,
        x0: Floats,
        noise: str,
    ) -> None:
        self._moments, self._x0, self._with_excursion = MOMENTS[name], x0, name == "C"
        self._start = sympy.symbols(f"<start0:{model.dimension}>", real=True)
        super().__init__(model, f, steps, theta=theta, x0=x0, noise=noise)

    def constants(self) -> dict[Expression, float]:
        own = {_FIRST: self.steps.first, _EXPONENT: self.steps.exponent}
        return super().constants() | own | dict(zip(self._start, self._x0, strict=True))

    def summands(self) -> list[Expression]:
        model = self.paths.model
        drift, square = _length(list(model.drift)), sum(entry**2 for entry in model.diffusion.values())
        moments = [DT ** (each.weight - 1) * drift**each.drift * square**each.square for each in self._moments]
        if not self._with_excursion:
            return [*self.functions, *moments]
        # The driver's t is `first` times the number of steps that are done.
        previous = _FIRST * sympy.Max(symbol("t") / _FIRST, 1) ** -_EXPONENT
        distance = _length([x - start for x, start in zip(model.coordinates, self._start, strict=True)])
        return [*self.functions, *moments, (previous / DT - 1) * distance]

    def watch(self, rng: np.random.Generator, count: int, paths: int, n: int) -> tuple[Floats, PathMeans]:
        """The mean of f over each of `count` groups of so many paths, and their path means."""
        means, states = self.run(rng, count * paths, [n])
        steps = self.steps
        with np.errstate(all="ignore"):
            f, *sums = means.reshape(count, paths, -1).mean(axis=1).T
            distance = np.linalg.norm(states[:, 0] - self._x0, axis=1).reshape(count, paths).mean(axis=1)
            scales = {weight: steps.total(n) / steps.total(n, weight) for weight in (1, 2, 3)}
            moments = {each: total * scales[each.weight] for each, total in zip(self._moments, sums, strict=False)}
            excursion = np.full(count, np.inf)
            if self._with_excursion:
                excursion = sums[-1] * steps.total(n) / steps.first + distance * float(n) ** -steps.exponent
        return f, PathMeans(moments, distance, excursion)


def _length(entries: Sequence[Expression]) -> Expression:
    """Unevaluated in one dimension, since SymPy can take long over the sign of a formula."""
    if len(entries) == 1:
        return sympy.Abs(entries[0], evaluate=False)
    return sympy.sqrt(sum(entry**2 for entry in entries))
