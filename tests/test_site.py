"""The built manual lists every public name, needs no network, and works from a file on a phone."""

import importlib
import inspect
import re
import shutil
from pathlib import Path

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from playwright.sync_api import expect, sync_playwright

import esseen

ROOT = Path(__file__).parent.parent
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PHONE = 375

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(folder)))
    return folder


def exported():
    """From the files, so that a package that the reference never reaches is found too."""
    top = Path(esseen.__file__).parent
    for path in top.rglob("*.py"):
        if re.search("^__all__", path.read_text(encoding="utf-8"), re.MULTILINE):
            name = ".".join(["esseen", *path.relative_to(top).with_suffix("").parts]).removesuffix(".__init__")
            # Users reach these through `esseen.fit`.
            if name != "esseen.kernels.fitting":
                module = importlib.import_module(name)
                yield from ((name, each, getattr(module, each)) for each in module.__all__)


def entries(site, module):
    page = (site / f"reference/{module}.html").read_text(encoding="utf-8")
    return set(re.findall(r'\.(\w+)" class="doc doc-heading"', page))


def test_the_reference_has_every_public_name(site):
    names = list(exported())
    assert {"Study", "bias", "Euler", "fgn"} <= {name for _, name, _ in names}
    for module, name, value in names:
        if inspect.ismodule(value):
            assert entries(site, value.__name__)
        else:
            assert name in entries(site, module), module
    assert {"batched", "replay", "to_markdown"} <= entries(site, "esseen")
    commands = (site / "reference/command.html").read_text(encoding="utf-8")
    assert all(f"usage: esseen {each}" in commands for each in ("run", "plan", "assess", "fit", "price"))


@pytest.mark.skipif(not CHROMIUM, reason="The browser tests need chromium on PATH.")
def test_it_needs_no_network_and_fits_a_phone(site):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(offline=True)
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))

        page.goto((site / "tutorials/library.html").as_uri())
        page.get_by_role("textbox", name="Search").press_sequentially("autocovariance")
        page.locator(".md-search-result a[href*='#esseen.checks.autocovariance']").first.click(timeout=120_000)
        expect(page).to_have_url(re.compile("reference/esseen.checks.html"))

        page.set_viewport_size({"width": PHONE, "height": 800})
        for name in ("index", "checks", "tutorials/validation", "reference/esseen"):
            page.goto((site / f"{name}.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE, name
    assert [url for url in requests if not url.startswith("file:")] == []
    assert errors == []


def test_each_check_links_to_its_entry(site):
    page = (site / "checks.html").read_text(encoding="utf-8")
    linked = set(re.findall(r'href="reference/esseen.checks.html#esseen.checks.(\w+)', page))
    assert linked == {name for name in esseen.checks.__all__ if inspect.isfunction(getattr(esseen.checks, name))}


@pytest.mark.skipif(not CHROMIUM, reason="The browser tests need chromium on PATH.")
def test_a_search_finds_a_name_or_an_option_as_users_write_it(site):
    wanted = {
        "checks.coverage": "#esseen.checks.coverage.coverage",
        "--replicates": "#flag-replicates-of-run",
        "--time-limit": "#flag-time-limit-of-run",
        "--esseen-resume": "#flag-resume-of-run",
    }
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True)
        page.goto((site / "index.html").as_uri())
        box = page.get_by_role("textbox", name="Search")
        for query, anchor in wanted.items():
            box.fill(query)
            box.press("End")
            best = page.locator(".md-search-result__item").first.locator(f"a[href$='{anchor}']")
            expect(best, query).to_be_visible(timeout=60_000)
