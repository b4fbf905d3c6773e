"""Measures how often the 95% intervals of `esseen fit` cover, on series that are simulated without esseen.

Run it as `python benchmarks/fit_coverage.py [SEED] [models | drifts]`. Of the models of `esseen fit`, a series that
cannot be fitted counts as not covered. Of the drifts of `esseen.kernels.fractional`, it counts neither way.
"""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from esseen.kernels import Model, fractional
from esseen.kernels.fitting import FITTERS, formula_fitter
from esseen.kernels.lanes import Floats

MEAN, AWAY, SPEED = 5.0, 10.0, 0.2
SUBSTEPS = 16


class Setting(NamedTuple):
    speed: float
    steps: int
    dt: float
    start: float | None
    """None draws it from the stationary law."""


SETTINGS = {
    "10 years monthly": Setting(SPEED, 120, 1 / 12, None),
    "10 years monthly, from afar": Setting(SPEED, 120, 1 / 12, AWAY),
    "5 years daily": Setting(SPEED, 1260, 1 / 252, None),
    "5 years daily, from afar": Setting(SPEED, 1260, 1 / 252, AWAY),
    "monthly walk": Setting(0, 120, 1 / 12, MEAN),
    "daily walk": Setting(0, 1260, 1 / 252, MEAN),
    "10 years monthly, speed 2": Setting(2, 120, 1 / 12, None),
}


def ou(rng: np.random.Generator, count: int, setting: Setting, sigma: float) -> Floats:
    speed, steps, dt, start = setting
    x = np.empty((count, steps + 1))
    x[:, 0] = rng.normal(MEAN, sigma / np.sqrt(2 * speed), count) if start is None else start
    spread = sigma * np.sqrt(-np.expm1(-2 * speed * dt) / (2 * speed) if speed else dt)
    for i in range(steps):
        x[:, i + 1] = rng.normal(MEAN + np.exp(-speed * dt) * (x[:, i] - MEAN), spread)
    return x


def cir(rng: np.random.Generator, count: int, setting: Setting, sigma: float) -> Floats:
    """Each step is a Poisson mixture of gamma laws."""
    speed, steps, dt, start = setting
    x, shape = np.empty((count, steps + 1)), 2 * speed * MEAN / sigma**2
    x[:, 0] = rng.gamma(shape, MEAN / shape, count) if start is None else start
    scale = sigma**2 / 2 * (-np.expm1(-speed * dt) / speed if speed else dt)
    for i in range(steps):
        x[:, i + 1] = rng.gamma(shape + rng.poisson(np.exp(-speed * dt) * x[:, i] / scale), scale)
    return x


def fgn(rng: np.random.Generator, count: int, n: int, hurst: float) -> Floats:
    covariance = np.diff(np.abs(np.arange(-1.0, n + 1)) ** (2 * hurst), 2) / 2
    return rng.standard_normal((count, n)) @ linalg.cholesky(linalg.toeplitz(covariance))


def fou(rng: np.random.Generator, count: int, setting: Setting, sigma: float, hurst: float) -> Floats:
    """Each step's noise is damped as if it came at the middle. It starts at the mean unless the setting has a start."""
    speed, steps, dt, start = setting
    x, kept = np.full((count, steps + 1), start or MEAN), np.exp(-speed * dt)
    for i, noise in enumerate(sigma * dt**hurst * fgn(rng, count, steps, hurst).T):
        x[:, i + 1] = MEAN + kept * (x[:, i] - MEAN) + np.sqrt(kept) * noise
    return x


def continuous(
    rng: np.random.Generator, count: int, drift: Callable[[Floats], Floats], record: "Record", hurst: float
) -> Floats:
    """Heun's scheme on a finer grid, with noise by the method of Davies and Harte."""
    n, step = record.steps * SUBSTEPS, record.dt / SUBSTEPS
    covariance = np.diff(np.abs(np.arange(-1.0, n + 2)) ** (2 * hurst), 2) / 2
    amplitudes = np.sqrt(np.fft.hfft(covariance).clip(0) / (2 * n)) * record.sigma * step**hurst
    noise = np.empty((n, count + 1), np.float32)
    for first in range(0, count, 2):
        pair = np.fft.fft(amplitudes * rng.standard_normal(4 * n).view(complex))[:n]
        noise[:, first : first + 2] = pair.view(float).reshape(n, 2)
    x = np.full((record.steps + 1, count), record.start)
    now = x[0]
    for i, shock in enumerate(noise[:, :count], 1):
        slope = drift(now)
        now = now + shock + step * (slope + drift(now + shock + step * slope)) / 2
        if i % SUBSTEPS == 0:
            x[i // SUBSTEPS] = now
    return np.ascontiguousarray(x.T)


class Record(NamedTuple):
    steps: int
    dt: float
    sigma: float
    start: float


class FractionalDrift(NamedTuple):
    formula: str
    theta: list[float]
    function: Callable[[Floats], Floats]
    hurst: float
    record: Record

    def paths(self, count: int, seed: int) -> Floats:
        return continuous(
            np.random.default_rng([seed, self.record.steps]), count, self.function, self.record, self.hurst
        )


def line(speed: float, hurst: float, years: int = 10) -> FractionalDrift:
    record = Record(252 * years, 1 / 252, 1, MEAN)
    return FractionalDrift("theta1*(theta2 - x)", [speed, MEAN], lambda x: speed * (MEAN - x), hurst, record)


def double_well(hurst: float, sigma: float, steps: int = 5000, dt: float = 0.2) -> FractionalDrift:
    record = Record(steps, dt, sigma, 1.0)
    return FractionalDrift("theta1*x - theta2*x^3", [1, 1], lambda x: x - x * x * x, hurst, record)


DRIFTS = {
    "line, H 0.5, speed 0.2": line(0.2, 0.5),
    "line, H 0.1, speed 0.126": line(0.126, 0.1),
    "line, H 0.1, speed 1": line(1, 0.1),
    "line, H 0.1, speed 4": line(4, 0.1),
    "line, H 0.1, speed 1, 2 years": line(1, 0.1, years=2),
    "well, H 0.3, sigma 0.7": double_well(0.3, 0.7),
    "well, H 0.3, sigma 1": double_well(0.3, 1),
    "well, H 0.5, sigma 0.7": double_well(0.5, 0.7),
    "well, H 0.5, sigma 1": double_well(0.5, 1),
    "well, H 0.7, sigma 1": double_well(0.7, 1),
}


def measure_drift(drift: FractionalDrift, x: Floats) -> dict[str, dict[str, float]]:
    """For `mle` and for `fit`: each parameter's coverage among the series that were fitted, and the share refused."""
    model, dt = Model(drift.formula, drift.record.sigma), drift.record.dt
    fit = fractional.fit(model, x, dt)
    shares = {}
    for name, theta in {"mle": fractional.Likelihood(model, drift.hurst, dt).mle(x), "fit": fit.theta}.items():
        covered = dict(zip(model.parameters, theta.covers(np.array(drift.theta)).T, strict=True))
        if name == "fit":
            covered |= {"hurst": fit.hurst.covers(drift.hurst), "sigma": fit.sigma.covers(drift.record.sigma)}
        fitted = theta.outcome == "ok"
        shares[name] = {each: float(hits[fitted].mean()) for each, hits in covered.items() if fitted.any()}
        shares[name]["refused"] = float(1 - fitted.mean())
    return shares


class Case(NamedTuple):
    model: str
    simulate: Callable[[np.random.Generator, int, Setting, float], Floats]
    sigma: float
    truths: Callable[[float], dict[str, float]]
    """Of the parameters other than sigma, at a speed. That of the speed comes first."""


def _named(speed: float) -> dict[str, float]:
    return {"speed": speed, "mean": MEAN}


def _fractional(hurst: float) -> Case:
    return Case("fou", lambda *each: fou(*each, hurst), 1, lambda speed: _named(speed) | {"hurst": hurst})


CASES = {
    "ou": Case("ou", ou, 1, _named),
    "cir": Case("cir", cir, 0.4, _named),
    "cir near 0": Case("cir", cir, 1.4, _named),
    "k*(m-x)": Case("k*(m-x)", ou, 1, lambda speed: {"k": speed, "m": MEAN}),
    "a - b*x": Case("a - b*x", ou, 1, lambda speed: {"b": speed, "a": speed * MEAN}),
    "fou 0.3": _fractional(0.3),
    "fou 0.7": _fractional(0.7),
    "trend": Case("a + c*t - b*x", ou, 1, lambda speed: {"b": speed, "a": speed * MEAN, "c": 0}),
}


def measure(model: str, x: Floats, dt: float, truths: dict[str, float], seed: int) -> dict[str, float]:
    """Each parameter's coverage; then how often the first one's interval lies above the truth, and the fit fails."""
    found = (FITTERS.get(model) or formula_fitter(model)).fit(x, dt, 0.95, seed)
    shares = {name: (found[name].lower <= truth) & (truth <= found[name].upper) for name, truth in truths.items()}
    first = next(iter(truths))
    shares |= {"above": found[first].lower > truths[first], "failed": np.isnan(found[first].lower)}
    return {name: float(each.mean()) for name, each in shares.items()}


def measure_case(case: Case, setting: Setting, count: int, seed: int) -> dict[str, float]:
    x = case.simulate(np.random.default_rng([seed, setting.steps]), count, setting, case.sigma)
    return measure(case.model, x, setting.dt, case.truths(setting.speed) | {"sigma": case.sigma}, seed)


def _show(model: str, setting: str, shares: dict[str, float]) -> None:
    print(f"{model:12}{setting:30}", "  ".join(f"{name} {share:.1%}" for name, share in shares.items()), flush=True)


def models(seed: int) -> None:
    for name, case in CASES.items():
        for label, setting in SETTINGS.items():
            if name == "trend":
                # Its test is simulated anew for each series, which takes a thousand times as long.
                if setting.start != AWAY and setting.steps < 1000:
                    _show(name, label, measure_case(case, setting, 400, seed))
            # With no drift, most series of a CIR near 0 end there, and the model takes only positive values.
            elif name != "cir near 0" or setting.speed:
                _show(name, label, measure_case(case, setting, 2000, seed))
    for hurst in (0.1, 0.3, 0.7, 0.9):
        for n in (120, 1260):
            x = MEAN + fgn(np.random.default_rng([seed, n]), 2000, n, hurst)
            _show(f"fgn {hurst}", f"{n} values", measure("fgn", x, 1, {"hurst": hurst, "mean": MEAN, "sigma": 1}, seed))


def drifts(seed: int) -> None:
    for label, drift in DRIFTS.items():
        for name, shares in measure_drift(drift, drift.paths(1000, seed)).items():
            _show(name, label, shares)


if __name__ == "__main__":
    PARTS = {"models": models, "drifts": drifts}
    for part in sys.argv[2:] or PARTS:
        PARTS[part](int(sys.argv[1]) if sys.argv[1:] else 0)
    print(f"{time.process_time():.0f} s of CPU time")
