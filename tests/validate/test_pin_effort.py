"""How many replicates a pin and a comparison take, and what a fixed effort or finished rows make of them."""

import time
from collections import Counter

import numpy as np
import pytest

from esseen import RunSettings, Study, checks
from esseen.baselines import comparing, pinning
from esseen.baselines.pinning import pin


def study(scale=1.0, seed=0, replicates=None, sd=0.1):
    """The mean of 100 normal draws about 1, by default."""
    options = {"name": "a", "seed": seed, "parallel": False, "run": RunSettings(replicates=replicates)}
    return Study.batched(lambda rng, count: scale * rng.normal(1, sd, count), truth=1, block=2048, **options)


def judged(made, baseline):
    [(finding, _)] = comparing.compare(made, baseline)
    return finding


def test_only_the_run_sets_the_effort_of_a_pin():
    checked = study()
    checks.bias(checked, replicates=300)
    checks.mean(checked, at_most=2, max_replicates=1024, time_limit=60)
    assert pin(checked) == pin(study())
    assert [pin(study(replicates=count)).sizes[0].replicates for count in (None, 300, 300_000)] == [2**18, 300, 300_000]


def test_a_time_limit_gives_no_smaller_pin():
    def slow(rng):
        time.sleep(0.002)
        return rng.random()

    stopped = pin(Study(slow, parallel=False, run=RunSettings(time_limit=0.3)))
    assert (stopped.sizes, "time limit" in stopped.unpinned) == ((), True)


def test_a_size_that_breaks_leaves_the_others_pinned_and_says_so():
    def draw(rng, count, sizes):
        return rng.random((count, 2)) * [np.nan, 1]

    partly = pin(Study.batched(draw, [2, 8], parallel=False, run=RunSettings(replicates=1024)))
    assert ([each.size for each in partly.sizes], "size 2 broke" in partly.unpinned) == ([8], True)


def test_a_comparison_draws_each_block_once_for_all_sizes():
    calls = Counter()

    def draw(rng, count, sizes):
        calls[rng.random()] += 1
        return rng.standard_normal((count, 3))

    made = Study.batched(draw, [1, 2, 3], truth=0, name="a", parallel=False)
    baseline = pin(made)
    calls.clear()
    comparisons = comparing.compare(made, baseline)
    assert len(calls) <= max(each.finding.replicates for each in comparisons) / 512
    # A few blocks are run twice, to see that they repeat.
    assert calls.total() < 1.5 * max(len(calls), 16)


@pytest.mark.slow
def test_a_small_bias_fails_at_a_fixed_effort_and_its_twin_passes_cheaply():
    """The bias is 0.12 RMSEs where 0.05 are allowed. With other random numbers 1,500 replicates need twice that."""
    wrong, right, wrong_unpaired, right_unpaired = [], [], [], []
    for seed in range(100):
        baseline = pin(study(seed=seed))
        wrong.append(judged(study(1.012, seed, 1500), baseline))
        right.append(judged(study(1, seed, 1500), baseline))
        wrong_unpaired.append(judged(study(1.024, seed + 100, 1500), baseline))
        right_unpaired.append(judged(study(1, seed + 100, 1500), baseline))
    for findings in (wrong, wrong_unpaired):
        assert sum(finding.verdict == "fail" for finding in findings) >= 90
    assert {finding.verdict for finding in right + right_unpaired} == {"pass"}
    assert np.mean([finding.replicates for finding in right]) < 1.2 * 1500


def test_an_effort_above_a_small_pin_may_still_go_on():
    """The loss lies just beyond what the pin can refute, so the evidence goes on pointing outside its limit."""
    baseline = pin(study(replicates=2048))
    [bias] = [guard for guard in baseline.sizes[0].guards if guard.kind == "bias"]
    shift = (bias.upper + bias.tolerance + 0.02) * bias.unit
    options = {"truth": 1, "parallel": False, "block": 4096, "run": RunSettings(replicates=40_000)}
    finding = judged(Study.batched(lambda rng, count: rng.normal(1 + shift, 0.098, count), **options), baseline)
    assert (finding.verdict, finding.replicates > 40_000) == ("fail", True)


def test_widened_limits_hold_together(monkeypatch):
    """Nothing has changed, so a limit that leaves out a change of 0 or a ratio of 1 is a wrong certificate."""
    monkeypatch.setattr(comparing, "ALPHA", 0.2)
    monkeypatch.setattr(pinning, "ALPHA", 0.2)

    def uniform(seed, replicates=None):
        run = RunSettings(replicates=replicates)
        return Study.batched(lambda rng, count: rng.random((count, 2)), seed=seed, parallel=False, block=128, run=run)

    baseline = pin(uniform(0))
    findings = [judged(uniform(seed, 300), baseline) for seed in range(1, 101)]
    widened = [finding for finding in findings if finding.asked is not None]

    def is_wrong(measure):
        if "variance" in measure.name:
            return not measure.interval.lower <= 1 <= measure.interval.upper
        is_change = any(word in measure.name for word in ("shift", "change", "distance"))
        return is_change and not measure.interval.lower <= 0 <= measure.interval.upper

    assert len(widened) >= 80
    assert sum(any(map(is_wrong, finding.measures)) for finding in widened) <= 20


def rows(seed, count=20_000, scale=1.0, truth=None):
    values = np.sort(scale * np.random.default_rng(seed).standard_normal(count))
    return Study.from_results(values, truth=truth, name="a")


@pytest.mark.parametrize("truth", [None, 0])
def test_sorted_rows_are_pinned_and_compared_as_any_others(truth):
    baseline = pin(rows(0, truth=truth))
    assert {judged(rows(seed, truth=truth), baseline).verdict for seed in range(10)} == {"pass"}
    assert judged(rows(1, scale=1.3, truth=truth), baseline).verdict == "fail"
    live = Study.batched(lambda rng, count: rng.standard_normal(count), truth=truth, parallel=False)
    assert judged(live, baseline).verdict == "pass"


def test_finished_rows_are_not_paired_with_stored_ones():
    """Sorted samples of one law lie close row by row, which pairing would take for proof that nothing has changed."""
    baseline = pin(rows(0))
    [shift] = [measure.interval for measure in judged(rows(1), baseline).measures if "shift" in measure.name]
    # Two independent means of 20,000, each with at least 4.9 standard errors on either side.
    assert shift.upper - shift.lower > 4 * 4.9 / np.sqrt(20_000)
