"""Keeps a run on disk as it goes, also when the disk fills."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone

from benchtest.analysis.standing import concluded
from benchtest.home import Home
from benchtest.records.run import Call, Cell, Run, RunStatus
from benchtest.store.run_files import append_calls, append_cell, save_run

# Given back when the disk is full, to make room for the cell that has just finished.
RESERVE_BYTES = 2**20
# Rewriting the whole run costs more as it grows. It follows each cell while it is this quick, and after
# that takes at most this share of the time; the journal holds the cells in between.
QUICK_SAVE_S = 0.02
SAVE_TIME_SHARE = 0.02


def utc_now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Recorder:
    def __init__(self, home: Home, run: Run, previous: Recorder | None = None) -> None:
        self._home, self.run = home, run
        earlier = previous.recorded if previous and previous.run.id == run.id else ()
        seen = {(cell.id, cell.status) for cell in earlier}
        self.recorded: tuple[Cell, ...] = (*earlier, *(c for c in run.cells if (c.id, c.status) not in seen))
        """Every record in the order of its coming. It only grows, also across a resume, so that whoever
        follows the run can ask for the rest by a count; a stopped record stays beside its replacement."""
        self._reserve = home.runs / ".reserve"
        self._reserve.write_bytes(bytes(RESERVE_BYTES))
        self._save_due = 0.0
        self._open_cell_id: str | None = None
        save_run(home, run)

    def add(self, cell: Cell) -> None:
        """The cell is on disk when this returns. Raises OSError if the run cannot safely go on."""
        self.recorded += (cell,)
        cells = {c.id: c for c in (*self.run.cells, cell)}.values()
        self.run = replace(self.run, cells=tuple(sorted(cells, key=lambda c: (len(c.slot), c.slot))))
        try:
            append_cell(self._home, self.run.id, cell)
        except OSError:
            self._reserve.unlink(missing_ok=True)
            append_cell(self._home, self.run.id, cell)
            raise
        if (started := time.monotonic()) >= self._save_due:
            self._save()
            took_s = time.monotonic() - started
            self._save_due = 0 if took_s < QUICK_SAVE_S else started + took_s / SAVE_TIME_SHARE

    def add_calls(self, cell: Cell, calls: Sequence[Call]) -> None:
        """Of a cell that is under way, for readers and against a crash. `add` replaces it. Raises OSError."""
        if cell.id != self._open_cell_id:
            append_cell(self._home, self.run.id, cell)
            self._open_cell_id = cell.id
        append_calls(self._home, self.run.id, calls)

    def spend(self, took_s: float) -> None:
        """Of the budget, if the run has one."""
        if (left_s := self.run.budget_left_s) is not None:
            self.run = replace(self.run, budget_left_s=round(max(0, left_s - took_s), 3))

    def warn(self, warning: str) -> None:
        if warning not in self.run.warnings:
            self.run = replace(self.run, warnings=(*self.run.warnings, warning))

    def finish(self, status: RunStatus, error: str | None) -> None:
        """If even this cannot be written, the journal stands, and the run reads as interrupted."""
        self.run = replace(self.run, status=status, error=error, finished=utc_now())
        with contextlib.suppress(OSError):
            self._reserve.unlink(missing_ok=True)
        self._save()

    def _save(self) -> None:
        self.run = concluded(self.run)
        save_run(self._home, self.run)
