"""The shared runner, with real processes in the real sandbox."""

import json
import threading
import tracemalloc
from dataclasses import replace
from pathlib import Path

import pytest

from benchtest.config import HarnessConfig
from benchtest.harnesses import agent, output
from benchtest.harnesses.agent import Agent
from benchtest.harnesses.agents.command import command_driver
from benchtest.harnesses.agents.hart import HART
from benchtest.harnesses.driver import Launch
from benchtest.home import Home
from benchtest.machine.sandbox.process import ConfinementError
from benchtest.tasks.base import BuildRequest
from tests.support.agents import AgentCell, sandbox, script_cmd, tagged_env
from tests.support.scripted import ScriptedServer, says
from tests.support.system import eventually


@pytest.fixture
def limits(monkeypatch):
    def lower(**changes):
        monkeypatch.setattr(agent, "LIMITS", replace(agent.LIMITS, check_every_s=0.05, **changes))

    return lower


def test_an_agent_gets_the_job_and_the_meter_in_a_data_folder_with_a_long_odd_name(tmp_path):
    home = Home(tmp_path.resolve() / ('données "à" moi, ' * 8).strip())
    job = BuildRequest("/Fix «it».", "out.md", {"src/in.txt": b"input\r\n"})
    cmd = script_cmd(tmp_path, "write('out.md', ask() + open('src/in.txt').read()); print('all done')")
    with ScriptedServer(says("reply ")) as server:
        cell = AgentCell(home, server.url, job)
        delivery = cell.run("mine", cmd)
    assert server.requests[0]["model"] == "scripted"
    assert server.requests[0]["messages"][0]["content"] == (
        "Work in the current folder, and save the result there as out.md. It already holds: src/in.txt."
        "\n\n/Fix «it»."
    )
    assert delivery.artifact.read_text() == "reply input\n"
    assert delivery.files == (cell.dir / "files/out.md",)
    assert (delivery.confinement, delivery.tool_calls, delivery.last_words) == (sandbox(), None, None)
    assert (cell.clock, cell.feed, cell.log) == (["start", "stop"], [("chat", "all done")], "all done\n")


def test_the_environment_is_minimal_and_the_home_private(home, tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "http_proxy", "SSH_AUTH_SOCK", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, "the user's")
    cell = AgentCell(home)
    cell.run("mine", script_cmd(tmp_path, "print(json.dumps(dict(os.environ)))"), {"EXTRA": "1"})
    env = json.loads(cell.log)
    assert "the user's" not in env.values()
    assert (env["HOME"], env["PWD"], env["EXTRA"]) == (str(cell.state_dir / "home"), str(cell.work_dir), "1")


def test_only_the_generated_settings_remain_of_the_private_state(home):
    script = (
        'cd "$HOME"; echo cache > cache; cat ../a/settings.json; echo changed > ../a/settings.json; chmod 0 .'
    )
    launch = Launch(("-c", script), settings={"a/settings.json": {"generated": True}})
    cell = AgentCell(home)
    cell.run_harness(
        Agent(
            replace(command_driver("mine", HarnessConfig(cmd=("sh",))), launch=lambda _: launch),
            HarnessConfig(),
        )
    )
    (kept,) = (path for path in cell.state_dir.rglob("*") if path.is_file())
    assert json.loads(kept.read_text()) == json.loads(cell.log) == {"generated": True}
    assert not any(cell.work_dir.iterdir())


def test_a_crash_is_in_the_last_words(home, tmp_path):
    delivery = AgentCell(home).run("mine", script_cmd(tmp_path, "print('no such flag'); sys.exit(3)"))
    assert (delivery.artifact, delivery.last_words) == (None, "mine exited with status 3: no such flag")


@pytest.mark.parametrize("confined", [True, False])
def test_cancelling_ends_every_descendant_and_keeps_the_work(confined, home, tmp_path, monkeypatch):
    code = """
    stubborn = "import os, signal, time; os.fork() and os._exit(0); signal.signal(15, signal.SIG_IGN); "
    stubborn += "open('ready', 'w'); time.sleep(600)"
    subprocess.Popen([sys.executable, "-c", stubborn], start_new_session=True).wait()
    write("index.html", "page")
    time.sleep(600)
    """
    if not confined:
        monkeypatch.setattr(agent, "choose_method", lambda *_: None)
    env, running = tagged_env()
    cell = AgentCell(home)

    def cancel_when_ready():
        eventually(lambda: (cell.work_dir / "ready").exists() and (cell.work_dir / "index.html").exists())
        cell.cancel.set(f"{len(running())}")

    threading.Thread(target=cancel_when_ready, daemon=True).start()
    delivery = cell.run("mine", script_cmd(tmp_path, code), env)
    assert int(cell.cancel.reason) >= 2
    assert (delivery.artifact.read_text(), delivery.last_words, running()) == ("page", None, set())


def test_a_server_left_running_does_not_hold_the_cell(home):
    env, running = tagged_env()
    assert AgentCell(home).run("mine", ("sh", "-c", "sleep 600 & echo page > index.html"), env).artifact
    assert running() == set()


@pytest.mark.parametrize("waiting_for_the_model", [False, True])
def test_an_agent_that_lingers_after_finishing_is_ended(waiting_for_the_model, home, monkeypatch):
    monkeypatch.setattr(agent, "LINGER_S", 0.2)
    wait_s = 1 if waiting_for_the_model else 600
    script = (
        f"""echo early > index.html; echo '{{"type": "done"}}'; sleep {wait_s} && echo late >index.html"""
    )
    cell = AgentCell(home)
    cell.meter_busy = lambda: waiting_for_the_model
    delivery = cell.run_harness(
        Agent(
            replace(command_driver("mine", HarnessConfig(cmd=("sh", "-c", script))), read=HART.read),
            HarnessConfig(),
        )
    )
    assert delivery.artifact.read_text() == ("late\n" if waiting_for_the_model else "early\n")
    assert len(cell.said("warning")) == (cell.idle_s >= agent.LINGER_S) == (not waiting_for_the_model)
    assert (delivery.halted, delivery.last_words) == (None, None)


@pytest.mark.parametrize("flood", ["yes", "cat /dev/zero"])
def test_a_flood_or_an_endless_line_costs_bounded_memory_and_disk(flood, home):
    script = f"echo first; {flood} | head -c 100000000; echo page > index.html; echo; echo last"
    cell = AgentCell(home)
    tracemalloc.start()
    try:
        delivery = cell.run("mine", ("sh", "-c", script))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert delivery.artifact
    assert peak_bytes < 10 * 2**20
    assert len(cell.log) < 2 * output.LOG_PART_BYTES + 100
    assert (cell.log[:6], cell.log[-5:]) == ("first\n", "last\n")
    assert "[benchtest left out 94 MiB here]" in cell.log


@pytest.mark.parametrize(
    ("lowered", "code", "reason"),
    [
        (
            {"processes": 12},
            "[subprocess.Popen(['sleep', '600']) for _ in range(14)]",
            "started more than 12 proc",
        ),
        (
            {"disk_bytes": 2**22},
            "[write(f'{os.environ[\"HOME\"]}/{n}', 'x' * 2**20) for n in range(6)]",
            "wrote more than 4 MiB",
        ),
        ({"files": 50}, "[write(f'd/{n}', '') for n in range(60)]", "made more than 50 files"),
        ({"memory_bytes": 2**27}, "held = os.urandom(2**10) * 2**17", "used more than 128 MiB of memory"),
    ],
)
def test_an_agent_past_a_limit_is_stopped_with_the_reason(lowered, code, reason, home, tmp_path, limits):
    limits(**lowered)
    env, running = tagged_env()
    cmd = script_cmd(tmp_path, f"write('index.html', 'page'); {code}; time.sleep(600)")
    delivery = AgentCell(home).run("mine", cmd, env)
    assert delivery.halted.startswith(f"mine was stopped because it {reason}")
    assert (delivery.artifact.read_text(), running()) == ("page", set())


def test_an_endless_file_ends_at_the_limit_and_is_not_kept(home, limits):
    limits(file_bytes=20 * 2**20)
    cell = AgentCell(home)
    delivery = cell.run("mine", ("sh", "-c", "yes > index.html; wc -c < index.html"))
    assert cell.log.split()[-1] == str(20 * 2**20)
    assert (delivery.artifact, delivery.files) == (None, ())
    assert delivery.last_words.startswith("Not kept: index.html.")


@pytest.mark.parametrize("consent", [False, True])
def test_without_a_working_sandbox_nothing_runs_unless_the_user_agreed(consent, home, broken_sandbox):
    cell = AgentCell(home, allow_unconfined=consent)
    cell.needs_sandbox = False
    cmd = ("sh", "-c", f"touch '{home.root}/ran'")
    if consent:
        assert cell.run("mine", cmd).confinement == "none"
    else:
        with pytest.raises(ConfinementError, match="No permissions"):
            cell.run("mine", cmd)
    assert (home.root / "ran").exists() == consent


def test_consent_does_not_turn_off_a_sandbox_that_works(home):
    assert AgentCell(home, allow_unconfined=True).run("mine", ("true",)).confinement == sandbox()


def open_descriptors():
    return len(list(Path("/dev/fd").iterdir()))


def test_cells_leave_no_threads_or_descriptors(home, tmp_path):
    cmd = script_cmd(
        tmp_path,
        "import http.client as h; (idle := h.HTTPConnection(base_url[7:-3])).connect(); ask()",
    )
    with ScriptedServer(says("hi")) as server:
        before = (threading.active_count(), open_descriptors())
        for _ in range(3):
            assert AgentCell(home, server.url).run("mine", cmd).last_words is None
        eventually(lambda: threading.active_count() <= before[0] and open_descriptors() <= before[1])
