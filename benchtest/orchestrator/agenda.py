"""What a run has planned and still has to do. With automatic repeats, it grows a round at a time."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

from benchtest.analysis.outlook import MIN_ROUNDS
from benchtest.analysis.standing import standings_of
from benchtest.orchestrator.planning.estimate import Estimator
from benchtest.orchestrator.planning.rounds import cells_so_far, next_round, rounds_left
from benchtest.orchestrator.planning.schedule import ScheduledCell, owed
from benchtest.records.run import Contestant, Run
from benchtest.reports.sections import Section, so_far


class Agenda:
    def __init__(self, scheduled: Sequence[ScheduledCell], run: Run) -> None:
        scheduled = (
            () if run.plan.auto else scheduled
        )  # those of the quick measurement are no part of the run
        self._first, self.is_growing = scheduled, run.plan.settings.is_auto
        self._once = run.plan.once
        self.planned = tuple(cells_so_far(scheduled, run) if self.is_growing else scheduled)
        self.work = collections.deque(owed(self.planned, run.cells))
        """Each cell with its attempt."""
        self.sections: tuple[Section, ...] = ()
        """How each task stood after the last whole round."""
        self._rounds_left: dict[tuple[str, Contestant], int] = {}

    def only(self, work: Iterable[tuple[ScheduledCell, int]]) -> None:
        self.work, self.is_growing = collections.deque(work), False

    def look(self, run: Run) -> list[ScheduledCell]:
        """Takes stock after a round, and gives the next one."""
        found = standings_of(run)
        self.sections, self._rounds_left = tuple(map(so_far, found)), rounds_left(found)
        return next_round(self._first, run.cells, found)

    def add(self, cells: Sequence[ScheduledCell]) -> None:
        self.planned += tuple(cells)
        self.work.extend((cell, 1) for cell in cells)

    def time_left_s(self, estimator: Estimator, budget_left_s: float | None) -> float | None:
        owed_s = estimator.time_for_s(cell.planned for cell, _ in self.work)
        if not self.is_growing or owed_s is None or budget_left_s is None:
            return owed_s
        later_s = 0.0
        for cell in (
            cell for cell in self._first if not (cell.server.anchor or cell.task.info.id in self._once)
        ):
            rounds = self._rounds_left.get(cell.entry, 0) if self.sections else MIN_ROUNDS
            later_s += max(0, rounds - 1) * (estimator.time_for_s([cell.planned]) or 0)
        return round(max(owed_s, min(owed_s + later_s, budget_left_s)), 1)
