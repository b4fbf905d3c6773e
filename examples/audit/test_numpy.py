"""Every sampler of NumPy's Generator, over wide ranges of its parameters."""

import numpy as np
from audit import CHANCE, PLACE, SCALE, SHAPE, Case, cases, searched, triangular, uniform_orders, weights, whole
from scipy import stats

from esseen import Range


def shuffled(rng, count, n):
    rows = np.tile(np.arange(n), (count, 1))
    for row in rows:
        rng.shuffle(row)
    return rows


def last_share(rng, count, a, c):
    return rng.dirichlet([a, a, c], count)[:, 2]


def covariance(rng, n):
    root = rng.normal(size=(n, n))
    return root @ root.T + 1e-6 * np.eye(n)


def whitened_normals(rng, count, cov, method):
    draws = rng.multivariate_normal(np.ones(len(cov)), cov, count, method=method) - 1
    return np.einsum("ij,ji->i", draws, np.linalg.solve(cov, draws.T))


ABOVE_A_TENTH = Range(0.11, 1e6, "log")
LOCATED = {"loc": PLACE, "scale": Range(1e-3, 1e6, "log")}
COUNTS = {"good": whole(1, 1e6), "bad": whole(1, 1e6), "n": lambda rng, good, bad: int((good + bad) ** rng.random())}

CASES = {
    "beta": Case(
        lambda rng, count, a, b: rng.beta(a, b, count), lambda a, b: stats.beta(a, b), {"a": SHAPE, "b": SHAPE}
    ),
    "binomial": Case(
        lambda rng, count, n, p: rng.binomial(n, p, count),
        lambda n, p: stats.binom(n, p),
        {"n": whole(1, 1e12), "p": CHANCE},
    ),
    "binomial, many trials": Case(
        lambda rng, count, n, mean: rng.binomial(n, mean / n, count),
        lambda n, mean: stats.binom(n, mean / n),
        {"n": whole(1e13, 5e15), "mean": Range(30, 1e4, "log")},
        known="wrong from about 3e14 trials, where the mean is small",
    ),
    "bytes": Case(
        lambda rng, count, length: np.frombuffer(rng.bytes(count * length), np.uint8)[length - 1 :: length],
        stats.randint(0, 256),
        {"length": whole(1, 9)},
    ),
    "chisquare": Case(lambda rng, count, df: rng.chisquare(df, count), lambda df: stats.chi2(df), {"df": SHAPE}),
    "choice": Case(
        lambda rng, count, p: rng.choice(len(p), count, p=p),
        lambda p: dict(enumerate(p)),
        {"length": whole(2, 100), "p": weights},
    ),
    "dirichlet": Case(
        lambda rng, count, a, b, c: rng.dirichlet([a, b, c], count)[:, 0],
        lambda a, b, c: stats.beta(a, b + c),
        {"a": SHAPE, "b": SHAPE, "c": SHAPE},
    ),
    "dirichlet's last": Case(last_share, lambda a, c: stats.beta(c, 2 * a), {"a": ABOVE_A_TENTH, "c": SHAPE}),
    "dirichlet's last, tiny": Case(
        last_share,
        lambda a, c: stats.beta(c, 2 * a),
        {"a": Range(1e-3, 0.1, "log"), "c": Range(1e-3, 0.1, "log")},
        known="too many zeros where every weight is below 0.1",
    ),
    "exponential": Case(
        lambda rng, count, scale: rng.exponential(scale, count), lambda scale: stats.expon(0, scale), {"scale": SCALE}
    ),
    "f": Case(
        lambda rng, count, m, n: rng.f(m, n, count),
        lambda m, n: stats.f(m, n),
        {"m": ABOVE_A_TENTH, "n": ABOVE_A_TENTH},
    ),
    "gamma": Case(
        lambda rng, count, a, scale: rng.gamma(a, scale, count),
        lambda a, scale: stats.gamma(a, 0, scale),
        {"a": SHAPE, "scale": SCALE},
    ),
    "geometric": Case(lambda rng, count, p: rng.geometric(p, count), lambda p: stats.geom(p), {"p": CHANCE}),
    "gumbel": Case(
        lambda rng, count, loc, scale: rng.gumbel(loc, scale, count),
        lambda loc, scale: stats.gumbel_r(loc, scale),
        LOCATED,
    ),
    "hypergeometric": Case(
        lambda rng, count, good, bad, n: rng.hypergeometric(good, bad, n, count),
        lambda good, bad, n: stats.hypergeom(good + bad, good, n),
        COUNTS,
    ),
    "integers": Case(
        lambda rng, count, n: rng.integers(n, size=count), lambda n: stats.randint(0, n), {"n": whole(2, 1e15)}
    ),
    "laplace": Case(
        lambda rng, count, loc, scale: rng.laplace(loc, scale, count),
        lambda loc, scale: stats.laplace(loc, scale),
        LOCATED,
    ),
    "logistic": Case(
        lambda rng, count, loc, scale: rng.logistic(loc, scale, count),
        lambda loc, scale: stats.logistic(loc, scale),
        LOCATED,
    ),
    "lognormal": Case(
        lambda rng, count, mean, sigma: rng.lognormal(mean, sigma, count),
        lambda mean, sigma: stats.lognorm(sigma, 0, np.exp(mean)),
        {"mean": Range(-50, 50), "sigma": Range(1e-6, 50, "log")},
    ),
    "logseries": Case(
        lambda rng, count, p: rng.logseries(p, count), lambda p: stats.logser(p), {"p": Range(1e-6, 0.9999, "logit")}
    ),
    "multinomial": Case(
        lambda rng, count, n, p: rng.multinomial(n, p, count)[:, -1],
        lambda n, p: stats.binom(n, p[-1]),
        {"n": whole(1, 1e9), "length": whole(2, 8), "p": weights},
    ),
    "multivariate_hypergeometric": Case(
        lambda rng, count, good, bad, n: rng.multivariate_hypergeometric([bad, 3, good], n, count)[:, 2],
        lambda good, bad, n: stats.hypergeom(good + bad + 3, good, n),
        COUNTS,
    ),
    "multivariate_normal": Case(
        whitened_normals,
        lambda n: stats.chi2(n),
        {"n": whole(1, 6), "cov": covariance, "method": ["svd", "eigh", "cholesky"]},
    ),
    "negative_binomial": Case(
        lambda rng, count, n, p: rng.negative_binomial(n, p, count),
        lambda n, p: stats.nbinom(n, p),
        {"n": Range(1e-3, 1e4, "log"), "p": Range(1e-4, 0.9999, "logit")},
    ),
    "noncentral_chisquare": Case(
        lambda rng, count, df, shift: rng.noncentral_chisquare(df, shift, count),
        lambda df, shift: stats.ncx2(df, shift),
        {"df": Range(1e-2, 1e4, "log"), "shift": Range(1e-6, 1e4, "log")},
    ),
    "noncentral_f": Case(
        lambda rng, count, m, n, shift: rng.noncentral_f(m, n, shift, count),
        lambda m, n, shift: stats.ncf(m, n, shift),
        {"m": Range(0.1, 1e3, "log"), "n": Range(0.1, 1e3, "log"), "shift": Range(1e-3, 1e3, "log")},
    ),
    "normal": Case(
        lambda rng, count, loc, scale: rng.normal(loc, scale, count), lambda loc, scale: stats.norm(loc, scale), LOCATED
    ),
    "pareto": Case(lambda rng, count, a: rng.pareto(a, count), lambda a: stats.lomax(a), {"a": ABOVE_A_TENTH}),
    "permutation": Case(
        lambda rng, count, n: [rng.permutation(n) for _ in range(count)],
        lambda n: uniform_orders(n),
        {"n": [4]},
    ),
    "permuted": Case(
        lambda rng, count, n: rng.permuted(np.tile(np.arange(n), (count, 1)), axis=1),
        lambda n: uniform_orders(n),
        {"n": [2, 3, 5]},
    ),
    "poisson": Case(
        lambda rng, count, mean: rng.poisson(mean, count),
        lambda mean: stats.poisson(mean),
        {"mean": Range(1e-6, 1e11, "log")},
    ),
    "poisson, huge": Case(
        lambda rng, count, mean: rng.poisson(mean, count),
        lambda mean: stats.poisson(mean),
        {"mean": Range(1e11, 5e15, "log")},
        known="wrong from a mean of about 1e14",
    ),
    "power": Case(lambda rng, count, a: rng.power(a, count), lambda a: stats.powerlaw(a), {"a": SHAPE}),
    "random": Case(lambda rng, count, dtype: rng.random(count, dtype), stats.uniform(), {"dtype": ["f8", "f4"]}),
    "rayleigh": Case(
        lambda rng, count, scale: rng.rayleigh(scale, count), lambda scale: stats.rayleigh(0, scale), {"scale": SCALE}
    ),
    "shuffle": Case(shuffled, lambda n: uniform_orders(n), {"n": [4]}),
    "standard_cauchy": Case(lambda rng, count: rng.standard_cauchy(count), stats.cauchy(), {}),
    "standard_exponential": Case(
        lambda rng, count, dtype, method: rng.standard_exponential(count, dtype, method),
        stats.expon(),
        {"dtype": ["f8", "f4"], "method": ["zig", "inv"]},
    ),
    "standard_gamma": Case(
        lambda rng, count, a, dtype: rng.standard_gamma(a, count, dtype),
        lambda a: stats.gamma(a),
        {"a": SHAPE, "dtype": ["f8", "f4"]},
    ),
    "standard_normal": Case(
        lambda rng, count, dtype: rng.standard_normal(count, dtype), stats.norm(), {"dtype": ["f8", "f4"]}
    ),
    "standard_t": Case(lambda rng, count, df: rng.standard_t(df, count), lambda df: stats.t(df), {"df": ABOVE_A_TENTH}),
    "standard_t, tiny": Case(
        lambda rng, count, df: rng.standard_t(df, count),
        lambda df: stats.t(df),
        {"df": Range(0.01, 0.1, "log")},
        known="infinite draws where its gamma underflows",
        expect="broken",
    ),
    "triangular": Case(
        lambda rng, count, low, width, mode: rng.triangular(low, low + mode * width, low + width, count),
        triangular,
        {"low": PLACE, "width": LOCATED["scale"], "mode": Range(0, 1)},
    ),
    "uniform": Case(
        lambda rng, count, loc, scale: rng.uniform(loc, loc + scale, count),
        lambda loc, scale: stats.uniform(loc, scale),
        LOCATED,
    ),
    "vonmises": Case(
        lambda rng, count, mu, kappa: rng.vonmises(mu, kappa, count),
        lambda mu, kappa: stats.vonmises(kappa, mu),
        {"mu": Range(-3, 3), "kappa": Range(1e-9, 1e9, "log")},
    ),
    "wald": Case(
        lambda rng, count, mean, scale: rng.wald(mean, scale, count),
        lambda mean, scale: stats.invgauss(mean / scale, 0, scale),
        {"mean": Range(1e-3, 1e6, "log"), "scale": Range(1e-3, 1e3, "log")},
    ),
    "weibull": Case(lambda rng, count, a: rng.weibull(a, count), lambda a: stats.weibull_min(a), {"a": ABOVE_A_TENTH}),
    "zipf": Case(lambda rng, count, a: rng.zipf(a, count), lambda a: stats.zipf(a), {"a": Range(3, 50, "log")}),
}


@cases(CASES)
def test_sampler(case):
    assert searched(case)


def test_no_sampler_is_left_out():
    methods = {name for name in dir(np.random.Generator) if not name.startswith("_")}
    assert methods - CASES.keys() == {"bit_generator", "spawn"}
