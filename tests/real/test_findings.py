"""Findings on llama-server, and their repros against it."""

import json
import re
import subprocess

import pytest

from benchtest.machine.child import Child
from tests.support.sessions import agent
from tests.support.system import eventually, free_port

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


@pytest.fixture
def run_agents(cli, home, servers):
    (home.tasks / "note").mkdir(parents=True)
    (home.tasks / "note/prompt.md").write_text("Write a note.")
    (home.tasks / "note/task.json").write_text('{"artifact": "note.md"}')
    agents = {"steady": agent("short"), "stamping": agent("short", "stamps")}
    home.config.write_text(json.dumps({**json.loads(home.config.read_text()), "harnesses": agents}))
    return lambda *flags: cli.json("run", "--framework=llamacpp", "--task=note", "--ctx=2048", *flags)


def cached_in_repro(cli, real, run, folder):
    """The share of the last request that came from cache, on a server started as a user would start it."""
    cli.json("explain", run["id"], "--repro", folder)
    port, (weights, *_) = free_port(), sorted((real / "gguf").rglob("*.gguf"))
    url = f"http://127.0.0.1:{port}"

    def output(*command):
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def share(replies):
        usage = json.loads(re.findall(r"^\{.*", replies, re.MULTILINE)[-1])["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"] / usage["prompt_tokens"]

    with Child([str(real / "bin/llama-server"), "-m", str(weights), *f"--port {port} -c 2048 -t 1".split()]):
        eventually(lambda: output("curl", "-sf", f"{url}/health"), 120)
        shown = share(output("sh", folder / "repro.sh", f"{url}/v1"))
        control = json.dumps(json.loads((folder / "request-2.json").read_text()) | {"cache_prompt": True})
        assert share(output("curl", "-s", f"{url}/v1/chat/completions", "-d", control)) > 0.9
    return shown


def test_a_changing_first_line_is_laid_to_the_agent(run_agents, cli, real, tmp_path):
    run = run_agents("--harness=steady", "--harness=stamping")
    found = {c["harness"]: [(f["kind"], f["cause"]) for f in c["findings"]] for c in run["cells"]}
    assert found == {"steady": [], "stamping": [("prefix-changed", "agent")]}
    assert cached_in_repro(cli, real, run, tmp_path / "repro") < 0.15


def test_a_prompt_cache_that_is_off_is_laid_to_the_server(run_agents, cli, real, tmp_path):
    run = run_agents("--harness=steady", "--no-prompt-cache")
    (cell,) = run["cells"]
    assert [(f["kind"], f["cause"]) for f in cell["findings"]] == [("cache-missed", "server")], cell["calls"]
    assert cached_in_repro(cli, real, run, tmp_path / "repro") == 0
