"""one paced stream over each protocol, passed through and translated, against chat (medians of 5)"""

from __future__ import annotations

import contextlib
import statistics
import time
from collections.abc import Iterator

from benchmarks.support import Figure
from benchtest.chat.client import send
from benchtest.chat.protocols.base import WireProtocol
from benchtest.chat.protocols.route import CHAT, MESSAGES, RESPONSES
from benchtest.chat.target import Quirks, Target
from benchtest.meter.proxy import Meter
from benchtest.meter.request import RequestPolicy
from benchtest.records.figures import decode_rate
from benchtest.records.plan import Settings
from benchtest.tasks.prose import prose
from benchtest.tools.selfcheck import paced_server

REQUESTS = 5
TOKENS_AT_RATE = {100: 100, 1000: 1000}
PROMPT_CHARS = 50_000  # as Claude Code's first request
LIMIT_PERCENT = 1


def measure() -> Iterator[Figure]:
    for tps, tokens in TOKENS_AT_RATE.items():
        with paced_server(tps) as url:
            ttft_s, tgs, cpu = timings(url, CHAT, True, tokens)
            yield Figure(
                f"{tps} tok/s, chat", f"TTFT {ttft_s * 1000:.1f} ms, TGS {tgs:.2f}, {cpu}", "baseline", True
            )
            for protocol, is_passed in ((p, way) for p in (MESSAGES, RESPONSES) for way in (True, False)):
                own_ttft_s, own_tgs, cpu = timings(url, protocol, is_passed, tokens)
                gaps = (100 * (own_ttft_s / ttft_s - 1), 100 * (own_tgs / tgs - 1))
                yield Figure(
                    f"{tps} tok/s, {protocol.name} {'passed through' if is_passed else 'translated'}",
                    f"TTFT {gaps[0]:+.2f}%, TGS {gaps[1]:+.2f}%, {cpu}",
                    f"{LIMIT_PERCENT}%",
                    max(map(abs, gaps)) <= LIMIT_PERCENT,
                )


def timings(url: str, protocol: WireProtocol, is_passed: bool, tokens: int) -> tuple[float, float, str]:
    """The meter's TTFT and TGS, and its processor time: that of this process, less the client's thread."""
    target = Target(url, "plain", quirks=Quirks(also_speaks=(protocol.name,) if is_passed else ()))
    request = {protocol.turns_key: [{"role": "user", "content": prose("p", PROMPT_CHARS)}], "stream": True}
    began_s = time.process_time() - time.thread_time()
    with contextlib.closing(Meter(target, RequestPolicy(Settings(), tokens))) as meter:
        for _ in range(REQUESTS):
            assert send(meter.target, request, protocol=protocol).usage.output_tokens == tokens
    cpu_s = time.process_time() - time.thread_time() - began_s
    assert {(call.protocol, call.translated) for call in meter.calls} == {(protocol.name, not is_passed)}
    return (
        statistics.median(call.ttft_s for call in meter.calls),
        statistics.median(decode_rate([call]) for call in meter.calls),
        f"{1e6 * cpu_s / REQUESTS / tokens:.0f} µs of CPU a token",
    )
