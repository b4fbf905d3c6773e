"""A drift formula as NumPy functions, and the shocks that Euler's scheme leaves in a series."""

import math

import numpy as np
from scipy import special

from esseen.kernels.formula import symbol
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model
from esseen.kernels.numeric import as_function

_SMALLEST_ROOT = 0.01


class Drift:
    """Of a model whose last parameter is sigma. `values` are those of the others."""

    def __init__(self, model: Model) -> None:
        variables = [symbol(name) for name in ("x", "t", *model.parameters[:-1])]
        self.at = as_function(model.drift[0], variables, {})
        slopes = [model.drift[0].diff(each) for each in variables[2:]]
        self._slopes = [as_function(slope, variables, {}) for slope in slopes]
        self.shifts = [index for index, slope in enumerate(slopes) if not slope.has(symbol("x"))]
        """The places of the parameters that move the drift alike at every x, such as a mean or a trend."""

    def slopes(self, x: Floats, t: Floats, values: Floats) -> Floats:
        """Of the drift in each parameter, along a new last axis."""
        return np.stack([slope(x, t, *values) for slope in self._slopes], axis=-1)

    def shocks(self, values: Floats, x: Floats, dt: float) -> Floats:
        return (np.diff(x) - dt * self.at(x[:-1], dt * np.arange(len(x) - 1), *values)) / math.sqrt(dt)

    def root(self, values: Floats, x: Floats, dt: float) -> float:
        """The share of a displacement that is left after a step, on average over the series, by regression."""
        x, t = x[:-1], dt * np.arange(len(x) - 1)
        pull = self.at(x, t, *values) - self.at(x.mean(), t, *values)
        return float(1 + np.nan_to_num(dt * np.mean(pull * (x - x.mean())) / (x.var() or 1)))


def damping(root: float) -> float:
    """The share of the noise's sd that the drift leaves within a step, as in OU. A root near 0 tells too little."""
    return math.sqrt(special.exprel(2 * math.log(max(root, _SMALLEST_ROOT))))
