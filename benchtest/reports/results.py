"""The tables of a standing, of single cells, and of a comparison."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from benchtest import units
from benchtest.analysis.changes import Change, Outcome
from benchtest.analysis.entry import Entry
from benchtest.analysis.groups import items
from benchtest.analysis.reasons import why_failed
from benchtest.analysis.standing import Standing
from benchtest.analysis.stats import ratio_of
from benchtest.records.kinds import Breakdown, Kind, kind_of, kinds
from benchtest.records.metrics import METRICS, Metric
from benchtest.records.run import Cell, Contestant, Qa, Works
from benchtest.reports.table import (
    Column,
    Filled,
    Table,
    Value,
    basis_of,
    bracketed,
    contestants,
    figure_value,
    figures,
    meaning,
    model_note,
    table_of,
    words,
)
from benchtest.text import clipped

# Room for a cause, the server's own words and the next step.
_MAX_NOTE_CHARS = 500
_MAX_FAILED_CHECKS = 12
_GAP = Column("Speed gap", "Against the first row, on the time or the rate that is ranked.", "number")


def standing_table(standing: Standing, colour_of: Callable[[Contestant], str]) -> Table:
    ranking, verdict = standing.ranking, standing.verdict
    entries, who = ranking.entries, [entry.who for entry in ranking.entries]
    place = "wins" if verdict.confirmed else "leads"
    if len(verdict.leaders) > 1:
        place = "tied" if verdict.tied else "close"
    places = {**standing.conclusion.marks} if standing.conclusion else dict.fromkeys(verdict.leaders, place)
    places |= {entry.who: "dropped" for entry in (standing.outlook.dropped if standing.outlook else ())}
    columns: list[Filled] = [
        (Column("Verdict"), [{"text": places[w], "status": places[w]} if w in places else {} for w in who]),
        *contestants(who, colour_of),
    ]
    for metric in standing.metrics():
        columns.append(figures(metric, (_entry_value(standing, entry, metric) for entry in entries)))
        if metric is ranking.criteria[-1] and metric.scale == "ratio":
            columns.append((_GAP, [_gap(standing.ranking.speed_gap(entry)) for entry in entries]))
    columns += [
        (Column("Cells"), [links(entry.cells) for entry in entries]),
        (Column("Notes", look="notes"), [_notes(entry.cells, standing.flags(entry)) for entry in entries]),
    ]
    return table_of(f"Results: {verdict.task}", columns, model_note(who))


def links(cells: Sequence[Cell]) -> Value:
    ids, artifact = [cell.id for cell in cells], next((cell.id for cell in cells if cell.artifact), "")
    return {"text": ids[0] + ", …" * (len(ids) > 1), "cells": ids, "artifact": artifact}


def _entry_value(standing: Standing, entry: Entry, metric: Metric) -> Value:
    figure, counted = standing.ranking.figure(entry, metric), entry.counted
    if not figure and entry.figure(metric):
        return figure_value(
            metric, None, why_none="It lacks a part of the work that the others are shown on."
        )
    reasons = (_why_none(cell, metric) for cell in counted)
    value = figure_value(metric, figure, len(counted), next(filter(None, reasons), ""))
    if metric.scale == "share" and figure and figure.median == 0:
        value["aside"] = bracketed([why_failed(counted)])
    behind = (f"{cell.id}: {text}" for cell in counted for text in _shortfalls(cell, metric))
    return value | {"tip": "\n".join(filter(None, (value["tip"], *list(behind)[:_MAX_FAILED_CHECKS])))}


def _gap(size: float | None) -> Value:
    if size is None:
        return {}
    text = units.times(ratio_of(abs(size)))
    return {
        "text": text,
        "aside": "" if text == units.times(1) else "slower" if size > 0 else "faster",
        "sort": size,
    }


def _notes(cells: Sequence[Cell], flags: Sequence[str]) -> Value:
    errors = dict.fromkeys(cell.error for cell in cells if cell.error)
    handicaps = dict.fromkeys(f"it {h.cause}" for cell in cells for h in cell.recipe.handicaps)
    # Repeats fail alike but for their figures, so one of each kind says it.
    causes = {cell.failure or cell.error: _first_line(cell.error) for cell in reversed(cells) if cell.error}
    texts = [*reversed(causes.values()), *handicaps]
    return {"text": "; ".join(texts[:3]), "flags": flags, "tip": "\n".join(errors)}


def _first_line(error: str | None) -> str:
    """The cause and the next step. The lines after it quote a log."""
    opening, _, quoted = (error or "").partition("\n")
    if opening.endswith(":"):  # an older run names the log first, and has the cause only in its lines
        opening += " " + quoted.rpartition("\n")[2].strip()
    return clipped(opening, _MAX_NOTE_CHARS)


def _why_none(cell: Cell, metric: Metric) -> str:
    if metric.name in cell.unmeasured:
        return f"Not measured: {cell.unmeasured[metric.name]}."
    unchecked = metric.floor is not None and cell.artifact and getattr(cell.detail, "not_checked", None)
    return f"Not checked. {unchecked}" if unchecked else ""


def _shortfalls(cell: Cell, metric: Metric) -> list[str]:
    if metric.scale == "share":
        return [cell.error] if cell.error else []
    checks = getattr(metric.stored(cell), "checks", ())
    return [
        f"✕ {check.name}" + f": {check.reason}" * bool(check.reason) for check in checks if not check.passed
    ]


def breakdown_table(kind: Kind, breakdown: Breakdown, sets: Sequence[Sequence[Cell]]) -> Table:
    """Each set holds the repeats of one contestant."""
    rows = [(cells, item) for cells in sets for item in items(kind, breakdown, cells)]
    columns = list(contestants([cells[0].contestant for cells, _ in rows]))
    if key := breakdown.key:
        keys = ((item.key, bracketed([breakdown.variant] * item.is_variant)) for _, item in rows)
        columns.append(
            figures(key, ({"text": key.format(x), "aside": aside, "sort": x} for x, aside in keys))
        )
    for metric in breakdown.figures:
        values = (figure_value(metric, item.figures.get(metric.name), len(cells)) for cells, item in rows)
        columns.append(figures(metric, values))
    return table_of(
        breakdown.title, [*columns, words("Skipped", (item.skipped for _, item in rows), "notes")]
    )


def cell_figures(cells: Sequence[Cell]) -> Iterator[Filled]:
    """As recorded, whether or not they count."""
    own = {m.name: m for cell in cells for kind in [kind_of([cell])] for m in (*kind.criteria, *kind.columns)}
    for metric in {**own, **METRICS}.values():
        yield figures(metric, (_cell_value(cell, metric) for cell in cells))


def _cell_value(cell: Cell, metric: Metric) -> Value:
    stored, tip = metric.stored(cell), "\n".join(_shortfalls(cell, metric)[:_MAX_FAILED_CHECKS])
    if isinstance(stored, Works):
        return {
            "text": f"{stored.passed}/{stored.total}",
            "sort": stored.passed / max(1, stored.total),
            "tip": tip,
        }
    if isinstance(stored, Qa):
        return {"text": str(stored.score), "sort": stored.score, "tip": tip}
    if not isinstance(stored, (int, float)):
        return {"text": units.UNKNOWN, "tip": _why_none(cell, metric)}
    mark = "~" if "estimated" in cell.flags and "rates" in metric.voided_by else ""
    aside = bracketed(basis_of(metric.coverage(cell), metric.method(cell)))
    return {"text": mark + metric.format(stored), "aside": aside, "sort": stored}


def cell_table(cells: Sequence[Cell], colour_of: Callable[[Contestant], str] | None = None) -> Table:
    who = [cell.contestant for cell in cells]
    columns: list[Filled] = [
        (Column("Cell"), [links([cell]) for cell in cells]),
        words("Task", (cell.task + " (anchor)" * cell.anchor for cell in cells)),
        *contestants(who, colour_of),
        (Column("Status"), [{"text": cell.status, "status": cell.status} for cell in cells]),
        *cell_figures(cells),
        (Column("Notes", look="notes"), [_cell_notes(cell) for cell in cells]),
    ]
    return table_of("Every cell", columns, model_note(who))


def _cell_notes(cell: Cell) -> Value:
    return {"text": _first_line(cell.error), "flags": cell.flags, "tip": cell.error or ""}


def changes_table(changes: Sequence[Change]) -> Table:
    """The worst news first."""
    known = {m.name: m for kind in kinds().values() for m in (*kind.criteria, *kind.columns)} | dict(METRICS)
    rows = sorted(changes, key=lambda row: get_args(Outcome).index(row.outcome))
    who = [Contestant(row.framework, row.model, row.harness) for row in rows]
    about = "After against before, with its 95% interval, through the anchor where both runs have one."
    columns: list[Filled] = [
        (Column("Outcome"), [{"text": row.outcome.replace("-", " "), "status": row.outcome} for row in rows]),
        words("Task", (row.task for row in rows)),
        *contestants(who),
        (Column("Figure"), [{"text": known[r.metric].label, "tip": meaning(known[r.metric])} for r in rows]),
        (Column("Before", look="number"), [figure_value(known[row.metric], row.before) for row in rows]),
        (Column("After", look="number"), [figure_value(known[row.metric], row.after) for row in rows]),
        (Column("Change", about, "number"), [_change(row) for row in rows]),
        words("Why", (row.reason for row in rows), "notes"),
    ]
    return table_of("Changes", columns, model_note(who))


def _change(row: Change) -> Value:
    if row.change is None:
        return {"text": units.UNKNOWN}
    value: Value = {
        "text": f"{row.change * 100:+.1f}{' points' if row.area == 'score' else '%'}",
        "sort": row.change,
    }
    if row.change_low is not None and row.change_high is not None:
        value["aside"] = f"({row.change_low * 100:+.0f} to {row.change_high * 100:+.0f})"
    return value
