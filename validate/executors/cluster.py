"""A Dask cluster. Its scheduler gives the work of a lost worker to another, which draws the same replicates."""

import atexit
import contextlib
import functools
import importlib.metadata
import logging
import pickle
import sysconfig
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from esseen import context
from esseen.errors import UsageError, is_bad_input
from esseen.executors.cores import one_blas_thread
from esseen.executors.interface import NotNow, Result, Unavailable
from esseen.executors.packing import pack
from esseen.studies.calls import Caller

_SECONDS_TO_CONNECT = 10
_POLL_SECONDS = 1.0
# The global generators and the warning filters belong to the process, so its threads take turns.
_ONE_AT_A_TIME = threading.Lock()


@functools.cache
def connect(address: str) -> Any:
    """A client, once every worker is known to run what this process runs."""
    try:
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs Dask. Install esseen with its extra `dask`.") from None
    # Whatever goes wrong is said once, by us.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address} ({str(error).strip()}). Give the address that `dask scheduler` "
            "prints, such as tcp://127.0.0.1:8786."
        ) from None
    atexit.register(client.close)
    # Functions of the standard library, which even a worker without esseen can run.
    for worker, version in client.run(sysconfig.get_python_version).items():
        _require_same(worker, {"Python": version}, _versions())
    for package in ("esseen", "numpy"):
        for worker, version in client.run(importlib.metadata.version, package, on_error="return").items():
            _require_same(worker, {package: version if isinstance(version, str) else "missing"}, _versions())
    return client


def _count_workers(address: str) -> int:
    client = connect(address)
    with contextlib.suppress(OSError, RuntimeError):
        if client.status == "running":
            if workers := len(client.nthreads()):
                return workers
            raise NotNow("the cluster has no workers")
    raise NotNow("the scheduler does not answer")


@dataclass
class Cluster:
    address: str
    width: int
    payload: Any
    pool: Any
    """Its futures can be polled. A timeout on one of Dask's own may cancel a fetch that others share."""

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Callable[[float], Result]:
        # As bytes, which Dask passes on untouched. It would take a tuple or a list apart.
        work = pickle.dumps((function, arguments))
        with _explaining(self.address):
            future = self.pool.submit(_work, self.payload, _versions(), work)

        def result(seconds: float) -> Result:
            with _explaining(self.address):
                while True:
                    with contextlib.suppress(TimeoutError):
                        outcome: Result = pickle.loads(future.result(_POLL_SECONDS))
                        return outcome
                    _count_workers(self.address)

        return result


@contextlib.contextmanager
def start(caller: Caller, address: str) -> Iterator[Cluster]:
    state, width = context.current(), _count_workers(address)
    packed = pack((caller, context.Context(state.seed, state.profile, state.time_limit)))
    # Unpickling ignores the tail, which keeps a worker from reusing a copy that an earlier run may have changed.
    packed += uuid.uuid4().bytes
    # A task, where scattered data would be lost with the worker that held them.
    with _explaining(address), warnings.catch_warnings(action="ignore"):
        payload = connect(address).submit(bytes, packed, pure=False)
    pool = connect(address).get_executor(pure=False)
    try:
        yield Cluster(address, width, payload, pool)
    finally:
        # It tells the scheduler, which may have gone.
        with contextlib.suppress(Exception):
            pool.shutdown(wait=False)


@contextlib.contextmanager
def _explaining(address: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, Unavailable) or is_bad_input(error):
            raise
        _count_workers(address)
        raise Unavailable(f"it failed on the cluster ({type(error).__name__}: {error})") from None


@functools.cache
def _versions() -> dict[str, str]:
    """Python's decides whether pickled code runs, and NumPy's may change what a generator draws."""
    packages = {name: importlib.metadata.version(name) for name in ("esseen", "numpy")}
    return {"Python": sysconfig.get_python_version()} | packages


def _require_same(worker: str, theirs: Mapping[str, str], ours: Mapping[str, str]) -> None:
    for name, version in theirs.items():
        if version != ours[name]:
            raise UsageError(
                f"On the Dask worker {worker}, {name} is {version}, but here it is {ours[name]}. "
                "Install the same version on every worker."
            )


_unpack = functools.lru_cache(maxsize=8)(pickle.loads)


def _work(payload: bytes, versions: Mapping[str, str], work: bytes) -> bytes:
    """Runs on a worker, which may have joined after the client looked at the versions."""
    from distributed import get_worker

    _require_same(get_worker().address, _versions(), versions)
    with _ONE_AT_A_TIME:
        (caller, state), (function, arguments) = _unpack(payload), pickle.loads(work)
        context.contexts.append(state)
        try:
            with one_blas_thread():
                return pickle.dumps(function(caller, *arguments))
        except Exception:
            raise
        except BaseException as error:
            raise Unavailable(f"it raised {type(error).__name__}") from None
        finally:
            context.contexts.pop()
