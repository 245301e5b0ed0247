"""Every failure names its cause and the next step, and goes when it is mended."""

import contextlib
import re
import shutil
from dataclasses import replace

from playwright.sync_api import expect

from benchtest.orchestrator.bench import Bench
from benchtest.orchestrator.planning import prepare
from benchtest.orchestrator.planning.parse import parse_plan
from benchtest.store import run_files
from tests.support.dashboard import (
    HELLO,
    Dashboard,
    configure,
    fake,
    open_details,
    open_folds,
    open_form,
    press,
    visit,
)
from tests.support.runs import make_calls, make_cell, make_run, replay_cell, store_run
from tests.support.scripted import HANG, ScriptedServer, says


def test_a_server_that_fails_to_start_is_explained_in_the_table_and_in_its_cell(page, dashboard, home):
    cause = "error: " + "the model's architecture is not one that this build knows " * 3 + "(qwen9)"
    configure(home, frameworks={"broken": fake("--fail", cause), "sound": fake()})
    plan = {"frameworks": ["broken", "sound"], "settings": {"repeats": 2}}
    run = dashboard.finished(dashboard.post("/api/runs", plan)["id"])
    visit(page, dashboard, f"/runs/{run['id']}")
    expect(page.get_by_role("region", name="Why")).to_contain_text("No result from broken in 2/2 cells")
    open_details(page)
    row = page.get_by_role("table", name="Results: hello").get_by_role("row").filter(has_text="broken")
    expect(row).to_contain_text(re.compile(r"0/2\s*\(\w"))
    note = row.get_by_text("(qwen9)").last
    assert note.evaluate("(node) => node.scrollHeight <= node.clientHeight")

    visit(page, dashboard, f"/runs/{run['id']}/cells/c001")
    expect(page.get_by_role("alert")).to_contain_text(f"logs/{run['id']}/")
    expect(page.locator("dt:text-is('Command') + dd")).to_contain_text("--fail")


def test_a_silent_server_is_told_with_its_cause_and_the_next_step(page, dashboard, home, monkeypatch):
    monkeypatch.setattr(prepare, "MIN_CELL_TIMEOUT_S", 1)  # so the run is made in this process
    with ScriptedServer([HANG]) as server, contextlib.closing(Bench(home)) as bench:
        bench.start(parse_plan({"endpoints": [server.url], "settings": {"repeats": 1, "cell_timeout_s": 2}}))
        bench.wait()
    told = re.compile("the server took the request, and sent no token in .* raise the time limit")
    visit(page, dashboard, f"/runs/{bench.run.id}")
    expect(page.get_by_role("region", name="Why")).to_contain_text(told)
    visit(page, dashboard, f"/runs/{bench.run.id}/cells/c001")
    expect(page.get_by_role("alert")).to_contain_text(told)


def test_a_verdict_blames_failed_calls_only_where_one_failed(page, dashboard, home):
    (call,) = make_calls()
    untimed = replace(call, index=1, start_s=call.duration_s, duration_s=200, ttft_s=None, decode_s=None)
    untimed = replace(untimed, prefill_tokens=None, decode_tokens=None, output_tokens=0)
    for run_id, error in (("sound", None), ("failed", "HTTP 500")):
        slow = make_cell(2, "slow", calls=(call, replace(untimed, error=error)))
        store_run(home, make_run([make_cell(1, "quick"), slow], run_id))
    visit(page, dashboard, "/runs/failed")
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("calls that failed")
    visit(page, dashboard, "/runs/sound")
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("inside calls")
    expect(page.locator("main")).not_to_contain_text(re.compile("failed|held back"))


def test_a_cell_offers_its_agents_log_and_its_own_part_of_the_servers(page, dashboard, home):
    agent = {"cmd": ["/bin/sh", "-c", "seq 500; echo 'no such provider'; exit 3"]}
    configure(home, frameworks={"one": fake()}, harnesses={"mine": agent})
    plan = {"frameworks": ["one"], "harnesses": ["raw", "mine"], "settings": {"allow_unconfined": True}}
    run = dashboard.finished(dashboard.post("/api/runs", plan)["id"])
    visit(page, dashboard, f"/runs/{run['id']}/cells/c002")
    open_folds(page)
    log = page.get_by_role("group", name="mine's own log")
    expect(log).to_contain_text("no such provider")
    expect(log).not_to_have_js_property("scrollTop", 0)
    expect(page.get_by_role("group", name="Server log")).not_to_contain_text("loading")


def test_a_key_that_is_no_longer_held_is_asked_for(page, cli, home):
    configure(home)
    summary = page.get_by_role("region", name="This run")
    with ScriptedServer([HANG], says(f"```html\n{HELLO}\n```"), key="secret") as server:
        with Dashboard(cli) as first:
            open_form(page, first)
            open_folds(page)
            press(page, "Add an endpoint")
            for label, text in (("URL", server.url), ("Key", "secret"), ("Repeats", "1")):
                page.get_by_label(label, exact=True).fill(text)
            expect(summary).to_contain_text("1 cell")
        with Dashboard(cli, first.port):
            expect(summary.get_by_role("alert")).to_contain_text("no longer held")
            expect(summary.get_by_role("button", name="Run Benchmark")).to_be_disabled()
            press(page, "Give the key")
            page.get_by_role("dialog").get_by_label("Key").fill("secret")
            page.keyboard.press("Enter")
            expect(page.get_by_placeholder("held")).to_be_visible()
            press(page, "Run Benchmark")
            expect(page.locator("h1 + p")).to_contain_text("Running")
            press(page, "Stop")
            expect(page.get_by_role("button", name="Resume")).to_be_visible()
        with Dashboard(cli, first.port) as third:
            page.reload()
            press(page, "Resume")
            page.get_by_role("dialog").get_by_label("Key").fill("secret")
            page.keyboard.press("Enter")
            expect(page.get_by_role("dialog")).to_be_hidden()
            expect(page.locator("h1 + p")).not_to_contain_text("stopped")
            assert third.get("/api/live")["run"]
    assert "secret" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_a_files_score_names_it_and_stands_under_no_other(page, dashboard, home):
    visit(page, dashboard, "/system/tools")
    press(page, "Score it")
    expect(page.get_by_role("alert")).to_contain_text("Choose a file")
    scores = page.get_by_role("heading", name=re.compile("^QA"))

    def choose(name):
        page.get_by_label("File").set_input_files(
            {"name": name, "mimeType": "text/html", "buffer": HELLO.encode()}
        )

    choose("first.html")
    page.get_by_label("Task").select_option("tetris")
    press(page, "Score it")
    expect(scores).to_be_visible()
    expect(page.get_by_role("heading", name="first.html, as tetris")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    unscored = page.locator(".marks li > span.soft:not([role])", has_not_text="/")
    assert set(unscored.all_inner_texts()) == {""}

    choose("second.html")
    expect(scores).to_have_count(0)
    press(page, "Score it")
    expect(scores).to_be_visible()
    with run_files.exclusive(home, "a run"):
        press(page, "Score it")
        expect(page.get_by_role("alert")).to_contain_text("Let it finish")
    expect(scores).to_have_count(0)
    visit(page, dashboard, "/system/tools")
    expect(scores).to_have_count(0)


def test_results_name_what_they_are_of(page, dashboard, home):
    def run_at(tgs, run_id, label):
        cells = [make_cell(n, calls=make_calls(tgs=tgs + n / 10), repeat=n) for n in range(1, 6)]
        return make_run(cells, run_id, label=label)

    store_run(home, run_at(100, "earlier", "Monday"))
    store_run(home, run_at(50, "later", "Friday"))
    visit(page, dashboard, "/compare/earlier/later")
    expect(page.locator("h1 + p")).to_have_text('From "Monday" to "Friday"')
    expect(page.locator(".sentence")).to_contain_text("It got worse from")
    expect(page.locator("main")).not_to_contain_text("--")

    store_run(home, make_run([replay_cell(1, "omlx")], "replay"))
    for place in ("/runs/replay", "/runs/replay/cells/c001"):
        visit(page, dashboard, place)
        expect(page.get_by_text("what raw sent to omlx for tetris")).to_be_visible()
    page.get_by_role("link", name="Open the original").click()
    expect(page).to_have_url(re.compile("/runs/earlier/cells/c001$"))

    built = [("a/small", 1), ("a/large", 1), ("a/large", 2)]
    cells = [make_cell(n, model=model, repeat=repeat) for n, (model, repeat) in enumerate(built, 1)]
    store_run(home, make_run([replace(c, artifact=f"outputs/r/{c.id}/index.html") for c in cells], "r"))
    visit(page, dashboard, "/runs/r/artifacts/c001/c003")
    names = ["omlx · small · raw · tetris", "omlx · large · raw · tetris · repeat 2"]
    expect(page.get_by_role("heading", level=2)).to_have_text(names)


def test_copies_are_deleted_and_a_run_that_cannot_be_is_named(page, dashboard, home):
    for run_id in ("a", "busy"):
        store_run(home, make_run([make_cell()], run_id))
    for name in ("a copy", "benchtest-a (1)"):
        shutil.copy(home.runs / "a.json", home.runs / f"{name}.json")
    visit(page, dashboard, "/runs")
    expect(page.get_by_text("damaged")).to_have_count(0)
    for name in ("a copy", "busy", "benchtest-a (1)"):
        page.get_by_label(f"Select {name}", exact=True).check()
    press(page, "Delete")
    with run_files.exclusive(home, "busy"):
        press(page.get_by_role("dialog"), "Delete")
        expect(page.get_by_role("dialog")).to_contain_text("2 of 3 runs deleted")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("busy")
    assert sorted(path.stem for path in home.runs.glob("*.json")) == ["a", "busy"]


def test_a_share_says_what_goes_out_and_a_deleted_run_is_withdrawn(page, dashboard, home):
    private = (str(home.root.parent / "user"), "me@example.org", "192.168.1.20", "fd00::1234")
    for run_id in "abc":
        failed = make_cell(
            2, "far", status="error", failure="server", error=f"no route to [{private[-1]}]:80"
        )
        store_run(home, make_run([make_cell(), failed], run_id, label=f"Run-{run_id}"))
    dialog = page.get_by_role("dialog")

    def preview(run_id, description=""):
        visit(page, dashboard, f"/runs/{run_id}")
        press(page, "Share")
        page.get_by_label("Your GitHub user name").fill("example")
        page.get_by_label("Description").press_sequentially(description)
        press(page, "Show the files")

    def write():
        press(page, "Write the folder")
        expect(dialog).to_contain_text("Ready for a pull request")

    preview("a", f"Old words {' '.join(private)}")
    expect(dialog).to_contain_text("Old words")
    assert [text for text in private if text in dialog.inner_text()] == []
    write()
    [shared] = home.root.glob("community-results/*/a.json")
    assert "no route to" in shared.read_text() and private[-1] not in shared.read_text()
    preview("b")
    expect(dialog).to_contain_text("2 runs go out")
    page.get_by_label("Leave out the runs that were shared before").check()
    expect(dialog).to_contain_text("1 run goes out")
    expect(dialog).not_to_contain_text("Old words")
    write()

    visit(page, dashboard, "/runs")
    page.get_by_label("Select Run-b").check()
    press(page, "Delete")
    press(dialog, "Delete")
    expect(page.get_by_label("Select Run-b")).to_have_count(0)
    visit(page, dashboard, "/datasets")
    expect(page.locator("main")).not_to_contain_text(re.compile("Run-[ab]"))

    preview("a")
    write()
    shared.unlink()
    preview("c")
    expect(dialog).to_contain_text("1 run goes out")
    write()

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(page, dashboard, "/system")
    press(page, "Copy for a bug report")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    report = page.evaluate("navigator.clipboard.readText()")
    assert "frameworks" in report and private[0] not in report
