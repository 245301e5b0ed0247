"""A server's log: bounded on disk, free of keys, and with its last lines at hand."""

import contextlib
import io
import re
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from benchtest.redaction import hide
from benchtest.text import clipped

MAX_LOG_BYTES = 8 * 2**20
"""Then it becomes NAME.log.1, replacing the one before."""
MAX_LINE_BYTES = 64 * 2**10
KEPT_LINES = 200
OPENING_CHARS = 2**20
TELLING_LINES = 6
SHOWN_CHARS = 300
QUOTED_CHARS = 200

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TELLING = re.compile(
    r"error|exception|fail|fatal|panic|abort|killed|out of memory|insufficient|not (found|supported)"
    r"|no such|no module|\bunknown\b|unrecogni[sz]ed|unsupported|invalid|denied|in use|cannot"
    r"|illegal instruction",
    re.IGNORECASE,
)
# Where a server's words show the next step.
_NEXT_STEPS = (
    (
        r"out of memory|memory runs out|insufficient memory|(failed to|cannot) allocate",
        "Choose a smaller model or a shorter context, or close other apps.",
    ),
    (r"corrupt|invalid magic|not within the file bounds", "Download the model again."),
    (r"no module named", "Install the server again."),
    (r"illegal instruction", "It was built for another processor. Install a build for this one."),
)
# Lines that say that something failed, and not why.
_EPILOGUE = re.compile(
    r"exiting|shutting down|failed to load( the)? (draft )?model|model loading error", re.IGNORECASE
)
# Requests that were served, a traceback's frames, and routine lines that quote such words.
_NOISE = re.compile(r'HTTP/1\.[01]"|^\[GIN\]|^\s+(File |raise |\^|~)|level=(INFO|DEBUG)|^\s+\[-')
_CELL_MARK = re.compile(rb"^==== \S+ \S+ cell (c[\d-]+)$", re.MULTILINE)


def part_of_cell(log: bytes, cell_id: str) -> tuple[int, int]:
    """Where it starts and ends. All of a log that does not mark that cell."""
    marks = list(_CELL_MARK.finditer(log))
    ends = [mark.start() for mark in marks[1:]] + [len(log)]
    parts = {mark[1].decode(): (mark.start(), end) for mark, end in zip(marks, ends, strict=False)}
    return parts.get(cell_id, (0, len(log)))


def _complaint(telling: Sequence[str]) -> str:
    causes = [line for line in telling[-TELLING_LINES:] if not _EPILOGUE.search(line)]
    return " ".join((causes or telling)[-1].split())


class ServerLog:
    """A full disk loses lines, and never blocks the server."""

    def __init__(self, path: Path, name: str, secrets: Sequence[str]) -> None:
        """`name` is the path as messages give it."""
        self._path, self._name, self._secrets = path, name, secrets
        self._lines: deque[str] = deque(maxlen=KEPT_LINES)
        self._opening = io.StringIO()
        self._ended = threading.Event()

    def heading(self, text: str) -> None:
        self._append(f"\n==== {time.strftime('%Y-%m-%d %H:%M:%S')} {hide(text, self._secrets)}\n")

    def begin_cell(self, cell_id: str) -> None:
        self.heading(f"cell {cell_id}")

    def follow(self, stream: IO[bytes] | None) -> None:
        """Read `stream` to its end in a thread."""
        threading.Thread(target=self._copy, args=(stream,), name="server-log", daemon=True).start()

    def close(self) -> None:
        """Wait for the last lines of a process that has ended."""
        self._ended.wait(1)

    def opening(self) -> str:
        """The first lines, in which a server describes itself."""
        return self._opening.getvalue()

    def tail(self) -> str:
        return "\n".join(self._lines.copy())

    def explain(self, event: str, next_step: str) -> str:
        """On the first line the event, the server's last complaint and the next step. Then from the log."""
        lines = [line for line in self._lines.copy() if line.strip()]
        telling = [line for line in lines if _TELLING.search(line) and not _NOISE.search(line)]
        last = [line for line in lines[-1:] if not _NOISE.search(line)]
        chosen = list(dict.fromkeys(telling + last if telling else lines))[-TELLING_LINES:]
        quoted = clipped(_complaint(telling or last), QUOTED_CHARS) if telling or last else ""
        said = f' Its log {"says" if telling else "ends"}: "{quoted}".' if quoted else ""
        words = " ".join((event, *telling[-TELLING_LINES:])).lower()
        next_step = next((step for sign, step in _NEXT_STEPS if re.search(sign, words)), next_step)
        source = f"From {self._name}:" if chosen else f"It wrote nothing to {self._name}."
        opening = f"{' '.join(hide(event, self._secrets).split()).rstrip('.')}.{said} {next_step}"
        return "\n  ".join([f"{opening}\n{source}", *(line.strip() for line in chosen)])

    def _copy(self, stream: IO[bytes]) -> None:
        with stream:
            while data := stream.readline(MAX_LINE_BYTES):
                line = hide(_COLOUR.sub("", data.decode(errors="replace")), self._secrets)
                self._append(line)
                if self._opening.tell() < OPENING_CHARS:
                    self._opening.write(line)
                # A progress bar redraws its line after each carriage return.
                self._lines.append(line.rstrip().rpartition("\r")[2][:SHOWN_CHARS])
        self._ended.set()

    def _append(self, line: str) -> None:
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.write(line.encode(errors="replace"))
                full = file.tell() >= MAX_LOG_BYTES
            if full:
                self._path.replace(self._path.with_name(f"{self._path.name}.1"))
