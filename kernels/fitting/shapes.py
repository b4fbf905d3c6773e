"""Turns the standardised shocks of a diffusion into normal scores, so that tests of its residuals keep their level.

A step is not normal unless it is short. Its quantiles are simulated from some of the series' own values, by Milstein's
scheme, and interpolated between those. The ends of the Brownian paths are the normal law's own quantiles, so little
noise is left where a step is nearly normal.
"""

import numpy as np
from scipy import interpolate, special

from esseen.kernels.fitting.equation import Equation
from esseen.kernels.fitting.steps import Steps
from esseen.kernels.lanes import Floats

_MOST_STARTS = 32
_FEWEST_STAGES, _STAGES_A_REVERSION, _MOST_STAGES = 24, 4, 1024
_FEWEST_PATHS, _MOST_PATHS = 2**11, 2**15
_SCORES = np.linspace(-3, 3, 13)


def normal_scores(equation: Equation, steps: Steps, values: Floats, shocks: Floats) -> Floats:
    """The standard normal quantile with the probability that each shock has under the model."""
    rng, domain = np.random.default_rng(0), equation.domain(steps, values)
    # The scheme is sound only in stages that are short beside the fastest reversion.
    x = np.linspace(steps.lowest, steps.highest, _MOST_STARTS)
    steepest = np.nan_to_num(np.abs(np.diff(equation.drift(x, steps.times[0], *values)) / np.diff(x))).max()
    scores = np.zeros(len(steps))
    for length in np.unique(steps.lengths):
        places = np.flatnonzero(steps.lengths == length)
        ordered = places[np.argsort(steps.before[places])]
        # A rare length needs as many starts as a common one, since the skew can change its sign along x.
        ranks = np.linspace(0, len(places) - 1, min(_MOST_STARTS, len(places))).astype(int)
        paths = int(np.clip(4 * len(places) / _MOST_STARTS, _FEWEST_PATHS, _MOST_PATHS))
        starts = steps.take(ordered[ranks])
        stages = int(np.clip(_STAGES_A_REVERSION * steepest * length, _FEWEST_STAGES, _MOST_STAGES))
        ends = _ends(equation, starts, values, domain, rng, paths, stages)
        ends = (ends - ends.mean(axis=1, keepdims=True)) / ends.std(axis=1, keepdims=True)
        quantiles = np.quantile(ends, special.ndtr(_SCORES), axis=1, method="hazen").T
        position = np.interp(np.arange(len(places)), ranks, np.arange(len(ranks)))
        for start, row in enumerate(quantiles):
            near = np.abs(position - start) < 1
            scores[ordered[near]] += (1 - np.abs(position[near] - start)) * _scored(shocks[ordered[near]], row)
    return scores


def _scored(shocks: Floats, quantiles: Floats) -> Floats:
    """Straight between the quantiles and beyond them. Paths that the edge of the domain has stopped share one."""
    distinct, last = np.unique(quantiles[::-1], return_index=True)
    if len(distinct) < 2 or not np.isfinite(distinct).all():
        return shocks
    return np.asarray(interpolate.make_interp_spline(distinct, _SCORES[::-1][last], k=1)(shocks))


def _ends(
    equation: Equation,
    starts: Steps,
    values: Floats,
    domain: tuple[float, float],
    rng: np.random.Generator,
    paths: int,
    stages: int,
) -> Floats:
    """The ends of simulated steps, with a row for each start."""
    x = np.repeat(starts.before[:, None], paths, axis=1)
    stage = starts.lengths[0] / stages
    to_go = np.tile(np.sqrt(starts.lengths[0]) * special.ndtri((np.arange(paths) + 0.5) / paths), (len(x), 1))
    for left in range(stages, 0, -1):
        time = starts.times[:, None] + (stages - left) * stage
        noise = to_go / left + np.sqrt(stage * (left - 1) / left) * rng.standard_normal(x.shape)
        to_go -= noise
        diffusion = equation.diffusion(x, time, *values)
        change = equation.diffusion((x + diffusion * np.sqrt(stage)).clip(*domain), time, *values) - diffusion
        milstein = change * (noise**2 - stage) / (2 * np.sqrt(stage))
        x = (x + stage * equation.drift(x, time, *values) + diffusion * noise + milstein).clip(*domain)
    return np.asarray(x)
