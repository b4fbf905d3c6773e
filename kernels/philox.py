"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011): random bits as a pure function of a key and a counter."""

import numpy as np

from esseen.kernels.compiling import inlined, jitted
from esseen.kernels.errors import InputError
from esseen.kernels.lanes import LANES, Words

# The 32-bit words sit in uint64, where a masked product is one vector instruction.
_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)
_MULTIPLIERS = (np.uint64(0xD2511F53), np.uint64(0xCD9E8D57))
_KEY_STEPS = (np.uint64(0x9E3779B9), np.uint64(0xBB67AE85))


def draw_key(rng: np.random.Generator) -> Words:
    """Two 32-bit words from the caller's generator, which so decides every draw of a kernel."""
    if not isinstance(rng, np.random.Generator):
        raise InputError(f"rng must be a NumPy Generator, such as np.random.default_rng(1), not {rng!r}.")
    return rng.integers(2**32, size=2, dtype=np.uint64)


@inlined
def philox(low: np.uint64, high: np.uint64, key0: np.uint64, key1: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The 128 output bits for the counter (low, high). Each half holds two words, the earlier in its low bits."""
    a, b, c, d = low, low >> _HALF, high, high >> _HALF
    for _ in range(10):
        first = _MULTIPLIERS[0] * (a & _LOW)
        second = _MULTIPLIERS[1] * (c & _LOW)
        # The high halves of the words hold leftovers, which the masks drop wherever they would matter.
        a, b, c, d = (second >> _HALF) ^ b ^ key0, second, (first >> _HALF) ^ d ^ key1, first
        key0 += _KEY_STEPS[0]
        key1 += _KEY_STEPS[1]
    return (a & _LOW) | (b << _HALF), (c & _LOW) | (d << _HALF)


@jitted
def fill_bits(key: Words, first_replicate: int, position: int, bits: Words) -> None:
    """Fill two rows with the bits of the counters (replicate, position), one replicate to a lane."""
    key0, key1 = key[0], key[1]
    for lane in range(LANES):
        bits[0, lane], bits[1, lane] = philox(np.uint64(first_replicate + lane), np.uint64(position), key0, key1)
