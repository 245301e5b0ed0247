"""Choosing a framework's options, in a real browser."""

from playwright.sync_api import expect

from tests.support.dashboard import configure, fake, open_form, press


def test_chosen_values_become_contestants_and_come_back_to_the_form(page, dashboard, home):
    options = {"gap": {"values": [0.002, 0.03], "lossy": True, "help": "Seconds <b>between</b> tokens."}}
    configure(home, browser=None, frameworks={"mine": fake("--gap-s", "{gap}") | {"options": options}})
    open_form(page, dashboard)
    page.locator("summary", has_text="Options").click()
    expect(page.get_by_text("Seconds <b>between</b> tokens. Default: 0.002.")).to_be_visible()
    page.locator("summary", has_text="Settings").click()
    page.get_by_label("Repeats").fill("1")
    for value in ("0.002", "0.03 lossy"):
        page.get_by_role("checkbox", name=value).check()
    expect(page.get_by_role("region", name="This run")).to_contain_text("2 cells")
    press(page, "Run Benchmark")

    verdict = page.get_by_role("region", name="Verdict")
    expect(verdict).to_contain_text("mine gap=0.002")
    expect(verdict).to_contain_text("gap=0.03 is lossy")
    page.evaluate("localStorage.clear()")
    page.reload()
    press(page, "Use this plan")
    expect(page.locator("summary", has_text="Options")).to_have_text("Options · gap=0.002,0.03 lossy")
