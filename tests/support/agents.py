"""Helpers for tests of agents: a cell without the orchestrator, and scripts that suit each agent."""

import functools
import json
import os
import re
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from benchtest.cancel import Cancel
from benchtest.chat.target import Quirks, Target
from benchtest.config import Config, HarnessConfig
from benchtest.grading.browser.chromium import find_browser
from benchtest.harnesses.base import Assignment
from benchtest.harnesses.registry import harnesses
from benchtest.home import Home
from benchtest.machine import processes
from benchtest.machine.sandbox.confinement import probe
from benchtest.records.plan import Settings
from benchtest.tasks.base import BuildRequest, Context
from tests.support.scripted import calls_tools, chunk, says
from tests.support.system import free_port

PAGE = '<!doctype html>\n<title>Two files</title>\n<p id="out">waiting</p>\n<script src="app.js"></script>\n'
SCRIPT = 'document.getElementById("out").textContent = "built " + 6 * 7;\n'
AIDER_REPLY = f"Here they are.\n\nindex.html\n```\n{PAGE}```\n\napp.js\n```\n{SCRIPT}```\n"
JOB = BuildRequest("Build a page.", "index.html")

# What every scripted `cmd` agent starts with.
PRELUDE = """
import json, os, pathlib, subprocess, sys, time, urllib.request
base_url, model, prompt_file = sys.argv[1:4]
def ask():
    messages = [{"role": "user", "content": open(prompt_file).read()}]
    body = {"model": model, "stream": True, "messages": messages}
    request = urllib.request.Request(base_url + "/chat/completions", json.dumps(body).encode())
    request.add_header("Content-Type", "application/json")
    lines = urllib.request.urlopen(request).read().decode().splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith("data: {")]
    return "".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"])
def write(name, text):
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_text(text)
"""


def script_cmd(folder, code, name="agent.py"):
    """A `cmd` that runs `code` as an agent."""
    (folder / name).write_text(PRELUDE + textwrap.dedent(code))
    return (sys.executable, str(folder / name), "{base_url}", "{model}", "{prompt_file}")


def configure(home, **entries):
    home.config.write_text(json.dumps({"harnesses": entries}))


class AgentCell:
    """Runs one harness with `url` in the meter's place."""

    def __init__(self, home, url=None, job=JOB, hidden=(), **settings):
        self.home, self.url, self.job, self.hidden = home, url, job, hidden
        self.settings = Settings(**settings)
        self.dir = home.cell_dir("run", "c001")
        self.work_dir, self.state_dir = home.work / "run/c001", home.harness_configs / "run/c001"
        self.cancel, self.feed, self.clock = Cancel(), [], []
        self.meter_busy, self.needs_sandbox = lambda: False, True

    def run(self, harness_id, cmd=None, env=None):
        return self.run_harness(
            harnesses(Config(harnesses={harness_id: HarnessConfig(cmd=cmd, env=env or {})}))[harness_id]
        )

    def run_harness(self, harness):
        if self.needs_sandbox:
            sandbox()
        for folder in (self.dir, self.work_dir, self.state_dir):
            folder.mkdir(parents=True, exist_ok=True)
        folders = (self.dir, self.work_dir)
        context = Context(
            self.home, Config(), self.settings, *folders, 32768, 4096, Quirks(), "", self.cancel, Cancel()
        )
        assignment = Assignment(
            self.job,
            Target(self.url or f"http://127.0.0.1:{free_port()}/v1", "scripted"),
            context,
            self.state_dir,
            120,
            lambda kind, text: self.feed.append((kind, text)),
            lambda: self.clock.append("start"),
            self._stop_clock,
            self.hidden,
            self.meter_busy,
        )
        install = harness.probe()
        assert install.found, install
        return harness.run(assignment, install)

    def _stop_clock(self, idle_s):
        self.clock.append("stop")
        self.idle_s = idle_s

    def said(self, kind):
        return [text for said_kind, text in self.feed if said_kind == kind]

    @property
    def log(self):
        return (self.dir / "agent.log").read_text(errors="replace")


def tagged_env():
    """A variable for an agent's `env`, and a function that finds the processes which inherited it."""
    name = f"AGENT_TEST_{os.urandom(6).hex()}"
    return {name: "1"}, lambda: processes.marked(name)


def tool_named(request, *names):
    """The name and the parameters of whichever of these tools the agent offers."""
    offered = {tool["function"]["name"]: tool["function"] for tool in request.get("tools", ())}
    name = next(name for name in names if name in offered)
    return name, offered[name]["parameters"]["properties"]


def writes(path, content, **counts):
    def reply(request):
        name, parameters = tool_named(request, "write", "Write", "write_file", "exec_command")
        if name == "exec_command":  # Codex has no other way
            added = "".join(f"+{line}\n" for line in content.splitlines())
            patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch"
            return runs(f"apply_patch <<'END'\n{patch}\nEND", **counts)
        key = next(key for key in ("filePath", "file_path", "path") if key in parameters)
        # Qwen Code takes only absolute paths, and names its workspace in the prompt.
        folder = re.search(r"/[\w/.-]+/work/[\w/-]+", str(request))[0] + "/" if name == "write_file" else ""
        return calls_tools((name, {key: folder + path, "content": content}), **counts)

    return reply


def runs(command, **counts):
    def reply(request):
        name, parameters = tool_named(
            request, "bash", "shell", "run", "Bash", "run_shell_command", "exec_command"
        )
        described = {"description": "a test"} if "description" in parameters else {}
        key = "cmd" if "cmd" in parameters else "command"
        return calls_tools((name, {key: command, **described}), **counts)

    return reply


def after_thinking(thought, reply):
    def steps(request):
        rest = reply
        while callable(rest):
            rest = rest(request)
        return [chunk(role="assistant", reasoning_content=thought), *rest]

    return steps


def two_file_build(agent):
    """Replies that make `agent` write PAGE and SCRIPT, each with 1,000 prompt tokens."""
    if agent == "aider":
        return [after_thinking("Two files will do.", says(AIDER_REPLY, prompt=1000))]
    return [
        after_thinking("Two files will do.", writes("index.html", PAGE, prompt=1000)),
        writes("app.js", SCRIPT, prompt=1000, cached=400),
        says("Here they are.", prompt=1000, cached=400),
    ]


@functools.cache
def _confinement():
    with tempfile.TemporaryDirectory() as folder:
        return probe(Home(Path(folder)))


def sandbox():
    """The name of this machine's confinement. Where there is none, the test that asks is skipped."""
    if not (found := _confinement()).method:
        pytest.skip(found.problem)
    return found.method


def run_arguments(server, *harness_ids):
    sandbox()
    chosen = [word for harness_id in harness_ids for word in ("--harness", harness_id)]
    return ("run", "--endpoint", server.url, *chosen, "--task", "custom", "--prompt", "Build a page.")


def shown_by_browser(page_file, selector="#out"):
    """The text that a copy of the page shows, alone in a folder."""
    from playwright.sync_api import sync_playwright

    browser_path = find_browser(Config()).path or pytest.skip("no browser")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
        env = {**os.environ, "HOME": folder}
        page = driver.chromium.launch(executable_path=browser_path, args=offline, env=env).new_page()
        page.goto(Path(shutil.copy(page_file, folder)).as_uri())
        return page.text_content(selector)
