"""What the names in a subject's code stand for, so that a study can tell when one has been given a new value.

A replay sees a change only in the replicates that it repeats. This also sees one that matters once in a thousand.
"""

import contextlib
import functools
import os
import stat
import sys
import types
import zlib
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import TypeGuard

import numpy as np

from esseen.backends.packing import own_imports
from esseen.backends.pools import lasting_environment
from esseen.paths import file_name, is_installed

Namespace = Mapping[str, object]

_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic)
_MOST_ITEMS, _MOST_BYTES = 64, 2**28


class Bindings:
    """The globals, closures, defaults, attributes and dictionary entries that a subject's code names.

    Functions are followed as far as installed packages. Of a small object or container that is reached, every plain
    value counts, named or not. So do the contents of arrays and data frames, while long lists count by identity
    alone. A text or path that names a file stands for its size and date too.
    """

    def __init__(self, subject: object) -> None:
        # The values are kept, so that no other can take the identity of one.
        self._values: dict[tuple[int, object], object] = {}
        names, seen, found = {"__call__", "__wrapped__"}, {id(subject)}, [subject]
        namespaces: list[tuple[int, Namespace]] = []
        while found:
            functions = [each for each in found if _is_users_function(each)]
            new_names = set().union(*(_names_in(function.__code__) for function in functions)) - names
            names |= new_names
            new_namespaces = [(id(holder), _namespace_of(holder)) for holder in found]
            # A function that is found late may name an attribute of an object that was found early.
            searches = [(namespaces, new_names), (new_namespaces, names)]
            entries: dict[tuple[int, object], object] = {
                (holder, name): namespace[name]
                for searched, wanted in searches
                for holder, namespace in searched
                for name in namespace.keys() & wanted
            }
            entries |= {(id(holder), place): part for holder in found for place, part in _parts_of(holder)}
            entries |= {
                (holder, name): value
                for holder, namespace in new_namespaces
                for name, value in (namespace.items() if len(namespace) <= _MOST_ITEMS else ())
                if isinstance(value, _PLAIN)
            }
            namespaces += [each for each in new_namespaces if each[1]]
            self._values |= entries
            unseen = {
                id(each): each for each in entries.values() if id(each) not in seen and not isinstance(each, _PLAIN)
            }
            seen.update(unseen)
            found = list(unseen.values())
        texts = names.union(os.fspath(each) for each in self._values.values() if isinstance(each, str | PurePath))
        self._values |= {
            (0, text): state for text in texts if ("." in text or "/" in text) and (state := _file_state(text))
        }

    def digest(self) -> str:
        """Of the plain values alone, which another process can have too."""
        plain = (
            (name if isinstance(name, str) else "", value)
            for (_, name), value in self._values.items()
            if isinstance(value, _PLAIN)
        )
        return file_name(sorted(f"{name}={hex(value) if type(value) is int else repr(value)}" for name, value in plain))

    def same_as(self, other: "Bindings") -> bool:
        return self._values.keys() == other._values.keys() and all(
            _same(value, other._values[key]) for key, value in self._values.items()
        )


def _is_users_function(value: object) -> TypeGuard[types.FunctionType]:
    return isinstance(value, types.FunctionType) and not is_installed(value.__code__.co_filename)


def _namespace_of(holder: object) -> Namespace:
    """What it holds by name."""
    if isinstance(holder, dict):
        return holder
    if holder is os.environ:
        return lasting_environment()
    attributes = getattr(holder, "__dict__", None)
    if isinstance(attributes, dict | types.MappingProxyType):
        return attributes
    slots = (name for base in type(holder).__mro__ for name in vars(base).get("__slots__", ()))
    return {name: getattr(holder, name, None) for name in slots if not name.startswith("__")}


def _parts_of(holder: object) -> Iterable[tuple[object, object]]:
    """What it holds whatever the code names."""
    if _is_users_function(holder):
        cells = [cell.cell_contents for cell in holder.__closure__ or () if cell != types.CellType()]
        own = [holder.__code__, *cells, *(holder.__defaults__ or ()), *(holder.__kwdefaults__ or {}).values()]
        read = holder.__globals__.keys() & _names_in(holder.__code__)
        return [
            *enumerate([*own, *own_imports(holder.__code__).values()]),
            *((name, holder.__globals__[name]) for name in read),
        ]
    if isinstance(holder, types.MethodType):
        return enumerate((holder.__func__, holder.__self__))
    if isinstance(holder, staticmethod | classmethod | property):
        return enumerate([holder.fget if isinstance(holder, property) else holder.__func__])
    if isinstance(holder, functools.partial):
        return enumerate((holder.func, *holder.args, *holder.keywords.values()))
    if isinstance(holder, list | tuple | set):
        return enumerate(holder if len(holder) <= _MOST_ITEMS else ())
    if type(holder) is np.ndarray and holder.nbytes <= _MOST_BYTES:
        return enumerate([zlib.crc32(holder.tobytes("A"))])
    if (pandas := sys.modules.get("pandas")) and isinstance(holder, pandas.DataFrame | pandas.Series):
        with contextlib.suppress(TypeError):  # Cells that hold lists have no hash.
            return enumerate([pandas.util.hash_pandas_object(holder).to_numpy()])
    return enumerate(holder.__bases__ if isinstance(holder, type) else [type(holder)])


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> frozenset[str]:
    """Its global names, attributes and string constants, which may be keys."""
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return frozenset(code.co_names).union((each for each in code.co_consts if isinstance(each, str)), *inner)


def _file_state(path: str) -> str:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns}" if stat.S_ISREG(status.st_mode) else ""


def _same(first: object, second: object) -> bool:
    return first is second or (isinstance(first, _PLAIN) and type(first) is type(second) and bool(first == second))
