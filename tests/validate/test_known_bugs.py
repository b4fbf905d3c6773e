"""A known bug is listed as one and fails no run, and a run's conclusion says no more than was proved."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import esseen
from esseen import Study, checks
from esseen.command.main import main
from esseen.reports import words
from esseen.reports.history import Source, render_history
from esseen.results.outputs.evidence import read_evidence

DATA = Path(__file__).parents[1] / "data"


def shifted(shift, name="shifted"):
    return Study.batched(lambda rng, count: rng.normal(shift, 1, count), truth=0, name=name)


def published(findings, folder):
    esseen.report(findings, folder)
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.parametrize(
    ("claim", "standing"),
    [
        (lambda: checks.bias(shifted(1), known="bug 7"), "known"),
        (lambda: checks.close(1, 2, 0, known="bug 7"), "known"),
        (lambda: checks.bias(shifted(float("nan")), known="bug 7", expect="broken"), "known"),
        (lambda: checks.bias(shifted(float("nan")), known="bug 7"), "failed"),
        (lambda: checks.bias(shifted(0), known="bug 7"), "failed"),
        (lambda: checks.bias(shifted(0.05), known="bug 7", max_replicates=100), "inconclusive"),
    ],
)
def test_only_the_bug_that_was_marked_stands_as_known(claim, standing):
    finding = claim()
    assert (finding.standing, bool(finding)) == (standing, standing == "known")
    assert "(known bug: bug 7)" in repr(finding)
    assert ("Remove the mark" in repr(finding)) == (finding.verdict == "pass")


def test_a_known_bug_is_no_control_in_any_file(tmp_path):
    mark = "<b>bug</b> | 7"
    known = checks.bias(shifted(1), known=mark)
    control = checks.bias(shifted(1, "control"), expect="fail")
    summary = published([known, control], tmp_path)
    assert (summary["status"], summary["counts"]) == ("pass", {"known": 1, "control": 1})
    assert list(summary["twins"]) == [control.id]
    assert {claim["id"]: claim["known"] for claim in summary["claims"]} == {known.id: mark, control.id: ""}
    skipped = ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase[skipped]")
    assert [case.get("name") for case in skipped] == [known.id]
    assert r"| known bug | ` shifted/bias/1 ` | ` <b>bug</b> \| 7: Refuted" in (tmp_path / "summary.md").read_text()
    page = (tmp_path / "report.html").read_text()
    assert (page.count('class="claim entry known"'), page.count("A negative control."), mark in page) == (1, 1, False)


def test_a_known_bug_that_passes_fails_the_run(tmp_path):
    summary = published([checks.bias(shifted(0), known="bug 7")], tmp_path)
    assert (summary["status"], words.outcome(summary["claims"][0])) == ("fail", "mended")
    for name in ("junit.xml", "summary.md", "report.html"):
        assert "Remove the mark known=" in (tmp_path / name).read_text()


def test_history_follows_a_known_bug_as_a_claim(tmp_path):
    published([checks.bias(shifted(1), known="bug 7", label=1)], tmp_path / "before")
    published([checks.bias(shifted(1), label=1)], tmp_path / "unmarked")
    known, unmarked = (Source(read_evidence(tmp_path / name / "evidence.nc")) for name in ("before", "unmarked"))
    steady = render_history([known, known])
    assert ('id="steady"' in steady, 'id="controls"' in steady) == (True, False)
    assert "expected known bug (bug 7) → pass" in render_history([known, unmarked])


@pytest.mark.parametrize(
    ("tolerances", "ending"),
    [
        ([(None, 0.05)], "."),
        ([(0.1, 0.1 + 0.2)], ", but 1 pass was widened by a fixed effort (to 3 times the tolerance asked for)."),
        ([(0.05, 0.0501), (0.01, 1.21)], "2 passes were widened by a fixed effort (to at most 130 times the tol"),
        ([(0, 0.2)], ", but 1 pass was widened by a fixed effort."),
        ([(0.05, 0.05)], ", but 1 pass was widened by a fixed effort."),
        ([(0, 0.2), (0.05, 0.18)], "(1 to at most 3.6 times the tolerance asked for, 1 in another way)."),
    ],
)
def test_the_conclusion_counts_widened_passes_and_never_understates_the_factor(tolerances, ending):
    claims = [{"standing": "certified", "asked": asked, "tolerance": proved} for asked, proved in tolerances]
    conclusion = words.conclusion({"claims": claims, "status": "pass"})
    assert ending in conclusion
    assert (conclusion == "Every claim is as expected.") == (tolerances[0][0] is None)


@pytest.mark.parametrize("command", [("esseen", "run", "test_a.py", "--workers=1"), ("pytest",)])
def test_every_conclusion_of_a_run_has_its_reservations(project, command, capsys):
    source = """
    def test_known():
        assert checks.bias(Study.batched(normal, truth=1), known="bug 7")
    def test_widened():
        assert checks.bias(Study.batched(normal, truth=0), replicates=1000)
    """
    project.write("test_a.py", source)
    result = project.run(*command)
    assert result.returncode == 0, result.stdout
    conclusion = words.conclusion(project.summary())
    assert "but 1 pass was widened" in conclusion
    assert conclusion.endswith("and 1 known bug stands.")
    assert "KNOWN BUG (bug 7) test_a:test_known:1/bias/1" in result.stdout
    assert conclusion in [line for line in result.stdout.splitlines() if not line.startswith("Report:")][-1]
    assert main(["verify", str(project.path / "esseen-report")]) == 0
    for text in (capsys.readouterr().out, project.page(), (project.path / "esseen-report/summary.md").read_text()):
        assert conclusion in text


@pytest.mark.parametrize(("name", "widened"), [("format1", False), ("format2", True)])
def test_runs_of_earlier_releases_verify_and_open(name, widened, tmp_path, capsys):
    folder = shutil.copytree(DATA / name, tmp_path / name)
    assert main(["verify", str(folder)]) == 0
    assert ("to 3.6 times the tolerance" in capsys.readouterr().out) == widened
    assert main(["report", str(folder)]) == 0
    claims = json.loads((folder / "summary.json").read_text())["claims"]
    assert (folder / "report.html").read_text().count('class="claim entry') == len(claims)
    assert main(["report", str(folder), str(folder)]) == 0
