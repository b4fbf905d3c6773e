"""Measures how draws would drift under Metropolis moves with a stated density. Draws of that law do not drift.

Take the moves x -> x + v and x -> x - v, with gains g = log p(x +- v) - log p(x) and weights a = min(1, exp(g)). Then
p(x) a is the same for a move and its reverse. So a f has mean 0 for each f that changes its sign when a move is
reversed: the move's direction, its gain, and its direction times a function of its midpoint. For a normal law these
are, but for some 15% of their information, the scores of the mean, the scale and the correlations.

The gain is clipped at 1.5 and at 6, and the function of the midpoint is the tanh of each whitened coordinate. The moves
are scaled to be accepted 52% of the time. A drift is divided by the rate at which it grows with the fault of a normal
law. Beyond 2^28 draws times squared components, each draw takes only some of the moves.
"""

import functools
import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy import special

from esseen.arguments import Floats
from esseen.errors import UsageError, is_bad_input
from esseen.studies.sample import Sample

SHIFT, SCALE, TAILS, CROSS = 0, 1, 2, 3
"""The columns of `Moves.drifts`. `TAILS` is as `SCALE`, with more weight far out. From `CROSS` on, there is one for
each component."""

# In standard deviations of a normal law, for which this step has nearly the most power.
_STEP = 1.3
_ACCEPTANCE = 2 * float(special.ndtr(-_STEP / 2))
_LARGEST_GAINS = {SCALE: 1.5, TAILS: 6.0}
_LARGEST_LOSS = 1 / math.e
_TUNED_ON = 128
_MOST_TUNING_ROUNDS = 60
_COARSEST_DENSITY = 1 / 64
_FAR = 2.0**20
# A spread is the range of the central 80% of the draws, in which a normal law has so many standard deviations.
_CENTRAL_RANGE = 2.56
# The tuning errs by up to about this factor.
_TUNING_ERROR = 4 / 3
_JITTER = 1e-12
_DETERMINED = 1e-10


@dataclass(frozen=True)
class Density:
    """The user's log density, which gets points in the form that the sample's draws have."""

    logpdf: Callable[[Any], Any]
    sample: Sample

    def __call__(self, points: Floats) -> Floats:
        given = self._as_drawn(points)
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(self.logpdf(given))
                values = values if values.dtype == np.float32 else values.astype(np.float64)
        except (TypeError, ValueError, ArithmeticError, AttributeError, LookupError) as error:
            if is_bad_input(error):
                raise
            raise UsageError(
                f"logpdf raised {type(error).__name__}: {error}. It gets {_described(given)}, with a point in each "
                "row, all as floats. It must give -inf outside the support."
            ) from None
        if values.size != len(points):
            raise UsageError(
                f"logpdf gave shape {values.shape} for {_described(given)}. It must give one number for each row, as "
                "with .sum(axis=1)."
            )
        return values.ravel()

    def at_draws(self, points: Floats) -> Floats:
        values = self(points.copy())
        if not np.isfinite(values).all():
            first = int(np.isfinite(values).argmin())
            raise UsageError(
                f"logpdf is {values[first]} at the draw {reprlib.repr(points[first].tolist())}, but must be finite at "
                "every draw. Either the sampler has left the support or been rounded onto its end, or logpdf is wrong."
            )
        if np.spacing(np.median(np.abs(values))) > _COARSEST_DENSITY:
            raise UsageError(
                f"logpdf is about {np.median(values):.3g}, which {values.dtype} holds too coarsely to compare two "
                "points. Compute it in float64, and leave out any large constant."
            )
        return values.astype(np.float64)

    def _as_drawn(self, points: Floats) -> Any:
        return self.sample.form.restored(points.reshape(len(points), *self.sample.estimate.shape[1:]))


def _described(given: Any) -> str:
    if isinstance(given, dict):
        return "a mapping of " + ", ".join(f"{name} of shape {part.shape}" for name, part in given.items())
    return f"an array of shape {given.shape}"


@dataclass(frozen=True)
class Moves:
    """One move for each component, fitted to draws that are then set aside.

    Move j changes component j, and the later ones as their regression on it does. So the moves are the columns of a
    Cholesky factor, and each changes one whitened coordinate alone. Whole numbers move by whole steps.

    Attributes:
        directions: A row for each move.
        whitening: Takes a row less `centre` to the coordinates along those directions.
        lengths: Of each move, in its coordinate.
        mobilities: How far each move takes the draws, beside their spread, as a share of what it does in a normal law.
            A tilt of the law that shifts its mean by some sd gives that share of the drift.
        are_unbounded: The density is still high very far along each move.
        are_determined: Each component is, but for rounding, a linear function of the earlier ones.
    """

    density: Density
    centre: Floats
    directions: Floats
    whitening: Floats
    lengths: Floats
    mobilities: Floats
    are_unbounded: NDArray[np.bool_]
    are_whole: NDArray[np.bool_]
    are_determined: NDArray[np.bool_]

    @classmethod
    def fitted(cls, density: Density, pilot: Floats) -> "Moves":
        are_whole = (pilot % 1 == 0).all(axis=0) & (np.abs(pilot).max(axis=0) < 2**53)
        centre = pilot.mean(axis=0)
        spreads = pilot.std(axis=0)
        spreads = np.where(spreads > 0, spreads, 1.0)
        standard = (pilot - centre) / spreads * ~are_whole
        correlations = standard.T @ standard / len(pilot)
        np.fill_diagonal(correlations, 1 + _JITTER)
        directions = (scipy.linalg.cholesky(correlations, lower=True) * spreads[:, None]).T
        points = pilot[:: math.ceil(len(pilot) / _TUNED_ON)]
        at_points = density.at_draws(points)

        def acceptance(move: Floats) -> float:
            return float(np.mean([weights for weights, _ in _both_ways(density, points, at_points, move)]))

        lengths = np.array([_tuned(acceptance, direction) for direction in directions])
        moves = directions * lengths[:, None]
        for index in np.flatnonzero(are_whole).tolist():
            spacing = np.gcd.reduce((pilot[:, index] - pilot[0, index]).astype(np.int64)) or 1
            moves[index, index] = spacing * max(round(min(moves[index, index], 2**53) / spacing), 1)
            lengths[index] = moves[index, index] / directions[index, index]
        whitening = scipy.linalg.solve_triangular(directions, np.eye(len(centre)))
        widths = np.ptp(np.quantile((pilot - centre) @ whitening, [0.1, 0.9], axis=0), axis=0) / _CENTRAL_RANGE
        travelled = (
            np.array([acceptance(move) for move in moves]) * lengths / np.where(widths > 0, widths.clip(max=1), 1)
        )
        mobilities = np.minimum(_TUNING_ERROR * travelled / (_ACCEPTANCE * _STEP), 1)
        far = moves * (_FAR * np.ceil(1 / np.minimum(lengths, 1)))[:, None]
        are_unbounded = np.array([acceptance(move) > 1 / _TUNED_ON for move in far])
        are_determined = np.square(np.diag(directions) / spreads) < _DETERMINED
        return cls(density, centre, moves, whitening, lengths, mobilities, are_unbounded, are_whole, are_determined)

    def coordinates(self, points: Floats) -> Floats:
        return (points - self.centre) @ self.whitening

    def drifts(self, index: int, points: Floats, at_points: Floats, coordinates: Floats, squashed: Floats) -> Floats:
        """Of one move, with a row for each point. `squashed` is the tanh of the coordinates."""
        both = _both_ways(self.density, points, at_points, self.directions[index])
        return _drifts(both, index, self.lengths[index], coordinates[:, index], squashed)

    def scales(self, index: int) -> tuple[Floats, Floats, Floats]:
        """For each drift of a move: its least and its largest value, and its rate of growth with a fault."""
        *own, spread, correlation = _rates()
        columns = CROSS + len(self.centre)
        rates = np.r_[own, np.full(columns - CROSS, correlation)]
        highest = np.ones(columns)
        highest[[*_LARGEST_GAINS, CROSS + index]] = *_LARGEST_GAINS.values(), 2
        lowest = -highest
        lowest[[*_LARGEST_GAINS]] = -_LARGEST_LOSS
        rates[CROSS + index] = spread
        return lowest, highest, rates


Weighed = tuple[Floats, Floats]


def _both_ways(density: Density, points: Floats, at_points: Floats, move: Floats) -> list[Weighed]:
    """The weights and the gains of a move and of its opposite. NaN counts as a density of 0."""
    return [_weighed(np.fmax(density(moved) - at_points, -np.inf)) for moved in (points + move, points - move)]


def _weighed(gains: Floats) -> Weighed:
    return np.exp(np.minimum(gains, 0)), gains


def _drifts(both: list[Weighed], index: int, length: float, own: Floats, squashed: Floats) -> Floats:
    (forth, gain_forth), (back, gain_back) = both
    drifts = np.empty((len(own), CROSS + squashed.shape[1]))
    drifts[:, SHIFT] = forth - back
    for column, most in _LARGEST_GAINS.items():
        drifts[:, column] = (forth * gain_forth.clip(-most, most) + back * gain_back.clip(-most, most)) / 2
    np.multiply(drifts[:, SHIFT, None], squashed, out=drifts[:, CROSS:])
    drifts[:, CROSS + index] = forth * np.tanh(own + length / 2) - back * np.tanh(own - length / 2)
    return drifts


def _tuned(acceptance: Callable[[Floats], float], direction: Floats) -> float:
    """The length at which a move is accepted as often as the best move of a normal law. It is found by bisection."""
    low, high = 0.0, math.inf
    length = _STEP
    for _ in range(_MOST_TUNING_ROUNDS):
        low, high = (length, high) if acceptance(length * direction) > _ACCEPTANCE else (low, length)
        if high < 1.05 * low:
            break
        length = 4 * low if high == math.inf else math.sqrt(low * high) or high / 4
    return length


@functools.cache
def _rates() -> tuple[float, ...]:
    """How a shift, a wrong scale (for three drifts) and a correlation move those of a normal law: E[drift score]."""
    z = np.linspace(-8, 8, 4001)
    weights = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()
    both = [_weighed(-side * _STEP * z - _STEP**2 / 2) for side in (1, -1)]
    shift, *of_scale = _drifts(both, 0, _STEP, z, z[:, None]).T
    of_shift = weights @ (shift * z)
    return of_shift, *(weights @ (each * (z * z - 1)) for each in of_scale), of_shift * (weights @ (np.tanh(z) * z))
