"""`benchtest explain RUN_ID [CELL]`: why an agent was slow, or its tool calls failed."""

import argparse
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchtest.analysis.names import harness_name
from benchtest.cli.output import answer
from benchtest.codec import Json, suggest
from benchtest.errors import InputError
from benchtest.findings.examine import is_session, with_findings
from benchtest.findings.repro import SCRIPT_NAME, WARNING, repro_files, write_repro
from benchtest.home import Home
from benchtest.meter.trace import TRACE_NAME
from benchtest.records.findings import Excerpt, Finding, kind_named
from benchtest.records.run import Cell
from benchtest.sharing.manifest import COMMUNITY
from benchtest.store.history import open_named
from benchtest.text import listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run_id", metavar="RUN_ID", help="a run's id, or the path of its file")
    add("cell_id", metavar="CELL", nargs="?", help="such as c003; default: every cell")
    add("--repro", type=Path, metavar="FOLDER", help="write the fewest requests that show a finding")
    add("--finding", type=int, metavar="N", help="which one, by its number; default: the costliest")


def run(args: argparse.Namespace, home: Home) -> int:
    found = open_named(home, args.run_id)
    cells = [cell for cell in found.cells if args.cell_id in (None, cell.id)]
    if args.cell_id is not None and not cells:
        known = [cell.id for cell in found.cells]
        raise InputError(f'Run {found.id} has no cell "{args.cell_id}". {suggest(args.cell_id, known)}')
    if args.finding is not None and not (args.repro and args.cell_id):
        raise InputError("--finding chooses among one cell's findings for a repro. Add CELL and --repro.")
    traces = {cell.id: home.cell_dir(found.id, cell.id) / TRACE_NAME for cell in cells}
    cells = [with_findings(cell, traces[cell.id]) for cell in cells]
    sessions = [cell for cell in cells if is_session(cell)]
    unexamined = [cell.id for cell in sessions if not (cell.findings or traces[cell.id].is_file())]
    lines = [line for cell in cells for line in _cell_lines(cell)]
    lines += _summary(sessions, unexamined)
    repro = args.repro and _write(args.repro, *_chosen(cells, args.finding), traces, home)
    if repro:
        script = shlex.quote(str(args.repro / SCRIPT_NAME))
        lines += [f"\nWrote {args.repro} for {repro['kind']} in {repro['cell']}. {WARNING}"]
        lines += [f"To send them: sh {script} http://127.0.0.1:PORT/v1"]
    explained = [{"id": cell.id, "findings": cell.findings} for cell in cells]
    answer(args, {"id": found.id, "cells": explained, "without_trace": unexamined, "repro": repro}, lines)
    return 0


def _write(folder: Path, cell: Cell, finding: Finding, traces: Mapping[str, Path], home: Home) -> Json:
    if folder.resolve().is_relative_to((home.root / COMMUNITY).resolve()):
        raise InputError(f"{COMMUNITY}/ is for sharing, and a repro holds the prompt. Write it elsewhere.")
    if not (trace := traces[cell.id]).is_file():
        raise InputError(f"A repro needs the cell's trace, and {trace} is missing. Run the cell again.")
    write_repro(folder, files := repro_files(cell, finding, trace))
    return {
        "folder": folder.resolve(),
        "files": list(files),
        "cell": cell.id,
        "kind": finding.kind,
        "warning": WARNING,
    }


def _chosen(cells: Sequence[Cell], number: int | None) -> tuple[Cell, Finding]:
    pairs = [(cell, finding) for cell in cells for finding in cell.findings]
    if not pairs:
        raise InputError("There is no finding to write a repro for. Choose a cell that has one.")
    if number is not None and not 1 <= number <= len(pairs):
        raise InputError(f"Cell {cells[0].id} has no finding {number}. Choose from 1 to {len(pairs)}.")
    return pairs[number - 1] if number else max(pairs, key=lambda pair: pair[1].cost_s or 0)


def _cell_lines(cell: Cell) -> Iterator[str]:
    if cell.findings:
        yield f"{cell.id}  {cell.framework} · {harness_name(cell.harness)} · {cell.task}"
    for number, finding in enumerate(cell.findings, 1):
        yield f"  {number}. {finding.text}"
        yield from _excerpt_lines(finding.excerpt or Excerpt())
        yield f"     Cause: {finding.cause} ({finding.kind}). {kind_named(finding.kind).next_step}\n"


def _excerpt_lines(excerpt: Excerpt) -> Iterator[str]:
    """Every line is marked, so that a model's text cannot pass for benchtest's."""
    sides = (("-", excerpt.removed), ("+", excerpt.added)) if excerpt.is_edit else ((">", excerpt.added),)
    for mark, text in sides:
        lines = (excerpt.before + text + excerpt.after).splitlines()
        yield from (f"     {mark} {line}" for line in lines if line.strip())


def _summary(sessions: Sequence[Cell], unexamined: Sequence[str]) -> Iterator[str]:
    if not sessions:
        yield "No findings: they are drawn from builds, recordings and replays, and there are none here."
    elif count := len(sessions) - len(unexamined):
        having = sum(bool(cell.findings) for cell in sessions)
        yield f"{f'Findings in {having} of' if having else 'No findings in'} {count} cell{'s' * (count > 1)}."
    if unexamined:
        yield f"No stored finding, and no trace to look in: {listed(unexamined)}."
