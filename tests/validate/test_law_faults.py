"""A right sampler is never blamed for a wrong law, and a refutation shows what decided it."""

import re

import numpy as np
import pytest
from scipy import special, stats

from esseen import Study, UsageError, checks

QUICKLY = {"tolerance": 0.03, "strict": True}


def sampler(draw, **options):
    return Study.batched(draw, block=1024, **options)


def of(law, **options):
    return sampler(lambda rng, count: law.rvs(count, random_state=rng), **options)


class Normal:
    """The standard normal density, with any CDF."""

    logpdf = staticmethod(stats.norm.logpdf)

    def __init__(self, cdf):
        self.cdf = cdf


class Poisson:
    pmf = staticmethod(stats.poisson(3).pmf)

    def __init__(self, cdf):
        self.cdf = cdf


WRONG_CDFS = {
    "flat in the middle": (stats.norm(), Normal(lambda x: special.ndtr(np.where(np.abs(x) < 0.1, 0, x)))),
    "cut in a tail": (stats.norm(), Normal(lambda x: special.ndtr(x) * (x > -3))),
    "too wide": (stats.norm(), Normal(lambda x: special.ndtr(x / 1.1))),
    "off by one": (stats.poisson(3), Poisson(lambda k: stats.poisson(3).cdf(k - 1))),
}


def test_a_logpmf_that_cancels_does_not_shield_a_wrong_sampler():
    """SciPy's `logpmf` is off by several units here, while its `pmf` and its CDF are right."""
    law = stats.binom(812_157_152_970_505, 9.51019e-13)

    def with_a_gap(rng, count):
        draws = rng.poisson(law.mean(), count)
        return np.where((draws == 760) & (rng.random(count) < 0.1), 761, draws)

    finding = checks.distribution(sampler(with_a_gap), law)
    assert finding.verdict == "fail"
    assert checks.distribution(of(stats.poisson(law.mean())), law, **QUICKLY)


@pytest.mark.parametrize(("source", "law"), WRONG_CDFS.values(), ids=WRONG_CDFS)
def test_a_cdf_that_disagrees_with_its_density_refutes_only_what_both_refute(source, law):
    options = {"tolerance": 0.015, "strict": True}
    assert checks.distribution(of(source), law.cdf, **options).verdict == "fail"
    finding = checks.distribution(of(source), law, **options)
    assert finding.verdict == "inconclusive"
    assert "the law is at fault" in finding.sentence
    assert finding.replicates < 2**17
    assert checks.distribution(sampler(lambda rng, n: source.rvs(n, random_state=rng) + 4), law).verdict == "fail"


def test_a_stated_tolerance_blames_no_sampler_for_the_law_either():
    source, law = WRONG_CDFS["flat in the middle"]
    assert "the law is at fault" in checks.distribution(of(source), law, tolerance=0.01).sentence


def test_a_fault_elsewhere_than_the_laws_is_still_refuted():
    _, law = WRONG_CDFS["flat in the middle"]
    assert checks.distribution(of(stats.truncnorm(-9, 2.5)), law).verdict == "fail"


def test_the_finding_says_where_the_law_disagrees_with_itself():
    source, law = WRONG_CDFS["flat in the middle"]
    pattern = r"from (\S+) to (\S+) its CDF rises by (\S+), but its density gives (\S+)\."
    low, high, rise, mass = map(
        float, re.search(pattern, checks.distribution(of(source), law, **QUICKLY).sentence).groups()
    )
    assert (low, high, rise) == pytest.approx((-0.1, 0.1, 0), abs=1e-3)
    assert mass == pytest.approx(source.cdf(high) - source.cdf(low), rel=1e-3)


@pytest.mark.parametrize(
    "law",
    [stats.beta(0.1, 0.1), stats.dgamma(0.3, 1), stats.rv_histogram(([1, 0, 5], [0, 1, 2, 3]))(), stats.poisson(1e9)],
    ids=["poles", "an inner pole", "steps and a gap", "many outcomes"],
)
def test_a_right_law_that_is_hard_to_integrate_still_refutes(law):
    def spoiled(rng, count):
        pair = law.rvs((2, count), random_state=rng)
        return np.where(rng.random(count) < 0.1, pair.max(axis=0), pair[0])

    assert checks.distribution(sampler(spoiled), law).verdict == "fail"


def test_a_right_sampler_is_not_refuted_by_scipys_generalised_normal():
    study = sampler(lambda rng, n: rng.gamma(1 + 1 / 500, size=n) ** (1 / 500) * rng.uniform(-1, 1, n))
    assert checks.distribution(study, stats.gennorm(500), tolerance=0.01, strict=True).verdict != "fail"


def test_an_outcome_without_mass_is_impossible_only_if_the_cdf_agrees():
    law = Poisson(stats.poisson(3).cdf)
    law.pmf = lambda k: stats.poisson(3).pmf(k) * (k != 2)
    assert checks.distribution(of(stats.poisson(3)), law, **QUICKLY)


@pytest.mark.parametrize(
    ("cdf", "place"),
    [
        (lambda x: np.where(np.abs(x - 1) < 0.01, np.nan, special.ndtr(x)), 1),
        (lambda x: special.ndtr(x) - 0.01 * (np.abs(x - 1) < 0.01), 1),
        (lambda x: np.where(x > 3.5, np.nan, special.ndtr(x)), 3.5),
    ],
    ids=["nan", "falls", "nan in a tail"],
)
def test_a_cdf_that_fails_is_refused_with_the_place(cdf, place):
    with pytest.raises(UsageError, match="logpdf=") as error:
        checks.distribution(of(stats.norm()), Normal(cdf))
    assert float(re.search(r"x = ([-\d.]*\d)", str(error.value))[1]) == pytest.approx(place, abs=0.05)


def test_any_object_may_have_an_attribute_dist():
    law = Normal(special.ndtr)
    for law.dist in (stats.norm(), stats.norm, "normal"):
        assert checks.distribution(of(stats.norm()), law, **QUICKLY)


@pytest.fixture(params=["law", "study"])
def reference(request):
    return stats.norm() if request.param == "law" else of(stats.norm())


def distance_in(finding):
    numbers = re.search(r"Kolmogorov distance is (\S+), in \[(\S+), (\S+)\]", finding.sentence).groups()
    return tuple(map(float, numbers))


def test_a_refutation_gives_the_size_of_the_fault(reference):
    _, lower, upper = distance_in(checks.distribution(of(stats.norm(1)), reference))
    assert 0.2 < lower < 2 * special.ndtr(0.5) - 1 < upper < 0.6


def test_a_refutation_by_zeros_names_them(reference):
    study = sampler(lambda rng, n: rng.normal(size=n) * (rng.random(n) > 0.02))
    assert re.search(r"\d+ are exactly 0\b", checks.distribution(study, reference).sentence)
    assert "exactly" not in checks.distribution(of(stats.norm(0.1)), reference).sentence


def test_a_refutation_by_many_ties_counts_them_and_shows_no_single_cell():
    pool = np.random.default_rng(0).normal(size=10_000)
    finding = checks.distribution(sampler(lambda rng, n: rng.choice(pool, n)), stats.norm())
    differ, total = re.search(r"only (\d+) of (\d+) draws are distinct", finding.sentence.replace(",", "")).groups()
    assert int(differ) == pytest.approx(-len(pool) * np.expm1(-int(total) / len(pool)), rel=0.03)
    assert "are expected" not in finding.sentence


def test_a_wrong_correlation_is_given_beside_the_right_one():
    study = sampler(lambda rng, n: rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], n))
    sentence = checks.distribution(study, stats.multivariate_normal([0, 0])).sentence
    mine, theirs = map(float, re.search(r"correlation is (\S+), against (\S+);", sentence).groups())
    assert (mine, theirs) == pytest.approx((6 / np.pi * np.arcsin(0.25), 0), abs=0.06)


@pytest.mark.parametrize(("spread", "is_refuted"), [(1.02, True), (1.0, False)])
def test_a_density_that_does_not_add_up_excuses_no_sampler_if_the_cdf_has_the_stated_moments(spread, is_refuted):
    """scipy's probabilities for this law sum to about 1.5. At such a mean, a rounded normal is right to 1e-8."""
    study = Study.batched(lambda rng, count: 10**15 + np.rint(rng.normal(0, spread * 1e15**0.5, count)))
    assert (checks.distribution(study, stats.poisson(1e15)).verdict == "fail") == is_refuted
