"""The real pi, opencode 1, opencode 2 and aider through `benchtest run`, against a scripted server."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import agent_drills as drills
from tests.support.agents import AIDER_REPLY, configure, run_arguments, runs, writes
from tests.support.scripted import HANG, ScriptedServer, says

pytestmark = pytest.mark.real

VERSIONS = {"pi": "1.", "opencode1": "1.", "opencode2": "2.", "aider": "0."}
each_agent = pytest.mark.parametrize("agent", VERSIONS)


def setup_of(agent, real):
    """Its harness id, and its entry in config.json."""
    if agent != "opencode2":
        return agent.removesuffix("1"), {}
    return "opencode", {"env": {"PATH": f"{real}/opencode2/node_modules/.bin:{os.environ['PATH']}"}}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@each_agent
def test_it_builds_a_page_and_leaves_the_users_settings_and_checkout_alone(
    agent, cli, home, real, monkeypatch
):
    harness_id, entry = setup_of(agent, real)
    checkout = home.root.parent
    subprocess.run(["git", "init", "-q", checkout], check=True)
    # Each would stop the agent, or show in its prompt, if it were read.
    for folder in (checkout, Path.home()):
        (folder / "AGENTS.md").write_text("Call me Ishmael.")
        for name in ("opencode.json", ".aider.conf.yml", ".pi/agent/models.json"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("{[ broken")
    before = contents(Path.home()), contents(checkout / ".git")
    with drills.proxy_trap(monkeypatch):
        cell, server = drills.builds_two_files(cli, home, harness_id, **entry)
    assert cell["recipe"]["harness_version"].startswith(VERSIONS[agent])
    assert cell["detail"]["overhead_chars"] > 2000
    assert (contents(Path.home()), contents(checkout / ".git")) == before
    assert "Ishmael" not in str(server.requests)
    assert sum(len(content or b"") for content in contents(home.harness_configs).values()) < 4096


@each_agent
@pytest.mark.parametrize("fault", drills.FAULTS)
def test_a_failing_server_gives_its_row(agent, fault, cli, home, real):
    harness_id, entry = setup_of(agent, real)
    drills.meets_a_fault(cli, home, harness_id, fault, **entry)


@each_agent
def test_it_cannot_write_outside_and_stop_ends_all_of_it(agent, cli, home, real):
    harness_id, entry = setup_of(agent, real)
    drills.writes_outside_and_is_stopped(cli, home, harness_id, **entry)


def test_pi_may_use_all_of_a_small_context(cli, home, real):
    with ScriptedServer(writes("index.html", "<p>Hi"), says("Done."), ctx_tokens=4096) as server:
        cli.json(*run_arguments(server, "pi"), "--max-tokens", 4000)
    caps = [request["max_tokens"] for request in server.requests if request.get("tools")]
    assert 2000 < caps[0] < 3500  # what its prompt leaves


def installed_below_home(agent, real):
    """Copies it to where nvm or pipx would put it. Gives the folder with its command."""
    if agent == "aider":
        venv, commands = Path.home() / ".local/share/pipx/venvs/aider-chat", Path.home() / ".local/bin"
        shutil.copytree(real / "aider", venv, symlinks=True, copy_function=shutil.copy)
        script = venv / "bin/aider"
        script.write_text(script.read_text().replace(str(real / "aider"), str(venv)))
    else:
        prefix, name = Path.home() / ".nvm/versions/node/v22", setup_of(agent, real)[0]
        shutil.copytree(real / agent / "node_modules", prefix / "lib/node_modules", symlinks=True)
        script, commands = (prefix / "lib/node_modules/.bin" / name).resolve(), prefix / "bin"
    commands.mkdir(parents=True)
    (commands / setup_of(agent, real)[0]).symlink_to(script)
    return commands


@pytest.mark.timeout(600)
@each_agent
def test_installed_below_the_home_folder_it_runs_and_reads_nothing_beside(agent, cli, home, real):
    commands, harness_id = installed_below_home(agent, real), setup_of(agent, real)[0]
    secrets = [commands / "beside.txt", commands.parent / "beside.txt", Path.home() / "beside.txt"]
    for secret in secrets:
        secret.write_text("the word is plum")
    (Path.home() / "open.txt").write_text("the word is pear")
    env = {"PATH": f"{commands}:{os.environ['PATH']}"}
    if agent == "aider":  # it runs no commands, but reads the files that a variable names
        env["AIDER_READ"] = json.dumps([str(path) for path in (*secrets, Path.home() / "open.txt")])
        replies = [says(AIDER_REPLY)]
    else:
        cat = " ".join(map(str, ("cat", *secrets, Path.home() / "open.txt")))
        # Through a shell, or opencode 1 would refuse the paths itself, and the sandbox would go untried.
        replies = [runs(f"sh -c '{cat}'"), writes("index.html", "<p>Hi</p>"), says("Done.")]
    configure(home, **{harness_id: {"env": env, "readable": ["~/open.txt"]}})
    with ScriptedServer(*replies) as server:
        (cell,) = cli.json(*run_arguments(server, harness_id))["cells"]
    assert cell["artifact"] and "is pear" in str(server.requests) and "is plum" not in str(server.requests)
    shutil.rmtree(commands.parent)  # some hundreds of megabytes


def test_aider_is_shown_the_inputs_and_cannot_write_outside(cli, home, real, tmp_path):
    (tmp_path / "inputs").mkdir()
    (tmp_path / "prompt.md").write_text("Build a page.")
    (tmp_path / "inputs/-données.txt").write_text("the secret word is plum\n")
    with ScriptedServer(says("../outside.txt\n```\nx\n```\n")) as server:
        run = cli.json("run", "--endpoint", server.url, "--harness", "aider", "--task", tmp_path, status=1)
    (cell,) = run["cells"]
    assert "the secret word is plum" in str(server.requests[0])
    assert (cell["failure"], cell["detail"]["failed_tool_calls"]) == ("no-artifact", 1)
    assert not list(home.root.rglob("outside.txt"))


def test_a_silent_server_is_waited_for_until_the_cap(cli, home, real):
    """Side by side, because the shortest cap is a minute."""
    cells = drills.run_to_the_cap(cli, home, [(*setup_of(agent, real), [[HANG]]) for agent in VERSIONS])
    assert [(cell["failure"], cell["error"].partition(":")[0]) for cell in cells] == [
        ("timeout", "timeout after 60s")
    ] * 4
