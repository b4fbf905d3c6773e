"""Subjects as they really come: slow, badly seeded, failing now and then, or heavy-tailed."""

import itertools
import random
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from esseen import RunSettings, Study, checks
from esseen.studies.screens.cycles import repeating_lag
from esseen.studies.settings import Recorder


@pytest.fixture
def slow(monkeypatch):
    """A subject that takes 50 ms a call on one core, by a clock that only it advances."""
    calls, notices = [], []
    monkeypatch.setattr(time, "monotonic", lambda: 0.05 * len(calls))
    monkeypatch.setattr(Recorder, "notify", lambda self, text: notices.append((len(calls), text)))
    monkeypatch.setattr("esseen.studies.settings._supplier", lambda: RunSettings(cores=4))

    def subject(rng):
        calls.append(None)
        return rng.standard_normal()

    return Study(subject, truth=0), calls, notices


def test_a_long_wait_is_forecast_before_it_starts_and_shows_its_progress(slow):
    study, _, notices = slow
    assert checks.bias(study)
    (calls_before, text), *later = notices
    assert calls_before <= 5
    assert "about 15,000 replicates, or 12 minutes. With parallel=True on the study, 4 cores would take about 3" in text
    assert "undecided at 1,024 replicates, after 51 s" in later[0][1]
    assert all("undecided at" in text for _, text in later)


def test_a_check_that_ends_in_seconds_gets_no_forecast(slow):
    assert checks.distribution(slow[0], stats.norm(3), expect="fail")
    assert slow[2] == []


def test_a_time_limit_ends_as_inconclusive_with_the_tolerance_reached(slow):
    study, calls, _ = slow
    finding = checks.bias(study, time_limit=30)
    assert (finding.verdict, finding.replicates) == ("inconclusive", 512)
    assert len(calls) <= 30 / 0.05 + 12  # Ten are replays.
    assert "time limit of 30 s" in finding.notes[0]
    assert checks.bias(study, tolerance=finding.certified, first_look=512, max_replicates=512)


def test_a_time_limit_before_the_first_look_certifies_nothing(slow):
    finding = checks.bias(slow[0], time_limit=1)
    assert (finding.verdict, finding.replicates, finding.certified) == ("inconclusive", 0, None)


def test_a_small_first_look_catches_a_gross_fault_early(slow):
    finding = checks.distribution(slow[0], stats.norm(3), first_look=64)
    assert (finding.verdict, finding.replicates) == ("fail", 64)


def test_a_quick_subject_gets_no_forecast_even_if_its_first_call_compiles(slow):
    _, calls, notices = slow

    def subject(rng, count):
        calls.extend([None] * (0 if calls else 200))
        return rng.standard_normal(count)

    assert checks.bias(Study.batched(subject, truth=0))
    assert notices == []


def reseeds_numpy(rng):
    np.random.seed(1)
    return np.random.random()


def reseeds_python(rng):
    random.seed(1)
    return random.random() + 0 * rng.random()


def cycles(period, convert=float):
    seeds = itertools.cycle(range(period))
    return lambda rng: convert(np.random.default_rng(next(seeds)).random())


def seeded_by_the_clock():
    ticks = itertools.count()
    return lambda rng: np.random.default_rng(next(ticks) // 20).random()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Study(reseeds_numpy),
        lambda: Study(reseeds_python),
        lambda: Study(lambda rng: np.random.default_rng(42).random(2)),
        lambda: Study(cycles(100)),
        lambda: Study(cycles(300, round)),
        lambda: Study(seeded_by_the_clock()),
        lambda: Study.batched(lambda rng, count: np.random.default_rng(0).random(count)),
        lambda: Study.batched(lambda rng, count: np.tile(rng.random(count // 4), 4)),
        lambda: Study.batched(lambda rng, n: {"estimate": rng.random(n), "se": np.random.default_rng(0).random(n)}),
        lambda: Study.batched(lambda rng, n: np.column_stack([rng.random(n), np.random.default_rng(0).random(n)])),
        lambda: Study.from_results(np.tile(np.random.default_rng(0).random(5000), 2)),
    ],
)
def test_repeated_replicates_are_named_and_never_certified(make):
    finding = checks.mean(make(), at_least=-1, at_most=2, support=(0, 1))
    assert finding.verdict == "inconclusive"
    assert "reseeds itself" in finding.sentence


@given(
    st.integers(0, 2**32), st.sampled_from([0.0005, 0.002, 0.05, 0.5, 0.999]), st.integers(1, 40), st.integers(2, 5000)
)
def test_ties_of_a_discrete_law_are_not_repeats(seed, p, trials, count):
    assert repeating_lag(np.random.default_rng(seed).binomial(trials, p, count).astype(float)) is None


@pytest.mark.parametrize("subject", [lambda rng: rng.random() < 1e-9, lambda rng: np.random.random() < 1e-9])
def test_an_event_that_never_shows_is_no_repeat(subject):
    assert checks.probability(Study(subject), at_most=0.05)


def test_a_replay_that_gives_another_value_says_so():
    study = Study(lambda rng: np.random.default_rng().random())
    assert "gave another value" in checks.mean(study, at_most=2).cautions[0]
    with pytest.warns(UserWarning, match="Replicate 3 gave another value"):
        study.replay(3)


def failing(rate, stated, draw=lambda rng, count: rng.standard_normal(count)):
    def subject(rng, count):
        return np.where(rng.random(count) < rate, np.nan, draw(rng, count))

    return Study.batched(subject, truth=0, failure_rate=stated)


def test_a_stated_failure_rate_is_a_claim_of_its_own():
    assert checks.failure_rate(failing(0.01, 0.02))
    assert checks.failure_rate(failing(0.04, 0.02), expect="fail")
    assert checks.failure_rate(failing(1.0, 0.02), expect="fail")


def test_an_exception_that_takes_a_whole_block_is_not_counted_as_a_rate():
    def subject(rng, count):
        raise np.linalg.LinAlgError

    finding = checks.failure_rate(Study.batched(subject, failure_rate=0.02))
    assert finding.broken
    assert "return NaN in the rows" in finding.sentence


def test_other_checks_hold_a_study_to_its_failure_rate():
    finding = checks.bias(failing(0.01, 0.02))
    assert finding
    assert "conditional on a replicate not failing" in finding.notes[0]
    assert checks.bias(failing(0.04, 0.02)).broken


def test_counting_checks_take_each_failure_at_its_worst():
    study = failing(0.1, 0.2, lambda rng, count: rng.random(count) < 0.01)
    assert checks.probability(study, at_most=0.05, max_replicates=2**14).verdict == "inconclusive"
    assert checks.probability(study, at_most=0.15)


def test_a_rate_is_judged_on_the_replicates_that_did_not_fail():
    def subject(rng, count, n):
        return np.where(rng.random((count, 3)) < 0.1, np.nan, rng.standard_normal((count, 3)) / np.sqrt(n))

    assert checks.rate(Study.batched(subject, [1, 4, 16], 0, failure_rate=0.2), -0.5)


@pytest.mark.parametrize("law", [stats.cauchy(1), stats.t(1.5, 0.2), stats.t(2, 0.1), stats.pareto(1.8, -2.25)])
def test_heavy_tails_end_as_inconclusive_with_advice(law):
    study = Study.batched(lambda rng, count: law.rvs(count, random_state=rng), truth=0, block=2**14)
    # Each variance is infinite, so clipped values may refute this.
    assert checks.variance(study, 10).verdict != "pass"
    for finding in (checks.bias(study), checks.mean(study, at_most=9)):
        assert finding.verdict == "inconclusive"
        assert "tails are heavy" in finding.notes[0]


def test_tails_with_a_variance_are_no_obstacle():
    assert checks.bias(Study.batched(lambda rng, count: rng.standard_t(3.5, count), truth=0))
    assert checks.bias(Study.batched(lambda rng, count: rng.lognormal(size=count), truth=np.exp(0.5)))
