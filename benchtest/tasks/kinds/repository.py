"""Repositories: a harness changes a project, and the project's tests score the change."""

from collections.abc import Iterator
from dataclasses import replace

from benchtest.home import Home
from benchtest.records.details import RepositoryDetail
from benchtest.records.metrics import DELIVERED, SMALLEST, WALL, WORKS
from benchtest.records.run import Cell
from benchtest.tasks.base import Task, TaskKind, TaskSource
from benchtest.tasks.folder import REPOSITORY_FILE, locate_folder, own_folders
from benchtest.tasks.repository.polyglot import languages_in, load_polyglot
from benchtest.tasks.repository.task import BUNDLED_ID, load_bundled, load_folder


def _ids(home: Home) -> Iterator[str]:
    yield BUNDLED_ID
    for folder in own_folders(home):
        yield from [folder.name] * (folder / REPOSITORY_FILE).exists()
        yield from (f"{folder.name}/{language}" for language in languages_in(folder))


def _load(ref: str, source: TaskSource) -> Task | None:
    is_listed = "/" in ref and ref in _ids(source.home)
    folder = source.home.tasks / ref if is_listed else locate_folder(ref, source.home)
    if folder and (folder / REPOSITORY_FILE).exists():
        return load_folder(folder, source, ref)
    if ref == BUNDLED_ID:
        return load_bundled(source)
    return load_polyglot(folder.resolve(), source, ref) if folder else None


def _publish(cell: Cell) -> Cell:
    if not isinstance(cell.detail, RepositoryDetail):
        return cell
    return replace(cell, detail=replace(cell.detail, files=(), test_log=None))


def _audit(cell: Cell) -> Iterator[str]:
    if cell.works and isinstance(detail := cell.detail, RepositoryDetail):
        listed = sum(check.passed for check in cell.works.checks)
        is_whole = len(cell.works.checks) == cell.works.total + detail.broken
        if cell.works.passed != max(0, detail.fixed - detail.broken) or (is_whole and listed != detail.fixed):
            yield f"works is {cell.works.passed}/{cell.works.total}, which its tests do not give"


TESTS = replace(
    WORKS,
    meaning="The share of the failing tests that now pass, less one for each that broke.",
    phrase="fixed {} of the failing tests",
    floor=SMALLEST,
)

KIND = TaskKind(
    detail=RepositoryDetail,
    ids=_ids,
    load=_load,
    criteria=(DELIVERED, TESTS, WALL),
    uses_harness=True,
    is_private=False,
    publish=_publish,
    audit=_audit,
)
