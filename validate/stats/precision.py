"""The precision of some draws: their dtype's, or the stated one. A draw stands for every number that rounds to it."""

import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import Floats, number
from esseen.errors import UsageError

StatedPrecision = str | float | None
"""A dtype's name, the step of a grid, or a printf format. None leaves it to the dtype that the subject returns."""

OVERFLOW = float(np.finfo(np.float64).max)
"""What an infinite draw is read as, where the law lets draws overflow."""
# A sum of many terms gathers more error than one draw does: so many times as much.
_OF_A_SUM = 64
# Values that tie with a number have no other within this many times their rounding.
_ISOLATION = 16
_PRINTF_FORMAT = re.compile(r"%(?:\.(?P<places>\d\d?))?(?P<style>[efg])")
_PRINTF_PLACES = 6


@dataclass(frozen=True)
class Precision:
    """All values up to `tiny` in size count as one, and so do those beyond `largest`.

    Attributes:
        step, digits: The values were rounded to multiples of this, or to so many significant digits. 0 if not.
        cancelled: An error that does not shrink near zero, as where a large number was added.
        ulps: What a sampler's own arithmetic may add, in units in the last place.
    """

    name: str
    bits: int
    tiny: float
    largest: float
    step: float = 0.0
    digits: int = 0
    cancelled: float = 0.0
    ulps: int = 4

    @classmethod
    def of(cls, dtype: str, stated: StatedPrecision = None) -> "Precision":
        """The precision of values that came in this dtype, from a study with this `precision=`."""
        own = _DTYPES.get(dtype, DOUBLE)
        if stated is None:
            return own
        if not isinstance(stated, str):
            return own.joined(replace(DOUBLE, name=f"a step of {stated:g}", step=stated))
        return own.joined(_DTYPES.get(stated) or _printed(stated))

    def joined(self, other: "Precision") -> "Precision":
        """The precision that is everywhere the coarser of the two."""
        both = Precision(
            f"{self.name} and {other.name}",
            min(self.bits, other.bits),
            max(self.tiny, other.tiny),
            min(self.largest, other.largest),
            max(self.step, other.step),
            min(filter(None, [self.digits, other.digits]), default=0),
        )
        return next((each for each in (self, other) if replace(both, name=each.name) == each), both)

    @property
    def is_half(self) -> bool:
        return self.bits < SINGLE.bits

    @property
    def _may_be_coarse(self) -> bool:
        return bool(self.is_half or self.step or self.digits or not self.ulps)

    def spacing(self, x: Floats, bits: int | None = None) -> Floats:
        """The distance between the floats near x."""
        return np.asarray(np.ldexp(1.0, np.frexp(np.maximum(np.abs(x), self.tiny))[1] - (bits or self.bits)))

    def unit(self, x: Floats) -> Floats:
        """The distance between the possible values near x."""
        return np.maximum(self.spacing(x), self._last_digit(x))

    def slack(self, x: Floats) -> Floats:
        """How far a draw may lie on the wrong side of a cut at x. Half precision is computed in single."""
        slack = self.ulps * self.spacing(x, max(self.bits, SINGLE.bits)) + self.cancelled
        if self.is_half:
            # Of two roundings, the cuts are placed to suit the coarser.
            return slack + np.minimum(self.spacing(x), self._last_digit(x)) / 2
        return slack

    def slack_of_a_sum(self, x: Floats) -> Floats:
        """How far a sum of many terms near x may lie from the outcome of a discrete law that it stands for.

        It never reaches a quarter, since whole numbers are computed exactly.
        """
        return np.minimum(_OF_A_SUM * self.slack(x), 0.25)

    def reach(self, x: Floats) -> Floats:
        """How far a draw near x may lie from the number that it stands for."""
        return self.slack(x) + self.unit(x) / 2

    @np.errstate(all="ignore")
    def excess(self, values: Floats, over: Floats | float, size: Floats | float | None = None) -> Floats:
        """The values less a stated number, which is exactly 0 where they differ from it only by rounding.

        So 3 * 0.1 is not above 0.3. That rounding is the one of numbers of this `size`, by default the stated one's.
        Where other values lie just beyond it, the grid is too coarse to tell a tie, and all count as they are.
        Whole numbers that differ never tie.
        """
        excess = values - over
        distance = np.abs(excess) / self.reach(np.asarray(over if size is None else size))
        tied = (distance <= 1) & (np.abs(excess) < 1)
        if not tied.any() or (~tied & (distance <= _ISOLATION)).any():
            return excess
        return np.where(tied, 0.0, excess)

    def is_coarse(self, x: Floats) -> NDArray[np.bool_]:
        """Whether the possible values near x are further apart than a sampler's arithmetic could move them."""
        return np.asarray(self.unit(x) > self.slack(x))

    def rounded(self, x: Floats) -> Floats:
        x = x.clip(-self.largest, self.largest)
        unit = self.unit(x)
        return np.where(np.abs(x) <= self.tiny, 0.0, np.rint(x / unit) * unit)

    def cuts_near(self, x: Floats) -> Floats:
        """On a coarse grid a cut must lie midway between two values. Elsewhere the slack covers the rounding."""
        x = x.clip(-self.largest, self.largest)
        if self._may_be_coarse:
            unit = self.unit(x)
            x = np.where(self.is_coarse(x), np.copysign((np.floor(np.abs(x) / unit) + 0.5) * unit, x), x)
        edge = self.tiny + float(self.spacing(np.array(self.tiny))) * (0.5 if self.is_half else 1)
        return np.where(np.abs(x) < edge, np.copysign(edge, x), x)

    def holds_one_value(self, left: Floats, right: Floats) -> NDArray[np.bool_]:
        """Whether the stretches between these cuts are too short for two values that can be told apart."""
        size = np.maximum(np.abs(left), np.abs(right))
        shortest = 2 * self.slack(size)
        if self._may_be_coarse:
            # Cuts on a coarse grid are whole units apart, give or take their own rounding.
            shortest = np.where(self.is_coarse(size), 1.25 * self.unit(size), shortest)
        underflow = (left < 0) & (right > 0) & (size <= self.cuts_near(np.array(0.0)))
        return np.asarray((right / 2 - left / 2 <= shortest / 2) | underflow)

    def _last_digit(self, x: Floats) -> Floats:
        if not self.digits:
            return np.array(self.step)
        leading = np.floor(np.log10(np.maximum(np.abs(x), self.tiny)))
        return np.asarray(np.maximum(self.step, 10 ** (leading + 1 - self.digits)))


SINGLE = Precision("float32", 24, 2.0**-126, (2 - 2.0**-23) * 2.0**127)
DOUBLE = Precision("float64", 53, 2.0**-1022, 2.0**1023)
_HALVES = (Precision("bfloat16", 8, 2.0**-126, (2 - 2.0**-7) * 2.0**127), Precision("float16", 11, 2.0**-14, 65504.0))
_DTYPES = {each.name: each for each in (*_HALVES, SINGLE, DOUBLE)}


def read_precision(stated: StatedPrecision) -> StatedPrecision:
    """A study's `precision=`, if it is one."""
    if not isinstance(stated, str | None):
        return number("precision", stated, above=0)
    Precision.of(DOUBLE.name, stated)
    return stated


def _printed(printf_format: str) -> Precision:
    parts = _PRINTF_FORMAT.fullmatch(printf_format)
    if not parts:
        raise UsageError(
            f"precision must be the name of a dtype ({', '.join(_DTYPES)}), the step of a grid such as 1e-6, or "
            f"a printf format such as '%g', not {printf_format!r}."
        )
    places = int(parts["places"] or _PRINTF_PLACES)
    if parts["style"] == "f":
        return replace(DOUBLE, name=f"{places} decimals", step=10.0**-places)
    digits = places + 1 if parts["style"] == "e" else max(places, 1)
    return replace(DOUBLE, name=f"{digits} significant digits", digits=digits)
