import json
import sys
from pathlib import Path

import pytest

from benchtest.config import Config, load_config
from benchtest.frameworks.registry import frameworks, stores
from tests.support.agents import sandbox
from tests.support.dashboard import fake
from tests.support.scripted import ScriptedServer, says
from tests.support.system import free_port
from tests.support.weights import hub_snapshot

KEY = "sk-not-for-bug-reports"


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """The only folder on PATH besides the system's."""
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    return tmp_path


def test_everything_is_found_or_has_a_fix(cli, home, programs, monkeypatch):
    (programs / "llama-server").write_text("#!/bin/sh\necho 'version: 9222 (3c585b3)' >&2\n")
    (programs / "llama-server").chmod(0o755)
    monkeypatch.setenv("HF_HOME", str(programs))
    hub_snapshot(programs / "hub", "org/m")
    monkeypatch.setenv("HF_TOKEN", KEY)
    own = {"start_cmd": [sys.executable, "{port}", "--api-key", KEY], "env": {"API_KEY": KEY}}
    agent = {"cmd": [sys.executable, KEY], "env": {"API_KEY": KEY}}
    config = {"frameworks": {"mine": own}, "harnesses": {"mine": agent}, "model_dirs": ["typo"]}
    home.config.write_text(json.dumps(config))

    report = cli.json("doctor")
    assert KEY not in json.dumps(report)
    servers = {entry["id"]: entry for entry in report["frameworks"]}
    assert servers.keys() == {*frameworks(Config()), "mine"} and "9222" in servers["llamacpp"]["version"]
    assert {entry["id"] for entry in report["harnesses"]} >= {
        "pi",
        "opencode",
        "aider",
        "hart",
        "claude",
        "codex",
        "qwen",
        "mine",
    }
    assert all(e["found"] or e["fix"] for e in (*servers.values(), *report["harnesses"], report["browser"]))
    assert report["confinement"]["method"] or report["confinement"]["fix"]
    hub, *empty = report["stores"]
    assert (Path(hub["path"]).name, hub["models"], hub["fix"]) == ("hub", 1, None)
    assert [store["kind"] for store in report["stores"]] == [s.kind for s in stores(home, load_config(home))]
    assert all(store["fix"] for store in empty)
    assert report["own_memory"]["bytes"] > 0 and report["suggestions"]

    text = cli("doctor").stdout
    fixes = [e["fix"] for e in (*servers.values(), *report["harnesses"]) if not e["found"]]
    assert str(programs / "hub") in text
    assert KEY not in text and all(fix in text for fix in fixes)


@pytest.mark.parametrize(
    "entry", [f'{{"env": {{"K": "{KEY}",}}}}', f'{{"env": "K={KEY}"}}'], ids=["syntax", "shape"]
)
def test_a_broken_config_is_located_without_being_quoted(cli, home, entry):
    text = f'{{"frameworks": {{\n"omlx": {entry}}}}}'
    home.config.write_text(text)
    report = cli.json("doctor", status=2)
    assert "config.json, line 2" in report["problems"][0]
    assert [entry["id"] for entry in report["frameworks"]] == list(frameworks(Config()))
    assert KEY[-8:] not in json.dumps(report) and home.config.read_text() == text


def test_an_endpoint_is_examined_with_its_key_from_the_environment(cli, monkeypatch):
    def reply_to(request, headers):
        seen.add((request["model"], headers["Authorization"]))
        return says("One, two, three.")(request)

    seen = set()
    monkeypatch.setenv("MY_KEY", KEY)
    with ScriptedServer() as server:
        monkeypatch.setattr(server, "reply_to", reply_to)
        report = cli.json("doctor", "--endpoint", server.url, "--key-env", "MY_KEY")
        text = cli("doctor", "--endpoint", server.url, "--model", "named").stdout
    assert {check["passed"] for check in report["checks"]} == {True, False}
    assert KEY not in json.dumps(report)
    assert seen == {("scripted", f"Bearer {KEY}"), ("named", None)}
    assert all(check["name"] in text for check in report["checks"])


def test_an_endpoint_that_is_down_fails(cli):
    assert cli("doctor", "--endpoint", f"http://127.0.0.1:{free_port()}").returncode == 1


def test_endpoint_flags_are_checked(cli):
    assert "Add --endpoint" in cli.json("doctor", "--model", "m", status=2)["error"]
    refused = cli("doctor", "--endpoint", f"http://127.0.0.1:{free_port()}", "--key-env", KEY)
    assert refused.returncode == 2 and KEY not in refused.stderr


def test_deep_tries_everything_names_what_fails_and_keeps_no_run(cli, home, programs):
    sandbox()
    frameworks = {"sound": fake(), "broken": fake("--fail", f"error: no weights in {Path.home()}/acme/x")}
    config = {"frameworks": frameworks, "harnesses": {"mute": {"cmd": ["true"]}}}
    home.config.write_text(json.dumps(config))
    tried = {trial["name"]: trial for trial in cli.json("doctor", "--deep", status=1)["trials"]}
    expected = dict.fromkeys(("Probe: a port's listener", "Sandbox", "Browser", "hart", "sound"), True)
    expected |= {"mute": False, "broken": False}
    assert {name: tried[name]["passed"] for name in expected} == expected, tried
    assert "no weights in folder-" in tried["broken"]["found"] and "never sent" in tried["mute"]["found"]
    assert cli.json("runs") == []
