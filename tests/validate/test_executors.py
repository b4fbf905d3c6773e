"""Wherever replicates are drawn, they are those of one core."""

import multiprocessing
import os
import random
import signal
import threading
import time
import warnings

import numpy as np
import psutil
import pytest
import threadpoolctl

from esseen import Study, UsageError, checks, context
from esseen.executors import cores
from esseen.kernels import Euler, Model
from esseen.runs.checkpoint import Checkpoint
from esseen.runs.ordering import long_first
from esseen.runs.settings import Settings

SCALE = 1.0


@pytest.fixture(autouse=True)
def notices(monkeypatch):
    """Three cores, and any work repays them."""
    said = []
    monkeypatch.setattr("esseen.context.contexts", [context.Context(workers=3, on_notice=said.append)])
    for name in ("SECONDS_FOR_A_THREAD", "SECONDS_FOR_A_PROCESS", "SHORTEST_THREADED_CALL", "WORTH_A_NOTICE_SECONDS"):
        monkeypatch.setattr(f"esseen.executors.dispatch._{name}", 1e-9)
    monkeypatch.setattr("esseen.executors.dispatch._MOST_BYTES_A_SECOND", np.inf)
    children = set(psutil.Process().children())
    yield said
    assert set(psutil.Process().children()) <= children


class Elsewhere:
    """Counts calls in other processes, in shared memory, which is no file and so is allowed there."""

    def __init__(self):
        self.home, self.calls = os.getpid(), multiprocessing.RawValue("q")

    def __reduce__(self):
        """Hides the count from the watch on a subject's data."""
        return int, ()

    def __call__(self):
        self.calls.value += os.getpid() != self.home
        return os.getpid() != self.home


def drawn(study, count=600):
    study.draw(count)
    store = study.source.stores[study.size_at(None)]
    return store.fields(store.count), store.broken(store.count), store.incidents


def assert_as_on_one_core(make, count=600, **options):
    ours, alone = drawn(make(name="a", **options), count), drawn(make(name="a", parallel=False), count)
    np.testing.assert_equal(ours[:2], alone[:2])
    assert ours[2] == alone[2]


def test_processes_give_the_same_values_failures_and_warnings(monkeypatch, notices):
    elsewhere = Elsewhere()
    monkeypatch.setitem(globals(), "SCALE", 5.0)

    def subject(rng, n):
        elsewhere()
        if (u := rng.random()) < 0.03:
            raise ArithmeticError(f"bad {u}")
        if u > 0.9:
            warnings.warn(f"odd {u}", stacklevel=1)
        return {"estimate": [SCALE * u, np.random.random()], "se": [random.random(), n]}

    assert_as_on_one_core(lambda **options: Study(subject, [3, 4], **options))
    assert (elsewhere.calls.value > 300, notices) == (True, [])


def test_a_batched_closure_runs_in_processes_with_one_blas_thread():
    elsewhere = Elsewhere()

    def subject(rng, count, sizes):
        pools = threadpoolctl.threadpool_info() if elsewhere() else []
        return rng.random((count, len(sizes))) + any(pool["num_threads"] > 1 for pool in pools)

    assert_as_on_one_core(lambda **options: Study.batched(subject, [1, 2], block=50, **options), 1000)
    assert elsewhere.calls.value > 5


def test_kernels_run_in_threads_and_their_warnings_are_counted():
    names = set()

    class Watched(Euler):
        def __call__(self, rng, count, times):
            names.add(threading.current_thread().name)
            if rng.random() < 0.5:
                warnings.warn("half of the blocks", stacklevel=1)
            return super().__call__(rng, count, times)

    kernel = Watched(Model("-x"), dt=0.1)
    assert_as_on_one_core(lambda **options: Study.batched(kernel, [1, 20], **options), 20_000)
    assert any(name.startswith("esseen") for name in names)
    assert not Euler(Model("-x"), dt=0.1, x0=lambda rng, count: np.random.random(count)).esseen_thread_safe


def _own_generator(path):
    own = np.random.default_rng(0)
    return lambda rng: own.random()


def _rarely_its_own_generator(path):
    own = np.random.default_rng(0)
    return lambda rng: 2 + own.random() if (u := rng.random()) < 0.01 else u


def _rarely_broken_elsewhere(path):
    home = os.getpid()
    return lambda rng: 1 / (os.getpid() == home) if (u := rng.random()) < 0.01 else u


def _unpicklable_generator(path):
    values = (value for value in np.random.default_rng(0).random(10_000))
    return lambda rng: next(values) < 0.5 + 0 * rng.random()


def _scratch_file(path):
    def subject(rng):
        path.write_text(repr(rng.random()))
        return float(path.read_text())

    return subject


def _printing(path):
    return lambda rng: print("step") or rng.random()


def _only_at_home(act):
    def make(path):
        home = os.getpid()
        return lambda rng: rng.random() if os.getpid() == home else act()

    return make


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (_own_generator, "changes its own data"),
        (_unpicklable_generator, "cannot be pickled"),
        (_rarely_its_own_generator, "changes its own data"),
        (_rarely_broken_elsewhere, "broke only in another process (ZeroDivisionError"),
        (_scratch_file, "writes files"),
        (_printing, "prints"),
        (_only_at_home(lambda: 0.5), "other values"),
        (_only_at_home(lambda: os.kill(os.getpid(), signal.SIGKILL)), "crashed or was killed"),
        (_only_at_home(lambda: time.sleep(600)), "hangs"),
    ],
)
def test_a_subject_that_a_fork_would_change_stays_and_says_why(make, reason, tmp_path, notices, monkeypatch):
    if reason == "hangs":
        monkeypatch.setattr("esseen.executors.processes._PATIENCE_SECONDS", 0.1)
    assert_as_on_one_core(lambda **options: Study(make(tmp_path / "scratch"), **options), 3000)
    assert len(notices) == 1
    assert reason in notices[0]


def test_a_subject_that_keeps_a_list_sees_every_call():
    seen = []
    Study(lambda rng: seen.append(rng.random()) or seen[-1]).draw(600)
    assert len(seen) == 600


def test_parallel_true_allows_side_effects(tmp_path):
    def subject(rng):
        (tmp_path / str(os.getpid())).write_text("called")
        return rng.random()

    assert_as_on_one_core(lambda **options: Study(subject, **options), parallel=True)
    assert len(list(tmp_path.iterdir())) > 1


def test_a_process_that_dies_midway_loses_nothing():
    elsewhere = Elsewhere()

    def subject(rng):
        if elsewhere() and elsewhere.calls.value > 200:
            os._exit(1)
        return rng.random()

    assert_as_on_one_core(lambda **options: Study(subject, **options))
    assert elsewhere.calls.value > 200


def test_a_module_that_only_another_process_imports_is_watched(tmp_path, monkeypatch):
    (tmp_path / "seldom_needed.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    checkpoint = context.current().checkpoint = Checkpoint(tmp_path / "run", Settings(), resumed=False)
    elsewhere = Elsewhere()

    def subject(rng):
        if elsewhere() and elsewhere.calls.value > 100:
            import seldom_needed  # noqa: F401
        return rng.random()

    checkpoint.watch.news()
    Study(subject).draw(600)
    assert str(tmp_path / "seldom_needed.py") in checkpoint.watch.news()


def test_bad_input_in_another_process_is_raised_here():
    with pytest.raises(UsageError, match="`return` missing"):
        Study(lambda rng: None if (u := rng.random()) < 0.001 else u).draw(100_000)


def test_studies_inside_a_subject_do_not_shift_later_names():
    context.current().scopes.append(context.Scope("test", None))
    Study(lambda rng: Study.from_results(rng.random(3)).draw(3).estimate.sum()).draw(300)
    assert Study(lambda rng: 0).name == "test:2"


def test_under_xdist_only_the_cores_of_finished_workers_are_borrowed(tmp_path):
    context.current().idle_cores = tmp_path / "cores"
    with cores.borrowed(8) as alone:
        cores.lend(tmp_path / "cores", "gw1")
        cores.lend(tmp_path / "cores", "gw2")
    with cores.borrowed(2) as first, cores.borrowed(8) as second, cores.borrowed(8) as third:
        assert (alone, first, second, third) == (1, 2, 2, 1)
    with cores.borrowed(8) as all_again:
        assert all_again == 3


def test_one_test_gets_the_cores_of_the_idle_workers(project):
    source = """
    import time
    def slow(rng):
        open(f"{os.getpid()}.called", "w").close()
        time.sleep(0.002)
        return rng.standard_normal()
    def test_it():
        assert checks.mean(Study(slow, parallel=True), at_most=1)
    """
    project.write("test_a.py", source)
    claims = []
    for workers, several in [("1", False), ("2", True)]:
        assert project.esseen("run", ".", "--workers", workers).returncode == 0
        assert (len([path.unlink() for path in project.path.glob("*.called")]) > 1) == several
        claims.append(project.summary()["claims"])
    assert claims[0] == claims[1]


def test_long_tests_start_first_each_on_a_worker_of_its_own():
    seconds = {"a": 0, "b": 9, "c": 1, "d": 30, "e": 0, "f": 8}
    assert long_first(list(seconds), list(seconds.values()), 2) == list("dabfce")
    assert long_first(list(seconds), list(seconds.values()), 4) == list("dbface")
    assert long_first(list(seconds), list(seconds.values()), 1) == list(seconds)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: Study(lambda rng: rng.random()).draw(10**13), "10,000,000,000,000 replicates take 90,000.0 GB"),
        (lambda: checks.bias(Study(lambda rng: rng.random(10**5), truth=0), first_look=10**7), "take 8,000.0 GB"),
        (lambda: Study.batched(lambda rng, count: rng.random((count, 10**14))).draw(1), "out of memory.*PiB"),
        (lambda: Study(lambda rng: 0, parallel=4), "True, False or None"),
    ],
)
def test_what_cannot_fit_is_refused_with_its_size(act, message):
    with pytest.raises(UsageError, match=message):
        act()
