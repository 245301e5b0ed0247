"""What the routes share for as long as the dashboard is up."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from benchtest.cancel import Cancel
from benchtest.errors import BusyError, InputError, StoppedError
from benchtest.home import Home
from benchtest.web.background import BackgroundReader, Reader
from benchtest.web.jobs import Job, JobRunner, Work
from benchtest.web.messages import Request, Response, as_json

if TYPE_CHECKING:
    from benchtest.orchestrator.bench import Bench
    from benchtest.records.plan import Plan

# The doctor, the slowest of the scans, takes a few seconds.
CHORE_PATIENCE_S = 60
_STOP_POLL_S = 0.1


class App:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._bench: Bench | None = None
        self._background = BackgroundReader(home)
        self._loading = threading.Lock()
        self._turn = threading.Condition()
        self._chores = 0
        self._scans: dict[str, Response] = {}
        self._worker: JobRunner | None = None
        self._is_closed = False

    @property
    def bench(self) -> Bench:
        """Importing it takes longer than all the rest of the launch, so it waits for the first API call."""
        from benchtest.orchestrator.bench import Bench

        with self._loading:
            self._bench = self._bench or Bench(self.home)
            return self._bench

    @property
    def job(self) -> Job | None:
        return self._worker.job if self._worker else None

    def folder_problem(self) -> str | None:
        if self.home.is_writable():
            return None
        return (
            f"{self.home.root} cannot be written, so past runs can be viewed but no new one saved. "
            "Correct its permissions, or set BENCHTEST_HOME to another folder."
        )

    def require_quiet_machine(self) -> None:
        """Another benchtest process may be timing a run in this data folder too."""
        from benchtest.store.run_files import active_run_id

        self._require_idle()
        if (holder := active_run_id(self.home)) is not None:
            raise BusyError(f"{self.home.root} is in use by {holder}, which this would slow. Let it finish.")

    @contextlib.contextmanager
    def between_runs(self) -> Iterator[None]:
        """For a chore that would disturb a timing: it is refused during a run, and a run waits for it."""
        with self._turn:
            self._require_idle()
            self._chores += 1
        try:
            yield
        finally:
            with self._turn:
                self._chores -= 1
                self._turn.notify_all()

    def scanned(self, name: str, scan: Callable[[], object], *, fresh: bool = True) -> Response:
        """Look at the disk and the machine, unless a run is being timed: then give the last look."""
        try:
            if fresh or name not in self._scans:
                with self.between_runs():
                    self._scans[name] = as_json(scan())
        except BusyError:
            if name not in self._scans:
                raise
        return self._scans[name]

    def read_stored(self, reader: Reader, request: Request) -> object:
        """Answer from the stored runs, out of the meter's way when there is a run."""
        if self.bench.running:
            return self._background.read(reader, request, self.bench.events.progress.revision)
        return reader(self.home, request)

    def change_stored(self, change: Reader, request: Request) -> object:
        return self._background.change(change, request) if self.bench.running else change(self.home, request)

    @contextlib.contextmanager
    def starting(self) -> Iterator[Cancel]:
        """Held while a run, a job or a server starts, so that two clicks cannot start two. Gives its Stop."""
        stop, give_up_at = self.bench.next_stop, time.monotonic() + CHORE_PATIENCE_S
        with self._turn:
            while not self._turn.wait_for(lambda: not self._chores, _STOP_POLL_S):
                if stop.is_set:
                    raise StoppedError
                if time.monotonic() > give_up_at:
                    raise BusyError(
                        "A scan or an endpoint's test is still under way. Try again when it has ended."
                    )
            if self._is_closed:
                raise BusyError("benchtest is shutting down. Start it again.")
            if self.job and self.job.state == "running":
                raise BusyError(f"The {self.job.kind} job is under way. Let it finish first.")
            self.require_quiet_machine()
            if problem := self.folder_problem():
                raise InputError(problem)
            yield stop

    def start_job(self, kind: str, work: Work, subject: str | None = None) -> Job:
        with self.starting():
            self._worker = JobRunner(kind, work, subject)
            return self._worker.job

    def start_for_job(self, plan: Plan) -> str:
        """Start one of a job's own runs, which waits for the chores as any other does."""
        with self._turn:
            self._turn.wait_for(lambda: not self._chores, CHORE_PATIENCE_S)
            if self._is_closed:
                raise BusyError("benchtest is shutting down. Start it again.")
            return self.bench.start(plan)

    def stop(self) -> None:
        self.bench.stop()
        if self._worker:
            self._worker.cancel.set("stop")

    def close(self) -> None:
        self._is_closed = True
        if self._worker:
            self._worker.close()
        if self._bench:
            self._bench.close()

    def _require_idle(self) -> None:
        if self.bench.running:
            raise BusyError("A run is under way, and this would slow it. Stop it, or let it finish.")
