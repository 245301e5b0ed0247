"""One GGUF file of granite-4.0-350m, which calls tools, on llama-server and on Ollama."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchtest.frameworks import ports
from benchtest.machine.child import Child
from benchtest.machine.probes import this_system
from benchtest.meter.trace import TRACE_NAME, read_trace
from tests.support.system import REAL_CACHE, ROOT, eventually, free_port

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]

WEIGHTS = REAL_CACHE / "granite/granite-4.0-350m-Q8_0.gguf"
SERVERS = ("llamacpp", "ollama")
# The likeliest reply depends on the processor and on the paths in a prompt. If it fails, others are tried.
TEMPERATURES = (0, 0.3, 0.3, 0.7, 0.7)
# pi names its folder in its prompt. Left alone, the model copies a part of that path, and writes outside.
RELATIVE_PATH = 'Call write with {"path": "index.html"}, not an absolute path.'


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """An Ollama store with the same weights under granite.Modelfile, made as a user would."""
    folder, port = tmp_path_factory.mktemp("ollama"), free_port()
    (folder / WEIGHTS.name).symlink_to(WEIGHTS)
    modelfile = Path(__file__).with_name("granite.Modelfile").read_text()
    (folder / "Modelfile").write_text(
        f"{modelfile}\nPARAMETER num_thread 1\n"
    )  # as `servers` gives llama.cpp
    ollama = str(REAL_CACHE / "bin/ollama")
    env = {**os.environ, "HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
    env |= {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    with Child([ollama, "serve"], env=env):
        eventually(lambda: ports.is_listening(port), 120)
        subprocess.run([ollama, "create", "granite"], cwd=folder, env=env, capture_output=True, check=True)
    return folder / "models"


@pytest.fixture
def templated(servers, store, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(store))


def hello(cli, frameworks, harness, temperature=0):
    prompt = (ROOT / "benchtest/tasks/hello/prompt.md").read_text()
    edit = ("--task", "hello", "--prompt", prompt + RELATIVE_PATH) if harness == "pi" else ()
    flags = f"--harness {harness} --temperature {temperature} --ctx 8192 --max-tokens 400 --cell-timeout 600"
    chosen = (f"--framework={name}={WEIGHTS}" for name in frameworks)
    done = cli("run", "--json", *chosen, *flags.split(), *edit)
    return json.loads(done.stdout)


def test_both_get_the_same_weights_and_prompt_and_the_verdict_names_the_slow_build(cli, templated):
    run = hello(cli, SERVERS, "raw")
    llama, ollama = sorted(run["cells"], key=lambda cell: cell["framework"])
    assert (llama["error"], ollama["error"]) == (None, None)
    assert llama["recipe"]["model_fingerprint"] == ollama["recipe"]["model_fingerprint"] is not None
    # Each cell's prompt opens with its own random mark.
    assert llama["prompt_tokens"] == pytest.approx(ollama["prompt_tokens"], abs=8)
    (verdict,) = run["verdicts"]
    assert ("llamacpp was built for SSE3" in verdict["reason"]) == bool(this_system().has_avx2())
    assert "ollama was built" not in verdict["reason"] and "different weights" not in verdict["reason"]


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("agent", ["hart", "pi"])
def test_an_agent_delivers_a_page_through_tool_calls(agent, server, cli, home, templated):
    errors = []
    for temperature in TEMPERATURES:
        run = hello(cli, [server], agent, temperature)
        (cell,) = run["cells"]
        folder = home.cell_dir(run["id"], cell["id"])
        assert cell["failure"] in (None, "no-artifact", "tools", "timeout"), cell["error"]
        calls = [call for each in read_trace(folder / TRACE_NAME) for call in each.reply["tool_calls"]]
        assert not (calls and "cannot call tools" in (cell["error"] or ""))
        writes = [call["arguments"] for call in calls if call["name"] == "write"]
        if cell["status"] == "done" and writes:
            written = [json.loads(arguments).get("content") for arguments in writes]
            if (folder / "index.html").read_text() in written:
                assert cell["detail"]["tool_calls"] >= len(writes) and cell["qa"]["score"] > 0
                return
        errors.append(cell["error"])
    pytest.fail(f"no attempt delivered what it wrote: {errors}")


def test_ollama_without_a_template_is_the_set_ups_failure(cli, servers):
    run = hello(cli, ["ollama"], "hart")
    (cell,) = run["cells"]
    assert (cell["failure"], cell["calls"], cell["qa"]) == ("setup", [], None)
    assert "no chat template" in cell["error"] and f"FROM {WEIGHTS}" in cell["error"]
    assert not any(verdict["leaders"] for verdict in run["verdicts"])


def test_an_agents_session_is_recorded_on_one_server_and_replayed_on_both(cli, templated, tmp_path):
    hart = f'{sys.executable} -m hart --base-url "$OPENAI_BASE_URL" --workspace {tmp_path} --max-calls 2'
    client = ("sh", "-c", f"{hart} --max-tokens 64 'Write hello to a.txt.'")
    done = cli(
        "record", "--json", "--name", "mine", f"--framework=llamacpp={WEIGHTS}", "--ctx=4096", "--", *client
    )
    (cell,) = json.loads(done.stdout)["cells"]
    assert cell["status"] == "done" and cell["calls"][0]["tools_offered"] and cell["pp"], done.stderr
    chosen = (f"--framework={name}={WEIGHTS}" for name in SERVERS)
    for replay in cli.json("run", *chosen, "--ctx=4096", "--task=replay:mine")["cells"]:
        assert replay["detail"]["requests"] == len(cell["calls"]) and replay["detail"]["same_work_s"]
        assert replay["prompt_tokens"] == pytest.approx(cell["prompt_tokens"], rel=0.2)
