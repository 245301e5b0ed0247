"""Stored cells, and their tasks as they are today."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from benchtest.cancel import Cancel
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.records.run import Cell, Run
from benchtest.store.run_files import open_run
from benchtest.tasks.base import Rescorable, Task, TaskSource, ungrouped
from benchtest.tasks.registry import load_task
from benchtest.tasks.released import migrated


def tasks_of(home: Home, run: Run) -> tuple[dict[str, Task], list[InputError]]:
    """By id, and what is wrong with each that no longer loads."""
    source, tasks, problems = TaskSource(home, run.plan.settings, run.plan.prompts), [], []
    for ref in dict.fromkeys((*run.plan.tasks, *([run.plan.anchor.task] if run.plan.anchor else []))):
        try:
            tasks.append(load_task(ref, source))
        except InputError as error:
            problems.append(error)
    return _by_id(ungrouped(tasks)), problems


def for_comparing(home: Home, run: Run) -> Run:
    """Loading a task runs its Python, so only the plan of a run that was measured here is followed."""
    is_old = any((cell.qa or cell.works) and not cell.recipe.prompt_fingerprint for cell in run.cells)
    with contextlib.suppress(InputError):
        if is_old and open_run(home, run.id).plan == run.plan and (home.outputs / run.id).is_dir():
            return migrated(home, run, tasks_of(home, run)[0])
    return run


def for_resuming(home: Home, run: Run, tasks: Iterable[Task]) -> Run:
    """A task whose prompt is the same counts as unchanged, since `renewed` brings its scores up to date."""
    by_id = _by_id(tasks)
    run, prints = migrated(home, run, by_id), dict(run.fingerprints)
    for task_id, task in by_id.items():
        asked = {cell.recipe.prompt_fingerprint for cell in run.cells if cell.task == task_id}
        prompt, key = task.info.prompt_fingerprint, f"task {task_id}"
        if prompt and (asked == {prompt} or prints.get(key) == task.info.fingerprint):
            prints[key] = prompt
    return replace(run, fingerprints=prints)


def renewed(home: Home, run: Run, tasks: Iterable[Task], stop: Cancel) -> Iterator[Cell]:
    """The cells that other checks scored, scored again. One that cannot be keeps its score and version."""
    by_id = _by_id(tasks)
    for cell in run.cells:
        task = by_id.get(cell.task)
        if isinstance(task, Rescorable) and cell.recipe.checks_fingerprint != task.info.checks_fingerprint:
            with contextlib.suppress(InputError):
                yield rescored(home, run, cell, task, stop)


def rescored(home: Home, run: Run, cell: Cell, task: Rescorable, stop: Cancel) -> Cell:
    require_same_prompt(cell, task)
    return replace(task.score_again(home, run, cell, stop), recipe=task.info.stamped(cell.recipe))


def require_same_prompt(cell: Cell, task: Task) -> None:
    if cell.recipe.prompt_fingerprint != task.info.prompt_fingerprint:
        raise InputError(
            f'What the task "{cell.task}" asks has changed since cell {cell.id} ran. '
            "Restore its prompt and inputs, or use `benchtest check FILE --task ID`, which saves nothing."
        )


def _by_id(tasks: Iterable[Task]) -> dict[str, Task]:
    return {task.info.id: task for task in tasks}
