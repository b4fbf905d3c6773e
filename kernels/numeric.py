"""A model's expressions as NumPy functions, for theory that is evaluated once and needs no compiling."""

from collections.abc import Callable, Mapping

import numpy as np
import sympy
from numpy.typing import ArrayLike

from esseen.kernels.errors import InputError
from esseen.kernels.formula import Expression, symbol
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model, require_model


class Numeric:
    """A model with values for its parameters."""

    def __init__(self, model: Model, theta: ArrayLike | Mapping[str, float] | None) -> None:
        self.model = require_model(model)
        values = dict(zip(model.parameters, model.parameter_values("theta", theta), strict=True)) | model.constants
        self._values = {symbol(name): sympy.Float(value) for name, value in values.items()}

    def function(self, expression: Expression) -> Callable[..., Floats]:
        """It takes an array for each coordinate. Overflow gives inf and an invalid value NaN, in silence."""
        if expression.has(sympy.DiracDelta, sympy.Derivative):
            raise InputError("This needs more derivatives than a formula with abs, max, min, sign or < has.")
        # The source that lambdify runs is printed from a parsed expression, with dummies for the user's names.
        compiled = sympy.lambdify(self.model.coordinates, expression.xreplace(self._values), "numpy", dummify=True)

        def evaluate(*coordinates: Floats) -> Floats:
            with np.errstate(all="ignore"):
                return np.asarray(compiled(*coordinates) + np.zeros(np.shape(coordinates[0])), dtype=np.float64)

        return evaluate

    def matrix(self, expressions: Expression, points: Floats) -> Floats:
        """A matrix of expressions at points of shape (n, d), with shape (n, rows, columns)."""
        out = np.zeros((len(points), *expressions.shape))
        for (row, column), entry in expressions.todok().items():
            out[:, row, column] = self.function(entry)(*points.T)
        return out
