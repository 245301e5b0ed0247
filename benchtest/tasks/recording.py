"""`record:NAME` meters the user's own client until it is stopped, and `replay:NAME` sends that again."""

from __future__ import annotations

import re
from dataclasses import dataclass

from benchtest.codec import suggest
from benchtest.config import ID_PATTERN
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.meter.trace import TRACE_NAME
from benchtest.records.details import RecordingDetail
from benchtest.records.run import Call
from benchtest.store.history import list_runs
from benchtest.store.run_files import load_run
from benchtest.tasks import replay
from benchtest.tasks.base import Outcome, Session, TaskInfo, TaskSource, fingerprint

PREFIX = "record:"
_REPLAY = re.compile(rf"{replay.PREFIX}([^/:]+)(?::([1-9]\d{{0,8}}))?")


def recordings(home: Home) -> dict[str, str]:
    """The id of each one's run, by name. One that has no call does not hold on to its name."""
    return {
        task.removeprefix(PREFIX): run.id
        for run in list_runs(home)
        for task in run.tasks
        if task.startswith(PREFIX) and run.cells and any((home.outputs / run.id).glob(f"*/{TRACE_NAME}"))
    }


def load_recorder(ref: str, source: TaskSource) -> RecordingTask | None:
    if not ref.startswith(PREFIX):
        return None
    if not ID_PATTERN.fullmatch(name := ref.removeprefix(PREFIX)):
        raise InputError("A recording's name is up to 64 letters, digits and . _ + -, such as monday.")
    if run_id := recordings(source.home).get(name):
        raise InputError(
            f'Run {run_id} holds a recording called "{name}", which cannot be resumed or replaced. '
            f"Record under another name, or delete it first: benchtest runs --delete {run_id}"
        )
    about = "The user's own work, as it is."
    info = TaskInfo(
        ref, f"Recording {name}", "recording", about, fingerprint(PREFIX), private=True, salted=False
    )
    return RecordingTask(info)


@dataclass(frozen=True)
class RecordingTask:
    info: TaskInfo

    def run(self, session: Session) -> Outcome:
        session.record()
        if not session.calls():
            return Outcome(
                RecordingDetail(), failure="no-request", error="no request came, so nothing was recorded"
            )
        return Outcome(RecordingDetail())


def load_recorded(ref: str, source: TaskSource) -> RecordedReplay | None:
    """`replay:NAME`, or `replay:NAME:N` for its first N requests."""
    if not (parts := _REPLAY.fullmatch(ref)):
        return None
    name, known = parts[1], recordings(source.home)
    if name not in known:
        hint = suggest(name, known) if known else "`benchtest record` makes one."
        raise InputError(
            f'There is no recording "{name}". {hint} For a cell of a run, write replay:RUN_ID/CELL.'
        )
    cell = max(load_run(source.home, known[name]).cells, key=lambda cell: len(cell.calls))
    calls = replay.answered(cell)[: int(parts[2]) if parts[2] else None]
    if not calls:
        raise InputError(f'No call of the recording "{name}" was answered, so there is nothing to replay.')
    info = TaskInfo(
        id=ref,
        name=f"Recording {name}",
        kind="replay",
        description=f"{len(calls):,} request{'s' * (len(calls) > 1)} of your own work, sent again.",
        fingerprint=fingerprint([known[name], [(call.index, call.output_tokens) for call in calls]]),
        private=True,
    )
    return RecordedReplay(info, f"{known[name]}/{cell.id}", calls)


@dataclass(frozen=True)
class RecordedReplay:
    """A day's trace is large, and so is read only when it is needed."""

    info: TaskInfo
    source: str
    calls: tuple[Call, ...]

    def run(self, session: Session) -> Outcome:
        requests = replay.requests_in(session.context.home.outputs / self.source / TRACE_NAME)
        traced = [call for call in self.calls if call.index in requests]
        if not traced:
            raise InputError(f"The trace of {self.source} holds none of its calls. Make a new recording.")
        if len(traced) < len(self.calls):
            session.narrate(
                "warning", f"The trace holds only {len(traced):,} of its {len(self.calls):,} requests."
            )
        task = replay.replay_of(self.info, traced, requests)
        session.start_clock()
        return task.run(session)
