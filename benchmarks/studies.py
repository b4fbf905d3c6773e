"""What a Study adds to each call, how its time grows with the replicates, and what it gains from all cores.

It runs in a process of its own, since the other benchmarks keep to one core.
"""

import random
from collections.abc import Callable
from functools import partial

import numpy as np
from timing import best_cpu_seconds, best_seconds

from esseen import Study, checks
from esseen.backends import cores, pools
from esseen.kernels import SGDCT, Model

CALLS = 50_000


def from_rng(rng: np.random.Generator) -> float:
    return rng.random()


def from_globals(rng: np.random.Generator) -> float:
    return np.random.random()


def from_both(rng: np.random.Generator) -> float:
    return np.random.random() + random.random()


def slope(rng: np.random.Generator) -> float:
    x = rng.standard_normal(2200)
    return float(np.polyfit(x, x + rng.standard_normal(2200), 1)[0])


def random_walk(rng: np.random.Generator) -> float:
    x = 1.0
    for step in rng.standard_normal(37_000).tolist():
        x += 0.01 * (1 - x) + 0.1 * step
    return x


def bare(subject: Callable[[np.random.Generator], float]) -> None:
    rng = np.random.default_rng(0)
    for _ in range(CALLS):
        subject(rng)


def judged(make: Callable[..., Study], replicates: int, parallel: bool | None) -> np.ndarray:
    """Through every look up to `replicates`, as a hard claim goes: no sample can certify so small a tolerance."""
    study = make(truth=1.0, name="benchmark", parallel=parallel)
    checks.mean(study, at_least=1 - 1e-9, at_most=1 + 1e-9, max_replicates=replicates, alpha=1e-12)
    return study.draw(replicates).estimate


def stop() -> None:
    """End the processes, so that the next run pays for starting them."""
    pools.processes(cores.usable()).abandon()


def main() -> None:
    for name, subject in [("rng", from_rng), ("np.random", from_globals), ("np.random and random", from_both)]:
        ours, alone = best_cpu_seconds(lambda f=subject: Study(f, parallel=False).draw(CALLS), partial(bare, subject))
        print(f"A Study adds {(ours - alone) / CALLS * 1e6:.1f} microseconds a call to a subject that uses {name}")

    estimator = SGDCT(Model("-theta*x"), theta=1.0, theta0=1.0, c_alpha=4, c_0=10, dt=0.1)
    works = {
        "SGDCT kernel, threads": (partial(Study.batched, estimator, [400]), 2**19),
        "Python loop, processes": (partial(Study, random_walk), 2**12),
        "np.polyfit, processes": (partial(Study, slope), 2**16),
    }
    for name, (make, replicates) in works.items():
        alone, shared = (partial(judged, make, parallel=parallel) for parallel in (False, True))
        if not np.array_equal(alone(replicates // 10), shared(replicates // 10)):
            raise SystemExit(f"{name}: one core and all cores give different replicates.")
        runs = [partial(run, count) for count in (replicates // 10, replicates) for run in (alone, shared)]
        short, short_shared, long, long_shared = best_seconds(
            *(work for run in runs for work in (stop, run)), rounds=3
        )[1::2]
        print(
            f"{name}: {short:.1f} s and {long:.1f} s on one core ({long / short:.1f} times for ten times the "
            f"replicates); {short / short_shared:.2f} and {long / long_shared:.2f} times as fast on {cores.usable()}"
        )


if __name__ == "__main__":
    main()
