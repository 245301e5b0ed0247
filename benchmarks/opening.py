"""from opening a stored run in Chromium to its verdict on screen (medians of 3, each in a new dashboard)"""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator

from playwright.sync_api import Browser, sync_playwright

from benchmarks.support import Figure, dashboard, scratch_home
from benchtest.chat.http import fetch
from benchtest.config import Config
from benchtest.grading.browser.chromium import find_browser
from benchtest.records.run import Run
from benchtest.store.run_files import save_run
from tests.support.runs import big_run

ROUNDS = 3
LIMIT_S = 2
SHOWN = "(text) => document.body?.innerText.includes(text)"
# The second frame begins once the first has been painted.
PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def measure() -> Iterator[Figure]:
    small, large = big_run(), big_run(repeats=42)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(Config()).path)
        rows = [[_opening_s(browser, run) for run in (small, large)] for _ in range(ROUNDS)]
    small_s, large_s = (statistics.median(column) for column in zip(*rows, strict=True))
    measured = f"{large_s:.2f} s against {small_s:.2f} s for {len(small.cells)} cells"
    yield Figure(f"{len(large.cells):,} cells", measured, f"under {LIMIT_S} s", large_s < LIMIT_S)


def _opening_s(browser: Browser, run: Run) -> float:
    """In a new tab with no cache. The dashboard has listed its history, and has never read this run."""
    with scratch_home() as home, dashboard(home) as served, browser.new_page() as page:
        assert fetch(f"{served.url}/api/runs", timeout_s=60)
        save_run(home, run)
        started = time.perf_counter()
        page.goto(f"{served.url}/#/runs/{run.id}", wait_until="commit")
        page.wait_for_function(SHOWN, arg=run.verdicts[0].reason.partition("`")[0][:40])
        page.evaluate(PAINTED)
        return time.perf_counter() - started
