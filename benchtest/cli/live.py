"""The live view of a run in a terminal: its cells, its standing so far, and how it is going."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from benchtest import units
from benchtest.analysis.names import short_names
from benchtest.cli.output import table
from benchtest.cli.terminal import Line, Terminal
from benchtest.orchestrator.bench import Bench
from benchtest.orchestrator.events import Progress
from benchtest.orchestrator.planning.schedule import ScheduledCell
from benchtest.records.run import Cell
from benchtest.text import clipped, grouped

_MARKS = {"done": "+", "error": "x", "stopped": ".", "skipped": "-"}
_MAX_MARKS, _MAX_STANDING_LINES = 12, 6
_HEADER = ("Contestant", "Task", "Cells", "Latest", "Works", "TGS", "Memory")


class LiveView:
    def __init__(self, bench: Bench, terminal: Terminal) -> None:
        self._bench, self._terminal = bench, terminal
        self._state: object = None
        self._lines: list[Line] = []
        self.is_pausing = False
        self.activity = ""
        """The latest thing that the harness, the task or a starting server said."""

    def refresh(self) -> bool:
        """Takes the keys and draws. True when Stop was pressed."""
        bench, keys = self._bench, self._terminal.keys()
        self.is_pausing ^= keys.count("p") % 2 == 1
        if bench.running and self.is_pausing != bench.events.progress.pause_requested:
            bench.pause(self.is_pausing)  # also in each later run of a tuning
        progress, (columns, rows) = bench.events.progress, self._terminal.size()
        # The meter shares this process, so the table is made only between cells.
        if (state := (progress.run_id, progress.revision, progress.cell, columns, rows)) != self._state:
            standing = list(self._standing(columns))[: min(_MAX_STANDING_LINES, rows // 4)]
            self._state, self._lines = state, [*self._table(columns, rows - len(standing) - 6), *standing]
        pause = "p goes on" if self.is_pausing else "p pauses after this cell"
        hint = [Line(f"{pause} · q stops", "dim")] * self._terminal.has_keys
        status = [Line(text, "bold") for text in textwrap.wrap(status_line(progress), max(1, columns - 1))]
        lines = [Line(""), *self._lines, Line(self.activity, "dim"), *status, *hint]
        self._terminal.draw(lines[-max(1, rows - 1) :])
        return "q" in keys

    def _table(self, columns: int, most_rows: int) -> list[Line]:
        agenda, recorder, now = self._bench.agenda, self._bench.recorder, self._bench.events.progress.cell
        if not (agenda and agenda.planned and recorder) or most_rows < 1:
            return []
        records = {cell.slot: cell for cell in recorder.recorded}
        entries = grouped(agenda.planned, lambda cell: cell.entry)
        names = short_names(sorted({who for _, who in entries}))
        rows = [
            (
                clipped(names[who], max(8, columns // 3)),
                clipped(task, 20),
                *_figures(own, records, now.id if now else None),
            )
            for (task, who), own in entries.items()
        ]
        current = next((place for place, row in enumerate(rows) if ">" in row[2]), 0)
        first = max(0, min(current - most_rows // 2, len(rows) - most_rows))
        header, *lines = table(_HEADER, shown := rows[first : first + most_rows]).split("\n")
        return [
            Line(header + f"  ({len(shown)} of {len(rows)} rows)" * (len(shown) < len(rows)), "dim"),
            *(
                Line(
                    text, "bold" if ">" in row[2] else "bad" if row[2].rstrip(".").endswith("x") else "plain"
                )
                for text, row in zip(lines, shown, strict=True)
            ),
        ]

    def _standing(self, columns: int) -> Iterator[Line]:
        for verdict in self._bench.run.verdicts if self._bench.run else ():
            if verdict.runner_up:
                lines = textwrap.wrap(
                    f"So far, {verdict.task}: {verdict.reason}", max(20, columns - 1), max_lines=2
                )
                yield from (Line(text, "good" if verdict.confirmed else "plain") for text in lines)


def _figures(own: Sequence[ScheduledCell], records: dict[str, Cell], now_id: str | None) -> tuple[str, ...]:
    """The marks of one contestant's cells, and the figures of its latest."""
    marks = "".join(
        ">" if c.id == now_id else _MARKS[records[c.id].status] if c.id in records else "." for c in own
    )
    end = max(_MAX_MARKS, len(marks.rstrip(".")))
    marks = marks[end - _MAX_MARKS : end]
    if not (cell := next((records[c.id] for c in reversed(own) if c.id in records), None)):
        return marks, "", "", "", ""
    latest = units.duration(cell.wall_s) if cell.status == "done" else cell.failure or cell.status
    works = f"{cell.works.passed}/{cell.works.total}" if cell.works else units.UNKNOWN
    return marks, latest, works, units.rate(cell.tgs), units.size(cell.peak_memory_bytes)


def status_line(progress: Progress) -> str:
    is_recording = bool(progress.base_url)
    parts = (
        ["recording", "Ctrl-C ends it"]
        if is_recording
        else [
            f"{progress.done}/{progress.total} cells" if progress.total else "quick measurement",
            progress.phase,
        ]
    )
    if progress.phase == "starting" and progress.start_limit_s and progress.elapsed_s:
        parts[-1] += f" for {progress.elapsed_s:.0f} s of at most {units.duration(progress.start_limit_s)}"
    if progress.live_tps:
        parts.append(f"~{progress.live_tps:.0f} tok/s")
    if progress.memory_bytes:
        parts.append(units.size(progress.memory_bytes))
    if progress.time_left_s and not is_recording:
        is_late = (
            progress.elapsed_s or 0
        ) > progress.time_left_s + 1  # the forecast is from this cell's start
        parts.append(
            "longer than expected" if is_late else f"about {units.duration(progress.time_left_s)} left"
        )
    return " · ".join(parts)
