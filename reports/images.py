"""A matrix as a PNG. It is written here, so that a report needs no plotting library."""

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

# From purple through white to orange, which colour-blind readers can tell apart.
_PLACES = (-1, -0.5, 0, 0.5, 1)
_COLOURS = np.array([(45, 0, 75), (153, 143, 191), (247, 247, 247), (239, 158, 60), (127, 59, 8)])


def diverging_png(values: NDArray[np.float64]) -> bytes:
    """A pixel for each value, on a scale from -1 to 1. NaN is transparent."""
    channels = [np.interp(np.nan_to_num(values), _PLACES, channel) for channel in _COLOURS.T]
    pixels = np.stack([*channels, 255 * ~np.isnan(values)], axis=-1).round().astype(np.uint8)
    # Each row starts with its filter, and 0 is none.
    rows = np.pad(pixels.reshape(len(values), -1), ((0, 0), (1, 0)))
    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 8, 6, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
