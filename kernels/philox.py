"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011): random bits as a pure function of a key and a counter."""

import numpy as np

from esseen.kernels.compiling import inlined, jitted
from esseen.kernels.errors import InputError
from esseen.kernels.lanes import Words, packs_of
from esseen.kernels.packs import Pack, align_stack, copies, count_from, read, write

BIT_ROWS = 4

# The 32-bit words sit in uint64, where a masked product is one vector instruction.
_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)
_MULTIPLIERS = (np.uint64(0xD2511F53), np.uint64(0xCD9E8D57))
_KEY_STEPS = (np.uint64(0x9E3779B9), np.uint64(0xBB67AE85))

_State = tuple[Pack, Pack, Pack, Pack, np.uint64, np.uint64]


def draw_key(rng: np.random.Generator, *shape: int) -> Words:
    """Two 32-bit words from the caller's generator, which so decides every draw of a kernel.

    With a `shape`, the keys that so many calls would give.
    """
    if not isinstance(rng, np.random.Generator):
        raise InputError(f"rng must be a NumPy Generator, such as np.random.default_rng(1), not {rng!r}.")
    return rng.integers(2**32, size=(*shape, 2), dtype=np.uint64)


@inlined
def _round(state: _State) -> _State:
    a, b, c, d, key0, key1 = state
    first, second = _MULTIPLIERS[0] * (a & _LOW), _MULTIPLIERS[1] * (c & _LOW)
    # The high halves of the words hold leftovers, which the masks drop wherever they would matter.
    a, c = (second >> _HALF) ^ (b ^ key0), (first >> _HALF) ^ (d ^ key1)
    return a, second, c, first, key0 + _KEY_STEPS[0], key1 + _KEY_STEPS[1]


@inlined
def _three_rounds(state: _State) -> _State:
    """Written out, because LLVM does not unroll a loop over packs, and the loop takes twice as long."""
    return _round(_round(_round(state)))


@inlined
def _save(state: _State, bits: Words, lane: int) -> None:
    write(bits, 0, lane, state[0])
    write(bits, 1, lane, state[1])
    write(bits, 2, lane, state[2])
    write(bits, 3, lane, state[3])


@inlined
def _resume(key0: np.uint64, key1: np.uint64, rounds: int, bits: Words, lane: int) -> _State:
    """The state that was saved after so many rounds."""
    key0, key1 = key0 + np.uint64(rounds) * _KEY_STEPS[0], key1 + np.uint64(rounds) * _KEY_STEPS[1]
    return read(bits, 0, lane), read(bits, 1, lane), read(bits, 2, lane), read(bits, 3, lane), key0, key1


@jitted
def fill_bits(key: Words, first_replicate: int, position: int, bits: Words) -> None:
    """Fill two rows with the 128 bits of the counters (replicate, position), one replicate to a lane.

    Each row holds two words, the earlier in its low bits. Two more rows are scratch. `first_replicate` is a multiple of
    LANES, so all lanes share three words, and part of the first two rounds.

    The rounds take three passes. Each waits for the one before, and only in a short loop does the processor see far
    enough ahead to fill that wait with the next pack.
    """
    align_stack()
    if len(bits) < BIT_ROWS:
        raise ValueError("bits has too few rows. Take it from new_noise.")
    key0, key1 = key[0], key[1]
    b, c, d = copies(first_replicate >> 32), copies(position), copies(position >> 32)
    for lane in packs_of(bits):
        _save(_three_rounds(_round((count_from(first_replicate + lane), b, c, d, key0, key1))), bits, lane)
    for lane in packs_of(bits):
        _save(_three_rounds(_resume(key0, key1, 4, bits, lane)), bits, lane)
    for lane in packs_of(bits):
        a, b, c, d, _, _ = _three_rounds(_resume(key0, key1, 7, bits, lane))
        write(bits, 0, lane, (a & _LOW) | (b << _HALF))
        write(bits, 1, lane, (c & _LOW) | (d << _HALF))
