"""The pins that a run is held to, and those that it was told to renew."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from esseen.baselines.file import read_baseline
from esseen.baselines.pins import Pin
from esseen.errors import UsageError
from esseen.options import RunOptions


@dataclass(frozen=True)
class Baselines:
    """Usually one file is both compared with and pinned to. If there are two, a study is held to its pin in each.

    Attributes:
        pins: Those of the file that is pinned to, over those of the one that is only compared with.
        accepted: The names that each --accept stands for.
    """

    pins: Mapping[str, Pin] = field(default_factory=dict)
    compared: Mapping[str, Pin] = field(default_factory=dict)
    written: Mapping[str, Pin] = field(default_factory=dict)
    accepted: Mapping[str, frozenset[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: RunOptions, folder: Path = Path()) -> Self:
        """Relative paths start from `folder`."""
        pin, baseline = (path and folder / path for path in (settings.pin, settings.baseline))
        written = read_baseline(pin) if pin and pin.exists() else {}
        # The first --pin of a project finds its baseline configured, and not yet there.
        apart = baseline and not (pin and pin.resolve() == baseline.resolve())
        compared = read_baseline(baseline) if baseline and apart else {}
        pins = compared | written
        return cls(pins, compared, written, {given: _matching(given, pins) for given in settings.accept})

    def accepts(self, name: str) -> bool:
        return any(name in names for names in self.accepted.values())

    def holding(self, name: str) -> list[Pin]:
        first, second = self.pins[name], self.compared.get(name)
        return [first, second] if second and second.sizes and second.sizes != first.sizes else [first]


def _matching(given: str, pins: Mapping[str, Pin]) -> frozenset[str]:
    """Only * is special, since the names of parametrised tests have brackets."""
    pattern = re.compile(".*".join(map(re.escape, given.split("*"))), re.DOTALL)
    names = [given] if given in pins else list(filter(pattern.fullmatch, pins))
    if not names:
        near = difflib.get_close_matches(given, pins, n=1) or [name for name in sorted(pins) if given in name][:1]
        advice = f"Did you mean {near[0]!r}?" if near else "Give a name as the baseline has it; --pin adds new studies."
        raise UsageError(f"Cannot accept {given!r}: the baseline has no study of that name. {advice}")
    return frozenset(names)
