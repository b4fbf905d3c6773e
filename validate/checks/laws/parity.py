"""Judges the lowest bit of whole numbers, which a grid of cells cannot see where a law has very many outcomes."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from esseen.arguments import Floats
from esseen.checks.laws.law import Function
from esseen.stats.cells import log_mean_exp
from esseen.stats.precision import Precision

_TILTS = 2.0 ** np.arange(-7, 2, dtype=np.float64)
# Only draws whose two neighbouring outcomes are this nearly as likely are counted.
_EVEN_ODDS = 0.005


@dataclass
class Parity:
    """Given that a draw is 2k or 2k + 1, the law says how likely it is to be odd.

    The excess is taken beyond both that and one half, since probabilities of huge numbers are poorly computed.
    By Hoeffding's lemma exp(t excess - t^2 n / 8) is then an e-process.
    """

    log_mass: Function
    lattice: float
    read: int = 0
    counted: int = 0
    odd: int = 0
    slack: float = 0.0

    def log_evidence(self, values: Floats, precision: Precision) -> float:
        """From all draws so far, of which only the new ones are read."""
        values, self.read = values[self.read :], len(values)
        values = values[precision.slack(values) + precision.unit(values) < 0.5]
        odd = np.rint(values - self.lattice) % 2
        evens, places = np.unique(values - odd, return_inverse=True)
        with np.errstate(invalid="ignore"):
            leanings = np.abs(special.expit(self.log_mass(evens + 1) - self.log_mass(evens)) - 0.5)[places]
        kept = leanings < _EVEN_ODDS
        self.counted, self.odd = self.counted + int(kept.sum()), self.odd + int(odd[kept].sum())
        self.slack += float(leanings[kept].sum())
        excesses = np.array([[1], [-1]]) * (self.odd - self.counted / 2) - self.slack
        return log_mean_exp(_TILTS * excesses - _TILTS**2 * self.counted / 8)

    def __str__(self) -> str:
        return f"{self.odd:,} of {self.counted:,} draws are odd, where half are expected"
