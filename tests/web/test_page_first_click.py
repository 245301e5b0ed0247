"""Click, wait, read the answer."""

import re

from playwright.sync_api import expect

from tests.support.dashboard import configure, fake, go_to, open_details, press, visit
from tests.support.runs import big_run, store_run

STORY = "All work and no play. " * 8


def test_the_first_click_ends_in_four_answers(page, dashboard, home):
    speeds = {"quick": 0.0005, "slow": 0.002}
    frameworks = {name: fake("--say", STORY, "--gap-s", gap_s, model="m") for name, gap_s in speeds.items()}
    configure(home, frameworks={**frameworks, "apart": fake(model="other")})
    page.goto(dashboard.url)
    card = page.get_by_role("region", name="This run")
    expect(card).to_contain_text("Compares m on quick and slow")
    expect(page.locator("main").locator("input, select, button")).to_have_count(3)
    card.get_by_label("Model").select_option("other")
    expect(card).to_contain_text("Measures other on apart")
    card.get_by_label("Model").select_option("m")
    expect(card).to_contain_text("An answer in about 10 min")
    expect(card).to_contain_text("Compares m on quick and slow")

    press(page, "Run Benchmark")
    expect(page.locator(".stats")).to_contain_text(re.compile(r"Likely time left\d+ (s|min)"))
    expect(page.locator(".tile").first).to_be_visible()
    expect(page.locator("h1 + p .tag")).to_have_text("done", timeout=100_000)
    expect(page.locator("main h2")).to_have_text(["Who won", "What mattered", "Why", "What to run"])
    expect(page.get_by_role("region", name="What to run")).to_contain_text("Serve m with quick.")
    expect(page.get_by_role("table")).to_have_count(0)
    open_details(page)
    expect(page.get_by_role("table", name="Results: session")).to_be_visible()


def test_more_choices_are_remembered_and_going_back_loses_none(page, dashboard, home):
    configure(home, frameworks={"one": fake()})
    visit(page, dashboard, "/new")
    press(page, "More choices")
    page.get_by_role("checkbox", name="raw+").check()
    go_to(page, "History")
    visit(page, dashboard, "/new")
    press(page, "Choose for me")
    expect(page.get_by_role("region", name="This run")).to_contain_text("Measures default on one")
    press(page, "More choices")
    expect(page.get_by_role("checkbox", name="raw+")).to_be_checked()


def test_someone_elses_run_offers_no_command(page, dashboard, home):
    run = store_run(home, big_run(repeats=1, harnesses=("raw",)))
    dashboard.post("/api/share", {"run_ids": [run.id], "user": "example"})
    visit(page, dashboard, f"/runs/{run.id}")
    expect(page.locator(".command").first).to_contain_text("serve --port 7001")
    [shared] = [d for d in dashboard.get("/api/datasets")["datasets"] if d["name"].startswith("example")]
    visit(page, dashboard, f"/datasets/{shared['source']}/{shared['name']}/{run.id}")
    expect(page.get_by_role("region", name="What to run")).to_contain_text("Serve ")
    expect(page.locator(".command")).to_have_count(0)
