"""Replay: a recorded cell's requests, sent again in order, so that every framework does the same work."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchtest.chat.protocols.responses import is_continued
from benchtest.chat.reply import is_overflow, is_tools_refusal
from benchtest.chat.target import Json
from benchtest.codec import suggest
from benchtest.errors import InputError
from benchtest.meter.trace import TRACE_NAME, read_trace
from benchtest.records.details import ReplayDetail
from benchtest.records.figures import best_decoding, is_thin
from benchtest.records.run import Call, Cell, Failure
from benchtest.store.run_files import load_run
from benchtest.tasks.base import Outcome, Session, TaskInfo, TaskSource, fingerprint

PREFIX = "replay:"
# What shapes the prompt. The recording server's own switches would mean nothing to another.
_REPLAYED_KEYS = ("messages", "tools", "tool_choice", "response_format")
# A thin rate may be charged for this share of the time, which is too little for its error to decide anything.
_MAX_THIN_CHARGE = 0.1


@dataclass(frozen=True)
class Turn:
    request: Json
    output_tokens: int


def work_fingerprint(turns: Sequence[Turn]) -> str:
    return fingerprint([[fingerprint(turn.request), turn.output_tokens] for turn in turns])


def load_replay(ref: str, source: TaskSource) -> ReplayTask | None:
    if not ref.startswith(PREFIX):
        return None
    run_id, _, cell_id = ref.removeprefix(PREFIX).partition("/")
    cells = {cell.id: cell for cell in load_run(source.home, run_id).cells}
    if cell_id not in cells:
        raise InputError(
            f'Run {run_id} has no cell "{cell_id}". Write replay:RUN_ID/CELL. {suggest(cell_id, cells)}'
        )
    cell, path = cells[cell_id], source.home.cell_dir(run_id, cell_id) / TRACE_NAME
    calls = answered(cell)
    if not calls or not path.is_file():
        raise InputError(f"{ref} has no trace of a finished call to replay. Choose a cell that has calls.")
    requests = requests_in(path)
    if any(call.index not in requests for call in calls):
        raise InputError(
            f"The trace of {ref} lacks some of its calls. Run that cell again, and replay the new one."
        )
    info = TaskInfo(
        id=ref,
        name=f"Replay of {cell.harness} on {cell.task}",
        kind="replay",
        description=f"The {len(calls)} requests that {cell.harness} sent to {cell.framework}, sent again.",
        fingerprint="",
        private=cell.recipe.private,
    )
    task = replay_of(info, calls, requests)
    return replace(task, info=replace(info, fingerprint=work_fingerprint(task.turns)))


def answered(cell: Cell) -> tuple[Call, ...]:
    return tuple(
        c for c in cell.calls if c.output_tokens and not c.error and c.finish_reason != "interrupted"
    )


def replay_of(info: TaskInfo, calls: Sequence[Call], requests: Mapping[int, Json]) -> ReplayTask:
    turns = tuple(Turn(requests[call.index], call.output_tokens) for call in calls)
    return ReplayTask(info, turns, _read_tokens(calls))


def requests_in(path: Path) -> dict[int, Json]:
    requests = {}
    for traced in read_trace(path):
        if is_continued(traced.original):
            raise InputError(
                f"Call {traced.index + 1} of {path} continues a response that its server stored, so the "
                'trace lacks its prompt. Have the client send whole conversations, with "store": false.'
            )
        requests[traced.index] = {key: traced.request[key] for key in _REPLAYED_KEYS if key in traced.request}
    return requests


@dataclass(frozen=True)
class ReplayTask:
    info: TaskInfo
    turns: tuple[Turn, ...]
    original_read_tokens: int | None = None

    def run(self, session: Session) -> Outcome:
        detail = ReplayDetail(
            source=self.info.id.removeprefix(PREFIX),
            requests=len(self.turns),
            original_read_tokens=self.original_read_tokens,
        )
        for number, turn in enumerate(self.turns, 1):
            session.narrate("step", f"request {number} of {len(self.turns)}")
            call = session.ask({**turn.request, "max_tokens": turn.output_tokens}).call
            if session.context.cancel.is_set:
                return Outcome(detail)
            if error := call.error:
                failure: Failure = (
                    "context" if is_overflow(error) else "tools" if is_tools_refusal(error) else "server"
                )
                return Outcome(detail, failure=failure, error=f"request {number} failed: {error}")
        session.stop_clock()
        calls = session.calls()
        flags = ("prompt-cut",) if any("prompt-cut" in call.flags for call in calls) else ()
        detail = _timed(replace(detail, read_tokens=_read_tokens(calls)), calls, self.turns)
        reason = "replies ended early, and too few tokens were streamed for a decode rate to scale them by"
        return Outcome(detail, flags=flags, unmeasured={} if detail.same_work_s else {"same_work_s": reason})


def _timed(detail: ReplayDetail, calls: Sequence[Call], turns: Sequence[Turn]) -> ReplayDetail:
    missing = [max(0, old.output_tokens - new.output_tokens) for new, old in zip(calls, turns, strict=True)]
    tgs, coverage, _ = best_decoding(calls, sum(call.output_tokens for call in calls))
    prefill_s = sum(call.ttft_s or 0 for call in calls)
    detail = replace(detail, prefill_s=round(prefill_s, 6), scaled_calls=sum(map(bool, missing)))
    decode_s = sum(call.decode_s or 0 for call in calls)
    calling_s = sum(call.duration_s for call in calls)
    scaled_s = sum(missing) / tgs if tgs else 0
    if any(missing) and (not tgs or (is_thin(coverage) and scaled_s > _MAX_THIN_CHARGE * calling_s)):
        return detail
    return replace(
        detail,
        same_work_s=round(calling_s + scaled_s, 6),
        decode_s=round(decode_s + scaled_s, 6),
        unattributed_s=round(max(0, calling_s - prefill_s - decode_s), 6),
        scaled_s=round(scaled_s, 6),
    )


def _read_tokens(calls: Sequence[Call]) -> int | None:
    if any(call.prompt_tokens is None or call.cached_tokens is None for call in calls):
        return None
    return sum((call.prompt_tokens or 0) - (call.cached_tokens or 0) for call in calls)
