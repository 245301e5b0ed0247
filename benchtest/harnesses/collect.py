"""Keeping what an agent made, and choosing the artifact among it."""

import collections
import contextlib
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from benchtest import units
from benchtest.files import write_atomic
from benchtest.harnesses.inline.page import inline
from benchtest.harnesses.workspace import MAX_FILE_BYTES, read_inside, size_inside
from benchtest.tasks.base import BuildRequest

FILES_DIR = "files"
MAX_FILES = 500
MAX_TOTAL_BYTES = 64 * 2**20
MAX_DEPTH = 16
MAX_LISTED = 5000
MAX_NAME_BYTES = 512  # macOS allows 1,024 for a whole path
_NOT_MADE = (".git", "__pycache__")
_LIBRARIES = ("node_modules", "site-packages")
_SAME_KIND = ({".html", ".htm"}, {".md", ".markdown", ".txt"})


@dataclass(frozen=True)
class Made:
    artifact: Path | None
    files: tuple[Path, ...]
    left_out: str | None


def collect(root: Path, job: BuildRequest, cell_dir: Path) -> Made:
    """`root` is the workspace's real path, and nothing is running in it."""
    if job.checkout:
        diff, left_out = job.checkout.save_diff(cell_dir / job.artifact_name)
        return Made(diff, (), left_out)
    found, refused = _list(root)
    untouched = {name for name in found.keys() & job.inputs if read_inside(root, name) == job.inputs[name]}
    sizes = {name: size for name, size in found.items() if name not in untouched}
    chosen = _choose(sizes, job.artifact_name)
    kept: list[Path] = []
    total_bytes = 0
    for name in sorted(sizes, key=lambda name: name != chosen):
        fits = len(kept) < MAX_FILES and total_bytes + sizes[name] <= MAX_TOTAL_BYTES
        if fits and (content := read_inside(root, name)) is not None:
            kept.append(cell_dir / FILES_DIR / name)
            kept[-1].parent.mkdir(parents=True, exist_ok=True)
            kept[-1].write_bytes(content)
            total_bytes += len(content)
        else:
            refused.append(name)
    artifact = None
    if chosen and (content := read_inside(root, chosen)):
        artifact = cell_dir / job.artifact_name
        is_page = artifact.suffix.lower() in _SAME_KIND[0]
        write_atomic(artifact, inline(root, chosen, content) if is_page else content)
    return Made(artifact, tuple(kept), _left_out(refused))


def _list(root: Path) -> tuple[dict[str, int], list[str]]:
    """The size of each file, shallowest first, and the names of what cannot be kept."""
    sizes: dict[str, int] = {}
    refused: list[str] = []
    folders = collections.deque([] if root.is_symlink() else [""])
    while folders and len(sizes) + len(refused) < MAX_LISTED:
        folder = folders.popleft()
        with contextlib.suppress(OSError), os.scandir(root / folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                name = folder + entry.name
                if entry.name in _NOT_MADE:
                    continue
                if not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
                    refused.append(ascii(name[:60]))
                elif entry.is_dir(follow_symlinks=False) and name.count("/") < MAX_DEPTH:
                    folders.append(name + "/")
                elif (size := size_inside(root, name)) is not None:
                    sizes[name] = size
                else:
                    refused.append(name)
    return sizes, [*refused, *folders]


def _choose(sizes: dict[str, int], wanted: str) -> str | None:
    """The file that was asked for, else that name in a subfolder, else the largest file of its kind."""
    goal = PurePosixPath(wanted.lower())
    suffixes = next((kind for kind in _SAME_KIND if goal.suffix in kind), {goal.suffix})
    ranks = {}
    for name, size in sizes.items():
        path = PurePosixPath(name.lower())
        is_aside = any(part.startswith(".") or part in _LIBRARIES for part in path.parts)
        if size and (name == wanted or (path.suffix in suffixes and not is_aside)):
            depth = len(path.parts) if path.name == goal.name else MAX_DEPTH + 2
            ranks[name] = (name != wanted, depth, -size)
    return min(ranks, key=ranks.__getitem__, default=None)


def _left_out(names: list[str]) -> str | None:
    if not names:
        return None
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return (
        f"Not kept: {', '.join(names[:3])}{more}. benchtest keeps ordinary files inside the workspace, up to "
        f"{units.size(MAX_FILE_BYTES)} each, and {MAX_FILES} files or {units.size(MAX_TOTAL_BYTES)} in all."
    )
