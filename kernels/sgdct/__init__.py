"""Stochastic gradient descent in continuous time (Bishwal, section 3): the estimator, its data and its theory."""

from esseen.kernels.sgdct.estimator import SGDCT, OnlineSGDCT
from esseen.kernels.sgdct.rates import rate_conditions
from esseen.kernels.sgdct.samplers import ExactCIR, PositiveCIR, exact_ou
from esseen.kernels.sgdct.updates import Volatility

__all__ = ["SGDCT", "ExactCIR", "OnlineSGDCT", "PositiveCIR", "Volatility", "exact_ou", "rate_conditions"]
