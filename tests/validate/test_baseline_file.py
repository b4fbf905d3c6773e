"""The baseline file: its size, its diffs and merges, damage, and earlier formats."""

import base64
import difflib
import json
import shutil
import subprocess
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from esseen import Study, UsageError
from esseen.baselines.file import read_baseline, write_baseline
from esseen.baselines.pinning import pin
from esseen.baselines.series import unpack

# Written by 0.2.0 from source.py beside it, as test_old.py, and never to be renewed.
OLD = Path(__file__).parents[1] / "data/baseline1"
# Likewise by 0.4.0, as stats/test_old.py, beside an empty other/test_old.py.
FORMAT_2 = Path(__file__).parents[1] / "data/baseline2"


def pinned(scale=1.0, sizes=(4,)):
    def draw(rng, count, sizes):
        shape = (count, len(sizes))
        return {"estimate": scale * rng.standard_normal(shape), "se": np.sqrt(rng.chisquare(9, shape) / 9)}

    return pin(Study.batched(draw, sizes, truth=0, name="a", block=4096, parallel=False))


def written(path, **pins):
    write_baseline(path, pins)
    return path.read_text()


def test_five_sizes_fit_in_a_small_file_and_read_back_whole(tmp_path):
    five = pinned(sizes=[1, 2, 3, 4, 5])
    assert len(written(tmp_path / "b.json", a=five)) < 250_000
    assert read_baseline(tmp_path / "b.json") == {"a": five}


def test_a_diff_shows_old_and_new_figures_on_short_lines(tmp_path):
    one = pinned()
    before, after = (written(tmp_path / "b.json", a=each, b=one).splitlines() for each in (one, pinned(2)))
    changed = [line for line in difflib.unified_diff(before, after, n=0) if '"RMSE"' in line]
    assert [line[0] for line in changed] == ["-", "+"]
    assert [float(line.split(":")[1].strip(" ,")) for line in changed] == pytest.approx([1, 2], rel=0.01)


def test_branches_that_pin_different_studies_merge(tmp_path):
    one = pinned()
    two, base, ours, theirs = replace(one, seed=2), *(tmp_path / name for name in ("base", "ours", "theirs"))
    written(base, a=one, b=one, c=one)
    written(ours, a=two, b=one, c=one, d=one)
    written(theirs, a=one, b=two, e=one)
    assert subprocess.run(["git", "merge-file", ours, base, theirs]).returncode == 0
    assert read_baseline(ours) == {"a": two, "b": two, "d": one, "e": one}


def test_an_edited_study_is_named(tmp_path):
    path = tmp_path / "b.json"
    path.write_text(written(path, mine=pinned()).replace('"tolerance": 0.025', '"tolerance": 0.25'))
    with pytest.raises(UsageError, match="'mine' was changed after it was pinned"):
        read_baseline(path)


def test_format_1_loses_nothing_in_migration(tmp_path):
    old = json.loads((OLD / "baseline.json").read_text())["studies"]
    write_baseline(tmp_path / "b.json", read_baseline(OLD / "baseline.json"))
    new = read_baseline(tmp_path / "b.json")
    assert new.keys() == old.keys()
    assert new["test_old:test_broken:1"].unpinned == old["test_old:test_broken:1"]["unpinned"]
    for name in ("pair", "test_old:test_estimator:1"):
        [size] = new[name].sizes
        assert (size.size, size.replicates) == (old[name]["size"], old[name]["replicates"])
        for index, component in enumerate(old[name]["components"]):
            guards = {guard.kind: guard for guard in size.guards if guard.components == (index,)}
            intervals = component["aspects"] | ({"coverage": component["misses"]} if "misses" in component else {})
            for kind, interval in intervals.items():
                assert {key: getattr(guards[kind], key) for key in interval} == interval
            if law := component.get("law"):
                assert (list(guards["law"].points), list(guards["law"].shares)) == (law["grid"], law["shares"])
            for series, text in component["paired"].items():
                assert unpack(size.stored[f"{series} {index}"]).tobytes() == base64.b64decode(text)


@pytest.fixture
def old_project(project):
    shutil.copy(OLD / "baseline.json", project.path / "b.json")
    shutil.copy(OLD / "source.py", project.path / "test_old.py")
    return project


def edit(project, old, new):
    path = project.path / "test_old.py"
    path.write_text(path.read_text().replace(old, new))


def test_format_1_guards_what_it_holds_and_says_what_it_lacks(old_project):
    project = old_project
    assert project.pytest("--esseen-baseline=b.json").returncode == 1
    assert (project.summary()["status"], project.summary()["counts"].keys()) == (
        "inconclusive",
        {"certified", "control"},
    )
    assert list(project.summary()["baseline"]["unpinned"]) == ["test_old:test_broken:1"]
    assert project.summary()["baseline"]["lacks"] == {
        "pair": ["the range", "the dependence between components"],
        "test_old:test_estimator:1": ["size 4", "the intervals' width", "the largest errors"],
    }
    project.write("test_new.py", "def test_new():\n    Study.batched(normal, truth=0)")
    assert project.pytest("--esseen-pin=b.json", "--esseen-accept=*broken*").returncode == 0
    now = read_baseline(project.path / "b.json")
    assert now.pop("test_new:test_new:1").sizes
    assert {name: each.sizes for name, each in now.items()} == {
        name: each.sizes for name, each in read_baseline(OLD / "baseline.json").items()
    }
    edit(project, "SCALE = 1", "SCALE = 3")
    assert project.pytest("--esseen-pin=b.json").returncode == 1
    assert project.summary()["counts"]["failed"] == 1


def test_a_study_of_format_1_may_be_left_out_or_renamed_but_not_vanish(old_project):
    project = old_project
    assert project.pytest("--esseen-baseline=b.json", "-k", "estimator").returncode == 0
    edit(project, "def test_sampler", "def sampler")
    edit(project, "def test_estimator", "def test_renamed")
    assert project.pytest("--esseen-baseline=b.json").returncode == 1
    account = project.summary()["baseline"]
    old, new = "test_old:test_estimator:1", "test_old:test_renamed:1"
    assert account["vanished"] == ["pair", old]
    assert account["successors"] == {old: new}

    accepted = [f"--esseen-accept={each}" for each in (f"{old}={new}", "pair", "*broken*")]
    assert project.pytest("--esseen-baseline=b.json", *accepted).returncode == 0
    assert read_baseline(project.path / "b.json")[new].sizes == read_baseline(OLD / "baseline.json")[old].sizes


def test_a_study_of_format_1_keeps_its_pin_when_its_name_takes_a_folder(project):
    (project.path / "pyproject.toml").touch()
    shutil.copy(OLD / "baseline.json", project.path / "b.json")
    project.write("stats/test_old.py", (OLD / "source.py").read_text(), header="")
    project.write("other/test_old.py", "", header="")
    assert project.pytest("stats", "--esseen-baseline=b.json", "-k", "estimator").returncode == 0
    assert project.summary()["baseline"]["renamed"] == {"stats/test_old:test_estimator:1": "test_old:test_estimator:1"}


def test_format_2_loses_nothing_when_it_is_written_again(tmp_path):
    content = json.loads((FORMAT_2 / "baseline.json").read_text())
    write_baseline(tmp_path / "b.json", read_baseline(FORMAT_2 / "baseline.json"))
    new = {name: json.loads(json.dumps(asdict(each))) for name, each in read_baseline(tmp_path / "b.json").items()}
    entries = [entry for entry in content["studies"] if isinstance(entry, dict)]
    assert (content["format"], len(entries), len(new)) == (2, 3, 3)
    for entry in entries:
        name = entry.pop("name")
        del entry["sha256"]
        sizes = [size | {"names": None, "steps": None, "open_ends": None} for size in entry["sizes"]]
        assert new[name] == entry | {"sizes": sizes, "excused": False}


def test_format_2_finds_its_studies_and_says_that_it_has_no_names(project):
    named, chain = "stats/test_old:test_named:1", "stats/test_old:test_chain:1"
    source = (FORMAT_2 / "source.py").read_text()
    (project.path / "pyproject.toml").touch()
    shutil.copy(FORMAT_2 / "baseline.json", project.path / "b.json")
    project.write("stats/test_old.py", source, header="")
    project.write("other/test_old.py", "", header="")
    assert project.pytest("stats", "--esseen-baseline=b.json", "-k", "not wide").returncode == 0
    lacks = project.summary()["baseline"]["lacks"]
    assert (lacks.keys(), lacks[chain], "it has none" in lacks[named][0]) == ({named, chain}, ["the mixing"], True)

    project.write("stats/test_old.py", source.replace("3 * beta", "9 * beta"), header="")
    assert project.pytest("stats", "--esseen-baseline=b.json").returncode == 1
    assert [claim["study"] for claim in project.summary()["claims"] if claim["verdict"] == "fail"] == [named]
    assert list(project.summary()["baseline"]["unpinned"]) == ["stats/test_old:test_wide:1"]
