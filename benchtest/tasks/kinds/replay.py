"""Replays: the requests of a cell, a recording or the bundled session, sent to each framework."""

from collections.abc import Iterator

from benchtest.records.details import ReplayDetail
from benchtest.records.figures import agree
from benchtest.records.flags import voided
from benchtest.records.kinds import Breakdown
from benchtest.records.metrics import (
    COST,
    DELIVERED,
    JOULES,
    JOULES_PER_TOKEN,
    MEMORY,
    PP,
    TGS,
    UNATTRIBUTED,
    Metric,
    time_metric,
)
from benchtest.records.run import Cell, TimeSplit
from benchtest.tasks.base import Task, TaskKind, TaskSource
from benchtest.tasks.recording import load_recorded, recordings
from benchtest.tasks.replay import PREFIX, load_replay
from benchtest.tasks.session.task import SESSION_ID, load_session


def _load(ref: str, source: TaskSource) -> Task | None:
    if ref == SESSION_ID:
        return load_session(source.settings.session_requests)
    return load_recorded(ref, source) or load_replay(ref, source)


def _same_work_s(cell: Cell) -> float | None:
    if not isinstance(replay := cell.detail, ReplayDetail):
        return None
    # A reply that ended early is charged at a rate, which must then be a counted one.
    return None if replay.scaled_calls and voided(cell, "rates") else replay.same_work_s


def _split(cell: Cell) -> TimeSplit | None:
    if not isinstance(replay := cell.detail, ReplayDetail):
        return None
    return TimeSplit(replay.prefill_s or 0, replay.decode_s or 0, replay.unattributed_s or 0, 0)


def _audit(cell: Cell) -> Iterator[str]:
    if isinstance(replay := cell.detail, ReplayDetail) and replay.same_work_s is not None:
        computed = {
            "same_work_s": sum(call.duration_s for call in cell.calls) + replay.scaled_s,
            "prefill_s": sum(call.ttft_s or 0 for call in cell.calls),
            "decode_s": sum(call.decode_s or 0 for call in cell.calls) + replay.scaled_s,
        }
        for name, value in computed.items():
            if not agree(getattr(replay, name), float(value)):
                yield f"{name} is {getattr(replay, name)}, but its calls give {value:g}"


SAME_WORK = time_metric(
    "same_work_s",
    "Same work",
    "The time to serve the recorded requests at their recorded output lengths.",
    title="time for the same work",
    area="speed",
    read=_same_work_s,
    phrase="did the same work {} faster",
    resolution=0.05,
    is_steady=True,
)
_FIGURES = (
    Metric("requests", "Requests", "How many were recorded."),
    time_metric("prefill_s", "Prefill", "The waits for first tokens."),
    time_metric("decode_s", "Decode", "From each first token to the last, with the scaled time."),
    UNATTRIBUTED,
    Metric("read_tokens", "Tokens read", "Prompt tokens that were not served from cache."),
    Metric("original_read_tokens", "Originally", "What the recorded cell's server had to read."),
    Metric("scaled_calls", "Replies scaled", "They ended early, and the rest is charged at the decode rate."),
    time_metric("scaled_s", "Scaled time", "The part of Decode that was charged and not measured."),
)

KIND = TaskKind(
    detail=ReplayDetail,
    ids=lambda home: (SESSION_ID, *(PREFIX + name for name in recordings(home))),
    load=_load,
    criteria=(DELIVERED, SAME_WORK),
    columns=(TGS, PP, MEMORY, JOULES, JOULES_PER_TOKEN, COST),
    breakdowns=(Breakdown("Replay", lambda detail: [detail], _FIGURES, voided_by=("speed",)),),
    split=_split,
    is_replay=True,
    is_private=False,
    audit=_audit,
)
