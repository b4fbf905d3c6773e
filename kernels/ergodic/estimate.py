"""The long-run mean of a function, with an interval, in one call."""

import contextlib
import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from esseen.kernels.arguments import fraction, increasing_counts, positive, vector, whole_number
from esseen.kernels.ergodic.bounds import NAMES, DeviationBound, Margins, SupNorms
from esseen.kernels.ergodic.extremes import require_light_tails, value_range
from esseen.kernels.ergodic.means import ErgodicMean, ExplosionWarning
from esseen.kernels.ergodic.mixing import MixingCheck, TooShort
from esseen.kernels.ergodic.norms import GridNorms
from esseen.kernels.ergodic.path_terms import PathMeans, WatchedMean
from esseen.kernels.ergodic.steps import Steps, require_steps
from esseen.kernels.errors import InputError
from esseen.kernels.lanes import LANES, Floats, Integers
from esseen.kernels.model import Model, require_model
from esseen.kernels.numeric import Numeric

_DEFAULT_STEPS = 100_000
_MOST_WORK = 10**11
_LONGER, _MOST_STEPS_TO_MIX = 8, 10**7
_FALSE_DRIFT_ALARM = 1e-9
# To reach a half-width under a bound that reads the paths: the steps of a pilot run, the share of the half-width that
# is aimed at, and the share of the error rate for the first attempt.
_PILOT_STEPS, _AIM, _FIRST_SHARE = 10_000, 0.98, 0.9
_KINDS = {
    "proven": "proven by bound {} from the stated sup-norms",
    "numerical": "numerical: bound {} with sup-norms from a grid",
    "asymptotic": "asymptotic",
}


@dataclass(frozen=True)
class LongRunMean:
    """What `long_run_mean` returns: an estimate with its interval. Printing it gives one line with all of this.

    Attributes:
        estimate, lower, upper: The estimate of nu(f), and the ends of its interval.
        level: The interval's confidence level.
        kind: "proven", "numerical" or "asymptotic".
        bound: The name of the bound behind the interval, or None.
        n, paths, steps: The number of steps of each path, the number of paths, and the steps g_k.
    """

    estimate: float
    lower: float
    upper: float
    level: float
    kind: str
    bound: str | None
    n: int
    paths: int
    steps: Steps

    def __str__(self) -> str:
        digits = max(2 - math.floor(math.log10(self.upper - self.lower or 1)), 0)
        estimate, lower, upper = (f"{value:.{digits}f}" for value in (self.estimate, self.lower, self.upper))
        return (
            f"{estimate}, in [{lower}, {upper}] at {100 * self.level:g}% "
            f"({_KINDS[self.kind].format(self.bound)}; {self.paths} paths of {self.n:,} steps)"
        )


class ErgodicInterval:
    """The procedure behind `long_run_mean`, which takes the same arguments, as a batched subject for `checks.coverage`.

    `procedure(rng, count, sizes)` gives `count` independent intervals at each number of steps. It refuses paths
    that have not mixed or settled, and heavy tails, as `long_run_mean` does.
    """

    def __init__(
        self,
        model: Model,
        f: object,
        *,
        steps: Steps | None = None,
        level: float = 0.95,
        bound: str | None = None,
        norms: SupNorms | None = None,
        paths: int = LANES,
        theta: ArrayLike | Mapping[str, float] | None = None,
        x0: ArrayLike = 0.0,
        noise: str = "gaussian",
        period: float | None = None,
    ) -> None:
        self.level, self.paths = fraction("level", level), whole_number("paths", paths)
        start, f = vector("x0", x0, require_model(model).state), model.parse(f)
        self.steps = Steps(_safe_first_step(model, theta, start), 1 / 3) if steps is None else require_steps(steps)
        self.mean = ErgodicMean(model, f, self.steps, theta=theta, x0=start, noise=noise)
        self.bound: DeviationBound | None = None
        self._range = value_range(f)
        if period is not None and model.dimension > 1:
            raise InputError("period= is for a model in one dimension. Leave it out.")
        self._mixing = MixingCheck(model, f, self.steps, theta=theta, x0=start, noise=noise)
        if bound is None:
            if norms is not None or paths < 8:
                raise InputError("norms=, or fewer than 8 paths, need a bound: give bound='A', 'B', 'C' or 'D'.")
            halved = Steps(self.steps.first * 2 ** (self.steps.exponent - 1), self.steps.exponent)
            self._finer = ErgodicMean(model, f, halved, theta=theta, x0=start, noise=noise)
            self.kind = "asymptotic"
            return
        if bound not in NAMES:
            raise InputError(
                f"Unknown bound {bound!r}. Choose from {', '.join(NAMES)}, or None for the asymptotic interval."
            )
        grid = GridNorms(
            bound, model, f, first_step=self.steps.first, theta=theta, x0=start, noise=noise, period=period
        )
        if norms is not None:
            grid.refute(norms)
        self.kind = "numerical" if norms is None else "proven"
        self.bound = DeviationBound(
            bound, norms or grid.norms(), self.steps, noise=noise, noises=model.noise_dimension, paths=paths
        )
        if bound != "D":
            self._watched = WatchedMean(bound, model, f, self.steps, theta=theta, x0=start, noise=noise)

    def __call__(self, rng: np.random.Generator, count: int, sizes: ArrayLike) -> dict[str, Floats]:
        parts = [self.intervals(rng, count, n) for n in increasing_counts("sizes", sizes).tolist()]
        estimate, half_width = (np.stack(part, axis=1) for part in zip(*parts, strict=True))
        return dict(zip(("estimate", "lower", "upper"), self._with_ends(estimate, half_width), strict=True))

    def _with_ends(self, estimate: Floats | float, half_width: Floats | float) -> Floats:
        """The estimate and the two ends of its interval, cut to the values that f can take."""
        return np.asarray(np.clip([estimate, estimate - half_width, estimate + half_width], *self._range))

    def describe(self) -> dict[str, str]:
        """Settings for a report."""
        return self.mean.describe() | {"interval": self.kind, "paths": str(self.paths)}

    def intervals(self, rng: np.random.Generator, count: int, n: int) -> tuple[Floats, Floats]:
        """The estimates and their half-widths."""
        if self.bound is None:
            return self._extrapolated(rng, count, n)
        margins = self.margins(rng, count, n)
        return margins.estimate, margins.half_width(self.level)

    def margins(self, rng: np.random.Generator, count: int, n: int) -> Margins:
        """The bound at all levels at once, for `count` independent runs of n steps. It needs `bound=`."""
        return self._bounded(rng, whole_number("count", count), whole_number("n", n))[0]

    def _bounded(self, rng: np.random.Generator, count: int, n: int) -> tuple[Margins, PathMeans | None]:
        if self.bound is None:
            raise InputError("margins() needs a bound: give bound='A', 'B', 'C' or 'D'.")
        if self.bound.name == "D":
            means = self.mean(rng, count * self.paths, [n]).reshape(count, -1).mean(axis=1)
            return self.bound.margins(n, means, None), None
        means, along = self._watched.watch(rng, count, self.paths, n)
        # A bound holds at any n, so only paths that stay apart in a long run are refused. Under D they contract.
        if np.isfinite(means).any():
            self._mixing.require(max(n, _DEFAULT_STEPS))
        return self.bound.margins(n, means, along), along

    def _extrapolated(self, rng: np.random.Generator, count: int, n: int) -> tuple[Floats, Floats]:
        """Student's interval across paths, once the two biases that it cannot see are removed.

        A burn-in of a fifth removes that of the start. A second run covers the same time with twice as many steps, each
        half as long. Twice its mean less the first run's removes the m_f Gamma2 / Gamma of the scheme, and leaves a
        bias of second order.

        The burn-in is long enough if its own later part already agrees with the rest. What is left of the start is far
        larger there, so it shows before it can harm the interval.
        """
        if n < 100:
            raise InputError(f"The asymptotic interval needs many steps, and at least 100, not n = {n}.")
        stops = np.array([n // 15, n // 5, n])
        with np.errstate(all="ignore"):
            fine, coarse = (
                self._windows(self._finer, rng, count, 2 * stops),
                self._windows(self.mean, rng, count, stops),
            )
            means, change = 2 * fine[..., 1] - coarse[..., 1], np.diff(fine + coarse)[..., 0] / 2
            # The scheme's bias is twice the gap between the two runs, and changes in proportion to the mean step.
            times, squares = (np.diff([self.steps.total(stop, power) for stop in stops]) for power in (1, 2))
            early_step, late_step = squares / times
            # A gap within its own noise counts as that noise, or the check would favour runs whose estimate is off.
            gaps = (fine - coarse)[..., 1]
            gap = np.maximum(np.abs(gaps.mean(axis=1)), self._margin(gaps, 0.01))
            excused = 2 * gap * (early_step / late_step - 1) + 1e-9 * np.abs(means).mean(axis=1)
            drifting = np.abs(change.mean(axis=1)) > self._margin(change, _FALSE_DRIFT_ALARM) + excused
            estimates, half_widths = means.mean(axis=1), self._margin(means, 1 - self.level)
        # Paths that broke, or an f that never varied, have a plainer cause for the caller to name.
        if (half_widths > 0).any():
            require_light_tails(self._mixing.require(n), self.paths, n)
        if drifting.any():
            raise TooShort(
                f"The paths had not settled after {n:,} steps, or time {self.steps.total(n):.3g}. Raise n or start "
                "nearer the bulk of the law; and check with lyapunov() that the model has an invariant law at all."
            )
        return estimates, half_widths

    def _windows(self, mean: ErgodicMean, rng: np.random.Generator, count: int, stops: Integers) -> Floats:
        """Each path's mean from one stop to the next, with shape (count, paths, 2)."""
        return mean.steps.between(stops, mean(rng, count * self.paths, stops)).reshape(count, self.paths, 2)

    def _margin(self, values: Floats, miss: float) -> Floats:
        return np.asarray(
            -special.stdtrit(self.paths - 1, miss / 2) * values.std(axis=1, ddof=1) / math.sqrt(self.paths)
        )


def long_run_mean(
    model: Model,
    f: object,
    *,
    n: float | None = None,
    half_width: float | None = None,
    rng: np.random.Generator | int | None = None,
    **settings: Any,
) -> LongRunMean:
    """The mean of f under the model's invariant law, with an interval that says what kind it is.

    It refuses paths that do not mix and, for the asymptotic interval, paths that have not forgotten their start and an
    f whose mean rests on a few extreme values.

    Args:
        n, half_width: The steps of each path, or the half-width to reach. By default 100,000 steps, or 8 or 64 times
            as many if the paths need them to mix, or to meet a rare event often enough.
        rng: A generator or a seed.
        level: Of the interval (0.95).
        bound: "A", "B", "C" or "D" for a non-asymptotic interval. By default it is asymptotic.
        norms: The bound's sup-norms, which make the interval proven. Without them a grid gives numerical ones.
        steps: By default they fall as k^(-1/3), from a tenth of the model's fastest time scale near x0.
        paths: Independent paths to average (256).
        period: Of a one-dimensional model on a circle, for the grid.
        theta, x0, noise: As for `Euler`, but x0 is a fixed point.
    """
    if n is not None and half_width is not None:
        raise InputError("Give n or half_width, not both.")
    procedure, rng = ErgodicInterval(model, f, **settings), np.random.default_rng(rng)
    target = math.inf if half_width is None else positive("half_width", half_width)
    may_lengthen, n = n is None, _DEFAULT_STEPS if n is None else math.ceil(positive("n", n))
    bound = procedure.bound
    if bound and bound.name != "D" and half_width:
        n, estimate, reached = _reach_under_bound(procedure, bound, rng, half_width)
    else:
        n = bound.steps_needed(half_width, procedure.level) if bound and half_width else n
        n, estimate, reached = _reach(procedure, rng, n, target, may_lengthen)
    estimate, lower, upper = procedure._with_ends(estimate, reached).tolist()
    name = bound.name if bound else None
    return LongRunMean(
        estimate, lower, upper, procedure.level, procedure.kind, name, n, procedure.paths, procedure.steps
    )


def _reach(
    procedure: ErgodicInterval, rng: np.random.Generator, n: int, target: float, may_lengthen: bool
) -> tuple[int, float, float]:
    """The steps, estimate and half-width of the first run from n on that mixes and is narrow enough."""
    while True:
        try:
            with _guarded(procedure, n):
                estimate, reached = _finite(*procedure.intervals(rng, 1, n))
        except TooShort:
            if not may_lengthen or _LONGER * n > _MOST_STEPS_TO_MIX:
                raise
            n *= _LONGER
            continue
        if not reached and procedure.bound is None:
            raise InputError(
                "f had one value on all paths, which gives no interval. If it marks a rare event, raise n. If the "
                "drift and the diffusion are both 0 at x0, the paths stay there: give another x0."
            )
        if reached <= target:
            return n, estimate, reached
        # The width falls as the root of the time covered. A fresh run keeps the estimate free of this choice.
        growth = (1.1 * reached / target) ** (2 / max(1 - procedure.steps.exponent, 0.05))
        n = math.ceil(n * min(growth, 1e12))


def _reach_under_bound(
    procedure: ErgodicInterval, bound: DeviationBound, rng: np.random.Generator, target: float
) -> tuple[int, float, float]:
    """The same, where the width depends on the paths. Each attempt takes its n from the run before, first a pilot.

    Keeping the first interval that is narrow enough is a selection, so the attempts share the error rate.
    """
    with _guarded(procedure, _PILOT_STEPS):
        means, along = procedure._watched.watch(rng, 1, procedure.paths, _PILOT_STEPS)
    _finite(means, bound.margins(_PILOT_STEPS, means, along).half_width())
    like: PathMeans | None = along
    least, left, share = 1, 1 - procedure.level, _FIRST_SHARE
    while True:
        level = 1 - share * left
        n = max(least, bound.steps_needed(_AIM * target, level, like=like))
        try:
            with _guarded(procedure, n):
                margins, like = procedure._bounded(rng, 1, n)
        except TooShort:
            # That verdict does not depend on the run, so it spends nothing.
            if (least := _LONGER * max(n, _DEFAULT_STEPS)) > _MOST_STEPS_TO_MIX:
                raise
            continue
        estimate, reached = _finite(margins.estimate, margins.half_width(level))
        if reached <= target:
            return n, estimate, reached
        least, left, share = 2 * n, left * (1 - share), 0.5


@contextlib.contextmanager
def _guarded(procedure: ErgodicInterval, n: int) -> Iterator[None]:
    """Refuse a run that is too long, or whose paths explode."""
    if n * max(procedure.paths, LANES) > _MOST_WORK:
        raise InputError(f"That takes {n:.1e} steps a path, past the limit of {_MOST_WORK:.0e} in all. Ask for less.")
    with warnings.catch_warnings(action="error", category=ExplosionWarning):
        try:
            yield
        except ExplosionWarning as advice:
            raise InputError(str(advice)) from None


def _finite(estimates: Floats, half_widths: Floats) -> tuple[float, float]:
    """Those of the one run."""
    if not math.isfinite(estimates[0] + half_widths[0]):
        raise InputError("f is NaN or infinite at some state that a path visited, perhaps at x0. Check its formula.")
    return float(estimates[0]), float(half_widths[0])


def _safe_first_step(model: Model, theta: ArrayLike | Mapping[str, float] | None, start: Floats) -> float:
    """A tenth of the shortest time scale of the drift, at the start and one unit of noise away from it."""
    numeric = Numeric(model, theta)
    shifts = np.nan_to_num(numeric.matrix(model.diffusion, start[None])[0].T)
    points = np.vstack([start, start + shifts, start - shifts])
    rates = np.abs(numeric.slopes(points)).sum(axis=2).max(axis=1)
    return 0.1 / (float(rates[np.isfinite(rates)].max(initial=0.0)) or 1.0)
