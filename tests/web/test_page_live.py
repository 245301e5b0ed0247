"""The page is never behind what benchtest is doing. test_page_running.py has the grid."""

import re
import socket
import threading

from playwright.sync_api import expect

from benchtest.store import run_files
from tests.support.dashboard import HELLO, configure, fake, go_to, open_form, press, visit
from tests.support.runs import make_cell, make_run, store_run
from tests.support.scripted import HANG, ScriptedServer, says

GOOD = says(f"```html\n{HELLO}\n```")


def test_a_run_opens_with_its_own_lines_and_catches_up_after_a_lost_answer(page, dashboard):
    may_answer = threading.Event()

    def waits(request):
        may_answer.wait(60)
        return GOOD

    with ScriptedServer(GOOD, waits, [HANG]) as server:
        earlier = dashboard.finished(dashboard.post("/api/runs", {"endpoints": [server.url]})["id"])
        visit(page, dashboard, "/live")
        expect(page.get_by_role("log")).to_contain_text(earlier["id"])
        run_id = dashboard.post("/api/runs", {"endpoints": [server.url], "settings": {"repeats": 2}})["id"]
        for _ in range(2):
            expect(page.get_by_role("log")).to_contain_text(run_id)
            expect(page.get_by_role("log")).not_to_contain_text(earlier["id"])
            expect(page.locator(".tail")).not_to_contain_text("Hello")
            page.reload()

        page.get_by_role("link", name="Results so far").click()
        expect(page.get_by_text("still under way")).to_be_visible()
        page.route("**/api/live?after=*", lambda route: route.abort(), times=1)
        with page.expect_response("**/api/live"):
            may_answer.set()
        expect(page.get_by_text("1 more cell finished since these results")).to_be_visible()
        go_to(page, "Live")
        expect(page.locator(".tile")).to_have_text([re.compile(r"\d s"), "now"])

        go_to(page, "History")
        status = page.get_by_role("listitem").filter(has_text=run_id).locator(".tag")
        expect(status).to_have_text("running")
        dashboard.post("/api/stop")
        expect(status).to_have_text("stopped")


def test_a_starting_server_shows_its_log_its_time_and_its_limit(page, dashboard, home):
    configure(home, frameworks={"slow": fake("--load-s", 600)})
    visit(page, dashboard, "/system/server")
    press(page, "Start the server")
    expect(page.get_by_text(re.compile(r"[1-9] s of at most \d"))).to_be_visible()
    expect(page.get_by_role("group", name="Server log")).to_contain_text("loading")

    dashboard.post("/api/runs", {"frameworks": ["slow"]})
    go_to(page, "Live")
    expect(page.locator(".stats")).to_contain_text(re.compile(r"Server starting[1-9]\d* s of \d"))
    expect(page.locator("section", has_text="The server's log").locator(".tail")).to_contain_text("loading")


def test_stop_ends_the_check_of_a_plan(page, dashboard, home):
    configure(home, frameworks={"one": fake()})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        visit(page, dashboard, "/record")
        page.get_by_label("Name").fill("monday")
        page.get_by_label("Server").select_option(label="A running server")
        page.get_by_label("URL").fill(f"http://127.0.0.1:{silent.getsockname()[1]}/v1")
        press(page, "Start recording")
        expect(page.get_by_text("Checking the plan")).to_be_visible()
        press(page, "Stop")
        expect(page.get_by_role("alert")).to_contain_text(re.compile("stopped", re.IGNORECASE))
        expect(page.get_by_role("button", name="Stop")).to_have_count(0)
    assert dashboard.get("/api/runs") == []


def test_stop_ends_a_self_check(page, dashboard):
    visit(page, dashboard, "/system/tools")
    press(page, "Run the self-check")
    press(page, "Stop")
    expect(page.get_by_text("Stopped before it finished")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_run_that_another_process_drives_is_not_denied(page, dashboard, home):
    store_run(home, make_run([make_cell()], "theirs", status="running"))
    with run_files.exclusive(home, "theirs"):
        visit(page, dashboard, "/live")
        page.get_by_role("link", name="Results so far").click()
        expect(page.get_by_text("Another benchtest process drives it")).to_be_visible()


def test_new_run_shows_what_a_failed_starter_did_install(page, dashboard, home):
    """Its engine is in place, so that nothing is downloaded, and the model's download fails."""
    programs = home.starter / "venv/bin"
    open_form(page, dashboard)
    expect(page.get_by_text("No framework is installed yet")).to_be_visible()
    programs.mkdir(parents=True)
    (programs.parent / "installed-at").write_bytes(bytes(programs.parent))
    for name in ("python", "mlx_lm.server"):
        (programs / name).write_text("#!/bin/sh\necho 'no route to the hub'; exit 1\n")
        (programs / name).chmod(0o755)
    press(page, "Install the starter")
    expect(page.get_by_text("No framework is installed yet")).to_have_count(0)
    expect(page.get_by_role("alert")).to_contain_text("no route to the hub")
    expect(page.get_by_role("button", name="Install the starter")).to_be_enabled()
