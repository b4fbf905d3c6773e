"""The labels that pandas and xarray put on axes. Values go by place only where those labels agree."""

import reprlib
from typing import Any

from esseen.errors import UsageError

Axes = list[list[str]]


def labels_of(value: Any, leading: int = 0) -> tuple[str, ...]:
    """The names in a named tuple or a pandas Series, or after `leading` axes those of a data frame's columns."""
    if leading:
        labels = getattr(value, "columns", ())
    else:
        labels = getattr(value, "_fields", None) or (value.keys() if hasattr(value, "keys") else ())
    return tuple(labels) if all(isinstance(label, str) for label in labels) else ()


def axes_of(value: Any, leading: int = 0) -> Axes:
    """The labels along each axis after the `leading` ones, as texts. There are none for a plain array."""
    if hasattr(value, "iloc"):
        indexes = value.axes
    elif hasattr(value, "get_index"):
        indexes = [value.get_index(dimension) for dimension in value.dims]
    else:
        return []
    return [[str(label) for label in index.tolist()] for index in indexes[leading:]]


def numbered(count: int) -> list[str]:
    """The labels of an axis that was given none."""
    return [str(place) for place in range(count)]


def require_same_axes(what: str, axes: Axes, other: str, other_axes: Axes) -> None:
    """Refuse labels that differ. An axis that is merely numbered goes by place, unless the other has those numbers."""
    for labels, others in zip(axes, other_axes, strict=False):
        if labels == others or len(labels) != len(others):
            continue
        if numbered(len(labels)) in (labels, others) and set(labels) != set(others):
            continue
        raise UsageError(
            f"{what} has the labels {reprlib.repr(labels)}, but {other} has {reprlib.repr(others)}. Put them in one "
            "order, as with sort_index(), or give plain arrays to go by place."
        )
