"""`--scheduler`, on a real Dask scheduler and worker processes on 127.0.0.1."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

import pytest

distributed = pytest.importorskip("distributed")

HELPER = """
import functools
@functools.cache
def shift(n):
    return 1 / n
"""
TESTS = """
    import pathlib, threading, time
    from scipy import stats
    from esseen.kernels import Euler, Model
    from helper import shift

    def mark(name):
        if folder := os.environ.get("WORKER_MARKS"):
            with pathlib.Path(folder, f"{name}-{os.getpid()}").open("a") as file:
                file.write(".")

    def mean(rng, n):
        mark("function")
        time.sleep(0.003)
        return rng.standard_normal(n + 1)[1:].mean() + shift(n)  # Python 3.14 compiles a slice to a constant.

    def test_function():
        assert checks.mean(Study(mean, [4]), at_least=-1, first_look=512)

    def test_closure():
        law = stats.norm(3)
        def subject(rng):
            mark("closure")
            time.sleep(0.0005)
            if rng.random() < 0.01:
                warnings.warn("seldom")
            return law.rvs()
        assert checks.mean(Study(subject), at_least=2, first_look=1024)

    def test_kernel():
        class Marked(Euler):
            def __call__(self, rng, count, times):
                mark("kernel")
                time.sleep(0.02)
                return super().__call__(rng, count, times)
        assert checks.mean(Study.batched(Marked(Model("-x"), dt=0.1), [5]), at_most=1, first_look=2**14)

    @pytest.mark.parametrize("case", ["lock", "data"])
    def test_what_cannot_travel(case):
        lock = threading.Lock() if case == "lock" else None
        def subject(rng):
            time.sleep(0.0005)
            if (u := rng.random() + (lock is None)) < 1.02 and case == "data":
                os.stat("helper.py")
            return u
        assert checks.mean(Study(subject), at_most=9, first_look=1024)
"""


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack, file = folder, stack, folder / "scheduler.json"
        self.scheduler = scheduler = self._dask("scheduler", "--port=0", f"--scheduler-file={file}")
        while not (file.exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]

    def _dask(self, *arguments, **environment):
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "dask", *arguments, *local],
            cwd=self.folder,
            env=os.environ | {"WORKER_MARKS": str(self.folder)} | environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def add_workers(self, count, **environment):
        workers = [
            self._dask("worker", self.address, "--nthreads=1", "--no-nanny", **environment) for _ in range(count)
        ]
        with distributed.Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=120)
        return workers

    def calls(self, name, worker):
        path = self.folder / f"{name}-{worker.pid}"
        return path.stat().st_size if path.exists() else 0


@pytest.fixture
def cluster(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


def test_a_killed_worker_changes_no_claim(project, cluster):
    project.write("helper.py", HELPER, header="")
    project.write("test_a.py", TESTS)
    assert project.pytest("--esseen-out=alone").returncode == 0
    victim, survivor = cluster.add_workers(2)
    with project.start("esseen", "run", ".", "--workers", "1", "--scheduler", cluster.address) as run:
        while cluster.calls("function", victim) < 40:
            assert run.poll() is None, run.stdout.read()
            time.sleep(0.005)
        victim.send_signal(signal.SIGKILL)
        output = run.communicate()[0]
    assert run.returncode == 0, output
    assert project.summary()["claims"] == project.summary("alone")["claims"]
    assert all(cluster.calls(name, survivor) > 10 for name in ("function", "closure", "kernel"))
    reasons = re.findall("is drawn in one process, because (.*)", output)
    expected = ["cannot be pickled", "other values"]
    assert len(reasons) == len(expected), output
    assert all(map(re.search, expected, reasons)), output


@pytest.mark.parametrize(("lost", "words"), [("worker", "has no workers"), ("scheduler", "does not answer")])
def test_without_its_cluster_a_study_goes_on_here(project, cluster, lost, words):
    project.write("helper.py", HELPER, header="")
    project.write("test_a.py", TESTS)
    [worker] = cluster.add_workers(1)
    with project.start("pytest", "-k", "function", f"--esseen-scheduler={cluster.address}") as run:
        while cluster.calls("function", worker) < 40:
            assert run.poll() is None, run.stdout.read()
            time.sleep(0.005)
        (worker if lost == "worker" else cluster.scheduler).kill()
        output = run.communicate()[0]
    assert (run.returncode, words in output, "Traceback" in output) == (0, True, False), output


def test_a_worker_with_another_esseen_is_refused(project, cluster):
    (cluster.folder / "esseen-9.9.dist-info").mkdir()
    (cluster.folder / "esseen-9.9.dist-info/METADATA").write_text("Name: esseen\nVersion: 9.9\n")
    cluster.add_workers(1, PYTHONPATH=str(cluster.folder))
    result = project.esseen("run", "sgdct", "--scheduler", cluster.address)
    assert (result.returncode, result.stdout.count("\n"), "esseen is 9.9" in result.stdout) == (2, 1, True), (
        result.stdout
    )


def test_an_address_without_a_scheduler_gets_one_message(monkeypatch):
    from esseen import UsageError
    from esseen.backends.cluster import connect

    monkeypatch.setattr("esseen.backends.cluster._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(UsageError, match="No Dask scheduler answers"):
            connect(f"tcp://127.0.0.1:{silent.getsockname()[1]}")
