"""Whole runs and stored chains."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from esseen import Range, Study, UsageError, checks
from esseen.stats.bounded import Bets
from esseen.stats.mixing import mixing_of
from esseen.suites.calibration.chains import autoregression, cdf_of_two_modes, two_modes

NORMAL = stats.norm()


def run(rng, scale=1.0, shift=0.0):
    return shift + scale * autoregression(rng, 1, 1000, 0.9)[0]


def importance(rng, power=1.0):
    x = rng.normal(1, 2, 400)
    return {"draws": x, "log_weights": power * ((x - 1) ** 2 / 8 - x**2 / 2) - 1e4}


def chains(seed, count=4, length=100_000, root=0.5):
    return autoregression(np.random.default_rng(seed), count, length, root)


def test_right_runs_pass_and_wide_ones_are_refuted_early(seed):
    right = checks.distribution(Study.runs(run, seed=seed), NORMAL)
    assert right
    assert right.replicates < 1500
    assert not right.alpha_asymptotic
    wide = checks.distribution(Study.runs(lambda rng: run(rng, 1.1), seed=seed), NORMAL, strict=True)
    assert wide.verdict == "fail"
    assert wide.replicates <= 128
    assert "where the law has" in wide.sentence


def test_runs_are_strict_only_if_asked(seed):
    study = Study.runs(lambda rng: rng.normal(0, 1.04, 1000), seed=seed)
    assert checks.distribution(study, NORMAL)
    assert checks.distribution(study, NORMAL, strict=True).verdict == "fail"


def test_moments_and_quantiles_are_those_of_the_draws(seed):
    study = Study.runs(lambda rng: run(rng, 2, 0.04), truth=0, seed=seed, reuse=True)
    # A bias of 0.02 sd of the draws is 0.15 sd of a run's mean.
    assert checks.bias(study)
    assert checks.variance(study, 4)
    assert checks.variance(study, 3.5).verdict == "fail"
    assert checks.mean(study, at_least=0.2).verdict == "fail"
    assert checks.quantile(study, 0.9, stats.norm(0.04, 2).ppf(0.9), tolerance=0.02)
    assert checks.quantile(study, 0.9, 2.0).verdict == "fail"
    assert checks.probability(study, at_most=0.1, event=lambda x: x > 4)


def test_the_variance_between_runs_counts(seed):
    stuck = Study.runs(lambda rng: rng.normal(rng.normal(), 1, 50), seed=seed)
    assert checks.variance(stuck, 2, tolerance=0.2)


def test_weights_are_used(seed):
    assert checks.distribution(Study.runs(importance, seed=seed), NORMAL)
    assert checks.distribution(Study.runs(lambda rng: importance(rng, 0.7), seed=seed), NORMAL).verdict == "fail"


def test_names_lengths_and_orders_may_vary(seed):
    def subject(rng):
        count = rng.integers(200, 400)
        parts = [("rate", rng.exponential(size=count)), ("count", rng.poisson(2, count))]
        return dict(parts[:: rng.choice([1, -1])])

    study = Study.runs(subject, seed=seed)
    assert checks.distribution(study, {"count": stats.poisson(2), "rate": stats.expon()}, tolerance=0.05)
    wrong = checks.distribution(study, {"count": stats.poisson(2.5), "rate": stats.expon()})
    assert "of count" in wrong.measures[0].name
    assert wrong.verdict == "fail"


def test_one_impossible_draw_in_a_long_run_refutes(seed):
    study = Study.runs(lambda rng: np.r_[rng.random(100_000), -0.5], seed=seed)
    assert "one of replicate 0 is -0.5" in checks.distribution(study, stats.uniform(), first_look=4).sentence


@pytest.mark.parametrize(("value", "words"), [(-np.inf, "all 0"), (np.nan, "NaN"), (np.inf, "infinite")])
def test_unusable_weights_break_their_run(value, words):
    study = Study.runs(lambda rng: {"draws": rng.normal(size=5), "log_weights": np.full(5, value)})
    finding = checks.distribution(study, NORMAL)
    assert finding.broken
    assert words in finding.sentence


def test_an_empty_run_is_broken():
    assert "has no draws" in checks.mean(Study.runs(lambda rng: rng.random(rng.integers(3))), at_most=1).sentence


def test_chains_with_heavy_tails_or_no_moves_get_no_pass(seed):
    finding = checks.bias(Study.from_chains(5 + np.random.default_rng(seed).standard_cauchy((4, 200_000)), truth=0))
    assert finding.verdict == "inconclusive"
    assert "tails are heavy" in finding.notes[0]
    assert "never move" in checks.distribution(Study.from_chains(np.zeros((4, 500))), NORMAL).sentence


def test_a_draw_of_no_weight_may_be_anything(seed):
    def subject(rng):
        return {"draws": np.r_[rng.normal(size=300), np.nan], "log_weights": np.r_[np.zeros(300), -np.inf]}

    assert checks.distribution(Study.runs(subject, seed=seed), NORMAL, tolerance=0.1)


def test_failed_runs_count_against_the_claim(seed):
    study = Study.runs(lambda rng: run(rng) * (np.nan if rng.random() < 0.1 else 1), failure_rate=0.2, seed=seed)
    assert checks.distribution(study, NORMAL, max_replicates=2048).verdict == "inconclusive"
    assert checks.distribution(study, NORMAL, tolerance=0.15)


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (lambda rng: {"draws": rng.random(5), "weights": np.ones(5)}, "logarithm of each weight"),
        (lambda rng: {"draws": rng.random(5), "log_weights": np.ones(4)}, "one number for each draw"),
        (lambda rng: rng.random(), "along the first axis"),
        (lambda rng, n: rng.random(n), "give sizes="),
    ],
)
def test_bad_runs_are_explained(subject, words):
    with pytest.raises(UsageError, match=words):
        checks.distribution(Study.runs(subject), NORMAL)


def test_other_checks_point_to_map(seed):
    study = Study.runs(run, truth=0, seed=seed)
    with pytest.raises(UsageError, match=r"study\.map"):
        checks.normality(study)
    assert study.map(np.mean).replay(3) == study.replay(3).mean() == pytest.approx(study.draw(4).estimate[3])


def test_a_run_that_seeds_itself_is_caught():
    assert checks.distribution(Study.runs(lambda rng: run(np.random.default_rng(0))), NORMAL).cause == "dependent"


def test_runs_can_be_searched(seed):
    study = Study.runs(lambda rng, a: rng.normal(a > 0.7, 1, 20), over={"a": Range(0, 1)}, seed=seed)
    assert checks.distribution(study, NORMAL, replicates=8000).parameters["a"] > 0.7


def test_bets_hold_their_level_on_skewed_rows(seed):
    rows = np.random.default_rng(seed).beta(0.2, 2, (40, 20_000))
    bets = Bets()
    bets.add(rows[:15])
    bets.add(rows[15:])
    lower, upper = bets.limits(0.05, 0)
    assert (lower > 0.2 / 2.2).mean() < 0.05
    assert (upper < 0.2 / 2.2).mean() < 0.05
    assert np.median(upper - lower) < 0.3


@pytest.mark.parametrize("root", [0.9, 0.99])
def test_the_autocorrelation_time_is_that_of_theory(root, seed):
    time = (1 + root) / (1 - root)
    mixing = mixing_of(chains(seed, 64, int(150 * time), root))
    assert 0.8 < mixing.time / time < 1.5
    assert 0.7 < mixing.effective / (64 * 150) < 1.3


def test_stored_chains_pass_and_fail(seed):
    draws = chains(seed)
    finding = checks.distribution(Study.from_chains(draws), NORMAL)
    assert finding
    assert "4 chains of 100,000 draws" in finding.sentence
    assert finding.alpha_asymptotic
    assert checks.distribution(Study.from_chains(1.05 * draws), NORMAL).verdict == "fail"
    assert checks.distribution(Study.from_chains(draws + 100), NORMAL).verdict == "fail"
    assert checks.bias(Study.from_chains(draws, truth=0))
    assert checks.variance(Study.from_chains(draws), 0.85).verdict == "fail"


def test_short_chains_say_how_long_they_must_be(seed):
    draws = chains(seed, 32, 1000, 0.9)
    finding = checks.bias(Study.from_chains(draws, truth=5))
    assert finding.verdict == "inconclusive"
    needed = int(finding.sentence.split("Run each for about ")[1].split()[0].replace(",", ""))
    assert 160 * 19 < needed < 4 * 160 * 19
    assert "independent=True" in finding.sentence
    assert checks.bias(Study.from_chains(draws, truth=5, independent=True)).verdict == "fail"


def test_chains_that_disagree_are_inconclusive(seed):
    draws = chains(seed, length=5000) + np.array([[0], [0], [0], [3]])
    finding = checks.stationary(Study.from_chains({"mu": draws}), lambda x: -(x["mu"] ** 2) / 2)
    assert finding.verdict == "inconclusive"
    assert "disagree on mu" in finding.sentence


def test_a_missed_mode_excuses_all_components(seed):
    in_one_mode = np.abs(two_modes(np.random.default_rng(seed), 4, 50_000, 0.0))
    study = Study.from_chains(np.stack([in_one_mode, chains(seed + 1, length=50_000) + 0.5], axis=-1))
    finding = checks.distribution(study, [cdf_of_two_modes, NORMAL])
    assert finding.verdict == "inconclusive"
    assert "keep to a part of the law" in finding.sentence


def test_walkers_that_move_together_are_not_overcounted(seed):
    one = chains(seed, 1, 20_000)
    alone, copied = (checks.bias(Study.from_chains(each, truth=0)) for each in (one, one.repeat(32, axis=0)))
    assert copied.measures[0].interval.upper - copied.measures[0].interval.estimate > 0.5 * (
        alone.measures[0].interval.upper - alone.measures[0].interval.estimate
    )


def test_a_posterior_is_read_by_the_names_of_its_dimensions(seed):
    mu, first, second = chains(seed, 12, 20_000).reshape(3, 4, -1)
    posterior = xr.Dataset(
        {"mu": (("draw", "chain"), mu.T), "beta": (("k", "chain", "draw"), np.stack([first + 1, second + 2]))}
    )
    for given in (posterior, xr.DataTree.from_dict({"posterior": posterior})):
        assert checks.bias(Study.from_chains(given, truth={"beta": [1, 2], "mu": 0}), tolerance=0.2)


@pytest.mark.parametrize(
    ("draws", "words"),
    [
        ([np.zeros(100), np.zeros(90)], r"chain 0 has \(100,\) and chain 1 has \(90,\)"),
        ({"a": np.zeros((2, 100)), "b": np.zeros((2, 90))}, "same numbers of chains and draws"),
        ({"draws": np.zeros((2, 9)), "log_weights": np.zeros((2, 9))}, "Study.runs"),
        (np.zeros(100), r"draws\[None\]"),
        (np.array([[0.0, 1, 2], [0, 1, np.nan]]), "Draw 2 of chain 1 has nan"),
        (xr.DataArray(np.zeros((2, 9)), dims=["a", "b"]), "dimensions chain and draw"),
    ],
)
def test_bad_chains_are_explained(draws, words):
    with pytest.raises(UsageError, match=words):
        Study.from_chains(draws)


def test_dependent_rows_point_to_stored_chains(seed):
    finding = checks.distribution(Study.from_results(chains(seed, 1, 20_000, 0.9)[0]), NORMAL)
    assert "Study.from_chains" in finding.sentence


@pytest.mark.parametrize("batched", [False, True])
def test_a_posterior_may_have_weights(batched, seed):
    def study(power):
        def fit(rng, y):
            theta = rng.normal(size=(*np.shape(y), 400))
            return {"draws": {"mu": theta}, "log_weights": -power * (np.asarray(y)[..., None] - theta) ** 2 / 2}

        def prior(rng, *count):
            return {"mu": rng.normal(size=count)}

        options = {"batched": True, "block": 64} if batched else {}
        return Study.posterior(prior, lambda rng, theta: rng.normal(theta["mu"]), fit, seed=seed, **options)

    assert checks.uniformity(study(1), replicates=600)
    assert checks.uniformity(study(4)).verdict == "fail"
