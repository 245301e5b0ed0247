"""The standard run in a real browser."""

from playwright.sync_api import expect

from benchtest.store.run_files import save_run
from tests.support.dashboard import configure, fake, open_details, open_form, press, visit
from tests.support.standard import standard_run, write_dataset
from tests.web.test_page_running import stored_runs


def test_one_click_starts_it_after_the_estimate(page, dashboard, home):
    configure(home, frameworks={"one": fake("--hang-on", 1, model="tiny")})
    open_form(page, dashboard)
    page.get_by_label("Tier").select_option("small")
    expect(page.get_by_text("standard-1-small takes about 8 min on a recent Mac")).to_be_visible()
    press(page, "Start the standard run")
    expect(page.locator(".tile")).to_have_count(3)
    assert stored_runs(home)[0]["standard"] == "standard-1-small"


def test_the_result_stands_against_others_and_can_be_posted(page, dashboard, home):
    save_run(home, own := standard_run({"omlx": [80, 81, 80, 80]}))
    visit(page, dashboard, f"/runs/{own.id}")
    expect(page.get_by_text("The agent session takes 80.0 s on omlx.")).to_be_visible()
    open_details(page)
    expect(page.get_by_text("Share this one to be the first.")).to_be_visible()
    for name, time_s in (("a", 69), ("b", 71)):
        write_dataset(home.root / "community-results", name, [standard_run({"omlx": [time_s] * 4}, name)])
    write_dataset(home.root / "community-results", "me", [own])
    visit(page, dashboard, f"/runs/{own.id}")
    open_details(page)
    expect(page.get_by_text("omlx takes 80.0 s here, against 70.0 s for others.")).to_be_visible()
    expect(page.get_by_label("Markdown to post")).to_contain_text("**80.0 s**")
    assert page.get_by_alt_text("A card").evaluate("picture => picture.naturalWidth") == 560
    with page.expect_download() as saved:
        press(page, "Save the card")
    assert "80.0 s" in saved.value.path().read_text()
