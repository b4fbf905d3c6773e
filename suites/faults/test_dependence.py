"""Replicates that depend on each other. No error rate holds for them, so they get no verdict."""

import math
from collections.abc import Callable
from typing import Any

import pytest
from numpy.random import Generator
from scipy import signal

from esseen import Finding, Study, checks
from esseen.suites.faults.pairs import Floats, caught

MEMORY = 0.99
SHOCK = math.sqrt(1 - MEMORY**2)


def rows_of_one_chain(faulty: bool) -> Study:
    def draw(rng: Generator, count: int) -> Floats:
        shocks = rng.standard_normal(count)
        if not faulty:
            return shocks
        states: Floats = signal.lfilter([SHOCK], [1, -MEMORY], shocks, zi=[MEMORY * rng.standard_normal()])[0]
        return states

    return Study.batched(draw, truth=0.0)


def a_draw_without_its_size(faulty: bool) -> Study:
    def draw(rng: Generator, count: int) -> Floats:
        return rng.standard_normal(count) + rng.normal(size=None if faulty else count)

    return Study.batched(draw, truth=0.0)


def a_chain_from_call_to_call(faulty: bool) -> Study:
    state = 0.0

    def step(rng: Generator) -> float:
        nonlocal state
        state = MEMORY * (state if faulty else rng.standard_normal()) + SHOCK * rng.standard_normal()
        return state

    return Study(step, truth=0.0)


@pytest.mark.parametrize("make", [rows_of_one_chain, a_draw_without_its_size, a_chain_from_call_to_call])
def test_dependent_replicates(make: Callable[[bool], Study]) -> None:
    """Each replicate has the right law, but they are worth far fewer independent ones than they seem."""

    def claim(faulty: bool, **options: Any) -> Finding:
        return checks.bias(make(faulty), **options)

    fault = f"{make.__name__.replace('_', ' ')}, the bias is small"
    assert caught(claim, True, False, fault, expect="inconclusive")
