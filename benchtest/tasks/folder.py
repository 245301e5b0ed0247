"""Finding a task's folder, and reading a build task's. docs/tasks.md describes the format."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchtest.codec import ShapeError, decode
from benchtest.errors import InputError
from benchtest.files import (
    MAX_FILE_BYTES,
    decode_text,
    located,
    misnamed,
    read_bytes,
    read_json,
    refuse_misnamed,
)
from benchtest.grading.checklist import CHECKS_FILE
from benchtest.grading.qa import Expected
from benchtest.home import Home

PROMPT_FILE, MANIFEST_FILE, INPUTS_PREFIX = "prompt.md", "task.json", "inputs/"
REPOSITORY_FILE, EXERCISES = "repository.json", "exercises/practice"
MAX_FILES = 1000
MAX_FOLDER_BYTES = MAX_FILE_BYTES

_SLIPS = {
    PROMPT_FILE: (),
    MANIFEST_FILE: ("tasks.json", "task.yaml", "task.yml"),
    "inputs": ("input",),
    "checks.py": ("check.py", "checks.txt"),
    "generate.py": ("generator.py",),
}


@dataclass(frozen=True)
class TaskManifest(Expected):
    """task.json."""

    name: str | None = None
    description: str = ""


@dataclass(frozen=True)
class Folder:
    manifest: TaskManifest
    prompt: str
    files: Mapping[str, bytes]
    """All but those two, by relative path. Held in memory: an edit during a run must not reach its cells."""


def own_folders(home: Home) -> list[Path]:
    return sorted(path for path in home.tasks.glob("[!._]*") if path.is_dir())


def locate_folder(ref: str, home: Home) -> Path | None:
    if not ref:
        return None
    # os.path, unlike pathlib, answers "no" for a name that is too long or a user who does not exist.
    given = Path(os.path.abspath(os.path.expanduser(ref)))  # noqa: PTH100, PTH111
    if "/" not in ref and ref[0] != "." and os.path.isdir(home.tasks / ref):  # noqa: PTH112
        return home.tasks / ref
    if given.name in (PROMPT_FILE, CHECKS_FILE) and os.path.isfile(given):  # noqa: PTH113
        raise InputError(f"{ref} is one file of a task. Give the task's folder: {given.parent}")
    # A bare word may be a suite's id, which a folder that happens to be here must not hide.
    is_meant = "/" in ref or os.path.exists(given / PROMPT_FILE)  # noqa: PTH110
    return given.resolve() if is_meant and os.path.isdir(given) else None  # noqa: PTH112


def holds_repositories(path: Path) -> bool:
    """A repository task, or a polyglot checkout or a part of one."""
    is_polyglot = (
        path.parent.match(EXERCISES) or any(path.glob(EXERCISES)) or any(path.glob(f"*/{EXERCISES}"))
    )
    return (path / REPOSITORY_FILE).exists() or (is_polyglot and not (path / PROMPT_FILE).exists())


def read_folder(path: Path) -> Folder:
    if not (path / PROMPT_FILE).is_file():
        refuse_misnamed(path / PROMPT_FILE)
        raise InputError(f"{path} has no {PROMPT_FILE}. Write the task's prompt in a file of that name.")
    files = _read_files(path)
    _refuse_slips(path, files)
    prompt = clean_prompt(decode_text(files.pop(PROMPT_FILE, b""), str(path / PROMPT_FILE)))
    if not prompt:
        raise InputError(f"{path / PROMPT_FILE} is empty. Write the task's prompt in it.")
    manifest = (
        TaskManifest() if files.pop(MANIFEST_FILE, None) is None else _read_manifest(path / MANIFEST_FILE)
    )
    return Folder(manifest, prompt, files)


def clean_prompt(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _refuse_slips(path: Path, files: Mapping[str, bytes]) -> None:
    """A part under a wrong name would be left out in silence. A file that the task's Python names is data."""
    names = {name.partition("/")[0] for name in files}
    code = b"".join(content for name, content in files.items() if name.endswith(".py"))
    for meant, others in _SLIPS.items():
        slips = [misnamed(meant, names), *(name for name in sorted(names) if name.lower() in others)]
        for slip in filter(None, () if meant in names else slips):
            if slip.endswith(".py") or os.fsencode(slip) + b'"' not in code.replace(b"'", b'"').replace(
                b"/", b'"'
            ):
                raise InputError(f"{path / slip} would never be used. Rename it to {meant}.")


def _read_manifest(path: Path) -> TaskManifest:
    with located(path):
        manifest = decode(TaskManifest, read_json(path))
        name = manifest.artifact
        if not 0 < len(name) <= 100 or name[0] in ".-" or not name.isprintable() or {"/", "\\"} & set(name):
            raise ShapeError(("artifact",), 'use a file name with no folder, such as "index.html"')
        if manifest.min_bytes < 1:
            raise ShapeError(("min_bytes",), "use 1 or more")
    return manifest


def _read_files(root: Path) -> dict[str, bytes]:
    """Hidden files are left out, since editors and the Finder scatter them."""
    files: dict[str, bytes] = {}
    entries = size = 0
    for parent, folders, names in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
        entries += len(folders)
        for path in (Path(parent, name) for name in sorted(names) if name[0] != "."):
            if not path.is_file():
                raise InputError(f"{path} is a broken link or not a regular file. Remove it.")
            content = files[path.relative_to(root).as_posix()] = read_bytes(path)
            entries, size = entries + 1, size + len(content)
            if entries > MAX_FILES or size > MAX_FOLDER_BYTES:
                raise InputError(
                    f"{root} is over the limit of {MAX_FILES:,} files and {MAX_FOLDER_BYTES // 2**20} MiB. "
                    "Move out what the task does not need."
                )
    return files
