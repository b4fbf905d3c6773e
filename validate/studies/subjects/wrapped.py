"""Subjects whose outcomes pass through a further step: a statistic of the user's, or the reading of a run."""

from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from esseen.arguments import signature_of
from esseen.errors import BrokenReplicate, UsageError
from esseen.studies.parameters import Assembled, Parameters, bound, names_accepted
from esseen.studies.values.flattening import leaves
from esseen.studies.values.runs import Run, draws_and_weights

Statistic = Callable[[Any], Any]


@dataclass(frozen=True)
class Wrapped(Assembled):
    """It is called as its subject is, and has that one's parameters."""

    subject: Callable[..., Any]

    @property
    def __signature__(self) -> Any:
        return signature_of(self.subject)

    def takes(self, names: Sequence[str]) -> list[str]:
        return self.subject.takes(names) if isinstance(self.subject, Assembled) else names_accepted(self.subject, names)

    def at(self, parameters: Parameters) -> Self:
        placed = self.subject.at(parameters) if isinstance(self.subject, Assembled) else bound(self.subject, parameters)
        return replace(self, subject=placed)

    def __call__(self, rng: np.random.Generator, *arguments: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Running(Wrapped):
    """Each call of the subject gives a whole run."""

    def __call__(self, rng: np.random.Generator, *size: Any) -> Run:
        returned = self.subject(rng, *size)
        # A stream apart, so that `rng` still shows whether the subject has drawn from it.
        apart = np.random.Generator(rng.bit_generator.jumped())  # type: ignore[attr-defined]
        draws, weights = draws_and_weights(returned, "The subject")
        parts = leaves(draws).values() if isinstance(draws, Mapping) else [draws]
        if any(getattr(part, "ndim", 1) and isinstance(part, Sized) and not len(part) for part in parts):
            raise BrokenReplicate("has no draws")
        return Run(returned, draws, weights, apart)


@dataclass(frozen=True)
class Mapped(Wrapped):
    """Each replicate is replaced by its statistic. `leading` axes of an outcome count replicates and sizes."""

    statistic: Statistic
    leading: int

    def __call__(self, rng: np.random.Generator, *arguments: Any) -> Any:
        return of_each(self.statistic, self.subject(rng, *arguments), self.leading)

    def at(self, parameters: Parameters) -> Self:
        return replace(super().at(parameters), statistic=bound(self.statistic, parameters))


def of_each(statistic: Statistic, outcome: Any, leading: int) -> Any:
    """The statistic of each replicate in a batch, shaped as a batch."""
    if not leading:
        return statistic(outcome)
    return _stacked([of_each(statistic, row, leading - 1) for row in _rows(outcome)])


def _rows(batch: Any) -> list[Any]:
    if isinstance(batch, Mapping):
        return [dict(zip(batch, row, strict=True)) for row in zip(*map(_rows, batch.values()), strict=True)]
    if hasattr(batch, "iterrows"):
        return [row for _, row in batch.iterrows()]
    if not np.iterable(batch):
        raise UsageError(f"A batched subject must give a row for each replicate, not a {type(batch).__name__}.")
    return list(batch)


def _stacked(rows: list[Any]) -> Any:
    if not (rows and all(isinstance(row, Mapping) for row in rows)):
        return rows
    if any(row.keys() != rows[0].keys() for row in rows):
        raise UsageError("The function given to map must return the same names for every replicate.")
    return {name: _stacked([row[name] for row in rows]) for name in rows[0]}
