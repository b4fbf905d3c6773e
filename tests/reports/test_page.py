import io
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import xarray as xr
from hypothesis import example, given
from hypothesis import strategies as st
from matplotlib.image import imread

from esseen import Figure, Look, Measure, Study, UsageError, checks, intervals, judge
from esseen.options import RunOptions
from esseen.reports.canvas import Axis, Plot
from esseen.reports.figures import _PAINTERS, draw
from esseen.reports.images import diverging_png
from esseen.reports.kinds import NEEDS
from esseen.reports.page import render_report
from esseen.reports.typesetting import paragraphs, typeset
from esseen.results.gathering.building import RunOfTests, build_result
from esseen.results.gathering.entries import entry_of
from esseen.results.outputs.evidence import evidence_file, read_evidence
from esseen.results.provenance import Circumstances

HOSTILE = r'<img src=x onerror="alert(1)"> {{ 7*7 }} $5 and $\oops'
CIRCUMSTANCES = Circumstances.of({"commit": None, "dirty": None, "processor": "any"})


def evidence_of(*findings):
    entries = [
        entry_of(finding, {"suite": HOSTILE, "test": HOSTILE, "topic": HOSTILE, "position": [0, position]})
        for position, finding in enumerate(findings)
    ]
    result = build_result(CIRCUMSTANCES, entries, run=RunOfTests(seed=0, command=RunOptions().to_json()))
    return evidence_file(result.summary, result.figures)


class Page(HTMLParser):
    def __init__(self, evidence):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(render_report(read_evidence(evidence), {}))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def study():
    return Study.batched(
        lambda rng, count: rng.standard_normal(count), truth=0, name=HOSTILE, settings={HOSTILE: HOSTILE}
    )


def test_users_text_stays_text_and_the_page_needs_nothing_else(study):
    def look(level, sample):
        return Look([Measure(HOSTILE, intervals.widened_student(sample.estimate, level), -1, 1)], remark=HOSTILE)

    texts = dict.fromkeys(("label", "title", "source", "reason"), HOSTILE)
    page = Page(evidence_of(judge(study, HOSTILE, HOSTILE, look, tolerance=1, statement=rf"\({HOSTILE}\)", **texts)))
    assert not {"img", "iframe"} & set(page.tags)
    assert page.tags.count("script") == 1
    assert page.text.count(HOSTILE) > 10
    assert all(value.startswith(("#", "data:")) for name, value in page.attributes if name.endswith(("href", "src")))


def test_every_kind_of_outcome_is_shown(study):
    page = Page(
        evidence_of(
            checks.bias(study),
            checks.variance(study, 2, expect="fail"),
            checks.variance(study, 1, max_replicates=100),
            checks.mean(study, at_least=1),
            checks.mean(study, at_most=1, expect="fail"),
            checks.bias(Study(lambda rng: float("nan"), truth=0)),
            checks.close(1, 1, 0),
        )
    )
    for words in (
        "1 claim was refuted, 1 control passed unexpectedly, 1 claim had a broken subject and 1 claim is inconclusive.",
        "Certified",
        "Refuted, as expected",
        "Inconclusive",
        "Passed, but should not",
        "Broken",
    ):
        assert words in page.text
    assert "so it shows little" in page.text
    assert page.tags.count("figure") == 5


def markup_of(kind, columns, **values):
    return draw(Figure(kind, columns, values).to_json()).markup


def test_marks_lie_where_their_numbers_say():
    plot = Plot(Axis("", 0, 4, {}), Axis("", 1, 100, {}, log=True), "")
    plot.line([0, 1, 2, 3, 4], [1, 10, np.nan, 100, 10])
    plot.band([1, 2], 1, [10, np.inf])
    plot.whiskers(np.array([3.0]), [10], np.array([1.0]), np.array([np.inf]))
    for mark in (
        'd="M0 10000 2500 5000M7500 0 10000 5000"',
        'd="M2500 10000 5000 10000 5000 0 2500 5000Z"',
        'd="M7500 10000 7500 0"',
        'cx="75.0%" cy="50.0%"',
    ):
        assert mark in plot.markup()


@given(st.lists(st.floats(), min_size=4, max_size=4))
@example([1, 1, 1, 1])
@example([1, 1 + 2e-16, 1, 1])
@example([-1.7e308, 1.7e308, 1e-299, 1e299])
@example([0, 5e-324, 0, 0])
@example([np.nan, np.inf, -np.inf, np.nan])
def test_any_numbers_can_be_drawn(numbers):
    tail = dict.fromkeys(("threshold", "tail", "lower", "upper", "bound"), numbers)
    assert not re.search("nan|inf", markup_of("tail", tail))


def test_users_names_in_a_figure_stay_text():
    columns, names = dict.fromkeys(("place", "value", "reference"), (1, 2)), ("name", "first", "second")
    own = Figure.plot([1, 2], {"<b>": [1, 2]}, x_label="<b>", y_label="<b>", caption="<b>")
    for markup in (markup_of("values", columns, **dict.fromkeys(names, "<b>")), draw(own.to_json()).markup):
        assert "<b>" not in markup
        assert "&lt;b&gt;" in markup


def with_figure(study, figure):
    def look(level, sample):
        return Look([Measure("the mean", intervals.widened_student(sample.estimate, level), -1, 1)], figure)

    return judge(study, "own", "the mean is small", look, tolerance=1)


def test_a_users_own_figure_reaches_the_report(study):
    few = Figure.plot([1, 2, 4], {"ours": [3, 2, 1], "theirs": [1, np.nan, 2]}, claimed=2, upper=4, caption="Few.")
    many = Figure.plot(np.arange(1, 99), np.arange(1, 99), lower=1, upper=99, log_x=True, log_y=True, caption="Many.")
    page = Page(evidence_of(with_figure(study, few), with_figure(study, lambda: many)))
    assert all(words in page.text for words in ("Few.", "Many.", "ours", "theirs", "claimed", "interval"))
    # Five values and a sample of each series in the key.
    assert draw(few.to_json()).markup.count("<circle") == 7


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Figure("scatter", {"x": [1]}), "No figure is of the kind 'scatter'"),
        (lambda: Figure("histogram", {"value": [1]}), "needs density"),
        (lambda: Figure.plot([1, 2], [1, 2, 3]), "y must be a flat list"),
        (lambda: Figure.plot([[1, 2], [3, 4]], 1), "x must be a flat list"),
        (lambda: Figure.plot(["a"], 1), "x must be a flat list"),
        (lambda: Figure.plot([], []), "1 to 20,000 points"),
        (lambda: "a picture", "must come from esseen.Figure.plot"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_refused_at_once(study, make, message):
    with pytest.raises(UsageError, match=message):
        with_figure(study, make)


def test_every_kind_has_a_painter_and_a_stored_one_that_has_none_is_named():
    assert NEEDS.keys() == _PAINTERS.keys()
    assert "cannot draw a figure of the kind 'later'" in draw({"kind": "later", "columns": {}, "values": {}}).caption


def test_a_run_above_its_error_budget_says_so(study):
    assert "more than the budget" in Page(evidence_of(checks.bias(study, alpha=0.01))).text
    assert "more than the budget" not in Page(evidence_of(checks.bias(study))).text


@pytest.mark.parametrize(
    ("latex", "mathml"),
    [
        (r"a \le b", "<mo>\N{LESS-THAN OR EQUAL TO}</mo>"),
        (r"\frac12", "<mfrac><mn>1</mn><mn>2</mn></mfrac>"),
        (r"\lvert x \rvert", ">|</mo><mi>x</mi>"),
        (r"\xrightarrow{d}", "<mover>"),
        (r"\mathbb E", "\N{MATHEMATICAL DOUBLE-STRUCK CAPITAL E}"),
        (r"\mathbb R", "\N{DOUBLE-STRUCK CAPITAL R}"),
        (r"a < b", "<mo>&lt;</mo>"),
        (r"99% \le 300", "<mn>300</mn>"),
    ],
)
def test_formulas_become_mathml(latex, mathml):
    assert re.fullmatch(f"so <span[^>]*><math>.*{re.escape(mathml)}.*</math></span>", typeset(rf"so \({latex}\)"))


@pytest.mark.parametrize("latex", [r"\nonsense{x}", r"\left(", "x^", r"\frac{1", "{" * 900])
def test_bad_latex_is_shown_as_written(latex):
    assert typeset(rf"\({latex}\)") == f"<code>{latex}</code>"


@pytest.mark.parametrize(
    "latex", [r"\text{<img src=x>}", r"\text{&lt;img&gt;}", r"\href{//a}{x}", r"\style{position:fixed}{x}"]
)
def test_a_formula_holds_no_markup_link_or_style(latex):
    assert not re.search('<img|href=|style="', typeset(rf"\({latex}\)"))


def test_paragraphs_flow_and_lists_keep_their_lines():
    assert paragraphs("a\n<b>\n\nc:\n- d") == '<p>a\n&lt;b&gt;</p><p class="lines">c:\n- d</p>'


def test_a_matrix_is_a_png_that_others_can_read():
    pixels = imread(io.BytesIO(diverging_png(np.array([[-9, 0, 1], [np.nan, 0, 0]]))))
    assert (255 * pixels[0]).round().tolist() == [[45, 0, 75, 255], [247, 247, 247, 255], [127, 59, 8, 255]]
    assert pixels[1, 0, 3] == 0


def test_evidence_survives_the_disk_and_damage_is_named(study, tmp_path):
    evidence, path = (
        evidence_of(checks.normality(study, 1, label="\0"), checks.bias(study, max_replicates=9)),
        tmp_path / "e.nc",
    )
    path.write_bytes(evidence)
    with xr.open_datatree(path) as tree:
        assert "/bias/" in tree["measures"].coords["claim"].values[0]
        assert set(tree["figures/qq"].coords) == {"claim"}
        json.dumps(json.loads(tree.attrs["summary"]), allow_nan=False)

    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UsageError, match="cut short"):
        read_evidence(path)
    xr.Dataset(attrs={"generator": "esseen", "format": 99}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(UsageError, match="has format 99"):
        read_evidence(path)
