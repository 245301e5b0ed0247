"""An agent's folder: setting it up, reading it without trusting it, and emptying it."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import subprocess
from pathlib import Path

from benchtest.machine.sandbox.policy import real
from benchtest.tasks.base import BuildRequest

MAX_FILE_BYTES = 16 * 2**20


def prompt(job: BuildRequest) -> str:
    """The same for every agent. Ours comes first, since agents take a leading "/" or "!" for a command."""
    if job.checkout:
        start = f" Start with: {', '.join(job.inputs)}." if job.inputs else ""
        opening = f"The current folder holds a project. Do the task by changing its files.{start}"
        return f"{opening} Its tests run with: {job.checkout.test_command}\n\n{job.prompt}"
    inputs = f" It already holds: {', '.join(job.inputs)}." if job.inputs else ""
    opening = f"Work in the current folder, and save the result there as {job.artifact_name}."
    return f"{opening}{inputs}\n\n{job.prompt}"


def prepare(root: Path, job: BuildRequest) -> None:
    if job.checkout:
        return
    # An empty repository, or opencode and aider take an enclosing checkout for their project. It is made
    # here because git may be missing, and `git init` would read the user's settings and hooks.
    for folder in ("objects", "refs"):
        (root / ".git" / folder).mkdir(parents=True, exist_ok=True)
    (root / ".git/HEAD").write_text("ref: refs/heads/main\n", "utf-8")
    for name, content in job.inputs.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def size_inside(root: Path, name: str) -> int | None:
    """None unless `name` leads to an ordinary file in the workspace. `root` was real before the agent ran."""
    with contextlib.suppress(OSError, ValueError):
        path = real(root / name)
        if path.is_relative_to(root) and stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_size
    return None


def read_inside(root: Path, name: str) -> bytes | None:
    size_bytes = size_inside(root, name)
    if size_bytes is not None and size_bytes <= MAX_FILE_BYTES:
        with contextlib.suppress(OSError):
            return (root / name).read_bytes()
    return None


def empty(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder):  # read-only folders, or more depth than Python can recurse
        for command in (("/bin/chmod", "-R", "u+rwx"), ("/bin/rm", "-rf")):
            subprocess.run([*command, folder], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    folder.mkdir(parents=True, exist_ok=True)
