"""Gaussian, Rademacher and Student draws. Draw number j of replicate i depends on the key, i and j alone."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
from numba import types

from esseen.kernels.arguments import path_count, require_choice, whole_number
from esseen.kernels.compiling import allocating, inlined, jitted, kernel, part
from esseen.kernels.elementary import expm1_of_moderate, nearest_power_of_two
from esseen.kernels.lanes import BITS, KEY, LANES, MATRIX, Floats, Words, aligned_zeros, lanes_for, new_rows, packs_of
from esseen.kernels.packs import (
    Pack,
    align_stack,
    from_bits,
    polynomial,
    prefetch,
    read,
    sqrt,
    to_bits,
    top_bit,
    where,
    write,
)
from esseen.kernels.philox import BIT_ROWS, draw_key, fill_bits
from esseen.kernels.series import atanh_term, cosine_term, economised, sine_term

DRAWS_PER_COUNTER = 4
GAUSSIAN, RADEMACHER, STUDENT = range(3)
_LAWS = {"gaussian": GAUSSIAN, "rademacher": RADEMACHER, "student": STUDENT}
_STUDENT_DEGREES = 5
# Below the two rows of random bits.
_SPARE_ROW = 2

_BITS_OF_ONE = np.float64(1.0).view(np.uint64)
_BITS_OF_TWO_52 = np.float64(2.0**52).view(np.uint64)
_SIGN = np.uint64(1 << 63)
_RADIUS_BITS = np.uint64(2**40 - 1)
_ANGLE_BITS = np.uint64((2**22 - 1) << 40)

# -4 atanh(s) / s in powers of s^2, then sin(a pi/2) / a and cos(a pi/2) in powers of a^2. All are right to 3e-16.
_QUARTER_TURN = Fraction(math.pi / 2)
_LOG_SERIES = economised(lambda n: -4 * atanh_term(n), 0, 0.0295, terms=7)
_SIN_SERIES = economised(lambda n: sine_term(n) * _QUARTER_TURN ** (2 * n + 1), 0, 0.25, terms=7)
_COS_SERIES = economised(lambda n: cosine_term(n) * _QUARTER_TURN ** (2 * n), 0, 0.25, terms=7)


def law_code(name: str) -> int:
    require_choice("noise", name, _LAWS)
    return _LAWS[name]


@inlined
def _squared_radius(random: Pack) -> Pack:
    """-2 log u, for u = (40 bits + 1/2) / 2^40. With p = 2^k near x, log x = k log 2 + 2 atanh((x - p) / (x + p))."""
    x = from_bits((random & _RADIUS_BITS) | _BITS_OF_TWO_52) - (2.0**52 - 0.5)
    power, k = nearest_power_of_two(x, -40.0)
    s = (x - power) / (x + power)
    return s * polynomial(s * s, _LOG_SERIES) + k * (-2 * math.log(2.0))


@inlined
def _on_circle(random: Pack, squared_radius: Pack) -> tuple[Pack, Pack]:
    angle = from_bits(((random & _ANGLE_BITS) >> 10) | _BITS_OF_ONE) - (1.5 - 2.0**-23)
    square, swap = angle * angle, top_bit(random << 1)
    sine, cosine = angle * polynomial(square, _SIN_SERIES), polynomial(square, _COS_SERIES)
    radius = from_bits(to_bits(sqrt(squared_radius)) ^ (random & _SIGN))
    return radius * where(swap, sine, cosine), radius * where(swap, cosine, sine)


@jitted
def _box_muller(bits: Words, word: int, noise: Floats, row: int, column: int) -> None:
    """Two normals from 64 bits: 40 for the radius (so |z| < 7.54), 22 for an angle within a quadrant, 2 to pick it."""
    align_stack()
    for lane in packs_of(bits):
        prefetch(noise, row, column + lane)
        prefetch(noise, row + 1, column + lane)
        write(bits, _SPARE_ROW, lane, to_bits(_squared_radius(read(bits, word, lane))))
    for lane in packs_of(bits):
        first, second = _on_circle(read(bits, word, lane), from_bits(read(bits, _SPARE_ROW, lane)))
        write(noise, row, column + lane, first)
        write(noise, row + 1, column + lane, second)


@jitted
def _student(bits: Words, noise: Floats, row: int, column: int) -> None:
    """Bailey's (1994) polar method, scaled to variance 1. The two coordinates of a point are dependent, so one goes."""
    for word in range(2):
        for lane in packs_of(bits):
            random = read(bits, word, lane)
            growth = expm1_of_moderate(_squared_radius(random) * (1 / _STUDENT_DEGREES))
            write(noise, row + word, column + lane, _on_circle(random, (_STUDENT_DEGREES - 2) * growth)[0])


@jitted
def _signs(bits: Words, word: int, noise: Floats, row: int, column: int) -> None:
    for lane in packs_of(bits):
        random = read(bits, word, lane)
        write(noise, row, column + lane, from_bits((random & _SIGN) | _BITS_OF_ONE))
        write(noise, row + 1, column + lane, from_bits(((random << 32) & _SIGN) | _BITS_OF_ONE))


@allocating
def new_noise(noises: int, replicates: int) -> tuple[Words, Floats]:
    """The rows that `fill_noise` takes, for DRAWS_PER_COUNTER steps with so many draws in each."""
    return new_rows(BIT_ROWS, replicates).view(np.uint64), new_rows(DRAWS_PER_COUNTER * noises, replicates)


@jitted
def fill_noise(
    law: int, key: Words, first_replicate: int, first_draw: int, bits: Words, noise: Floats, column: int
) -> None:
    """Fill each row of `noise` with the next draw, in as many lanes as `bits` has, from `column` on.

    `first_draw` and the number of rows are multiples of DRAWS_PER_COUNTER.
    """
    for row in range(0, noise.shape[0], DRAWS_PER_COUNTER):
        position = (first_draw + row) // DRAWS_PER_COUNTER
        for word in range(2):
            # A Student draw takes 64 bits, so four of them take two counters.
            if word == 0 or law == STUDENT:
                fill_bits(key, first_replicate, position + (word << 62), bits)
            if law == GAUSSIAN:
                _box_muller(bits, word, noise, row + 2 * word, column)
            elif law == STUDENT:
                _student(bits, noise, row + 2 * word, column)
            else:
                _signs(bits, word, noise, row + 2 * word, column)


NoiseFunction = Callable[[int, Words, int, int, Words, Floats, int], None]
NOISE_FUNCTION = types.FunctionType(types.void(types.int64, KEY, types.int64, types.int64, BITS, MATRIX, types.int64))

noise_part = part(NOISE_FUNCTION.signature)(fill_noise)
"""`fill_noise`, for drivers that share one compiled copy of it."""


def new_bits(lanes: int) -> Words:
    """The `bits` of `fill_noise`, from Python."""
    return aligned_zeros((BIT_ROWS, lanes)).view(np.uint64)


def fill_draws(law: int, key: Words, out: Floats) -> None:
    """out[j, i] becomes draw j of replicate i."""
    lanes = lanes_for(out.shape[1])
    _fill_draws(noise_part(), law, key, new_bits(lanes), aligned_zeros((DRAWS_PER_COUNTER, lanes)), out)


@kernel(NOISE_FUNCTION, types.int64, KEY, BITS, MATRIX, MATRIX, allocates=False)
def _fill_draws(fill: NoiseFunction, law: int, key: Words, bits: Words, noise: Floats, out: Floats) -> None:
    length, count = out.shape
    for draw in range(0, length, DRAWS_PER_COUNTER):
        rows = out[draw : draw + DRAWS_PER_COUNTER]
        for first in range(0, count, LANES):
            # A whole block goes straight to the result, so that waiting for memory overlaps with arithmetic.
            whole = len(rows) == len(noise) and first + noise.shape[1] <= count
            fill(law, key, first, draw, bits, rows if whole else noise, first if whole else 0)
            if not whole:
                for row in range(len(rows)):
                    target = rows[row, first:]
                    for lane in range(min(LANES, count - first)):
                        target[lane] = noise[row, lane]


def draws(rng: np.random.Generator, count: int, length: int, noise: str = "gaussian") -> Floats:
    """Independent draws of mean 0 and variance 1, with shape (count, length).

    Row i is the noise that drives replicate i of any kernel given a generator in the same state: with q noise
    dimensions, step n uses columns n q to n q + q - 1.
    """
    length = whole_number("length", length)
    out = np.empty((length, path_count(count, length)))
    fill_draws(law_code(noise), draw_key(rng), out)
    return out.T
