"""Long-run means of a diffusion by Euler schemes (Honoré, Menozzi and Pagès), with intervals."""

from esseen.kernels.ergodic.bounds import DeviationBound, PoissonNorms, SupNorms
from esseen.kernels.ergodic.calculus import Manufactured, generator
from esseen.kernels.ergodic.correction import Correction
from esseen.kernels.ergodic.diagnostics import confluence, lyapunov
from esseen.kernels.ergodic.estimate import ErgodicInterval, long_run_mean
from esseen.kernels.ergodic.invariant import InvariantLaw
from esseen.kernels.ergodic.means import ErgodicMean
from esseen.kernels.ergodic.steps import Steps

__all__ = [
    "Correction",
    "DeviationBound",
    "ErgodicInterval",
    "ErgodicMean",
    "InvariantLaw",
    "Manufactured",
    "PoissonNorms",
    "Steps",
    "SupNorms",
    "confluence",
    "generator",
    "long_run_mean",
    "lyapunov",
]
