"""Finds the maximum of a diffusion's quasi-likelihood: from Euler's scheme, on ever finer grids until it stays put."""

import functools
import math

import numpy as np

from esseen.kernels.errors import InputError
from esseen.kernels.fitting.backward import BackwardMoments
from esseen.kernels.fitting.closure import ClosureMoments
from esseen.kernels.fitting.equation import Equation
from esseen.kernels.fitting.quasi import Moments, Point, QuasiLikelihood
from esseen.kernels.fitting.steps import Steps
from esseen.kernels.lanes import Floats

_FOR_A_START, _STARTS = 20_000, 12
# In standard errors: how near the top a start and an estimate must be, and how far the numerics may move an estimate.
_ROUGHLY, _PRECISELY, _NUMERICAL_ERROR, _CLOSURE_ERROR = 0.5, 0.002, 0.1, 0.4
_MOST_REFINEMENTS = 6
_WORST_CONDITION = 1e7


def moments_of(equation: Equation, steps: Steps, near: Floats, refinement: int = 0) -> Moments:
    kind = ClosureMoments if equation.depends_on_time else BackwardMoments
    return kind(equation, steps, near, refinement)


def maximum(equation: Equation, steps: Steps) -> tuple[QuasiLikelihood, Point]:
    """The likelihood on a grid that is fine enough, and its top. A series that has none is refused."""
    everything = np.ones(len(equation.names), bool)
    if len(steps) < len(everything) + 3:
        raise InputError(f"{len(steps)} steps are too few for {len(everything)} parameters. Use a simpler model.")
    point = _start(equation, steps.thinned(_FOR_A_START))
    _require_distinct(equation, steps.thinned(_FOR_A_START), point.values)
    coarser = None
    for refinement in range(_MOST_REFINEMENTS + 1):
        moments = moments_of(equation, steps, point.values, refinement)
        likelihood = QuasiLikelihood(moments, steps, int(equation.in_drift.sum()))
        finer = likelihood.at(point.values, point.scales)
        if coarser and point.is_top and finer.deviance < math.inf and finer.gain(everything) < _NUMERICAL_ERROR**2:
            _require_distinct(equation, steps.thinned(_FOR_A_START), point.values)
            _require_memory(equation, steps, point.values)
            if equation.depends_on_time:
                _require_closure(equation, steps, point, refinement)
            return coarser, point
        if refinement > 1 and not point.is_top:
            break
        coarser, point = likelihood, likelihood.climb(finer, everything, _PRECISELY)
    raise InputError(
        "The likelihood has no single maximum for this series. The reversion may be too fast for the step, or a "
        "parameter may run off to infinity. Try a simpler model."
    )


def _start(equation: Equation, steps: Steps) -> Point:
    """The best fit of Euler's scheme: from 1 each, and where that may miss it from other sizes that the data have."""
    likelihood = QuasiLikelihood(functools.partial(_euler, equation, steps), steps, int(equation.in_drift.sum()))
    x, span = steps.before, steps.lengths.sum()
    sizes = np.array([1, -1, 0.5, np.median(x), x.std(), 1 / x.std(), 0.5 * x.min(), 2 * x.max(), 10 / span, span / 10])
    count = len(equation.names)
    # Any one parameter may be a location, which is found only from near the series.
    centred = np.where(np.eye(count, dtype=bool), np.median(x) or 1, 1)
    others = np.random.default_rng(0).choice(sizes[sizes != 0], (10 * _STARTS, count))
    best, climbs = None, 0
    for values in [np.ones(count), *centred, *others]:
        point = likelihood.at(values, np.abs(values))
        if point.deviance == math.inf:
            continue
        # One formula at a time, since a drift that is far off would be taken for noise.
        for free in (~equation.in_diffusion, equation.in_diffusion, np.ones(len(values), bool)):
            point = likelihood.climb(point, free, _ROUGHLY)
        if best is None or point.deviance < best.deviance - 1:
            best = point
        climbs += 1
        if climbs == _STARTS + count or (equation.is_linear and best.is_top):
            break
    if best is None:
        raise InputError(_why_undefined(equation, steps))
    return best


def _euler(equation: Equation, steps: Steps, points: Floats) -> tuple[Floats, Floats]:
    """The moments of Euler's scheme. They are NaN unless the diffusion is positive, but at the series' extremes."""
    arguments = steps.before, steps.times, *points.T[:, :, None]
    diffusion = equation.diffusion(*arguments)
    if not (diffusion > 0).all():
        at_an_end = (steps.before == steps.before.min()) | (steps.before == steps.before.max())
        diffusion = np.where(at_an_end & (diffusion == 0), diffusion.mean(axis=1, keepdims=True), diffusion)
        diffusion[diffusion <= 0] = np.nan
    return (equation.drift(*arguments) * steps.lengths).T, (np.square(diffusion) * steps.lengths).T


def _why_undefined(equation: Equation, steps: Steps) -> str:
    arguments = steps.before, steps.times, *np.ones(len(equation.names))
    undefined = ~np.isfinite(equation.drift(*arguments))
    problem = "The drift is not a finite number"
    if not undefined.any():
        undefined = ~(equation.diffusion(*arguments) > 0)
        problem = "The diffusion is not positive"
    if not undefined.any():
        return "The formulas overflow on this series. Give it in other units."
    first = int(undefined.argmax())
    return (
        f"{problem} at x = {steps.before[first]:g}, t = {steps.times[first]:g}, and no values of the parameters were "
        "found that mend that. Use a formula that holds over the whole series, or shift the series."
    )


def _require_distinct(equation: Equation, steps: Steps, values: Floats) -> None:
    """Refuse parameters of which some change leaves both formulas as they are, all along the series."""
    arguments = steps.before, steps.times, values
    of_drift = np.sqrt(steps.lengths)[:, None] * equation.drift_slopes(*arguments)
    slopes = np.nan_to_num(np.vstack([of_drift, equation.diffusion_slopes(*arguments)]), posinf=0, neginf=0)
    sizes = np.linalg.norm(slopes, axis=0)
    _, singular, directions = np.linalg.svd(slopes / np.where(sizes > 0, sizes, 1), full_matrices=False)
    if singular[-1] * _WORST_CONDITION > singular[0]:
        return
    names = [name for name, part in zip(equation.names, directions[-1], strict=True) if abs(part) > 0.05]
    if len(names) == 1:
        raise InputError(f"This series says nothing of the parameter {names[0]}. Replace it by a number.")
    raise InputError(f"This series cannot tell the parameters {' and '.join(names)} apart. Replace one by a number.")


def _require_memory(equation: Equation, steps: Steps, values: Floats) -> None:
    """Refuse a fit at which the correlation of successive values, exp(-speed dt), is below its error of 1 / sqrt(n)."""
    if equation.speed(steps.thinned(_FOR_A_START), values) * steps.lengths.min() > math.log(len(steps)) / 2:
        raise InputError(
            "The fitted reversion is over within a step, so this series cannot show its speed. Use a series with a "
            "shorter step."
        )


def _require_closure(equation: Equation, steps: Steps, top: Point, refinement: int) -> None:
    """Refuse a step at which the closure's error would move the estimates, as the backward equation shows it.

    That equation needs formulas that do not change, so both hold them at a few times in turn.
    """
    everything = np.ones(len(top.values), bool)
    moments = moments_of(equation, steps, top.values, refinement)
    for time in np.quantile(steps.times, [0.13, 0.5, 0.79]).tolist():
        exact = BackwardMoments(equation, steps, top.values, 3, time)(top.values[None])
        closed = ClosureMoments(equation, steps, top.values, refinement, time)(top.values[None])
        corrected = functools.partial(_corrected, moments, exact[0] - closed[0], exact[1] / closed[1])
        point = QuasiLikelihood(corrected, steps, int(equation.in_drift.sum())).at(top.values, top.scales)
        if point.deviance == math.inf or point.gain(everything) > _CLOSURE_ERROR**2:
            raise InputError(
                "The step is too long for a model that depends on t and is this far from linear in x. Use a series "
                "with a shorter step, or formulas without t."
            )


def _corrected(moments: Moments, shift: Floats, factor: Floats, points: Floats) -> tuple[Floats, Floats]:
    means, variances = moments(points)
    return means + shift, variances * factor
