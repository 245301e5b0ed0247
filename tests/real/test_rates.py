"""Real agents with granite, which calls tools: the meter's rates against the servers' own."""

import contextlib
import json
import os
import subprocess
import urllib.request

import pytest

from benchtest.chat.http import fetch
from benchtest.chat.protocols import ollama
from tests.support.scripted import ScriptedServer
from tests.support.system import ROOT, eventually, free_port

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]

GRANITE = "granite-4.0-350m-Q8_0.gguf"
CTX_TOKENS = 8192  # pi keeps 4,096 of a context free


@pytest.fixture(autouse=True)
def quickest_build(real, monkeypatch):
    monkeypatch.setenv("PATH", f"{real / 'llamacpp-native/bin'}{os.pathsep}{os.environ['PATH']}")


def cells_of(cli, *contestant):
    options = (
        "--task",
        "hello",
        "--repeats",
        1,
        "--ctx",
        CTX_TOKENS,
        "--max-tokens",
        200,
        "--temperature",
        0,
    )
    # Each run salts its prompt anew, and with some salts so small a model writes no call that parses.
    for _ in range(6):
        done = cli("run", *contestant, *options, "--cell-timeout", 600, "--json")
        cells = json.loads(done.stdout)["cells"]
        if all(any(call["tool_calls"] for call in cell["calls"]) for cell in cells):
            return cells
    raise AssertionError(cells)


def answering(url):
    eventually(lambda: (answer := fetch(url)) and answer.status == 200, timeout_s=120)


def without_timings(url, timings):
    """A scripted reply that is llama-server's own, but for its timings, which go to `timings`."""

    def reply(request):
        timings.append(own := {})
        sent = urllib.request.Request(f"{url}/v1/chat/completions", json.dumps(request).encode())
        with urllib.request.urlopen(sent) as response:
            for line in response:
                if line.startswith(b"data: {"):
                    event = json.loads(line[5:])
                    own.update(event.pop("timings", {}))
                    yield event
                elif line.strip():
                    yield line + b"\n"

    return reply


@pytest.mark.parametrize("harness", ["hart", "pi"])
def test_with_its_timings_hidden_the_meter_agrees_with_llama_server(harness, cli, real):
    port, timings = free_port(), []
    url = f"http://127.0.0.1:{port}"
    serve = ["llama-server", "-m", real / "granite" / GRANITE, "--port", str(port), "-c", str(CTX_TOKENS)]
    with subprocess.Popen([*serve, "-t", "1", "-np", "1"], stderr=subprocess.DEVNULL) as server:
        try:
            answering(f"{url}/health")
            with ScriptedServer(without_timings(url, timings)) as hider:
                (cell,) = cells_of(cli, "--endpoint", hider.url, "--harness", harness)
        finally:
            server.terminate()
    assert (cell["tgs"] or cell["pp"]) and not any(call["server"] for call in cell["calls"])
    # Its clock for decoding starts at the first token.
    for name, basis, key, untimed in (("tgs", "decode", "predicted", 1), ("pp", "prefill", "prompt", 0)):
        pairs = zip(cell["calls"], timings, strict=True)
        timed = [(call[f"{basis}_tokens"], own) for call, own in pairs if own and call[f"{basis}_tokens"]]
        if cell[name] is None:  # on a busy machine, the pace may be too uneven to place the unseen tokens
            continue
        # Over the same tokens: a call that was timed in part weighs as much as that part.
        own_s = sum(tokens * own[f"{key}_ms"] / 1000 / (own[f"{key}_n"] - untimed) for tokens, own in timed)
        own_rate = sum(tokens for tokens, _ in timed) / own_s
        print(f"{harness} {name}: {cell[name]} on {cell[f'{name}_coverage']}, against {own_rate:.4f}")
        assert cell[name] == pytest.approx(own_rate, rel=0.05)


@contextlib.contextmanager
def ollama_with_granite(real, folder, monkeypatch):
    """In a store of its own, which outlasts it. Gives its URL."""
    (folder / GRANITE).symlink_to(real / "granite" / GRANITE)
    modelfile = folder / "Modelfile"
    modelfile.write_text((ROOT / "tests/real/granite.Modelfile").read_text() + "\nPARAMETER num_thread 1\n")
    monkeypatch.setenv("OLLAMA_MODELS", str(folder / "store"))
    url = f"http://127.0.0.1:{free_port()}"
    env = {**os.environ, "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    quietly = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["ollama", "serve"], **quietly) as server:
        try:
            answering(f"{url}/api/version")
            subprocess.run(["ollama", "create", "granite", "-f", modelfile], check=True, **quietly)
            yield url
        finally:
            server.terminate()


def test_both_of_ollamas_routes_make_the_same_prompt(real, tmp_path, monkeypatch):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    call = {"id": "a", "type": "function", "function": {"name": "read", "arguments": '{"path": "é<.txt"}'}}
    request = {
        "model": "granite",
        "tools": [
            {"type": "function", "function": {"name": "read", "description": "Reads.", "parameters": schema}}
        ],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": text} for text in ("Read it.", "Now.")]},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "a", "content": "plum"},
        ],
    }
    bodies = {"/v1/chat/completions": request, "/api/chat": ollama.to_request({**request, "stream": True})}
    prompts = set()
    with ollama_with_granite(real, tmp_path, monkeypatch) as url:
        for path, body in bodies.items():
            data = json.dumps({**body, "stream": False, "_debug_render_only": True}).encode()
            with urllib.request.urlopen(url + path, data) as response:
                prompts.add(json.load(response)["_debug_info"]["rendered_template"])
    (prompt,) = prompts
    assert all(text in prompt for text in ("Reads.", "Now.", "é<.txt", "plum"))


@pytest.mark.parametrize(("framework", "source"), [("llamacpp", "measured"), ("ollama", "server")])
def test_an_ordinary_agent_cell_has_its_rates(framework, source, cli, home, real, tmp_path, monkeypatch):
    if framework == "ollama":
        with ollama_with_granite(real, tmp_path, monkeypatch):
            pass
    entry = {"model": GRANITE, "port": free_port(), "env": {"LLAMA_ARG_THREADS": "1"}}
    home.config.write_text(
        json.dumps({"model_dirs": [str(real / "granite")], "frameworks": {framework: entry}})
    )
    (cell,) = cells_of(cli, "--framework", framework, "--harness", "hart")
    print({key: value for key, value in cell.items() if key.startswith(("tgs", "pp"))})
    assert min(cell["tgs"], cell["pp"]) > 0 and min(cell["tgs_coverage"], cell["pp_coverage"]) >= 0.5
    assert cell["pp_source"] == source and cell["tgs_source"] in ("measured", source)
