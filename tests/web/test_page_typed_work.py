"""Nothing that is typed is lost: to another view, a reload, a refusal, Reset or a redraw."""

import threading

from playwright.sync_api import expect

from tests.support import views
from tests.support.dashboard import configure, fake, go_to, open_folds, open_form, press, visit
from tests.support.runs import make_cell, make_run, store_run
from tests.support.scripted import ScriptedServer, says

PLAN = {"Your prompt": "Draw a café.", "Label": "Mine", "Seed": "77"}


def type_into(scope, typed):
    for label, text in typed.items():
        scope.get_by_label(label, exact=True).fill(text)


def expect_typed(scope, typed):
    for label, text in typed.items():
        expect(scope.get_by_label(label, exact=True)).to_have_value(text)


def test_a_plan_outlasts_having_no_framework_and_can_be_brought_back(page, dashboard, home):
    configure(home, frameworks={"one": fake()})
    store_run(home, make_run([make_cell()], "old"))
    open_form(page, dashboard)
    page.get_by_role("checkbox", name="Custom prompt").check()
    open_folds(page)
    type_into(page, PLAN)
    press(page, "Edit the prompt")
    page.get_by_label("Prompt", exact=True).fill("Say hi.")
    press(page, "Restore the original")
    press(page, "Bring back my version")
    press(page, "Close")
    press(page, "Add a variant")
    page.get_by_label("Variant name").fill("second")
    framework = page.get_by_role("checkbox", name="one", exact=True)
    framework.uncheck()

    go_to(page, "History")
    go_to(page, "New run")
    expect_typed(page, PLAN)
    page.reload()
    expect_typed(page, PLAN)
    expect(framework).not_to_be_checked()
    framework.check()
    expect_typed(page, {"Variant name": "second"})

    press(page, "Reset")
    press(page.get_by_role("dialog"), "Cancel")
    expect_typed(page, PLAN)
    press(page, "Reset")
    press(page.get_by_role("dialog"), "Reset")
    expect_typed(page, {"Label": ""})
    press(page, "Bring back the plan that this replaced")
    expect_typed(page, PLAN)

    for _ in range(2):  # a plan that nobody has edited does not push out one that somebody has
        visit(page, dashboard, "/runs/old")
        press(page, "Use this plan")
        expect_typed(page, {"Label": ""})
    press(page, "Bring back the plan that this replaced")
    expect_typed(page, PLAN)
    press(page, "Edited: change the prompt")
    expect_typed(page, {"Prompt": "Say hi."})


def test_typing_goes_on_through_a_late_answer_a_runs_end_and_a_reload(page, dashboard):
    may_answer, held = threading.Event(), []

    def waits(request):
        may_answer.wait(60)
        return says("Done.")

    with ScriptedServer(waits, models=("a", "b")) as server:
        open_form(page, dashboard)
        open_folds(page)
        press(page, "Add an endpoint")
        page.get_by_label("URL").fill(server.url)
        page.route("**/endpoints/models", lambda route: held.append(route))
        press(page, "List its models")
        depths = page.get_by_label("Speed task: depths")
        depths.fill("512, ")
        held[0].continue_()
        expect(page.get_by_role("checkbox", name="b", exact=True)).to_be_visible()
        page.keyboard.type("64")
        expect(depths).to_have_value("512, 64")

        dashboard.post("/api/runs", {"endpoints": [{"url": server.url, "models": ["a"]}]})
        summary = page.get_by_role("region", name="This run")
        expect(summary).to_contain_text("A run is under way")
        page.get_by_label("URL").fill(f"{server.url}/ha")
        may_answer.set()
        expect(summary).to_contain_text("Finish typing")
        page.keyboard.type("lf")
        page.reload()
        expect_typed(page, {"URL": f"{server.url}/half"})
        expect(summary).to_contain_text("Finish typing")  # and so it has not been called


def test_every_other_form_outlasts_another_view_and_a_reload(page, dashboard, home):
    views.install_servers(home)
    views.store_runs(home)
    forms = {
        "/tune": {"Task": "replay:monday", "Budget (minutes)": "7"},
        "/record": {"Name": "monday", "Port for your client": "9123"},
        "/system/models": {"Judge the fit at this context": "2048"},
        "/system/tools": {"Seed": "5"},
        "/runs/a/artifacts": {"Filter the artifacts": "mtplx"},
        "/runs": {"Search the runs": "mixed"},
    }
    visit(page, dashboard, "/runs")
    for place, typed in forms.items():
        page.goto(f"{dashboard.url}#{place}")
        type_into(page, typed)
    page.reload()
    expect(page.get_by_role("heading", level=2)).to_have_text(["mixed"])
    for place, typed in forms.items():
        page.goto(f"{dashboard.url}#{place}")
        expect_typed(page, typed)


def test_a_label_keeps_the_search_the_ticks_and_the_focus(page, dashboard, home):
    for run_id, task in (("a", "hello"), ("b", "tetris"), ("c", "tetris")):
        store_run(home, make_run([make_cell(task=task)], run_id, label="  " * (run_id == "c")))
    visit(page, dashboard, "/runs")
    expect(page.get_by_role("link", name="c", exact=True)).to_be_visible()
    page.get_by_label("Search the runs").fill("tetris")
    page.get_by_label("Select c").check()
    box = page.get_by_role("textbox", name="Label")

    press(page, "Label b")
    box.fill("Better")
    (home.runs / "b.json").rename(home.root / "b.json")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_be_visible()
    (home.root / "b.json").rename(home.runs / "b.json")
    page.keyboard.press("Escape")
    press(page, "Label b")
    expect(box).to_have_value("Better")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=2)).to_have_text(["c", "Better"])
    expect(page.get_by_role("button", name="Label Better")).to_be_focused()
    expect(page.get_by_label("Select c")).to_be_checked()

    page.keyboard.press("Enter")
    box.fill("   ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="b", exact=True)).to_be_visible()


def test_a_refused_share_keeps_its_description_and_forgets_the_name(page, dashboard, home):
    store_run(home, make_run([make_cell()], "a"))
    visit(page, dashboard, "/runs/a")
    press(page, "Share")
    typed = {"Your GitHub user name": "not a name!", "Description": "On battery."}
    type_into(page, typed)
    press(page, "Show the files")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("GitHub")
    expect_typed(page, typed)
    page.reload()
    press(page, "Share")
    expect_typed(page, {**typed, "Your GitHub user name": ""})
