"""Numba compilation, and a cache that cannot serve old code.

Numba's own cache notices an edit only in the file of the cached function, so it keeps old callees and constants. Here
the cache lives in a folder named by a hash of every file under `kernels/`, which therefore must hold all jitted code
and every constant that it reads. Numba also runs whatever it finds in a cache file, so each has a checksum beside it.
"""

import contextlib
import functools
import gc
import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import platformdirs
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.types.function_type import CompileResultWAP
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from esseen.kernels.errors import InputError
from esseen.kernels.forecast import Forecast, untimed

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would drop NaN checks and reorder sums; Python's error model would stop divisions from vectorising.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}
_COMPILING = threading.RLock()
_NUMBA_FILES = "*.nb[ic]"


def _fingerprint() -> str:
    """Hash all that decides the machine code: our sources, the compiler, its settings and the processor."""
    settings = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    processor = llvmlite.binding.get_host_cpu_features().flatten()
    toolchain = (sys.version, numba.__version__, numba.config.BOUNDSCHECK, sorted(settings.items()), processor)
    digest = hashlib.sha256(repr(toolchain).encode())
    package = Path(__file__).parent
    for source in sorted(package.rglob("*.py")):
        digest.update(repr((source.relative_to(package).as_posix(), source.read_bytes())).encode())
    return digest.hexdigest()[:24]


_FINGERPRINT = _fingerprint()


@functools.cache
def cache_folder() -> Path | None:
    """Where compiled code is kept, or None if that is not writable (Numba would fall back to an unhashed folder)."""
    folder = Path(os.environ.get("ESSEEN_CACHE_DIR") or platformdirs.user_cache_dir("esseen")).absolute() / _FINGERPRINT
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Numba makes so many objects that the garbage collector would search all of memory again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _compile(function: Callable[..., Any], signature: Any, seconds: float = 0.0, **options: bool) -> Any:
    """Compile for one signature only: the cache index has no lock, and two signatures saved at once can swap."""
    if numba.config.DISABLE_JIT:
        raise InputError(
            "NUMBA_DISABLE_JIT is set, but esseen's kernels are vector code that runs only when compiled. "
            "Unset it, or set it to 0."
        )
    root = cache_folder()
    absent = "".join(f"-{place}" for place, kind in enumerate(signature.args) if kind == numba.types.none)
    folder = root and root / f"{function.__module__}.{function.__name__}{absent}"
    with _COMPILING, untimed(), _without_collection():
        if folder:
            _discard_damaged(folder)
        if not (folder and any(folder.rglob(_NUMBA_FILES))):
            Forecast("compiling these formulas").expect(seconds)
            # Modules load on first use, so after an edit those in memory may not be the ones that were hashed.
            if _fingerprint() != _FINGERPRINT:
                folder = None
        users_folder = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(folder)
        try:
            dispatcher = numba.njit(cache=folder is not None, **_OPTIONS, **options)(function)
        finally:
            numba.config.CACHE_DIR = users_folder
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        if folder and dispatcher.stats.cache_misses:
            _record_checksums(folder)
    return dispatcher


def _discard_damaged(folder: Path) -> None:
    """A file that another process has only just saved may go too, which costs no more than compiling it again."""
    for path in folder.rglob(_NUMBA_FILES):
        with contextlib.suppress(OSError):
            if _holds(*_checksum(path)):
                continue
        path.unlink(missing_ok=True)


def _record_checksums(folder: Path) -> None:
    for path in folder.rglob(_NUMBA_FILES):
        with contextlib.suppress(FileNotFoundError):
            _write(*_checksum(path))


def _checksum(path: Path) -> tuple[Path, str]:
    """Where a file's checksum is kept, and its value now."""
    return path.with_name(f"{path.name}.sha256"), hashlib.sha256(path.read_bytes()).hexdigest()


def kernel(*argument_types: Any, allocates: bool = True) -> Callable[[Function], Function]:
    """Mark a driver that Python calls: compiled on first use, cached, and run without the GIL.

    A call with None for an argument gets a version of its own, without the code under `if argument is not None`.
    With `allocates=False` it counts no references and compiles much faster, but Python must give it all its memory.
    """

    def decorate(function: Function) -> Function:
        @functools.cache
        def compiled(*absent: bool) -> Any:
            kinds = (numba.types.none if gone else kind for kind, gone in zip(argument_types, absent, strict=True))
            return _compile(function, numba.void(*kinds), no_cfunc_wrapper=True, _nrt=allocates)

        @functools.wraps(function)
        def call(*arguments: Any) -> None:
            compiled(*[each is None for each in arguments])(*arguments)

        return cast(Function, call)

    return decorate


def part(signature: Any) -> Callable[[Callable[..., None]], Callable[[], Any]]:
    """Mark a function that a driver is given as a `FunctionType`. Calling the result compiles it.

    It is compiled once for all drivers, where a helper is compiled into each. It cannot allocate.
    """
    options = {"no_cpython_wrapper": True, "_nrt": False}
    return lambda function: functools.cache(lambda: by_address(_compile(function, signature, 0.0, **options)))


@functools.cache
def by_address(compiled: Any) -> Any:
    """A compiled function as a driver takes it fastest. Otherwise Numba finds its type and address at each call."""
    (result,) = compiled.overloads.values()
    pointer = CompileResultWAP(result)
    pointer._numba_type_ = numba.typeof(pointer)
    return pointer


def inlined(function: Function) -> Function:
    """Mark a helper for use inside a lane loop, where a call would be slow. Only jitted code can call it."""
    return _helper(function, forceinline=True)


def jitted(function: Function) -> Function:
    """Mark a helper that holds loops of its own. Only jitted code can call it."""
    return _helper(function)


def allocating(function: Function) -> Function:
    """Mark a helper that makes arrays. Only a driver that allocates, or another such helper, can call it."""
    return _helper(function, allocates=True)


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    """The code of a helper. Each driver optimises and assembles a copy of it, so to do that here too would be waste."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _helper(function: Function, forceinline: bool = False, allocates: bool = False) -> Function:
    """Let jitted code call `function`, with positional arguments.

    `numba.njit` would make machine code for it at each level of calls, and anew for each value of a constant argument.
    A helper that allocates nothing counts no references: its caller holds the arrays.
    """

    @functools.cache
    def compiled(argument_types: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, {**_OPTIONS, "nopython": True, "forceinline": forceinline})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt = allocates
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _LinkedOnly(target.codegen(), function.__name__)
        return compiler.compile_extra(typing, target, function, argument_types, None, flags, {}, library)

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, argument_types: tuple[Any, ...], _: Any) -> Any:
            return compiled(argument_types).signature

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if allocates and not context.enable_nrt:
            raise numba.TypingError(f"{function.__name__} allocates, so its caller must be marked as allocating too.")
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        value = context.call_internal(builder, result.fndesc, signature, arguments)
        if context.enable_nrt and not allocates:
            # The caller will release any view that it is given.
            context.nrt.incref(builder, signature.return_type, value)
        return value

    infer_global(function, numba.types.Function(Typing))
    lower_builtin(function, numba.types.VarArg(numba.types.Any))(lower)
    return function


def compile_source(source: str, name: str, signature: Any, seconds: float) -> Any:
    """Compile the function `name` of generated source, which may call nothing outside `kernels/` and `math`.

    `seconds` is about how long that takes if it is not in the cache.
    """
    module = ModuleType("esseen_formula_" + hashlib.sha256(source.encode()).hexdigest()[:24])
    path = Path(f"{module.__name__}.py")
    with _COMPILING:
        if module.__name__ not in sys.modules:
            if folder := cache_folder():
                path = folder / path
                _write(path, source)
            # The text in memory is what runs. The file exists because Numba caches only functions that have one.
            exec(compile(source, path, "exec"), module.__dict__)
            sys.modules[module.__name__] = module
            try:
                setattr(module, name, _compile(getattr(module, name), signature, seconds))
            except BaseException:
                del sys.modules[module.__name__]
                raise
        return getattr(sys.modules[module.__name__], name)


def _holds(path: Path, text: str) -> bool:
    try:
        return path.read_bytes() == text.encode()
    except OSError:
        return False


def _write(path: Path, text: str) -> None:
    """A file that is already right is left alone, since Numba may take a new date for an edit."""
    if not _holds(path, text):
        draft = path.with_suffix(f".{os.getpid()}.draft")
        draft.write_bytes(text.encode())
        draft.replace(path)
