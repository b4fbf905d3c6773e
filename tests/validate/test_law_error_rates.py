"""`distribution` holds its alpha for finished rows in any order, and for studies that share their noise."""

import numpy as np
import pytest
from scipy import stats

from esseen import Experiment, Study, checks
from esseen.stats.bands import parting

ALPHA, SEEDS, ROWS = 0.05, 100, 1600
# More refutations of a true claim than this have a probability of at most 1e-4.
MOST = stats.binom.isf(1e-4, SEEDS, ALPHA)


def refutations(claim, seeds=SEEDS):
    return sum(claim(np.random.default_rng(seed), seed).verdict == "fail" for seed in range(seeds))


PARTNERS = {
    "independent": lambda rng, x: rng.normal(size=ROWS),
    "the same": lambda rng, x: x,
    "mirrored": lambda rng, x: -x,
}


@pytest.mark.parametrize("partner", PARTNERS.values(), ids=PARTNERS)
def test_two_sorted_samples_of_one_law_are_seldom_refuted(partner):
    def claim(rng, seed):
        x = rng.normal(size=ROWS)
        first, second = (Study.from_results(np.sort(each), seed=seed) for each in (x, partner(rng, x)))
        return checks.distribution(first, second, alpha=ALPHA)

    assert refutations(claim) <= MOST


@pytest.mark.parametrize("fault", [lambda x: x + 0.3, lambda x: x.clip(-1.5, 1.5)], ids=["shifted", "clipped"])
def test_two_sorted_samples_of_different_laws_are_refuted(fault):
    def claim(rng, seed):
        x, y = np.sort(rng.normal(size=(2, ROWS)))
        return checks.distribution(Study.from_results(fault(x)), Study.from_results(y), alpha=ALPHA)

    assert refutations(claim, seeds=10) == 10


def test_finished_samples_are_refuted_for_their_joint_law_alone():
    x, y = np.random.default_rng(0).normal(size=(2, 20_000, 2))
    linked = np.column_stack([x[:, 0], 0.6 * x[:, 0] + 0.8 * x[:, 1]])
    options = {"tolerance": 0.15, "strict": True}
    assert checks.distribution(Study.from_results(linked), Study.from_results(y), **options).verdict == "fail"
    assert checks.distribution(Study.from_results(x), Study.from_results(y), **options)


def test_sorted_results_of_a_study_are_seldom_refuted_against_that_study():
    def claim(rng, seed):
        study = Study.batched(lambda rng, count: rng.normal(size=count), seed=seed)
        results = Study.from_results(np.sort(study.draw(ROWS).estimate), seed=seed)
        return checks.distribution(results, study, alpha=ALPHA, first_look=2048, max_replicates=2048)

    assert refutations(claim) <= MOST


def test_sorted_results_are_seldom_refuted_against_their_law():
    def claim(rng, seed):
        results = Study.from_results(np.sort(rng.binomial(5, 0.3, ROWS)), seed=seed)
        return checks.distribution(results, stats.binom(5, 0.3), alpha=ALPHA)

    assert refutations(claim) <= MOST


def test_two_cells_that_share_their_data_are_seldom_refuted():
    alpha = 0.002

    def claim(shift, seed):
        methods = {"plain": lambda rng, u: u, "turned": lambda rng, u: shift(u)}
        experiment = Experiment(lambda rng: rng.random(), methods, seed=seed)
        first, second = (experiment.study(name) for name in methods)
        return checks.distribution(first, second, alpha=alpha, first_look=512, max_replicates=512)

    # Paired with itself, each row would be larger by the same step nearly every time.
    assert refutations(lambda rng, seed: claim(lambda u: (u + 0.004) % 1, seed)) <= stats.binom.isf(1e-4, SEEDS, alpha)
    assert claim(lambda u: u**3, 0).verdict == "fail"


def test_failed_draws_are_taken_at_their_worst_between_two_bands():
    x = np.sort(np.random.default_rng(0).normal(size=10_000))
    assert parting(x[500:], x, failed=(0, 0)).pvalue < 1e-20
    assert parting(x[500:], x, failed=(500, 0)).pvalue == 1
