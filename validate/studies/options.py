"""Reads and checks what the user gives to a study."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, TypedDict

import numpy as np

from esseen.arguments import number
from esseen.errors import UsageError
from esseen.stats.precision import StatedPrecision
from esseen.studies.kinds import Kind
from esseen.studies.ranges import Drawn, Range, Space
from esseen.studies.replicates.calls import Subject
from esseen.studies.sample import PerSize
from esseen.studies.settings import RunSettings


class StudyOptions(TypedDict, total=False):
    truth_se: PerSize | None
    over: Mapping[str, Any] | None
    name: str | None
    seed: int | None
    failure_rate: float | None
    settings: Mapping[str, object] | None
    size_name: str
    unit: str
    precision: StatedPrecision
    reuse: bool | None
    parallel: bool | Executor | None
    run: RunSettings | None


def require_known(options: StudyOptions) -> None:
    for option in options:
        if option not in StudyOptions.__annotations__:
            known = ", ".join(["sizes", "truth", *StudyOptions.__annotations__])
            raise UsageError(f"Study has no option {option!r}. It takes {known}.")
    size_name = options.get("size_name", "")
    unit = options.get("unit", "")
    if not (isinstance(size_name, str) and isinstance(unit, str)):
        raise UsageError(f"size_name and unit must be texts, such as 'n', not {size_name!r} and {unit!r}.")
    name = options.get("name")
    if name is not None and not (isinstance(name, str) and name):
        raise UsageError(f"name must be some text, not {name!r}.")


def read_over(over: Mapping[str, Any] | None, kind: Kind, seed: int) -> Mapping[str, Any]:
    """The axis of each parameter. A name must serve the subject, or the function that draws a later parameter."""
    if over is None:
        return {}
    if kind.is_finished:
        raise UsageError("Finished results cannot be searched. Leave out over=, or give the study a subject.")
    if not (isinstance(over, Mapping) and over):
        raise UsageError(f"over= must map names to their values, as in {{'a': Range(0.1, 10)}}, not be {over!r}.")
    axes = Space(over, seed, "").axes
    used = {
        *kind.takes(list(axes)),
        *(name for axis in axes.values() if isinstance(axis, Drawn) for name in axis.earlier),
    }
    for name in axes:
        if name not in used:
            raise UsageError(
                f"over= has {name!r}, which the subject does not take. Add that argument, or drop the name."
            )
    return axes


def as_in(axis: object, value: Any) -> Any:
    """A number in the type that a range gives, so that where(a=1) is the very study that a search judges at 1.0."""
    if not isinstance(axis, Range):
        return value
    return int(value) if axis.integer and not number("A parameter with a Range", value) % 1 else float(value)


def read_settings(stated: Mapping[str, object] | None, subject: Subject | None) -> dict[str, str]:
    if stated is None and callable(subject) and hasattr(subject, "describe"):
        stated = subject.describe()
    return {str(key): str(value) for key, value in (stated or {}).items()}


def read_sizes(sizes: Iterable[float]) -> tuple[float, ...]:
    if not isinstance(sizes, Iterable) or isinstance(sizes, str):
        raise UsageError(f"sizes must be a list of numbers, such as [100, 400, 1600], not {sizes!r}.")
    listed = tuple(size.item() if isinstance(size, np.generic) else size for size in sizes)
    for size in listed:
        number("Each of sizes", size, above=0)
    if not listed or len(set(listed)) < len(listed):
        raise UsageError(f"sizes must hold at least one size, and none twice, but is {list(listed)}.")
    return listed
