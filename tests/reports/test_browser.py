"""Reports, opened from a file in Chromium. ESSEEN_FULL_REPORT may name the folder of a run to check as well."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import esseen
from esseen.reports.page import render_report
from esseen.reports.words import OUTCOMES, outcome
from esseen.results.outputs.evidence import read_evidence
from esseen.results.outputs.publishing import write_history

FULL = os.environ.get("ESSEEN_FULL_REPORT")
PHONE, DESKTOP, SMALLEST_TEXT = 375, 1200, 11

EVERY_OUTCOME = r"""
import numpy as np
from esseen import Study, checks

LONG = r"\(" + " + ".join(f"x_{{{i}}}^2" for i in range(20)) + r"\)"

def normal(centre=0):
    return Study.batched(lambda rng, count: rng.normal(centre, 1, count), truth=centre, settings={"f": LONG})

def test_as_expected():
    means = Study.batched(lambda rng, count, n: rng.standard_normal((count, len(n))) / np.sqrt(n), [4, 16, 64], 0)
    checks.rate(means, -0.5, statement=LONG, title=LONG)
    checks.mean(normal(-1e11), at_most=0)
    checks.bias(normal(1e11))
    checks.rate(means, -1, expect="fail")
    checks.normality(means, 1, title="An_unbroken_word_" * 8)
    checks.bias(Study(lambda rng: np.nan, truth=0), expect="broken")
    checks.variance(normal(), 1, max_replicates=100, expect="inconclusive")

def test_known():
    checks.mean(normal(), at_least=1, known="bug 7")
    checks.mean(normal(), at_most=1, known="bug 8")

def test_undecided():
    "Too few draws."
    checks.variance(normal(), 1, max_replicates=100)

def test_wrong():
    checks.mean(normal(), at_least=1)
    checks.mean(normal(), at_most=1, expect="fail")
    checks.bias(Study(lambda rng: np.nan, truth=0))
    checks.close([1, 2], [1, 2], 0, source="Gauss & Legendre")
"""

# A transform or a viewBox scales text without changing its font size. Indices in a formula are meant to be small.
TINY_TEXT = """smallest => [...document.querySelectorAll("body *")].filter(element => {
    const hasText = [...element.childNodes].some(node => node.nodeType === Node.TEXT_NODE && node.data.trim());
    if (!(element.matches("math") || hasText && !element.closest("math")) || !element.checkVisibility()) return false;
    return parseFloat(getComputedStyle(element).fontSize) * (element.getScreenCTM?.().a ?? 1) < smallest;
}).map(element => element.outerHTML.slice(0, 200))"""

OUTSIDE = """width => [...document.querySelectorAll("figure, figure svg[role=img], figure text")].filter(element => {
    const box = element.getBoundingClientRect();
    return box.left < 0 || box.right > width;
}).map(element => element.outerHTML.slice(0, 200))"""

# A card is known by its id. Whatever is not filtered away is opened first.
SHOWN = """() => {
    for (const summary of document.querySelectorAll("details:not([open]) > summary")) summary.click();
    const shown = selector => [...document.querySelectorAll(selector)].filter(element => element.checkVisibility());
    const id = entry => (entry.hash ? document.querySelector(entry.hash) : entry).querySelector(".id").textContent;
    const holdsClaim = group => [...group.querySelectorAll(".entry")].some(entry => entry.checkVisibility());
    return {
        cards: shown(".claim").map(id),
        rows: shown(".topic .entry").map(id),
        empty: shown(".group").filter(group => !holdsClaim(group)).length,
    };
}"""

# The least WCAG contrast of any text against the nearest background behind it.
CONTRAST = """() => {
    const channels = colour => colour.match(/[\\d.]+/g).map(Number);
    const linear = value => value < 10.3 ? value / 3294 : ((value / 255 + 0.055) / 1.055) ** 2.4;
    const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
    const behind = element => {
        const colour = channels(getComputedStyle(element).backgroundColor);
        return colour.length > 3 ? behind(element.parentElement) : colour;
    };
    const hasText = each => [...each.childNodes].some(node => node.nodeType === Node.TEXT_NODE && node.data.trim());
    const texts = [...document.querySelectorAll("body *:not(text)")].filter(hasText).filter(e => e.checkVisibility());
    const ratios = texts.map(each => light(channels(getComputedStyle(each).color)) / light(behind(each)));
    const least = ratios.reduce((least, ratio) => Math.min(least, Math.max(ratio, 1 / ratio)), 21);
    return [least, light(behind(document.body))];
}"""

# Chromium tells a page before and after it prints, so the state in between can be seen.
PRINTED = """() => addEventListener("beforeprint", () => {
    window.printed = [...document.querySelectorAll(".claim[open] .id")].map(id => id.textContent);
})"""


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    (folder / "test_outcomes.py").write_text(EVERY_OUTCOME)
    command = [sys.executable, "-m", "esseen", "run", "test_outcomes.py", "--workers", "1"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert run.returncode == 1, run.stdout + run.stderr
    assert set(map(outcome, claims_of(folder / "esseen-report"))) == OUTCOMES.keys()
    return folder / "esseen-report"


@pytest.fixture(params=["small", "full"] if FULL else ["small"])
def folder(request):
    return Path(FULL).resolve() if request.param == "full" else request.getfixturevalue("small")


def claims_of(folder):
    return json.loads((folder / "summary.json").read_bytes())["claims"]


@contextmanager
def opened(browser, folder, width=DESKTOP, name="report.html", anchor="", **options):
    """The page, which must log no error and ask for nothing but itself for as long as it is open."""
    address, errors, requests = (folder / name).as_uri(), [], []
    with browser.new_context(viewport={"width": width, "height": 700}, offline=True, **options) as context:
        context.set_default_timeout(180_000)  # A full report is a long page, and the machine may be busy.
        page = context.new_page()
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address + anchor)
        yield page
    assert requests == [address], "a request"
    assert not errors, "an error"


def check_phone(browser, folder, name="report.html"):
    with opened(browser, folder, PHONE, name) as page:
        page.evaluate(SHOWN)
        assert page.locator("figure").count()
        assert not page.evaluate(OUTSIDE, PHONE), "a figure outside"
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE, "a sideways scroll"
        assert not page.evaluate(TINY_TEXT, SMALLEST_TEXT), "tiny text"


def check_filters(browser, folder, width=DESKTOP, **options):
    claims = claims_of(folder)
    with opened(browser, folder, width, **options) as page:
        for chosen in [*OUTCOMES, "all"]:
            expected = sorted(claim["id"] for claim in claims if chosen in (outcome(claim), "all"))
            choice = page.locator(f".filter [value={chosen}]")
            assert choice.count() == bool(expected), "wrong filters"
            if expected:
                choice.click()
                shown = page.evaluate(SHOWN)
                assert sorted(shown["cards"]) == expected, "wrong cards"
                assert sorted(shown["rows"]) == expected, "wrong rows"
                assert not shown["empty"], "a heading over nothing"


def test_a_phone_can_read_it(browser, folder):
    check_phone(browser, folder)


@pytest.mark.parametrize(("width", "scripts"), [(PHONE, True), (DESKTOP, False)])
def test_each_filter_shows_its_claims(browser, folder, width, scripts):
    check_filters(browser, folder, width, java_script_enabled=scripts)


@pytest.mark.parametrize(
    ("check", "addition", "complaint"),
    [
        (check_phone, "<script>console.error('logged')</script>", "an error"),
        (check_phone, "<script>throw new Error('thrown')</script>", "an error"),
        (check_phone, "<link rel=stylesheet href=beside.css>", "a request"),
        (check_phone, "<style>h1 { width: 400px }</style>", "a sideways scroll"),
        (check_phone, "<style>figure { margin-left: -40px !important }</style>", "a figure outside"),
        (check_phone, "<style>footer { font-size: 9px }</style>", "tiny text"),
        (check_phone, "<style>.ticks { transform: scale(.7) }</style>", "tiny text"),
        (check_phone, "<style>math { font-size: 8px }</style>", "tiny text"),
        (check_filters, "<script>document.querySelector('[value=refuted]').parentNode.remove()</script>", "filters"),
        (check_filters, "<style>body.esseen .claim.control { display: block !important }</style>", "wrong cards"),
        (check_filters, "<style>a.entry.refuted { display: none !important }</style>", "wrong rows"),
        (
            check_filters,
            "<style>body.esseen section.group { display: block !important }</style>",
            "a heading over nothing",
        ),
    ],
)
def test_a_spoiled_page_is_caught(browser, small, tmp_path, check, addition, complaint):
    page = (small / "report.html").read_text(encoding="utf-8")
    # Without its content security policy, so that each addition takes effect.
    spoiled = page.replace("Content-Security-Policy", "none").replace("</body>", f"{addition}</body>")
    (tmp_path / "report.html").write_text(spoiled, encoding="utf-8")
    (tmp_path / "beside.css").touch()
    shutil.copy(small / "summary.json", tmp_path)
    with pytest.raises(AssertionError, match=f"^[a-z ]*{complaint}"):
        check(browser, tmp_path)


@pytest.mark.parametrize("partial", [True, False])
def test_a_partial_run_says_so_in_its_headline(browser, small, tmp_path, partial):
    evidence = read_evidence(small / "evidence.nc")
    evidence.summary = json.dumps(json.loads(evidence.summary) | {"partial": partial})
    (tmp_path / "report.html").write_text(render_report(evidence, {}), encoding="utf-8")
    with opened(browser, tmp_path, PHONE) as page:
        headline = page.locator("h1")
        assert headline.bounding_box()["y"] < 200
        assert ("Partial run" in headline.inner_text()) == ("Partial run" in page.title()) == partial


def test_it_opens_short_with_refutations_first(browser, folder):
    with opened(browser, folder) as page:
        assert page.evaluate("document.documentElement.scrollHeight") < 15_000
        assert not page.locator("#claims figure").count()
        badges = page.locator("#attention .claim .badge").all_inner_texts()
        assert badges == sorted(badges, key=list(OUTCOMES.values()).index)
        assert len(badges) == sum(not claim["as_expected"] for claim in claims_of(folder))


@pytest.mark.parametrize("scripts", [True, False])
def test_a_card_opens_on_a_click_and_a_link_leads_past_any_filter(browser, small, scripts):
    with opened(browser, small, java_script_enabled=scripts) as page:
        page.click("[value=certified]")
        certified, control = page.locator("#claim-1"), page.locator("#claim-4")
        assert not certified.locator("figure").is_visible()
        page.click(".claim:has(#claim-1) > summary")
        assert certified.locator("figure").is_visible()
        assert not page.is_visible(".claim:has(#claim-4)")
        certified.get_by_role("link", name="claim 4").click()
        control.locator("figure").wait_for()
        assert 0 <= control.bounding_box()["y"] < 700


def test_an_address_opens_its_card(browser, small):
    with opened(browser, small, anchor="#claim-3") as page:
        assert page.is_visible("#claim-3 figure")


def test_search_finds_claims_by_their_cards_and_topics(browser, small):
    with opened(browser, small) as page:
        for query, checks in [
            ("gauss & LEGENDRE", ["close"]),
            ("too few draws", ["variance"]),
            ("test_wrong mean/", ["mean", "mean"]),
            ("stroke-width", []),
        ]:
            page.fill("[type=search]", query)
            assert page.locator(".topic .entry:visible").count() == len(checks)
            assert [key.split("/")[1] for key in page.evaluate(SHOWN)["cards"]] == checks
            assert page.inner_text("output").startswith(f"{len(checks)} claim")
        page.click(".top a[href='#claim-2']")
        page.wait_for_selector("#claim-2 figure")
        assert page.input_value("[type=search]") == ""


def test_a_print_has_every_card_or_says_that_it_is_filtered(browser, small):
    with opened(browser, small) as page:
        page.evaluate(PRINTED)
        page.pdf()
        assert sorted(page.evaluate("printed")) == sorted(claim["id"] for claim in claims_of(small))
        assert not page.locator("#claims .claim[open]").count()
        page.emulate_media(media="print")
        assert not page.is_visible(".filtered")
        page.emulate_media(media="screen")
        page.click("[value=control]")
        page.fill("[type=search]", "rate")
        page.emulate_media(media="print")
        assert "marked “Controls as expected” and match “rate”" in page.inner_text(".filtered")
    with opened(browser, small, java_script_enabled=False) as page:
        page.emulate_media(media="print")
        assert page.locator(".claim .id:visible").count() == len(claims_of(small))


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_it_follows_the_theme_and_stays_legible(browser, small, theme):
    with opened(browser, small, color_scheme=theme) as page:
        page.click("[value=open]")
        page.mouse.move(0, 0)
        contrast, lightness = page.evaluate(CONTRAST)
        assert contrast >= 4.5
        assert (lightness < 0.5) == (theme == "dark")


@pytest.mark.skipif(not FULL, reason="ESSEEN_FULL_REPORT names no run of the built-in suites.")
@pytest.mark.parametrize("scripts", [True, False])
def test_the_figure_of_theorem_5_1_is_two_clicks_from_the_top(browser, scripts):
    with opened(browser, Path(FULL).resolve(), java_script_enabled=scripts) as page:
        theorem = page.locator(".theorem", has=page.locator("summary", has_text="Theorem 5.1"))
        theorem.locator("summary").click()
        theorem.get_by_role("link").first.click()
        page.locator(":target figure", has_text="Kolmogorov distance to normal").wait_for()


def test_many_groups_with_long_labels_on_a_phone(browser, tmp_path):
    labels = [
        f"Scenario {number}: errors whose variance grows with the square of the regressor" for number in range(27)
    ]
    draws = np.random.default_rng(0).normal(size=27 * 50)
    frame = pd.DataFrame({"case": np.repeat(labels, 50), "b": draws, "se": 1.0})
    esseen.assess(frame, estimate="b", se="se", truth=0, by="case", out=tmp_path)
    check_phone(browser, tmp_path)
    with opened(browser, tmp_path, PHONE) as page:
        assert page.locator(".tree").all_inner_texts() == [f"case={label}" for label in labels] * 2
        assert page.locator(".tree circle").count() == 2 * 27
        lines = """cells => cells.map(cell => {
            const range = new Range();
            range.selectNodeContents(cell);
            return range.getClientRects().length;
        })"""
        assert set(page.locator("table.plain td", has_text="(").evaluate_all(lines)) == {1}


def test_a_phone_can_read_a_fit_and_a_history(browser, small, tmp_path):
    esseen.fit(np.random.default_rng(0).normal(size=200), model="fgn", out=tmp_path)
    check_phone(browser, tmp_path)
    write_history([small, small], tmp_path)
    check_phone(browser, tmp_path, "history.html")
