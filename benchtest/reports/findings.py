"""The tables of findings."""

from __future__ import annotations

from collections.abc import Sequence

from benchtest import units
from benchtest.analysis.findings import tallies
from benchtest.analysis.standing import Standing
from benchtest.records.findings import kind_named
from benchtest.records.run import Cell
from benchtest.reports.charts import Colours
from benchtest.reports.results import links
from benchtest.reports.table import Column, Filled, Table, contestants, table_of, words

_COST = Column(
    "Time lost", "The time that a finding cost a cell: the median of the repeats that have it.", "number"
)


def findings_table(standing: Standing, colour_of: Colours) -> Table:
    rows = [(entry, tally) for entry in standing.ranking.entries for tally in tallies(entry)]
    columns: list[Filled] = [
        *contestants([entry.who for entry, _ in rows], colour_of),
        words("Finding", (kind_named(tally.kind).label for _, tally in rows), "prose"),
        words("Cause", (tally.cause for _, tally in rows)),
        (_COST, [{"text": units.duration(t.cost_s), "sort": t.cost_s or 0} for _, t in rows]),
        words("Repeats", (f"{len(tally.cells)}/{len(entry.counted)}" for entry, tally in rows)),
        (Column("Cells"), [links(tally.cells) | {"artifact": ""} for _, tally in rows]),
    ]
    return table_of(f"Findings: {standing.verdict.task}", columns)


def every_finding_table(cells: Sequence[Cell]) -> Table:
    rows = [(cell, finding) for cell in cells for finding in cell.findings]
    columns = (
        words("Cell", (cell.id for cell, _ in rows)),
        words("Cause", (finding.cause for _, finding in rows)),
        words("Finding", (finding.text for _, finding in rows), "prose"),
        words("Next step", (kind_named(finding.kind).next_step for _, finding in rows), "prose"),
    )
    return table_of("Every finding", columns)
