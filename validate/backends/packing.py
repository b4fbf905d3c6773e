"""Pickles a function with the user's own code inside, since a test file cannot be imported anywhere else."""

import contextlib
import dis
import functools
import importlib.metadata
import io
import itertools
import marshal
import pickle
import random
import sys
import sysconfig
import threading
import types
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import cloudpickle
import numpy as np

from esseen.backends.cores import one_blas_thread
from esseen.backends.pools import Unavailable
from esseen.errors import UsageError
from esseen.paths import is_installed

ONE_AT_A_TIME = threading.RLock()
"""The global generators and the warning filters belong to the process, so its threads take turns."""

_CACHED = type(functools.cache(int))
_IMPORT = dis.opmap["IMPORT_NAME"]


class Packed:
    """A copy of a function that can be sent to another process, and called there."""

    def __init__(self, function: Callable[..., Any]) -> None:
        file = io.BytesIO()
        already = cloudpickle.list_registry_pickle_by_value()
        own = [module for name, module in list(sys.modules.items()) if name not in already and _is_own(name, module)]
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            pickler = _Pickler(file)
            sent = set[str]()
            pickler.dump(function)
            # A module that is imported inside a function must come from here too, with whatever was patched in it.
            while new := pickler.imported.keys() - sent:
                pickler.dump({name: pickler.imported[name] for name in new})
                sent |= new
            pickler.dump({})
        except Exception as error:
            raise Unavailable(f"it cannot be pickled ({error})") from None
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)
        # Unpickling ignores the tail, which keeps a worker from reusing a copy that earlier calls may have changed.
        self.content = file.getvalue() + uuid.uuid4().bytes
        self.versions = versions()

    def __call__(self, *arguments: Any) -> Any:
        require_versions("a worker", versions(), self.versions)
        with ONE_AT_A_TIME:
            function, modules = _unpack(self.content)
            try:
                with one_blas_thread(), _importable(modules):
                    return function(*arguments)
            except (SystemExit, KeyboardInterrupt) as error:
                raise Unavailable(f"it raised {type(error).__name__}") from None


@functools.lru_cache(maxsize=8)
def _unpack(content: bytes) -> tuple[Callable[..., Any], dict[str, types.ModuleType]]:
    unpickler = pickle.Unpickler(io.BytesIO(content))
    return unpickler.load(), {name: module for batch in iter(unpickler.load, {}) for name, module in batch.items()}


@contextlib.contextmanager
def _importable(modules: Mapping[str, types.ModuleType]) -> Iterator[None]:
    before = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(before)


def own_imports(code: types.CodeType) -> dict[str, types.ModuleType]:
    """The user's modules, loaded already, that a function imports by their full names when it runs."""
    return {name: module for name in _imported_by(code) if (module := sys.modules.get(name)) and _is_own(name, module)}


@functools.lru_cache(maxsize=4096)
def _imported_by(code: types.CodeType) -> list[str]:
    names = (
        [each.argval for each in dis.get_instructions(code) if each.opcode == _IMPORT]
        if _IMPORT in code.co_code
        else []
    )
    inner = [name for each in code.co_consts if isinstance(each, types.CodeType) for name in _imported_by(each)]
    return inner + [parent for name in names for parent in itertools.accumulate(name.split("."), "{}.{}".format)]


@functools.cache
def versions() -> dict[str, str]:
    """Python's decides whether pickled code runs, and NumPy's may change what a generator draws."""
    return {
        "Python": sysconfig.get_python_version(),
        "esseen": importlib.metadata.version("esseen"),
        "numpy": np.__version__,
    }


def require_versions(worker: str, theirs: Mapping[str, str], ours: Mapping[str, str]) -> None:
    for name, version in theirs.items():
        if version != ours[name]:
            raise UsageError(
                f"On {worker}, {name} is {version}, but here it is {ours[name]}. Install the same on every worker."
            )


def _is_own(name: str, module: object) -> bool:
    if type(module) is not types.ModuleType or module.__name__ != name or name.partition(".")[0] == "esseen":
        return False
    return (path := str(vars(module).get("__file__"))).endswith(".py") and not is_installed(path)


def _global_generator(name: str) -> object:
    method: Any = np.random.normal if name == "numpy" else random.random
    return method.__self__


def _cached(function: Any, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.imported: dict[str, types.ModuleType] = {}

    def reducer_override(self, value: Any) -> Any:
        # A frozen scipy law holds the global generator, and a copy of that would not be seeded for each replicate.
        for name in ("numpy", "python"):
            if value is _global_generator(name):
                return _global_generator, (name,)
        # cloudpickle would drop the file's name, which findings quote.
        if isinstance(value, types.CodeType):
            self.imported |= own_imports(value)
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, _CACHED) and (
            value.__module__ in cloudpickle.list_registry_pickle_by_value() or value.__module__ not in sys.modules
        ):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)
