"""An array of normal draws, against NumPy's default generator. Both allocate the array that they return."""

from functools import partial

import numpy as np
from table import compare

from esseen.kernels import draws

COUNT, LENGTH = 1024, 1024


def main() -> None:
    rng = np.random.default_rng(0)
    peers = {"NumPy Generator": partial(rng.standard_normal, (COUNT, LENGTH))}
    compare("Normal draw", partial(draws, rng, COUNT, LENGTH), peers, units=COUNT * LENGTH, target=8)
