"""Findings on seeded agent sessions with planted faults, and on healthy ones"""

from __future__ import annotations

import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.sessions import FAULTS, Exchange, Json, Session, prose, true_cost_s
from benchmarks.support import Figure
from benchtest.chat.reply import Reply
from benchtest.chat.target import Quirks
from benchtest.findings.examine import with_findings
from benchtest.frameworks.registry import TIMING_KEYS
from benchtest.meter.arrivals import Arrivals
from benchtest.meter.ledger import Ledger, Observed
from benchtest.meter.request import RequestPolicy
from benchtest.meter.trace import TRACE_NAME, TraceWriter
from benchtest.records.figures import with_figures
from benchtest.records.findings import Finding
from benchtest.records.plan import Settings
from benchtest.records.run import Call, Cell

# The rules were tuned on seeds below 10,000.
FIRST_SEED = 100_000
SESSIONS = 420
MAX_COST_ERROR = 0.2
MIN_RIGHT = 0.95
MAX_FALSE = 0.02


def examined(exchanges: Iterable[Exchange], folder: Path) -> Cell:
    """Through the meter's own parsing, accounting and trace. Only the socket and the clock are left out."""
    ledger = Ledger(RequestPolicy(Settings(), 2**14, salt="salt", timing_keys=TIMING_KEYS), Quirks())
    trace, end_s = TraceWriter(folder / TRACE_NAME), 0.0
    for index, exchange in enumerate(exchanges):
        arrivals = Arrivals()
        for at_s, data in exchange.reads:
            arrivals.feed(at_s, data)
        reply, timing = arrivals.parser.finish(exchange.status), (exchange.start_s, exchange.duration_s)
        ledger.enter(Observed(index, "", False, exchange.request, reply, arrivals, True, False, *timing))
        trace.add(index, exchange.request, reply)
        end_s = sum(timing)
    cell = with_figures(Cell("c001", "f", "m", "agent", "t", wall_s=end_s, calls=ledger.calls()))
    return with_findings(cell, folder / TRACE_NAME)


def findings_of(session: Session) -> tuple[Finding, ...]:
    with tempfile.TemporaryDirectory() as folder:
        return examined(session.exchanges, Path(folder)).findings


def wrong(seeds: Iterable[int]) -> Iterator[tuple[int, str, str]]:
    """The sessions whose findings are not the planted fault alone, at its cost."""
    for seed in seeds:
        fault = list(FAULTS)[seed % len(FAULTS)]
        session = Session(seed, fault)
        found, true_s = findings_of(session), true_cost_s(seed, session, fault)
        cost_s = sum(finding.cost_s or 0 for finding in found)
        is_named = {(finding.kind, finding.cause) for finding in found} == {FAULTS[fault]}
        if not is_named or abs(cost_s - true_s) > MAX_COST_ERROR * true_s:
            yield (
                seed,
                session.server.counts,
                f"{fault}, {true_s:.2f} s: {[finding.text for finding in found]}",
            )


def false_alarms(seeds: Iterable[int]) -> Iterator[tuple[int, str, str]]:
    for seed in seeds:
        if found := findings_of(session := Session(seed)):
            yield seed, session.server.counts, found[0].text


def seconds_for(calls: int) -> float:
    """Conversations of 100 turns, with a system prompt of 28,000 characters that changes in each."""
    rng, system = random.Random(0), prose(random.Random(1), 4500)
    with tempfile.TemporaryDirectory() as folder:
        trace, messages = TraceWriter(path := Path(folder) / TRACE_NAME), list[Json]()
        for index in range(calls):
            messages = messages if index % 100 else []
            messages += [{"role": role, "content": prose(rng, 150)} for role in ("assistant", "user")]
            trace.add(
                index, {"messages": [{"role": "system", "content": f"{index} {system}"}, *messages]}, Reply()
            )
        made = (
            Call(n, n, 1, ttft_s=1, prompt_tokens=5000 + n % 100 * 350, cached_tokens=1) for n in range(calls)
        )
        cell, started_s = Cell("c001", "f", "m", "agent", "t", calls=tuple(made)), time.process_time()
        assert with_findings(cell, path).findings
        return time.process_time() - started_s


def measure() -> Iterator[Figure]:
    seeds = range(FIRST_SEED, FIRST_SEED + SESSIONS)
    misses = Counter("counted" if counts == "true" else "timed" for _, counts, _ in wrong(seeds))
    right = 1 - misses.total() / SESSIONS
    measured = (
        f"{right:.1%} of {SESSIONS}; wrong with cache counts: {misses['counted']}, without: {misses['timed']}"
    )
    yield Figure(
        "right kind and cause, and cost within 20%", measured, f"≥ {MIN_RIGHT:.0%}", right >= MIN_RIGHT
    )
    false = len(list(false_alarms(seeds))) / SESSIONS
    yield Figure(
        "healthy sessions with a finding",
        f"{false:.1%} of {SESSIONS}",
        f"≤ {MAX_FALSE:.0%}",
        false <= MAX_FALSE,
    )
    short_s, long_s = seconds_for(500), seconds_for(2000)
    yield Figure(
        "500 and 2,000 calls", f"{short_s:.1f} s and {long_s:.1f} s", "≤ 5× as long", long_s <= 5 * short_s
    )


if __name__ == "__main__":  # FIRST_SEED COUNT: lists what went wrong
    chosen = range(int(sys.argv[1]), int(sys.argv[1]) + int(sys.argv[2]))
    for line in (*wrong(chosen), *false_alarms(chosen)):
        print(*line)
