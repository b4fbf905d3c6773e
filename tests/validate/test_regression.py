"""Certificates, history, settings, and the stored files of the first release."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from esseen import RunSettings, Study, UsageError
from esseen.baselines.comparing import compare
from esseen.baselines.file import read_baseline
from esseen.command.main import main

STORED = Path(__file__).parents[1] / "data/format1"


MEAN = """
    def test_mean():
        study = Study.batched(lambda rng, count: normal(rng, count) * {scale}, truth=0, block=4096, name={name!r})
        assert checks.mean(study, at_most=1)
"""


def test_verify_replay_and_history(project, capsys):
    project.write("test_a.py", MEAN.format(scale=1, name="mean"))
    project.write(".gitignore", "__pycache__\n.*_cache\n.hypothesis", header="")
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "-qm", "a"],
    ):
        subprocess.run(["git", *command], cwd=project.path, check=True)
    assert project.pytest("test_a.py", "--esseen-out=earlier").returncode == 0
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
    assert f">{provenance['commit'][:7]}</code>" in (folder / "history.html").read_text()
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
    run = RunSettings(replicates=1024)
    now = Study.batched(lambda rng, count: rng.standard_normal(count), truth=0, name="stored", run=run)
    [(same, _)] = compare(now, baseline)
    assert (same.verdict, same.replicates, same.asked) == ("pass", 1024, None)
    [(shifted, _)] = compare(Study.batched(lambda rng, count: rng.normal(3, 1, count), truth=0), baseline)
    assert shifted.verdict == "fail"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-50], "cut short"),
        (lambda text: text.replace('"format": 1', '"format": 4'), "has format 4"),
        (lambda text: text.replace('"replicates"', '"copies"'), "changed after it was pinned"),
        (lambda text: "[]", "no baseline"),
    ],
)
def test_a_spoilt_baseline_gets_a_clear_message(tmp_path, spoil, message):
    (tmp_path / "b.json").write_text(spoil((STORED / "baseline.json").read_text()))
    with pytest.raises(UsageError, match=message):
        read_baseline(tmp_path / "b.json")
