"""A drift and a diffusion that the user writes as formulas."""

import re

import sympy

from esseen.kernels.errors import InputError
from esseen.kernels.fitting.autoregression import Autoregression
from esseen.kernels.fitting.diffusion import Diffusion
from esseen.kernels.fitting.estimates import Estimates, Fitter, Values
from esseen.kernels.fitting.linear import LinearDrift
from esseen.kernels.formula import FUNCTIONS, Expression, symbol
from esseen.kernels.inflow import INFLOW, SPEED, in_inflow_and_speed
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model
from esseen.kernels.numeric import as_function


def formula_fitter(drift: str, diffusion: str | None = None) -> Fitter:
    """The fitter of two formulas in x and t, whose other names are its parameters. The diffusion is by default sigma.

    OU and CIR in other names are fitted as those are.
    """
    of_drift = _parameters_of("drift", drift)
    if diffusion is None and "sigma" in of_drift:
        raise InputError("sigma is the noise's parameter. Use another name in the drift, or give the diffusion too.")
    diffusion = "sigma" if diffusion is None else diffusion
    of_diffusion = _parameters_of("diffusion", diffusion)
    if not (of_drift or of_diffusion):
        raise InputError("The formulas have no parameter to fit. Give one a name, as in 'a - b*x'.")
    model = Model(drift, diffusion, parameters=list(dict.fromkeys([*of_drift, *of_diffusion])))
    noise = f"({diffusion})" if model.diffusion[0].is_Add else diffusion
    equation = f"dX = ({drift}) dt + {noise} dW"
    if len(of_diffusion) == 1 and of_diffusion[0] not in of_drift:
        shape = model.diffusion[0] / symbol(of_diffusion[0])
        if shape in (1, sympy.sqrt(symbol("x"))) and (solved := in_inflow_and_speed(model.drift[0], of_drift)):
            return Linear(equation, model.drift[0], solved, of_diffusion[0], square_root=shape != 1)
    return Diffusion(equation, model)


def _parameters_of(role: str, formula: object) -> list[str]:
    if not isinstance(formula, str):
        raise InputError(f"The {role} must be a formula in quotes, such as 'a*x', not {formula!r}.")
    names = dict.fromkeys(re.findall(r"(?<![\w.])[^\W\d]\w*\b(?!\s*\()", formula))
    return [name for name in names if name not in {"x", "t", "pi", *FUNCTIONS}]


class Linear(LinearDrift):
    """A drift such as k (m - x), a - b x or (m - x) / tau, as an autoregression. Its speed may have any sign."""

    def __init__(
        self, equation: str, drift: Expression, solved: dict[str, Expression], noise: str, *, square_root: bool
    ) -> None:
        self.equation = equation
        self.square_root = square_root
        self._drift = drift
        self._noise = noise
        self._functions = {name: as_function(each, [INFLOW, SPEED], {}) for name, each in solved.items()}
        self._poles = {name: sympy.denom(each).has(SPEED) for name, each in solved.items()}

    def fit(self, x: Floats, dt: float, level: float, seed: int) -> Estimates:
        regression = Autoregression(x, dt, level, seed, square_root=self.square_root)
        found = {name: regression.estimate(each, pole=self._poles[name]) for name, each in self._functions.items()}
        return found | {self._noise: regression.sigma()}

    def _coefficients(self, at: Values) -> tuple[float, float, float]:
        drift = self._drift.subs({symbol(name): at[name] for name in self._functions})
        return float(drift.subs(symbol("x"), 0)), -float(drift.diff(symbol("x"))), at[self._noise]
