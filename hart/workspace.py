"""The folder that the model works in. Its file tools reach nothing outside it."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MAX_FILE_BYTES = 8 * 2**20
MAX_WALKED_FILES = 200_000
_SKIPPED_FOLDERS = ("node_modules", "__pycache__")


class ToolError(Exception):
    """A call that cannot be done. The message goes to the model, so it says what to do instead."""


@dataclass(frozen=True)
class Workspace:
    root: Path
    """Resolved."""
    started_at: float
    """Files modified since this Unix time are the model's work, whichever tool made them."""

    def path(self, name: str) -> Path:
        path = Path(os.path.realpath(self.root / name.strip()))
        if not path.is_relative_to(self.root):
            example = path.name if path.suffix else "."  # a small model repeats itself unless it is shown
            raise ToolError(f'{name} is outside the working folder. Use a relative path: "{example}".')
        return path

    def name(self, name: str) -> str:
        """The one spelling of a path."""
        return str(self.path(name).relative_to(self.root))

    def size_bytes(self, name: str) -> int:
        """0 for a file that is not there."""
        try:
            return (self.root / name).stat().st_size
        except (OSError, ValueError):
            return 0

    def read(self, name: str) -> str:
        """With its byte-order mark and line endings, so that an edit keeps them."""
        path = self.path(name)
        if not path.is_file():
            raise ToolError(f"There is no file {name}. Files:\n{self.listing()}")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"{name} is over {MAX_FILE_BYTES >> 20} MiB. Use run, with head or grep.")
        try:
            return path.read_bytes().decode()
        except UnicodeDecodeError:
            raise ToolError(f"{name} is not UTF-8 text. Use run to look at it.") from None

    def write(self, name: str, text: str) -> None:
        path = self.path(name)
        if path.exists() and not path.is_file():
            raise ToolError(f"{name} is not a file. Give a file's name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="replace"))

    def listing(self, folder: str = ".", limit: int = 40) -> str:
        """Of a file, as `ls` does, it lists that file."""
        path = self.path(folder)
        if not path.exists():
            raise ToolError(f'There is no folder {folder}. The working folder is ".".')
        names = (
            [self.name(folder)] if path.is_file() else list(itertools.islice(self._walk(folder), limit + 1))
        )
        lines = [f"{name} ({self.size_bytes(name)} bytes)" for name in names[:limit]]
        return "\n".join(lines + ["and more"] * (len(names) > limit)) or "(none)"

    def changed(self) -> list[str]:
        names = itertools.islice(self._walk("."), MAX_WALKED_FILES)
        return [name for name in names if (self.root / name).lstat().st_mtime >= self.started_at]

    def _walk(self, folder: str) -> Iterator[str]:
        for parent, folders, files in os.walk(self.path(folder)):
            folders[:] = sorted(f for f in folders if not f.startswith(".") and f not in _SKIPPED_FOLDERS)
            for name in sorted(files):
                if not name.startswith("."):
                    yield str(Path(parent, name).relative_to(self.root))
