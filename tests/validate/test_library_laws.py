"""Laws of PyTorch, NumPyro and TensorFlow Probability, by stand-ins that have their quirks.

benchmarks/library_laws.py tries the libraries themselves.
"""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

from esseen import Study, UsageError, checks

QUICKLY = {"tolerance": 0.03, "strict": True}


def sampler(draw):
    return Study.batched(draw, block=1024)


def of(law):
    return sampler(lambda rng, count: law.rvs(size=count, random_state=rng))


def base_class(module):
    return type("Distribution", (), {"__module__": module, "batch_shape": (), "event_shape": (), "arg_constraints": {}})


def constraint(is_discrete=False, **bounds):
    return SimpleNamespace(is_discrete=is_discrete, **bounds)


class Tensor(np.ndarray):
    def detach(self):
        return self

    double = detach

    def numpy(self):
        return np.asarray(self)


def tensor(values, dtype=None):
    return np.asarray(values, dtype).view(Tensor)


@pytest.fixture(autouse=True)
def libraries(monkeypatch):
    torch = SimpleNamespace(Tensor=Tensor, tensor=tensor, as_tensor=tensor, float32=np.dtype("f4"), float64=float)
    jax = SimpleNamespace(config=SimpleNamespace(jax_enable_x64=False), random=SimpleNamespace(key=int))
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setitem(sys.modules, "jax", jax)


Torch = base_class("torch.distributions.distribution")


class Uniform(Torch):
    """It refuses a point outside the support of any entry of its batch. Unchecked, its formulas go on beyond it."""

    _validate_args = True

    def __init__(self, low, high):
        self.low, self.high = tensor(low, np.float32), tensor(high, np.float32)
        self.support = constraint(lower_bound=self.low, upper_bound=self.high)

    def cdf(self, x):
        if self._validate_args and not ((self.low <= x) & (x <= self.high)).all():
            raise ValueError("Expected value argument to be within the support")
        return tensor((x - self.low) / (self.high - self.low))

    def log_prob(self, x):
        return tensor(0 * x - np.log(self.high - self.low))


class MixtureSameFamily(Torch):
    support = constraint()
    mixture_distribution = SimpleNamespace(probs=tensor([0.5, 0.5]))

    def __init__(self, components):
        self._component_distribution = components

    @property
    def component_distribution(self):
        return self._component_distribution

    def cdf(self, x):
        return tensor(self.component_distribution.cdf(x[:, None]).mean(axis=1))

    def log_prob(self, x):
        return tensor(np.log(np.exp(self.component_distribution.log_prob(x[:, None])).mean(axis=1)))


class TransformedDistribution(Torch):
    support = constraint()

    def __init__(self, base, transform, law):
        transform.bijective = True
        self.base_dist, self.transforms = base, [transform]
        self.cdf, self.log_prob = lambda x: tensor(law.cdf(x)), lambda x: tensor(law.logpdf(x))


class Gumbel(TransformedDistribution):
    """The uniform law beneath it stops short of 0 and 1, here by more than in PyTorch."""

    support = constraint()

    def __init__(self):
        super().__init__(Uniform(0.001, 0.999), lambda u: -np.log(-np.log(u)), stats.gumbel_r())


def test_a_transformed_law_has_the_support_that_its_class_states_or_else_that_of_its_base():
    assert checks.distribution(of(stats.gumbel_r()), Gumbel(), **QUICKLY)
    doubled = TransformedDistribution(Uniform(0, 1), lambda u: 2 * u, stats.uniform(0, 2))
    assert checks.distribution(of(stats.uniform(0, 2)), doubled, **QUICKLY)
    assert "support" in checks.distribution(of(stats.uniform(0, 2.01)), doubled, tolerance=0.03).claim


def test_a_mixture_has_the_support_of_all_its_components():
    def draws(top):
        return sampler(lambda rng, n: np.where(rng.random(n) < 0.5, rng.random(n), rng.uniform(0.5, top, n)))

    components = Uniform([0, 0.5], [1, 3])
    assert checks.distribution(draws(3), MixtureSameFamily(components), **QUICKLY)
    assert "support" in checks.distribution(draws(3.05), MixtureSameFamily(components), tolerance=0.03).claim
    assert components._validate_args


NumPyro = base_class("numpyro.distributions.distribution")


class Beta(NumPyro):
    support = constraint(lower_bound=0.0, upper_bound=1.0)

    def cdf(self, x):
        return np.float32(special.betainc(0.1, 0.1, np.float32(x).astype(float)))

    def log_prob(self, x):
        return np.float32(stats.beta(0.1, 0.1).logpdf(np.float32(x).astype(float)))


class CategoricalProbs(NumPyro):
    support = constraint(is_discrete=True, lower_bound=0, upper_bound=2)

    def cdf(self, x):
        raise NotImplementedError

    def log_prob(self, index):
        return np.log(np.float32([0.25, 0.25, 0.5]))[index]


class MultivariateNormal(NumPyro):
    event_shape = (2,)

    def sample(self, key, shape):
        return np.random.default_rng(key).normal(size=(*shape, 2))

    __call__ = sample


def test_a_law_that_rounds_its_argument_is_read_at_its_own_precision():
    for law in (Beta(), Beta().cdf):
        finding = checks.distribution(of(stats.beta(0.1, 0.1)), law, **QUICKLY)
        assert finding
        assert "rounding to float32" in finding.claim
    assert checks.distribution(of(stats.beta(0.1, 0.13)), Beta()).verdict == "fail"


def test_a_categorical_law_gets_whole_numbers():
    law = CategoricalProbs()
    assert checks.distribution(sampler(lambda rng, n: rng.integers(4, size=n).clip(max=2)), law, **QUICKLY)
    assert checks.distribution(sampler(lambda rng, n: rng.integers(3, size=n)), law).verdict == "fail"


def test_a_law_of_vectors_is_compared_with_its_own_sampler():
    law = MultivariateNormal()
    assert checks.distribution(of(stats.multivariate_normal([0, 0])), law, tolerance=0.05, strict=True)
    assert checks.distribution(of(stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])), law).verdict == "fail"
    with pytest.raises(UsageError, match="Give it as the whole law"):
        checks.distribution(of(stats.multivariate_normal([0, 0])), [law, law])


class Probability(base_class("tensorflow_probability.python.distributions.distribution")):
    dtype = np.float32

    def __init__(self, **parameters):
        self.parameters = parameters


class DiscreteDistributionMixin:
    pass


class Poisson(DiscreteDistributionMixin, Probability):
    """Its CDF and its mass are smooth between the whole numbers, and it states no support."""

    def cdf(self, x):
        return np.float32(special.gammaincc(1.0 + x.astype(float), 3))

    def log_prob(self, x):
        return np.float32(x * np.log(3) - 3 - special.gammaln(1.0 + x))


class Halved(Probability):
    def cdf(self, x):
        return self.parameters["distribution"].cdf(2 * x)

    def sample(self, count, seed):
        return np.random.default_rng(seed).poisson(3, count) / 2


def test_a_discrete_law_is_read_at_whole_numbers_only():
    assert checks.distribution(of(stats.poisson(3)), Poisson(), **QUICKLY)
    assert checks.distribution(of(stats.poisson(3.3)), Poisson()).verdict == "fail"


def test_a_law_with_atoms_elsewhere_is_compared_with_its_own_sampler():
    law = Halved(distribution=Poisson())
    assert checks.distribution(sampler(lambda rng, n: rng.poisson(3, n) / 2), law, **QUICKLY)
    assert checks.distribution(sampler(lambda rng, n: rng.poisson(3.3, n) / 2), law).verdict == "fail"
