"""A row of the table: a kernel, its fastest peer, and the noise that it draws."""

import platform
from collections.abc import Callable, Mapping
from functools import partial

import llvmlite.binding
import numba
import numpy as np
from scipy import stats
from timing import ROUNDS, best_cpu_seconds

from esseen.kernels.lanes import LANES, Floats, Words
from esseen.kernels.noise import DRAWS_PER_COUNTER, GAUSSIAN, fill_noise, new_noise

Work = Callable[[], Floats]

_AVX_512 = bool(llvmlite.binding.get_host_cpu_features().get("avx512f"))
# Targets are stated for AVX-512. Narrower vectors are held to this share of them.
_SHARE = 1.0 if _AVX_512 else 0.6


def print_header(pinned: bool) -> None:
    processor = f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}, {'' if _AVX_512 else 'no '}AVX-512"
    print(f"{processor}, {'one core' if pinned else 'not pinned to a core'}, CPU time, best of {ROUNDS}")
    print(f"{'work':<38}{'esseen, ns':>11}{'/ noise':>9}{'peer, ns':>10}{'ratio':>7}{'target':>8}{'':8}fastest peer")


def compare(name: str, ours: Work, peers: Mapping[str, Work], *, units: int, target: float, draws: float = 1) -> None:
    """Check that every peer gives the kernel's law, then print the row."""
    sample = ours().ravel()
    for peer_name, peer in peers.items():
        if not stats.ks_2samp(sample, peer().ravel()).pvalue > 1e-6:
            raise SystemExit(f"{name}: esseen and {peer_name} give different laws.")
    print_row(name, ours, peers, units=units, target=target, draws=draws)


def print_row(
    name: str,
    ours: Callable[[], object],
    peers: Mapping[str, Callable[[], object]],
    *,
    units: int,
    target: float,
    draws: float = 1,
) -> None:
    """Times are for one unit of work, for which the kernel takes so many `draws`. All must be compiled already."""
    noise = partial(_draw_and_discard, np.zeros(2, np.uint64), int(units * draws))
    noise()
    own, limit, *others = best_cpu_seconds(ours, noise, *peers.values()) * 1e9 / units
    (best, fastest), *slower = sorted(zip(others, peers, strict=True))
    ratio, wanted = best / own, _SHARE * target
    rest = "".join(f"; {peer} {time:.1f}" for time, peer in slower)
    print(
        f"{name:<38}{own:>11.2f}{own / limit:>9.2f}{best:>10.2f}{ratio:>7.1f}{wanted:>8.1f}"
        f" {'met' if ratio >= wanted else 'MISSED':<7}{fastest}{rest}",
        flush=True,
    )


@numba.njit
def _draw_and_discard(key: Words, count: int) -> None:
    """The normals as a driver gets them, in rows that stay in the cache."""
    bits, noise = new_noise(1, LANES)
    for first_draw in range(0, count // LANES, DRAWS_PER_COUNTER):
        fill_noise(GAUSSIAN, key, 0, first_draw, bits, noise, 0)
