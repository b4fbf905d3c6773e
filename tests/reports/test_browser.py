"""Reports, opened from a file in Chromium. ESSEEN_FULL_REPORT may name the folder of a run to check as well."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from esseen.reports.page import render_report
from esseen.results.evidence import read_evidence

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FULL = os.environ.get("ESSEEN_FULL_REPORT")
PHONE, DESKTOP, SMALLEST_TEXT = 375, 1200, 11
FILTERS = {"certified": "Certified", "control": "Controls", "inconclusive": "Inconclusive", "failed": "Failed"}

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="The browser tests need chromium on PATH.")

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

def test_undecided():
    checks.variance(normal(), 1, max_replicates=100)

def test_wrong():
    checks.mean(normal(), at_least=1)
    checks.mean(normal(), at_most=1, expect="fail")
    checks.bias(Study(lambda rng: np.nan, truth=0))
    checks.close([1, 2], [1, 2], 0)
"""

# A transform or a viewBox scales text without changing its font size. A formula is an outline of 200 units to the em.
TINY_TEXT = """smallest => [...document.querySelectorAll("body *")].filter(element => {
    const hasText = [...element.childNodes].some(node => node.nodeType === Node.TEXT_NODE && node.data.trim());
    const isFormula = element.matches("svg.math");
    if (!(hasText || isFormula) || !element.checkVisibility()) return false;
    const size = isFormula ? 200 : parseFloat(getComputedStyle(element).fontSize);
    return size * (element.getScreenCTM?.().a ?? 1) < smallest;
}).map(element => element.outerHTML.slice(0, 200))"""

OUTSIDE = """width => [...document.querySelectorAll("figure, figure svg[role=img], figure text")].filter(element => {
    const box = element.getBoundingClientRect();
    return box.left < 0 || box.right > width;
}).map(element => element.outerHTML.slice(0, 200))"""

# A row is known by the card that it links to, and a card by the id that ends its settings.
SHOWN = """() => {
    const shown = selector => [...document.querySelectorAll(selector)].filter(element => element.checkVisibility());
    const id = card => card.querySelector(".settings > :last-child code").textContent;
    const holdsClaim = group => [...group.querySelectorAll(".row, .claim")].some(claim => claim.checkVisibility());
    return {
        cards: shown(".claim").map(id),
        rows: shown(".row").map(row => id(document.querySelector(row.querySelector("a").hash))),
        empty: shown(".group").filter(group => !holdsClaim(group)).length,
    };
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    (folder / "test_outcomes.py").write_text(EVERY_OUTCOME)
    command = [sys.executable, "-m", "esseen", "run", "test_outcomes.py", "--workers", "1"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert run.returncode == 1, run.stdout + run.stderr
    assert {claim["standing"] for claim in claims_of(folder / "esseen-report")} == FILTERS.keys()
    return folder / "esseen-report"


@pytest.fixture(params=["small", "full"] if FULL else ["small"])
def folder(request):
    return Path(FULL).resolve() if request.param == "full" else request.getfixturevalue("small")


def claims_of(folder):
    return json.loads((folder / "summary.json").read_bytes())["claims"]


@contextmanager
def opened(browser, folder, width):
    """The page, which must log no error and ask for nothing but itself for as long as it is open."""
    address, errors, requests = (folder / "report.html").as_uri(), [], []
    with browser.new_context(viewport={"width": width, "height": 700}, offline=True) as context:
        context.set_default_timeout(180_000)  # A full report is a long page, and the machine may be busy.
        page = context.new_page()
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        yield page
    assert requests == [address], "a request"
    assert not errors, "an error"


def check_phone(browser, folder):
    with opened(browser, folder, PHONE) as page:
        assert page.locator("figure").count()
        assert not page.evaluate(OUTSIDE, PHONE), "a figure outside"
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE, "a sideways scroll"
        assert not page.evaluate(TINY_TEXT, SMALLEST_TEXT), "tiny text"


def check_filters(browser, folder, width=DESKTOP):
    claims = claims_of(folder)
    with opened(browser, folder, width) as page:
        for standing, label in [*FILTERS.items(), (None, "All")]:
            expected = sorted(claim["id"] for claim in claims if standing in (claim["standing"], None))
            choice = page.locator(".filter label", has_text=label)
            assert choice.count() == bool(expected), "wrong filters"
            if expected:
                choice.click()
                shown = page.evaluate(SHOWN)
                assert sorted(shown["cards"]) == expected, "wrong cards"
                assert sorted(shown["rows"]) == expected, "wrong rows"
                assert not shown["empty"], "a heading over nothing"


def test_a_phone_can_read_it(browser, folder):
    check_phone(browser, folder)


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_each_filter_shows_its_claims(browser, folder, width):
    check_filters(browser, folder, width)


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
        (check_phone, "<style>.math { width: 3em !important; min-width: 0 !important }</style>", "tiny text"),
        (check_filters, "<script>document.querySelector('[value=failed]').parentNode.remove()</script>", "filters"),
        (check_filters, "<style>.claim.control { display: block !important }</style>", "wrong cards"),
        (check_filters, "<style>.row.failed { display: none }</style>", "wrong rows"),
        (check_filters, "<style>section.group { display: block !important }</style>", "a heading over nothing"),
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
    evidence.attrs["summary"] = json.dumps(json.loads(evidence.attrs["summary"]) | {"partial": partial})
    (tmp_path / "report.html").write_text(render_report(evidence, {}), encoding="utf-8")
    with opened(browser, tmp_path, PHONE) as page:
        headline = page.locator("h1")
        assert headline.bounding_box()["y"] < 200
        assert ("Partial run" in headline.inner_text()) == ("partial run" in page.title()) == partial
