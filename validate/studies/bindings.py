"""What the names in a subject's code stand for, so that a study can tell when one has been given a new value.

A replay sees a change only in the replicates that it repeats. This also sees one that matters once in a thousand.
"""

import functools
import os
import types
from collections.abc import Iterator

from esseen.runs.code import is_installed

_PLAIN = (bool, int, float, complex, str, bytes, type(None))
_LONGEST_SEQUENCE = 64


class Bindings:
    """The globals, closures, defaults, attributes and dictionary entries that a subject's code names.

    Functions are followed as far as installed packages. Arrays and other large values count by identity alone.
    """

    def __init__(self, subject: object) -> None:
        self._names = {"__call__", "__wrapped__"}
        # The values are kept, so that no other can take the identity of one.
        self._values: dict[tuple[int, object], object] = {}
        holders: dict[int, object] = {id(subject): subject}
        known = None
        # A function that is found late may name an attribute of an object that was found early.
        while known != (known := (len(self._names), len(holders))):
            for holder in list(holders.values()):
                for key, value in self._held_by(holder):
                    self._values[id(holder), key] = value
                    if not isinstance(value, _PLAIN):
                        holders.setdefault(id(value), value)

    def same_as(self, other: "Bindings") -> bool:
        return self._values.keys() == other._values.keys() and all(
            _same(value, other._values[key]) for key, value in self._values.items()
        )

    def _held_by(self, holder: object) -> Iterator[tuple[object, object]]:
        if isinstance(holder, types.FunctionType):
            yield from self._named(vars(holder))
            if not is_installed(holder.__code__.co_filename):
                yield from self._read_by(holder)
        elif isinstance(holder, types.MethodType):
            yield from enumerate((holder.__func__, holder.__self__))
        elif isinstance(holder, staticmethod | classmethod | property):
            yield "its function", holder.fget if isinstance(holder, property) else holder.__func__
        elif isinstance(holder, functools.partial):
            yield from enumerate((holder.func, *holder.args, *holder.keywords.values()))
        elif isinstance(holder, list | tuple):
            yield from enumerate(holder if len(holder) <= _LONGEST_SEQUENCE else ())
        elif isinstance(holder, dict):
            yield from self._named(holder)
        elif holder is os.environ:
            yield from self._named(dict(os.environ))
        elif isinstance(holder, type):
            for base in reversed(holder.__mro__):
                yield from self._named(vars(base))
        else:
            yield from self._named(getattr(holder, "__dict__", {}))
            yield "its class", type(holder)

    def _read_by(self, function: types.FunctionType) -> Iterator[tuple[object, object]]:
        names = _names_in(function.__code__)
        self._names |= names
        yield "its code", function.__code__
        yield from ((name, function.__globals__[name]) for name in names if name in function.__globals__)
        cells = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
        yield from enumerate([*cells, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()])

    def _named(self, entries: "dict[str, object] | types.MappingProxyType[str, object]") -> list[tuple[str, object]]:
        return [(name, entries[name]) for name in entries.keys() & self._names]


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> frozenset[str]:
    """Its global names, attributes and string constants, which may be keys."""
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return frozenset(code.co_names).union((each for each in code.co_consts if isinstance(each, str)), *inner)


def _same(first: object, second: object) -> bool:
    return first is second or (isinstance(first, _PLAIN) and type(first) is type(second) and first == second)
