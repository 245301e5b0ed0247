"""An automatic plan as it stands until it is sized: the work of the quick measurement."""

from __future__ import annotations

from collections.abc import Sequence

from benchtest import units
from benchtest.analysis.names import model_tails
from benchtest.codec import Json, ShapeError, encode
from benchtest.records.plan import Plan
from benchtest.records.servers import ServerSpec
from benchtest.records.standards import SESSION, SWEEP
from benchtest.text import grouped, listed

# The least that gives a decode rate. It is also the work of last resort, for the slowest machines.
LEAST_SWEEP: Json = {"depths": [128], "concurrency": [], "max_tokens": 32}
_SETTINGS: Json = {"repeats": "auto", **LEAST_SWEEP, "session_requests": 1, "cell_timeout_s": 300}
# Enough to read the largest weights that are proposed from a disk that gives 120 MB a second.
MIN_START_LIMIT_S = 180
_UNSET = ("harnesses", "prompts", "exclude", "anchor", "judge", "standard")


def filled(data: Json) -> Json:
    """A plan's JSON, with the measurement's work wherever it gives none."""
    settings = data.get("settings", {})
    if data.get("auto") is not True or not isinstance(settings, dict):
        return data
    return {"tasks": [SWEEP, SESSION], **data, "settings": _SETTINGS | settings}


def check_plan(plan: Plan) -> None:
    if not plan.auto:
        return
    given = encode(plan) | encode(plan.settings)
    given["tasks"] = [task.removeprefix("bundled:") for task in plan.tasks]
    unset = {name: value for name, value in encode(Plan()).items() if name in _UNSET}
    for name, value in (unset | {"tasks": [SWEEP, SESSION]} | _SETTINGS).items():
        if given[name] != value:
            raise ShapeError(("auto",), f"it chooses the work itself, so it takes no {name}. Leave one out")


def start_limit_s(plan: Plan) -> float | None:
    """Every round starts each server afresh, so a slower one is no loss, and a hung one costs no verdict."""
    return max(MIN_START_LIMIT_S, (plan.settings.budget_s or 0) / 3) if plan.auto else None


def outline(plan: Plan, specs: Sequence[ServerSpec]) -> str:
    tails = model_tails(spec.model_id for spec in specs)
    by_model = grouped(specs, lambda spec: tails[spec.model_id]).items()
    fields = [f"{model} on {listed([s.name for s in own], most=len(own))}" for model, own in by_model]
    return (
        f"{'Compares' if len(specs) > 1 else 'Measures'} {', and '.join(fields)}. A quick measurement comes "
        f"first, and cuts the work so that enough rounds fit in {units.duration(plan.settings.budget_s)}."
    )
