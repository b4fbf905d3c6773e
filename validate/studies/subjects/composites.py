"""Subjects that esseen puts together from several of the user's functions, and that a pilot run may tune."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from esseen.arguments import accepts
from esseen.errors import UsageError
from esseen.stats.precision import StatedPrecision
from esseen.studies.parameters import Assembled, Parameters, bound, names_accepted


class Composite(Assembled):
    """A plain subject, or a `batched` one, which is called with a count."""

    streams: tuple[int, str]
    """The seed and the name of a pilot's streams. They are its own, so no replicate depends on another."""
    batched: bool
    precision: StatedPrecision = None

    functions: ClassVar[tuple[str, ...]]
    """The fields that hold the user's functions."""

    def takes(self, names: Sequence[str]) -> list[str]:
        return [name for field in self.functions for name in names_accepted(getattr(self, field), names)]

    def at(self, parameters: Parameters) -> Self:
        twin = copy.copy(self)
        for field in self.functions:
            setattr(twin, field, bound(getattr(self, field), parameters))
        return twin

    def prepare(self, seed: int, name: str, precision: StatedPrecision) -> None:
        """Take the settings of the study that calls it."""
        self.streams = seed, f"{name} (pilot)"
        self.precision = precision
        self.forget()

    @property
    @abstractmethod
    def under_test(self) -> Callable[..., Any]:
        """The function that gives a script's study its name."""

    @abstractmethod
    def require_signatures(self) -> None: ...

    @abstractmethod
    def __call__(self, rng: np.random.Generator, *count: int) -> Any: ...

    @abstractmethod
    def forget(self) -> None:
        """Drop what it has learnt of the user's functions, since they may have changed."""


def require_call(name: str, function: Any, *arguments: str) -> None:
    if not accepts(function, *arguments):
        hint = " With batched=True it also gets a count, and otherwise not." if name in ("draw", "prior") else ""
        raise UsageError(f"{name} must be a function that is called as {name}({', '.join(arguments)}).{hint}")
