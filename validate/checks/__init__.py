"""The checks. Each returns a `Finding`, and all but `close` take a study first and the options of `Options`."""

from esseen.checks.always import always
from esseen.checks.autocovariance import autocovariance
from esseen.checks.berry_esseen import berry_esseen
from esseen.checks.better import better
from esseen.checks.bias import bias
from esseen.checks.close import close
from esseen.checks.consistency import consistency
from esseen.checks.covariance import covariance
from esseen.checks.coverage import coverage
from esseen.checks.deviation import deviation
from esseen.checks.distribution import distribution
from esseen.checks.failure_rate import failure_rate
from esseen.checks.invariance import invariance
from esseen.checks.mean import mean
from esseen.checks.normality import normality
from esseen.checks.order import order
from esseen.checks.probability import probability
from esseen.checks.quantile import quantile
from esseen.checks.rate import rate
from esseen.checks.rejection_rate import rejection_rate
from esseen.checks.stationary import stationary
from esseen.checks.uniformity import uniformity
from esseen.checks.variance import variance

__all__ = [
    "always",
    "autocovariance",
    "berry_esseen",
    "better",
    "bias",
    "close",
    "consistency",
    "covariance",
    "coverage",
    "deviation",
    "distribution",
    "failure_rate",
    "invariance",
    "mean",
    "normality",
    "order",
    "probability",
    "quantile",
    "rate",
    "rejection_rate",
    "stationary",
    "uniformity",
    "variance",
]
