"""What an experiment adds to its methods, how it grows with its cells, and what pairing and `solve` cost."""

import functools
import itertools
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from esseen import Experiment, Study, checks, unrecorded

REPLICATES, SEEDS = 1000, 10


def generate(rng: np.random.Generator, n: int) -> Any:
    return rng.laplace(size=n)


def first(rng: np.random.Generator, data: Any) -> Any:
    return {"estimate": data[0], "se": 1.0}


def seconds(work: Callable[[], object], rounds: int = 1) -> float:
    def timed() -> float:
        started = time.process_time()
        work()
        return time.process_time() - started

    return min(timed() for _ in range(rounds))


def grid(cells: int, store: str | None = None) -> None:
    methods = {"a": first, "b": first}
    experiment = Experiment(lambda rng, k: generate(rng, 20), methods, {"k": range(cells // 2)}, truth=0, store=store)
    experiment.performance(REPLICATES)


def with_a_store(cells: int) -> None:
    """Each is the least of three rounds, taken in turns."""
    rounds = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as store:
            rounds.append([seconds(functools.partial(grid, cells, each)) for each in (None, store, store)])
    plain, writing, reading = np.min(rounds, axis=0)
    print(f"A store adds {writing / plain - 1:.1%} to {cells:,} cells. Reading takes {reading / plain:.2f} as long.")


def bare(cells: int) -> None:
    rng = np.random.default_rng()
    for _ in range(cells // 2 * REPLICATES):
        data = generate(rng, 20)
        first(rng, data), first(rng, data)


def against_the_mean(trimmed: int, seed: int, first_look: int | None) -> tuple[int, int]:
    """Of 25 values. Trimming 12 from each end leaves the median."""
    methods = {
        "trimmed": lambda rng, data: np.sort(data)[trimmed:-trimmed].mean(),
        "mean": lambda rng, data: data.mean(),
    }
    experiment = Experiment(generate, methods, {"n": [25]}, truth=0, seed=seed)
    apart = [
        Study(lambda rng, method=method: method(rng, generate(rng, 25)), truth=0, name=name, seed=seed)
        for name, method in methods.items()
    ]
    paired, separate = (
        checks.better(*studies, first_look=first_look) for studies in (map(experiment.study, methods), apart)
    )
    assert paired
    assert separate
    return paired.replicates, separate.replicates


def t_test(rng: np.random.Generator, data: Any) -> Any:
    size = data.shape[1]
    statistic = np.diff(data.mean(axis=1))[0] / np.sqrt(data.var(axis=1, ddof=1).sum() / size)
    return {"pvalue": 2 * special.stdtr(2 * size - 2, -abs(statistic))}


def solve() -> None:
    experiment = Experiment(lambda rng, n: rng.normal([[0], [0.5]], size=(2, n)), {"t": t_test}, {"n": [20]})
    print(experiment.solve("n", "t", power=0.8))


if __name__ == "__main__":
    with unrecorded():
        small, large = seconds(lambda: grid(100), 3), seconds(lambda: grid(1000))
        added = (small - seconds(lambda: bare(100), 3)) / (100 * REPLICATES)
        print(f"An experiment adds {1e6 * added:.1f} microseconds a call.")
        print(f"1,000 cells take {large:.1f} s, or {large / small:.1f} times as long as 100.")
        with_a_store(1000)
        for trimmed, first_look in itertools.product((12, 1), (None, 64)):
            paired, separate = np.mean([against_the_mean(trimmed, seed, first_look) for seed in range(SEEDS)], axis=0)
            print(f"{trimmed=}, {first_look=}: {paired:,.0f} paired replicates, or {separate:,.0f} separate ones.")
        print(f"solve takes {seconds(solve):.1f} s.")
