"""Maximises l = c.a - c.B.c / 2 over the parameters of the weights c(theta), for many paths at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from esseen.kernels.estimate import OK, Outcomes
from esseen.kernels.fractional.drift import Drift
from esseen.kernels.lanes import Floats, Integers
from esseen.kernels.stacks import matvec, transposed, vecdot

NO_MAXIMUM, AT_A_BOUND, CONFOUNDED = "no finite maximum", "maximum at a bound", "the parameters cannot be told apart"

# Distances from the maximum, in standard errors: where the search stops, and where it counts as found.
_SETTLED, _FOUND = 1e-8, 1e-5
# Of the information with a unit diagonal. Below it, rounding would reach the third digit of an error.
_LEAST_EIGENVALUE = 1e-13
_MOST_STEPS, _SHORTEST_STEP = 200, 2.0**-30
_BISECTIONS = 18
_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Sums:
    """For each path, the sums of products of the whitened h_k, which are F, and of y, which comes last.

    So a = sum F y and B = sum F F^T. Weights may have further axes before that of the paths.
    """

    products: Floats
    steps: int

    def select(self, rows: Integers) -> "Sums":
        """Those of these paths."""
        return Sums(self.products[rows], self.steps)

    @property
    def mean_square(self) -> Floats:
        """Of y."""
        return self.products[:, -1, -1] / self.steps

    def information(self, slopes: Floats) -> Floats:
        """c'.B.c', from the derivatives of the weights."""
        return np.asarray(slopes @ self.products[:, :-1, :-1] @ transposed(slopes))

    def unexplained(self, weights: Floats) -> Floats:
        """a - B c."""
        return np.asarray(self.products[:, -1, :-1] - matvec(self.products[:, :-1, :-1], weights))

    def value(self, weights: Floats) -> Floats:
        """l, the log likelihood."""
        return np.asarray(vecdot(weights, self.unexplained(weights / 2)))


def maximise(drift: Drift, sums: Sums) -> tuple[Floats, Floats, Outcomes]:
    """For each path: the estimate, the inverse of its information, and the outcome."""
    with np.errstate(all="ignore"):
        lone = len(drift.parameters) == 1 and not drift.linear
        theta = _bisect(drift, sums) if lone else _climb(drift, sums, _best_start(drift, sums))
        score, information = _score(drift, sums, theta)
        covariance, regular = _inverse(information)
        found = regular & (_distance(sums, score, covariance) <= _FOUND)
    at_a_bound = np.isfinite(drift.low).all() if lone else ((theta == drift.low) | (theta == drift.high)).any(axis=1)
    sizes = np.diagonal(information, axis1=1, axis2=2)
    confounded = ~regular & ((sizes > 0) & (sizes < np.inf)).all(axis=1)
    outcome = np.select([found, at_a_bound, confounded], [OK, AT_A_BOUND, CONFOUNDED], NO_MAXIMUM)
    return np.where(found[:, None], theta, np.nan), covariance, outcome


def _score(drift: Drift, sums: Sums, theta: Floats) -> tuple[Floats, Floats]:
    """The score and the information."""
    slopes = drift.slopes(theta)
    return matvec(slopes, sums.unexplained(drift.weights(theta))), sums.information(slopes)


def _distance(sums: Sums, score: Floats, covariance: Floats) -> Floats:
    """To the maximum, in standard errors. The noise is taken to be as large as y, since `fit` does not know it."""
    return np.asarray(np.sqrt(np.abs(vecdot(score, matvec(covariance, score))) / sums.mean_square))


def _inverse(information: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The pseudo-inverse, which does not depend on the parameters' units, and whether it is the inverse."""
    sizes = np.sqrt(np.diagonal(information, axis1=-2, axis2=-1))
    units = sizes[..., None] * sizes[..., None, :]
    scaled = np.nan_to_num(information / units, posinf=0, neginf=0)
    values, vectors = np.linalg.eigh(scaled)
    kept = values > _LEAST_EIGENVALUE
    inverse = (vectors * np.where(kept, 1 / values, 0)[..., None, :]) @ transposed(vectors)
    return np.where(units > 0, inverse / units, 0), np.asarray(kept.all(axis=-1))


def _solve_linear(drift: Drift, sums: Sums, theta: Floats) -> Floats:
    """Moves the linear parameters to their maximum, given the others."""
    if not drift.linear:
        return theta
    slopes = drift.slopes(theta)[..., drift.linear, :]
    score = matvec(slopes, sums.unexplained(drift.weights(theta)))
    step = np.zeros((*score.shape[:-1], theta.shape[-1]))
    step[..., drift.linear] = matvec(_inverse(sums.information(slopes))[0], score)
    return np.asarray((theta + step).clip(drift.low, drift.high))


def _starts(drift: Drift) -> Floats:
    """A Latin hypercube in the parameters that are not linear: across their bounds, or from +-0.001 to +-1000."""
    searched = len(drift.parameters) - len(drift.linear)
    count, bounded = (1, 32, 512)[min(searched, 2)], np.isfinite(drift.low)
    shares = np.random.default_rng(0).permuted(np.tile((np.arange(count) + 0.5) / count, (len(bounded), 1)), axis=1).T
    wide = np.sign(shares - 0.5) * 1000.0 ** (4 * np.abs(shares - 0.5) - 1)
    starts: Floats = np.where(bounded, drift.low + shares * (drift.high - drift.low), wide)
    starts[:, drift.linear] = np.clip(0, drift.low, drift.high)[drift.linear]
    return starts


def _best_start(drift: Drift, sums: Sums) -> Floats:
    starts, paths = _starts(drift), np.arange(len(sums.products))
    best, highest = np.tile(starts[0], (len(paths), 1)), np.full(len(paths), -np.inf)
    at_once = max(_VALUES_AT_ONCE // (best.size * drift.size), 1)
    for first in range(0, len(starts), at_once):
        theta = _solve_linear(drift, sums, starts[first : first + at_once, None])
        values = np.nan_to_num(sums.value(drift.weights(theta)), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        higher = values.max(axis=0) > highest
        best[higher] = np.broadcast_to(theta, (len(theta), *best.shape))[values.argmax(axis=0), paths][higher]
        highest = np.maximum(highest, values.max(axis=0))
    return best


def _climb(drift: Drift, sums: Sums, theta: Floats) -> Floats:
    """Fisher's scoring, with a step halved until it gains. Solving for the linear parameters follows a curved ridge."""
    rows, shares = np.arange(len(theta)), np.ones(len(theta))
    for _ in range(_MOST_STEPS):
        part, now = sums.select(rows), theta[rows]
        score, information = _score(drift, part, now)
        free = ~np.where(score > 0, now == drift.high, now == drift.low)
        covariance = _inverse(information * free[:, None] * free[:, :, None])[0]
        moved = (now + shares[:, None] * matvec(covariance, score)).clip(drift.low, drift.high)
        before = drift.weights(now)
        trials = np.stack([moved, _solve_linear(drift, part, moved)])
        after = drift.weights(trials)
        # As one product, since the two values of l can agree in all their digits.
        gains = np.nan_to_num(vecdot(after - before, part.unexplained((after + before) / 2)), nan=-np.inf)
        gained = gains.max(axis=0) > 0
        theta[rows[gained]] = trials[gains.argmax(axis=0), np.arange(len(rows))][gained]
        shares = np.where(gained, np.minimum(2 * shares, 1), shares / 2)
        going = (_distance(part, score, covariance) > _SETTLED) & (shares >= _SHORTEST_STEP)
        rows, shares = rows[going], shares[going]
        if not rows.size:
            break
    return theta


def _bisect(drift: Drift, sums: Sums) -> Floats:
    """For a lone parameter, between the neighbours of the best on a fine grid. Bisection cannot run off."""
    bounded = np.isfinite(drift.low[0])
    candidates = np.linspace(drift.low, drift.high, 129) if bounded else np.sinh(np.linspace([-42], [42], 841)) * 1e-6
    grid, products = drift.weights(candidates), sums.products
    pairs = (grid[:, :, None] * grid[:, None, :]).reshape(len(grid), -1)
    values = products[:, -1, :-1] @ grid.T - products[:, :-1, :-1].reshape(len(products), -1) @ pairs.T / 2
    best = np.where(np.isfinite(values), values, -np.inf).argmax(axis=1)
    low, high = candidates[np.maximum(best - 1, 0)], candidates[np.minimum(best + 1, len(grid) - 1)]

    def score(theta: Floats) -> Floats:
        return matvec(drift.slopes(theta), sums.unexplained(drift.weights(theta)))

    for _ in range(_BISECTIONS):
        theta = (low + high) / 2
        slope = score(theta)
        rising = np.where(np.isnan(slope), theta < candidates[best], slope > 0)
        low, high = np.where(rising, theta, low), np.where(rising, high, theta)
    # Over so short a stretch the score is a straight line.
    at_low = score(low)
    return np.asarray(low + (high - low) * np.nan_to_num(at_low / (at_low - score(high))).clip(0, 1))
