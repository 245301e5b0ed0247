"""Real agent processes, through the meter, to the verdict, `explain`, the repro and a shared folder."""

import json
import os
import re
import shutil
import subprocess
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import press, visit
from tests.support.scripted import ScriptedServer, calls_tools, says
from tests.support.sessions import HOSTILE, MARKER, TOOL, caching


def cell_of(run, harness):
    return next(cell for cell in run["cells"] if cell["harness"] == harness)


def send(script, *arguments, tmp_path):
    """With nothing but curl on the PATH."""
    (tmp_path / "bin").mkdir(exist_ok=True)
    if not (tmp_path / "bin/curl").exists():
        (tmp_path / "bin/curl").symlink_to(shutil.which("curl") or pytest.skip("curl is not installed"))
    command = ["/bin/sh", script, *arguments]
    env = {"PATH": str(tmp_path / "bin")}
    return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)


def test_a_time_stamp_is_laid_to_the_agent_in_the_verdict_and_the_reports(run_agents, cli):
    done, run = run_agents(caching(0.0005), steady="", stamping="stamps")
    assert cell_of(run, "steady")["findings"] == []
    cell = cell_of(run, "stamping")
    (finding,) = cell["findings"]
    assert (finding["kind"], finding["cause"]) == ("prefix-changed", "agent")
    assert finding["text"].startswith(
        "Turns 2 to 4: the agent changed its system prompt at character 27 (a time stamp)."
    )
    assert finding["reread_tokens"] == pytest.approx(
        sum(c["prompt_tokens"] for c in cell["calls"][:3]), rel=0.05
    )
    assert (finding["excerpt"]["removed"], finding["excerpt"]["added"]) == ("12:00:00", "12:00:01")

    cost = re.search(
        r"stamping lost (\S+ s) to a change .*caused by the agent", run["verdicts"][0]["reason"]
    )[1]
    assert (
        cost in done.stdout.partition("Findings: note")[2].splitlines()[2] and finding["text"] in done.stderr
    )
    for file_format, shown in (("md", "a time stamp"), ("html", "a time stamp"), ("csv", "prefix-changed")):
        assert shown in cli("report", run["id"], "--format", file_format).stdout
    told = cli("explain", run["id"]).stdout
    assert finding["text"] in told and "It is 12:00:01" in told and "Findings in 1 of 2 cells." in told
    assert "No findings in 1 cell." in cli("explain", run["id"], cell_of(run, "steady")["id"]).stdout


def test_a_server_without_a_cache_is_blamed_in_a_replay_and_in_a_run_from_before_findings(
    run_agents, cli, home
):
    _, run = run_agents(caching(keeps=False), steady="")
    (cell,) = run["cells"]
    assert [(f["kind"], f["cause"]) for f in cell["findings"]] == [("cache-missed", "server")]
    assert "the prompt only grew, and the server read all of it again" in cell["findings"][0]["text"]
    for keeps in (False, True):
        with ScriptedServer(caching(keeps=keeps)) as server:
            replay = cli.json("run", "--endpoint", server.url, "--task", f"replay:{run['id']}/c001")
        assert [f["kind"] for f in replay["cells"][0]["findings"]] == ["cache-missed"] * (not keeps)

    stored = cell.pop("findings")
    (home.runs / f"{run['id']}.json").write_text(json.dumps(run))
    assert cli.json("explain", run["id"], "c001")["cells"] == [{"id": "c001", "findings": stored}]
    (home.cell_dir(run["id"], "c001") / "trace.jsonl").unlink()
    assert "no trace to look in: c001" in cli("explain", run["id"]).stdout


def test_the_repro_sends_hostile_text_unchanged_and_runs_none_of_it(run_agents, cli, tmp_path):
    _, run = run_agents(caching(), stamping="stamps hostile")
    folder = tmp_path / "a repro's $folder"
    written = cli("explain", run["id"], "--repro", folder)
    assert "hold the prompt's text" in written.stdout and "\x1b" not in written.stdout
    assert sorted(os.listdir(folder)) == ["README.txt", "repro.sh", "request-1.json", "request-2.json"]  # noqa: PTH208
    assert "hold the prompt's text" in (folder / "README.txt").read_text()
    with ScriptedServer(caching()) as server:
        done = send(folder / "repro.sh", server.url, "other", tmp_path=tmp_path)
    assert done.returncode == 0 and done.stdout.count("== HTTP 200") == 2
    assert server.requests == [
        {**json.loads((folder / f"request-{n}.json").read_text()), "model": "other"} for n in (1, 2)
    ]
    assert HOSTILE in server.requests[1]["messages"][0]["content"] and not list(tmp_path.rglob("pwned"))
    assert server.requests[0]["temperature"] == run["plan"]["settings"]["temperature"]
    assert int(re.findall(r'"cached_tokens": (\d+)', done.stdout)[1]) < 30
    assert "Name the server" in send(folder / "repro.sh", tmp_path=tmp_path).stderr


@pytest.mark.parametrize(("spoken", "expected"), [(("messages",), "messages"), ((), "chat")])
def test_the_repro_speaks_what_the_server_was_spoken_to_in(spoken, expected, run_agents, cli, tmp_path):
    _, run = run_agents(caching(), spoken, stamping="stamps messages")
    assert cli.json("explain", run["id"], "--repro", tmp_path / "repro")["repro"]["kind"] == "prefix-changed"
    with ScriptedServer(caching(), protocols=spoken) as server:
        send(tmp_path / "repro/repro.sh", server.url, tmp_path=tmp_path)
    assert [(name, "system" in body) for name, body in server.originals] == [(expected, bool(spoken))] * 2
    assert "12:00:01" in server.requests[1]["messages"][0]["content"]


def test_bad_input_to_explain_names_the_fix(run_agents, cli, home, tmp_path):
    _, run = run_agents(caching(), steady="", stamping="stamps")
    steady, stamping = (cell_of(run, name)["id"] for name in ("steady", "stamping"))
    (tmp_path / "mine").write_text("mine")
    for arguments, message in (
        (["c009"], 'has no cell "c009"'),
        ([steady, "--repro", tmp_path / "new"], "no finding to write a repro for"),
        ([stamping, "--repro", tmp_path / "new", "--finding", 0], "Choose from 1 to 1"),
        (["--finding", 1], "Add CELL and --repro"),
        (["--repro", tmp_path], "not an empty folder"),
        (["--repro", home.root / "community-results/x"], "is for sharing"),
    ):
        assert message in cli.json("explain", run["id"], *arguments, status=2)["error"]
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_no_text_of_the_session_reaches_a_report_or_a_shared_folder(run_agents, cli, home):
    def wrongly(_, **counts):
        return calls_tools((TOOL["name"], {MARKER: f"/work/{MARKER}.py"}), **counts)

    _, run = run_agents(caching(reply=wrongly), stamping="stamps tools")
    findings = run["cells"][0]["findings"]
    assert {f["kind"] for f in findings} == {"prefix-changed", "tool-arguments-invalid"}
    assert all(MARKER in json.dumps(finding["excerpt"]) for finding in findings)
    folder = home.root / cli.json("share", run["id"], "--user", "agent")["folder"]
    reports = [cli("report", run["id"], "--format", name).stdout for name in ("html", "md", "csv", "json")]
    assert not any(MARKER in text for text in (*reports, *(path.read_text() for path in folder.iterdir())))
    path = folder / f"{run['id']}.json"
    shared = json.loads(path.read_text())
    assert shared["cells"][0]["findings"] == [{**finding, "excerpt": None} for finding in findings]
    assert cli("validate", folder).returncode == 0

    shared["cells"][0]["findings"][0] |= {"cost_s": 999, "excerpt": {"added": MARKER}}
    path.write_text(json.dumps(shared))
    refused = cli("validate", folder).stdout
    assert "a finding quotes the session" in refused and "costs more than its calls took" in refused


def test_the_page_shows_findings_on_the_timeline_and_saves_a_repro(run_agents, page, dashboard):
    def as_text(_, **counts):
        return says(f'<tool_call>{{"name": "{TOOL["name"]}"}}</tool_call><b id=planted>', **counts)

    _, run = run_agents(caching(reply=as_text), stamping="stamps hostile tools")
    visit(page, dashboard, f"/runs/{run['id']}/details")
    expect(page.get_by_role("table", name="Findings: note")).to_contain_text("came back as text")
    visit(page, dashboard, f"/runs/{run['id']}/cells/c001")
    changed = page.get_by_role("group", name="Finding").filter(has_text="prefix-changed")
    expect(changed.locator("del")).to_have_text("12:00:00")
    expect(changed.locator("ins")).to_have_text("12:00:01")
    expect(page.locator(".track s")).to_have_count(3 + 4)
    expect(page.locator("#planted")).to_have_count(0)
    with page.expect_download() as saved:
        press(changed, "Save a repro")
    with zipfile.ZipFile(saved.value.path()) as archive:
        assert "12:00:01" in archive.read("repro/request-2.json").decode()
    assert dashboard.ask("GET", f"/api/runs/{run['id']}/cells/c001/findings/3/repro").status == 404
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
