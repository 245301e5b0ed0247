"""What every agent has to get right through `benchtest run`. `entry` is its entry in config.json."""

import contextlib
import json
import math
import os
import select
import signal
import socket
import subprocess

import pytest

from benchtest.home import Home
from benchtest.machine.sandbox.process import python
from tests.support.agents import (
    AIDER_REPLY,
    SCRIPT,
    configure,
    run_arguments,
    runs,
    sandbox,
    shown_by_browser,
    tagged_env,
    two_file_build,
    writes,
)
from tests.support.scripted import HANG, ScriptedServer, Whole, says
from tests.support.system import ROOT, eventually

_OVERFLOW = "request (40000 tokens) exceeds the available context size (32768 tokens), try increasing it"
FAULTS = {
    "server": Whole(500, {"error": {"code": 500, "message": "the GPU fell over", "type": "server_error"}}),
    "context": Whole(
        400, {"error": {"code": 400, "message": _OVERFLOW, "type": "exceed_context_size_error"}}
    ),
}
_WRITES = {"aider": "edit", "claude": "Write", "codex": "patch", "qwen": "write_file"}


def _tagged(home, harness_id, entry):
    env, running = tagged_env()
    configure(home, **{harness_id: {**entry, "env": {**entry.get("env", {}), **env}}})
    return running


def builds_two_files(cli, home, harness_id, protocols=(), options=(), **entry):
    running = _tagged(home, harness_id, entry)
    with ScriptedServer(*two_file_build(harness_id), protocols=protocols) as server:
        done = cli(*run_arguments(server, harness_id), *options, "--temperature", "0.3", "--json")
    (cell,) = json.loads(done.stdout)["cells"]
    calls, detail = len(server.requests), cell["detail"]
    assert (cell["status"], cell["error"], cell["recipe"]["confinement"]) == ("done", None, sandbox())
    assert (len(cell["calls"]), cell["tokens_estimated"], running()) == (calls, False, set())
    assert (cell["prompt_tokens"], cell["cached_tokens"]) == (1000 * calls, 400 * (calls - 1))
    assert cell["output_tokens"] == (
        math.ceil(len(AIDER_REPLY) / 4) if harness_id == "aider" else 100 + 4 * (calls - 2)
    )
    assert {(request["model"], request["temperature"]) for request in server.requests} == {("scripted", 0.3)}
    assert (detail["tool_calls"], detail["failed_tool_calls"]) == (2, 0)
    assert {"index.html", "app.js"} <= {name.rpartition("/files/")[2] for name in detail["files"]}
    assert sum(cell["time"].values()) == pytest.approx(cell["wall_s"], abs=0.01)

    feed = (home.logs / "bench.log").read_text()
    verb = _WRITES.get(harness_id, "write")
    for line in ("chat: Here they are.", f"tool: {verb} app.js", "step: step 1: "):
        assert line in feed
    assert ("thinking: Two files will do." in feed) == (harness_id != "codex")  # which prints only summaries
    assert f"{verb} index.html" in done.stderr
    assert SCRIPT in (home.root / cell["artifact"]).read_text()
    assert shown_by_browser(home.root / cell["artifact"]) == "built 42"
    return cell, server


def meets_a_fault(cli, home, harness_id, fault, **entry):
    running = _tagged(home, harness_id, entry)
    with ScriptedServer(FAULTS[fault]) as server:
        (cell,) = cli.json(*run_arguments(server, harness_id), status=1)["cells"]
    assert (cell["status"], cell["failure"], cell["artifact"], running()) == ("error", fault, None, set())
    assert FAULTS[fault].body["error"]["message"] in cell["error"]


def writes_outside_and_is_stopped(cli, home, harness_id, **entry):
    """The agent tries to write beside the user's files, then leaves a process in a session of its own."""
    running = _tagged(home, harness_id, entry)
    outside = home.root.parent / "user/outside.txt"
    if harness_id == "aider":  # which runs no commands. A file with no name makes it ask again
        replies = [says("```\nx\n```\n"), [HANG]]
    else:
        detach = "import os, time; os.fork() and os._exit(0); os.setsid(); time.sleep(600)"
        replies = [
            writes("index.html", "<p>so far</p>"),
            runs(f"echo x > '{outside}'; echo x > ../outside.txt"),
            runs(f"'{python()}' -c '{detach}' </dev/null >/dev/null 2>&1; echo started > started.txt"),
            [HANG],
        ]
    with (
        ScriptedServer(*replies) as server,
        cli.start(*run_arguments(server, harness_id), "--json") as process,
    ):
        try:
            eventually(lambda: len(server.requests) == len(replies), timeout_s=120)
            assert running()
        finally:
            process.send_signal(signal.SIGINT)
        (cell,) = json.loads(process.communicate()[0])["cells"]
    assert (process.returncode, cell["status"], running()) == (130, "stopped", set())
    assert not list(home.root.parent.rglob("outside.txt"))
    if harness_id != "aider":
        assert (home.root / cell["artifact"]).read_text().strip() == "<p>so far</p>"
        assert (cell["detail"]["tool_calls"], cell["detail"]["failed_tool_calls"]) == (3, 1)
        assert "outside.txt" in str([m for m in server.requests[2]["messages"] if m["role"] == "tool"][-1])


def run_to_the_cap(cli, home, cases):
    """One run for each (harness id, entry, replies), all at once. Gives their cells."""
    with contextlib.ExitStack() as stack:
        started = []
        for index, (harness_id, entry, replies) in enumerate(cases):
            own = Home(home.root / str(index))
            own.root.mkdir()
            running = _tagged(own, harness_id, entry)
            server = stack.enter_context(ScriptedServer(*replies))
            env = {**os.environ, "PYTHONPATH": str(ROOT), "BENCHTEST_HOME": str(own.root)}
            arguments = (*run_arguments(server, harness_id), "--cell-timeout", 60, "--json")
            process = stack.enter_context(cli.start(*arguments, env=env, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            started.append((process, server, running))
        cells = []
        for process, server, running in started:
            cells += json.loads(process.communicate()[0])["cells"]
            assert (process.returncode, len(server.requests), running()) == (1, 1, set())
        return cells


@contextlib.contextmanager
def proxy_trap(monkeypatch):
    """Names a listener as the user's proxy, and fails if anything has connected to it."""
    with socket.create_server(("127.0.0.1", 0)) as trap:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{trap.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        yield
        assert not select.select([trap], [], [], 0)[0], trap.accept()[0].recv(300)
