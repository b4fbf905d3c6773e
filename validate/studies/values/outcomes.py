"""Spells a set, a partition or any other hashable outcome as a text that is the same in every process."""

import dataclasses
import enum
import numbers
from collections.abc import Hashable, Set
from typing import Any

import numpy as np


def is_outcome(value: Any) -> bool:
    """Whether a value can come up again as an equal one. An object that equals only itself, as a graph does, cannot."""
    if isinstance(value, tuple):
        return all(map(is_outcome, value))
    if value is None or isinstance(value, Set | enum.Enum):
        return True
    return isinstance(value, Hashable) and type(value).__eq__ is not object.__eq__


def hashable(value: Any) -> Any:
    """A set as the frozen one that equals it, and a list or an array as a tuple. Any other value stays as it is."""
    if isinstance(value, Set):
        return frozenset(value)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value


def text_of(outcome: Any) -> str:
    """Equal sets, tuples, numbers and data classes get one text. Other objects go by their repr, or their fields."""
    if isinstance(outcome, np.generic):
        outcome = outcome.item()
    if isinstance(outcome, enum.Enum):
        return f"{type(outcome).__name__}.{outcome.name}"
    if isinstance(outcome, Set):
        return "{" + ", ".join(sorted(map(text_of, outcome))) + "}"
    if isinstance(outcome, tuple | list):
        return "(" + ", ".join(map(text_of, outcome)) + ")"
    if isinstance(outcome, numbers.Real) and outcome % 1 == 0:
        return str(int(outcome))  # type: ignore[call-overload]
    if dataclasses.is_dataclass(outcome):
        fields = tuple(getattr(outcome, each.name) for each in dataclasses.fields(outcome) if each.compare)
        return type(outcome).__name__ + text_of(fields)
    # The default repr holds an address.
    if repr(outcome) == object.__repr__(outcome) and hasattr(outcome, "__dict__"):
        return type(outcome).__name__ + text_of([value for _, value in sorted(vars(outcome).items())])
    return repr(outcome)


def texts_of(values: Any, leading: int) -> Any:
    """The text of each outcome, where the first `leading` axes count outcomes. None if some value is no outcome."""
    if not leading:
        return text_of(values) if is_outcome(values) else None
    if not (isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0):
        return None
    texts = [texts_of(each, leading - 1) for each in values]
    return None if None in texts else texts
