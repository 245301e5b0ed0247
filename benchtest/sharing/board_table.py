"""A board of standard runs as a table, for the public site and the dashboard alike."""

from __future__ import annotations

from benchtest import units
from benchtest.records.flags import FLAGS
from benchtest.reports.standard import BESIDE_SESSION, SESSION_COLUMN, SUSTAINED, seconds, session_value
from benchtest.reports.table import Column, Filled, Table, Value, figures, table_of, words
from benchtest.sharing.ranks import Board, Row
from benchtest.text import listed

# They slow a session and do not void it.
_CONDITIONS = ("battery", "low-power", "busy", "warm", "other-server")
_RUNS = Column("Runs", "Each contributor counts once, however many runs they sent.", "number")


def board_table(board: Board) -> Table:
    rows = board.rows
    *_, weights, settings = zip(*(row.samples[0].server for row in rows), strict=True)
    columns: list[Filled] = [
        words("Server", map(_name, rows), "name"),
        (SESSION_COLUMN, [session_value(row.time_s, row.estimate) for row in rows]),
        (_RUNS, [_runs(row) for row in rows]),
        words("Weights", weights),
        words("Settings", (text or "as shipped" for text in settings), "prose"),
        *(
            figures(metric, ({"text": metric.format(row.median(metric.name))} for row in rows))
            for metric in (SUSTAINED, *BESIDE_SESSION)
        ),
        words("Notes", map(_notes, rows), "notes"),
    ]
    return table_of(board.work, columns, _sentence(board))


def _name(row: Row) -> str:
    return " ".join(filter(None, row.samples[0].server[:2]))


def _sentence(board: Board) -> str:
    if own := [row for row in board.rows if row.samples[0].is_own]:
        return " ".join(_against_others(row, board) for row in own)
    first, *rest = board.rows
    name = _name(first)
    if not rest:
        return f"Only {name} has been measured."
    lead = f"{units.times(rest[0].time_s / first.time_s)} as fast as the next"
    return (
        f"{name} is the fastest: {lead}."
        if board.is_decided
        else f"{name} leads, {lead}, which could be noise."
    )


def _against_others(own: Row, board: Board) -> str:
    server = own.samples[0].server
    alike = [row for row in board.rows if row is not own and row.samples[0].server == server]
    theirs = (
        f"against {seconds(alike[0].time_s)} for others"
        if alike
        else "and nobody else has that version and those settings"
    )
    return f"{server[0]} takes {seconds(own.time_s)} here, {theirs}."


def _runs(row: Row) -> Value:
    if row.samples[0].is_own:
        return {"text": "this run", "status": "leads"}
    count, names = len(row.samples), row.contributors
    return {
        "text": f"{count:,}",
        "aside": f"by {names[0] if len(names) == 1 else f'{len(names):,} contributors'}",
    }


def _notes(row: Row) -> str:
    outliers = [f"{name} ({seconds(time_s)})" for name, time_s in row.outliers.items()]
    counts = {slug: sum(slug in sample.result.flags for sample in row.samples) for slug in _CONDITIONS}
    conditions = (f"{FLAGS[slug].label} in {n} of {len(row.samples)}" for slug, n in counts.items() if n)
    failures = sum(sample.result.failures for sample in row.samples)
    failed = [f"{failures:,} session{'s' * (failures > 1)} failed"] * bool(failures)
    return "; ".join((*[f"Outlier, not counted: {listed(outliers)}"] * bool(outliers), *failed, *conditions))
