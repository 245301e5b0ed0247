"""Small git repositories to cut tasks from, and scripted ways of solving them."""

import os
import subprocess
import textwrap

from benchtest.home import PACKAGE_DIR
from tests.support.agents import configure, sandbox, script_cmd
from tests.support.scripted import ScriptedServer, says

BUGFIX_DIFF = PACKAGE_DIR / "tasks/bugfix/solution.diff"
UNITTEST = "python3 -m unittest discover"
CODE = '''def double(n):
    return 2 * n


def initials(name):
    """The first letter of each word, in capitals."""
    letters = []
    for word in name.split():
        letter = word[0].upper()
        letters.append(letter)
    return "".join(letters)
'''
TESTS = """import unittest

import calc


class Calc(unittest.TestCase):
    def test_double(self):
        self.assertEqual(calc.double(2), 4)

    def test_initials(self):
        self.assertEqual(calc.initials("ada king"), "AK")
"""
HALVE = "\n\ndef halve(n):\n    return n / 2  # the answer is plum\n"
HALVE_TESTS = """
    def test_halve_even(self):
        self.assertEqual(calc.halve(4), 2)

    def test_halve_odd(self):
        self.assertEqual(calc.halve(3), 1.5)  # the hidden test is quince
"""


def git(folder, *arguments):
    identity = ("-c", "user.name=A", "-c", "user.email=a@example.com")
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True).stdout


def put(folder, files):
    """Text or bytes by path. None deletes."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def commit(folder, message, files):
    if not (put(folder, files) / ".git").exists():
        git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", message)
    return folder


def calc_repository(folder, code="calc.py", **more):
    """Its last commit adds `halve`, with two tests."""
    sandbox()
    commit(folder, "Start", {code: CODE, "tests/__init__.py": "", "tests/test_calc.py": TESTS, **more})
    return commit(folder, "Add halving", {code: CODE + HALVE, "tests/test_calc.py": TESTS + HALVE_TESTS})


def cut(cli, folder, command=UNITTEST, *more, count=1):
    return cli.json("new-task", folder, "--test", command, "--count", count, "--name", "own", *more)["tasks"]


def agent_cell(cli, home, folder, code, task="own-1", status=0):
    """The cell of a scripted agent that runs `code` in its copy."""
    helpers = """
ask()
def sh(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, errors="replace")
    print(done.stdout + done.stderr)
    return done
def add(name, text):
    write(name, pathlib.Path(name).read_text() + text)
HALVE = "\\ndef halve(n):\\n    return n / 2\\n"
"""
    folder.mkdir(exist_ok=True)
    configure(home, mine={"cmd": script_cmd(folder, helpers + textwrap.dedent(code))})
    with ScriptedServer(says("Go on.")) as server:
        run = cli.json("run", "--endpoint", server.url, "--harness", "mine", "--task", task, status=status)
    (cell,) = run["cells"]
    log = (home.cell_dir(run["id"], cell["id"]) / "agent.log").read_text()
    assert "Traceback" not in log.rpartition("\n\n")[2], log
    return {**cell, "log": log, "run_id": run["id"], "prompt": server.requests[0]["messages"][-1]["content"]}


def works(record):
    return record["works"]["passed"], record["works"]["total"]


def state_of(folder):
    """Every name, time and byte."""
    paths = (folder, *folder.rglob("*"))
    return {p: (os.lstat(p).st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths}
