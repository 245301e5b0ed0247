"""hart and `cmd` agents through `benchtest run`. tests/real/test_agents.py does the same for the others."""

import json
import re
import subprocess

import pytest

from tests.support import agent_drills as drills
from tests.support.agents import (
    PAGE,
    SCRIPT,
    configure,
    run_arguments,
    runs,
    sandbox,
    script_cmd,
    tagged_env,
    two_file_build,
)
from tests.support.scripted import HANG, ScriptedServer, calls_tools, says
from tests.support.system import ROOT

BUILDS = f"ask(); write('index.html', {PAGE!r}); write('app.js', {SCRIPT!r})\n"


@pytest.fixture
def mine(home, tmp_path):
    """Makes `code` the harness "mine"."""
    return lambda code: configure(home, mine={"cmd": script_cmd(tmp_path, code)})


def test_hart_builds_a_page_of_two_files(cli, home):
    drills.builds_two_files(cli, home, "hart")


@pytest.mark.parametrize("fault", drills.FAULTS)
def test_hart_with_a_failing_server(fault, cli, home):
    drills.meets_a_fault(cli, home, "hart", fault)


def test_hart_cannot_write_outside_and_stop_ends_its_commands(cli, home):
    drills.writes_outside_and_is_stopped(cli, home, "hart")


def test_harts_commands_can_read_hart_and_not_the_checks(cli, home):
    reads = f"cd '{ROOT}'; for f in hart/hart.py benchtest/home.py; do grep -q . $f && echo read $f; done"
    with ScriptedServer(runs(reads), says("Done.")) as server:
        cli.json(*run_arguments(server, "hart"), status=1)
    assert re.findall(r"read (\S+\.py)", server.requests[1]["messages"][-1]["content"]) == ["hart/hart.py"]


@pytest.mark.parametrize("fault", drills.FAULTS)
def test_an_agent_that_exits_0_after_a_failure_is_judged_by_its_traffic(fault, cli, home, tmp_path):
    cmd = script_cmd(tmp_path, "try: ask()\nexcept OSError: sys.exit(0)")
    drills.meets_a_fault(cli, home, "mine", fault, cmd=cmd)


def test_an_agent_that_exits_1_after_delivering_is_done(cli, mine):
    mine(BUILDS + "sys.exit(1)")
    with ScriptedServer(says("abcdefgh", prompt=300)) as server:
        (cell,) = cli.json(*run_arguments(server, "mine"))["cells"]
    assert (cell["status"], cell["prompt_tokens"], cell["output_tokens"]) == ("done", 300, 2)


def test_an_agent_that_reads_stdin_first_starts_though_ours_is_an_open_pipe(cli, mine):
    mine("assert sys.stdin.read() == ''\n" + BUILDS)
    with (
        ScriptedServer(says("hi")) as server,
        cli.start(*run_arguments(server, "mine"), "--json", stdin=subprocess.PIPE) as process,
    ):
        (cell,) = json.load(process.stdout)["cells"]
    assert cell["status"] == "done"


@pytest.mark.parametrize(
    ("code", "failure", "words"),
    [
        ("sys.exit('unknown flag --x')", "no-request", "exited with status 1: unknown flag --x"),
        ("ask()", "no-artifact", "nothing was written"),
        ("ask(); open('index.html', 'w').truncate(2**25)", "no-artifact", "Not kept: index.html"),
    ],
)
def test_the_row_says_what_the_agent_did_not_do(code, failure, words, cli, mine):
    mine(code)
    with ScriptedServer(says("hi")) as server:
        (cell,) = cli.json(*run_arguments(server, "mine"), status=1)["cells"]
    assert (cell["status"], cell["failure"], cell["artifact"]) == ("error", failure, None)
    assert words in cell["error"]


def test_the_row_says_which_tool_call_failed_first(cli):
    astray = calls_tools(("write", {"path": "/your/folder/index.html", "content": "<p>Hi</p>"}))
    with ScriptedServer(astray, calls_tools(("read", {"path": "index.html"})), says("Sorry.")) as server:
        (cell,) = cli.json(*run_arguments(server, "hart"), status=1)["cells"]
    assert cell["failure"] == "no-artifact"
    assert "2 of 2 tool calls failed; first, write failed: " in cell["error"]
    assert "outside the working folder" in cell["error"]


def test_an_agent_that_keeps_forking_is_an_error_with_its_artifact(cli, home, tmp_path):
    env, running = tagged_env()
    code = BUILDS + "os.system('for n in $(seq 270); do sleep 600 & done; wait')"
    configure(home, mine={"cmd": script_cmd(tmp_path, code), "env": env})
    with ScriptedServer(says("hi")) as server:
        (cell,) = cli.json(*run_arguments(server, "mine"), status=1)["cells"]
    assert (cell["status"], running()) == ("error", set())
    assert "started more than 256 processes" in cell["error"]
    assert cell["qa"]["score"] > 0


def test_the_cap_keeps_finished_work_and_ends_a_hang(cli, home, tmp_path):
    """Side by side, because the shortest cap is a minute."""
    sleeper = {"cmd": script_cmd(tmp_path, BUILDS + "time.sleep(600)")}
    slept, hung = drills.run_to_the_cap(
        cli, home, [("mine", sleeper, [says("abcd")]), ("hart", {}, [[HANG]])]
    )
    assert (slept["status"], slept["error"].partition(":")[0], slept["output_tokens"]) == (
        "error",
        "timeout after 60s",
        1,
    )
    assert slept["artifact"] and slept["qa"]["score"] > 0
    assert (hung["failure"], hung["artifact"]) == ("timeout", None)


def test_the_users_proxy_sees_nothing(cli, home, tmp_path, monkeypatch):
    configure(home, mine={"cmd": script_cmd(tmp_path, BUILDS)})
    replies = [says(f"```html\n{PAGE}```"), says("hi"), *two_file_build("hart")]
    with drills.proxy_trap(monkeypatch), ScriptedServer(*replies) as server:
        cells = cli.json(*run_arguments(server, "raw", "mine", "hart"))["cells"]
    assert [cell["status"] for cell in cells] == ["done"] * 3


def test_a_task_folder_given_by_path_is_hidden(cli, home, tmp_path):
    (tmp_path / "task").mkdir()
    (tmp_path / "task/prompt.md").write_text("Build a page.")
    # The agent's own folder is open to it, so only the task's rule hides this one.
    code = f"ask(); write('index.html', str(os.access({str(tmp_path / 'task/prompt.md')!r}, os.R_OK)))"
    configure(home, mine={"cmd": script_cmd(tmp_path, code)})
    sandbox()
    with ScriptedServer(says("hi")) as server:
        run = cli.json("run", "--endpoint", server.url, "--harness", "mine", "--task", tmp_path / "task")
    assert (home.root / run["cells"][0]["artifact"]).read_text() == "False"


def test_without_a_sandbox_the_run_needs_consent_and_its_cells_are_marked(cli, mine, broken_sandbox):
    mine(BUILDS)
    with ScriptedServer(says("hi")) as server:
        arguments = ("run", "--endpoint", server.url, "--harness", "mine", "--prompt", "Build a page.")
        refused = cli(*arguments)
        assert (refused.returncode, server.requests) == (2, [])
        assert "No permissions" in refused.stderr and "--allow-unconfined" in refused.stderr
        (cell,) = cli.json(*arguments, "--allow-unconfined")["cells"]
    assert (cell["recipe"]["confinement"], "unconfined" in cell["flags"]) == ("none", True)
