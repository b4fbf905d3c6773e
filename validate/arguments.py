"""Checks on the numbers and functions that users pass."""

import inspect
import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esseen.errors import UsageError

Floats = NDArray[np.float64]


def number(name: str, value: object, *, above: float = -math.inf, below: float = math.inf) -> float:
    """A real number strictly between the limits."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real) or not above < float(value) < below:
        limits = [f" {word} {limit:g}" for word, limit in [("above", above), ("below", below)] if math.isfinite(limit)]
        raise UsageError(f"{name} must be a finite number{' and'.join(limits)}, not {value!r}.")
    return float(value)


def fraction(name: str, value: object) -> float:
    return number(name, value, above=0, below=1)


def not_negative(name: str, value: object) -> float:
    result = number(name, value)
    if result < 0:
        raise UsageError(f"{name} must be 0 or more, not {value!r}.")
    return result


def whole_number(name: str, value: Any, at_least: int = 1) -> int:
    """Also takes a float such as 1e6."""
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or int(value) < at_least:
        raise UsageError(f"{name} must be a whole number of at least {at_least}, not {value!r}.")
    return int(value)


def finite_array(name: str, value: object) -> Floats:
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.size == 0 or not np.isfinite(array).all():
        raise UsageError(f"{name} must hold finite numbers, not {value!r}.")
    return array


def one_of(name: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def true_or_false(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise UsageError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    """The parameters of a function, without their annotations. Some built-in callables have none to give."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


def accepts(function: Any, /, *arguments: Any, **named: Any) -> bool:
    """Whether this is a function that can be called so. If it has no signature, the first call will tell."""
    if not callable(function):
        return False
    signature = signature_of(function)
    try:
        return signature is None or signature.bind(*arguments, **named) is not None
    except TypeError:
        return False
