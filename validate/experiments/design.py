"""The conditions of an experiment: a label for the level of each factor, and the value that it stands for."""

import functools
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from esseen.arguments import accepts, signature_of
from esseen.errors import UsageError
from esseen.performance.measures import Label

Condition = dict[str, Label]

MOST_CONDITIONS = 100_000
_TAKEN = ("method", "measure", "estimand", "value", "mcse", "sizes", "rng", "data")


class Design:
    """A full grid of `factors`, or a list of `conditions`."""

    def __init__(self, factors: Mapping[str, Any] | None, conditions: Sequence[Mapping[str, Any]] | None) -> None:
        if factors is not None and conditions is not None:
            raise UsageError("Give factors= for a full grid, or conditions= for a list, and not both.")
        self.is_grid = conditions is None
        if conditions is None:
            self.levels = {name: _levels(name, levels) for name, levels in (factors or {}).items()}
            count = math.prod(map(len, self.levels.values()))
            if count > MOST_CONDITIONS:
                raise UsageError(
                    f"The grid has {count:,} conditions, and the limit is {MOST_CONDITIONS:,}. Use fewer levels, or "
                    "list the conditions that matter in conditions=."
                )
            labels = itertools.product(*self.levels.values())
            self.conditions = [dict(zip(self.levels, each, strict=True)) for each in labels]
        else:
            rows = conditions.to_dict("records") if hasattr(conditions, "to_dict") else list(conditions)
            if not rows or any(not isinstance(row, Mapping) or row.keys() != rows[0].keys() for row in rows):
                raise UsageError("conditions= must list mappings that all have the same factors, such as {'n': 20}.")
            self.conditions = [{name: _label(name, row[name]) for name in rows[0]} for row in rows]
            self.levels = {name: {row[name]: row[name] for row in self.conditions} for name in rows[0]}
            if len({name_of(each) for each in self.conditions}) < len(rows):
                raise UsageError("conditions= lists one condition twice. Delete the repeat.")
        for name in self.levels:
            if not isinstance(name, str) or name in _TAKEN:
                raise UsageError(
                    f"A factor cannot be called {name!r}. Its name is a text, and none of {', '.join(_TAKEN)}."
                )

    def values(self, condition: Condition) -> dict[str, Any]:
        return {name: self.levels[name].get(label, label) for name, label in condition.items()}

    def is_numeric(self, name: str) -> bool:
        return all(isinstance(label, int | float) and label is value for label, value in self.levels[name].items())

    def matching(self, chosen: Mapping[str, Any], free: str | None = None) -> list[Condition]:
        """The conditions with these levels. Only the factor `free`, and any with one level, may be left out."""
        for name, label in chosen.items():
            self.require_factor(name)
            if not isinstance(label, str | numbers.Real | np.bool_) or label not in self.levels[name]:
                raise UsageError(f"{name} has no level {label!r}. Its levels are {list(self.levels[name])}.")
        found = [each for each in self.conditions if all(each[name] == label for name, label in chosen.items())]
        if not found:
            raise UsageError(f"No condition has {name_of(chosen)}. Choose one of those listed in conditions=.")
        open_factors = [name for name in self.varying(found) if name != free]
        if open_factors:
            example = f"{open_factors[0]}={found[0][open_factors[0]]!r}"
            raise UsageError(f"Give a level for {' and '.join(open_factors)}, such as {example}.")
        return found

    def varying(self, conditions: Sequence[Condition]) -> list[str]:
        return [name for name in self.levels if len({each[name] for each in conditions}) > 1]

    def require_factor(self, name: str) -> None:
        if name not in self.levels:
            raise UsageError(f"There is no factor {name!r}. The factors are {list(self.levels)}.")


def name_of(condition: Mapping[str, Any]) -> str:
    """It decides the condition's random streams, so neither the order of the factors nor 1 against 1.0 counts."""
    return ",".join(
        f"{name}={int(label) if isinstance(label, float) and label.is_integer() else label}"
        for name, label in sorted(condition.items())
    )


def factors_taken(function: Callable[..., Any], what: str, factors: Iterable[str], *leading: str) -> list[str]:
    """The factors that a function names, or all if it takes any keyword. It is first called with the `leading` ones."""
    if not callable(function):
        raise UsageError(f"{what} must be a function, called as f({', '.join(leading)}).")
    signature = signature_of(function)
    if signature is None:
        return []
    parameters = list(signature.parameters.values())
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
    names = [each.name for each in parameters[len(leading) :]]
    taken = [name for name in factors if takes_all or name in names]
    if not accepts(function, *leading, **dict.fromkeys(taken)):
        call = ", ".join([*leading, "any of the factors by name"])
        raise UsageError(f"{what} is called with {call}, but that does not fit it: it takes {signature}.")
    return taken


def with_levels(function: Callable[..., Any], taken: Sequence[str], values: Mapping[str, Any]) -> Callable[..., Any]:
    return functools.partial(function, **{name: values[name] for name in taken}) if taken else function


def _levels(name: str, levels: Any) -> dict[Label, Any]:
    if isinstance(levels, Mapping):
        found = {_label(name, label): value for label, value in levels.items()}
    elif isinstance(levels, Iterable) and not isinstance(levels, str):
        levels = list(itertools.islice(levels, MOST_CONDITIONS + 1))
        found = {label: label for label in (_label(name, each) for each in levels)}
    else:
        raise UsageError(f"The factor {name} needs a list of levels, such as [{levels!r}].")
    if not found or len(set(map(str, found))) < len(levels):
        raise UsageError(f"The factor {name} needs at least one level, and no two that read the same.")
    return found


def _label(name: str, level: Any) -> Label:
    level = level.item() if isinstance(level, np.generic) else level
    if not isinstance(level, str | int | float) or level != level:
        raise UsageError(
            f"A level of {name} is a {type(level).__name__}, which no table can show. Use texts or numbers, or in "
            "factors= a mapping from labels to the levels."
        )
    return level
