"""A Dask cluster. Its scheduler gives the work of a lost worker to another, which draws the same replicates."""

import atexit
import contextlib
import functools
import importlib.metadata
import logging
import sysconfig
import warnings
from typing import Any

from esseen.backends.packing import require_versions, versions
from esseen.backends.pools import Pool, Unavailable
from esseen.errors import UsageError

_SECONDS_TO_CONNECT = 10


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
        require_versions(f"the Dask worker {worker}", {"Python": version}, versions())
    for package in ("esseen", "numpy"):
        for worker, version in client.run(importlib.metadata.version, package, on_error="return").items():
            found = {package: version if isinstance(version, str) else "missing"}
            require_versions(f"the Dask worker {worker}", found, versions())
    return client


def pool(address: str) -> Pool:
    """Through an executor, whose futures can be polled. A timeout on one of Dask's own may cancel a shared fetch."""
    width = _count_workers(address)
    executor = connect(address).get_executor(pure=False)
    return Pool(
        executor, width, functools.partial(_count_workers, address), functools.partial(executor.shutdown, wait=False)
    )


def _count_workers(address: str) -> int:
    client = connect(address)
    with contextlib.suppress(OSError, RuntimeError):
        if client.status == "running":
            workers = len(client.nthreads())
            if workers:
                return workers
            raise Unavailable("the cluster has no workers")
    raise Unavailable("the scheduler does not answer")
