"""Running a repository task in a cell, and finding one by its id or path."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from benchtest.cancel import Cancel
from benchtest.config import ID_PATTERN, load_config
from benchtest.errors import InputError
from benchtest.files import read_bytes, write_atomic
from benchtest.home import PACKAGE_DIR, Home
from benchtest.machine.sandbox.process import python
from benchtest.records.details import RepositoryDetail
from benchtest.records.run import Cell, Run
from benchtest.tasks.base import BuildRequest, Outcome, Session, TaskInfo, TaskSource, fingerprint
from benchtest.tasks.build import saved_artifact
from benchtest.tasks.folder import clean_prompt
from benchtest.tasks.repository.copies import MAX_CHANGED_BYTES, Copies, copies_of
from benchtest.tasks.repository.git import LINK, GitError, require_git
from benchtest.tasks.repository.project import Project, Proof, read_project
from benchtest.tasks.repository.scoring import Score, UnprovedError, prove, score
from benchtest.tasks.versions import REPOSITORY_VERSION
from benchtest.text import listed

BUNDLED_ID = "bugfix"
DIFF_NAME, LOG_NAME = "change.diff", "tests.log"
MAX_LOG_CHARS = 200_000
# A diff holds what it removes too, and a binary file in a longer form.
MAX_DIFF_BYTES = 8 * MAX_CHANGED_BYTES


@dataclass(frozen=True)
class RepositoryTask:
    info: TaskInfo
    project: Project
    _proofs: list[Proof] = field(default_factory=list)
    """For a task that brings none: made when it is first needed."""

    def run(self, session: Session) -> Outcome:
        context = session.context
        home, consent = context.home, context.settings.allow_unconfined
        with copies_of(self.project, home, consent, lambda: context.stop.is_set, context.work_dir) as copies:
            checkout = copies.for_harness()
            job = BuildRequest(self.info.prompt or "", DIFF_NAME, _shown(copies), checkout=checkout)
            delivery = session.build(job)
            session.stop_clock()
            detail = RepositoryDetail(**delivery.detail_fields(home))
            if delivery.artifact is None:
                return Outcome(replace(detail, not_checked="Nothing was changed."))
            session.narrate("info", "Running the tests")
            try:
                found = self._score(copies, delivery.artifact)
            except (InputError, OSError) as error:  # what was measured and delivered is still worth keeping
                session.narrate("warning", f"Not checked. {error}")
                return Outcome(replace(detail, not_checked=str(error)), delivery.artifact)
        if found.set_aside:
            session.narrate("warning", f"Undone before the tests ran: {listed(found.set_aside)}.")
        detail = _with_score(detail, found, context.cell_dir, home)
        return Outcome(detail, delivery.artifact, works=found.works, flags=found.flags)

    def score(self, diff_file: Path, home: Home, stop: Cancel, allow_unconfined: bool = False) -> Score:
        consent = allow_unconfined or load_config(home).allow_unconfined
        with copies_of(self.project, home, consent, lambda: stop.is_set, home.work) as copies:
            return self._score(copies, diff_file)

    def score_again(self, home: Home, run: Run, cell: Cell, stop: Cancel) -> Cell:
        diff_file = saved_artifact(home, cell)
        if diff_file is None or not isinstance(cell.detail, RepositoryDetail):
            return cell
        found = self.score(diff_file, home, stop, run.plan.settings.allow_unconfined)
        flags = (*(flag for flag in cell.flags if not flag.startswith("tests-")), *found.flags)
        detail = _with_score(cell.detail, found, home.cell_dir(run.id, cell.id), home)
        return replace(cell, works=found.works, detail=detail, flags=tuple(dict.fromkeys(flags)))

    def _score(self, copies: Copies, diff_file: Path) -> Score:
        diff = read_bytes(diff_file, MAX_DIFF_BYTES)
        try:
            if not self._proofs:
                self._proofs.append(self.project.proof or prove(copies, is_strict=False))
        except (UnprovedError, GitError) as error:
            raise InputError(f'The task "{self.info.id}" cannot be scored, because {error}.') from None
        try:
            return score(copies, self._proofs[0], diff)
        except GitError as error:
            raise InputError(
                f"{diff_file} is not a diff of the task's files, as `git diff` writes. {error}"
            ) from None


def make_task(
    info: TaskInfo, project: Project, source: TaskSource, ref: str, is_bundled: bool = False
) -> RepositoryTask:
    """`info` has its names and the prompt as it was written."""
    require_git()
    prompt = clean_prompt(source.prompts.get(info.id, source.prompts.get(ref, info.prompt or "")))
    if not prompt:
        raise InputError(f'The prompt of "{info.id}" is empty. Write one, or go back to the original.')
    asked, checks = project.fingerprints(prompt)
    checks = fingerprint([checks, REPOSITORY_VERSION])
    info = replace(
        info,
        fingerprint=fingerprint([asked, checks]),
        prompt_fingerprint=asked,
        checks_fingerprint=checks,
        prompt=prompt,
        private=not is_bundled or prompt != info.prompt,
        runs_code=True,
    )
    return RepositoryTask(info, project)


def load_folder(folder: Path, source: TaskSource, ref: str) -> RepositoryTask:
    if not ID_PATTERN.fullmatch(folder.name):
        raise InputError(f"{folder}: its name is the task's id. Use up to 64 letters, digits and . _ + -.")
    manifest, prompt, project = read_project(folder)
    info = TaskInfo(
        folder.name, manifest.name or folder.name, "repository", manifest.description, "", prompt=prompt
    )
    return make_task(info, project, source, ref)


def load_bundled(source: TaskSource) -> RepositoryTask:
    manifest, prompt, project = read_project(PACKAGE_DIR / "tasks" / BUNDLED_ID)
    # benchtest's own Python is sure to be new enough.
    project = replace(project, search_path=str(python().parent))
    info = TaskInfo(
        BUNDLED_ID, manifest.name or BUNDLED_ID, "repository", manifest.description, "", prompt=prompt
    )
    return make_task(info, project, source, BUNDLED_ID, is_bundled=True)


def _shown(copies: Copies) -> dict[str, bytes]:
    """The text files among those that matter. One in another encoding is shown as well as it can be."""
    entries = {name: entry for name in copies.project.shown if (entry := copies.start.get(name))}
    files = {name: copies.store.file(entry) for name, entry in entries.items() if entry.mode != LINK}
    return {
        name: f.content.decode(errors="replace").encode()
        for name, f in files.items()
        if b"\0" not in f.content
    }


def _with_score(detail: RepositoryDetail, found: Score, cell_dir: Path, home: Home) -> RepositoryDetail:
    write_atomic(cell_dir / LOG_NAME, found.output[-MAX_LOG_CHARS:])
    return replace(
        detail,
        not_checked=None,
        fixed=found.fixed,
        broken=found.broken,
        guarding=found.guarding,
        set_aside=found.set_aside,
        test_log=home.relative(cell_dir / LOG_NAME),
    )
