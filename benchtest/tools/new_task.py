"""Cutting repository tasks from a git repository, which is only ever read. Only proved tasks are kept."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchtest.codec import encode
from benchtest.config import ID_PATTERN
from benchtest.errors import InputError
from benchtest.home import Home
from benchtest.machine.sandbox import confinement
from benchtest.machine.sandbox.policy import real
from benchtest.tasks.folder import PROMPT_FILE, REPOSITORY_FILE, own_folders
from benchtest.tasks.repository import project
from benchtest.tasks.repository.copies import Copies, copies_of
from benchtest.tasks.repository.environment import NODE_MODULES
from benchtest.tasks.repository.git import SUBMODULE, GitError, Store, git, names_in, require_git, write_files
from benchtest.tasks.repository.project import Manifest, Proof, is_inside, read_project
from benchtest.tasks.repository.roles import Roles
from benchtest.tasks.repository.scoring import UnprovedError, failure_of, prove
from benchtest.text import clipped, listed
from benchtest.tools.candidates import MAX_COMMITS, Candidate, emptied_functions, past_commits

BASELINE_RUNS = 3
TRIES_PER_TASK = 15
# A task's cap is this many times what the tests take, so that only a hang meets it.
CAP_FACTOR, MIN_CAP_S = 10, 60
_WRITTEN_BY_A_BUILD = ("_version.py", "__version__.py")


@dataclass(frozen=True)
class Wanted:
    repository: Path
    test: str
    count: int
    name: str | None
    borrow: tuple[str, ...]
    timeout_s: float
    allow_unconfined: bool


@dataclass(frozen=True)
class NewTask:
    id: str
    folder: Path
    source: str
    description: str
    should_pass: int
    must_pass: int


def cut_tasks(home: Home, wanted: Wanted, say: Callable[[str], None]) -> list[NewTask]:
    origin, head = _top_and_head(wanted.repository)
    name = wanted.name or re.sub(r"[^\w.+-]+", "-", origin.name).strip("._+-")[:50]
    if not ID_PATTERN.fullmatch(f"{name}-9999") or name[0] == "_":
        raise InputError(
            f'"{name}" cannot start a task\'s id. Give --name with up to 59 letters, digits and -.'
        )
    sandbox = confinement.probe(home)
    if not (sandbox.method or wanted.allow_unconfined):
        raise InputError(f"The tests cannot be confined: {sandbox.problem}. Fix: {sandbox.fix}")
    home.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="new-task-", dir=home.work) as scratch:
        history = Store(Path(scratch, "history"), head)
        history.git("fetch", "-q", "--no-tags", "--update-shallow", f"--depth={MAX_COMMITS}", origin, "HEAD")
        cutter = _Cutter(home, wanted, history, Path(scratch), _manifest(wanted, origin, history, head))
        say(f"Running the tests of commit {head[:10]} {BASELINE_RUNS} times")
        cutter.try_the_command(head)
        roles = Roles(wanted.test, (), cutter.manifest.borrow)
        known = _sources_cut(home, origin)
        commits, functions = (
            (one for one in find(history, head, roles) if one.source not in known)
            for find in (past_commits, emptied_functions)
        )
        made: list[NewTask] = []
        for candidate in itertools.islice(_in_turn(commits, functions, made), TRIES_PER_TASK * wanted.count):
            try:
                made.append(cutter.keep(candidate, name))
                say(f"{made[-1].id}: {candidate.title}")
            except UnprovedError as error:
                say(f"Passed over {candidate.source}, because {error}.")
            if len(made) == wanted.count:
                break
    return made


def _in_turn(
    commits: Iterator[Candidate], functions: Iterator[Candidate], made: list[NewTask]
) -> Iterator[Candidate]:
    """Commits are real work, so they make two tasks in three, unless they keep failing."""
    failures = 0
    while True:
        count = len(made)
        first, second = (functions, commits) if count % 3 == 2 else (commits, functions)
        if failures > TRIES_PER_TASK // 2 and failures % 2:
            first, second = second, first
        if (candidate := next(first, None) or next(second, None)) is None:
            return
        yield candidate
        failures = failures + 1 if len(made) == count else 0


@dataclass
class _Cutter:
    home: Home
    wanted: Wanted
    history: Store
    scratch: Path
    manifest: Manifest

    def try_the_command(self, head: str) -> None:
        with self._written(Candidate("", "", "-", self.history.read(head), {}, b"", ())) as (_, copies):
            runs = [copies.test(copies.start)]
            runs += [copies.test(copies.start) for _ in range(0 if runs[0].halted else BASELINE_RUNS - 1)]
        if len({(run.status, run.results) for run in runs}) > 1:
            passed = [run.results.passed for run in runs]
            unsteady = sorted(frozenset.union(*passed) - frozenset.intersection(*passed))
            raise InputError(
                f"The test command is flaky: {BASELINE_RUNS} runs on the same commit differed in "
                f"{listed(unsteady) or 'their exit status'}. Mend that, or leave those tests out of --test."
            )
        if runs[0].status != 0:
            raise InputError(
                f"The test command fails before anything is changed: {failure_of(runs[0])}.\n\n"
                f"{runs[0].output[-1500:].strip()}\n\n"
                "It ran in a copy of the last commit, with no network and no home folder. Commit what it "
                "needs, lend ignored files with --borrow, raise --timeout, or leave tests out of --test."
            )
        cap_s = max(MIN_CAP_S, round(CAP_FACTOR * max(run.duration_s for run in runs)))
        # The tasks keep today's tools, whichever shell starts benchtest later.
        search_path = os.pathsep.join(copies.tools.search_path)
        self.manifest = replace(self.manifest, timeout_s=min(cap_s, project.MAX_TIMEOUT_S), path=search_path)

    def keep(self, candidate: Candidate, name: str) -> NewTask:
        """It is proved from its own folder, so that what is kept is what was proved."""
        with self._written(candidate) as (folder, copies):
            proof = prove(copies, is_strict=True)
            _write_json(folder / project.PROOF_FILE, proof)
            if candidate.tests and proof.should_pass:
                (folder / PROMPT_FILE).write_text(
                    f"{candidate.prompt}\n\n{_hint(proof)}\n", "utf-8", "replace"
                )
            places = (self.home.tasks / f"{name}-{number}" for number in itertools.count(1))
            place = next(place for place in places if not os.path.lexists(place))
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(folder, place)
        return NewTask(
            place.name, place, candidate.source, candidate.title, len(proof.should_pass), len(proof.must_pass)
        )

    @contextlib.contextmanager
    def _written(self, candidate: Candidate) -> Iterator[tuple[Path, Copies]]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as parent:
            folder = Path(parent, "task")
            tree_id = self.history.write({n: e for n, e in candidate.start.items() if e.mode != SUBMODULE})
            folder.mkdir()
            write_files(folder / project.TESTS_DIR, candidate.tests)
            (folder / project.START_PACK).write_bytes(self.history.pack(tree_id))
            (folder / project.SOLUTION_FILE).write_bytes(candidate.solution)
            (folder / PROMPT_FILE).write_text(candidate.prompt + "\n", "utf-8", "replace")
            manifest = replace(
                self.manifest,
                tree=tree_id,
                description=candidate.title,
                show=candidate.shown,
                source=candidate.source,
            )
            _write_json(folder / REPOSITORY_FILE, manifest)
            try:
                loaded = read_project(folder)[2]
            except InputError as error:
                raise UnprovedError(f"it is too large ({error})") from None
            with copies_of(
                loaded, self.home, self.wanted.allow_unconfined, lambda: False, Path(parent)
            ) as copies:
                yield folder, copies


def _hint(proof: Proof) -> str:
    """A commit's message often says too little. The names of its tests say more, without their paths."""
    names = dict.fromkeys(re.sub(r"^\S+::|\[.*\]$| #\d+$", "", name) for name in proof.should_pass)
    return f"Hidden tests that fail now, and should pass: {listed([clipped(n, 100) for n in names], 8)}."


def _top_and_head(repository: Path) -> tuple[Path, str]:
    require_git()
    folder = real(repository.expanduser())
    if not folder.is_dir():
        raise InputError(f"{repository} is not a folder. Give the path of a git repository.")
    try:
        top, head = os.fsdecode(git("rev-parse", "--show-toplevel", "HEAD", cwd=folder)).splitlines()
    except GitError as error:
        raise InputError(f"{repository} is not a git work tree with a commit in it ({error}).") from None
    if real(Path(top)) != folder:
        inner = folder.relative_to(real(Path(top)))
        raise InputError(f'{repository} is inside {top}. Give that, and start --test with "cd {inner} && ".')
    return folder, head


def _manifest(wanted: Wanted, origin: Path, history: Store, head: str) -> Manifest:
    tree, asked = history.read(head), [os.path.normpath(name) for name in wanted.borrow]
    for name in asked:
        if not (is_inside(name) and (origin / name).exists()):
            raise InputError(f"--borrow {name}: give the path of something in {origin}, relative to it.")
        if any(f"{path}/".startswith(f"{name}/") and e.mode != SUBMODULE for path, e in tree.items()):
            raise InputError(
                f"--borrow {name}: git tracks it, so it could show the answer. Name what git ignores."
            )
    untracked = (
        Path(name) for name in names_in(git("ls-files", "-z", "--others", "--directory", cwd=origin))
    )
    found = [
        path.as_posix()
        for path in untracked
        if path.name in (NODE_MODULES, *_WRITTEN_BY_A_BUILD) or (origin / path / "pyvenv.cfg").exists()
    ]
    submodules = [
        name for name, entry in tree.items() if entry.mode == SUBMODULE and (origin / name).is_dir()
    ]
    package = ""
    with contextlib.suppress(KeyError, ValueError, TypeError):
        package = str(json.loads(history.file(tree["package.json"]).content)["name"])
    return Manifest(
        test=wanted.test,
        timeout_s=wanted.timeout_s,
        origin=str(origin),
        borrow=tuple(dict.fromkeys((*asked, *found, *submodules))),
        hide=_other_copies(origin),
        package=package if project.PACKAGE_NAME.fullmatch(package) else "",
    )


def _other_copies(origin: Path) -> tuple[str, ...]:
    """Its history wherever that is kept, its other work trees, and its remotes on this machine."""
    places = os.fsdecode(git("rev-parse", "--git-common-dir", cwd=origin)).splitlines()
    places += re.findall(
        r"(?m)^worktree (.+)", os.fsdecode(git("worktree", "list", "--porcelain", cwd=origin))
    )
    places += re.findall(r"\t(?:file://)?([/.].*) \(fetch\)", os.fsdecode(git("remote", "-v", cwd=origin)))
    paths = (real(origin / place) for place in places)
    return tuple(sorted({str(path) for path in paths if not path.is_relative_to(origin)}))


def _sources_cut(home: Home, origin: Path) -> set[str]:
    sources = set()
    for folder in own_folders(home):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            manifest = json.loads((folder / REPOSITORY_FILE).read_bytes())
            sources |= {manifest["source"]} if manifest["origin"] == str(origin) else set()
    return sources


def _write_json(path: Path, record: object) -> None:
    path.write_text(json.dumps(encode(record), indent=2) + "\n", "utf-8")
