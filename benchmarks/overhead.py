"""delay and CPU that the meter adds with energy sampled, against a bare byte-copying proxy (medians of 5)"""

from __future__ import annotations

import collections
import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.support import Figure, energy_counter
from benchtest.chat.http import READ_BYTES, exchange
from benchtest.chat.protocols.base import WireProtocol
from benchtest.chat.protocols.route import PROTOCOLS
from benchtest.machine.child import Child
from benchtest.tasks.prose import prose
from benchtest.tools.selfcheck import paced_server, truths
from tests.support.system import ROOT

ROUNDS = 5
TOKENS_AT_RATE = {100: 300, 1000: 2000}
WAYS = ("direct", "rested", "bare", "meter")
# The meter's bookkeeping follows a reply. The wait also lets the machine fall idle, and waking is slow: the
# rested way is direct, and shows how much of the others' delay is that.
REST_S = 0.05


class Sample(NamedTuple):
    request_s: float
    """On its way to the server, connecting included."""
    reply_s: float
    """The first token's way back."""
    cpu_s: float
    """The proxy's, for each token."""


def measure() -> Iterator[Figure]:
    with energy_counter():
        at_rate = {tps: _samples(tps, tokens) for tps, tokens in TOKENS_AT_RATE.items()}
    for name in PROTOCOLS:
        # A delay is one sample a request, and does not depend on the rate, so it is taken over both.
        direct, rested, bare, meter = (
            _median([sample for samples in at_rate.values() for sample in samples[name, way]]) for way in WAYS
        )
        for at, what in enumerate(("request", "reply")):
            added_ms, bare_ms, rested_ms = (1000 * (side[at] - direct[at]) for side in (meter, bare, rested))
            measured = f"{added_ms:+.2f} ms (bare {bare_ms:+.2f} ms, rested {rested_ms:+.2f} ms)"
            yield Figure(f"{name}, delay of the {what}", measured, "1 ms", added_ms <= 1)
        for tps, samples in at_rate.items():
            bare_s, meter_s = (_median(samples[name, way]).cpu_s for way in WAYS[2:])
            measured = f"{1e6 * meter_s:.0f} µs a token against {1e6 * bare_s:.0f}: {meter_s / bare_s:.2f}×"
            yield Figure(f"{name}, CPU at {tps} tok/s", measured, "1.5×", meter_s <= 1.5 * bare_s)


def _samples(tps: int, tokens: int) -> dict[tuple[str, str], list[Sample]]:
    """By protocol and way."""
    samples = collections.defaultdict(list)
    with paced_server(tps) as url, _proxy("bare", url) as bare, _proxy("meter", url) as meter:
        ways = [(url, None, 1), (url, None, 1), *((_line(proxy), proxy, tokens) for proxy in (bare, meter))]
        for _, protocol in itertools.product(range(ROUNDS), PROTOCOLS.values()):
            for name, way in zip(WAYS, ways, strict=True):
                time.sleep(REST_S * (name == "rested"))
                samples[protocol.name, name].append(_sample(protocol, url, *way))
    return samples


def _median(samples: list[Sample]) -> Sample:
    return Sample(*map(statistics.median, zip(*samples, strict=True)))


def _proxy(kind: str, url: str) -> Child:
    argv = [sys.executable, "-m", "benchmarks.proxies", kind, url]
    return Child(argv, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _line(child: Child) -> str:
    assert child.stdout
    return child.stdout.readline().decode().strip()


def _cpu_s(child: Child | None) -> float:
    if child is None or child.stdin is None:
        return 0
    time.sleep(REST_S)
    child.stdin.write(b"\n")
    child.stdin.flush()
    return float(_line(child))


def _sample(protocol: WireProtocol, url: str, through: str, proxy: Child | None, tokens: int) -> Sample:
    turns = [{"role": "user", "content": prose("overhead", 2000)}]
    request = {"model": "plain", "stream": True, protocol.limit_keys[0]: tokens, protocol.turns_key: turns}
    body, before_s = json.dumps(request).encode(), _cpu_s(proxy)
    started = time.perf_counter()
    with exchange(through + protocol.path, body) as call:
        assert call.response.read1(READ_BYTES) and call.response.status == 200
        arrived = time.perf_counter()
        call.response.read()
    cpu_s, truth = _cpu_s(proxy) - before_s, truths(url)[-1]
    assert 0 < arrived - truth.first_token_at < truth.ttft_s
    return Sample(
        truth.first_token_at - truth.ttft_s - started, arrived - truth.first_token_at, cpu_s / tokens
    )
