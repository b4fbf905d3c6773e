"""Baselines, certificates, history, and the files for CI."""

import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from esseen import Study, UsageError, checks
from esseen.command.main import main
from esseen.regression.baseline import read_baseline
from esseen.regression.comparing import compare, mismatch, pin
from esseen.runs.settings import Settings

STORED = Path(__file__).parents[1] / "data/format1"


def study(draw, seed=0, **options):
    return Study.batched(draw, name="a", seed=seed, block=4096, **options)


def mean_of(used=20, order=1, shift=0.0, inflate=1.0):
    def subject(rng, count):
        values = rng.standard_normal(20 * count)[::order].reshape(count, 20)[:, :used]
        return {"estimate": values.mean(axis=1) + shift, "se": np.full(count, inflate * used**-0.5)}

    return subject


def pinned(draw, **options):
    return json.loads(json.dumps(pin(study(draw, **options)), allow_nan=False))


@pytest.mark.parametrize("seed", range(5))
def test_a_sample_mean_against_its_baseline(seed):
    baseline = pinned(mean_of(), seed=seed, truth=0)
    assert len(json.dumps(baseline)) < 150_000
    same, reordered, wasteful = (
        compare(study(draw, seed, truth=0), baseline) for draw in (mean_of(), mean_of(order=-1), mean_of(18))
    )
    assert (same.verdict, reordered.verdict, wasteful.verdict) == ("pass", "pass", "fail")
    assert same.replicates <= 4096
    assert "the RMSE over the baseline's" in wasteful.sentence
    assert wasteful.measures[0].interval.lower < (20 / 18) ** 0.5 < wasteful.measures[0].interval.upper


def test_only_worse_fails():
    baseline = pinned(mean_of(15), truth=0)
    assert compare(study(mean_of(), truth=0), baseline)
    assert "|bias|" in compare(study(mean_of(shift=0.04), truth=0), baseline).sentence
    assert "loss of coverage" in compare(study(mean_of(15, inflate=0.9), truth=0), baseline).sentence


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda rng, count: rng.poisson(4, count), "certified"),
        (lambda rng, count: rng.poisson(2, count) + rng.poisson(2, count), "certified"),
        (lambda rng, count: rng.poisson(4, count) * (1 + 1e-15), "certified"),
        (lambda rng, count: rng.binomial(20, 0.2, count), "refuted"),
        (lambda rng, count: rng.normal(4, 2, count), "distance to the baseline's law"),
    ],
)
def test_a_sampler_must_keep_its_law(draw, words):
    assert words in compare(study(draw), pinned(lambda rng, count: rng.poisson(4, count))).sentence


def test_heavy_tails_are_held_to_their_law():
    baseline = pinned(lambda rng, count: rng.standard_cauchy(count), truth=0)
    assert compare(study(lambda rng, count: rng.standard_cauchy(count), 1, truth=0), baseline)
    assert compare(study(lambda rng, count: 1.5 * rng.standard_cauchy(count), truth=0), baseline).verdict == "fail"


def test_a_capped_study_records_the_tolerance_that_it_supports():
    def capped(seed):
        made = study(mean_of(), seed, truth=0)
        checks.bias(made, tolerance=0.5, max_replicates=4096)
        return made

    baseline = pin(capped(0))
    assert baseline["replicates"] == 4096
    assert 0.1 < baseline["components"][0]["aspects"]["rmse"]["tolerance"] < 0.3
    assert all(compare(capped(seed), baseline) for seed in range(20))


def test_what_cannot_be_pinned_or_compared_says_why():
    assert "broke" in pinned(lambda rng, count: np.full(count, np.nan))["unpinned"]
    assert "has changed" in mismatch(study(mean_of()), pinned(mean_of(), truth=0))


MEAN = """
    def test_mean():
        study = Study.batched(lambda rng, count: normal(rng, count) * {scale}, truth=0, block=4096, name={name!r})
        assert checks.mean(study, at_most=1)
"""


def test_the_life_of_a_baseline(project):
    def run(*arguments, scale=1, name="mean", extra=""):
        project.write("test_a.py", MEAN.format(scale=scale, name=name) + extra)
        return project.esseen("run", *arguments)

    (project.path / "pyproject.toml").write_text(
        '[tool.esseen]\ntargets = ["test_a.py"]\nbaseline = "b.json"\nworkers = 1\nseed = 4'
    )
    assert run("--pin", "b.json").returncode == 0
    stored = (project.path / "b.json").read_bytes()
    assert project.pytest().returncode == 0
    assert [(claim["check"], claim["settings"]["seed"]) for claim in project.summary()["claims"]] == [
        ("baseline", "4"),
        ("mean", "4"),
    ]

    worse = run("--pin", "b.json", "--baseline", "b.json", scale=1.2)
    assert (worse.returncode, "was not written" in worse.stdout, "RMSE" in project.page()) == (1, True, True)
    assert (project.path / "b.json").read_bytes() == stored
    assert ElementTree.parse(project.path / "esseen-report/junit.xml").find("*").get("failures") == "1"

    renamed = run(name="a|@b <i>")
    assert renamed.returncode == 3
    assert "a|@b <i> was not compared" in renamed.stdout
    assert project.summary()["baseline"]["missing"] == ["mean"]
    assert r"` a\|@b <i> was not compared" in (project.path / "esseen-report/summary.md").read_text()


def test_pinning_some_tests_keeps_the_pins_of_the_others(project):
    for name in "ab":
        project.write(f"test_{name}.py", MEAN.format(scale=1, name=name))
    path = project.path / "b.json"
    path.write_text('{"generator": "esseen baseline" <<<<<<< a merge')
    assert project.pytest("--esseen-pin=b.json").returncode == 0
    before = json.loads(path.read_text())["studies"]
    project.write("test_a.py", MEAN.format(scale=2, name="a"))
    assert "keep their pins: 1" in project.pytest("--esseen-pin=b.json", "test_a.py").stdout
    after = read_baseline(path)
    assert (after["a"] == before["a"], after["b"] == before["b"]) == (False, True)


def test_verify_replay_and_history(project, capsys):
    project.write("test_a.py", MEAN.format(scale=1, name="mean"))
    project.write(".gitignore", "__pycache__\n.*_cache\n.hypothesis", header="")
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-qm", "a"],
    ):
        subprocess.run(["git", *command], cwd=project.path, check=True)
    assert project.pytest("test_a.py").returncode == 0
    provenance, folder = project.summary()["provenance"], project.path / "esseen-report"
    assert (provenance["dirty"], provenance["commit"] in project.page()) == (False, True)
    assert json.loads((folder / "certificate.json").read_text())["sha256"]["summary.json"] in project.page()
    assert "repeated 1 of 1 claims" in project.esseen("verify", "esseen-report", "--replay").stdout

    project.write("test_a.py", MEAN.format(scale=2, name="mean"))
    assert main(["verify", str(folder)]) == 0
    changed = project.esseen("verify", "esseen-report", "--replay")
    assert (changed.returncode, "differs in mean/mean/1" in changed.stdout) == (1, True)

    assert main(["report", str(STORED), str(folder)]) == 0
    assert f">{provenance['commit'][:7]}</text>" in (folder / "history.html").read_text()
    (folder / "summary.json").write_text("{}")
    (folder / "report.html").unlink()
    assert main(["verify", str(folder)]) == 1
    assert {"summary.json has changed.", "report.html is missing."} <= {
        Path(line).name for line in capsys.readouterr().out.splitlines()
    }


def test_files_of_format_1_still_open(tmp_path):
    """These were written by the first release, and are never to be renewed."""
    folder = shutil.copytree(STORED, tmp_path / "run")
    assert main(["verify", str(folder)]) == 0
    assert main(["report", str(folder)]) == 0
    assert all(
        claim["id"] in (folder / "report.html").read_text()
        for claim in json.loads((folder / "summary.json").read_text())["claims"]
    )
    baseline = read_baseline(STORED / "baseline.json")["stored"]
    now = Study.batched(lambda rng, count: rng.standard_normal(count), truth=0, name="stored")
    assert compare(now, baseline).replicates == 1024
    assert compare(Study.batched(lambda rng, count: rng.normal(3, 1, count), truth=0), baseline).verdict == "fail"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-50], "cut short"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "has format 2"),
        (lambda text: text.replace('"replicates"', '"copies"'), "changed after it was pinned"),
        (lambda text: "[]", "no baseline"),
    ],
)
def test_a_spoilt_baseline_gets_a_clear_message(tmp_path, spoil, message):
    (tmp_path / "b.json").write_text(spoil((STORED / "baseline.json").read_text()))
    with pytest.raises(UsageError, match=message):
        read_baseline(tmp_path / "b.json")


@pytest.mark.parametrize(
    ("table", "message"), [("sed = 1", "cannot have sed"), ("seed = -1", "whole number"), ("seed =", "Cannot read")]
)
def test_bad_settings_get_a_clear_message(tmp_path, table, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.esseen]\n{table}")
    with pytest.raises(UsageError, match=message):
        Settings.of({}, tmp_path)
