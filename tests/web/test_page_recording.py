"""A recording from the page."""

import re

from playwright.sync_api import expect

from benchtest.chat.client import complete
from benchtest.chat.target import Target
from tests.support.dashboard import configure, fake, open_details, press, visit


def test_a_recording_is_started_ended_and_chosen_as_a_task(page, dashboard, home):
    configure(home, frameworks={"mine": fake(model="m")})
    refused = dashboard.ask(
        "POST", "/api/record", {"name": "a", "framework": {"id": "mine"}, "command": ["id"]}
    )
    assert refused.status == 400 and "command" in refused.error
    visit(page, dashboard, "/record")
    page.get_by_label("Server").select_option("mine")
    press(page, "Start recording")
    expect(page.get_by_role("alert")).to_contain_text("A recording's name")
    page.get_by_label("Name").fill("monday")
    press(page, "Start recording")
    url = re.search(r"OPENAI_BASE_URL=(\S+)", page.locator(".command", has_text="BASE_URL").inner_text())[1]
    assert complete(Target(url), {"messages": [{"role": "user", "content": "hi"}]}).error is None
    expect(page.locator("main")).to_contain_text("call 1:")
    press(page, "End the recording")
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("on 1 call.")

    visit(page, dashboard, "/record")
    press(page, "Replay it")
    expect(page.get_by_role("checkbox", name=re.compile("^Recording monday"))).to_be_checked()
    press(page, "Run Benchmark")
    open_details(page)
    expect(page.get_by_role("table", name="Results: replay:monday")).to_contain_text("mine")
