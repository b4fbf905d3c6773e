"""What a Study adds to each call, how its time grows with the replicates, and what it gains from all cores.

It runs in a process of its own, since the other benchmarks keep to one core.
"""

import random
from collections.abc import Callable
from functools import partial

import numpy as np
from timing import best_seconds

from esseen import Study, checks
from esseen.executors import cores
from esseen.kernels import SGDCT, Model

CALLS = 200_000


def from_rng(rng: np.random.Generator) -> float:
    return rng.random()


def from_globals(rng: np.random.Generator) -> float:
    return np.random.random()


def from_both(rng: np.random.Generator) -> float:
    return np.random.random() + random.random()


def slope(rng: np.random.Generator) -> float:
    x = rng.standard_normal(2000)
    return float(np.polyfit(x, x + rng.standard_normal(2000), 1)[0])


def bare(subject: Callable[[np.random.Generator], float]) -> None:
    rng = np.random.default_rng(0)
    for _ in range(CALLS):
        subject(rng)


def judged(make: Callable[..., Study], replicates: int, parallel: bool | None) -> np.ndarray:
    """Through every look up to `replicates`, as a hard claim goes: no sample can certify so small a tolerance."""
    study = make(truth=1.0, name="benchmark", parallel=parallel)
    checks.mean(study, at_least=1 - 1e-9, at_most=1 + 1e-9, max_replicates=replicates, alpha=1e-12)
    return study.draw(replicates).estimate


def main() -> None:
    for name, subject in [("rng", from_rng), ("np.random", from_globals), ("np.random and random", from_both)]:
        ours, alone = best_seconds(lambda f=subject: Study(f, parallel=False).draw(CALLS), partial(bare, subject))
        print(f"A Study adds {(ours - alone) / CALLS * 1e6:.1f} microseconds a call to a subject that uses {name}")

    estimator = SGDCT(Model("-theta*x"), theta=1.0, theta0=1.0, c_alpha=4, c_0=10, dt=0.1)
    works = {
        "SGDCT kernel, threads": (partial(Study.batched, estimator, [400]), 2**18),
        "np.polyfit, processes": (partial(Study, slope), 2**15),
    }
    for name, (make, replicates) in works.items():
        runs = [partial(judged, make, *case) for case in [(replicates, False), (replicates, None)]]
        if not np.array_equal(runs[0](), runs[1]()):
            raise SystemExit(f"{name}: one core and all cores give different replicates.")
        one, several, tenth = best_seconds(*runs, partial(judged, make, replicates // 10, False))
        print(
            f"{name}: {one:.2f} s on one core, {one / several:.2f} times as fast on {cores.usable()}; "
            f"ten times the replicates take {one / tenth:.1f} times as long"
        )


if __name__ == "__main__":
    main()
