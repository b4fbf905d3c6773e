"""`esseen run` and `esseen report`, as a user runs them."""

import signal

import pytest
import xarray as xr

from esseen.command.main import main

GOOD = """
    def test_good():
        study = Study.batched(normal, truth=0)
        assert checks.variance(study, 1)
        assert checks.variance(study, 2, expect="fail")
"""


def test_a_good_run_writes_its_files_and_the_report_rebuilds_from_evidence_alone(project):
    project.write("test_a.py", GOOD)
    result = project.esseen("run", "test_a.py", "--seed", "9", "--workers", "1")
    assert result.returncode == 0, result.stdout
    assert result.stdout.endswith("Report: esseen-report/report.html\n")
    folder, summary, page = project.path / "esseen-report", project.summary(), project.page()
    assert sorted(path.name for path in folder.iterdir()) == [
        "certificate.json",
        "evidence.nc",
        "junit.xml",
        "report.html",
        "summary.json",
        "summary.md",
    ]
    assert (summary["format"], summary["seed"], summary["alpha"]["total"]) == (1, 9, 2e-6)
    assert [(c["suite"], c["check"], c["verdict"], c["expected"]) for c in summary["claims"]] == [
        ("test_a", "variance", "pass", "pass"),
        ("test_a", "variance", "fail", "fail"),
    ]
    assert summary["twins"] == {"test_a:test_good:1/variance/2": "test_a:test_good:1/variance/1"}
    with xr.open_datatree(folder / "evidence.nc") as evidence:
        assert evidence["measures/upper"].values.tolist() == [c["measures"][0]["upper"] for c in summary["claims"]]

    (folder / "report.html").unlink()
    (folder / "summary.json").unlink()
    assert main(["report", str(folder)]) == 0
    assert project.page() == page


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("assert checks.bias(Study.batched(normal, truth=1))", 1, "FAIL test_a:test_it:1/bias/1"),
        ("assert checks.bias(Study.batched(normal, truth=0), expect='fail')", 1, "PASS (expected fail)"),
        ("assert checks.bias(Study.batched(normal, truth=0), max_replicates=999)", 3, "would decide it"),
        ("checks.bias(Study.batched(normal, truth=0), max_replicates=999); assert 1 == 2", 1, "BROKEN TEST"),
        ("checks.bias(Study.batched(normal))", 2, "test_a.py:7: This check compares estimates with the true value"),
        ("from esseen.kernels import Model; Model('-k*x')", 2, "unknown name 'k'"),
        ("pass", 2, "made no claim"),
        ("pytest.skip('no GPU')", 2, "was skipped: no GPU"),
    ],
)
def test_exit_status(project, body, status, words):
    project.write("test_a.py", f"def test_it():\n    {body}\n")
    result = project.esseen("run", ".", "--workers", "1")
    assert (result.returncode, words in result.stdout) == (status, True), result.stdout
    assert (project.path / "esseen-report").exists() == (status != 2)
    assert "Traceback" not in result.stdout


def test_a_broken_test_and_a_dead_worker_show_in_the_report(project):
    source = """
    def test_dies():
        os._exit(1)
    @pytest.fixture
    def token():
        return "hunter2"
    def test_breaks(token):
        raise KeyError("<b>oops")
    """
    project.write("test_a.py", source + GOOD)
    assert project.esseen("run", ".", "--workers", "1").returncode == 1
    summary, page = project.summary(), project.page()
    assert [(problem["kind"], problem["test"]) for problem in summary["problems"]] == [
        ("broken", "test_a.py::test_breaks"),
        ("crash", "test_a.py::test_dies"),
    ]
    assert (len(summary["claims"]), summary["partial"]) == (2, False)
    assert "worker process died" in page
    assert "test_a.py:13: KeyError" in page
    assert "hunter2" not in page


@pytest.mark.parametrize(
    ("source", "status", "words"),
    [
        ("import no_such_module", 1, "No module named 'no_such_module'"),
        ("os._exit(1)", 1, "died while it imported"),
        ("Study(normal)", 2, "BAD INPUT test_b.py: test_b.py:6: The subject takes (rng, count)"),
    ],
)
def test_a_file_that_cannot_be_collected_is_never_a_clean_run(project, source, status, words):
    project.write("test_a.py", GOOD)
    project.write("test_b.py", source)
    result = project.esseen("run", ".", "--workers", "1")
    assert (result.returncode, words in result.stdout) == (status, True), result.stdout


def test_built_in_suites_ignore_the_users_pytest_configuration_but_the_users_files_obey_it(project, monkeypatch):
    project.write("pytest.ini", "[pytest]\npython_functions = check_*\n", header="")
    project.write("conftest.py", "@pytest.fixture\ndef one():\n    return 1")
    project.write("test_a.py", "def check_a10(one):\n    assert checks.close(one, 1, 0)")
    monkeypatch.setenv("PYTEST_ADDOPTS", "--ignore-glob=*location*")
    result = project.esseen("run", "sgdct", "test_a.py", "-k", "a10", "--workers", "1")
    assert result.returncode == 0, result.stdout
    assert [claim["suite"] for claim in project.summary()["claims"]] == ["test_a", "sgdct", "sgdct"]


def test_a_folder_named_like_a_suite_is_not_passed_over(project):
    project.write("faults/test_mine.py", GOOD)
    result = project.esseen("run", "faults")
    assert (result.returncode, "Write ./faults" in result.stdout) == (2, True)


def test_an_interrupted_run_leaves_a_partial_report(project):
    waits = "    def test_waits():\n        import time\n        open('started', 'w').close()\n        time.sleep(60)\n"
    project.write("test_a.py", GOOD + waits)
    with project.start("esseen", "run", ".", "--workers", "1") as process:
        assert "test_good" in process.stdout.readline()
        project.wait_for("started", process)
        process.send_signal(signal.SIGTERM)
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 130
    assert (project.summary()["partial"], project.summary()["status"]) == (True, "inconclusive")
    assert "The run is partial" in project.page()
    assert "Under way when it stopped: test_a.py::test_waits." in output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "sgdtc"], "neither a suite nor a file or folder. Did you mean 'sgdct'?"),
        (["run", "--out", "file/below"], "Cannot write to file/below"),
        (["run", "--out", "file"], "Cannot write to file"),
        (["run", "--out", "theirs"], "was not written by esseen"),
        (["run", "sgdct", "-k", "nothing_has_this", "--workers", "1"], "No test matches"),
        (["run", "sgdct", "-k", "a and", "--workers", "1"], "-k"),
        (["report", "nowhere"], "There is no nowhere/evidence.nc"),
        (["report", "theirs"], "damaged"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(project, arguments, words):
    (project.path / "theirs").mkdir()
    for name in ("file", "theirs/report.html", "theirs/evidence.nc"):
        (project.path / name).write_text("mine")
    result = project.esseen(*arguments)
    assert (result.returncode, result.stdout.count("\n"), words in result.stdout) == (2, 1, True), result.stdout
    assert [path.read_text() for path in project.path.rglob("*") if path.is_file()] == ["mine"] * 3
