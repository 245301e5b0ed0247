"""The live state of a run, for the dashboard and the terminal.

Listeners pull: each asks for what has happened since the last event it saw. So a slow or stalled
listener costs the run nothing, and one that reconnects catches up.
"""

import collections
import logging
import threading
import time
from dataclasses import dataclass, replace
from typing import Any, Literal

from benchtest.tasks.base import Narration
from benchtest.text import clipped

FEED_LINES = 400
FEED_LINE_CHARS = 2000
TAIL_CHARS = 3000

Phase = Literal["idle", "starting", "running", "checking", "cooling", "paused", "stopping"]


@dataclass(frozen=True)
class PlannedCell:
    id: str
    framework: str
    model: str
    harness: str
    task: str
    repeat: int
    anchor: bool = False
    skipped: str | None = None
    """Why it will not run."""


@dataclass(frozen=True)
class Progress:
    phase: Phase = "idle"
    run_id: str | None = None
    """Stays set when the run has ended."""
    revision: int = 0
    """Goes up whenever the stored run changes, which is the cue to fetch it again."""
    done: int = 0
    total: int = 0
    time_left_s: float | None = None
    """With automatic repeats: until all is likely to be settled, or the budget ends."""
    budget_left_s: float | None = None
    pause_requested: bool = False
    cell: PlannedCell | None = None
    elapsed_s: float | None = None
    """Of the cell, or while its server starts, of that."""
    start_limit_s: float | None = None
    """While a server starts: how long it may take."""
    live_tps: float | None = None
    """A rough current speed, from the text alone. It is never stored."""
    memory_bytes: int | None = None
    base_url: str | None = None
    """While a recording takes calls: where the user's client sends them."""


@dataclass(frozen=True)
class FeedLine:
    seq: int
    at: float
    """Unix time."""
    kind: Narration
    text: str
    cell: str | None
    run: str | None


@dataclass(frozen=True)
class Update:
    seq: int
    """Pass this to the next `since`."""
    progress: Progress
    feed: tuple[FeedLine, ...]
    tail: str | None
    """The end of the text being generated, or of a starting server's log. None when it has not changed."""


class Events:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._seq = self._tail_seq = 1
        self.progress = Progress()
        self.paused_s = 0.0
        """Over all the runs so far."""
        self._feed: collections.deque[FeedLine] = collections.deque(maxlen=FEED_LINES)
        self._tail = ""
        self.log = logging.Logger("benchtest")
        """Receives every feed line; the run attaches logs/bench.log to it."""
        self.log.addHandler(logging.NullHandler())

    def since(self, seq: int, timeout_s: float) -> Update | None:
        """Wait for something newer than `seq`. 0 gives everything that is still held, at once."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._seq > seq, timeout_s):
                return None
            is_news = bool(self._feed) and self._feed[-1].seq > seq
            feed = tuple(line for line in self._feed if line.seq > seq) if is_news else ()
            return Update(self._seq, self.progress, feed, self._tail if self._tail_seq > seq else None)

    def narrate(self, kind: Narration, text: str) -> None:
        text = clipped(text, FEED_LINE_CHARS)
        with self._changed:
            cell_id = self.progress.cell.id if self.progress.cell else None
            self._feed.append(
                FeedLine(self._advance(), time.time(), kind, text, cell_id, self.progress.run_id)
            )
        self.log.info("%s %s: %s", cell_id or "-", kind, text)

    def update(self, **changes: Any) -> None:
        with self._changed:
            if "run_id" in changes:
                self.set_tail("")
            self.progress = replace(self.progress, **changes)
            self._advance()

    def run_changed(self) -> None:
        with self._changed:
            self.update(revision=self.progress.revision + 1)

    def set_tail(self, text: str) -> None:
        with self._changed:
            if text[-TAIL_CHARS:] != self._tail:
                self._tail, self._tail_seq = text[-TAIL_CHARS:], self._advance()

    def _advance(self) -> int:
        self._seq += 1
        self._changed.notify_all()
        return self._seq
