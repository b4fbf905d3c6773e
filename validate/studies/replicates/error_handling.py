"""The settings of the process that change how a subject behaves: its warning filters, and NumPy's error handling."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class ErrorHandling:
    """Taken where the user calls esseen, and put in force wherever the subject runs."""

    filters: tuple[tuple[Any, ...], ...]
    numpy_errors: dict[str, Any]

    @classmethod
    def current(cls) -> "ErrorHandling":
        # What would be shown once is shown always, so that it can be counted. Errors and ignores stay as they are.
        filters = tuple(
            (action if action in ("error", "ignore") else "always", *rest) for action, *rest in warnings.filters
        )
        return cls(filters, dict(np.geterr()))

    @contextlib.contextmanager
    def in_force(self, show_warning: Callable[..., None]) -> Iterator[None]:
        with warnings.catch_warnings(), np.errstate(**self.numpy_errors):
            warnings.filters[:] = self.filters  # type: ignore[index]
            warnings.simplefilter("always", append=True)
            warnings.showwarning = show_warning
            yield
