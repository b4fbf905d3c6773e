"""A run is resumed only if the files that it read and its environment are as they were."""

import contextlib
import json
import os
import sqlite3
import subprocess
from pathlib import Path

import pytest

from esseen import Study, UsageError
from esseen.backends import pools, reads
from esseen.backends.packing import Packed
from esseen.options import RunOptions
from esseen.results.resuming.checkpoint import Checkpoint

SAVED = Path("study/0-1.npz")
DATA = Path("data.txt")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.write_text("1\n")
    Path("draw.sh").write_text("#!/bin/sh\necho 1\n")
    Path("draw.sh").chmod(0o755)
    for path in (DATA, "draw.sh"):
        os.utime(path, (1e9, 1e9))


@contextlib.contextmanager
def cut_short():
    """A run that saves something at the end of the block, and whenever the block asks it to."""
    with reads.noting() as noted:
        checkpoint = Checkpoint.of_new_run(RunOptions(), noted)
        # The clock that dates files is coarser than the one that tells the time.
        noted.started -= 10**8
        yield lambda: checkpoint.save(SAVED, b"replicates")
        checkpoint.save(SAVED, b"replicates")
    checkpoint.close(complete=False)


def obstacle():
    try:
        checkpoint = Checkpoint.of_new_run(RunOptions(resume=True))
    except UsageError as error:
        return str(error)
    assert checkpoint.resumed
    checkpoint.close(complete=False)
    return ""


def in_another_process():
    pool = pools.processes(1)
    assert list(pool.map(Packed(lambda name: Path(name).read_text()), ["data.txt"], float("inf"))) == ["1\n"]


def program(*arguments):
    Study.command([*arguments, "{seed}", "{count}"], block=1).draw(1)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("data.txt", lambda: json.loads(DATA.read_text())),
        ("data.txt", lambda: os.close(os.open(b"data.txt", os.O_RDWR))),
        ("data.txt", lambda: sqlite3.connect("data.txt").close()),
        ("data.txt", lambda: subprocess.run("cat <data.txt", shell=True, capture_output=True)),
        ("data.txt", lambda: program("./draw.sh", "--data=data.txt")),
        ("draw.sh", lambda: program("./draw.sh")),
        ("draw.sh", lambda: program("sh", "draw.sh")),
        pytest.param("data.txt", in_another_process, marks=pytest.mark.slow),
    ],
)
def test_a_file_counts_by_its_content_however_it_was_read(name, read):
    with cut_short():
        read()
    content = Path(name).read_text()
    Path(name).write_text(content.replace("1", "2"))
    assert f"{name} has changed" in obstacle()
    Path(name).write_text(content)
    Path("never-read.txt").touch()
    assert not obstacle()


def test_later_tries_do_not_cost_an_unfinished_run_its_replicates():
    def interrupted(options, replicates):
        checkpoint = Checkpoint.of_new_run(options)
        checkpoint.save(SAVED, replicates)
        checkpoint.close(complete=False)

    interrupted(RunOptions(), b"the work of hours")
    interrupted(RunOptions(), b"no --resume")
    interrupted(RunOptions(keyword="other"), b"the replicates of other tests")
    resumed = Checkpoint.of_new_run(RunOptions(resume=True))
    assert (resumed.replicates(SAVED.parent) / SAVED.name).read_bytes() == b"the work of hours"
    resumed.close(complete=True)


def test_a_file_that_was_looked_for_counts():
    with cut_short(), contextlib.suppress(FileNotFoundError):
        Path("override.txt").read_text()
    assert not obstacle()
    Path("override.txt").touch()
    assert "override.txt has changed" in obstacle()


def test_an_edit_between_the_read_and_the_save_counts():
    with cut_short():
        DATA.read_text()
        DATA.write_text("2\n")
    assert "data.txt has changed" in obstacle()


def test_the_runs_own_logs_caches_and_temporary_files_do_not_count():
    scratch, cache, temporary = Path("scratch.txt"), Path("cache.txt"), Path("temporary.txt")
    with cut_short() as save:
        with contextlib.suppress(FileNotFoundError):
            cache.read_text()
        cache.write_text("fit")
        temporary.write_text("input")
        temporary.read_text()
        for call in range(1, 4):
            DATA.write_text("log" * call)
            scratch.write_text("output" * call)
            scratch.read_text()
            save()
    temporary.unlink()
    scratch.write_text("half of a call")
    assert not obstacle()


@pytest.mark.parametrize("rebuilt", ["1\n", "2\n"])
def test_an_input_that_the_resumed_run_rebuilds_otherwise_is_drawn_afresh(rebuilt):
    with cut_short():
        DATA.read_text()
    checkpoint = Checkpoint.of_new_run(RunOptions(resume=True))
    DATA.write_text(rebuilt)
    assert checkpoint.replicates(SAVED.parent).exists() == (rebuilt == "1\n")
    checkpoint.close(complete=True)


def test_variables_count_but_their_values_are_not_stored(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    monkeypatch.setenv("GONE", "1")
    with cut_short():
        pass
    assert not any(b"hunter2" in path.read_bytes() for path in Path("esseen-report").rglob("*.json"))
    monkeypatch.setenv("SSH_TTY", "another")
    assert not obstacle()
    monkeypatch.setenv("TOKEN", "hunter3")
    monkeypatch.setenv("JOB_ID", "2")
    monkeypatch.delenv("GONE")
    assert "changed in GONE, JOB_ID, TOKEN (" in obstacle()
    assert "hunter" not in obstacle()
    monkeypatch.setenv("ESSEEN_IGNORE_VARIABLES", "GONE,JOB_*,TOKEN")
    assert not obstacle()
