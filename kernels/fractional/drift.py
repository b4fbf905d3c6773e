"""A drift as a sum of c_k(theta) h_k(x, t), so that each h_k is whitened once for all values of theta."""

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import sympy
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike
from scipy import fft

from esseen.kernels.arguments import finite_array, whole_number
from esseen.kernels.errors import InputError
from esseen.kernels.formula import Expression, symbol
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model, require_model
from esseen.kernels.numeric import as_function

Bounds = ArrayLike | Mapping[str, tuple[float, float]] | None
"""(low, high) for a lone parameter, a list with such a pair for each, or a mapping from some of the names to pairs."""
Theta = ArrayLike | Mapping[str, float]

_MOST_PARAMETERS, _MOST_TERMS, _MOST_COLUMNS = 8, 16, 512
_INTERPOLATION_ERROR = 1e-4


def noise_scale(model: Model) -> float:
    """The model's diffusion, which must be one constant."""
    if require_model(model).diffusion.shape != (1, 1) or model.positive:
        raise InputError("A fractional model has one dimension and one noise, and is not positive=True.")
    if model.diffusion.free_symbols - {symbol(name) for name in model.constants} or model.diffusion[0] == 0:
        raise InputError("A fractional model needs a constant diffusion that is not 0. Put its value in constants=.")
    return float(as_function(model.diffusion[0], [], model.constants)())


class Drift:
    """Expands a drift into terms. One parameter may stay inside them, and is interpolated at Chebyshev nodes.

    Each c_k is then the factor of a term times a Chebyshev polynomial in that inner parameter. Arrays of theta have the
    parameters on their last axis, even if there is only one.

    Attributes:
        factors: Of the terms.
        inner: The place of the interpolated parameter, or None.
        nodes: How many h_k each term has, which is 1 without interpolation.
        size: The number of h_k.
        linear: The places of parameters in which the drift is linear, once the others are fixed.
        has_state, has_time, is_straight: Whether the drift depends on x, and on t, and is a straight line in x.
        jumps: Whether its formula has a sign or a comparison.
        low, high: The bounds of each parameter, which are infinite where none were given.
    """

    def __init__(self, model: Model, bounds: Bounds, nodes: int) -> None:
        self.model, self.scale = model, noise_scale(model)
        self.parameters, x, t = _parameters(model), model.coordinates[0], symbol("t")
        self.low, self.high = _read_bounds(bounds, model.parameters)
        self.inner, terms = self._expand(x, t)
        self.factors = list(terms)
        self.nodes = 1 if self.inner is None else whole_number("nodes", nodes, _MOST_COLUMNS // len(terms))
        self.size = len(terms) * self.nodes
        if self.size < len(self.parameters):
            raise InputError(
                f"No data can tell ({', '.join(model.parameters)}) apart in this drift. Put some in constants=."
            )
        self.linear = self._linear_parameters(x)
        inside = [] if self.inner is None else [self.parameters[self.inner]]
        self._shapes = [as_function(shape, [*inside, x, t], model.constants) for shape in terms.values()]
        self._factors = Formulas(self.factors, model)
        self.has_state = bool(model.drift.has(x))
        self.has_time = bool(model.drift.has(t))
        self.jumps = bool(model.drift.has(sympy.sign, sympy.Heaviside))
        whole = model.drift[0]
        self.is_straight = not self.jumps and not whole.diff(x).has(x)
        self._with_slopes = [
            as_function(each, [*self.parameters, x, t], model.constants)
            for each in [whole, *(whole.diff(by) for by in self.parameters)]
        ]

    def _expand(self, x: Expression, t: Expression) -> tuple[int | None, dict[Expression, Expression]]:
        drift, names = self.model.drift[0], self.model.parameters
        if terms := _separate(drift, self.parameters, x, t):
            return None, terms
        options = {
            inner: terms
            for inner in range(len(names))
            if (terms := _separate(drift, self.parameters[:inner] + self.parameters[inner + 1 :], x, t))
        }
        if not options:
            raise InputError(
                f"The drift must be a sum of up to {_MOST_TERMS} terms c(theta) h(x, t), with at most one parameter "
                "inside the h. Put the others in constants=."
            )
        inner = next((inner for inner in options if math.isfinite(self.low[inner])), None)
        if inner is None:
            name = names[min(options)]
            raise InputError(
                f"The drift is no sum of terms c({name}) h(x, t), so it is interpolated in {name}. "
                f"Give bounds={'(low, high)' if len(names) == 1 else f'{{{name!r}: (low, high)}}'} that hold the true "
                "value."
            )
        return inner, options[inner]

    def _linear_parameters(self, x: Expression) -> list[int]:
        """Those that shift the drift come first: with a level solved for, the likelihood of the rest is smooth."""
        linear: list[int] = []
        drift, theta = self.model.drift[0], self.parameters
        outer = [place for place in range(len(theta)) if place != self.inner]
        for place in sorted(outer, key=lambda place: drift.diff(theta[place]).has(x)):
            if all(c.diff(theta[place], theta[other]) == 0 for c in self.factors for other in [place, *linear]):
                linear.append(place)
        return linear

    def read(self, name: str, theta: Theta, count: int) -> Floats:
        """The argument `name` as values of the parameters for each of so many paths."""
        names = self.model.parameters
        values = self.model.parameter_values(name, theta) if isinstance(theta, Mapping) else finite_array(name, theta)
        if len(names) == 1 and values.ndim < 2:
            values = values.reshape(-1, 1)
        if values.shape not in {(len(names),), (1, len(names)), (count, len(names))}:
            one = "one number" if len(names) == 1 else f"a list of ({', '.join(names)})"
            raise InputError(f"{name} must be {one}, or one for each of the {count} paths.")
        return np.broadcast_to(values, (count, len(names)))

    def along(self, theta: Floats, paths: Floats, dt: float) -> Floats:
        """At each value of each path: dt times the drift at that path's theta, and then times each of its slopes."""
        times = dt * np.arange(paths.shape[1])
        return dt * np.stack([each(*theta.T[:, :, None], paths, times) for each in self._with_slopes], axis=1)

    def columns(
        self, paths: Floats, dt: float, unit: float, first_step: int = 0, largest: Floats | float = 0.0
    ) -> tuple[Floats, Floats]:
        """The h_k times dt and then the steps, in this unit, with shape (paths, size + 1, steps); and the sizes."""
        steps = paths.shape[1] - 1
        columns = np.empty((len(paths), self.size + 1, steps))
        largest = self._fill(paths[:, :-1], dt * (first_step + np.arange(steps)), columns, largest)
        columns[:, :-1] *= dt / unit
        columns[:, -1] = np.diff(paths) / unit
        return columns, largest

    def _fill(self, x: Floats, t: Floats, out: Floats, largest: Floats | float) -> Floats:
        """Fills `out`, of shape (count, size, n), with the h_k along paths of shape (count, n).

        An error of interpolation is judged against the largest size of its term. That is returned, to be given as
        `largest` with the next piece of these paths.
        """
        sizes = np.zeros(len(self._shapes)) + largest
        for term, shape in enumerate(self._shapes):
            if self.inner is None:
                out[:, term] = shape(x, t)
                continue
            low, high = self.low[self.inner], self.high[self.inner]
            nodes = (high + low + (high - low) * np.cos(np.pi * (np.arange(self.nodes) + 0.5) / self.nodes)) / 2
            series = out[:, term * self.nodes : (term + 1) * self.nodes]
            np.matmul(_to_coefficients(self.nodes), shape(nodes[:, None], x[:, None], t), out=series)
            sizes[term] = np.abs(series[:, :2]).max(initial=sizes[term])
            if np.abs(series[:, -2:]).max(initial=0) > _INTERPOLATION_ERROR * sizes[term]:
                raise InputError(
                    f"{self.nodes} nodes do not resolve the drift on these data. Narrow bounds=, or raise nodes=."
                )
        return sizes

    def weights(self, theta: Floats) -> Floats:
        """The c_k, on the last axis. NaN outside the bounds, where interpolation is worthless."""
        theta = self._within_bounds(theta)
        return self._spread(self._factors.values(theta), theta, 0)

    def slopes(self, theta: Floats) -> Floats:
        """The derivatives of the c_k, with shape (..., parameters, size)."""
        theta = self._within_bounds(theta)
        slopes = self._spread(self._factors.slopes(theta), theta[..., None, :], 0)
        if self.inner is not None:
            slopes[..., self.inner, :] += self._spread(self._factors.values(theta), theta, 1)
        return slopes

    def _within_bounds(self, theta: Floats) -> Floats:
        return np.where(((theta >= self.low) & (theta <= self.high)).all(axis=-1, keepdims=True), theta, np.nan)

    def _spread(self, factors: Floats, theta: Floats, order: int) -> Floats:
        """Each factor times each Chebyshev polynomial, or for order 1 its slope."""
        if self.inner is None:
            return factors
        low, high = self.low[self.inner], self.high[self.inner]
        angles = np.arccos(((2 * theta[..., self.inner] - low - high) / (high - low)).clip(-1, 1))
        values = np.cos(angles[..., None] * np.arange(self.nodes))
        if order:
            values = values @ _differentiation(self.nodes) * (2 / (high - low))
        return np.asarray(factors[..., None] * values[..., None, :]).reshape(*factors.shape[:-1], self.size)


class Formulas:
    """Expressions in a model's parameters, as functions of arrays that have the parameters on their last axis."""

    def __init__(self, expressions: Sequence[Expression], model: Model) -> None:
        theta = [symbol(name) for name in model.parameters]
        self._values = [as_function(each, theta, model.constants) for each in expressions]
        self._slopes = [as_function(each.diff(by), theta, model.constants) for by in theta for each in expressions]

    def values(self, theta: Floats) -> Floats:
        """With the expressions on the last axis."""
        return np.stack([each(*np.moveaxis(theta, -1, 0)) for each in self._values], axis=-1)

    def slopes(self, theta: Floats) -> Floats:
        """With shape (..., parameters, expressions)."""
        slopes = np.stack([each(*np.moveaxis(theta, -1, 0)) for each in self._slopes], axis=-1)
        return slopes.reshape(*theta.shape, len(self._values))


@functools.lru_cache(maxsize=8)
def _to_coefficients(nodes: int) -> Floats:
    """The matrix that takes values at the Chebyshev nodes to the coefficients of their interpolant."""
    matrix: Floats = fft.dct(np.eye(nodes), axis=0) / nodes
    matrix[0] /= 2
    return matrix


@functools.lru_cache(maxsize=8)
def _differentiation(nodes: int) -> Floats:
    """The matrix that takes the values of the Chebyshev polynomials to their slopes."""
    return np.asarray(chebyshev.chebder(np.eye(nodes + 1))[:, :nodes])


def _parameters(model: Model) -> list[Expression]:
    if not 1 <= len(model.parameters) <= _MOST_PARAMETERS:
        raise InputError(
            f"These estimators fit 1 to {_MOST_PARAMETERS} parameters of the drift, and the model has "
            f"{len(model.parameters)}. Name them theta1, theta2..., and put any others in constants=."
        )
    if absent := [name for name in model.parameters if not model.drift.has(symbol(name))]:
        raise InputError(f"The drift does not depend on {absent[0]}, so it cannot be fitted. Put it in constants=.")
    return [symbol(name) for name in model.parameters]


def _read_bounds(bounds: Bounds, names: Sequence[str]) -> tuple[Floats, Floats]:
    ends = np.full((len(names), 2), [-math.inf, math.inf])
    if bounds is None:
        return ends[:, 0], ends[:, 1]
    given = list(bounds) if isinstance(bounds, Mapping) else names
    pairs = np.atleast_2d(finite_array("bounds", list(bounds.values()) if isinstance(bounds, Mapping) else bounds))
    if not set(given) <= set(names) or pairs.shape != (len(given), 2) or (pairs[:, 0] >= pairs[:, 1]).any():
        wanted = "be (low, high)" if len(names) == 1 else f"map some of ({', '.join(names)}) to (low, high)"
        raise InputError(f"bounds must {wanted}, not {bounds!r}.")
    ends[[names.index(name) for name in given]] = pairs
    return ends[:, 0], ends[:, 1]


def _is_high(power: Expression) -> bool:
    return bool(power.base.is_Add and power.exp.is_number and abs(power.exp) >= _MOST_TERMS)


def _separate(
    drift: Expression, theta: Sequence[Expression], x: Expression, t: Expression
) -> dict[Expression, Expression]:
    """{c_k: h_k} with none of these parameters in an h_k, or nothing if the drift has no short such expansion."""
    if not theta:
        return {sympy.S.One: drift}
    terms: dict[Expression, Expression] = {}
    # Multiplying out a high power of a sum takes very long. One without theta need not be, and one with it would give
    # too many terms.
    hidden = {power: sympy.Dummy() for power in drift.atoms(sympy.Pow) if not power.has(*theta) and _is_high(power)}
    short, shown = drift.xreplace(hidden), {dummy: power for power, dummy in hidden.items()}
    multinomial = drift.count_ops() <= 50 and not any(map(_is_high, short.atoms(sympy.Pow)))
    for term in sympy.Add.make_args(sympy.expand(short, multinomial=multinomial)):
        shape, factor = term.xreplace(shown).as_independent(*theta, as_Add=False)
        if factor.has(x, t):
            return {}
        terms[factor] = terms.get(factor, 0) + shape
    return terms if len(terms) <= _MOST_TERMS else {}
