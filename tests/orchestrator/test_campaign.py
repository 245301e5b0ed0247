"""Plans, gates, pausing and resuming."""

import codecs
import gc
import itertools
import json
import os
import random
import time
from dataclasses import replace

import pytest

from benchtest.errors import InputError
from benchtest.machine.facts import Conditions
from benchtest.machine.watch import Watch
from benchtest.meter.proxy import Meter
from benchtest.orchestrator import session
from benchtest.orchestrator.planning.parse import load_plan, parse_plan
from benchtest.store.run_files import load_run, save_run
from tests.support.fake_server import read_pids
from tests.support.scripted import ScriptedServer, Whole, says
from tests.support.system import eventually, is_alive

PLAN = {
    "label": "Café",
    "model_sets": {"small": ["un", "deux"]},
    "frameworks": [{"id": "a", "models": ["small", "três"]}, "b=un"],
    "harnesses": ["raw", "rawplus"],
    "tasks": ["note"],
    "exclude": [{"framework": "a", "model": "deux", "harness": "rawplus", "reason": "it crashes"}],
    "anchor": {"framework": "b", "model": "un", "task": "note"},
    "settings": {"repeats": 2, "cell_timeout_s": 5},
}


def test_a_plan_file_is_previewed_whole_however_it_was_saved(cli, note, fakes, tmp_path):
    fakes(a=(), b=())
    text = json.dumps(PLAN, indent=1, ensure_ascii=False)
    (tmp_path / "clean.json").write_text(text)
    (tmp_path / "saved.json").write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    preview = cli.json("run", tmp_path / "clean.json", "--dry-run")
    assert load_plan(tmp_path / "saved.json") == load_plan(tmp_path / "clean.json")
    cells = preview["cells"]
    assert [cell["anchor"] for cell in cells] == [True] * 3 + [False] * 16
    assert [cell["model"] for cell in cells[3::2]] == ["un", "deux", "três", "un", "un", "três", "deux", "un"]
    assert [cell["skipped"] for cell in cells if cell["skipped"]] == ["excluded: it crashes"] * 2
    assert preview["plan"]["settings"]["cell_timeout_s"] == 60
    assert "5 s became 60 s" in preview["warnings"][0]


def test_excluded_cells_keep_their_rows_and_later_plans_get_an_estimate(run_plan, bench, fakes):
    fakes(a=())
    plan = {"frameworks": ["a"], "harnesses": ["raw", "rawplus"], "tasks": ["note"]}
    assert bench.preview(parse_plan(plan)).estimate_s is None
    done, skipped = run_plan(**plan, exclude=[{"harness": "*plus", "reason": "too slow"}]).cells
    assert (done.status, skipped.status, skipped.error) == ("done", "skipped", "excluded: too slow")
    assert bench.preview(parse_plan(plan)).estimate_s == pytest.approx(2 * done.wall_s, abs=0.06)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"frameworks": ["a"],\n "repeats": 3}', 'line 2: repeats: .* under "settings"'),
        ('{"frameworks": ["a",\n {"id": "b",\n "modles": []}]}', 'line 3: frameworks.1..modles: .*"models"'),
        ('{"settings": {\n "depths": [512, 3]}}', "line 2: settings.depths: 3 is out of range"),
        ('{"tasks": []}', "choose at least one"),
        ('{"settings": {"depths": [512, 512]}}', "512 is given twice"),
        ('{"settings": {"depths": [], "concurrency": []}}', "nothing to measure"),
    ],
)
def test_a_broken_plan_names_the_line_and_key(tmp_path, text, problem):
    (tmp_path / "plan.json").write_text(text)
    with pytest.raises(InputError, match=problem):
        load_plan(tmp_path / "plan.json")


def test_paths_in_a_plan_count_from_its_folder(tmp_path):
    (tmp_path / "mine").mkdir()
    written = {
        "tasks": ["./mine", "hello"],
        "frameworks": ["a=./mine"],
        "endpoints": [{"url": "localhost:1", "model": "./mine"}],
        "anchor": {"framework": "a", "task": "./mine"},
    }
    (tmp_path / "plan.json").write_text(json.dumps(written))
    plan, mine = load_plan(tmp_path / "plan.json"), str(tmp_path / "mine")
    assert (plan.tasks, plan.frameworks[0].models, plan.anchor.task) == ((mine, "hello"), (mine,), mine)
    assert plan.endpoints[0].models == ("./mine",)


def test_an_anchor_on_an_endpoint_is_the_model_that_it_names(bench):
    endpoints = [{"url": "localhost:1", "name": "e", "models": ["one", "two"]}]
    plan = parse_plan({"endpoints": endpoints, "anchor": {"framework": "e", "model": "two"}})
    assert {cell.model for cell in bench.preview(plan).cells if cell.anchor} == {"two"}


def test_fuzzed_plans_are_refused_with_a_message(tmp_path):
    rng, path = random.Random(4), tmp_path / "plan.json"
    junk = [
        "null",
        "[]",
        "{}",
        '""',
        "-1",
        "1e999",
        "true",
        '"="',
        '"a\\u0000/b"',
        "[[1]]",
        "9" * 5000,
        '"\\ud800."',
    ]
    refused = 0
    for _ in range(int(os.environ.get("BENCHTEST_FUZZ_ROUNDS", 600))):
        lines = json.dumps(PLAN, indent=1).split("\n")
        for at in rng.sample(range(len(lines)), 2):
            key, colon, _ = lines[at].partition(": ")
            if not lines[at].endswith(("[", "{", "]", "}", "],", "},")) or rng.random() < 0.1:
                lines[at] = (key + colon if colon else "") + rng.choice(junk) + "," * lines[at].endswith(",")
        path.write_text("\n".join(lines))
        try:
            assert load_plan(path).settings.repeats >= 1
        except InputError as error:
            assert "plan.json" in str(error)
            refused += 1
    assert refused > 100


def conditions_in_turn(monkeypatch, *turns):
    """This machine cannot be made to throttle or sleep, so its watch is told what it saw."""
    coming = itertools.chain(turns, itertools.repeat(Conditions()))

    class Told(Watch):
        def __exit__(self, *details):
            super().__exit__(*details)
            self.conditions = next(coming)

    monkeypatch.setattr(session, "Watch", Told)


def test_a_void_cell_is_retried_once_and_both_records_are_kept(run_plan, monkeypatch):
    conditions_in_turn(
        monkeypatch, Conditions(slept_s=600), Conditions(thermal="heavy"), Conditions(thermal="moderate")
    )
    with ScriptedServer(says("A note.")) as server:
        run = run_plan(endpoints=[server.url], settings={"repeats": 2})
    assert [(c.id, set(c.flags) - {"other-server", "lumped"}) for c in run.cells] == [
        ("c001", {"slept"}),
        ("c001-2", {"rerun", "throttled"}),
        ("c002", {"warm"}),
    ]
    assert len({request["messages"][0]["content"] for request in server.requests}) == 3


def test_a_loop_is_flagged_and_not_retried(run_plan):
    with ScriptedServer(says("I will write the note now. " * 40, "length", gap_s=0)) as server:
        (cell,) = run_plan(endpoints=[server.url], harnesses=["rawplus"]).cells
    assert "looping" in cell.flags
    assert len(server.requests) == 1


def test_failed_cells_can_be_run_again_alone(cli, note):
    with ScriptedServer(says("A note."), Whole(500, {"error": "boom"}), says("A note.")) as server:
        run = cli.json("run", "--endpoint", server.url, "--task", "note", "--repeats", 3, status=1)
        assert "did not fail" in cli("resume", run["id"], "--cell", "c001").stderr
        cells = cli.json("resume", run["id"], "--failed")["cells"]
    assert [(c["id"], c["status"]) for c in cells[1:]] == [
        ("c002", "error"),
        ("c002-2", "done"),
        ("c003", "done"),
    ]
    assert len(server.requests) == 4


def test_a_resume_refuses_a_changed_task_or_setting_by_name(run_plan, bench, note, fakes):
    fakes(a=())
    run = run_plan(frameworks=["a"])
    (note / "prompt.md").write_text("Write another note.")
    fakes(a=("--gap-s", 0))
    with pytest.raises(InputError, match=r"task note, frameworks\.a\.start_cmd"):
        bench.resume(run.id)


def test_a_run_is_not_resumed_on_another_machine(run_plan, bench, home, fakes):
    fakes(a=())
    run = run_plan(frameworks=["a"])
    save_run(home, replace(run, machine=replace(run.machine, chip="Another")))
    with pytest.raises(InputError, match="the machine"):
        bench.resume(run.id)


def test_a_pause_waits_for_the_cell_and_frees_the_machine(bench, fakes, tmp_path):
    fakes(a=("--pids", tmp_path / "pids", "--load-s", 1))
    bench.start(parse_plan({"frameworks": ["a"], "tasks": ["note"], "harnesses": ["raw", "rawplus"]}))
    eventually(lambda: read_pids(tmp_path / "pids"))
    bench.pause(True)
    eventually(lambda: bench.events.progress.phase == "paused")
    assert [cell.status for cell in bench.run.cells] == ["done"]
    assert not any(map(is_alive, read_pids(tmp_path / "pids")))
    bench.pause(False)
    bench.wait()
    assert (bench.run.status, len(bench.run.cells)) == ("done", 2)


def test_a_pause_does_not_wait_for_the_cool_down_and_another_cell(bench):
    with ScriptedServer(says("A note.")) as server:
        settings = {"repeats": 2, "cooldown_s": 3600}
        bench.start(parse_plan({"endpoints": [server.url], "tasks": ["note"], "settings": settings}))
        for paused, phase in ((False, "cooling"), (True, "paused"), (False, "cooling")):
            bench.pause(paused)
            eventually(lambda phase=phase: bench.events.progress.phase == phase)
    assert len(bench.run.cells) == 1


def test_a_campaign_killed_at_ten_random_moments_ends_with_each_cell_once(cli, home, note, fakes, tmp_path):
    rng, log, pids = random.Random(5), tmp_path / "requests", tmp_path / "pids"
    fakes(**dict.fromkeys("ab", ("--requests", log, "--pids", pids)))
    command = [
        "run",
        "--framework=a",
        "--framework=b",
        "--harness=raw",
        "--harness=rawplus",
        "--task=note",
        "--repeats=12",
    ]
    finished = {}
    for _ in range(10):
        with cli.start(*command) as process:
            assert "cells to do" in process.stderr.readline()
            time.sleep(rng.uniform(0, 0.7))
            process.kill()
        eventually(lambda: not any(map(is_alive, read_pids(pids))))
        (path,) = home.runs.glob("*.json")
        run, command = load_run(home, path.stem), ("resume", path.stem)
        assert run.status == "interrupted"
        assert finished.items() <= {cell.id: cell for cell in run.cells}.items()
        finished = {cell.id: cell for cell in run.cells}
    cells = cli.json(*command)["cells"]
    assert [(cell["id"], cell["status"]) for cell in cells] == [(f"c{n:03}", "done") for n in range(1, 49)]
    assert finished.items() <= {cell.id: cell for cell in load_run(home, path.stem).cells}.items()
    assert 48 <= len(log.read_text().splitlines()) <= 48 + 10


def test_no_cells_prompts_are_held_until_python_happens_to_collect_them(run_plan, fakes):
    def meters():
        return sum(type(each) is Meter for each in gc.get_objects())

    fakes(a=())
    gc.collect()
    gc.disable()
    try:
        before = meters()
        assert len(run_plan(frameworks=["a"], settings={"repeats": 2}).cells) == 2
        assert meters() == before
    finally:
        gc.enable()
