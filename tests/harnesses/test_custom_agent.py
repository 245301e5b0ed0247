"""An agent from config.json with no wrapper, and the preview's warning about a first request."""

import json
import sys

import pytest

from tests.support.agents import configure, run_arguments, sandbox
from tests.support.fake_server import start_cmd
from tests.support.scripted import ScriptedServer, Whole, says
from tests.support.system import free_port

PROMPT = 'Say "{model}", {home} and $HOME \\ é\nin a page.'
AGENT = """
import json, os, pathlib, sys, urllib.request
home = pathlib.Path.home()
body = json.dumps({"model": "any", "messages": [{"role": "user", "content": "Hi"}]}).encode()
urllib.request.urlopen(os.environ["URL"], body).read()
seen = {
    "arguments": sys.argv[1:],
    "stdin": sys.stdin.read(),
    "home": os.environ["AT"] == str(home),
    "json": json.loads((home / ".mine/config.json").read_text()),
    "toml": (home / "mine.toml").read_text(),
    "task": (home / "task.md").read_text(),
    "secret": os.path.exists(sys.argv[1].rpartition("=")[2]),
}
pathlib.Path("index.html").write_text(json.dumps(seen))
"""


def test_it_gets_its_prompt_settings_and_variables_as_they_are(cli, home, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    (secret := home.root.parent / "user/secret.txt").touch()
    entry = {
        "cmd": [sys.executable, str(tmp_path / "agent.py"), "--say={prompt}", "{max_tokens}"],
        "stdin": "prompt",
        "env": {"URL": "{origin}/v1/chat/completions", "AT": "{home}"},
        "files": {
            "{home}/.mine/config.json": '{"limits":{"ctx":{ctx}},"task":"{prompt}","none":{}}',
            "mine.toml": 'model = {name = "{model}", cap = {max_tokens}}\nown = "{other} ${home}"\n',
            "~/task.md": "{prompt}",
        },
    }
    configure(home, mine=entry)
    prompt = f"{PROMPT} See={secret}"
    with ScriptedServer(says("Hi")) as server:
        options = ("--prompt", prompt, "--ctx", 9000, "--max-tokens", 700)
        (cell,) = cli.json(*run_arguments(server, "mine"), *options)["cells"]
    seen = json.loads((home.root / cell["artifact"]).read_text())
    assert (whole := seen["stdin"]).endswith(f"\n\n{prompt}")
    assert seen == {
        "arguments": [f"--say={whole}", "700"],
        "stdin": whole,
        "home": True,
        "json": {"limits": {"ctx": 9000}, "task": whole, "none": {}},
        "toml": 'model = {name = "scripted", cap = 700}\nown = "{other} ${home}"\n',
        "task": whole,
        "secret": False,
    }
    assert [path.rpartition("/")[2] for path in cell["detail"]["files"]] == ["index.html"]


def test_a_prompt_too_long_for_an_argument_names_the_fix(cli, home, tmp_path):
    sandbox()
    configure(home, mine={"cmd": ["echo", "{prompt}"]})
    (tmp_path / "prompt.md").write_text("word " * 30_000)
    with ScriptedServer(says("Hi")) as server:
        run = cli.json("run", "--endpoint", server.url, "--harness", "mine", "--task", tmp_path, status=1)
    (cell,) = run["cells"]
    assert cell["failure"] == "setup" and '"stdin": "prompt"' in cell["error"]


@pytest.fixture
def preview(cli, home, tmp_path):
    """The warnings about context, with a program in Claude Code's place that is only asked its version."""
    (tmp_path / "claude").write_text("#!/bin/sh\necho 2.1.0\n")
    (tmp_path / "claude").chmod(0o755)
    config = {
        "harnesses": {"claude": {"env": {"PATH": str(tmp_path)}}},
        "frameworks": {"mine": {"start_cmd": start_cmd(), "port": free_port()}},
    }
    home.config.write_text(json.dumps(config))

    def warnings(*arguments):
        done = cli("run", "--dry-run", "--harness", "claude", "--harness", "hart", *arguments)
        assert done.returncode == 0, done.stderr
        return [line for line in done.stdout.splitlines() if "first request" in line]

    return warnings


def test_the_preview_warns_of_a_context_that_cannot_hold_the_first_request(preview):
    (warning,) = preview("--framework", "mine", "--ctx", 8192)
    assert "Claude Code's" in warning and "8,192" in warning and "32768 or more (--ctx" in warning
    assert (
        preview("--framework", "mine")
        == preview("--framework", "mine", "--ctx", 8192, "--task", "quick")
        == []
    )


def test_an_endpoint_is_asked_for_its_context_and_for_no_reply(preview):
    with ScriptedServer(Whole(500, {})) as server:
        assert preview("--endpoint", server.url) == []
        assert len(preview("--endpoint", server.url, "--ctx", 8192)) == 1
    with ScriptedServer(Whole(500, {}), ctx_tokens=4096) as server:
        (warning,) = preview("--endpoint", server.url)
    assert "4,096" in warning and "Start that server with" in warning and not server.requests
