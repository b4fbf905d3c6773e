"""Diffusions driven by fractional Brownian motion (Bishwal, sections 1 and 2): samplers, calculus and estimators."""

from esseen.kernels.estimate import Estimate
from esseen.kernels.fractional.calculus import Fundamental, anticipative_density, integral
from esseen.kernels.fractional.hurst import quadratic_variations, whittle
from esseen.kernels.fractional.joint_fit import fit
from esseen.kernels.fractional.likelihood import Likelihood
from esseen.kernels.fractional.noise import fit_noise
from esseen.kernels.fractional.recursive import Recursive
from esseen.kernels.fractional.samplers import euler, fbm, fgn, fou, stationary

__all__ = [
    "Estimate",
    "Fundamental",
    "Likelihood",
    "Recursive",
    "anticipative_density",
    "euler",
    "fbm",
    "fgn",
    "fit",
    "fit_noise",
    "fou",
    "integral",
    "quadratic_variations",
    "stationary",
    "whittle",
]
