"""Finished rows are tested for dependence, and are paired only on the user's word."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import esseen
from esseen import Study, UsageError, checks
from esseen.studies.screens.dependence import dependence

SEEDS = range(100)


def autoregression(rng, root, count):
    """Exactly stationary, with a standard normal law."""
    noise = rng.normal(size=count) * np.r_[1, np.full(count - 1, np.sqrt(1 - root**2))]
    return signal.lfilter([1], [1, -root], noise)


def thinned_metropolis(rng, count):
    x, states = rng.normal(), []
    for step, threshold in zip(rng.normal(size=5 * count), np.log(rng.random(5 * count)), strict=True):
        x += step * (threshold < (x * x - (x + step) ** 2) / 2)
        states.append(x)
    return np.array(states[::5])


CHAINS = {
    "root 0.9": lambda rng: autoregression(rng, 0.9, 2000),
    "root 0.99": lambda rng: autoregression(rng, 0.99, 2000),
    "Metropolis": lambda rng: thinned_metropolis(rng, 4000),
}


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_a_stored_chain_is_inconclusive_and_named(chain):
    for seed in SEEDS:
        study = Study.from_results(chain(np.random.default_rng(seed)), truth=0)
        for finding in (checks.bias(study, replicates=100), checks.distribution(study, stats.norm())):
            assert finding.verdict == "inconclusive"
            assert "depend on each other" in finding.sentence


@pytest.mark.parametrize("root", [0.9, 0.99])
def test_the_law_of_a_short_chain_is_not_refuted(root):
    for seed in SEEDS:
        study = Study.from_results(autoregression(np.random.default_rng(seed), root, 150))
        assert checks.distribution(study, stats.norm()).verdict == "inconclusive"


def test_independent_rows_pass_in_the_order_drawn_or_sorted():
    for seed in SEEDS:
        values = np.random.default_rng(seed).normal(size=2000)
        for rows in (values, np.sort(values), np.sort(values)[::-1]):
            assert checks.bias(Study.from_results(rows, truth=0), replicates=2000)


def test_any_other_order_needs_the_users_word():
    rows = np.sort(np.random.default_rng(0).normal(size=(10, 3000))).ravel()
    assert checks.bias(Study.from_results(rows, truth=0)).verdict == "inconclusive"
    assert checks.bias(Study.from_results(rows, truth=0, independent=True))


def test_the_test_of_runs_keeps_its_level_over_all_orders():
    orders = list(itertools.combinations(range(16), 6))
    intact = np.ones(16, bool)
    pvalues = np.array([dependence(np.isin(range(16), ones) * 1.0, intact, 1).pvalue for ones in orders])
    assert pvalues.min() < 0.05
    assert all((pvalues <= level).mean() <= level for level in np.unique(pvalues))


def verdicts(frame, **options):
    return [each.verdict for each in esseen.assess(frame, estimate="b", se="se", truth=0, **options).findings]


def test_assess_tests_its_rows_too():
    rng = np.random.default_rng(0)
    chain = pd.DataFrame({"b": autoregression(rng, 0.9, 2000), "se": 1.0})
    assert verdicts(chain) == ["inconclusive"] * 2
    se = rng.uniform(0.5, 2, 2000)
    sound = pd.DataFrame({"b": rng.normal(scale=se), "se": se})
    assert verdicts(sound) == verdicts(sound.sort_values("b")) == verdicts(sound.sort_values("se")) == ["pass"] * 2
    by_size = sound.sort_values("b", key=abs)
    assert verdicts(by_size) == ["inconclusive"] * 2
    assert verdicts(by_size, independent=True) == ["pass"] * 2


@pytest.mark.parametrize(("misses", "status"), [(15, "inconclusive"), (6, "pass")])
def test_assess_passes_no_cell_that_points_outside(command, tmp_path, misses, status):
    inside = np.linspace(-1.5, 1.5, 100 - misses)
    errors = np.random.default_rng(0).permutation(np.r_[inside, np.resize([2.1, -2.1], misses)])
    pd.DataFrame({"b": errors, "se": 1.0}).to_csv(tmp_path / "rows.csv", index=False)
    assert command("assess", tmp_path / "rows.csv", "--estimate=b", "--se=se", "--truth=0")["status"] == status


def test_two_sorted_samples_are_not_taken_for_pairs():
    passes = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        worse, other = (Study.from_results(np.sort(rng.normal(0, sd, 20_000)), truth=0) for sd in (1.01, 1))
        passes += checks.better(worse, other, alpha=0.01).verdict == "pass"
    assert passes <= stats.binom.isf(1e-3, 200, 0.01)


def results(errors, se):
    return Study.from_results({"estimate": errors, "se": np.full(len(errors), se)}, truth=1.0)


@pytest.mark.parametrize("measure", ["rmse", "bias", "coverage", "width", "power"])
def test_unpaired_rows_show_a_clear_difference_in_any_number_and_order(measure):
    rng = np.random.default_rng(0)
    good = results(np.sort(rng.normal(1, 0.3, 9000)), 0.3)
    poor = results(rng.normal(0.5, 0.8, 7000), 0.5)
    assert checks.better(good, poor, measure)
    assert checks.better(poor, good, measure).verdict == "fail"
    with pytest.raises(UsageError, match="as many rows"):
        checks.better(good, poor, measure, paired=True)


def test_the_users_word_on_pairs_shows_a_small_difference():
    errors, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    first, second = Study.from_results(errors, truth=0), Study.from_results(1.01 * errors + 0.01 * noise, truth=0)
    assert checks.better(first, second).verdict == "inconclusive"
    assert checks.better(first, second, paired=True)


def test_sizes_that_were_sorted_apart_are_not_taken_for_pairs():
    sizes, wrong = np.array([16, 64, 256]), 0
    for seed in SEEDS:
        errors = np.random.default_rng(seed).normal(size=(4000, 3)) / np.sqrt(sizes)
        study = Study.from_results(np.sort(errors, axis=0), sizes, 0)
        # The true slope is on the edge of the tolerance.
        wrong += checks.rate(study, -0.45, alpha=0.01).verdict != "inconclusive"
    assert wrong <= stats.binom.isf(1e-3, len(SEEDS), 0.01)
    assert checks.rate(study, -0.5, tolerance=0.1)
