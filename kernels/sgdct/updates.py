"""One step of SGDCT, as formulas."""

from dataclasses import dataclass

import sympy

from esseen.kernels.errors import InputError
from esseen.kernels.formula import Expression, symbol
from esseen.kernels.model import Model
from esseen.kernels.stepping import DT, increments_of


@dataclass(frozen=True)
class Volatility:
    """Makes SGDCT learn the noise level too, as a last estimate: the q in sigma^2 = q shape(x), in one dimension.

    With e the drift's residual, q += c_q / (c_0 + t) (e^2 / shape - q dt). The estimate's variance is near
    2 q^2 dt c_q^2 / ((2 c_q - 1) t), so c_q must exceed 1/2.

    Attributes:
        start: The first estimate of q.
        shape: A formula in the model's names.
        c_q, c_0: Of its own learning rate.
    """

    start: float
    shape: str = "1"
    c_q: float = 2.0
    c_0: float = 10.0


@dataclass(frozen=True)
class NoiseLevel:
    """A `Volatility` as formulas: the symbol of its estimate, its shape and its learning rate."""

    q: Expression
    shape: Expression
    rate: Expression


def directions(model: Model, weight: object) -> Expression:
    """psi = w df/dtheta, with a row for each coordinate. By default w = (sigma sigma^T)^-1."""
    if not model.parameters:
        raise InputError("The model has no parameter to estimate. Use theta in the drift, or give parameters=.")
    gradient = model.drift.jacobian([symbol(name) for name in model.parameters])
    for column, name in enumerate(model.parameters):
        if all(entry == 0 for entry in gradient.col(column)):
            raise InputError(f"The drift does not depend on {name}, so SGDCT cannot learn it. Move it to constants=.")
    if weight is not None:
        return model.parse(weight) * gradient
    covariance = model.diffusion * model.diffusion.T
    # SymPy's elimination takes d^3 steps even on zeros.
    if covariance.is_diagonal() and 0 not in covariance.diagonal():
        return sympy.Matrix([gradient.row(row) / covariance[row, row] for row in range(model.dimension)])
    try:
        return covariance.LUsolve(gradient)
    except ValueError:
        raise InputError("This diffusion matrix is singular, so it gives no weight. Give weight='1'.") from None


def euler_change(model: Model, psi: Expression, rate: Expression) -> Expression:
    """alpha psi^T (X' - X - f dt), which is Bishwal's (3.2)."""
    return rate * psi.T * (increments_of(model) - model.drift * DT)


def ito_change(model: Model, psi: Expression, rate: Expression) -> Expression:
    """Ito's formula turns psi dX into a change in the antiderivative of psi, less sigma^2 psi_x / 2 dt.

    That needs no path between observations, so on data from continuous time the step has strong order 1, and the right
    limit at any dt. The time integral is a trapezoid, implicit in theta to first order. It needs the true diffusion.
    """
    if model.dimension != 1 or model.drift.has(symbol("t")):
        raise InputError("update='ito' is for one dimension, and a drift that does not depend on t.")
    x, dx, psi = model.coordinates[0], increments_of(model)[0], psi.T
    theta, square = [symbol(name) for name in model.parameters], (model.diffusion * model.diffusion.T)[0]
    alpha = rate.subs(symbol("t"), symbol("t") + DT / 2)
    antiderivative = (psi + 4 * psi.subs(x, x + dx / 2) + psi.subs(x, x + dx)) * dx / 6
    integrand = square * psi.diff(x) / 2 + psi * model.drift[0]
    at_end = integrand.subs(x, x + dx)
    milstein = alpha / 2 * psi.jacobian(theta) * psi * (dx**2 - square * DT)
    change = alpha * (antiderivative - (integrand + at_end) * DT / 2 + milstein)
    return (sympy.eye(len(theta)) + alpha * DT / 2 * at_end.jacobian(theta)).LUsolve(change)


def volatility_change(model: Model, level: NoiseLevel) -> Expression:
    return level.rate * ((increments_of(model)[0] - model.drift[0] * DT) ** 2 / level.shape - level.q * DT)
