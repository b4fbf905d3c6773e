"""Maximises over H for many series at once, on one grid whose whiteners and spectra all series share."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from esseen.kernels.forecast import Forecast
from esseen.kernels.fractional.covariance import HIGHEST_HURST, LOWEST_HURST
from esseen.kernels.lanes import Floats, Integers

AT_THE_EDGE = f"H is not within [{LOWEST_HURST}, {HIGHEST_HURST}]"

# Even in logit H, since likelihoods steepen toward both ends.
_LOGITS, _SPACING = np.linspace(special.logit(LOWEST_HURST), special.logit(HIGHEST_HURST), 62, retstep=True)
_OFFSETS = np.arange(-2, 3)
_TO_POLYNOMIAL = np.linalg.inv(polynomial.polyvander(_OFFSETS, 4))


class Profile:
    """Quantities as quartics in logit H through five neighbouring nodes, for each series.

    `evaluate(hurst, series)` gives an array (quantities, len(series)), in which the objective comes first.
    """

    def __init__(self, evaluate: Callable[[float, Integers], Floats], quantities: int, guesses: Floats) -> None:
        self._evaluate, self._count = evaluate, len(guesses)
        self._table = np.full((quantities, self._count, len(_LOGITS)), np.nan)
        self._known = np.zeros(self._table.shape[1:], dtype=bool)
        self._place = (
            special.logit(np.nan_to_num(guesses, nan=0.5).clip(LOWEST_HURST, HIGHEST_HURST)) - _LOGITS[0]
        ) / _SPACING
        self._centre_on(self._place)

    def climb(self) -> None:
        """Move to the nearest maximum of the objective."""
        for _ in _LOGITS:
            centres = self._centres
            self._centre_on(centres + _OFFSETS[np.nan_to_num(self._window[0], nan=-np.inf).argmax(axis=1)])
            if (centres == self._centres).all():
                break
        self._place = self._centres + _OFFSETS[self._window[0].argmax(axis=1)].astype(float)
        with np.errstate(all="ignore"):
            for _ in range(20):
                self._place -= (self._derivative(1)[0] / -np.abs(self._derivative(2)[0])).clip(-0.5, 0.5)

    def stop_at_the_edges(self) -> None:
        """Take the end of the range for a maximum that lies beyond it."""
        self._place = self._place.clip(0, len(_LOGITS) - 1)

    @property
    def hurst(self) -> Floats:
        """NaN where the maximum is at or beyond the end of the range."""
        inside = np.abs(self._place - self._centres) <= 2
        return np.where(inside, special.expit(_LOGITS[0] + _SPACING * self._place), np.nan)

    @property
    def values(self) -> Floats:
        return self._derivative(0)

    @property
    def slopes(self) -> Floats:
        """In H."""
        return self._derivative(1) / self._step

    @property
    def hurst_variance(self) -> Floats:
        """At a maximum of a log likelihood: minus one over its curvature in H."""
        with np.errstate(all="ignore"):
            return np.asarray(-(self._step**2) / self._derivative(2)[0])

    @property
    def _step(self) -> Floats:
        return np.asarray(_SPACING * self.hurst * (1 - self.hurst))

    def _centre_on(self, places: Floats | Integers) -> None:
        self._centres = np.rint(places).astype(np.int64).clip(2, len(_LOGITS) - 3)
        nodes, series = self._centres[:, None] + _OFFSETS, np.arange(self._count)[:, None]
        wanted = np.zeros_like(self._known)
        wanted[series, nodes] = True
        wanted &= ~self._known
        forecast, done = Forecast("fitting H"), 0
        with forecast.covering():
            for node in np.flatnonzero(wanted.any(axis=0)):
                rows = np.flatnonzero(wanted[:, node])
                self._table[:, rows, node] = self._evaluate(float(special.expit(_LOGITS[node])), rows)
                done += len(rows)
                forecast.reached(done / np.count_nonzero(wanted))
        self._known |= wanted
        self._window = self._table[:, series, nodes]

    def _derivative(self, order: int) -> Floats:
        coefficients = polynomial.polyder(np.einsum("cn,qsn->cqs", _TO_POLYNOMIAL, self._window), order)
        return np.asarray(polynomial.polyval(self._place - self._centres, coefficients, tensor=False))
