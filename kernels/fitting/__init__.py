"""Fits whole models to observed series, level and scale included. Each fitter takes one series in each row."""

from esseen.kernels.fitting.estimates import Estimates, Fitter, Likelihood
from esseen.kernels.fitting.formula import formula_fitter
from esseen.kernels.fitting.fractional import FractionalOU, Noise
from esseen.kernels.fitting.reverting import Reverting

__all__ = ["FITTERS", "Estimates", "Fitter", "Likelihood", "formula_fitter"]

FITTERS: dict[str, Fitter] = {"fgn": Noise(), "ou": Reverting(False), "fou": FractionalOU(), "cir": Reverting(True)}
"""The models of `esseen fit --model`."""
