"""exp, log, sin, cos and tanh over a row of lanes, within 4 ulp on all doubles.

Numba calls the scalar C library for these, and one such call stops a loop from vectorising. Each function here reduces
its argument to a small interval, where a polynomial from `series` is right to a fraction of an ulp. It reads
rows[source] and writes out[target], which must be another row. atan, cosh, sinh and tan are called in the same way, but
are the C library's.

A long chain of dependent operations runs faster in two short passes, since the processor then overlaps more packs. The
target row holds the reduced argument in between.
"""

import math
from fractions import Fraction

import numpy as np

from esseen.kernels.compiling import inlined, jitted
from esseen.kernels.lanes import Floats, packs_of
from esseen.kernels.packs import (
    Pack,
    align_stack,
    any_lane,
    copysign,
    fabs,
    fma,
    from_bits,
    larger,
    polynomial,
    read,
    spread,
    to_bits,
    where,
    write,
)
from esseen.kernels.series import atanh_term, economised, sine_term

# Adding this rounds a double to an integer, and leaves that integer in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
_EXPONENT = np.uint64(2047 << 52)
_SQRT_HALF_TO_ONE = np.float64(1.0).view(np.uint64) - np.float64(math.sqrt(0.5)).view(np.uint64)
_TWO_52_BITS = np.float64(2.0**52).view(np.uint64)

# Constants as sums of doubles, each the rounded remainder of those before it.
_LN2 = (0.6931471805599453, 2.3190468138462996e-17)
_PI = (3.141592653589793, 1.2246467991473532e-16, -2.9947698097183397e-33)
# Three doubles of pi reduce an angle to full accuracy up to here.
_LARGE_ANGLE = 2.0**30
# Up to this size of x, exp(x) and the power of two nearest to it are normal numbers.
_MODERATE = 700.0

# Each series lacks its leading term, which is added exactly. The intervals hold log(2) / 2, the square of
# (sqrt(2) - 1) / (sqrt(2) + 1), and that of pi / 2.
_EXPM1_SERIES = economised(lambda n: Fraction(1, math.factorial(n + 2)), -0.347, 0.347, terms=11)
_ATANH_SERIES = economised(lambda n: 2 * atanh_term(n + 1), 0, 0.0295, terms=7)
_SIN_SERIES = economised(lambda n: sine_term(n + 1), 0, 2.47, terms=8)
# Lambert's fraction r / (1 + r^2 / (3 + r^2 / (5 + ... r^2 / 11))), multiplied out, is tanh r to 1e-18 where
# |r| <= log(2) / 4. These are its numerator and denominator, again without their leading terms.
_TANH_ODD = (1260 / 10395, 21 / 10395)
_TANH_EVEN = (4725 / 10395, 210 / 10395, 1 / 10395)


@inlined
def _power_of_two(k: Pack) -> Pack:
    return from_bits(to_bits(k + (_ROUNDER + 1023.0)) << 52)


@inlined
def _doublings(x: Pack) -> Pack:
    """The whole number nearest to x / log 2."""
    return (x * (1 / _LN2[0]) + _ROUNDER) - _ROUNDER


@inlined
def _remainder(x: Pack) -> Pack:
    k = _doublings(x)
    return fma(k, -_LN2[1], fma(k, -_LN2[0], x))


@inlined
def _expm1_of_remainder(r: Pack) -> Pack:
    return r + r * r * polynomial(r, _EXPM1_SERIES)


@inlined
def expm1_of_moderate(x: Pack) -> Pack:
    """exp(x) - 1 for 0 <= x <= 700."""
    scale = _power_of_two(_doublings(x))
    return scale * _expm1_of_remainder(_remainder(x)) + (scale - 1.0)


@inlined
def _at_most(x: Pack, high: float) -> Pack:
    """Written as a comparison, which lets NaN through."""
    return where(x > high, high, x)


@inlined
def _clipped(x: Pack, low: float, high: float) -> Pack:
    return _at_most(where(x < low, low, x), high)


@jitted
def exp(rows: Floats, source: int, out: Floats, target: int) -> None:
    align_stack()
    largest = spread(0.0)
    for lane in packs_of(rows):
        x = read(rows, source, lane)
        largest = larger(fabs(x), largest)
        write(out, target, lane, _remainder(x))
    if any_lane(largest > _MODERATE):
        for lane in packs_of(rows):
            x = _clipped(read(rows, source, lane), -746.0, 710.0)
            k, p = _doublings(x), _expm1_of_remainder(_remainder(x))
            # Two factors, because 2^k itself may overflow or be subnormal where the result is not.
            half = (0.5 * k + _ROUNDER) - _ROUNDER
            write(out, target, lane, (1.0 + p) * _power_of_two(half) * _power_of_two(k - half))
    else:
        for lane in packs_of(rows):
            scale = _power_of_two(_doublings(read(rows, source, lane)))
            write(out, target, lane, (1.0 + _expm1_of_remainder(read(out, target, lane))) * scale)


@inlined
def _split_tanh(x: Pack) -> tuple[Pack, Pack]:
    """(2^k, r) with |x| = k log(2) / 2 + r. Beyond 20, tanh rounds to 1."""
    size = _at_most(fabs(x), 20.0)
    rounded = size * (2 / _LN2[0]) + (_ROUNDER + 1023.0)
    k = rounded - (_ROUNDER + 1023.0)
    return from_bits(to_bits(rounded) << 52), fma(k, -_LN2[1] / 2, fma(k, -_LN2[0] / 2, size))


@jitted
def tanh(rows: Floats, source: int, out: Floats, target: int) -> None:
    """With |x| = k log(2) / 2 + r, the addition formula joins tanh r to tanh(k log(2) / 2) = (2^k - 1) / (2^k + 1).

    A Padé approximant gives tanh r as a ratio too, so one division serves all three.
    """
    align_stack()
    for lane in packs_of(rows):
        write(out, target, lane, _split_tanh(read(rows, source, lane))[1])
    for lane in packs_of(rows):
        x, r = read(rows, source, lane), read(out, target, lane)
        scale = _split_tanh(x)[0]
        z, less, more = r * r, scale - 1.0, scale + 1.0
        odd, even = r + r * z * polynomial(z, _TANH_ODD), z * polynomial(z, _TANH_EVEN)
        # The leading terms come in last, so that each side is rounded at its full size only once.
        ratio = (less + fma(more, odd, less * even)) / (more + fma(less, odd, more * even))
        write(out, target, lane, copysign(_at_most(ratio, 1.0), x))


@inlined
def nearest_power_of_two(x: Pack, offset: float) -> tuple[Pack, Pack]:
    """(2^k, k + offset), with 2^k within a factor sqrt(2) of a positive normal x."""
    bits = (to_bits(x) + _SQRT_HALF_TO_ONE) & _EXPONENT
    return from_bits(bits), from_bits((bits >> 52) | _TWO_52_BITS) - (2.0**52 + 1023.0 - offset)


@jitted
def log(rows: Floats, source: int, out: Floats, target: int) -> None:
    """log(2^k m) = k log 2 + 2 atanh(s), with s = (m - 1) / (m + 1)."""
    align_stack()
    for lane in packs_of(rows):
        x = read(rows, source, lane)
        subnormal = x < 2.0**-1022
        normal = where(subnormal, x * 2.0**54, x)
        power, k = nearest_power_of_two(normal, 0.0)
        k = where(subnormal, k - 54.0, k)
        f = from_bits(to_bits(normal) - to_bits(power) + to_bits(1.0)) - 1.0
        s = f / (f + 2.0)
        z = s * s
        # 2s = f - sf, so the exact f leads and the rounding of s enters only a small correction.
        value = k * _LN2[0] + (f - s * (f - z * polynomial(z, _ATANH_SERIES)) + k * _LN2[1])
        value = where(x == 0.0, -math.inf, where(x < math.inf, value, x))
        write(out, target, lane, where(x < 0.0, math.nan, value))


@inlined
def _reduced_angle(x: Pack, turn: float) -> Pack:
    """The r within pi / 2 of 0 with sin r = sin(x + turn pi), for |x| <= _LARGE_ANGLE. A half turn flips the sign."""
    rounded = (x * (1 / _PI[0]) + turn) + _ROUNDER
    k = (rounded - _ROUNDER) - turn
    r = fma(k, -_PI[2], fma(k, -_PI[1], fma(k, -_PI[0], x)))
    return from_bits(to_bits(r) ^ (to_bits(rounded) << 63))


@inlined
def _wave(rows: Floats, source: int, out: Floats, target: int, cosine: bool) -> None:
    squares = spread(0.0)
    for lane in packs_of(rows):
        x = read(rows, source, lane)
        squares = squares + x * x
        write(out, target, lane, _reduced_angle(x, 0.5 if cosine else 0.0))
    for lane in packs_of(rows):
        r = read(out, target, lane)
        z = r * r
        # Rounding must not carry a peak past 1, or sqrt(1 - cos(x)) would be NaN.
        value, x = _clipped(r + r * z * polynomial(z, _SIN_SERIES), -1.0, 1.0), read(rows, source, lane)
        write(out, target, lane, where(x == 0.0, 1.0, value) if cosine else where(x == 0.0, x, value))
    # The cheapest sign of a large angle in some lane. A NaN could hide one, so it counts too.
    if any_lane(where(squares < _LARGE_ANGLE**2, 0.0, 1.0) > 0.0):
        for lane in range(rows.shape[1]):
            angle = rows[source, lane]
            if abs(angle) > _LARGE_ANGLE:
                out[target, lane] = math.cos(angle) if cosine else math.sin(angle)


@jitted
def sin(rows: Floats, source: int, out: Floats, target: int) -> None:
    align_stack()
    _wave(rows, source, out, target, False)


@jitted
def cos(rows: Floats, source: int, out: Floats, target: int) -> None:
    align_stack()
    _wave(rows, source, out, target, True)


@jitted
def atan(rows: Floats, source: int, out: Floats, target: int) -> None:
    for lane in range(rows.shape[1]):
        out[target, lane] = math.atan(rows[source, lane])


@jitted
def cosh(rows: Floats, source: int, out: Floats, target: int) -> None:
    for lane in range(rows.shape[1]):
        out[target, lane] = math.cosh(rows[source, lane])


@jitted
def sinh(rows: Floats, source: int, out: Floats, target: int) -> None:
    for lane in range(rows.shape[1]):
        out[target, lane] = math.sinh(rows[source, lane])


@jitted
def tan(rows: Floats, source: int, out: Floats, target: int) -> None:
    for lane in range(rows.shape[1]):
        out[target, lane] = math.tan(rows[source, lane])
