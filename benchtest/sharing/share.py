"""Preparing runs for community-results/. Nothing is sent anywhere from here."""

from __future__ import annotations

import contextlib
import json
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchtest.codec import encode
from benchtest.errors import InputError, NotFoundError
from benchtest.files import write_together
from benchtest.home import Home, checkout
from benchtest.records.machines import machine_class, machine_slug
from benchtest.records.run import Run
from benchtest.sharing import manifest as limits
from benchtest.sharing.audit import audit
from benchtest.sharing.manifest import COMMUNITY, MANIFEST_NAME, README_NAME, manifest_of
from benchtest.sharing.privacy import private_tasks, without_private_text
from benchtest.sharing.pull_request import default_repository
from benchtest.sharing.readme import dataset_readme
from benchtest.sharing.scrub import Scrubber, scrubbed
from benchtest.sharing.validate import Checked, check_dataset, is_shareable_id, visible
from benchtest.store import run_files
from benchtest.text import listed

ANONYMOUS = "anonymous"
_GITHUB_USER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,38}")
_MAX_DESCRIPTION_CHARS = 4000


@dataclass(frozen=True)
class SharedFolder:
    folder: str
    files: tuple[str, ...]
    removed: tuple[str, ...]
    """What was taken out, in words."""
    steps: tuple[str, ...]
    """For the pull request."""
    repository: str | None
    """Where `gh` can open it instead."""
    pull_request: str | None = None
    """Its address, once it is open."""


@dataclass(frozen=True)
class Draft:
    """A dataset's files, before they are written."""

    folder: Path
    files: dict[str, str]
    removed: tuple[str, ...]


def share(
    home: Home, run_ids: Sequence[str], github_user: str, description: str | None = None
) -> SharedFolder:
    made = draft(home, run_ids, github_user, description)
    _write(made.folder, made.files)
    steps = _steps(home, made.folder, github_user)
    return SharedFolder(str(made.folder), tuple(made.files), made.removed, steps, default_repository())


def withdraw(home: Home, run_ids: Sequence[str]) -> tuple[str, ...]:
    """Takes the runs out of the data folder's datasets, and says what became of each dataset."""
    wanted = set(run_ids)
    root = home.root / COMMUNITY
    held = {
        folder: {
            path.stem for path in visible(folder) if path.suffix == ".json" and is_shareable_id(path.stem)
        }
        for folder in (visible(root) if root.is_dir() else ())
        if folder.is_dir()
    }
    if unknown := sorted(wanted.difference(*held.values())):
        raise NotFoundError(f'No folder in {root} holds the run "{unknown[0]}". Check its id.')
    datasets = [_earlier(folder) for folder, ids in held.items() if ids & wanted]
    said = []
    for dataset in datasets:
        folder, gone = dataset.folder, sorted(held[dataset.folder] & wanted)
        if dataset.manifest and (kept := [run for run in dataset.runs if run.id not in wanted]):
            _write(folder, _files(kept, dataset.manifest.contributor, dataset.manifest.description))
            for run_id in gone:
                (folder / f"{run_id}.json").unlink()
            said.append(f"Took {listed(gone)} out of {folder}.")
        else:
            shutil.rmtree(folder)
            said.append(f"Removed {folder}.")
    return (*said, "If it is already published, commit this change and open a pull request with it.")


def draft(home: Home, run_ids: Sequence[str], github_user: str, description: str | None = None) -> Draft:
    """Runs that the folder already holds stay, and so does its description unless a new one is given."""
    github_user = github_user.strip().removeprefix("@")
    if not _GITHUB_USER.fullmatch(github_user):
        raise InputError(
            f'"{github_user}" is not a GitHub user name. Use up to 39 letters, digits and hyphens.'
        )
    if len(description or "") > _MAX_DESCRIPTION_CHARS:
        raise InputError(
            f"The description is over the limit of {_MAX_DESCRIPTION_CHARS:,} characters. Shorten it."
        )
    originals = [_open(home, run_id) for run_id in dict.fromkeys(run_ids)]
    if not originals:
        raise InputError("There is no run to share. `benchtest runs` lists them.")
    folder = home.root / COMMUNITY / f"{github_user.lower()}-{machine_slug(originals[0].machine)}"
    earlier = _earlier(folder)
    by_id = {run.id: run for run in (*earlier.runs, *(_publishable(home, run) for run in originals))}
    runs = sorted(by_id.values(), key=lambda run: (run.started, run.id))
    if len(machines := sorted({machine_class(run.machine) for run in runs})) > 1:
        raise InputError(f"These runs are from different machines ({'; '.join(machines)}). Share each apart.")
    if description is None:
        description = earlier.manifest.description if earlier.manifest else ""
    files = _files(runs, github_user, Scrubber(home, *originals).text(description))
    _require_within_limits(files)
    return Draft(folder, files, _removed(originals))


def _files(runs: Sequence[Run], contributor: str, description: str) -> dict[str, str]:
    manifest = manifest_of(runs, contributor, description)
    files = {README_NAME: dataset_readme(manifest, runs), MANIFEST_NAME: _as_json(manifest)}
    return {f"{run.id}.json": _as_json(run) for run in runs} | files


def _write(folder: Path, files: dict[str, str]) -> None:
    try:
        write_together({folder / name: text for name, text in files.items()})
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()  # if a first share failed, as an empty folder does not validate


def _open(home: Home, run_id: str) -> Run:
    run = run_files.load_run(home, run_id)
    run_files.require_inactive(home, run_id)
    if not is_shareable_id(run_id):
        raise InputError(f"A dataset has its own {run_id}.json. Rename the run's file, and share it again.")
    return run


def _publishable(home: Home, run: Run) -> Run:
    public = scrubbed(home, without_private_text(run))
    if problems := audit(public):
        raise InputError(f"Run {run.id} cannot be shared: {problems[0]}. Choose another run.")
    return public


def _earlier(folder: Path) -> Checked:
    if not folder.exists() or (folder.is_dir() and not visible(folder)):
        return Checked(folder)
    checked = check_dataset(folder)
    if checked.problems:
        raise InputError(
            f"{folder} exists but does not validate ({checked.problems[0]}). Fix it or move it away."
        )
    return checked


def _as_json(value: object) -> str:
    return json.dumps(encode(value), indent=1) + "\n"


def _require_within_limits(files: dict[str, str]) -> None:
    sizes = [len(text.encode(errors="replace")) for text in files.values()]
    too_many = len(files) - 2 > limits.MAX_RUNS
    too_long = len(files[README_NAME].encode(errors="replace")) > limits.MAX_TEXT_BYTES
    too_large = max(sizes) > limits.MAX_SHARED_RUN_BYTES or sum(sizes) > limits.MAX_DATASET_BYTES
    if too_many or too_long or too_large:
        raise InputError(
            f"A dataset holds at most {limits.MAX_RUNS} runs, {limits.MAX_SHARED_RUN_BYTES >> 20} MiB each "
            f"and {limits.MAX_DATASET_BYTES >> 20} MiB in all. Share fewer or smaller runs."
        )


def _removed(runs: Sequence[Run]) -> tuple[str, ...]:
    renamed = {task: name for run in runs for task, name in private_tasks(run).items()}
    return (
        "private paths, user and host names, addresses and keys",
        "artifacts, screenshots, traces and logs",
        *(
            f"the prompts, replies, checks and errors of {task}, now called {name}"
            for task, name in renamed.items()
        ),
    )


def _steps(home: Home, folder: Path, github_user: str) -> tuple[str, ...]:
    inside = f"{COMMUNITY}/{folder.name}"
    steps = [f"Read the files in {folder}: they will be public.", "Fork the benchtest repository on GitHub."]
    if github_user == ANONYMOUS:
        steps.insert(0, "To be credited, withdraw the runs and share again with --user YOUR_GITHUB_NAME.")
    if checkout() != home.root:
        steps.append(f"In a clone of your fork: cp -R {shlex.quote(str(folder))} {COMMUNITY}/")
    else:
        steps.append("Here, in the checkout: git remote add fork URL_OF_YOUR_FORK")
    return (
        *steps,
        f"benchtest validate {inside}",
        f"git switch -c results-{folder.name}",
        f'git add {inside} && git commit -m "Add results for {folder.name}"',
        f"git push {'fork' if checkout() == home.root else 'origin'} HEAD",
        "Open the pull request from the link that git prints.",
    )
