"""What every benchmark shares: timing beside a peer in the same run, and a check that both did the same work."""

import platform
import time
from collections.abc import Callable

import llvmlite.binding
import numpy as np
from numpy.typing import NDArray
from scipy import stats

Work = Callable[[], NDArray[np.float64]]

ROUNDS = 5


def print_header() -> None:
    features = llvmlite.binding.get_host_cpu_features()
    vectors = "AVX-512" if features.get("avx512f") else "no AVX-512"
    print(f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}, {vectors}, one core, best of {ROUNDS}")
    print(f"{'work':<40}{'esseen, ns':>12}{'peer, ns':>12}{'ratio':>8}   peer")


def compare(name: str, ours: Work, peer: Work, peer_name: str, units: int) -> None:
    """Print the time per unit of work of each side."""
    # The first calls compile. Their results guard against timing two different computations.
    if stats.ks_2samp(ours().ravel(), peer().ravel()).pvalue < 1e-6:
        raise SystemExit(f"{name}: esseen and {peer_name} give different laws.")
    print_row(name, best_seconds(ours, peer) / units, peer_name)


def print_row(name: str, seconds: NDArray[np.float64], peer_name: str) -> None:
    best = seconds * 1e9
    print(f"{name:<40}{best[0]:>12.2f}{best[1]:>12.2f}{best[1] / best[0]:>8.1f}   {peer_name}")


def best_seconds(*works: Callable[[], object]) -> NDArray[np.float64]:
    """Rounds alternate, so a busy machine slows all alike."""
    return np.min([[_seconds(work) for work in works] for _ in range(ROUNDS)], axis=0)


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
