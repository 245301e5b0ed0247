"""`benchtest run`, from the command line to the saved file."""

import json
import signal

import pytest

from tests.support.fake_server import read_pids
from tests.support.scripted import DONE, ScriptedServer, Whole, chunk, says, usage
from tests.support.system import ROOT, eventually, free_port, is_alive

HELLO = (ROOT / "tests/tasks/solutions/hello/inline.html").read_text().strip()


def test_a_run_measures_scores_and_saves(cli, home):
    reply = f"<think>\n```html\n<html>a draft</html>\n```\n</think>\n```html\n{HELLO}\n```"
    with ScriptedServer(says(reply, prompt=120, cached=20, gap_s=0.005)) as server:
        run = cli.json("run", "--endpoint", f"mine={server.url}", "--price", 1, 2)
    assert run == json.loads((home.runs / f"{run['id']}.json").read_text())
    (cell,) = run["cells"]
    assert (run["format"], run["status"], cell["status"]) == (1, "done", "done")
    assert (cell["framework"], cell["model"], cell["harness"], cell["task"]) == (
        "mine",
        "scripted",
        "raw",
        "hello",
    )
    assert (cell["prompt_tokens"], cell["cached_tokens"], cell["output_tokens"]) == (
        120,
        20,
        -(-len(reply) // 4),
    )
    assert cell["pp"] == pytest.approx(100 / cell["ttft_s"], rel=1e-3)
    assert cell["tgs"] > 0
    assert cell["cost_usd"] == pytest.approx((120 + 2 * cell["output_tokens"]) / 1e6)
    assert (home.root / cell["artifact"]).read_text() == HELLO
    assert (cell["qa"]["score"], cell["works"]["passed"]) == (100, cell["works"]["total"])
    assert 0 < cell["detail"]["overhead_chars"] < 100
    assert run["verdicts"][0]["leaders"] == [{"framework": "mine", "model": "scripted", "harness": "raw"}]
    assert run["id"] in (home.logs / "bench.log").read_text()
    assert not (home.work / run["id"]).exists()


def test_words_are_an_artifact_only_for_a_custom_prompt(run_plan, home):
    with ScriptedServer(says("An old pond; a frog jumps in.")) as server:
        run = run_plan(endpoints=[server.url], tasks=["custom", "hello"], prompts={"custom": "A haiku."})
    custom, hello = run.cells
    assert (custom.status, custom.detail.screenshot, hello.failure) == ("done", None, "no-artifact")
    assert (home.root / custom.artifact).read_text() == "An old pond; a frog jumps in."


def test_without_json_it_prints_a_table_and_the_verdict(cli, note):
    with ScriptedServer(says("A note \x1b[2J about nothing.")) as server:
        done = cli("run", "--endpoint", f"mine={server.url}", "--task", "note")
    assert done.returncode == 0
    assert "TGS" in done.stdout
    assert "note: " in done.stdout
    assert "Done in" in done.stderr


def test_frameworks_take_turns_and_leave_nothing_behind(cli, note, fakes, tmp_path):
    log, pids = tmp_path / "requests", tmp_path / "pids"
    fakes(**dict.fromkeys("ab", ("--requests", log, "--pids", pids)))
    flags = "--framework a=one --framework b=two --harness raw --harness rawplus --task note --repeats 2"
    run = cli.json("run", *flags.split())
    sent = [json.loads(line) for line in log.read_text().splitlines()]
    assert [request["model"] for request in sent] == ["one"] * 2 + ["two"] * 4 + ["one"] * 2
    salts = {}
    for cell, request in zip(run["cells"], sent, strict=True):
        salts.setdefault((cell["harness"], cell["repeat"]), set()).add(request["messages"][0]["content"][:14])
        assert cell["recipe"]["load_s"] > 0
        assert cell["peak_memory_bytes"] > 2**20
    assert [len(same_cell) for same_cell in salts.values()] == [1] * 4
    assert len(set.union(*salts.values())) == 4
    assert len(read_pids(pids)) == 4
    assert not any(map(is_alive, read_pids(pids)))


def test_a_failed_start_shows_its_log_and_the_run_goes_on(cli, home, note, fakes):
    fakes(bad=("--fail", "error: no weights found"), good=())
    bad, good = cli.json("run", "--framework", "bad", "--framework", "good", "--task", "note", status=1)[
        "cells"
    ]
    assert (bad["status"], bad["failure"], bad["tgs"], good["status"]) == ("error", "start", None, "done")
    assert "no weights found" in bad["error"]
    assert "no weights found" in (home.root / bad["recipe"]["server_log"]).read_text()


def test_a_server_that_dies_fails_its_cell_and_is_started_again(run_plan, fakes):
    fakes(a=("--die-on", 2))
    run = run_plan(
        frameworks=["a"], harnesses=["raw", "rawplus"], tasks=["note", "custom"], prompts={"custom": "x"}
    )
    assert [cell.status for cell in run.cells] == ["done", "error", "done", "error"]
    assert run.cells[1].error.startswith("the server died")
    assert "out of memory" in run.cells[1].error


@pytest.mark.parametrize(
    ("reply", "failure", "words"),
    [
        (Whole(500, {"error": "boom"}), "server", "HTTP 500: boom"),
        (Whole(500, {"error": "llama runner: context deadline exceeded"}), "server", "deadline"),
        ([chunk(content="half")], "server", "cut off"),
        (
            Whole(400, {"error": {"message": "request exceeds the available context size"}}),
            "context",
            "too small",
        ),
        ([chunk(reasoning="hm, " * 9), chunk("length"), usage(9, 9), DONE], "thinking", "while thinking"),
        (says("<think>still at it", "length"), "thinking", "while thinking"),
        ([chunk("stop"), usage(9, 1), DONE], "no-artifact", "nothing was written"),
    ],
)
def test_an_error_row_names_the_layer_that_failed(run_plan, reply, failure, words):
    with ScriptedServer(reply) as server:
        (cell,) = run_plan(endpoints=[server.url], harnesses=["rawplus"]).cells
    assert (cell.status, cell.failure, len(server.requests)) == ("error", failure, 1)
    assert words in cell.error
    assert ("truncated" in cell.flags) == (failure == "thinking")


def test_one_broken_reply_that_is_retried_leaves_the_rates_ranked(run_plan):
    with ScriptedServer([chunk(content="half")], says("It is hard to say, really.")) as server:
        (cell,) = run_plan(endpoints=[server.url], tasks=["reasoning"]).cells
    assert (cell.status, cell.calls[0].tokens_estimated) == ("done", True)
    assert "estimated" not in cell.flags
    with ScriptedServer([chunk(content="A note."), chunk("stop"), DONE]) as server:
        assert "estimated" in run_plan(endpoints=[server.url]).cells[0].flags


def test_raw_plus_continues_where_raw_is_cut_off(run_plan, home):
    first, rest = says("Dear team, the launch is on Mon", "length"), says("the launch is on Monday at nine.")
    with ScriptedServer(first, first, rest) as server:
        raw, plus = run_plan(endpoints=[server.url], harnesses=["raw", "raw+"]).cells
    assert "truncated" in raw.flags
    assert "truncated" not in plus.flags
    assert (home.root / plus.artifact).read_text() == "Dear team, the launch is on Monday at nine."
    assert (plus.detail.continuations, len(plus.calls), plus.output_tokens) == (1, 2, 16)
    assert server.requests[2]["messages"][0] == server.requests[1]["messages"][0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_keeps_the_partial_results(cli, home, note, fakes, tmp_path, number):
    log, pids = tmp_path / "requests", tmp_path / "pids"
    fakes(a=("--hang-on", 2, "--requests", log, "--pids", pids, "--worker-mb", 1))
    with cli.start(
        "run", "--json", "--framework=a", "--task=note", "--harness=raw", "--harness=rawplus"
    ) as process:
        eventually(lambda: log.exists() and len(log.read_text().splitlines()) == 2)
        process.send_signal(number)
        stdout, stderr = process.communicate()
    run = json.loads(stdout)
    assert "estimates" not in stderr
    assert (process.returncode, run["status"]) == (130, "stopped")
    assert [cell["status"] for cell in run["cells"]] == ["done", "stopped"]
    assert not any(map(is_alive, read_pids(pids)))

    resumed = cli.json("resume", run["id"])
    assert [(cell["id"], cell["status"]) for cell in resumed["cells"]] == [("c001", "done"), ("c002", "done")]
    assert resumed["cells"][0] == run["cells"][0]


def test_a_proxy_in_the_environment_is_not_used(cli, note, fakes, monkeypatch):
    fakes(a=())
    with ScriptedServer(Whole(502, {})) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        assert cli.json("run", "--framework", "a", "--task", "note")["cells"][0]["status"] == "done"
    assert not proxy.requests


def test_a_key_reaches_the_endpoint_and_no_file(cli, home, note, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-very-secret")
    with ScriptedServer(Whole(401, {"error": "sk-very-secret has expired"})) as server:
        done = cli("run", "--endpoint", server.url, "--key-env", "MY_KEY", "--task", "note")
    assert server.headers[0]["Authorization"] == "Bearer sk-very-secret"
    assert "has expired" in done.stderr
    written = b"".join(path.read_bytes() for path in home.root.rglob("*") if path.is_file())
    assert "very-secret" not in done.stdout + done.stderr + written.decode()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "Choose a framework"),
        ("--framework mlxml", 'Did you mean "mlxlm"'),
        ("--framework a --harness pie", 'Did you mean "pi"'),
        ("--framework a --task tetriss", 'Did you mean "tetris"'),
        ("--framework a --task custom", "needs a prompt"),
        ("--framework a --task writing", "--judge"),
        ("--framework a --task hello --task tetris --prompt x", "which task"),
        ("--framework a --repeats 0", "repeats: 0 is out of range"),
        ("--framework a --framework a", "twice"),
        ("--framework llamacpp=nowhere", "nowhere"),
        ("--endpoint http://127.0.0.1:{port}", "127.0.0.1"),
        ("--endpoint http://127.0.0.1:{port} --model m --key-env UNSET_KEY", "is not set"),
        ("missing.json", "does not exist"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(cli, home, fakes, tmp_path, flags, words):
    fakes(a=("--pids", tmp_path / "pids"))
    done = cli("run", *flags.format(port=free_port()).split())
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert not read_pids(tmp_path / "pids")
    assert not list(home.runs.glob("*.json"))
