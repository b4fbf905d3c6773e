"""Pickles a subject with the user's own code inside, since a test file cannot be imported anywhere else."""

import functools
import hashlib
import io
import marshal
import random
import sys
import types
from typing import Any

import cloudpickle
import numpy as np

from esseen.executors.interface import Unavailable
from esseen.runs.code import is_installed

_CACHED = type(functools.cache(int))


def _global_generator(name: str) -> object:
    method: Any = np.random.normal if name == "numpy" else random.random
    return method.__self__


def _cached(function: Any, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # A frozen scipy law holds the global generator, and a copy of that would not be seeded for each replicate.
        for name in ("numpy", "python"):
            if value is _global_generator(name):
                return _global_generator, (name,)
        # cloudpickle would drop the file's name, which findings quote. Version 2 gives the same bytes every time.
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value, 2),)
        if isinstance(value, _CACHED) and (
            value.__module__ in cloudpickle.list_registry_pickle_by_value() or value.__module__ not in sys.modules
        ):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def users_modules() -> list[str]:
    return _users_modules(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _users_modules(loaded: int) -> list[str]:
    return [
        name
        for name, module in list(sys.modules.items())
        if type(module) is types.ModuleType
        and module.__name__ == name
        and name.partition(".")[0] != "esseen"
        and (path := str(vars(module).get("__file__"))).endswith(".py")
        and not is_installed(path)
    ]


def _dump(value: object, file: Any) -> None:
    already = cloudpickle.list_registry_pickle_by_value()
    own = [sys.modules[name] for name in users_modules() if name in sys.modules and name not in already]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(file).dump(value)
    except Exception as error:
        raise Unavailable(f"it cannot be pickled ({error})") from None
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def pack(value: object) -> bytes:
    file = io.BytesIO()
    _dump(value, file)
    return file.getvalue()


def state_of(subject: object) -> bytes:
    """A digest of all the data that the subject can reach by name, outside installed packages."""
    digest = hashlib.blake2b()
    _dump(subject, types.SimpleNamespace(write=digest.update))
    return digest.digest()
