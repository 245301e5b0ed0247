"""A contestant's findings over its repeats, and the one that explains a gap."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from benchtest import units
from benchtest.analysis.entry import Entry
from benchtest.analysis.ranking import Ranking
from benchtest.records.findings import Cause, Finding, kind_named
from benchtest.records.run import Cell
from benchtest.text import grouped

# A finding explains a gap in time if it makes up this much of it.
_TELLING_SHARE = 0.2
_Key = tuple[str, Cause]


@dataclass(frozen=True)
class Tally:
    kind: str
    cause: Cause
    cells: Sequence[Cell]
    """The counted cells that have it."""
    cost_s: float | None
    """Their median."""


def tallies(entry: Entry) -> list[Tally]:
    """The costliest first."""
    pairs = ((cell, finding) for cell in entry.counted for finding in cell.findings)
    found = []
    for key, own in grouped(pairs, lambda pair: (pair[1].kind, pair[1].cause)).items():
        by_cell = grouped(own, lambda pair: pair[0].id).values()
        known = ([f.cost_s for _, f in each if f.cost_s is not None] for each in by_cell)
        costs_s = [sum(parts_s) for parts_s in known if parts_s]
        cells = [each[0][0] for each in by_cell]
        found.append(Tally(*key, cells, statistics.median(costs_s) if costs_s else None))
    return sorted(found, key=lambda tally: -(tally.cost_s or 0))


def largest_finding(ranking: Ranking) -> Iterator[str]:
    """The verdict's sentence on the costliest finding that explains why a contestant is behind."""
    if not ranking.leaders:
        return
    leader, ahead = ranking.entries[0], {entry.who for entry in ranking.leaders}
    telling = [
        (entry, tally)
        for entry in ranking.entries
        if entry.who not in ahead and (own := tallies(entry))
        for key in [_of_failures(leader, entry) or _of_time(ranking, leader, entry)]
        for tally in own
        if (tally.kind, tally.cause) == key
    ]
    if telling:
        entry, tally = max(telling, key=lambda pair: pair[1].cost_s or 0)
        whose = "whose cause is unknown" if tally.cause == "unknown" else f"caused by the {tally.cause}"
        repeats = f", in {len(tally.cells)}/{len(entry.counted)} repeats" * (len(entry.counted) > 1)
        cost, label = units.duration(tally.cost_s), kind_named(tally.kind).label
        yield f"{entry.name} lost {cost} to {label}, {whose}{repeats}."


def _of_time(ranking: Ranking, fast: Entry, slow: Entry) -> _Key | None:
    metric = ranking.criteria[-1]
    quick, late = (ranking.figure(entry, metric) for entry in (fast, slow))
    if not (quick and late) or metric.best != "low" or late.median <= quick.median:
        return None
    ours, theirs = ([cell for cell, _ in entry.samples(metric)] for entry in (slow, fast))
    key, excess_s = _largest_excess(ours, theirs, lambda _, finding: finding.cost_s or 0)
    return key if excess_s >= _TELLING_SHARE * (late.median - quick.median) else None


def _of_failures(ahead: Entry, behind: Entry) -> _Key | None:
    def cost_s(cell: Cell, finding: Finding) -> float:
        is_fatal = cell.failure == "timeout" or (
            cell.failure in ("tools", "no-artifact", "agent") and not kind_named(finding.kind).is_about_cache
        )
        return (finding.cost_s or 0) * is_fatal

    return _largest_excess(behind.counted, ahead.counted, cost_s)[0]


def _largest_excess(
    ours: Sequence[Cell], theirs: Sequence[Cell], cost_s: Callable[[Cell, Finding], float]
) -> tuple[_Key | None, float]:
    """The kind and cause that cost a cell of ours most beyond one of theirs."""
    excess_s: dict[_Key, float] = defaultdict(float)
    for cells, sign in ((ours, 1), (theirs, -1)):
        for cell in cells:
            for finding in cell.findings:
                excess_s[finding.kind, finding.cause] += sign * cost_s(cell, finding) / len(cells)
    return max(((k, s) for k, s in excess_s.items() if s > 0), key=lambda pair: pair[1], default=(None, 0))
