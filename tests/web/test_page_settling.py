"""Automatic repeats and effects in a real browser."""

import re
import threading

from playwright.sync_api import expect

from tests.support.dashboard import HELLO, open_details, press, visit
from tests.support.runs import big_run, store_run
from tests.support.scripted import ScriptedServer, says
from tests.web.test_page_running import add_endpoint, expect_results, stored_runs

PAGE = says(f"```html\n{HELLO}\n```", gap_s=0)


def test_the_live_view_shows_the_interval_and_a_spent_budget_offers_to_go_on(page, dashboard, home):
    may_answer, asked = threading.Event(), []

    def script(request):
        asked.append(request["model"])
        while len(asked) == 5 and not may_answer.is_set():
            yield 0.05
        yield 0.1 if request["model"] == "quick" else 1
        yield from PAGE(request)

    with ScriptedServer(script, models=("quick", "slow")) as server:
        add_endpoint(page, dashboard, server)
        page.get_by_label("Models", exact=True).fill("quick, slow")
        page.locator("summary", has_text="Settings").click()
        page.get_by_label("Budget (min)").fill("0.02")
        expect(page.get_by_role("region", name="This run")).to_contain_text("2 cells a round")
        press(page, "Run Benchmark")
        expect(page.get_by_text("The budget ended before hello was settled.")).to_be_visible()
        expect(page.get_by_role("region", name="Verdict")).to_contain_text("Not settled yet")
        press(page, "Go on for 1 s")
        expect(page.locator("h1 + p")).to_contain_text("4 cells")
        expect_results(page, "done")

        dashboard.post(f"/api/runs/{stored_runs(home)[0]['id']}/resume", {"budget_s": 600})
        page.goto(f"{dashboard.url}#/live")
        expect(page.locator("main")).to_contain_text(re.compile(r"About \d+ more rounds? to settle it"))
        expect(page.locator(".stats")).to_contain_text(
            re.compile(r"Round3Likely time left\d+ sBudget left10 min")
        )
        expect(page.locator(".tile")).to_have_count(6)
        may_answer.set()
        expect(page.locator(".tile")).to_have_count(8)
        expect_results(page, "done")

    [run] = stored_runs(home)
    visit(page, dashboard, f"/runs/{run['id']}")
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("Winning combo")
    expect(page.get_by_role("button", name=re.compile("Go on"))).to_have_count(0)
    open_details(page)
    expect(page.locator(".spans .number").last).to_contain_text(re.compile(r"× \(.*× to .*×\)"))
    expect(page.locator(".spans")).to_contain_text("Round 2")


def test_a_run_that_varies_two_things_says_what_each_is_worth(page, dashboard, home):
    run = store_run(home, big_run())
    visit(page, dashboard, f"/runs/{run.id}")
    effects = dashboard.get(f"/api/runs/{run.id}")["effects"]
    assert len(effects) == 4
    for effect in effects:
        expect(page.get_by_text(effect["text"], exact=True)).to_be_visible()
    expect(page.locator(".spans")).to_have_count(2)
    expect(page.locator(".spans").first).to_contain_text(f"{effects[0]['ratio']:.1f}×")
