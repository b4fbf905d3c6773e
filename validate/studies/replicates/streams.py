"""The random streams of a study. Stored results depend on this derivation: changing it needs a new format version.

BLAKE2b of (seed, name, size) is the key of a Philox4x64 generator. Its output at counter i + 1 is the state of the
PCG64DXSM generator of replicate i, or of block i in a batched study, whose key leaves out the size.
"""

import functools
import hashlib
import json
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]


def stream_words(seed: int, name: str, size: float | None, first: int, count: int) -> Words:
    """Four words for each of the streams `first` to `first + count - 1`."""
    identity = json.dumps([seed, name, None if size is None else float(size)])
    key = int.from_bytes(hashlib.blake2b(identity.encode(), digest_size=16).digest(), "little")
    return np.random.Philox(key=key, counter=first).random_raw(4 * count).reshape(count, 4)


def _once_set_up(name: str) -> property:
    def read(sequence: "_StreamSeed") -> Any:
        sequence.set_up()
        return getattr(np.random.SeedSequence, name).__get__(sequence)

    return property(read)


class _StreamSeed(np.random.SeedSequence):
    """A SeedSequence that hands its four words straight to a bit generator.

    Setting one up costs ten times as much as the rest of a stream, so that waits until something else is asked of it.
    """

    words: Words | None = None
    is_set_up = False

    def set_up(self) -> None:
        if self.words is not None and not self.is_set_up:
            self.is_set_up = True
            super().__init__(self.words.tolist())

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if n_words == 4 and dtype is np.uint64 and self.words is not None:
            return self.words
        self.set_up()
        return super().generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        self.set_up()
        return super().spawn(n_children)

    def __reduce__(self) -> Any:
        """A copy is a plain SeedSequence, which spawns the same children and needs no esseen to load."""
        return functools.partial(np.random.SeedSequence, **self.state), ()


for _name in ("entropy", "spawn_key", "pool_size", "pool", "n_children_spawned"):
    setattr(_StreamSeed, _name, _once_set_up(_name))


def generator(words: Words) -> np.random.Generator:
    seed = _StreamSeed.__new__(_StreamSeed)
    seed.words = words
    return np.random.Generator(np.random.PCG64DXSM(seed))


def was_used(rng: np.random.Generator, words: Words) -> bool:
    """Whether anything was drawn or derived from a generator made from these words."""
    derived = getattr(rng.bit_generator.seed_seq, "is_set_up", False)
    return derived or rng.bit_generator.state != generator(words).bit_generator.state


Seeder = Callable[[Words], Iterator[None]]
"""From the words of several streams to an iterator, each step of which seeds a global generator for the next."""


def _seeding_numpy(words: Words) -> Iterator[None]:
    return map(np.random.seed, words[:, :2].astype("<u8").view("<u4"))


def _seeding_python(words: Words) -> Iterator[None]:
    return map(random.seed, (high << 64 | low for high, low in words[:, 2:].tolist()))


def _seeding_torch(words: Words) -> Iterator[None]:
    return map(sys.modules["torch"].default_generator.manual_seed, (words[:, 0] ^ words[:, 2]).tolist())


def _torch() -> Any:
    """PyTorch, if it has been loaded. It takes seconds to import, so esseen never does."""
    return torch if hasattr(torch := sys.modules.get("torch"), "default_generator") else None


def global_seeders() -> tuple[Seeder, ...]:
    """For `np.random`, `random` and PyTorch on the CPU. All are Mersenne Twisters, so each needs words of its own."""
    return (_seeding_numpy, _seeding_python, *([_seeding_torch] if _torch() else []))


def seed_globals(words: Words) -> None:
    for seeder in global_seeders():
        next(seeder(words[np.newaxis]))


def probe_globals() -> dict[Seeder, float]:
    """One draw from each global generator, which tells its states apart."""
    draws: dict[Seeder, float] = {_seeding_numpy: np.random.random(), _seeding_python: random.random()}
    torch = _torch()
    if torch:
        draws[_seeding_torch] = torch.rand((), dtype=torch.float64, device="cpu").item()
    return draws


@contextmanager
def borrowed_globals() -> Iterator[None]:
    """Leave the global generators as they were found, so that a study disturbs no other code."""
    numpy_state = np.random.get_state(legacy=False)
    python_state = random.getstate()
    torch = _torch()
    torch_state = torch and torch.default_generator.get_state()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
        if torch:
            torch.default_generator.set_state(torch_state)
