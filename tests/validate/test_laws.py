"""`distribution` takes laws as people have them, sees tails and supports, and passes right samplers."""

import itertools
import math
import re

import numpy as np
import pytest
from scipy import special, stats

from esseen import Study, UsageError, checks
from esseen.checks._distances import gaps_between
from esseen.checks.laws.densities import integrated
from esseen.checks.laws.grid import angle, grid_of
from esseen.checks.laws.one_sample import _largest_excess
from esseen.checks.laws.reading import read_law
from esseen.checks.laws.strictness import Strictness
from esseen.checks.laws.two_samples import TwoSamples
from esseen.stats.cells import CellEvidence
from esseen.stats.precision import DOUBLE

QUICKLY = {"tolerance": 0.02, "strict": True}


def sampler(draw, **options):
    return Study.batched(draw, block=2048, **options)


def of(law, **options):
    return sampler(lambda rng, count: law.rvs(size=count, random_state=rng), **options)


class Constraint:
    """As those of torch.distributions and NumPyro."""

    def __init__(self, is_discrete=False, **bounds):
        vars(self).update(bounds, is_discrete=is_discrete, check=None)


class WithLogProb:
    def __init__(self, log_prob, **support):
        self.log_prob, self.support = lambda x: np.float32(log_prob(x)), Constraint(**support)

    def cdf(self, x):
        raise NotImplementedError


def two_modes(rng, count):
    return np.where(rng.random(count) < 0.9, rng.normal(size=count), rng.normal(1000, 0.01, count))


def two_modes_logpdf(x):
    return np.logaddexp(math.log(0.9) + stats.norm.logpdf(x), math.log(0.1) + stats.norm.logpdf(x, 1000, 0.01))


FORMS = {
    "a family without shapes": (stats.norm(), {"law": stats.norm}),
    "new scipy": (stats.norm(1, 2), {"law": stats.Normal(mu=1, sigma=2)}),
    "a CDF right on its support only": (stats.beta(2, 1), {"law": lambda x: x**2}),
    "a CDF that goes negative": (stats.expon(), {"law": lambda x: 1 - np.exp(-x)}),
    "a CDF that raises": (stats.beta(0.5, 1), {"law": np.vectorize(math.sqrt)}),
    "a steep CDF that is NaN outside": (stats.beta(0.1, 1), {"law": lambda x: x**0.1}),
    "a pole at a shifted end": (stats.beta(0.1, 0.1, -0.1, 0.1), {"law": stats.beta(0.1, 0.1, -0.1, 0.1)}),
    "poles and no support": (stats.beta(0.2, 0.2), {"logpdf": stats.beta(0.2, 0.2).logpdf}),
    "a CDF in float32": (stats.norm(), {"law": lambda x: special.ndtr(x).astype(np.float32)}),
    "a CDF with atoms": (stats.poisson(3, -3), {"law": stats.poisson(3, -3).cdf}),
    "no CDF of its own": (stats.zipf(2), {"law": stats.zipf(2)}),
    "many outcomes": (stats.randint(0, 2**40), {"law": stats.randint(0, 2**40)}),
    "log_prob": (stats.gamma(3), {"law": WithLogProb(stats.gamma(3).logpdf, lower_bound=0)}),
    "discrete log_prob": (stats.poisson(7), {"law": WithLogProb(stats.poisson(7).logpmf, is_discrete=True)}),
    "logpdf": (stats.t(2), {"logpdf": lambda x: -1.5 * np.log1p(x * x / 2)}),
    "logpdf that is NaN outside": (stats.gamma(2), {"logpdf": lambda x: np.log(x) - x}),
    "singular logpdf": (stats.beta(0.3, 0.2), {"logpdf": stats.beta(0.3, 0.2).logpdf, "support": (0, 1)}),
    "narrow logpdf": (stats.norm(1e6, 1e-3), {"logpdf": lambda x: -(((x - 1e6) / 1e-3) ** 2) / 2}),
    "a mapping": (stats.binom(2, 0.5), {"law": {2: 0.25, 0: 0.25, 1: 0.5}}),
    "listed values": (stats.binom(2, 0.5), {"law": stats.rv_discrete(values=([0, 1, 2], [0.25, 0.5, 0.25]))}),
}


@pytest.mark.parametrize(("source", "stated"), FORMS.values(), ids=FORMS)
def test_each_form_of_law_passes_its_sampler_and_refutes_a_spoiled_one(source, stated):
    def spoiled(rng, count):
        pair = source.rvs(size=(2, count), random_state=rng)
        return np.where(rng.random(count) < 0.15, pair.max(axis=0), pair[0])

    assert checks.distribution(of(source), **stated, **QUICKLY)
    assert checks.distribution(sampler(spoiled), **stated, expect="fail")


@pytest.mark.parametrize(
    ("law", "logpdf", "support"),
    [
        (stats.cauchy(), lambda x: -np.log1p(x * x), (-math.inf, math.inf)),
        (stats.pareto(0.1), lambda x: -1.1 * np.log(x), (1, math.inf)),
        (stats.gamma(0.01), lambda x: -0.99 * np.log(x) - x, (0, math.inf)),
        (stats.beta(5, 0.2), stats.beta(5, 0.2).logpdf, (0, 1)),
        (stats.uniform(0.3, 1.1), stats.uniform(0.3, 1.1).logpdf, (-math.inf, math.inf)),
        (stats.laplace(7, 1e-4), lambda x: 5000 - np.abs(x - 7) * 1e4, (-math.inf, math.inf)),
    ],
)
def test_the_integral_of_a_density_is_within_its_stated_error(law, logpdf, support):
    found, points = integrated(logpdf, support, [0.5], 1e-8), law.ppf(np.linspace(0.002, 0.998, 999))
    assert np.abs(found.cdf(points) - law.cdf(points)).max() <= found.error < 1e-4


def test_a_narrow_and_distant_mode_is_found_in_the_density():
    assert checks.distribution(sampler(two_modes), logpdf=two_modes_logpdf, **QUICKLY)
    assert checks.distribution(
        sampler(lambda rng, n: two_modes(rng, n) + 0.005), logpdf=two_modes_logpdf, expect="fail"
    )


@pytest.mark.parametrize("shift", [0.5, 0.1, -2.9])
def test_a_discrete_law_may_be_shifted_by_a_fraction(shift):
    assert checks.distribution(sampler(lambda rng, n: rng.poisson(3, n) + shift), stats.poisson(3, shift), **QUICKLY)


def test_a_draw_where_the_density_is_zero_is_impossible():
    study = sampler(lambda rng, n: np.where(rng.random(n) < 0.002, 1.5, rng.random(n) + 2 * rng.integers(2, size=n)))
    finding = checks.distribution(study, logpdf=lambda x: np.log(np.abs(np.abs(x - 1.5) - 1) < 0.5), tolerance=0.02)
    assert "support" in finding.headline


def test_a_cdf_is_evaluated_on_a_grid():
    points = []
    finding = checks.distribution(of(stats.norm()), lambda x: points.append(len(x)) or special.ndtr(x))
    assert finding
    assert sum(points) < finding.replicates / 50


@pytest.mark.parametrize(
    "law", [stats.norm(), stats.gamma(scale=3, a=2), stats.beta(0.1, 2, -1, 4), stats.truncnorm(b=2, a=-1), stats.t(3)]
)
def test_a_scipy_cdf_at_one_point_has_the_bits_of_its_public_method(law):
    cdf = read_law(law, 0.5, None).cdf
    for x in [*law.ppf(np.linspace(0, 1, 21)), -1e9, 1e9]:
        assert cdf(np.array([x]))[0] == law.cdf(x)


def test_a_scipy_law_that_has_its_own_cdf_method_is_read_by_that():
    class Logistic(type(stats.norm)):
        def cdf(self, x):
            return special.expit(x)

    assert checks.distribution(of(stats.logistic()), Logistic(name="logistic")(), tolerance=0.02)
    assert read_law(Logistic(name="logistic")(), 0.5, None).cdf(np.ones(1))[0] == special.expit(1)


@pytest.mark.parametrize("law", [stats.norm(3, 1e-9), stats.pareto(0.1), stats.gamma(0.001), stats.geom(1e-7)])
def test_every_cell_is_narrow_or_holds_one_value(law):
    grid = grid_of(read_law(law, 1.0, None), DOUBLE, 1.0, 1e-3)
    assert (grid.single | (np.diff(angle(law.cdf(grid.cuts))) <= 1e-3)).all()
    assert len(grid.cuts) < 4000


@pytest.mark.parametrize("total", [50, 10**4, 10**6])
def test_the_pruned_upper_limit_is_the_exact_one(total):
    references = np.square(np.sin(np.linspace(0, np.pi / 2, 300)))
    counts = np.r_[0, np.random.default_rng(0).multinomial(total, np.diff(references)).cumsum()]
    limits = [stats.binomtest(k, total, alternative="less").proportion_ci(1 - 1e-6).high for k in counts]
    exact = (angle(limits) - angle(references)).max()
    assert _largest_excess(counts.astype(float), total, angle(references), 1e-6) == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize("probabilities", [(0.2, 0.3, 0.5), (0.25, 0.2, 0.55), (0.15, 0.4, 0.45)])
def test_the_evidence_has_a_mean_of_at_most_one_under_every_allowed_law(probabilities):
    evidence = CellEvidence(np.array([0, 0.15, 0.45, 1]), np.array([0, 0.25, 0.55, 1]))
    counts = [(a, b, 30 - a - b) for a in range(31) for b in range(31 - a)]
    values = np.exp([evidence.ratios(np.cumsum([0.0, *each])).log_evidence() for each in counts])
    assert stats.multinomial(30, probabilities).pmf(counts) @ values <= 1 < values.max() / 1e6


@pytest.mark.parametrize("count", [300, 100_000])
@pytest.mark.parametrize("digits", [1, 12])
def test_the_bound_on_the_gap_between_samples_holds_and_is_close(count, digits):
    first, second = np.random.default_rng(0).normal([[0], [0.01]], size=(2, count)).round(digits)
    _, gaps, most = gaps_between(first, second)
    assert np.abs(gaps).max() - 1e-12 <= stats.ks_2samp(first, second).statistic <= most + 1e-12
    assert most - np.abs(gaps).max() < 1e-4


def test_a_stated_tolerance_is_kolmogorovs_and_the_support():
    cut = of(stats.truncnorm(-3, 3))
    assert checks.distribution(cut, stats.norm(), expect="fail")
    assert checks.distribution(cut, stats.norm(), tolerance=0.02)
    assert checks.distribution(cut, stats.norm(), strict=False)
    assert checks.distribution(cut, stats.norm(), tolerance=0.01, strict=True, expect="fail")
    finding = checks.distribution(normals := of(stats.norm()), stats.truncnorm(-3, 3), tolerance=0.02)
    assert finding.headline == "Refuted that every draw lies in the support of truncnorm(-3, 3)"
    number = int(re.search(r"number (\d+)", finding.sentence)[1])
    assert abs(normals.replay(number)) > 3


@pytest.mark.parametrize("wrong", [2.5, 11, -1])
def test_a_discrete_law_has_only_its_outcomes(wrong):
    study = sampler(lambda rng, n: np.where(rng.random(n) < 0.001, wrong, rng.binomial(10, 0.5, n)))
    assert "support" in checks.distribution(study, stats.binom(10, 0.5), tolerance=0.01).headline


def test_the_lowest_bit_of_a_wide_law_is_judged():
    finding = checks.distribution(sampler(lambda rng, n: 2 * rng.integers(2**39, size=n)), stats.randint(0, 2**40))
    assert "0 of 16,383 draws are odd" in finding.sentence


@pytest.mark.parametrize(
    ("draws", "words"),
    [
        (stats.norm(0.2), "shifted up"),
        (stats.norm(0, 0.8), "too narrow"),
        (stats.truncnorm(-9, 3), r"draws? (is|are) above (2\.9|3\.0)"),
    ],
)
def test_a_refutation_says_how_the_law_is_off(draws, words):
    finding = checks.distribution(of(draws), stats.norm())
    assert re.search(words, finding.sentence)
    assert finding.figure["ratio"][-1] > 1.2 if words == "shifted up" else finding.figure["ratio"][-1] < 0.5


def test_infinity_breaks_a_replicate_unless_the_law_reaches_that_far():
    study = sampler(lambda rng, n: np.where(rng.random(n) < 0.001, np.inf, rng.normal(size=n)).astype(np.float32))
    assert checks.distribution(study, stats.norm(), expect="broken")


def test_only_a_law_with_one_outcome_lets_a_subject_draw_nothing():
    constant = sampler(lambda rng, count: np.zeros(count))
    assert checks.distribution(constant, stats.poisson(0), **QUICKLY)
    assert checks.distribution(constant, {0: 1.0}, **QUICKLY)
    assert not checks.distribution(constant, stats.poisson(1e-9), **QUICKLY)


def test_failures_within_their_rate_may_come_from_one_tail():
    study = sampler(lambda rng, n: np.where((x := rng.normal(size=n)) > 3.3, np.nan, x), failure_rate=0.001)
    assert checks.distribution(study, stats.norm())
    assert checks.distribution(study, of(stats.norm()), tolerance=0.01, strict=True)


def test_sorted_finished_results_are_judged_whole():
    first, second = np.sort(np.random.default_rng(0).normal(size=(2, 200_000)))
    assert checks.distribution(Study.from_results(first), stats.norm(), **QUICKLY)
    assert checks.distribution(Study.from_results(first), Study.from_results(second), **QUICKLY)
    assert checks.distribution(Study.from_results(first), of(stats.norm()), **QUICKLY)
    assert checks.distribution(Study.from_results(first * 1.05), Study.from_results(second), expect="fail")


def test_outcomes_may_be_texts_and_tuples():
    words = ["".join(each) for each in itertools.permutations("abc")]
    shuffled = Study(lambda rng: "".join(rng.permutation(list("abc"))))
    assert checks.distribution(shuffled, dict.fromkeys(words, 1 / 6), tolerance=0.05, strict=True)
    assert re.search(r"is 'abc'", checks.distribution(shuffled, dict.fromkeys(words[1:], 1 / 5)).sentence)
    pairs = sampler(lambda rng, count: rng.choice(["a", "b"], (count, 2)))
    assert checks.distribution(pairs, dict.fromkeys(itertools.product("ab", repeat=2), 0.25), **QUICKLY)
    tenths = sampler(lambda rng, count: (rng.integers(1, 4, count) * 0.1).astype(np.float32))
    assert checks.distribution(tenths, dict.fromkeys([0.1, 0.2, 0.3], 1 / 3), **QUICKLY)


@pytest.mark.parametrize(
    "law",
    [
        stats.multivariate_normal([0, 1], [[1, 0.5], [0.5, 2]]),
        stats.wishart(4, np.eye(2)),
        stats.multinomial(5, [0.2, 0.3, 0.5]),
        stats.ortho_group(2),
    ],
    ids=lambda law: type(law).__name__,
)
def test_a_joint_law_passes_its_sampler_and_refutes_its_marginals_alone(law):
    def unlinked(rng, count):
        return rng.permuted(law.rvs(size=count, random_state=rng), axis=0)

    assert checks.distribution(of(law), law, tolerance=0.05, strict=True)
    assert checks.distribution(sampler(unlinked), law, expect="fail")
    assert checks.distribution(sampler(unlinked), law, tolerance=0.02, expect="fail")


def test_a_refutation_by_a_laws_own_sampler_says_that_either_may_be_at_fault():
    law = stats.dirichlet([2, 3, 5])
    other = of(stats.dirichlet([3, 3, 5]))
    refuted = checks.distribution(other, law)
    assert refuted.verdict == "fail"
    assert "either sampler may be at fault" in refuted.notes[0]
    assert checks.distribution(other, of(law)).notes == ()
    assert checks.distribution(of(law), law, tolerance=0.1).notes == ()


def test_a_dependence_with_no_correlation_is_seen():
    def signs(linked):
        def draw(rng, count):
            x = rng.normal(size=(count, 2))
            return x * rng.lognormal(0, 0.3, (count, 1 if linked else 2))

        return sampler(draw, name=str(linked))

    assert checks.distribution(signs(True), signs(False), expect="fail")


def test_studies_on_the_same_streams_are_compared_fairly():
    """Their replicates mirror each other, which doubles the variance of a difference."""
    for seed in range(20):
        first, second = (sampler(lambda rng, n, s=s: s * rng.normal(size=n), name="x", seed=seed) for s in (1, -1))
        assert checks.distribution(first, second, tolerance=0.1, strict=True, alpha=0.001)


def mirrored(seed):
    """Two studies of one law. At seed 0 they have the same streams, and each draw of one is minus that of the other."""
    first = sampler(lambda rng, count: rng.normal(size=count), name="x", seed=0)
    second = sampler(lambda rng, count: -rng.normal(size=count), name="x", seed=seed)
    return first, second


def test_the_margin_is_wider_for_studies_on_the_same_streams():
    def margin(seed):
        interval = checks.distribution(*mirrored(seed), replicates=16384).measures[0].interval
        return interval.upper - interval.estimate

    assert margin(0) > 1.4 * margin(1)


@pytest.mark.parametrize(("seed", "pairs"), [(0, 4096), (1, 8192)])
def test_no_pair_takes_both_its_draws_from_one_stream(seed, pairs):
    studies = mirrored(seed)
    samples = tuple(study.draw(8192) for study in studies)
    comparison = TwoSamples(*studies, Strictness.of(None, 0.1, None, {}, studies[0]), "the laws are the same")
    first, second = comparison._paired(samples[0].estimate, samples[1].estimate, samples)
    assert len(first) == len(second) == pairs
    assert not np.isin(first, -second).any()


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({}, "needs a law"),
        ({"law": stats.gamma}, "Call it with its parameters"),
        ({"law": stats.multivariate_normal}, "Call it with its parameters"),
        ({"law": stats.norm(), "support": (0, np.inf)}, "has its own"),
        ({"law": "norm"}, "not a str"),
        ({"law": {0: 0.5, 1: 0.4}}, "they sum to 0.9"),
        ({"law": {0: 1.5, 1: -0.5}}, "one is negative"),
        ({"law": {"a": 1.0}}, "the same form"),
        ({"law": {0: "half", 1: "half"}}, "probabilities for values"),
        ({"logpdf": lambda x: x * x / 2}, "does not integrate"),
        ({"logpdf": lambda x: -x}, "give support="),
        ({"logpdf": lambda x: 0 * x}, "does not integrate"),
        ({"logpdf": lambda x: -np.log1p(np.abs(x))}, "does not integrate"),
        ({"logpdf": lambda x: -np.log(np.abs(x)) - x * x}, "does not integrate"),
        ({"logpdf": lambda x: np.nan * x}, "does not integrate"),
        ({"logpdf": math.exp}, "takes an array"),
        ({"logpdf": np.negative, "support": (1, 0)}, "lowest, highest"),
        ({"law": WithLogProb(lambda k: stats.poisson(3).logpmf(k) - 0.1, is_discrete=True)}, "sum to 0.90"),
    ],
)
def test_bad_input_names_its_cause(stated, message):
    with pytest.raises(UsageError, match=message):
        checks.distribution(of(stats.norm()), **stated)
