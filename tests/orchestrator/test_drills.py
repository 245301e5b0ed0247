"""Faults of the server and the machine. Each gives a true row or a clear message, and loses no cell."""

import errno
import itertools
import json
import os
import resource
import shutil
import subprocess
import sys

import pytest

from benchtest.orchestrator import recorder
from benchtest.orchestrator.planning import prepare
from benchtest.orchestrator.planning.parse import parse_plan
from benchtest.store.run_files import journal_path, load_run, run_path
from tests.support.fake_server import read_pids
from tests.support.scripted import HANG, ScriptedServer, chunk, says
from tests.support.system import ROOT, eventually, is_alive


@pytest.fixture
def short_cap(monkeypatch):
    monkeypatch.setattr(prepare, "MIN_CELL_TIMEOUT_S", 1)
    return {"cell_timeout_s": 2}


def test_a_server_that_hangs_times_out_keeps_the_artifact_and_is_replaced(
    run_plan, home, fakes, short_cap, tmp_path
):
    fakes(a=("--hang-on", 1, "--pids", tmp_path / "pids"))
    first, _ = run_plan(frameworks=["a"], harnesses=["raw", "rawplus"], settings=short_cap).cells
    assert (first.status, first.failure) == ("error", "timeout")
    assert first.error.startswith("timeout after 2s: the server fell silent in the middle of a reply")
    assert "See the server's log" in first.error and first.error.endswith(first.recipe.server_log)
    assert (home.root / first.artifact).read_text() == "half"
    assert first.qa.score > 0
    assert first.wall_s >= 2
    assert first.ttft_s > 0
    assert len(read_pids(tmp_path / "pids")) == 2
    assert not any(map(is_alive, read_pids(tmp_path / "pids")))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (": keep-alive\n\n", "sent no token"),
        ("x", "sent no token"),
        (chunk(content="more "), "was not finished"),
    ],
)
def test_a_server_that_trickles_for_ever_meets_the_cap(run_plan, short_cap, step, cause):
    with ScriptedServer(lambda _: itertools.cycle([0.05, step]), says("A note.")) as server:
        first, second = run_plan(endpoints=[server.url], settings={**short_cap, "repeats": 2}).cells
    assert (first.failure, second.status) == ("timeout", "done")
    assert cause in first.error and "the time limit" in first.error


def test_an_endless_line_fails_the_cell_without_waiting_for_the_cap(run_plan):
    with ScriptedServer(lambda _: itertools.chain(["data: "], itertools.repeat("x" * 65536))) as server:
        (cell,) = run_plan(endpoints=[server.url]).cells
    assert cell.failure == "server"
    assert "over 8 MiB" in cell.error


def test_a_second_benchtest_is_refused_and_the_first_goes_on(cli, home, note):
    def after_the_second_has_tried(request):
        tried.append(cli("run", "--endpoint", server.url, "--task", "note"))
        return says("A note.")

    tried = []
    with ScriptedServer(after_the_second_has_tried) as server:
        run = cli.json("run", "--endpoint", server.url, "--task", "note")
    assert tried[0].returncode == 2
    assert f"in use by {run['id']}" in tried[0].stderr
    assert len(list(home.runs.glob("*.json"))) == 1


def test_a_killed_benchtest_leaves_its_finished_cells_and_no_server(cli, home, note, fakes, tmp_path):
    log, pids = tmp_path / "requests", tmp_path / "pids"
    fakes(a=("--hang-on", 2, "--requests", log, "--pids", pids, "--worker-mb", 200))
    with cli.start("run", "--framework=a", "--task=note", "--harness=raw", "--harness=rawplus") as process:
        eventually(lambda: log.exists() and len(log.read_text().splitlines()) == 2)
        process.kill()
    eventually(lambda: not any(map(is_alive, read_pids(pids))))
    (summary,) = cli.json("runs")
    assert summary["status"] == "interrupted"
    assert (
        json.loads(run_path(home, summary["id"]).read_text())["cells"][0]["peak_memory_bytes"] > 200 * 2**20
    )


def test_a_kill_in_the_middle_of_a_write_loses_only_that_write(cli, home, note):
    with ScriptedServer(says("A note.")) as server:
        run = cli.json("run", "--endpoint", server.url, "--task", "note", "--repeats", 3)
        first, second, third = run["cells"]
        path = run_path(home, run["id"])
        path.write_text(json.dumps({**run, "status": "running", "cells": [first]}))
        path.with_name(f".{path.name}.1-1.tmp").write_text('{"format": 1, "ce')
        journal_path(home, run["id"]).write_text(f"\n{json.dumps(second)}\n\n{json.dumps(third)[:200]}")
        resumed = cli.json("resume", run["id"])
    assert resumed["cells"][:2] == [first, second]
    assert (resumed["status"], len(resumed["cells"]), len(server.requests)) == ("done", 3, 4)
    assert not list(home.runs.glob(".*.tmp"))


def test_a_full_disk_ends_the_run_with_the_finished_cell_saved(run_plan, bench, home, monkeypatch):
    append, tries = recorder.append_cell, itertools.count(1)

    def fills_on_the_second_cell(*arguments):
        if next(tries) >= 2 and (home.runs / ".reserve").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        append(*arguments)

    with ScriptedServer(says("A note.")) as server:
        with monkeypatch.context() as patch:
            patch.setattr(recorder, "append_cell", fills_on_the_second_cell)
            run = load_run(home, run_plan(endpoints=[server.url], settings={"repeats": 4}).id)
        assert (run.status, len(run.cells)) == ("interrupted", 2)
        assert f"benchtest resume {run.id}" in run.error
        bench.resume(run.id)
        bench.wait()
    assert (bench.run.status, len(bench.run.cells), len(server.requests)) == ("done", 4, 4)


def test_a_run_file_that_can_grow_no_more_loses_no_finished_cell(cli, home, note):
    with ScriptedServer(says("A note.")) as server:
        with cli.start(
            "run", "--endpoint", server.url, "--task", "note", "--repeats", 40, "--cooldown", 0.1
        ) as process:
            if not hasattr(resource, "prlimit"):
                process.kill()
                pytest.skip("only Linux can limit a running process")
            process.stderr.readline()
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (30_000, 30_000))
            stderr = process.communicate()[1]
        (path,) = home.runs.glob("*.json")
        assert (process.returncode, "Traceback" in stderr) == (1, False)
        assert "Free some space" in stderr
        assert 0 < len(load_run(home, path.stem).cells) == len(server.requests) < 40


def test_a_read_only_data_folder_is_named_with_the_fix(home, note):
    command = [sys.executable, "-m", "benchtest", "run", "--endpoint", "http://127.0.0.1:1", "--task", "note"]
    if os.geteuid() == 0:  # permissions do not bind root, but a read-only mount does
        command = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--ro-bind", home.root, home.root, *command]
    home.root.chmod(0o555)
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    finally:
        home.root.chmod(0o755)
    assert done.returncode == 2
    assert f"{home.root} cannot be written" in done.stderr
    assert "BENCHTEST_HOME" in done.stderr


def test_a_data_folder_with_spaces_and_accents_works(cli, home, note, fakes, monkeypatch):
    fakes(a=())
    moved = home.root.rename(home.root.with_name("mes données 'été' $HOME"))
    monkeypatch.setenv("BENCHTEST_HOME", str(moved))
    (cell,) = cli.json("run", "--framework", "a", "--task", "note")["cells"]
    assert "Hello" in (moved / cell["artifact"]).read_text()


def test_stop_does_not_wait_for_a_silent_server_or_a_slow_load(bench, fakes, tmp_path):
    fakes(a=("--load-s", HANG, "--pids", tmp_path / "pids", "--worker-mb", 1))
    bench.start(parse_plan({"frameworks": ["a"], "tasks": ["note"]}))
    eventually(lambda: read_pids(tmp_path / "pids"))
    bench.close()
    assert (bench.run.status, bench.run.cells) == ("stopped", ())
    assert not any(map(is_alive, read_pids(tmp_path / "pids")))
