"""The commands of docs/guide.md, as the page has them, against stand-ins for its servers and for pi."""

import contextlib
import os
import pty
import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import guide_server
from tests.support.agents import sandbox, script_cmd
from tests.support.dashboard import configure
from tests.support.repositories import calc_repository
from tests.support.system import ROOT

RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")
# What differs with the servers: who is named where, and every figure.
VARYING = re.compile(r"\b(llamacpp|ollama|raw|hart|pi)\b|\S*\d\S*")
# The guide's project has the plugin that takes this flag.
CONFTEST = "def pytest_addoption(parser):\n    parser.addoption('--benchmark-disable', action='store_true')\n"


def steps():
    """Each command, with the output that is shown under it."""
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL)
    return re.findall(r"^\$ (.+)\n((?:[^$].*\n|\n)*)", "".join(blocks), re.MULTILINE)


def shape(line):
    """A table's header whole, none of a table's row, and of any other line its indent and opening words."""
    words = VARYING.sub("_", line).split()
    if "  " in line.strip():
        return "" if "_" in words else " ".join(words)
    return re.match(r" *", line)[0] + " ".join(words[:2])


def unwrapped(shown):
    """The guide shows a terminal, which breaks long lines. The test reads a pipe, which does not."""
    return re.sub(
        r"^( *)(\S.{90,})(?:\n\1\S.{90,})*\n\1\S.*", r"\1\2", shown, flags=re.MULTILINE
    ).splitlines()


def frameworks(command, folder):
    """The servers, with what the guide says of them at that step."""
    llamacpp = guide_server.framework(
        slowness=8 if "--label after" in command else 1,
        caches="--no-prompt-cache" not in command,
        tally=folder / "builds" if "--harness pi" in command else "",
    )
    return {"llamacpp": llamacpp, "ollama": guide_server.framework(slowness=3)}


def agreed_on_a_terminal(cli):
    """A bare `run` asks first, and only there."""
    ours, theirs = pty.openpty()

    def shown():
        screen = b""
        with contextlib.suppress(OSError):  # as Linux ends a terminal
            while piece := os.read(ours, 65536):
                screen += piece
        return screen.decode()

    os.write(ours, b"\n")
    with ThreadPoolExecutor(1) as pool:
        screen = pool.submit(shown)
        try:
            done = cli("run", stdin=theirs, stderr=theirs)
        finally:
            os.close(theirs)
    os.close(ours)
    done.stdout = f"{screen.result()}\n{done.stdout}"
    return done


def test_each_command_ends_as_the_guide_shows(cli, home, tmp_path, monkeypatch):
    sandbox()
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), "/usr/bin", "/bin"]))
    calc_repository(tmp_path / "humanize", **{"conftest.py": CONFTEST})
    harnesses = {"pi": {"cmd": script_cmd(tmp_path, "ask()")}}
    ours = {}
    assert len(steps()) == (ROOT / "docs/guide.md").read_text().count("$ benchtest") > 0

    for command, shown in steps():
        configure(home, frameworks=frameworks(command, tmp_path), harnesses=harnesses)
        _, *arguments = shlex.split(RUN_ID.sub(lambda found: ours[found[0]], command))
        done = agreed_on_a_terminal(cli) if arguments == ["run"] else cli(*arguments, cwd=tmp_path)

        fails = re.search(r"No result from|It got worse", shown)
        assert done.returncode == bool(fails), (command, done.stdout, done.stderr)
        printed = {"", *map(shape, done.stdout.splitlines())}
        assert [line for line in unwrapped(shown) if shape(line) not in printed] == [], done.stdout
        if saved := re.search(r"Saved as run (\S+)\.", shown):
            ours[saved[1]] = RUN_ID.findall(done.stdout)[-1]
