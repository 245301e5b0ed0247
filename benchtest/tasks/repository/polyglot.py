"""The exercises of a checkout of Aider's polyglot benchmark, as repository tasks."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from benchtest.errors import InputError
from benchtest.files import read_json
from benchtest.machine.sandbox.process import python
from benchtest.machine.sandbox.shims import which
from benchtest.tasks.base import Task, TaskGroup, TaskInfo, TaskSource
from benchtest.tasks.folder import EXERCISES
from benchtest.tasks.repository.environment import NODE_MODULES
from benchtest.tasks.repository.git import File, Files
from benchtest.tasks.repository.project import Project, read_tree
from benchtest.tasks.repository.roles import is_test_name
from benchtest.tasks.repository.task import make_task

_DOCS = ("introduction.md", "instructions.md", "instructions.append.md")
_REQUEST = (
    "Write the solution in {}. Keep the names that are there, since hidden tests use them, "
    "and use only the language's standard library."
)
_BUILT = b"/build/\n/target/\n/.gradle/\nCargo.lock\n"


@dataclass(frozen=True)
class Language:
    programs: tuple[str, ...]
    command: str
    """NAME stands for the exercise."""
    unskip: tuple[bytes, bytes] = (b"(?!)", b"")
    """Exercism ships all tests but the first switched off."""


LANGUAGES: Mapping[str, Language] = {
    "cpp": Language(
        ("cmake", "make", "c++"),
        "cmake -B build -DEXERCISM_RUN_ALL_TESTS=1 && make -C build NAME "
        "&& build/NAME -r junit -o build/report.xml",
    ),
    "go": Language(("go",), "go test ./..."),
    "java": Language(("gradle", "java"), "gradle test --offline --no-daemon", (rb"@Disabled(\(.*\))?", b"")),
    "javascript": Language(("node",), "jest", (rb"\bx(test|it|describe)\(", rb"\1(")),
    "python": Language((), "python3 -m unittest discover -p '*_test.py'"),
    "rust": Language(("cargo",), "cargo test -- --include-ignored"),
}


def languages_in(checkout: Path) -> list[str]:
    """Those whose tools are installed."""
    return [
        name for name in LANGUAGES if (checkout / name / EXERCISES).is_dir() and not _lack(checkout / name)
    ]


def load_polyglot(folder: Path, source: TaskSource, ref: str) -> Task | None:
    """`folder` is the checkout, one language's folder in it, or one exercise."""
    is_exercise = folder.parent.match(EXERCISES) and folder.parents[2].name in LANGUAGES
    track = folder.parents[2] if is_exercise else folder
    if track.name in LANGUAGES and (track / EXERCISES).is_dir():
        if lack := _lack(track):
            raise InputError(f"The {track.name} exercises cannot be tested: {lack}")
        tracks = [track]
    elif not (tracks := [folder / name for name in languages_in(folder)]):
        return None
    if is_exercise:
        return _exercise(folder, source, ref)
    folders = [
        config.parent.parent for t in tracks for config in sorted(t.glob(f"{EXERCISES}/*/.meta/config.json"))
    ]
    names = ", ".join(track.name for track in tracks)
    about = f"{len(folders)} exercises of Aider's polyglot benchmark, each a task of its own."
    others = [folder / name for name in LANGUAGES if (folder / name / EXERCISES).is_dir()]
    warnings = tuple(f"{one.name} is left out: {_lack(one)}" for one in others if one not in tracks)
    info = TaskInfo(ref, f"Polyglot: {names}", "repository", about, "", private=True, warnings=warnings)
    return TaskGroup(info, lambda: [_exercise(one, source, "") for one in folders])


def _lack(track: Path) -> str | None:
    search_path = os.environ.get("PATH", "")
    if missing := [name for name in LANGUAGES[track.name].programs if not which(name, search_path)]:
        return f"{missing[0]} is not on PATH. Install it."
    if track.name == "javascript" and not (track / NODE_MODULES / "jest").is_dir():
        return f"jest is not installed. In {track}, run: cp {EXERCISES}/binary/package.json . && npm install"
    return None


def _exercise(folder: Path, source: TaskSource, ref: str) -> Task:
    track, files = folder.parents[2], read_tree(folder)
    language = LANGUAGES[track.name]
    try:
        named = read_json(folder / ".meta/config.json")["files"]
        stubs, test_names, examples = (list(map(str, named[key])) for key in ("solution", "test", "example"))
    except (KeyError, TypeError):
        raise InputError(f"{folder}/.meta/config.json does not list its files. Check it out again.") from None
    # The folders that start with a dot hold the instructions, and the solutions.
    visible = {name: file for name, file in files.items() if not re.match(r"\.[^/]*/", name)}
    tests = {
        name: File(re.sub(*language.unskip, file.content), file.mode)
        for name, file in visible.items()
        if name in test_names or is_test_name(name)
    }
    start = {".gitignore": File(_BUILT)} | {name: file for name, file in visible.items() if name not in tests}
    stubs = [name for name in stubs if name in start and name != "Cargo.toml"]
    helpers = [name for name in named.get("editor", ()) if name in start]
    project = Project(
        language.command.replace("NAME", folder.name),
        start,
        tests,
        dict(_solution(files, stubs, examples)),
        shown=(*stubs, *helpers),
        borrowed={NODE_MODULES: track / NODE_MODULES} if track.name == "javascript" else {},
        hidden=(track.parent,),
        search_path=str(python().parent) if track.name == "python" else None,
        folder_name=folder.name,  # CMake names its target after it
    )
    texts = (files[path].content.decode(errors="replace") for n in _DOCS if (path := f".docs/{n}") in files)
    prompt = "\n\n".join((*map(str.strip, texts), _REQUEST.format(", ".join(stubs))))
    task_id = f"{track.name}-{folder.name}"
    if not re.fullmatch(r"[\w.-]+", folder.name):
        raise InputError(f"{folder}: an exercise's name has only letters, digits and . _ -. Rename it.")
    return make_task(TaskInfo(task_id, task_id, "repository", "", "", prompt=prompt), project, source, ref)


def _solution(files: Files, stubs: list[str], examples: list[str]) -> Iterator[tuple[str, File]]:
    """An example replaces the stub of its kind. Java's keep their own names."""
    for example in (PurePosixPath(name) for name in examples if name in files):
        if example.suffix == ".java":
            yield f"src/main/java/{example.name}", files[str(example)]
        elif stub := next((name for name in stubs if name.endswith(example.suffix)), None):
            yield stub, files[str(example)]
