"""A run's folder says what ran and what did not, covers all its files, and holds no secret."""

import json
import ntpath
import shutil
from pathlib import Path

import numpy as np
import pytest

from esseen.assessing.assessment import assess
from esseen.command.main import main
from esseen.paths import relative

# Both plugins claim the marker `flaky`, so each runs without the other.
RERUNS = {
    "flaky": ["-p", "no:rerunfailures", "--force-flaky", "--max-runs=3"],
    "rerunfailures": ["-p", "no:flaky", "--reruns=2"],
}
TRIES = """
    def tries(name):
        with open(f"{name}.tries", "a") as file:
            file.write(".")
        return os.path.getsize(f"{name}.tries")
"""


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
@pytest.mark.parametrize("plugin", RERUNS)
def test_a_rerun_repeats_its_streams_and_pytests_status_stands(project, plugin, workers):
    source = """
    def test_unrelated():
        assert tries("unrelated") > 1
    def test_claims():
        assert checks.mean(Study.batched(normal), at_most=1)
        assert tries("claims") > 2
    """
    project.write("test_a.py", TRIES + source)
    result = project.pytest(*RERUNS[plugin], workers)
    rerun = project.summary()
    assert (result.returncode, rerun["status"], rerun["problems"]) == (0, "pass", []), result.stdout
    assert rerun["tests"]["rerun"] == ["test_a.py::test_claims"]
    assert project.pytest().returncode == 0
    assert (project.summary()["claims"], project.summary()["tests"]["rerun"]) == (rerun["claims"], [])


@pytest.mark.parametrize("plugin", RERUNS)
def test_no_rerun_hides_a_false_claim(project, plugin):
    source = """
    def test_passes_later():
        shift = 5 * (tries("later") == 1)
        assert checks.mean(Study.batched(lambda rng, count: normal(rng, count) + shift), at_most=1)
    def test_forgot_assert():
        checks.mean(Study.batched(normal), at_least=1)
    """
    project.write("test_a.py", TRIES + source)
    result = project.pytest(*RERUNS[plugin])
    assert (result.returncode, project.summary()["counts"], project.summary()["problems"]) == (1, {"failed": 2}, [])
    assert "Refuted" in result.stdout


THREE = """
    def test_one():
        assert checks.close(1, 1, 0)
    @pytest.mark.skipif(False, reason="")
    def test_two():
        assert checks.close(os.path.exists("mended"), 1, 0)
        assert checks.close(2, 2, 0)
    def test_three():
        assert checks.close(3, 3, 0)
"""


@pytest.mark.parametrize(
    "options",
    [["-k=two"], ["-m=skipif", "-n1"], ["--deselect=test_a.py::test_one", "--deselect=test_a.py::test_three"]],
)
def test_the_record_holds_the_selection(project, options):
    project.write("test_a.py", THREE)
    project.write("mended", "")
    assert project.pytest(*options).returncode == 0
    summary = project.summary()
    assert summary["command"]["filters"] == [option for option in options if option != "-n1"]
    assert summary["tests"]["deselected"] == ["test_a.py::test_one", "test_a.py::test_three"]
    assert all(words in project.page() for words in (options[0], "test_a.py::test_three"))


def test_tests_that_stopped_or_never_ran_are_recorded_and_a_replay_runs_the_same_tests(project):
    project.write("test_a.py", THREE)
    assert project.run("pytest", "-x").returncode == 1
    tests = project.summary()["tests"]
    assert (tests["stopped"], tests["unfinished"]) == (["test_a.py::test_two"], ["test_a.py::test_three"])
    assert "stopped at a claim" in project.page()

    project.write("mended", "")
    assert project.run("pytest", "--lf").returncode == 0
    assert [project.summary()["command"][key] for key in ("targets", "filters")] == [["."], ["--lf"]]
    replay = project.esseen("verify", "esseen-report", "--replay")
    assert (replay.returncode, "repeated 2 of 2 claims" in replay.stdout) == (0, True), replay.stdout

    assert project.pytest().returncode == 0
    assert project.summary()["cautions"] == []


@pytest.mark.parametrize(
    ("library", "status"),
    [("def value(): 1 / 0", "fail"), ("import absent", "fail"), ("def value(): Study(3)", "usage")],
)
def test_a_pass_does_not_outlive_the_tests_that_made_it(project, library, status):
    project.write("library.py", "def value(): return 1")
    project.write("test_a.py", "import library\ndef test_a():\n    assert checks.close(library.value(), 1, 0)")
    project.write("test_other.py", "def test_other():\n    assert False", header="")
    assert project.pytest("test_a.py").returncode == 0
    passed = project.summary()
    assert project.pytest("test_other.py").returncode == 1
    assert project.summary() == passed

    project.write("library.py", library)
    assert project.pytest("test_a.py").returncode
    assert (project.summary()["status"], project.summary()["claims"]) == (status, [])


def test_nor_does_it_outlive_a_conftest_that_breaks(project):
    project.write("conftest.py", "import absent")
    project.write("test_a.py", "def test_a():\n    assert checks.close(1, 1, 0)")
    assert (project.pytest().returncode, (project.path / "esseen-report").exists()) == (4, False)
    assert project.pytest("--noconftest").returncode == 0
    assert project.pytest().returncode == 4
    assert (project.summary()["status"], project.summary()["claims"]) == ("fail", [])


def test_a_pin_that_the_disk_refused_is_no_pass(project):
    source = """
    import errno, pathlib
    def write_bytes(path, content, usual=pathlib.Path.write_bytes):
        if path.parent.name == "full":
            raise OSError(errno.ENOSPC, "No space left on device")
        return usual(path, content)
    pathlib.Path.write_bytes = write_bytes
    """
    project.write("conftest.py", source)
    project.write("test_a.py", "def test_a():\n    assert checks.mean(Study.batched(normal), at_most=1)")
    for folder, status in [("roomy", "pass"), ("full", "usage")]:
        result = project.pytest(f"--esseen-pin={folder}/b.json", "--esseen-replicates=2000")
        is_written = (project.path / folder / "b.json").exists()
        assert (project.summary()["status"], project.summary()["baseline"]["pinned"]) == (status, is_written)
        assert (result.returncode == 0, "No space left" in result.stdout) == (is_written, not is_written)


def test_verify_names_any_file_that_was_swapped(tmp_path, capsys):
    values = np.random.default_rng(0).random(101)
    for name, shift in [("near", 0), ("far", 9)]:
        (tmp_path / "t.csv").write_text("b\n" + "".join(f"{shift + value}\n" for value in values))
        assess(tmp_path / "t.csv", estimate="b", truth=0.5, out=tmp_path / name)
    assert main(["verify", str(tmp_path / "far")]) == 0
    for name in {path.name for path in (tmp_path / "far").iterdir()} - {"certificate.json"}:
        folder = shutil.copytree(tmp_path / "far", tmp_path / f"swapped {name}")
        shutil.copy(tmp_path / "near" / name, folder)
        assert (main(["verify", str(folder)]), f"{name} has changed" in capsys.readouterr().out) == (1, True)


def test_an_older_certificate_says_what_it_does_not_cover(capsys):
    assert main(["verify", str(Path(__file__).parents[1] / "data/format1")]) == 0
    assert "does not cover junit.xml or summary.md" in capsys.readouterr().out


SECRETS = """
    def secret(kind):
        return f"hunter2-{kind}"
    def test_raises():
        raise ValueError(secret("raised"))
    def test_asserts():
        assert secret("asserted") == ""
    def test_opens():
        open(os.path.abspath(secret("opened")))
    def test_skips():
        pytest.skip(secret("skipped"))
    def test_skips_in_its_own_words():
        pytest.skip("no GPU")
    def test_bad_input():
        class Law:
            def cdf(self, x):
                raise TypeError(secret("quoted"))
        checks.distribution(Study.batched(normal), Law().cdf)
    def test_subject_raises():
        def subject(rng):
            raise KeyError(secret("subject"))
        checks.mean(Study(subject), at_most=1)
    def test_subject_warns():
        def subject(rng, count):
            warnings.warn(secret("warned"))
            return normal(rng, count)
        assert checks.mean(Study.batched(subject), at_most=1)
    def test_namesakes():
        Study.batched(normal, name="same"), Study.batched(normal, name="same")
"""


@pytest.mark.parametrize("command", [("esseen", "run", "--workers=1"), ("pytest", "-rs")])
def test_other_codes_messages_reach_the_terminal_and_no_file(project, command):
    project.write("test_a.py", SECRETS)
    project.write("test_b.py", "raise OSError('hunter2-imported')")
    output = project.run(*command, str(project.path), *["--continue-on-collection-errors"] * (len(command) == 2)).stdout
    for kind in ("raised", "asserted", "opened", "skipped", "quoted", "subject", "warned", "imported"):
        assert f"hunter2-{kind}" in output, output
    for path in filter(Path.is_file, (project.path / "esseen-report").rglob("*")):
        assert not any(text.encode() in path.read_bytes() for text in ("hunter2", str(project.path))), path
    summary = project.summary()
    assert {"test_a.py:10: ValueError", "test_b.py:6: OSError"} <= {each["message"] for each in summary["problems"]}
    assert [skip["reason"] for skip in summary["skipped"]] == ["test_a.py:16: Skipped", "no GPU"]


@pytest.mark.parametrize(("limit", "status"), [(1, 0), (-1, 1)])
def test_where_nothing_can_be_written_the_tests_still_run(project, limit, status):
    """A file in the folder's place stands in for a read-only folder, which would not stop root."""
    source = f"""
    import esseen.studies.replicates.journal
    esseen.studies.replicates.journal._SECONDS_BETWEEN_SAVES = 0
    def test_a():
        assert checks.mean(Study.batched(normal), at_most={limit})
    """
    project.write("test_a.py", source)
    project.write("esseen-report", "")
    result = project.pytest()
    assert (result.returncode, result.stdout.count("No report was written")) == (status, 1), result.stdout


def test_paths_on_two_windows_drives(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("os.path.relpath", ntpath.relpath)
        found = [relative(path, r"C:\work") for path in (r"C:\work\tests", r"D:\tests")]
    assert found == ["tests", r"D:\tests"]


def test_a_run_whose_files_are_on_another_drive(project):
    source = """
    def relpath(path, start=None, usual=os.path.relpath):
        if "other" in str(path):
            raise ValueError("path is on mount 'D:', start on mount 'C:'")
        return usual(path, start)
    os.path.relpath = relpath
    """
    project.write("conftest.py", source)
    project.write("other/test_a.py", "def test_a():\n    assert checks.mean(Study.batched(normal), at_most=1)")
    result = project.pytest(str(project.path / "other"), "--esseen-pin=other/b.json")
    assert result.returncode == 0, result.stdout
    assert json.loads((project.path / "other/b.json").read_text())["studies"]
