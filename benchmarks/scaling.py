"""How time and peak memory grow when the path, or the count of paths, is ten times as large."""

import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from timing import best_cpu_seconds, use_one_core

from esseen.kernels import SGDCT, Euler, Model, fractional
from esseen.kernels.ergodic import ErgodicMean, Steps
from esseen.kernels.fractional.whitening import fgn_whitener

Job = Callable[[], object]
Prepare = Callable[[int, int], Job]
"""From a count and a length to the call that is measured, so that making its input is not."""

DT, HURST = 0.1, 0.7
LINEAR, WITH_LOGARITHMS = 12, 25
# Python's own small objects vary a little from call to call.
FLAT = 1.05


def main() -> None:
    rng, model = np.random.default_rng(0), Model("-theta*x")
    euler = Euler(model, theta=1, dt=DT)
    sgdct = SGDCT(model, theta=1, theta0=2, c_alpha=4, c_0=10, dt=DT)
    mean = ErgodicMean(model, "cos(x)", Steps(0.5, 1 / 3), theta=1)
    likelihood = fractional.Likelihood(Model("theta*x"), HURST, DT)

    def fgn(count: int, n: int) -> Job:
        return partial(fractional.fgn, rng, count, n, HURST)

    def whiten(count: int, n: int) -> Job:
        return partial(fgn_whitener(HURST, n).whiten, fractional.fgn(rng, count, n, HURST))

    def mle(count: int, n: int) -> Job:
        return partial(likelihood.mle, fractional.fou(rng, count, n, HURST, theta=-1, dt=DT))

    print()
    print_cells(
        "ten times the size", "from count x length", "time, by length", "time, by count", "peak memory, by length"
    )
    print_row("Euler", lambda count, n: partial(euler, rng, count, [n * DT]), 512, LINEAR, streams=True)
    print_row("SGDCT", lambda count, n: partial(sgdct, rng, count, [n * DT]), 512, LINEAR, streams=True)
    print_row("ErgodicMean", lambda count, n: partial(mean, rng, count, [n]), 512, LINEAR, streams=True)
    # The first FFTs fit in a core's own cache at both lengths, and the second do not.
    print_row("fGn", fgn, 320, LINEAR, length=1000)
    print_row("fGn", fgn, 32, LINEAR)
    print_row("Fractional whitening", whiten, 4, WITH_LOGARITHMS)
    print_row("Fractional MLE", mle, 4, WITH_LOGARITHMS)


def print_row(
    name: str, prepare: Prepare, count: int, length_limit: float, *, length: int = 10_000, streams: bool = False
) -> None:
    jobs = [prepare(count, length), prepare(count, 10 * length), prepare(10 * count, length)]
    for job in jobs:
        job()
    base, longer, wider = best_cpu_seconds(*jobs)
    short, long = map(peak_bytes, jobs[:2])
    memory = f"{short / 1e3:,.0f} kB to {long / 1e3:,.0f} kB" + (f": {judged(long / short, FLAT)}" if streams else "")
    print_cells(
        name, f"{count} x {length:,}", judged(longer / base, length_limit), judged(wider / base, LINEAR), memory
    )


def print_cells(*cells: str) -> None:
    print("".join(f"{cell:<22}" for cell in cells).rstrip(), flush=True)


def judged(growth: float, limit: float) -> str:
    return f"{growth:.2f} <= {limit:g} met" if growth <= limit else f"{growth:.2f} > {limit:g} MISSED"


def peak_bytes(job: Job) -> int:
    """NumPy and Numba both allocate where tracemalloc sees it. SciPy's FFT keeps some work space of its own."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


if __name__ == "__main__":
    use_one_core()
    main()
