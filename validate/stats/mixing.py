"""How long a stored chain remembers, and whether several chains agree."""

from typing import NamedTuple

import numpy as np
import scipy

from esseen.arguments import Floats

_BLOCKS = 640
_WATCHED_QUANTILES = (0.01, 0.1, 0.5, 0.9, 0.99)
_MOST_SORTED = 2**14
# The share of the variance between blocks that lies between chains. For single draws it is an R-hat of 1.05.
_DISAGREEING = 0.1


class Mixing(NamedTuple):
    """Of the slowest feature of one component.

    Attributes:
        time: The draws after which a chain has forgotten itself: its integrated autocorrelation time, or a block.
        effective: The independent draws that all chains together are worth.
        chains_disagree: Much of the feature's variance lies between the chains.
    """

    time: float
    effective: float
    chains_disagree: bool


def mixing_of(chains: Floats) -> Mixing | None:
    """For an array (chain, draw) of one component. None if it has one value throughout.

    The features are the value, its square, whether it is beyond each of some quantiles, and whether it is at its lowest
    or highest, where a sticky chain stays longest. Their means over blocks of a 640th of a chain are what is
    correlated, since a slow drift can hide in the noise of single draws. Deviations are from the mean of all chains, so
    that chains which disagree count as slow.
    """
    if chains.min() == chains.max():
        return None
    block = max(chains.shape[1] // _BLOCKS, 1)
    values = chains[:, chains.shape[1] % block :].reshape(len(chains), -1, block)
    cuts = np.quantile(values.ravel()[:: values.size // _MOST_SORTED + 1], _WATCHED_QUANTILES)
    scaled = (values - cuts[2]) / np.ptp(chains)
    features = [scaled, np.square(scaled), *(values > cut for cut in cuts)]
    features += [values < cuts[2], values == values.min(), values == values.max()]
    means = np.array([feature.mean(axis=2) for feature in features])
    shares = means[2:].mean(axis=(1, 2))
    of_draws = np.r_[scaled.var(), features[1].var(), shares * (1 - shares)]
    varies = np.ptp(means, axis=(1, 2)) > 1e-9 * np.sqrt(of_draws)
    if not varies.any():
        return Mixing(block, values.size, False)
    deviations = (means - means.mean(axis=(1, 2), keepdims=True))[varies]
    of_blocks = np.square(deviations).mean(axis=(1, 2))
    times = _autocorrelation_times(deviations)
    between = np.square(deviations.mean(axis=2)).mean(axis=1) / of_blocks
    effective = (means[0].size * of_draws[varies] / (of_blocks * times)).min()
    return Mixing(block * float(times.max()), float(effective), bool(between.max() > _DISAGREEING))


def _autocorrelation_times(deviations: Floats) -> Floats:
    """For an array (feature, chain, step): 1 + 2 (r1 + r2 + ...), and at least 1.

    The sum ends before the first pair of lags that does not add to it (Geyer 1992, section 3.3).
    """
    steps = deviations.shape[2]
    length = scipy.fft.next_fast_len(2 * steps, real=True)
    power = np.square(np.abs(scipy.fft.rfft(deviations, length))).mean(axis=1)
    covariances = scipy.fft.irfft(power, length)[:, : steps + steps % 2]
    pairs = (covariances[:, ::2] + covariances[:, 1::2]) / covariances[:, :1]
    counted = np.logical_and.accumulate(pairs > 0, axis=1)
    return np.asarray(np.maximum(2 * (pairs * counted).sum(axis=1) - 1, 1))
