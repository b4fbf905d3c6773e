"""Gaussian, Rademacher and Student draws. Draw number j of replicate i depends on the key, i and j alone."""

import math

import numpy as np
from numba import types

from esseen.kernels.arguments import require_choice, whole_number
from esseen.kernels.compiling import inlined, jitted, kernel
from esseen.kernels.elementary import log_of_normal, sin_cos_of_small
from esseen.kernels.intrinsics import from_bits, to_bits
from esseen.kernels.lanes import KEY, LANES, MATRIX, Floats, Words, new_rows
from esseen.kernels.philox import draw_key, fill_bits

DRAWS_PER_COUNTER = 4
GAUSSIAN, RADEMACHER, STUDENT = range(3)
_LAWS = {"gaussian": GAUSSIAN, "rademacher": RADEMACHER, "student": STUDENT}
_STUDENT_DEGREES = 5

_BITS_OF_ONE = np.float64(1.0).view(np.uint64)
_SIGN = np.uint64(1 << 63)
_RADIUS_BITS = np.uint64(2**40 - 1)
_ANGLE_BITS = np.uint64((2**22 - 1) << 40)
_SWAP = np.uint64(1 << 62)


def law_code(name: str) -> int:
    require_choice("noise", name, _LAWS)
    return _LAWS[name]


@inlined
def _log_of_uniform(random: np.uint64) -> float:
    return log_of_normal(from_bits(((random & _RADIUS_BITS) << np.uint64(12)) | _BITS_OF_ONE) - (1.0 - 2.0**-41), 0.0)


@inlined
def _on_circle(random: np.uint64, squared_radius: float) -> tuple[float, float]:
    centred = from_bits(((random & _ANGLE_BITS) >> np.uint64(10)) | _BITS_OF_ONE) - (1.5 - 2.0**-23)
    sine, cosine = sin_cos_of_small(centred * (math.pi / 2))
    radius = from_bits(to_bits(math.sqrt(squared_radius)) ^ (random & _SIGN))
    return radius * (sine if random & _SWAP else cosine), radius * (cosine if random & _SWAP else sine)


@jitted
def _box_muller(bits: Words, word: int, noise: Floats, row: int) -> None:
    """Two normals from 64 bits: 40 for the radius (so |z| < 7.54), 22 for an angle within a quadrant, 2 to pick it."""
    for lane in range(LANES):
        noise[row, lane] = -2.0 * _log_of_uniform(bits[word, lane])
    for lane in range(LANES):
        noise[row, lane], noise[row + 1, lane] = _on_circle(bits[word, lane], noise[row, lane])


@jitted
def _student(bits: Words, noise: Floats, row: int) -> None:
    """Bailey's (1994) polar method, scaled to variance 1. The two coordinates of a point are dependent, so one goes."""
    for word in range(2):
        for lane in range(LANES):
            growth = math.expm1(-2.0 / _STUDENT_DEGREES * _log_of_uniform(bits[word, lane]))
            noise[row + word, lane] = _on_circle(bits[word, lane], (_STUDENT_DEGREES - 2) * growth)[0]


@jitted
def _signs(bits: Words, word: int, noise: Floats, row: int) -> None:
    for lane in range(LANES):
        noise[row, lane] = from_bits((bits[word, lane] & _SIGN) | _BITS_OF_ONE)
        noise[row + 1, lane] = from_bits(((bits[word, lane] << np.uint64(32)) & _SIGN) | _BITS_OF_ONE)


@jitted
def new_bits() -> Words:
    return new_rows(2).view(np.uint64)


@jitted
def fill_noise(law: int, key: Words, first_replicate: int, first_draw: int, bits: Words, noise: Floats) -> None:
    """Fill each row of `noise` with the next draw. `first_draw` and the rows are multiples of DRAWS_PER_COUNTER."""
    for row in range(0, noise.shape[0], DRAWS_PER_COUNTER):
        position = (first_draw + row) // DRAWS_PER_COUNTER
        for word in range(2):
            # A Student draw takes 64 bits, so four of them take two counters.
            if word == 0 or law == STUDENT:
                fill_bits(key, first_replicate, position + (word << 62), bits)
            if law == GAUSSIAN:
                _box_muller(bits, word, noise, row + 2 * word)
            elif law == STUDENT:
                _student(bits, noise, row + 2 * word)
            else:
                _signs(bits, word, noise, row + 2 * word)


@kernel(types.int64, KEY, MATRIX)
def _fill_draws(law: int, key: Words, out: Floats) -> None:
    length, count = out.shape
    bits, noise = new_bits(), new_rows(DRAWS_PER_COUNTER)
    for draw in range(0, length, DRAWS_PER_COUNTER):
        for first in range(0, count, LANES):
            fill_noise(law, key, first, draw, bits, noise)
            for row in range(min(DRAWS_PER_COUNTER, length - draw)):
                target = out[draw + row, first:]
                for lane in range(min(LANES, count - first)):
                    target[lane] = noise[row, lane]


def draws(rng: np.random.Generator, count: int, length: int, noise: str = "gaussian") -> Floats:
    """Independent draws of mean 0 and variance 1, with shape (count, length).

    Row i is the noise that drives replicate i of any kernel given a generator in the same state: with q noise
    dimensions, step n uses columns n q to n q + q - 1.
    """
    out = np.empty((whole_number("length", length), whole_number("count", count)))
    _fill_draws(law_code(noise), draw_key(rng), out)
    return out.T
