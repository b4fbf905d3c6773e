"""The store of an experiment: what it saves, and what it survives."""

import collections
import errno
import shutil
import signal
import time
import warnings
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from esseen import Experiment, UsageError, checks

ROOT = Path(__file__).parents[2]
SCRIPT = """
import sys, time
from esseen import Experiment
from esseen.experiments import archive

archive._FIRST_PAUSE = float(sys.argv[2])

def slow(rng, x):
    time.sleep(0.002)
    return x.mean()

print("started", flush=True)
experiment = Experiment(lambda rng, n: rng.normal(size=n), {"m": slow}, {"n": [5, 9]}, name="e", store="store")
experiment.performance(int(sys.argv[1]))
"""


def generate(rng, n):
    return rng.normal(size=n)


def mean(rng, x):
    return x.mean()


def rich(rng, x):
    if x[0] > 1:
        raise ArithmeticError("a secret")
    if x[1] > 1:
        warnings.warn("a secret", stacklevel=1)
    estimates = {"mean": x.mean(), "ends": np.array([x.min(), x.max()], dtype="float32")}
    return {"estimate": estimates, "se": {"mean": 1.0}, "steps/s": x[2]}


class Counted:
    def __init__(self, store):
        self.store = store
        self.calls = collections.Counter()

    def __call__(self, methods, sizes=(5, 9), name="e", **options):
        def counting(name):
            return lambda rng, x: self.calls.update([name]) or methods[name](rng, x)

        self.calls.clear()
        counted = {name: counting(name) for name in methods}
        return Experiment(generate, counted, {"n": sizes}, name=name, **{"store": self.store} | options)


@pytest.fixture
def stored(tmp_path):
    return Counted(tmp_path / "store")


def same_rows(first, second):
    pd.testing.assert_frame_equal(first.replicates(), second.replicates())


def test_only_what_is_missing_is_drawn(stored):
    stored({"a": mean}).performance(1000)
    grown = stored({"a": mean, "b": rich}, (5, 9, 20)).performance(1500)
    assert stored.calls["a"] - 2 * 500 - 1500 in range(1, 100)
    assert stored.calls["b"] == 3 * 1500
    same_rows(grown, stored({"a": mean, "b": rich}, (5, 9, 20), store=None).performance(1500))


def test_all_that_was_drawn_comes_back_but_for_messages(stored):
    first = stored({"b": rich}).performance(500)
    again = stored({"b": rich}).performance(500)
    assert stored.calls["b"] < 50
    same_rows(first, again)
    assert np.allclose(first.data.value, again.data.value, equal_nan=True, rtol=0.5)
    assert again.cautions == first.stored_cautions != first.cautions
    assert not any(b"secret" in path.read_bytes() for path in stored.store.rglob("*.nc"))


def test_checks_read_and_extend_it(stored):
    stored({"a": mean}).performance(4000)
    assert checks.quantile(stored({"a": mean}).study("a", n=5), 0.5, 0, tolerance=0.1).replicates < 4000
    assert stored.calls["a"] < 100
    checks.consistency(stored({"a": mean}, (5, 20), truth=0).study("a"), first_look=5000, max_replicates=5000)
    stored({"a": mean}, (5, 20)).performance(5000)
    assert stored.calls["a"] < 100


def test_other_seeds_and_names_are_kept_apart(stored):
    stored({"a": mean}).performance(100)
    for options in ({"seed": 1}, {"name": "E"}):
        stored({"a": mean}, **options).performance(100)
        assert stored.calls["a"] == 200


def test_xarray_opens_the_files(stored):
    rows = stored({"../b": rich}).performance(200).replicates()
    (path,) = stored.store.rglob("*.nc")
    opened = xr.load_dataset(path)
    frame = opened.sel(component="mean").to_dataframe().query("condition == 'n=9'")
    own = rows.query("n == 9 and estimand == 'mean'")
    assert opened.attrs["method"] == "../b"
    assert frame.replicate.tolist() == list(range(200))
    assert np.array_equal(frame.estimate, own.estimate, equal_nan=True)
    assert frame.warned.astype(bool).tolist() == own.warned.tolist()


def test_a_changed_method_is_refused_by_name_until_it_is_dropped(stored):
    stored({"a": mean, "b": mean}).performance(100)
    before = sorted(stored.store.rglob("*.nc"))
    changed = stored({"a": mean, "b": lambda rng, x: np.median(x)}, (3, 5, 9))
    with pytest.raises(UsageError, match=r"'b' no longer gives its stored replicates at n=5.*drop\('b'\)"):
        changed.performance(100)
    assert [path for path in stored.store.rglob("*.nc") if path.parent.name.startswith("b")] == before[1:]
    changed.drop("b")
    stored.calls.clear()
    changed.performance(100)
    assert stored.calls["a"] < 120
    assert stored.calls["b"] == 300
    with pytest.raises(UsageError, match="no method 'c'"):
        changed.drop("c")


def test_a_change_shows_in_an_experiment_that_is_still_in_memory(stored):
    shift = [0]
    experiment = stored({"a": lambda rng, x: x.mean() + shift[0]})
    study = experiment.study("a", n=5)
    before = study.draw(100).estimate
    shift[0] = 1
    for use in (experiment.performance, study.draw):
        with pytest.raises(UsageError, match="no longer"):
            use(100)
    experiment.drop("a")
    assert study.draw(100).estimate == pytest.approx(before + 1)


def test_a_timing_is_no_change_but_another_extra_is(stored):
    def timed(steps):
        return {"a": lambda rng, x: {"estimate": x.mean(), "time": time.perf_counter_ns() % 10**9, "steps": steps}}

    stored(timed(1)).performance(100)
    stored(timed(1)).performance(100)
    with pytest.raises(UsageError, match="no longer"):
        stored(timed(2)).performance(100)


def test_a_full_disk_loses_nothing_that_was_written(stored, monkeypatch):
    def half_written(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    stored({"a": mean}).performance(1000)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half_written)
        with pytest.raises(UsageError, match=r"No space left.*stored before is safe"):
            stored({"a": mean}).performance(2000)
    assert len([path for path in stored.store.rglob("*") if path.is_file()]) == 1
    stored({"a": mean}).performance(1000)
    assert stored.calls["a"] < 50


@pytest.mark.parametrize("damage", ["cut", "flipped", "newer"])
def test_a_file_that_cannot_be_read_is_named(stored, damage):
    rows = stored({"a": mean}).performance(1000).replicates()
    (path,) = stored.store.rglob("*.nc")
    content = path.read_bytes()
    if damage == "newer":
        with h5netcdf.File(path, "a") as file:
            file.attrs["esseen_store_format"] = 2
    else:
        path.write_bytes(content[:2000] if damage == "cut" else content.replace(rows.estimate[500].tobytes(), bytes(8)))
    with pytest.raises(UsageError, match=path.name):
        stored({"a": mean}).performance(1000)


def test_a_gap_is_drawn_again(stored):
    stored({"a": mean}).performance(100)
    (first,) = stored.store.rglob("*.nc")
    whole = stored({"a": mean}).performance(200)
    first.unlink()
    same_rows(stored({"a": mean}).performance(200), whole)


def test_a_store_of_format_1_opens(stored):
    shutil.copytree(ROOT / "tests/data/store1", stored.store)
    same_rows(stored({"b": rich}, store=None).performance(50), stored({"b": rich}).performance(50))
    assert stored.calls["b"] < 10


@pytest.fixture(autouse=True)
def scripts_are_modules(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ".")


def in_store(project):
    counted = Counted(project.path / "store")
    rows = counted({"m": mean}).performance(1000)
    drawn = counted.calls["m"]
    same_rows(rows, counted({"m": mean}, store=None).performance(1000))
    return 2000 - drawn


@pytest.mark.parametrize(("stop", "pause"), [(signal.SIGINT, 1000), (signal.SIGKILL, 0.2)])
def test_a_run_that_is_stopped_goes_on_later(project, stop, pause):
    project.write("study.py", SCRIPT, header="")
    with project.start("study", "100000", str(pause)) as process:
        if stop == signal.SIGKILL:
            project.wait_for("store/*/*/*/*.nc", process)
        else:
            process.stdout.readline()
        time.sleep(2)
        process.send_signal(stop)
        process.communicate()
    assert in_store(project) > 50


def test_two_processes_share_a_store(project):
    project.write("study.py", SCRIPT, header="")
    with project.start("study", "1000", "0.2") as first, project.start("study", "700", "0.3") as second:
        for process in (first, second):
            process.communicate()
            assert process.returncode == 0
    assert in_store(project) > 1900


def test_the_example_of_kang_and_schafer(project):
    source = (ROOT / "examples/kang_schafer.py").read_text()
    assert len(source.splitlines()) < 60
    project.write("study.py", source, header="")
    first = project.run("study")
    assert first.stdout.count("PASS") == 2, first.stderr
    counting = "\nimport atexit\ncalls = []\natexit.register(lambda: print(len(calls)))\n"
    counting += "METHODS = {k: (lambda rng, x, f=f: calls.append(1) or f(rng, x)) for k, f in METHODS.items()}\n"
    counting += "METHODS['naive'] = lambda rng, data: data[2].mean()\nfactors ="
    project.write("study.py", source.replace("\nfactors =", counting), header="")
    second = project.run("study")
    assert "naive" in second.stdout
    assert int(second.stdout.split()[-1]) < 0.05 * 3 * 4 * 1000
