"""A cell's record: its names and recipe, and then what its session measured."""

from __future__ import annotations

import statistics
from dataclasses import replace

from benchtest.chat.target import Json
from benchtest.findings.examine import with_findings
from benchtest.machine.facts import Conditions
from benchtest.machine.watch import condition_flags
from benchtest.meter.text import message_text
from benchtest.meter.trace import TRACE_NAME
from benchtest.orchestrator.diagnose import diagnose
from benchtest.orchestrator.planning.prepare import Prepared
from benchtest.orchestrator.planning.schedule import ScheduledCell
from benchtest.orchestrator.session import STOPPED, CellSession
from benchtest.records.details import HarnessDetail
from benchtest.records.figures import UNTIMED_LABEL, flags_of_calls, with_figures
from benchtest.records.machines import remote_host
from benchtest.records.plan import Endpoint
from benchtest.records.run import Call, Cell, Recipe
from benchtest.tasks.base import Outcome


def blank(prepared: Prepared, scheduled: ScheduledCell, attempt: int, of_server: Recipe) -> Cell:
    """The record before anything is measured, which for a skipped cell is all of it."""
    planned, settings, info = scheduled.planned, prepared.plan.settings, scheduled.task.info
    terms: Json = {
        "max_tokens": settings.max_tokens,
        "temperature": settings.temperature if info.temperature is None else info.temperature,
        "top_p": settings.top_p,
        "thinking": settings.thinking,
        "thinking_level": settings.thinking_level,
        "cell_timeout_s": settings.cell_timeout_s,
    }
    return Cell(
        id=planned.id if attempt == 1 else f"{planned.id}-{attempt}",
        framework=planned.framework,
        model=planned.model,
        harness=planned.harness,
        task=planned.task,
        repeat=planned.repeat,
        attempt=attempt,
        anchor=planned.anchor,
        status="skipped" if planned.skipped else "done",
        error=planned.skipped,
        flags=("rerun",) if attempt > 1 else (),
        recipe=replace(
            info.stamped(of_server),
            private=info.private,
            options=scheduled.server.options,
            lossy=scheduled.server.lossy,
            harness_version=prepared.harnesses[planned.harness][1].version,
            **({} if info.is_live else terms),
        ),
    )


def measured(cell: Cell, session: CellSession, outcome: Outcome, endpoint: Endpoint | None) -> Cell:
    """`cell`, which has its names and recipe, with all that the session measured and the task concluded."""
    context, peak, calls = session.context, session.watch.peak, session.meter.calls
    conditions, detail, energy = session.watch.conditions, outcome.detail, session.energy
    if remote_host(session.server.target.base_url):  # this machine's heat and load say nothing about that one
        conditions, energy = Conditions(slept_s=conditions.slept_s), "the server is on another machine"
    if session.info.is_live:  # a lid that is closed between calls spoils none
        conditions = replace(conditions, slept_s=0)
    cell = replace(
        cell,
        wall_s=round(session.wall_s, 6),
        calls=calls,
        peak_memory_bytes=peak.bytes if peak else None,
        memory_method=peak.method if peak else None,
        peak_rss_bytes=peak.rss_bytes if peak else None,
        peak_footprint_bytes=peak.footprint_bytes if peak else None,
        unmeasured={
            **outcome.unmeasured,
            **({} if peak else {"peak_memory_bytes": "the server's process is unknown"}),
            **({"energy": energy} if isinstance(energy, str) else {}),
        },
        energy=None if isinstance(energy, str) else energy,
        conditions=conditions,
        artifact=context.home.relative(outcome.artifact) if outcome.artifact else None,
        qa=outcome.qa,
        works=outcome.works,
        detail=_build_detail(detail, session) if isinstance(detail, HarnessDetail) else detail,
        recipe=_recipe(cell.recipe, session, calls),
    )
    cell = with_figures(cell)
    flags = (*cell.flags, *_traffic_flags(cell, session), *condition_flags(conditions), *outcome.flags)
    cell = replace(cell, flags=tuple(dict.fromkeys(flags)), cost_usd=_cost_usd(cell, endpoint))
    cell = _examined(cell, session)
    if session.ended_by == STOPPED:
        return replace(cell, status="stopped")
    if diagnosis := diagnose(cell, session, outcome):
        return replace(cell, status="error", failure=diagnosis[0], error=diagnosis[1])
    return cell


def _examined(cell: Cell, session: CellSession) -> Cell:
    try:
        return with_findings(cell, session.context.cell_dir / TRACE_NAME)
    except Exception:  # the measurement matters more than its explanation
        session.events.log.exception("The findings of cell %s failed", cell.id)
        session.events.narrate(
            "warning", "This cell's findings failed. Please report it with logs/bench.log."
        )
        return cell


def _traffic_flags(cell: Cell, session: CellSession) -> list[str]:
    seen = {slug for call in cell.calls if call.label != UNTIMED_LABEL for slug in call.flags}
    delivery = session.delivery
    hit_cap = any(call.finish_reason == "length" for call in cell.calls)  # and was not merely broken off
    raised = {
        # Other kinds of task leave out just the question or the depth that was cut.
        "prompt-cut": delivery is not None and "prompt-cut" in seen,
        "truncated": delivery is not None and delivery.truncated and hit_cap,
        "unconfined": delivery is not None and delivery.confinement == "none",
        "reused": cell.recipe.reused,
    }
    return [*flags_of_calls(cell), *(slug for slug, is_raised in raised.items() if is_raised)]


def _build_detail(detail: HarnessDetail, session: CellSession) -> HarnessDetail:
    calls, job, request = session.meter.calls, session.job, session.meter.first_request
    if not (calls and job and request):
        return detail
    sent = "\n".join(map(message_text, request["messages"]))
    inputs = (content.decode("utf-8-sig", "replace") for content in job.inputs.values())
    task_chars = sum(len(text.strip()) for text in (job.prompt, *inputs) if text.strip() in sent)
    return replace(
        detail,
        overhead_chars=calls[0].request_chars - task_chars,
        tool_calls=sum(call.tool_calls for call in calls) if detail.tool_calls is None else detail.tool_calls,
    )


def _recipe(recipe: Recipe, session: CellSession, calls: tuple[Call, ...]) -> Recipe:
    drafted = [c.server.drafted_tokens for c in calls if c.server and c.server.drafted_tokens is not None]
    counted = [c.server for c in calls if c.server and c.server.accepted_tokens is not None]
    offered, kept = sum(s.drafted_tokens or 0 for s in counted), sum(s.accepted_tokens or 0 for s in counted)
    protocol, translated = (
        statistics.mode((c.protocol, c.translated) for c in calls) if calls else (None, False)
    )
    return replace(
        recipe,
        protocol=protocol,
        translated=translated,
        acceptance_rate=round(kept / offered, 4) if offered and 0 <= kept <= offered else None,
        speculation=any(drafted) if drafted else recipe.speculation,
        confinement=session.delivery.confinement if session.delivery else None,
        request_changes=tuple(session.meter.changes),
        notes=(*recipe.notes, *filter(None, [session.meter.trace_ending])),
    )


def _cost_usd(cell: Cell, endpoint: Endpoint | None) -> float | None:
    prices = (endpoint.input_usd_per_mtok, endpoint.output_usd_per_mtok) if endpoint else (None, None)
    if prices == (None, None) or cell.prompt_tokens is None or cell.output_tokens is None:
        return None
    return round(((prices[0] or 0) * cell.prompt_tokens + (prices[1] or 0) * cell.output_tokens) / 1e6, 8)
