"""A law on the real line, in the one form that the checks read."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import Floats
from esseen.errors import UsageError
from esseen.stats.precision import DOUBLE, Precision

Function = Callable[[Floats], Floats]

DOUBLE_ERROR = 1e-8
"""That of a CDF in double precision. Some of scipy's are integrals, taken to about this."""
SINGLE_ERROR = 1e-6
WHOLE_LINE = (-math.inf, math.inf)


@dataclass(frozen=True)
class Offer:
    """What a user's law has. Either function may be missing, or raise NotImplementedError."""

    cdf: Callable[[Floats], Any] | None
    log_density: Callable[[Floats], Any] | None
    support: tuple[float, float]
    is_discrete: bool
    is_single: bool


@dataclass(frozen=True)
class Law:
    """A CDF, and what else is known.

    Attributes:
        error: Bounds the error of `cdf`.
        lattice: For a discrete law, its outcomes are this plus whole numbers. `log_mass` gives their probabilities.
        fold: Maps each draw to the value that it counts as.
        may_jump: Nothing is known but the CDF, so it may have atoms anywhere.
        overlooked: Picks the points that lie on a peak of the density which its integral has missed.
        excludes: Tells the points that lie where the density is 0.
        shift: A sampler adds this last, which rounds a draw near 0 as coarsely as one near `shift`.
        log_density: The law's own density or mass, if `cdf` is its own too, so that the two can be compared.
        moments: Gives the mean and the variance that the law states, which can vouch for its CDF.
        precision: That in which the law reads a point and holds its parameters.
    """

    cdf: Function
    support: tuple[float, float] = WHOLE_LINE
    error: float = DOUBLE_ERROR
    lattice: float | None = None
    log_mass: Function | None = None
    fold: Function | None = None
    may_jump: bool = False
    overlooked: Function | None = None
    excludes: Callable[[Floats], NDArray[np.bool_]] | None = None
    shift: float = 0.0
    remark: str = ""
    log_density: Function | None = None
    moments: Callable[[], tuple[float, float]] | None = None
    precision: Precision = DOUBLE


def bounds_of(constraint: Any) -> tuple[float, float]:
    """The lowest and highest value that a constraint of PyTorch or NumPyro allows, in any entry of a batch."""
    if "Boolean" in type(constraint).__name__:
        return 0.0, 1.0
    low = getattr(constraint, "lower_bound", -math.inf)
    high = getattr(constraint, "upper_bound", math.inf)
    # A tensor that has a gradient gives its numbers only as a list.
    low, high = (bound.tolist() if hasattr(bound, "tolist") else bound for bound in (low, high))
    return float(np.min(low)), float(np.max(high))


def evaluated(function: Callable[[Floats], Any], wanted: str) -> Function:
    """A user's function of an array, with one clear error for what goes wrong in it."""

    def evaluate(points: Floats) -> Floats:
        if not points.size:
            return points
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(function(points.copy()), dtype=np.float64)
        except (TypeError, ValueError, ArithmeticError, AttributeError) as error:
            raise UsageError(
                f"{wanted} that takes an array (np.vectorize makes one), but it raised: {error}. If it fails only far "
                "out, use NumPy's functions in it, or give support=(low, high)."
            ) from None
        if values.shape != points.shape:
            raise UsageError(
                f"{wanted} that takes an array and gives a number for each point, not shape {values.shape}."
            )
        return values

    return evaluate
