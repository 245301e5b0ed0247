"""The live view, in a real terminal."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time

import pytest

from tests.support import tunable
from tests.support.dashboard import configure, fake
from tests.support.system import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")


class Window:
    def __init__(self, name):
        self._tmux = ["tmux", "-u", "-L", name, "-f", os.devnull]

    def tmux(self, *args):
        env = {**os.environ, "PYTHONPATH": str(ROOT), "PS1": "ready$ "}
        return subprocess.run(
            [*self._tmux, *map(str, args)], env=env, capture_output=True, text=True, check=True
        ).stdout

    def type(self, command, before="", after=""):
        self.tmux(
            "send-keys", f"{before} {shlex.quote(sys.executable)} -m benchtest {command} {after}", "Enter"
        )

    def shows(self, pattern, *options):
        """All that it holds, with its history, once the pattern is there."""
        for _ in range(600):
            if re.search(pattern, text := self.tmux("capture-pane", "-p", "-S", "-", *options), re.MULTILINE):
                return text
            time.sleep(0.1)
        raise AssertionError(f"{pattern} is not in:\n{text}")


@pytest.fixture
def window(home):
    opened = Window(f"benchtest-{os.getpid()}-{home.root.parent.name}")
    opened.tmux("new-session", "-d", "-x", 100, "-y", 30, "bash --norc --noprofile")
    yield opened
    opened.tmux("kill-server")


def test_the_table_updates_in_place_survives_a_resize_and_leaves_the_result(window, home, cli):
    configure(
        home, frameworks={"quick": fake(), "slow": fake("--gap-s", 0.05), "stuck": fake("--hang-on", 1)}
    )
    window.type(
        "run --framework quick=m --framework slow=m --framework stuck=m", after="; stty -a; echo status $?"
    )
    window.shows(r"^slow +hello +\+ .*\nstuck +hello +>\nSo far, hello: .*quick")
    assert "\x1b[1m" in window.shows(r"2/3 cells · running · .*(left|expected)", "-e")
    window.tmux("resize-window", "-x", 40, "-y", 30)
    text = window.shows(r"^So far, hello: .{5,24}\n.*\[\.\.\.\]")
    assert text.count("Contestant") == 1 and text.count("q stops") == 1
    window.tmux("resize-window", "-x", 100, "-y", 30)
    window.tmux("send-keys", "q")
    text = window.shows(r"^status")
    assert "Contestant" not in text and "Saved as run" in text and "benchtest resume" in text
    assert " icanon" in text and " echo " in text
    assert [run["status"] for run in cli.json("runs")] == ["stopped"]


def test_a_key_pauses_and_goes_on_and_no_color_has_none(window, home):
    configure(home, frameworks={"one": fake()})
    window.type("run --framework one=m --repeats 2 --cooldown 5", before="NO_COLOR=1")
    window.shows("q stops")
    window.tmux("send-keys", "p")
    assert "\x1b[" not in window.shows(r"cells · paused.*\np goes on", "-e")
    window.tmux("send-keys", "p")
    window.shows(r"hello: .*\n(.*\n)*Saved as run")


def test_a_pipe_and_a_background_job_get_plain_lines(window, home):
    configure(home, frameworks={"one": fake()})
    window.type("run --framework one=m", after="2>&1 | cat -v; echo piped $?")
    assert "^[" not in window.shows("^piped 0")
    window.type("run --framework one=m", after="& wait $!; echo waited $?")
    window.shows("^waited 0")


def test_tune_has_the_view_and_its_keys(window, home):
    configure(home, frameworks={"mine": tunable.framework("kernel")})
    window.type("tune --framework mine=m --ctx 2048", after="; echo status $?")
    window.shows(r"Tuning mine: search 1.*\n(.*\n)*mine kernel=fused +session")
    window.tmux("send-keys", "q")
    assert "The tuning was stopped" in window.shows("^status 130")


def test_run_alone_proposes_the_first_clicks_plan_and_ends_in_four_answers(window, home, cli):
    configure(home, frameworks={"quick": fake(), "slow": fake("--gap-s", 0.02)})
    window.type("run", after="; echo declined $?")
    window.shows(r"^Compares default on quick and slow\. .*\n(.*\n)*Run it\? \[Y/n\]")
    window.tmux("send-keys", "n", "Enter")
    window.shows("^declined 0")
    assert not cli.json("runs")
    window.tmux("resize-window", "-x", 60, "-y", 30)
    window.type("run --budget 0.1", after="; echo status $?")
    window.shows(r"6\.00\s+s\.\nRun it")
    window.tmux("send-keys", "Enter")
    text = window.shows("^status 0")
    assert re.findall("^Wh.*", text, re.MULTILINE) == ["Who won", "What mattered", "Why", "What to run"]
    result = window.shows("^status 0", "-J").partition("Results: ")[2]
    assert re.search(r"^# +Verdict .*\n1 .*quick.*\n2 .*slow.*\n# ", result, re.MULTILINE)
    before_commands = result.partition("benchtest started")[0]
    assert max(len(line.rstrip()) for line in before_commands.split("\n")) <= 60
