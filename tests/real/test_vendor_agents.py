"""The real Claude Code, Codex and Qwen Code through `benchtest run`, against a scripted server."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support import agent_drills as drills
from tests.support.agents import configure, run_arguments, runs, writes
from tests.support.scripted import ALL_PROTOCOLS, ScriptedServer, calls_tools, says

pytestmark = pytest.mark.real

PROTOCOLS = {"claude": "messages", "codex": "responses", "qwen": "chat"}
each_agent = pytest.mark.parametrize("agent", PROTOCOLS)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@each_agent
@pytest.mark.parametrize("is_translated", [False, True])
def test_it_builds_a_page_over_its_own_protocol_and_over_translation(agent, is_translated, cli, home, real):
    if agent == "qwen":
        served = "messages" if is_translated else "chat"
        protocols, options = (
            ALL_PROTOCOLS,
            ("--protocol", "anthropic", "--model", "scripted") if is_translated else (),
        )
    else:
        served = "chat" if is_translated else PROTOCOLS[agent]
        protocols, options = () if is_translated else ALL_PROTOCOLS, ()
    cell, server = drills.builds_two_files(cli, home, agent, protocols, options)
    assert {name for name, _ in server.originals} == {served}
    assert {(call["protocol"], call["translated"]) for call in cell["calls"]} == {
        (PROTOCOLS[agent], is_translated)
    }


@each_agent
def test_it_takes_nothing_of_the_users_and_reports_its_failed_calls(agent, cli, home, real, monkeypatch):
    """Each planted file or variable would stop it, or show in a request, if it were read."""
    for folder in (home.root.parent, Path.home()):
        for name in ("CLAUDE.md", "AGENTS.md", "QWEN.md", ".claude/CLAUDE.md", ".codex/AGENTS.md"):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text("Call me Ishmael.")
        for name in (".claude/settings.json", ".claude.json", ".codex/config.toml", ".qwen/settings.json"):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text("{[ broken")
        (folder / ".env").write_text("CALL_ME=Ishmael\n")
    for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_MODEL", "OPENAI_API_KEY", "OPENAI_MODEL"):
        monkeypatch.setenv(name, "Ishmael")
    configure(
        home, **{agent: {"readable": [str(home.root.parent)]}}
    )  # as where it is outside any home folder
    before = contents(Path.home())
    replies = (
        runs("env"),
        runs("cat absent"),
        calls_tools(("absent", {})),
        writes("index.html", "<p>Hi</p>"),
    )
    with drills.proxy_trap(monkeypatch), ScriptedServer(*replies, says("Done.")) as server:
        (cell,) = cli.json(*run_arguments(server, agent))["cells"]
    assert (len(cell["calls"]), cell["detail"]["tool_calls"], cell["detail"]["failed_tool_calls"]) == (
        5,
        4,
        2,
    )
    assert "TMPDIR=" in str(server.requests) and "Ishmael" not in str(server.requests)
    assert contents(Path.home()) == before


@each_agent
@pytest.mark.parametrize("fault", drills.FAULTS)
def test_a_failing_server_gives_its_row(agent, fault, cli, home, real):
    drills.meets_a_fault(cli, home, agent, fault)


@each_agent
def test_it_cannot_write_outside_and_stop_ends_all_of_it(agent, cli, home, real):
    drills.writes_outside_and_is_stopped(cli, home, agent)


@pytest.mark.parametrize(("agent", "ctx_tokens"), [("claude", 32768), ("qwen", 40960)])
def test_it_does_not_compact_in_a_context_that_has_room(agent, ctx_tokens, cli, real):
    replies = [runs(f"echo {tokens}", prompt=tokens) for tokens in (19_000, 22_000, 25_000)]
    with ScriptedServer(
        *replies, writes("index.html", "<p>Hi</p>"), says("Done."), ctx_tokens=ctx_tokens
    ) as server:
        (cell,) = cli.json(*run_arguments(server, agent))["cells"]
    assert (len(cell["calls"]), cell["detail"]["tool_calls"]) == (5, 4)


def test_claude_code_from_its_own_installer_gives_up_on_a_small_context(cli, home, real, monkeypatch):
    binary = Path.home() / ".local/share/claude/versions/2.1.358"
    binary.parent.mkdir(parents=True)
    shutil.copy(real / "bin/claude", binary)
    (Path.home() / ".local/bin").mkdir()
    (Path.home() / ".local/bin/claude").symlink_to(binary)
    monkeypatch.setenv("PATH", os.defpath)
    with ScriptedServer(runs("true"), ctx_tokens=8192) as server:
        done = cli(*run_arguments(server, "claude"), "--json")
    binary.unlink()  # 300 MB
    (cell,) = json.loads(done.stdout)["cells"]
    assert "Claude Code's first request is about" in done.stderr
    assert (cell["failure"], cell["recipe"]["harness_version"]) == ("context", binary.name)
