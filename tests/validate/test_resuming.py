"""A run that is cut short, in any way, goes on to the result of an unbroken one."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import textwrap
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from esseen import RunSettings, Study, UsageError
from esseen.command.main import main
from esseen.options import RunOptions
from esseen.results.resuming.checkpoint import Checkpoint
from esseen.studies.settings import supplying

# The long test waits while a file `hold` exists, so each run is cut at a known place. It saves without delay.
TESTS = """
    import pathlib, time
    import esseen.studies.replicates.journal
    from library import SHIFT
    esseen.studies.replicates.journal._SECONDS_BETWEEN_SAVES = 0

    def test_short():
        with open("short.calls", "a") as file:
            file.write(".")
        assert checks.variance(Study.batched(normal), 1)

    def noted(rng, count):
        with open("long.calls", "a") as file:
            file.write(".")
        while os.path.getsize("long.calls") == 60 and os.path.exists("hold"):
            pathlib.Path("waiting").touch()
            time.sleep(0.02)
        if rng.random() < 0.2:
            warnings.warn("now and then")
        return rng.standard_normal(count) + SHIFT

    def test_long():
        study = Study.batched(noted, parallel=False)
        assert checks.mean(study, at_most=1, first_look=50 * 512)
        assert checks.mean(study, at_most=1, first_look=80 * 512)
"""
RUN = ("run", "test_a.py", "--workers", "1")


@pytest.fixture
def project(project):
    project.write("library.py", "SHIFT = 0", header="")
    project.write("test_a.py", TESTS)
    return project


def calls(project):
    """Since the last time."""
    paths = [project.path / f"{name}.calls" for name in ("short", "long")]
    counts = [path.stat().st_size if path.exists() else 0 for path in paths]
    for path in paths:
        path.unlink(missing_ok=True)
    return counts


def cut_short(project, stop, *command):
    (project.path / "hold").touch()
    with project.start(*command, start_new_session=True) as process:
        project.wait_for("waiting", process)
        family = psutil.Process(process.pid).children(recursive=True)
        stop(process)
        output = process.communicate()[0]
    deadline = time.monotonic() + 30
    for member in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            while member.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, "a process was left behind"
                time.sleep(0.02)
    (project.path / "hold").unlink()
    assert calls(project) == [1, 60]
    return process.returncode, output


def assert_resumes(project, *command):
    result = project.run(*command)
    assert result.returncode == 0, result.stdout
    short, long = calls(project)
    assert short == 1
    assert 71 <= long <= 95  # Of the 130 blocks of both checks, 50 to 59 were saved. A few calls are replays.
    assert not (project.path / "esseen-report/.unfinished").exists()
    assert project.pytest("test_a.py", "--esseen-out=unbroken").returncode == 0
    resumed, unbroken = project.summary(), project.summary("unbroken")
    assert [resumed[key] for key in ("claims", "status", "partial")] == [unbroken["claims"], "pass", False]
    assert (resumed["resumed"], unbroken["resumed"]) == (True, False)
    assert ("was resumed" in project.page(), "was resumed" in project.page("unbroken")) == (True, False)


def test_after_kill_9_nothing_else_is_mixed_in(project, monkeypatch, capsys):
    cut_short(project, lambda process: process.kill(), "esseen", *RUN)
    monkeypatch.chdir(project.path)

    def refusal(*options):
        assert main([*RUN, "--resume", *options]) == 2
        return capsys.readouterr().err

    handler = signal.getsignal(signal.SIGTERM)
    assert "the seed was 0 and is now 1" in refusal("--seed", "1")
    assert 'the profile was "quick"' in refusal("--profile", "thorough")
    assert "-k was null" in refusal("-k", "long")
    for name, text in [("library.py", "SHIFT = 1"), ("test_a.py", ""), ("conftest.py", "")]:
        path = project.path / name
        before = path.read_text() if path.exists() else None
        path.write_text(text)
        assert f"{name} has changed" in refusal()
        path.unlink() if before is None else path.write_text(before)
    signal.signal(signal.SIGTERM, handler)
    assert_resumes(project, "esseen", "run", "test_a.py", "--resume", "--workers", "2")


def test_after_ctrl_c(project):
    status, output = cut_short(project, lambda process: os.killpg(process.pid, signal.SIGINT), "esseen", *RUN)
    assert (status, "--resume continues it" in output, "Traceback" in output) == (130, True, False)
    assert "Under way when it stopped: test_a.py::test_long." in output
    assert (project.summary()["partial"], len(project.summary()["claims"])) == (True, 1)
    assert_resumes(project, "esseen", *RUN, "--resume")


def test_ctrl_c_under_plain_pytest_names_the_test(project):
    _, output = cut_short(project, lambda process: process.send_signal(signal.SIGINT), "pytest", "test_a.py")
    assert "Under way when it stopped: test_a.py::test_long." in output
    assert project.summary()["tests"]["unfinished"] == ["test_a.py::test_long"]


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_pass_is_not_carried_over_a_change_of_data_or_environment(project, monkeypatch, workers):
    """One of 300 numbers is used by one replicate in 20,000, which no replay of a few would find."""
    source = """
    import json, pathlib
    import esseen.studies.replicates.journal
    esseen.studies.replicates.journal._SECONDS_BETWEEN_SAVES = 0
    NUMBERS = json.loads(pathlib.Path("numbers.json").read_text())
    def test_rare():
        def subject(rng, count):
            return np.where(rng.random(count) < 5e-5, NUMBERS[200], rng.random(count))
        assert checks.mean(Study.batched(subject), at_most=1, first_look=2**17)
    """
    project.write("test_0.py", source)
    project.write("conftest.py", "open('early.txt').close()\nos.environ['SET_BY_CODE'] = str(os.getpid())")
    inputs = {"numbers.json": str([0.5] * 300), "early.txt": ""}
    for name, text in inputs.items():
        project.write(name, text, header="")
    monkeypatch.setenv("SETTING", "good")
    cut_short(project, lambda process: os.killpg(process.pid, signal.SIGKILL), "pytest", workers)
    saved = [path.read_bytes() for path in (project.path / "esseen-report").rglob("*.json")]
    assert saved
    assert not any(start.encode() in content for content in saved for start in ('"/', str(project.path)))

    for name, text in inputs.items():
        project.write(name, str([0.5] * 200 + [1e9] + [0.5] * 99), header="")
        assert f"{name} has changed" in project.run("pytest", "--esseen-resume").stdout
        project.write(name, text, header="")
    monkeypatch.setenv("SETTING", "bad")
    assert "changed in SETTING (" in project.run("pytest", "--esseen-resume").stdout
    monkeypatch.setenv("SETTING", "good")
    result = project.run("pytest", "--esseen-resume")
    assert (result.returncode, project.summary()["resumed"]) == (0, True), result.stdout


@pytest.mark.parametrize("command", [("esseen", *RUN), ("pytest", "test_a.py")])
def test_an_earlier_pass_does_not_stand_for_a_run_that_was_killed(project, command, capsys):
    folder = project.path / "esseen-report"
    assert project.pytest("test_a.py").returncode == 0
    calls(project)
    assert project.run(*command, "-k", "nothing").returncode
    assert main(["verify", str(folder)]) == 0

    cut_short(project, lambda process: process.kill(), *command)
    assert not list(folder.glob("[!.]*"))
    assert (main(["verify", str(folder)]), "has not finished" in capsys.readouterr().out) == (1, True)
    assert project.pytest("test_a.py").returncode == 0
    assert (main(["verify", str(folder)]), list(folder.glob(".*"))) == (0, [])


def test_under_plain_pytest(project):
    cut_short(project, lambda process: process.kill(), "pytest", "test_a.py")
    assert_resumes(project, "pytest", "test_a.py", "--esseen-resume")


def test_after_a_full_disk(project):
    """A limit on the size of files stands in for it: the replicates do not fit."""
    project.write("test_a.py", textwrap.dedent(TESTS).replace("noted, parallel", "noted, block=20_000, parallel"))

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    with project.start("esseen", *RUN, preexec_fn=small_disk) as process:
        output = process.communicate()[0]
    assert (process.returncode, "--resume" in output, "Traceback" in output) == (2, True, False), output
    assert project.esseen(*RUN, "--resume").returncode == 0
    assert len(project.summary()["claims"]) == 3


def test_two_runs_in_one_folder_leave_one_of_them_whole(project):
    runs = [project.start("esseen", *RUN, "--seed", seed) for seed in "12"]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert main(["verify", str(project.path / "esseen-report")]) == 0
    assert not list((project.path / "esseen-report").glob(".*"))


@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_a_run_that_is_still_going_is_not_taken_over(tmp_path, monkeypatch, platform):
    monkeypatch.setattr("esseen.locks.sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr("esseen.results.resuming.checkpoint._SECONDS_FOR_KILLED_PROCESSES", 0.1)
    running = Checkpoint.of_new_run(RunOptions(tmp_path))
    running.hold()
    with pytest.raises(UsageError, match="still running"):
        Checkpoint.of_new_run(RunOptions(tmp_path, resume=True))
    Checkpoint.of_new_run(RunOptions(tmp_path)).close(complete=True)
    assert running.folder.exists()


def test_on_windows_a_killed_run_is_taken_over(tmp_path, monkeypatch):
    source = """
    import os, pathlib, sys, types
    from esseen.results.resuming import checkpoint
    from esseen import locks
    from esseen.options import RunOptions
    locks.sys = types.SimpleNamespace(platform="win32")
    running = checkpoint.Checkpoint.of_new_run(RunOptions(pathlib.Path(sys.argv[1])))
    running.hold()
    os._exit(0)
    """
    subprocess.run([sys.executable, "-P", "-c", textwrap.dedent(source), tmp_path], check=True, timeout=60)
    assert list(tmp_path.glob(".unfinished/*/.lock*"))
    monkeypatch.setattr("esseen.locks.sys", SimpleNamespace(platform="win32"))
    resumed = Checkpoint.of_new_run(RunOptions(tmp_path, resume=True))
    assert resumed.resumed
    resumed.close(complete=True)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Gives what a subject draws in a run that resumes the one before."""
    monkeypatch.setattr("esseen.studies.replicates.journal._SECONDS_BETWEEN_SAVES", 0)

    def run(subject, count):
        checkpoint = Checkpoint(tmp_path / "out/.unfinished/run", RunOptions(), resumed=True)
        with supplying(None):
            study = Study(subject, name="a", run=RunSettings(journal=checkpoint))
        study.draw(count)
        return study.data["estimate"].values

    return run


def test_a_damaged_file_costs_only_its_replicates(saved, tmp_path):
    whole = saved(lambda rng: rng.random(), 500)
    largest = max(tmp_path.rglob("*.npz"), key=lambda path: path.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content)
    np.testing.assert_array_equal(saved(lambda rng: rng.random(), 40), whole[:40])
    np.testing.assert_array_equal(saved(lambda rng: rng.random(), 500), whole)


def test_replicates_that_the_subject_does_not_repeat_are_not_used(saved):
    def with_own_generator():
        own = np.random.default_rng(0)
        return lambda rng: own.random()

    saved(with_own_generator(), 100)
    assert len(set(saved(with_own_generator(), 200))) == 200
    assert (saved(lambda rng: 1 + rng.random(), 300) > 1).all()
