"""Non-asymptotic bounds on Z = sqrt(Gamma_n) (nu_n(f) - nu(f)), where Gamma_n is the sum of the steps.

They have the shape of the theorems of Honoré, Menozzi and Pagès. The explicit constants are this project's, not the
paper's. All rest on one identity: if f - nu(f) = -L phi, then

    sqrt(Gamma_n) Z = M_n + sum r_k + phi(x0) - phi(X_n),

where M_n is the martingale part of phi(X_k), which is sub-Gaussian, and Taylor's formula gives |r_k| <= K g_k^2.
The mean of R independent paths has the same remainder, and R times the exponent.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import types
from scipy import optimize

from esseen.kernels.arguments import fraction, positive, require_choice, whole_number
from esseen.kernels.compiling import kernel
from esseen.kernels.ergodic.steps import Steps, require_steps
from esseen.kernels.errors import InputError
from esseen.kernels.lanes import VECTOR, Floats

NAMES = ("A", "B", "C", "D")
_MOST_STEPS, _MOST_STEPS_FOR_D = 2**60, 2**27


@dataclass(frozen=True)
class PoissonNorms:
    """Upper bounds on the solution of a Poisson equation.

    Attributes:
        derivatives: The sups of the operator norms of its first, second... derivatives: four, or six for bound C.
        oscillation: Its sup less its inf.
        remainder: K, if you have a sharper one than that from the sup of the drift.
    """

    derivatives: Sequence[float]
    oscillation: float = math.inf
    remainder: float | None = None


@dataclass(frozen=True, kw_only=True)
class SupNorms:
    """What the bounds assume. Each bound reads only its own part.

    Attributes:
        drift, diffusion: sup |b|, and the sup of the Frobenius norm of sigma.
        phi: For f.
        mean_square, square_phi: For B: nu(|sigma|^2), and the solution for |sigma|^2.
        bias, bias_phi: For C: m_f exactly, and the solution for its density psi.
        contraction: For D: c > 0 with (b(x) - b(y)).(x - y) <= -c |x - y|^2. The diffusion must be constant.
        drift_lipschitz, f_lipschitz, start_distance: For D. The last is from x0 to the zero of the drift.
    """

    diffusion: float
    phi: PoissonNorms
    drift: float = math.inf
    mean_square: float | None = None
    square_phi: PoissonNorms | None = None
    bias: float | None = None
    bias_phi: PoissonNorms | None = None
    contraction: float | None = None
    drift_lipschitz: float | None = None
    f_lipschitz: float | None = None
    start_distance: float | None = None


@dataclass(frozen=True)
class Deviation:
    """P(|Z - centre| >= delta + x) <= 2 exp(-x^2 / (2 variance)) at one n, which covers the `time` Gamma_n."""

    time: float
    delta: float
    variance: float
    centre: float = 0.0

    def martingale_tail(self, x: float) -> float:
        """The bound with delta = 0."""
        return min(1.0, 2 * math.exp(-x * x / (2 * self.variance))) if self.variance else float(x <= 0)

    def tail(self, x: float) -> float:
        """A bound on P(|Z - centre| >= x)."""
        return self.martingale_tail(max(x - self.delta, 0.0))

    def threshold(self, alpha: float) -> float:
        """The x at which `tail` is alpha."""
        return self.delta + self._reach(math.log(2 / fraction("alpha", alpha)))

    def half_width(self, level: float = 0.95) -> float:
        """Of the interval for nu(f) about nu_n(f) - centre / sqrt(time)."""
        return self.threshold(1 - fraction("level", level)) / math.sqrt(self.time)

    @property
    def c_n(self) -> float:
        """With C_n, the paper's weaker form of the bound: 2 C_n exp(-c_n x^2 / (2 variance))."""
        return 1 / (1 + self.delta / math.sqrt(self.variance))

    @property
    def C_n(self) -> float:
        return math.exp(self.delta / (2 * math.sqrt(self.variance)))

    def _reach(self, exponent: float) -> float:
        return math.sqrt(2 * self.variance * exponent)


@dataclass(frozen=True)
class QuarticDeviation(Deviation):
    """Bound B: log E exp(s Z') <= p s^2 variance inflation / 2 + p^3/(p - 1) s^4 quartic for every p > 1.

    Z' is the martingale part of Z, `variance` is nu(|sigma|^2) |grad phi|^2, and `inflation` tends to 1.
    """

    inflation: float = 1.0
    quartic: float = 0.0

    def Phi_n(self, x: float) -> float:
        """alpha_n x^2 - beta_n x^4, from p = 1 + time^-1/2. The martingale has the tail
        2 exp(-Phi_n(x) / (2 variance))."""
        p = 1 + 1 / math.sqrt(self.time)
        s = x / (p * self.variance * self.inflation)
        return 2 * self.variance * (s * x / 2 - p**3 / (p - 1) * s**4 * self.quartic)

    def martingale_tail(self, x: float) -> float:
        most = x * x / (2 * self.variance * self.inflation) * 1.01
        if most <= math.log(2) or self._reach(math.log(2)) >= x:
            return 1.0
        return 2 * math.exp(-optimize.brentq(lambda exponent: self._reach(exponent) - x, math.log(2), most))

    @property
    def c_n(self) -> float:
        raise InputError("Bound B has Phi_n in place of c_n and C_n.")

    C_n = c_n

    def _reach(self, exponent: float) -> float:
        """The least (exponent + A s^2 + B s^4) / s. Any s and p give a true bound, so the search needs no proof."""

        def for_p(log_excess: float) -> float:
            p = 1 + math.exp(log_excess)
            a, b = p * self.variance * self.inflation / 2, p**3 * math.exp(-log_excess) * self.quartic
            square = 2 * exponent / (a + math.sqrt(a * a + 12 * b * exponent))
            return (exponent + a * square + b * square**2) / math.sqrt(square)

        return float(optimize.minimize_scalar(for_p, bounds=(-30, 3), method="bounded").fun)


class DeviationBound:
    """Bound A, B, C or D for one scheme, at any n.

    A has the variance sup|sigma|^2 sup|grad phi|^2, and B has nu(|sigma|^2) in place of the first factor. C removes the
    bias m_f Gamma2 / sqrt(Gamma), which does not fade when the exponent is 1/3. D is for a contracting drift and a
    constant diffusion, where phi need not be bounded.

    Args:
        noises: The dimension q of the noise.
        paths: Z is for the mean of this many independent paths.
    """

    def __init__(
        self, name: str, norms: SupNorms, steps: Steps, *, noise: str = "gaussian", noises: int = 1, paths: int = 1
    ) -> None:
        require_choice("bound", name, NAMES)
        self.name, self.norms, self.steps, self.paths = name, norms, require_steps(steps), whole_number("paths", paths)
        if noise not in ("gaussian", "rademacher"):
            raise self.refusal(f"the noise must have Gaussian concentration, and {noise!r} noise has not")
        self._moments = (1, 1) if whole_number("noises", noises) == 1 and noise == "rademacher" else (3, 15)
        self.at(1)

    def refusal(self, reason: str) -> InputError:
        return refusal(self.name, reason)

    def at(self, n: int) -> Deviation:
        time, squares, cubes = (self.steps.total(n, power) for power in (1, 2, 3))
        norms, root = self.norms, math.sqrt(time)
        spread = self._finite("the diffusion", norms.diffusion) ** 2 / self.paths
        if self.name == "D":
            return self._contracting(n, time, squares, spread)
        gradient, oscillation, remainder = self._of("phi", norms.phi, norms.drift)
        if self.name == "A":
            return Deviation(time, (remainder * squares + oscillation) / root, spread * gradient**2)
        if self.name == "B":
            other_gradient, other_oscillation, other_remainder = self._of("square_phi", norms.square_phi, norms.drift)
            mean_square = self._finite("mean_square", norms.mean_square)
            inflation = 1 + (other_remainder * squares + other_oscillation) / (time * mean_square)
            quartic = gradient**4 * spread * other_gradient**2 / (8 * time * self.paths**2)
            delta, variance = (remainder * squares + oscillation) / root, mean_square * gradient**2 / self.paths
            return QuarticDeviation(time, delta, variance, 0.0, inflation, quartic)
        other_gradient, other_oscillation, other_remainder = self._of("bias_phi", norms.bias_phi, norms.drift)
        if norms.bias is None:
            raise self.refusal("it needs bias, the value of m_f")
        ends = oscillation + self.steps.first * other_oscillation
        delta = (ends + (self._third_order_remainder() + other_remainder) * cubes) / root
        reach = gradient**2 * time + 2 * gradient * other_gradient * squares + other_gradient**2 * cubes
        return Deviation(time, delta, spread * reach / time, norms.bias * squares / root)

    def steps_needed(self, half_width: float, level: float = 0.95) -> int:
        """The least n whose interval is that narrow; for D, whose constants take time n, to within 2%."""
        positive("half_width", half_width)

        def enough(n: int) -> bool:
            return self.at(n).half_width(level) <= half_width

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

    def _finite(self, name: str, value: float | None) -> float:
        if value is None:
            raise self.refusal(f"it needs {name}")
        if value == math.inf:
            raise self.refusal(f"{name} must be bounded, and has no finite bound here")
        if not value >= 0:
            raise self.refusal(f"the bound on {name} must be 0 or more, not {value}")
        return float(value)

    def _derivative(self, name: str, norms: PoissonNorms, order: int, factor: float = 1.0) -> float:
        """The bound on a derivative times a factor. A factor of 0 needs no such bound."""
        stated = norms.derivatives[order - 1] if order <= len(norms.derivatives) else None
        return factor and self._finite("the drift", factor) * self._finite(f"derivative {order} of {name}", stated)

    def _remainder(self, name: str, norms: PoissonNorms, drift: float) -> float:
        """K = B^2 D2 / 2 + B S^2 D3 / 2 + mu4 S^4 D4 / 24."""
        if norms.remainder is not None:
            return self._finite(f"the drift times the derivatives of {name}", norms.remainder)
        s = self.norms.diffusion**2
        factors = {2: drift**2 / 2, 3: drift * s / 2, 4: self._moments[0] * s**2 / 24}
        return sum(self._derivative(name, norms, order, factor) for order, factor in factors.items())

    def _third_order_remainder(self) -> float:
        """K3, with |r_k - g_k^2 psi| <= K3 g_k^3."""
        b, s, (mu4, mu6) = self.norms.drift, self.norms.diffusion**2, self._moments
        factors = {3: b**3 / 6, 4: b**2 * s / 4, 5: mu4 * b * s**2 / 24, 6: mu6 * s**3 / 720}
        return sum(self._derivative("phi", self.norms.phi, order, factor) for order, factor in factors.items())

    def _of(self, name: str, norms: PoissonNorms | None, drift: float) -> tuple[float, float, float]:
        if norms is None:
            raise self.refusal(f"it needs {name}")
        return (
            self._derivative(name, norms, 1),
            self._finite(name, norms.oscillation),
            self._remainder(name, norms, drift),
        )

    def _contracting(self, n: int, time: float, squares: float, spread: float) -> Deviation:
        norms, sums = self.norms, np.empty(3)
        contraction = norms.contraction
        if contraction is None or not contraction > 0:
            raise self.refusal(f"the drift must contract, at a rate above 0, but contraction is {contraction}")
        lipschitz, distance = (
            self._finite("drift_lipschitz", norms.drift_lipschitz),
            self._finite("start_distance", norms.start_distance),
        )
        if lipschitz < contraction * (1 - 1e-12):
            raise self.refusal("no drift contracts faster than its Lipschitz constant")
        slope = self._finite("the gradient of f", norms.f_lipschitz)
        steps = self.steps
        _contraction_sums(n, steps.first, steps.exponent, contraction, lipschitz, norms.diffusion**2, distance**2, sums)
        influence, last, largest = sums.tolist()
        remainder = self._remainder("phi", norms.phi, lipschitz * math.sqrt(largest))
        gradient = min([slope / contraction, *norms.phi.derivatives[:1]])
        delta = (remainder * squares + gradient * (math.sqrt(last) + distance)) / math.sqrt(time)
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
    influence, w, u, largest = 0.0, 0.0, start, start
    for k in range(1, n + 1):
        early, late = first * k**-exponent, first * (n + 1 - k) ** -exponent
        u = (1 - 2 * contraction * early + (lipschitz * early) ** 2) * u + early * spread
        largest = max(largest, u)
        influence += late * w * w
        w = late + math.sqrt(max(1 - 2 * contraction * late + (lipschitz * late) ** 2, 0.0)) * w
    out[0], out[1], out[2] = influence, u, largest
