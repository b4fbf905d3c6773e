"""What threads, processes and a Dask cluster have in common."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")


class Unavailable(Exception):
    """The subject cannot be drawn there, for the reason that follows "because". Drawing it here loses only time."""


class NotNow(Unavailable):
    """The reason may pass, so it is worth asking again."""


class Executor(Protocol):
    """Holds a copy of a study's `Caller` in each of `width` places."""

    width: int

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Callable[[float], Result]:
        """Start `function(caller, *arguments)`.

        What comes back waits for the result, given the seconds that the work should take, or raises `Unavailable`.
        """
