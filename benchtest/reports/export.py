"""A run as one HTML, Markdown, CSV or JSON document, or as a card or a few lines to post."""

from __future__ import annotations

import csv
import io
import json
from types import MappingProxyType

from benchtest.codec import encode, suggest
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.records.run import Cell, Run
from benchtest.reports.html_report import html_report
from benchtest.reports.markdown_report import markdown_report
from benchtest.reports.posting import card, post

MEDIA_TYPES = MappingProxyType(
    {"html": "text/html", "md": "text/markdown", "csv": "text/csv", "json": "application/json"}
    | {"svg": "image/svg+xml", "post": "text/markdown"}
)

_CELL_COLUMNS = (
    *("task", "framework", "model", "harness", "repeat", "attempt", "anchor", "status", "failure", "error"),
    *("wall_s", "ttft_s", "tgs", "pp", "tps", "prompt_tokens", "cached_tokens", "output_tokens"),
    *("tokens_estimated", "cache_share", "peak_memory_bytes", "memory_method", "cost_usd", "started"),
)
_TIME_COLUMNS = ("waiting_s", "decoding_s", "unattributed_s", "harness_s")
_RECIPE_COLUMNS = (
    *("framework_version", "harness_version", "quantisation", "ctx_tokens", "max_tokens", "thinking"),
    "fingerprint",
)
# What a spreadsheet takes for the start of a formula (OWASP, "CSV Injection"), in full width too.
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def export(run: Run, file_format: str, home: Home) -> str:
    if file_format == "html":
        text = html_report(run, home)
    elif file_format == "md":
        text = markdown_report(run)
    elif file_format == "csv":
        text = _csv(run)
    elif file_format == "json":
        text = json.dumps(encode(run), indent=1) + "\n"
    elif file_format == "svg":
        text = card(run)
    elif file_format == "post":
        text = post(run)
    else:
        raise InputError(f'"{file_format}" is not a report format. {suggest(file_format, MEDIA_TYPES)}')
    # A reply that was cut inside an emoji leaves half of a surrogate pair, which UTF-8 cannot hold.
    return text.encode(errors="replace").decode()


def _csv(run: Run) -> str:
    """A row for each attempt at each cell, with bare numbers."""
    rows = [_csv_row(run, cell) for cell in run.cells]
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(_csv_row(run, Cell("", "", "", "", "")))
    writer.writerows([_as_text(value) for value in row.values()] for row in rows)
    return out.getvalue()


def _csv_row(run: Run, cell: Cell) -> dict[str, object]:
    return {
        "run": run.id,
        "cell": cell.id,
        **{name: getattr(cell, name) for name in _CELL_COLUMNS},
        "flags": " ".join(cell.flags),
        "qa": cell.qa and cell.qa.score,
        "works_passed": cell.works and cell.works.passed,
        "works_total": cell.works and cell.works.total,
        "same_work_s": getattr(cell.detail, "same_work_s", None),
        "calls": len(cell.calls),
        **{name: cell.time and getattr(cell.time, name) for name in _TIME_COLUMNS},
        **{name: getattr(cell.recipe, name) for name in _RECIPE_COLUMNS},
        "chip": run.machine.chip,
        "ram_bytes": run.machine.ram_bytes,
        "method": run.method or f"benchtest {run.benchtest}",
        "tgs_coverage": cell.tgs_coverage,
        "pp_coverage": cell.pp_coverage,
        "tgs_source": cell.tgs and cell.tgs_source,
        "pp_source": cell.pp and cell.pp_source,
        "findings": " ".join(dict.fromkeys(finding.kind for finding in cell.findings)),
        **{
            name: getattr(cell, name)
            for name in ("joules", "joules_per_token", "joules_per_pass", "idle_watts")
        },
        "energy_method": cell.energy and cell.energy.method,
    }


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    # On one line, and without control characters, which a spreadsheet may skip to find a formula.
    text = " ".join("".join(char if char.isprintable() else " " for char in value).split())
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
