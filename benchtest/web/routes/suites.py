"""The route that adds a file of questions to the data folder."""

from pathlib import Path

from benchtest.errors import InputError
from benchtest.files import read_bytes, write_atomic
from benchtest.grading.answers.code import Code
from benchtest.tasks.registry import task_ids
from benchtest.tasks.suites.formats import dataset, rows
from benchtest.tasks.suites.formats.reader import suffix_of
from benchtest.tasks.suites.load import own_suites, stem_of
from benchtest.web.app import App
from benchtest.web.messages import RefusedError, Request

MAX_NAME_BYTES = 200  # a file system takes 255, and the name is longer while the file is being written


def post_questions(app: App, request: Request) -> object:
    """The body is the file itself. Nothing is saved unless all of it can be read, and nothing is replaced."""
    name, folder = request.params[0], app.home.suites
    is_plain = (
        name.isprintable() and "/" not in name and name[:1] != "." and len(name.encode()) <= MAX_NAME_BYTES
    )
    if not is_plain or suffix_of(Path(name)) not in rows.SUFFIXES:
        raise InputError(
            f"{name!r} cannot be added. Give a plain name of up to {MAX_NAME_BYTES} bytes that ends in "
            f"{', '.join(rows.SUFFIXES)}, or copy a suite to {folder}."
        )
    with app.between_runs():
        if any(isinstance(question.grader, Code) for question in dataset.read(request.body, name).questions):
            raise InputError(
                f"{name} holds tests to run, and the dashboard takes no code. Copy it to {folder}."
            )
        path, stem = folder / name, stem_of(Path(name))
        if not path.exists() and stem not in task_ids(app.home):
            write_atomic(path, request.body)
        ids = {own: suite_id for suite_id, own in own_suites(app.home).items()}
        if path not in ids or read_bytes(path) != request.body:
            raise RefusedError(
                409, f'There is another task "{stem}". Rename the file, or replace it in {folder}.'
            )
        return {"id": ids[path]}
