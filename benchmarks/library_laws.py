"""Laws of PyTorch, NumPyro and TensorFlow Probability, at esseen's default options but for the two joint ones.

Each is put against exact float64 draws from SciPy and against its own draws, which must pass, and against SciPy's draws
with a tenth of them spoiled, which must fail. It needs an environment of its own, with esseen and the library:

python benchmarks/library_laws.py torch|numpyro|tfp [NAME...]
"""

import collections
import math
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from esseen import Study, UsageError, checks

Draw = Callable[[np.random.Generator, int], Any]

WEIGHTS = [0.2, 0.3, 0.5]
COVARIANCE = [[1.0, 0.5], [0.5, 2.0]]
# A joint law takes a minute at the default tolerance.
JOINT_OPTIONS = {"tolerance": 0.02, "strict": True}


class TwoUniforms:
    """Half uniform on (0, 1), and half on (0.5, 3)."""

    def rvs(self, size: int, random_state: np.random.Generator) -> Any:
        uniform = random_state.random(size)
        return np.where(random_state.random(size) < 0.5, uniform, 0.5 + 2.5 * uniform)


EXACT = {
    "normal": stats.norm(1, 2),
    "lognormal": stats.lognorm(0.7, scale=math.exp(0.3)),
    "half normal": stats.halfnorm(scale=1.5),
    "cauchy": stats.cauchy(1, 2),
    "half cauchy": stats.halfcauchy(scale=2),
    "laplace": stats.laplace(1, 2),
    "student": stats.t(3, 1, 2),
    "gumbel": stats.gumbel_r(1, 2),
    "uniform": stats.uniform(0.1, 0.6),
    "exponential": stats.expon(scale=0.5),
    "gamma": stats.gamma(2.5, scale=0.5),
    "small gamma": stats.gamma(0.05),
    "inverse gamma": stats.invgamma(3, scale=2),
    "chi2": stats.chi2(3),
    "beta": stats.beta(2, 5),
    "beta with poles": stats.beta(0.1, 0.1),
    "weibull": stats.weibull_min(1.5, scale=2),
    "pareto": stats.pareto(3, scale=1.5),
    "von mises": stats.vonmises(2, loc=1),
    "mixture": TwoUniforms(),
    "poisson": stats.poisson(3.5),
    "binomial": stats.binom(10, 0.3),
    "bernoulli": stats.bernoulli(0.3),
    "geometric": stats.geom(0.3, loc=-1),
    "negative binomial": stats.nbinom(4, 0.7),
    "categorical": stats.rv_discrete(values=([0, 1, 2], WEIGHTS)),
    "dirichlet": stats.dirichlet([2, 3, 5]),
    "multivariate normal": stats.multivariate_normal([0, 1], COVARIANCE),
}


def alike_in_all(d: Any, array: Callable[[Any], Any]) -> dict[str, Any]:
    """The laws that the three libraries spell the same way."""
    halves = d.Categorical(probs=array([0.5, 0.5]))
    return {
        "normal": d.Normal(1.0, 2.0),
        "lognormal": d.LogNormal(0.3, 0.7),
        "half normal": d.HalfNormal(1.5),
        "cauchy": d.Cauchy(1.0, 2.0),
        "laplace": d.Laplace(1.0, 2.0),
        "student": d.StudentT(3.0, 1.0, 2.0),
        "gumbel": d.Gumbel(1.0, 2.0),
        "uniform": d.Uniform(0.1, 0.7),
        "exponential": d.Exponential(2.0),
        "gamma": d.Gamma(2.5, 2.0),
        "small gamma": d.Gamma(0.05, 1.0),
        "inverse gamma": d.InverseGamma(3.0, 2.0),
        "chi2": d.Chi2(3.0),
        "beta": d.Beta(2.0, 5.0),
        "beta with poles": d.Beta(0.1, 0.1),
        "von mises": d.VonMises(1.0, 2.0),
        "mixture": mixture(d, halves, array),
        "poisson": d.Poisson(3.5),
        "bernoulli": d.Bernoulli(probs=0.3),
        "geometric": d.Geometric(probs=0.3),
        "categorical": d.Categorical(probs=array(WEIGHTS)),
        "dirichlet": d.Dirichlet(array([2.0, 3.0, 5.0])),
    }


def mixture(d: Any, weights: Any, array: Callable[[Any], Any]) -> Any:
    if hasattr(d, "MixtureGeneral"):
        return d.MixtureGeneral(weights, [d.Uniform(0.0, 1.0), d.Uniform(0.5, 3.0)], support=d.constraints.real)
    return d.MixtureSameFamily(weights, d.Uniform(array([0.0, 0.5]), array([1.0, 3.0])))


def of_torch() -> tuple[dict[str, Any], Callable[[Any], Draw]]:
    import torch

    d = torch.distributions
    laws = alike_in_all(d, torch.tensor) | {
        "half cauchy": d.HalfCauchy(2.0),
        "weibull": d.Weibull(2.0, 1.5),
        "pareto": d.Pareto(1.5, 3.0),
        "binomial": d.Binomial(10, 0.3),
        "negative binomial": d.NegativeBinomial(4, 0.3),
        "multivariate normal": d.MultivariateNormal(torch.tensor([0.0, 1.0]), torch.tensor(COVARIANCE)),
    }
    return laws, lambda law: lambda rng, count: law.sample((count,))


def of_numpyro() -> tuple[dict[str, Any], Callable[[Any], Draw]]:
    import jax
    import numpyro.distributions as d

    array = jax.numpy.array
    laws = alike_in_all(d, array) | {
        "half cauchy": d.HalfCauchy(2.0),
        "weibull": d.Weibull(2.0, 1.5),
        "pareto": d.Pareto(1.5, 3.0),
        "binomial": d.Binomial(10, 0.3),
        "negative binomial": d.NegativeBinomialProbs(4.0, 0.3),
        "multivariate normal": d.MultivariateNormal(array([0.0, 1.0]), array(COVARIANCE)),
    }
    return laws, lambda law: lambda rng, count: law.sample(jax.random.key(rng.integers(2**32)), (count,))


def of_tfp() -> tuple[dict[str, Any], Callable[[Any], Draw]]:
    import tensorflow_probability as tfp

    d = tfp.distributions
    laws = alike_in_all(d, np.float32) | {
        "half cauchy": d.HalfCauchy(0.0, 2.0),
        "weibull": d.Weibull(1.5, 2.0),
        "pareto": d.Pareto(3.0, 1.5),
        "binomial": d.Binomial(10.0, probs=0.3),
        "negative binomial": d.NegativeBinomial(4.0, probs=0.3),
        "multivariate normal": d.MultivariateNormalTriL([0.0, 1.0], np.float32(np.linalg.cholesky(COVARIANCE))),
    }
    return laws, lambda law: lambda rng, count: law.sample(count, seed=rng.integers(2**31, size=2, dtype=np.int32))


def exact_draws(name: str, spoiled_share: float = 0.0) -> Draw:
    """A spoiled draw is the larger of two."""

    def draw(rng: np.random.Generator, count: int) -> Any:
        draws = EXACT[name].rvs(size=count, random_state=rng)
        spoiled = rng.random(count) < spoiled_share
        if spoiled.any():
            draws[spoiled] = np.maximum(draws, EXACT[name].rvs(size=count, random_state=rng))[spoiled]
        return draws

    return draw


def judged(draw: Draw, law: Any) -> tuple[str, str]:
    options = JOINT_OPTIONS if tuple(law.event_shape) else {}
    try:
        finding = checks.distribution(Study.batched(draw, block=2**15), law, **options)
    except UsageError as error:
        return "refused", str(error)
    return finding.verdict, finding.sentence


def main() -> None:
    laws, own_draws = {"torch": of_torch, "numpyro": of_numpyro, "tfp": of_tfp}[sys.argv[1]]()
    names = sys.argv[2:] or list(EXACT)
    as_expected: collections.Counter[str] = collections.Counter()
    for name in names:
        started = time.perf_counter()
        trials = [
            ("exact draws pass", exact_draws(name), "pass"),
            ("own draws pass", own_draws(laws[name]), "pass"),
            ("spoiled draws fail", exact_draws(name, 0.1), "fail"),
        ]
        surprises = ""
        for title, draw, expected in trials:
            verdict, sentence = judged(draw, laws[name])
            as_expected[title] += verdict == expected
            if verdict != expected:
                surprises += f"\n    Expected that {title}. {sentence}"
        print(f"{name:22}{time.perf_counter() - started:6.1f} s{surprises}", flush=True)
    print(f"Of {len(names)} laws:", ", ".join(f"{title} for {count}" for title, count in as_expected.items()))


if __name__ == "__main__":
    main()
