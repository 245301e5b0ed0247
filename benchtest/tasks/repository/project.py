"""What a repository task is made of, and its folder."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchtest.codec import ShapeError, decode
from benchtest.errors import InputError
from benchtest.files import decode_text, located, read_bytes, read_json
from benchtest.tasks.base import fingerprint
from benchtest.tasks.folder import PROMPT_FILE, REPOSITORY_FILE, clean_prompt
from benchtest.tasks.repository.git import File, Files, read_file
from benchtest.tasks.repository.roles import Roles

START_DIR, START_PACK, TESTS_DIR = "files", "files.pack", "tests"
SOLUTION_FILE, PROOF_FILE = "solution.diff", "proof.json"
DEFAULT_TIMEOUT_S, MAX_TIMEOUT_S = 180, 3600
MAX_LOOSE_FILES, MAX_LOOSE_BYTES = 5000, 64 * 2**20
PACKAGE_NAME = re.compile(r"(@\w[\w.-]*/)?\w[\w.-]*")
_LITTER = (".git", "__pycache__", ".DS_Store")


@dataclass(frozen=True)
class Manifest:
    """repository.json."""

    test: str
    name: str | None = None
    description: str = ""
    timeout_s: float = DEFAULT_TIMEOUT_S
    show: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    origin: str | None = None
    borrow: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    path: str | None = None
    package: str = ""
    tree: str | None = None
    source: str = ""


@dataclass(frozen=True)
class Proof:
    """proof.json: what the tests did before the real change and after it."""

    should_pass: tuple[str, ...] = ()
    """Empty where the runner names no tests, and the exit status decides."""
    must_pass: tuple[str, ...] = ()
    exits_cleanly: bool = True
    closing_words: str = ""
    has_tripwire: bool = False
    """These two show that a run with no named tests did not just exit early."""


@dataclass(frozen=True)
class Pack:
    path: Path
    tree_id: str


@dataclass(frozen=True)
class Project:
    command: str
    start: Files | Pack
    tests: Files
    """Laid over the delivery. The model never sees them."""
    solution: Files | bytes | None
    """Files to lay over the start, or a diff."""
    shown: tuple[str, ...] = ()
    timeout_s: float = DEFAULT_TIMEOUT_S
    protected: tuple[str, ...] = ()
    origin: Path | None = None
    borrowed: Mapping[str, Path] = field(default_factory=dict)
    """By their place in the copy."""
    hidden: tuple[Path, ...] = ()
    search_path: str | None = None
    package: str = ""
    """Its name on npm."""
    folder_name: str = "project"
    proof: Proof | None = None

    @property
    def roles(self) -> Roles:
        return Roles(self.command, (*self.protected, *self.tests), tuple(self.borrowed))

    def fingerprints(self, prompt: str) -> tuple[str, str]:
        """Of what is asked, and of what scores it."""
        start = self.start.tree_id if isinstance(self.start, Pack) else _digests(self.start)
        proof = self.proof and vars(self.proof)
        return (
            fingerprint([prompt, start, self.shown, self.command]),
            fingerprint([_digests(self.tests), self.protected, self.timeout_s, proof]),
        )


def read_project(folder: Path) -> tuple[Manifest, str, Project]:
    """With its prompt."""
    manifest = _read_manifest(folder / REPOSITORY_FILE)
    prompt = clean_prompt(decode_text(read_bytes(folder / PROMPT_FILE), str(folder / PROMPT_FILE)))
    start: Files | Pack = (
        Pack(folder / START_PACK, manifest.tree) if manifest.tree else read_tree(folder / START_DIR)
    )
    if not (start.path.is_file() if isinstance(start, Pack) else start):
        missing = START_PACK if manifest.tree else f"{START_DIR}/"
        raise InputError(f"{folder} has no {missing}, which holds the project that the model starts from.")
    origin = Path(manifest.origin).expanduser().resolve() if manifest.origin else None
    shown = manifest.show
    if not isinstance(start, Pack):
        if absent := [name for name in shown if name not in start]:
            raise InputError(f'{folder / REPOSITORY_FILE} shows "{absent[0]}", which is not in {START_DIR}/.')
        shown = shown or tuple(start)
    proof = None
    if (folder / PROOF_FILE).exists():
        with located(folder / PROOF_FILE):
            proof = decode(Proof, read_json(folder / PROOF_FILE))
    project = Project(
        manifest.test,
        start,
        read_tree(folder / TESTS_DIR),
        read_bytes(folder / SOLUTION_FILE) if (folder / SOLUTION_FILE).exists() else None,
        shown=shown,
        timeout_s=manifest.timeout_s,
        protected=manifest.protect,
        origin=origin,
        borrowed={name: origin / name for name in manifest.borrow} if origin else {},
        hidden=(folder, *filter(None, [origin]), *(Path(path).expanduser() for path in manifest.hide)),
        search_path=manifest.path,
        package=manifest.package,
        proof=proof,
    )
    return manifest, prompt, project


def read_tree(root: Path) -> Files:
    """Held in memory, so that an edit during a run does not reach its cells."""
    files: dict[str, File] = {}
    size_bytes = 0
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name not in (*_LITTER, "node_modules"))
        for path in (Path(parent, name) for name in sorted((*names, *folders)) if name not in _LITTER):
            size_bytes += path.lstat().st_size
            if len(files) >= MAX_LOOSE_FILES or size_bytes > MAX_LOOSE_BYTES:
                raise InputError(
                    f"{root} is over the limit of {MAX_LOOSE_FILES:,} files and {MAX_LOOSE_BYTES >> 20} MiB. "
                    "`benchtest new-task` makes tasks of larger projects."
                )
            if file := read_file(path):
                files[path.relative_to(root).as_posix()] = file
    return files


def is_inside(name: str) -> bool:
    """Whether it is a plain relative path."""
    return "\0" not in name and {"", ".", "..", ".git"}.isdisjoint(name.split("/"))


def _read_manifest(path: Path) -> Manifest:
    with located(path):
        manifest = decode(Manifest, read_json(path))
        if not manifest.test.strip() or "\0" in manifest.test:
            raise ShapeError(("test",), 'give the command that runs the tests, such as "pytest"')
        if not 0 < manifest.timeout_s <= MAX_TIMEOUT_S:
            raise ShapeError(("timeout_s",), f"use a number over 0, up to {MAX_TIMEOUT_S}")
        if manifest.borrow and not (manifest.origin and all(map(is_inside, manifest.borrow))):
            raise ShapeError(("borrow",), 'give "origin" too, and paths inside it, such as ".venv"')
        if manifest.tree and not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", manifest.tree):
            raise ShapeError(("tree",), "it is not a git id. Cut the task again")
        if manifest.package and not PACKAGE_NAME.fullmatch(manifest.package):
            raise ShapeError(("package",), "give the name that is in package.json, or leave it out")
    return manifest


def _digests(files: Files) -> dict[str, list[str]]:
    return {name: [file.mode, hashlib.sha256(file.content).hexdigest()] for name, file in files.items()}
