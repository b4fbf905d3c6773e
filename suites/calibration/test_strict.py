"""Wrong verdicts of the strict checks, and of those on kernels and posteriors, over all their looks.

A strict check can fail wrongly only if the claim is exactly true, so that is where its fails are counted.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator
from scipy import special, stats

from esseen import Finding, Study, checks, unrecorded
from esseen.suites.calibration.oracles import Floats
from esseen.suites.calibration.rates import ALPHA, RIGHT, WRONG_FAIL, WRONG_PASS, claim_rates, mistake
from esseen.suites.profiles import by_profile, sampled

Claim = Callable[..., Finding]
"""`claim(seed, **options)` makes a study with that seed, and judges it."""

MOST = 4096
SHIFT = 0.2
SHIFT_DISTANCE = float(2 * special.ndtr(SHIFT / 2) - 1)
"""The Kolmogorov distance between standard normal laws that are `SHIFT` apart."""


def _of(draw: Callable[[Generator, int], Any], check: Callable[..., Finding], *arguments: Any, **fixed: Any) -> Claim:
    def claim(seed: int, **options: Any) -> Finding:
        return check(Study.batched(draw, truth=0.0, name="inner", seed=seed), *arguments, **fixed, **options)

    return claim


def _normals(rng: Generator, count: int) -> Floats:
    return rng.standard_normal(count)


def _tests(rng: Generator, count: int) -> dict[str, Floats]:
    z = rng.standard_normal(count)
    return {"estimate": z, "se": np.ones(count), "pvalue": special.ndtr(z)}


def _against_a_study(seed: int, **options: Any) -> Finding:
    first, second = (
        Study.batched(lambda rng, n: rng.poisson(3, n), name=name, seed=seed) for name in ("inner", "other")
    )
    return checks.distribution(first, second, **options)


def _kernel(seed: int, shift: float = 0.0, **options: Any) -> Finding:
    """It is not reversible: the two coordinates turn about each other."""

    def step(rng: Generator, x: Floats) -> Floats:
        return np.asarray(0.28 * x[:, ::-1] * [1, -1] + 0.96 * rng.standard_normal(x.shape) + [shift, 0])

    study = Study.chain(
        step, lambda rng, count: rng.standard_normal((count, 2)), steps=1, batched=True, name="inner", seed=seed
    )
    return checks.invariance(study, **options)


def _posterior(seed: int, shift: float = 0.0, **options: Any) -> Finding:
    """With one draw the true value is above it with probability Phi(shift / sqrt 2), where a half is right."""

    def fit(rng: Generator, y: Floats) -> Floats:
        return rng.normal(y[:, None] / 2 - shift * math.sqrt(0.5), math.sqrt(0.5), (len(y), 1 if shift else 9))

    study = Study.posterior(_normals, lambda rng, theta: rng.normal(theta), fit, batched=True, name="inner", seed=seed)
    return checks.uniformity(study, **options)


EXACTLY_TRUE: dict[str, Claim] = {
    "a continuous law": _of(lambda rng, n: rng.gamma(4, size=n), checks.distribution, stats.gamma(4)),
    "a discrete law": _of(lambda rng, n: rng.poisson(3, n), checks.distribution, stats.poisson(3)),
    "a law of many outcomes": _of(
        lambda rng, n: rng.integers(10**6, size=n), checks.distribution, stats.randint(0, 10**6)
    ),
    "a law in float16": _of(
        lambda rng, n: rng.standard_normal(n).astype(np.float16), checks.distribution, stats.norm()
    ),
    "a log density": _of(_normals, checks.distribution, logpdf=lambda x: -x * x / 2),
    "a mapping": _of(
        lambda rng, n: rng.random((n, 3)).argsort(axis=1),
        checks.distribution,
        dict.fromkeys(itertools.permutations(range(3)), 1 / 6),
    ),
    "a joint law": _of(lambda rng, n: rng.dirichlet([2, 3, 5], n), checks.distribution, stats.dirichlet([2, 3, 5])),
    "the law of a study": _against_a_study,
    "invariance": _kernel,
    "ranks": _of(lambda rng, n: rng.integers(20, size=n), checks.uniformity, ranks=19),
    "a posterior": _posterior,
    "p-values": _of(_tests, checks.uniformity),
    "conservative p-values": _of(_tests, checks.uniformity, conservative=True),
    "bias": _of(_normals, checks.bias),
    "variance": _of(_normals, checks.variance, 1.0),
    "covariance": _of(lambda rng, n: rng.standard_normal((n, 2)), checks.covariance, np.eye(2)),
    "quantile": _of(_normals, checks.quantile, 0.5, 0.0),
    "coverage": _of(_tests, checks.coverage),
    "rejection rate": _of(_tests, checks.rejection_rate),
}


def _equal_coins(seed: int, **options: Any) -> Finding:
    """Against independent ones. Both are 0 with probability a half, where a quarter is right."""
    equal = Study.batched(lambda rng, n: rng.integers(2, size=(n, 1)).repeat(2, axis=1), name="inner", seed=seed)
    independent = Study.batched(lambda rng, n: rng.integers(2, size=(n, 2)), name="other", seed=seed)
    return checks.distribution(equal, independent, **options)


ON_THE_EDGE: dict[str, tuple[Claim, float]] = {
    "a log density": (_of(_normals, checks.distribution, logpdf=lambda x: -((x - SHIFT) ** 2) / 2), SHIFT_DISTANCE),
    "a mapping": (_of(lambda rng, n: rng.choice(["a", "b"], n), checks.distribution, {"a": 0.4, "b": 0.6}), 0.1),
    "a joint law": (_equal_coins, 0.25),
    "invariance": (functools.partial(_kernel, shift=SHIFT), SHIFT_DISTANCE),
    "a posterior": (functools.partial(_posterior, shift=SHIFT), float(special.ndtr(SHIFT / math.sqrt(2)) - 0.5)),
}


def _looks() -> dict[str, Any]:
    return {"alpha": ALPHA, "first_look": 512, "max_replicates": by_profile(quick=1024, thorough=MOST)}


def _seed(rng: Generator) -> int:
    return int(rng.integers(2**53))


@pytest.mark.parametrize("name", sampled(EXACTLY_TRUE, "the law of a study", "ranks", "quantile"))
def test_exactly_true(name: str) -> None:
    """How often a strict check refutes a claim that is exactly true, when it may stop at any look."""

    def run(rng: Generator) -> int:
        with unrecorded():
            finding = EXACTLY_TRUE[name](_seed(rng), strict=True, **_looks())
        return WRONG_FAIL if finding.verdict == "fail" else RIGHT

    assert all(claim_rates(run, f"{name}, exactly true and judged strictly", verdicts=["fail"]))


@pytest.mark.parametrize("name", sampled(ON_THE_EDGE, "a mapping"))
def test_on_the_edge(name: str) -> None:
    """Wrong verdicts on the edge of a stated tolerance."""
    claim, discrepancy = ON_THE_EDGE[name]

    def run(rng: Generator) -> int:
        judged = functools.partial(claim, _seed(rng), **_looks())
        return mistake(lambda tolerance: judged(tolerance=tolerance).verdict, discrepancy)

    assert all(claim_rates(run, f"{name}, on the edge"))


@pytest.mark.parametrize("cut", [0.5, pytest.param(0.002, marks=pytest.mark.esseen_thorough)])
def test_arcsine_distance(cut: float) -> None:
    """A pass rests on the upper limit of the arcsine distance. How often is that below the true distance?"""
    share = 1.3 * cut
    distance = math.asin(math.sqrt(share)) - math.asin(math.sqrt(cut))

    def run(rng: Generator) -> int:
        # At this alpha the test of independence may stop one true run in a thousand, which then has no interval.
        study = Study.from_results(rng.random(MOST) >= share, independent=True)
        with unrecorded():
            finding = checks.distribution(study, {0: cut, 1: 1 - cut}, alpha=ALPHA)
        (measure,) = (each for each in finding.measures if each.name == "the arcsine distance")
        return WRONG_PASS if measure.interval.upper < distance else RIGHT

    assert all(claim_rates(run, f"the arcsine distance, at a probability of {cut:g}", verdicts=["pass"]))


def test_always() -> None:
    """How often `always` passes a condition that fails just as often as its tolerance. No fail of it can be wrong."""

    def run(rng: Generator) -> int:
        with unrecorded():
            finding = checks.always(
                Study.from_results(rng.random(300)), lambda u: u > 0.01, tolerance=0.01, alpha=ALPHA
            )
        return WRONG_PASS if finding else RIGHT

    assert all(claim_rates(run, "always", verdicts=["pass"]))


def test_a_false_claim_is_counted() -> None:
    """The count of fails can exceed alpha: here the stated law is slightly wrong."""
    claim = _of(lambda rng, n: rng.integers(20, size=n) * (rng.random(n) > 0.04), checks.uniformity, ranks=19)

    def run(rng: Generator) -> int:
        with unrecorded():
            finding = claim(_seed(rng), **_looks())
        return WRONG_FAIL if finding.verdict == "fail" else RIGHT

    assert all(claim_rates(run, "ranks with too many zeros, taken for uniform", expect="fail", verdicts=["fail"]))
