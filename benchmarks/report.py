"""How long a report of many claims takes to write, to open in Chromium, and to search.

Usage: python benchmarks/report.py [CLAIMS]. The claims are copies of five real findings, each with its figure. One in
fifty is refuted. The browser's figures are medians of three. Its CPU time is that of the tab's whole process.
"""

import dataclasses
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import esseen
from esseen import Study, checks

PER_TOPIC, ROUNDS = 10, 3
CHROMIUM = shutil.which("chromium")
# The second frame comes only once the first has been painted.
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now()))))"


def findings(count):
    def means(rng, count, sizes):
        return rng.standard_normal((count, len(sizes))) / np.sqrt(sizes)

    study = Study.batched(means, [4, 16, 64], 0.0)
    usual = [checks.bias(study), checks.rate(study, -0.5), checks.normality(study, 1), checks.mean(study, at_most=1)]
    refuted, topics = checks.rate(study, -1), {}
    for number in range(count):
        original = refuted if number % 50 == 49 else usual[number % len(usual)]
        statement = rf"\(\sqrt{{n}}\,(\hat\theta_{{{number}}} - \theta) \to N(0, 1)\)"
        copy = dataclasses.replace(original, study=f"study {number}", title=f"Claim {number}", statement=statement)
        topics.setdefault(f"Topic {number // PER_TOPIC}", []).append(copy)
    return topics


def in_browser(page: Path, last: int):
    """Seconds by the clock and of the tab's CPU, until the page is painted and until a search is; and the height."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        for _ in range(ROUNDS):
            with browser.new_context(viewport={"width": 1200, "height": 900}, offline=True) as context:
                tab = context.new_page()
                tab.goto(page.as_uri())
                opened, height = _seconds(tab), tab.evaluate("document.documentElement.scrollHeight")
                tab.fill("[type=search]", f"study {last}/")
                yield *opened, *(_seconds(tab) - opened), height


def _seconds(tab):
    clock, session = tab.evaluate(PAINTED) / 1000, tab.context.new_cdp_session(tab)
    session.send("Performance.enable")
    metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
    return np.array([clock, metrics["ProcessTime"]])


def main(count=5000):
    topics = findings(count)
    with tempfile.TemporaryDirectory() as folder:
        clock, cpu = time.perf_counter(), time.process_time()
        page = esseen.report(topics, folder)
        clock, cpu = time.perf_counter() - clock, time.process_time() - cpu
        print(f"{count:,} claims, {page.stat().st_size / 1e6:.0f} MB, written in {clock:.1f} s ({cpu:.1f} s of CPU)")
        if not CHROMIUM:
            print("Opening and searching were not timed. Put chromium on the PATH for those.")
            return
        figures = np.median(list(in_browser(page, count - 1)), axis=0)
    print("Opened in {:.2f} s ({:.2f} s of CPU); first search {:.2f} s ({:.2f} s); {:,.0f} px tall".format(*figures))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
