"""Scoring outside a run: one file, or a saved run again, with today's checks."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from benchtest.analysis.standing import concluded
from benchtest.cancel import Cancel
from benchtest.codec import suggest
from benchtest.errors import InputError, NotFoundError
from benchtest.home import Home
from benchtest.records.plan import Settings
from benchtest.records.run import Cell, Run
from benchtest.store import run_files
from benchtest.tasks.base import Rescorable, TaskSource
from benchtest.tasks.build import BuildTask, build_ids, load_build, saved_artifact
from benchtest.tasks.registry import UnknownTaskError, load_task
from benchtest.tasks.released import migrated
from benchtest.tasks.repository.task import RepositoryTask
from benchtest.tasks.rescoring import require_same_prompt, rescored, tasks_of


def build_task(home: Home, ref: str, seed: int) -> BuildTask:
    if task := load_build(ref, TaskSource(home, Settings(seed=seed))):
        return task
    raise InputError(f'"{ref}" is not a build task or a folder. {suggest(ref, build_ids(home))}')


def scorable_task(home: Home, ref: str, seed: int) -> BuildTask | RepositoryTask:
    """For the command line. An upload is scored by `build_task` alone, and so starts no test command."""
    with contextlib.suppress(UnknownTaskError):
        if isinstance(
            task := load_task(ref, TaskSource(home, Settings(seed=seed))), (BuildTask, RepositoryTask)
        ):
            return task
    return build_task(home, ref, seed)


def recheck(
    home: Home,
    run_id: str,
    cell_ids: Sequence[str] = (),
    progress: Callable[[str], None] = lambda _: None,
    stop: Cancel | None = None,
) -> tuple[Run, tuple[Cell, ...]]:
    """The run with new scores and verdicts, and the cells that were scored. Each is saved as it is done."""
    stop = stop or Cancel()
    # Not under the run's id, which would show an interrupted run as running.
    with run_files.exclusive(home, f"the checks of {run_id}"):
        run = run_files.load_run(home, run_id)
        cells = {cell.id: cell for cell in run.cells}
        scored: list[Cell] = []
        for cell, task in _chosen(home, run, cell_ids, progress):
            progress(f"Checking {cell.id} ({cell.task})")
            try:
                cells[cell.id] = rescored(home, run, cell, task, stop)
            finally:
                if stop.is_set:  # whatever came of checks that were cut short is no score
                    some = f" Of its cells, {len(scored)} got new scores: score it again for the rest."
                    raise InputError("Stopped before it finished." + some * bool(scored))
            run_files.append_cell(home, run_id, cells[cell.id])
            scored.append(cells[cell.id])
        run = replace(run, cells=tuple(cells.values()))
        run = concluded(run)
        run_files.save_run(home, run)
    return run, tuple(scored)


def _chosen(
    home: Home, run: Run, cell_ids: Sequence[str], progress: Callable[[str], None]
) -> list[tuple[Cell, Rescorable]]:
    """Cells that failed are among them, so that all the cells of a task have one version of its checks."""
    known = [cell.id for cell in run.cells]
    if unknown := [name for name in cell_ids if name not in known]:
        raise NotFoundError(f'Run {run.id} has no cell "{unknown[0]}". {suggest(unknown[0], known)}')
    tasks, unloaded = tasks_of(home, run)
    chosen, problems = [], {}
    for cell in (c for c in migrated(home, run, tasks).cells if not cell_ids or c.id in cell_ids):
        try:
            if (task := tasks.get(cell.task)) is None:
                raise NotFoundError(
                    " ".join((f'The task "{cell.task}" cannot be loaded.', *map(str, unloaded)))
                )
            if isinstance(task, Rescorable):
                require_same_prompt(cell, task)
                saved_artifact(home, cell)
                chosen.append((cell, task))
        except InputError as problem:
            if cell_ids or cell.artifact:
                raise
            problems[cell.task] = problem
    if not any(cell.artifact or cell.works or cell.qa for cell, _ in chosen):
        nothing = InputError(f"There are no artifacts or answers to score in run {run.id}.")
        raise next(iter(problems.values()), nothing)
    for left_out in problems.values():
        progress(f"Left as it is: {left_out}")
    return chosen
