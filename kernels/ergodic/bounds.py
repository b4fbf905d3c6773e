"""Non-asymptotic bounds on Z = sqrt(Gamma_n) (nu_n(f) - nu(f)), where Gamma_n is the sum of the steps.

They have the shape of the theorems of Honoré, Menozzi and Pagès. The explicit constants are this project's, not the
paper's. All rest on one identity: if f - nu(f) = -L phi, then

    sqrt(Gamma_n) Z = M_n + sum r_k + phi(x0) - phi(X_n),

where M_n is the martingale part of phi(X_k). Taylor's formula gives |r_k| <= g_k^2 K(X_(k-1)), and the ends differ by
at most G |X_n - x0|, with G = sup |grad phi|. Both hold on every path, so that shift can be summed along the path
itself. Given the past, phi(X_k) is Lipschitz in the noise, so for each s

    exp(s M_n - s^2 G^2 sum g_k |sigma(X_(k-1))|^2 / 2)

has a mean of at most 1. The mean of R independent paths has the mean of their shifts, and R times the exponent.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numba import types

from esseen.kernels.arguments import fraction, positive, require_choice, whole_number
from esseen.kernels.compiling import kernel
from esseen.kernels.ergodic.path_terms import MEAN_SQUARE, PathMeans, largest, taylor_moments
from esseen.kernels.ergodic.steps import Steps, require_steps
from esseen.kernels.ergodic.tails import Deviation, QuarticDeviation
from esseen.kernels.errors import InputError
from esseen.kernels.lanes import VECTOR, Floats

Value = TypeVar("Value")

NAMES = ("A", "B", "C", "D")
_MOST_STEPS, _MOST_STEPS_FOR_D = 2**60, 2**27


@dataclass(frozen=True)
class PoissonNorms:
    """Upper bounds on the solution phi of a Poisson equation, f - nu(f) = -L phi, as a part of `SupNorms`.

    Attributes:
        derivatives: The sups of the operator norms of its first, second... derivatives: four, or six for bound C.
        oscillation: Its sup less its inf, if that is finite.
        remainder: A K with |r_k| <= K g_k^2 at all states, if you have one. It serves where it is the smaller.
    """

    derivatives: Sequence[float]
    oscillation: float = math.inf
    remainder: float | None = None


@dataclass(frozen=True, kw_only=True)
class SupNorms:
    """What you state of a model and of f, so that a bound gives a proven interval. Each bound reads its own part.

    Attributes:
        phi: The solution of f - nu(f) = -L phi.
        diffusion: The sup of the Frobenius norm of sigma. B gives an interval without it.
        drift: sup |b|. Only `DeviationBound.at` may need it.
        mean_square: For B: nu(|sigma|^2). A guess gives a true interval too, but a wider one.
        square_phi: For B, in `DeviationBound.at` only: the solution for |sigma|^2.
        bias, bias_phi: For C: m_f exactly, and the solution for its density psi.
        contraction: For D: c > 0 with (b(x) - b(y)).(x - y) <= -c |x - y|^2. The diffusion must be constant.
        drift_lipschitz, f_lipschitz, start_distance: For D. The last is from x0 to the zero of the drift.
    """

    phi: PoissonNorms
    diffusion: float = math.inf
    drift: float = math.inf
    mean_square: float | None = None
    square_phi: PoissonNorms | None = None
    bias: float | None = None
    bias_phi: PoissonNorms | None = None
    contraction: float | None = None
    drift_lipschitz: float | None = None
    f_lipschitz: float | None = None
    start_distance: float | None = None


class Margins(NamedTuple):
    """P(|estimate - nu(f)| >= shift + x spread) <= 2 exp(-x^2 / 2) for each x > 0, in the units of f.

    Each array has one value for each run. The shift, and under bound B the spread, depend on that run's own paths.
    """

    estimate: Floats
    shift: Floats
    spread: Floats

    def half_width(self, level: float = 0.95) -> Floats:
        """Of the interval about each estimate."""
        return self.shift + math.sqrt(2 * math.log(2 / (1 - fraction("level", level)))) * self.spread


class DeviationBound:
    """Bound A, B, C or D on the error of a long-run mean, for one sequence of steps and at any n.

    A has the variance sup|sigma|^2 sup|grad phi|^2. B has about nu(|sigma|^2) in place of the first factor, and so
    allows an unbounded sigma. C removes the bias m_f Gamma2 / sqrt(Gamma), which does not fade when the exponent is
    1/3. D is for a contracting drift and a constant diffusion.

    `ErgodicInterval` sums the shift of A to C along its paths. `at` and `steps_needed` know no path, so they take the
    worst case, which needs a bounded drift, diffusion and phi.

    Args:
        name: "A", "B", "C" or "D".
        norms: What the bound assumes of the model and of f.
        steps: The steps g_k.
        noise: "gaussian" or "rademacher".
        noises: The dimension q of the noise.
        paths: Z is for the mean of this many independent paths.
    """

    def __init__(
        self, name: str, norms: SupNorms, steps: Steps, *, noise: str = "gaussian", noises: int = 1, paths: int = 1
    ) -> None:
        require_choice("bound", name, NAMES)
        self.name, self.norms, self.steps, self.paths = name, norms, require_steps(steps), whole_number("paths", paths)
        if noise not in ("gaussian", "rademacher"):
            raise self._refusal(f"the noise must have Gaussian concentration, and {noise!r} noise has not")
        signs = whole_number("noises", noises) == 1 and noise == "rademacher"
        # E |sigma U|^(2 j) is at most entry j times |sigma|^(2 j).
        self._noise_moments = (1, 1, 1, 1) if signs else (1, 1, 3, 15)
        for field in ("drift", "diffusion"):
            self._not_negative(f"the {field}", getattr(norms, field))
        # A norm that is missing shows now, and not after a long run.
        self.margins(1, np.zeros(1), None if name == "D" else PathMeans.within(name, 1.0, 1.0, 1.0))

    def at(self, n: int) -> Deviation:
        """The tail of Z after n steps, whatever the paths do."""
        norms, time = self.norms, self.steps.total(n)
        if self.name == "D":
            return self._contracting(n)
        worst = PathMeans.within(self.name, norms.drift, self._finite("the diffusion", norms.diffusion), math.inf)
        delta = self._bounded(self._shift(n, worst)) / math.sqrt(time)
        if self.name != "B":
            return Deviation(time, delta, self._variance(n), self._bias(n) * math.sqrt(time))
        # Without the paths, the same identity for |sigma|^2 must bound their sum of g_k |sigma|^2.
        mean_square, square_phi = self._mean_square(), self._stated("square_phi", norms.square_phi)
        inflation = 1 + self._bounded(self._plain_shift("square_phi", square_phi, n, worst)) / (time * mean_square)
        gradient, other = self._derivative("phi", norms.phi, 1), self._derivative("square_phi", square_phi, 1)
        quartic = gradient**4 * (norms.diffusion * other) ** 2 / (8 * time * self.paths**3)
        return QuarticDeviation(time, delta, mean_square * gradient**2 / self.paths, 0.0, inflation, quartic)

    def margins(self, n: int, means: Floats, along: PathMeans | None) -> Margins:
        """The bound for runs of n steps that gave these means of f and these path means. D reads no path means."""
        time, ones = self.steps.total(n), np.ones(len(means))
        if along is None:
            fixed = self._contracting(n)
            return Margins(means, ones * fixed.delta / math.sqrt(time), ones * math.sqrt(fixed.variance / time))
        with np.errstate(all="ignore"):
            variance = self._self_normalised(along) if self.name == "B" else ones * self._variance(n)
            return Margins(means - self._bias(n), self._shift(n, along) / time, np.sqrt(variance / time))

    def steps_needed(self, half_width: float, level: float = 0.95, *, like: PathMeans | None = None) -> int:
        """The least n whose interval is that narrow; for D, whose constants take time n, to within 2%.

        With `like` it is a forecast for paths that have those means, and otherwise it holds for all paths.
        """
        positive("half_width", half_width)

        def enough(n: int) -> bool:
            width = self.margins(n, np.zeros(1), like).half_width(level)[0] if like else self.at(n).half_width(level)
            return bool(width <= half_width)

        ceiling, most = 1, _MOST_STEPS_FOR_D if self.name == "D" else _MOST_STEPS
        while not enough(ceiling):
            ceiling *= 2
            if ceiling > most:
                raise InputError(
                    f"Bound {self.name} gives no half-width of {half_width:g} within {most:.1e} steps. Ask for a wider "
                    "one, or use smaller or decreasing steps."
                )
        candidates = range(ceiling, ceiling // 2, -max(ceiling // 100, 1) if self.name == "D" else -1)[::-1]
        return candidates[bisect.bisect_left(candidates, True, key=enough)]

    def _bias(self, n: int) -> float:
        """What C takes off the mean of f."""
        if self.name != "C":
            return 0.0
        return self._stated("bias, the value of m_f", self.norms.bias) * self.steps.total(n, 2) / self.steps.total(n)

    def _shift(self, n: int, along: PathMeans) -> Floats:
        """A bound on all of Gamma_n times the error that is not a martingale."""
        phi = self.norms.phi
        if self.name != "C":
            return self._plain_shift("phi", phi, n, along)
        # With psi - m_f = -L chi, the identity for chi, with extra weights g_k, is summed by parts.
        chi = self._stated("bias_phi", self.norms.bias_phi)
        ends = self._ends("phi", phi, along.distance) + self.steps.first * self._ends("bias_phi", chi, along.excursion)
        remainders = self._taylor("phi", phi, 3, 3, along) + self._remainder("bias_phi", chi, 3, along)
        return ends + remainders * self.steps.total(n, 3)

    def _plain_shift(self, name: str, norms: PoissonNorms, n: int, along: PathMeans) -> Floats:
        return self._ends(name, norms, along.distance) + self._remainder(name, norms, 2, along) * self.steps.total(n, 2)

    def _ends(self, name: str, norms: PoissonNorms, distance: Floats) -> Floats:
        gradient = self._derivative(name, norms, 1)
        oscillation = self._not_negative(f"the oscillation of {name}", norms.oscillation)
        return np.minimum(gradient * distance if gradient else np.zeros_like(distance), oscillation)

    def _remainder(self, name: str, norms: PoissonNorms, weight: int, along: PathMeans) -> Floats:
        """The mean of K(x) = |b|^2 D2 / 2 + |b| |sigma|^2 D3 / 2 + mu4 |sigma|^4 D4 / 24, or a stated K if smaller."""
        stated = math.inf if norms.remainder is None else self._not_negative(f"K of {name}", norms.remainder)
        if stated < math.inf and not (len(norms.derivatives) >= 4 and max(norms.derivatives[1:4]) < math.inf):
            return np.full_like(along.distance, stated)
        return np.minimum(self._taylor(name, norms, 2, weight, along), stated)

    def _taylor(self, name: str, norms: PoissonNorms, order: int, weight: int, along: PathMeans) -> Floats:
        """The mean of the factor of g_k^order that bounds what Taylor's formula leaves of one step at that order."""
        total = np.zeros_like(along.distance)
        for moment in taylor_moments(order, weight):
            # A term that vanishes everywhere needs no bound on its derivative.
            if largest(moment, self.norms.drift, self.norms.diffusion) and (
                derivative := self._derivative(name, norms, order + moment.square)
            ):
                factorials = math.factorial(moment.drift) * math.factorial(2 * moment.square)
                total = total + self._noise_moments[moment.square] / factorials * derivative * along.moments[moment]
        return total

    def _variance(self, n: int) -> float:
        """Of A or C."""
        norms, gradient = self.norms, self._derivative("phi", self.norms.phi, 1)
        if norms.diffusion == math.inf:
            raise self._refusal("the diffusion must be bounded, and has no finite bound here. Bound B allows that")
        reach = gradient**2
        if self.name == "C":
            other = self._derivative("bias_phi", self._stated("bias_phi", norms.bias_phi), 1)
            time, squares, cubes = (self.steps.total(n, power) for power in (1, 2, 3))
            reach += (2 * gradient * other * squares + other**2 * cubes) / time
        return norms.diffusion**2 * reach / self.paths

    def _self_normalised(self, along: PathMeans) -> Floats:
        """The variance of B. With h the paths' own mean of |sigma|^2, Markov's inequality gives, for a fixed s,

            P(M_n >= x^2 / (2 s) + s G^2 h Gamma_n / 2) <= exp(-x^2 / 2).

        The s that would be best if h were m = nu(|sigma|^2) makes that threshold x G sqrt(Gamma_n) (m + h) / 2 sqrt(m).
        """
        planned, gradient = self._mean_square(), self._derivative("phi", self.norms.phi, 1)
        return gradient**2 * (planned + along.moments[MEAN_SQUARE]) ** 2 / (4 * planned * self.paths)

    def _mean_square(self) -> float:
        if not (value := self._finite("mean_square", self.norms.mean_square)):
            raise self._refusal("mean_square must be above 0")
        return value

    def _bounded(self, worst: Floats) -> float:
        if worst[0] == math.inf:
            raise InputError(
                f"Before any path is drawn, bound {self.name} needs finite bounds on the drift and on the oscillation "
                "of phi. long_run_mean and ErgodicInterval need neither, since they sum the shift along their paths."
            )
        return float(worst[0])

    def _refusal(self, reason: str) -> InputError:
        return refusal(self.name, reason)

    def _stated(self, name: str, value: Value | None) -> Value:
        if value is None:
            raise self._refusal(f"it needs {name}")
        return value

    def _not_negative(self, name: str, value: float) -> float:
        if not value >= 0:
            raise self._refusal(f"the bound on {name} must be 0 or more, not {value}")
        return float(value)

    def _finite(self, name: str, value: float | None) -> float:
        if value == math.inf:
            raise self._refusal(f"{name} must be bounded, and has no finite bound here")
        return self._not_negative(name, self._stated(name, value))

    def _derivative(self, name: str, norms: PoissonNorms, order: int) -> float:
        stated = norms.derivatives[order - 1] if order <= len(norms.derivatives) else None
        return self._finite(f"derivative {order} of {name}", stated)

    def _contracting(self, n: int) -> Deviation:
        norms, sums, time = self.norms, np.empty(3), self.steps.total(n)
        spread = self._finite("the diffusion", norms.diffusion) ** 2 / self.paths
        contraction = norms.contraction
        if contraction is None or not contraction > 0:
            raise self._refusal(f"the drift must contract, at a rate above 0, but contraction is {contraction}")
        lipschitz, distance = (
            self._finite("drift_lipschitz", norms.drift_lipschitz),
            self._finite("start_distance", norms.start_distance),
        )
        if lipschitz < contraction * (1 - 1e-12):
            raise self._refusal("no drift contracts faster than its Lipschitz constant")
        slope = self._finite("the gradient of f", norms.f_lipschitz)
        steps = self.steps
        _contraction_sums(n, steps.first, steps.exponent, contraction, lipschitz, norms.diffusion**2, distance**2, sums)
        influence, last, farthest = sums.tolist()
        typical = PathMeans.within("A", lipschitz * math.sqrt(farthest), norms.diffusion, 0.0)
        remainder = float(self._remainder("phi", norms.phi, 2, typical)[0])
        gradient = min([slope / contraction, *norms.phi.derivatives[:1]])
        delta = (remainder * steps.total(n, 2) + gradient * (math.sqrt(last) + distance)) / math.sqrt(time)
        return Deviation(time, delta, slope**2 * spread * influence / time)


def refusal(name: str, reason: str) -> InputError:
    return InputError(f"Bound {name} does not apply: {reason}. The asymptotic interval needs no such assumption.")


@kernel(types.int64, *[types.float64] * 6, VECTOR)
def _contraction_sums(
    n: int,
    first: float,
    exponent: float,
    contraction: float,
    lipschitz: float,
    spread: float,
    start: float,
    out: Floats,
) -> None:
    """A step shrinks distances by rho_k = sqrt(1 - 2 c g_k + L^2 g_k^2).

    So a unit change in X_k moves the weighted sum by at most w_k = g_(k+1) + rho_(k+1) w_(k+1), and the mean square
    distance to the zero of the drift is at most u_k = rho_k^2 u_(k-1) + g_k S^2. Gives sum g_k w_k^2, u_n and max u_k.
    """
    influence, w, u, farthest = 0.0, 0.0, start, start
    for k in range(1, n + 1):
        early, late = first * k**-exponent, first * (n + 1 - k) ** -exponent
        u = (1 - 2 * contraction * early + (lipschitz * early) ** 2) * u + early * spread
        farthest = max(farthest, u)
        influence += late * w * w
        w = late + math.sqrt(max(1 - 2 * contraction * late + (lipschitz * late) ** 2, 0.0)) * w
    out[0], out[1], out[2] = influence, u, farthest
