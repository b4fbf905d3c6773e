"""Confirms the bugs that searches have found, without esseen. Each line sets a count beside what theory allows."""

import math
import random

import numpy as np
from scipy import stats

COUNT = 200_000
rng = np.random.default_rng()


def poisson_variance():
    return np.var(rng.poisson(1e15, COUNT) - 10**15) / 1e15, 1.0


def binomial_variance():
    """The variance is n p (1 - p), which is 100."""
    return np.var(rng.binomial(10**17, 1e-15, COUNT)) / 100, 1.0


def dirichlet_zeros():
    """The last component is Beta(0.001, 0.02), whose CDF near 0 is x^0.001 * 0.02 / 0.021."""
    return np.mean(rng.dirichlet([0.01, 0.01, 0.001], COUNT)[:, 2] == 0), 5e-324**0.001 * 0.02 / 0.021


def student_infinities():
    """For a small df, P(|T| > x) is about (sqrt(df) / x)^df."""
    return np.mean(np.isinf(rng.standard_t(0.01, COUNT))), (0.1 / 1.7e308) ** 0.01


def betavariate_lower_half():
    """The law is symmetric."""
    return np.mean([random.betavariate(0.001, 0.001) < 0.5 for _ in range(COUNT)]), 0.5


def kappa4_nans():
    """For k = 0 the CDF is (1 - h exp(-x))^(1/h), which is a law on the whole line."""
    return np.mean(np.isnan(stats.kappa4(-0.1, 0).rvs(COUNT, random_state=rng))), 0.0


def fatiguelife_not_positive():
    return np.mean(stats.fatiguelife(1e6).rvs(COUNT, random_state=rng) <= 0), 0.0


def genlogistic_infinities():
    """The CDF is (1 + exp(-x))^-c, so the draws lie within a few times 1 / c."""
    return np.mean(np.isinf(stats.genlogistic(0.001).rvs(COUNT, random_state=rng))), 0.0


def powernorm_infinities():
    """P(X > x) is Phi(-x)^c, which is under 1e-20 at x = 100."""
    return np.mean(np.isinf(stats.powernorm(0.01).rvs(COUNT, random_state=rng))), 0.0


def halfgennorm_zeros():
    """The law is nearly uniform from 0 to 1."""
    return np.mean(stats.halfgennorm(1000).rvs(COUNT, random_state=rng) == 0), 0.0


def kappa3_zeros():
    """The law is nearly uniform from 0 to 1."""
    return np.mean(stats.kappa3(1000).rvs(COUNT, random_state=rng) == 0), 0.0


def mielke_zeros():
    """Near 0 the CDF is x^k."""
    return np.mean(stats.mielke(0.5, 100).rvs(COUNT, random_state=rng) == 0), 0.0


def chi_zeros():
    """Near 0 the CDF is about x^df."""
    return np.mean(stats.chi(0.01).rvs(COUNT, random_state=rng) == 0), math.pow(5e-324, 0.01)


BUGS = [
    poisson_variance,
    binomial_variance,
    dirichlet_zeros,
    student_infinities,
    betavariate_lower_half,
    kappa4_nans,
    fatiguelife_not_positive,
    genlogistic_infinities,
    powernorm_infinities,
    halfgennorm_zeros,
    kappa3_zeros,
    mielke_zeros,
    chi_zeros,
]

if __name__ == "__main__":
    with np.errstate(all="ignore"):
        for bug in BUGS:
            seen, due = bug()
            print(f"{bug.__name__.replace('_', ' ')}: {seen:.4f}, where theory gives {due:.4f}")
