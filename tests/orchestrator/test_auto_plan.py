"""The first click's plan: who is entered, and how the work is cut to the budget."""

import json
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchtest.errors import InputError
from benchtest.orchestrator.planning import auto
from benchtest.orchestrator.planning.proposal import propose
from benchtest.orchestrator.planning.sizing import AIMED_ROUNDS, Speed, choose
from tests.support import stand_in
from tests.support.dashboard import Dashboard, configure, fake
from tests.support.scripted import ScriptedServer, Whole, says
from tests.support.system import eventually
from tests.support.weights import LLAMA, MiB, write_gguf, write_model

STORY = "All work and no play. " * 8
Q4_K_M, Q8_0 = 15, 7


@pytest.fixture
def install(home, tmp_path, monkeypatch):
    """Puts the named programs alone on PATH, and gives a folder of models."""
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path / "bin"), "/usr/bin", "/bin"]))

    def installed(*programs, **frameworks):
        for program in programs:
            stand_in.install(tmp_path / "bin" / program)
        configure(home, model_dirs=[str(tmp_path / "models")], frameworks=frameworks)
        (tmp_path / "models").mkdir(exist_ok=True)
        return tmp_path / "models"

    return installed


def four_bit(folder, **more):
    write_model(folder, {**LLAMA, "quantization": {"bits": 4, "group_size": 64}}, saved_by="mlx", **more)


def entered(proposal):
    return {entry.id: entry.models[0].rpartition("/")[2] for entry in proposal.plan.frameworks}


def test_one_model_in_two_formats_is_a_contest_and_other_bits_or_names_are_not(home, install, cli):
    models = install("llama-server", "mlx_lm.server")
    write_gguf(models / "Tiny-1B-Q8_0.gguf", file_type=Q8_0, size=3 * MiB)
    write_gguf(models / "Other-1B-Q4_K_M.gguf", file_type=Q4_K_M, size=4 * MiB)
    four_bit(models / "Tiny-1B-4bit")
    assert list(entered(propose(home))) == ["llamacpp"]
    [left_out, rival] = cli.json("run", "--dry-run")["warnings"]
    assert "another model: mlx-lm" in left_out and rival.startswith("A winner needs a second framework.")

    write_gguf(models / "Tiny-1B-Q4_K_M.gguf", file_type=Q4_K_M)
    found = entered(propose(home))
    assert found["mlxlm"] == "Tiny-1B-4bit" and found["llamacpp"].startswith("Tiny-1B-Q4_K_M")
    assert list(entered(propose(home, "Other-1B-Q4_K_M"))) == ["llamacpp"]
    with pytest.raises(InputError, match="Otter"):
        propose(home, "Otter-1B")


def test_the_users_model_comes_first_and_then_the_largest_that_is_quick(home, install):
    models = install("llama-server")
    for name, size in (("small", MiB), ("medium", 9 * MiB), ("huge", 2**40)):
        write_gguf(models / f"{name}.gguf", size=size)
    assert [name.partition(".")[0] for name in propose(home).models] == ["medium", "small"]
    install(llamacpp={"model": "small", "draft_model": "medium"})
    [entry] = propose(home).plan.frameworks
    assert entry.models[0].startswith("small") and entry.draft_model == ""


def test_with_nothing_installed_it_names_the_starter(install, cli):
    install()
    done = cli("run", "--auto")
    assert done.returncode == 2 and "`benchtest starter`" in done.stderr


def test_a_pipe_is_never_given_a_run_that_it_did_not_ask_for(home, install, cli):
    install(one=fake())
    done = cli("run")
    assert done.returncode == 2 and "--auto" in done.stderr and not cli.json("runs")


@pytest.mark.parametrize("flags", [("--task", "tetris"), ("--repeats", 3), ("--max-tokens", 99)])
def test_work_of_the_users_own_is_refused_and_not_dropped(install, cli, flags):
    install(one=fake())
    done = cli("run", "--auto", *flags)
    assert done.returncode == 2 and "chooses the work itself" in done.stderr


def test_the_work_fits_the_budget_and_a_quicker_machine_never_gets_less():
    rng = random.Random(1)
    for _ in range(60):
        read_tps, servers = 10 ** rng.uniform(1, 3.5), rng.randint(1, 4)
        slow, quick = ([Speed(1, read_tps * by, read_tps * by / 8, True)] * servers for by in (1, 3))
        little, more = (choose(speeds, 600, replays=True) for speeds in (slow, quick))
        round_s = sum(speed.start_s + speed.time_s(little) for speed in slow)
        assert round_s * AIMED_ROUNDS <= 600 or little.settings["depths"] == [128]
        assert more.new_tokens >= little.new_tokens
    mac, cpu = Speed(8, 350, 40, True), Speed(5, 20, 4, True)
    assert choose([mac, mac], 540, True).settings == {"session_requests": 6}
    assert choose([cpu], 560, True).settings == {"depths": [256], "max_tokens": 64}


def test_it_settles_leaves_out_a_server_that_fails_and_stores_a_plain_plan(home, install, cli):
    quick, slow = (fake("--say", STORY, "--gap-s", gap_s) for gap_s in (0.001, 0.006))
    install(quick=quick, slow=slow, broken=fake("--fail", "no such kernel"))
    run = cli.json("run", "--auto", "--budget", 0.6)
    [verdict] = run["verdicts"]
    assert verdict["task"] == "session" and verdict["leaders"][0]["framework"] == "quick"
    assert verdict["confirmed"] or verdict["rounds_left"]
    assert {cell["framework"] for cell in run["cells"]} == {"quick", "slow"}
    assert min(cell["repeat"] for cell in run["cells"]) == 1
    [why] = [warning for warning in run["warnings"] if warning.startswith("broken is left out")]
    assert "no such kernel" in why and "\n" not in why and (home.root / why.split()[-1]).is_file()
    requests = run["plan"]["settings"]["session_requests"]
    assert not run["plan"]["auto"] and {len(cell["calls"]) for cell in run["cells"]} == {requests}
    assert cli("resume", run["id"], "--budget", 0.02).returncode == 0


def test_a_server_that_hangs_as_it_starts_leaves_the_others_most_of_the_budget(
    install, run_plan, monkeypatch
):
    monkeypatch.setattr(auto, "MIN_START_LIMIT_S", 1)
    install(hung=fake("--load-s", 600), sound=fake("--say", STORY))
    run = run_plan(
        auto=True, tasks=["speed", "session"], frameworks=["hung", "sound"], settings={"budget_s": 30}
    )
    assert run.status == "done" and {cell.framework for cell in run.cells} == {"sound"}
    [why] = [warning for warning in run.warnings if warning.startswith("hung is left out")]
    assert "no completion within 10" in why and "follows the budget" in why


def test_a_server_that_refuses_tools_gives_nobody_a_walkover(home, cli):
    def script(request):
        if request.get("tools") and request["model"] == "plain":
            return Whole(400, {"error": {"message": "this model does not support tools"}})
        return says(STORY, gap_s=0.001)

    configure(home)
    with ScriptedServer(script, models=("able", "plain")) as server:
        run = cli.json(
            "run", "--auto", "--budget", 0.2, "--endpoint", server.url, "--model", "able", "--model", "plain"
        )
    assert {(cell["task"], cell["status"]) for cell in run["cells"]} == {("speed", "done")}
    assert "does not support tools" in run["warnings"][-1]


def test_when_every_server_fails_the_cells_say_why(install, cli):
    install(broken=fake("--fail", "no such kernel"))
    run = cli.json("run", "--auto", status=1)
    assert "no such kernel" in run["cells"][0]["error"] and not run["verdicts"][0]["leaders"]


def test_time_left_is_known_at_once_and_a_stop_during_the_measurement_can_be_resumed(home, install, cli):
    install(one=fake("--hang-on", 1))
    with Dashboard(cli) as dashboard:
        run_id = dashboard.post("/api/runs", {"auto": True, "frameworks": ["one"]})["id"]
        with dashboard.opened("GET", "/api/events") as events:
            updates = (json.loads(line[5:]) for line in events if line.startswith(b"data: {"))
            progress = next(u["progress"] for u in updates if u.get("progress", {}).get("phase") == "running")
        assert progress["total"] == 0 and 500 < progress["time_left_s"] <= 600
        dashboard.post("/api/stop")
        run = dashboard.finished(run_id)
    assert (run["status"], run["cells"], run["plan"]["auto"]) == ("stopped", [], True)
    with cli.start("resume", run_id) as process:
        assert any("Quick measurement: one" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130


def test_stop_ends_a_start_that_waits_on_a_silent_server(home, cli):
    configure(home)
    asked = []

    with ScriptedServer(says("hello")) as server, Dashboard(cli) as dashboard, ThreadPoolExecutor(1) as pool:

        class Silent(server.RequestHandlerClass):
            def do_GET(self):
                asked.append(self.path)
                self.rfile.read(1)

        server.RequestHandlerClass = Silent
        start = pool.submit(dashboard.ask, "POST", "/api/runs", {"endpoints": [server.url]})
        eventually(lambda: asked)
        dashboard.post("/api/stop")
        assert "stopped before it began" in start.result().error
        assert dashboard.get("/api/runs") == []
