"""Fits whole models to observed series, level and scale included. Each fitter takes one series in each row."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import optimize

from esseen.kernels import fractional
from esseen.kernels.errors import InputError
from esseen.kernels.euler import Euler
from esseen.kernels.formula import FUNCTIONS, symbol
from esseen.kernels.fractional.whitening import fgn_whitener
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model
from esseen.kernels.numeric import as_function
from esseen.kernels.sgdct import ExactCIR, exact_ou

Estimates = dict[str, tuple[Floats, Floats]]
"""By name, the value and standard error for each series. Both are NaN where the fit failed."""
Values = Mapping[str, float]


class Fitter(Protocol):
    @property
    def equation(self) -> str: ...

    def fit(self, x: Floats, dt: float) -> Estimates: ...

    def residuals(self, x: Floats, dt: float, at: Values) -> Floats:
        """Of one series. They are uncorrelated, with variance 1, if the model is right."""

    def simulate(self, rng: np.random.Generator, count: int, like: Floats, dt: float, at: Values) -> Floats:
        """Series of the same length, and from the same start."""


@dataclass(frozen=True)
class Reverting:
    """OU or CIR. Both have the conditional mean m + (x - m) exp(-speed dt), which is fitted by least squares.

    For OU that is the exact MLE given the first value. For CIR the weights are 1/x, and the errors are sandwich ones.
    """

    square_root: bool

    @property
    def equation(self) -> str:
        return f"dX = speed (mean - X) dt + sigma {'sqrt(X) ' * self.square_root}dW"

    def _unit_variance(self, x: Floats, dt: float, speed: Floats | float, mean: Floats | float) -> Floats:
        kept = np.exp(-speed * dt)
        shape = x * kept + mean * (1 - kept) / 2 if self.square_root else (1 + kept) / 2 + 0 * x
        return np.asarray(shape * (1 - kept) / speed)

    def fit(self, x: Floats, dt: float) -> Estimates:
        if self.square_root and x.min() <= 0 and len(x) == 1:
            raise InputError(f"CIR needs positive values, and value number {np.argmin(x) + 1} is {x.min():g}. Use ou.")
        before, after, n = x[:, :-1], x[:, 1:], x.shape[1] - 1
        with np.errstate(all="ignore"):
            weights = 1 / before if self.square_root else np.ones_like(before)
            weights /= weights.sum(axis=1, keepdims=True)
            centre, end = ((weights * each).sum(axis=1, keepdims=True) for each in (before, after))
            lever = weights * (before - centre) / (weights * (before - centre) ** 2).sum(axis=1, keepdims=True)
            kept = (lever * after).sum(axis=1, keepdims=True)
            speed, mean = -np.log(kept) / dt, centre + (end - centre) / (1 - kept)
            unit = self._unit_variance(before, dt, speed, mean)
            squares = (after - mean - kept * (before - mean)) ** 2 / unit
            variance = squares.sum(axis=1, keepdims=True) / (n - 2)
            # Each estimate is, to first order, these weights times the shocks.
            of_speed, of_mean = lever / (kept * dt), (weights + lever * (mean - centre)) / (1 - kept)
            speed_se, mean_se = (np.sqrt((each**2 * variance * unit).sum(axis=1)) for each in (of_speed, of_mean))
            sigma = np.sqrt(variance[:, 0])
            sigma_se = np.sqrt(squares.var(axis=1) / n / (4 * sigma**2) + (sigma * dt / 2 * speed_se) ** 2)
        return {"speed": (speed[:, 0], speed_se), "mean": (mean[:, 0], mean_se), "sigma": (sigma, sigma_se)}

    def residuals(self, x: Floats, dt: float, at: Values) -> Floats:
        shocks = x[1:] - at["mean"] - math.exp(-at["speed"] * dt) * (x[:-1] - at["mean"])
        return np.asarray(shocks / (at["sigma"] * np.sqrt(self._unit_variance(x[:-1], dt, at["speed"], at["mean"]))))

    def simulate(self, rng: np.random.Generator, count: int, like: Floats, dt: float, at: Values) -> Floats:
        times = dt * np.arange(len(like))
        if self.square_root:
            return ExactCIR(at["speed"], at["mean"], at["sigma"], x0=like[0])(rng, count, times)
        return at["mean"] + exact_ou(at["speed"], at["sigma"], dt=dt, x0=like[0] - at["mean"])(rng, count, times)


class Noise:
    """Whittle's H, then the mean and scale by generalised least squares at that H."""

    equation = "X = mean + sigma times fractional Gaussian noise of variance 1"

    def fit(self, x: Floats, dt: float) -> Estimates:
        hurst, rest = fractional.whittle(x), np.full((4, len(x)), np.nan)
        # Rounded far below its own error, so that many series share a whitener.
        rounded = np.round(hurst.value, 3 if len(x) == 1 else 2).clip(0.02, 0.98)
        for value in np.unique(rounded[np.isfinite(rounded)]):
            rows = rounded == value
            (mean, mean_se, sigma), above, below = (self._given(x[rows], value + shift) for shift in (0, 0.01, -0.01))
            slope, shift = (above[2] - below[2]) / 0.02, hurst.value[rows] - value
            rest[:, rows] = (
                mean,
                mean_se,
                sigma + slope * shift,
                np.hypot(sigma / math.sqrt(2 * x.shape[1]), slope * hurst.se[rows]),
            )
        return {"hurst": (hurst.value, hurst.se), "mean": (rest[0], rest[1]), "sigma": (rest[2], rest[3])}

    def _given(self, x: Floats, hurst: float) -> tuple[Floats, Floats, Floats]:
        whitener, rough = fgn_whitener(float(hurst), x.shape[1]), x.mean(axis=1)
        ones, white = whitener.whiten(np.ones(x.shape[1])), whitener.whiten(x - rough[:, None])
        mean = white @ ones / (ones @ ones)
        sigma = np.sqrt(np.square(white - mean[:, None] * ones).sum(axis=1) / (x.shape[1] - 1))
        return rough + mean, sigma / math.sqrt(ones @ ones), sigma

    def residuals(self, x: Floats, dt: float, at: Values) -> Floats:
        return fgn_whitener(at["hurst"], len(x)).whiten(x - at["mean"]) / at["sigma"]

    def simulate(self, rng: np.random.Generator, count: int, like: Floats, dt: float, at: Values) -> Floats:
        return at["mean"] + at["sigma"] * fractional.fgn(rng, count, len(like), at["hurst"])


class FractionalOU:
    """The level is the series' own mean, whose error is sigma T^(H-1) / speed. The rest is the joint likelihood."""

    equation = "dX = speed (mean - X) dt + sigma dW^H"

    def fit(self, x: Floats, dt: float) -> Estimates:
        mean = x.mean(axis=1)
        fit = fractional.fit(Model("-theta*x"), x - mean[:, None], dt)
        if len(x) == 1 and fit.theta.outcome[0] != "ok":
            raise InputError(f"Fractional OU does not fit this series: {fit.theta.outcome[0]}. Try fgn or ou.")
        mean_se = fit.sigma.value * (dt * x.shape[1]) ** (fit.hurst.value - 1) / np.abs(fit.theta.value)
        found = {"hurst": fit.hurst, "speed": fit.theta, "sigma": fit.sigma}
        return {name: (each.value, each.se) for name, each in found.items()} | {"mean": (mean, mean_se)}

    def residuals(self, x: Floats, dt: float, at: Values) -> Floats:
        kept, x = math.exp(-at["speed"] * dt), x - at["mean"]
        return np.asarray(
            fgn_whitener(at["hurst"], len(x) - 1).whiten(x[1:] - kept * x[:-1])
            / (at["sigma"] * dt ** at["hurst"] * kept**0.5)
        )

    def simulate(self, rng: np.random.Generator, count: int, like: Floats, dt: float, at: Values) -> Floats:
        start = like[0] - at["mean"]
        return at["mean"] + fractional.fou(
            rng, count, len(like) - 1, at["hurst"], theta=-at["speed"], dt=dt, sigma=at["sigma"], x0=start
        )


class Formula:
    """Any drift in x and t, whose other names are its parameters, by least squares on Euler's scheme from 1 each."""

    def __init__(self, drift: str) -> None:
        names = dict.fromkeys(re.findall(r"(?<![\w.])[^\W\d]\w*\b(?!\s*\()", drift))
        self.names = [name for name in names if name not in {"x", "t", "pi", *FUNCTIONS}]
        if not self.names or "sigma" in self.names:
            raise InputError("The drift needs a parameter other than sigma, which is the noise's, as in 'a - b*x'.")
        self.model, self.equation = (
            Model(drift, "sigma", parameters=[*self.names, "sigma"]),
            f"dX = ({drift}) dt + sigma dW",
        )
        variables = [symbol(name) for name in ("x", "t", *self.names)]
        self._drift = as_function(self.model.drift[0], variables, {})
        self._slopes = [as_function(self.model.drift[0].diff(each), variables, {}) for each in variables[2:]]

    def _shocks(self, values: Floats, x: Floats, dt: float) -> Floats:
        return (np.diff(x) - dt * self._drift(x[:-1], dt * np.arange(len(x) - 1), *values)) / math.sqrt(dt)

    def _jacobian(self, values: Floats, x: Floats, dt: float) -> Floats:
        return -math.sqrt(dt) * np.column_stack(
            [slope(x[:-1], dt * np.arange(len(x) - 1), *values) for slope in self._slopes]
        )

    def fit(self, x: Floats, dt: float) -> Estimates:
        out, start = np.full((len(self.names) + 1, 2, len(x)), np.nan), np.ones(len(self.names))
        for row, series in enumerate(x):
            if not (
                np.isfinite(self._shocks(start, series, dt)).all()
                and np.isfinite(self._jacobian(start, series, dt)).all()
            ):
                continue
            found = optimize.least_squares(
                self._shocks, start, self._jacobian, args=(series, dt), method="lm", x_scale="jac"
            )
            sizes, freedom = np.linalg.norm(found.jac, axis=0), len(found.fun) - len(start)
            if found.success and sizes.min() > 0 and np.linalg.cond(scaled := found.jac / sizes) < 1e7:
                sigma = math.sqrt(2 * found.cost / freedom)
                out[:, 0, row] = *found.x, sigma
                out[:, 1, row] = (
                    *(sigma * np.sqrt(np.diag(np.linalg.inv(scaled.T @ scaled))) / sizes),
                    sigma / math.sqrt(2 * freedom),
                )
        return {name: (values, errors) for name, (values, errors) in zip([*self.names, "sigma"], out, strict=True)}

    def residuals(self, x: Floats, dt: float, at: Values) -> Floats:
        return self._shocks(np.array([at[name] for name in self.names]), x, dt) / at["sigma"]

    def simulate(self, rng: np.random.Generator, count: int, like: Floats, dt: float, at: Values) -> Floats:
        # Finer than the data, so that the bias of fitting Euler's scheme to a diffusion shows too.
        return Euler(self.model, dt=dt / 8, theta=at, x0=like[0])(rng, count, dt * np.arange(len(like)))


FITTERS: dict[str, Fitter] = {"fgn": Noise(), "ou": Reverting(False), "fou": FractionalOU(), "cir": Reverting(True)}
