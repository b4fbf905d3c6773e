"""The table of theorems follows from the claims, and contents.toml names only what the suites have."""

import re
from pathlib import Path

import pytest

from esseen import checks
from esseen.options import RunOptions
from esseen.reports.outline import Outline
from esseen.reports.page import render_report
from esseen.reports.typesetting import typeset
from esseen.results.gathering.entries import entry_of
from esseen.results.gathering.runs import Run
from esseen.results.outputs.evidence import evidence_file, read_evidence
from esseen.results.outputs.theorems import contents

SUITES = Path(__file__).parents[2] / "suites"
THEOREMS = [theorem for subject in contents()["subject"] for theorem in subject["theorem"]]


def test_the_contents_name_the_suites_and_tests_that_exist():
    files = list(SUITES.glob("*/test_*.py"))
    assert contents()["suites"].keys() == {file.parent.name for file in files}
    written = {
        f"{file.parent.name}/{name}" for file in files for name in re.findall(r"def (test_\w+)", file.read_text())
    }
    named = {test for each in THEOREMS for key in ("tests", "printed_form_refuted_in") for test in each.get(key, [])}
    assert not named - written


def test_every_formula_of_the_contents_can_be_set():
    texts = [text for theorem in THEOREMS for text in theorem.values() if isinstance(text, str)]
    assert not [text for text in texts if "<code>" in typeset(text)]


def summary_of(*claims, built_in=True):
    """Each claim is its source, whether it is true, and what is expected."""
    run = Run(RunOptions(), 0.0)
    for label, (source, is_true, expect) in enumerate(claims):
        finding = checks.close(1, int(is_true), 0, source=source, expect=expect, label=label)
        location = {"suite": "sgdct", "test": "test_a:test_theorem_5_2[x]", "topic": "", "position": [0, label]}
        selection = {"arguments": [], "by_pytest": False}
        context = {"file": "a.py", "line": 1, "selection": selection, "built_in": built_in, "about": ""}
        run.add({"event": "claims", "claims": [entry_of(finding, location, context=context)], "seconds": 0})
    return run.result().summary


@pytest.mark.parametrize(
    ("claims", "name", "verdict"),
    [
        ([("Bishwal, Theorem 5.1", True, "pass")], "Theorem 5.1", "corrected"),
        ([("Bishwal, (3.2)", True, "pass")], "(3.2)", "printed"),
        ([("Bishwal, Theorem 2.2", True, "pass")], "Theorem 2.2", "consequence"),
        ([("Bishwal, Theorem 5.10", True, "pass")], "Theorem 5.1", ""),
        ([("", True, "pass")], "Theorem 5.2", "corrected"),
        ([("", False, "fail")], "Theorem 5.2", "undecided"),
        ([("", True, "pass"), ("", False, "pass")], "Theorem 5.2", "unconfirmed"),
        ([("", True, "pass"), ("", True, "fail")], "Theorem 5.2", "unconfirmed"),
    ],
)
def test_a_theorems_verdict_comes_from_its_claims(claims, name, verdict):
    assert {each["name"]: each["standing"] for each in Outline(summary_of(*claims)).theorems}[name] == verdict


@pytest.mark.parametrize("refuted", [True, False])
def test_the_cover_names_a_printed_form_only_if_a_control_refuted_it(refuted):
    page = render_report(
        read_evidence(evidence_file(summary_of(("", True, "pass"), ("", not refuted, "fail")), {})), {}
    )
    assert ("The mean of n SGDCT runs" in page.partition("<main>")[0]) == refuted


def test_a_users_claims_are_under_no_theorem():
    assert summary_of(("Bishwal, Theorem 5.1", True, "pass"), built_in=False)["theorems"] == []
