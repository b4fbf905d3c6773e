"""exp, log, sin, cos and tanh over a row of lanes, within 4 ulp on all doubles.

Numba calls the scalar C library for these, and one such call stops a loop from vectorising. Each function here reduces
its argument to a small interval and sums a Taylor series whose remainder is below 2^-55 there.
"""

import math

import numpy as np

from esseen.kernels.compiling import inlined, jitted
from esseen.kernels.intrinsics import fma, from_bits, polynomial, to_bits
from esseen.kernels.lanes import LANES, Floats

# Adding this rounds a double to an integer, and leaves that integer in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
_MANTISSA_BITS = np.uint64(52)
_MANTISSA = np.uint64(2**52 - 1)
_ONE, _TWO = np.uint64(1), np.uint64(2)
_SQRT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.uint64)
_SQRT_HALF_TO_ONE = np.float64(1.0).view(np.uint64) - _SQRT_HALF_BITS
_TWO_52_BITS = np.float64(2.0**52).view(np.uint64)

# Constants as sums of doubles, each the rounded remainder of those before it.
_LN2 = (0.6931471805599453, 2.3190468138462996e-17)
_HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
# Three doubles of pi/2 reduce an angle to full accuracy up to here.
_LARGE_ANGLE = 2.0**30

_EXPM1_SERIES = tuple(1 / math.factorial(n) for n in range(2, 14))
_ATANH_SERIES = tuple(2 / n for n in range(3, 23, 2))
_SIN_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9))
_COS_SERIES = tuple((-1) ** n / math.factorial(2 * n) for n in range(9))


@inlined
def _nearest_integer(x: float) -> float:
    return (x + _ROUNDER) - _ROUNDER


@inlined
def _power_of_two(k: float) -> float:
    return from_bits(to_bits(k + (_ROUNDER + 1023.0)) << _MANTISSA_BITS)


@inlined
def _split_exponential(x: float) -> tuple[float, float]:
    """(k, p) with exp(x) = 2^k (1 + p)."""
    k = _nearest_integer(x * (1 / _LN2[0]))
    r = fma(-k, _LN2[1], fma(-k, _LN2[0], x))
    return k, r + r * r * polynomial(r, _EXPM1_SERIES)


@jitted
def exp(rows: Floats, source: int, target: int) -> None:
    for lane in range(LANES):
        x = rows[source, lane]
        # Written as comparisons, which let NaN through.
        x = 710.0 if x > 710.0 else x
        x = -746.0 if x < -746.0 else x
        k, p = _split_exponential(x)
        # Two factors, because 2^k itself may overflow or be subnormal where the result is not.
        half = _nearest_integer(0.5 * k)
        rows[target, lane] = (1.0 + p) * _power_of_two(half) * _power_of_two(k - half)


@jitted
def tanh(rows: Floats, source: int, target: int) -> None:
    """tanh |x| = g / (g + 2) with g = exp(2|x|) - 1, which keeps its accuracy near 0."""
    for lane in range(LANES):
        x = rows[source, lane]
        size = abs(x)
        k, p = _split_exponential(2.0 * (20.0 if size > 20.0 else size))
        scale = _power_of_two(k)
        growth = scale * p + (scale - 1.0)
        rows[target, lane] = math.copysign(growth / (growth + 2.0), x)


@inlined
def log_of_normal(x: float, exponent_offset: float) -> float:
    """log(x 2^offset) for a positive normal x = 2^k m with m near 1, by log m = 2 atanh((m - 1) / (m + 1))."""
    bits = to_bits(x) + _SQRT_HALF_TO_ONE
    k = from_bits((bits >> _MANTISSA_BITS) | _TWO_52_BITS) - (2.0**52 + 1023.0) + exponent_offset
    f = from_bits((bits & _MANTISSA) + _SQRT_HALF_BITS) - 1.0
    s = f / (f + 2.0)
    z = s * s
    # 2s = f - sf, so the exact f leads and the rounding of s enters only a small correction.
    return k * _LN2[0] + (f - s * (f - z * polynomial(z, _ATANH_SERIES)) + k * _LN2[1])


@jitted
def log(rows: Floats, source: int, target: int) -> None:
    for lane in range(LANES):
        x = rows[source, lane]
        subnormal = x < 2.0**-1022
        value = log_of_normal(x * 2.0**54 if subnormal else x, -54.0 if subnormal else 0.0)
        value = value if x < math.inf else x
        value = -math.inf if x == 0.0 else value
        rows[target, lane] = math.nan if x < 0.0 else value


@inlined
def sin_cos_of_small(r: float) -> tuple[float, float]:
    """(sin r, cos r) for |r| <= pi/4."""
    z = r * r
    return r + r * z * polynomial(z, _SIN_SERIES), polynomial(z, _COS_SERIES)


@inlined
def _turned_sine(x: float, quarter_turns: np.uint64) -> float:
    """sin(x + quarter_turns pi/2) for |x| <= _LARGE_ANGLE."""
    rounded = x * (1 / _HALF_PI[0]) + _ROUNDER
    k = rounded - _ROUNDER
    sine, cosine = sin_cos_of_small(fma(-k, _HALF_PI[2], fma(-k, _HALF_PI[1], fma(-k, _HALF_PI[0], x))))
    quadrant = to_bits(rounded) + quarter_turns
    value = cosine if quadrant & _ONE else sine
    return -value if quadrant & _TWO else value


@jitted
def sin(rows: Floats, source: int, target: int) -> None:
    any_large = False
    for lane in range(LANES):
        x = rows[source, lane]
        any_large |= abs(x) > _LARGE_ANGLE
        value = _turned_sine(x, np.uint64(0))
        rows[target, lane] = x if x == 0.0 else value
    if any_large:
        for lane in range(LANES):
            if abs(rows[source, lane]) > _LARGE_ANGLE:
                rows[target, lane] = math.sin(rows[source, lane])


@jitted
def cos(rows: Floats, source: int, target: int) -> None:
    any_large = False
    for lane in range(LANES):
        x = rows[source, lane]
        any_large |= abs(x) > _LARGE_ANGLE
        rows[target, lane] = _turned_sine(x, _ONE)
    if any_large:
        for lane in range(LANES):
            if abs(rows[source, lane]) > _LARGE_ANGLE:
                rows[target, lane] = math.cos(rows[source, lane])
