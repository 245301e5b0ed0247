"""Finds a task by its id or path, whatever its kind."""

from __future__ import annotations

from benchtest.codec import suggest
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.tasks.base import Task, TaskInfo, TaskSource
from benchtest.tasks.build import build_ids, load_build
from benchtest.tasks.replay import load_replay
from benchtest.tasks.speed import SPEED_ID, load_speed
from benchtest.tasks.suites.load import load_suite, suite_ids

# Each returns None for a reference that is not of its kind.
_LOADERS = (load_speed, load_replay, load_build, load_suite)


def load_task(ref: str, source: TaskSource) -> Task:
    for load in _LOADERS:
        if task := load(ref, source):
            return task
    raise InputError(
        f'There is no task "{ref}". {suggest(ref, task_ids(source.home))} '
        "A task may also be the path of a task folder or suite file, or replay:RUN_ID/CELL."
    )


def task_ids(home: Home) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*build_ids(home), SPEED_ID, *suite_ids(home))))


def list_tasks(source: TaskSource) -> tuple[tuple[TaskInfo, ...], tuple[str, ...]]:
    """The tasks that load, and what is wrong with each that does not."""
    infos, problems = [], []
    for ref in task_ids(source.home):
        try:
            infos.append(load_task(ref, source).info)
        except InputError as error:
            problems.append(str(error))
    return tuple(infos), tuple(problems)
