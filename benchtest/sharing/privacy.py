"""Taking the text of users' own tasks out of a run, with everything that might quote it."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from typing import Any, Literal, get_origin

from benchtest.codec import field_types, required_fields
from benchtest.records.figures import CONCURRENT_LABEL
from benchtest.records.kinds import kind_of, kinds
from benchtest.records.plan import Plan
from benchtest.records.run import Call, Cell, Check, Run
from benchtest.records.standards import TASKS
from benchtest.text import grouped

REMOVED = "(removed: it might quote a private task)"


class Aliases(dict[str, str]):
    """Numbered names that stay the same across cells, so that questions still pair up."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __missing__(self, name: str) -> str:
        return self.setdefault(name, f"{self._prefix}{len(self) + 1}")


def private_tasks(run: Run) -> dict[str, str]:
    """The public name of each private task. One that no cell vouches for is taken to be private."""
    names = {}
    for task, cells in grouped(run.cells, lambda cell: cell.task).items():
        fingerprint = max(cell.recipe.fingerprint for cell in cells)
        is_own = task in run.plan.prompts or any(cell.recipe.private for cell in cells)
        if is_own or not fingerprint or kind_of(cells).is_private:
            digest = hashlib.sha256(f"{task}\n{fingerprint}".encode(errors="replace")).hexdigest()
            names[task] = f"private-{digest[:8]}"
    return names


def without_private_text(run: Run) -> Run:
    """Also without the names of local files, which are not shared, and what only a resume needs."""
    names = private_tasks(run)
    aliases = {name: Aliases(f"{name}-") for kind in kinds().values() for name in kind.aliased}
    cells = tuple(
        _blank(cell, names[cell.task], aliases) if cell.task in names else cell
        for cell in map(without_files, run.cells)
    )
    if names:  # a dead server's error quotes its log, which may still hold an earlier cell's prompt
        cells = tuple(replace(cell, error=REMOVED) if cell.failure == "server" else cell for cell in cells)
    # The plan may name private tasks that never ran, and warnings may name those too.
    public = {cell.task for cell in run.cells} - names.keys()
    is_public = not names and not run.plan.prompts and public >= set(run.plan.tasks)
    plan = replace(run.plan, label=run.plan.label and run.label)  # it keeps a label that was since replaced
    return replace(
        run,
        plan=_plan(plan, cells, {task: task for task in public} | names),
        cells=cells,
        fingerprints={},
        warnings=run.warnings if is_public else (),
        error=run.error if is_public else run.error and REMOVED,
        verdicts=(),
        effects=(),
    )


def _plan(plan: Plan, cells: tuple[Cell, ...], names: Mapping[str, str]) -> Plan:
    """A plan names a task by its path, so the list is made again from the cells."""
    anchor_task = next((cell.task for cell in cells if cell.anchor), None)
    return replace(
        plan,
        tasks=TASKS if plan.standard else tuple(dict.fromkeys(c.task for c in cells if not c.anchor)),
        prompts={},
        exclude=tuple(
            rule for rule in plan.exclude if rule.task is None or names.get(rule.task) == rule.task
        ),
        anchor=replace(plan.anchor, task=anchor_task) if plan.anchor and anchor_task else None,
    )


def without_files(cell: Cell) -> Cell:
    cell = kind_of([cell]).publish(cell)
    return replace(cell, artifact=None, recipe=replace(cell.recipe, server_log=None))


def _blank(cell: Cell, task: str, aliases: Mapping[str, Aliases]) -> Cell:
    qa, works = cell.qa, cell.works
    return replace(
        cell,
        task=task,
        error=cell.error and REMOVED,
        qa=qa and replace(qa, checks=tuple(replace(check, reason="") for check in qa.checks)),
        works=works and replace(works, checks=tuple(_check(n, c) for n, c in enumerate(works.checks, 1))),
        detail=cell.detail
        and _without_text(cell.detail, {name: aliases[name] for name in kind_of([cell]).aliased}),
        recipe=replace(cell.recipe, private=True, notes=(), request_changes=()),
        calls=tuple(map(_call, cell.calls)),
    )


def _check(number: int, check: Check) -> Check:
    return replace(check, name=f"check {number}", reason="")


def _call(call: Call) -> Call:
    label = call.label if call.label == CONCURRENT_LABEL else ""
    return replace(call, label=label, error=None if call.error is None else REMOVED)


def _without_text(record: Any, aliases: Mapping[str, Aliases]) -> Any:
    """Built from what may stay, so that a field added later is not published by default."""
    shape: type = type(record)
    kept: dict[str, Any] = {}
    for name, annotation in field_types(shape).items():
        value = getattr(record, name)
        if name in aliases:
            kept[name] = aliases[name][value]
        elif value is None or isinstance(value, (int, float)) or get_origin(annotation) is Literal:
            kept[name] = value
        elif is_dataclass(value):
            kept[name] = _without_text(value, aliases)
        elif isinstance(value, tuple):
            kept[name] = tuple(_without_text(item, aliases) for item in value if is_dataclass(item))
        elif name in required_fields(shape):
            kept[name] = type(value)()
    return shape(**kept)
