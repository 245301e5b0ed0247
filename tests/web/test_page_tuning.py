"""Tuning and fidelity from the page."""

import re

from playwright.sync_api import expect

from tests.support.dashboard import configure, open_details, press, visit
from tests.support.tunable import framework

TUNING_MS = 200_000


def test_a_tuning_is_started_stopped_shown_and_entered_in_a_run(page, dashboard, home):
    configure(home, frameworks={"mine": framework("kernel")})
    visit(page, dashboard, "/tune")
    page.get_by_label("Framework").select_option("mine")
    page.get_by_label("Task", exact=True).fill("/some/folder")
    press(page, "Start tuning")
    expect(page.get_by_role("alert")).to_contain_text("the dashboard takes no paths")
    press(page, "Dismiss")
    page.get_by_label("Task", exact=True).fill("session")
    page.get_by_label("Context (tokens)").fill("1200")
    press(page, "Start tuning")
    expect(page.get_by_role("group", name="Progress")).to_contain_text("Tuning mine: search 1")
    assert dashboard.ask("POST", "/api/runs", {"frameworks": ["mine"]}).status == 409
    press(page, "Stop")
    expect(page.locator("main")).to_contain_text("The tuning was stopped")

    press(page, "Start tuning")
    expect(page.locator("main")).to_contain_text(re.compile(r"kernel=fused is .* as fast"), timeout=TUNING_MS)
    expect(page.locator(".command")).to_contain_text("kernel=fused")
    page.get_by_text("Trials and runs").click()
    expect(page.get_by_role("table", name="Trials")).to_contain_text("illegal instruction")

    press(page, "Run it as shipped and as tuned")
    expect(page.get_by_role("checkbox", name="As tuned")).to_be_checked()
    page.get_by_role("checkbox", name=re.compile("^Fidelity")).check()
    page.get_by_label("Reference for Fidelity").fill("tuned")
    press(page, "Run Benchmark")
    verdicts = page.get_by_role("region", name="Verdict")
    expect(verdicts).to_contain_text("The reference is mine-tuned", timeout=TUNING_MS)
    open_details(page)
    rows = page.get_by_role("table", name="Results: fidelity").locator("tbody tr")
    expect(rows).to_contain_text([re.compile("same.*mine"), re.compile("reference.*mine-tuned")])
