"""The random streams of a study. Stored results depend on this derivation: changing it needs a new format version.

BLAKE2b of (seed, name, size) is the key of a Philox4x64 generator. Its output at counter i + 1 is the state of the
PCG64DXSM generator of replicate i, or of block i in a batched study, whose key leaves out the size.
"""

import hashlib
import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import NDArray

Words = NDArray[np.uint64]


def stream_words(seed: int, name: str, size: float | None, first: int, count: int) -> Words:
    """Four words for each of the streams `first` to `first + count - 1`."""
    identity = json.dumps([seed, name, None if size is None else float(size)])
    key = int.from_bytes(hashlib.blake2b(identity.encode(), digest_size=16).digest(), "little")
    return np.random.Philox(key=key, counter=first).random_raw(4 * count).reshape(count, 4)


class _GivenState(ISpawnableSeedSequence):
    """Hands four words straight to a bit generator. A SeedSequence costs ten times as much, so it is made on need."""

    def __init__(self, words: Words) -> None:
        self.words = words
        self.sequence: np.random.SeedSequence | None = None

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if n_words == 4 and dtype is np.uint64:
            return self.words
        return self._sequence().generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> list[Self]:
        return self._sequence().spawn(n_children)  # type: ignore[return-value]

    def _sequence(self) -> np.random.SeedSequence:
        self.sequence = self.sequence or np.random.SeedSequence(self.words.tolist())
        return self.sequence


def generator(words: Words) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64DXSM(_GivenState(words)))  # type: ignore[arg-type]


def was_used(rng: np.random.Generator, words: Words) -> bool:
    """Whether anything was drawn or spawned from a generator made from these words."""
    seeds = rng.bit_generator.seed_seq
    spawned = isinstance(seeds, _GivenState) and seeds.sequence is not None
    return spawned or rng.bit_generator.state != generator(words).bit_generator.state


Seeder = Callable[[Words], Iterator[None]]
"""From the words of several streams to an iterator, each step of which seeds a global generator for the next."""


def _seeding_numpy(words: Words) -> Iterator[None]:
    return map(np.random.seed, words[:, :2].astype("<u8").view("<u4"))


def _seeding_python(words: Words) -> Iterator[None]:
    return map(random.seed, (high << 64 | low for high, low in words[:, 2:].tolist()))


GLOBAL_SEEDERS = (_seeding_numpy, _seeding_python)
"""For `np.random` and `random`. Both are Mersenne Twisters, so each needs words of its own."""


def seed_globals(words: Words) -> None:
    for seeder in GLOBAL_SEEDERS:
        next(seeder(words[np.newaxis]))


def probe_globals() -> tuple[float, float]:
    """One draw from each global generator, in the order of their seeders, which tells their states apart."""
    return np.random.random(), random.random()


@contextmanager
def borrowed_globals() -> Iterator[None]:
    """Leave the global generators as they were found, so that a study disturbs no other code."""
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
