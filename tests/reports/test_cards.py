"""What the cover, the cards and the tables say, as a reader sees it in Chromium."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import esseen
from esseen import Experiment, Study, checks
from esseen.performance.exhibits import _MEANINGS
from esseen.performance.measures import MEASURES
from esseen.reports.formats import by_value
from esseen.results.gathering.building import build_result
from esseen.results.gathering.entries import entry_of
from esseen.results.outputs.publishing import publish, write_history
from esseen.results.provenance import Circumstances


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        yield page


@pytest.fixture
def show(page, tmp_path):
    def show(*items):
        page.goto(esseen.report(items, tmp_path).as_uri())
        if page.locator(".claim").count():
            page.click("[value=open]")
        return page.locator(".claim").all_inner_texts()

    return show


def normal(centre=0.0, **options):
    return Study.batched(lambda rng, count: rng.normal(centre, 1, count), truth=0, **options)


def means(used=100):
    def draw(rng, count):
        return {"estimate": rng.normal(0, used**-0.5, count), "se": np.full(count, used**-0.5)}

    return Study.batched(draw, truth=0, name="mean", unit="EUR")


def test_the_history_shows_the_run_in_which_the_error_grew(page, tmp_path):
    days = {"monday": (100, 0.05), "tuesday": (100, 0.5), "why #3?": (75, 0.5), "thursday": (75, 0.5)}
    folders = [tmp_path / day / "esseen-report" for day in days]
    for folder, (used, tolerance) in zip(folders, days.values(), strict=True):
        findings = [checks.bias(means(used), tolerance=tolerance, label=1), checks.coverage(means(used), label=1)]
        esseen.report(findings, folder, title=folder.parent.name)
    page.goto(write_history(folders, tmp_path).as_uri())
    assert page.inner_text("h1") == (
        "No verdict changed, but the error or width of 1 study grew and the terms of 1 claim changed."
    )
    assert page.locator("#changes h3 a").all_inner_texts() == ["why #3?", "tuesday"]
    moves = page.locator("#changes h3:has-text('why') + details .move")
    assert sorted(text.split(":")[0] for text in moves.all_inner_texts()) == ["Mean width at 95%", "RMSE", "Spread"]
    assert "0.392 → 0.453 EUR" in moves.filter(has_text="Grew by 15%").filter(has_text="width").inner_text()
    assert "tolerance 0.05 → 0.5" in page.inner_text(".restated")
    plots = page.locator("#errors figure:visible").all_inner_texts()
    assert [plot.split("\n")[1] for plot in plots] == ["RMSE (EUR)", "spread (EUR)", "mean width at 95% (EUR)"]
    assert all("it grew" in plot for plot in plots)
    page.click("#runs a:has-text('why')")
    assert page.inner_text("h1") == "why #3?"


def test_the_cover_has_asked_beside_proved_and_what_was_measured(page, show):
    widened = checks.bias(normal(name="few"), tolerance=0.001, absolute=True, replicates=2000)
    refuted = checks.bias(normal(0.5, unit="EUR"), absolute=True)
    show(checks.bias(normal()), widened, refuted)
    first, second, third = page.locator(".found .line").all_inner_texts()
    measured = float(first.partition("Measured: the bias in EUR is ")[2].partition(",")[0])
    assert measured == pytest.approx(refuted.measures[0].interval.estimate, rel=0.01)
    assert f"within {widened.tolerance:g}" in second
    assert "Asked: that the bias is within 0.001" in second
    assert "Asked" not in third
    page.click("[value=widened]")
    assert page.locator(".claim:visible .id").all_inner_texts() == [widened.id]


def test_a_comparison_names_both_methods_and_shows_its_ratio(show):
    def median(rng, data):
        return np.nan if data[0] > 2.5 else np.median(data)

    experiment = Experiment(
        lambda rng, n: rng.laplace(size=n),
        {"median": median, "mean": lambda rng, data: data.mean()},
        {"n": [25]},
        truth=0,
        failure_rate=0.1,
    )
    finding = checks.better(experiment.study("median", n=25), experiment.study("mean", n=25), margin=0.5)
    (card,) = show(finding)
    assert "that of mean" in card
    assert "[method=median, n=25]" in card
    ratio, *failure_rates = finding.measures
    assert max(each.width_ratio for each in failure_rates) > ratio.width_ratio, "the failure rate is the closer call"
    assert ": the ratio of the RMSEs" in card
    assert finding.figure_data.values["name"] == "the ratio of the RMSEs"


def test_a_control_differs_from_its_claim_by_its_df(show):
    claim, control = show(checks.coverage(means()), checks.coverage(means(), df=5, expect="fail"))
    assert "the intervals cover" in claim
    assert "the intervals (df = 5) cover" in control


def test_a_card_of_assess_tells_the_tolerance_asked_for_from_the_one_applied(show):
    assessed = esseen.assess(pd.DataFrame({"b": stats.norm.ppf(np.arange(1, 1000) / 1000)}), estimate="b", truth=0)
    (card,) = show(assessed)
    (finding,) = assessed.findings
    assert f"Tolerance asked for, {finding.asked:.4g}. 0.05 (--bias-tolerance)" in card
    assert f"only the wider tolerance {finding.tolerance:.4g}." in card


def test_only_an_error_has_words_in_the_terminal(show):
    nan, error = show(checks.bias(Study(lambda rng: np.nan, truth=0)), checks.bias(Study(lambda rng: 1 / 0, truth=0)))
    assert "The terminal" not in nan
    assert "The terminal shows the error's own words" in error


def test_a_forecast_says_that_it_is_one_and_counts_runs_and_chains_as_such(show):
    def run(rng, length=200):
        return signal.lfilter([1], [1, -0.5], rng.normal(0, 0.75**0.5, length + 50))[50:]

    rng = np.random.default_rng(0)
    of_runs = checks.stationary(Study.runs(run), stats.norm.logpdf, max_replicates=100)
    of_chains = checks.distribution(Study.from_chains([run(rng, 2000) for _ in range(4)]), stats.norm())
    runs, chains = (card.partition("Next step.")[2] for card in show(of_runs, of_chains))
    assert f"its limit of 100 runs. It needs about {of_runs.needed:,} runs" in runs
    assert "It used all 4 chains of 2,000 draws. It needs about 4 chains of" in chains
    assert "That is a forecast" in runs


def test_the_figures_of_runs_speak_of_runs_and_draws(show):
    runs = Study.runs(lambda rng: rng.normal(size=(100, 2)), truth=0)
    drift = checks.stationary(runs, lambda x: -np.square(x).sum(axis=1) / 2)
    drifts, looks, histogram = show(drift, checks.mean(runs, at_most=1), checks.bias(runs))
    assert "Right draws do not drift" in drifts
    assert "\n0.25\n" not in drifts, "a tick between two components"
    assert "\nruns\n" in looks
    assert "99.8% of the draws" in histogram


def test_search_knows_dashes_and_the_numbers_of_theorems(page, show):
    finding = checks.bias(normal())
    sources = ["Theorem 2.2.", "Theorem 2.21", "Theorem 3.1, with 2.2 sd", "Berry\N{EN DASH}Esséen", "berry_esseen"]
    show(*(replace(finding, label=str(number), source=source) for number, source in enumerate(sources)))
    for query, found in [("Theorem 2.2", sources[:1]), ("Berry-Esseen", sources[3:]), ("2.2 theorem", sources[:3])]:
        page.fill("[type=search]", query)
        assert page.locator(".claim:visible cite").all_inner_texts() == found


def test_parameters_sort_as_numbers(page, tmp_path):
    finding, values = checks.bias(normal()), ["-2-5", "-1-5", "1e-05-5", "0.25-5", "0.5-5", "0.5-20", "9-5", "100-5"]
    places = [{"suite": "", "test": f"test_a:test_b[{each}]", "topic": "", "position": [1, 1]} for each in values]
    entries = [entry_of(replace(finding, label=place["test"]), place) for place in places]
    circumstances = Circumstances.of({"commit": None, "dirty": None, "processor": "any"})
    page.goto(publish(build_result(circumstances, entries), tmp_path).as_uri())
    assert page.locator(".claim .variant").all_inner_texts() == [f"[{each}]" for each in values]
    assert sorted(["n10", "n", "n9"], key=by_value) == ["n", "n9", "n10"]


def test_each_measure_of_a_table_is_defined(page, show):
    assert _MEANINGS.keys() == set(MEASURES)
    frame = pd.DataFrame({"b": np.random.default_rng(0).normal(size=100), "se": 1.0, "w": [0, 1] * 50, "i": range(100)})
    show(esseen.assess(frame, estimate="b", se="se", truth=0, warned="w", replicate="i", common=True))
    defined = set(page.locator(".meanings dt").all_inner_texts())
    assert defined >= {"becover", "medae", "warned", "used"}
    assert defined == set(page.locator("table.plain th").all_inner_texts()) - {"rows"}


def test_the_qq_plot_of_a_fit_reaches_its_outlier():
    series = np.random.default_rng(0).normal(size=700)
    series[300] = 9
    columns = esseen.fit(series, model="fgn").exhibit.plots["Residuals against the normal law"].columns
    assert columns["normal"][-1] > 3
    assert columns["observed"][-1] > 7


@pytest.mark.slow
def test_a_small_report_imports_nothing_heavy(tmp_path):
    script = (
        "import sys, esseen\n"
        "esseen.report(esseen.checks.bias(esseen.Study(lambda rng: rng.normal(), truth=0), tolerance=0.5), 'out')\n"
        "print(*{'matplotlib', 'numba', 'sympy', 'statsmodels'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not run.stdout.strip()
