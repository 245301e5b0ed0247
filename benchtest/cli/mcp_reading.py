"""Stored runs in few tokens. Each takes the data folder alone, so that a child can answer during a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from benchtest.analysis.names import harness_name
from benchtest.analysis.standing import standings_of
from benchtest.findings.examine import with_findings
from benchtest.home import Home
from benchtest.meter.trace import TRACE_NAME
from benchtest.reports.answers import answer_lines, answers
from benchtest.reports.results import changes_table
from benchtest.reports.sections import cautions, sections_of
from benchtest.reports.standard import standard_tables
from benchtest.reports.table import Table
from benchtest.store.history import list_runs
from benchtest.store.run_files import open_run
from benchtest.web.messages import Request
from benchtest.web.routes.stored import get_comparison

MAX_ROWS = 20


def read_history(home: Home, request: Request) -> list[str]:
    runs = [run for run in list_runs(home) if run.matches(request.params[0].split())]
    lines = [
        " | ".join((r.id, r.status, *map(" ".join, (r.frameworks, r.harnesses, r.tasks)), r.label))
        for r in runs
    ]
    return _first(lines) or ["There are no such runs."]


def read_result(home: Home, request: Request) -> list[str]:
    run = open_run(home, request.params[0])
    standings = standings_of(run)
    lines = [f"Run {run.id} is {run.status}.", *cautions(run)]
    lines += [line for table in standard_tables(run, standings) for line in _table(table)]
    lines += ["  " * depth + text for depth, text in answer_lines(answers(run, standings))]
    for section in sections_of(run, standings):
        lines += ["", f"{section.verdict.task} ({section.outcome}):", *_table(section.tables[0])]
    if any(cell.findings for cell in run.cells):
        lines.append("It has findings: call read_findings.")
    return lines


def read_findings(home: Home, request: Request) -> list[str]:
    run = open_run(home, request.params[0])
    cells = (with_findings(cell, home.cell_dir(run.id, cell.id) / TRACE_NAME) for cell in run.cells)
    found = sorted(((c, f) for c in cells for f in c.findings), key=lambda pair: -(pair[1].cost_s or 0))
    lines = [
        f"{c.id} {c.framework} + {harness_name(c.harness)}, {f.kind}, cause {f.cause}: {f.text}"
        for c, f in found
    ]
    return _first(lines) or ["No findings."]


def read_comparison(home: Home, request: Request) -> list[str]:
    comparison = get_comparison(home, request)
    table = changes_table(comparison.changes)
    changed = [row for row in table.rows if row[0].get("status") != "unchanged"]
    return [comparison.summary, *comparison.notes, *(_table(replace(table, rows=changed)) if changed else ())]


def _table(table: Table) -> list[str]:
    rows = _first([" | ".join(line) for line in table.lines])
    return [*filter(None, [table.note]), " | ".join(table.header), *rows]


def _first(lines: Sequence[str]) -> list[str]:
    more = len(lines) - MAX_ROWS
    return [*lines[:MAX_ROWS], *[f"... and {more} more."] * (more > 0)]
