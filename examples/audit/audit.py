"""What the audits share: ranges that recur, a few laws, and one way to state a case.

Run `esseen run .` in this folder. A sampler with a known bug has two cases: where it is right, and where it is not.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy import stats

from esseen import Finding, Range, Study, checks

BUDGET = 3_000_000
"""About a third of a search's default, so that the whole audit takes minutes."""

SHAPE = Range(1e-3, 1e6, "log")
SCALE = Range(1e-6, 1e6, "log")
PLACE = Range(-1e3, 1e3)
CHANCE = Range(1e-6, 1 - 1e-6, "logit")


def whole(low: float, high: float) -> Range:
    return Range(low, high, "log", integer=True)


class Case(NamedTuple):
    """`sampler(rng, count, ...)` should have the law `law(...)` at each point of `over`. `known` names a real bug."""

    sampler: Callable[..., Any]
    law: Any
    over: Mapping[str, Any]
    known: str = ""
    expect: str | None = None


def cases(table: Mapping[str, Case]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("case", table.values(), ids=table)


def searched(case: Case) -> Finding:
    study = Study.batched(case.sampler, over=case.over or None)
    expect = case.expect or ("fail" if case.known else "pass")
    return checks.distribution(study, case.law, replicates=BUDGET, known=case.known, expect=expect)


def uniform_orders(length: int) -> dict[tuple[int, ...], float]:
    orders = list(itertools.permutations(range(length)))
    return dict.fromkeys(orders, 1 / len(orders))


def weights(rng: np.random.Generator, length: int) -> list[float]:
    """Probabilities that differ by many powers of ten, some of which are 0."""
    raw = np.exp(rng.normal(0, 3, length)) * (rng.random(length) < 0.8)
    raw[rng.integers(length)] += 1
    return (raw / raw.sum()).tolist()


def triangular(low: float, width: float, mode: float) -> Any:
    return stats.triang(mode, low, width)
