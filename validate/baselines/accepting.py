"""Reads the values of --accept: NAME renews or drops a pin, and OLD=NEW carries one over to a new name."""

import difflib
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from esseen.errors import UsageError


@dataclass(frozen=True)
class Accepted:
    """What the values of --accept stand for among the pins of a baseline.

    Attributes:
        renewals: For each NAME, the pins that it matches.
        renames: For each OLD=NEW, the new name of each pin that it matches.
    """

    renewals: Mapping[str, frozenset[str]] = field(default_factory=dict)
    renames: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Iterable[str], pinned: Collection[str]) -> Self:
        renewals = {}
        renames = {}
        for value in values:
            # A name may have an equals sign of its own.
            names = _matching(value, pinned)
            if names:
                renewals[value] = frozenset(names)
            else:
                renames[value] = _new_names(value, pinned)
        accepted = cls(renewals, renames)
        accepted._require_no_clash(pinned)
        return accepted

    def renews(self, name: str) -> bool:
        return any(name in names for names in self.renewals.values())

    @cached_property
    def new_names(self) -> dict[str, str]:
        """For each pin that is to be carried over, the name of the study that takes it."""
        return {old: new for names in self.renames.values() for old, new in names.items()}

    @cached_property
    def old_names(self) -> dict[str, str]:
        """For each study that takes over a pin, the name of that pin."""
        return {new: old for old, new in self.new_names.items()}

    def _require_no_clash(self, pinned: Collection[str]) -> None:
        for value, names in self.renames.items():
            for old, new in names.items():
                if self.new_names[old] != new or self.old_names[new] != old:
                    raise UsageError(f"Cannot accept {value!r}: each pin can go to one study, and each study take one.")
                if new in pinned and new not in self.new_names and not self.renews(new):
                    raise UsageError(
                        f"Cannot accept {value!r}: {new!r} has a pin of its own. "
                        f"Carry that over too, or drop it with {option(new)}."
                    )


def option(value: str) -> str:
    """--accept with this value, as it is typed in a shell."""
    separator = "=" if value.startswith("-") else " "
    return f"--accept{separator}{shlex.quote(value)}"


def _matching(pattern: str, pinned: Collection[str]) -> dict[str, tuple[str, ...]]:
    """The names that match, each with the texts that the stars stand for.

    Only * is special, since the names of parametrised tests have brackets.
    """
    if pattern in pinned:
        return {pattern: ()}
    expression = re.compile("(.*)".join(map(re.escape, pattern.split("*"))), re.DOTALL)
    return {match.string: match.groups() for match in map(expression.fullmatch, pinned) if match}


def _new_names(value: str, pinned: Collection[str]) -> dict[str, str]:
    """For each pin that OLD matches, its new name. OLD ends at the last equals sign at which it matches any."""
    signs = [place for place, letter in enumerate(value) if letter == "="]
    for place in reversed(signs):
        matches = _matching(value[:place], pinned)
        new = value[place + 1 :]
        if matches and new:
            return {old: _filled(new, texts, value) for old, texts in matches.items()}
    raise UsageError(f"Cannot accept {value!r}: the baseline has no study of that name. {_advice(value, pinned)}")


def _filled(new: str, texts: tuple[str, ...], value: str) -> str:
    """The new name, with these texts in place of its stars."""
    if not texts:
        return new
    first, *rest = new.split("*")
    if len(rest) != len(texts):
        raise UsageError(f"Cannot accept {value!r}: give the old and the new name equally many stars.")
    return first + "".join(text + part for text, part in zip(texts, rest, strict=True))


def _advice(value: str, pinned: Collection[str]) -> str:
    for name in (value, value.partition("=")[0]):
        near = difflib.get_close_matches(name, pinned, n=1) or sorted(each for each in pinned if name in each)
        if near:
            return f"Did you mean {near[0]!r}?"
    return "Give a name as the baseline has it; --pin adds new studies."
