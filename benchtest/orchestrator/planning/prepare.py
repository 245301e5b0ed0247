"""Checks a whole plan against this machine, and settles every default, before anything starts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchtest import units
from benchtest.codec import encode, suggest
from benchtest.config import Config, HarnessConfig, load_config
from benchtest.errors import InputError
from benchtest.frameworks.adapter import LONGEST_CELL_S
from benchtest.frameworks.neighbours import model_servers
from benchtest.harnesses.base import Harness
from benchtest.harnesses.registry import harnesses
from benchtest.home import Home
from benchtest.machine.facts import Install
from benchtest.machine.sandbox import confinement
from benchtest.orchestrator.planning import auto, memory, standard
from benchtest.orchestrator.planning.agent_context import context_warnings
from benchtest.orchestrator.planning.inventory import Inventory
from benchtest.orchestrator.planning.proposal import absentees
from benchtest.orchestrator.planning.schedule import ScheduledCell, schedule
from benchtest.orchestrator.planning.servers import resolve_judge, resolve_servers, with_servers
from benchtest.records.plan import Plan, Settings
from benchtest.records.servers import ServerSpec
from benchtest.records.standards import QUALITY, SESSION, STANDARDS, SWEEP
from benchtest.tasks.base import Shortenable, Task, TaskSource, fingerprint, ungrouped
from benchtest.tasks.build import BuildTask, build_ids
from benchtest.tasks.registry import bundled_ref, load_task, task_ids

DEFAULT_MAX_TOKENS = 16384
DEFAULT_BUDGET_S = 600
MIN_CELL_TIMEOUT_S = 60


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    """With one model to each entry and no default left open."""
    inventory: Inventory
    servers: tuple[ServerSpec, ...]
    cells: tuple[ScheduledCell, ...]
    harnesses: Mapping[str, tuple[Harness, Install]]
    task_paths: tuple[Path, ...]
    """Tasks kept outside the data folder, whose checks agents must not read."""
    warnings: tuple[str, ...]
    needs_consent: str | None
    fingerprints: dict[str, str]
    outline: str | None
    """Of a standard or an automatic run: what it does, and how long that is likely to take."""


def prepare(
    home: Home, plan: Plan, keys: Mapping[str, str], stored: tuple[ServerSpec, ...] | None = None
) -> Prepared:
    """Servers, tasks, cells, then memory. A resume gives its run's plan and `stored` specs."""
    if not plan.frameworks and not plan.endpoints:
        raise InputError(
            "Choose a framework or an endpoint, as in `--framework mlxlm`. `benchtest doctor` lists them, "
            "and `benchtest run --auto` chooses for you."
        )
    config = load_config(home)
    plan = replace(
        plan,
        harnesses=tuple(dict.fromkeys("rawplus" if h == "raw+" else h for h in plan.harnesses)),
        model_sets={**config.model_sets, **plan.model_sets},
    )
    chosen = {harness_id: _harness(config, harness_id) for harness_id in ("raw", *plan.harnesses)}

    inventory = Inventory(home, config)
    specs: Sequence[ServerSpec] = stored or resolve_servers(plan, inventory, keys)
    if stored == ():
        # A run with no specs does not say whether the user chose its shared context.
        shared = [s for s in specs if s.ctx_tokens == plan.settings.ctx_tokens]
        specs = [
            replace(s, required=tuple(n for n in s.required if n != "ctx_tokens")) if s in shared else s
            for s in specs
        ]
    elif stored is None:
        plan = replace(with_servers(plan, specs), judge=resolve_judge(plan, keys))

    source = TaskSource(home, plan.settings, plan.prompts)
    if plan.standard:
        budget_s = plan.settings.budget_s or standard.BUDGET_S_A_SERVER * len(specs)
        refs = (bundled_ref(home, SESSION), SWEEP, QUALITY)
        plan = replace(plan, tasks=refs, settings=replace(plan.settings, budget_s=budget_s))
    if plan.auto:
        plan = replace(plan, tasks=(SWEEP, bundled_ref(home, SESSION)))
    tasks, prompts = _tasks(plan, source)
    plan, anchor_task = replace(plan, tasks=tuple(tasks), prompts=prompts), None
    if anchor := plan.anchor:
        anchor_task = load_task(anchor.task, source)
        plan = replace(plan, anchor=replace(anchor, task=_lasting_ref(anchor.task, anchor_task, home)))
    cells = schedule(plan, specs, ungrouped(tasks.values()), anchor_task)

    warnings = [f"{task.info.id}: {line}" for task in tasks.values() for line in task.info.warnings]
    ctx_tokens = plan.settings.ctx_tokens or memory.shared_context(cells, inventory)
    sized = {spec: memory.with_context(spec, ctx_tokens, inventory) for spec in specs}
    specs, cells = tuple(sized.values()), tuple(replace(cell, server=sized[cell.server]) for cell in cells)
    _refuse_missing(specs, inventory)
    cells = memory.fitted(cells, inventory, plan.settings.allow_too_large, warnings)
    cells = _shortened(cells, ctx_tokens, warnings)
    live = [cell for cell in cells if not cell.skipped]
    if not live:
        raise InputError(
            f"No cell can run. The first, with {cells[0].server.model_id}, is {cells[0].skipped}"
        )
    if plan.standard:
        standard.check_cells(STANDARDS[plan.standard], live)
    plan = replace(plan, settings=_settled(plan.settings, config, ctx_tokens, live, warnings))
    warnings += context_warnings(live, chosen, ctx_tokens, inventory, keys)
    warnings += absentees(specs, inventory) if plan.auto else ()
    _refuse_unreadable_inputs([cell.task for cell in live if not chosen[cell.harness][0].runs_commands])
    runs_agents = any(chosen[cell.harness][0].runs_commands for cell in live)
    runs_code = any(cell.task.info.runs_code for cell in live)
    return Prepared(
        plan=plan,
        inventory=inventory,
        servers=specs,
        cells=cells,
        harnesses=chosen,
        task_paths=tuple(Path(ref).resolve() for ref in tasks if Path(ref).is_absolute()),
        needs_consent=_consent(home, plan.settings, runs_agents, runs_code, warnings),
        warnings=tuple(dict.fromkeys((*warnings, *_company(specs, inventory)))),
        fingerprints=_fingerprints(inventory, specs, cells, chosen),
        outline=auto.outline(plan, specs) if plan.auto else standard.outline(plan, live, inventory),
    )


def _shortened(
    cells: tuple[ScheduledCell, ...], ctx_tokens: int, warnings: list[str]
) -> tuple[ScheduledCell, ...]:
    """Every contestant does the same work, so the smallest context holds for all."""
    sizes = (cell.server.ctx_tokens or ctx_tokens for cell in cells if not cell.server.skipped)
    smallest, shorter = min(sizes, default=ctx_tokens), {}
    for task_id, task in {cell.task.info.id: cell.task for cell in cells}.items():
        if isinstance(task, Shortenable) and (short := task.within(smallest)).info != task.info:
            shorter[task_id] = short
            warnings.append(f"To fit a context of {smallest:,}, {task_id} is cut to {short.info.description}")
    return tuple(replace(cell, task=shorter.get(cell.task.info.id, cell.task)) for cell in cells)


def _harness(config: Config, harness_id: str) -> tuple[Harness, Install]:
    known = harnesses(config)
    if harness_id not in known:
        raise InputError(f'There is no harness "{harness_id}". {suggest(harness_id, known)}')
    install = known[harness_id].probe()
    if not install.found:
        raise InputError(
            f"{harness_id} is not ready: {install.problem or 'it is not installed'}. Fix: {install.fix}"
        )
    return known[harness_id], install


def _refuse_unreadable_inputs(raw_tasks: Sequence[Task]) -> None:
    """An agent gets an input's bytes, but a raw call gets its text."""
    for task in {task.info.id: task for task in raw_tasks if isinstance(task, BuildTask)}.values():
        try:
            task.job.input_texts()
        except InputError as error:
            raise InputError(
                f'In the task "{task.info.id}", {error} Only an agent can take it as it is.'
            ) from None


def _refuse_missing(specs: Sequence[ServerSpec], inventory: Inventory) -> None:
    """A server that is running can be reused, wherever it is installed."""
    to_start = (s.framework_id for s in specs if not s.endpoint and inventory.reused_pids(s) is None)
    for framework_id in dict.fromkeys(to_start):
        if missing := inventory.framework(framework_id).missing(inventory.home):
            raise InputError(missing)


def _settled(
    settings: Settings, config: Config, ctx_tokens: int, live: list[ScheduledCell], warnings: list[str]
) -> Settings:
    asked_s = config.cell_timeout_s if settings.cell_timeout_s is None else settings.cell_timeout_s
    cap_s = min(max(asked_s, MIN_CELL_TIMEOUT_S), LONGEST_CELL_S)
    if cap_s != asked_s:
        warnings.append(f"A cell's time cap is between 1 min and 6 h, so {asked_s:g} s became {cap_s:g} s.")
    sizes = {c.server.ctx_tokens for c in live if not (c.server.endpoint or c.server.anchor)} or {ctx_tokens}
    if len(sizes) > 1:
        warnings.append(
            f"The frameworks run with different context sizes, from {min(sizes):,} to {max(sizes):,}."
        )
    return replace(
        settings,
        budget_s=(settings.budget_s or DEFAULT_BUDGET_S) if settings.is_auto else None,
        ctx_tokens=ctx_tokens,
        max_tokens=settings.max_tokens or min(DEFAULT_MAX_TOKENS, min(sizes) // 2),
        cell_timeout_s=cap_s,
        thinking_level=settings.thinking_level if settings.thinking else None,
        allow_unconfined=settings.allow_unconfined or config.allow_unconfined,
    )


def _lasting_ref(ref: str, task: Task, home: Home) -> str:
    """The same task from any working directory. A task's name wins over a file that happens to be here."""
    suite_files = (path.name for path in home.suites.glob("*"))
    names = build_ids(home) if isinstance(task, BuildTask) else (*task_ids(home), *suite_files)
    path = Path(ref).expanduser()
    return str(path.absolute()) if ref not in names and path.exists() else ref


def _tasks(plan: Plan, source: TaskSource) -> tuple[dict[str, Task], dict[str, str]]:
    """The tasks by lasting reference, and the edited prompts by task id."""
    loaded = {ref: load_task(ref, source) for ref in dict.fromkeys(plan.tasks)}
    tasks = {_lasting_ref(ref, task, source.home): task for ref, task in loaded.items()}
    prompts = {loaded[ref].info.id if ref in loaded else ref: text for ref, text in plan.prompts.items()}
    ids = [task.info.id for task in ungrouped(tasks.values())]
    if twins := [task_id for task_id in ids if ids.count(task_id) > 1]:
        raise InputError(f'Two tasks of the plan are called "{twins[0]}". Rename one.')
    if "custom" in ids and "custom" not in plan.prompts:
        raise InputError('The custom task needs a prompt. Give it with --prompt, or "prompts" in the plan.')
    if plan.judge is None and (judged := [task.info.id for task in tasks.values() if task.info.needs_judge]):
        raise InputError(
            f'Only a judge can grade "{judged[0]}". Name one with --judge, or "judge" in the plan.'
        )
    editable = [task.info.id for task in tasks.values() if task.info.prompt is not None]
    if strays := [task_id for task_id in prompts if task_id not in editable]:
        raise InputError(
            f'There is a prompt for "{strays[0]}", which is not a build task of the plan. Remove it.'
        )
    return tasks, prompts


def _consent(
    home: Home, settings: Settings, runs_agents: bool, runs_code: bool, warnings: list[str]
) -> str | None:
    if not (runs_agents or runs_code) or (sandbox := confinement.probe(home)).method:
        return None
    problem = (
        "Confinement does not work on this machine: "
        f"{(sandbox.problem or '').rstrip('.')}. Fix: {sandbox.fix}"
    )
    if settings.allow_unconfined:
        warnings.append(f"Model-written code will run unconfined, as you allowed. {problem}")
    elif runs_agents:
        return f"Agents would run model-written commands with full access to your files. {problem}"
    else:
        warnings.append(f"Questions that run code will be skipped, as will a repository's tests. {problem}")
    return None


def _company(specs: Sequence[ServerSpec], inventory: Inventory) -> list[str]:
    reused = {spec: pids for spec in specs if (pids := inventory.reused_pids(spec)) is not None}
    lines = [
        f"{inventory.framework(spec.framework_id).name} is already serving {spec.model_id}. "
        "It will be reused, with unknown settings."
        for spec in reused
    ]
    own = {pid for pids in reused.values() for pid in pids}
    # With endpoints alone, the other server is most likely the one to be measured.
    neighbours = [] if all(s.endpoint for s in specs) else [n for n in model_servers() if n.pid not in own]
    return lines + [
        f"{n.name} (process {n.pid}) holds {units.size(n.memory_bytes)} and may slow the run. "
        "Stop it if you can."
        for n in neighbours
    ]


def _fingerprints(
    inventory: Inventory,
    specs: Sequence[ServerSpec],
    cells: Sequence[ScheduledCell],
    chosen: Mapping[str, tuple[Harness, Install]],
) -> dict[str, str]:
    prints = {}
    for cell in cells:
        prints[f"task {cell.task.info.id}"] = cell.task.info.prompt_fingerprint or cell.task.info.fingerprint
    for harness_id in {cell.harness for cell in cells} - {"raw", "rawplus"}:
        settings = inventory.config.harnesses.get(harness_id, HarnessConfig())
        prints[f"harnesses.{harness_id}.cmd"] = fingerprint(settings.cmd)
        prints[f"harnesses.{harness_id}.env"] = fingerprint(settings.env)
        prints[f"harnesses.{harness_id}.files"] = fingerprint(settings.files)
        prints[f"harnesses.{harness_id}.stdin"] = fingerprint(settings.stdin)
        prints[f"the version of {harness_id}"] = chosen[harness_id][1].version or ""
    for spec in (spec for spec in specs if not spec.endpoint):
        saved = encode(inventory.framework(spec.framework_id).config)
        for key in ("start_cmd", "env", "ctx_tokens"):
            prints[f"frameworks.{spec.framework_id}.{key}"] = fingerprint(saved[key])
        prints[f"frameworks.{spec.framework_id}.program"] = fingerprint([saved["like"], saved["program"]])
        for model in filter(None, inventory.weights(spec)):
            prints[f"model {model.id}"] = model.fingerprint
    return prints
