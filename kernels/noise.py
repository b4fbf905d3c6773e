"""Gaussian and Rademacher draws. Draw number j of replicate i depends on the key, i and j alone."""

import math

import numpy as np
from numba import types

from esseen.kernels.arguments import whole_number
from esseen.kernels.compiling import inlined, kernel
from esseen.kernels.elementary import log_of_normal, sin_cos_of_small
from esseen.kernels.errors import InputError
from esseen.kernels.intrinsics import from_bits, to_bits
from esseen.kernels.lanes import KEY, LANES, MATRIX, Floats, Words, new_rows
from esseen.kernels.philox import draw_key, fill_bits

DRAWS_PER_COUNTER = 4
GAUSSIAN, RADEMACHER = 0, 1
_LAWS = {"gaussian": GAUSSIAN, "rademacher": RADEMACHER}

_BITS_OF_ONE = np.float64(1.0).view(np.uint64)
_SIGN = np.uint64(1 << 63)
_RADIUS_BITS = np.uint64(2**40 - 1)
_ANGLE_BITS = np.uint64((2**22 - 1) << 40)
_SWAP = np.uint64(1 << 62)


def law_code(name: str) -> int:
    if name not in _LAWS:
        raise InputError(f"Unknown noise {name!r}. Choose from {', '.join(map(repr, _LAWS))}.")
    return _LAWS[name]


@inlined
def _box_muller(bits: Words, word: int, noise: Floats, row: int) -> None:
    """Two normals from 64 bits: 40 for the radius (so |z| < 7.54), 22 for an angle within a quadrant, 2 to pick it."""
    for lane in range(LANES):
        uniform = from_bits(((bits[word, lane] & _RADIUS_BITS) << np.uint64(12)) | _BITS_OF_ONE) - (1.0 - 2.0**-41)
        noise[row, lane] = -2.0 * log_of_normal(uniform, 0.0)
    for lane in range(LANES):
        random = bits[word, lane]
        centred = from_bits(((random & _ANGLE_BITS) >> np.uint64(10)) | _BITS_OF_ONE) - (1.5 - 2.0**-23)
        sine, cosine = sin_cos_of_small(centred * (math.pi / 2))
        radius = from_bits(to_bits(math.sqrt(noise[row, lane])) ^ (random & _SIGN))
        noise[row, lane] = radius * (sine if random & _SWAP else cosine)
        noise[row + 1, lane] = radius * (cosine if random & _SWAP else sine)


@inlined
def _signs(bits: Words, word: int, noise: Floats, row: int) -> None:
    for lane in range(LANES):
        noise[row, lane] = from_bits((bits[word, lane] & _SIGN) | _BITS_OF_ONE)
        noise[row + 1, lane] = from_bits(((bits[word, lane] << np.uint64(32)) & _SIGN) | _BITS_OF_ONE)


@inlined
def new_bits() -> Words:
    return new_rows(2).view(np.uint64)


@inlined
def fill_noise(law: int, key: Words, first_replicate: int, first_draw: int, bits: Words, noise: Floats) -> None:
    """Fill each row of `noise` with the next draw. `first_draw` and the rows are multiples of DRAWS_PER_COUNTER."""
    for row in range(0, noise.shape[0], DRAWS_PER_COUNTER):
        fill_bits(key, first_replicate, (first_draw + row) // DRAWS_PER_COUNTER, bits)
        for word in range(2):
            if law == GAUSSIAN:
                _box_muller(bits, word, noise, row + 2 * word)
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
