"""Run Benchmark, in a real browser, on the four servers that run everywhere."""

import json

import pytest
from playwright.sync_api import expect

from benchtest.records.run import latest_attempts
from benchtest.store.run_files import load_run
from tests.support.dashboard import Dashboard, browser, open_details, open_form, page, press

__all__ = ["browser", "page"]
pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

SERVERS = ("mlxlm", "mlxvlm", "llamacpp", "ollama")
RUN_LIMIT_MS = 840_000


def test_run_benchmark_measures_a_discovered_model_on_each_real_server(page, cli, home, servers):
    with Dashboard(cli) as dashboard:
        others = [
            f["name"]
            for f in dashboard.get("/api/setup")["frameworks"]
            if f["found"] and f["id"] not in SERVERS
        ]
        open_form(page, dashboard)
        page.get_by_role("checkbox", name="raw+").check()
        for name in others:
            page.get_by_role("checkbox", name=name, exact=True).uncheck()
        page.locator("summary", has_text="Settings").click()
        page.get_by_label("Repeats").fill("1")
        page.get_by_label("Output cap (tokens)").fill("6")
        expect(page.get_by_role("region", name="This run")).to_contain_text("8 cells")
        press(page, "Run Benchmark")
        expect(page.locator("h1 + p .tag")).to_have_text("done", timeout=RUN_LIMIT_MS)

        open_details(page)
        [path] = home.runs.glob("*.json")
        cells = latest_attempts(load_run(home, path.stem).cells)
        assert {(c.framework, c.harness) for c in cells} == {
            (f, h) for f in SERVERS for h in ("raw", "rawplus")
        }
        for cell in cells:
            said = json.dumps([cell.framework, cell.harness, cell.error, cell.unmeasured])
            # So few tokens make no page; that is the model's failure, and the figures stand.
            assert cell.failure in (None, "no-artifact"), said
            assert "smollm2" in cell.model.lower() and not cell.tokens_estimated, said
            assert cell.tps and cell.recipe.load_s, said
            # Among six tokens, two in one chunk can leave a figure in doubt. raw+ has several tries at TGS.
            missing = {name for name in ("ttft_s", "tgs", "pp") if not getattr(cell, name)}
            assert missing <= cell.unmeasured.keys() and (cell.tgs or cell.harness == "raw"), said
            assert cell.prompt_tokens > 40 and cell.output_tokens >= 6, said
            assert cell.peak_memory_bytes > 100 * 2**20, said
            assert (len(cell.calls) > 1) == (cell.harness == "rawplus"), said
            row = page.get_by_role("row").filter(has=page.get_by_role("link", name=cell.id, exact=True))
            expect(row).to_contain_text(f"{cell.tps:.1f}")
