"""The user's own shared folders, which they may have changed by hand: writing one, and taking runs out."""

from __future__ import annotations

import contextlib
import json
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchtest.analysis.standing import concluded
from benchtest.codec import encode
from benchtest.errors import InputError, NotFoundError
from benchtest.files import write_together
from benchtest.home import Home
from benchtest.records.run import Run
from benchtest.sharing import manifest as limits
from benchtest.sharing.audit import audit
from benchtest.sharing.manifest import COMMUNITY, MANIFEST_NAME, README_NAME, Manifest, manifest_of
from benchtest.sharing.readme import dataset_readme
from benchtest.sharing.validate import is_shareable_id, read_record, visible
from benchtest.store import run_files
from benchtest.text import listed

ANONYMOUS = "anonymous"


@dataclass(frozen=True)
class Deletion:
    deleted: tuple[str, ...]
    problems: tuple[str, ...]
    """Why each of the others is still there."""
    notes: tuple[str, ...]
    """What became of the shared folders that held them."""


def files_of(runs: Sequence[Run], contributor: str, description: str) -> dict[str, str]:
    manifest = manifest_of(runs, contributor, description)
    files = {README_NAME: dataset_readme(manifest, runs), MANIFEST_NAME: _as_json(manifest)}
    return {f"{run.id}.json": _as_json(run) for run in runs} | files


def write_folder(folder: Path, files: dict[str, str]) -> None:
    """The folder then holds no run but these."""
    try:
        write_together({folder / name: text for name, text in files.items()})
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()  # if a first share failed, as an empty folder does not validate
    for path in _run_files(folder):
        if path.name not in files:
            path.unlink()


def held_runs(folder: Path, but: Collection[str]) -> list[Run]:
    """By the files that are there: to remove one by hand is to withdraw it."""
    runs = []
    for path in (path for path in _run_files(folder) if path.stem not in but):
        try:
            run = read_record(Run, path, limits.MAX_SHARED_RUN_BYTES)
            if problems := audit(run) if run.id == path.stem else [f'it holds the run "{run.id}"']:
                raise InputError(problems[0])
        except InputError as error:
            raise InputError(
                f"{path} does not validate ({error}). Remove that file, or share its run again."
            ) from None
        runs.append(concluded(run))
    return runs


def held_manifest(folder: Path) -> Manifest | None:
    with contextlib.suppress(InputError, OSError):
        return read_record(Manifest, folder / MANIFEST_NAME, limits.MAX_TEXT_BYTES)
    return None


def withdraw(home: Home, run_ids: Sequence[str]) -> tuple[str, ...]:
    """Takes the runs out of the data folder's datasets, and says what became of each dataset."""
    held = _held_ids(home)
    if unknown := sorted(set(run_ids).difference(*held.values())):
        raise NotFoundError(
            f'No folder in {home.root / COMMUNITY} holds the run "{unknown[0]}". Check its id.'
        )
    said = [_take_out(folder, gone) for folder, ids in held.items() if (gone := ids & set(run_ids))]
    return (*said, "If it is already published, commit this change and open a pull request with it.")


def delete_runs(home: Home, run_ids: Sequence[str]) -> Deletion:
    """Goes on past one that cannot be deleted. They are withdrawn too, or the next share would send them."""
    deleted, problems = [], []
    for run_id in dict.fromkeys(run_ids):
        try:
            run_files.delete_run(home, run_id)
            deleted.append(run_id)
        except InputError as error:
            problems.append(str(error))
        except OSError as error:
            problems.append(f"Run {run_id} was not deleted: {error}. Check who may write in {home.runs}.")
    return Deletion(tuple(deleted), tuple(problems), withdraw_deleted(home, deleted))


def withdraw_deleted(home: Home, run_ids: Sequence[str]) -> tuple[str, ...]:
    try:
        shared = sorted({name for ids in _held_ids(home).values() for name in ids & set(run_ids)})
        return withdraw(home, shared) if shared else ()
    except (InputError, OSError) as error:
        return (f"A shared copy may be left in {home.root / COMMUNITY}: {error}",)


def _held_ids(home: Home) -> dict[Path, set[str]]:
    """With those that only the manifest still lists."""
    root = home.root / COMMUNITY
    return {
        folder: {path.stem for path in _run_files(folder)}
        | set(manifest.runs if (manifest := held_manifest(folder)) else ())
        for folder in (visible(root) if root.is_dir() else ())
        if folder.is_dir()
    }


def _take_out(folder: Path, gone: set[str]) -> str:
    if not (kept := held_runs(folder, but=gone)):
        shutil.rmtree(folder)
        return f"Removed {folder}."
    manifest = held_manifest(folder)
    about = (manifest.contributor, manifest.description) if manifest else (ANONYMOUS, "")
    write_folder(folder, files_of(sorted(kept, key=lambda run: (run.started, run.id)), *about))
    return f"Took {listed(sorted(gone))} out of {folder}."


def _run_files(folder: Path) -> Iterator[Path]:
    entries = visible(folder) if folder.is_dir() else ()
    return (path for path in entries if path.suffix == ".json" and is_shareable_id(path.stem))


def _as_json(value: object) -> str:
    return json.dumps(encode(value), indent=1) + "\n"
