"""Faults in tails, supports, joint laws, kernels and posteriors; and right samplers at the edge of what floats hold."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from scipy import stats

from esseen import Finding, Study, checks
from esseen.suites.faults.kinds import KINDS
from esseen.suites.faults.pairs import Floats, caught


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_kind(kind: Callable[..., Finding]) -> None:
    """The obvious check, at default options, catches the fault and passes its twin."""

    def claim(faulty: bool, **options: Any) -> Finding:
        return kind(faulty, Study.batched, **options)

    assert caught(claim, True, False, f"{kind.__name__.replace('_', ' ')}, the claim holds", expect=KINDS[kind])


def _in_single(values: Floats) -> Any:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _in_bfloat16(values: Floats) -> Any:
    """Eight bits of each value, kept in single precision, as NumPy has no such type."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.rint(fractions * 256) / 256, exponents).astype(np.float32)


EXTREMES: dict[str, tuple[Any, Callable[[Floats], Any], Any]] = {
    "gamma that underflows": (stats.gamma(0.005), np.asarray, stats.gamma(0.0052)),
    "gamma that mostly underflows": (stats.gamma(0.001), np.asarray, stats.gamma(0.00105)),
    "beta in float32": (stats.beta(5, 0.2), _in_single, stats.beta(5, 0.21)),
    "gamma in float32": (stats.gamma(0.01), _in_single, stats.gamma(0.0105)),
    "Pareto that overflows float32": (stats.pareto(0.1), _in_single, stats.pareto(0.105)),
    "Poisson of rate 0": (stats.poisson(0), np.asarray, stats.poisson(0.001)),
    "Bernoulli of probability 0": (stats.bernoulli(0), np.asarray, stats.bernoulli(0.001)),
    "von Mises off centre": (stats.vonmises(0.5, loc=3), np.asarray, stats.vonmises(0.5, loc=math.pi)),
    "normal in bfloat16": (stats.norm(), _in_bfloat16, stats.norm(0.02)),
}


@pytest.mark.parametrize("name", EXTREMES)
def test_right_sampler(name: str) -> None:
    """Draws are compared at their own precision. That still refutes a law nearby."""
    law, rounded, nearby = EXTREMES[name]

    def claim(source: Any, **options: Any) -> Finding:
        def draw(rng: np.random.Generator, count: int) -> Any:
            return rounded(source.rvs(count, random_state=rng))

        study = Study.batched(draw, block=8192, precision="bfloat16" if rounded is _in_bfloat16 else None)
        return checks.distribution(study, law, **options)

    assert caught(claim, nearby, law, f"a parameter slightly off, the draws are those of a {name}")
