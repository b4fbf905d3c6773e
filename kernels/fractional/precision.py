"""Products with the inverse covariance of fractional noise, in O(n log n).

A likelihood needs only sums of products of innovations, and those need no whitening. Let a be the filter that gives the
last value's error of prediction, and s^2 that error's variance. Let A and B be the lower triangular Toeplitz matrices
with the first columns (a_0, ..., a_(n-1)) and (0, a_(n-1), ..., a_1). Then the inverse is (A^T A - B^T B) / s^2
(Gohberg and Semencul), and each of these matrices is applied by an FFT.
"""

import numpy as np
from scipy import fft

from esseen.kernels.fractional.whitening import fgn_whitener
from esseen.kernels.lanes import Floats
from esseen.kernels.stacks import transposed


class Precision:
    """The inverse covariance of n values of fractional Gaussian noise of unit variance.

    Attributes:
        log_spread: Half the log determinant of the covariance.
    """

    def __init__(self, hurst: float, n: int) -> None:
        whitener = fgn_whitener(hurst, n)
        last = whitener.error_filter(n - 1) / whitener.spreads[n - 1]
        self._n = n
        self._length = fft.next_fast_len(2 * n - 1, real=True)
        self._spectra = fft.rfft([last, np.append(0, last[:0:-1])], self._length)
        self.log_spread = float(np.log(whitener.spreads[:n]).sum())

    def products(self, columns: Floats) -> Floats:
        """For series of shape (..., k, n), the k by k sums of products of their innovations."""
        spectra = fft.rfft(columns, self._length)
        added = self._series(spectra * self._spectra[0])
        spectra *= self._spectra[1]
        taken = self._series(spectra)
        return np.asarray(added @ transposed(added) - taken @ transposed(taken))

    def solve(self, series: Floats) -> Floats:
        """The inverse covariance times each series along the last axis."""
        spectra = fft.rfft(series, self._length)
        added, taken = (fft.rfft(self._series(spectra * each), self._length) * each.conj() for each in self._spectra)
        return self._series(added - taken)

    def _series(self, spectra: Floats) -> Floats:
        return np.asarray(fft.irfft(spectra, self._length, overwrite_x=True)[..., : self._n])
