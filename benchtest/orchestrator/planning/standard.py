"""A standard run's plan: filling it in, holding it to the standard, and saying how long it will take."""

from __future__ import annotations

from collections.abc import Sequence

from benchtest import units
from benchtest.codec import Json, ShapeError, encode, suggest
from benchtest.errors import InputError
from benchtest.machine import probes
from benchtest.orchestrator.planning.inventory import Inventory
from benchtest.orchestrator.planning.schedule import ScheduledCell
from benchtest.records.plan import Plan
from benchtest.records.standards import STANDARDS, TASKS, TIERS, Standard, plan_departures, tier_for

BUDGET_S_A_SERVER = 900
_USUAL_WEIGHTS_BYTES = 6 * 10**9
_OWN_PLAN = "Leave that out, or run the same tasks without the standard's name"


def filled(data: Json) -> Json:
    """A plan's JSON, with the standard's name, tasks and settings wherever it gives none."""
    ref, settings = data.get("standard"), data.get("settings", {})
    if not (isinstance(ref, str) and isinstance(settings, dict)):
        return data
    known = {**TIERS, **STANDARDS}
    standard = tier_for(probes.memory().total_bytes) if ref == "auto" else known.get(ref)
    if standard is None:
        hint = suggest(ref, ("auto", *known)).rstrip(".")
        raise ShapeError(("standard",), f'there is no standard run "{ref}". {hint}')
    settings = encode(standard.settings) | settings
    return {"tasks": list(TASKS), **data, "standard": standard.name, "settings": settings}


def check_plan(plan: Plan) -> None:
    if plan.standard and (departure := next(plan_departures(plan, STANDARDS[plan.standard]), None)):
        raise ShapeError(("standard",), f"{plan.standard} is fixed, but here {departure}. {_OWN_PLAN}")


def check_cells(standard: Standard, cells: Sequence[ScheduledCell]) -> None:
    """What the plan cannot show: a model's limit, config.json, and a user's task with the same id."""
    wanted = standard.settings.ctx_tokens or 0
    for cell in cells:
        server, info = cell.server, cell.task.info
        if server.ctx_tokens and (
            server.ctx_tokens < wanted if server.endpoint else server.ctx_tokens != wanted
        ):
            raise InputError(
                f"{standard.name} runs with a context of {wanted:,} tokens, and {server.name} would have "
                f"{server.ctx_tokens:,} with {server.model_id}. Choose another model or tier, "
                "or remove the framework's ctx_tokens from config.json."
            )
        if (info.prompt_fingerprint or info.fingerprint) != standard.fingerprints.get(info.id):
            raise InputError(
                f'Here the task "{info.id}" is not the one of {standard.name}. If it is yours, '
                "rename it. Otherwise choose the standard's latest version."
            )


def outline(plan: Plan, cells: Sequence[ScheduledCell], inventory: Inventory) -> str | None:
    """For before the start, when nothing has been timed."""
    if not plan.standard:
        return None
    models = (inventory.weights(server)[0] for server in {cell.server for cell in cells})
    sizes = [model.size_bytes if model else _USUAL_WEIGHTS_BYTES for model in models]
    minutes = max(1, round(STANDARDS[plan.standard].usual_s * sum(sizes) / _USUAL_WEIGHTS_BYTES / 60))
    slower = "" if inventory.memory.metal_limit_bytes else " With no GPU, expect many times that."
    return (
        f"{plan.standard} takes about {minutes} min on a recent Mac, going by the size of the weights."
        f"{slower} The session repeats until it is settled, "
        f"within {units.duration(plan.settings.budget_s)} in all."
    )
