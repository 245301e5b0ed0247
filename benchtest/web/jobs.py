"""Work that outlasts a request and is not a run: the starter, the self-check and scoring. One at a time."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from benchtest.cancel import Cancel
from benchtest.errors import InputError

KEPT_LINES = 12
# Leaves room, within the five seconds that Ctrl-C may take, to stop a server too.
CLOSE_TIMEOUT_S = 2

Work = Callable[[Callable[[str], None], Cancel], object]


@dataclass(frozen=True)
class Job:
    kind: str
    state: Literal["running", "done", "failed"] = "running"
    lines: tuple[str, ...] = ()
    """The latest progress."""
    result: Any = None
    error: str | None = None
    stopped: bool = False
    """It failed because the user stopped it."""
    subject: str | None = None
    """What it works on, where the kind does not say."""


class JobRunner:
    """Runs one job in a thread. `job` is replaced whole, so any thread may read it."""

    def __init__(self, kind: str, work: Work, subject: str | None) -> None:
        self.job = Job(kind, subject=subject)
        self.cancel = Cancel()
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self.cancel.set("stop")
        self._thread.join(CLOSE_TIMEOUT_S)

    def _say(self, line: str) -> None:
        self.job = replace(self.job, lines=(*self.job.lines, line)[-KEPT_LINES:])

    def _run(self, work: Work) -> None:
        try:
            result = work(self._say, self.cancel)
            self.job = replace(self.job, state="done", result=result)
        except Exception as error:  # whatever went wrong, the page must not wait for ever
            message = (
                str(error) if isinstance(error, (InputError, OSError)) else f"benchtest failed: {error!r}"
            )
            self.job = replace(self.job, state="failed", error=message, stopped=self.cancel.is_set)
