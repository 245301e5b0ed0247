import pytest

pytestmark = [pytest.mark.real, pytest.mark.timeout(1500)]


def test_quick_compares_two_quantisations_on_llama_server(real, servers, cli):
    models = [
        word for path in sorted(real.glob("gguf/*.gguf")) for word in ("--framework", f"llamacpp={path}")
    ]
    run = cli.json("run", "--task", "quick", "--max-tokens", 24, *models)
    cells = [cell for cell in run["cells"] if cell["attempt"] == 1]
    assert sorted(cell["recipe"]["quantisation"] for cell in cells) == ["Q4_0", "Q8_0"]
    for cell in cells:
        assert (cell["status"], cell["works"]["total"]) == ("done", 27)
        assert cell["tgs"] and cell["ttft_s"]
        # This model's chat template has no place for tools, and llama-server does not say so.
        ungraded = [result for result in cell["detail"]["questions"] if result["passed"] is None]
        assert all("dropped the tools" in result["reason"] for result in ungraded)
        needle = cell["calls"][cell["detail"]["questions"][-1]["call"]]
        assert 0.7 * 2048 < needle["prompt_tokens"] < 2048 - 48
