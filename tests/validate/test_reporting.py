"""The author's words, the way back to a claim, and reports from a script."""

import html
import importlib.metadata
import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import esseen
from esseen import Experiment, Study, UsageError, checks
from esseen.command.main import main
from esseen.kernels import american
from esseen.reports.words import conclusion, next_step

SCHEMES = '''\
"""The scope, with <b>no</b> markup.

Its second paragraph."""
import pytest
from esseen import Study, checks
from helper import draw

@pytest.mark.parametrize("shift", ["a b"])
def test_scheme(shift):
    """The scheme is unbiased.

    The desk asked for it."""
    pytest.importorskip("jinja2")
    study = Study.batched(draw, truth=1.0)
    checks.bias(study)

def test_other():
    checks.mean(Study.batched(draw), at_most=1)
'''


def text_of(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page.partition("<body")[2])).split())


def normal(**options):
    return Study.batched(lambda rng, count: rng.normal(10, 1, count), truth=10, **options)


@pytest.mark.parametrize("runner", ["esseen", "pytest"])
def test_a_validators_run(project, runner):
    front = '[tool.esseen]\ntitle = "Pricer <2>"\nauthor = "Risk"\nsignoff = ["Validator", "Head"]\nseed = 7'
    project.write("pyproject.toml", front, header="")
    project.write("checks/test_a.py", SCHEMES, header="")
    project.write(
        "checks/helper.py",
        "import sys\nfrom library.core import draw\nsys.modules['gone'] = None\nif False: import gone",
        header="",
    )
    project.write("checks/library/__init__.py", "__version__ = '3.1'", header="")
    project.write("checks/library/core.py", "def draw(rng, count):\n    return rng.normal(size=count)", header="")
    result = project.pytest("checks") if runner == "pytest" else project.esseen("run", "checks", "--workers=1")
    assert (result.returncode, "1 claim was refuted. Seed 7" in result.stdout) == (1, True), result.stdout

    summary, page = project.summary(), project.page()
    cover = text_of(page.partition("<main>")[0])
    assert re.search(
        "Risk Pricer <2> 1 claim was refuted.*The scope, with <b>no</b> markup.Its second paragraph.*"
        "1 The scheme is unbiased. Refuted that .* Certified that the mean is at most 1.*left out.*"
        "Validator Name Date Signature Head Name.*library 3.1",
        cover,
    )
    assert "broke" not in cover
    assert "The desk asked for it." in page
    assert summary["versions"]["jinja2"] == importlib.metadata.version("jinja2")
    assert not {"helper", "pytest"} & summary["versions"].keys()

    [(key, place)] = [(key, place) for key, place in summary["places"].items() if "rerun" in place]
    for text in (text_of(page), (project.path / "esseen-report/summary.md").read_text()):
        assert all(words in text for words in ("checks/test_a.py:15", place["rerun"], "Mend the subject"))
    again = project.run(
        *shlex.split(place["rerun"].removeprefix("python -m ")), *["--workers=1"] * (runner == "esseen")
    )
    assert again.returncode == 1, again.stdout
    assert project.summary("esseen-rerun")["claims"] == [claim for claim in summary["claims"] if claim["id"] == key]
    assert project.page() == page


def test_a_test_that_broke_after_a_pass_is_not_shown_as_done(project):
    source = """
    class TestTreaty:
        def test_limit(self):
            "The treaty keeps to its limit."
            assert checks.mean(Study.batched(normal), at_most=1)
            raise KeyError
    def test_other():
        "The other is fine."
        assert checks.mean(Study.batched(normal), at_most=1)
    """
    project.write("test_a.py", source)
    project.pytest()
    cover = text_of(project.page().partition("<main>")[0])
    assert re.search(
        "its limit. Did not finish .* is fine. 2 Certified.*claimed: test_a.py::TestTreaty::test_limit", cover
    )
    assert "the replay does not clear them: test_a.py::" in project.esseen("verify", "esseen-report", "--replay").stdout
    [problem] = project.summary()["problems"]
    for text in (text_of(project.page()), (project.path / "esseen-report/summary.md").read_text()):
        assert problem["rerun"] in text
    again = project.run(*shlex.split(problem["rerun"].removeprefix("python -m "))).stdout
    assert re.search("KeyError.* 1 failed in", again, re.DOTALL), again
    project.pytest("test_a.py::test_other")
    assert "Of their files, only these tests were run: test_a.py::test_other" in project.page()


def test_a_built_in_suite_opens_with_its_theorems(project):
    assert project.esseen("run", "sgdct", "-k", "test_exact_law", "--workers=1").returncode == 0
    text = text_of(project.page())
    assert re.search("Of 1 published result, 1 holds once corrected.*Simulation refuted the form", text)
    assert "(3.13) Holds as corrected" in text
    assert {place["file"] for place in project.summary()["places"].values()} == {"esseen/suites/sgdct/test_location.py"}


def test_a_crash_is_no_refutation():
    summary = {"status": "fail", "claims": [], "problems": [{"kind": "crash"}, {"kind": "broken"}, {"kind": "broken"}]}
    assert conclusion(summary) == "No claim was refuted, but 2 tests broke and 1 test crashed."


@pytest.mark.parametrize(
    ("make", "limit", "words"),
    [
        (lambda: checks.bias(normal(), max_replicates=2000), "max_replicates", "its limit of 2,000 replicates"),
        (lambda: checks.bias(normal(), tolerance=1e-6, time_limit=1e-9), "time_limit", "The time limit stopped it"),
        (lambda: checks.bias(Study.from_results(normal().draw(512).estimate, truth=10)), "results", "all 512 finished"),
        (lambda: checks.bias(Study(lambda rng: 1.0, truth=1)), "", "More replicates may not help"),
    ],
)
def test_an_inconclusive_claim_names_the_limit_that_stopped_it(make, limit, words):
    finding = make()
    assert (finding.verdict, finding.limit) == ("inconclusive", limit)
    assert words in next_step(finding.to_json())


def test_a_study_names_its_size_and_unit_and_keeps_its_numbers():
    def means(rng, count, sizes):
        return rng.normal(10, 1 / np.sqrt(sizes), (count, len(sizes)))

    named, plain = (
        Study.batched(means, [4, 16], 10, name="a", **more) for more in ({"size_name": "n", "unit": "EUR"}, {})
    )
    bias, rate = checks.bias(named, tolerance=0.1, absolute=True), checks.rate(named, -0.5)
    assert bias.claim.startswith("the bias is within 0.1 EUR at n = 16")
    assert bias.measures[0].interval == checks.bias(plain, tolerance=0.1, absolute=True).measures[0].interval
    assert re.search(r"0.05 sd at n = 16 \(about [\d.]+ EUR", checks.bias(named).claim)
    assert checks.mean(named, at_most=11).claim == "the mean is at most 11 EUR at n = 16"
    assert rate.claim.startswith("from n = 4 to 16")
    assert all(words in rate._repr_html_() for words in ("L2 error (EUR)", "</svg>n</div>"))
    with pytest.raises(UsageError, match="must be texts"):
        normal(unit=1)


def test_a_script_reports_a_sample_size(tmp_path):
    methods = {"mean": lambda rng, x: {"estimate": x.mean(), "se": len(x) ** -0.5}}
    experiment = Experiment(lambda rng, n: rng.normal(1, size=n), methods, {"n": [5]}, truth=1)
    solution = experiment.solve("n", "mean", power=0.8)
    assert solution.sentence in text_of(esseen.report(solution, tmp_path).read_text(encoding="utf-8"))


def test_a_script_reports_findings_tables_fits_and_prices(tmp_path):
    rng = np.random.default_rng(0)
    assessed = esseen.assess(pd.DataFrame({"b": rng.normal(size=2000)}), estimate="b", truth=0)
    experiment = Experiment(lambda rng, n: rng.normal(size=n), {"mean": lambda rng, x: x.mean()}, {"n": [5]}, truth=0)
    price = american.price(
        american.Option("put", spot=36, strike=40, volatility=0.2, maturity=1, dates=2), "lsm", rng=0
    )
    first, second = checks.close(1, 1, 0), checks.close(1, 2, 0)
    items = {
        "Identities": [first, second, first],
        "From a file": assessed,
        "Grid": experiment.performance(replicates=50),
        "Others": {"rates": esseen.fit(rng.normal(size=200), model="fgn"), "put": price},
    }
    page = esseen.report(items, tmp_path, title="All", author="Risk", signoff="Head", scope="Everything.")
    summary, written = json.loads((tmp_path / "summary.json").read_text()), page.read_text()
    assert [(claim["topic"], claim["verdict"]) for claim in summary["claims"]] == [
        ("From a file: all rows", "pass"),
        ("Identities", "pass"),
        ("Identities", "fail"),
    ]
    assert [each["title"] for each in summary["sections"]] == ["From a file", "Grid", "Others: rates", "Others: put"]
    shown = ("Risk All 1 claim was refuted", "Everything.", "Head Name", "Forest plot", "Q-Q plot", price.payoff)
    assert all(words in text_of(written) for words in (*shown, f"{price.lower:.5g}"))
    assert main(["verify", str(tmp_path)]) == 0
    page.unlink()
    assert main(["report", str(tmp_path)]) == 0
    assert page.read_text() == written

    with pytest.raises(UsageError, match="holds a run"):
        esseen.report(price, tmp_path)
    for _ in range(2):
        assert "make no claim" in esseen.report(price, tmp_path / "price").read_text()


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        ([], {}, "nothing to report"),
        (["text"], {}, "cannot show a str"),
        (pd.DataFrame({"a": [1]}), {}, "cannot show a DataFrame"),
        ([], {"title": None}, "title must be a text"),
        ([], {"signoff": 3}, "who is to sign"),
    ],
)
def test_a_report_refuses_what_it_cannot_show(tmp_path, items, options, message):
    with pytest.raises(UsageError, match=message):
        esseen.report(items, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_fit_shows_the_digits_that_matter_and_its_plot_keeps_a_spike(tmp_path):
    values = 101_325 + np.random.default_rng(0).normal(0, 50, 5000)
    values[2501] += 1000
    fitted = esseen.fit(values, model="fgn", out=tmp_path)
    mean = fitted.figures["estimates"]["mean"]
    [row] = re.findall(r"<tr><td>mean</td>(.*?)</tr>", fitted.report.read_text())
    shown = [float(text) for text in re.findall(r">([\d.]+)<", row)]
    assert shown == pytest.approx([mean[key] for key in ("value", "se", "lower", "upper")], abs=mean["se"] / 20)
    plotted = fitted.exhibit.plots["The series"].columns["y"]
    assert (len(plotted) <= 4000, plotted.min(), plotted.max()) == (True, values.min(), values.max())
