"""Build tasks: a harness makes a file from a prompt, and the file is scored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from benchtest.cancel import Cancel
from benchtest.config import ID_PATTERN, Config, load_config
from benchtest.errors import InputError, NotFoundError
from benchtest.files import read_bytes
from benchtest.grading import qa
from benchtest.grading.browser.chromium import find_browser
from benchtest.grading.checklist import CHECKS_FILE, GENERATOR_FILE
from benchtest.grading.works import NO_CHECKS, Checklist, Scores, run_checks, try_out
from benchtest.home import Home
from benchtest.records.details import BuildDetail
from benchtest.records.plan import Settings
from benchtest.records.run import Cell, Run
from benchtest.tasks.base import BuildRequest, Outcome, Session, TaskInfo, TaskSource
from benchtest.tasks.folder import (
    INPUTS_PREFIX,
    clean_prompt,
    holds_repositories,
    locate_folder,
    own_folders,
    read_folder,
)
from benchtest.tasks.versions import build_fingerprints

BUILT_IN = ("hello", "tetris", "codereview", "markdown", "agentconsole", "custom")
BUILT_IN_DIR = Path(__file__).resolve().parent
PAGE_SUFFIXES = (".html", ".htm", ".svg")
SCREENSHOT_NAME = "check-screenshot.png"


@dataclass(frozen=True)
class BuildTask:
    info: TaskInfo
    job: BuildRequest
    expected: qa.Expected
    checklist: Checklist

    def run(self, session: Session) -> Outcome:
        context = session.context
        delivery = session.build(self.job)
        session.stop_clock()
        detail = BuildDetail(**delivery.detail_fields(context.home))
        if delivery.artifact is None:
            score = qa.score(None, self.expected, truncated=delivery.truncated)
            return Outcome(replace(detail, not_checked="Nothing was delivered."), qa=score)
        session.narrate("info", f"Checking {delivery.artifact.name}")
        screenshot = context.cell_dir / SCREENSHOT_NAME
        try:
            found = self.score(
                delivery.artifact,
                context.config,
                context.work_dir,
                screenshot,
                context.stop,
                delivery.truncated,
            )
        except (InputError, OSError) as error:  # what was measured and delivered is still worth keeping
            return Outcome(replace(detail, not_checked=str(error)), delivery.artifact)
        if found.not_checked and found.not_checked != NO_CHECKS:
            session.narrate("warning", f"Not checked. {found.not_checked}")
        detail = _with_scores(detail, found, screenshot, context.home)
        return Outcome(detail, delivery.artifact, found.qa, found.works)

    def score(
        self,
        artifact: Path,
        config: Config,
        work_dir: Path,
        screenshot: Path | None,
        stop: Cancel,
        truncated: bool = False,
    ) -> Scores:
        name = artifact.name if self.job.accepts_prose else self.job.artifact_name
        text = read_bytes(artifact).decode("utf-8-sig", "replace")
        soundness = qa.score(text, replace(self.expected, artifact=name), truncated=truncated)
        if not name.lower().endswith(PAGE_SUFFIXES):
            screenshot = None
        if screenshot is None and CHECKS_FILE not in self.checklist.files:
            return Scores(soundness, not_checked=NO_CHECKS)
        consent = self.checklist.allow_unconfined or config.allow_unconfined
        checklist = replace(self.checklist, allow_unconfined=consent)
        found = run_checks(checklist, artifact, find_browser(config), work_dir, screenshot, stop)
        return replace(found, qa=soundness)

    def score_again(self, home: Home, run: Run, cell: Cell, stop: Cancel) -> Cell:
        detail, artifact = cell.detail, saved_artifact(home, cell)
        if not isinstance(detail, BuildDetail):
            return cell
        if artifact is None:
            return replace(cell, qa=cell.qa and qa.score(None, self.expected, truncated=detail.truncated))
        screenshot = home.cell_dir(run.id, cell.id) / SCREENSHOT_NAME
        found = self.score(artifact, load_config(home), home.work, screenshot, stop, detail.truncated)
        if found.works is None and found.not_checked != NO_CHECKS:
            raise InputError(f"Cell {cell.id} could not be checked, and is as it was. {found.not_checked}")
        return replace(
            cell, qa=found.qa, works=found.works, detail=_with_scores(detail, found, screenshot, home)
        )


def saved_artifact(home: Home, cell: Cell) -> Path | None:
    path = home.root / cell.artifact if cell.artifact else None
    if path and not (path.is_file() and path.resolve().is_relative_to(home.outputs.resolve())):
        raise NotFoundError(
            f"The artifact of cell {cell.id}, {cell.artifact}, is not in {home.outputs}. "
            "Put it back, or name the other cells."
        )
    return path


def _with_scores(detail: BuildDetail, found: Scores, screenshot: Path, home: Home) -> BuildDetail:
    picture = home.relative(screenshot) if screenshot.is_file() else None
    return replace(
        detail, screenshot=picture, console_errors=found.console_errors, not_checked=found.not_checked
    )


def build_ids(home: Home) -> tuple[str, ...]:
    """A user's folder with a built-in's name is given as a path, so that loading it reports the clash."""
    folders = (path for path in own_folders(home) if not holds_repositories(path))
    own = (str(path) if path.name in BUILT_IN else path.name for path in folders)
    return (*BUILT_IN, *own)


def load_build(ref: str, source: TaskSource) -> BuildTask | None:
    """`ref` is a built-in's id, the name of a folder in the data folder's tasks/, or a folder's path."""
    path = BUILT_IN_DIR / ref if ref in BUILT_IN else locate_folder(ref, source.home)
    if path is None or holds_repositories(path):
        return None
    task_id, is_built_in = path.name, path.parent == BUILT_IN_DIR
    folder = read_folder(path)
    if not is_built_in and (task_id in BUILT_IN or not ID_PATTERN.fullmatch(task_id)):
        raise InputError(
            f"{path}: the folder's name is the task's id. Rename it to up to 64 letters, digits and . _ + -, "
            "other than a built-in task's id."
        )
    prompt = clean_prompt(source.prompts.get(task_id, source.prompts.get(ref, folder.prompt)))
    if not prompt:
        raise InputError(f'The prompt of "{task_id}" is empty. Write one, or go back to the original.')
    # Only a generator makes the seed matter. Without one, runs with different seeds still compare.
    has_generator = GENERATOR_FILE in folder.files
    seed = source.settings.seed if has_generator else Settings().seed
    generated = (
        try_out(path, seed) if has_generator or (CHECKS_FILE in folder.files and not is_built_in) else {}
    )
    files = {
        **folder.files,
        **{INPUTS_PREFIX + name: text.encode(errors="replace") for name, text in generated.items()},
    }
    inputs = {
        name.removeprefix(INPUTS_PREFIX): data
        for name, data in files.items()
        if name.startswith(INPUTS_PREFIX)
    }
    whole, asked, checks = build_fingerprints(
        replace(folder, prompt=prompt, files=files), seed, task_id if is_built_in else None
    )
    info = TaskInfo(
        id=task_id,
        name=folder.manifest.name or task_id,
        kind="build",
        description=folder.manifest.description,
        fingerprint=whole,
        prompt_fingerprint=asked,
        checks_fingerprint=checks,
        prompt=prompt,
        private=not is_built_in or prompt != folder.prompt,
    )
    job = BuildRequest(prompt, folder.manifest.artifact, inputs, accepts_prose=task_id == "custom")
    checklist = Checklist(files, seed, source.home, source.settings.allow_unconfined)
    return BuildTask(info, job, folder.manifest, checklist)
