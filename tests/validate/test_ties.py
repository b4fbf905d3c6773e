"""A value that equals a stated number but for its last bits ties with it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import esseen
from esseen import RunSettings, Study, checks
from esseen.baselines.comparing import compare
from esseen.baselines.pinning import pin


def tenths(p, dtype=np.float64, **options):
    return Study.batched(lambda rng, count: (rng.binomial(10, p, count) * 0.1).astype(dtype), **options)


def monte_carlo_pvalues(extra_hits):
    def subject(rng, count):
        hits = rng.integers(20, size=count) * (rng.random(count) >= extra_hits)
        return {"pvalue": ((hits + 1) / 20).astype(np.float32)}

    return Study.batched(subject)


def test_a_pvalue_at_the_level_rejects():
    assert checks.rejection_rate(monte_carlo_pvalues(0))
    assert checks.rejection_rate(monte_carlo_pvalues(0.2), conservative=True).verdict == "fail"
    assert checks.uniformity(Study.batched(lambda rng, count: 1 - rng.integers(100, size=count) / 100))


@pytest.mark.parametrize(("p", "dtype"), [(0.1, np.float32), (0.3, np.float64)])
def test_an_atom_at_a_quantile_is_that_quantile(p, dtype):
    assert checks.quantile(tenths(p, dtype), 0.5, p)
    assert checks.quantile(tenths(p, dtype), 0.5, p - 1e-4).verdict == "fail"


def test_an_error_at_a_threshold_is_not_beyond_it():
    study, tail = tenths(0.7, truth=0.7), 1 - stats.binom.pmf([6, 7, 8], 10, 0.7).sum()
    assert checks.deviation(study, lambda x: tail, thresholds=[0.1])
    assert checks.deviation(study, lambda x: tail, thresholds=[0.0999]).verdict == "fail"
    assert checks.consistency(study, within=0.1, probability=0.95 - tail)


def test_an_interval_that_ends_at_the_truth_covers():
    def study(reach):
        def subject(rng, count):
            shares = rng.binomial(10, 0.3, count) * 0.1
            return {"lower": shares - reach, "upper": shares + reach}

        return Study.batched(subject, truth=0.3)

    assert stats.binom.pmf(range(1, 6), 10, 0.3).sum() > 0.92
    assert checks.coverage(study(0.2), at_least=0.9)
    assert checks.coverage(study(0.1999), at_least=0.9).verdict == "fail"


def test_an_estimate_at_the_truth_has_no_error():
    def study(value):
        return Study.batched(lambda rng, count, n: np.float32(value + (rng.random((count, 2)) < 1 / n)), [50, 200], 0.1)

    assert checks.consistency(study(0.1))
    assert checks.consistency(study(0.1001)).verdict == "fail"


def test_a_value_at_an_end_of_the_support_is_inside():
    study = Study.batched(lambda rng, count: np.float32(0.1) * (rng.random(count) < 0.5).astype(np.float32))
    assert checks.mean(study, at_most=0.06, support=(0, 0.1))


def test_a_coarse_grid_has_no_ties():
    study = Study.batched(lambda rng, count: rng.normal(1e6 + 0.2, 1, count).astype(np.float32))
    assert checks.quantile(study, 0.5, 1e6).verdict == "fail"


def test_whole_numbers_that_differ_never_tie():
    def counts(lowest, dtype, name="counts"):
        return Study.batched(lambda rng, count: (lowest + rng.integers(4, size=count)).astype(dtype), name=name)

    assert checks.quantile(counts(10**7, np.float32), 0.5, 10**7 + 4).verdict == "fail"
    for shift, verdict in [(0, "pass"), (1, "fail")]:
        law = stats.randint(10**7, 10**7 + 4)
        assert checks.distribution(counts(10**7 + shift, np.float32), law, tolerance=0.05).verdict == verdict
        other = counts(17 * 10**14, int, "other")
        assert checks.distribution(counts(17 * 10**14 + shift, int), other, tolerance=0.05).verdict == verdict


def test_rounding_has_no_order_and_need_not_shrink():
    study = Study.coupled(lambda dW, dt: (0.1 * dt + 0.3 * dW).sum(axis=1), [16, 64, 256])
    assert checks.order(study, 0.5, at_least=True).verdict == "inconclusive"
    summed = Study.batched(lambda rng, count, n: 1 + 1e-16 * n * rng.normal(size=(count, 2)), [16, 64], 1)
    assert checks.consistency(summed).verdict == "inconclusive"


def test_single_precision_is_known_in_events_and_data_frames():
    assert checks.probability(tenths(0.1, np.float32), at_least=0.7, event=lambda x: x <= 0.1)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(300, 0.01, 50_000).astype(np.float32), "b": rng.normal(size=50_000)})
    laws = {"a": stats.norm(300, 0.01), "b": stats.norm()}
    assert checks.distribution(Study.from_results(frame), laws, replicates=50_000)
    rows = pd.DataFrame({"b": rng.normal(0.1, 0.01, 2000), "low": np.where(rng.random(2000) < 0.05, 0.2, 0.1), "up": 1})
    measured = esseen.assess(rows.astype(np.float32), estimate="b", lower="low", upper="up", truth=0.1)
    assert all(measured.findings)


def test_large_values_are_not_taken_for_copies():
    study = Study.batched(lambda rng, count: 1.7e15 + rng.poisson(100, count))
    assert checks.variance(study, 100)


def verdict(new, old):
    (comparison,) = compare(new, pin(old))
    return comparison.finding.verdict


def pinned(subject, truth):
    return Study.batched(subject, truth=truth, name="pinned", run=RunSettings(replicates=4000))


@pytest.mark.parametrize("truth", [None, [1 / 3, 1]])
def test_a_pin_takes_a_constant_and_its_rounding_for_the_same(truth):
    def total(summed, value=1.0):
        def subject(rng, count):
            shares = rng.dirichlet([1, 1, 1], count)
            return np.c_[shares[:, 0], value * (shares.sum(axis=1) if summed else np.ones(count))]

        return pinned(subject, truth)

    for summed in (False, True):
        assert verdict(total(not summed), total(summed)) == "pass"
    assert verdict(total(True, 1.001), total(False)) == "fail"


def test_a_pin_sees_an_interval_lose_an_end():
    def intervals(reach):
        def subject(rng, count):
            x = rng.normal(size=count)
            return {"estimate": x, "lower": x - 1.96, "upper": x + reach}

        return pinned(subject, 0)

    assert verdict(intervals(np.inf), intervals(1.96)) == "fail"
    assert verdict(intervals(np.inf), intervals(np.inf)) == "pass"


def test_a_component_that_is_zero_but_for_rounding_need_not_shrink():
    def subject(rng, count, sizes):
        noise = rng.normal(size=(2, count, 2))
        return np.stack([noise[0] / np.sqrt(sizes), 1e-16 * noise[1]], axis=-1)

    assert checks.consistency(Study.batched(subject, [16, 64], 0)).verdict == "inconclusive"


def test_close_rounds_no_integer():
    assert checks.close(10**15 + 5, 10**15, 10)
    with pytest.raises(esseen.UsageError, match="2\\^53"):
        checks.close(17 * 10**17 + 100, 17 * 10**17, 10)


def test_a_pin_guards_the_rmse_at_any_scale():
    def errors(scale):
        return pinned(lambda rng, count: rng.normal(0, scale, count), 0)

    assert verdict(errors(1.6e-170), errors(1e-170)) == "fail"
    assert verdict(errors(1e-170), errors(1e-170)) == "pass"
