"""The layout that every kernel shares: one replicate to a vector lane.

State lives in arrays of shape (rows, LANES), or fewer lanes if there are few replicates. Time runs in the outer loop
and lanes in the inner one, a pack at a time, so each inner loop is straight SIMD arithmetic.
"""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from esseen.kernels.compiling import allocating, inlined, jitted
from esseen.kernels.packs import CACHE_LINE, WIDTH

LANES = 256

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Words = NDArray[np.uint64]

VECTOR = types.float64[::1]
MATRIX = types.float64[:, ::1]
CUBE = types.float64[:, :, ::1]
INDICES = types.int64[::1]
TABLE = types.int64[:, ::1]
KEY = types.uint64[::1]
BITS = types.uint64[:, ::1]

LaneFunction = Callable[[float, Floats, Floats, Floats, Floats], None]
"""`function(t, x, inputs, constants, out)`, as `codegen` writes it."""
LANE_FUNCTION = types.FunctionType(types.void(types.float64, MATRIX, MATRIX, VECTOR, MATRIX))


@inlined
def lanes_for(replicates: int) -> int:
    """The width of a block, in whole packs. Python can call this too."""
    return min(LANES, (replicates + WIDTH - 1) // WIDTH * WIDTH)


@allocating
def new_rows(rows: int, replicates: int) -> Floats:
    """Zeroed lanes for one block. They start on a cache line, so that no vector load straddles two."""
    lanes = lanes_for(replicates)
    memory = np.zeros(rows * lanes + CACHE_LINE // 8)
    skip = (CACHE_LINE - np.int64(memory.ctypes.data) % CACHE_LINE) // 8
    return memory[skip : skip + rows * lanes].reshape((rows, lanes))


def aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """Lanes from Python. They start on a cache line too."""
    memory = np.zeros(math.prod(shape) + CACHE_LINE // 8)
    # This takes a fraction of the time of `memory.ctypes.data`.
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))
    return np.ndarray(shape, np.float64, memory, -address % CACHE_LINE)


@inlined
def packs_of(rows: NDArray[Any]) -> range:
    """The first lane of each pack. Given a constant bound, LLVM would unroll the loop past the instruction caches."""
    return range(0, rows.shape[1], WIDTH)


@jitted
def load(replicates: Floats, first: int, rows: Floats) -> None:
    """Copy replicates from `first` on into the top rows. Spare lanes repeat the last, so every block is whole."""
    for row in range(replicates.shape[1]):
        for lane in range(rows.shape[1]):
            rows[row, lane] = replicates[min(first + lane, replicates.shape[0] - 1), row]


@jitted
def store(rows: Floats, first: int, stop: int, out: Floats) -> None:
    """Copy the lanes that hold a replicate to out[replicate, stop, row]."""
    for lane in range(min(LANES, out.shape[0] - first)):
        for row in range(out.shape[2]):
            out[first + lane, stop, row] = rows[row, lane]
