"""hart alone against llama-server, which drops the tools that SmolLM2's template cannot render."""

import json
import subprocess
import sys

import pytest

from benchtest.chat.http import fetch
from tests.support.system import ROOT, eventually, free_port

pytestmark = pytest.mark.real


def test_teaches_the_text_protocol_and_hits_the_prompt_cache(real, tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    serve = ["llama-server", "-m", real / "gguf/SmolLM2-135M-Instruct-Q8_0.gguf", "--port", str(port)]
    hart = [sys.executable, ROOT / "hart/hart.py", "--base-url", url, "--json", "--context", "4096"]
    hart += ["--max-tokens", "100", "--max-calls", "3", "Write index.html, a page that says hello."]
    with subprocess.Popen(
        [*serve, "-c", "4096", "-t", "1", "--temp", "0"], stderr=subprocess.DEVNULL
    ) as server:
        try:
            eventually(lambda: (health := fetch(f"{url}/health")) and health.status == 200, timeout_s=120)
            done = subprocess.run(hart, cwd=tmp_path, capture_output=True, text=True)
        finally:
            server.terminate()
    events = [json.loads(line) for line in done.stdout.splitlines()]
    first, second, *_ = (event for event in events if event["type"] == "step")
    assert second["cached_tokens"] >= first["prompt_tokens"]
    assert any("text protocol" in event["text"] for event in events if event["type"] == "notice")
    assert events[-1]["reason"] != "server"
    assert events[-1]["files"] == sorted(path.name for path in tmp_path.glob("[!.]*"))
