import json

import pytest

from benchtest.tasks.prose import prose
from tests.support.scripted import ScriptedServer, says

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


@pytest.fixture
def gguf(real, servers):
    return str(real / "gguf/SmolLM2-135M-Instruct-Q8_0.gguf")


def test_the_speed_task_on_real_servers(cli, real, gguf):
    frameworks = (
        f"llamacpp={gguf}",
        "ollama=smollm2:135m-f16",
        f"mlxlm={real / 'mlx/SmolLM2-135M-Instruct-f32'}",
    )
    flags = "--task speed --depths 128,9000 --concurrency 2 --max-tokens 24"
    run = cli.json("run", *(f"--framework={name}" for name in frameworks), *flags.split())
    for cell in run["cells"]:
        cold, cached, too_deep, _ = cell["detail"]["depths"]
        assert cold["prompt_tokens"] == pytest.approx(150, abs=45)
        assert min(cold["pp"], cold["tgs"], cached["tgs"], cell["detail"]["concurrency"][0]["total_tps"]) > 0
        assert "the server has 8,192" in too_deep["skipped"]
        if cell["framework"] == "ollama":  # it does not report cache hits
            assert cached["pp"] is None
        else:
            assert cached["cached_tokens"] >= cold["prompt_tokens"] - 1 > cold["cached_tokens"]
            assert cell["detail"]["output_held_equal"]


def test_a_replay_shows_what_the_prompt_cache_saves(cli, gguf, tmp_path):
    # On a processor, this build reads a batch of under 64 tokens so slowly that a hit would save nothing.
    turns = [says(prose(str(turn), 200)[:200], "length" if turn < 3 else "stop") for turn in range(4)]
    with ScriptedServer(*turns) as server:
        flags = ("--endpoint", server.url, "--harness", "rawplus", "--prompt", prose("task", 1600))
        recorded = cli.json("run", *flags)
    entries = [
        {"id": "llamacpp", "name": name, "model": gguf, "prompt_cache": name == "on"}
        for name in ("on", "off")
    ]
    (tmp_path / "plan.json").write_text(
        json.dumps({"frameworks": entries, "tasks": [f"replay:{recorded['id']}/c001"]})
    )
    on, off = cli.json("run", tmp_path / "plan.json")["cells"]
    assert on["detail"]["requests"] == 4
    assert off["detail"]["read_tokens"] == off["prompt_tokens"] == on["prompt_tokens"]
    assert on["detail"]["read_tokens"] < off["detail"]["read_tokens"] / 2
    assert (on["recipe"]["prompt_cache"], off["recipe"]["prompt_cache"]) == (True, False)


def test_the_bundled_session_fits_the_context_that_it_is_cut_for(cli, gguf):
    flags = ("--framework", f"llamacpp={gguf}", "--task", "session", "--ctx", 2048)
    (cell,) = cli.json("run", *flags)["cells"]
    assert cell["detail"]["requests"] == 3 and cell["detail"]["same_work_s"] > 0
    assert cell["cache_share"] > 0.3
