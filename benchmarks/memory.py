"""the dashboard process's peak resident memory, over runs of 10,000-token replies with energy sampled"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.support import Dashboard, Figure, dashboard, energy_counter, program, scratch_home
from benchtest.chat.http import fetch
from benchtest.chat.protocols.base import WireProtocol
from benchtest.chat.protocols.route import CHAT, PROTOCOLS
from benchtest.codec import Json
from benchtest.machine.child import output_of
from benchtest.store.run_files import active_run_id, load_run
from benchtest.tools.selfcheck import paced_server

REPLY_TOKENS = 10_000


def measure() -> Iterator[Figure]:
    with energy_counter(), ThreadPoolExecutor() as pool:
        peaks_mb = list(pool.map(_peaks_mb, PROTOCOLS.values()))
    for name, (small_mb, large_mb) in zip(PROTOCOLS, peaks_mb, strict=True):
        yield Figure(f"{name}, after 1,000,000 tokens", f"{large_mb:.1f} MB", "under 60 MB", large_mb < 60)
        measured = f"{large_mb / small_mb:.2f}× of {small_mb:.1f} MB"
        yield Figure(f"{name}, against 100,000 tokens", measured, "flat: 1.1×", large_mb <= 1.1 * small_mb)


def resident_mb(page: Dashboard) -> float:
    """Without its children's supervisors, whose pages are largely shared and would count twice."""
    return int(output_of(["ps", "-o", "rss=", "-p", str(page.pid)]) or "") * 1024 / 1e6


def _peaks_mb(protocol: WireProtocol) -> list[float]:
    return [_peak_mb(protocol, tokens) for tokens in (100_000, 1_000_000)]


def _agent(protocol: WireProtocol) -> Json:
    """It sends one request, and throws the reply away."""
    request = {"stream": True, protocol.turns_key: [{"role": "user", "content": "Write a long story."}]}
    url = "{base_url}" + protocol.path
    return {"cmd": [program("curl"), "-so", "/dev/null", "--noproxy", "*", "-d", json.dumps(request), url]}


def _peak_mb(protocol: WireProtocol, tokens: int) -> float:
    with scratch_home() as home, dashboard(home) as page, paced_server(50_000) as url:
        home.config.write_text(json.dumps({"harnesses": {"curl": _agent(protocol)}}))
        fetch(f"{page.url}/api/setup", timeout_s=60)
        plan = {
            "endpoints": [{"url": url, "model": "plain"}],
            "harnesses": ["raw" if protocol is CHAT else "curl"],  # raw speaks only that
            "settings": {"max_tokens": REPLY_TOKENS, "repeats": tokens // REPLY_TOKENS},
        }
        run_id, peak_mb = page.start(plan), 0.0
        while active_run_id(home):
            peak_mb = max(peak_mb, resident_mb(page))
            time.sleep(0.05)
        cells = load_run(home, run_id).cells
        assert sum(cell.output_tokens or 0 for cell in cells) >= tokens
        assert {(cell.recipe.protocol, cell.recipe.translated) for cell in cells} == {(protocol.name, False)}
        # These cells are too short for a figure, which only a counter that answers can say.
        assert all(cell.energy or "took under" in cell.unmeasured["energy"] for cell in cells)
        return peak_mb
