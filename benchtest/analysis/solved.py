"""What a run's repository tasks say together. One task says little, so people run many."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchtest.analysis.entry import Entry
from benchtest.analysis.names import short_names
from benchtest.analysis.pass_rates import Score, score
from benchtest.analysis.standing import Standing
from benchtest.records.details import RepositoryDetail


@dataclass(frozen=True)
class Solved:
    name: str
    score: Score
    """Of the tasks with full marks."""
    works: float
    """The mean over the tasks."""


def solved(standings: Sequence[Standing]) -> list[Solved]:
    """Best first, on the tasks that every contestant was scored on. Empty unless there are several."""
    tasks = [
        {entry.who: _shares(entry) for entry in standing.ranking.entries}
        for standing in standings
        if standing.kind.detail is RepositoryDetail
    ]
    contestants = sorted({who for task in tasks for who, shares in task.items() if shares})
    common = [task for task in tasks if all(task.get(who) for who in contestants)]
    rows = [
        Solved(name, full, statistics.fmean(statistics.fmean(task[who]) for task in common))
        for who, name in (short_names(contestants) if len(common) > 1 else {}).items()
        if (full := score([task[who].count(1) / len(task[who]) for task in common]))
    ]
    return sorted(rows, key=lambda row: (-row.score.share, -row.works))


def _shares(entry: Entry) -> list[float]:
    """A failed repeat has 0, and one that was not checked has none."""
    delivered = [c.works.passed / c.works.total for c in entry.deliveries if c.works and c.works.total]
    if entry.deliveries and not delivered:
        return []
    return delivered + [0] * (len(entry.counted) - len(entry.deliveries))
