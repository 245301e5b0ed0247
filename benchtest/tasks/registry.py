"""Finds a task by its id or path, whatever its kind."""

from benchtest.codec import suggest
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.records.kinds import kinds
from benchtest.tasks.base import AFTER_USERS_FILES, Task, TaskInfo, TaskKind, TaskSource

_BUNDLED = "bundled:"


class UnknownTaskError(InputError):
    pass


def _kinds() -> list[TaskKind]:
    return [kind for kind in kinds().values() if isinstance(kind, TaskKind)]


def load_task(ref: str, source: TaskSource) -> Task:
    for kind in sorted(_kinds(), key=lambda kind: kind.precedence):
        is_bundled = kind.precedence == AFTER_USERS_FILES
        if task := kind.load(ref.removeprefix(_BUNDLED) if is_bundled else ref, source):
            return task
    raise UnknownTaskError(
        f'There is no task "{ref}". {suggest(ref, task_ids(source.home))} '
        "A task may also be the path of a task folder or suite file, replay:NAME or replay:RUN_ID/CELL."
    )


def bundled_ref(home: Home, task_id: str) -> str:
    """What names a bundled task, also where one of the user's has its id."""
    is_hidden = any(task_id in kind.ids(home) for kind in _kinds() if kind.precedence < AFTER_USERS_FILES)
    return _BUNDLED * is_hidden + task_id


def task_ids(home: Home) -> tuple[str, ...]:
    return tuple(dict.fromkeys(ref for kind in _kinds() for ref in kind.ids(home)))


def list_tasks(source: TaskSource) -> tuple[tuple[TaskInfo, ...], tuple[str, ...]]:
    """The tasks that load, and what is wrong with each that does not."""
    infos, problems = [], []
    for ref in task_ids(source.home):
        try:
            infos.append(load_task(ref, source).info)
        except InputError as error:
            problems.append(str(error))
    return tuple(infos), tuple(problems)
