"""`invariance` passes a kernel only if its replicates prove that the start is forgotten."""

import math

import numpy as np
import pytest

from esseen import Study, checks
from esseen.stats.forgetting import Memory

MEMORY = "the memory of the start"


def normals(dimension):
    return lambda rng, count: rng.standard_normal((count, dimension))


def two_modes(up, down, weight=0.2, **options):
    """The modes lie at 0 and 20. The kernel is right if up / down is weight / (1 - weight)."""

    def step(rng, x):
        high = x > 10
        jumps = rng.random(len(x)) < np.where(high, down, up)
        return rng.normal(20.0 * (high ^ jumps))

    return Study.chain(step, lambda rng, n: rng.normal(20.0 * (rng.random(n) < weight)), batched=True, **options)


def test_wrong_weights_of_slow_modes_are_refuted_and_right_ones_pass():
    assert checks.invariance(two_modes(0.002, 0.002)).verdict == "fail"
    right = two_modes(0.002, 0.008)
    finding = checks.invariance(right, replicates=4000)
    assert finding
    # The mode is remembered by (1 - up - down) ** steps.
    assert 0.99**right.subject.steps <= 0.5
    assert f"after {right.subject.steps} steps" in finding.headline


@pytest.mark.slow
def test_slow_modes_get_the_right_verdict_on_100_seeds():
    for seed in range(100):
        assert checks.invariance(two_modes(0.05, 0.05, seed=seed), replicates=1000).verdict == "fail"
        assert checks.invariance(two_modes(0.05, 0.2, seed=seed), replicates=1000, first_look=1000)


@pytest.mark.parametrize("options", [{}, {"replicates": 500}, {"tolerance": 0.3}])
def test_too_few_stated_steps_never_pass(options):
    assert checks.invariance(two_modes(0.002, 0.002, steps=1), **options).verdict == "inconclusive"
    assert checks.invariance(two_modes(0.2, 0.8, steps=1), **options)


def test_a_mode_of_two_percent_that_is_never_left_keeps_a_pass_off():
    assert checks.invariance(two_modes(0, 0, weight=0.02, steps=4)).verdict == "inconclusive"
    assert checks.invariance(two_modes(0.02, 0.98, weight=0.02, steps=4))


def keeps_the_sum(rng, x):
    fresh = rng.standard_normal(x.shape)
    return fresh + (x - fresh).mean(axis=1, keepdims=True)


def keeps_the_length(rng, x):
    fresh = rng.standard_normal(x.shape)
    return fresh * (np.linalg.norm(x, axis=1) / np.linalg.norm(fresh, axis=1))[:, None]


def freezes_in_thin_stripes(rng, x):
    fresh = rng.standard_normal(x.shape)
    frozen = (np.sin(50 * x.sum(axis=1)) > 0.95) | (np.sin(50 * fresh.sum(axis=1)) > 0.95)
    return np.where(frozen[:, None], x, fresh)


def updates_one_component(rng, x):
    x[:, 0] = rng.standard_normal(len(x))
    return x


VALID_BUT_REMEMBERING = {
    "sum": (keeps_the_sum, normals(10)),
    "length": (keeps_the_length, normals(10)),
    "stripes": (freezes_in_thin_stripes, normals(2)),
    "one component": (updates_one_component, normals(2)),
    "sign": (lambda rng, x: -np.sign(x) * np.abs(rng.standard_normal(x.shape)), normals(1)),
    "swap": (lambda rng, x: x[:, ::-1], normals(2)),
    "quarter turn": (lambda rng, x: (x + 0.25) % 1, lambda rng, n: rng.random(n)),
    "parity": (lambda rng, x: 2 * rng.integers(10, size=len(x)) + x % 2, lambda rng, n: rng.integers(20, size=n)),
}


@pytest.mark.parametrize("steps", [1, None])
@pytest.mark.parametrize("name", VALID_BUT_REMEMBERING)
def test_a_valid_kernel_that_keeps_part_of_its_start_is_undecided(name, steps):
    finding = checks.invariance(Study.chain(*VALID_BUT_REMEMBERING[name], steps=steps, batched=True))
    assert finding.verdict == "inconclusive"
    assert "the start is remembered" in finding.sentence


def metropolis(rng, x):
    y = x + 1.5 * rng.standard_normal(x.shape)
    return np.where((2 * rng.standard_exponential(len(x)) > (y**2 - x**2).sum(axis=1))[:, None], y, x)


def random_scan(rng, x):
    x[np.arange(len(x)), rng.integers(x.shape[1], size=len(x))] = rng.standard_normal(len(x))
    return x


MIXING = {
    "Metropolis": (metropolis, normals(2)),
    "random scan": (random_scan, normals(3)),
    "a constant component": (
        lambda rng, x: rng.normal(0, [1, 0], x.shape),
        lambda rng, n: rng.normal(0, [1, 0], (n, 2)),
    ),
    "a rare outcome": (lambda rng, x: rng.random(len(x)) < 0.1, lambda rng, n: rng.random(n) < 0.1),
    "names in another order": (
        lambda rng, x: {"b": rng.normal(9, size=len(x["a"])), "a": rng.normal(size=len(x["a"]))},
        lambda rng, n: {"a": rng.normal(size=n), "b": rng.normal(9, size=n)},
    ),
}


@pytest.mark.parametrize("name", MIXING)
def test_a_kernel_that_mixes_passes_with_its_memory_proved(name):
    finding = checks.invariance(Study.chain(*MIXING[name], batched=True), replicates=2000)
    assert finding
    (memory,) = (each for each in finding.measures if each.name == MEMORY)
    assert memory.interval.upper <= memory.at_most == 0.5


def test_the_starts_of_plain_chains_are_matched_with_their_ends_when_some_break():
    def step(rng, x):
        return math.nan if rng.random() < 0.01 else x + 0 * rng.normal()

    study = Study.chain(step, lambda rng: np.random.normal(), steps=1, failure_rate=0.05)
    assert "the start is remembered" in checks.invariance(study).sentence


def test_starts_that_cannot_be_drawn_again_do_not_count_as_forgotten():
    own = np.random.default_rng(0)
    study = Study.chain(lambda rng, x: x, lambda rng, n: own.normal(size=n), steps=1, batched=True)
    assert checks.invariance(study, tolerance=0.1).verdict == "inconclusive"


def test_the_limits_on_the_memory_hold_their_level():
    """A chain that keeps its state with probability 0.4, and else is drawn afresh, has that memory in every set."""
    rng = np.random.default_rng(0)
    too_low = too_high = 0
    for _ in range(200):
        starts = rng.integers(2, size=(400, 1)).astype(float)
        ends = np.where(rng.random((400, 1)) < 0.4, starts, rng.integers(2, size=(400, 1)))
        memory = Memory(starts, ends, ["x"])
        too_low += memory.upper(0.1) < 0.4
        too_high += memory.lower(0.1) > 0.4
        assert memory.upper(0.1) < 0.75
    assert max(too_low, too_high) <= 20
