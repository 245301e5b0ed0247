"""STANDARDS: the named, versioned plans whose results compare between machines.

A published entry never changes. Other work, or another setting, is a new entry with the next version.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

from benchtest.codec import encode
from benchtest.records.details import ReplayDetail
from benchtest.records.figures import best_decoding, decode_rate
from benchtest.records.plan import Plan, Settings
from benchtest.records.run import Cell, Run

SESSION, SWEEP, QUALITY = TASKS = ("session", "speed", "quick")
# These say how long a run may take and what it may risk, and change none of its work.
FREE_SETTINGS = ("budget_s", "cell_timeout_s", "allow_too_large", "allow_unconfined")
# Of the session's tokens. The rate at which the missing ones were charged is stored rounded.
_LEAST_SHARE = 0.99


@dataclass(frozen=True)
class Standard:
    name: str
    tier: str
    settings: Settings
    fingerprints: Mapping[str, str]
    """Of what each task asks."""
    usual_s: float
    """For one server with 6 GB of weights, which reads 350 tokens a second and writes 40."""
    session_requests: int = 16
    session_tokens: int = 1900
    """What the session writes."""


_FIRST = Settings(
    repeats="auto",
    ctx_tokens=16384,
    max_tokens=2048,
    temperature=0.7,
    top_p=0.95,
    seed=1,
    depths=(512, 2048, 8192),
    concurrency=(1, 2, 4),
)
_FIRST_TASKS = {SESSION: "4bafe3d413a31c65", QUALITY: "2a63d02c3d5325b0"}

STANDARDS: Mapping[str, Standard] = MappingProxyType(
    {
        standard.name: standard
        for standard in (
            Standard("standard-1-small", "small", _FIRST, {**_FIRST_TASKS, SWEEP: "792e2439f4bbf7aa"}, 480),
            Standard(
                "standard-1-full",
                "full",
                replace(_FIRST, ctx_tokens=65536, depths=(512, 2048, 8192, 24576, 60000)),
                {**_FIRST_TASKS, SWEEP: "53e28e2e3002d88f"},
                800,
            ),
        )
    }
)
TIERS: Mapping[str, Standard] = MappingProxyType({standard.tier: standard for standard in STANDARDS.values()})
"""The latest version of each."""


def tier_for(ram_bytes: int | None) -> Standard:
    # Linux reports a few per cent less than is fitted.
    return TIERS["full" if (ram_bytes or 0) >= 30 * 2**30 else "small"]


def plan_departures(plan: Plan, standard: Standard) -> Iterator[str]:
    """What the plan has that the standard does not allow."""
    asked, fixed = encode(plan.settings), encode(standard.settings)
    for name, value in fixed.items():
        if name not in FREE_SETTINGS and asked[name] != value:
            yield f"{name} is {asked[name]}, not {value}"
    if [task.removeprefix("bundled:") for task in plan.tasks] != list(TASKS):
        yield f"its tasks are not {', '.join(TASKS)}"
    if plan.harnesses != ("raw",):
        yield "it has harnesses"
    for name in ("prompts", "exclude", "anchor", "judge"):
        if getattr(plan, name):
            yield f'it has "{name}"'
    for entry in plan.frameworks:
        if entry.ctx_tokens not in (None, standard.settings.ctx_tokens) or entry.prompt_cache is False:
            yield f"{entry.name or entry.id} has a context or a prompt cache setting of its own"


def false_claims(run: Run) -> Iterator[str]:
    """Why the run is not the standard run that it says it is."""
    if run.standard != run.plan.standard:
        yield f"it is called {run.standard}, but its plan says {run.plan.standard}"
    elif run.standard is not None and run.standard not in STANDARDS:
        yield f'"{run.standard}" is no standard run that this version knows. A newer benchtest may'
    elif standard := STANDARDS.get(run.standard or ""):
        of_cells = (f"in cell {c.id} {text}" for c in run.cells for text in _cell_departures(c, standard))
        for departure in (*plan_departures(run.plan, standard), *of_cells):
            yield f"it claims to be {standard.name}, but {departure}"


def _cell_departures(cell: Cell, standard: Standard) -> Iterator[str]:
    recipe, settings = cell.recipe, standard.settings
    if (recipe.prompt_fingerprint or recipe.fingerprint) != standard.fingerprints.get(cell.task):
        yield f"the task {cell.task} is other work"
    fixed = {name: getattr(settings, name) for name in ("max_tokens", "top_p", "thinking")}
    fixed["temperature"] = 0 if cell.task == QUALITY else settings.temperature
    # Some servers have no such setting, and one that was already running may have had more.
    if recipe.ctx_tokens and recipe.ctx_tokens < (settings.ctx_tokens or 0):
        fixed["ctx_tokens"] = settings.ctx_tokens
    for name, value in fixed.items():
        if getattr(recipe, name) != value:
            yield f"{name} is {getattr(recipe, name)}, not {value}"
    if cell.task == SESSION and isinstance(cell.detail, ReplayDetail) and cell.detail.same_work_s is not None:
        written = sum(call.output_tokens for call in cell.calls)
        rates = (
            decode_rate(cell.calls),
            best_decoding(cell.calls, written)[0],
        )  # the meter's or the server's
        tokens = written + cell.detail.scaled_s * max(rate or 0 for rate in rates)
        if len(cell.calls) != standard.session_requests or tokens < _LEAST_SHARE * standard.session_tokens:
            yield (
                f"the time is for {len(cell.calls)} requests and {tokens:,.0f} tokens, "
                f"not {standard.session_requests} and {standard.session_tokens:,}"
            )
