import html
import json
import re
from pathlib import Path

import numpy as np
import pytest

import esseen
from esseen import Study, checks
from esseen.reports.accuracy import Trend
from esseen.reports.history import Source, render_history
from esseen.results.outputs.evidence import read_evidence


def text_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def section(page, name):
    return page.partition(f'<section id="{name}">')[2].partition("</section>")[0]


@pytest.fixture
def run(tmp_path):
    def make(started, shift=0.0, broken=False, **options):
        moving = Study.batched(lambda rng, count: rng.normal(shift, 1, count), truth=0, name="moving")
        steady = Study.batched(lambda rng, count: rng.normal(0, 1, count), name="steady")
        findings = [checks.variance(steady, 1, label=1), checks.variance(steady, 2, expect="fail", label=2)]
        esseen.report(findings if broken else [*findings, checks.bias(moving, label=1, **options)], tmp_path)
        evidence = read_evidence(tmp_path / "evidence.nc")
        summary = json.loads(evidence.summary)
        summary["timings"]["started"] = f"{started}+00:00"
        summary["provenance"] |= {"commit": "abcdef0123", "dirty": False}
        if broken:
            summary |= {"status": "fail", "problems": [{"kind": "broken", "test": "test_a", "message": "KeyError"}]}
        evidence.summary = json.dumps(summary)
        return Source(evidence)

    return make


def test_a_renewed_pin_is_a_change(run):
    first, second = run("2026-03-01T08:00:00"), run("2026-03-02T08:00:00")
    baseline = {"pinned": True, "accepted": ["moving"], "dropped": []}
    second.evidence.summary = json.dumps(json.loads(second.evidence.summary) | {"baseline": baseline})
    assert re.search("2 Mar .*--accept .* moving", text_of(section(render_history([first, second]), "changes")))


def test_a_changed_verdict_comes_first_and_a_broken_run_does_not_hide_it(run):
    runs = [run("2026-03-09T08:00:00", 0.5), run("2026-03-01T08:00:00"), run("2026-03-05T08:00:00", broken=True)]
    page = render_history(runs)
    assert "1 claim changed its verdict" in page
    assert re.search(
        "9 Mar .* moving/bias/1 Before: Certified that the bias .* Certified → Refuted "
        "Errors and widths that moved: 1 RMSE: .* moving , against 1 Mar Grew by .*"
        "5 Mar .* Broken run test_a : KeyError .*not made.* moving/bias/1",
        text_of(section(page, "changes")),
    )
    plotted = {name: re.findall(r"\w+/\w+/\d", section(page, name)) for name in ("changed", "steady", "controls")}
    assert plotted == {
        "changed": ["moving/bias/1"],
        "steady": ["steady/variance/1"],
        "controls": ["steady/variance/2"],
    }
    assert ">broken</text>" in section(page, "changed")
    assert "broken" not in section(page, "steady")


def test_a_withheld_interval_is_not_drawn_as_a_precise_one(run):
    page = render_history([run("2026-03-01T08:00:00", max_replicates=50), run("2026-03-02T08:00:00")])
    assert "no interval" in section(page, "changed")
    assert "no interval" not in section(page, "steady")


@pytest.mark.parametrize(
    ("second", "labels"),
    [
        ("2026-03-02T08:00:00", ["1 Mar", "2 Mar"]),
        ("2026-03-01T09:30:00", ["1 Mar 08:00", "1 Mar 09:30"]),
        ("2027-03-01T08:00:00", ["1 Mar 2026", "1 Mar 2027"]),
        ("2026-03-01T08:00:00", ["1 Mar 08:00:00 (1)", "1 Mar 08:00:00 (2)"]),
    ],
)
def test_runs_at_one_commit_are_told_apart_by_date(run, second, labels):
    page = render_history([run("2026-03-01T08:00:00"), run(second)])
    assert "No verdict changed" in page
    assert re.findall("<b>(.*?)</b>", section(page, "runs")) == labels[::-1]


def test_a_broken_subject_is_marked(run):
    page = render_history([run("2026-03-01T08:00:00"), run("2026-03-02T08:00:00", np.nan)])
    assert "Certified → Broken" in text_of(section(page, "changes"))
    assert ">broken</text>" in section(page, "changed")


def test_a_verdict_that_changed_with_its_tolerance_says_so(run):
    runs = [run("2030-01-01T10:00:00", 1.0), run("2030-01-02T10:00:00", 1.0, tolerance=2)]
    assert "Its terms changed too: tolerance 0.05 \N{RIGHTWARDS ARROW} 2." in text_of(render_history(runs))
    assert "Its terms" not in render_history([runs[0], run("2030-01-02T10:00:00")])


def test_another_stated_value_is_a_changed_term_and_another_seed_is_none(tmp_path):
    def run(name, at_most, seed):
        study = Study.batched(lambda rng, count: rng.normal(size=count), name="a", seed=seed)
        esseen.report(checks.mean(study, at_most=at_most, label=1), tmp_path / name)
        return Source(read_evidence(tmp_path / name / "evidence.nc"))

    first = run("a", 1, 0)
    assert "on the same terms" in render_history([first, run("b", 1, 1)])
    assert re.search("at most 1” → “.*at most 5”", render_history([first, run("c", 5, 0)]))


def test_small_losses_add_up_and_noise_is_no_move():
    def moves(*estimates):
        trend = Trend("a", "RMSE", "", {run: {"estimate": each, "se": 0.01} for run, each in enumerate(estimates)})
        return [(move.since, move.run) for move in trend.moves()]

    assert moves(1, 1.03, 0.98, 1.02) == []
    assert moves(1, 1.03, 1.06, 1.09, 1.1, 1.3, 1.3, 1) == [(0, 3), (4, 5), (6, 7)]


def test_accuracy_is_that_of_theory(seed):
    def draw(rng, count):
        return rng.normal([3, 0], [4, 1], (count, 2))

    finding = checks.mean(Study.batched(draw, truth=0, seed=seed), at_most=3.2)
    found = [each["estimate"] for each in finding.accuracy]
    errors = np.array([each["se"] for each in finding.accuracy])
    assert (np.abs(np.subtract(found, [5, 1, 4, 1])) < 6 * errors).all()
    assert errors[2] == pytest.approx(4 / np.sqrt(2 * finding.replicates), rel=0.2)


def test_runs_of_earlier_releases_stand_beside_new_ones(run):
    data = Path(__file__).parents[1] / "data"
    earlier = [Source(read_evidence(data / name / "evidence.nc"), name) for name in ("format1", "format2")]
    page = render_history([*earlier, run("2030-01-01T10:00:00")])
    assert all(name in section(page, "runs") for name in ("format1", "format2"))
    assert "RMSE" in section(page, "errors")
