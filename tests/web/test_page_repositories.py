from playwright.sync_api import expect

from tests.support.dashboard import open_form, visit
from tests.support.repositories import BUGFIX_DIFF, calc_repository, cut, put, state_of
from tests.support.scripted import ScriptedServer, says

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_task_is_chosen_and_its_diff_is_shown_as_text(page, dashboard, cli, home, tmp_path):
    cut(cli, calc_repository(tmp_path / "repo"))
    put(home.tasks, {"polyglot/python/exercises/practice/one/.meta/config.json": "{}"})
    open_form(page, dashboard)
    for name in ("Bug fix", "own-1", "Polyglot: python"):
        page.get_by_role("checkbox", name=name).check()
    answer = (
        f"calc.py\n<<<<<<< SEARCH\n    return 2 * n\n=======\n    return n  # {MARKUP}\n"
        "halve = lambda n: n / 2\n>>>>>>> REPLACE\nDELETE tests/test_calc.py"
    )
    with ScriptedServer(says(answer)) as server:
        plan = {"endpoints": [server.url], "tasks": ["own-1"]}
        run = dashboard.finished(dashboard.post("/api/runs", plan)["id"])
    visit(page, dashboard, f"/runs/{run['id']}/cells/c001")
    diff = page.get_by_role("group", name="Diff")
    expect(diff.locator(".added").first).to_contain_text(MARKUP)
    expect(diff.locator(".removed").first).to_have_text("-    return 2 * n")
    expect(diff.locator("img")).to_have_count(0)
    for words in (
        "Works 1/2",
        "1 of 2 passing tests broken",
        "tests/test_calc.py (deleted)",
        "tests changed",
    ):
        expect(page.locator("main")).to_contain_text(words)
    page.set_viewport_size({"width": 375, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_no_route_chooses_or_writes_a_command(dashboard, cli, home, tmp_path):
    cut(cli, calc_repository(tmp_path / "repo"))
    outside = put(
        tmp_path / "task", {"repository.json": '{"test": "true"}', "prompt.md": "Go.", "files/a": ""}
    )
    before = state_of(home.tasks)
    with ScriptedServer(says("No.")) as server:
        plan = {"endpoints": [server.url], "tasks": ["own-1"]}
        refused = [
            ("/api/runs", {**plan, "tasks": [str(outside)]}),
            ("/api/runs", {**plan, "tasks": ["own-1/../../../task"]}),
            ("/api/runs", {**plan, "tasks": [{"test": "true"}]}),
            ("/api/runs", {**plan, "settings": {"test": "true"}}),
            ("/api/check", {"task": str(outside), "content": ""}),
        ]
        assert [dashboard.ask("POST", *request).status for request in refused] == [400] * len(refused)
        dashboard.post("/api/check", {"task": "bugfix", "content": BUGFIX_DIFF.read_text()})
        assert "not a build task" in dashboard.job_done()["error"]
        dashboard.finished(dashboard.post("/api/runs", {**plan, "prompts": {"own-1": "Edited."}})["id"])
    assert "Edited." in str(server.requests) and state_of(home.tasks) == before
