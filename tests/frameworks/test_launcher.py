import json
import os
import signal
import socket
import subprocess
import sys
import threading

import pytest

from benchtest.cancel import Cancel
from benchtest.chat.client import complete
from benchtest.config import Config, FrameworkConfig, fill
from benchtest.frameworks import ports
from benchtest.frameworks.launch import launcher, log
from benchtest.frameworks.launch.launcher import reusable
from benchtest.frameworks.registry import frameworks
from benchtest.frameworks.server import StartError
from tests.support import stand_in
from tests.support.fake_server import read_pids, start_cmd
from tests.support.scripted import ScriptedServer, says
from tests.support.specs import spec_for
from tests.support.system import ROOT, eventually, free_port, is_alive

HELLO = {"messages": [{"role": "user", "content": "hello"}]}


def python(code):
    return [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{code}", "{port}"]


def warming_up(answer):
    """A server whose warm-ups get `answer`: an expression, in which `n` counts them from 0."""
    return python(
        "import itertools, threading\nfrom tests.support.scripted import *\n"
        "server, count = ScriptedServer(port=int(sys.argv[1])), itertools.count()\n"
        f"server.reply_to = lambda request, _: (lambda n: {answer})(next(count))\n"
        "with server: threading.Event().wait()"
    )


def test_the_table_has_the_built_in_ones_in_order_and_then_the_configs_own():
    config = {"mine": FrameworkConfig(name="Mine", start_cmd=("x",)), "vllm": FrameworkConfig(port=9000)}
    table = frameworks(Config(frameworks=config))
    assert {name: framework.port for name, framework in table.items()} == {
        **{"omlx": 7001, "mtplx": 7002, "mlxvlm": 7003, "mlxserve": 7004, "vllm": 9000, "mlxlm": 7006},
        **{"llamacpp": 7007, "ollama": 7008, "lmstudio": 1234, "litertlm": 7009},
        **{"cactus": 7010, "rapidmlx": 7011, "splash": 7012, "mine": 0},
    }
    assert list(table)[-1] == "mine"
    assert (table["mine"].name, table["mine"].needs_model_on_disk) == ("Mine", False)


def test_a_start_cmd_server_is_started_timed_recorded_and_stopped(start, tmp_path):
    framework = start.framework("fake", start_cmd=start_cmd("--load-s", 0.3, "--pids", tmp_path / "pids"))
    server = start(framework)

    assert server.target.base_url == f"http://127.0.0.1:{framework.port}/v1"
    assert complete(server.target, HELLO).content.startswith("```html")
    assert server.ours and server.died() is None
    assert list(server.pids) == read_pids(tmp_path / "pids")
    recipe = server.recipe
    assert recipe.load_s >= 0.3 and recipe.warmup_s > 0
    assert recipe.arguments[2:6] == ("--port", str(framework.port), "--model", "tiny")
    assert (recipe.ctx_tokens, recipe.prompt_cache, recipe.reused) == (None, None, False)
    assert "loading tiny" in (start.home.root / recipe.server_log).read_text()

    server.stop()
    assert not is_alive(server.pids[0])


def test_start_cmd_on_a_built_in_id_replaces_its_command(start, model):
    framework = start.framework("llamacpp", start_cmd=start_cmd("--say", "{model_path} {ctx} {max_tokens}"))
    chosen = model()
    assert framework.cannot_serve(chosen) is None
    server = start(framework, chosen)
    assert complete(server.target, HELLO).content == f"{chosen.path} 4096 512"
    assert (server.recipe.ctx_tokens, server.recipe.quantisation) == (4096, "4-bit")


def test_a_start_cmd_gets_the_id_and_quirks_of_the_server_that_it_turns_out_to_be(start, programs):
    listing = {"data": [{"id": "served-as", "owned_by": "vllm", "max_model_len": 2048}]}
    stand_in.install(programs / "wrapper", routes={"/v1/models": listing})
    server = start(start.framework("mine", start_cmd=["wrapper", "--port", "{port}"], port=None))
    assert server.target.model == "served-as"
    assert server.target.quirks.force_length_body == {"ignore_eos": True}
    assert server.recipe.ctx_tokens == 2048
    assert "not the run's 4,096" in server.recipe.notes[0]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({}, "needs a start_cmd"),
        ({"start_cmd": ["no-such-server --port {port}"]}, "each argument an item of its own"),
        ({"start_cmd": [sys.executable], "port": None}, "Put {port} in"),
    ],
)
def test_a_framework_that_cannot_run_says_what_to_change(start, config, words):
    framework = start.framework("mine", **config)
    assert not framework.probe(start.home).found
    with pytest.raises(StartError, match=words):
        start(framework)


def test_a_failed_start_shows_the_telling_lines(start):
    code = (
        "print('error: unknown architecture \\x1b[31mqwen9\\x1b[0m')\n"
        "for n in range(50): print('tensor', n)\nsys.exit(3)"
    )
    with pytest.raises(StartError) as raised:
        start(start.framework("fake", start_cmd=python(code)))
    opening, *quoted = str(raised.value).splitlines()
    assert opening.startswith(
        'fake did not start: it exited with status 3. Its log says: "error: unknown architecture qwen9".'
    )
    assert quoted == [
        "From logs/server.log:",
        "  error: unknown architecture qwen9",
        "  tensor 49",
    ]


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("SIGILL", r"\(illegal instruction\)\. It was built for another processor"),
        ("SIGSEGV", r"\(segmentation fault\)"),
    ],
)
def test_a_crash_is_named_in_words(start, name, told):
    code = f"import os, signal; os.kill(os.getpid(), signal.{name})"
    with pytest.raises(StartError, match=told):
        start(start.framework("fake", start_cmd=python(code)))


def test_a_server_is_ready_only_when_a_completion_succeeds(start):
    answer = "Whole(503, dict(error='loading')) if n < 3 else says(str(n))(request)"
    server = start(start.framework("fake", start_cmd=warming_up(answer)))
    assert complete(server.target, HELLO).content == "5"


def test_a_server_that_stays_up_without_its_model_fails_with_its_message(start):
    with pytest.raises(StartError, match="warm-up failed: HTTP 404: no weights here"):
        start(start.framework("fake", start_cmd=warming_up("Whole(404, dict(error='no weights here'))")))


@pytest.mark.parametrize(
    "command", [start_cmd("--load-s", 600), warming_up("[HANG]")], ids=["load", "warm-up"]
)
def test_a_start_that_hangs_times_out(start, command):
    with pytest.raises(StartError, match=r"no completion within 1\.50 s"):
        start(start.framework("fake", start_cmd=command), timeout_s=1.5)


def test_a_death_is_told_with_the_logs_last_words(start):
    server = start(start.framework("fake", start_cmd=start_cmd("--die-on", 1, "--worker-mb", 0)))
    assert complete(server.target, HELLO).error
    assert "exited with status 70" in server.died()
    assert "fatal error: out of memory" in server.died()


def test_the_log_stays_bounded_and_an_endless_line_blocks_nothing(start, monkeypatch):
    monkeypatch.setattr(log, "MAX_LOG_BYTES", 100_000)
    with pytest.raises(StartError, match="the last error") as raised:
        start(start.framework("fake", start_cmd=python("print('x' * 3_000_000); sys.exit('the last error')")))
    assert len(str(raised.value)) < 1000
    assert sorted(path.name for path in start.log.parent.iterdir()) == ["server.log", "server.log.1"]
    assert sum(path.stat().st_size for path in start.log.parent.iterdir()) < 300_000


def test_a_log_that_cannot_be_written_stops_nothing(start):
    (start.home.root / "file").touch()
    server = start(start.framework("fake", start_cmd=start_cmd()), log_path=start.home.root / "file/a.log")
    assert complete(server.target, HELLO).error is None


def test_keys_in_a_command_or_its_env_are_used_and_never_recorded(start):
    command = [*warming_up("says('ok')(request)"), "--api-key", "sesame-1234", "--hf-token=abc"]
    command[2] = "import os, sys; print(sys.argv, os.environ['MY_TOKEN'], flush=True)\n" + command[2]
    server = start(start.framework("fake", start_cmd=command, env={"MY_TOKEN": "token-5678"}))
    server.stop()
    assert server.target.headers == {"Authorization": "Bearer sesame-1234"}
    assert server.recipe.arguments[-3:] == ("--api-key", "[hidden]", "--hf-token=[hidden]")
    recorded = start.log.read_text() + repr(server.recipe)
    assert "'[hidden]'" in start.log.read_text()
    assert "sesame-1234" not in recorded and "token-5678" not in recorded


def test_no_loopback_request_goes_to_the_users_proxy(start, monkeypatch):
    """Neither benchtest's own, nor one that the server makes to itself with urllib."""
    code = (
        "import threading, urllib.request\nfrom tests.support.scripted import *\n"
        "with ScriptedServer() as worker: urllib.request.urlopen(worker.url + '/models', timeout=20)\n"
        "with ScriptedServer(says('direct'), port=int(sys.argv[1])): threading.Event().wait()"
    )
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        server = start(start.framework("fake", start_cmd=python(code)))
        assert complete(server.target, HELLO).content == "direct"
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_a_cancel_during_the_load_leaves_no_worker(start, tmp_path):
    pids, cancel = tmp_path / "pids", Cancel()
    command = start_cmd("--load-s", 600, "--worker-mb", 200, "--pids", pids)
    threading.Thread(target=lambda: eventually(lambda: read_pids(pids)) and cancel.set("stopped")).start()
    with pytest.raises(StartError, match="stopped"):
        start(start.framework("fake", start_cmd=command), cancel=cancel)
    assert [is_alive(pid) for pid in read_pids(pids)] == [False, False]


def test_a_killed_servers_worker_is_gone_before_stop_returns(start, tmp_path):
    server = start(
        start.framework("fake", start_cmd=start_cmd("--worker-mb", 0, "--pids", tmp_path / "pids"))
    )
    parent, worker = read_pids(tmp_path / "pids")
    os.kill(parent, signal.SIGKILL)
    server.stop()
    assert not is_alive(worker)
    assert "memory runs out" in server.died()


def test_no_worker_outlives_a_killed_benchtest(home, cli, tmp_path):
    pids = tmp_path / "pids"
    command = start_cmd("--hang-on", 1, "--worker-mb", 0, "--pids", pids, "--requests", tmp_path / "asked")
    home.config.write_text(json.dumps({"frameworks": {"fake": {"start_cmd": command, "model": "tiny"}}}))
    with cli.start("run", "--framework", "fake", "--task", "custom", "--prompt", "Hello") as run:
        try:
            eventually((tmp_path / "asked").exists)
        finally:
            run.kill()
    assert len(read_pids(pids)) == 2
    eventually(lambda: not any(map(is_alive, read_pids(pids))))


def test_a_decoy_on_the_port_is_neither_measured_nor_killed(start):
    with ScriptedServer(says("decoy"), models=("tiny",)) as decoy:
        framework = start.framework("fake", start_cmd=start_cmd("--say", "ours"), port=decoy.server_port)
        assert reusable(framework, spec_for(ref="tiny"), None) is None
        server = start(framework)
        assert complete(server.target, HELLO).content == "ours"
        assert any(f"Port {decoy.server_port} is in use" in line for line in start.said)
        server.stop()
        assert ports.is_listening(decoy.server_port) and not decoy.requests


def test_a_command_with_a_fixed_port_fails_when_it_is_taken(start):
    with ScriptedServer(says("decoy")) as decoy:
        command = fill(tuple(start_cmd()), port=decoy.server_port)
        with pytest.raises(StartError, match="port in use"):
            start(start.framework("fake", start_cmd=command, port=decoy.server_port))


def test_a_decoy_that_takes_the_port_during_the_load_is_not_measured(start, tmp_path):
    pids, port, decoys = tmp_path / "pids", free_port(), []
    # The first start is slow, and the second is not.
    command = ["sh", "-c", f'if [ -e "{pids}" ]; then exec "$@"; else exec "$@" --load-s 600; fi', "sh"]

    def intrude():
        eventually(lambda: read_pids(pids))
        decoys.append(ScriptedServer(says("decoy"), port=port, models=("tiny",)).__enter__())

    threading.Thread(target=intrude).start()
    server = start(
        start.framework("fake", start_cmd=command + start_cmd("--say", "ours", "--pids", pids), port=port)
    )
    assert complete(server.target, HELLO).content == "ours"
    assert [is_alive(pid) for pid in read_pids(pids)] == [False, True]
    assert ports.is_listening(port)
    decoys[0].__exit__()


def test_another_benchtests_server_is_not_reused(start):
    framework = start.framework("fake", start_cmd=start_cmd())
    first, second = start(framework), start(framework)
    assert second.ours and second.target.base_url != first.target.base_url
    second.stop()
    assert first.died() is None


def test_the_users_own_run_of_a_start_cmd_is_reused_and_left_running(start):
    framework = start.framework("fake", start_cmd=start_cmd())
    with subprocess.Popen(fill(framework.config.start_cmd, port=framework.port, model="tiny")) as theirs:
        try:
            eventually(lambda: ports.is_listening(framework.port))
            assert reusable(framework, spec_for(ref="tiny"), None) == (theirs.pid,)
            assert reusable(framework, spec_for(ref="another"), None) is None
            server = start(framework)
            assert (server.ours, server.recipe.reused, server.recipe.arguments) == (False, True, None)
            assert "Reusing" in start.said[0]
            server.stop()
            assert server.died() is None
        finally:
            theirs.kill()
    assert "no longer listens" in server.died()


def test_a_command_that_ignores_the_chosen_model_is_noted(start):
    server = start(start.framework("fake", start_cmd=fill(tuple(start_cmd()), model="fixed")))
    assert server.target.model == "fixed"
    assert server.recipe.notes == ('Its start_cmd is not given the chosen model, and serves "fixed".',)


def test_a_listener_that_never_answers_is_passed_over(start, programs, model, monkeypatch):
    monkeypatch.setattr(launcher, "RECOGNITION_S", 0.2)
    stand_in.install(programs / "vllm")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert start(start.framework("vllm", port=mute.getsockname()[1]), model()).ours
