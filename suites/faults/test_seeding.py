"""Subjects whose replicates are not what they seem."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from esseen import Finding, Study, checks
from esseen.suites.faults.pairs import caught

REPLAYS = 10


def test_the_generator_is_ignored() -> None:
    """A subject makes a generator of its own, so no seed repeats its results."""

    def claim(subject: Callable[[Generator], float], **options: Any) -> Finding:
        study = Study(subject)
        study.draw(REPLAYS)
        with warnings.catch_warnings(record=True, action="always") as caught_warnings:
            for replicate in range(REPLAYS):
                study.replay(replicate)
        differed = sum("gave another value" in str(warning.message) for warning in caught_warnings or ())
        return checks.close(differed, 0, 0, **options)

    fault = "its own generator, no replay reports another value"
    assert caught(claim, lambda rng: np.random.default_rng().normal(), lambda rng: rng.normal(), fault)


def test_a_subject_reseeds_itself() -> None:
    """A subject seeds the global generator, and so gives one replicate over and over. It is never certified."""

    def claim(reseeds: bool, **options: Any) -> Finding:
        def below_median(rng: Generator) -> bool:
            if reseeds:
                np.random.seed(0)
            return bool(np.random.normal() < 0)

        return checks.probability(Study(below_median), at_most=0.6, **options)

    assert caught(claim, True, False, "np.random.seed inside, the probability is at most 0.6", expect="inconclusive")


def test_infinite_variance() -> None:
    """Against an infinite standard deviation any bias looks small. It is never certified."""

    def claim(draw: Callable[[Generator, int], Any], **options: Any) -> Finding:
        return checks.bias(Study.batched(draw, truth=0.0), max_replicates=2**18, **options)

    faulty, repaired = (
        (lambda rng, count: rng.standard_cauchy(count) + 1),
        (lambda rng, count: rng.standard_t(8, count)),
    )
    assert caught(claim, faulty, repaired, "Cauchy errors centred at 1, the bias is small", expect="inconclusive")
