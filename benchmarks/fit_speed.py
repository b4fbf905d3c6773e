"""Times the fit of a double well beside pymle's densities, gives the bias of each, and fits a million values."""

import contextlib
import io
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from diffusion_coverage import CASES, simulate
from pymle.core import TransitionDensity
from pymle.core.Model import Model1D
from pymle.fit.AnalyticalMLE import AnalyticalMLE
from timing import best_cpu_seconds

import esseen
from esseen.kernels import Model
from esseen.kernels.fitting.equation import Equation
from esseen.kernels.fitting.maximum import maximum
from esseen.kernels.fitting.steps import Steps
from esseen.kernels.lanes import Floats

CASE, SERIES = CASES["double well, dt 0.1"], 20
EQUATION = Equation(Model(*CASE.formulas, parameters=list(CASE.truth)))


class DoubleWell(Model1D):
    """With its derivatives written out, which is pymle at its quickest and most exact."""

    def __init__(self):
        super().__init__(has_constant_diffusion=True)

    def drift(self, x, t):
        return x * (self.params[0] - self.params[1] * x * x)

    def drift_x(self, x, t):
        return self.params[0] - 3 * self.params[1] * x * x

    def drift_xx(self, x, t):
        return -6 * self.params[1] * x

    def diffusion(self, x, t):
        return self.params[2] + 0 * x

    def drift_t(self, x, t):
        return 0.0

    diffusion_x = diffusion_xx = drift_t


def ours(x: Floats) -> Floats:
    """The estimates, once their standard errors are known too."""
    with np.errstate(all="ignore"):
        likelihood, top = maximum(EQUATION, Steps.of(x, CASE.dt))
        likelihood.standard_errors(top)
    return top.values


def theirs(name: str, x: Floats) -> Floats:
    with contextlib.redirect_stdout(io.StringIO()):
        density = getattr(TransitionDensity, f"{name}Density")(DoubleWell())
        return AnalyticalMLE(x, [(0.01, 10)] * 3, CASE.dt, density).estimate_params(np.ones(3)).params


def main() -> None:
    series = simulate(CASE, SERIES, np.random.default_rng(0))
    fits: dict[str, Callable[[Floats], Floats]] = {"esseen": ours}
    fits |= {f"pymle, {name}": partial(theirs, name) for name in ("Euler", "ShojiOzaki", "Kessler")}
    ours(series[0])
    seconds = best_cpu_seconds(*(partial(fit, series[0]) for fit in fits.values()))
    print(f"{'5,000 values':20}{'ms':>8}{'ratio':>7}  bias of a, b and sigma over {SERIES} series")
    for (name, fit), own in zip(fits.items(), seconds, strict=True):
        errors = np.array([fit(x) for x in series]) / list(CASE.truth.values()) - 1
        pairs = zip(errors.mean(axis=0), errors.std(axis=0) / np.sqrt(SERIES - 1), strict=True)
        biases = ", ".join(f"{bias:+.1%} ({error:.1%})" for bias, error in pairs)
        print(f"{name:20}{1000 * own:8.1f}{own / seconds[0]:7.1f}  {biases}", flush=True)

    # A gap of many reversion times lies between the series, so that they join into one.
    million = np.hstack([simulate(CASE, 200, np.random.default_rng(1)), np.full((200, 500), np.nan)]).ravel()
    esseen.fit(series[1], dt=CASE.dt, drift=CASE.formulas[0])
    for name, x in {"5,000": series[0], "A million": million}.items():
        started = time.process_time()
        esseen.fit(x, dt=CASE.dt, drift=CASE.formulas[0])
        print(f"{name} values through esseen.fit, with intervals and residuals: {time.process_time() - started:.2f} s")


if __name__ == "__main__":
    main()
