"""One pure function builds every result, whether tests or a script made its parts."""

import copy
from dataclasses import replace

import pytest

from esseen import checks
from esseen.options import RunOptions
from esseen.results.gathering.building import AgainstBaseline, Exhibit, RunOfTests, build_result, front_of
from esseen.results.gathering.entries import Trouble, entries_by_topic
from esseen.results.provenance import Circumstances
from esseen.results.records import Summary

CIRCUMSTANCES = Circumstances("2020-01-01T00:00:00+00:00", 1.5, {"commit": None}, {"esseen": "1"})
TESTS = RunOfTests(seed=0, command=RunOptions().to_json())


def entries(*truths):
    return entries_by_topic([("topic", checks.close(1, int(truth), 0, label="x")) for truth in truths])


def with_trouble(kind):
    trouble = Trouble(kind=kind, test="test_a.py", message="for files", words="hunter2", detail="hunter2")
    return replace(TESTS, troubles=[trouble])


def test_the_same_parts_give_the_same_result_and_stay_as_they_were():
    parts = {"entries": entries(True, False), "cautions": ["Mind it."], "run": with_trouble("broken")}
    before = copy.deepcopy(parts)
    assert build_result(CIRCUMSTANCES, **parts) == build_result(CIRCUMSTANCES, **parts)
    assert parts == before


def test_a_scripts_summary_has_every_key_and_no_command():
    table = {"title": "Measures", "rows": []}
    result = build_result(
        CIRCUMSTANCES, front=front_of("Title"), tables=[table], exhibits=[Exhibit("Fit")], cautions=["Mind it."]
    )
    summary = result.summary
    assert summary.keys() == Summary.__annotations__.keys()
    assert summary["seed"] is None
    assert summary["command"] is None
    assert summary["front"]["title"] == "Title"
    assert summary["tables"] == [table]
    assert summary["cautions"] == ["Mind it."]
    assert [section["title"] for section in summary["sections"]] == ["Fit"]


@pytest.mark.parametrize(
    ("truths", "run", "status"),
    [
        ([], None, "pass"),
        ([False], None, "fail"),
        ([], TESTS, "usage"),
        ([True], TESTS, "pass"),
        ([], replace(TESTS, partial=True), "inconclusive"),
        ([False], replace(TESTS, partial=True), "fail"),
        ([True], with_trouble("skipped"), "pass"),
        ([True], with_trouble("usage"), "usage"),
        ([False], with_trouble("usage"), "fail"),
        ([True], with_trouble("crash"), "fail"),
        ([], replace(TESTS, baseline=replace(AgainstBaseline.none(), has_studies=True)), "pass"),
        ([True], replace(TESTS, baseline=replace(AgainstBaseline.none(), is_unsettled=True)), "inconclusive"),
    ],
)
def test_the_status(truths, run, status):
    assert build_result(CIRCUMSTANCES, entries(*truths), run=run).summary["status"] == status


def test_the_summary_holds_no_words_that_are_for_the_terminal():
    result = build_result(CIRCUMSTANCES, run=with_trouble("broken"))
    assert result.summary["problems"] == [{"kind": "broken", "test": "test_a.py", "message": "for files"}]
    assert result.troubles[0]["words"] == "hunter2"


def test_findings_of_one_name_do_not_hide_each_other():
    labels = ["x", "x (3)", "x"]
    findings = [("topic", checks.close(1, 1, 0, label=label)) for label in labels]
    assert build_result(CIRCUMSTANCES, entries_by_topic(findings)).summary["counts"] == {"certified": 3}
