"""Every view, for the keyboard, a screen reader and a phone."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support import runs, views
from tests.support.dashboard import configure, fake, open_folds, open_form, press, visit

LOOKS = (("light", 1440), ("dark", 390))
# Whatever takes a click is of a kind that Tab reaches, and no table has a value beyond the window's edge.
OUT_OF_REACH = """() => [...document.querySelectorAll("body *")].filter((node) => {
  if (!node.checkVisibility() || node.closest(".unseen, .skip")) return false;
  const control = node.closest("a, button, input, select, textarea, summary, label");
  const isOff = (control || node.matches("td")) && node.getBoundingClientRect().right > innerWidth;
  const style = getComputedStyle(node);
  const isScrolled = /auto/.test(style.overflowY) && node.scrollHeight > node.clientHeight + 1;
  const isTabbed = node.tabIndex >= 0 || node.matches("label, dialog");
  return isOff || (control === node && !isTabbed) || (style.cursor === "pointer" && !control)
    || (isScrolled && !isTabbed && !node.querySelector("input, a, button"));
}).map((node) => node.outerHTML.slice(0, 120))"""
TALL_GAME = """<!doctype html><body style="margin: 0; overflow: hidden"><div style="height: 820px"></div>
<p id="floor">floor</p><script>onkeydown = (event) => (floor.textContent = event.key)</script>"""


def audit(page, place):
    for scheme, width in LOOKS:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        violations = Axe().run(page).response["violations"]
        serious = [
            (v["id"], v["nodes"][0]["html"]) for v in violations if v["impact"] in ("serious", "critical")
        ]
        assert serious == [], (place, scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, place
    open_folds(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= width, place
    assert page.evaluate(OUT_OF_REACH) == [], place


def test_no_result_view_has_a_serious_fault_or_overflows(page, dashboard, home):
    views.store_runs(home)
    for place in views.STORED:
        visit(page, dashboard, place)
        page.locator("iframe").evaluate_all(
            "(frames) => frames.forEach((frame) => (frame.src = 'about:blank'))"
        )
        audit(page, place)


def test_the_published_results_fit_a_laptop(page, dashboard):
    page.set_viewport_size({"width": 1280, "height": 800})
    visit(page, dashboard, "/datasets")
    hidden_px = page.locator(".scroll").evaluate_all("(all) => all.map((n) => n.scrollWidth - n.clientWidth)")
    assert set(hidden_px) == {0}


def test_no_set_up_or_live_view_has_a_serious_fault_or_overflows(page, dashboard, home):
    views.install_servers(home, "--hang-on", 1)
    row = {"stream": "steady", "true_tgs": 50, "tgs_error_percent": 0.1, "ttft_error_ms": 1, "passed": True}
    # The real self-check takes half a minute.
    page.route(
        "**/api/job",
        lambda route: route.fulfill(json={"kind": "selfcheck", "state": "done", "result": [row]}),
    )
    for place in reversed(views.SET_UP):
        visit(page, dashboard, place)
        if place == "/system/tools":
            expect(page.get_by_role("columnheader", name="Within bounds")).to_be_visible()
        open_folds(page)
        audit(page, place)
    open_form(page, dashboard)
    open_folds(page)
    audit(page, "the whole form")
    press(page, "Add an endpoint")
    page.get_by_label("Repeats").fill("3")
    press(page, "Edit the prompt")
    audit(page, "a dialog")
    press(page, "Close")
    press(page, "Run Benchmark")
    expect(page.locator(".tail")).to_have_text("half")
    audit(page, "a run")


def tab_to(page, target):
    expect(target).to_be_enabled()
    for _ in range(100):
        page.keyboard.press("Tab")
        if target.evaluate("(node) => node === document.activeElement"):
            return
    raise AssertionError(f"Tab never reached {target}")


def test_a_run_can_be_set_up_started_and_read_by_keyboard_alone(page, dashboard, home):
    configure(home, frameworks={"one": fake()})
    open_form(page, dashboard)
    box = page.get_by_role("checkbox", name="raw+")
    tab_to(page, box)
    page.keyboard.press("Space")
    expect(page.get_by_role("region", name="This run")).to_contain_text("2 cells")
    expect(box).to_be_focused()
    tab_to(page, page.locator("summary", has_text="Settings"))
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_label("Repeats"))
    page.keyboard.type("1")
    tab_to(page, page.get_by_role("button", name="Run Benchmark"))
    page.keyboard.press("Enter")

    tab_to(page, page.get_by_role("link", name="Details", exact=True))
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("table", name="Results: hello").get_by_role("button", name="TTFT"))
    expect(page.get_by_role("tooltip")).to_contain_text("Time to first token")
    page.keyboard.press("Escape")
    expect(page.get_by_role("tooltip")).to_be_hidden()
    tab_to(page, page.get_by_role("table").get_by_role("link", name="c001", exact=True))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Recipe")).to_be_visible()


def test_an_opened_game_takes_keys_at_once_and_shows_its_floor(page, dashboard, home):
    run = runs.store_run(home, runs.make_run([runs.make_cell(artifact="outputs/r/c001/index.html")], "r"))
    (home.root / run.cells[0].artifact).write_text(TALL_GAME)
    page.set_viewport_size({"width": 1280, "height": 800})
    visit(page, dashboard, "/runs/r/details")
    page.get_by_role("link", name="artifact", exact=True).click()
    floor = page.frame_locator("iframe").locator("#floor")
    expect(floor).to_be_in_viewport(ratio=0.9)
    expect(page.locator("iframe")).to_be_focused()
    page.keyboard.press("ArrowLeft")
    expect(floor).to_have_text("ArrowLeft")
    page.keyboard.press("Tab")
    expect(page.locator("summary", has_text="Source")).to_be_focused()


def test_history_finds_failures_and_dates_and_keeps_its_actions_in_view(page, dashboard, home):
    for day in range(1, 16):
        cell = runs.make_cell(**(runs.TIMEOUT if day == 3 else {}))
        runs.store_run(home, runs.make_run([cell], f"r{day}", started=f"2025-03-{day:02}T12:00:00+00:00"))
    visit(page, dashboard, "/runs")
    for words, found in (("failed", "r3"), ("2025-03-14", "r14"), ("14 March", "r14")):
        page.get_by_label("Search the runs").fill(words)
        expect(page.get_by_role("heading", level=2)).to_have_text([found])
    page.get_by_label("Search the runs").fill("")
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 700})
        page.get_by_label("Select r1", exact=True).scroll_into_view_if_needed()
        expect(page.locator("h1")).not_to_be_in_viewport()
        expect(page.get_by_role("button", name="Delete")).to_be_in_viewport()
