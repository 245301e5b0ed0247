"""The speed sweep: rates by depth, and throughput by the number of requests at once."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchtest import units
from benchtest.records.details import DepthPoint, SpeedDetail
from benchtest.records.figures import agree, decode_coverage, decode_rate, prefill_rate
from benchtest.records.kinds import Breakdown
from benchtest.records.metrics import (
    DELIVERED,
    JOULES_PER_TOKEN,
    MEMORY,
    PP,
    TGS,
    TOKENS_IN,
    TOKENS_OUT,
    TTFT,
    Metric,
    rate_metric,
    time_metric,
)
from benchtest.records.run import Cell
from benchtest.tasks.base import TaskKind
from benchtest.tasks.speed import SPEED_ID, load_speed
from benchtest.text import grouped

# A point's call is found by its wait. This bounds the search in a file made of equal waits.
_MAX_EQUAL_WAITS = 64
_MEAN = " The geometric mean of its medians at each depth."


def _points(cell: Cell) -> list[DepthPoint]:
    return [p for p in cell.detail.depths if not p.skipped] if isinstance(cell.detail, SpeedDetail) else []


def _decode_rates(cell: Cell) -> dict[str, float]:
    return {f"{point.depth_tokens} {point.cached}": point.tgs for point in _points(cell) if point.tgs}


def _cold_rates(cell: Cell) -> dict[str, float]:
    return {str(point.depth_tokens): point.pp for point in _points(cell) if point.pp and not point.cached}


def _decode_coverage(cell: Cell) -> float | None:
    shares = [point.tgs_coverage for point in _points(cell) if point.tgs and point.tgs_coverage]
    return statistics.fmean(shares) if shares else None


def _over_depths(metric: Metric, **changes: Any) -> Metric:
    """The points are always the meter's own, whatever the cell's figure is."""
    return replace(metric, meaning=metric.meaning + _MEAN, method=lambda _: None, **changes)


def _audit(cell: Cell) -> Iterator[str]:
    by_wait = grouped(cell.calls, lambda call: call.ttft_s)
    for point in cell.detail.depths if isinstance(cell.detail, SpeedDetail) else ():
        calls = by_wait.get(point.ttft_s, [])[:_MAX_EQUAL_WAITS]
        calls = [c for c in calls if point.tgs_coverage in (None, decode_coverage([c]))]
        fits = (agree(point.tgs, decode_rate([c])) and agree(point.pp, prefill_rate([c])) for c in calls)
        if (point.tgs or point.pp or point.ttft_s) and not any(fits):
            yield f"no call has the figures given for depth {point.depth_tokens}"


# Rates fall with depth, so a server that had to skip the deepest prompt must not gain by it.
DEPTHS = Metric(
    "depths_reached",
    "Depths",
    "How many of the depths it could be measured at.",
    scale="extent",
    read=lambda cell: len({point.depth_tokens for point in _points(cell)}),
    phrase="reached {} of the depths",
)
THROUGHPUT = rate_metric("total_tps", "Total tok/s", "What the server writes in all.", title="throughput")
SPEEDUP = Metric(
    "speedup", "Speed-up", "Over one request at a time: 1 means that they only queue.", units.times
)
P50 = time_metric("p50_latency_s", "p50", "The median time for a whole request.", title="median latency")
P95 = time_metric("p95_latency_s", "p95", "19 requests in 20 took no longer.")

KIND = TaskKind(
    detail=SpeedDetail,
    ids=lambda _: (SPEED_ID,),
    load=load_speed,
    precedence=0,
    criteria=(DELIVERED, DEPTHS, _over_depths(TGS, read=_decode_rates, coverage=_decode_coverage)),
    columns=(_over_depths(PP, read=_cold_rates, coverage=lambda _: None), MEMORY, JOULES_PER_TOKEN),
    breakdowns=(
        Breakdown(
            "Speed by depth",
            lambda detail: detail.depths,
            (
                TOKENS_IN,
                Metric("cached_tokens", "From cache", "Prompt tokens not read."),
                TOKENS_OUT,
                TTFT,
                PP,
                TGS,
            ),
            key=Metric(
                "depth_tokens", "Depth", "The size that the prompt aimed at.", title="tokens in the prompt"
            ),
            variant="cached",
            plots=(TGS, PP, TTFT),
        ),
        Breakdown(
            "Concurrency",
            lambda detail: detail.concurrency,
            (THROUGHPUT, SPEEDUP, P50, P95),
            key=Metric("streams", "At once", "Requests sent together.", title="requests at once"),
            plots=(THROUGHPUT, SPEEDUP, P50),
        ),
    ),
    split=lambda _: None,
    is_private=False,
    audit=_audit,
)
