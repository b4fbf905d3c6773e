"""Wherever replicates are drawn, they are those of one core, and other processes are used only when asked for."""

import importlib
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

from esseen import RunSettings, Study, UsageError, checks
from esseen.kernels import Euler, Model
from esseen.plugin.ordering import long_first
from esseen.studies.settings import Recorder, supplying

SCALE = 1.0


@pytest.fixture(autouse=True)
def notices(monkeypatch):
    """Two cores, and any work repays them."""
    said = []
    monkeypatch.setattr(Recorder, "notify", lambda self, text: said.append(text))
    for name in ("SECONDS_FOR_THREADS", "SECONDS_FOR_PROCESSES", "SHORTEST_THREADED_CALL"):
        monkeypatch.setattr(f"esseen.studies.replicates.dispatch._{name}", 1e-9)
    with supplying(lambda: RunSettings(cores=2)):
        yield said


def marking(folder):
    """A function that leaves a file for each process that calls it, and tells whether that is another one."""
    home, folder = os.getpid(), str(folder)

    def mark():
        open(os.path.join(folder, f"{os.getpid()}.called"), "w").close()
        return os.getpid() != home

    return mark


def callers(folder):
    return len([path.unlink() for path in folder.glob("*.called")])


def drawn(study, count):
    study.draw(count)
    store = study.source.stores[study.size_at(None)]
    return store.fields(store.count), store.broken(store.count), store.incidents


def assert_as_on_one_core(make, count=600, **options):
    ours, alone = drawn(make(name="a", **options), count), drawn(make(name="a", parallel=False), count)
    np.testing.assert_equal(ours[:2], alone[:2])
    assert ours[2] == alone[2]


def test_processes_give_the_same_values_failures_and_warnings(monkeypatch, notices, tmp_path):
    mark = marking(tmp_path)
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    monkeypatch.setenv("SHIFT_FOR_THIS_TEST", "3")

    def subject(rng, n):
        mark()
        if (u := rng.random(2)[1:].item()) < 0.03:
            raise ArithmeticError(f"bad {u}")
        if u > 0.9:
            warnings.warn(f"odd {u}", DeprecationWarning if u > 0.95 else UserWarning, stacklevel=1)
        return {
            "estimate": [SCALE * u + int(os.environ["SHIFT_FOR_THIS_TEST"]), np.random.random()],
            "se": [random.random(), n],
        }

    with warnings.catch_warnings(action="error", category=DeprecationWarning):
        assert_as_on_one_core(lambda **options: Study(subject, [3, 4], **options), parallel=True)
    assert (callers(tmp_path) > 1, notices) == (True, [])


def test_a_batched_closure_runs_in_processes_with_one_blas_thread(tmp_path, notices):
    mark = marking(tmp_path)

    def subject(rng, count, sizes):
        pools = threadpoolctl.threadpool_info() if mark() else []
        return rng.random((count, len(sizes))) + any(pool["num_threads"] > 1 for pool in pools)

    run = RunSettings(parallel=True, cores=2)
    assert_as_on_one_core(lambda **options: Study.batched(subject, [1, 2], block=50, **options), 1000, run=run)
    assert (callers(tmp_path) > 1, notices) == (True, [])


def test_a_script_can_pass_any_executor(tmp_path, notices):
    mark = marking(tmp_path)

    def make(**options):
        return Study(lambda rng: mark() * 0 + rng.random() + np.random.random(), **options)

    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        assert_as_on_one_core(make, parallel=executor)
    assert callers(tmp_path) > 1
    with ThreadPoolExecutor(2) as executor:
        assert_as_on_one_core(make, parallel=executor)
    assert notices == []


def test_an_installed_packages_own_generator_is_never_repeated(tmp_path, monkeypatch, notices):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "seldom_own.py").write_text(
        "import numpy as np\nOWN = np.random.default_rng(0)\n"
        "def draw(rng):\n    return 2 + OWN.random() if (u := rng.random()) < 0.02 else u\n"
    )
    monkeypatch.syspath_prepend(folder)
    draw, mark = importlib.import_module("seldom_own").draw, marking(tmp_path)
    for parallel in (None, True):
        values = Study(lambda rng: mark() * 0 + draw(rng), parallel=parallel).draw(8000).estimate
        assert len(np.unique(values)) == 8000
        assert (callers(tmp_path) > 1, len(notices)) == (bool(parallel), bool(parallel))
    del sys.modules["seldom_own"]


def test_a_patch_reaches_a_module_that_the_subject_imports_when_it_runs(tmp_path, monkeypatch, notices):
    (tmp_path / "late_settings.py").write_text("RARE = 0.0")
    monkeypatch.syspath_prepend(tmp_path)
    settings = importlib.import_module("late_settings")

    def subject(rng):
        import late_settings

        return 0.5 if (u := rng.random()) < late_settings.RARE else u

    study = Study(subject)
    for rare in (0.002, 0.0):
        monkeypatch.setattr(settings, "RARE", rare)
        assert_as_on_one_core(lambda **options: Study(subject, **options), 9000, parallel=True)
        assert (study.draw(9000).estimate == 0.5).any() == bool(rare)
    assert notices == []
    del sys.modules["late_settings"]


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


def _elsewhere(act, share=1.0):
    home = os.getpid()
    return lambda rng: act() if (u := rng.random()) < share and os.getpid() != home else u


def _with_a_lock():
    lock = threading.Lock()
    return lambda rng: rng.random() + lock.locked()


@pytest.mark.parametrize(
    ("subject", "reason"),
    [
        (_with_a_lock(), "cannot be pickled"),
        (_elsewhere(lambda: 0.5), "other values"),
        (_elsewhere(lambda: 9.0, 0.005), "other values"),
        (_elsewhere(lambda: 1 / 0, 0.005), "other values"),
        (_elsewhere(lambda: os.kill(os.getpid(), signal.SIGKILL), 0.005), "failed there"),
        (_elsewhere(sys.exit), "raised SystemExit"),
    ],
)
def test_a_subject_that_differs_elsewhere_is_drawn_here_and_says_why(subject, reason, notices):
    assert_as_on_one_core(lambda **options: Study(subject, **options), 3000, parallel=True)
    assert len(notices) == 1
    assert reason in notices[0]


def test_a_difference_that_shows_only_after_a_verdict_is_a_caution(tmp_path):
    home, flag = os.getpid(), str(tmp_path / "flag")
    study = Study(lambda rng: rng.random() + (os.getpid() != home and os.path.exists(flag)), parallel=True)
    assert not checks.mean(study, at_most=2, first_look=1024).cautions
    (tmp_path / "flag").touch()
    assert "earlier claims" in checks.mean(study, at_most=2, first_look=4096).cautions[0]


def test_bad_input_in_another_process_is_raised_here():
    with pytest.raises(UsageError, match="`return` missing"):
        Study(lambda rng: None if (u := rng.random()) < 0.001 else u, parallel=True).draw(100_000)


@pytest.mark.parametrize("parallel", [False, True])
def test_a_subject_that_hangs_ends_at_its_time_limit(monkeypatch, parallel):
    monkeypatch.setattr("esseen.studies.replicates.watchdog.GRACE_SECONDS", 0.1)

    def subject(rng):
        while (u := rng.random()) < 0.002:
            try:
                time.sleep(3600)
            except Exception:
                continue
        return u

    finding = checks.bias(Study(subject, truth=0.5, parallel=parallel), time_limit=0.5)
    assert finding.verdict == "inconclusive"
    assert "time limit of 0.5 s" in repr(finding)
    assert parallel or "was interrupted" in repr(finding)


def test_a_subject_that_no_signal_can_stop_ends_its_worker_and_is_named(project):
    source = """
    import signal, time
    import esseen.plugin.state
    esseen.plugin.state._SECONDS_TO_GIVE_UP = 0
    def stuck(rng):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        time.sleep(3600)
    def test_stuck():
        checks.mean(Study(stuck), at_most=1)
    """
    project.write("test_a.py", source)
    result = project.esseen("run", ".", "--workers", "1", "--time-limit", "0.5")
    assert (result.returncode, "CRASH test_a.py::test_stuck" in result.stdout) == (1, True), result.stdout


def test_a_project_asks_for_processes_in_its_settings(project):
    source = """
    import time
    def slow(rng):
        open(f"{os.getpid()}.called", "w").close()
        time.sleep(0.001)
        return rng.standard_normal()
    def test_it():
        assert checks.mean(Study(slow), at_most=1, first_look=1024)
    """
    project.write("test_a.py", source)
    claims = []
    for parallel in (False, True):
        project.write("pyproject.toml", f"[tool.esseen]\nparallel = {str(parallel).lower()}", header="")
        assert project.esseen("run", ".", "--workers", "2").returncode == 0
        assert (callers(project.path) > 1) == parallel
        claims.append(project.summary()["claims"])
    assert claims[0] == claims[1]


def test_the_plugin_names_and_records_studies_wherever_they_are_made(project):
    project.write("conftest.py", "EARLY = Study.batched(normal, name='early')")
    source = """
    from conftest import EARLY
    from esseen import RunSettings
    def test_it():
        Study(lambda rng: Study.from_results(rng.random(3)).draw(3).estimate.sum()).draw(300)
        own = Study.batched(normal, run=RunSettings(seed=7))
        assert checks.mean(own, at_most=1) and checks.mean(EARLY, at_most=1)
    """
    project.write("test_a.py", source)
    assert project.pytest().returncode == 0
    seeds = {claim["study"]: claim["settings"]["seed"] for claim in project.summary()["claims"]}
    assert seeds == {"early": "0", "test_a:test_it:2": "7"}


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
        (lambda: Study(lambda rng: 0, parallel=4), "True, False or an executor"),
    ],
)
def test_what_cannot_fit_is_refused_with_its_size(act, message):
    with pytest.raises(UsageError, match=message):
        act()
