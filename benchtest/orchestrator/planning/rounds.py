"""The later rounds of a run with automatic repeats. They follow from its records alone."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from benchtest.analysis.standing import Standing, standings_of
from benchtest.orchestrator.planning.schedule import ScheduledCell, in_turn, slot_id
from benchtest.records.run import Cell, Contestant, Run


def rounds_left(found: Iterable[Standing]) -> dict[tuple[str, Contestant], int]:
    """By task and contestant, for those that are to run again."""
    return {
        (standing.verdict.task, who): rounds
        for standing in found
        for who, rounds in (standing.outlook.rounds_left.items() if standing.outlook else ())
    }


def next_round(
    first: Sequence[ScheduledCell], records: Sequence[Cell], found: Iterable[Standing]
) -> list[ScheduledCell]:
    """`first` is what `schedule` gave, and `found` the standings of the records. Empty at the end."""
    wanted = rounds_left(found)
    return [cell for cell in _whole_round(first, _last_round(records) + 1) if cell.entry in wanted]


def cells_so_far(first: Sequence[ScheduledCell], run: Run) -> list[ScheduledCell]:
    """Those that have a record, and the rest of a round that was cut short."""
    last, slots = _last_round(run.cells), {record.slot for record in run.cells}
    wanted = rounds_left(standings_of(replace(run, cells=tuple(c for c in run.cells if c.repeat < last))))
    later = (cell for repeat in range(2, last + 1) for cell in _whole_round(first, repeat))
    return [*first, *(c for c in later if c.id in slots or (c.repeat == last and c.entry in wanted))]


def _last_round(records: Sequence[Cell]) -> int:
    return max((record.repeat for record in records if not record.anchor), default=1)


def _whole_round(first: Sequence[ScheduledCell], repeat: int) -> list[ScheduledCell]:
    """Numbered as with fixed repeats, so that an id does not depend on who was dropped."""
    one_round = [cell for cell in first if not cell.server.anchor]
    start = len(first) + (repeat - 2) * len(one_round) + 1
    numbered = enumerate(in_turn(one_round, repeat), start)
    return [replace(cell, id=slot_id(number), repeat=repeat) for number, cell in numbered]
