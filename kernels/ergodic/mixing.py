"""Whether paths mix, from the variance between and within paths that start far apart (Gelman and Rubin)."""

import warnings
from collections.abc import Mapping

import numpy as np
import sympy
from numpy.typing import ArrayLike

from esseen.kernels.ergodic import starts
from esseen.kernels.ergodic.means import ErgodicMean, ExplosionWarning
from esseen.kernels.ergodic.steps import Steps
from esseen.kernels.errors import InputError
from esseen.kernels.formula import Expression
from esseen.kernels.lanes import LANES, Floats
from esseen.kernels.model import Model
from esseen.kernels.numeric import Numeric

_BATCHES = 64
_LARGEST_SHARE = 0.25
# Beyond this share, even a run a hundred times as long would not do.
_TRAPPED_SHARE = 0.9


class TooShort(InputError):
    """The paths are too short for an interval. More steps may help."""


class MixingCheck:
    """Runs trial paths from x0, from each well of the drift, and from scattered points.

    After a fifth of the steps, at most a quarter of the variance of f, and of each coordinate that bears on it, may lie
    between paths. Over a time T that share is near 2 tau / T for a correlation time tau, and near 1 for trapped paths.

    The trial paths have a fixed seed. So the verdict belongs to the problem, and selects no lucky intervals.
    """

    def __init__(
        self,
        model: Model,
        f: Expression,
        steps: Steps,
        *,
        theta: ArrayLike | Mapping[str, float] | None,
        x0: Floats,
        noise: str,
    ) -> None:
        self.model, self.f, self.steps, self.theta, self.x0, self.noise = model, f, steps, theta, x0, noise
        self._numeric = Numeric(model, theta)
        self._points = starts.scattered(self._numeric, x0)
        self._wells = starts.wells(self._numeric, self._points)
        self._watched = _watched(self._numeric, f, self._points)
        self._stretches: dict[int, Floats] = {}

    def require(self, n: int) -> Floats:
        """Refuse paths that do not mix in n steps, or give the means of f over the stretches of each trial path."""
        if n in self._stretches:
            return self._stretches[n]
        trial = self._trial(n // 5, n)
        for name, values in trial.items():
            if (share := _share_between(values)) > _LARGEST_SHARE:
                means = values.mean(axis=1)
                other = (
                    "use InvariantLaw(model).mean(f), which needs no paths"
                    if self.model.dimension == 1
                    else "check with lyapunov() that there is an invariant law"
                )
                raise (InputError if share > _TRAPPED_SHARE else TooShort)(
                    f"The paths do not mix in {n:,} steps, or time {self.steps.total(n):.3g}: from starts far apart, "
                    f"their means of {name} run from {means.min():.3g} to {means.max():.3g}, and {share:.0%} of its "
                    f"variance lies between paths, where at most {_LARGEST_SHARE:.0%} may. Give a larger n, or "
                    f"{other}. If a coordinate cannot be negative, name it in the model's positive=."
                )
        self._stretches[n] = trial["f"]
        return trial["f"]

    def _trial(self, burn_in: int, n: int) -> dict[str, Floats]:
        """The means of f over batches, and the watched coordinates at their ends, with a row for each path."""
        others = starts.returning(self._numeric, self._points, self.x0, self.steps.first, self.steps.total(burn_in))
        others = others[: LANES // 4]
        homes = np.resize(np.vstack([self.x0, self._wells]), (LANES - len(others), len(self.x0)))
        x0, stops = np.vstack([homes, others]), np.linspace(burn_in, n, _BATCHES + 1).astype(np.int64)
        # The burn-in stays out of the sums, or the rounding of a far start's f would pass for variation.
        mean = ErgodicMean(
            self.model, self.f, self.steps, theta=self.theta, x0=lambda *_: x0, noise=self.noise, burn_in=burn_in
        )
        with warnings.catch_warnings(action="ignore", category=ExplosionWarning):
            means, states = mean.run(np.random.default_rng(0), LANES, stops[1:])
        # A scattered point may lie outside the model's domain. A well where the scheme fails is another matter.
        sound = np.asarray(np.isfinite(means).all(axis=(1, 2)))
        if not sound[: len(homes)].all():
            start = ", ".join(f"{value:.3g}" for value in x0[np.argmin(sound)])
            raise InputError(
                f"Trial paths from ({start}) exploded, or met a state where f is undefined. Try a first step of "
                f"{self.steps.first / 4:.2g} in steps=. If a coordinate cannot be negative, name it in positive=."
            )
        coordinates = {f"the coordinate {self.model.state[i]}": states[sound, :, i] for i in self._watched}
        times = np.array([self.steps.total(stop) for stop in stops])
        sums = means[sound, :, 0] * (times[1:] - times[0])
        return {"f": np.diff(sums, prepend=0) / np.diff(times)} | coordinates


def _share_between(values: Floats) -> float:
    """Of the variance of all values, the share that is between rows. Differences that rounding can make are none."""
    scaled = values / (np.abs(values).max() or 1.0)
    return float(scaled.mean(axis=1).var() / (scaled.var() + 1e-18))


def _watched(numeric: Numeric, f: Expression, points: Floats) -> list[int]:
    """The coordinates that bear on f and should have a long-run law.

    They show a trapped path even where f differs only slightly between wells. An angle, which enters the drift only
    through sin, cos or tan, may wander for ever; and so may all coordinates, if the drift ignores some direction.
    """
    model, x = numeric.model, numeric.model.coordinates
    rows: list[int] = []
    reached = f.free_symbols
    while new := [i for i in range(len(x)) if x[i] in reached and i not in rows]:
        rows += new
        reached = model.drift[new, :].free_symbols | model.diffusion[new, :].free_symbols
    waves = model.drift.atoms(sympy.sin, sympy.cos, sympy.tan)
    drift = model.drift[rows, :].xreplace({wave: sympy.Dummy() for wave in waves})
    columns = [i for i in rows if drift.has(x[i])]
    slopes = numeric.slopes(points)[:, rows][:, :, columns]
    slopes = np.nan_to_num(slopes, posinf=0, neginf=0).reshape(len(points) * len(rows), len(columns))
    lengths = np.abs(slopes).max(axis=1, keepdims=True, initial=1e-300)
    return columns if columns and np.linalg.matrix_rank(slopes / lengths) == len(columns) else []
