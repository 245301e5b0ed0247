"""a real llama-server's decode speed through benchtest, against a direct client (10 pairs, interleaved)"""

from __future__ import annotations

import json
import statistics
import time
from collections.abc import Iterator

from benchmarks.support import TASK, Figure, UnavailableError, dashboard, program, scratch_home
from benchtest.chat.http import READ_BYTES, exchange, fetch
from benchtest.machine.child import Child
from tests.support.system import REAL_CACHE, eventually, free_port

PAIRS = 10
TOKENS = 200
MODEL = REAL_CACHE / "gguf/SmolLM2-135M-Instruct-Q8_0.gguf"


def measure() -> Iterator[Figure]:
    if not MODEL.exists():
        raise UnavailableError("the model is not installed; run tests/real/install.sh")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    # One thread, so that benchtest has a core to itself, as it has beside a GPU.
    argv = [program("llama-server"), "-m", str(MODEL), "--port", str(port), "--threads", "1", "--ignore-eos"]
    with Child(argv), scratch_home() as home, dashboard(home) as page:
        eventually(lambda: (health := fetch(f"{url}/health")) and health.status == 200, 120)
        prompt = (home.tasks / TASK / "prompt.md").read_text()
        ratios, gaps, direct = [], [], []
        for pair in range(PAIRS):
            direct.append(_direct_tgs(url, f"[ref {pair:08}]\n{prompt}"))
            (cell,) = page.run({"endpoints": [url], "settings": {"max_tokens": TOKENS}}).cells
            assert cell.tgs and cell.calls[0].server and cell.calls[0].server.tgs, cell.error
            ratios.append(cell.tgs / direct[-1])
            gaps.append(100 * (cell.tgs / cell.calls[0].server.tgs - 1))
    ratio, gap = statistics.median(ratios), max(gaps, key=abs)
    measured = (
        f"{ratio:.3f}× of {statistics.median(direct):.1f} tok/s (pairs from "
        f"{min(ratios):.3f} to {max(ratios):.3f})"
    )
    yield Figure("decode speed", measured, "at least 0.98×", ratio >= 0.98)
    yield Figure("TGS against the server's own figure", f"{gap:+.2f}% at worst", "3%", abs(gap) <= 3)


def _direct_tgs(url: str, prompt: str) -> float:
    request = {"stream": True, "max_tokens": TOKENS, "temperature": 0.7, "top_p": 0.95}
    body = json.dumps({**request, "messages": [{"role": "user", "content": prompt}]}).encode()
    times: list[float] = []
    with exchange(f"{url}/v1/chat/completions", body) as call:
        while data := call.response.read1(READ_BYTES):
            times += [time.perf_counter()] * data.count(b'"content":"')
    return (TOKENS - 1) / (times[-1] - times[0])
