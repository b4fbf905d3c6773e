"""A density with no known truth."""

import inspect

import numpy as np
import pytest
from scipy import special, stats

from esseen import Study, UsageError, checks
from esseen.suites.calibration.chains import autoregression


def normal(x):
    return -(x**2).sum(axis=1) / 2


def judged(draw, logpdf, seed, **options):
    return checks.stationary(Study.batched(draw, block=128, seed=seed), logpdf, **options)


def test_a_pass_says_what_it_leaves_open(seed):
    factor = np.linalg.cholesky([[1e-6, 0.999], [0.999, 1e6]])

    def logpdf(x):
        return normal(np.linalg.solve(factor, (x - 1e3).T).T)

    finding = judged(lambda rng, count: rng.standard_normal((count, 2)) @ factor.T + 1e3, logpdf, seed)
    assert finding
    assert not finding.alpha_asymptotic
    assert "distant mode" in finding.notes[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: 0.85 * x, "too narrow"),
        (lambda x: x + np.array([0, 0, 0.15, 0]), "too high in component 2"),
        (lambda x: x * [1, 1.15, 1, 1], "too wide"),
        (lambda x: np.c_[x[:, :3], 0.98 * x[:, 3] + 0.2 * x[:, 0]], "too high in the correlation"),
    ],
)
def test_a_refutation_names_the_fault(change, words, seed):
    finding = judged(lambda rng, count: change(rng.standard_normal((count, 4))), normal, seed)
    assert finding.verdict == "fail"
    assert words in finding.sentence


def test_the_tolerance_is_the_shift_of_a_normal_law(seed):
    def shifted(rng, count):
        return rng.normal(0.1, size=(count, 1))

    assert judged(shifted, normal, seed, tolerance=0.14)
    assert judged(shifted, normal, seed, tolerance=0.07).verdict == "fail"


@pytest.mark.parametrize(
    "law", [stats.gamma(0.9), stats.cauchy(), stats.uniform(), stats.poisson(3), stats.bernoulli(0.2)]
)
def test_any_support_and_tails(law, seed):
    logpdf = getattr(law, "logpmf", None) or law.logpdf
    assert judged(lambda rng, count: law.rvs(count, rng), logpdf, seed, tolerance=0.15, strict=True)


def test_whole_numbers_move_by_whole_steps(seed):
    def smooth(k):
        return np.where(k < 0, -np.inf, k * np.log(3) - special.gammaln(k + 1))

    assert judged(lambda rng, count: rng.poisson(3, count), smooth, seed, tolerance=0.1, strict=True)
    assert judged(lambda rng, count: rng.poisson(3.3, count), smooth, seed).verdict == "fail"


@pytest.mark.parametrize(
    ("draw", "logpdf", "words"),
    [
        (lambda rng, count: rng.normal(size=(count, 2)), lambda x: -(x[:, 0] ** 2) / 2, "does not fall"),
        (lambda rng, count: rng.vonmises(0, 1, count), np.cos, "one turn"),
        (lambda rng, count: rng.exponential(size=count), np.negative, "-inf outside the support"),
        (lambda rng, count: rng.lognormal(0, 4, count), stats.lognorm(4).logpdf, "logarithms"),
        (lambda rng, count: rng.normal(0, 0.5**0.5, (count, 1)).repeat(2, axis=1), normal, "part of the space"),
        (
            lambda rng, count: rng.dirichlet([1, 1, 1], count),
            lambda x: np.where((np.abs(x.sum(axis=1) - 1) < 1e-14) & (x > 0).all(axis=1), 0, -np.inf),
            "simplex",
        ),
    ],
)
def test_moves_that_can_show_nothing_give_no_pass(draw, logpdf, words, seed):
    finding = judged(draw, logpdf, seed)
    assert finding.verdict == "inconclusive"
    assert words in finding.sentence


def test_faults_that_hide_where_the_scale_varies_get_no_pass(seed):
    def neckless(rng, count):
        v = 3 * stats.truncnorm.rvs(-2 / 3, np.inf, size=count, random_state=rng)
        return np.c_[v, np.exp(v / 2)[:, None] * rng.standard_normal((count, 4))]

    def funnel(x):
        return -(x[:, 0] ** 2) / 18 - 2 * x[:, 0] + normal(x[:, 1:]) * np.exp(-x[:, 0])

    assert judged(neckless, funnel, seed).verdict != "pass"
    assert judged(lambda rng, count: rng.gamma(0.02, size=count), stats.gamma(0.1).logpdf, seed).verdict != "pass"


def test_sorted_weighted_runs(seed):
    def nested(rng):
        x = np.sort(rng.normal(0, 2, 2000))
        return {"draws": {"a": x}, "log_weights": x**2 / 8 - x**2 / 2}

    study = Study.runs(nested, seed=seed, reuse=True)
    assert checks.stationary(study, lambda x: -(x["a"] ** 2) / 2, tolerance=0.15)
    assert checks.stationary(study, lambda x: -(x["a"] ** 2) / 3).verdict == "fail"


def test_sorted_results_and_stored_chains(seed):
    rng = np.random.default_rng(seed)
    assert checks.stationary(Study.from_results(np.sort(rng.normal(size=(80_000, 1)), axis=0)), normal)
    chains = np.moveaxis(autoregression(rng, 12, 40_000, 0.5).reshape(3, 4, -1), 0, -1)
    assert checks.stationary(Study.from_chains(chains), normal)
    assert checks.stationary(Study.from_chains(0.95 * chains), normal).verdict == "fail"


def test_each_draw_may_take_only_some_moves(monkeypatch, seed):
    monkeypatch.setitem(inspect.unwrap(checks.stationary).__globals__, "_MOST_WORK", 1)
    draws = np.random.default_rng(seed).normal(size=(60_001, 7))
    assert checks.stationary(Study.from_results(draws), normal, tolerance=0.2, strict=True)
    draws[:, 6] *= 1.4
    assert "component 6" in checks.stationary(Study.from_results(draws), normal, tolerance=0.2).sentence


@pytest.mark.parametrize(
    ("logpdf", "words"),
    [
        (lambda x: np.log(x[:, 0]), "is nan at the draw"),
        (lambda x: np.where(x[:, 0] > 3, -np.inf, normal(x)), "is -inf at the draw"),
        (lambda x: -(x**2) / 2, "one number for each row"),
        (lambda x: x["a"], "an array of shape"),
        (lambda x: np.float32(normal(x) - 1e7), "too coarsely"),
        (stats.norm(), "must be a function"),
    ],
)
def test_a_bad_density_is_explained(logpdf, words):
    with pytest.raises(UsageError, match=words):
        judged(lambda rng, count: rng.normal(size=(count, 2)), logpdf, 0)
