"""The layout that every kernel shares: one replicate to a vector lane.

State lives in arrays of shape (rows, LANES). Time runs in the outer loop and lanes in the inner one, so each inner loop
is straight arithmetic that the compiler turns into SIMD instructions.
"""

import numpy as np
from numba import types
from numpy.typing import NDArray

from esseen.kernels.compiling import jitted

LANES = 256

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Words = NDArray[np.uint64]

VECTOR = types.float64[::1]
MATRIX = types.float64[:, ::1]
CUBE = types.float64[:, :, ::1]
INDICES = types.int64[::1]
INDEX_PAIRS = types.int64[:, ::1]
KEY = types.uint64[::1]

_CACHE_LINE = 64


@jitted
def new_rows(rows: int) -> Floats:
    """Zeroed lanes that start on a cache line, so that no vector load straddles two."""
    memory = np.zeros(rows * LANES + _CACHE_LINE // 8)
    skip = (_CACHE_LINE - np.int64(memory.ctypes.data) % _CACHE_LINE) // 8
    return memory[skip : skip + rows * LANES].reshape((rows, LANES))


@jitted
def load(replicates: Floats, first: int, rows: Floats) -> None:
    """Copy replicates from `first` on into the lanes. Spare lanes repeat the last, so every block is whole."""
    for row in range(rows.shape[0]):
        for lane in range(LANES):
            rows[row, lane] = replicates[min(first + lane, replicates.shape[0] - 1), row]


@jitted
def store(rows: Floats, first: int, stop: int, out: Floats) -> None:
    """Copy the lanes that hold a replicate to out[replicate, stop, row]."""
    for lane in range(min(LANES, out.shape[0] - first)):
        for row in range(out.shape[2]):
            out[first + lane, stop, row] = rows[row, lane]
