"""The Makefile, install.sh and the package, each used as a newcomer would."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from benchtest import __version__
from benchtest.config import Config, load_config
from benchtest.machine.child import Child
from tests.support.agents import sandbox
from tests.support.system import ROOT, eventually, free_port

SOURCES = "benchtest hart results index.html README.md LICENSE pyproject.toml .gitignore"
SET_UP = "Makefile install.sh config.example.json"


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "my clöne"
    folder.mkdir()
    for name in f"{SOURCES} {SET_UP}".split():
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """PATH as on a new Mac: the usual tools, and a python3 that is too old."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("sh", "make", "dirname", "cat", "cp", "mkdir", "rm", "find", "uname"):
        (folder / name).symlink_to(shutil.which(name))
    (folder / "python3").write_text("#!/bin/sh\nexit 1\n")
    (folder / "python3").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    for name in ("PYTHON", "PYENV_ROOT", "MAKEFLAGS", "ARGS"):
        monkeypatch.delenv(name, raising=False)
    return folder


def run(*argv, cwd, status=0):
    done = subprocess.run(list(map(str, argv)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def test_make_finds_a_newer_python(clone, programs):
    (programs / "python3.12").symlink_to(sys.executable)
    assert "usage: benchtest serve" in run("make", "run", "ARGS=--help", cwd=clone).stdout


def test_with_no_newer_python_make_says_how_to_get_one(clone, programs):
    script = (clone / "install.sh").read_text()
    for place in ("/opt/homebrew/", "/usr/local/", "/Library/"):  # where this machine may really have one
        script = script.replace(place, "/nowhere/")
    (clone / "install.sh").write_text(script)
    assert "brew install python" in run("make", "run", cwd=clone, status=2).stderr
    assert "is not Python 3.10" in run("make", "run", "PYTHON=python3", cwd=clone, status=2).stderr


def test_install_seeds_the_defaults_once_and_runs_doctor(clone, programs, home, tmp_path):
    (programs / "python3.12").symlink_to(sys.executable)
    assert "Model stores" in run(clone / "install.sh", cwd=tmp_path).stdout
    assert home.config.exists() and load_config(home) == Config()
    home.config.write_text('{"port": 1}')
    run("make", "setup", cwd=clone)
    assert home.config.read_text() == '{"port": 1}'


def test_make_clean_keeps_the_users_data(clone, programs):
    kept = (
        "config.json runs/r.json outputs/r/c/__pycache__/a.pyc logs/bench.log starter/models/m suites/s.json"
    )
    for name in (*kept.split(), ".venv/bin/python", "benchtest/cli/__pycache__/a.pyc"):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        (clone / name).touch()
    run("make", "clean", cwd=clone)
    assert all((clone / name).exists() for name in kept.split())
    assert not (clone / ".venv").exists() and not (clone / "benchtest/cli/__pycache__").exists()


def test_a_wheel_from_a_git_url_is_whole_needs_nothing_and_runs_anywhere(clone, tmp_path, monkeypatch):
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init",), ("add", "."), ("commit", "-m", "test")):
        run(*git, *command, cwd=clone)
    pip, venv = (sys.executable, "-m", "pip", "--disable-pip-version-check"), tmp_path / "venv"
    run(*pip, "wheel", "--no-index", "--no-build-isolation", f"git+{clone.as_uri()}", cwd=tmp_path)
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=tmp_path)
    wheel = next(tmp_path.glob("*.whl"))
    run(*pip, "--python", venv / "bin/python", "install", "--no-index", "--no-compile", wheel, cwd=tmp_path)

    site = next(venv.glob("lib/*/site-packages"))
    sources = run("git", "ls-files", "-z", "benchtest", "hart", cwd=clone).stdout.split("\0")
    assert [name for name in sources if not (site / name).exists()] == []
    assert (site / "benchtest/bundled/results/README.md").exists()

    shutil.rmtree(clone)
    monkeypatch.delenv("BENCHTEST_HOME")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    command, port = venv / "bin/benchtest", free_port()
    assert __version__ in run(command, "--version", cwd=os.sep).stdout
    report = json.loads(run(command, "doctor", "--json", cwd=os.sep).stdout)
    assert "Data folder: ~/" in run(command, "doctor", cwd=os.sep).stdout
    assert next(entry for entry in report["harnesses"] if entry["id"] == "hart")["found"]
    with Child([str(command), "serve", "--no-browser", "--port", str(port)], cwd=Path(os.sep)):
        assert b"Run Benchmark" in eventually(lambda: page(port))
    sandbox()
    diff = site / "benchtest/tasks/bugfix/solution.diff"
    assert "Works: 16/16" in run(command, "check", diff, "--task", "bugfix", cwd=os.sep).stdout


def page(port):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}/"
        ) as reply:
            return reply.read()
    except OSError:
        return None
