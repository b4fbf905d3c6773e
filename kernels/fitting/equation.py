"""The drift and the diffusion of a model with one coordinate, as NumPy functions of x, t and its parameters."""

import numpy as np

from esseen.kernels.fitting.steps import Steps
from esseen.kernels.formula import symbol
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model
from esseen.kernels.numeric import as_function

# In ranges of the series. Beyond it, nothing matters to one step.
_FURTHEST = 100.0
_SEARCHED = np.append(0, np.geomspace(1e-6, 1, 255))
_SEARCHES = 4


class Equation:
    """dX = drift dt + diffusion dW. Both are called as f(x, t, *values), with a value for each of `names`."""

    def __init__(self, model: Model) -> None:
        self.names = model.parameters
        drift, diffusion = model.drift[0], model.diffusion[0]
        parameters = [symbol(name) for name in self.names]
        variables = [symbol("x"), symbol("t"), *parameters]
        self.drift = as_function(drift, variables, {})
        self.diffusion = as_function(diffusion, variables, {})
        self.depends_on_time = drift.has(symbol("t")) or diffusion.has(symbol("t"))
        self.in_drift = np.array([drift.has(each) for each in parameters])
        self.in_diffusion = np.array([diffusion.has(each) for each in parameters])

        slopes = [drift.diff(each) for each in parameters]
        self._drift_slopes = [as_function(slope, variables, {}) for slope in slopes]
        self._diffusion_slopes = [as_function(diffusion.diff(each), variables, {}) for each in parameters]
        self.is_linear = not any(slope.has(*parameters) for slope in slopes)
        """Whether the drift is linear in its parameters, so that least squares have one optimum."""
        self.shifts = [index for index, slope in enumerate(slopes) if slope != 0 and not slope.has(symbol("x"))]
        """The places of the parameters that move the drift alike at every x, such as a mean or a trend."""

    def drift_slopes(self, x: Floats, t: Floats, values: Floats) -> Floats:
        """The derivative of the drift in each parameter, along a new last axis."""
        return np.stack([slope(x, t, *values) for slope in self._drift_slopes], axis=-1)

    def diffusion_slopes(self, x: Floats, t: Floats, values: Floats) -> Floats:
        """The derivative of the diffusion in each parameter, along a new last axis."""
        return np.stack([slope(x, t, *values) for slope in self._diffusion_slopes], axis=-1)

    def speed(self, steps: Steps, values: Floats) -> float:
        """The rate at which the drift undoes a displacement, on average over the series, by regression."""
        x = steps.before
        pull = self.drift(x, steps.times, *values) - self.drift(x.mean(), steps.times, *values)
        return -float(np.nan_to_num(np.mean(pull * (x - x.mean())) / (x.var() or 1)))

    def domain(self, steps: Steps, values: Floats) -> tuple[float, float]:
        """The stretch around the series in which the drift is finite and the diffusion positive."""
        low, high = steps.lowest, steps.highest
        reach = _FURTHEST * (high - low)
        time = steps.times[len(steps) // 2]
        return self._edge(low, low - reach, time, values), self._edge(high, high + reach, time, values)

    def _edge(self, inside: float, outside: float, time: float, values: Floats) -> float:
        """The last point on the way out at which the formulas are valid."""
        for search in range(_SEARCHES):
            shares = np.linspace(0, 1, len(_SEARCHED)) if search else _SEARCHED
            x = inside + (outside - inside) * shares
            diffusion = self.diffusion(x, time, *values)
            valid = np.isfinite(self.drift(x, time, *values) + diffusion) & (diffusion > 0)
            first = int(valid.argmin())
            if valid[first]:
                return outside
            if not first:
                break
            inside, outside = float(x[first - 1]), float(x[first])
        return inside
