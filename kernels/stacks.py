"""Products and transposes over stacks of vectors and matrices, for which NumPy 1.26 has no functions."""

import numpy as np

from esseen.kernels.lanes import Floats


def matvec(matrices: Floats, vectors: Floats) -> Floats:
    """Each matrix times its vector."""
    return np.asarray(np.einsum("...ij,...j->...i", matrices, vectors))


def vecdot(a: Floats, b: Floats) -> Floats:
    """The inner product of each two vectors."""
    return np.asarray(a[..., None, :] @ b[..., None])[..., 0, 0]


def transposed(matrices: Floats) -> Floats:
    return matrices.swapaxes(-1, -2)
