"""How often a search finds a fault whose place it is not told, beside Hypothesis with a Kolmogorov test.

Usage: python benchmarks/searches.py [SEEDS]
"""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import hypothesis
import numpy as np
from hypothesis import strategies
from scipy import stats

from esseen import Range, Study, checks

Sampler = Callable[..., Any]
EXAMPLES = 100
DRAWS_AN_EXAMPLE = 50_000


class Fault(NamedTuple):
    """A sampler that is wrong somewhere in its ranges, its right twin, their law, and an ordinary point."""

    wrong: Sampler
    right: Sampler
    law: Callable[..., Any]
    over: dict[str, Range]
    ordinary: dict[str, float]
    twin_over: dict[str, Range] | None = None


def poisson(rng: np.random.Generator, count: int, mean: float) -> Any:
    return rng.poisson(mean, count)


def poisson_as_a_normal(rng: np.random.Generator, count: int, mean: float) -> Any:
    return np.rint(rng.normal(mean, mean**0.5, count)) if mean >= 100 else rng.poisson(mean, count)


def binomial_with_a_leaking_mode(rng: np.random.Generator, count: int, n: int, p: float) -> Any:
    draws = rng.binomial(n, p, count)
    if 30 <= n * min(p, 1 - p) <= 60:
        draws += (draws == int((n + 1) * p)) & (rng.random(count) < 0.15)
    return draws


def student_with_a_short_angle(rng: np.random.Generator, count: int, df: float) -> Any:
    return np.tan(0.99 * np.pi * (rng.random(count) - 0.5)) if df == 1 else rng.standard_t(df, count)


def beta_with_a_high(rng: np.random.Generator, count: int, a: float, b: float) -> Any:
    return rng.beta(1.05 * a if max(a, b) <= 1 else a, b, count)


def gamma_without_rejection(rng: np.random.Generator, count: int, shape: float) -> Any:
    if not 1 <= shape <= 2:
        return rng.gamma(shape, size=count)
    d = shape - 1 / 3
    roots = 1 + rng.normal(size=2 * count) / (9 * d) ** 0.5
    return d * roots[roots > 0][:count] ** 3


def von_mises_as_a_normal(rng: np.random.Generator, count: int, kappa: float) -> Any:
    return rng.normal(0, kappa**-0.5, count) if kappa >= 20 else rng.vonmises(0, kappa, count)


FAULTS = {
    "Poisson": Fault(
        poisson_as_a_normal, poisson, lambda mean: stats.poisson(mean), {"mean": Range(1e-3, 1e9, "log")}, {"mean": 4}
    ),
    "binomial": Fault(
        binomial_with_a_leaking_mode,
        lambda rng, count, n, p: rng.binomial(n, p, count),
        lambda n, p: stats.binom(n, p),
        {"n": Range(1, 1e6, "log", integer=True), "p": Range(1e-4, 0.9999, "logit")},
        {"n": 20, "p": 0.3},
    ),
    "Student": Fault(
        student_with_a_short_angle,
        lambda rng, count, df: rng.standard_t(df, count),
        lambda df: stats.t(df),
        {"df": Range(0.5, 1e6, "log")},
        {"df": 5},
    ),
    "beta": Fault(
        beta_with_a_high,
        lambda rng, count, a, b: rng.beta(a, b, count),
        lambda a, b: stats.beta(a, b),
        {"a": Range(0.3, 1e4, "log"), "b": Range(0.3, 1e4, "log")},
        {"a": 2, "b": 5},
    ),
    "gamma": Fault(
        gamma_without_rejection,
        lambda rng, count, shape: rng.gamma(shape, size=count),
        lambda shape: stats.gamma(shape),
        {"shape": Range(0.05, 1e9, "log")},
        {"shape": 3},
    ),
    "von Mises": Fault(
        von_mises_as_a_normal,
        lambda rng, count, kappa: rng.vonmises(0, kappa, count),
        lambda kappa: stats.vonmises(kappa),
        {"kappa": Range(1e-6, 1e9, "log")},
        {"kappa": 2},
    ),
    "NumPy's Poisson": Fault(
        poisson,
        poisson,
        lambda mean: stats.poisson(mean),
        {"mean": Range(1e-3, 1e15, "log")},
        {"mean": 4},
        twin_over={"mean": Range(1e-3, 1e11, "log")},
    ),
}


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return function(), time.process_time() - started


def kolmogorov_pvalue(draws: Any, law: Any) -> float:
    """Right for a discrete law too, where it is conservative."""
    values, counts = np.unique(draws, return_counts=True)
    up_to = counts.cumsum() / len(draws)
    below = law.cdf(values - 1 if hasattr(law, "pmf") else values)
    distance = max(np.abs(up_to - law.cdf(values)).max(), np.abs(up_to - counts / len(draws) - below).max())
    return float(stats.kstwobign.sf(distance * len(draws) ** 0.5))


def hypothesis_finds(fault: Fault, seed: int) -> bool:
    """Its examples come from the same scales, and share the same error rate of 1e-6."""
    places = {name: strategies.floats(0, 1).map(values.at) for name, values in fault.over.items()}
    rng = np.random.default_rng(seed)

    @hypothesis.seed(seed)
    @hypothesis.settings(max_examples=EXAMPLES, deadline=None, database=None, phases=[hypothesis.Phase.generate])
    @hypothesis.given(strategies.fixed_dictionaries(places))
    def test(point: dict[str, float]) -> None:
        pvalue = kolmogorov_pvalue(fault.wrong(rng, DRAWS_AN_EXAMPLE, **point), fault.law(**point))
        assert not pvalue < 1e-6 / EXAMPLES

    try:
        test()
    except (AssertionError, hypothesis.errors.Flaky):
        return True
    return False


def row(name: str, fault: Fault, seeds: range) -> str:
    def searched(sampler: Sampler, over: dict[str, Range], seed: int) -> tuple[Any, float]:
        return timed(lambda: checks.distribution(Study.batched(sampler, over=over, seed=seed), fault.law))

    ordinary = Study.batched(fault.right, over=fault.over).where(**fault.ordinary)
    one_pass = min(timed(lambda: checks.distribution(ordinary, fault.law))[1] for _ in range(2))
    wrong = [searched(fault.wrong, fault.over, seed) for seed in seeds]
    right = [searched(fault.right, fault.twin_over or fault.over, seed) for seed in seeds]
    peer = [timed(lambda seed=seed: hypothesis_finds(fault, seed)) for seed in seeds]  # type: ignore[misc]
    found = [seconds for finding, seconds in wrong if finding.verdict == "fail"]
    cells = [
        name,
        len(found),
        f"{max(found, default=0):.1f} s, or {max(found, default=0) / one_pass:.1f} passes",
        f"{sum(finding.verdict == 'pass' for finding, _ in right)} in {np.median([each[1] for each in right]):.1f} s",
        f"{sum(each[0] for each in peer)} in {np.median([each[1] for each in peer]):.1f} s",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
    print(f"| Fault | Found of {len(seeds)} | Slowest find | Twin passes | Hypothesis finds |")
    print("| --- | --- | --- | --- | --- |")
    for name, fault in FAULTS.items():
        print(row(name, fault, seeds), flush=True)


if __name__ == "__main__":
    main()
