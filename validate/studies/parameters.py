"""Gives the values of a point's parameters, by name, to the user's functions; and puts them into words."""

import functools
import math
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from esseen.arguments import accepts, signature_of
from esseen.errors import UsageError

Parameters = Mapping[str, Any]


class Assembled(ABC):
    """A subject that esseen has put together from the user's functions, or around a program."""

    @abstractmethod
    def takes(self, names: Sequence[str]) -> list[str]:
        """Those of the names of parameters that some part of it accepts."""

    @abstractmethod
    def at(self, parameters: Parameters) -> Callable[..., Any]:
        """A fresh copy, each part of which has the parameters that it accepts."""


def names_taken(function: Any, names: Iterable[str]) -> list[str]:
    """Those of the names that a function has among its arguments."""
    signature = signature_of(function) if callable(function) else None
    return [name for name in names if signature and name in signature.parameters]


def names_accepted(function: Any, names: Iterable[str]) -> list[str]:
    """As `names_taken`, but all names for a function that takes any keyword."""
    signature = signature_of(function) if callable(function) else None
    if signature and any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
        return list(names)
    return names_taken(function, names)


def bound(function: Any, parameters: Parameters) -> Any:
    """A subject, or a part of one, with the parameters that it accepts filled in."""
    given = {name: parameters[name] for name in names_accepted(function, parameters)}
    return functools.partial(function, **given) if given else function


def filled(value: Any, parameters: Parameters) -> Any:
    """A stated value at a point.

    A function of the parameters alone is called, as is `lambda a: stats.gamma(a)`. One with further arguments, such as
    `lambda x, a: ...`, becomes a function of those. The entries of a list or a mapping are treated alike.
    """
    if type(value) is dict:
        return {key: filled(entry, parameters) for key, entry in value.items()}
    if type(value) is list:
        return [filled(entry, parameters) for entry in value]
    given = {name: parameters[name] for name in names_taken(value, parameters)}
    if not given:
        return value
    return _called(value, given) if accepts(value, **given) else functools.partial(value, **given)


def _called(function: Callable[..., Any], given: Parameters) -> Any:
    try:
        return function(**given)
    except Exception as error:
        raise UsageError(
            f"A stated value cannot be worked out at {in_words(given)}: {type(error).__name__}: {error}"
        ) from None


def is_literal(value: Any) -> bool:
    """Whether a value's repr is short, is the same in every run, and gives the value back."""
    if type(value) in (tuple, list):
        return len(value) <= 12 and all(map(is_literal, value))
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (bool, int, str)


def as_arguments(parameters: Parameters) -> str:
    """The literal values, as they are written in a call: `n=10, p=0.5`."""
    return ", ".join(f"{name}={_literal(value)}" for name, value in parameters.items() if is_literal(value))


def _literal(value: Any) -> str:
    """The repr, but for a large round float, which is easier to read with an exponent."""
    is_large_and_round = type(value) is float and abs(value) >= 1e6 and float(f"{value:g}") == value
    return f"{value:g}" if is_large_and_round else repr(value)


def in_words(parameters: Parameters) -> str:
    """Such as "n = 10, p = 0.5"."""
    return ", ".join(f"{name} = {shown(value)}" for name, value in parameters.items())


def shown(value: Any) -> str:
    """A value in a few characters. A probability near 1 keeps the digits that tell it from 1."""
    if isinstance(value, float):
        is_near_one = 0 < abs(1 - value) < 1e-3
        return f"{value:.{3 - math.floor(math.log10(abs(1 - value))) if is_near_one else 6}g}"
    if hasattr(value, "__name__"):
        return str(value.__name__)
    # The default repr holds an address, which differs from run to run.
    if repr(value) == object.__repr__(value):
        return f"a {type(value).__name__}"
    return " ".join(reprlib.repr(value).split())
