"""Routes that check, start, steer and follow a run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from benchtest.analysis.names import short_names
from benchtest.codec import Json, suggest
from benchtest.errors import InputError
from benchtest.files import parse_json
from benchtest.home import Home
from benchtest.orchestrator.events import PlannedCell
from benchtest.orchestrator.planning.parse import parse_plan
from benchtest.orchestrator.planning.proposal import propose
from benchtest.records.metrics import TGS
from benchtest.records.plan import Plan
from benchtest.records.run import Cell, Contestant
from benchtest.reports.table import rate_text
from benchtest.tasks.registry import task_ids
from benchtest.tools.record import RecordRequest, plan_for
from benchtest.web.app import App
from benchtest.web.messages import Request
from benchtest.web.routes.setup import scan_ahead

_REPLAY = re.compile(r"replay:\w[\w.+-]*(/[\w-]+|:\d+)?")


@dataclass(frozen=True)
class Resumption:
    rerun_failed: bool = False
    cell_ids: tuple[str, ...] = ()
    budget_s: float | None = None


@dataclass(frozen=True)
class Pause:
    paused: bool = True


def post_parse(app: App, request: Request) -> object:
    return parse_plan(parse_json(request.body, "The plan file"))


def post_preview(app: App, request: Request) -> object:
    with app.between_runs():
        return app.bench.preview(_plan(app.home, request))


def get_proposal(app: App, request: Request) -> object:
    with app.between_runs():
        return propose(app.home, request.query.get("model"))


def post_run(app: App, request: Request) -> object:
    with app.starting() as stop:
        plan = _plan(app.home, request)
        scan_ahead(app)
        return {"id": app.bench.start(plan, stop)}


def post_record(app: App, request: Request) -> object:
    wanted = request.read(RecordRequest)
    with app.starting() as stop:
        plan = plan_for(wanted)
        scan_ahead(app)
        return {"id": app.bench.start(plan, stop)}


def post_resume(app: App, request: Request) -> object:
    wanted = request.read(Resumption)
    with app.starting() as stop:
        scan_ahead(app)
        return {"id": app.bench.resume(request.params[0], **vars(wanted), stop=stop)}


def post_stop(app: App, request: Request) -> object:
    app.stop()
    return {}


def post_pause(app: App, request: Request) -> object:
    wanted = request.read(Pause)
    app.bench.pause(wanted.paused)
    return wanted


def get_live(app: App, request: Request) -> object:
    """From memory. A page that already has `after` records gets only the newer ones, and no plan."""
    bench, after = app.bench, request.whole_number("after")
    is_running, recorder, agenda = bench.running, bench.recorder, bench.agenda
    live: Json = {"running": is_running, "served": bench.manual.served, "run": None}
    if recorder and agenda:
        scheduled = agenda.planned
        planned = [cell.planned for cell in scheduled] if after is None else None
        live["run"] = {
            **{key: getattr(recorder.run, key) for key in ("id", "label", "status", "error", "warnings")},
            "planned": planned,
            "planned_cells": len(scheduled),
            "names": planned and _server_names(planned),
            "sections": agenda.sections,
            "cells": [_tile(cell) for cell in recorder.recorded[after:]],
        }
    return live


def require_task_id(home: Home, ref: str) -> None:
    """A task's folder holds code that benchtest executes, so over HTTP a path is never a task."""
    known = task_ids(home)
    if ref.removeprefix("bundled:") not in known and not _REPLAY.fullmatch(ref):
        raise InputError(
            f'"{ref}" is not a task id, and the dashboard takes no paths: put your own tasks in '
            f"{home.tasks} or {home.suites}, or use `benchtest run`. {suggest(ref, known)}"
        )


def _plan(home: Home, request: Request) -> Plan:
    plan = parse_plan(request.json())
    for ref in (*plan.tasks, *([plan.anchor.task] if plan.anchor else [])):
        require_task_id(home, ref)
    return plan


def _server_names(planned: Sequence[PlannedCell]) -> dict[str, str]:
    """By cell, as a verdict would name its framework and model."""
    servers = {cell.id: Contestant(cell.framework, cell.model, "") for cell in planned}
    names = short_names(sorted(set(servers.values())))
    return {cell_id: names[who] for cell_id, who in servers.items()}


def _tile(cell: Cell) -> Json:
    fields = {key: getattr(cell, key) for key in ("id", "slot", "status", "error", "wall_s", "tgs")}
    return {**fields, "tgs_text": cell.tgs and rate_text(TGS, cell)}
