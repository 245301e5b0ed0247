"""Routes that only read what is stored. Each takes the data folder alone, so that a child can answer it."""

import contextlib
import gc
import io
import os
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from benchtest.analysis.compare import Comparison, compare
from benchtest.analysis.groups import curves, groups
from benchtest.analysis.quality import quality
from benchtest.analysis.standing import concluded, standings_of
from benchtest.errors import InputError, NotFoundError
from benchtest.findings.examine import with_findings
from benchtest.findings.repro import WARNING, repro_files
from benchtest.frameworks.launch.log import part_of_cell
from benchtest.harnesses.agent import LOG_NAME
from benchtest.home import Home
from benchtest.meter.trace import TRACE_NAME, read_trace
from benchtest.records.details import SuiteDetail
from benchtest.records.findings import kind_named
from benchtest.records.flags import FLAGS, is_void
from benchtest.records.kinds import kind_of
from benchtest.records.machines import served_elsewhere
from benchtest.records.metrics import METRICS, TIME_PARTS
from benchtest.records.run import Cell, Run, latest_attempts
from benchtest.reports.answers import answers
from benchtest.reports.export import MEDIA_TYPES, export
from benchtest.reports.results import breakdown_table, cell_figures, cell_table, changes_table
from benchtest.reports.sections import colours, sections_of, suite_tables, unsettled
from benchtest.reports.standard import standard_tables
from benchtest.reports.table import meaning, table_of
from benchtest.sharing.datasets import against_others, list_datasets, open_dataset_run
from benchtest.sharing.scrub import scrubbed
from benchtest.store.history import list_runs
from benchtest.store.run_files import open_run
from benchtest.tasks.replayed import Replayed, replayed
from benchtest.tasks.rescoring import for_comparing
from benchtest.web.artifacts import plain_file
from benchtest.web.messages import Request, Response

# More than anyone reads in place, and little enough for a browser to lay out at once.
MAX_TEXT_BYTES = 256 * 2**10


def get_runs(home: Home, request: Request) -> object:
    return list_runs(home)


def get_run(home: Home, request: Request) -> object:
    return _open(home, request.params)


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """A long run is many objects and no cycles, which Python would look through again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_without_collecting()
def get_view(home: Home, request: Request) -> object:
    """The run without its calls and questions, which are most of its size, and with its statistics."""
    run = _open(home, request.params, concludes=False)
    standings = standings_of(run)
    run = concluded(run, standings)
    return {
        "run": replace(run, cells=tuple(map(_light, run.cells))),
        "counted": [cell.id for s in standings for entry in s.ranking.entries for cell in entry.counted],
        "failed": [c.id for c in latest_attempts(run.cells) if c.status == "error" or is_void(c)],
        "groups": [group for standing in standings for group in groups(standing)],
        "curves": [curve for standing in standings for curve in curves(standing)],
        "quality": quality(standings),
        "standard_tables": standard_tables(run, standings),
        "answers": answers(run, standings),
        "sections": sections_of(run, standings),
        "suite_tables": suite_tables(standings),
        "cell_table": cell_table(run.cells, colours(run)),
        "unsettled": unsettled(run),
        "cautions": served_elsewhere(run),
        "replayed": _replayed(home if len(request.params) == 1 else None, run.cells),
        "flags": dict(FLAGS),
    }


def get_others(home: Home, request: Request) -> object:
    return {"tables": against_others(home, _open(home, request.params))}


def get_cell(home: Home, request: Request) -> Cell:
    run, cell_id = _open(home, request.params[:-1], concludes=False), request.params[-1]
    if (cell := next((cell for cell in run.cells if cell.id == cell_id), None)) is None:
        raise NotFoundError(f'Run {run.id} has no cell "{cell_id}". Choose one from its table.')
    return cell


def get_cell_view(home: Home, request: Request) -> object:
    kind = kind_of([cell := get_cell(home, request)])
    if is_own := len(request.params) == 2:  # not a dataset's
        with contextlib.suppress(InputError):  # it is still worth showing with no trace
            cell = with_findings(cell, _trace(home, *request.params))
    metrics = {
        metric.name: {"label": metric.label, "help": meaning(metric)}
        for metric in (*METRICS.values(), *TIME_PARTS)
    }
    return {
        "cell": cell,
        "uses_harness": kind.uses_harness,
        "figures": table_of("Figures", cell_figures([cell])),
        "tables": [breakdown_table(kind, breakdown, [[cell]]) for breakdown in kind.breakdowns],
        "metrics": metrics,
        "next_steps": [kind_named(finding.kind).next_step for finding in cell.findings],
        "repro_warning": WARNING,
        "logs": list(_logs(home, request.params[0], cell)) if is_own else [],
        "replayed": _replayed(home if is_own else None, [cell]),
    }


def get_call(home: Home, request: Request) -> object:
    run_id, cell_id, index = request.params
    trace = _trace(home, run_id, cell_id)
    if (call := next((call for call in read_trace(trace) if str(call.index) == index), None)) is None:
        raise NotFoundError(f"The trace of cell {cell_id} has no call {index}. Choose another.")
    return call


def get_repro(home: Home, request: Request) -> Response:
    run_id, cell_id, number = request.params
    cell, trace = get_cell(home, Request((run_id, cell_id))), _trace(home, run_id, cell_id)
    findings = {str(n): finding for n, finding in enumerate(with_findings(cell, trace).findings, 1)}
    if number not in findings:
        raise NotFoundError(f"Cell {cell_id} has no finding {number}. Choose one from its page.")
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in repro_files(cell, findings[number], trace).items():
            archive.writestr(f"repro/{name}", text.encode(errors="replace"))
    return Response(packed.getvalue(), "application/zip", headers={"Content-Disposition": "attachment"})


def get_text(home: Home, request: Request) -> object:
    """The start of an output, or the end of a log. With `cell`, of that cell's part of a server's log."""
    relative = request.query.get("path", "")
    in_logs = relative.startswith("logs/")
    with plain_file(home.root, relative, "logs" if in_logs else "outputs").open("rb") as file:
        start, end = 0, os.fstat(file.fileno()).st_size
        if in_logs and (cell_id := request.query.get("cell")):
            start, end = part_of_cell(file.read(end), cell_id)
        excess_bytes = max(0, end - start - MAX_TEXT_BYTES)
        file.seek(start + excess_bytes if in_logs or relative.endswith(".log") else 0)
        text = file.read(end - start - excess_bytes).decode("utf-8-sig", "replace")
    return {"text": text, "omitted_bytes": excess_bytes}


def get_export(home: Home, request: Request) -> Response:
    *names, file_format = request.params
    if file_format not in MEDIA_TYPES:
        raise NotFoundError(f'"{file_format}" is not a format. Choose from: {", ".join(MEDIA_TYPES)}.')
    body = export(scrubbed(home, _open(home, tuple(names))), file_format, home).encode("utf-8", "replace")
    return Response(
        body, f"{MEDIA_TYPES[file_format]}; charset=utf-8", headers={"Content-Disposition": "attachment"}
    )


def get_comparison(home: Home, request: Request) -> Comparison:
    return compare(*(for_comparing(home, open_run(home, run_id)) for run_id in request.params))


def get_comparison_view(home: Home, request: Request) -> object:
    comparison = get_comparison(home, request)
    return {"comparison": replace(comparison, changes=()), "table": changes_table(comparison.changes)}


def get_datasets(home: Home, request: Request) -> object:
    return {"datasets": list_datasets(home), "flags": dict(FLAGS)}


def _open(home: Home, names: tuple[str, ...], concludes: bool = True) -> Run:
    """A run's id; or a dataset's source and name, and then the id."""
    return open_run(home, names[0], concludes) if len(names) == 1 else open_dataset_run(home, *names)


def _replayed(home: Home | None, cells: Iterable[Cell]) -> list[Replayed]:
    return [found for task in dict.fromkeys(cell.task for cell in cells) if (found := replayed(home, task))]


def _logs(home: Home, run_id: str, cell: Cell) -> Iterator[dict[str, str | None]]:
    if cell.recipe.server_log:
        yield {"label": "Server log", "path": cell.recipe.server_log, "cell": cell.id}
    with contextlib.suppress(NotFoundError):
        plain_file(home.root, path := f"outputs/{run_id}/{cell.id}/{LOG_NAME}", "outputs")
        yield {"label": f"{cell.harness}'s own log", "path": path, "cell": None}


def _trace(home: Home, run_id: str, cell_id: str) -> Path:
    return plain_file(home.root, f"outputs/{run_id}/{cell_id}/{TRACE_NAME}", "outputs")


def _light(cell: Cell) -> Cell:
    return replace(
        cell,
        calls=(),
        findings=(),
        detail=SuiteDetail() if isinstance(cell.detail, SuiteDetail) else cell.detail,
    )
