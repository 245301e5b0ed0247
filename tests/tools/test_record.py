"""`record`, by the real command."""

import contextlib
import json
import re
import signal
import sys
import tracemalloc

import pytest

from benchtest.cancel import Cancel
from benchtest.chat.client import complete, send
from benchtest.chat.http import exchange
from benchtest.chat.protocols.route import MESSAGES, RESPONSES
from benchtest.chat.reply import Reply
from benchtest.chat.target import Quirks, Target
from benchtest.meter import trace
from benchtest.meter.proxy import Meter
from benchtest.meter.request import RequestPolicy
from benchtest.records.plan import Settings
from benchtest.store.run_files import open_run
from benchtest.tasks.prose import prose
from benchtest.tasks.recording import recordings
from benchtest.tasks.replay import requests_in
from tests.support.fake_server import read_pids, start_cmd
from tests.support.scripted import ALL_PROTOCOLS, HANG, ScriptedServer, Whole, calls_tools, chunk, says
from tests.support.system import eventually, free_port

HI = [{"role": "user", "content": "hi"}]
WORDS = says("x" * 80)


@contextlib.contextmanager
def recording(cli, *flags, name="monday"):
    """Gives the process, and where a client sends."""
    with cli.start("record", "--json", "--name", name, *flags) as process:
        try:
            urls = (re.search(r"base URL is (\S+)", line) for line in process.stderr)
            yield process, Target(next(filter(None, urls))[1], "any", "sk-the-clients-own-key")
        finally:
            process.kill()


def ended(process):
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate()
    assert "Traceback" not in stderr
    return json.loads(stdout), process.returncode


def stored_text(folder):
    return "".join(f"{p}{p.read_text(errors='replace')}" for p in folder.rglob("*") if p.is_file())


def test_work_in_three_protocols_goes_unchanged_and_is_replayed_as_chat(cli, home, monkeypatch):
    monkeypatch.setenv("MY_KEY", "the-endpoints-own-key")
    asked = {"messages": HI, "temperature": 1.3, "max_tokens": 99_000, "reasoning_effort": "high", "seed": 4}
    message = {"system": "Be brief.", "messages": HI, "stream": True, "thinking": {"type": "adaptive"}}
    with ScriptedServer(WORDS, protocols=("messages",), key="the-endpoints-own-key") as server:
        port = free_port()
        flags = ("--endpoint", server.url, "--key-env", "MY_KEY", "--port", port)
        with recording(cli, *flags) as (process, target):
            assert target.base_url == f"http://127.0.0.1:{port}/v1"
            assert complete(target, asked).content == "x" * 80
            send(target, message, protocol=MESSAGES)
            send(target, {"input": "go", "stream": True, "reasoning": {"effort": "none"}}, protocol=RESPONSES)
            run, status = ended(process)
    counted = {"model": "scripted", "stream": True, "stream_options": {"include_usage": True}}
    unthinking = {"enable_thinking": False, "chat_template_kwargs": {"enable_thinking": False}}
    assert server.originals == [
        ("chat", {**asked, **counted}),
        ("messages", {**message, "model": "scripted"}),
        ("chat", {"messages": [{"role": "user", "content": "go"}], **counted, **unthinking}),
    ]
    (cell,) = run["cells"]
    assert (status, run["status"], cell["status"], cell["output_tokens"]) == (0, "done", "done", 60)
    assert [call["protocol"] for call in cell["calls"]] == ["chat", "messages", "responses"]
    assert (cell["recipe"]["temperature"], cell["recipe"]["max_tokens"]) == (None, None)
    assert re.search(r"spent .* on 3 calls\.", run["verdicts"][0]["reason"])
    assert "own-key" not in stored_text(home.root)

    with ScriptedServer(WORDS) as other:
        tasks = ("--task", "replay:monday", "--task", "replay:monday:1")
        replayed = cli.json("run", "--endpoint", other.url, *tasks)
        again = cli.json("record", "--name", "monday", "--endpoint", other.url, status=2)
        misspelt = cli.json("run", "--endpoint", other.url, "--task", "replay:mondy", status=2)
    assert run["id"] in again["error"] and "monday" in misspelt["error"]
    assert [cell["detail"]["requests"] for cell in replayed["cells"]] == [3, 1]
    texts = [request["messages"][0]["content"].partition("\n")[2] for request in other.requests]
    assert (texts, {r["max_tokens"] for r in other.requests}) == (["hi", "Be brief.", "go", "hi"], {20})


CLIENT = """
import json, os, signal, sys, time, urllib.request
signal.signal(signal.SIGINT, signal.SIG_IGN)
for maker, route in (("OPENAI", "/chat/completions"), ("ANTHROPIC", "/v1/messages")):
    url = os.environ[f"{maker}_BASE_URL"] + route
    body = {"messages": [{"role": "user", "content": "hi"}], "stream": True}
    print(len(urllib.request.urlopen(url, json.dumps(body).encode()).read()), "bytes came")
    os.kill(os.getppid(), signal.SIGINT)
    time.sleep(0.3)
sys.exit(3)
"""


def test_a_command_gets_both_urls_and_ctrl_c_and_ends_the_recording_and_its_server(cli, home, tmp_path):
    framework = {"start_cmd": start_cmd("--pids", tmp_path / "pids"), "model": "m"}
    home.config.write_text(json.dumps({"frameworks": {"fake": framework}}))
    done = cli("record", "--json", "--name", "a", "--framework", "fake", "--", sys.executable, "-c", CLIENT)
    (cell,) = json.loads(done.stdout)["cells"]
    assert (done.returncode, cell["status"], len(cell["calls"])) == (0, "done", 2)
    assert "ended with status 3" in done.stderr and "--task replay:a" in done.stderr
    assert len(read_pids(tmp_path / "pids")) == 1
    assert cli.json("run", "--framework", "fake", "--task", "replay:a")["cells"][0]["detail"]["requests"] == 2


def test_a_kill_loses_no_finished_call(cli, home):
    failure = Whole(500, {"error": "oh"})
    with ScriptedServer(WORDS, failure, WORDS, [chunk(content="half"), HANG], WORDS) as server:
        with recording(cli, "--endpoint", server.url) as (process, target):
            for _ in range(3):
                complete(target, {"messages": HI})
            eventually(
                lambda: (ids := recordings(home)) and len(open_run(home, ids["monday"]).cells[0].calls) == 3
            )
            complete(target, {"messages": HI}, on_delta=lambda _: process.kill())
        run = cli.json("report", run_id := recordings(home)["monday"])
        (cell,) = run["cells"]
        assert (run["status"], len(cell["calls"]), cell["output_tokens"]) == ("interrupted", 3, 40)
        assert "of which 1 failed" in run["verdicts"][0]["reason"] and cell["time"]["harness_s"] > 0
        assert "cannot be resumed" in cli.json("resume", run_id, status=2)["error"]
        replayed = cli.json("run", "--endpoint", server.url, "--task", "replay:monday")
    assert replayed["cells"][0]["detail"]["requests"] == 2


def test_a_recording_with_no_call_fails_and_frees_its_name(cli):
    with ScriptedServer(WORDS) as server:
        for _ in range(2):
            with recording(cli, "--endpoint", server.url) as (process, _):
                run, status = ended(process)
            assert (status, run["cells"][0]["failure"]) == (1, "no-request")


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--name", "../up"], "letters, digits"),
        (["--port", "{port}"], "in use"),
        (["--port", "70000"], "out of range"),
        (["--ctx", "4096"], "Leave them out"),
        (["--", "no-such-program"], "not a program"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(cli, home, flags, problem):
    with ScriptedServer(WORDS) as server:
        given = (flag.format(port=server.server_port) for flag in flags)
        done = cli("record", "--name", "a", "--endpoint", server.url, *given)
    assert (done.returncode, list(home.runs.glob("*.json"))) == (2, [])
    assert problem in done.stderr


def test_sharing_a_recording_or_its_replay_leaks_no_marker(cli, home):
    tool = {
        "type": "function",
        "function": {"name": "zebra_tool", "parameters": {"required": ["zebra_field"]}},
    }
    replies = (
        calls_tools(("zebra_tool", {"path": "zebra.py"})),
        Whole(500, {"error": "zebra.py is odd"}),
        WORDS,
    )
    with ScriptedServer(*replies, protocols=ALL_PROTOCOLS) as server:
        with recording(cli, "--endpoint", server.url, name="zebra-day") as (process, target):
            for turn in range(3):
                system = {"role": "system", "content": f"zebra {turn} {prose('s', 4000)}"}
                complete(target, {"messages": [system, *HI], "tools": [tool], "zebra_key": 1})
            recorded, _ = ended(process)
        tasks = ("--task", "replay:zebra-day", "--task", f"replay:{recorded['id']}/c001")
        replayed = cli.json("run", "--endpoint", server.url, *tasks)
    (finding,) = recorded["cells"][0]["findings"]
    assert (
        finding["kind"] == "tool-arguments-invalid" and finding["text"] in recorded["verdicts"][0]["reason"]
    )
    assert "zebra" in json.dumps(recorded) and "zebra" in json.dumps(replayed)
    cli.json("share", recorded["id"], replayed["id"])
    shared = stored_text(home.root / "community-results")
    assert recorded["id"] in shared and replayed["id"] in shared and "zebra" not in shared.lower()
    cli.json("validate", home.root / "community-results")


@contextlib.contextmanager
def verbatim_meter(path=None, quirks=None, paths=("/chat/completions",)):
    with ScriptedServer(says("ok", gap_s=0), chat_paths=paths) as server:
        target, policy = (
            Target(server.url, "m", None, quirks or Quirks()),
            RequestPolicy(Settings(), 9, verbatim=True),
        )
        with contextlib.closing(Meter(target, policy, path)) as meter:
            yield meter


def test_usage_that_the_client_did_not_ask_for_is_counted_and_not_sent():
    body = json.dumps({"messages": HI, "stream": True, "tools": []}).encode()
    with (
        verbatim_meter(quirks=Quirks(has_ollama_route=True)) as meter,
        exchange(f"{meter.target.base_url}/chat/completions", body) as call,
    ):
        sent = call.response.read()
    assert b"usage" not in sent and b'"ok"' in sent and sent.strip().endswith(b"[DONE]")
    assert (meter.calls[0].output_tokens, meter.calls[0].tokens_estimated) == (1, False)


def test_a_full_trace_says_where_it_ends_and_the_calls_are_still_measured(tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "MAX_TRACE_BYTES", 2500)
    with verbatim_meter(tmp_path / "trace") as meter:
        for turn in range(4):
            meter.ask({"messages": [{"role": "user", "content": str(turn) * 800}]}, Cancel())
    assert (len(meter.calls), list(requests_in(tmp_path / "trace"))) == (4, [0, 1])
    assert "ends before call 3" in meter.trace_ending


def test_a_long_session_in_another_protocol_is_stored_and_held_about_once(tmp_path):
    writer, turns = trace.TraceWriter(tmp_path / "trace"), []
    for index in range(100):
        blocks = [{"type": "text", "text": f"{index} {part}" * 200} for part in ("one", "two")]
        turns.append({"role": ("user", "assistant")[index % 2], "content": blocks})
        writer.add(index, {"system": "s" * 20_000, "messages": turns}, Reply("ok"), MESSAGES)
        writer.add(-1, {"system": "A side request.", "messages": HI}, Reply("ok"), MESSAGES)
    text_bytes = len(json.dumps(turns))
    assert (tmp_path / "trace").stat().st_size < 1.4 * text_bytes
    tracemalloc.start()
    requests = requests_in(tmp_path / "trace")
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(requests[99]["messages"]) == 101 and held_bytes < 3 * text_bytes
