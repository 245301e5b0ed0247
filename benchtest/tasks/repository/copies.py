"""Copies of a project: one for a harness to work in, and one for each run of its tests."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchtest import units
from benchtest.errors import InputError
from benchtest.files import MAX_FILE_BYTES, write_atomic
from benchtest.home import Home
from benchtest.machine.sandbox import macos
from benchtest.machine.sandbox.confinement import choose_method, run_capped
from benchtest.machine.sandbox.limits import SandboxLimits
from benchtest.machine.sandbox.policy import SandboxPolicy, path_rules, real
from benchtest.machine.sandbox.process import python
from benchtest.tasks.base import Checkout
from benchtest.tasks.repository import runners
from benchtest.tasks.repository.environment import find_tools, lend
from benchtest.tasks.repository.git import File, Store, Tree, names_in, read_file, taking, write_files
from benchtest.tasks.repository.project import Pack, Project
from benchtest.text import listed

# With room for what compilers make.
LIMITS = SandboxLimits(
    file_bytes=2 * 2**30,
    disk_bytes=16 * 2**30,
    files=200_000,
    processes=256,
    memory_bytes=8 * 2**30,
    check_every_s=1,
)
# Counting the files of a large copy takes a core's time, which the server under test needs.
FILES_COUNTED_PER_S = 5000
MAX_OUTPUT_BYTES = 32 * 2**20
MAX_CHANGED_FILES, MAX_CHANGED_BYTES = 2000, 32 * 2**20
_LITTER = "__pycache__ *.pyc .pytest_cache .mypy_cache .ruff_cache .coverage node_modules .aider* .DS_Store"


@dataclass(frozen=True)
class TestRun:
    status: int | None
    output: str
    results: runners.Results
    duration_s: float
    halted: str | None
    """Why benchtest ended it, worded to follow "it"."""


class Copies:
    def __init__(
        self,
        project: Project,
        folder: Path,
        home: Home,
        allow_unconfined: bool,
        is_stopped: Callable[[], bool],
    ) -> None:
        self.project, self._folder, self._home, self.is_stopped = project, folder, home, is_stopped
        self.method = choose_method(home, allow_unconfined)
        start = project.start
        self.store = Store(folder / "store", start.tree_id if isinstance(start, Pack) else "")
        if isinstance(start, Pack):
            self.start = self.store.unpack(start.path.read_bytes(), start.tree_id)
        else:
            self.start = self.store.add(start)
        self.tools = find_tools(project, self.start)
        count = len(self.start)
        self._limits = replace(
            LIMITS, files=LIMITS.files + count, check_every_s=1 + count / FILES_COUNTED_PER_S
        )

    def for_harness(self) -> Checkout:
        """Call it first: the copy's history is all that the store holds by then, as one commit."""
        store, root = self.store, self._folder / "copy" / self.project.folder_name
        commit = store.git("commit-tree", "-m", "Start", store.check_out(self.start, root))
        ignored = "\n".join((*_LITTER.split(), *(f"/{name}" for name in self.project.borrowed), ""))
        notes = {
            "HEAD": b"ref: refs/heads/main\n",
            "refs/heads/main": commit,
            "info/exclude": os.fsencode(ignored),
        }
        write_files(store.folder, {name: File(content) for name, content in notes.items()})
        shutil.copytree(store.folder, root / ".git")
        environment = lend(self.project, self.tools, root)
        return Checkout(
            root, environment, self._limits, self.project.command, lambda to: self._save(root, to)
        )

    def _save(self, root: Path, diff_file: Path) -> tuple[Path | None, str | None]:
        """By the store's own index. The copy's .git was the agent's, and is never read."""
        listing = ("ls-files", "-z", "--modified", "--others", "--killed", "--exclude-standard")
        is_there = root.is_dir() and real(root) == root
        names = dict.fromkeys(names_in(self.store.git(*listing, work=root)) if is_there else self.start)
        files: dict[str, File] = {}
        gone, left_out, size_bytes = [], [], 0
        for name in sorted(names, key=lambda name: (name not in self.start, name.count("/"))):
            path = root / name
            try:
                if real(path.parent) != path.parent or not os.path.lexists(path):
                    gone.append(name)
                elif len(files) >= MAX_CHANGED_FILES or size_bytes + path.lstat().st_size > MAX_CHANGED_BYTES:
                    left_out.append(name)
                elif file := read_file(path):
                    files[name], size_bytes = file, size_bytes + len(file.content)
                else:
                    (gone if name in self.start else left_out).append(name)
            except OSError:
                left_out.append(name)
        diff = self.store.diff(self.start, taking(self.start, [*gone, *files], self.store.add(files)))
        if diff:
            write_atomic(diff_file, diff)
        warning = (
            f"Not in the diff: {listed([ascii(name) for name in left_out])}. It takes ordinary "
            f"files and links, up to {MAX_CHANGED_FILES:,} files or {units.size(MAX_CHANGED_BYTES)}."
        )
        return diff_file if diff else None, warning if left_out else None

    def test(self, tree: Tree) -> TestRun:
        """In a fresh copy, with no network. Raises ConfinementError."""
        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as made:
            root, scratch = Path(made, "copy", self.project.folder_name), Path(made, "tmp")
            self.store.check_out(tree, root)
            scratch.mkdir()
            lent = lend(self.project, self.tools, root)
            rules = path_rules(
                self._home,
                write=(root, scratch),
                named=(python(), *lent.programs),
                read=(*lent.readable, *macos.prepare(scratch / "bin", root)),
                hide=lent.hidden,
            )
            search_path = os.pathsep.join((str(scratch / "bin"), *lent.search_path))
            started = time.monotonic()
            finished = run_capped(
                ("/bin/sh", "-c", runners.verbose(self.project.command)),
                self.method,
                SandboxPolicy(rules, scratch),
                self.project.timeout_s,
                self.is_stopped,
                limits=self._limits,
                variables={**runners.VARIABLES, **lent.variables, "PATH": search_path},
                cwd=root,
                max_output_bytes=MAX_OUTPUT_BYTES,
            )
            duration_s = time.monotonic() - started
            if self.is_stopped():
                raise InputError("The tests were stopped.")
            # The folder's name differs each time, and must not make two names of one test.
            output = finished.output.replace(f"{root}/", "").replace(made, "")
            results = runners.read_results(output, (*_reports(root, tree), *_reports(scratch, {})))
        timed_out = f"did not finish in {self.project.timeout_s:g} s" if finished.timed_out else None
        return TestRun(finished.status, output, results, duration_s, finished.breach or timed_out)


@contextlib.contextmanager
def copies_of(
    project: Project, home: Home, allow_unconfined: bool, is_stopped: Callable[[], bool], work_dir: Path
) -> Iterator[Copies]:
    work_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="copies-", dir=work_dir, ignore_cleanup_errors=True) as folder:
        yield Copies(project, real(Path(folder)), home, allow_unconfined, is_stopped)


def _reports(root: Path, tree: Tree) -> Iterator[bytes]:
    """JUnit XML that the run wrote. One that came with the delivery is none."""
    for parent, _, names in os.walk(root):
        for path in (Path(parent, name) for name in sorted(names) if name.endswith(".xml")):
            with contextlib.suppress(OSError):
                is_new = path.relative_to(root).as_posix() not in tree
                if is_new and path.lstat().st_size <= MAX_FILE_BYTES and (file := read_file(path)):
                    yield file.content
