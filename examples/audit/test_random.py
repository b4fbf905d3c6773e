"""Every sampler of Python's `random`, over wide ranges of its parameters. esseen seeds that module for each call."""

import math
import random

import numpy as np
from audit import PLACE, SCALE, SHAPE, Case, cases, searched, triangular, uniform_orders, weights, whole
from scipy import stats

from esseen import Range


def repeated(draw):
    """The batched subject that calls a function of the parameters for each replicate."""

    def subject(rng, count, **parameters):
        return np.array([draw(**parameters) for _ in range(count)])

    return subject


def shuffled(n):
    items = list(range(n))
    random.shuffle(items)
    return items


LOCATED = {"mu": PLACE, "sigma": Range(1e-3, 1e6, "log")}
SIZE = {"n": whole(2, 1e15)}

CASES = {
    "betavariate": Case(
        repeated(random.betavariate),
        lambda alpha, beta: stats.beta(alpha, beta),
        {"alpha": Range(0.05, 1e6, "log"), "beta": Range(0.05, 1e6, "log")},
    ),
    "betavariate, tiny": Case(
        repeated(random.betavariate),
        lambda alpha, beta: stats.beta(alpha, beta),
        {"alpha": Range(1e-3, 0.05, "log"), "beta": Range(1e-3, 0.05, "log")},
        known="too many zeros where both gammas underflow",
    ),
    "choice": Case(repeated(lambda n: random.choice(range(n))), lambda n: stats.randint(0, n), SIZE),
    "choices": Case(
        lambda rng, count, p: random.choices(range(len(p)), p, k=count),
        lambda p: dict(enumerate(p)),
        {"length": whole(2, 100), "p": weights},
    ),
    "expovariate": Case(repeated(random.expovariate), lambda lambd: stats.expon(0, 1 / lambd), {"lambd": SCALE}),
    "gammavariate": Case(
        repeated(random.gammavariate), lambda alpha, beta: stats.gamma(alpha, 0, beta), {"alpha": SHAPE, "beta": SCALE}
    ),
    "gauss": Case(repeated(random.gauss), lambda mu, sigma: stats.norm(mu, sigma), LOCATED),
    "getrandbits": Case(
        repeated(lambda k: random.getrandbits(k)), lambda k: stats.randint(0, 2**k), {"k": whole(1, 49)}
    ),
    "lognormvariate": Case(
        repeated(random.lognormvariate),
        lambda mu, sigma: stats.lognorm(sigma, 0, math.exp(mu)),
        {"mu": Range(-50, 50), "sigma": Range(1e-6, 50, "log")},
    ),
    "normalvariate": Case(repeated(random.normalvariate), lambda mu, sigma: stats.norm(mu, sigma), LOCATED),
    "paretovariate": Case(
        repeated(random.paretovariate), lambda alpha: stats.pareto(alpha), {"alpha": Range(0.1, 1e6, "log")}
    ),
    "randbytes": Case(lambda rng, count: np.frombuffer(random.randbytes(count), np.uint8), stats.randint(0, 256), {}),
    "randint": Case(repeated(lambda n: random.randint(1, n)), lambda n: stats.randint(1, n + 1), SIZE),
    "random": Case(repeated(random.random), stats.uniform(), {}),
    "randrange": Case(repeated(lambda n: random.randrange(0, 3 * n, 3) // 3), lambda n: stats.randint(0, n), SIZE),
    "sample": Case(repeated(lambda n: random.sample(range(n), 2)[-1]), lambda n: stats.randint(0, n), SIZE),
    "shuffle": Case(repeated(shuffled), lambda n: uniform_orders(n), {"n": [4]}),
    "triangular": Case(
        repeated(lambda low, width, mode: random.triangular(low, low + width, low + mode * width)),
        triangular,
        {"low": PLACE, "width": LOCATED["sigma"], "mode": Range(0, 1)},
    ),
    "uniform": Case(
        repeated(lambda mu, sigma: random.uniform(mu, mu + sigma)), lambda mu, sigma: stats.uniform(mu, sigma), LOCATED
    ),
    "vonmisesvariate": Case(
        repeated(random.vonmisesvariate),
        lambda mu, kappa: stats.vonmises(kappa, mu),
        {"mu": Range(0, 6), "kappa": Range(1e-9, 1e6, "log")},
    ),
    "weibullvariate": Case(
        repeated(random.weibullvariate),
        lambda alpha, beta: stats.weibull_min(beta, 0, alpha),
        {"alpha": SCALE, "beta": Range(0.01, 1e6, "log")},
    ),
}
# New in Python 3.12.
if hasattr(random, "binomialvariate"):
    CASES["binomialvariate"] = Case(
        repeated(random.binomialvariate),
        lambda n, p: stats.binom(n, p),
        {"n": whole(1, 1e9), "p": Range(1e-6, 1 - 1e-6, "logit")},
    )


@cases(CASES)
def test_sampler(case):
    assert searched(case)


def test_no_sampler_is_left_out():
    assert set(random.__all__) - CASES.keys() == {"Random", "SystemRandom", "getstate", "seed", "setstate"}
