"""Preparing runs for community-results/. Nothing is sent anywhere from here."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchtest.analysis.run_names import run_name
from benchtest.errors import InputError
from benchtest.home import Home, checkout
from benchtest.records.machines import machine_class, machine_slug
from benchtest.records.run import Run
from benchtest.sharing import manifest as limits
from benchtest.sharing.audit import audit
from benchtest.sharing.manifest import COMMUNITY, MANIFEST_NAME, PLAN_NAME, README_NAME
from benchtest.sharing.own_folder import ANONYMOUS, files_of, held_manifest, held_runs, write_folder
from benchtest.sharing.privacy import private_tasks, without_private_text
from benchtest.sharing.pull_request import default_repository
from benchtest.sharing.scrub import Scrubber, scrubbed
from benchtest.sharing.validate import is_shareable_id, visible
from benchtest.store import run_files
from benchtest.text import listed

_GITHUB_USER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,38}")
_MAX_DESCRIPTION_CHARS = 4000


@dataclass(frozen=True)
class EarlierRun:
    id: str
    name: str


@dataclass(frozen=True)
class SharedFolder:
    folder: str
    summary: str
    """What goes out, with what earlier shares left in the folder."""
    earlier: tuple[EarlierRun, ...]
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
    summary: str
    earlier: tuple[EarlierRun, ...]
    description: str
    """As it will be published."""
    files: dict[str, str]
    removed: tuple[str, ...]


def share(
    home: Home, run_ids: Sequence[str], github_user: str, description: str | None = None, alone: bool = False
) -> SharedFolder:
    made = draft(home, run_ids, github_user, description, alone)
    write_folder(made.folder, made.files)
    return SharedFolder(
        str(made.folder),
        made.summary,
        made.earlier,
        tuple(made.files),
        made.removed,
        _steps(home, made.folder, github_user),
        default_repository(),
    )


def draft(
    home: Home, run_ids: Sequence[str], github_user: str, description: str | None = None, alone: bool = False
) -> Draft:
    """Unless `alone`, the runs that the folder holds stay, and so does their description if none is given."""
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
    _refuse_strays(folder)
    earlier = [] if alone else held_runs(folder, but=run_ids)
    chosen = [_publishable(home, run) for run in originals]
    runs = sorted((*earlier, *chosen), key=lambda run: (run.started, run.id))
    if len(machines := sorted({machine_class(run.machine) for run in runs})) > 1:
        raise InputError(f"These runs are from different machines ({'; '.join(machines)}). Share each apart.")
    manifest = None if alone or description is not None else held_manifest(folder)
    is_inherited = manifest and any((folder / f"{run.id}.json").exists() for run in runs)
    inherited = manifest.description if manifest and is_inherited else ""
    published = Scrubber(home, *originals).text(description or inherited)
    files = files_of(runs, github_user, published)
    _require_within_limits(files)
    summary = _summary(chosen, earlier, published if inherited else "")
    if (folder / PLAN_NAME).exists():
        summary += f" The folder also holds your {PLAN_NAME}, from which nothing is removed."
    kept = tuple(EarlierRun(run.id, run_name(run)) for run in earlier)
    return Draft(folder, summary, kept, published, files, _removed(originals))


def _summary(chosen: Sequence[Run], earlier: Sequence[Run], inherited: str) -> str:
    count = len(chosen) + len(earlier)
    text = f"{count} {'run goes' if count == 1 else 'runs go'} out: {listed(list(map(run_name, chosen)))}"
    if earlier:
        text += f", and from an earlier share {listed(list(map(run_name, earlier)))}"
    return f"{text}." + f' The earlier description stays: "{inherited}"' * bool(inherited)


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


def _refuse_strays(folder: Path) -> None:
    """They would be published with the rest, unseen."""
    if folder.is_symlink() or folder.is_file():
        raise InputError(f"{folder} is a link or a file, not a dataset's folder. Move it away.")
    for path in visible(folder) if folder.is_dir() else ():
        is_run = path.suffix == ".json" and is_shareable_id(path.stem)
        is_known = is_run or path.name in (README_NAME, MANIFEST_NAME, PLAN_NAME)
        if not is_known or path.is_symlink() or not path.is_file():
            raise InputError(f"{path} does not belong in a shared folder. Move it away, and share again.")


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
