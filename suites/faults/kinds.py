"""Faults of samplers, kernels and posteriors that a test of the bulk of a law passes, each with its repaired twin.

Each function makes the obvious claim at default options. `form` turns a batched subject into a study.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special, stats

from esseen import Finding, Study, checks
from esseen.suites.faults.pairs import Floats

Form = Callable[..., Study]


def an_impossible_value(faulty: bool, form: Form, **options: Any) -> Finding:
    def draw(rng: Generator, count: int) -> Floats:
        return np.where(rng.random(count) < 0.001 * faulty, -1e30, rng.gamma(2, size=count))

    return checks.distribution(form(draw), stats.gamma(2), **options)


def a_category_of_weight_zero(faulty: bool, form: Form, **options: Any) -> Finding:
    def draw(rng: Generator, count: int) -> Any:
        return np.where(rng.random(count) < 0.002 * faulty, "never", rng.choice(["red", "blue"], count, p=[0.3, 0.7]))

    return checks.distribution(form(draw), {"red": 0.3, "never": 0, "blue": 0.7}, **options)


def _normal(draw: Callable[[Generator, int], Floats], form: Form, options: dict[str, Any]) -> Finding:
    return checks.distribution(form(draw), stats.norm(), **options)


def _cut_normals(limit: float) -> Callable[[Generator, int], Floats]:
    tail = special.ndtr(-limit)
    return lambda rng, count: special.ndtri(rng.uniform(tail, 1 - tail, count))


def a_clipped_tail(faulty: bool, form: Form, **options: Any) -> Finding:
    limit = 2.8 if faulty else math.inf
    return _normal(lambda rng, count: rng.standard_normal(count).clip(-limit, limit), form, options)


def a_redrawn_tail(faulty: bool, form: Form, **options: Any) -> Finding:
    return _normal(_cut_normals(3.5 if faulty else math.inf), form, options)


def missing_outcomes(faulty: bool, form: Form, **options: Any) -> Finding:
    def draw(rng: Generator, count: int) -> Any:
        return 2 * rng.integers(500, size=count) if faulty else rng.integers(1000, size=count)

    return checks.distribution(form(draw), stats.randint(0, 1000), **options)


def a_small_probability_far_off(faulty: bool, form: Form, **options: Any) -> Finding:
    study = form(lambda rng, count: rng.random(count) < (0.003 if faulty else 0.001))
    return checks.distribution(study, stats.bernoulli(0.001), **options)


def _correlated(correlation: float) -> Callable[[Generator, int], Floats]:
    mixing = np.array([[1, correlation], [0, math.sqrt(1 - correlation**2)]])
    return lambda rng, count: rng.standard_normal((count, 2)) @ mixing


def a_correlation_of_the_wrong_sign(faulty: bool, form: Form, **options: Any) -> Finding:
    study = form(_correlated(-0.9 if faulty else 0.9))
    return checks.distribution(study, form(_correlated(0.9), name=f"{study.name} reference"), **options)


def independent_betas_for_a_dirichlet(faulty: bool, form: Form, **options: Any) -> Finding:
    weights = np.array([2.0, 3.0, 5.0])

    def draw(rng: Generator, count: int) -> Floats:
        if faulty:
            return rng.beta(weights, weights.sum() - weights, (count, 3))
        gammas = rng.gamma(weights, size=(count, 3))
        return np.asarray(gammas / gammas.sum(axis=1, keepdims=True))

    return checks.distribution(form(draw), stats.dirichlet(weights), **options)


def only_even_permutations(faulty: bool, form: Form, **options: Any) -> Finding:
    def draw(rng: Generator, count: int) -> Any:
        rows = rng.random((count, 6)).argsort(axis=1)
        if faulty:
            odd = np.triu(rows[:, :, None] > rows[:, None, :]).sum(axis=(1, 2)) % 2 == 1
            rows[odd, :2] = rows[odd, 1::-1]
        return rows

    return checks.distribution(form(draw), dict.fromkeys(itertools.permutations(range(6)), 1 / 720), **options)


def a_pvalue_that_can_be_zero(faulty: bool, form: Form, **options: Any) -> Finding:
    def draw(rng: Generator, count: int) -> dict[str, Floats]:
        hits = rng.binomial(1000, rng.random(count))
        return {"pvalue": hits / 1000 if faulty else (hits + 1) / 1001}

    return checks.uniformity(form(draw), **options)


def lanes_that_share_a_stream(faulty: bool, form: Form, **options: Any) -> Finding:
    def draw(rng: Generator, count: int) -> Floats:
        rows = np.arange(count)
        return rng.random(count)[rows // 32 + 2 * (rows % 32) if faulty else rows]

    return checks.distribution(Study.batched(draw), stats.uniform(), **options)


def a_chain_that_cannot_move(faulty: bool, form: Form, **options: Any) -> Finding:
    """The faulty one is MALA for a target of variance 4, with a step at which it rejects everything."""
    precision, length = (0.25, 1e4) if faulty else (1.0, 0.8)

    def log_weight(x: Floats, to: Floats) -> Floats:
        proposal = np.square(to - x + length * precision * x) / (4 * length)
        return np.asarray(-(precision * x * x / 2 + proposal).sum(axis=1))

    def step(rng: Generator, x: Floats) -> Floats:
        y = x - length * precision * x + math.sqrt(2 * length) * rng.standard_normal(x.shape)
        return np.where((np.log(rng.random(len(x))) < log_weight(y, x) - log_weight(x, y))[:, None], y, x)

    study = Study.chain(step, lambda rng, count: rng.standard_normal((count, 3)), batched=True)
    return checks.invariance(study, **options)


def a_missing_hastings_ratio(faulty: bool, form: Form, **options: Any) -> Finding:
    def step(rng: Generator, x: Floats) -> Floats:
        change = 0.05 * rng.standard_normal(len(x))
        y = x * np.exp(change)
        return np.where(rng.standard_exponential(len(x)) > y - x - (1 if faulty else 2) * change, y, x)

    study = Study.chain(step, lambda rng, count: rng.gamma(2, size=count), batched=True)
    return checks.invariance(study, **options)


def a_narrow_posterior(faulty: bool, form: Form, **options: Any) -> Finding:
    def fit(rng: Generator, y: Floats) -> Floats:
        return rng.normal(y[:, None] / 2, math.sqrt(0.5) * (0.7 if faulty else 1), (len(y), 99))

    # A verdict waits for eight blocks, and so few replicates refute this fault.
    study = Study.posterior(
        lambda rng, count: rng.normal(size=count), lambda rng, theta: rng.normal(theta), fit, batched=True, block=32
    )
    return checks.uniformity(study, **options)


KINDS: dict[Callable[..., Finding], str] = {
    an_impossible_value: "fail",
    a_category_of_weight_zero: "fail",
    a_clipped_tail: "fail",
    a_redrawn_tail: "fail",
    missing_outcomes: "fail",
    a_small_probability_far_off: "fail",
    a_correlation_of_the_wrong_sign: "fail",
    independent_betas_for_a_dirichlet: "fail",
    only_even_permutations: "fail",
    a_pvalue_that_can_be_zero: "fail",
    lanes_that_share_a_stream: "inconclusive",
    a_chain_that_cannot_move: "inconclusive",
    a_missing_hastings_ratio: "fail",
    a_narrow_posterior: "fail",
}
"""Each with the verdict that its fault must get."""
