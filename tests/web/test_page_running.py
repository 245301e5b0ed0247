"""Setting up and following runs, in a real browser."""

import json
import re
import sys
import threading

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import HELLO, Dashboard, configure, fake, open_details, open_form, press
from tests.support.scripted import HANG, ScriptedServer, Whole, chunk, says
from tests.support.system import eventually, free_port
from tests.support.weights import QWEN_27B, QWEN_27B_DRAFT, GiB, write_gguf, write_model

GOOD = says(f"```html\n{HELLO}\n```")
STALLS = [chunk(content="half of a <b>reply</b>"), HANG]


def stored_runs(home):
    return [json.loads(path.read_text()) for path in sorted(home.runs.glob("*.json"))]


def add_endpoint(page, dashboard, server):
    open_form(page, dashboard)
    page.locator("summary", has_text="Endpoints").click()
    press(page, "Add an endpoint")
    page.get_by_label("URL").fill(server.url)
    page.keyboard.press("Tab")


def set_repeats(page, repeats):
    page.locator("summary", has_text="Settings").click()
    page.get_by_label("Repeats").fill(str(repeats))


def expect_results(page, status):
    expect(page.locator("h1 + p .tag")).to_have_text(status)


def test_a_first_run_ends_at_a_playable_artifact(page, dashboard, home):
    configure(home, browser=None, frameworks={"quick": fake(), "slow": fake("--gap-s", 0.04)})
    open_form(page, dashboard)
    expect(page.get_by_role("region", name="This run")).to_contain_text("2 cells a round")
    set_repeats(page, 1)
    press(page, "Run Benchmark")
    expect_results(page, "done")

    [run] = stored_runs(home)
    expect(page.get_by_role("region", name="Verdict")).to_contain_text(run["verdicts"][0]["reason"])
    cell = next(cell for cell in reversed(run["cells"]) if cell["framework"] == "slow")
    open_details(page)
    row = page.get_by_role("row").filter(has=page.get_by_role("link", name=cell["id"], exact=True))
    expect(row).to_contain_text(f"{cell['tgs']:.1f}")
    assert cell["works"]["passed"] == cell["works"]["total"]
    expect(row).to_contain_text("100%")

    row.get_by_role("link", name="artifact").click()
    press(page.frame_locator("iframe"), "Press")
    expect(page.frame_locator("iframe").locator("h1")).to_have_text("Clicked")

    page.get_by_role("link", name=f"Cell {cell['id']}").click()
    page.get_by_text("Server log").click()
    expect(page.get_by_role("group", name="Server log")).to_contain_text("loading")
    press(page, "Transcript")
    expect(page.get_by_role("dialog").get_by_role("group", name="Reply")).to_contain_text(HELLO)
    press(page, "Close")

    press(page, "Replay on each framework")
    expect(page.get_by_role("checkbox", name=f"replay:{run['id']}/{cell['id']}")).to_be_checked()
    press(page, "Run Benchmark")
    open_details(page)
    expect(page.get_by_role("table", name="Replay", exact=True).locator("tbody tr").first).to_be_visible()


def test_a_reload_keeps_the_live_view_and_stop_keeps_what_was_done(page, dashboard, home):
    with ScriptedServer(GOOD, STALLS, Whole(500, {"error": "out of memory"}), GOOD) as server:
        add_endpoint(page, dashboard, server)
        set_repeats(page, 3)
        press(page, "Run Benchmark")
        for _ in range(2):
            expect(page.locator(".tail")).to_have_text("half of a <b>reply</b>")
            expect(page.get_by_role("log")).to_contain_text("Done in")
            expect(page.locator(".tile")).to_have_text([re.compile(r"\d s"), "now", "waiting"])
            page.goto(dashboard.url)
        press(page, "Stop")
        expect_results(page, "stopped")
        assert [cell["status"] for cell in stored_runs(home)[0]["cells"]] == ["done", "stopped"]

        press(page, "Resume")
        press(page, "Run 1 failed cell again")
        expect(page.locator("h1 + p")).to_contain_text("4 cells")
        open_details(page)
        expect(page.get_by_role("link", name="c002-2")).to_be_visible()
    assert [cell["status"] for cell in stored_runs(home)[0]["cells"]] == ["done", "error", "done", "done"]


def test_the_live_grid_keeps_finished_cells_beside_a_skipped_one_and_in_a_rerun(page, dashboard):
    turns = threading.Semaphore(0)

    def in_turn(reply):
        def script(request):
            while not turns.acquire(blocking=False):
                yield 0.05
            yield from reply(request)

        return script

    def next_shows(*tiles):
        turns.release()
        expect(page.locator(".tile")).to_have_text([*tiles, "skipped"])

    fails, timed = in_turn(says("No page.")), re.compile(r"\d s")
    with ScriptedServer(fails, in_turn(GOOD), fails, in_turn(GOOD)) as server:
        plan = {"endpoints": [f"{name}={server.url}" for name in "abcd"]}
        dashboard.post("/api/runs", {**plan, "exclude": [{"framework": "d", "reason": "No"}]})
        page.goto(f"{dashboard.url}#/live")
        expect(page.locator(".tile")).to_have_text(["now", "waiting", "waiting", "skipped"])
        next_shows("error", "now", "waiting")
        next_shows("error", timed, "now")
        turns.release()

        press(page, "Run 2 failed cells again")
        expect(page.locator(".tile")).to_have_text(["now", timed, "error", "skipped"])
        next_shows(timed, timed, "now")
        turns.release()
        expect_results(page, "done")


def test_pause_holds_the_run_between_cells(page, dashboard, home):
    held = []

    def waits(request):
        while not held:
            yield 0.05
        yield from GOOD(request)

    with ScriptedServer(waits) as server:
        add_endpoint(page, dashboard, server)
        set_repeats(page, 2)
        press(page, "Run Benchmark")
        expect(page.locator("h1 + p")).to_contain_text("Running")
        press(page, "Pause")
        expect(page.locator("h1 + p")).to_contain_text("pausing after this cell")
        held.append("released")
        expect(page.locator("h1 + p")).to_have_text("Paused")
        assert len(server.requests) == 1
        press(page, "Continue")
        expect_results(page, "done")


def test_the_page_finds_a_restarted_backend_by_itself(page, cli, home):
    configure(home)
    with ScriptedServer(STALLS) as server, Dashboard(cli) as first:
        first.post("/api/runs", {"endpoints": [server.url]})
        page.goto(first.url)
        expect(page.locator(".tail")).to_contain_text("half")
        first.process.kill()
        expect(page.get_by_text("The connection to benchtest is lost")).to_be_visible()
        with Dashboard(cli, first.port):
            expect_results(page, "interrupted")
            expect(page.get_by_role("button", name="Resume")).to_be_visible()
            expect(page.get_by_text("The connection to benchtest is lost")).to_be_hidden()


def test_an_empty_machine_is_offered_the_starter(page, dashboard):
    open_form(page, dashboard)
    expect(page.get_by_text(dashboard.get("/api/setup")["starter"]["summary"])).to_be_visible()
    expect(page.get_by_role("button", name="Install the starter")).to_be_visible()
    expect(page.get_by_role("button", name="Run Benchmark")).to_be_disabled()


def test_picking_a_model_writes_the_config_and_unusable_ones_say_why(page, cli, home, tmp_path, monkeypatch):
    models, program = tmp_path / "models", tmp_path / "bin" / "mlx_vlm.server"
    write_model(models / "tiny", size=2**21)
    write_model(models / "huge", size=2000 * GiB)
    write_model(models / "Qwen-27B-8bit", QWEN_27B, saved_by="mlx")
    write_model(models / "Qwen-27B-MTP-8bit", QWEN_27B_DRAFT, saved_by="mlx")
    write_gguf(models / "other.gguf")
    program.parent.mkdir()
    program.touch(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    configure(home, model_dirs=[str(models)], frameworks={"mlxvlm": {"model": "tiny", "port": free_port()}})

    def saved():
        entry = json.loads(home.config.read_text())["frameworks"]["mlxvlm"]
        return entry["model"], entry.get("draft_model")

    with Dashboard(cli) as dashboard:
        open_form(page, dashboard)
        picker = page.get_by_label("Model 1 for MLX-VLM")
        expect(picker.locator("option:disabled")).to_have_count(2)
        expect(picker.locator("option", has_text="huge")).to_contain_text("too large")
        expect(picker.locator("option", has_text="other.gguf")).to_contain_text("serves only")
        page.locator("summary", has_text="Settings").click()
        page.get_by_label("Allow models that are too large").check()
        expect(picker.locator("option:disabled")).to_have_count(1)

        picker.select_option("Qwen-27B-8bit")
        eventually(lambda: saved() == ("Qwen-27B-8bit", None))
        page.get_by_label("Speculate with its draft model").check()
        eventually(lambda: saved() == ("Qwen-27B-8bit", "Qwen-27B-MTP-8bit"))
        page.reload()
        expect(picker).to_have_value("Qwen-27B-8bit")
        expect(page.get_by_label("Allow models that are too large")).to_be_checked()


def test_an_endpoint_takes_a_key_several_models_and_a_custom_prompt(page, dashboard, home):
    with ScriptedServer(GOOD, models=("small", "large", "unused")) as server:
        add_endpoint(page, dashboard, server)
        page.get_by_label("Key", exact=True).fill("typed-key")
        press(page, "List its models")
        for name in ("small", "large"):
            page.get_by_role("checkbox", name=name, exact=True).check()
        page.get_by_role("checkbox", name="Hello").uncheck()
        page.get_by_role("checkbox", name="Custom prompt").check()
        page.get_by_label("Your prompt").fill("Draw a café.")
        page.locator("summary", has_text="Settings").click()
        page.get_by_label("Max cell run time (min)").fill("2")
        page.get_by_label("Repeats").fill("1")
        press(page, "Run Benchmark")
        expect_results(page, "done")
    assert {request["model"] for request in server.requests} == {"small", "large"}
    assert "Draw a café." in server.requests[0]["messages"][-1]["content"]
    assert server.headers[0]["Authorization"] == "Bearer typed-key"
    assert stored_runs(home)[0]["plan"]["settings"]["cell_timeout_s"] == 120
    assert "typed-key" not in page.evaluate("JSON.stringify(localStorage)")


def test_an_endpoint_is_tested_as_the_doctor_would(page, dashboard):
    with ScriptedServer(says("one two three four five six seven")) as server:
        checks = dashboard.post("/api/endpoints/check", {"url": server.url})
        add_endpoint(page, dashboard, server)
        press(page, "Test it")
        expect(page.locator(".marks li")).to_contain_text([check["name"] for check in checks])
    assert {check["passed"] for check in checks} == {True, False}  # it streams, and calls no tools


def test_half_an_address_is_never_called(page, dashboard):
    previews = []
    page.on(
        "request", lambda request: request.url.endswith("/preview") and previews.append(request.post_data)
    )
    with ScriptedServer(GOOD) as server:
        page.clock.install()
        add_endpoint(page, dashboard, server)
        expect(page.get_by_role("region", name="This run")).to_contain_text("1 cell")
        page.get_by_label("URL").fill(f"{server.url}/half")
        page.clock.run_for(2000)
        page.get_by_label("URL").fill(f"{server.url}/whole")
        with page.expect_request("**/preview"):
            page.keyboard.press("Tab")
    assert "/whole" in previews[-1] and "/half" not in "".join(previews)


def test_a_plan_file_loads_and_saves_but_cannot_send_a_key(page, dashboard, tmp_path):
    with ScriptedServer(GOOD) as server:
        plan = {
            "endpoints": [{"url": server.url, "name": "e", "models": ["scripted"], "key_env": "HOME"}],
            "harnesses": ["raw", "rawplus"],
            "exclude": [{"harness": "rawplus", "reason": "trop lent, désolé"}],
            "anchor": {"framework": "e", "model": None, "task": "hello"},
            "settings": {"allow_unconfined": True},
        }
        path = tmp_path / "plan.json"
        open_form(page, dashboard)
        path.write_text('{"harneses": []}')
        page.locator(".summary input[type=file]").set_input_files(path)
        expect(page.get_by_role("alert")).to_contain_text('Did you mean "harnesses"?')

        path.write_text(json.dumps(plan, indent=1, ensure_ascii=False), "utf-8-sig", newline="\r\n")
        page.locator(".summary input[type=file]").set_input_files(path)
        expect(page.get_by_role("region", name="This run")).to_contain_text("trop lent, désolé")
        expect(page.get_by_text(f"would send the key in HOME to {server.url}")).to_be_visible()
        with page.expect_download() as download:
            press(page, "Save this plan")
    saved = json.loads(download.value.path().read_text())
    assert (saved["anchor"], saved["exclude"][0]["harness"]) == (plan["anchor"], "rawplus")
    assert (saved["endpoints"][0]["key_env"], saved["settings"]["allow_unconfined"]) == (None, False)


@pytest.mark.skipif(sys.platform == "darwin", reason="sandbox-exec is always there")
def test_an_agent_runs_unconfined_only_with_consent(page, cli, home, tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'no permission' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    configure(home, frameworks={"one": fake()}, harnesses={"gone": {"cmd": ["no-such-agent"]}})
    with Dashboard(cli) as dashboard:
        open_form(page, dashboard)
        expect(page.get_by_role("checkbox", name="gone")).to_be_disabled()
        page.get_by_role("checkbox", name="hart").check()
        summary = page.get_by_role("region", name="This run")
        expect(summary).to_contain_text("full access to your files")
        expect(summary.get_by_role("button", name="Run Benchmark")).to_be_disabled()
        summary.get_by_label("Run without confinement").check()
        expect(summary.get_by_role("button", name="Run Benchmark")).to_be_enabled()
        page.reload()
        expect(summary.get_by_label("Run without confinement")).not_to_be_checked()
