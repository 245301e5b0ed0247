"""What the benchmarks share: a scratch data folder, and benchtest as a user starts it."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from benchtest.chat.http import fetch
from benchtest.codec import Json, decode
from benchtest.home import Home
from benchtest.machine.child import Child
from benchtest.records.run import Run
from benchtest.store.run_files import active_run_id, load_run
from benchtest.tasks.prose import prose
from tests.support.counters import build_counters
from tests.support.system import REAL_CACHE, ROOT

BENCHTEST = (sys.executable, "-m", "benchtest")
TASK = "note"


class UnavailableError(Exception):
    """An optional program is not installed."""


@dataclass(frozen=True)
class Figure:
    what: str
    measured: str
    target: str
    met: bool


def program(name: str) -> str:
    path = shutil.which(name, path=search_path())
    if path is None:
        raise UnavailableError(f"{name} is not installed; see docs/performance.md")
    return path


def search_path() -> str:
    return f"{REAL_CACHE / 'bin'}{os.pathsep}{os.environ['PATH']}"


@contextlib.contextmanager
def scratch_home() -> Iterator[Home]:
    """With a build task that has no checks, so that no browser runs."""
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder).resolve())
        (home.tasks / TASK).mkdir(parents=True)
        (home.tasks / TASK / "prompt.md").write_text(prose(TASK, 2000) + "\n\nWrite a long story about them.")
        (home.tasks / TASK / "task.json").write_text('{"artifact": "note.md"}')
        yield home


@contextlib.contextmanager
def energy_counter() -> Iterator[None]:
    """On Linux, processes that start within it sample a stand-in for NVIDIA's. A Mac has counters."""
    if not shutil.which("cc"):
        raise UnavailableError("the stand-in for an energy counter needs a C compiler")
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, LD_LIBRARY_PATH=folder):
        build_counters(Path(folder))
        yield


def environment(home: Home) -> dict[str, str]:
    return {**os.environ, "BENCHTEST_HOME": str(home.root), "PATH": search_path()}


def run_cli(home: Home, *flags: object) -> Run:
    argv = [*BENCHTEST, "run", "--json", "--task", TASK, *map(str, flags)]
    done = subprocess.run(argv, cwd=ROOT, env=environment(home), capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return decode(Run, json.loads(done.stdout))


@dataclass(frozen=True)
class Dashboard:
    home: Home
    url: str
    pid: int

    def start(self, plan: Json) -> str:
        answer = fetch(f"{self.url}/api/runs", {"tasks": [TASK], **plan}, timeout_s=60)
        assert answer and "id" in answer.json, answer
        return str(answer.json["id"])

    def run(self, plan: Json) -> Run:
        run_id = self.start(plan)
        while active_run_id(self.home):
            time.sleep(0.1)
        time.sleep(0.1)  # the lock goes a moment before the server calls itself idle
        return load_run(self.home, run_id)


@contextlib.contextmanager
def dashboard(home: Home) -> Iterator[Dashboard]:
    argv = [*BENCHTEST, "serve", "--port", "0", "--no-browser"]
    with Child(argv, cwd=ROOT, env=environment(home), stdout=subprocess.PIPE, grace_s=6) as child:
        assert child.stdout
        url = next(word for word in child.stdout.readline().decode().split() if word.startswith("http"))
        yield Dashboard(home, url.rstrip("/"), child.pid)
